"""Each nest pass takes the loops that it is for, and leaves plain Python's bits and stores."""

import math
import os
from fractions import Fraction
from unittest import mock

import numba
import numpy as np
import pytest
from oracle import assert_same, copies, line_of

import kdsl
from kdsl.backend.passes import optimise
from kdsl.backend.target import Options
from kdsl.backend.targets.cpu import kernel_cache, target
from kdsl.backend.targets.reference import Interpreted
from kdsl.ir import ops
from kdsl.runtime.specialise import KernelSource, Settings

F, I32 = np.float32, np.int32
CASES = {}


def case(changed_by, *shapes, dtype=F):
    def register(function):
        CASES[function.__name__] = function, changed_by, shapes, dtype
        return function

    return register


def passes_that_change(function, args, **options):
    source = KernelSource(function, False, Settings(**options))
    call, cpu, stages = source.call(tuple(args), {}), kdsl.target("cpu"), {}
    traced = source.trace(call.signature, call.outputs).function
    observer = Options(observer=lambda name, after: stages.setdefault(after, name))
    optimise(traced, cpu.capabilities, cpu.passes(), observer)
    return set(stages.values())


@case("pack_panels", (7, 530), (530, 19), (7, 19))
def product_in_place(a, b, c):
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            c[i, j] *= F(0.5)
        for k in range(a.shape[1]):
            for j in range(c.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


@case("pack_panels", (9, 5), (21, 5), (21,))
def nearest_centre(x, centres, counts):
    for i in range(len(x)):
        best, least = 0, F(np.inf)
        for j in range(len(centres)):
            total = F(0)
            for k in range(x.shape[1]):
                total += (x[i, k] - centres[j, k]) ** 2
            if total < least:
                best, least = j, total
        counts[best] += 1


@case("pack_panels", (7, 5), (5, 37), (7, 37), dtype=bool)
def paths_of_two_steps(a, b, c):
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] ^= a[i, k] & b[k, j]


@case("interchange_loops", (37, 37), (37, 37))
def transpose(a, b):
    for i in range(len(a)):
        for j in range(len(a)):
            b[j, i] = a[i, j]


@case("distribute_loops", (11, 20), (20,))
def down_columns(a, first):
    for j in range(a.shape[1]):
        first[j] = a[0, j]
        for i in range(1, a.shape[0]):
            a[i, j] += a[i - 1, j]


@case("skew_loops", (12, 15))
def relax(a):
    for i in range(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            a[i, j] = (a[i, j - 1] + a[i - 1, j + 1] + a[i + 1, j - 1]) / F(3)


@case("split_edges", (70,), (70,))
def wrapped_and_clamped(a, b):
    n = len(a)
    for i in range(n):
        b[i] = a[(i + 1) % n] - a[max(i - 2, 0)] + a[i - 1]


@case("choose_lanes", (80,), (5,), (70,), dtype=I32)
def window(a, w, b):
    for i in range(len(b)):
        total = I32(0)
        for k in range(len(w)):
            total += a[i + k] * w[k]
        b[i] = total


@case("order_statements", (70,), (70,))
def staggered(p, q):
    for i in range(1, len(p) - 1):
        p[i] = q[i - 1] * F(0.5)
        q[i] = p[i + 1] - F(1)


@case("order_statements", (300,), (300,))
def heavy_terms(x, y):
    for i in range(1, len(x)):
        y[i] = y[i - 1] * F(0.5) + F(1) / (F(1) / x[i] + F(2) / (x[i] + 9)) / 3 / 5 / 7 / (x[i] + 8)


@case("forward_between_trips", (70,), (70,))
def running_peak(x, y):
    for i in range(1, len(x)):
        y[i] = max(y[i - 1], x[i])


@case("split_crossings", (70,))
def pivot(a):
    for i in range(len(a)):
        a[i] -= a[len(a) // 2]


@case("reroll_loops", (71,), (71,))
def by_threes(x, y):
    for i in range(0, len(x) - 2, 3):
        y[i] += x[i]
        y[i + 1] += x[i + 1]
        y[i + 2] += x[i + 2]


@case("unflatten_loops", (3, 4, 9), (3, 4, 9))
def by_ndindex(a, b):
    for at in np.ndindex(a.shape):
        if a[at] > 0 and b[at] > 0:
            b[at] = a[at] + at[1]


@case("normalise_loops", (60,))
def insertion_sort(a):
    for i in range(1, len(a)):
        x, j = a[i], i - 1
        while j >= 0 and a[j] > x:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = x


@case("halve_words", (90, 3), (90,), dtype=np.uint8)
def grey(a, b):
    for i in range(len(a)):
        b[i] = (77 * I32(a[i, 0]) + 150 * I32(a[i, 1]) + 29 * I32(a[i, 2])) >> 8


@case("vectorise", (150,), (256,), (150,), dtype=np.uint8)
def bytes_by_table(a, table, b):
    dot = distance = wrapped = fixed = I32(0)
    for i in range(len(a)):
        x = table[a[i]]
        dot += I32(x) * I32(a[i])
        distance += abs(I32(x) - I32(a[i]))
        wrapped += I32(x - a[i]) * I32(x)
        fixed += I32(table[0]) * I32(table[1])
        b[i] = min(I32(x) + I32(a[i]), 255)
    return dot, distance, wrapped, fixed


@case("measure_windows", (70,), (70,))
def three_wide(a, b):
    for i in range(1, len(a) - 1):
        total = F(0)
        for j in range(i - 1, i + 2):
            total += a[j]
        b[i] = total


@case("split_edges", (70,), (2,), (70,))
def clamped_window(a, w, b):
    for i in range(len(a)):
        total = F(0)
        for j in range(max(i - len(w), 0), min(i + len(w) + 1, len(a))):
            total += a[j]
        b[i] = total


@case("unroll_phases", (71,), (71,))
def stretched(a, b):
    for i in range(len(a)):
        b[i] = a[(i + 1) // 3] - a[i % 3]


@case("promote_cells", (40,), (40,), dtype=I32)
def longest_rise(x, best):
    for i in range(len(x)):
        for j in range(i):
            if x[j] < x[i] and best[j] + 1 > best[i]:
                best[i] = best[j] + 1


@case("promote_cells", (5, 40), (5,))
def place_of_least(a, where):
    for i in range(len(a)):
        k = -1
        for j in range(3, a.shape[1]):
            if a[i, j] < a[i, k]:
                k = j
        where[i] = k


@case("choose_lanes", (3, 21, 3), (3,), (3, 21, 3))
def tinted(a, gains, b):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            for c in range(a.shape[2]):
                b[i, j, c] = a[i, j, c] * gains[c]


@case("fuse_nests", (70,), (70,), (70,))
def through_a_temporary(x, y, z):
    doubled = np.empty_like(x)
    for i in range(len(x)):
        doubled[i] = x[i] * F(2)
    for i in range(len(x)):
        y[i] = doubled[i] - x[i]
    for i in range(len(x)):
        z[i] += y[i] * x[i]


@case("interchange_triangles", (20, 20), (20, 20))
def down_a_triangle(a, b):
    for j in range(1, len(a)):
        for i in range(j, len(a)):
            b[i, j] = b[i - 1, j - 1] + a[i, j]


@case("expect_small_integers", (70,), (9,), (70,))
def interpolated(x, table, y):
    for i in range(len(x)):
        k = int(x[i] * F(2) if i != 50 else x[i] * F(1e12))
        y[i] = table[min(max(k, -2), 7) + 1]


@case("vectorise", (150,))
def packed_in_place(a):
    n = 0
    for i in range(len(a)):
        if a[i] > 0:
            a[n] = a[i]
            n += 1
    return n


@case("vectorise", (40,), (40, 40))
def mirrored(x, d):
    for i in range(len(x)):
        for j in range(i, len(x)):
            d[i, j] = x[i] - x[j]
            d[j, i] = x[i] + x[j]


def outcome(function, args):
    with np.errstate(all="ignore"):
        try:
            return np.array(function(*args) or 0)
        except IndexError:
            return np.array(-1)


@pytest.mark.parametrize("name", CASES)
def test_transformed_and_equal_to_python(rng, name):
    function, changed_by, shapes, dtype = CASES[name]
    end = 2 if dtype is bool else 256
    args = [
        (rng.normal(size=s) if dtype is F else rng.integers(0, end, s)).astype(dtype)
        for s in shapes
    ]
    assert changed_by in passes_that_change(function, args, fuse=False)
    kernel = kdsl.kernel(function, fuse=False)
    variants = [copies, lambda xs: copies([*xs[:-1], xs[-1][:-3]])]  # the second may raise
    if len(shapes) > 1 and shapes[0] == shapes[-1]:
        variants.append(lambda xs: [same := xs[0].copy(), *copies(xs[1:-1]), same])
    for variant in variants:
        got, want = variant(args), variant(args)
        for x, y in zip(
            [outcome(kernel, got), *got], [outcome(function, want), *want], strict=True
        ):
            assert_same(x, y)


def min_plus_row(x, y):
    for i in range(1, len(x)):
        y[i] = min(y[i - 1] + I32(3), x[i] + x[i - 1], y[i])


def restarting_total(x, y):
    total = I32(0)
    for i in range(len(x)):
        total = total + x[i] if x[i] & 7 else y[i]
        y[i] = total ^ x[i]


def ramp(x, y):
    t = F(-3)
    for i in range(len(x)):
        y[i] = x[i] * t + F(i + 2**30 - 200) - F(2**30)
        t += F(0.1)


@pytest.mark.parametrize("function", [min_plus_row, restarting_total, ramp])
def test_a_solved_recurrence_has_pythons_bits_where_it_wraps_or_rounds(rng, function):
    kernel, dtype = kdsl.kernel(function, fuse=False), F if function is ramp else I32
    args = [rng.integers(-99, 99, 400).astype(dtype) for _ in "xy"]
    args[0][200:260], args[1][200:260] = 2**30 - 1, 2**31 - 2
    got, want = copies(args), copies(args)
    outcome(kernel, got), outcome(function, want)
    assert_same(got[1], want[1])
    assert kernel.compile(*args).loops[0].vectorised


def test_nothing_runs_on_a_wrong_guess(rng):
    def looked_up(x, z, table, y):
        s = I32(100)
        for i in range(len(x)):
            step, cap = x[i] & 0x3FFFFFFF, z[i] & 63
            y[i] = table[s]  # proved in range, but the steps of a strip add up to wrap
            s = min(s + step, cap)

    args = [rng.integers(0, 2**31, 128).astype(I32) for _ in range(4)]
    program, want = kdsl.kernel(looked_up).compile(*args), copies(args)
    looked_up(*want)
    Interpreted(kdsl.target("reference"), program._compiled.function).execute(args)
    assert program.loops[0].vectorised
    assert_same(args[3], want[3])


def test_a_triangle_whose_ends_wrap_keeps_its_empty_columns():
    def copied(a, b, k):
        first = len(range(k))
        for j in range(len(a)):
            for i in range(first, first + (len(a) - j)):
                b[i - first, j] = a[i - first, j]

    a, b = np.ones((20, 20), F), np.zeros((20, 20), F)
    assert "interchange_triangles" in passes_that_change(copied, (a, b, 0))
    kdsl.kernel(copied)(a, b, 2**63 - 10)
    assert b.sum(axis=0).tolist() == [0] * 11 + list(range(9, 0, -1))


def test_a_window_may_be_wider_than_an_integer_can_say():
    def total(p, at):
        return p[at] + p[at + 1] + p[at + 2] + p[at + 3] + p[at + 4] + p[at + 5]

    @kdsl.kernel
    def doubled(b, p):
        before = int(total(p, 0) + total(p, 6) + total(p, 12))
        after = int(total(p, 18) + total(p, 24) + total(p, 30))
        for i in range(len(b)):
            for _ in range(i - before, i + after, 2**62):
                b[i] += b[i]

    doubled(b := np.ones(4, F), np.full(36, 2**58))
    assert (b == 8).all()


def fused_with_a_guess(x, y, z):
    for i in range(len(x)):
        if x[i] > 0:
            y[i] = x[i]
    t = I32(0)
    for i in range(len(x)):
        t = min(t + I32(y[i] * y[i]), I32(x[i] * 3 - y[i]))
        z[i] = t * t


def best_of_pairs(x, y, z):
    best, at = F(0), -1
    for i in range(len(x)):
        if (product := x[i] * y[i // 2]) > best:
            best, at = product, i
    return at


def stored_then_truncated(x, y, z):
    for i in range(len(x)):
        if x[i] > 0:
            y[i] = x[i]
        z[i] = I32(int(y[i]))


@pytest.mark.parametrize("function", [fused_with_a_guess, best_of_pairs, stored_then_truncated])
def test_no_pass_takes_the_lanes_from_a_loop_that_has_them(function):
    kdsl.kernel(function, require_vector=True).compile(*np.ones((3, 99), F))


def test_an_offset_that_may_well_be_large_keeps_the_lanes():
    @kdsl.kernel
    def stamped(a, start):
        for i in range(len(a)):
            for j in range(a.shape[1]):
                a[i, j] = 1 if j + int(start) < i else a[i, j] * 3

    args = [np.ones((2, 99), I32), I32(1_700_000_000)]
    function, widths = stamped.compile(*args)._compiled.function, set()

    def store(t, memory, offset, x, *mask, **attrs):
        widths.add(x.size)

    with mock.patch.object(ops.store, "evaluate", store):
        Interpreted(kdsl.target("reference"), function).execute(args)
    assert max(widths) > 1


def test_only_an_element_that_every_trip_touches_is_written_back():
    def lower(a, mine):
        for i in range(len(a)):
            if a[i] > 9:
                a[i] = 9

    def lower_own(a, mine):  # another thread may be writing the rest
        for i in range(len(a)):
            if mine[i] and a[i] > 9:
                a[i] = 9

    def lower_own_early(a, mine):
        for i in range(len(a)):
            x = a[i] if mine[i] else F(0)
            if x > 9:
                a[i] = 9

    avx2, args = kdsl.target("cpu", triple="x86_64-linux-gnu", cpu="haswell"), np.ones((2, 9), F)
    for function in lower, lower_own, lower_own_early:
        code = kdsl.kernel(function).compile(*args, target=avx2)._compiled.function.body.walk()
        assert any(op.kind is ops.store and op.mask for op in code) == (function is not lower)


def test_a_running_extreme_that_fits_32_bits_is_still_a_reduction():
    def first_bright(a):
        first = 10**6
        for i in range(len(a)):
            if a[i] > 250:
                first = min(first, i)
        return first

    kernel, a = kdsl.kernel(first_bright), np.arange(256, dtype=np.uint8)
    assert kernel(a) == 251 and kernel.compile(a).loops[0].vectorised


def test_rerolling_keeps_a_reordered_total():
    @kdsl.kernel(reorder=True)
    def copy_pairs(x, y):
        total = F(0)
        for i in range(0, len(x) - 1, 2):
            y[i] = first = x[i]
            y[i + 1] = second = x[i + 1]
            total += first * second
        return total

    x = np.arange(200, dtype=F) % 7
    assert copy_pairs(x, np.empty_like(x)) == x[::2] @ x[1::2]


def test_a_row_that_never_runs_is_not_read_in_the_lanes_of_another_loop():
    @kdsl.kernel
    def decay(y, first, n):
        for j in range(len(y)):
            for i in range(n):
                y[j, first + i] = y[j, first + i - 1] * F(0.5)

    y = np.ones((40, 4), F)
    compiled = decay.compile(y, 1, 3)._compiled
    Interpreted(kdsl.target("reference"), compiled.function).execute([y, 10**6, 0])
    assert (y == 1).all()


def documented_sum(terms):
    """Of the rows of an array."""
    if len(terms) <= 16:
        return sum(terms, np.zeros_like(terms[0]))
    if len(terms) > 1024:
        half = 1024 << ((len(terms) - 1) // 1024).bit_length() - 1
        return documented_block(terms[:half]) + documented_block(terms[half:])
    return documented_block(terms)


def documented_block(terms):
    if len(terms) > 1024:
        return documented_sum(terms)
    partials = np.zeros((64, *terms.shape[1:]), terms.dtype)
    for i, term in enumerate(terms):
        partials[i % 64] += term
    while half := len(partials) // 2:
        partials = partials[:half] + partials[half:]
    return partials[0]


@pytest.mark.parametrize("threads", [1, 2])
def test_a_sum_in_the_lanes_of_another_loop_keeps_its_order(rng, threads):
    totals = kdsl.kernel(lambda a: a.sum(axis=0), threads=threads)
    for shape in (5, 70), (17, 45), (32, 70), (33, 9), (700, 1100), (3100, 41), (2049, 300):
        a = rng.normal(size=shape).astype(F)
        assert_same(totals(a), documented_sum(a))


def test_a_reordered_product_keeps_its_order_in_register_tiles(rng):
    @kdsl.kernel(reorder=True, fuse=False)
    def multiply(a, b, c):
        for i in range(c.shape[0]):
            for j in range(c.shape[1]):
                total = F(0)
                for k in range(len(b)):
                    total += a[i, k] * b[k, j]
                c[i, j] = total

    for depth in 9, 50, 1100:
        a, b, c = (rng.normal(size=s).astype(F) for s in [(7, depth), (depth, 27), (7, 27)])
        multiply(a, b, c)
        assert_same(c, documented_sum(a.T[:, :, None] * b[:, None, :]))


def test_a_pixel_sum_keeps_its_order(rng):
    total = kdsl.kernel(lambda a: a.sum())
    for shape in (20, 90, 3), (3, 90, 4):
        a = rng.normal(size=shape).astype(F)
        assert_same(total(a), documented_sum(documented_sum(documented_sum(a.T))))


def test_a_triangular_product_has_a_guard_that_can_hold():
    @kdsl.kernel
    def solve(lower, x):
        for i in range(len(x)):
            for j in range(len(lower[i, :i])):
                x[i] -= lower[i, :i][j] * x[:i][j]

    lower, x = np.tril(np.ones((5, 5))), np.ones(5)
    negated = [
        line.split(":")[0].strip()
        for line in solve.compile(lower, x).ir.splitlines()
        if "= neg" in line
    ]
    assert not any(f"le 0, {name} " in solve.compile(lower, x).ir for name in negated)
    solve(lower, x)
    assert x.tolist() == [1, 0, 0, 0, 0]


def test_a_test_of_the_row_does_not_spoil_the_guard_of_a_triangle():
    @kdsl.kernel
    def chart(n):
        t = np.ones((n, n), np.int32)
        for i in range(n - 1, -1, -1):
            for j in range(i + 1, n):
                if i + 1 < n:
                    t[i, j] += t[i + 1, j]
                for k in range(i + 1, j):
                    t[i, j] = max(t[i, j], t[i, k] - t[k + 1, j])
        return t

    run = chart.run(40)
    assert_same(run.value, chart.__wrapped__(40))
    assert run.loops[-1].vector_trips


def test_the_verdict_names_indices_that_may_keep_a_loop_scalar():
    @kdsl.kernel
    def echo(a, delay):
        for i in range(delay, len(a)):
            a[i] += a[i - delay]

    (loop,) = echo.compile(np.ones(9), 2).loops
    assert loop.line == line_of(echo, "for i") and loop.vectorised
    assert "`a[i - delay]`" in loop.reason and "one at a time" in loop.reason


def test_whole_arrays_follow_memory_and_store_no_scaled_matrix(rng):
    a, b = (np.asfortranarray(rng.random((6, 9))) for _ in range(2))
    product = kdsl.kernel(lambda a, b: a * b)
    assert product(a, b).flags.f_contiguous
    assert_same(product(a, b), a * b)
    assert_same(product(a, b[:1]), a * b[:1])
    scaled = kdsl.kernel(lambda k, a, x: k * a @ x)
    allocations = [x for x in scaled.compile(2.0, a.T, a[:, 0]).ir.splitlines() if "alloc %" in x]
    assert len(allocations) == 1
    np.testing.assert_allclose(scaled(2.0, a.T, a[:, 0]), 2 * a.T @ a[:, 0])


@pytest.mark.parametrize("n", [3, 4, 7, 8])
@pytest.mark.parametrize("dtype", [F, np.float64])
def test_small_whole_powers_are_within_an_ulp(rng, n, dtype):
    power, info = kdsl.elementwise(lambda x: x**n), np.finfo(dtype)
    near_ends = [end ** (1 / n) * rng.uniform(0.3, 0.9999, 60) for end in (info.max, info.tiny)]
    x = np.concatenate([rng.normal(size=200), *near_ends]).astype(dtype)
    for base, got in zip(x.tolist(), power(x), strict=True):
        assert abs(Fraction(float(got)) - Fraction(base) ** n) < float(np.spacing(abs(got)))
    special = np.array([0.0, -0.0, math.inf, -math.inf, math.nan, -info.max, -info.tiny], dtype)
    with np.errstate(all="ignore"):
        assert_same(power(special), special**n)


SHIFT = 1


def shifted(a, i):
    return a[i] + SHIFT


def test_a_warm_cache_skips_the_passes_and_follows_the_source(monkeypatch, tmp_path):
    monkeypatch.setenv("KDSL_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("KDSL_VERIFY")
    monkeypatch.setattr(kernel_cache, "_own_files", lambda: "one version")
    monkeypatch.setattr(kernel_cache, "IMPORTED_AT", math.inf)
    runs, a = [], np.arange(4)
    monkeypatch.setattr(target, "optimise", lambda *args: runs.append(1) or optimise(*args))
    assert [kdsl.kernel(shifted)(a, 2) for _ in range(3)] == [3] * 3
    warm = len(runs)
    with pytest.raises(IndexError, match="test_nests"):
        kdsl.kernel(shifted)(a, 4)
    assert len(runs) == warm < 3
    monkeypatch.setitem(globals(), "SHIFT", 2)
    assert kdsl.kernel(shifted)(a, 2) == 4 and len(runs) == warm + 1
    monkeypatch.setattr(kernel_cache, "_own_files", lambda: "another")
    assert kdsl.kernel(shifted)(a, 2) == 4 and len(runs) == warm + 2


def test_nothing_is_cached_once_kdsl_has_changed_on_disk(monkeypatch, tmp_path):
    source = tmp_path / "upgraded.py"
    source.touch()
    os.utime(source, (0, 0))  # as an installer may leave it
    monkeypatch.setenv("KDSL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(kernel_cache, "_paths", lambda: [str(source)])
    kernel_cache.write("key", kernel_cache.Build([], b"", "", []))
    assert not (tmp_path / "cache").exists()


def test_a_warm_cache_still_warns_of_a_serial_prange(monkeypatch, tmp_path):
    monkeypatch.setenv("KDSL_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("KDSL_VERIFY")
    monkeypatch.setattr(kernel_cache, "_own_files", lambda: "one version")
    monkeypatch.setattr(kernel_cache, "IMPORTED_AT", math.inf)

    def tally(counts, x):
        for i in numba.prange(len(x)):
            counts[x[i]] += 1

    for _ in range(3):
        with pytest.warns(RuntimeWarning, match="one thread"):
            kdsl.kernel(tally, threads=2)(np.zeros(3), np.arange(3))
