"""Each shape of loop that the passes know gives plain Python's answer, and the right verdict."""

import numpy as np
import pytest
from oracle import assert_same, copies, line_of

import kdsl
from kdsl.ir import ops

CASES = {}


def case(arguments, vectorised="for i", threaded=False):
    """`arguments` has a letter each: see `make`. `vectorised` finds the loop's line, if it is."""

    def register(function):
        CASES[function.__name__] = function, arguments, vectorised, threaded
        return function

    return register


def make(letters, rng, n):
    makers = {
        "f": lambda: rng.normal(size=n).astype("f4"),
        "z": lambda: rng.choice(np.array([0.0, -0.0, -1, -2], "f4"), n),
        "N": lambda: np.where(rng.random(n) < 0.02, np.nan, rng.normal(size=n)),
        "i": lambda: rng.integers(1, 999, n, "i4"),
        "x": lambda: rng.integers(-n, max(n, 1), n, "i4"),
        "b": lambda: rng.integers(0, 256, n, "u1"),
        "2": lambda: rng.normal(size=2 * n).astype("f4"),
        "3": lambda: rng.normal(size=(n, 3)).astype("f4"),
        "M": lambda: rng.normal(size=(min(n, 11), n)).astype("f4"),
        "S": lambda: rng.normal(size=(min(n, 11), min(n, 11))).astype("f4"),
        "k": lambda: 7,
    }
    return [makers[letter]() for letter in letters]


@case("ff", threaded=True)
def branches(a, out):
    for i in range(len(a)):
        if a[i] > 1:
            out[i] = a[i] - 1
        elif a[i] < 0:
            out[i] = a[i] * 0.125


@case("ff", threaded=True)
def backwards(a, out):
    for i in range(len(a) - 1, -1, -1):
        out[i] = a[len(a) - 1 - i] + i


@case("f")
def reads_ahead(a):
    for i in range(len(a) - 1):
        a[i] = a[i + 1] * 2


@case("f")
def reads_far_behind(a):
    for i in range(8, len(a)):
        a[i] += a[i - 8]


@case("fk")
def reads_behind_by_an_argument(a, k):
    for i in range(k, len(a)):
        a[i] += a[i - k]


@case("ff")
def periodic(a, out):
    for i in range(len(a)):
        out[i] = a[i - 1] + a[(i + 1) % len(a)]


@case("ff", threaded=True)
def edges_by_condition(a, out):
    for i in range(len(a)):
        left = a[i - 1] if i > 0 else np.float32(0)
        right = a[i + 1] if i < len(a) - 1 else np.float32(0)
        out[i] = left + right


@case("ff")
def edges_by_equality(a, out):
    for i in range(len(a)):
        if i == 0 or i == len(a) - 1:
            continue
        out[i] = a[i - 1] + a[i + 1]


@case("22", threaded=True)
def complex_square(z, out):
    for i in range(len(z) // 2):
        re, im = z[2 * i], z[2 * i + 1]
        out[2 * i] = re * re - im * im
        out[2 * i + 1] = 2 * re * im


@case("2", threaded=True)
def scale_pairs_in_place(z):
    for i in range(len(z) // 2):
        z[2 * i] *= 2
        z[2 * i + 1] *= 3


@case("3f", threaded=True)
def short_inner_loop(points, out):
    for i in range(len(points)):
        total = np.float32(0)
        for axis in range(3):
            total += points[i, axis]
        out[i] = total


@case("f2", threaded=True)
def second_counter(a, out):
    k = 0
    for i in range(len(a)):
        out[k] = a[i]
        k += 2
    return k


@case("ff", "while i", threaded=True)
def counting_while(a, out):
    i = 0
    while i < len(a):
        out[i] = -a[i]
        i += 1
    return i


@case("ff", "while i", threaded=True)
def counting_down_by_three(a, out):
    i = len(a) - 1
    while i >= 0:
        out[i] = -a[i]
        i -= 3
    return i


@case("fxff")
def store_then_gather(table, index, first, second):
    for i in range(len(index)):
        first[i] = i
        second[i] = table[index[i]]


@case("fxf")
def scatter(a, index, out):
    for i in range(len(a)):
        out[index[i]] = a[i]


@case("iii", threaded=True)
def euclid(a, b, out):
    for i in range(len(a)):
        x, y = a[i], b[i]
        while y != 0:
            x, y = y, x % y
        out[i] = x


@case("ii", threaded=True)
def uneven_inner_loop(a, out):
    for i in range(len(a)):
        total = 0
        for j in range(a[i] % 23):
            if j % 3 == 1:
                continue
            if total > a[i]:
                break
            total += j * j
        out[i] = total


@case("ib", threaded=True)
def integer_reductions(a, b):
    total, count, low, mixed, seen = 0, 0, 10_000, np.int32(0), False
    for i in range(len(a)):
        total += a[i]
        if b[i] > 100:
            count += 1
            mixed ^= a[i]
        low = min(low, a[i])
        seen = seen or b[i] == 7
    return total, count, low, mixed, seen


@case("z", threaded=True)
def first_zero_wins(a):
    best = np.float32(-5)
    for i in range(len(a)):
        best = max(best, a[i])
    return best


@case("N")
def nan_is_skipped(a):
    best = a[0] if len(a) else np.float64(1)
    for i in range(len(a)):
        best = min(best, a[i])
    return best


@case("N")
def nan_replaces_the_extreme(a):
    best = 0.0
    for i in range(len(a)):
        best = max(a[i], best)
    return best


@case("b", threaded=True)
def first_argmax(a):
    best, where = np.uint8(0), -1
    for i in range(len(a)):
        if a[i] > best:
            best, where = a[i], i
    return best, where


@case("b")
def last_argmin(a):
    best, where = np.uint8(255), -1
    for i in range(len(a)):
        if a[i] <= best:
            best, where = a[i], i
    return best, where


@case("f")
def last_match(a):
    where = -1
    for i in range(len(a)):
        if a[i] > 1:
            where = i
    return where


@case("ff")
def copy_until(a, out):
    for i in range(len(a)):
        if a[i] > 2.3:
            break
        out[i] = a[i]
    else:
        return -1
    return i


@case("ffi")
def compaction_of_two(a, values, places):
    n = 0
    for i in range(len(a)):
        if a[i] > 0:
            values[n], places[n] = a[i], i
            n += 1
    return n


@case("SMM", "for j", threaded=True)
def product_by_rows(a, b, c):
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


@case("SMM", "for j", threaded=True)
def product_by_dots(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            total = np.float32(0)
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total


@case("MM", "for j", threaded=True)
def stencil(a, out):
    for i in range(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            out[i, j] = a[i - 1, j] + a[i, j] + a[i + 1, j]


@case("M", "for j", threaded=True)
def running_sum_down_columns(a):
    for j in range(a.shape[1]):
        for i in range(1, a.shape[0]):
            a[i, j] += a[i - 1, j]


@case("S", "for j")
def elimination(a):
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            for j in range(k + 1, len(a)):
                a[i, j] -= a[i, k] * a[k, j] * 0.01


@case("f")
def argmax_by_index(a):
    best = 0
    for i in range(len(a)):
        if a[i] > a[best]:
            best = i
    return best


@case("b", threaded=True)
def tally(a):
    count = 0
    for i in range(len(a)):
        count += 1 if a[i] > 99 else 0
    return count


@case("33", "for j", threaded=True)
def short_rows(a, out):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[i, j] = a[i, j] * 2


@case("SMM", "for j", threaded=True)
def product_through_memory(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


@case("ffi", threaded=True)
def escape_time(re, im, out):
    for i in range(len(re)):
        x = y = np.float32(0)
        n = 0
        while n < 30 and x * x + y * y <= 4:
            x, y = x * x - y * y + re[i], 2 * x * y + im[i]
            n += 1
        out[i] = n


@case("ffi", threaded=True)
def escape_time_by_break(re, im, out):
    for i in range(len(re)):
        x = y = np.float32(0)
        for n in range(30):
            if x * x + y * y > 4:
                break
            x, y = x * x - y * y + re[i], 2 * x * y + im[i]
        out[i] = n


@case("fff", None)
def one_arm_stores_what_the_other_reads(c, a, out):
    for i in range(len(c) - 1):
        if c[i] > 0:
            t = a[i]
        else:
            a[i + 1] = t = c[i] * 3 + c[i] * c[i]
        out[i] = t


@case("fff")
def a_storing_arm_runs_before_a_reading_one(c, a, out):
    for i in range(len(c) - 1):
        if c[i] > 0:
            a[i + 1] = t = c[i] * 3 + c[i] * c[i]
        else:
            t = a[i]
        out[i] = t


@case("ff", None)
def a_narrow_cursor_wraps(a, out):
    n = np.uint8(0)
    for i in range(len(a)):
        if a[i] > -2:
            out[n] = a[i]
            n += 1
    return n


@case("ff", None)
def second_order_filter(x, y):
    for i in range(2, len(x)):
        y[i] = x[i] + y[i - 1] * 0.5 - y[i - 2] * 0.25


@case("f", None)
def reads_the_last_trip(a):
    for i in range(1, len(a)):
        a[i] += a[i - 1]


@case("bi", None)
def histogram(data, counts):
    for i in range(len(data)):
        counts[int(data[i]) % len(counts)] += 1


def check(kernel, args):
    want_args = copies(args)
    with np.errstate(all="ignore"):
        want = kernel.py_func(*want_args)
    got = kernel(*args)
    for x, y in zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]:
        if isinstance(y, np.generic):
            assert_same(x, y)
        else:
            assert x == y
    for x, y in zip(args, want_args, strict=True):
        assert_same(x, y)


@pytest.mark.parametrize("name", CASES)
def test_equal_to_python_with_the_right_verdict(rng, name):
    function, letters, vectorised, _ = CASES[name]
    kernel = kdsl.kernel(function, fuse=False)
    for n in (0, 1, 7, 33, 64, 301):
        check(kernel, make(letters, rng, n))
    loops = kernel.compile(*make(letters, rng, 301)).loops
    if vectorised:
        loop = next(x for x in loops if x.line == line_of(function, f" {vectorised}"))
        assert loop.vectorised and loop.lanes > 1, loop
    else:
        assert not any(loop.vectorised for loop in loops) and all(loop.reason for loop in loops)


@pytest.mark.parametrize("name", CASES)
def test_threads_change_no_bit(rng, name):
    function, letters, _, threaded = CASES[name]
    args = make(letters, rng, 150_001)
    want_args = copies(args)
    shared = kdsl.kernel(function, fuse=False, threads=3)
    assert repr(shared(*args)) == repr(kdsl.kernel(function, fuse=False)(*want_args))
    for x, y in zip(args, want_args, strict=True):
        assert_same(x, y)
    loops = shared.compile(*args).loops
    if threaded:
        assert loops[0].threaded, loops[0]
    assert all(
        loop.threaded or "not threaded" in loop.reason or "unrolled" in loop.reason
        for loop in loops
    )


@pytest.mark.parametrize("name", ["branches", "backwards", "complex_square", "edges_by_condition"])
def test_overlapping_arguments_run_in_order(rng, name):
    function = CASES[name][0]
    kernel = kdsl.kernel(function, fuse=False)
    for shift in (-40, -3, -1, 0, 1, 2, 9, 31, 40):
        got = rng.normal(size=300).astype("f4")
        want = got.copy()
        kernel(got[50:250], got[50 + shift : 250 + shift])
        with np.errstate(all="ignore"):
            function(want[50:250], want[50 + shift : 250 + shift])
        assert_same(got, want)


@pytest.mark.parametrize("bad", [0, 31, 32, 70, 99])
def test_a_fault_keeps_exactly_the_stores_before_it(rng, bad):
    _, index, first, second = args = make("fxff", rng, 100)
    index[bad] = 100
    want = copies(args)
    for function, arguments in (kdsl.kernel(store_then_gather), args), (store_then_gather, want):
        with pytest.raises(IndexError):
            function(*arguments)
    assert_same(first, want[2])
    assert_same(second, want[3])


def test_a_step_that_wraps_round_cannot_slip_past_the_guard():
    @kdsl.kernel
    def leap(a, step):
        for i in range(5):
            a[i * step] = 1

    with pytest.raises(IndexError):
        leap(np.zeros(10), 2**62)


def test_a_condition_that_wraps_round_cannot_ease_the_guard():
    @kdsl.kernel
    def fill(a, n, m, k):
        for i in range(n):
            if i + k < m + k:
                a[i] = 1

    with pytest.raises(IndexError):
        fill(np.zeros(5), 10**7, 5, 2**63 - 10)


def test_a_load_proved_safe_by_its_path_stays_on_that_path():
    @kdsl.kernel(fuse=False)
    def settle(a, out, steps):
        table = np.arange(4.0)
        for i in range(len(a)):
            k, s = a[i], 0.0
            if 0 <= k < 8:
                for _ in range(steps):
                    s = s * 0.5 + table[k // 2]
            out[i] = s

    check(settle, [np.array([5, 2**40] * 50), np.zeros(100), 3])


def test_lanes_past_an_exit_do_not_run_a_long_inner_loop():
    @kdsl.kernel
    def first_with_five(counts):
        for i in range(len(counts)):
            s = 0
            for j in range(counts[i]):
                s = s * 3 + j
            if s == 5:
                return i
        return -1

    assert first_with_five(np.array([1, 3] + [2**60] * 62)) == 1


def test_an_inner_loop_that_no_lane_reaches_does_not_run():
    @kdsl.kernel
    def rarely(a, out, n):
        for i in range(len(a)):
            if a[i] > 100:
                s = 0
                for j in range(n):
                    s = s * 3 + j
                out[i] = s
            if a[i] < -5:
                break

    check(rarely, [np.zeros(64, int), np.ones(64, int), 2**60])


def test_a_nan_that_replaces_the_extreme_is_not_lost_among_threads():
    @kdsl.kernel(threads=2)
    def since_last_nan(a):
        best = -1.0
        for i in range(len(a)):
            if not a[i] <= best:
                best = a[i]
        return best

    a = np.zeros(10**6)
    a[5], a[900_000] = 9, np.nan
    assert since_last_nan(a) == 0


def test_a_counting_while_may_span_more_than_a_signed_integer():
    @kdsl.kernel
    def strides(i, n):
        count = 0
        while i < n:
            count, i = count + 1, i + 2**60
        return count

    check(strides, [-(2**62) - 5, 2**62])


@kdsl.kernel(reorder=True)
def total(a):
    running = 0.0
    for i in range(len(a)):
        running += a[i]
    return running


def test_refusals_quote_the_source_and_give_a_way_out():
    a = np.ones(50, "f4")
    (loop,) = kdsl.kernel(reads_the_last_trip).compile(a).loops
    assert "`a[i]`" in loop.reason and "`a[i - 1]`" in loop.reason and "separate" in loop.reason
    assert "reorder=True" in total.options(reorder=False).compile(a).loops[0].reason
    with pytest.raises(kdsl.CompileError, match=r"a\[i - 1\]") as caught:
        kdsl.kernel(reads_the_last_trip, require_vector=True)(a)
    assert caught.value.lineno == line_of(reads_the_last_trip, "for i")


def test_a_search_inside_a_loop_ends_before_or_after_its_first_trips():
    def run_ends(a, ends):
        i = count = 0
        while i < len(a):
            j = i
            while j < len(a) and a[j] == a[i]:
                j += 1
            ends[count] = i = j
            count += 1
        return count

    lengths = [1, 15, 16, 17, 2, 300, 48, 16]
    a, ends = np.repeat(np.arange(8, dtype=np.uint8), lengths), np.zeros(8, int)
    assert kdsl.kernel(run_ends)(a, ends) == 8
    assert ends.tolist() == np.cumsum(lengths).tolist()


def test_a_search_inside_a_loop_that_is_too_short_for_strips():
    def hops(a):
        i = count = 0
        while i < len(a) - 16:
            for k in range(16):
                if a[i + k] == 0:
                    break
            i, count = i + k + 1, count + 1
        return count

    a, kernel = np.arange(500) ** 2 % 23, kdsl.kernel(hops)
    assert kernel(a) == hops(a)
    assert all(not x.vectorised and "search" in x.reason for x in kernel.compile(a).loops)


def test_a_parity_test_stays_as_wide_as_its_data():
    def halved_or_tripled(a):
        for i in range(len(a)):
            a[i] = a[i] // 2 if a[i] % 2 == 0 else 3 * a[i] + 1

    a = np.arange(-40, 41) * (2**33 + 1)
    want, kernel = np.where(a % 2, 3 * a + 1, a // 2), kdsl.kernel(halved_or_tripled)
    kernel(a)
    assert a.tolist() == want.tolist()
    code = kernel.compile(a)._compiled.function.body.walk()
    assert all(op.args[0].type.bits == 64 for op in code if op.kind is ops.eq and op.lanes > 1)


def test_a_constant_index_in_a_strip_does_not_wrap_twice():
    def pick(a, flags, out):
        for i in range(len(out)):
            out[i] = a[i, -5] if flags[i] else a[i, 0]

    flags = np.arange(400) == 40
    with pytest.raises(IndexError, match="-5"):
        kdsl.kernel(pick)(np.ones((400, 3), "f4"), flags, np.zeros(400, "f4"))
