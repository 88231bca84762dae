"""`np.linalg`, on matrices and stacks of them. Like NumPy's, it works in double precision."""

import math
from collections.abc import Callable

import numpy as np
from numpy.linalg import LinAlgError

from kdsl.frontend.registry import implements
from kdsl.ir.types import type_of
from kdsl.library.arrays.axes import Axis, as_floats, for_each, known, reduced, refuse, stored
from kdsl.library.arrays.reductions import accumulator
from kdsl.library.registry import Number, Operand

# A matrix's real parts, and its imaginary ones if it has any: apart, they need no shuffles.
Planes = tuple[np.ndarray, ...]
MOST_SWEEPS = 60  # of Jacobi rotations, which take about ten
_PANEL = 48  # columns of a Cholesky factor, which the earlier ones update by one matrix product


def as_matrices(a: Operand, square: bool = True) -> np.ndarray:
    array = as_floats(a)
    if array.itemsize < 4:
        raise TypeError(f"array type {array.dtype.name} is unsupported in linalg")
    if array.ndim < 2:
        raise LinAlgError("Array must be at least two-dimensional")
    if square and array.shape[-1] != array.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    return array


def _double(*arrays: np.ndarray) -> np.dtype:
    return np.result_type(*arrays, np.float64)


def _planes(rows: int, columns: int, t: np.dtype) -> Planes:
    return tuple(np.empty((rows, columns)) for _ in range(2 if t.kind == "c" else 1))


def _get(planes: Planes, *place: int) -> Number:
    if len(planes) == 1:
        return planes[0][place]
    return complex(planes[0][place], planes[1][place])


def _put(planes: Planes, value: Operand, *place: int | slice) -> None:
    for plane, part in zip(planes, (np.real, np.imag), strict=False):
        plane[place] = part(value)


def _subtract_row(system: Planes, i: int, k: int, factor: Number, first: int) -> None:
    for j in range(first, system[0].shape[1]):
        _put(system, _get(system, i, j) - factor * _get(system, k, j), i, j)


def _eliminate(system: Planes) -> int:
    """Make the leading square triangular, with partial pivoting; what is below it is left over.

    Gives the sign of the rows' permutation, or 0 if the square is singular.
    """
    (n, width), sign = system[0].shape, 1
    for k in range(n):
        best, size = k, sum(abs(plane[k, k]) for plane in system)
        for i in range(k + 1, n):
            if (other := sum(abs(plane[i, k]) for plane in system)) > size:
                best, size = i, other
        if size == 0:
            return 0
        if best != k:
            sign = -sign
            for plane in system:
                for j in range(k, width):
                    plane[k, j], plane[best, j] = plane[best, j], plane[k, j]
        for i in range(k + 1, n):
            _subtract_row(system, i, k, _get(system, i, k) / _get(system, k, k), k + 1)
    return sign


def _solved(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    n, columns = a.shape[-1], b.shape[-1]
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    out = np.empty((*stack, n, columns), np.result_type(a, b))
    system = _planes(n, n + columns, out.dtype)

    def solve_one(x: np.ndarray, matrix: np.ndarray, sides: np.ndarray) -> None:
        _put(system, matrix, slice(None), slice(n))
        _put(system, sides, slice(None), slice(n, None))
        if not _eliminate(system):
            raise LinAlgError("Singular matrix")
        for i in range(n - 1, -1, -1):
            for k in range(i + 1, n):
                _subtract_row(system, i, k, _get(system, i, k), n)
            pivot = _get(system, i, i)
            for j in range(columns):
                x[i, j] = unknown = _get(system, i, n + j) / pivot
                _put(system, unknown, i, n + j)

    for_each(solve_one, 2, out, *[np.broadcast_to(x, (*stack, *x.shape[-2:])) for x in (a, b)])
    return out


@implements(np.linalg.solve)
def solve(a: Operand, b: Operand) -> np.ndarray:
    matrices, is_vector = as_matrices(a), np.ndim(b) == 1
    sides = as_matrices(np.asarray(b)[:, None] if is_vector else b, square=False)
    if sides.shape[-2] != matrices.shape[-1]:
        raise ValueError("solve: the right-hand side does not have as many rows as the matrix")
    return _solved(matrices, sides)[..., 0] if is_vector else _solved(matrices, sides)


@implements(np.linalg.inv)
def inv(a: Operand) -> np.ndarray:
    matrices = as_matrices(a)
    return _solved(matrices, np.eye(matrices.shape[-1], dtype=matrices.dtype))


def _from_pivots(a: np.ndarray, work: Callable[..., Number], *dtypes: np.dtype) -> list[Number]:
    """For each matrix, the numbers that `work(sign, pivots)` gives."""
    outs = [np.empty(a.shape[:-2], t) for t in dtypes]
    n = a.shape[-1]
    system, pivots = _planes(n, n, a.dtype), np.empty(n, _double(a))

    def of_one(matrix: np.ndarray, *places: np.ndarray) -> None:
        _put(system, matrix, slice(None))
        sign = _eliminate(system)
        for k in range(n):
            pivots[k] = _get(system, k, k)
        for place, x in zip(places, work(sign, pivots), strict=True):
            place[()] = x

    for_each(of_one, 2, a, *outs)
    return [out[()] for out in outs]


@implements(np.linalg.slogdet)
def slogdet(a: Operand) -> Operand:
    def work(sign: int, pivots: np.ndarray) -> tuple[Number, Number]:
        if not sign:
            return 0, -np.inf
        # As in NumPy, a real NaN counts as positive.
        is_complex = pivots.dtype.kind == "c"
        signs = pivots / np.abs(pivots) if is_complex else np.where(pivots < 0, -1.0, 1.0)
        return sign * np.prod(signs), np.sum(np.log(np.abs(pivots)))

    matrices = as_matrices(a)
    return _SlogdetResult(*_from_pivots(matrices, work, matrices.dtype, np.abs(matrices).dtype))


_SlogdetResult = type(np.linalg.slogdet(np.empty((0, 0))))


@implements(np.linalg.det)
def det(a: Operand) -> Operand:
    def work(sign: int, pivots: np.ndarray) -> tuple[Number]:
        product, exponent = pivots.dtype.type(sign), 0
        for pivot in pivots[: len(pivots) * abs(sign)]:  # scaled, lest it overflow on the way
            product *= pivot
            scale = min(max(math.frexp(abs(product))[1], -1000), 1000)
            product, exponent = product * math.ldexp(1.0, -scale), exponent + scale
        return (product * math.ldexp(1.0, exponent // 2) * math.ldexp(1.0, (exponent + 1) // 2),)

    matrices = as_matrices(a)
    return _from_pivots(matrices, work, matrices.dtype)[0]


def _factorise_panel(columns: np.ndarray) -> None:
    """Finish some columns of a Cholesky factor, held as rows, from their diagonal down."""
    for j in range(len(columns)):
        for k in range(j):
            factor = np.conj(columns[k, j])
            for i in range(j, columns.shape[1]):
                columns[j, i] -= factor * columns[k, i]
        if np.real(columns[j, j]) <= 0:
            raise LinAlgError("Matrix is not positive definite")
        root = np.sqrt(np.real(columns[j, j]))
        for i in range(columns.shape[1]):
            columns[j, i] = columns[j, i] / root if i > j else root if i == j else 0


@implements(np.linalg.cholesky)
def cholesky(a: Operand, *, upper: bool = False) -> np.ndarray:
    matrices = as_matrices(a)
    out = np.zeros(matrices.shape, _double(matrices))

    def factorise(lower: np.ndarray, matrix: np.ndarray) -> None:
        for left in range(0, len(lower), _PANEL):
            right = left + _PANEL
            done = np.conj(lower[left:right, :left]) @ lower[left:, :left].T
            np.subtract(matrix[left:, left:right].T, done, done)
            _factorise_panel(done)
            lower[left:, left:right] = done.T

    for_each(factorise, 2, *[x.swapaxes(-1, -2) if known(upper) else x for x in (out, matrices)])
    return np.asarray(out, matrices.dtype)


@implements(np.linalg.matrix_power)
def matrix_power(a: Operand, n: int) -> np.ndarray:
    shape, is_exact = as_matrices(a).shape, np.asarray(a).dtype.kind in "biu"
    if is_exact and n < 0:
        raise ValueError("in a kernel, a negative power takes a matrix of floats")
    base = inv(a) if not is_exact and n < 0 else np.array(a)
    result, left = np.broadcast_to(np.eye(shape[-1], dtype=base.dtype), shape).copy(), -abs(n)
    while left:  # it counts up to 0, because the least integer has no positive
        if left & 1:
            result = stored(result @ base)
        left = (left + 1) >> 1
        if left:
            base = stored(base @ base)
    return result


def _orthogonalise(rows: np.ndarray, width: int) -> None:
    """Rotate pairs of rows until their first `width` elements are orthogonal: Jacobi's method."""
    for _ in range(MOST_SWEEPS):
        turned = False
        for i in range(len(rows)):
            for j in range(i):
                xx = yy = xy = 0.0
                for k in range(width):
                    x, y = rows[j, k], rows[i, k]
                    xx, yy, xy = xx + x * x, yy + y * y, xy + x * y
                if abs(xy) > 2.0**-52 * math.sqrt(xx) * math.sqrt(yy) and min(xx, yy) > 2.0**-900:
                    cotangent = (yy - xx) / (2 * xy)  # of twice the angle
                    tangent = math.copysign(
                        1 / (abs(cotangent) + math.hypot(1, cotangent)), cotangent
                    )
                    cosine, turned = 1 / math.sqrt(1 + tangent * tangent), True
                    for k in range(rows.shape[1]):
                        x, y = rows[j, k], rows[i, k]
                        rows[j, k] = cosine * (x - tangent * y)
                        rows[i, k] = cosine * (y + tangent * x)
        if not turned:
            return


def _decomposed(a: Operand) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`a` as `u.T * s @ v`, with `s` in no order. A row for a 0 may be zeros."""
    matrix = as_matrices(a, square=False)
    if matrix.ndim > 2 or matrix.dtype.kind == "c":
        refuse("a kernel finds the singular values of one real matrix", "loop over the stack")
    if not np.all(np.isfinite(matrix)):
        raise LinAlgError("SVD did not converge")
    is_tall, scale = matrix.shape[0] > matrix.shape[1], np.max(np.abs(matrix), initial=0) or 1
    count, width = min(matrix.shape), max(matrix.shape)
    rows, whole = np.empty((count, width + count)), stored(matrix / np.float64(scale))
    rows[:, :width], rows[:, width:] = whole.T if is_tall else whole, np.eye(count)
    _orthogonalise(rows, width)
    lengths = stored(np.sqrt(np.sum(rows[:, :width] ** 2, 1)))
    rows[:, :width] /= np.where(lengths > 0, lengths, 1.0)[:, None]
    long, short = rows[:, :width], rows[:, width:]
    return (long if is_tall else short), stored(lengths * scale), (short if is_tall else long)


@implements(np.linalg.svdvals)
def svdvals(x: Operand) -> np.ndarray:
    return np.sort(_decomposed(x)[1])[::-1].astype(as_floats(x).dtype)


def _completed(rows: np.ndarray, count: int) -> np.ndarray:
    """That many orthonormal rows, which begin with these. One that adds nothing is replaced."""
    out = np.zeros((count, rows.shape[1]))
    out[: len(rows)] = rows
    for i in range(count):
        for attempt in range(3):  # the last only removes what rounding left
            for earlier in out[:i]:
                out[i] -= np.dot(earlier, out[i]) * earlier
            length = math.sqrt(np.dot(out[i], out[i]))
            if attempt == 0 and length < 0.5:
                out[i] = np.arange(rows.shape[1]) == np.argmin(np.sum(out[:i] ** 2, 0))
            else:
                out[i] /= length
    return out


@implements(np.linalg.svd)
def svd(a: Operand, full_matrices: bool = True, compute_uv: bool = True) -> Operand:
    if not known(compute_uv):
        return svdvals(a)
    (u, s, v), t = _decomposed(a), as_floats(a).dtype
    order = np.argsort(-s)
    u, v = [_completed(x[order], x.shape[1] if full_matrices else len(s)) for x in (u, v)]
    return _SVDResult(u.T.astype(t), s[order].astype(t), v.astype(t))


_SVDResult = type(np.linalg.svd(np.empty((0, 0))))


def _inverse_of_parts(u: np.ndarray, s: np.ndarray, v: np.ndarray, kept: np.ndarray) -> np.ndarray:
    return (v.T * np.where(kept, 1 / s, 0.0)) @ u


@implements(np.linalg.pinv)
def pinv(a: Operand, rcond: float = 1e-15) -> np.ndarray:
    u, s, v = _decomposed(a)
    kept = s > rcond * np.max(s, initial=0.0)
    return np.asarray(_inverse_of_parts(u, s, v, kept), as_floats(a).dtype)


@implements(np.linalg.lstsq)
def lstsq(a: Operand, b: Operand, rcond: float | None = None) -> tuple[Number, ...]:
    (u, s, v), (m, n), sides = _decomposed(a), np.shape(a), as_floats(b)
    if sides.ndim not in (1, 2) or len(sides) != m:
        raise LinAlgError("Incompatible dimensions")
    t = np.result_type(as_floats(a), sides)
    cutoff = 2.0**-52 * max(m, n) if rcond is None else rcond if rcond >= 0 else 2.0**-53
    kept = stored(s > cutoff * np.max(s, initial=0.0))
    x, rank = stored(_inverse_of_parts(u, s, v, kept) @ sides), np.sum(kept)
    squares = np.atleast_1d(np.sum((np.asarray(a) @ x - sides) ** 2, 0)).astype(t)
    residuals = squares[: len(squares) * int(rank == n and m > n)]
    return x.astype(t), residuals, np.int32(rank), np.sort(s)[::-1].astype(t)


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Operand, tol: float | None = None) -> Operand:
    if np.ndim(A) < 2:
        return int(np.any(np.asarray(A)))
    s = svdvals(A)
    least = np.max(s, initial=0) * max(np.shape(A)) * np.finfo(s.dtype).eps if tol is None else tol
    return np.sum(s > least)


def _vector_norm(sizes: np.ndarray, ord: Number, axis: Axis, keepdims: bool) -> Number:
    t = sizes.dtype.type
    terms = sizes.astype(accumulator(type_of(sizes)))
    if ord is None or ord == 2:
        return np.sqrt(t(np.sum(terms**2, axis, keepdims=keepdims)))
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order '{ord}' for vectors")
    if ord == np.inf:
        return np.max(sizes, axis, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return np.min(sizes, axis, keepdims=keepdims)
    if ord == 0:
        return t(np.sum(sizes != 0, axis, keepdims=keepdims))
    if ord == 1:
        return np.sum(sizes, axis, keepdims=keepdims)
    return t(np.sum(terms ** float(ord), axis, keepdims=keepdims) ** (1 / float(ord)))


@implements(np.linalg.norm, folds=False, loops=True)
def norm(x: Operand, ord: Number = None, axis: Axis = None, keepdims: bool = False) -> Operand:
    floats = as_floats(x)
    sizes = floats if floats.dtype.kind != "c" and (ord is None or ord == "fro") else np.abs(floats)
    axes = (
        tuple(range(floats.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    )
    if (ord is None and axis is None) or len(axes) == 1:
        return _vector_norm(sizes, ord, axis, keepdims)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    if ord is None or ord == "fro":
        return _vector_norm(sizes, None, axes, keepdims)
    order = known(ord, "the order of a matrix norm")
    if order in (2, -2, "nuc"):
        values = svdvals(floats)
        result = np.sum(values) if order == "nuc" else values[0 if order == 2 else -1]
        return reduced(np.asarray(result), floats, axes, keepdims)
    if order not in (1, -1, np.inf, -np.inf):
        raise ValueError("Invalid norm order for matrices.")
    totals = np.sum(sizes, axes[abs(order) != 1], keepdims=True)
    if order > 0:
        return np.max(totals, axes, keepdims=keepdims, initial=0)
    return np.min(totals, axes, keepdims=keepdims)
