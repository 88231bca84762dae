"""Ways of writing a layer that once fell to scalar code or were refused. Python is the oracle."""

import math

import numpy as np
import pytest

import kdsl
from kdsl import bf16, f32

MACHINES = ["ascend", "tpc"]


def whole_numbers(*shape, dtype=f32):
    """Every order of adding these gives the same."""
    return np.random.default_rng(0).integers(-50, 50, shape).astype(dtype)


def agrees(function, machine, *arrays, **options):
    got, want = ([x.copy() for x in arrays] for _ in range(2))
    function(*want)
    run = kdsl.kernel(function, **options).run(*got, target=machine)
    assert [x.tobytes() for x in got] == [x.tobytes() for x in want]
    return run


def masked_maximum(x, y):
    for r in range(len(x)):
        top = f32(-np.inf)
        for c in range(x.shape[1]):
            if c < 200 + r:
                top = max(top, x[r, c])
        y[r, 0] = top


def two_maxima_a_trip(x, y):
    top = f32(-np.inf)
    for c in range(x.shape[1]):
        top = max(top, x[0, c], x[1, c])
    y[0, 0] = top


def group_sums(x, y):
    for g in range(4):
        y[0, g] = x[0, g * 64 : (g + 1) * 64].sum()


def ragged_temporary(x, y):
    for r in range(len(x)):
        doubled = x[r, : int(x[r, 0]) - 60] * 2
        y[r, 0] = doubled.sum() + doubled.max()


def block_scales(x, y):
    for c in range(250):
        y[0, c] = x[0, c] * x[1, c // 32] + x[1, c % 32]


def block_maxima(x, y):
    for b in range(8):
        block = x[0, 32 * b : 32 * b + 32].copy()
        y[0, 32 * b : 32 * b + 32] = block - np.abs(block).max()


def repeated_scales(x, y):
    y[:] = x * np.repeat(x[:, :8], 32, axis=1)


def interleaved(x, y):
    y[:, ::2] = x[:, 1::2]
    y[:, 1::2] = x[:, ::2]


def padding(x, y):
    for r in range(len(x)):
        for c in range(int(abs(x[r, 0])), x.shape[1]):
            y[r, c] = 1


def pooled(x, y):
    for c in range(128):
        total = f32(0)
        for i in range(2):
            for j in range(2):
                total += x[i, 2 * c + j]
        y[0, c] = total


def best_places(x, y):
    y[:, 0] = x.argmax(axis=1)


@pytest.mark.parametrize(
    "function, machine, most",
    [
        (masked_maximum, "ascend", 400),
        (two_maxima_a_trip, "ascend", 300),
        (group_sums, "ascend", 150),
        (ragged_temporary, "ascend", 900),
        (block_scales, "tpc", 500),
        (block_maxima, "ascend", 200),
        (repeated_scales, "ascend", 100),
        (interleaved, "ascend", 100),
        (padding, "tpc", 400),
        (pooled, "tpc", 100),
        (best_places, "ascend", 600),
    ],
)
def test_it_runs_in_lanes(function, machine, most):
    x = whole_numbers(2, 256)
    assert agrees(function, machine, x, np.zeros_like(x)).cycles <= most


def test_a_negative_start_still_wraps_on_the_tpc():
    def fill(start, y):
        for c in range(start[0], 3):
            y[c] = 1

    agrees(fill, "tpc", np.array([-5], np.int32), np.zeros(100, f32))


def test_a_length_past_the_end_raises_at_the_first_index_outside():
    @kdsl.kernel
    def copied(x, n, y):
        for c in range(n[0]):
            y[c] = x[c]

    args = np.ones(200, f32), np.zeros(1, np.int32), np.zeros(100, f32)
    program = copied.compile(*args, target="ascend")
    for n in (-3, 100):
        args[1][0] = n
        program.run(*args)
        assert args[2].sum() == max(n, 0)
    args[1][0] = 5000
    with pytest.raises(IndexError, match=r"index 100 .* `y`"):
        program.run(*args)


@pytest.mark.parametrize("start", [40, -3, 0, -100, 100])
def test_a_backward_slice_from_the_data_has_a_greatest_size(start):
    def turned(x, at, y):
        held = x[at[0] : 2 : -1].copy()
        y[: len(held)] = held

    agrees(turned, "ascend", whole_numbers(70), np.array([start], np.int32), np.zeros(70, f32))


def test_a_local_array_of_python_integers_is_checked():
    @kdsl.kernel
    def kept(x, y):
        held = np.empty(2, np.int64)
        for i in range(2):
            held[i] = int(x[i]) * 100_000
        y[0] = held[x[0] & 1] > 0

    with pytest.raises(kdsl.MachineError, match="32"):
        kept.run(np.array([50_000, 1], np.int32), np.zeros(1, bool), target="ascend")


@pytest.mark.parametrize("dtype, length", [(f32, 1024), (bf16, 1024), (bf16, 200)])
def test_a_maximum_of_zeros_is_the_first(dtype, length):
    def greatest(x, y):
        for r in range(len(x)):
            top = x[r, 0]
            for c in range(x.shape[1]):
                top = max(top, x[r, c])
            y[r] = top

    x = np.full((3, length), -1, dtype)
    x[:2, 70], x[:2, 129], x[2, 191] = (0.0, -0.0), (-0.0, 0.0), 5
    assert agrees(greatest, "ascend", x, np.ones(3, dtype)).cycles < 1000


@kdsl.kernel
def column_sums(x, y):
    y[:] = x.sum(axis=0)


@pytest.mark.parametrize("machine, shape", [("tpc", (70, 40)), ("ascend", (67, 1000))])
def test_sums_down_columns_keep_their_order_and_stream(machine, shape):
    x, y = np.random.default_rng(0).normal(size=shape).astype(f32), np.zeros(shape[1], f32)
    run = column_sums.run(x, y, target=machine)
    partials = np.concatenate([x[: len(x) - 64] + x[64:], x[len(x) - 64 : 64]])
    while half := len(partials) // 2:
        partials = partials[:half] + partials[half:]
    assert (y == partials[0]).all() and run.cycles < x.size / 4
    assert ("copy" in run.listing) == (machine == "ascend")


def test_a_sum_of_varying_length_keeps_its_order():
    @kdsl.kernel
    def sums(x, lengths, y):
        for r in range(len(y)):
            y[r] = x[: lengths[r]].sum()

    x = np.random.default_rng(0).normal(size=3200).astype(f32)
    lengths = np.array([0, 16, 17, 1024, 1025, 2500, 3200], np.int32)
    got, want = np.ones((2, len(lengths)), f32)
    sums.run(x, lengths, got, target="ascend"), sums.run(x, lengths, want, target="reference")
    assert got.tobytes() == want.tobytes()


@pytest.mark.parametrize("machine, most", [("ascend", 400), ("tpc", 1300)])
def test_short_rows_run_together(machine, most):
    def centred(x, y):
        for r in range(len(x)):
            doubled = x[r] * 2
            y[r] = doubled - doubled.sum()

    x = whole_numbers(9, 330)
    assert agrees(centred, machine, x, np.zeros_like(x)).cycles <= most


def test_the_first_row_to_fail_is_the_one_that_raises():
    @kdsl.kernel
    def picked(x, places, y):
        for r in range(len(x)):
            y[r] = x[r].sum() - x[r, places[r]]

    places = np.array([0, 700, 800, 0], np.int32)
    with pytest.raises(IndexError, match="700"):
        picked.run(whole_numbers(4, 512), places, np.zeros(4, f32), target="ascend")


@pytest.mark.parametrize("machine", MACHINES)
def test_a_conversion_does_the_rounding(machine):
    def quantised(x, near, low):
        near[:] = np.clip(np.rint(x), -100, 127).astype(np.int8)
        for i in range(len(x)):
            low[i] = math.floor(x[i])

    x = np.arange(-256, 256, dtype=f32) * f32(0.75)
    run = agrees(quantised, machine, x, np.zeros(512, np.int8), np.zeros(512, np.int32))
    assert "nearbyint" not in run.listing and "8388608" not in run.listing


def test_f16_division_keeps_subnormals_on_ascend():
    def shares(x, y):
        y[:] = x / np.float16(30_000)

    x = np.linspace(0, 3, 128, dtype=np.float16)
    agrees(shares, "ascend", x, np.zeros_like(x))


def test_a_stride_reaches_the_far_end_of_a_long_array_of_bytes():
    def sampled(x, y):
        y[:] = x[80_003::11][:100]
        y += x[:70_000:-13][:100]

    agrees(sampled, "ascend", whole_numbers(90_000, dtype=np.int8), np.zeros(100, np.int8))


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("dtype", [bf16, np.int8])
def test_narrow_data_of_varying_length_runs_in_lanes(machine, dtype):
    def doubled(x, n, y):
        for c in range(n[0]):
            y[c] = x[c] + x[c]

    x = whole_numbers(1000, dtype=dtype)
    assert agrees(doubled, machine, x, np.array([767], np.int32), np.zeros_like(x)).cycles < 300
