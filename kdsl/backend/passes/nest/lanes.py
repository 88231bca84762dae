"""Chooses which loop of a nest takes the lanes, where the innermost is not the best."""

from collections.abc import Callable

from kdsl.backend.passes.analysis.estimates import (
    SHORT,
    Estimates,
    counter_of,
    is_narrow,
    memory_ops,
)
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.cost import GATHER, WORTH_A_BRANCH, cost
from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.fold import Folder
from kdsl.backend.passes.core.rewrite import Rewriter, defined_in, hot, inside, is_whole_loop
from kdsl.backend.passes.nest.transform import (
    Change,
    NestRewriter,
    Survey,
    cannot_fail,
    inner_loops,
    runs_every_trip,
    transform,
    vectorises,
)
from kdsl.backend.passes.reorder import sums_in_partials
from kdsl.backend.passes.vector.transposed import LONGEST_TILE, MOST_ROWS, row_loads
from kdsl.ir import ops
from kdsl.ir.nodes import FALSE, Const, Function, Op, Value, const
from kdsl.ir.opkind import Effect
from kdsl.ir.types import I32, INT

# What starting and ending a vector loop costs, in accesses: any; with totals; with ordered sums.
_ENTRY, _FOLD, _SUM = 32, 96, 192
_ANY_WIDTH, _WIDEST = -1, 8  # registers
_CHANNELS = 3
_SMALL_PIXEL = 24  # ops


def choose_lanes(function: Function, context: Context) -> Function:
    """Mark an outer loop for the lanes if its inner loops are short, or stride through memory.

    for i in range(n):                       ->    for i in range(n): {across}
        for k in range(w): t += a[i + k]               for k in range(w): t += a[i + k]

    A sum that is left to take the lanes itself is then written out with partial totals.
    """
    function = transform(function, context, _fix_channels)
    return sums_in_partials(transform(function, context, _choose), context)


def _fix_channels(loop: Op, survey: Survey) -> Change | None:
    """A loop over the last of three axes is often over a pixel, and is then best unrolled."""
    inner = inner_loops(loop)
    if len(inner) != 1 or not (loop[ops.SUM] or runs_every_trip(loop)):
        return None
    (pixel,), accesses = inner, memory_ops(inside(inner[0]))
    if pixel.kind is not ops.for_ or not _counts_channels(pixel.args[0]):
        return None
    if pixel.regions[0].results[0] is not FALSE or not cannot_fail(pixel):
        return None
    affine, strides = survey.affine, [survey.estimates.stride(op, loop) for op in accesses]
    lengths = {
        x: None for stride in strides if stride for x in affine.mentions(stride, affine.values)
    }
    if not lengths or not all(map(_counts_channels, lengths)):
        return None
    if any(stride not in (0, 1, *map(affine.atom, lengths)) for stride in strides):
        return None
    # If every access runs on from pixel to pixel, and none is left over, the rows will be joined.
    joins = not pixel.results and all(x not in (0, 1) for x in strides)
    if joins and len(accesses) == len(memory_ops(inside(loop))):
        return None
    if pixel.effect > Effect.READS and len(list(inside(pixel))) > _SMALL_PIXEL:
        return None
    lengths[pixel.args[0]] = None

    def emit(rewriter: NestRewriter) -> Values:
        known = rewriter.map | dict.fromkeys(lengths, const(INT, _CHANNELS))
        trips, *initial = rewriter.new(loop.args)
        return _PixelUnroller(rewriter.b, known).trips_of(loop, trips, initial)

    def guard(b: Folder, new: Callable[[Value], Value]) -> Value:
        return b.all(*(b(ops.eq, new(x), _CHANNELS) for x in lengths))

    return Change(emit, guard, rare=False)


def _counts_channels(x: Value) -> bool:
    return bool(x.op and x.kind is ops.extent and x.op[ops.AXIS] == 2)


class _PixelUnroller(Rewriter):
    def visit_for(self, op: Op) -> Values:
        return self.unroll(op, _CHANNELS, const(INT, 0), self.new(op.args[1:]))


def _choose(loop: Op, survey: Survey) -> Change | None:
    inner = [op for op in hot(loop.regions[0]) if op.kind in ops.LOOPS]
    if not inner or any(op[ops.ACROSS] for op in (loop, *inner)):
        return None
    if not _is_better_across(loop, inner, survey):
        return _tile_narrow_rows(loop, inner, survey)
    further_in = (op for op in inner if inner_loops(op) and op.kind is ops.for_)
    estimates, innermost = survey.estimates, [op for op in inner if not inner_loops(op)]
    accesses = [x for op in innermost for x in memory_ops(inside(op))]
    for op in further_in:
        if estimates.traffic(accesses, op) <= estimates.traffic(accesses, loop):
            if _is_better_across(op, inner_loops(op), survey):
                return None
    if not any(op[ops.SUM] or vectorises(op, survey) for op in innermost):
        return None  # the vectoriser will come to this loop by itself

    # Going down columns, a strip should take several cache lines from each row that it visits.
    walks_down = all(len(op.results) == 1 and _gains_nothing(op, estimates, survey) for op in inner)

    def emit(rewriter: NestRewriter) -> Values:
        trips, *initial = rewriter.new(loop.args)
        copy = Rewriter(rewriter.b, rewriter.map)
        return copy.trips_of(loop, trips, initial, across=_WIDEST if walks_down else _ANY_WIDTH)

    # With few outer trips and long inner ones, the inner loop is the better after all.
    variant = defined_in(loop)
    doubtful = [
        op.args[0]
        for op in innermost
        if op.args[0] not in variant and not _gains_nothing(op, estimates, survey)
    ]

    gathers = estimates.traffic(accesses, loop) >= GATHER * len(accesses) > 0

    def guard(b: Folder, new: Callable[[Value], Value]) -> Value:
        lanes = survey.machine.vector_bits // I32.bits
        short = b.all(*(b(ops.le, new(trips), 2 * lanes) for trips in doubtful))
        return short if gathers else b(ops.or_, b(ops.le, lanes, new(loop.args[0])), short)

    return Change(emit, guard, rare=False)


def _tile_narrow_rows(loop: Op, inner: list[Op], survey: Survey) -> Change | None:
    """A sum along a narrow row would spend its time folding, so each lane takes a row."""
    (total, *others), estimates = inner, survey.estimates
    if others or not (total[ops.SUM] and is_narrow(total) and _may_take_lanes(loop, inner, survey)):
        return None
    if total.args[0] in defined_in(loop):  # the guard could not test it
        return None
    rows = row_loads(total, counter_of(loop), estimates.varying(loop), survey.affine)
    rest = [op for op in memory_ops(inside(loop)) if op not in rows]
    if not rows or estimates.traffic(rest, loop) > len(rest):
        return None
    if not (loop[ops.SUM] or vectorises(loop, survey)):
        return None

    def guard(b: Folder, new: Callable[[Value], Value]) -> Value:
        many = b(ops.le, MOST_ROWS, new(loop.args[0]))
        return b(ops.and_, many, b(ops.le, new(total.args[0]), LONGEST_TILE))

    def emit(rewriter: NestRewriter) -> Values:
        b, (trips, *initial) = rewriter.b, rewriter.new(loop.args)
        length = b(ops.min_, rewriter[total.args[0]], LONGEST_TILE)  # so that it is seen to fit
        copy = Rewriter(b, rewriter.map | {total.args[0]: length})
        return copy.trips_of(loop, trips, initial, across=_ANY_WIDTH)

    return Change(emit, guard, rare=False)


def _gains_nothing(loop: Op, estimates: Estimates, survey: Survey) -> bool:
    """Whether an innermost loop is as quick one trip at a time."""
    accesses = memory_ops(inside(loop))
    light = sum(cost(op, survey.machine) for op in inside(loop)) < WORTH_A_BRANCH
    return light and estimates.traffic(accesses, loop) >= GATHER


def _may_take_lanes(loop: Op, inner: list[Op], survey: Survey) -> bool:
    partials = any(op[ops.PARTIAL] for op in loop.regions[0].ops)
    if not (is_whole_loop(loop) or loop[ops.SUM]) or (
        loop.effect > ops.store.effect and not partials
    ):
        return False
    if isinstance(loop.args[0], Const) and loop.args[0].number <= SHORT:
        return False
    varying = survey.estimates.varying(loop)
    return all(op.kind is ops.for_ and op.args[0] not in varying for op in inner)


def _is_better_across(loop: Op, inner: list[Op], survey: Survey) -> bool:
    if not _may_take_lanes(loop, inner, survey):
        return False
    estimates, within, across = survey.estimates, 0.0, 0.0
    nested: set[Op] = set()
    for op in inner:
        if not inner_loops(op):
            accesses, trips = memory_ops(inside(op)), estimates.trips(op)
            overhead = _SUM if op[ops.SUM] else _FOLD if op.results else _ENTRY
            within += estimates.traffic(accesses, op) * trips + overhead * GATHER
            across += estimates.traffic(accesses, loop) * trips
            nested.update(accesses)
    own = [op for op in memory_ops(inside(loop)) if op not in nested]
    if across + estimates.traffic(own, loop) > 0.5 * within:
        return False
    return loop[ops.SUM] or vectorises(loop, survey)
