"""NumPy's functions on the extreme and the wrong, which generated arguments never are."""

import numpy as np
import pytest
from test_numpy_functions import assert_agrees

import kdsl

SQUARE = np.array([[2.0, 1], [1, 3]])
HUGE = np.full((3, 1), 2**62)

EDGES = {
    "sum into floats": (lambda a, out: np.sum(a, 0, None, out), HUGE, np.zeros(1)),
    "sum of a list": (lambda a, out: np.sum([a, a], 0, out=out), HUGE[0], np.zeros(1)),
    "reduce into floats": (lambda a, out: np.add.reduce(a, out=out), HUGE, np.zeros(1)),
    "accumulate into floats": (lambda a, out: np.multiply.accumulate(a, out=out), HUGE, HUGE / 1),
    "reduceat into floats": (lambda a, out: np.add.reduceat(a, [0], out=out), HUGE, HUGE[:1] / 1),
    "reduce into bools": (lambda a, out: np.add.reduce(a, out=out), SQUARE > 1, SQUARE[0] > 5),
    "types counted in bytes": (
        lambda a: (a.astype("i8"), np.ones(2, "u8"), a.sum(dtype="i8"), a[0, 0].view("u8")),
        SQUARE * 300,
    ),
    "views in other shapes": (
        lambda a: (a.view("i8")[:, ::-1].ravel(), (a + 1j).imag.view("u8"), (a * 2).view("i8")),
        SQUARE,
    ),
    "tiny singular values": (lambda a: np.linalg.svdvals(a) * 1e250, SQUARE * 1e-250),
    "zero singular values": (lambda a: np.linalg.svdvals(a), np.zeros((2, 2), "f4")),
    "many tiles of nothing": (lambda a, n: np.tile(a, n), np.empty(0), 10**13),
    "unsigned wrap": (lambda a, i: a.take(i, mode="wrap"), SQUARE, np.array([5], "u8")),
    "clip floats": (lambda a: a.take(a, mode="clip"), SQUARE),
    "unravel floats": (lambda a: np.unravel_index(a, (2, 2)), SQUARE),
    "ravel floats": (lambda a: np.ravel_multi_index((a, a), (4, 4)), SQUARE),
    "tuples as arrays": (
        lambda x: (np.copy((x, 0)) * 2, np.real([x, 1j]) * 2, np.count_nonzero((x, 0, x))),
        np.float64(3),
    ),
    "more tuples": (
        lambda x: (np.flatnonzero((0, x)), np.cumsum([[x, x]], 1), np.shape([[]] * 2)),
        3,
    ),
    "ranges as arrays": (lambda n: (np.sum(range(n)), np.size(range(n)), np.mean(range(3))), 4),
    "extents with no axes": (lambda n: (np.zeros(n), np.arange(5)[:n]), np.array(2)),
    "nonzero with no axes": (lambda x: np.nonzero(x), 1.0),
    "whole quantiles": (lambda a: (np.quantile(a, 1), np.quantile(a, (0, 1))), HUGE + 1),
    "rank of a vector": (lambda a: np.linalg.matrix_rank(a, 9), SQUARE[0]),
    "repeats in memory order": (
        lambda a: np.array([x + 0 for x in np.nditer(np.broadcast_to(a.T[:, None], (2, 3, 2)))]),
        SQUARE + [0, 5],
    ),
    "choose a Python number": (lambda a: np.choose([0, 1], [a, 1]), np.ones(2, "f4")),
    "argmax over two axes": (lambda a: a.argmax((0, 1)), SQUARE),
    "insert nowhere": (lambda a: np.insert(a, [], 1), SQUARE),
    "sign of NaNs": (lambda a: tuple(np.linalg.slogdet(a)), SQUARE * [[[np.nan]], [[-1]]]),
    "sign beside a NaN": (lambda a: tuple(np.linalg.slogdet(a)), np.diag([-1, np.nan])),
    "sign of a complex infinity": (lambda a: np.linalg.slogdet(a)[0], np.array([[np.inf + 0j]])),
    "a real conjugate is the array": (lambda a: a.conj().fill(7), SQUARE),
    "conjugate bools": (lambda a: a.conjugate(), SQUARE > 1),
    "an open mesh is a view": (lambda i: np.ix_(i, i)[1].fill(7), np.arange(3)),
    "huge eigenvalues": (lambda a: np.linalg.eigvalsh(a) / 1e250, SQUARE * 1e250),
    "tiny triangular factor": (lambda a: np.linalg.qr(a, "r") * 1e250, SQUARE * 1e-250),
    "select by floats": (lambda a: np.select([a], [a]), SQUARE),
}


@pytest.mark.parametrize("edge", EDGES.values(), ids=EDGES)
def test_it_agrees_with_numpy(edge):
    function, *args = edge
    kernel = kdsl.kernel(function, target="reference")
    assert_agrees(function, kernel, lambda: [x.copy() if np.ndim(x) else x for x in args])


def test_the_least_integer_is_a_power():
    kernel = kdsl.kernel(lambda a, n: np.linalg.matrix_power(a, n), target="reference")
    assert kernel(np.array([[1.0, 1], [0, 1]]), -(2**63)).tolist() == [[1, -(2**63)], [0, 1]]


@pytest.mark.parametrize(
    "long", [lambda n: np.broadcast_to(True, n), lambda n: np.ones((n, 0), "?")]
)
def test_an_axis_so_long_that_sums_of_it_would_wrap_is_refused(long):
    kernel = kdsl.kernel(lambda a: np.empty((len(a) + 4, 2)).shape)
    for _ in range(3):  # until native code checks the arguments
        assert kernel(long(5)) == (9, 2)
    with pytest.raises(ValueError, match="axis longer than"):
        kernel(long(2**63 - 1))


def test_squeeze_never_gives_the_wrong_rank():
    with pytest.raises(ValueError, match="give squeeze its axis"):
        kdsl.kernel(lambda a: a[2:].squeeze(), target="reference")(HUGE)


def test_squeeze_is_compiled_for_the_axes_that_are_one():
    kernel = kdsl.kernel(lambda pair: pair[1].squeeze())
    for shape in [(2, 3), (4, 2), (2, 3), (1, 3), (1, 5), (1, 2), (2, 2)]:
        assert kernel((0, np.ones(shape))).shape == np.ones(shape).squeeze().shape
    with pytest.raises(TypeError, match=r"shape \(1, n\)"):
        kernel.compile((0, np.ones((1, 2)))).run((0, SQUARE))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_a_view_keeps_every_bit(dtype, target):
    def negated(a, unsigned, sign):
        a.view(unsigned)[:] ^= sign
        return a.view(unsigned)

    unsigned = np.dtype(dtype.replace("f", "u"))
    sign = np.array(-0.0, dtype).view(unsigned)[()]
    bits = np.array(np.inf, dtype).view(unsigned) + np.arange(40, dtype=unsigned)  # signalling NaNs
    a = bits.view(dtype).copy()
    got = kdsl.kernel(negated, target=target)(a, unsigned, sign)
    assert np.shares_memory(got, a) and got.tolist() == (bits ^ sign).tolist()


@pytest.mark.parametrize(
    "a, dtype", [(SQUARE, "u1"), (SQUARE, "c8"), (SQUARE.astype(">f8"), "i8")], ids=str
)
def test_other_views_are_refused(a, dtype):
    with pytest.raises(kdsl.CompileError, match="view"):
        kdsl.kernel(lambda a: a.view(dtype), target="reference")(a)
