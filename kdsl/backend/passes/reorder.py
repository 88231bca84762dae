"""Gives float reductions under `reorder=True` their one order, which depends on the length alone.

Up to 16 trips keep the source's order. More are cut into blocks of 1,024. In a block, trip `i` goes
to partial total `i % 64`, and the partial totals are folded in half until one is left. The blocks'
totals are added pairwise. Narrow floats do all this in f32.

The order is written out as plain scalar code, so every target and the interpreter agree on it.
On a CPU, a sum inside another loop waits, as a `for` marked `SUM`, until it is known which of the
two takes the lanes. If the outer one does, the same tree is walked one partial total at a time.
"""

from collections.abc import Callable
from functools import partial

from kdsl.backend.passes.analysis.chains import chain
from kdsl.backend.passes.analysis.estimates import is_narrow
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.dead import remove_dead_code
from kdsl.backend.passes.core.emit import Emitter, Values
from kdsl.backend.passes.core.fold import Folder
from kdsl.backend.passes.core.quads import Quads
from kdsl.backend.passes.core.rewrite import defined_in, hot, inside
from kdsl.backend.passes.core.sums import IN_ORDER, Sums, SumWriter, is_short, plain_sums
from kdsl.ir import ops
from kdsl.ir.nodes import FALSE, Function, Op, Value
from kdsl.ir.opkind import Effect
from kdsl.ir.types import F32

_LIGHT_TERM = 24  # ops for each total


def order_reductions(function: Function, context: Context) -> Function:
    """Split each reorderable float total into partial totals. In outline, for one block:

    for i in range(n):    ->    for i in range(n):
        s += a[i]                   part[i % 64] += a[i]
                                s += fold_in_halves(part)
    """
    loops = [op for op in function.body.walk() if op[ops.REORDER]]
    return _SumOrderer(context, loops).function(function) if loops else function


def order_outer_reductions(function: Function, context: Context) -> Function:
    """As `order_reductions`, but a plain sum inside another loop is only marked, and waits.

    for j in range(m):                      ->    for j in range(m):
        for i in range(n): s += a[i, j]               for i in range(n): s += a[i, j] {sum}
    """
    loops = [op for op in function.body.walk() if op[ops.REORDER]]
    patient = context.machine.wide_vectors
    return _SumOrderer(context, loops, patient).function(function) if loops else function


def sums_in_partials(function: Function, context: Context) -> Function:
    """Write out the waiting sums, but for those that will run in each lane of an outer loop."""
    across = [op for op in hot(function.body) if op[ops.ACROSS]]
    staying = {x for op in across for x in inside(op) if x.effect <= Effect.READS}
    loops = {op for op in function.body.walk() if op[ops.SUM]} - staying
    if not loops:
        return function
    return remove_dead_code(_LateOrderer(Folder(context), context, loops).function(function))


def finish_sums(function: Function, context: Context) -> Function:
    """Write out the sums that still wait, with no array of partial totals.

    for i in range(n): {sum}    ->    for p in 0, 32, 16, 48, 8, ...:
        s += a[i]                         push(a[p] + a[p + 64] + ...), and add equal subtrees
    """
    loops = {op for op in function.body.walk() if op[ops.SUM]}
    if not loops:
        return function
    orderer = _LateOrderer(Folder(context), context, loops, by_leaves=True)
    return remove_dead_code(orderer.function(function))


def _is_light(loop: Op) -> bool:
    """Whether a trip is so quick that the tree would show, and so small that copies cost little."""
    code = list(inside(loop))
    plain = all(not op.regions and op.kind.evaluate for op in code)
    return plain and len(code) <= _LIGHT_TERM * len(loop.results)


def _float_totals(loop: Op) -> Sums:
    floats = (n for n, x in enumerate(loop.results) if x.type.is_float)
    chains = {n: chain(loop.regions[0], n) for n in floats}
    return {n: found for n, found in chains.items() if found and found.by in (ops.add, ops.mul)}


class _SumOrderer(SumWriter):
    def __init__(self, context: Context, loops: list[Op], patient: bool = False) -> None:
        sums = {loop: _float_totals(loop) for loop in loops if loop.kind is ops.for_}
        super().__init__(Emitter(), context, sums)
        self.patient = patient
        self.may_wait = False  # a loop around this one may yet take the lanes
        self.widened: set[Value] = set()  # narrow totals that are now held in f32

    def visit(self, op: Op) -> Values:
        if op.regions or op.kind is ops.select or self.widened.isdisjoint(op.args):
            return super().visit(op)
        return self.b.emit(op.kind, *(self.b.convert(self[x], F32) for x in op.args), **op.attrs)

    def visit_for(self, op: Op) -> Values:
        trips, *initial = self.new(op.args)
        outer, self.may_wait = self.may_wait, self.patient
        waits = outer and self.is_only_sums(op)
        results = self.ordered(op, trips, initial, waits)
        self.may_wait = outer
        return results

    def is_only_sums(self, loop: Op) -> bool:
        sums, (body,) = self.sums.get(loop, {}), loop.regions
        return (
            0 < len(sums) == len(loop.results)
            and all(x.by is ops.add for x in sums.values())
            and body.results[0] is FALSE
            and loop.effect <= Effect.FAULTS
            and all(self.is_only_sums(op) for op in inside(loop) if self.sums.get(op))
        )

    def holds_long_sum(self, loop: Op) -> bool:
        inner = [op for op in inside(loop) if self.sums.get(op) and not is_short(op)]
        # The lanes will suit this loop better than a narrow row, if it has a copy for long sums.
        return bool(inner) and not (len(inner) == 1 and is_narrow(inner[0]))

    def ordered(self, op: Op, trips: Value, initial: list[Value], waits: bool) -> Values:
        if not (sums := self.sums.get(op)):
            return self.trips_of(op, trips, initial, reorder=None)
        b, types = self.b, [x.type for x in initial]
        for n, found in sums.items():
            if types[n].bits < F32.bits:
                initial[n] = b.convert(initial[n], F32)
                self.widened |= found.members
        short = b(ops.le, trips, IN_ORDER)
        in_order = partial(self.trips_of, op, trips, initial, reorder=None, short_sum=True)
        if is_short(op):
            results = in_order()
        elif waits:

            def trip(counter: Value, *totals: Value) -> Values:
                return self.term(op, counter, totals, short)

            results = b.loop(trips, initial, trip, sum=True)
        elif self.holds_long_sum(op):
            # One copy serves every length, or a nest's code would double at each level.
            results = self.in_blocks(op, trips, initial, short)
        else:
            results = b.branch(short, in_order, lambda: self.in_blocks(op, trips, initial, FALSE))
        return [x if x.type == t else b.convert(x, t) for x, t in zip(results, types, strict=True)]


class _LateOrderer(SumWriter):
    def __init__(
        self, builder: Folder, context: Context, loops: set[Op], by_leaves: bool = False
    ) -> None:
        sums = {op: plain_sums(op) for op in loops}
        super().__init__(builder, context, sums)
        self.by_leaves, self.threaded = by_leaves, False
        self.all_short: bool | None = None  # what a test around this nest has found

    def visit_for(self, op: Op) -> Values:
        if op not in self.sums:
            return super().visit_for(op)
        b, (trips, *initial) = self.b, self.new(op.args)
        short = b(ops.le, trips, IN_ORDER)

        def in_order() -> Values:
            return self.trips_of(
                op, b(ops.min_, trips, IN_ORDER), initial, sum=None, short_sum=True
            )

        def in_a_tree(short: Value) -> Values:
            if self.by_leaves and op.effect <= Effect.READS:
                if short is FALSE and _is_light(op):
                    return Quads(self, op).emit()
                return self.in_leaves(op, trips, initial, short)
            return self.in_blocks(op, trips, initial, short)

        def knowing(all_short: bool, emit: Callable[[], Values]) -> Values:
            outer, self.all_short = self.all_short, all_short
            results = emit()
            self.all_short = outer
            return results

        if self.all_short:
            return in_order()
        inner = [x.args[0] for x in inside(op) if x in self.sums]
        if not inner:
            return b.branch(short, in_order, lambda: in_a_tree(FALSE))
        if self.all_short is False or not defined_in(op).isdisjoint(inner):
            return in_a_tree(short)
        # A small window needs no tree at any level, and one more copy serves all other sizes.
        small = b.all(short, *(b(ops.le, self[x], IN_ORDER) for x in inner))
        general = partial(knowing, False, lambda: in_a_tree(short))
        return b.branch(small, lambda: knowing(True, in_order), general)
