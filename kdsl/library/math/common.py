"""What the maths functions share."""

from functools import partial

from kdsl.ir import maths
from kdsl.ir.opkind import FLOATS, OpKind, same
from kdsl.ir.ops import fma
from kdsl.ir.types import F32
from kdsl.library.layout import bits_of, from_bits, is_wide, layout, power_of_two
from kdsl.library.math.coefficients import Table
from kdsl.library.registry import Number, expands

# The general forms come after those of `fast` (-1) and `narrow` (-2).
implements = partial(expands, on=is_wide, priority=-3)


def constant(table: Table, like: Number) -> tuple[float, ...]:
    return table[layout(like).type]


def horner(x: Number, coefficients: tuple[float, ...]) -> Number:
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = fma(total, x, coefficient)
    return total


def in_pairs(x: Number, coefficients: tuple[float, ...]) -> Number:
    """As `horner`, in a chain half as long. The last step, which matters most, is the same."""
    square, higher = x * x, coefficients[1:]
    terms = tuple(horner(x, higher[k : k + 2]) for k in tuple(range(0, len(higher), 2)))
    return fma(horner(square, terms), x, coefficients[0])


def polynomial(x: Number, table: Table) -> Number:
    return horner(x, constant(table, x))


def nearest_multiple(x: Number, factor: float) -> tuple[Number, Number]:
    """The whole number nearest to x * factor: as a float, and in the last bits of an integer."""
    shifted = fma(x, factor, layout(x).shifter)
    return shifted - layout(x).shifter, bits_of(shifted)


def add_exponent(x: Number, n: Number) -> Number:
    """x * 2**n if that is normal, where `n` is as `nearest_multiple` gives it in an integer."""
    return from_bits(bits_of(x) + (n << layout(x).fraction), x)


# x * 2**n for a whole float `n`, up to twice the range of exponents. It rounds once, and so both
# forms agree, if half the scaling is exact, as it is for an `x` near 1.
scale = OpKind("scale_moderately", same(2, FLOATS))


@expands(scale, needs=(maths.scale,))
def scale_at_once(x: Number, n: Number) -> Number:
    return maths.scale(x, n)


@expands(scale)
def scale_in_halves(x: Number, n: Number) -> Number:
    half = nearest_multiple(n, 0.5)[0]
    return x * power_of_two(half) * power_of_two(n - half)


def at_most(x: Number, limit: float) -> Number:
    return min(x, limit)


def at_least(x: Number, limit: float) -> Number:
    return max(x, limit)


def clamp(x: Number, limit: float) -> Number:
    """NaN stays."""
    return min(max(x, -limit), limit)


def unit_scale(x: Number) -> Number:
    """A power of two that takes a positive `x` to about 1, or a subnormal some way there."""
    form = layout(x)
    binade = bits_of(min(max(x, form.smallest_normal), 1 / form.smallest_normal))
    return from_bits(2 * form.code(1) - (binade & form.exponent_mask), x)


def real(word: Number) -> Number:
    """The f32 with these bits."""
    return from_bits(word, F32)
