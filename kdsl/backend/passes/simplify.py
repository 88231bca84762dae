"""Simplification: the optimising builder's work, and what ranges and loop shapes add to it."""

from collections.abc import Callable

from kdsl.backend.passes.analysis.intervals import Range
from kdsl.backend.passes.analysis.ranges import Facts, is_integral
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.dead import remove_dead_code
from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.fold import Folder
from kdsl.backend.passes.core.rewrite import Rewriter, carried, other_operand
from kdsl.ir import bytewise, ops
from kdsl.ir.nodes import Const, Function, Op, Value, const
from kdsl.ir.opkind import Effect, OpKind
from kdsl.ir.types import I32, INT


def tidy(function: Function, context: Context) -> Function:
    """Fold constants, merge common subexpressions, hoist invariants and drop dead code.

    for i in range(n):          ->    t = k * k + 6
        a[i] = k * k + 2 * 3          for i in range(n):
                                          a[i] = t
    """
    return remove_dead_code(_Tidier(Folder(context)).function(function))


def simplify(function: Function, context: Context) -> Function:
    """As `tidy`, with the rules that need value ranges.

    for i in range(n):       ->    for i in range(n):
        if i >= 0:                     a[i] = i >> 2
            a[i] = i // 4
    """
    return remove_dead_code(
        _RangeSimplifier(Folder(context), Facts(function.body)).function(function)
    )


class _Tidier(Rewriter):
    def __init__(self, builder: Folder) -> None:
        super().__init__(builder)
        self.fixed: dict[Value, Value] = {}  # carried values that never change

    def visit(self, op: Op) -> Values:
        if op.kind not in ops.LOOPS:
            return super().visit(op)
        rows = list(carried(op))
        fixed = [following in (param, initial) for initial, param, following, _ in rows]
        for (initial, param, _, _), constant in zip(rows, fixed, strict=True):
            if constant:
                self.fixed[param] = self[initial]
        results = super().visit(op)
        return [
            self.fixed[row[1]] if c else x for row, c, x in zip(rows, fixed, results, strict=True)
        ]

    def bind(self, old: Values, new: Values) -> None:
        if self.fixed:
            new = [self.fixed.get(before, after) for before, after in zip(old, new, strict=True)]
        super().bind(old, new)


RangeRule = Callable[..., Value | Values | None]
_RANGE_RULES: dict[OpKind, RangeRule] = {}


def _given_ranges(*kinds: OpKind) -> Callable[[RangeRule], RangeRule]:
    """A rule takes the builder, the op, its new operands, and then their ranges."""

    def register(rule: RangeRule) -> RangeRule:
        _RANGE_RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


class _RangeSimplifier(_Tidier):
    b: Folder

    def __init__(self, builder: Folder, facts: Facts) -> None:
        super().__init__(builder)
        self.facts = facts
        self.pinned: set[Op] = set()  # loads that are safe only if their loop makes its one trip

    def visit(self, op: Op) -> Values:
        if op.kind is ops.for_ and not isinstance(op.args[0], Const):
            if self.facts[op.regions[0].params[0]].high == 0:  # so the counter will fold away
                self.pinned.update(x for x in op.regions[0].walk() if x[ops.SAFE])
        if op in self.pinned:
            return self.b.emit(op.kind, *self.new(op.args), **op.attrs | {"safe": False})
        if len(op.results) == 1 and op.effect is Effect.PURE and not op.regions:
            low, high, _ = self.facts[op.result]
            if low == high and is_integral(op.result):
                return (const(op.result.type, low),)
        rule = _RANGE_RULES.get(op.kind)
        if rule and op.args[0].type.is_int and not op[ops.MASKED]:
            args, ranges = self.new(op.args), self.facts.operands[op]
            if (result := self.b.attempt(rule, self.b, op, args, *ranges)) is not None:
                return (result,) if isinstance(result, Value) else result
        return super().visit(op)


@_given_ranges(ops.and_)
def _mask_that_clears_nothing(b: Folder, op: Op, args: Values, x: Range, y: Range) -> Value | None:
    return args[0] if y.low == y.high and not x.bits & ~y.low else None


@_given_ranges(ops.abs_)
def _abs_of_known_sign(b: Folder, op: Op, args: Values, x: Range) -> Value | None:
    return args[0] if x.low >= 0 else b(ops.neg, args[0]) if x.high <= 0 else None


@_given_ranges(ops.min_, ops.max_)
def _extreme_of_ordered(b: Folder, op: Op, args: Values, x: Range, y: Range) -> Value | None:
    if x.high <= y.low or y.high <= x.low:
        return args[(x.high <= y.low) == (op.kind is ops.max_)]
    return None


@_given_ranges(ops.shl, ops.shr)
def _shift_within_width(b: Folder, op: Op, args: Values, x: Range, n: Range) -> Value | None:
    if n.low >= 0 and n.high < args[0].type.bits and not isinstance(args[1], Const):
        return b(op.kind, *args, in_range=True)
    return None


@_given_ranges(ops.ctz, ops.clz)
def _count_of_nonzero(b: Folder, op: Op, args: Values, x: Range) -> Value | None:
    return None if x.holds(0) else b(op.kind, *args, nonzero=True)


@_given_ranges(ops.floordiv, ops.mod)
def _division_of_naturals(b: Folder, op: Op, args: Values, x: Range, y: Range) -> Value | None:
    """Unsigned division needs no correction towards minus infinity."""
    t = args[0].type
    if x.low >= 0 and x.high < y.low:
        return args[0] if op.kind is ops.mod else const(t, 0)
    if t.signed and not t.weak and x.low >= 0 and y.low >= 0:
        return b.convert(b(op.kind, *(b.convert(operand, t.unsigned) for operand in args)), t)
    return None


@_given_ranges(ops.convert)
def _clamped_sum_saturates(b: Folder, op: Op, args: Values, x: Range, *_: Range) -> Value | None:
    """`u8(min(int(p) + int(q), 255))` and its like are one instruction on the narrow type."""
    t, value = op.result.type, args[0]
    if not t.is_int or t.bits > 16 or t.lanes > 1 or not op.has_only(ops.TO) or not x.fits(t):
        return None
    ends = dict(zip((ops.max_, ops.min_), t.limits, strict=True))
    while value.kind in ends and const(value.type, ends[value.kind]) in value.args:
        value = other_operand(value, const(value.type, ends[value.kind]))
    kind = {ops.add: bytewise.add_saturating, ops.sub: bytewise.sub_saturating}.get(
        value.kind or ops.neg
    )
    if not kind or value is args[0] or not value.type.signed or value.type.bits <= t.bits:
        return None
    terms = [y.args[0] for y in value.args if y.kind is ops.convert and y.args[0].type is t]
    if len(terms) < 2 or not b.machine.has(Op(kind, terms, {}, [t], op.at)):
        return None
    return b(kind, *terms)


@_given_ranges(ops.count_steps)
def _steps_between_near_ends(
    b: Folder, op: Op, args: Values, low: Range, high: Range, step: Range
) -> Value | None:
    furthest = high.high + op[ops.INCLUSIVE] - min(low.low, 0)
    near = furthest <= args[0].type.limits[1]
    # Without 64-bit integers, a distance that does not fit is an error like any other. But folding
    # might wrap one unseen if an end can never fit, so that is left for `narrow` to refuse.
    may_fit = all(x.meet(Range.of(I32)).fits(I32) for x in (low, high))
    if not (near and step.low > 0 if b.machine.holds(INT) else near or may_fit):
        return None
    end = b(ops.add, args[1], int(op[ops.INCLUSIVE]))
    if b.machine.holds(INT) or low.high > high.low:  # else `narrow` would need both ends to fit
        end = b(ops.max_, end, args[0])
    return b.ceil_div(b(ops.sub, end, args[0]), args[2])


@_given_ranges(ops.index)
def _index_of_known_sign(
    b: Folder, op: Op, args: Values, i: Range, n: Range, *_: Range
) -> Value | None:
    if i.high < 0 and -i.low <= n.low:
        return b(ops.add, args[0], args[1])
    if i.low < 0:
        return None
    if i.high >= n.low:
        b.emit(ops.index, *args, **op.attrs | {"wraps": False})
    return args[0]
