"""Totals of products of bytes, four at a time: VNNI's `vpdpbusd`, and NEON's dot products."""

import re

import ir_cases
import numpy as np
import pytest
import table_cells
from numpy import int8 as i8
from numpy import int32 as i32
from numpy import uint8 as u8

import kdsl
from kdsl.backend.targets.cpu.machine import _unreported_arm_features
from kdsl.ir.interpret import Interpreter
from kdsl.ir.types import I32

PAIRS = [(u8, u8), (u8, i8), (i8, u8), (i8, i8)]
# Each with its instruction for no signed factor, for one and for two.
CPUS = {
    ("x86_64", "cascadelake", ""): ["vpdpbusd.*zmm"] * 3,
    ("x86_64", "alderlake", ""): [r"vex\}\s+vpdpbusd.*ymm"] * 3,
    ("aarch64", "neoverse-n1", ""): ["udot", "sdot", "sdot"],
    ("aarch64", "neoverse-v2", ""): ["udot", "usdot", "sdot"],
    ("aarch64", "generic", "+i8mm"): ["usdot"] * 3,
}
ODD_CPUS = [
    ("x86_64", "x86-64-v3", ""),
    ("x86_64", "x86-64-v3", "+avx512vnni"),
    ("x86_64", "x86-64-v4", "+avxvnni"),
    ("x86_64", "znver5", ""),
    ("x86_64", "znver5", "-avx512vl"),
    ("x86_64", "znver5", "-avx512bw"),
    ("aarch64", "generic", ""),
]
ANY_DOT = r"vpdpbusd|\b[su]+dot"


def target(family, cpu, features):
    return kdsl.target("cpu", triple=f"{family}-linux-gnu", cpu=cpu, features=features)


def dot(a, b, term, start):
    total = start
    for i in range(len(a)):
        total += type(start)(term(a[i]) * term(b[i]))
    return total


def checked(function, args, cpu):
    """Its listing, once its IR has given plain Python's answer, and its code too if that runs."""
    program = kdsl.kernel(function).compile(*args, target=target(*cpu))
    with np.errstate(over="ignore"):
        wanted = function(*args)
    leaves = [x for x in args if not isinstance(x, type)]
    assert Interpreter().call(program._compiled.function, leaves) == [wanted]
    if table_cells.runs_here(target(*cpu).machine):
        assert program.run(*args).value == wanted
    return program.listing


def factors(rng, types, n=599):
    """Random bytes, with a run of each extreme product."""
    a, b = rng.integers(0, 256, (2, n))
    a[:64], b[:64] = np.repeat([[0x80, 0xFF, 0xFF, 0x7F], [0x80, 0xFF, 0x80, 0xFF]], 16, axis=1)
    return a.astype(types[0]), b.astype(types[1])


@pytest.mark.parametrize("cpu", CPUS, ids="-".join)
@pytest.mark.parametrize("types", PAIRS)
def test_each_sign_takes_its_instruction(rng, types, cpu):
    for start in i32(2**31 - 9), np.int64(-5):
        listing = checked(dot, (*factors(rng, types), i32, start), cpu)
        assert re.search(rf"\b{CPUS[cpu][types.count(i8)]}", listing)


@pytest.mark.parametrize("cpu", [*CPUS][::2], ids="-".join)
@pytest.mark.parametrize(
    "types, term, total, exact",
    [
        ((u8, u8), np.uint32, np.uint32, True),
        ((u8, u8), np.uint16, np.uint64, True),
        ((i8, u8), np.int16, i32, True),
        ((u8, u8), np.int16, i32, False),
        ((i8, i8), i8, i32, False),
        ((i8, i8), np.uint32, np.int64, False),
    ],
)
def test_a_product_that_wraps_is_left_alone(rng, types, term, total, exact, cpu):
    listing = checked(dot, (*factors(rng, types), term, total(7)), cpu)
    assert bool(re.search(ANY_DOT, listing)) == exact


def numpy_dot(a, b):
    return np.dot(a.astype(i32), b.astype(i32))


def cosine_parts(a, b):
    ab = aa = bb = i32(0)
    for i in range(len(a)):
        x, y = i32(a[i]), i32(b[i])
        ab, aa, bb = ab + x * y, aa + x * x, bb + y * y
    return ab ^ aa ^ bb


def until_marked(a, b):
    total = i32(0)
    for i in range(len(a)):
        if a[i] == 3 and b[i] == 3:
            break
        total += i32(a[i]) * i32(b[i])
    return total


@pytest.mark.parametrize("cpu", [*CPUS][:3], ids="-".join)
def test_other_loops(rng, cpu):
    a, b = factors(rng, (i8, i8))
    a[555] = b[555] = 3
    assert re.search(ANY_DOT, checked(numpy_dot, (a, b), cpu))
    assert re.search(ANY_DOT, checked(until_marked, (a, b), cpu))
    assert "vpdpbusd" not in checked(cosine_parts, (a, b), cpu)  # it would be longer


@pytest.mark.parametrize("cpu", [*CPUS, *ODD_CPUS], ids="-".join)
def test_the_op_at_every_width(cpu):
    for lanes in 1, 2, 4, 8, 16, 32, 128:
        case = ir_cases.build(ir_cases.byte_dots, [I32], lanes)
        table_cells.check_case(case, target(*cpu).machine)


def test_an_arm_host_finds_its_dot_products(tmp_path):
    (path := tmp_path / "cpuinfo").write_text("processor\t: 0\nFeatures\t: fp asimddp svei8mm\n")
    assert _unreported_arm_features(path) == {"dotprod": True, "i8mm": False}
    assert _unreported_arm_features(tmp_path / "missing") == {}
