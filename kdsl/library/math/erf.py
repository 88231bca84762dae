"""The error function and its complement."""

from math import sqrt

from kdsl.ir import maths
from kdsl.ir.ops import fma, select
from kdsl.library.layout import layout, power_of_two, with_sign_of
from kdsl.library.math.coefficients import ERF, ERF_TAIL, ERFC, EXP
from kdsl.library.math.common import constant, implements, in_pairs, polynomial, scale
from kdsl.library.math.exponential import exp_pair, reduce
from kdsl.library.pairs import exact_product, exact_sum, ordered_sum, product, quotient
from kdsl.library.registry import Number


@implements(maths.erf)
def erf(x: Number) -> Number:
    size = min(abs(x), 4.0 if layout(x).bits == 32 else 6.0)  # where it has rounded to 1
    lifted = 16 * size  # lest a machine flush the product of a tiny x
    near = fma(lifted, polynomial(size * size, ERF), lifted) * (1 / 16)
    n, _, r = reduce(fma(-size, size, polynomial(size - 1, ERF_TAIL)))
    power = power_of_two(n)
    far = fma(-power * r, in_pairs(r, (1.0, *constant(EXP, x))), 1 - power)
    return with_sign_of(select(size < 0.91, near, far), x)


@implements(maths.erfc)
def erfc(x: Number) -> Number:
    head, tail = ordered_sum(1.0, -x)
    near = head + fma(-x, polynomial(x * x, ERF), tail)

    form = layout(x)
    size = min(abs(x), sqrt(0.7 * (form.bias + form.fraction)))  # where it has rounded to 0
    t, t_tail = quotient(exact_sum(size, -2.0), exact_sum(size, 2.0))
    scaled = quotient(ordered_sum(1.25, polynomial(t + t_tail, ERFC)), ordered_sum(2 * size, 1.0))
    n, decay = exp_pair(*exact_product(-size, size))
    head, tail = product(decay, scaled)
    far = scale(head + tail, n)
    return select(size < 0.5, near, select(x < 0, 2 - far, far))
