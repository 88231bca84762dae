"""The NumPy meaning of conversions and of the fused multiply-add: each rounds once."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from kdsl.ir.types import F64, Type, type_of


def convert(
    x: Any, to: Type, rounding: str = "nearest_even", saturate: bool = False, random: Any = None
) -> Any:
    """`x` as type `to`. A float becomes an integer by `rounding`, saturating; NaN gives 0."""
    source = type_of(x)
    if to.is_bool:
        return x != 0
    if to.is_int and source.is_float:
        return _float_to_integer(x.astype(np.float64), to, rounding)
    if to.is_float and (rounding != "nearest_even" or saturate):
        raise NotImplementedError(rounding)
    return x.astype(to.dtype)


def _float_to_integer(x: Any, to: Type, rounding: str) -> Any:
    whole = {"toward_zero": np.trunc, "nearest_even": np.rint, "down": np.floor, "up": np.ceil}
    x = whole[rounding](x)
    low, high = to.limits
    inside = np.where((x >= low) & (x < float(high + 1)), x, 0).astype(to.dtype)
    least, greatest = to.dtype.type(low), to.dtype.type(high)
    return np.where(x >= float(high + 1), greatest, np.where(x < low, least, inside))[()]


def fused_multiply_add(t: Type, a: Any, b: Any, c: Any) -> Any:
    if t.bits == F64.bits:
        return np.vectorize(_fused_f64, otypes=[np.float64])(a, b, c)[()]
    # The product is exact in f64. Rounding the sum to odd keeps the last rounding innocent.
    product, addend = a.astype(np.float64) * b.astype(np.float64), c.astype(np.float64)
    total = product + addend
    addend_seen = total - product
    error = (product - (total - addend_seen)) + (addend - addend_seen)
    inexact_even = (np.abs(error) > 0) & (total.view(np.uint64) & 1 == 0)
    odd = np.where(inexact_even, np.nextafter(total, np.copysign(np.inf, error)), total)
    return odd.astype(t.dtype)[()]


def _fused_f64(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
