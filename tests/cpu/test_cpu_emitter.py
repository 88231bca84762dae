"""Each op's native code against the interpreter, on every x86 level that this machine can run."""

import ctypes
import mmap

import ir_cases
import numpy as np
import pytest

import kdsl
from kdsl.backend.target import Options
from kdsl.backend.targets import cpu
from kdsl.ir.interpret import Interpreter

HOST = kdsl.target("cpu")
OLDER = ["x86-64", "x86-64-v2"] if HOST.machine.family == "x86_64" else []
VARIANTS = [(None, 1), (None, 4), (None, 32), *zip(OLDER, (8, 16))]


def fenced(arrays):
    """Copies that each end where a page that cannot be touched begins."""
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 2 * page * len(arrays)), np.uint8)
    for k, array in enumerate(arrays):
        end = (2 * k + 1) * page
        fence = ctypes.c_void_p(memory.ctypes.data + end)
        assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(page), 0) == 0
        copy = np.ndarray(array.shape, array.dtype, memory, end - array.nbytes)
        copy[...] = array
        yield copy


@pytest.mark.parametrize("group", ir_cases.GROUPS)
@pytest.mark.parametrize("name, lanes", VARIANTS)
def test_native_code_means_what_the_op_does(monkeypatch, group, name, lanes):
    monkeypatch.setattr(cpu, "optimise", lambda function, *_: (function, []))
    target = kdsl.target("cpu", cpu=name)
    case = ir_cases.build(group, target.machine, lanes)
    function, got = case.function(), list(fenced(case.arrays))
    target.compile(function, Options(), got).execute(got)
    Interpreter().call(function, case.arrays)
    ir_cases.assert_agree(case, got)
