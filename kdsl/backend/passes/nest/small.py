"""Versions for 64-bit integers that are nearly always small, so that `narrow` can see it."""

from collections.abc import Callable

from kdsl.backend.passes.analysis.estimates import counter_of
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.fold import Folder
from kdsl.backend.passes.core.rewrite import Rewriter, defined_in, hot, inside
from kdsl.backend.passes.nest.transform import (
    Change,
    NestRewriter,
    Survey,
    inner_loops,
    loses_lanes,
    transform,
    vectorises,
)
from kdsl.ir import ops
from kdsl.ir.nodes import Const, Function, Op, Region, Value
from kdsl.ir.types import F32, F64, I32, LONGEST_AXIS

_SMALL = 1 << 29  # a sum of three still fits 32 bits
_BOUND_BY_AN_AXIS = LONGEST_AXIS >> 8  # or by a part of one
_MOST_CONVERSIONS, _MOST_OPS = 3, 200
_SUMS = (ops.add, ops.sub, ops.neg)
_BOUNDED = (*_SUMS, ops.min_, ops.max_, ops.select)


def expect_small_integers(function: Function, context: Context) -> Function:
    """Take a row's counter to fit 32 bits, and so an `int(x)` that is an index or is cut short.

    for j in range(n):       ->    if n < 2**29:
        if j < i: ...                  for j in range(n): ...
        use(a[int(x[j])])                  if abs(x[j]) < 2**29: use(a[i32(x[j])])
    """
    rows = {x for op in hot(function.body) if op.kind is ops.for_ for x in inner_loops(op)}
    return transform(function, context, lambda loop, survey: _expect(loop, loop in rows, survey))


def _expect(loop: Op, is_row: bool, survey: Survey) -> Change | None:
    if inner := inner_loops(loop):
        # A check inside an inner loop would keep the lanes from this one.
        if any(map(_conversions, inner)) and vectorises(loop, survey):
            if loop[ops.ACROSS] or not any(vectorises(op, survey) for op in inner):
                return Change(lambda rewriter: Rewriter(rewriter.b, rewriter.map).visit_for(loop))
        return None
    conversions = _conversions(loop)

    def emit(rewriter: NestRewriter) -> Values:
        return _Converter(rewriter, conversions).visit_for(loop)

    if conversions and loses_lanes(loop, emit, survey):  # its test holds back earlier stores
        conversions = []
    sizes = _sizes(loop, survey) if is_row else []
    if not conversions and not (sizes and vectorises(loop, survey)):
        return None

    def guard(b: Folder, new: Callable[[Value], Value]) -> Value:
        return b.all(*(b.all(b(ops.lt, -_SMALL, x), b(ops.lt, x, _SMALL)) for x in map(new, sizes)))

    return Change(emit, guard, rare=all(_is_size(x, loop, survey) for x in sizes))


def _is_size(x: Value, loop: Op, survey: Survey) -> bool:
    """If a type, a mask or a constant bounds it, and no axis does, it may well be large."""
    is_counted = x is loop.args[0] or x in survey.estimates.loops
    return is_counted or survey.affine.facts[x].high >= _BOUND_BY_AN_AXIS


def _conversions(loop: Op) -> list[Op]:
    code, found = list(inside(loop)), []
    for op in loop.regions[0].ops if loop.kind is ops.for_ and len(code) <= _MOST_OPS else ():
        if op.kind is ops.convert and op.has_only(ops.TO) and op.args[0].type.strong in (F32, F64):
            if (
                op.result.type.bits == 64
                and op.result.type.signed
                and _stays_small(op.result, code)
            ):
                found.append(op)
    return found[:_MOST_CONVERSIONS]


def _stays_small(x: Value, code: list[Op]) -> bool:
    """Whether the source would seem to go wrong if it were large."""
    near = {x}
    for op in code:
        if not near.isdisjoint(op.args):
            if op.kind in _BOUNDED:
                near.add(op.result)
            elif op.kind in (ops.index, ops.load, ops.store):
                if op.args[op.kind is not ops.index] in near:
                    return True
            elif op.kind is ops.convert and op.result.type.is_int and op.result.type.bits < 64:
                return True
    return False


def _sizes(loop: Op, survey: Survey) -> list[Value]:
    """The counts and outer counters that keep the counter wide where it is used as a number."""
    variant, counted, starts = defined_in(loop), {counter_of(loop)}, dict[Value, set[Value]]()
    needed: set[Value] = set()
    for op in hot(loop.regions[0]):
        if used := counted.intersection(op.args):
            sources = set[Value]().union(*(starts.get(x, ()) for x in used))
            if op.kind in _SUMS and all(x in counted or x not in variant for x in op.args):
                counted.add(op.result)
                starts[op.result] = sources | {x for x in op.args if x not in variant}
            elif op.kind in (*ops.COMPARISONS, ops.min_, ops.max_, ops.mod, ops.floordiv):
                needed |= {loop.args[0], *sources}
    facts = survey.affine.facts if needed else None
    wide = [x for x in (loop.args[0], *loop.regions[0].free_values()) if x in needed]
    if not facts or any(max(-facts[x].low, facts[x].high) > 4 * LONGEST_AXIS for x in wide):
        return []  # it may be a seed or a time
    return [x for x in wide if facts[x].high >= _SMALL and not isinstance(x, Const)]


class _Converter(Rewriter):
    """The rest of a trip is copied after each conversion: once for a small value, once for any."""

    def __init__(self, outer: Rewriter, conversions: list[Op]) -> None:
        super().__init__(outer.b, outer.map)
        self.conversions = conversions

    def inline(self, region: Region, arguments: Values = ()) -> Values:
        b = self.b
        if not (op := next((x for x in region.ops if x in self.conversions), None)):
            return super().inline(region, arguments)
        cut = region.ops.index(op)
        super().inline(Region(region.params, region.ops[:cut]), arguments)
        b.at, x = op.at, self[op.args[0]]

        def small() -> Values:
            whole = b(ops.convert, x, to=I32, in_range=True)
            if any(y.kind in _SUMS and op.result in y.args for y in region.walk()):
                whole = b(ops.min_, b(ops.max_, whole, -_SMALL), _SMALL)  # for the range analysis
            self.bind(op.results, [b.convert(whole, op.result.type)])
            return self.inline(Region((), region.ops[cut + 1 :], region.results))

        def large() -> Values:
            return Rewriter(b, self.map).inline(Region((), region.ops[cut:], region.results))

        return b.branch(b(ops.lt, b(ops.abs_, x), float(_SMALL)), small, large, cold=True)
