"""The op table: arithmetic, lanes, memory, faults and control. Maths functions are in `maths`."""

import operator
import time
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from kdsl.ir import formats
from kdsl.ir.errors import Fault
from kdsl.ir.memory import Memory
from kdsl.ir.nodes import Value
from kdsl.ir.opkind import (
    ANY,
    BITS,
    FLOATS,
    INTS,
    NONE,
    NUMBERS,
    Attribute,
    Effect,
    Meaning,
    OpKind,
    Properties,
    TypeRule,
    flag,
    op,
    optional,
    predicate,
    require,
    required,
    same,
)
from kdsl.ir.types import BOOL, INT, Buffer, Data, Type, type_of


def _like(name: str, rule: TypeRule, numpy: Meaning, **properties: Unpack[Properties]) -> OpKind:
    """An op that means what a NumPy operator does. Real arithmetic spells it the same way."""
    properties.setdefault("exact", lambda _, *operands: numpy(*operands))
    return OpKind(name, rule, lambda _, *operands, **__: numpy(*operands), **properties)


# Attributes that ops of several groups take.

TO = required("to", Type)  # the result's element type
BY = required("by", OpKind)  # the op that combines two values
LANES = Attribute("lanes", int, 1)  # of the result
_MAYBE_TO = Attribute("to", Type, INT)

# Arithmetic. Integers wrap, x // 0 and x % 0 are 0, and floats round once, to their own type.

add = _like("add", same(2, NUMBERS), operator.add, commutes=True)
sub = _like("sub", same(2, NUMBERS), operator.sub)
mul = _like("mul", same(2, NUMBERS), operator.mul, commutes=True)
div = _like("div", same(2, FLOATS), operator.truediv)
floordiv = _like(
    "floordiv", same(2, NUMBERS), np.floor_divide, exact=lambda mp, x, y: mp.floor(x / y)
)
mod = _like("mod", same(2, NUMBERS), np.mod, exact=lambda _, x, y: x % y)
neg = _like("neg", same(1, NUMBERS), np.negative, exact=lambda _, x: -x)
abs_ = _like("abs", same(1, NUMBERS), abs)
and_ = _like("and", same(2, BITS), operator.and_, commutes=True)
or_ = _like("or", same(2, BITS), operator.or_, commutes=True)
xor = _like("xor", same(2, BITS), operator.xor, commutes=True)
not_ = _like("not", same(1, BITS), operator.invert)
# A count outside [0, width) shifts everything out; `shr` is arithmetic for signed types.
IN_RANGE = flag("in_range")  # no count, or float made an integer, that matters is outside
shl = _like("shl", same(2, INTS), operator.lshift, attributes=(IN_RANGE,))
shr = _like("shr", same(2, INTS), operator.rshift, attributes=(IN_RANGE,))
eq = _like("eq", predicate(2, ANY), operator.eq, commutes=True)
ne = _like("ne", predicate(2, ANY), operator.ne, commutes=True)
lt = _like("lt", predicate(2, ANY), operator.lt)
le = _like("le", predicate(2, ANY), operator.le)
COMPARISONS = (eq, ne, lt, le)


def _select_rule(condition: Type, x: Type, y: Type) -> Type:
    require(x == y, f"chooses between values of one type, not {x} and {y}")
    require(condition is BOOL.vector(x.lanes), f"needs a bool, not {condition}")
    return x


@op(_select_rule, alike=slice(1, None))
def select(t: Type, condition: Data, x: Data | Memory, y: Data | Memory) -> Data | Memory:
    if isinstance(x, Memory) or isinstance(y, Memory):
        return x if condition else y
    return np.where(condition, x, y)[()]


@op(same(3, FLOATS), commutes=True, exact=lambda _, a, b, c: a * b + c)
def fma(t: Type, a: Data, b: Data, c: Data) -> Data:
    """a * b + c, rounded once."""
    return formats.fused_multiply_add(t, a, b, c)


@op(
    same(2, ANY),
    exact=lambda _, x, y: min(x, y),
    define=lambda b, x, y: [b(select, b(lt, y, x), y, x)],
)
def min_(t: Type, x: Data, y: Data) -> Data:
    """As Python's: `x`, unless `y` beats it."""
    return np.where(y < x, y, x)[()]


@op(
    same(2, ANY),
    exact=lambda _, x, y: max(x, y),
    define=lambda b, x, y: [b(select, b(lt, x, y), y, x)],
)
def max_(t: Type, x: Data, y: Data) -> Data:
    return np.where(y > x, y, x)[()]


@op(same(2, INTS), effect=Effect.PARTIAL)
def quotient(t: Type, x: Data, y: Data) -> Data:
    """Truncating division, as hardware has it: never by zero, nor of the minimum by -1."""
    return np.floor_divide(x - np.fmod(x, y), y)


@op(same(2, INTS))
def power(t: Type, x: Data, n: Data) -> Data:
    """An integer power, wrapping. The exponent's bits count as unsigned."""
    result = np.power(x.astype(np.uint64), n.view(t.unsigned.dtype).astype(np.uint64))
    return result.astype(t.dtype)


@op(same(2, INTS), commutes=True)
def mulhi(t: Type, x: Data, y: Data) -> Data:
    """The high half of the full product."""
    high = np.asarray(x).astype(object) * np.asarray(y).astype(object) >> t.bits
    return np.asarray(high, t.dtype)[()]


INCLUSIVE = flag("inclusive")


@op(same(3, ("int",)), attributes=(INCLUSIVE,))
def count_steps(t: Type, low: Data, high: Data, step: Data, inclusive: bool = False) -> Data:
    """How many of `low`, `low + step`, ... lie below `high`, or at it if `inclusive`.

    Nothing wraps: the step's bits count as unsigned, and the count stops at the type's limit.
    """

    def one(low: int, high: int, step: int) -> int:
        later = (high - low - (not inclusive)) // step if step else 0
        return min(later + 1, t.limits[1]) if low < high + inclusive else 0

    counts = np.frompyfunc(one, 3, 1)(low, high, step.view(t.unsigned.dtype))
    return np.asarray(counts, t.dtype)[()]


@op(same(1, INTS))
def popcount(t: Type, x: Data) -> Data:
    return np.bitwise_count(x.view(t.unsigned.dtype)).astype(t.dtype)


NONZERO = flag("nonzero")  # the result for zero does not matter


@op(same(1, INTS), attributes=(NONZERO,))
def ctz(t: Type, x: Data, nonzero: bool = False) -> Data:
    """Trailing zero bits; the width for zero."""
    return popcount(~x & (x - 1))


@op(same(1, INTS), attributes=(NONZERO,))
def clz(t: Type, x: Data, nonzero: bool = False) -> Data:
    """Leading zero bits; the width for zero."""
    smeared = x.view(t.unsigned.dtype)
    for step in (1, 2, 4, 8, 16, 32):
        smeared = smeared | smeared >> step
    return np.bitwise_count(~smeared).astype(t.dtype)


ROUNDING = optional("rounding", str, formats.ROUNDINGS)  # if not the usual one for the types
SATURATE = flag("saturate")


@op(
    lambda x, *random, to, **_: to.vector(x.lanes),
    alike=NONE,
    exact=lambda _, x, *random: x,
    attributes=(TO, ROUNDING, SATURATE, IN_RANGE),
)
def convert(t: Type, x: Data, random: Data | None = None, *, to: Type, **how: Any) -> Data:
    """The value of `x` as element type `to`; `how` holds `rounding` and `saturate`.

    Integers wrap. A float becomes an integer by saturating, toward zero unless told otherwise.
    """
    if to.is_int and type_of(x).is_float:
        how = {"rounding": "toward_zero"} | how
    return formats.convert(x, to, random=random, **how)


def _bitcast_rule(x: Type, to: Type) -> Type:
    require(x.bits == to.bits and not to.is_bool, f"needs types of one size, not {x} and {to}")
    return to.vector(x.lanes)


@op(_bitcast_rule, alike=NONE, attributes=(TO,))
def bitcast(t: Type, x: Data, to: Type) -> Data:
    return x.view(to.dtype)


TABLE = required("table", tuple)


@op(
    lambda index, table, to=None: (to or index).vector(index.lanes),
    alike=NONE,
    attributes=(TABLE, _MAYBE_TO),
)
def lookup(t: Type, index: Data, table: tuple[float, ...], to: Type | None = None) -> Data:
    """`table[index]`, for a short constant table; any value if the index is outside."""
    return np.array(table, t.dtype)[index % len(table)]


# Lanes. A constant vector, such as the lane numbers, is a `Const`.


def _across(rule: TypeRule, **properties: Unpack[Properties]) -> Callable[[Meaning], OpKind]:
    """As `op`, for one that does not work lane by lane."""
    properties["lanewise"], properties["alike"] = False, NONE
    return op(rule, **properties)


@_across(lambda x, lanes: x.vector(lanes), attributes=(LANES,))
def splat(t: Type, x: Data, lanes: int) -> Data:
    return np.full(lanes, x, t.dtype)


@_across(lambda vector, lane: vector.element)
def extract(t: Type, vector: Data, lane: Data) -> Data:
    """One lane; its number wraps."""
    return vector[int(lane) % len(vector)]


PATTERN = required("pattern", tuple)


@op(lambda vector, *_, pattern: vector.vector(len(pattern)), lanewise=False, attributes=(PATTERN,))
def shuffle(t: Type, *vectors: Data, pattern: tuple[int, ...]) -> Data:
    """Lanes of one vector, or of two of a type laid end to end, picked by number."""
    return np.concatenate(vectors)[list(pattern)]


@_across(lambda vector, lanes: vector.vector(lanes.lanes))
def permute(t: Type, vector: Data, lanes: Data) -> Data:
    """As `shuffle`, with lane numbers known only at run time; they wrap."""
    return vector[lanes.astype(np.int64) % len(vector)]


@_across(lambda vector, to: to.vector(vector.lanes * vector.bits // to.bits), attributes=(TO,))
def reinterpret(t: Type, vector: Data, to: Type) -> Data:
    """The same little-endian bytes as lanes of another width."""
    return np.ascontiguousarray(vector).view(to.dtype)


@_across(lambda vector, by: vector.element, attributes=(BY,))
def reduce(t: Type, vector: Data, by: OpKind) -> Data:
    """Combine the lower half of the lanes with the upper, until one lane is left."""
    while (half := len(vector) // 2) > 0:
        vector = np.append(by(vector[:half], vector[half : 2 * half]), vector[2 * half :])
    return vector[0]


def _fold_lane_by_lane(
    b: Callable[..., Value], total: Value, *vectors: Value, by: OpKind
) -> list[Value]:
    for lane in range(vectors[0].type.lanes):
        total = b(by, *(b(extract, vector, lane) for vector in vectors), total)
    return [total]


@_across(lambda total, *vectors, by: total, define=_fold_lane_by_lane, attributes=(BY,))
def accumulate(t: Type, total: Data, *vectors: Data, by: OpKind) -> Data:
    """`total = by(*lanes, total)` for each lane in order, where `by` is add, mul or fma."""
    for lanes in zip(*vectors, strict=True):
        total = by(*lanes, total)
    return total


@_across(lambda mask, to=INT: to, attributes=(_MAYBE_TO,))
def count(t: Type, mask: Data, to: Type = INT) -> Data:
    """How many lanes are set."""
    return t.dtype.type(np.count_nonzero(mask))


# Memory. An offset may have any integer type. A vector access has either a scalar offset, with
# `lanes` elements `stride` offsets apart, or a vector of offsets. Lanes that the mask leaves out
# touch nothing, and load as zero. Where stores collide, the highest lane wins.

STRIDE = Attribute("stride", int, 1)
# The load stays inside its array on any path within the nearest `GUARD`, or else the function.
SAFE = flag("safe")
SPECULATED = flag("speculated")  # it was moved out of a branch, so the source may not make it
# Its vector of offsets are all from 0 and below this, so a small table may be read whole.
BELOW = optional("below", int)
# It reads this field of records `stride` long, all of whose other fields may be read too.
FIELD = optional("field", int)
PARTIAL = flag("partial")  # the access is to the slot of a reordered reduction's partial total


def _access_lanes(buffer: Buffer, offset: Type, mask: Type | None, lanes: int) -> int:
    require(isinstance(buffer, Buffer) and offset.is_int, "takes a buffer and an integer offset")
    lanes = max(lanes, offset.lanes)
    require(mask in (None, BOOL.vector(lanes)), f"has {lanes} lanes, but a mask of type {mask}")
    return lanes


def _load_rule(
    buffer: Buffer, offset: Type, mask: Type | None = None, lanes: int = 1, **_: object
) -> Type:
    return buffer.element.vector(_access_lanes(buffer, offset, mask, lanes))


def _store_rule(
    buffer: Buffer, offset: Type, x: Type, mask: Type | None = None, **_: object
) -> tuple[()]:
    wanted = buffer.element.vector(_access_lanes(buffer, offset, mask, x.lanes))
    require(x is wanted, f"stores {wanted}, not {x}")
    return ()


def _offsets(offset: Data, lanes: int, stride: int) -> Data:
    return offset.astype(np.int64) if offset.ndim else int(offset) + stride * np.arange(lanes)


@_across(
    _load_rule,
    effect=Effect.READS,
    attributes=(LANES, STRIDE, SAFE, SPECULATED, BELOW, FIELD, PARTIAL),
    mask_operand=2,
)
def load(
    t: Type, memory: Memory, offset: Data, mask: Data | bool = True, stride: int = 1, **_: object
) -> Data:
    if t.lanes == 1:
        return memory[int(offset)] if mask else t.dtype.type(0)
    values, active = np.zeros(t.lanes, t.dtype), np.broadcast_to(mask, t.lanes)
    values[active] = memory[_offsets(offset, t.lanes, stride)[active]]
    return values


@_across(_store_rule, effect=Effect.WRITES, attributes=(STRIDE, PARTIAL), mask_operand=3)
def store(
    t: object,
    memory: Memory,
    offset: Data,
    x: Data,
    mask: Data | bool = True,
    stride: int = 1,
    **_: object,
) -> None:
    if x.ndim:
        active = np.broadcast_to(mask, len(x))
        memory[_offsets(offset, len(x), stride)[active]] = x[active]
    elif mask:
        memory[int(offset)] = x


@_across(_store_rule, effect=Effect.WRITES, mask_operand=3)
def compress_store(t: object, memory: Memory, offset: Data, x: Data, mask: Data) -> None:
    """Store the active lanes side by side, and nothing after them."""
    memory[int(offset) + np.arange(np.count_nonzero(mask))] = x[mask]


ELEMENT = required("element", Type)
DATA = required("data", np.ndarray)
AXIS = required("axis", int)
NARROW = flag("narrow")  # a hint, on which no result rests, that it is at most `NARROW_ROW`
NARROW_ROW = 64


@_across(lambda size, element: Buffer(element), effect=Effect.FAULTS, attributes=(ELEMENT,))
def alloc(t: Buffer, size: Data, element: Type) -> Memory:
    """New memory for `size` elements, of any content."""
    return Memory(np.zeros(int(size), element.dtype))


@_across(lambda data: Buffer(type_of(data)), attributes=(DATA,))
def table(t: Buffer, data: np.ndarray) -> Memory:
    """Constant memory, from a contiguous array."""
    return Memory(data)


@_across(lambda buffer, **_: INT, attributes=(AXIS, NARROW))
def extent(t: Type, memory: Memory, axis: int, **_: object) -> np.int64:
    """Of an array parameter."""
    return np.int64(memory.array.shape[axis])


@_across(lambda buffer, axis: INT, attributes=(AXIS,))
def stride(t: Type, memory: Memory, axis: int) -> np.int64:
    """Of an array parameter, in offsets."""
    return np.int64(memory.array.strides[axis] // memory.unit)


@_across(lambda a, b: BOOL, commutes=True)
def overlaps(t: Type, a: Memory, b: Memory) -> np.bool_:
    """Whether the spans from each buffer's lowest byte to its highest meet."""
    return np.bool_(np.may_share_memory(a.array, b.array))


@_across(lambda a, b: INT)
def distance(t: Type, a: Memory, b: Memory) -> np.int64:
    """The address of `a`'s offset 0 less that of `b`'s, in bytes."""
    return np.int64(a.address - b.address)


# Faults and other effects. The interpreter gives these their meaning.


def _effect(name: str, rule: TypeRule, effect: Effect, *attributes: Attribute[object]) -> OpKind:
    return OpKind(name, rule, effect=effect, lanewise=False, alike=NONE, attributes=attributes)


def _check_rule(ok: Type, *values: Type, **_: object) -> tuple[()]:
    require(ok.is_bool, f"needs a bool, not {ok}")
    return ()


FAULT = required("fault", Fault)  # what to raise
MASKED = flag("masked")  # the vector form, whose last operand is a mask
WRAPS = Attribute("wraps", bool, True)  # if not, the index is known not to be negative
FORMAT = required("format", str)

# index(i, n, *shape): `i` counted from the start, if -n <= i < n. The fault's values are `i` and
# then `shape`.
index = _effect(
    "index", lambda i, n, *_, **__: same(2, INTS)(i, n), Effect.FAULTS, FAULT, WRAPS, MASKED
)
# check(ok, *values)
check = _effect("check", _check_rule, Effect.FAULTS, FAULT, MASKED)
# fits(*operands): a MachineError unless op `by`, on the operands' true values, gives a value of
# type `to`. It precedes weak integer arithmetic on a machine whose integers are narrow.
fits = _effect("fits", lambda *_, by, to, masked=False: (), Effect.FAULTS, BY, TO, MASKED)
# bail(condition): if true, abandon this trip of the enclosing `for` that is marked `BAILS`, and
# leave that loop with the carried values that the trip began with.
bail = _effect("bail", _check_rule, Effect.FAULTS)
# printf(*value)
printf = _effect("printf", lambda *_, format: (), Effect.PINNED, FORMAT)


@_across(lambda to=INT: to, effect=Effect.PINNED, attributes=(_MAYBE_TO,))
def cycles(t: Type, to: Type = INT) -> np.int64:
    """A reading of the counter. Nothing moves across it."""
    return np.int64(time.perf_counter_ns())


CALLEE = required("callee", str)  # its name among the kernel's `Function.callees`
RETURNS = required("returns", tuple)  # the types of its results
# call(*arguments). It reaches no memory but the buffers among them, and what it allocates.
call = _effect("call", lambda *_, callee, returns: returns, Effect.PINNED, CALLEE, RETURNS)


# Control. `nodes.Op` describes the regions, whose results give the op's.


def _control(name: str, *attributes: Attribute[object]) -> OpKind:
    return _effect(name, lambda *_, **__: (), Effect.PURE, *attributes)


COLD = flag("cold")  # a rare path, not worth optimising; for an `if`, that is its else region
EXPRESSION = flag("expression")  # it was written as an expression
GUARD = flag("guard")  # it bounds the `SAFE` loads inside it, so it stays even if always taken
WIDE = flag("wide")  # the else region serves only integers beyond 2**53
RESUMES = flag("resumes")  # the else region goes on with a search; no guard has failed
if_ = _control("if", COLD, EXPRESSION, GUARD, WIDE, RESUMES)

REORDER = flag("reorder")  # its float reductions take the documented order
SHORT_SUM = flag("short_sum")  # they are short enough to stay in the source's order
# All that it carries are sums, whose documented order is yet to be written out. It stores nothing.
SUM = flag("sum")
# It takes the lanes, and no loop inside it does: so many registers of them, or any if negative.
ACROSS = Attribute("across", int, 0)
INDEPENDENT = flag("independent")  # no trip touches what another stores
PRANGE = flag("prange")  # the source promises that, but for reductions, and allows any order
SPANS = flag("spans")  # it runs over the parts of one such reduction that threads may share
PARALLEL = flag("parallel")  # its trips may run on threads; it carries nothing
REMAINDER = flag("remainder")  # it runs the few trips that an unrolled copy of it left
BAILS = flag("bails")  # a `bail` inside may leave it
LOCKSTEP = Attribute("lockstep", int, 0)  # so many of its trips may run at a time, in lanes
# For the reports: a trip does so many of the source's side by side, and so many in turn.
STRIP, UNROLLED = Attribute("strip", int, 0), Attribute("unrolled", int, 1)
# If it runs at all, these pairs of parameters share no memory.
APART: Attribute[tuple[tuple[Value, Value], ...]] = Attribute("apart", tuple, ())
for_ = _control(
    "for",
    COLD,
    REORDER,
    SHORT_SUM,
    SUM,
    ACROSS,
    INDEPENDENT,
    PRANGE,
    SPANS,
    PARALLEL,
    REMAINDER,
    BAILS,
    LOCKSTEP,
    STRIP,
    UNROLLED,
    APART,
)

BOUND = optional("bound", int)  # it promises to end within so many trips
while_ = _control("while", COLD, BOUND)

LOOPS = (for_, while_)
