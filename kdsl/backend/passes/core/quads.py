"""The documented order of a float sum, for a light loop whose totals are vectors.

The first two folds join partial totals `p`, `p + 16`, `p + 32` and `p + 48`. Such a *quad* is
written out in registers, so that only sixteen totals of a block pass through memory.
"""

from functools import partial

from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.rewrite import Rewriter, most_trips, without_proof
from kdsl.backend.passes.core.sums import BLOCK, IN_ORDER, PARTIALS, SumWriter
from kdsl.ir import ops
from kdsl.ir.nodes import FALSE, Op, Value, const
from kdsl.ir.types import INT

QUADS = PARTIALS // 4


class _InPlace(Rewriter):
    """A load that is safe on every trip is not so past the last, and must stay in its branch."""

    def visit(self, op: Op) -> Values:
        return self.b.make(op.kind, tuple(self.new(op.args)), without_proof(op))


class Quads:
    """Of a loop that is marked `SUM`, has over 16 straight trips, and may run them in any order."""

    def __init__(self, writer: SumWriter, loop: Op) -> None:
        self.writer, self.b, self.loop = writer, writer.b, loop
        self.trips, *self.initial = writer.new(loop.args)
        self.zeros = [const(x.type, -0.0) for x in self.initial]
        self.one_term_each = (most_trips(loop) or BLOCK) <= PARTIALS
        self.kept = [
            self.b(ops.alloc, QUADS * x.type.lanes, element=x.type.element) for x in self.initial
        ]

    def emit(self) -> Values:
        if self.one_term_each:
            return self.plus(self.initial, self.block(const(INT, 0), ())[1:])
        sums, blocks = self.writer.sums[self.loop], self.b.ceil_div(self.trips, BLOCK)
        return self.plus(self.initial, self.writer.pairwise(sums, blocks, self.initial, self.block))

    def block(self, number: Value, _: Values) -> Values:
        b, start = self.b, self.b(ops.mul, number, BLOCK)
        end = b(ops.add, start, b(ops.min_, b(ops.sub, self.trips, start), BLOCK))

        def quad(place: Value) -> None:
            first = b(ops.add, start, place)
            totals = partial(self.subtree, first, QUADS, end)
            self.keep(place, b.branch(b(ops.lt, first, end), totals, lambda: self.zeros))

        b.each(const(INT, QUADS), quad, self.kept)
        b.each(const(INT, 4), lambda place: self.keep(place, self.folded(place, 4)), self.kept)
        return FALSE, *self.folded(const(INT, 0), 1)

    def subtree(self, first: Value, apart: int, end: Value) -> Values:
        """Of term `first`, which exists, and those that follow it so far `apart`."""
        b, second = self.b, self.b(ops.add, first, apart)
        if apart < PARTIALS:
            own = self.subtree(first, 2 * apart, end)
        else:
            own = self.term(first, self.zeros)[1:]
            if self.one_term_each:
                return own

        def with_the_rest() -> Values:
            if apart < PARTIALS:
                return self.plus(own, self.subtree(second, 2 * apart, end))
            return self.run_on(own, second, end)

        return b.branch(b(ops.lt, second, end), with_the_rest, lambda: own)

    def run_on(self, totals: Values, first: Value, end: Value) -> Values:
        """A partial total's later terms."""
        b = self.b

        def trip(k: Value, *values: Value) -> Values:
            return self.term(b(ops.add, first, b(ops.mul, k, PARTIALS)), values)

        # The limit is never passed, but shows that the loop is too brief to poll.
        count = b(ops.min_, b.ceil_div(b(ops.sub, end, first), PARTIALS), IN_ORDER)
        return b.loop(count, totals, trip, writes=())

    def term(self, number: Value, totals: Values) -> Values:
        return _InPlace(self.b, self.writer.map).inline(self.loop.regions[0], (number, *totals))

    def plus(self, xs: Values, ys: Values) -> Values:
        return list(map(partial(self.b, ops.add), xs, ys))

    def keep(self, place: Value, totals: Values) -> None:
        for memory, x in zip(self.kept, totals, strict=True):
            self.writer.set_entry(place, memory, x)

    def folded(self, first: Value, apart: int) -> Values:
        """Two more folds, of four totals that are kept."""
        places = (self.b(ops.add, first, n * apart) for n in range(4))
        w, x, y, z = ([*map(partial(self.writer.entry, k), self.kept, self.zeros)] for k in places)
        return self.plus(self.plus(w, y), self.plus(x, z))
