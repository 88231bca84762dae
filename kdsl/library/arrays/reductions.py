"""Sums, extremes and searches. Each is a loop over the first axis, recursing through the rest."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kdsl.frontend import promotion
from kdsl.frontend.arrays import (
    Array,
    Lazy,
    View,
    Walk,
    all_of,
    as_array,
    contiguous_strides,
    copy,
    lazy,
    runs_down_columns,
)
from kdsl.frontend.iteration import Iteration, iteration
from kdsl.frontend.macro import branch, call, check, constant, convert, macro, static
from kdsl.frontend.registry import implements
from kdsl.frontend.values import natural, same
from kdsl.ir.types import BOOL, F32, F64, I64, Type, type_of
from kdsl.library.arrays.creation import astype, element_type
from kdsl.library.arrays.shapes import axes_of, flat
from kdsl.library.registry import Number

_BLOCK = 2048  # elements; one stays in the first cache while it is read twice
_NO_DEFAULT = object()
# These never fold, so that a sum takes the documented order whatever is constant.
looping = partial(implements, folds=False, loops=True)


@macro()
def in_any_order(terms: object) -> Any:
    """Marks a loop whose float sums take the documented order."""
    return replace(iteration(terms), reorder=True)


@static
def accumulator(t: Type) -> Any:
    return (F32 if t.is_float and t.bits < 32 else t).dtype.type


@macro()
def _lies_by_columns(a: Array) -> bool:
    return runs_down_columns(*lazy(a).aligned)


def _sum(a: Any, t: type, is_part: bool = False) -> Number:
    if a.ndim == 2 and _lies_by_columns(a):  # the same order, with the rows' totals side by side
        return _sum(np.sum(t(a), 1, t), t)
    # Adding -0 costs nothing, and the whole starts from +0.
    total = -t(0) if is_part and type_of(t).is_inexact else t(0)
    for x in in_any_order(a):
        total += t(x) if a.ndim == 1 else _sum(x, t, is_part=True)
    return total


def _product(a: np.ndarray, t: type) -> Number:
    total = t(1)
    for x in a:
        total *= t(x) if a.ndim == 1 else _product(x, t)
    return total


def _share(total: Number, count: Number) -> Number:
    """In Python's floats, since a float32 may not hold the count."""
    if type_of(total).is_complex:
        return type(total)(complex(total.real / count, total.imag / count))
    return type(total)(float(total) / count)


def _mean(a: np.ndarray, t: type) -> Number:
    return _share(_sum(a, t), a.size)


def _variance(a: np.ndarray, t: type, ddof: Number) -> Number:
    gaps = t(a) - _mean(a, t)
    squares = gaps.real**2 + gaps.imag**2 if type_of(t).is_complex else gaps**2
    return _share(_sum(squares, squares.dtype.type), max(a.size - ddof, 0))


def _scan(a: np.ndarray, state: Any, step: Callable[..., Number]) -> Any:
    for x in a:
        state = step(state, x) if a.ndim == 1 else _scan(x, state, step)
    return state


def _first(a: np.ndarray) -> Number:
    return a[(0,) * a.ndim]


def _extreme(a: np.ndarray, choose: Callable[..., Number]) -> Number:
    if not type_of(a).is_inexact:
        return _scan(a, _first(a), choose)
    if type_of(a).is_complex:  # the first NaN is the result, with its other part
        return _scan(a, _first(a), lambda s, x: s if s != s else x if x != x else choose(s, x))
    best, has_nan = _scan(a, (_first(a), False), lambda s, x: (choose(s[0], x), s[1] | (x != x)))
    return type(best)(np.nan) if has_nan else best


def _scan_for_extreme(a: np.ndarray, state: Any, beats: Callable[..., Number]) -> Any:
    """Few blocks hold a new extreme, and looking for one is much quicker than placing it."""
    if a.ndim > 1:
        for row in a:
            state = _scan_for_extreme(row, state, beats)
        return state
    best, place, seen, has_nan = state
    for start in range(0, len(a), _BLOCK):
        block = a[start:][:_BLOCK]
        if start == 0 or _may_beat(block, best, beats):
            for i, x in enumerate(block, seen + start):
                has_nan |= x != x
                if beats(x, best):
                    best, place = x, i
    return best, place, seen + len(a), has_nan


def _may_beat(block: np.ndarray, best: Number, beats: Callable[..., Number]) -> Any:
    return _scan(block, False, lambda found, x: found | beats(x, best) | (x != x))


def _first_nan(a: np.ndarray) -> Number:
    def step(state: Any, x: Number) -> Any:
        place, seen = state
        return min(place, seen if x != x else a.size), seen + 1

    return _scan(a, (a.size, 0), step)[0]


def _place_of_extreme(a: np.ndarray, beats: Callable[..., Number]) -> Number:
    _, place, _, has_nan = _scan_for_extreme(a, (_first(a), 0, 0, False), beats)
    return _first_nan(a) if type_of(a).is_inexact and has_nan else place


def search(terms: Any, wanted: bool) -> Any:
    """`any` if a true item is wanted, `all` if a false one is."""
    for x in terms:
        if bool(x) == wanted:
            return wanted
    return not wanted


def _search(a: np.ndarray, wanted: bool) -> Any:
    if a.ndim == 1:
        return search(a, wanted)
    return search((_search(row, wanted) for row in a), wanted)


def python_sum(terms: Any, total: Any) -> Any:
    if isinstance(terms, np.ndarray) and terms.ndim > 1:
        return total + np.sum(terms, axis=0, dtype=terms.dtype)
    for x in in_any_order(terms):
        total = total + x
    return total


def python_product(terms: Any, total: Any) -> Any:
    for x in terms:
        total = total * x
    return total


def first_extreme(
    terms: Any,
    beats: Callable[..., Number],
    key: Callable[..., Number] | None,
    default: Any = _NO_DEFAULT,
) -> Any:
    """Python's `min` or `max`, in which only a leading NaN survives."""
    if len(terms) == 0:
        if default is _NO_DEFAULT:
            raise ValueError("min() or max() of an empty sequence")
        return default
    best, others = _first_and_rest(terms)
    score = key(best) if key else best
    for x in others:
        candidate = key(x) if key else x
        if beats(candidate, score):
            best, score = x, candidate
    return best if key else score


@macro()
def _first_and_rest(terms: object) -> tuple[Any, Any]:
    each = iteration(terms)
    rest = Iteration(natural(each.trips - 1), lambda n: each.item(natural(n + 1)), each.unrolls)
    return each.item(0), rest


def _by_rows(a: np.ndarray, combine: Callable[..., Number], t: type) -> np.ndarray:
    """Fold the first axis a row at a time, so that memory is read in order."""
    out = np.zeros(a.shape[1:], t) if combine is np.add else a[0].copy()
    for row in a:
        out[...] = combine(out, t(row))
    return out


def _in_memory_order(a: Array) -> Array:
    """Its elements, along one axis if they lie side by side."""
    a = a.T if _lies_by_columns(a) else a
    is_dense = isinstance(a, View) and all(map(same, a.strides, contiguous_strides(a.shape)))
    return replace(a, shape=(a.size,), strides=(1,)) if isinstance(a, View) and is_dense else a


def _reduce(
    fold: Callable[[Array], Any],
    t: Type,
    a: Array,
    axis: object,
    keepdims: bool,
    combine: object = None,
) -> Any:
    """`combine` is the fold's step as a ufunc, if its result does not depend on the order."""
    folded = sorted(axes_of(a, axis))
    kept = [k for k in range(a.ndim) if k not in folded]

    def element(index: Any) -> Any:
        at = dict(zip(kept, index, strict=True))
        walks = [Walk(at[k]) if k in at else Walk(0, 1, folded.index(k)) for k in range(a.ndim)]
        return convert(fold(a.derive(tuple(a.shape[k] for k in folded) or (1,), walks)), t)

    keeps = constant(keepdims, "keepdims")
    if not kept and not keeps:
        if not combine or a.ndim < 2 or t.is_complex:
            return element(())
        result = convert(fold(_in_memory_order(a)), t)
        may_tie = t.is_float and _lies_by_columns(a)  # of 0 and -0, the first in C order wins
        return branch(may_tie and result == 0, lambda: element(()), lambda: result)
    if combine and len(folded) == 1 and a.ndim - 1 in kept:
        result = call(_by_rows, a.transposed(folded + kept), combine, t.dtype.type)
    else:  # stored at once: broadcast lazily, it would be computed again for each use
        result = copy(Lazy(tuple(a.shape[k] for k in kept), t, element))
    restored = [None if k in folded else slice(None) for k in range(a.ndim)]
    return result[(*restored, ...)] if keeps else result


def _accumulating(fold: object, default: Callable[[Type], Type]) -> Any:
    @macro()
    def reduction(
        a: object, axis: object = None, dtype: object = None, *, keepdims: bool = False
    ) -> Any:
        array = as_array(a)
        t = element_type(dtype, default(array.type))
        if dtype is not None and t.is_float:  # each term is rounded to it first
            array = astype(array, t, copy=False)
        combine = np.add if fold is _sum and t.is_int else None
        return _reduce(partial(call, fold, t=accumulator(t)), t, array, axis, keepdims, combine)

    return reduction


def _choosing(fold: object, how: object, result: Type | None = None, combine: object = None) -> Any:
    @macro()
    def reduction(a: object, axis: object = None, *, keepdims: bool = False) -> object:
        array = as_array(a)
        t = result or array.type
        if fold is _place_of_extreme and isinstance(axis, tuple):
            raise TypeError("the axis is one integer, not a tuple")
        if fold is not _search:
            filled = all_of(array.shape[k] != 0 for k in axes_of(array, axis))
            check(filled, ValueError, "an empty array has no least or greatest element")
        return _reduce(lambda part: call(fold, part, how), t, array, axis, keepdims, combine)

    return reduction


def _mean_type(t: Type) -> Type:
    return t if t.is_inexact else F64


looping(np.sum, np.ndarray.sum, out=3)(_accumulating(_sum, promotion.total))
looping(np.prod, np.ndarray.prod, out=3)(_accumulating(_product, promotion.total))
looping(np.mean, np.ndarray.mean, out=3)(_accumulating(_mean, _mean_type))
looping(np.min, np.ndarray.min, np.amin, out=2)(_choosing(_extreme, min, combine=np.minimum))
looping(np.max, np.ndarray.max, np.amax, out=2)(_choosing(_extreme, max, combine=np.maximum))
looping(np.argmin, np.ndarray.argmin, out=2)(_choosing(_place_of_extreme, np.less, I64))
looping(np.argmax, np.ndarray.argmax, out=2)(_choosing(_place_of_extreme, np.greater, I64))
looping(np.any, np.ndarray.any, out=2)(_choosing(_search, True, BOOL))
looping(np.all, np.ndarray.all, out=2)(_choosing(_search, False, BOOL))


@looping(np.var, np.ndarray.var, out=3)
@macro()
def variance(
    a: object,
    axis: object = None,
    dtype: object = None,
    *,
    ddof: object = 0,
    keepdims: bool = False,
) -> Any:
    array = as_array(a)
    t = element_type(dtype, _mean_type(array.type))
    return _reduce(
        partial(call, _variance, t=accumulator(t), ddof=ddof), t.part, array, axis, keepdims
    )


@looping(np.std, np.ndarray.std, out=3)
def deviation(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False
) -> Any:
    return np.sqrt(np.var(a, axis, dtype, ddof=ddof, keepdims=keepdims))


@looping(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(np.asarray(a) != 0, axis, keepdims=keepdims)


_total_type = static(promotion.total)


def _running_sums(a: np.ndarray, out: np.ndarray) -> None:
    if a.ndim > 1:
        for i in range(len(a)):
            _running_sums(a[i], out[i])
        return
    total = out.dtype.type(-0.0)
    for i in range(len(a)):
        total += out.dtype.type(a[i])
        out[i] = total


@looping(np.cumsum, np.ndarray.cumsum, out=3)
def cumsum(a: Any, axis: Any = None, dtype: Any = None) -> np.ndarray:
    if axis is None or not isinstance(a, np.ndarray):
        return cumsum(
            flat(a) if axis is None else np.atleast_1d(a), 0 if axis is None else axis, dtype
        )
    out = np.empty(a.shape, _total_type(type_of(a)) if dtype is None else dtype)
    _running_sums(a.swapaxes(axis, -1), out.swapaxes(axis, -1))
    return out
