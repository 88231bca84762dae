"""Lists that change, against Python's."""

import bisect
import heapq
from typing import NamedTuple

import numpy as np
import pytest
from plain import agree, whole

import kdsl

CASES = {}
OUTSIDE = [1, 2]


def case(function):
    return CASES.setdefault(function.__name__, function)


class Edge(NamedTuple):
    place: int
    weight: float


def note(found, item):
    found.append(item)


@case
def through_a_helper_and_another_name(a):
    found = []
    same = found
    for i, x in enumerate(a):
        if x > 0:
            note(same, Edge(i, x))
    return found, same.pop().weight, len(found), found[-1], np.array(found)


@case
def a_stack_that_is_read_before_it_is_written(a):
    stack, out = [], np.zeros(len(a), np.int64)
    for i in range(len(a)):
        while stack and a[stack[-1]] <= a[i]:
            stack.pop()
        out[i] = stack[-1] if i and len(stack) else -1
        stack.append(i)
    return out, a[stack], stack


@case
def a_list_chosen_at_run_time(a):
    low, high = [], []
    for x in a:
        (low if x < 0 else high).append(x)
    longer = low if len(low) > len(high) else high
    longer.append(a[0])
    low.pop()
    return low, high, longer


@case
def frontiers(a):
    current, seen = [0], []
    while current:
        following = []
        for node in current:
            following += [child for child in (2 * node + 1, 2 * node + 2) if child < len(a)]
        seen.extend(current)
        current = following
    return seen


@case
def swapped_on_each_trip(a):
    first, second = [1], [2]
    watched = first
    for x in a:
        first.append(int(x))
        first, second = second, first
    return first, second, watched


@case
def a_queue_that_grows_while_it_is_read(a):
    queue = [1]
    for place, n in enumerate(queue):
        if n < len(a):
            queue.append(2 * n + place % 2)
    return queue


@case
def every_method(a):
    xs = list(a)
    xs.insert(-2, xs.pop(3))
    xs.insert(99, a[1])
    xs.remove(a[5])
    del xs[0], xs[::7]
    xs[2:4] = [a[0]] * 5
    xs[::-9] = xs[::9]
    xs[1] += 1
    xs.reverse()
    ys = xs.copy()
    ys.extend(ys)
    ys *= 2
    facts = xs.index(a[0]), xs.count(a[0]), a[2] in xs, 77 in xs, xs == ys[: len(xs)], xs != ys
    xs.clear()
    return ys[3:-3:2], xs + ys[:2], facts, bool(xs), isinstance(xs, list), xs is None


@case
def built_ins(a):
    xs = [x for x in a if x]
    pairs = [(i, j) for i in range(len(a) // 9) for j in range(i) if (i + j) % 2]
    squares = [x * x for x in reversed(xs)]
    totals = sum(xs), min(xs), max(pairs), any(squares), sum(x for x in a if x > 1), np.sum(xs)
    return totals, squares, list(zip(xs, pairs)), a.tolist(), [0] * len(a), list(range(len(a)))


@case
def sorting_is_stable(a):
    pairs = sorted(enumerate(a), key=lambda pair: abs(pair[1]))
    xs = [(x % 3, x) for x in a]
    xs.sort(reverse=True)
    return pairs, xs, sorted(a, key=abs, reverse=True)


@case
def a_heap(a):
    heap = [(x, i) for i, x in enumerate(a[:9])]
    heapq.heapify(heap)
    for i, x in enumerate(a):
        heapq.heappush(heap, (x, i))
    taken = [heapq.heappop(heap) for _ in range(len(a) // 2)]
    return taken, heapq.heappushpop(heap, (a[0], 0)), heapq.heapreplace(heap, (a[1], 1)), heap


@case
def held_in_variables(a):
    shape, parts = list(a.shape), []
    shape[0] //= 2
    shape.insert(0, 2)
    for k in range(3):
        parts.append(a[k:])
    return a.reshape(tuple(shape)), parts[1], [parts.pop()], [1, (2, [3])]


@case
def stored_to_at_run_time(a):
    counts, grid, many = [0] * 3, [[0, 0], [0, 0]], [1] * 100
    for x in a:
        counts[int(x) % 3] += 1
        grid[int(x > 0)][int(x) % 2] += 1
        many[int(x)] *= 2
    return counts, grid, many


@case
def short_lists_as_items(a):
    rows = [[i, i + 1] for i in range(len(a)) if a[i]]
    rows.append([0, 0])
    return rows, np.array(rows), rows[1][1]


@case
def complex_items(a):
    return [x * 1j for x in a if x > 3]


@case
def popped_too_often(a):
    xs = [a[0]]
    for _ in a:
        a[0] = xs.pop() + 1


@case
def indexed_too_far(a):
    xs = []
    for x in a:
        xs.append(x)
    return xs[len(a)]


@case
def a_long_constant_loop(a):
    xs = []
    for i in range(300):
        xs = xs + [i] if i % 100 == 0 else xs
        xs.append(-i)
    return xs[::20]


def queued(queue, item):
    if len(queue) < 90:
        queue.append(item + 1)
    return item


@case
def a_comprehension_resizes_what_it_runs_over(a):
    long, other, short = list(a), list(a), [a[0], a[1], a[2]]
    grown = [queued(long, x) for x in long], max([queued(other, x) for x in other])
    return grown, [long.pop() for _ in long], [short.pop() for _ in short]


@case
def an_array_of_items_that_change_a_list(a):
    heap = sorted(a)
    least = np.array([heapq.heappop(heap) for _ in range(len(a) // 2)])
    return least, heap, np.array([(x, -x) for x in a], np.int32)


@case
def index_between_bounds(a):
    xs = list(a) * 2
    return xs.index(a[0], 1), xs.index(a[-1], -3, 999)


@case
def indexed_before_its_first_item(a):
    pairs = []
    for i, x in enumerate(a):
        pairs.append((pairs[i // 2][1] if i else x, x))
    return pairs


@case
def kept_in_order(a):
    xs, pairs, places = [], [], []
    for i, x in enumerate(a):
        places.append((bisect.bisect_left(xs, x), bisect.bisect(xs, x, i // 2, hi=i)))
        bisect.insort(xs, x)
        bisect.insort_left(pairs, (x, i), key=lambda pair: -pair[0])
    return places, pairs, bisect.bisect(np.sort(a), 2), bisect.bisect_left([-3, 0, 3], a[0])


@case
def the_best_few(a):
    pairs = [(x, i) for i, x in enumerate(a)]
    by_value = heapq.nlargest(5, range(len(a)), key=lambda i: a[i])
    return by_value, heapq.nsmallest(len(a) // 9, pairs), heapq.nlargest(-1, a)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_as_python_has_it(name, target):
    agree(CASES[name], whole(40), target=target)


def test_items_take_a_type_that_holds_them_all():
    def mixed(a):
        xs = [2**40]
        for x in a:
            xs.append(x)
        return xs

    got = kdsl.kernel(mixed, target="reference")(np.arange(2, dtype=np.int8))
    assert got == [2**40, 0, 1] and {type(x) for x in got} == {np.int64}


def test_one_helper_makes_lists_of_several_types():
    def doubled(a):
        out = []
        for x in a:
            out.append(2 * x)
        return out

    agree(lambda a, b: (doubled(a), doubled(b)), whole(3), whole(3, dtype=np.int16))


def test_a_comprehension_is_vector_code_and_each_call_gives_a_new_list():
    kernel = kdsl.kernel(lambda a: ([x + 1 for x in a], [1]))
    assert kernel.compile(whole(9)).loops[0].vectorised
    results = [kernel(np.arange(2.0)) for _ in range(4)]
    assert results == [([1, 2], [1])] * 4 and results[2][1] is not results[3][1]


def changes_a_row(a):
    rows = [[x, x] for x in a]
    rows[0][0] = 1


def mixes_forms(a):
    xs = [1]
    for x in a:
        xs.append((x, x))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda a: [None for _ in a], "cannot hold None"),
        (changes_a_row, "inside a list"),
        (mixes_forms, "one form"),
        (lambda a: OUTSIDE.append(3), "did not make"),
        (lambda a: tuple(a.tolist()), "known at compile time"),
    ],
)
def test_refusals(function, words):
    with pytest.raises(kdsl.CompileError, match=words):
        kdsl.kernel(function, target="reference")(whole(3))
    assert OUTSIDE == [1, 2]
