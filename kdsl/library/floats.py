"""Float arithmetic for machines that lack it: narrow formats, fma, division, roots, rounding."""

from math import inf, nan

from numpy import float32 as f32
from numpy import float64 as f64
from numpy import int32 as i32

from kdsl.ir import maths, ops
from kdsl.ir.maths import copysign, frexp, isfinite, ldexp, residual
from kdsl.ir.opkind import OpKind
from kdsl.ir.ops import convert, fma, select
from kdsl.ir.types import BF16, F32, F64, I32, type_of
from kdsl.library.layout import (
    bits_of,
    from_bits,
    is_narrow,
    is_wide,
    lacks_negative_zero,
    layout,
    unsigned_bits_of,
    with_sign_of,
)
from kdsl.library.pairs import Pair, exact_sum, halves, sum_to_odd
from kdsl.library.registry import Number, expands

# Signs and classes


@expands(ops.neg, ops.abs_, copysign, on=lacks_negative_zero)
def sign_in_f32(*xs: Number, op: OpKind) -> Number:
    return type(xs[0])(op(*[f32(x) for x in xs]))


@expands(maths.isnan, maths.isinf, isfinite, on=lacks_negative_zero)
def class_in_f32(x: Number, op: OpKind) -> Number:
    return op(f32(x))


@expands(ops.neg)
def flip_sign(x: Number) -> Number:
    if not type_of(x).is_float:
        return NotImplemented
    return from_bits(unsigned_bits_of(x) ^ (1 << layout(x).sign_place), x)


@expands(ops.abs_)
def clear_sign(x: Number) -> Number:
    if not type_of(x).is_float:
        return NotImplemented
    return from_bits(bits_of(x) & layout(x).magnitude_mask, x)


@expands(copysign)
def copy_sign(x: Number, y: Number) -> Number:
    return with_sign_of(abs(x), y)


@expands(maths.isnan, maths.isinf, isfinite)
def classify(x: Number, op: OpKind) -> Number:
    form = layout(x)
    size = bits_of(x) & form.magnitude_mask
    if op is isfinite:
        return size <= form.largest_code
    if op is maths.isnan:
        return size > form.largest_code + form.has_infinity
    return form.has_infinity and size == form.overflow_code


@expands(ops.min_, ops.max_)
def choose(x: Number, y: Number, op: OpKind) -> Number:
    if not type_of(x).is_float:
        return NotImplemented
    return select(y < x if op is ops.min_ else x < y, y, x)


@expands(select)
def select_bits(condition: Number, x: Number, y: Number) -> Number:
    if not type_of(x).is_float:
        return NotImplemented
    return from_bits(select(condition, bits_of(x), bits_of(y)), x)


# Narrow formats. An f32 has over twice their precision, so these round as if only once.


@expands(maths.sqrt, maths.floor, maths.ceil, maths.trunc, maths.rint)
def narrow_unary(x: Number, op: OpKind) -> Number:
    return type(x)(op(f32(x))) if is_narrow(x) else NotImplemented


@expands(ops.add, ops.sub, ops.mul, ops.div, ops.floordiv, ops.mod, maths.fmod)
def narrow_binary(x: Number, y: Number, op: OpKind) -> Number:
    return type(x)(op(f32(x), f32(y))) if is_narrow(x) else NotImplemented


@expands(*ops.COMPARISONS)
def narrow_comparison(x: Number, y: Number, op: OpKind) -> Number:
    return op(f32(x), f32(y)) if is_narrow(x) else NotImplemented


@expands(ops.reduce)
def narrow_extreme(vector: Number, by: OpKind) -> Number:
    if not (is_narrow(vector) and by in (ops.min_, ops.max_)):
        return NotImplemented
    return convert(ops.reduce(f32(vector), by=by), to=type_of(vector).element)


# Fused multiply-add


@expands(fma)
def narrow_fma(a: Number, b: Number, c: Number) -> Number:
    if not is_narrow(a):
        return NotImplemented
    product = f32(a) * f32(b)  # exact, unless it is bf16's and leaves the range
    total = fma(f32(a), f32(b), f32(c)) if type_of(a) is BF16 else product + f32(c)
    # Only a sum that has landed on a tie can round wrongly, and a tie's last bits are zero.
    if bits_of(total) & (layout(F32).fraction_mask >> layout(a).fraction + 1) == 0:
        total = sum_to_odd(total, exact_sum(product, f32(c))[1])
    return type(a)(total)


@expands(fma)
def fma_in_f64(a: Number, b: Number, c: Number) -> Number:
    if type_of(a) is not F32:
        return NotImplemented
    head, tail = exact_sum(f64(a) * f64(b), f64(c))
    return f32(sum_to_odd(head, tail))


@expands(fma)
def fma_in_parts(a: Number, b: Number, c: Number) -> Number:
    """Boldo and Melquiond's emulation by rounding to odd, scaled to keep every part in range."""
    if layout(a).type is not F64:
        return NotImplemented
    swap = abs(a) < abs(b)
    a, b = select(swap, b, a), select(swap, a, b)
    size = max(abs(a * b), abs(c))
    tiny, huge = size < 2.0**-700, max(size, abs(a)) > 2.0**1000
    factor = select(tiny, 2.0**400, select(huge, 0.25, 1.0))
    inverse = select(tiny, 2.0**-400, select(huge, 4.0, 1.0))
    addend = select(huge & (abs(c) < 2.0**-1000), c, c * factor)  # then only its sign matters
    (a_head, a_tail), (b_head, b_tail) = halves(a * factor, nearest=True), halves(b)
    product = a * factor * b
    low = (a_head * b_head - product) + a_head * b_tail + a_tail * b_head + a_tail * b_tail
    head, tail = exact_sum(addend, product)
    y, error = exact_sum(head, sum_to_odd(*exact_sum(tail, low)))
    # A subnormal result is rounded again, perhaps from a false tie.
    lost = y - y * inverse * factor
    false_tie = (abs(lost) == 2.0 ** (400 - 1075)) & (with_sign_of(error, lost) > 0)
    result = select(false_tie, y + lost, y) * inverse
    # Zeros, infinities and NaNs, where a product that leaves the range must not mislead.
    special = select((c == 0) & (b != 0), a * b, a * b + c)
    special = select(maths.isinf(c) & isfinite(a) & isfinite(b), c, special)
    return select(abs(y) > 0, result, special)


@expands(residual, needs=(fma,))
@expands(residual, holding=F64)
def residual_by_fma(a: Number, b: Number, c: Number) -> Number:
    return fma(a, b, c)


@expands(residual)
def residual_in_parts(a: Number, b: Number, c: Number) -> Number:
    (a_head, a_tail), (b_head, b_tail) = halves(a), halves(b)
    return fma(a_tail, b_tail, fma(a_tail, b_head, fma(a_head, b_tail, fma(a_head, b_head, c))))


# Exponents


@expands(frexp, needs=(maths.exponent, maths.scale), on=is_wide)
def split_by_scaling(x: Number) -> Pair:
    below = maths.exponent(x)
    n = select(abs(below) < inf, below + 1, 0)
    return maths.scale(x, -n), convert(n, to=I32, in_range=True)


@expands(frexp)
def split_exponent(x: Number) -> Pair:
    if is_narrow(x):
        wide, exponent = frexp(f32(x))
        return type(x)(wide), exponent
    form = layout(x)
    tiny = abs(x) < form.smallest_normal
    bits = bits_of(select(tiny, x * 2.0**form.fraction, x))
    field = i32((unsigned_bits_of(from_bits(bits, x)) & form.exponent_mask) >> form.fraction)
    exponent = field - select(tiny, i32(form.bias - 1 + form.fraction), i32(form.bias - 1))
    significand = from_bits(bits & ~form.exponent_mask | form.code(0.5), x)
    ordinary = (x != 0) & isfinite(x)
    return select(ordinary, significand, x), select(ordinary, exponent, 0)


def _times_power(x: Number, n: Number) -> Number:
    form = layout(x)
    return x * from_bits(form.signed(n + form.bias) << form.fraction, x)


@expands(ldexp, needs=(maths.scale,), on=is_wide)
def scale_at_once(x: Number, n: Number) -> Number:
    """An `n` that a float cannot hold is far beyond the range of exponents."""
    return maths.scale(x, type(x)(n))


@expands(ldexp)
def scale_in_steps(x: Number, n: Number) -> Number:
    if is_narrow(x):
        return type(x)(ldexp(f32(x), n))
    form = layout(x)
    left = convert(n, to=I32, saturate=True) if type_of(n) is not I32 else n
    if (left < form.min_exponent) | (left > form.max_exponent):
        # A step down stops short, so that only the last one can round a result that is not zero.
        down = form.min_exponent + form.fraction + 1
        for _ in (1, 2):
            step = select(left < form.min_exponent, i32(down), i32(0))
            step = select(left > form.max_exponent, form.max_exponent, step)
            x, left = _times_power(x, step), left - step
        left = min(max(left, form.min_exponent), form.max_exponent)
    return _times_power(x, left)


@expands(maths.scale)
def scale_by_ldexp(x: Number, n: Number) -> Number:
    return ldexp(x, i32(n))


@expands(maths.exponent, maths.significand)
def part_by_frexp(x: Number, op: OpKind) -> Number:
    m, n = frexp(abs(x))
    if op is maths.significand:
        return select((m == 0) | (m == inf), 1, m + m)
    return select(m == 0, -inf, select(m < 1, type(x)(n - 1), m))


# Whole numbers


@expands(maths.rint, maths.floor, maths.ceil, maths.trunc)
def round_by_adding(x: Number, op: OpKind) -> Number:
    if not is_wide(x):
        return NotImplemented
    whole = 1 / layout(x).epsilon  # every number from here on is
    y = (abs(x) + whole) - whole
    if op is maths.trunc:
        y = select(y > abs(x), y - 1, y)
    elif op is maths.floor:
        y = select(with_sign_of(y, x) > x, with_sign_of(y, x) - 1, y)
    elif op is maths.ceil:
        y = select(with_sign_of(y, x) < x, with_sign_of(y, x) + 1, y)
    return select(abs(x) < whole, copysign(y, x), x)


# Quotients and roots


@expands(ops.div)
def divide_by_newton(a: Number, b: Number) -> Number:
    if type_of(a) is not F32:
        return NotImplemented
    (ma, ea), (mb, eb) = frexp(a), frexp(b)
    inverse = with_sign_of(fma(abs(mb), -32 / 17, 48 / 17), b)
    for _ in (1, 2, 3):
        inverse = fma(inverse, fma(-mb, inverse, 1), inverse)
    q = ma * inverse
    q = fma(residual(-q, mb, ma), inverse, q)
    y = ldexp(q, ea - eb)
    if a == 0 or b == 0 or not (isfinite(a) and isfinite(b)):
        factor = select(b == 0, f32(inf), select(maths.isinf(b), 0, abs(b)))
        y = with_sign_of(abs(a) * factor, with_sign_of(a, b))
    return y


@expands(maths.sqrt)
def root_by_newton(x: Number) -> Number:
    if type_of(x) is not F32:
        return NotImplemented
    m, exponent = frexp(x)
    m = select(exponent & 1 != 0, m + m, m)
    # Halving and negating the bits does about the same to the logarithm.
    inverse = from_bits(3 * layout(x).code(1) // 2 - i32(unsigned_bits_of(m) >> 1), x)
    for _ in (1, 2, 3):
        inverse = fma(0.5 * inverse, fma(-m * inverse, inverse, 1), inverse)
    y = m * inverse
    y = _times_power(fma(residual(-y, y, m), 0.5 * inverse, y), exponent >> 1)
    return select((x > 0) & (x < inf), y, select(x < 0, nan, x + x))


def _scaled_remainder(x: Number, y: Number) -> tuple[Number, Number, Number]:
    """|x| mod |y| and |y|, both over 2**n so that neither can underflow; and n. For |x| >= |y|."""
    form = layout(x)
    chunk = form.fraction - 3  # bits of the quotient at a time
    (rest, top), (divisor, bottom) = frexp(abs(x)), frexp(abs(y))
    left, inverse = top - bottom, 1 / divisor
    for _ in range((2 * form.bias + form.fraction) // chunk + 1):
        rest = _times_power(rest, min(left, chunk))
        rest = residual(form.shifter - fma(rest, inverse, form.shifter), divisor, rest)
        left -= chunk
        if left <= 0:
            break
    return select(rest < 0, rest + divisor, rest), divisor, bottom


@expands(maths.fmod, on=is_wide)
def remainder_in_chunks(x: Number, y: Number) -> Number:
    rest, _, exponent = _scaled_remainder(x, y)
    return select(abs(x) < abs(y), x, copysign(ldexp(rest, exponent), x))


@expands(ops.mod, on=is_wide)
def floored_remainder(x: Number, y: Number) -> Number:
    """The remainder changes sides while it is scaled, where no machine flushes it."""
    rest, divisor, exponent = _scaled_remainder(x, y)
    opposite = (x != 0) & ((x < 0) != (y < 0))
    rest = ldexp(select(opposite & (rest != 0), divisor - rest, rest), exponent)
    return copysign(select(abs(x) < abs(y), x + select(opposite, y, 0), rest), y)


@expands(ops.floordiv, on=is_wide)
def floored_quotient(x: Number, y: Number) -> Number:
    """From the remainder, as in NumPy and Python: 1.0 // 0.1 is 9.0."""
    # Small operands are scaled up, since a machine may flush their remainder.
    boost = 1 / layout(x).epsilon
    factor = select(abs(x) + abs(y) < 1, type(x)(4 * boost), 1)
    rest = maths.fmod(x * factor, y * factor)
    q = (x * factor - rest) / (y * factor)
    q = select((rest != 0) & ((rest < 0) != (y < 0)), q - 1, q)
    whole = maths.floor(q)
    whole = select(q - whole > 0.5, whole + 1, whole)
    # A zero takes its sign from the operands, since `x / y` is NaN where both flush to zero.
    return select(y == 0, x / y, select(q == 0, copysign(q, with_sign_of(x, y)), whole))
