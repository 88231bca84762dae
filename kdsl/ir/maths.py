"""The maths functions of the op table.

Those with one right answer have a NumPy meaning. The rest mean what the library computes for them.
"""

import numpy as np

from kdsl.ir.formats import fused_multiply_add
from kdsl.ir.opkind import (
    FLOATS,
    NONE,
    Attribute,
    Meaning,
    OpKind,
    TypeRule,
    op,
    optional,
    predicate,
    require,
    same,
)
from kdsl.ir.types import I32, Data, Type

PRECISION = optional("precision", str, ("fast",))  # a quicker form, with a larger stated error


def _exactly(
    name: str, numpy: np.ufunc, exact: Meaning, *attributes: Attribute[str | None]
) -> OpKind:
    rule = same(numpy.nin, FLOATS)
    return OpKind(name, rule, lambda _, *xs, **__: numpy(*xs), exact=exact, attributes=attributes)


def _test(numpy: np.ufunc) -> OpKind:
    return OpKind(numpy.__name__, predicate(1, FLOATS), lambda _, x: numpy(x))


def _nearly(name: str, operands: int = 1, exact: Meaning | None = None) -> OpKind:
    """Unless told, its real meaning is mpmath's function of that name."""
    exact = exact or (lambda mp, *xs: getattr(mp, name)(*xs))
    return OpKind(name, same(operands, FLOATS), exact=exact, attributes=(PRECISION,))


def _ldexp_rule(x: Type, n: Type) -> Type:
    require(x.is_float and n.is_int and x.lanes == n.lanes, "takes a float and an integer")
    return x


def _wide_rule(count: int) -> TypeRule:
    def rule(*types: Type) -> Type:
        require(all(t.bits >= 32 for t in types), "takes f32 or f64")
        return same(count, FLOATS)(*types)

    return rule


sqrt = _exactly("sqrt", np.sqrt, lambda mp, x: mp.sqrt(x), PRECISION)
floor = _exactly("floor", np.floor, lambda mp, x: mp.floor(x))
ceil = _exactly("ceil", np.ceil, lambda mp, x: mp.ceil(x))
trunc = _exactly("trunc", np.trunc, lambda mp, x: mp.ceil(x) if x < 0 else mp.floor(x))
rint = _exactly("rint", np.rint, lambda mp, x: mp.nint(x))
copysign = _exactly("copysign", np.copysign, lambda _, x, y: -abs(x) if y < 0 else abs(x))
fmod = _exactly("fmod", np.fmod, lambda mp, x, y: mp.sign(x) * (abs(x) % abs(y)))
isnan, isinf, isfinite = _test(np.isnan), _test(np.isinf), _test(np.isfinite)
ldexp = OpKind("ldexp", _ldexp_rule, alike=NONE, exact=lambda mp, x, n: mp.ldexp(x, int(n)))
frexp = OpKind("frexp", lambda x: (same(1, FLOATS)(x), I32.vector(x.lanes)))
# a * b + c where c nearly cancels the product, so that every bit of the product counts. It is
# `fma`, except on a machine whose multiply-add cuts the product short.
residual = OpKind(
    "residual", same(3, FLOATS), fused_multiply_add, exact=lambda _, a, b, c: a * b + c
)


# A float's parts, as floats. Library code uses these where a machine has them, as AVX-512 does.


@op(_wide_rule(2))
def scale(t: Type, x: Data, n: Data) -> Data:
    """x * 2**n, rounded once. `n` must be whole and finite, or else both must be NaN."""
    return np.ldexp(x, np.clip(n, -9999, 9999).astype(np.int32))


@op(_wide_rule(1))
def exponent(t: Type, x: Data) -> Data:
    """floor(log2(|x|)), of subnormals too: so -inf for a zero, and inf for an infinity."""
    m, n = np.frexp(abs(x))
    return np.where((m > 0) & (m < 1), n - 1, np.log2(m)).astype(t.dtype)[()]


@op(_wide_rule(1))
def significand(t: Type, x: Data) -> Data:
    """|x| / 2**exponent(x), which is from 1 up to 2; and 1 for a zero or an infinity."""
    m = np.frexp(abs(x))[0]
    return np.where((m == 0) | (m == np.inf), 1, m + m).astype(t.dtype)[()]


exp, expm1, log, log10, log1p = map(_nearly, ("exp", "expm1", "log", "log10", "log1p"))
sin, cos, tan, asin, acos, atan = map(_nearly, ("sin", "cos", "tan", "asin", "acos", "atan"))
sinh, cosh, tanh = map(_nearly, ("sinh", "cosh", "tanh"))
asinh, acosh, atanh = map(_nearly, ("asinh", "acosh", "atanh"))
erf, erfc, sigmoid = map(_nearly, ("erf", "erfc", "sigmoid"))
exp2 = _nearly("exp2", exact=lambda mp, x: mp.power(2, x))
log2 = _nearly("log2", exact=lambda mp, x: mp.log(x, 2))
cbrt = _nearly("cbrt", exact=lambda mp, x: mp.sign(x) * mp.cbrt(abs(x)))
rsqrt = _nearly("rsqrt", exact=lambda mp, x: 1 / mp.sqrt(x))
reciprocal = _nearly("reciprocal", exact=lambda _, x: 1 / x)
SMALL_POWERS = range(3, 9)
WHOLE = optional("whole", int, tuple(SMALL_POWERS))  # the exponent, if the source wrote it so
pow_ = _nearly("pow", 2, lambda mp, x, y: mp.power(x, y))
pow_.attributes += (WHOLE,)
atan2, hypot = _nearly("atan2", 2), _nearly("hypot", 2)

# Those whose bits are the library's.
INEXACT = (
    *(exp, exp2, expm1, log, log2, log10, log1p, pow_, rsqrt, cbrt, reciprocal, hypot),
    *(sin, cos, tan, asin, acos, atan, atan2, sinh, cosh, tanh, asinh, acosh, atanh),
    *(erf, erfc, sigmoid),
)
