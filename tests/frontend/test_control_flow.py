import collections
import functools
import itertools
import math

import numpy as np
import pytest
from plain import agree, whole

import kdsl
from kdsl.frontend import trace
from kdsl.ir import ops
from kdsl.ir.types import F32, INT, ArrayType

Point = collections.namedtuple("Point", "x y")
WEIGHTS = (3, -1, 4, 1)
PROGRAMS = []
program = lambda function: PROGRAMS.append(function) or function


class Vector(Point):
    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    @property
    def norm(self):
        return abs(self.x) + abs(self.y)


@program
def break_continue_and_else(a, k):
    total = 0
    for i in range(len(a)):
        if a[i] == k:
            break
        if a[i] < 0:
            continue
        total += i
    else:
        total = -total
    return total


@program
def exits_from_inside_branches(a, k):
    total = 0
    for i in range(len(a)):
        if a[i] > 0:
            if a[i] == k:
                break
            total += 1
            if a[i] > 7:
                continue
            if i > 25:
                return -5
        total += 100
    return total


@program
def return_from_a_nest(a, k):
    for i in range(len(a)):
        for j in range(i):
            if a[i] + a[j] == 2 * k:
                return i, j
            if j > 3:
                break
        else:
            a[i] = 0
            if i == k:
                break
    return -1, -1


@program
def while_with_break_never_reads_past_the_end(a, k):
    i = 0
    while len(a) and a[i] != k:
        i += 1
        if i == len(a):
            break
    else:
        return i
    return -i


@program
def while_true(a, k):
    n = 0
    while True:
        last = n * k
        n += 1
        if n >= len(a):
            break
    while True:
        n += 3
        if n > 40:
            return n + last


@program
def walrus(a, k):
    i = 0
    while (j := i + 2) < len(a):
        if (x := a[j]) > k:
            a[i] = x
        i = j
    return j


@program
def variable_set_on_some_paths(a, k):
    for i in range(len(a)):
        if a[i] == k:
            found = i
    return found


@program
def previous_trip(a, k):
    for i, x in enumerate(a):
        if i:
            a[i] = previous + k  # noqa: F821
        previous = x  # noqa: F841
    return i


@program
def unrolled_exits(a, k):
    total = 0
    for w in WEIGHTS:
        if w == k:
            break
        if w > len(a):
            continue
        if w + 1 == k:
            return 1000
        total += w
    else:
        total += 50
    return total


@program
def ranges(a, k):
    total = 0
    for i in range(k, len(a), 3):
        total += i
    for i in range(len(a), k, -2):
        total = total * 2 + i
    for i in reversed(range(1, len(a), abs(k) + 1)):
        total ^= i
    for i in range(-4, 9, k):
        total += i
    return total


@program
def iterators(a, k):
    total = np.int64(0)
    for i, (x, y) in enumerate(zip(a, reversed(a[1:])), start=k):
        total += i * x - y
    for w, x in zip(WEIGHTS, a):
        total += w * x
    for i, j in itertools.product(range(2), WEIGHTS):
        total += i * j
    return total


@program
def closures(a, k):
    count = 0

    def bump(by=1):
        nonlocal count
        count += by

    scale = lambda x: x * k + count
    for x in a:
        if x > 0:
            bump()
        else:
            bump(by=2)
    return scale(3)


@program
def tuples_as_values(a, k):
    point = Point(0, y=1.5)
    for x in a:
        point = Point(point.x + 1, point.y * 0.5) if x > k else point
    first, *middle, last = (point.x, 2, 3, k)
    return point, first + last + sum(middle), (k, 2) == (3, 2), k in WEIGHTS, k in range(0, 9, 3)


@program
def tuples_indexed_at_run_time(a, k):
    mixed = (k, k + 1, 7)
    total = WEIGHTS[k % 4] + mixed[k % 3 - 3]
    for i in range(3):
        total += (abs, math.floor, round)[i](k)
    return total + WEIGHTS[k]


@program
def comprehensions(a, k):
    square = lambda x: x * x
    squares = [square(k) + w for w in WEIGHTS if w > 0]
    pairs = tuple(i * j + k for i in range(3) for j in range(i))
    folded = functools.reduce(lambda s, x: s * 3 + x, squares)
    above = sum(1 if x > k else 0 for x in a)
    return folded, pairs, above, any(x == k for x in a), all(w != k for w in WEIGHTS), max(squares)


@program
def boolean_operators_give_operands(a, k):
    return k or 7, k and len(a), not k, 0 < k <= len(a) != 5, (k > 1) + (k > 2), -(k > 1)


@program
def raises_and_asserts(a, k):
    assert k != 3, "three"
    for i in range(len(a)):
        if a[i] == k:
            a[0] = 1
            raise ValueError("found")
        a[i] += 1
    if k >= 0:
        y = 1
    else:
        raise IndexError
    return y


@program
def recursion_that_ends_at_compile_time(a, k):
    def horner(coefficients):
        return coefficients[0] + k * horner(coefficients[1:]) if coefficients else 0

    return horner(WEIGHTS)


@program
def loops_that_build_and_consume_tuples(a, k):
    built, total = (), 0
    for i in range(3):
        built += (i * k,)
    while built:
        first, *built = built
        total = total * 7 + first
    for i, j in np.ndindex(len(a), 2):
        total += i * j
    return total


@program
def one_helper_at_two_types(a, k):
    def total(terms):
        s = 0
        for x in terms:
            s += x
        return s

    return tuple(map(total, (np.ones(2), np.ones(2, np.float32))))


@program
def a_negative_size_on_another_path(a, k):
    if k > 0:
        a = np.zeros(k, a.dtype)
    return sum(1 for _ in range(k)), len(a)


@program
def named_tuples_with_methods(a, k):
    v = Vector(k, len(a))
    w = (v + v)._replace(y=1)
    grid = np.arange(4).reshape(2, 2)
    del v
    return w.norm, w.x, grid[Point(k % 2, 0)]


@program
def modular_powers(a, k):
    return pow(k, len(a), 1009), pow(k - 99, 10**9 + len(a), 2**63 - 25)


@program
def dead_variables_may_change_form(a, k):
    x = a
    if k > 0:
        x = 1
    for x in a:
        a[0] = x
    x = (k, k)
    return x


@pytest.mark.parametrize("function", PROGRAMS)
def test_agrees_with_python(function):
    for n, k in [(0, 1), (1, 0), (5, 3), (30, 2), (30, 4), (30, -2), (30, 11)]:
        agree(function, whole(n, dtype=np.int32), k)


def traced(function, **signature):
    return list(trace(function, signature).function.body.walk())


def test_a_plain_loop_has_no_flags():
    def scale(a):
        for i in range(len(a)):
            a[i] = a[i] * 2

    kinds = [op.kind.name for op in traced(scale, a=ArrayType(F32, 1))]
    assert kinds == ["extent", "for", "index", "load", "mul", "index", "store"]


def test_a_break_stops_on_its_own_condition():
    def find(a):
        for i in range(len(a)):
            if a[i] < 0:
                break

    (loop,) = (op for op in traced(find, a=ArrayType(F32, 1)) if op.regions)
    assert [x.kind for x in loop.regions[0].results] == [ops.lt]


def test_an_early_return_is_one_branch():
    def sign(n):
        if n < 0:
            return -1
        return n

    (branch,) = (op for op in traced(sign, n=INT) if op.regions)
    assert len(branch.results) == 1


def test_a_deep_nest_of_accumulators_is_not_traced_exponentially():
    traces = []
    note = kdsl.frontend.macro.macro()(lambda: traces.append(1))

    def nest(a):
        total = 0
        for _ in a:
            s1 = 0
            for _ in a:
                s2 = 0
                for _ in a:
                    s3 = 0
                    for _ in a:
                        s4 = 0
                        for x in a:
                            note()
                            s4 += x
                        s3 += s4
                    s2 += s3
                s1 += s2
            total += s1
        return total

    traced(nest, a=ArrayType(F32, 1))
    assert len(traces) <= 6
