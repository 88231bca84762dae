"""Complex numbers, against NumPy and `cmath`."""

import cmath
import itertools
import sys
from typing import NamedTuple

import numpy as np
import pytest
from plain import agree, whole

import kdsl

TABLE = np.array([1j, 2, 3 - 1j])


def wave(*shape, dtype=np.complex128):
    return (whole(*shape, seed=1) + 1j * whole(*shape, seed=2)).astype(dtype)


def unaligned(z):
    records = np.zeros(z.shape, [("tag", "u1"), ("z", z.dtype)])
    records["z"] = z
    return records["z"]


LAYOUTS = {
    "C": lambda z: z,
    "F": np.asfortranarray,
    "strided": lambda z: np.repeat(z, 2, axis=1)[::-1, ::2],
    "packed": unaligned,
    "swapped": lambda z: z.astype(z.dtype.newbyteorder()),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_any_layout_is_read_written_and_returned_as_a_view(layout, target):
    def work(z):
        z[1:] += z[:-1] * 2j
        z.imag = z.real[::-1]
        z.real[0] = 7
        return z[1:, ::2], z.imag, z[2, 1]

    ours, theirs = (LAYOUTS[layout](wave(3, 5, dtype=np.complex64)) for _ in range(2))
    got, want = kdsl.kernel(work, target=target)(ours), work(theirs)
    assert all(np.array_equal(*pair) for pair in zip((*got, ours), (*want, theirs)))
    assert np.shares_memory(got[0], ours) and type(got[2]) is np.complex64


def turns_complex(a, z):
    total = 0
    for x in a:
        total = total * z + x if x > 0 else 1.5
    return total * np.complex64(z)


def temporaries(z):
    out = np.zeros((2, len(z)), z.dtype)
    out[0], out[1, ::-1] = z, z.conj()
    out, other = out.reshape(-1), np.full(3, 1j) + TABLE
    return out[out != 0], other, np.where(z.real > 0, z, 2), np.array([z[0], 1])


EXACT = [
    (turns_complex, whole(9), 1j),
    (temporaries, wave(6, dtype=np.complex64)),
    (lambda z: (z.sum(), z[:4].prod(), z.cumsum(), z @ z, np.outer(z, z), z.mean()), wave(8)),
    (lambda z: (z.max(), z.argmin(), z.any(), np.int64(np.count_nonzero(z)), z.var()), wave(8)),
    (lambda z, w: (z * w - 2, -z, z**3, z**0, z == w, bool(z), z.conjugate()), 2 + 1j, 3j),
    (lambda z, n: z**n, np.complex64(1 - 1j), 7),
    (lambda x, y: (complex(x, y), complex(x), x.imag, type(x * 1j) is complex), 1.5, 2),
    (lambda z, a: (z * a, 1j * a, z + a[0], z * np.float64(2)), np.complex64(1j), whole(3)),
    (lambda a: (a * 1j, a.astype(complex), np.iscomplexobj(a)), whole(3, dtype=np.int8)),
    (lambda z, w: z / w, 1e300 + 3e299j, 7e299 - 1e300j),
    (lambda z, w: (z[0] / w, z[1] / z[2], z[0] / 0, z < w), wave(3) / 7, np.complex128(3 - 1e-3j)),
]


@pytest.mark.parametrize("case", EXACT)
def test_the_same_bits_and_types_as_plain_python(case):
    agree(*case)
    agree(*case, target="cpu")


FUNCTIONS = "exp expm1 exp2 log log2 log10 sqrt sin cos tan sinh cosh tanh arcsin arccos arctan "
FUNCTIONS += "arcsinh arccosh arctanh abs angle sign reciprocal"


@pytest.mark.parametrize("name", FUNCTIONS.split())
def test_elementary_functions_keep_their_cuts_and_range(name, rng):
    function = getattr(np, name)
    sizes = [0.0, 1e-310, 1e-20, 0.3, 1, 1.5, 30, 1e200, 1.5e308]
    sizes = sizes[:-2] if name in ("exp2", "expm1", "sign", "reciprocal") else sizes
    parts = [*sizes, *(-x for x in sizes)]
    z = np.array([complex(*pair) for pair in itertools.product(parts, parts)])
    z = np.concatenate([z, rng.normal(size=99) + 1j * rng.normal(size=99)])
    with np.errstate(all="ignore"):
        got, want = kdsl.elementwise(lambda x: function(x))(z), function(z)
        finite = np.isfinite(want)
        assert got.dtype == want.dtype and np.array_equal(np.isfinite(got), finite)
        error = abs(got / 2 - want / 2)[finite] - 1e-14 * abs(want / 2)[finite]
    assert (error <= 1e-320).all(), z[finite][error > 1e-320]


def test_cmath():
    def several(z):
        length, angle = cmath.polar(z)
        return cmath.rect(length, angle), cmath.log(z, 2), cmath.sqrt(-4), z**z, cmath.isnan(z)

    got, want = kdsl.kernel(several)(-3 + 4j), several(-3 + 4j)
    assert list(map(type, got)) == list(map(type, want)) and got == pytest.approx(want, rel=1e-14)


def test_a_length_is_compared_as_it_would_be_rounded(rng):
    z = 2 * np.exp(1j * rng.uniform(0, 7, 500)) * (1 + 2.0**-52 * rng.integers(-40, 40, 500))
    z[:4] = complex(np.inf, np.nan), np.nan, 1e200, 1e-200
    length = kdsl.elementwise(lambda x: abs(x))(z)
    got = kdsl.elementwise(lambda x: (abs(x) <= 2, abs(x) > 2.0, abs(x) < 2, abs(x) >= 2))(z)
    assert np.array_equal(got, [length <= 2, length > 2, length < 2, length >= 2])


def test_products_are_vector_code_and_take_out():
    multiply, z = kdsl.elementwise(lambda a, b: a * b), wave(50)
    assert multiply.compile(z, 2j).loops[0].vectorised
    assert np.array_equal(multiply(z[:, None], z), z[:, None] * z)
    want = z * z
    assert multiply(z, z, out=z) is z and np.array_equal(z, want)


@pytest.mark.parametrize("target", ["tpc", "ascend", "pe"])
def test_a_model_runs_complex64(target):
    def rotate(z, w, out):
        for i in range(len(z)):
            out[i] = z[i] * w

    z = wave(9, dtype=np.complex64)
    agree(rotate, z, np.complex64(1 - 2j), np.zeros_like(z), target=target)


class Pair(NamedTuple):
    number: complex
    count: int


def test_native_calls_give_what_the_first_call_does():
    pair = kdsl.kernel(lambda z, n: Pair(z * z, n + 1))
    for z in (1 + 2j, np.complex64(3 - 1j)):
        for n in range(4):
            got = pair(z, n)
            assert (type(got), type(got.number), got) == (Pair, type(z), (z * z, n + 1))
    product, z = kdsl.kernel(lambda a, b: a * b[::-1]), wave(6)
    references = sys.getrefcount(z)
    for other in [z, unaligned(z), z[::-1]] * 4:
        assert np.array_equal(product(z, other), z * other[::-1])
    del other
    assert sys.getrefcount(z) == references


def test_each_part_of_a_nan_is_numpys():
    def parts(z):
        found = np.array([z.max(), z.min(), np.sqrt(z[2])])
        return found.real, found.imag

    agree(parts, np.array([1j, complex(2, np.nan), complex(np.nan, 0), 5]))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda z, a: z < 1, "no order"),
        (lambda z, a: float(z), "real number is needed"),
        (lambda z, a: a.fill(z), "real number is needed"),
        (lambda z, a: z // 2, "real number is needed"),
        (lambda z, a: np.add(a, z, out=a), "does not cast complex"),
    ],
)
def test_refusals(function, words):
    with pytest.raises(kdsl.CompileError, match=words):
        kdsl.kernel(function, target="reference")(1j, np.ones(2))
