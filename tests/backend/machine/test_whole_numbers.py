"""`int(x)` beyond a model's 32 bits is an error, unless a saturated value serves as well."""

import numpy as np
import pytest
from oracle import line_of

import kdsl

pytestmark = pytest.mark.parametrize("target", ["pe", "wormhole", "ascend", "tpc"])


@pytest.mark.parametrize("native", ["never", "always"])
def test_an_overflow_names_its_line(target, native, monkeypatch):
    @kdsl.kernel
    def low_bits(a, out):
        for i in range(len(a)):
            out[i] = int(a[i]) & 0xFFF

    monkeypatch.setenv("KDSL_NATIVE", native)
    a, out = np.linspace(-(2.0**31), 2.0**31 - 128, 70, dtype="f4"), np.zeros(70, "i4")
    low_bits.run(a, out, target=target)
    assert out.tolist() == [int(x) & 0xFFF for x in a]
    for beyond in 2.0**31, -(2.0**31) - 256:
        a[67] = beyond
        with pytest.raises(kdsl.MachineError, match=f":{line_of(low_bits, 'int(')}.*overflows"):
            low_bits.run(a, out, target=target)


def test_a_clamped_or_compared_value_may_be_of_any_size(target):
    @kdsl.kernel
    def levels(a, out):
        for i in range(len(a)):
            out[i] = min(max(int(a[i]), 0), 255) + (int(a[i]) > 7)

    a, out = np.array([-1e12, -3, 9.5, 300, 1e12] * 9, "f4"), np.zeros(45, "i4")
    levels.run(a, out, target=target)
    assert out.tolist() == [0, 0, 10, 256, 256] * 9


def test_only_a_conversion_that_is_chosen_must_fit(target):
    @kdsl.kernel
    def low_bits(a, limit, out):
        for i in range(len(a)):
            x = a[i]
            out[i] = int(x) & 7 if x < limit else -1

    a, out = np.array([3, 1e12, 13.5] * 23, "f4"), np.zeros(69, "i4")
    low_bits.run(a, np.float32(100), out, target=target)
    assert out.tolist() == [3, -1, 5] * 23
    with pytest.raises(kdsl.MachineError, match="overflows"):
        low_bits.run(a, np.float32(1e13), out, target=target)


def test_a_comparison_with_the_limit_needs_the_true_value(target):
    @kdsl.kernel
    def too_large(a, out):
        for i in range(len(a)):
            out[i] = int(a[i]) > 2**31 - 1

    with pytest.raises(kdsl.MachineError, match="overflows"):
        too_large.run(np.full(9, 1e12, "f4"), np.zeros(9, "i4"), target=target)


def test_a_later_maximum_undoes_a_clamp_of_the_float(target):
    @kdsl.kernel
    def low_bits(a, least, out):
        for i in range(len(a)):
            out[i] = int(max(min(max(a[i], 0.0), 255.0), least[i])) & 255

    with pytest.raises(kdsl.MachineError, match="overflows"):
        low_bits.run(np.ones(9, "f4"), np.full(9, 1e12, "f4"), np.zeros(9, "i4"), target=target)


def test_an_argument_is_converted_at_launch(target):
    @kdsl.kernel
    def low_bits(a, x, out):
        for i in range(len(a)):
            out[i] = int(x) & 7 if a[i] > 0 else -1

    a, out = np.array([1, -1] * 9, "f4"), np.zeros(18, "i4")
    low_bits.run(a, 1e12 + 5, out, target=target)
    assert out.tolist() == [5, -1] * 9


def test_every_condition_on_the_way_excuses_a_conversion(target):
    @kdsl.kernel
    def low_bits(a, limit, out, odd):
        for i in range(len(a)):
            x = a[i]
            out[i] = (int(x) & 7 if x > -100 else -2) if x < limit else -1
            odd[i] = abs(x) < 100 and int(x) & 1 == 1

    a, (out, odd) = np.array([3, 1e12, -1e12] * 23, "f4"), np.zeros((2, 69), "i4")
    low_bits.run(a, np.float32(100), out, odd, target=target)
    assert (out.tolist(), odd.tolist()) == ([3, -1, -2] * 23, [1, 0, 0] * 23)
    with pytest.raises(kdsl.MachineError, match=f":{line_of(low_bits, '& 7')}.*overflows"):
        low_bits.run(a, np.float32(1e13), out, odd, target=target)


def test_two_conversions_do_not_excuse_each_other(target):
    @kdsl.kernel
    def both_even(a, b, out):
        for i in range(len(a)):
            x, y = a[i], b[i]
            out[i] = int(x) & 1 == 0 and int(y) & 1 == 0

    a = np.full(9, 1e12, "f4")
    with pytest.raises(kdsl.MachineError, match="overflows"):
        both_even.run(a, a.copy(), np.zeros(9, "i4"), target=target)


def test_a_conversion_that_left_its_loop_must_fit_only_if_the_loop_runs(target):
    @kdsl.kernel
    def folded(a, counts, out):
        for i in range(len(a)):
            x, bits = a[i], 0
            for j in range(min(counts[i], 3)):
                bits ^= int(x) >> j
            out[i] = bits

    a, out = np.array([12, 1e12] * 9, "f4"), np.zeros(18, "i4")
    folded.run(a, np.array([2, 0] * 9, "i4"), out, target=target)
    assert out.tolist() == [10, 0] * 9
    with pytest.raises(kdsl.MachineError, match="overflows"):
        folded.run(a, np.array([2, 1] * 9, "i4"), out, target=target)


def test_a_total_of_conversions_must_fit_only_if_its_loop_runs(target):
    @kdsl.kernel
    def total(a, counts, out):
        for i in range(len(a)):
            x, bits = a[i], 0
            for _ in range(counts[i]):
                bits += int(x) & 7
            out[i] = bits

    a, out = np.array([12, 1e12] * 9, "f4"), np.zeros(18, "i4")
    total.run(a, np.array([2, 0] * 9, "i4"), out, target=target)
    assert out.tolist() == [8, 0] * 9
    with pytest.raises(kdsl.MachineError, match="overflows"):
        total.run(a, np.array([2, 1] * 9, "i4"), out, target=target)


def test_two_factors_do_not_excuse_each_other(target):
    @kdsl.kernel
    def product(a, b, out):
        for i in range(len(a)):
            out[i] = (~int(a[i]) & 7) * (~int(b[i]) & 7)

    a = np.full(9, 1e12, "f4")
    with pytest.raises(kdsl.MachineError, match="overflows"):
        product.run(a, a.copy(), np.zeros(9, "i4"), target=target)


def test_a_condition_excuses_a_conversion_however_many_ways_it_goes_on(target):
    def polynomial(a, m, n, out):
        for i in range(len(a)):
            x, t, s = a[i], int(out[i]), 0
            p = int(x) & 7 if m[i] > 0 else 1
            q = int(x) & 3 if n[i] > 0 else 2
            for c in (1, 2, 3, 4, 5):
                s = s * t + p * c + q
            for bit in (1, 2, 4, 8):
                s = s + 3 if t & bit else s ^ 5
            out[i] = s

    a, m = np.array([12, 1e12] * 9, "f4"), np.array([2, 0] * 9, "i4")
    got, want = np.tile(np.arange(18, dtype="i4"), (2, 1))
    polynomial(a, m, m, want)
    compiled = kdsl.kernel(polynomial)
    compiled.run(a, m, m.copy(), got, target=target)
    assert got.tolist() == want.tolist()
    with pytest.raises(kdsl.MachineError, match="overflows"):
        compiled.run(a, m, m + 1, np.ones(18, "i4"), target=target)


def test_a_loop_between_ends_far_beyond_a_word_is_refused(target):
    @kdsl.kernel
    def down_from_the_greatest(out, least):
        j = 2**63 - 1
        while j >= least:
            out[0] += 1
            j -= 2**61

    @kdsl.kernel
    def further_than_64_bits(out, least):
        for t in range(len(out)):
            for _ in range(t - 2**62 - 5, t + 2**62, 2**61):
                out[t] += 1

    for kernel in down_from_the_greatest, further_than_64_bits:
        with pytest.raises(kdsl.CompileError, match="does not fit a Python integer"):
            kernel.run(np.zeros(3, "i4"), 5, target=target)


@pytest.mark.parametrize("step", [3, -3])
def test_ends_beyond_a_word_may_be_near_each_other(target, step):
    @kdsl.kernel
    def count(out, step):
        for t in range(len(out)):
            for _ in range(t - 2**33, t - 2**33 + 9, step):
                out[t] += 1

    out = np.zeros(3, "i4")
    count.run(out, step, target=target)
    assert out.tolist() == [len(range(0, 9, step))] * 3
