"""Reordered float sums take the manual's order on every target, and are as good as NumPy's."""

import numpy as np
import pytest
from fuzz.fences import fenced
from oracle import assert_same

import kdsl


def pairwise(totals):
    if len(totals) == 1:
        return totals[0]
    first = 1 << (len(totals) - 1).bit_length() - 1
    return pairwise(totals[:first]) + pairwise(totals[first:])


def block_total(terms):
    partials = np.full(64, -0.0, terms.dtype)
    for start in range(0, len(terms), 64):
        row = terms[start : start + 64]
        partials[: len(row)] += row
    while half := len(partials) // 2:
        partials = partials[:half] + partials[half:]
    return partials[0]


def documented_sum(terms, start=0):
    """The order of a reordered reduction, written from the manual."""
    total = terms.dtype.type(start)
    if len(terms) <= 16:
        return sum(terms, total)
    return total + pairwise([block_total(terms[k : k + 1024]) for k in range(0, len(terms), 1024)])


@kdsl.kernel(reorder=True)
def total(a):
    running = 3.0
    for i in range(len(a)):
        running += a[i]
    return running


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_native_code_at_any_thread_count(rng, dtype):
    for n in (0, 1, 7, 16, 17, 45, 64, 1024, 1025, 7 * 1024 + 5, 8193, 50_000, 600_011):
        a = rng.normal(size=2 * n).astype(dtype)[::2]
        want = documented_sum(a.astype(np.promote_types(dtype, "f4")), 3).astype(dtype)
        assert_same(total(a), want)
        assert_same(total.options(threads=2)(a.copy()), want)
        if n < 8000:
            assert_same(total.options(target="reference")(a), want)


@pytest.mark.parametrize("n", [5, 16, 17, 100, 1024, 3 * 1024 + 40])
@pytest.mark.parametrize(
    "target", ["pe", kdsl.target("pe", vectors=False), "wormhole", "ascend", "tpc"], ids=str
)
def test_the_models(rng, target, n):
    a = rng.normal(size=n).astype("f4")
    assert_same(total.run(a, target=target).value, documented_sum(a, 3))


@pytest.mark.parametrize("shape", [(3, 5), (16, 16), (5, 70), (40, 3), (1500, 20)])
def test_a_nest_adds_each_row_as_one_term(rng, shape):
    @kdsl.kernel(reorder=True)
    def grid_total(a):
        running = 3.0
        for row in a:
            for x in row:
                running += x
        return running

    a = rng.normal(size=shape).astype("f4")
    if len(a) <= 16:
        want = 3
        for row in a:
            want = documented_sum(row, want)
    else:
        want = documented_sum(np.array([documented_sum(row) for row in a]), 3)
    assert_same(grid_total(a), want)
    assert_same(grid_total.options(threads=2)(a), want)
    rows = documented_sum(np.array([documented_sum(row) for row in a]))
    assert_same(kdsl.kernel(lambda a: a.sum())(a), rows)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sums_that_run_in_each_lane_of_an_outer_loop(rng, dtype):
    @kdsl.kernel(reorder=True, fuse=False)
    def filtered(x, w, y):
        for i in range(len(y)):
            running = x[0]
            for k in range(len(w)):
                running += x[i + k] * w[k]
            y[i] = running

    @kdsl.kernel(reorder=True, fuse=False)
    def product(a, b, c):
        for i in range(len(a)):
            for j in range(b.shape[1]):
                running = a[0, 0]
                for k in range(len(b)):
                    running += a[i, k] * b[k, j]
                c[i, j] = running

    for n in (1, 16, 17, 31, 33, 49, 64, 65, 130, 1024, 1025, 1043, 3100):
        x, w, y = (rng.normal(size=size).astype(dtype) for size in (n + 42, n, 43))
        filtered(x, w, y)
        assert_same(y, np.array([documented_sum(x[i : i + n] * w, x[0]) for i in range(43)]))
        a, b, c = (rng.normal(size=size).astype(dtype) for size in ((7, n), (n, 19), (7, 19)))
        product(a, b, c)
        assert_same(c, np.array([[documented_sum(p * q, a[0, 0]) for q in b.T] for p in a]))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_very_large_array_of_narrow_rows(rng, dtype):
    both = kdsl.kernel(lambda a: (a.sum(axis=1), a.sum()))
    for width in (5, 16, 17, 43, 64, 64, 65):  # the last reaches the code for narrow rows natively
        a = rng.normal(size=(2**15 // width + 3, width)).astype(dtype)
        rows = np.array([documented_sum(row) for row in a])
        assert_same(np.append(*both(a)), np.append(rows, documented_sum(rows)))


def test_a_row_that_is_left_for_scalar_code_is_not_read_past_its_end(rng):
    @kdsl.kernel(fuse=False)
    def add_squares(a, y):
        for i in range(len(a)):
            y[i] += (a[i] * a[i]).sum()

    a, y = fenced(2001 * 17 * 4, "above")[0].view("f4").reshape(2001, 17), np.zeros(2001, "f4")
    a[:] = rng.normal(size=a.shape)
    add_squares(a, y)
    assert_same(y, np.array([documented_sum(row * row) for row in a]))


def test_narrow_rows_whose_length_each_trip_works_out(rng):
    @kdsl.kernel
    def tails(a, skipped, y):
        for i in range(len(y)):
            y[i] = a[i, skipped[0] :].sum()

    a, y = rng.normal(size=(1000, 40)).astype("f4"), np.zeros(1000, "f4")
    tails(a, np.array([3]), y)
    assert_same(y, np.array([documented_sum(row[3:]) for row in a]))


def test_a_sum_along_each_lanes_row_inside_another_sum(rng):
    @kdsl.kernel(reorder=True, fuse=False)
    def scores(a, w, v, y):
        for i in range(len(y)):
            running = np.float32(0)
            for j in range(len(w)):
                for k in range(20):
                    running += a[i, k] * w[j, k] * v[j, k]
            y[i] = running

    (a, w, v), y = rng.normal(size=(3, 40, 20)).astype("f4"), np.zeros(40, "f4")
    scores(a, w, v, y)
    terms = np.array([[documented_sum(x) for x in row * w * v] for row in a])
    assert_same(y, np.array([documented_sum(x) for x in terms]))


@pytest.mark.parametrize("shape", [(2, 3), (70, 3), (20, 70, 3)])
def test_negative_zeros_add_up_to_zero(shape):
    assert_same(kdsl.kernel(lambda a: a.sum())(np.full(shape, -0.0)), np.float64(0))


def test_a_sum_of_bools_as_a_bool():
    assert_same(kdsl.kernel(lambda a: a.sum(dtype=np.bool_))(np.eye(3) > 0), np.True_)


@pytest.mark.parametrize("last", [0, 9, 16, 1023, 1024, 3000, 4999])
def test_leaving_early_counts_the_missing_terms_as_zeros(rng, last):
    @kdsl.kernel(reorder=True, threads=2)
    def until(a, last):
        running = 0.0
        for i in range(len(a)):
            running += a[i]
            if i == last:
                break
        return running

    a = rng.normal(size=5000).astype("f4")
    assert_same(until(a, last), documented_sum(a * (np.arange(5000) <= last)))


def test_long_sums_are_as_accurate_as_numpys(rng):
    summed = kdsl.kernel(lambda a: a.sum())
    ours, theirs = [], []
    for n in (100, 10**4, 10**6, 2**20, 10**7):
        for term in rng.uniform(0, 1, 8).astype("f4"):  # equal terms err in one direction
            a, exact = np.broadcast_to(term, n), float(term) * n
            ours.append(abs(float(summed(a)) / exact - 1))
            theirs.append(abs(float(a.sum()) / exact - 1))
    assert max(ours) <= max(theirs) + 2**-24


def test_a_short_sum_is_no_refusal():
    strict = total.options(require_vector=True)
    assert strict.compile(np.ones(5, "f4")).loops[0].vectorised
    assert "short" in strict.compile(np.ones(5, "f4"), target="ascend").loops[0].reason


def test_a_return_from_the_loop_keeps_the_order():
    @kdsl.kernel(reorder=True)
    def total(a):
        s = np.float16(0)
        for x in a:
            if x < 0:
                return np.float16(-1)
            s += x
        return s

    assert total(np.ones(3000, np.float16)) == 3000
