"""What operators, NumPy's functions and `cmath` mean for complex numbers and arrays."""

import cmath
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from kdsl.frontend.arithmetic import select
from kdsl.frontend.arrays import Array, ArrayLike, View, as_array, is_complex, lazy
from kdsl.frontend.functions import as_number, broadcast
from kdsl.frontend.interleaved import Interleaved
from kdsl.frontend.macro import call, common, convert, elementwise, fail, macro, typeof
from kdsl.frontend.promotion import promote
from kdsl.frontend.registry import implement_all, implements
from kdsl.frontend.values import is_number, of_parts, parts_of
from kdsl.ir.types import COMPLEX, FLOAT
from kdsl.library.arrays import complex_maths as formulas
from kdsl.library.registry import Number

Form = Callable[..., object]


def _in_complex(formula: Form, *numbers: Number, strong: bool = False) -> Number:
    t = promote(common(*numbers), COMPLEX)
    return call(formula, *[convert(x, t.strong if strong else t) for x in numbers])


def _by_parts(function: Form, z: Number, *args: object, **keywords: object) -> Number:
    return of_parts(*(call(function, x, *args, **keywords) for x in parts_of(z)))


def _is_nan(z: Number) -> Number:
    return math.isnan(z.real) | math.isnan(z.imag)


def _is_infinite(z: Number) -> Number:
    return math.isinf(z.real) | math.isinf(z.imag)


def _is_finite(z: Number) -> Number:
    return math.isfinite(z.real) & math.isfinite(z.imag)


def _at_most(a: Number, b: Number) -> Number:
    return formulas.less(a, b) | formulas.equal(a, b)


def _sqrt_if_half(z: Number, exponent: Number) -> Number:
    return formulas.sqrt(z) if formulas.is_known(exponent) and exponent == 0.5 else z**exponent


_select = macro()(select)

# Each is a DSL function of numbers of one complex type.
_OPERATORS: dict[tuple[Form, np.ufunc], Form] = {
    (operator.add, np.add): formulas.add,
    (operator.sub, np.subtract): formulas.subtract,
    (operator.mul, np.multiply): formulas.multiply,
    (operator.truediv, np.divide): formulas.divide,
    (operator.pow, np.power): formulas.power,
    (operator.neg, np.negative): formulas.negative,
    (operator.pos, np.positive): lambda z: z,
    (operator.abs, np.absolute): formulas.absolute,
    (operator.eq, np.equal): formulas.equal,
    (operator.ne, np.not_equal): lambda a, b: ~formulas.equal(a, b),
    (operator.lt, np.less): formulas.less,
    (operator.gt, np.greater): lambda a, b: formulas.less(b, a),
    (operator.le, np.less_equal): _at_most,
    (operator.ge, np.greater_equal): lambda a, b: _at_most(b, a),
}
_ORDERINGS = (operator.lt, operator.le, operator.gt, operator.ge)
_ELEMENTARY: dict[str, Form] = {
    name: getattr(formulas, name)
    for name in "exp log sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh".split()
} | {
    "log10": lambda z: formulas.scaled(formulas.log(z), 1 / math.log(10)),
    "isnan": _is_nan,
    "isinf": _is_infinite,
    "isfinite": _is_finite,
}
_UFUNCS: dict[object, Form] = {
    **{ufunc: formula for (_, ufunc), formula in _OPERATORS.items()},
    **{getattr(np, name): formula for name, formula in _ELEMENTARY.items()},
    np.conjugate: formulas.conjugate,
    np.square: lambda z: z * z,
    np.reciprocal: lambda z: 1 / z,
    np.float_power: lambda a, b: np.complex128(a) ** np.complex128(b),
    np.sign: formulas.sign,
    np.exp2: lambda z: formulas.exp(formulas.scaled(z, math.log(2))),
    np.expm1: formulas.expm1,
    np.log2: lambda z: formulas.scaled(formulas.log(z), 1 / math.log(2)),
    np.log1p: formulas.log1p,
    np.maximum: lambda a, b: _select(_is_nan(a) | _at_most(b, a), a, b),
    np.minimum: lambda a, b: _select(_is_nan(a) | _at_most(a, b), a, b),
    np.fmax: lambda a, b: _select(_is_nan(b) | _at_most(b, a), a, b),
    np.fmin: lambda a, b: _select(_is_nan(b) | _at_most(a, b), a, b),
}


def _operator(function: Form, formula: Form, *operands: object) -> object:
    has_array = any(isinstance(x, Array) for x in operands)
    if not has_array and not all(map(is_number, operands)):
        return NotImplemented
    if not has_array and function in _ORDERINGS and all(typeof(x).weak for x in operands):
        fail("Python's complex numbers have no order", "compare their abs(), or their parts")
    if function is operator.pow and isinstance(operands[0], Array):
        formula = _sqrt_if_half
    return broadcast(partial(_in_complex, formula), *operands)


def _ufunc(formula: Form, *operands: object) -> object:
    return broadcast(partial(_in_complex, formula, strong=True), *operands)


def _extreme(beats: Form, *numbers: Number, **keywords: object) -> object:
    if keywords or len(numbers) < 2:
        return NotImplemented
    return reduce(lambda best, x: select(call(beats, x, best), x, best), numbers)


def _each_part(function: Form, z: ArrayLike, *args: object, **keywords: object) -> object:
    return broadcast(lambda number: _by_parts(function, number, *args, **keywords), z)


# What the tracer tries first if an argument is complex. It may give `NotImplemented`.
COMPLEX_FORMS: dict[object, Form] = {
    **{function: partial(_operator, function, each) for (function, _), each in _OPERATORS.items()},
    **{function: partial(_ufunc, formula) for function, formula in _UFUNCS.items()},
    **{f: partial(_each_part, f) for f in (np.rint, np.round, np.around, np.nan_to_num)},
    abs: partial(_operator, operator.abs, formulas.absolute),
    min: partial(_extreme, operator.lt),
    max: partial(_extreme, operator.gt),
    np.real: lambda z: _part(0, z),
}


def _part(which: int, z: ArrayLike) -> ArrayLike:
    """The real or the imaginary part. That of a complex array in memory is a view."""
    z = as_array(z) if isinstance(z, tuple) else z
    if not isinstance(z, Array):
        return parts_of(z)[which]
    if not z.type.is_complex and not which:
        return z
    if isinstance(z, View) and isinstance(pairs := z.buffer, Interleaved):
        offset, *strides = map(pairs.in_floats, (z.offset, *z.strides))
        offset += pairs.gap * which
        return replace(z, buffer=pairs.floats, offset=offset, strides=tuple(strides))
    return elementwise(lambda number: parts_of(number)[which], lazy(z))


@macro()
def make_complex(real: object = 0, imag: object = None) -> Number:
    first = parts_of(convert(as_number(real), COMPLEX))
    if imag is None:
        return of_parts(*first)
    second = parts_of(convert(as_number(imag), COMPLEX))
    return of_parts(
        first[0] - second[1] if is_complex(imag) else first[0],
        first[1] + second[0] if is_complex(real) else second[0],
    )


def _conjugate(z: Array | Number) -> object:
    if isinstance(z, Array) and not is_complex(z):
        return z  # NumPy's method gives the array itself, where its function gives a copy
    if isinstance(z, Array) or not typeof(z).weak:
        return call(np.conjugate, z)
    return call(formulas.conjugate, z) if is_complex(z) else z


def _angle(z: Number, deg: bool = False) -> Number:
    radians = np.arctan2(np.imag(z), np.real(z))
    return radians * (180 / math.pi) if deg else radians


def _cmath(formula: Form, *numbers: object) -> Number:
    """It works in its argument's complex type, as `math` does in a float's."""
    given = [as_number(x) for x in numbers]
    result = _in_complex(
        formula, *[x if typeof(x).part.is_float else convert(x, FLOAT) for x in given]
    )
    return call(bool, result) if is_number(result) and typeof(result).is_bool else result


@implements(cmath.log, folds=False)
def _log(z: Number, base: Number = None) -> Number:
    return _natural_log(z) if base is None else _natural_log(z) / _natural_log(base)


_natural_log = macro()(partial(_cmath, formulas.log))


@implements(cmath.isclose)
def _is_close(a: Number, b: Number, *, rel_tol: Number = 1e-9, abs_tol: Number = 0.0) -> Number:
    a, b = complex(a), complex(b)
    tolerance = max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return a == b or (_is_finite(a) and _is_finite(b) and abs(a - b) <= tolerance)


_CMATH: dict[object, Form] = {
    **{getattr(cmath, name): each for name, each in _ELEMENTARY.items() if name != "log"},
    cmath.phase: formulas.phase,
    cmath.polar: lambda z: (abs(z), formulas.phase(z)),
    cmath.rect: lambda length, angle: formulas.rect(length.real, angle.real),
}
implement_all({function: partial(_cmath, each) for function, each in _CMATH.items()}, folds=False)
implement_all(
    {
        np.ndarray.conj: _conjugate,
        np.ndarray.conjugate: _conjugate,
        np.imag: partial(_part, 1),
        np.ndarray.real.__get__: partial(_part, 0),
        np.ndarray.imag.__get__: partial(_part, 1),
        np.iscomplexobj: lambda x: any(map(is_complex, x if isinstance(x, tuple) else (x,))),
        np.isrealobj: lambda x: not call(np.iscomplexobj, x),
    }
)
implements(np.angle)(_angle)
implements(np.iscomplex)(lambda x: np.imag(x) != 0)
implements(np.isreal)(lambda x: np.imag(x) == 0)
