"""The oracle with a Tensix chip's float arithmetic, as docs/wormhole.md states it.

A lone sum or product is worked out here. A fused one is `sfpu.mad`, whose bits the tests hold to
the vendor's simulator. Folding `x * 1.0` keeps the -0 or denormal that the machine would flush, so
those all count as zero in a result, and a kernel that could tell them apart is `Unspecified`.
"""

from functools import partial

import numpy as np
from cases import TYPES
from plain_python import FLOAT_TYPES, Oracle, Unspecified, _on_words, binary, convert, fused, kind
from rounding import finfo

from kdsl import sfpu

CHIPS = ("wormhole", "blackhole")
_CLOSE = 2.0**-100  # numbers below this can differ by a denormal, and then compare as equal


def _sizes(x):
    return np.abs(np.asarray(x).astype(float))


def _least(x):
    return float(finfo(np.float32 if type(x) is float else kind(x)).smallest_normal)


def flushed(x):
    if isinstance(x, tuple | list):
        return type(x)(map(flushed, x))
    if kind(x) not in FLOAT_TYPES:
        return x
    if type(x) is np.ndarray:
        return np.where(_sizes(x) < _least(x), kind(x)(0), x)
    return type(x)(0) if abs(float(x)) < _least(x) else x


def _has_zero(x):
    return kind(x) in FLOAT_TYPES and (_sizes(x) < _least(x)).any()


def _has_tiny(x):
    if kind(x) not in FLOAT_TYPES:
        return False
    return ((_sizes(x) > 0) & (_sizes(x) < max(_CLOSE, _least(x)))).any()


def _require_not_tiny(*values):
    if any(map(_has_tiny, values)):
        raise Unspecified("a denormal")


def _operand(t, x):
    """A Python float comes as an f32 and not through Dst, so a narrow type's denormal may last."""
    converted = convert(t, x)
    if type(x) is float and _CLOSE < _sizes(converted) < _least(converted):
        raise Unspecified("a denormal")
    return converted


def _mad(chip, a, b, c, t=None):
    t = _on_machine(t or kind(a * b + c))
    a, b, c = (convert(np.float32, flushed(_operand(t, x))) for x in (a, b, c))
    return flushed(convert(t, sfpu.mad(a, b, c, chip)))


def _on_machine(t):
    if t in (float, np.float64):
        raise Unspecified("a Python float's width")
    return t


def _compared(x):
    _require_not_tiny(x := flushed(x))
    return x


class TensixOracle(Oracle):
    zeros_in_doubt = False  # some operation has given a zero, whose sign may be either

    def __init__(self, case, chip):
        self.chip = chip
        super().__init__(case)

    def note(self, *values):
        pass

    def computed(self, function):
        def call(*args, **keywords):
            result = function(*args, **keywords)
            self.zeros_in_doubt |= _has_zero(result)
            return result

        return call

    def routine(self, function, reads_bits=False):
        """One that is IEEE's, but for the smallest numbers."""

        def call(*args, **keywords):
            if not reads_bits:
                _require_not_tiny(*args)
            elif self.zeros_in_doubt and any(map(_has_zero, args)):
                raise Unspecified("the sign of a zero")
            result = function(*args, **keywords)
            _require_not_tiny(result * (not reads_bits) if kind(result) in FLOAT_TYPES else 0)
            return result

        return self.computed(call)

    def binary(self, name, a, b):
        plain = binary(name, a, b)
        if (t := kind(plain)) not in FLOAT_TYPES:
            return plain
        a, b = (_operand(_on_machine(t), x) for x in (a, b))
        if name in ("Add", "Sub", "Mult", "Pow"):
            return flushed(binary(name, flushed(a), flushed(b)))
        _require_not_tiny(a, b, plain)
        if self.zeros_in_doubt and _has_zero(b):
            raise Unspecified("the sign of a zero")
        return plain

    def helpers(self):
        names = super().helpers()
        for name in (*TYPES, "int", "round", "min", "max", "cast"):
            names[name] = self.routine(names[name])
        names["bitcast"] = self.routine(names["bitcast"], reads_bits=True)
        for name in ("mad", "lut", "lut_sign", "lut2", "lut2_sign"):
            setattr(
                names["sfpu"],
                name,
                partial(_on_words, partial(getattr(sfpu, name), chip=self.chip)),
            )
        for module in ("np", "math", "sfpu"):
            functions = vars(names[module])
            for name in filter(self.case.text.__contains__, functions):
                if f"{module}.{name}(" in self.case.text:
                    reads_bits = module == "sfpu" or name == "copysign"
                    functions[name] = self.routine(functions[name], reads_bits)
        return names | {
            "_binary": self.computed(self.binary),
            "_fused": self.computed(
                partial(fused, fma=partial(_mad, self.chip), binary=self.binary)
            ),
            "fma": self.computed(partial(_mad, self.chip)),
            "_compared": _compared,
        }
