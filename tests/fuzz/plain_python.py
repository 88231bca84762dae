"""The oracle: CPython runs a case on NumPy scalars, with kdsl's stated exceptions patched in.

Control flow, indexing and arithmetic are Python's and NumPy's own. Operators and stores go through
the helpers below, which add fusion, wrapping and saturation. Nothing here uses kdsl's arithmetic,
but `kdsl.sfpu`, whose functions work outside a kernel.
"""

import ast
import math
import operator
import re
from enum import IntEnum
from fractions import Fraction
from functools import partial
from types import SimpleNamespace

import numpy as np
from cases import FLOATS, INTEGERS, TYPES
from rounding import cast, finfo, rounded

from kdsl import sfpu

FLOAT_TYPES = {float, *(TYPES[name] for name in FLOATS)}
OPERATORS = {
    "Add": operator.add, "Sub": operator.sub, "Mult": operator.mul, "Div": operator.truediv,
    "FloorDiv": operator.floordiv, "Mod": operator.mod, "Pow": operator.pow,
    "LShift": operator.lshift, "RShift": operator.rshift, "MatMult": operator.matmul,
    "BitAnd": operator.and_, "BitOr": operator.or_, "BitXor": operator.xor,
}  # fmt: skip
_LIMITS = {t: (np.iinfo(t).min, np.iinfo(t).max) for t in map(TYPES.get, INTEGERS)}
_LIMITS[int] = _LIMITS[np.int64]
_MOST_TRIPS = 50_000


class Undecided(Exception):
    """Plain Python has no answer to compare with: the reference interpreter gives it instead."""


class Unspecified(Exception):
    """The answer depends on something that nothing promises, which the message names."""


def kind(x):
    return x.dtype.type if type(x) is np.ndarray else type(x)


def convert(t, x):
    """Floats saturate into integers, and NaN gives 0. Integers wrap."""
    if type(x) is t is not int:
        return x
    if type(x) is np.ndarray:
        return np.array([convert(t, each) for each in x.flat], t).reshape(x.shape)
    if t is np.bool_:
        return t(x != 0)
    if t not in _LIMITS:
        if type(x) in _LIMITS and abs(int(x)) > 1 << 24:
            return rounded(t, Fraction(int(x)))
        return t(float(x))
    low, high = _LIMITS[t]
    if type(x) in FLOAT_TYPES:
        return t(0 if x != x else int(min(max(float(x), low), high)))
    return t((int(x) - low) % (high - low + 1) + low)


def binary(name, a, b):
    if name == "Pow" and type(a) in FLOAT_TYPES and type(b) is int and b == 2:
        return a * a  # as the manual has it; NumPy's scalars call `pow`, which may round a tie up
    function, ta, tb = OPERATORS[name], kind(a), kind(b)
    if ta in (int, float) and tb in (int, float):
        if name == "Div" and ta is tb is int and b:
            return a / b
        t = np.int64 if ta is tb is int else np.float64
        return function(convert(t, a), convert(t, b)).item()
    if name == "MatMult" and ta in FLOAT_TYPES:
        raise Undecided
    if name == "Pow" and ta in _LIMITS and tb is int and b < 0:
        b = -1 if np.issubdtype(ta, np.signedinteger) else b  # the true sign decides
    elif name == "Pow" and ta in _LIMITS and tb is int and convert(ta, b) < 0:
        unsigned = np.dtype(f"u{np.dtype(ta).itemsize}").type  # it wraps, but stays positive
        return convert(ta, convert(unsigned, a) ** convert(unsigned, b))
    if name != "Div":
        a = convert(tb, a) if ta is int and tb in _LIMITS else a
        b = convert(ta, b) if tb is int and ta in _LIMITS else b
    return function(a, b)


def fma(a, b, c, t=None):
    t = t or kind(a * b + c)
    if np.ndarray in (type(a), type(b), type(c)):
        each = np.broadcast(*(convert(t, x) for x in (a, b, c)))
        return np.array([fma(*xs, t) for xs in each], t).reshape(each.shape)
    a, b, c = (float(convert(t, x)) for x in (a, b, c))
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return t(a * b + c)
    return rounded(t, Fraction(a) * Fraction(b) + Fraction(c)) if math.isfinite(c) else t(c)


def factors(a, b):
    """Their values now, since what comes next may write to them."""
    return tuple(x.copy() if type(x) is np.ndarray else x for x in (a, b))


def fused(name, product_first, left, right, fma=fma, binary=binary):
    """`x*y + z` or `x + y*z`, and likewise with `-`."""
    (a, b), c = (left, right) if product_first else (right, left)
    product = binary("Mult", a, b)
    plain = binary(name, *((product, c) if product_first else (c, product)))
    t = kind(plain)
    if t not in FLOAT_TYPES or t is not kind(product):
        return plain
    a, b, c = (convert(t, each) for each in (a, b, c))
    if name == "Sub":
        a, c = (a, -c) if product_first else (-a, c)
    return fma(a, b, c, t)


def store(value, array, index):
    if type(index) is np.uint64 and index >= 1 << 63:
        raise IndexError  # where NumPy says that it overflows
    array[index] = convert((array.base if type(array) is np.flatiter else array).dtype.type, value)


def updated(old, new):
    """`old += ...` on a name changes an array in place."""
    if type(old) is not np.ndarray:
        return new
    old[...] = new
    return old


def assigned(name, value):
    """A variable has one type. Where it starts as a Python number, its name ends with that type."""
    return convert(TYPES[name.rpartition("_")[2]], value)


def _extreme(choose, a, b, *more):
    if more:
        return _extreme(choose, _extreme(choose, a, b), *more)
    t = kind(binary("Add", a, b))
    return convert(t, choose(convert(t, a), convert(t, b)) if t in FLOAT_TYPES else choose(a, b))


def _count_bits(count, x):
    width = np.dtype(type(x)).itemsize * 8
    return type(x)(count(format(int(x) % (1 << width), f"0{width}b")))


def _bitcast(x, t):
    if x != x:
        raise Unspecified("a NaN's bits")
    return np.array(x).view(t)[()]


def _copysign(x, y):
    if y != y:
        raise Unspecified("a NaN's bits")
    return np.copysign(x, y)


def _on_words(function, *args):
    if any(x != x for x in args):
        raise Unspecified("a NaN's bits")
    return function(*args)


def _range(*bounds):
    """Its ends have their true values, and its variable is a Python integer of 64 bits."""
    steps = range(*bounds)
    if steps and max(steps.start, steps.stop) >= 1 << 63:
        raise Undecided  # the manual lets such a range raise, unless it is endless
    return steps


def _undecided(*_):
    raise Undecided


def _total(function, x, *others, **keywords):
    if kind(x) in FLOAT_TYPES:
        raise Undecided
    return function(x, *others, **keywords)


def _whole(function, x):
    return convert(int, function(x))


_MATH = {"floor": partial(_whole, np.floor), "ceil": partial(_whole, np.ceil), "isnan": math.isnan}
_SFPU = {name: partial(_on_words, getattr(sfpu, name)) for name in sfpu.__all__}
_NUMPY = vars(np) | {"copysign": _copysign}
_NUMPY |= {name: partial(_total, getattr(np, name)) for name in ("sum", "dot")}
_NUMPY |= dict.fromkeys(("exp", "log", "sin", "tanh"), _undecided)
_HELPERS = {
    **{name: partial(convert, t) for name, t in (TYPES | {"int": int}).items()},
    **{f"_{f.__name__}": f for f in (binary, factors, fused, store, updated, assigned)},
    "_wrapped": lambda x: convert(int, x) if type(x) is int else x,
    "_compared": lambda x: x,
    "_index": np.s_,
    "range": _range,
    "cast": lambda x, to, *how, **more: cast(x, type(to(0)), *how, **more),
    "round": partial(_whole, np.rint),
    "abs": lambda x: convert(int, abs(x)) if type(x) is int else abs(x),
    "min": partial(_extreme, min),
    "max": partial(_extreme, max),
    "fma": fma,
    "popcount": partial(_count_bits, lambda digits: digits.count("1")),
    "clz": partial(_count_bits, lambda digits: len(digits) - len(digits.lstrip("0"))),
    "ctz": partial(_count_bits, lambda digits: len(digits) - len(digits.rstrip("0"))),
    "bitcast": lambda x, to: _bitcast(x, type(to(0))),
    "bounded": lambda condition, trips: condition,
}


def _call(name, *args):
    nodes = [x if isinstance(x, ast.AST) else ast.Constant(x) for x in args]
    return ast.Call(ast.Name(name, ast.Load()), nodes, [])


def _is_product(node):
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)


def _is_whole_literal(node):
    return bool(re.fullmatch(r"-?\d+|int\(-?\d+\)", ast.unparse(node)))


class _Patch(ast.NodeTransformer):
    def __init__(self, fuse):
        self.fuse = fuse

    def visit_BinOp(self, node):
        name, left, right = type(node.op).__name__, node.left, node.right
        if name in ("Add", "Sub", "Mult") and _is_whole_literal(left) and _is_whole_literal(right):
            return node  # Python works it out, at any size
        if self.fuse and name in ("Add", "Sub") and _is_product(left) != _is_product(right):
            first = _is_product(left)
            return _call("_fused", name, first, self.term(left), self.term(right))
        return _call("_binary", name, self.visit(left), self.visit(right))

    def term(self, node):
        if _is_product(node):
            return _call("_factors", self.visit(node.left), self.visit(node.right))
        return self.visit(node)

    def visit_Compare(self, node):
        operands = (_call("_compared", self.visit(x)) for x in (node.left, *node.comparators))
        node.left, *node.comparators = operands
        return node

    def visit_For(self, node):
        self.generic_visit(node).body.insert(0, ast.Expr(_call("_count_trip")))
        return node

    visit_While = visit_For

    def visit_UnaryOp(self, node):
        if isinstance(node.operand, ast.Constant):
            return node
        return _call("_wrapped", self.generic_visit(node))

    def visit_AugAssign(self, node):
        old = ast.parse(ast.unparse(node.target), mode="eval").body
        new = ast.BinOp(old, node.op, node.value)
        new = _call("_updated", old, new) if isinstance(old, ast.Name) else new
        return self.visit(ast.Assign([node.target], new))

    def visit_Assign(self, node):
        if len(node.targets) > 1 and any(isinstance(x, ast.Subscript) for x in node.targets):
            held = ast.Assign([ast.Name("_held", ast.Store())], self.visit(node.value))
            each = (ast.Assign([x], ast.Name("_held", ast.Load())) for x in node.targets)
            return [held, *map(self.visit_Assign, each)]
        target, value = self.generic_visit(node).targets[0], node.value
        if isinstance(target, ast.Subscript):
            index = ast.Subscript(ast.Name("_index", ast.Load()), target.slice, ast.Load())
            return ast.Expr(_call("_store", value, target.value, index))
        if isinstance(target, ast.Name) and target.id.rpartition("_")[2] in TYPES:
            node.value = _call("_assigned", target.id, value)
        return node


def _broadcast(function, *args):
    arrays = np.broadcast_arrays(*(x for x in args if isinstance(x, np.ndarray)))
    if not arrays or not arrays[0].size:
        raise Undecided  # no call shows the result's type
    results = []
    for index in np.ndindex(arrays[0].shape):
        elements = (array[index] for array in arrays)
        results.append(function(*(next(elements) if type(x) is np.ndarray else x for x in args)))
    return np.array(results).reshape(arrays[0].shape)


class Floats(IntEnum):
    """The hardest kind of float that a run meets, for a machine that is not quite IEEE."""

    WHOLE = 0  # small whole numbers, without -0.0
    ANY_NORMAL = 1
    SUBNORMAL = 2

    @classmethod
    def of(cls, x):
        if kind(x) not in FLOAT_TYPES:
            return cls.WHOLE
        # A Python float may be about to become an f32.
        least = float(finfo(np.float32 if type(x) is float else kind(x)).smallest_normal)
        numbers = x.astype(float).ravel().tolist() if type(x) is np.ndarray else [float(x)]
        if any(0 < abs(y) <= least for y in numbers):
            return cls.SUBNORMAL
        whole = (abs(y) <= 256 and y.is_integer() and repr(y) != "-0.0" for y in numbers)
        return cls.WHOLE if all(whole) else cls.ANY_NORMAL


class Oracle:
    """Says what a case's kernel should do, and notes what floats it meets."""

    def __init__(self, case):
        self.case, self.floats, self.trips = case, Floats.WHOLE, 0

    def count_trip(self):
        self.trips += 1
        if self.trips > _MOST_TRIPS:
            raise Unspecified("a loop with no end")

    def note(self, *values):
        if self.floats < Floats.SUBNORMAL:
            self.floats = max(self.floats, *map(Floats.of, values))

    def watched(self, helper):
        def call(*args, **keywords):
            result = helper(*args, **keywords)
            self.note(result)
            return result

        return call

    def helpers(self):
        modules = {"np": _NUMPY, "math": _MATH, "sfpu": _SFPU}
        names = _HELPERS | {name: SimpleNamespace(**x) for name, x in modules.items()}
        computing = ("_binary", "_fused", "_wrapped", "fma", "cast", "bitcast", *FLOATS)
        names |= {x: self.watched(names[x]) for x in computing}
        return names | {"_count_trip": self.count_trip}

    def __call__(self, *args):
        case = self.case
        if case.as_written:
            return case.function(*args)
        if case.options.get("reorder") and any(name in case.text for name in (*FLOATS, "float")):
            raise Undecided
        tree = ast.parse(case.text)
        tree.body = [x for x in tree.body if getattr(x, "name", "arguments") != "arguments"]
        tree = ast.fix_missing_locations(_Patch(case.options.get("fuse", True)).visit(tree))
        names = self.helpers()
        exec(compile(tree, "<oracle>", "exec"), names)
        self.note(0, *args)
        result = _broadcast(names["kernel"], *args) if case.elementwise else names["kernel"](*args)
        self.note(result, *args)
        return result
