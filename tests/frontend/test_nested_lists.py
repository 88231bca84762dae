"""Lists as arguments, and lists of arrays or lists, against Python's."""

import heapq
from typing import NamedTuple

import numpy as np
import pytest
from plain import agree, whole

import kdsl

CASES = {}


def case(function):
    return CASES.setdefault(function.__name__, function)


class Edge(NamedTuple):
    place: int
    weight: float


@case
def tails(a):
    rows = []
    for i in range(len(a)):
        rows.append(a[i:])
    return rows, [row.sum() for row in rows]


@case
def history(a):
    x, seen = a.copy(), []
    while len(seen) < len(a):
        x = x[::-1] + 1
        x[0] = 7
        seen.append(x)
    return (np.array(seen), np.stack(seen, 1), np.mean(seen, 0)) if seen else None


@case
def copies_of_one_buffer(a):
    row, rows = np.zeros((2, 2), np.complex64), []
    for x in a:
        row[0] += x * 1j
        rows.append((x, row.copy().T))
    return rows


@case
def joined(a):
    parts = [a[:i] for i in range(len(a))]
    grids = [np.outer(x, a) for x in parts]
    return np.concatenate(parts), np.hstack(parts), np.vstack(grids), np.concatenate(grids, None)


@case
def ragged_is_no_array(a):
    return np.array([a[i:] for i in range(len(a))]).size


@case
def runs(a):
    found, run = [], []
    for x in a:
        if x > 0:
            run.append(x)
        else:
            found.append(run)
            run = []
    return found, [len(each) for each in found]


@case
def rearranged(a):
    rows = [a[i:] * i for i in range(len(a))]
    rows.reverse()
    rows.insert(1, a)
    first = rows.pop(0)
    rows.sort(key=lambda x: x.sum())
    return first, rows, rows[::2] + rows[:1]


@case
def paths(a):
    queue, best = [[0]], []
    while queue:
        path = queue.pop(0)
        if len(path) > len(best):
            best = path
        for step in (2, 3):
            if path[-1] + step < len(a):
                queue.append([*path, path[-1] + step])
    return best, sorted([[int(x), *best][:i] for i, x in enumerate(a)])


@case
def three_deep(a):
    return [[[i] * j for j in range(i)] for i in range(len(a))], np.outer(a, a)[None].tolist()


@case
def in_a_heap(a):
    heap = []
    for i, x in enumerate(a):
        heapq.heappush(heap, (x, i, a[:i]))
    return [heapq.heappop(heap)[2] for _ in range(len(a))]


def halves(a, leaves):
    if len(a) < 2:
        leaves.append(a)
        return
    for side in range(2):
        part = np.empty(len(a[side::2]), a.dtype)
        part[:] = a[side::2]
        halves(part, leaves)


@case
def through_a_recursion(a):
    leaves = []
    halves(a, leaves)
    return leaves


@case
def spread(a):
    xs = a.tolist()
    return [0.5, *xs, *(1.5, 2.5), xs.pop() if xs else 0.0, *xs], [*range(len(a))]


@case
def a_short_item_or_another_list(a):
    rows, row = [[x] for x in a], list(a)
    for _ in range(len(a) // 2):
        row = rows.pop() if rows[-1][0] > 0 else row
    return row, rows[0] if len(rows) > 3 else [a.sum(), a.sum()]


@pytest.mark.parametrize("name", CASES)
def test_it_agrees_with_python(name):
    for length in (0, 1, 11):
        agree(CASES[name], whole(length))


@pytest.mark.parametrize("name", ["tails", "runs", "through_a_recursion"])
def test_on_cpu(name):
    agree(CASES[name], whole(37), target="cpu")


@pytest.mark.parametrize(
    "given",
    [
        [],
        [3, 1, 2],
        [1j, 2.5j],
        [True, False],
        [np.float32(1), np.float32(2)],
        [Edge(1, 2.0), Edge(3, 4.0)],
        [whole(2, 3).T, whole(0, 2), whole(4, 4)[::2]],
        [np.array(1.0), np.array(2.0)],
        [[1, 2], [], [3]],
        [[], []],
        [(1, [whole(2), whole(1)]), (2, [])],
    ],
    ids=range(11),
)
def test_a_list_argument_comes_back_as_it_was(given):
    agree(lambda xs: (xs, len(xs), xs[::-1], list(xs)), given)
    agree(lambda pair: pair[1][-1], (0, given))


def test_one_compilation_takes_lists_of_any_length():
    kernel = kdsl.kernel(lambda xs, ks: sum([xs[k].sum() for k in ks]) + np.sum(ks))
    for n in range(1, 6):
        xs, ks = [np.arange(k) for k in range(n)], [n - 1, 0] * n
        assert kernel(xs, ks) == kernel.py_func(xs, ks) == kernel.run(xs, ks).value
    assert len(kernel._specialisations.variants) == 1
    with pytest.raises(IndexError):
        kernel(xs, [5])
    with pytest.raises(TypeError, match=r"lists of Python int, but .* 1-d arrays of int64"):
        kernel.compile(xs, ks).run([[1]], ks)


@pytest.mark.parametrize(
    "given", [["a"], [1, None], [2**70], [(1,), (1, 2)], [whole(2), whole(2, 2)], [[1], 2]]
)
def test_a_list_of_several_forms_is_refused(given):
    with pytest.raises(TypeError, match=r"argument 'xs' is a list .* pass a tuple"):
        kdsl.kernel(lambda xs: len(xs))(given)


def changed_after(a):
    row, rows = a.copy(), []
    for x in a:
        row[0] = x
        rows.append(row)


def changed_under_another_name(a):
    old, new, rows = a.copy(), a.copy(), []
    for x in a:
        new[:] = old + x
        rows.append(new)
        old, new = new, old


def shrunk_after(a):
    row, rows = a.tolist(), []
    for _ in a:
        rows.append(row)
    row.pop()


def reshaped_after(a):
    grid, rows = np.zeros((2, 2)), [np.ones((2, 2)) for _ in a]
    rows.append(grid)
    grid.shape = 1, 4


def changed_after_a_recursion(a):
    b = a.copy()
    halves(b, [])
    b[0] = 1


def _zero(a, depth):
    a[0] = 0
    if depth > 0:
        _zero(a, depth - 1)


def changed_in_a_recursion(a):
    b = a.copy()
    rows = [b for _ in a]
    _zero(b, len(rows))


def item_changed(a):
    rows = [np.zeros(3) for _ in a]
    rows[0][1:] += 1


def inner_list_grown(a):
    neighbours = [[] for _ in a]
    neighbours[0].append(1)


def perhaps_an_inner_list(a):
    rows = [x.tolist() for x in np.outer(a, a)]
    row = a.tolist() if a[0] > 0 else rows[0]
    row.append(1.0)


@pytest.mark.parametrize(
    "function",
    [
        changed_after,
        changed_under_another_name,
        shrunk_after,
        reshaped_after,
        changed_after_a_recursion,
        changed_in_a_recursion,
        item_changed,
        inner_list_grown,
        perhaps_an_inner_list,
    ],
)
def test_a_change_that_a_copy_would_miss_is_refused(function):
    with pytest.raises(kdsl.CompileError, match=r"(?s)in(side)? a list that .*copy"):
        kdsl.kernel(function, target="reference")(whole(3))


@pytest.mark.parametrize("function", [lambda xs: xs.pop(), lambda xs: xs[0].fill(0)])
def test_a_list_argument_is_not_changed(function):
    with pytest.raises(kdsl.CompileError, match="change a copy"):
        kdsl.kernel(function, target="reference")([whole(3)])


def is_its_copy(a):
    pair = [1, 2]
    return [pair for _ in a][-1] is pair


def is_either(a):
    first, second = [1, 2], [3, 4]
    return (first if a[0] > 0 else second) is first


@pytest.mark.parametrize("function", [is_its_copy, is_either])
def test_the_identity_of_a_list_is_not_guessed(function):
    with pytest.raises(kdsl.CompileError, match="whether these lists are one"):
        kdsl.kernel(function, target="reference")(whole(3))


def test_an_empty_list_is_an_index():
    def cleared(a, places):
        a[places] = 0
        return a[places], a[:, places]

    for places in [], [1]:
        agree(cleared, whole(2, 3), places)


def totals(rows, out):
    for i, row in enumerate(rows):
        out[i] = row.sum()


def test_an_array_in_a_list_may_not_overlap_one_that_is_written():
    a, out = whole(3, 3), whole(3)
    agree(totals, list(a), out)
    with pytest.raises(ValueError, match="'out' is written to, and shares memory"):
        kdsl.kernel(totals, target="reference")(list(a), a[1])
    inside = kdsl.kernel(lambda a, out: totals(list(a), out), target="reference")
    inside(a, out)
    assert out.tolist() == a.sum(1).tolist()
    with pytest.raises(ValueError, match="`out` is written to, and shares memory with `a`"):
        inside(a, a[1])
