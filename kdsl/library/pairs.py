"""Arithmetic at twice a float's precision, on pairs (head, tail) that stand for their sum.

A pair is normal if its head is its sum, rounded.
"""

from kdsl.ir import maths
from kdsl.ir.maths import residual
from kdsl.ir.ops import fma, select
from kdsl.library.layout import bits_of, from_bits, layout
from kdsl.library.registry import Number

Pair = tuple[Number, Number]


def exact_sum(a: Number, b: Number) -> Pair:
    head = a + b
    b_seen = head - a
    return head, (a - (head - b_seen)) + (b - b_seen)


def ordered_sum(a: Number, b: Number) -> Pair:
    """As `exact_sum`, if `a` is a multiple of the last place of `b`: zero, say, or the larger."""
    head = a + b
    return head, (a - head) + b


def exact_product(a: Number, b: Number) -> Pair:
    head = a * b
    return head, residual(a, b, -head)


def halves(x: Number, nearest: bool = False) -> Pair:
    """Parts so short that their products are exact; in f64, if one factor's head is `nearest`."""
    dropped = (layout(x).fraction + 2) // 2
    head = from_bits((bits_of(x) + (nearest << dropped - 1)) & -(1 << dropped), x)
    return head, x - head


def sum_to_odd(head: Number, tail: Number) -> Number:
    """A normal pair's sum, rounded to odd: rounding it again, two bits shorter, does no harm."""
    bits = bits_of(head)
    toward_zero = bits + ((bits ^ bits_of(tail)) >> layout(head).sign_place)
    return select(abs(tail) > 0, from_bits(toward_zero | 1, head), head)


def product(a: Pair, b: Pair) -> Pair:
    head, tail = exact_product(a[0], b[0])
    return head, fma(a[0], b[1], fma(a[1], b[0], tail))


def quotient(a: Pair, b: Pair) -> Pair:
    """Of normal pairs."""
    inverse = 1 / b[0]
    head = a[0] * inverse
    return head, fma(-head, b[1], residual(-head, b[0], a[0]) + a[1]) * inverse


def root(a: Pair) -> Pair:
    """Of a normal pair."""
    head = maths.sqrt(a[0])
    twice = max(head + head, layout(head).smallest_normal)
    return head, (residual(-head, head, a[0]) + a[1]) / twice
