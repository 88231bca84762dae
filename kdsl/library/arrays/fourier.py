"""`np.fft`'s transforms along one axis, in double precision, and their frequencies."""

import math
import operator
from functools import partial

import numpy as np

from kdsl.frontend.registry import implements
from kdsl.library.arrays.axes import Axis, for_each, known, one_axis, stored
from kdsl.library.registry import Number, Operand


def _turns(angles: np.ndarray) -> np.ndarray:
    return stored(np.cos(angles) - 1j * np.sin(angles))


def _butterflies(x: np.ndarray, spare: np.ndarray, turns: np.ndarray) -> None:
    """Stockham's transform, whose length is a power of two."""
    source, target, half, run = x, spare, len(x) // 2, 1
    while run <= half:
        for start in range(0, half, run):
            turn = turns[start]
            for k in range(start, start + run):
                a, b = source[k], source[k + half]
                target[start + k], target[start + k + run] = a + b, (a - b) * turn
        source, target, run = target, source, 2 * run
    x[:] = source


def _transform_rows(rows: np.ndarray) -> None:
    """Any other length is a convolution with a chirp, as Bluestein found."""
    n = rows.shape[-1]
    is_direct = n & (n - 1) == 0
    size = n if is_direct else 1 << (2 * n - 2).bit_length()
    turns = _turns(np.arange(size // 2) * (2 * math.pi / size))
    chirp = _turns(np.arange(0 if is_direct else n) ** 2 % (2 * n) * (math.pi / n))
    work, spare, response = np.zeros((3, size), np.complex128)
    if not is_direct:
        for k in range(n):
            response[k] = response[-k] = np.conj(chirp[k]) / size
        _butterflies(response, spare, turns)

    def transform(row: np.ndarray) -> None:
        for k in range(size):
            work[k] = 0 if k >= n else row[k] if is_direct else row[k] * chirp[k]
        for stage in range(1 if is_direct else 2):
            for k in range(size * stage):  # conjugates make the second transform an inverse
                work[k] = np.conj(work[k] * response[k])
            _butterflies(work, spare, turns)
        for k in range(n):
            row[k] = work[k] if is_direct else np.conj(work[k]) * chirp[k]

    for_each(transform, 1, rows)


def _padded(a: np.ndarray, n: int | None, axis: int) -> np.ndarray:
    """With that axis last, and cut or padded to `n`."""
    rows = np.moveaxis(a, one_axis(a, axis), -1)
    length = rows.shape[-1] if n is None else n
    if length < 1:
        raise ValueError(f"Invalid number of FFT data points ({length}) specified.")
    out = np.zeros((*rows.shape[:-1], length), np.complex128)
    out[..., : rows.shape[-1]] = rows[..., :length]
    return out


def _transformed(rows: np.ndarray, norm: str | None, is_inverse: bool) -> np.ndarray:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError('norm should be "backward", "ortho" or "forward"')
    n = rows.shape[-1]
    scale = (
        1 / math.sqrt(n) if norm == "ortho" else 1 / n if is_inverse != (norm == "forward") else 1
    )
    if is_inverse:
        rows.imag *= -1
    _transform_rows(rows)
    rows.real *= scale
    rows.imag *= -scale if is_inverse else scale
    return rows


def _result(rows: np.ndarray, axis: int, dtype: np.dtype) -> np.ndarray:
    return np.moveaxis(rows, -1, axis).astype(dtype)


@implements(np.fft.fft, out=4)
def fft(a: Operand, n: int | None = None, axis: int = -1, norm: str | None = None) -> np.ndarray:
    x = np.asarray(a)
    return _result(_transformed(_padded(x, n, axis), norm, False), axis, np.result_type(x, 1j))


@implements(np.fft.ifft, out=4)
def ifft(a: Operand, n: int | None = None, axis: int = -1, norm: str | None = None) -> np.ndarray:
    x = np.asarray(a)
    return _result(_transformed(_padded(x, n, axis), norm, True), axis, np.result_type(x, 1j))


@implements(np.fft.rfft, out=4)
def rfft(a: Operand, n: int | None = None, axis: int = -1, norm: str | None = None) -> np.ndarray:
    x = np.asarray(a)
    if x.dtype.kind == "c":
        raise TypeError("rfft takes real numbers")
    rows = _transformed(_padded(x, n, axis), norm, False)
    length = rows.shape[-1]
    rows.imag[..., 0] = 0
    if length % 2 == 0:
        rows.imag[..., length // 2] = 0
    return _result(rows[..., : length // 2 + 1], axis, np.result_type(x, 1j))


@implements(np.fft.irfft, out=4)
def irfft(a: Operand, n: int | None = None, axis: int = -1, norm: str | None = None) -> np.ndarray:
    x = np.asarray(a)
    rows = _padded(x, 2 * (x.shape[one_axis(x, axis)] - 1) if n is None else n, axis)
    length = rows.shape[-1]
    rows[..., length // 2 + 1 :] = np.conj(rows[..., (length - 1) // 2 : 0 : -1])
    return _result(_transformed(rows, norm, True).real, axis, np.result_type(x.real, 1.0))


def _spacing(n: int, d: Number) -> Number:
    if n == 0:
        raise ZeroDivisionError("float division by zero")
    return 1.0 / (operator.index(n) * d)


@implements(np.fft.fftfreq, folds=False)
def fftfreq(n: int, d: Number = 1.0) -> np.ndarray:
    if n < 0:
        raise ValueError("negative dimensions are not allowed")
    steps = np.arange(int(n))
    return np.where(steps < (int(n) + 1) // 2, steps, steps - int(n)) * _spacing(n, d)


@implements(np.fft.rfftfreq, folds=False)
def rfftfreq(n: int, d: Number = 1.0) -> np.ndarray:
    return np.arange(int(n) // 2 + 1) * _spacing(n, d)


def _shifted(sign: int, x: Operand, axes: Axis = None) -> np.ndarray:
    array = np.asarray(x)
    given = tuple(range(array.ndim)) if axes is None else known(axes)
    along = tuple(given) if isinstance(given, (tuple, list)) else (given,)
    return np.roll(array, tuple(sign * (array.shape[k] // 2) for k in along), along)


implements(np.fft.fftshift)(partial(_shifted, 1))
implements(np.fft.ifftshift)(partial(_shifted, -1))
