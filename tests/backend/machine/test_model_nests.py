"""The loop-nest optimiser on the models: what it gains, and the loops that it must leave alone."""

import numpy as np
import pytest

import kdsl
from kdsl import f32, i32

MODELS = ["ascend", "tpc", "pe"]


def whole_numbers(*shapes):
    """Their products need no rounding, fused or not."""
    rng = np.random.default_rng(0)
    return [rng.integers(-50, 50, shape).astype(f32) for shape in shapes]


def agrees(function, model, arrays, views=lambda *arrays: arrays):
    got, want = ([x.copy() for x in arrays] for _ in range(2))
    value = function(*views(*want))
    run = kdsl.kernel(function).run(*views(*got), target=model)
    assert [x.tobytes() for x in got] == [x.tobytes() for x in want] and run.value == value
    return run


def staggered(p, q):
    for i in range(1, len(q) - 1):
        p[i] = q[i - 1] * f32(0.5)
        q[i] = q[i + 1] - f32(3)


def unrolled_by_hand(x, y):
    for i in range(0, len(x) - 2, 3):
        y[i] += x[i]
        y[i + 1] += x[i + 1]
        y[i + 2] += x[i + 2]


def down_columns(height, slope):
    for j in range(height.shape[1]):
        slope[0, j] = height[0, j] * f32(2)
        for i in range(1, height.shape[0]):
            height[i, j] = height[i - 1, j] + slope[i, j]


def down_diagonals(a, b):
    for j in range(1, a.shape[1]):
        for i in range(1, a.shape[0]):
            b[i, j] = b[i - 1, j - 1] + a[i, j]


def along_rows(a, b):
    """Its inner loop strides, but the other order would run one element at a time."""
    for j in range(1, a.shape[1]):
        for i in range(a.shape[0]):
            b[i, j] = b[i, j - 1] + a[i, j]


def clamped_and_wrapped(a, b):
    n = len(a)
    for i in range(n):
        b[i] = a[max(i - 1, 0)] + a[(i + 1) % n]


def upsampled(a, b):
    for i in range(len(b)):
        b[i] = a[i // 3]


def running_level(x, level):
    for i in range(1, len(x)):
        level[i] = max(level[i - 1], x[i])


def every_place(a, b):
    for i, j in np.ndindex(a.shape):
        b[i, j] = a[i, j] * f32(2)


LINE, PLANE = (200,), (12, 64)
GAINS = {  # the shape of both arrays, and the most cycles on each model
    staggered: (LINE, {"ascend": 170, "tpc": 80, "pe": 300}),
    unrolled_by_hand: (LINE, {"ascend": 80, "tpc": 60}),
    down_columns: (PLANE, {"ascend": 110, "tpc": 110, "pe": 3200}),
    down_diagonals: (PLANE, {"ascend": 330, "tpc": 220, "pe": 600}),
    along_rows: ((64, 40), {"ascend": 2200}),
    clamped_and_wrapped: (LINE, {"tpc": 80, "pe": 140}),
    upsampled: (LINE, {"ascend": 100, "tpc": 80, "pe": 90}),
    running_level: (LINE, {"tpc": 1800}),
    every_place: ((70, 3), {"ascend": 80, "tpc": 40, "pe": 260}),
}


@pytest.mark.parametrize("function, model", [(f, x) for f in GAINS for x in GAINS[f][1]])
def test_a_nest_takes_few_cycles(function, model):
    shape, most = GAINS[function]
    assert agrees(function, model, whole_numbers(shape, shape)).cycles <= most[model]


@pytest.mark.parametrize("function", GAINS)
def test_arrays_that_overlap_keep_their_order(function):
    rows, *rest = GAINS[function][0]
    agrees(function, "tpc", whole_numbers((rows + 1, *rest)), lambda x: (x[1:], x[:-1]))


@pytest.mark.parametrize("function", [down_columns, down_diagonals])
def test_a_walk_down_large_arrays_streams(function):
    assert agrees(function, "ascend", whole_numbers((33, 1000), (33, 1000))).bytes_moved


@pytest.mark.parametrize("model", MODELS)
def test_an_edge_that_moves_at_run_time_needs_no_wide_integers(model):
    def shifted(a, b, k):
        for i in range(len(a)):
            b[i] = a[min(max(i + k, 0), len(a) - 1)]

    agrees(shifted, model, whole_numbers(70, 70), lambda a, b: (a, b, 3))


@pytest.mark.parametrize("model", MODELS)
def test_a_python_number_never_waits_in_an_array(model):
    def weighted(a, b):
        w = 1.0
        for i in range(len(a)):
            w = 3.0 - w
            b[i] = (a[i] + w) // f32(3) // f32(5) // f32(7)

    agrees(weighted, model, whole_numbers(40, 40))


def test_a_flattened_sum_keeps_its_documented_order():
    @kdsl.kernel(reorder=True)
    def total(a):
        s = f32(0)
        for at in np.ndindex(a.shape):
            s += a[at]
        return s

    a = np.random.default_rng(0).normal(size=(9, 30)).astype(f32)
    assert total.run(a, target="ascend").value == total.run(a, target="reference").value


def test_the_terms_of_an_ordered_sum_take_the_lanes():
    def total(a):
        s = f32(0)
        for i in range(len(a)):
            s += np.exp(a[i])
        return s

    assert agrees(total, "ascend", [np.zeros(200, f32)]).cycles < 1500


@pytest.mark.parametrize("model", ["tpc", "pe"])
def test_a_large_number_from_the_trip_before_does_not_overflow(model):
    def ramp(a, b):
        level = 0
        for i in range(len(a)):
            b[i] = a[max(i - 1, 0)] + f32(level)
            level = (i - 50) * 40_000_000

    agrees(ramp, model, whole_numbers(100, 100))


def test_columns_give_up_the_lanes_if_they_cannot_stream():
    def with_heads(a, b, wide):
        for j in range(a.shape[1]):
            wide[j, 0] = f32(1)
            for i in range(1, len(a)):
                b[i, j] = a[i, j] + b[i - 1, j]

    agrees(with_heads, "ascend", whole_numbers((6, 40), (6, 40), (40, 2000)))


def test_a_nest_stays_as_written_if_the_other_order_cannot_stream():
    def corner(a, b, wide):
        for i in range(30):
            for j in range(30):
                b[j, i] = a[j, i] + wide[i, j]

    agrees(corner, "ascend", whole_numbers((30, 30), (30, 30), (30, 2200)))


def test_a_nest_that_can_stay_as_written_hides_no_later_error():
    def corner(a, b, wide):
        for i in range(30):
            for j in range(30):
                b[j, i] = a[j, i] + wide[i, j]
        for i in range(30):
            b[0, i] = np.float64(a[0, i]) / 3

    with pytest.raises(kdsl.CompileError, match="no f64 values"):
        agrees(corner, "ascend", whole_numbers((30, 30), (30, 30), (30, 2200)))


def test_a_loop_stays_whole_if_there_is_no_room_between_its_parts():
    def hashed(table, places, out):
        s = i32(1)
        for i in range(len(places)):
            s = s * i32(3) + table[min(int(places[i]), len(table) - 1)] // i32(7) // i32(3)
            out[i] = s // i32(5) % i32(11)

    table, places = np.arange(63_400, dtype=i32) % 50, np.arange(40, dtype=np.uint16) * 1500
    with np.errstate(over="ignore"):
        agrees(hashed, "ascend", [table, places, np.zeros(40, i32)])
