"""An elementwise kernel is called as a ufunc is."""

import numpy as np
import pytest
from oracle import assert_same

import kdsl


@kdsl.elementwise
def subtract(x, y):
    return x - y


@kdsl.elementwise
def sum_and_less(x, y):
    return x + y, x < y


def random_view(rng, shape):
    """An array of this shape, with its axes in any order, direction and spacing."""
    order = rng.permutation(len(shape))
    steps = rng.choice([1, 1, 1, -1, 2], len(shape))
    base = rng.integers(-99, 99, [shape[i] * abs(s) for i, s in zip(order, steps)], np.int32)
    return base[(*(slice(None, None, s) for s in steps), ...)].transpose(np.argsort(order))


def test_any_shapes_and_layouts_agree_with_numpy(rng):
    on_reference = subtract.options(target="reference")
    for _ in range(150):
        shape = rng.choice([0, 1, 2, 2, 3, 3, 4], rng.integers(1, 5)).tolist()
        x, y = (
            random_view(rng, [n if rng.random() < 0.75 else 1 for n in shape[rng.integers(2) :]])
            for _ in range(2)
        )
        assert_same(on_reference(x, y), x - y)
        out = random_view(rng, shape)
        assert on_reference(x, y, out=out) is out
        assert_same(out, np.broadcast_to(x - y, shape))


def test_native_code_broadcasts_and_keeps_the_inputs_order(rng):
    x = rng.normal(size=(5, 33)).astype(np.float32)
    for y in (x[:, :1], x[0], x[::-1], 0.25, np.array(2, np.float32)):
        assert_same(subtract(x, y), x - y)
    assert subtract(x.T, x.T).flags.f_contiguous


def test_scalars_give_a_scalar_and_lists_are_arrays():
    assert repr(subtract(np.int16(9), 4)) == "np.int16(5)"
    assert repr(subtract(np.array(1.5, "f4"), 1)) == "np.float32(0.5)"
    assert subtract([3, 4], y=[[1], [2]]).tolist() == [[2, 3], [1, 2]]
    assert subtract(3, 1, out=np.zeros(2, int)).tolist() == [2, 2]


@pytest.mark.parametrize("shift", [-3, -1, 0, 1, 40])
@pytest.mark.parametrize("step", [1, -1])
def test_inputs_are_read_before_out_is_written(shift, step):
    got, want = np.arange(200) ** 2, np.arange(200) ** 2
    for function, memory in (subtract, got), (np.subtract, want):
        function(memory[50:150][::step], memory[60:61], out=memory[50 + shift : 150 + shift])
    assert_same(got, want)


def test_several_results():
    x, y = np.arange(6, dtype="i2"), np.full(6, 3, "i2")
    total, less = sum_and_less(x, y)
    assert_same(total, x + y)
    assert_same(less, x < y)
    out = x, np.zeros(6, bool)
    assert sum_and_less(x, y, out=out) == out
    assert_same(x, total)
    assert_same(out[1], less)


def test_out_is_cast_as_numpy_casts_it():
    x = np.array([0.1, 7], np.float32)
    assert_same(subtract(x, 1, out=np.zeros(2)), np.subtract(x, 1, out=np.zeros(2)))
    with pytest.raises(TypeError, match="out"):
        subtract(x, 1, out=np.zeros(2, int))


def test_wrong_shapes_and_outputs_are_named():
    with pytest.raises(ValueError, match=r"x \(2,\), y \(3,\)"):
        subtract(np.ones(2), np.ones(3))
    with pytest.raises(ValueError, match=r"out \(1,\)"):
        subtract(np.ones(2), 1, out=np.ones(1))
    with pytest.raises(ValueError, match="read-only"):
        subtract(np.ones(2), 1, out=np.broadcast_to(1.0, 2))
    with pytest.raises(TypeError, match="out"):
        subtract(np.ones(2), 1, out=[0, 0])
    with pytest.raises(TypeError, match="out"):
        sum_and_less(np.ones(2), 1, out=np.ones(2))


def test_a_listing_of_it_broadcasts_too():
    x, y = np.arange(12, dtype="f4").reshape(3, 4), np.arange(4, dtype="f4")
    run = subtract.run(x, y, target="pe")
    again = kdsl.assemble(run.listing).run(x, y)
    assert again.cycles == run.cycles
    assert_same(again.value, x - y)
