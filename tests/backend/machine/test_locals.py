"""Constant tables on machines that may not have their type. NumPy is the oracle."""

import numpy as np
import pytest

import kdsl
from kdsl.ir.types import ELEMENTS

MACHINES = ["pe", "ascend", "tpc"]


def taken(x, y):
    y[:] = np.take(x, [3, -1, 9, -6], mode="wrap")


def put(x, y):
    np.put(y, [3, 0, -2, 1], x)


def looked_up(x, y):
    table = np.array([2**31 - 1, -(2**31), 0, -7])
    for i in range(len(x)):
        y[i] = table[x[i]]


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("function", [taken, put, looked_up])
def test_a_table_whose_values_fit_a_word_is_accepted(function, machine):
    x = np.array([2, 3, 1, 0], np.int32)
    got, want = np.zeros_like(x), np.zeros_like(x)
    function(x, want)
    kdsl.kernel(function).run(x, got, target=machine)
    assert got.tolist() == want.tolist()


@pytest.mark.parametrize("machine", MACHINES)
def test_a_table_with_a_wider_value_is_refused_by_its_line(machine):
    @kdsl.kernel
    def far(x, y):
        y[:] = np.take(x, [2**31, 1], mode="wrap")

    with pytest.raises(kdsl.CompileError, match=r"(?s)has no i64 values.*np\.take"):
        far.run(np.arange(4, dtype=np.int32), np.zeros(2, np.int32), target=machine)


@pytest.mark.parametrize("machine", [*MACHINES, "wormhole"])
@pytest.mark.parametrize("element", ELEMENTS, ids=str)
def test_a_tuple_of_any_type_is_read_rightly_or_refused(element, machine):
    table = tuple(np.array([4, 1, 2, 1] * 10).astype(element.dtype))

    @kdsl.kernel
    def read(x, y):
        for i in range(len(x)):
            y[i] = np.float32(table[x[i]])

    x, y = np.array([2, 3, 1, 36], np.int32), np.zeros(4, np.float32)
    try:
        read.run(x, y, target=machine)
    except kdsl.CompileError as error:
        assert f"has no {element} values" in str(error) or "depends on data" in str(error)
    else:
        assert y.tolist() == [float(table[i]) for i in x]
