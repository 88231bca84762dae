"""`np.linalg`'s factorisations of real matrices by orthogonal ones: `eigh` and `qr`."""

import math

import numpy as np
from numpy.linalg import LinAlgError

from kdsl.frontend.registry import implements
from kdsl.library.arrays.axes import for_each, known, refuse
from kdsl.library.arrays.linalg import MOST_SWEEPS, as_matrices
from kdsl.library.registry import Operand

_EighResult = type(np.linalg.eigh(np.empty((0, 0))))
_QRResult = type(np.linalg.qr(np.empty((0, 0))))


def _real(a: Operand, square: bool) -> np.ndarray:
    matrices = as_matrices(a, square)
    if matrices.dtype.kind == "c":
        refuse("a kernel does this to real matrices only", "call NumPy outside the kernel")
    return matrices


def _rotate(rows: np.ndarray, i: int, j: int, cosine: float, tangent: float) -> None:
    for k in range(rows.shape[1]):
        x, y = rows[j, k], rows[i, k]
        rows[j, k], rows[i, k] = cosine * (x - tangent * y), cosine * (y + tangent * x)


def _diagonalise(rows: np.ndarray) -> None:
    """Jacobi's method on the leading square. The columns beyond it turn with its rows."""
    for _ in range(MOST_SWEEPS):
        turned = False
        for i in range(len(rows)):
            for j in range(i):
                xx, yy, xy = rows[j, j], rows[i, i], rows[i, j]
                if abs(xy) > 2.0**-53 * max(math.sqrt(abs(xx * yy)), 2.0**-60):
                    cotangent = (yy - xx) / (2 * xy)  # of twice the angle
                    size = 1 / (abs(cotangent) + math.hypot(1, cotangent))
                    tangent, turned = math.copysign(size, cotangent), True
                    _rotate(rows, i, j, 1 / math.sqrt(1 + size * size), tangent)
                    for k in range(len(rows)):
                        rows[k, i], rows[k, j] = rows[i, k], rows[j, k]
                    rows[j, j], rows[i, i] = xx - tangent * xy, yy + tangent * xy
                    rows[i, j] = rows[j, i] = 0
        if not turned:
            return


def _eigen(a: Operand, triangle: str, has_vectors: bool) -> tuple[np.ndarray, np.ndarray]:
    if triangle.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    matrices = _real(a, True)
    n, t = matrices.shape[-1], matrices.dtype
    width = n if has_vectors else 0
    values, vectors = np.empty(matrices.shape[:-1], t), np.empty((*matrices.shape[:-1], width), t)
    rows = np.empty((n, n + width))

    def of_one(matrix: np.ndarray, value: np.ndarray, vector: np.ndarray) -> None:
        for i in range(n):
            for j in range(i + 1):
                rows[i, j] = rows[j, i] = matrix[i, j] if triangle.upper() == "L" else matrix[j, i]
        scale = np.max(np.abs(rows[:, :n]), initial=0) or 1
        if not math.isfinite(scale):
            raise LinAlgError("Eigenvalues did not converge")
        rows[:, :n] /= scale
        rows[:, n:] = np.eye(n, width)
        _diagonalise(rows)
        for place, k in enumerate(np.argsort(np.diagonal(rows))):
            value[place] = rows[k, k] * scale
            for i in range(width):
                vector[i, place] = rows[k, n + i]

    for_each(of_one, 2, matrices, values, vectors)
    return values, vectors


@implements(np.linalg.eigh)
def eigh(a: Operand, UPLO: str = "L") -> Operand:
    return _EighResult(*_eigen(a, UPLO, True))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Operand, UPLO: str = "L") -> np.ndarray:
    return _eigen(a, UPLO, False)[0]


def _reflect(rows: np.ndarray, mirror: np.ndarray, weight: float) -> None:
    """The mirror's first element counts as 1."""
    for row in rows:
        share = weight * (row[0] + np.dot(row[1:], mirror[1:]))
        row[0] -= share
        for k in range(1, len(row)):
            row[k] -= share * mirror[k]


def _triangulate(columns: np.ndarray, weights: np.ndarray) -> None:
    """Householder's method, with LAPACK's signs. Each mirror is left in its column."""
    for k in range(len(weights)):
        column, weights[k] = columns[k, k:], 0
        first = column[0]
        if np.any(column[1:]):
            scale = np.max(np.abs(column))
            length = -math.copysign(scale * math.sqrt(np.sum((column / scale) ** 2)), first)
            column /= first - length
            column[0], weights[k] = length, (length - first) / length
            _reflect(columns[k + 1 :, k:], column, weights[k])


@implements(np.linalg.qr)
def qr(a: Operand, mode: str = "reduced") -> Operand:
    if known(mode) == "raw":
        refuse("a kernel's `qr` has no raw mode", "use 'reduced', 'complete' or 'r'")
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"Unrecognized mode '{mode}'")
    matrices = _real(a, False)
    *stack, m, n = matrices.shape
    height = m if mode == "complete" else min(m, n)
    width = 0 if mode == "r" else height
    qs = np.empty((*stack, m, width), matrices.dtype)
    rs = np.empty((*stack, height, n), matrices.dtype)
    columns, basis, weights = np.empty((n, m)), np.empty((width, m)), np.empty(min(m, n))

    def of_one(matrix: np.ndarray, q: np.ndarray, r: np.ndarray) -> None:
        columns[:], basis[:] = matrix.T, np.eye(width, m)
        _triangulate(columns, weights)
        for k in range(len(weights) - 1, -1, -1):
            _reflect(basis[k:, k:], columns[k, k:], weights[k])
        q[:], r[:] = basis.T, np.triu(columns.T[:height])

    for_each(of_one, 2, matrices, qs, rs)
    return rs if mode == "r" else _QRResult(qs, rs)
