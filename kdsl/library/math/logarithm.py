"""Logarithms, and the powers and inverse hyperbolic functions that are made of them."""

from math import inf, nan, sqrt

from numpy import int32 as i32

from kdsl.ir import maths
from kdsl.ir.opkind import FLOATS, OpKind, same
from kdsl.ir.ops import fma, select
from kdsl.library.layout import (
    bits_of,
    from_bits,
    layout,
    power_of_two,
    with_sign_of,
)
from kdsl.library.math.coefficients import LN2, LOG, LOG2_E, LOG10_E, LOG_FINE, TWELFTH
from kdsl.library.math.common import clamp, constant, horner, implements, polynomial, scale
from kdsl.library.math.exponential import exp_pair, reach
from kdsl.library.pairs import Pair, exact_product, exact_sum, ordered_sum, product, quotient, root
from kdsl.library.registry import Number, expands


def split(x: Number) -> Pair:
    """A whole float n and an m within a factor sqrt(2) of 1, where a normal x = 2**n * m."""
    form = layout(x)
    shifted = bits_of(x) - form.code(sqrt(0.5))
    m = from_bits(bits_of(x) - (shifted & ~form.fraction_mask), x)
    return type(x)(i32(shifted >> form.fraction)), m


# As `split`, for subnormals too. Unless x is positive and finite, the forms differ.
split_any = OpKind("split_any", lambda x: (same(1, FLOATS)(x), x))


@expands(split_any, needs=(maths.exponent, maths.significand))
def split_by_parts(x: Number) -> Pair:
    n, m = maths.exponent(x), maths.significand(x)
    high = m >= from_bits(layout(x).signed(layout(x).code(sqrt(2))), x)  # cut short, as in `split`
    return select(high, n + 1, n), select(high, 0.5 * m, m)


@expands(split_any)
def split_by_lifting(x: Number) -> Pair:
    form = layout(x)
    tiny = x < form.smallest_normal
    n, m = split(select(tiny, x * 2.0**form.fraction, x))
    return select(tiny, n - form.fraction, n), m


def is_positive_normal(x: Number) -> Number:
    form = layout(x)
    least = form.code(form.smallest_normal)
    return bits_of(x) + least >= 2 * least  # infinity wraps around to the negatives


def unless_special(y: Number, x: Number) -> Number:
    """`y`, or the logarithm of an `x` that is not positive and finite."""
    return select(x > 0, select(x < inf, y, x), select(x == 0, type(x)(-inf), nan))


def log_split(n: Number, m: Number) -> Number:
    """With f = m - 1 and s = f / (m + 1), log(m) = 2s + s**3 P = f - s (f - s**2 P)."""
    ln2, ln2_tail = constant(LN2, m)
    f = m - 1
    s = f / (m + 1)
    series = horner(s * s, tuple(c * 8 * 4**k for k, c in enumerate(constant(LOG, m))))
    rest = fma(s * s, series, -f)
    if layout(m).bits == 32:  # where log(2) happens to round well
        return fma(n, ln2 + ln2_tail, fma(s, rest, f))
    return fma(n, ln2, f + fma(s, rest, n * ln2_tail))


@implements(maths.log)
def log(x: Number) -> Number:
    y = log_split(*split(x))
    if not is_positive_normal(x):
        y = unless_special(log_split(*split_any(x)), x)
    return y


def _log_pair(n: Number, m: Number, m_tail: Number = None, fine: bool = False) -> Pair:
    """n log(2) + log(m + m_tail), with some six bits to spare; or twelve, if `fine`."""
    f = (m - 1, 0.0) if m_tail is None else ordered_sum(m - 1, m_tail)
    mean, mean_tail = ordered_sum(1.0, 0.5 * f[0])
    s, s_tail = quotient(f, (mean, mean_tail if m_tail is None else fma(f[1], 0.5, mean_tail)))
    if fine:
        square, square_tail = exact_product(s, s)
        twelfth, twelfth_tail = constant(TWELFTH, m)
        factor, factor_tail = ordered_sum(twelfth, square * polynomial(square, LOG_FINE))
        cube = product((s, 0.0), (square, square_tail))
        term, term_tail = product(cube, (factor, factor_tail + twelfth_tail))
        s, lost = ordered_sum(s, term)
        rest = fma(s_tail, fma(square, fma(square, 0.0625, 0.25), 1), term_tail + lost)
    else:
        rest = fma(s * s, fma(s, polynomial(s * s, LOG), 0.25 * s_tail), s_tail)
    ln2, ln2_tail = constant(LN2, m)
    head, tail = ordered_sum(n * ln2, s)
    return ordered_sum(head, fma(n, ln2_tail, tail + rest))


def _log_of_pair(x: Pair, doublings: Number = None) -> Number:
    """Of a normal pair that is not tiny, times 2**doublings."""
    n, m = split(x[0])
    m_tail = x[1] * power_of_two(-min(n, layout(m).bias - 1))
    return _log_pair(n if doublings is None else n + doublings, m, m_tail)[0]


@implements(maths.log2, maths.log10)
def log_in_base(x: Number, op: OpKind) -> Number:
    factor = constant(LOG2_E if op is maths.log2 else LOG10_E, x)
    head, tail = product(_log_pair(*split_any(x)), (factor[0], factor[1]))
    y = head + tail
    if not is_positive_normal(x):
        y = unless_special(y, x)
    return y


@implements(maths.log1p)
def log1p(x: Number) -> Number:
    y = maths.copysign(_log_of_pair(exact_sum(1.0, x)), x)
    if not is_positive_normal(1 + x):
        y = unless_special(y, 1 + x)
    return y


def _is_own_series(x: Number) -> Number:
    """Whether x + x**3 / 3 rounds to x."""
    return abs(x) < sqrt(layout(x).epsilon) / 2


@implements(maths.asinh, maths.acosh)
def asinh_or_acosh(x: Number, op: OpKind) -> Number:
    """log(|x| + sqrt(x**2 + 1)), or with - 1 for acosh; in the end, log(2 |x|)."""
    size = abs(x)
    square, square_tail = exact_product(x, x)
    inside, inside_tail = exact_sum(square, 1.0 if op is maths.asinh else -1.0)
    side, side_tail = root(ordered_sum(inside, inside_tail + square_tail))
    head, tail = exact_sum(size, side)
    huge = size > 1 / layout(x).epsilon
    total = select(huge, size, head), select(huge, 0, tail + side_tail)
    y = select(size < inf, _log_of_pair(total, type(x)(huge)), size)
    if op is maths.acosh:
        return select(x < 1, nan, y)
    return select(_is_own_series(x), x, with_sign_of(y, x))


@implements(maths.atanh)
def atanh(x: Number) -> Number:
    size = abs(x)
    y = 0.5 * _log_of_pair(quotient(ordered_sum(1.0, size), ordered_sum(1.0, -size)))
    y = select(size < 1, y, select(size == 1, type(x)(inf), nan))
    return select(_is_own_series(x), x, with_sign_of(y, x))


@implements(maths.pow_)
def power(x: Number, y: Number) -> Number:
    size = abs(x)
    doublings, m = split_any(size)
    logarithm = _log_pair(doublings, m, fine=True)
    head, tail = product(logarithm, (clamp(y, 2.0**20 / layout(x).epsilon), 0.0))
    n, near_one = exp_pair(clamp(head, reach(x)), select(abs(head) < reach(x), tail, 0))
    result = scale(near_one[0], n)
    if not is_positive_normal(x):
        if not (0 < size < inf):
            result = select((size > 1) == (y > 0), type(x)(inf), 0)
            result = select(y == 0, 1, select((x != x) | (y != y), nan, result))
        whole = maths.rint(y) == y
        result = select(whole & (maths.rint(0.5 * y) != 0.5 * y), with_sign_of(result, x), result)
        result = select(~whole & (x < 0) & (x > -inf), nan, result)
    return select(x == 1, 1, result)
