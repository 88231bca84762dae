"""Arrays of coordinates, and evenly spaced ones beyond `arange` and `linspace`."""

from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from kdsl.frontend.arrays import Array, Walk, lazy
from kdsl.frontend.macro import call, macro
from kdsl.frontend.registry import implements
from kdsl.library.arrays.axes import known
from kdsl.library.arrays.creation import arange, as_shape, asarray, linspace
from kdsl.library.arrays.shapes import flat
from kdsl.library.registry import Number, Operand

_creates = partial(implements, folds=False)


@macro()
def _grid(lines: tuple[Operand, ...], sparse: bool) -> tuple[Operand, ...]:
    """Each line along an axis of its own, and unless `sparse`, repeated along the others."""
    lengths = [line.shape[0] for line in lines]
    return tuple(
        lazy(line).derive(
            tuple(1 if sparse and k != axis else n for k, n in enumerate(lengths)),
            [Walk(0, 1, axis)],
        )
        for axis, line in enumerate(lines)
    )


@_creates(np.meshgrid)
def meshgrid(*xi: Operand, sparse: bool = False, indexing: str = "xy") -> tuple[np.ndarray, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for indexing are 'xy' and 'ij'.")
    grid = _grid(tuple(flat(x) for x in xi), known(sparse))
    return tuple(x.swapaxes(0, 1) for x in grid) if indexing == "xy" and len(xi) > 1 else grid


@_creates(np.indices)
@macro()
def indices(dimensions: object, dtype: object = int, sparse: bool = False) -> Number:
    grid = _grid(tuple(arange(n, dtype=dtype) for n in as_shape(dimensions)), known(sparse))
    return grid if sparse else call(np.stack, grid)


@_creates(np.ix_)
def ix_(*args: Operand) -> tuple[np.ndarray, ...]:
    lines = [np.asarray(x) for x in args]
    if any(x.ndim != 1 for x in lines):
        raise ValueError("Cross index must be 1 dimensional")
    places = [np.flatnonzero(x) if x.dtype.kind == "b" else x for x in lines]
    return tuple(x[(*[None] * k, ..., *[None] * (len(args) - 1 - k))] for k, x in enumerate(places))


def _line(cut: slice) -> Array:
    """An imaginary step is a number of points, with both ends."""
    start, step = 0 if cut.start is None else cut.start, 1 if cut.step is None else cut.step
    if isinstance(step, complex):
        return linspace(start, cut.stop, int(abs(step)))
    return arange(start, cut.stop, step)


@_creates(type(np.mgrid).__getitem__)
@macro()
def _grid_by_subscript(maker: object, key: slice | tuple[slice, ...]) -> Number:
    """`np.mgrid[...]` and `np.ogrid[...]`."""
    if isinstance(key, slice):
        return _line(key)
    lines = [_line(cut) for cut in key]
    dtype = call(np.result_type, *lines)
    grid = _grid(tuple(asarray(x, dtype) for x in lines), maker is np.ogrid)
    return grid if maker is np.ogrid else call(np.stack, grid)


@_creates(np.logspace)
def logspace(
    start: Number,
    stop: Number,
    num: int = 50,
    endpoint: bool = True,
    base: Number = 10.0,
    dtype: DTypeLike | None = None,
) -> np.ndarray:
    return np.asarray(np.power(base, np.linspace(start, stop, num, endpoint)), dtype)


@_creates(np.geomspace)
def geomspace(
    start: Number,
    stop: Number,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
) -> np.ndarray:
    if start == 0 or stop == 0:
        raise ValueError("Geometric sequence cannot include zero")
    first, last = np.float64(start), np.float64(stop)
    sign = np.sign(first)
    out = (sign * logspace(np.log10(sign * first), np.log10(sign * last), num, endpoint)).copy()
    if endpoint:
        out[-1:] = last
    out[:1] = first
    return np.asarray(out, dtype)
