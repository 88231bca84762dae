"""Local simplifications. A rule gives a replacement for an op, or None. None changes any bits."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.emit import Emitter
from kdsl.backend.passes.core.rewrite import uniform
from kdsl.ir import ops
from kdsl.ir.nodes import FALSE, TRUE, Const, Op, Value, const
from kdsl.ir.opkind import Effect, OpKind
from kdsl.ir.types import INT, Type


class RuleBuilder(Emitter):
    """What a rule emits through: a builder that knows the machine."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context, self.machine = context, context.machine

    def disjoint(self, a: Value, b: Value) -> bool:
        return self.context.disjoint(a, b)


Replacement = Value | Sequence[Value] | None
Rule = TypeVar("Rule", bound=Callable[[RuleBuilder, Op], Replacement])


def compute_on_scalars(b: RuleBuilder, op: Op) -> Value | None:
    """What is the same in every lane is worked out once."""
    if not (op.kind.lanewise and op.kind.effect is Effect.PURE and len(op.results) == 1):
        return None
    lanes = op.result.type.lanes
    if lanes == 1 or not all(scalars := [uniform(x) for x in op.args]):
        return None
    return b.splat(b(op.kind, *filter(None, scalars), **op.attrs), lanes)


RULES: dict[OpKind | None, list[Callable[[RuleBuilder, Op], Replacement]]] = {
    None: [compute_on_scalars]
}


def rule(*kinds: OpKind) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        for kind in kinds:
            RULES.setdefault(kind, list(RULES[None])).append(function)
        return function

    return register


def holds_all(wide: Type, narrow: Type) -> bool:
    """Whether every value of `narrow` is one of `wide`."""
    if wide.format and narrow.format:
        a, b = wide.format, narrow.format
        roomy = a.exponent_bits >= b.exponent_bits and a.fraction_bits >= b.fraction_bits
        roomy &= a.min_exponent - a.fraction_bits <= b.min_exponent - b.fraction_bits
        return a == b or (roomy and a.has_infinity and a.largest >= b.largest)
    if wide.is_float or narrow.is_float:
        return False
    return wide.limits[0] <= narrow.limits[0] and narrow.limits[1] <= wide.limits[1]


def _all_ones(x: Value) -> bool:
    return isinstance(x, Const) and x.number == (-1 if x.type.signed else x.type.limits[1])


def _log2(x: Value) -> int | None:
    number = x.number if isinstance(x, Const) else None
    return number.bit_length() - 1 if number and number > 0 and number.bit_count() == 1 else None


# Integer arithmetic


@rule(ops.add)
def simplify_sum(b: RuleBuilder, op: Op) -> Value | None:
    t = op.result.type
    match op.args if t.is_int else None:
        case x, Const(0):
            return x
        case Value(ops.add, (x, Const() as first)), Const() as second:
            return b(ops.add, x, b(ops.add, first, second))
        case (Value(ops.sub, (x, y)), z) | (z, Value(ops.sub, (x, y))) if y is z:
            return x
        case (x, Value(ops.neg, (y,))) if not isinstance(x, Const):
            return b(ops.sub, x, y)
        # Constants move outward in addresses, where neighbours then share a base.
        case (Value(ops.add, (x, Const() as c)), y) | (y, Value(ops.add, (x, Const() as c))):
            return b(ops.add, b(ops.add, x, y), c) if t is INT else None
    return None


@rule(ops.sub)
def simplify_difference(b: RuleBuilder, op: Op) -> Value | None:
    t = op.result.type
    match op.args if t.is_int else None:
        case x, y if x is y:
            return const(t, 0)
        case Const(0), y:
            return b(ops.neg, y)
        case x, Const() as y:
            return b(ops.add, x, const(t, -y.value if y.number is None else -y.number))
        case Value(ops.add, (x, y)), z if z in (x, y):
            return x if z is y else y
        case Value(ops.add, (x, Const() as c)), y if t is INT:
            return b(ops.add, b(ops.sub, x, y), c)
        case x, Value(ops.add, (y, Const() as c)) if t is INT:
            return b(ops.sub, b(ops.sub, x, y), c)
    return None


@rule(ops.mul)
def simplify_product(b: RuleBuilder, op: Op) -> Value | None:
    match op.args if op.result.type.is_int else None:
        case _, Const(0) as zero:
            return zero
        case x, Const(1):
            return x
        case x, Const(-1):
            return b(ops.neg, x)
        case Value(ops.mul, (x, Const() as first)), Const() as second:
            return b(ops.mul, x, b(ops.mul, first, second))
    return None


@rule(ops.floordiv, ops.mod)
def divide_by_power_of_two(b: RuleBuilder, op: Op) -> Value | None:
    """Floor division is what an arithmetic shift does, for negative numbers too."""
    x, y = op.args
    if not x.type.is_int or (shift := _log2(y)) is None:
        return None
    return b(ops.shr, x, shift) if op.kind is ops.floordiv else b(ops.and_, x, (1 << shift) - 1)


@rule(ops.fma)
def drop_neutral_addend(b: RuleBuilder, op: Op) -> Value | None:
    x, y, z = op.args
    is_neutral = isinstance(z, Const) and z.number == 0 and math.copysign(1, z.number) < 0
    return b(ops.mul, x, y) if is_neutral and b.machine.wide_vectors else None


@rule(ops.div)
def multiply_by_exact_reciprocal(b: RuleBuilder, op: Op) -> Value | None:
    x, y = op.args
    if isinstance(y, Const) and y.number and abs(math.frexp(y.number)[0]) == 0.5:
        form = x.type.float_format
        if abs(math.frexp(y.number)[1]) < min(-form.min_exponent, form.max_exponent):
            return b(ops.mul, x, 1 / y.number)
    return None


@rule(ops.shl, ops.shr)
def shift_by_constant(b: RuleBuilder, op: Op) -> Value | None:
    x, n = op.args
    if not isinstance(n, Const) or n.number is None:
        return None
    if 0 <= n.number < x.type.bits:
        return None if n.number else x
    return (
        b(ops.shr, x, x.type.bits - 1) if op.kind is ops.shr and x.type.signed else const(x.type, 0)
    )


@rule(ops.neg, ops.not_)
def cancel_involution(b: RuleBuilder, op: Op) -> Value | None:
    (x,) = op.args
    return x.args[0] if x.kind is op.kind else None


# Logic and choice


@rule(ops.and_, ops.or_, ops.xor)
def simplify_logic(b: RuleBuilder, op: Op) -> Value | None:
    kind, (x, y), t = op.kind, op.args, op.result.type
    if x is y:
        return const(t, 0) if kind is ops.xor else x
    if isinstance(y, Const):
        if y.number == 0:
            return y if kind is ops.and_ else x
        if _all_ones(y):
            return x if kind is ops.and_ else y if kind is ops.or_ else b(ops.not_, x)
        if x.kind is kind and isinstance(x.args[1], Const):
            return b(kind, x.args[0], b(kind, x.args[1], y))
    for one, other in (x, y), (y, x):
        if one.kind is ops.not_ and one.args[0] is other:
            return const(t, 0 if kind is ops.and_ else -1)
        if kind is not ops.xor and one.kind is kind and other in one.args:
            return one
    return None


_OPPOSITE = {ops.eq: ops.ne, ops.ne: ops.eq, ops.lt: ops.le, ops.le: ops.lt}


def _inverse(x: Value) -> OpKind | None:
    """The comparison that, with its operands swapped, holds just when `x` does not."""
    unordered = x.kind in (ops.lt, ops.le) and x.args[0].type.is_float
    return None if unordered or not x.kind else _OPPOSITE.get(x.kind)


def are_opposite(x: Value, y: Value) -> bool:
    if y.kind is ops.not_:
        return y.args[0] is x
    if not y.kind or y.kind is not _inverse(x):
        return False
    return x.args == y.args[::-1] or (y.kind in (ops.eq, ops.ne) and x.args == y.args)


@rule(ops.not_)
def invert_comparison(b: RuleBuilder, op: Op) -> Value | None:
    (x,) = op.args
    return b(kind, *reversed(x.args)) if (kind := _inverse(x)) else None


@rule(*ops.COMPARISONS)
def compare_trivially(b: RuleBuilder, op: Op) -> Value | None:
    x, y = op.args
    if x is y and not x.type.is_float:
        return const(op.result.type, op.kind in (ops.eq, ops.le))
    if x.type.is_bool and isinstance(y, Const) and y.number is not None:
        if op.kind in (ops.eq, ops.ne):
            return x if y.number == (op.kind is ops.eq) else b(ops.not_, x)
    return None


@rule(ops.min_, ops.max_)
def extreme_of_equals(b: RuleBuilder, op: Op) -> Value | None:
    x, y = op.args
    if x.type.is_bool:
        return b(ops.and_ if op.kind is ops.min_ else ops.or_, x, y)
    return x if x is y else None


@rule(ops.select)
def simplify_choice(b: RuleBuilder, op: Op) -> Value | None:
    condition, x, y = op.args
    if x is y:
        return x
    if isinstance(condition, Const) and condition.number is not None:
        return x if condition.number else y
    if condition.kind is ops.not_:
        return b(ops.select, condition.args[0], y, x)
    if x.kind is ops.select and x.args[0] is condition:
        return b(ops.select, condition, x.args[1], y)
    if y.kind is ops.select and y.args[0] is condition:
        return b(ops.select, condition, x, y.args[2])
    return None


@rule(ops.select)
def choice_of_bools_is_logic(b: RuleBuilder, op: Op) -> Value | None:
    c = op.args[0]
    match op.args[1:] if op.result.type is c.type else None:
        case x, y if y is c or (isinstance(y, Const) and y.number is False):
            return b(ops.and_, c, x)
        case x, y if x is c or (isinstance(x, Const) and x.number is True):
            return b(ops.or_, c, y)
        case x, Const(True):
            return b(ops.or_, b(ops.not_, c), x)
        case Const(False), y:
            return b(ops.and_, b(ops.not_, c), y)
    return None


@rule(ops.select)
def compare_and_choose_is_extreme(b: RuleBuilder, op: Op) -> Value | None:
    """So a compare-and-exchange becomes a min and a max of the same pair."""
    condition, x, y = op.args
    if condition.kind not in (ops.lt, ops.le) or {x, y} != {*condition.args}:
        return None
    kind = ops.min_ if x is condition.args[0] else ops.max_
    if condition.kind is ops.lt:
        return b(kind, y, x)
    return None if x.type.is_float else b(kind, x, y)


# Conversions


@rule(ops.convert)
def skip_conversion(b: RuleBuilder, op: Op) -> Value | None:
    x, to = op.args[0], op[ops.TO]
    if not op.has_only(ops.TO):
        return None
    if x.type.element is to:
        return x
    if x.op and x.kind is ops.convert and x.op.has_only(ops.TO):
        source = x.args[0]
        wraps_anyway = source.type.is_int and x.type.is_int and to.is_int and to.bits <= x.type.bits
        if wraps_anyway or holds_all(x.type, source.type):
            return b.convert(source, to)
    return None


@rule(ops.convert)
def truncate_before_spreading(b: RuleBuilder, op: Op) -> Value | None:
    """A vector of counters is then made at the narrow width."""
    x, to = op.args[0], op[ops.TO]
    truncates = op.has_only(ops.TO) and to.is_int and x.type.is_int and to.bits < x.type.bits
    if truncates and x.kind is ops.add:
        if x.args[0].kind is ops.splat and isinstance(x.args[1], Const):
            return b(ops.add, b.convert(x.args[0], to), b.convert(x.args[1], to))
    return None


@rule(ops.bitcast, ops.reinterpret)
def skip_recast(b: RuleBuilder, op: Op) -> Value | None:
    (x,) = op.args
    if x.type is op.result.type:
        return x
    if x.kind is op.kind and not x.args[0].type.is_bool:
        return b(op.kind, x.args[0], **op.attrs)
    return None


# Lanes


@rule(ops.extract, ops.reduce)
def lane_of_uniform(b: RuleBuilder, op: Op) -> Value | None:
    idempotent = op[ops.BY] in (None, ops.and_, ops.or_, ops.min_, ops.max_)
    return uniform(op.args[0]) if idempotent else None


@rule(ops.reduce)
def test_uniform_condition_once(b: RuleBuilder, op: Op) -> Value | None:
    (mask,) = op.args
    if op[ops.BY] is ops.or_ and mask.kind is ops.and_:
        for same, other in mask.args, mask.args[::-1]:
            if same.kind is ops.splat:
                return b(ops.and_, same.args[0], b(ops.reduce, other, by=ops.or_))
    return None


@rule(ops.shuffle)
def compose_shuffles(b: RuleBuilder, op: Op) -> Value | None:
    def lanes(shuffle: Op) -> list[tuple[Value, int]]:
        width = shuffle.args[0].type.lanes
        return [(shuffle.args[n // width], n % width) for n in shuffle[ops.PATTERN]]

    direct = lanes(op)
    inner = {x: lanes(x.op) for x in op.args if x.op and x.kind is ops.shuffle}
    for picks in [inner[x][n] if x in inner else (x, n) for x, n in direct], direct:
        sources = list(dict.fromkeys(x for x, _ in picks))
        if len(sources) > 2 or sources[0].type is not sources[-1].type:
            continue
        width = sources[0].type.lanes
        pattern = tuple(sources.index(x) * width + n for x, n in picks)
        if len(sources) == 1 and pattern == tuple(range(width)):
            return sources[0]
        if len(sources) == 1 and (scalar := uniform(sources[0])):
            return b.splat(scalar, len(pattern))
        if {*sources} != {*op.args}:
            return b(ops.shuffle, *sources, pattern=pattern)
    return None


# Memory and faults


@rule(ops.overlaps)
def overlap_by_identity(b: RuleBuilder, op: Op) -> Value | None:
    return TRUE if op.args[0] is op.args[1] else FALSE if b.disjoint(*op.args) else None


@rule(ops.distance)
def distance_to_itself(b: RuleBuilder, op: Op) -> Value | None:
    return const(INT, 0) if op.args[0] is op.args[1] else None


@rule(ops.load, ops.store)
def drop_constant_mask(b: RuleBuilder, op: Op) -> Replacement:
    if isinstance(mask := op.mask, Const):
        if mask.number is True:
            return b.emit(op.kind, *op.args[:-1], **op.attrs)
        if mask.number is False:
            return [const(x.type, 0) for x in op.results]
    return None


@rule(ops.load, ops.store)
def gather_by_narrow_offsets(b: RuleBuilder, op: Op) -> Replacement:
    buffer, offset, *rest = op.args
    if offset.type.lanes > 1 and offset.kind is ops.convert:
        source = offset.args[0]
        if source.type.signed and source.type.bits >= 32 and holds_all(offset.type, source.type):
            return b.emit(op.kind, buffer, source, *rest, **op.attrs)
    return None


@rule(ops.check, ops.bail)
def drop_idle_check(b: RuleBuilder, op: Op) -> Replacement:
    ok = op.args[0]
    return () if isinstance(ok, Const) and ok.number is (op.kind is ops.check) else None


@rule(ops.index)
def index_by_constant(b: RuleBuilder, op: Op) -> Value | None:
    match op.args[:2]:
        case Const(int(i)), Const(int(n)) if (-n if op[ops.WRAPS] else 0) <= i < n:
            return const(op.result.type, i % n)
    return None
