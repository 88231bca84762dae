"""Gives float reductions under `reorder=True` their one order, which depends on the length alone.

The trips are cut into at most 64 equal blocks, each a multiple of 32 long and at least 8,192. In a
block, trip `i` goes to partial total `i % 32`. The partial totals are folded in half until one is
left, and the blocks' totals join the running total in order. Narrow floats do all this in f32.

The order is written out as plain scalar code, so every target and the interpreter agree on it.
"""

from kdsl.backend.passes.analysis.chains import Chain, chain, identity
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.emit import Emitter, Values
from kdsl.backend.passes.core.rewrite import Rewriter
from kdsl.backend.target import Capabilities, Vectors
from kdsl.ir import ops
from kdsl.ir.nodes import FALSE, Function, Op, Value, const
from kdsl.ir.opkind import OpKind
from kdsl.ir.types import F32, INT

PARTIALS = 32
MOST_BLOCKS = 64
_SHORTEST_BLOCK = 8192


def order_reductions(function: Function, context: Context) -> Function:
    if not any("reorder" in op.attrs for op in function.body.walk()):
        return function
    return _Ordering(context.machine).function(function)


class _Ordering(Rewriter):
    def __init__(self, machine: Capabilities) -> None:
        super().__init__(Emitter())
        self.machine = machine
        self.widened: set[Value] = set()  # narrow totals that are now held in f32

    def visit(self, op: Op) -> Values:
        if op.regions or op.kind is ops.select or self.widened.isdisjoint(op.args):
            return super().visit(op)
        return self.b.emit(op.kind, *(self.b.convert(self[x], F32) for x in op.args), **op.attrs)

    def visit_for(self, op: Op) -> Values:
        if not op.attrs.get("reorder"):
            return super().visit_for(op)
        b, (body,) = self.b, op.regions
        trips, *initial = self.new(op.args)
        types, own = [x.type for x in initial], {}
        for n, t in enumerate(types):
            found = getattr(t, "is_float", False) and chain(body, n)
            if found and found.by in (ops.add, ops.mul):
                if t.bits < F32.bits:
                    initial[n] = b.convert(initial[n], F32)
                    self.widened |= found.members
                if not found.nested:
                    own[n] = found
        results = (
            self.in_blocks(op, trips, initial, own)
            if own
            else self.trips_of(op, trips, initial, reorder=None)
        )
        return [x if x.type == t else b.convert(x, t) for x, t in zip(results, types, strict=True)]

    def in_blocks(self, loop: Op, trips: Value, initial: Values, sums: dict[int, Chain]) -> Values:
        b, (body,) = self.b, loop.regions
        rounded = b(ops.mul, b.ceil_div(trips, MOST_BLOCKS * PARTIALS), PARTIALS)
        length = b(ops.max_, rounded, _SHORTEST_BLOCK)

        def block(number: Value, *totals: Value) -> Values:
            first = b(ops.mul, number, length)
            partials = {n: self.new_partials(totals[n], found.by) for n, found in sums.items()}

            def trip(counter: Value, _: Value, *values: Value) -> Values:
                slot, current = b(ops.and_, counter, PARTIALS - 1), list(values)
                for n, memory in partials.items():
                    current[n] = b(ops.load, memory, slot, partial=True)
                stop, *following = self.inline(body, (b(ops.add, first, counter), *current))
                for n, memory in partials.items():
                    b.emit(ops.store, memory, slot, following[n], partial=True)
                    following[n] = values[n]
                return stop, stop, *following

            count = b(ops.min_, length, b(ops.sub, trips, first))
            stopped, *after = b.loop(count, [FALSE, *totals], trip)
            for n, memory in partials.items():
                after[n] = b(sums[n].by, totals[n], self.folded(memory, sums[n].by))
            return FALSE if body.results[0] is FALSE else stopped, *after

        return b.loop(b.ceil_div(trips, length), initial, block, blocks=True)

    def new_partials(self, total: Value, by: OpKind) -> Value:
        b, t = self.b, total.type
        memory = b(ops.alloc, PARTIALS, element=t)
        if self.machine.vectors is Vectors.DESCRIPTORS:
            start = const(t, identity(by, t))
            b.each(const(INT, PARTIALS), lambda slot: b.emit(ops.store, memory, slot, start))
        else:
            b.emit(ops.store, memory, 0, const(t.vector(PARTIALS), identity(by, t)))
        return memory

    def folded(self, memory: Value, by: OpKind) -> Value:
        b = self.b
        if self.machine.vectors is not Vectors.DESCRIPTORS:
            return b(ops.reduce, b(ops.load, memory, 0, lanes=PARTIALS), by=by)
        half = PARTIALS
        while half := half // 2:

            def combine(slot: Value, half: int = half) -> None:
                low, high = (b(ops.load, memory, x) for x in (slot, b(ops.add, slot, half)))
                b.emit(ops.store, memory, slot, b(by, low, high))

            b.each(const(INT, half), combine)
        return b(ops.load, memory, 0)
