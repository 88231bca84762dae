"""Integer arithmetic for machines that lack it: division, powers, high products, wide shifts."""

from collections.abc import Callable

from numpy import float32 as f32
from numpy import float64 as f64

from kdsl.frontend.macro import static
from kdsl.ir import bytewise, ops
from kdsl.ir.maths import floor
from kdsl.ir.opkind import OpKind
from kdsl.ir.ops import bitcast, convert, floordiv, mod, mulhi, quotient, select, shl, shr
from kdsl.ir.types import F64, I32, I64, U16, U64, integer, type_of
from kdsl.library.registry import Number, expands

# Adding this to a whole f64 under 2**51 in size leaves it, in two's complement, in the last bits.
_SHIFTER, _SHIFTER_BITS = 1.5 * 2.0**52, 0x4338 << 48


def unsigned(x: Number) -> Number:
    return bitcast(x, to=type_of(x).unsigned)


@static
def _true_value(constant: Number) -> int:
    """In a kernel, `int` would wrap a large u64."""
    return int(constant)


def like(x: Number, model: Number) -> Number:
    """Wrapped into the type of `model`."""
    return convert(x, to=type_of(model))


@expands(bytewise.dot_bytes)
def dot_by_shifts(total: Number, x: Number, y: Number, signed: tuple[bool, bool]) -> Number:
    top = type_of(x).bits - 8
    for up in tuple(range(0, top + 1, 8)):
        a, b = x << up >> top, y << up >> top
        total += (a if signed[0] else a & 0xFF) * (b if signed[1] else b & 0xFF)
    return total


@expands(ops.count_steps)
def count_steps_unsigned(
    low: Number, high: Number, step: Number, inclusive: bool = False
) -> Number:
    later = unsigned(high - low - (not inclusive)) // unsigned(step)
    total = like(min(later, type_of(low).limits[1] - 1), low) + 1
    return select(low <= high if inclusive else low < high, total, 0)


@expands(ops.neg, priority=-1)
def subtract_from_zero(x: Number) -> Number:
    return 0 - x if type_of(x).is_int else NotImplemented


@expands(ops.not_)
def flip_bits(x: Number) -> Number:
    t = type_of(x)
    return x ^ (-1 if t.signed else t.limits[1]) if t.is_int else NotImplemented


@expands(ops.abs_, priority=-1)
def absolute(x: Number) -> Number:
    if not type_of(x).is_int:
        return NotImplemented
    return select(x < 0, -x, x) if type_of(x).signed else x


@expands(shl, shr, needs=(shl, shr))
def shift_by_any_count(x: Number, count: Number, op: OpKind, in_range: bool = False) -> Number:
    if in_range:
        return NotImplemented
    t = type_of(x)
    if op is shr and t.signed:
        return shr(x, like(min(unsigned(count), t.bits - 1), x), in_range=True)
    return select(unsigned(count) < t.bits, op(x, count, in_range=True), 0)


# Products


@expands(ops.mul, needs=(ops.mul,), on=lambda t: t.is_int and t.bits == 8, priority=-1)
def multiply_bytes_by_widening(x: Number, y: Number) -> Number:
    return like(convert(unsigned(x), to=U16) * convert(unsigned(y), to=U16), x)


@expands(mulhi, needs=(ops.mul,))
def mulhi_by_widening(x: Number, y: Number) -> Number:
    t = type_of(x)
    if t.bits == 64:
        return NotImplemented
    wide = integer(2 * t.bits, t.signed)
    return like(convert(x, to=wide) * convert(y, to=wide) >> t.bits, x)


@expands(mulhi)
def mulhi_by_halves(x: Number, y: Number) -> Number:
    t = type_of(x)
    half = t.bits // 2
    low = (1 << half) - 1
    a, b = unsigned(x), unsigned(y)
    first = (a >> half) * (b & low) + ((a & low) * (b & low) >> half)
    second = (a & low) * (b >> half) + (first & low)
    high = like((a >> half) * (b >> half) + (first >> half) + (second >> half), x)
    return high - (x >> t.bits - 1 & y) - (y >> t.bits - 1 & x) if t.signed else high


@expands(ops.power, constant=(1,), priority=1)
def power_by_constant(x: Number, n: Number) -> Number:
    digits = tuple(bin(_true_value(n) % (1 << type_of(x).bits))[2:])
    result = x if n else x & 0 | 1
    for digit in digits[1:]:
        result = result * result * x if digit == "1" else result * result
    return result


@expands(ops.power)
def power_by_squaring(x: Number, n: Number) -> Number:
    result, left = x & 0 | 1, unsigned(n)
    for _ in range(type_of(x).bits):
        result = select(left & 1 != 0, result * x, result)
        x, left = x * x, left >> 1
        if left == 0:
            break
    return result


# Floor division and remainder. Both give 0 for a divisor of 0.


def _over_constant(n: Number, d: int, used_bits: int) -> Number:
    """n // d for an unsigned n below 2**used_bits, by Granlund and Montgomery's multipliers."""
    bits, places = type_of(n).bits, (d - 1).bit_length()
    if d == 1 << places:
        return n >> places
    scale = 1 << bits + places - 1
    if -scale % d <= scale >> used_bits:
        return mulhi(n, scale // d + 1) >> places - 1
    # The multiplier needs one more bit than there is room for, so n is added afterwards.
    high = mulhi(n, 2 * scale // d + 1 - (1 << bits))
    return ((n - high >> 1) + high) >> places - 1


def _floor_by_magnitudes(x: Number, y: Number, divide: Callable[..., Number]) -> Number:
    """x // y from an unsigned division. Where the signs differ it is -1 - (|x| - 1) // |y|."""
    if not type_of(x).signed:
        return divide(x, y)
    flip = select(x == 0, 0, (x ^ y) >> type_of(x).bits - 1)
    return like(divide(unsigned(abs(x) + flip), unsigned(abs(y))), x) ^ flip


@expands(floordiv, mod, constant=(1,), priority=3)
def divide_by_constant(x: Number, y: Number, op: OpKind) -> Number:
    t = type_of(x)
    if not t.is_int:
        return NotImplemented
    d = _true_value(y)
    if d == 0:
        return x & 0
    if d > 0 and d & d - 1 == 0:
        return x & d - 1 if op is mod else x >> d.bit_length() - 1
    if not t.signed:
        q = _over_constant(x, d, t.bits)
    elif d > 0:
        sign = x >> t.bits - 1
        q = like(_over_constant(unsigned(x ^ sign), d, t.bits - 1), x) ^ sign
    else:
        q = like(_over_constant(unsigned(select(x > 0, x - 1, -x)), -d, t.bits), x)
        q = select(x > 0, ~q, q)
    return x - q * d if op is mod else q


def _over_reciprocal(n: Number, d: Number) -> Number:
    """Barrett's estimate, which is short by one at most. The division is the same in each lane."""
    q = mulhi(n, quotient(d | type_of(d).limits[1], max(d, 1)))
    return select(n - q * d >= d, q + 1, q)


@expands(floordiv, mod, needs=(quotient,), uniform=(1,), vector=True, priority=2)
def divide_by_uniform(x: Number, y: Number, op: OpKind) -> Number:
    if not type_of(x).is_int:
        return NotImplemented
    q = _floor_by_magnitudes(x, y, _over_reciprocal)
    return (x - q * y if op is mod else q) & select(y == 0, y, ~(y & 0))


@expands(floordiv, mod, needs=(ops.div,), vector=True, priority=1)
def divide_as_floats(x: Number, y: Number, op: OpKind) -> Number:
    """With digits to spare, a rounded quotient never crosses a whole number."""
    t = type_of(x)
    if not t.is_int:
        return NotImplemented
    if t.bits <= 16:
        q = like(convert(floor(f32(x) / f32(y)), to=I32, in_range=True), x)
    elif t.bits == 32:
        q = like(bitcast(floor(f64(x) / f64(y)) + _SHIFTER, to=I64), x)
    else:
        whole = floor(_small_as_float(x) / _small_as_float(y))
        q = like(bitcast(whole + _SHIFTER, to=I64) - _SHIFTER_BITS, x)
        bias = 1 << 49 if t.signed else 0
        if bitcast(x + bias | y + bias, to=U64) >> 50 != 0:
            q = divide_by_truncating(x, y, floordiv)
    return select(y == 0, 0, x - q * y if op is mod else q)


def _small_as_float(x: Number) -> Number:
    return bitcast(x + _SHIFTER_BITS, to=F64) - _SHIFTER


@expands(floordiv, mod, needs=(quotient,), priority=-1)
def divide_by_truncating(x: Number, y: Number, op: OpKind) -> Number:
    t = type_of(x)
    if not t.is_int:
        return NotImplemented
    # Hardware traps on these divisors, for which the quotient is the product.
    awkward = unsigned(y + 1) <= 1 if t.signed else y == 0
    divisor = select(awkward, 1, y)
    q = quotient(x, divisor)
    r = x - q * divisor
    if t.signed:
        rounded_up = select(r == 0, 0, (r ^ y) >> t.bits - 1)
        q, r = q + rounded_up, r + (y & rounded_up)
    return r if op is mod else select(awkward, x * y, q)


def _long_division(n: Number, d: Number) -> tuple[Number, Number]:
    """Unsigned, a bit at a time. The quotient's bits enter `n` as its own leave."""
    top, r = type_of(n).bits - 1, n & 0
    for _ in range(top + 1):
        r, n = r << 1 | n >> top, n << 1
        fits = r >= d
        r, n = select(fits, r - d, r), select(fits, n | 1, n)
    return n, r


@expands(floordiv, mod, priority=-2)
def divide_by_subtracting(x: Number, y: Number, op: OpKind) -> Number:
    t = type_of(x)
    if not t.is_int:
        return NotImplemented
    whole, left = _long_division(unsigned(abs(x)), unsigned(abs(y)))
    q, r = like(whole, x), like(left, x)
    if t.signed:
        differ, r = x ^ y < 0, select(x < 0, -r, r)
        q = select(differ, select(r == 0, -q, ~q), q)
        r = select(differ & (r != 0), r + y, r)
    return select(y == 0, 0, r if op is mod else q)
