"""The cells of the table of ops, types, lane counts and CPUs, and how to check one.

LLVM aborts on a vector that it cannot select, so the checks run in a process of their own.
"""

import ctypes
import mmap
import re
import tempfile
from functools import partial
from pathlib import Path

import ir_cases
import llvmlite.binding as llvm
import numpy as np
from oracle import assert_same

import kdsl
from kdsl.backend.targets.cpu.export import export
from kdsl.backend.targets.cpu.jit import Library
from kdsl.backend.targets.cpu.machine import host
from kdsl.ir import ops
from kdsl.ir.types import ELEMENTS, F16, F32, FLOATS, I16, I64, INTEGERS, named

CPUS = {
    "sse2": ("x86_64", "x86-64", ""),
    "avx": ("x86_64", "ivybridge", ""),
    "avx2": ("x86_64", "haswell", ""),
    "avxvnni": ("x86_64", "alderlake", ""),
    "avx512": ("x86_64", "skylake-avx512", ""),
    "vbmi2": ("x86_64", "icelake-server", ""),
    "fp16-bf16": ("x86_64", "znver5", "+avx512fp16"),
    "neon": ("aarch64", "neoverse-v2", ""),
    "rvv": ("riscv64", "generic-rv64", "+v"),
    "rvv512": ("riscv64", "sifive-x280", "+zvbb"),
}
NO_NEW_FORMS = ("avx", "avxvnni", "rvv512")  # their library code is another's
# The widest vectors: a strip of the vectoriser, an intrinsic's register, and a sum's totals.
STRIP_REGISTERS, INTRINSIC_BITS, TOTALS = 8, 2048, 32

GROUPS = {
    group.__name__: group
    for group in (
        ir_cases.memory,
        ir_cases.constant_masks,
        ir_cases.across,
        ir_cases.carried_masks,
        ir_cases.arithmetic,
        ir_cases.conversions,
    )
}
# Library code, made of the ops above, which need not be tried at every width again.
LIBRARY = {"casts": ir_cases.casts} | {
    kind.name: partial(ir_cases.function, kind=kind) for kind in ir_cases.LONG
}


def _swapped(array):
    return array.astype(array.dtype.newbyteorder())


def _field(array):
    records = np.zeros(len(array), [("tag", np.uint8), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


# Whole loops, over arrays in each of these layouts.
LAYOUTS = {"loops": np.copy, "swapped_loops": _swapped, "field_loops": _field}


def _types(group):
    if group in LAYOUTS and group != "loops":
        return I16, F16, F32, I64
    if group in LIBRARY and group != "casts":
        return INTEGERS if group == ops.power.name else FLOATS
    return ELEMENTS


def target(cpu):
    family, name, features = CPUS[cpu]
    return kdsl.target("cpu", triple=f"{family}-linux-gnu", cpu=name, features=features)


def cells():
    """Each is the name of a group, a CPU's, a type's, and a lane count."""
    bits = {cpu: target(cpu).machine.vector_bits for cpu in CPUS}
    for group in (*LAYOUTS, *GROUPS, *LIBRARY):
        for cpu in [cpu for cpu in CPUS if group not in LIBRARY or cpu not in NO_NEW_FORMS]:
            for t in _types(group):
                computed = max(t.bits, 32) if t.is_float and group == "arithmetic" else t.bits
                most = max(TOTALS, max(STRIP_REGISTERS * bits[cpu], INTRINSIC_BITS) // computed)
                counts = [1 << k for k in range(most.bit_length())]
                if group in LIBRARY:
                    counts = [1] * (t.bits >= 32) + [bits[cpu] // max(t.bits, 32)]
                for lanes in [0] if group in LAYOUTS else counts:
                    yield group, cpu, t.name, lanes


def check(group, cpu, element, lanes):
    t, machine = named(element), target(cpu).machine
    if group in LAYOUTS:
        return check_loops(target(cpu), t, LAYOUTS[group])
    check_case(ir_cases.build((GROUPS | LIBRARY)[group], [t], lanes), machine)


def check_case(case, machine):
    assert any(label != "input" for label in case.labels)
    code = self_contained(partial(export, case.translated(machine), ()))
    if runs_here(machine):
        library, got = Library(code, ["case_"]), list(fenced(case.arrays))
        passed = [ctypes.c_int64(n) for x in got for n in (x.ctypes.data, len(x))]
        assert ctypes.CFUNCTYPE(ctypes.c_int)(library.symbols["case_"])(*passed) == 0
        case.assert_agree(got, case.interpreted())


def runs_here(machine):
    here = host()
    same_kind = (machine.family, machine.system) == (here.family, here.system)
    return same_kind and machine.features <= here.features


def self_contained(write):
    """The object that `write` exports. It must call neither libm nor a compiler's helpers."""
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, "kernel.o"))
        code = path.read_bytes()
    elf = llvm.ObjectFileRef.from_data(code)
    (strings,) = (part.data() for part in elf.sections() if part.name() == b".strtab")
    names = set(re.findall(r"(?<=\0)[A-Za-z_]\w*(?=\0)", strings.decode()))
    assert names <= {"case_", "loops", "memcpy", "memset", "_GLOBAL_OFFSET_TABLE_"}, names
    return code


def fenced(arrays):
    """Copies that each end where a page that cannot be touched begins."""
    page = mmap.PAGESIZE
    room = -(-max(array.nbytes for array in arrays) // page) * page
    memory = np.frombuffer(mmap.mmap(-1, (room + page) * len(arrays)), np.uint8)
    protect = ctypes.CDLL(None).mprotect
    for k, array in enumerate(arrays):
        end = k * (room + page) + room
        assert protect(ctypes.c_void_p(memory.ctypes.data + end), ctypes.c_size_t(page), 0) == 0
        copy = np.ndarray(array.shape, array.dtype, memory, end - array.nbytes)
        copy[...] = array
        yield copy


def loops(a, b, index, kept, masked, gathered, scattered, records):
    """The forms as the vectoriser makes them, with its own choice of lanes."""
    n = 0
    for i in range(len(a)):
        if a[i] > b[i]:
            kept[n] = a[i]
            n += 1
    for i in range(len(a)):
        if a[i] < b[i]:
            masked[i] = a[i]
    for i in range(len(a)):
        gathered[i] = a[index[i]]
    for i in range(len(a)):
        scattered[index[i]] = a[i]
    for i in range(len(a) // 3):
        records[3 * i], records[3 * i + 1], records[3 * i + 2] = a[2 * i], b[i], a[2 * i + 1]
    largest, where = a[0], 0
    for i in range(len(a)):
        largest = max(largest, a[i])
    for i in range(len(a)):
        if b[i] < b[where]:
            where = i
    masked[0] = largest
    return n, where


def check_loops(target, t, laid_out):
    rng, n = np.random.default_rng(0), 1203
    a, b = (rng.integers(0, 2 if t.is_bool else 100, n).astype(t.dtype) for _ in range(2))
    outputs = [np.zeros(length, t.dtype) for length in (np.count_nonzero(a > b), n, n, n, n)]
    wanted = [a, b, rng.integers(0, n, n, np.int32), *outputs]
    plain = laid_out is np.copy
    got = list(fenced(wanted) if plain else map(laid_out, wanted))
    program = kdsl.kernel(loops).compile(*got, target=target)
    assert program.loops[0].vectorised or not plain
    if runs_here(target.machine):
        assert program.run(*got).value == loops(*wanted)
        for native, python in zip(got, wanted):
            assert_same(native.astype(python.dtype), python)
    elif plain:
        self_contained(program.export)
    else:
        assert program.listing  # these layouts cannot be exported
