"""Exponentials, and the hyperbolic functions and sigmoid that are made of them."""

from kdsl.ir import maths
from kdsl.ir.opkind import OpKind
from kdsl.ir.ops import fma, select
from kdsl.library.layout import bits_of, from_bits, layout, power_of_two, with_sign_of
from kdsl.library.math.coefficients import EXP, EXP2, EXPM1, LN2, LOG2_E, TANH, Table
from kdsl.library.math.common import (
    add_exponent,
    clamp,
    constant,
    horner,
    implements,
    in_pairs,
    nearest_multiple,
    polynomial,
    scale,
)
from kdsl.library.pairs import Pair, exact_sum, ordered_sum, quotient
from kdsl.library.registry import Number


def reach(x: Number) -> float:
    """Past this, exp has overflowed or rounds to zero; yet `scale` can still make that happen."""
    return 0.9 * layout(x).bias


def reduce(x: Number) -> tuple[Number, Number, Number]:
    """n, as `nearest_multiple` gives it, and r, where x = n log(2) + r."""
    n, whole = nearest_multiple(x, constant(LOG2_E, x)[0])
    ln2, ln2_tail = constant(LN2, x)
    return n, whole, fma(n, -ln2_tail, fma(n, -ln2, x))


def exp_reduced(r: Number, table: Table = EXP) -> Number:
    return horner(r, (1.0, 1.0, *constant(table, r)))


def _exp2_reduced(r: Number) -> Number:
    return horner(r, (1.0, *constant(EXP2, r)))


def _exp2_parts(x: Number) -> Pair:
    """m and n, where 2**x rounds as m * 2**n does."""
    x = clamp(x, 1.5 * layout(x).bias)
    n = nearest_multiple(x, 1.0)[0]
    return _exp2_reduced(x - n), n


def exp_factors(x: Number, rate: float, extra: int = 0) -> tuple[Number, Number, Number]:
    """w, r and q, where exp(rate * x) = (1 + r q) 2**extra / w. The rate is a power of two.

    The caller adds something to r q before it is rounded. The relative error grows slowly with
    |x|, so this suits results that level off.
    """
    form, (ln2, ln2_tail) = layout(x), constant(LN2, x)
    shifter = form.shifter + form.bias + extra
    shifted = fma(x, -rate * constant(LOG2_E, x)[0], shifter)
    minus_n = shifted - shifter
    if form.bits == 32:  # where log(2) happens to round well
        r = fma(minus_n, (ln2 + ln2_tail) / rate, x)
    else:
        r = fma(minus_n, ln2_tail / rate, fma(minus_n, ln2 / rate, x))
    series = tuple(c * rate ** (k + 1) for k, c in enumerate((1.0, *constant(EXP, x))))
    return from_bits(bits_of(shifted) << form.fraction, x), r, in_pairs(r, series)


def _reduce_finely(x: Number, x_tail: Number = None) -> tuple[Number, Number, Number]:
    """n, r and its tail."""
    n = nearest_multiple(x, constant(LOG2_E, x)[0])[0]
    ln2, ln2_tail = constant(LN2, x)
    rest = n * -ln2_tail if x_tail is None else fma(n, -ln2_tail, x_tail)
    r, r_tail = ordered_sum(fma(n, -ln2, x), rest)
    return n, r, r_tail


def _beyond_linear(r: Number, r_tail: Number) -> Number:
    """exp(r + r_tail) - 1 - r."""
    return fma(0.5 * r, r, fma(r * r * r, polynomial(r, EXPM1), fma(r, r_tail, r_tail)))


def exp_pair(x: Number, x_tail: Number = None) -> tuple[Number, Pair]:
    """n and a normal pair near 1, where exp(x + x_tail) = 2**n * pair."""
    n, r, r_tail = _reduce_finely(x, x_tail)
    head, tail = ordered_sum(1.0, r)
    return n, ordered_sum(head, tail + _beyond_linear(r, r_tail))


# Scaling in one instruction overflows and underflows as it should, so these need no rare path.


@implements(maths.exp, needs=(maths.scale,))
def exp_by_scaling(x: Number) -> Number:
    n, _, r = reduce(clamp(x, reach(x)))
    return maths.scale(exp_reduced(r), n)


@implements(maths.exp2, needs=(maths.scale,))
def exp2_by_scaling(x: Number) -> Number:
    return maths.scale(*_exp2_parts(x))


# A rare path starts again from x, so that the usual one need keep nothing for it.


@implements(maths.exp)
def exp(x: Number) -> Number:
    _, whole, r = reduce(x)
    y = add_exponent(exp_reduced(r), whole)
    if not abs(x) < 0.69 * (layout(x).bias - 2):
        n, _, r = reduce(clamp(x, reach(x)))
        y = scale(exp_reduced(r), n)
    return y


@implements(maths.exp2)
def exp2(x: Number) -> Number:
    n, whole = nearest_multiple(x, 1.0)
    y = add_exponent(_exp2_reduced(x - n), whole)
    if not abs(x) < layout(x).bias - 2:
        y = scale(*_exp2_parts(x))
    return y


@implements(maths.expm1)
def expm1(x: Number) -> Number:
    """2**n * ((1 - 2**-n) + r + ...)."""
    precision = layout(x).fraction + 1
    n, r, r_tail = _reduce_finely(min(max(x, -precision), reach(x)))
    constant_term, lost = exact_sum(1.0, -power_of_two(-min(n, 2 * precision)))
    head, tail = ordered_sum(constant_term, r)
    return maths.copysign(scale(head + (tail + lost + _beyond_linear(r, r_tail)), n), x)


@implements(maths.sinh, maths.cosh)
def sinh_or_cosh(x: Number, op: OpKind) -> Number:
    """2**(n - 1) * (exp(r) + w * exp(-r)), where w is 4**-n, negated for sinh."""
    n, r, r_tail = _reduce_finely(min(abs(x), reach(x)))
    w = power_of_two(-2 * min(n, layout(x).fraction))
    w = -w if op is maths.sinh else w
    ones, ones_tail = ordered_sum(1.0, w)
    linear, linear_tail = ordered_sum(r, -w * r)
    head, tail = ordered_sum(ones, linear)
    rest = fma(w, _beyond_linear(-r, -r_tail), _beyond_linear(r, r_tail))
    y = head + (tail + (ones_tail + linear_tail) + rest)
    y = scale(y, n - 1)
    return with_sign_of(y, x) if op is maths.sinh else y


@implements(maths.tanh)
def tanh(x: Number) -> Number:
    size, square = abs(x), x * x
    near = fma(size * square, polynomial(square, TANH), size)
    w, r, q = exp_factors(min(size, layout(x).fraction / 2), rate=2.0, extra=1)
    far = 1 - w / fma(r, q, fma(w, 0.5, 1))  # 1 - 2 / (exp(2x) + 1)
    return with_sign_of(select(size < 1, near, far), x)


@implements(maths.sigmoid)
def sigmoid(x: Number) -> Number:
    """e / (1 + e) for a negative x and 1 / (1 + e) otherwise, where e = exp(-|x|)."""
    n, (e, e_tail) = exp_pair(-abs(clamp(x, reach(x))))
    power = power_of_two(max(n, -2 * layout(x).fraction))
    total, total_tail = ordered_sum(1.0, e * power)
    negative = bits_of(x) < 0
    above = select(negative, e, 1), select(negative, e_tail, 0)
    head, tail = quotient(above, (total, fma(e_tail, power, total_tail)))
    return scale(head + tail, select(negative, n, 0))
