"""The maths forms that use AVX-512's exponent and scale instructions keep every bit."""

import ir_cases
import numpy as np
import pytest
import table_cells
from oracle import assert_same

import kdsl
from kdsl.ir.interpret import Interpreter
from kdsl.ir.types import F32, F64

AVX512 = table_cells.target("avx512")
SCALE, PARTS = ("vscalef",), ("vgetexp", "vgetmant")
USES = {
    **dict.fromkeys(["exp", "exp2", "expm1", "sinh", "cosh", "sigmoid", "erfc", "ldexp"], SCALE),
    **dict.fromkeys(["log", "log2", "log10", "cbrt"], PARTS),
    **dict.fromkeys(["frexp", "fmod"], ("vgetexp", *SCALE)),
    "pow": PARTS + SCALE,
}


def hard_inputs(rng, t, n):
    """Special values, the neighbours of each threshold, results near the ends, and any bits."""
    info, bits = np.finfo(t), f"u{np.dtype(t).itemsize}"
    ends = np.array([info.maxexp, -info.minexp, info.nmant - info.minexp + 1, info.maxexp - 3])
    roots = np.sqrt(2) * 2.0 ** np.array([-1, 0, 9, info.minexp - 1, info.minexp - 3])
    marks = [0, 0.5, 1, 2, 3, np.inf, info.tiny, *roots, *ends, *ends * np.log(2), 0.69 * ends[3]]
    near = np.array(marks, t).view(bits)[:, None] + np.arange(-2, 3).astype(bits)
    rates = rng.choice([1, np.log(2)], n)
    subnormals = rng.integers(0, 1 << info.nmant, n) >> rng.integers(0, info.nmant, n)
    sizes = [
        near.ravel().view(t),
        subnormals.astype(bits).view(t),
        rng.uniform(ends[3] - 2, ends[2] + 2, n) * rates,
        np.sqrt(rng.uniform(ends[3] - 9, ends[2], n) * np.log(2)),
        rng.uniform(0, 4, n),
        np.frombuffer(rng.bytes(n * info.bits // 8), t),
    ]
    x = np.concatenate([size.astype(t) for size in sizes])
    return np.concatenate([x, -x])


def arguments(rng, name, t, n):
    x = hard_inputs(rng, t, n)
    if name == "ldexp":
        reach = 3 * np.finfo(t).maxexp
        return x, rng.integers(-reach, reach, len(x)) << rng.choice([0, 0, 0, 40], len(x))
    if name in ("pow", "fmod"):
        special = np.array([0, -0.0, 1, -1, 0.5, -3, 2, np.inf, -np.inf, np.nan], t)
        with np.errstate(all="ignore"):
            y = rng.permutation(x)
            y[::2] = (y / np.log2(abs(x)))[::2]  # so that the powers reach the ends too
        pairs = zip((x, y), np.meshgrid(special, special))
        return tuple(np.append(grid, others) for others, grid in pairs)
    return (x,)


def looped(name):
    f = getattr(kdsl.math, name)

    def one(x, out):
        for i in range(len(x)):
            out[i] = f(x[i])

    def two(x, y, out):
        for i in range(len(x)):
            out[i] = f(x[i], y[i])

    def parts(x, out):
        for i in range(len(x)):
            out[2 * i], out[2 * i + 1] = f(x[i])

    return kdsl.kernel(
        parts if name == "frexp" else two if name in ("pow", "fmod", "ldexp") else one
    )


@pytest.mark.parametrize("t", [np.float32, np.float64])
@pytest.mark.parametrize("name", USES)
def test_a_function_uses_the_instructions_and_keeps_its_bits(rng, name, t):
    kernel, inputs = looped(name), arguments(rng, name, t, 16 if name == "fmod" else 64)
    wanted, got = np.zeros((2, len(inputs[0]) * (1 + (name == "frexp"))), t)
    runs_here = table_cells.runs_here(AVX512.machine)
    plain = kdsl.target("cpu", features="-avx512f" * runs_here)
    kernel.options(target=plain)(*inputs, wanted)
    program = kernel.compile(*inputs, got, target=AVX512)
    for stem in USES[name]:
        assert f"{stem}p{'s' if t is np.float32 else 'd'}" in program.listing
    Interpreter().call(program._compiled.function, [*inputs, got])
    assert_same(got, wanted)
    if runs_here:
        program.run(*inputs, got)
        assert_same(got, wanted)


@pytest.mark.parametrize("cpu", table_cells.CPUS)
def test_the_ops_at_every_width(cpu):
    machine = table_cells.target(cpu).machine
    for lanes in [1, 2, 4, 8, 16, 32, 64, 128] if machine.avx512 else [1, 8]:
        table_cells.check_case(ir_cases.build(ir_cases.float_parts, (F32, F64), lanes), machine)
