"""Writes out the documented order of a float sum, which `passes/reorder.py` describes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from kdsl.backend.passes.analysis.chains import Chain, identity
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.emit import Emitter, Values
from kdsl.backend.passes.core.rewrite import Rewriter
from kdsl.backend.target import Vectors
from kdsl.ir import ops
from kdsl.ir.nodes import FALSE, Const, Op, Value, const
from kdsl.ir.opkind import Attrs, OpKind
from kdsl.ir.types import F32, INT, Type

IN_ORDER = 16  # the most terms that any one total takes in a row
PARTIALS = 64
BLOCK = IN_ORDER * PARTIALS
MOST_SPANS = 64  # of blocks, for threads to share
_SHORTEST_SPAN = 8  # blocks
_TREE_HEIGHT = 54  # enough for 2**56 terms, even with a leaf for each partial total
_BIT_REVERSED = np.array([int(f"{n:06b}"[::-1], 2) for n in range(PARTIALS)], np.uint8)

Sums = dict[int, Chain]  # by position among the loop's carried values
# From a leaf's number and the carried values to `(stop, *carried)`, with the leaf's own totals.
Leaf = Callable[[Value, Values], Values]


def _neutral(by: OpKind, t: Type) -> Value:
    return const(t, identity(by, t))


def is_short(loop: Op) -> bool:
    return isinstance(trips := loop.args[0], Const) and trips.number <= IN_ORDER


def plain_sums(loop: Op) -> Sums:
    """Those of a loop that is marked `SUM`."""
    return {n: Chain(ops.add, set(), False) for n in range(len(loop.results))}


class SumWriter(Rewriter):
    def __init__(self, builder: Emitter, context: Context, sums: dict[Op, Sums]) -> None:
        super().__init__(builder)
        self.machine, self.threaded, self.sums = context.machine, context.options.threads > 1, sums

    def term(self, loop: Op, counter: Value, values: Values, short: Value) -> Values:
        """One trip. Unless the sum is `short`, what its inner loops add counts as one term."""
        b, current, aside = self.b, list(values), {}
        for n, found in self.sums[loop].items():
            if found.nested:
                neutral = _neutral(found.by, values[n].type)
                current[n] = b(ops.select, short, values[n], neutral)
                aside[n] = b(ops.select, short, neutral, values[n])
        results = list(self.inline(loop.regions[0], (counter, *current)))
        for n, held in aside.items():
            results[n + 1] = b(self.sums[loop][n].by, held, results[n + 1])
        return results

    def in_leaves(self, loop: Op, trips: Value, initial: Values, short: Value) -> Values:
        """As `in_blocks`, for trips that may run in any order, and whose totals may be vectors.

        Folding in halves is adding pairwise in bit-reversed order, so one tree covers all the
        partial totals of all the blocks. A `short` sum has one leaf, which runs on in order.
        """
        b, sums, zeros = self.b, self.sums[loop], [_neutral(ops.add, x.type) for x in initial]
        pairs = zip(initial, zeros, strict=True)
        starts = [b(ops.select, b.splat(short, x.type.lanes), x, zero) for x, zero in pairs]

        def leaf(number: Value, _: Values) -> Values:
            return FALSE, *self.leaf(loop, trips, number, starts, short)

        totals = self.pairwise(sums, b(ops.select, short, 1, self.leaf_count(trips)), initial, leaf)
        return [
            b(ops.add, b(ops.select, b.splat(short, x.type.lanes), zero, x), total)
            for x, zero, total in zip(initial, zeros, totals, strict=True)
        ]

    def entry(self, place: Value, memory: Value, like: Value) -> Value:
        """One of an array of totals, which may be vectors."""
        wide = {"lanes": like.type.lanes} if like.type.lanes > 1 else {}
        return self.b(ops.load, memory, self.b(ops.mul, place, like.type.lanes), **wide)

    def set_entry(self, place: Value, memory: Value, total: Value) -> None:
        self.b.emit(ops.store, memory, self.b(ops.mul, place, total.type.lanes), total)

    def spacing(self, trips: Value) -> Value:
        """1 if only every other leaf counts: with so few terms, the first fold adds only zeros."""
        return self.b.convert(self.b(ops.le, trips, PARTIALS // 2), INT)

    def leaf_count(self, trips: Value) -> Value:
        b = self.b
        slots = b(ops.mul, b.ceil_div(trips, BLOCK), PARTIALS)
        return b(ops.shr, slots, self.spacing(trips), in_range=True)

    def leaf(self, loop: Op, trips: Value, number: Value, starts: Values, short: Value) -> Values:
        """One partial total, by its place in the tree."""
        b, places = self.b, self.b(ops.table, data=_BIT_REVERSED)
        place = b(ops.and_, b(ops.shl, number, self.spacing(trips), in_range=True), PARTIALS - 1)
        slot = b.convert(b(ops.load, places, place, safe=True), INT)
        first = b(ops.add, b(ops.mul, b(ops.floordiv, number, PARTIALS), BLOCK), slot)
        count = b(ops.select, short, trips, b.ceil_div(b(ops.sub, trips, first), PARTIALS))
        step = b(ops.select, short, 1, const(INT, PARTIALS))

        def trip(k: Value, *totals: Value) -> Values:
            return self.term(loop, b(ops.add, first, b(ops.mul, k, step)), totals, short)

        return b.loop(b(ops.min_, count, IN_ORDER), starts, trip, writes=())

    def carries(self, number: Value, last: Value) -> tuple[Value, Value]:
        """How many subtrees wait before this leaf, and how many of them it is now added to."""
        b, height = self.b, self.b(ops.popcount, number)
        merges = b(ops.select, last, height, b(ops.ctz, b(ops.add, number, 1)))
        # The limit is never reached, but shows that the loop is too brief to poll.
        return height, b(ops.min_, merges, _TREE_HEIGHT) if self.machine.wide_vectors else merges

    def in_blocks(self, loop: Op, trips: Value, initial: Values, short: Value) -> Values:
        """If `short` holds, every term goes to the first partial total, which runs on in order."""
        b, sums = self.b, self.sums[loop]

        def block(number: Value, values: Values) -> Values:
            first = b(ops.mul, number, BLOCK)
            count = b(ops.min_, b(ops.sub, trips, first), BLOCK)
            starts = [initial[n] if n in sums else x for n, x in enumerate(values)]
            return self.block(loop, first, count, starts, short)

        blocks = b.ceil_div(trips, BLOCK)
        leaves_early = loop.regions[0].results[0] is not FALSE
        if self.threaded and not leaves_early and not any(x.nested for x in sums.values()):
            results = list(self.in_spans(sums, blocks, initial, block))
        else:
            results = list(self.pairwise(sums, blocks, initial, block))
        for n, found in sums.items():
            before = b(ops.select, short, _neutral(found.by, initial[n].type), initial[n])
            results[n] = b(found.by, before, results[n])
        return results

    def block(self, loop: Op, first: Value, count: Value, starts: Values, short: Value) -> Values:
        """Gives `(stop, *carried)`, with the block's own totals."""
        b, (body,), sums = self.b, loop.regions, self.sums[loop]
        partials = {n: b(ops.alloc, PARTIALS, element=starts[n].type) for n in sums}
        marked = {"partial": True} if short is FALSE else {}  # so the vectoriser knows the slots
        across: Attrs = {"across": loop[ops.ACROSS]} if loop[ops.ACROSS] and short is FALSE else {}
        last_slot = b(ops.select, short, const(INT, 0), PARTIALS - 1)
        for n, memory in partials.items():
            run_on = partial(b.emit, ops.store, memory, 0, starts[n])
            b.branch(short, run_on, partial(self.clear, memory, sums[n].by))

        def trip(counter: Value, _: Value, *values: Value) -> Values:
            slot, current = b(ops.and_, counter, last_slot), list(values)
            for n, memory in partials.items():
                current[n] = b(ops.load, memory, slot, **marked)
            stop, *following = self.term(loop, b(ops.add, first, counter), current, short)
            for n, memory in partials.items():
                b.emit(ops.store, memory, slot, following[n], **marked)
                following[n] = values[n]
            return stop, stop, *following

        stopped, *after = b.loop(count, [FALSE, *starts], trip, **across)
        for n, memory in partials.items():
            only = partial(b.emit, ops.load, memory, 0)
            (after[n],) = b.branch(short, only, partial(self.fold, memory, sums[n].by))
        return FALSE if body.results[0] is FALSE else stopped, *after

    def pairwise(self, sums: Sums, count: Value, initial: Values, leaf: Leaf) -> Values:
        """Adds up leaves as a binary counter carries: a stack holds a subtree for each set bit."""
        b = self.b
        types = {n: initial[n].type for n in sums}
        stacks = {
            n: b(ops.alloc, _TREE_HEIGHT * t.lanes, element=t.element) for n, t in types.items()
        }

        def trip(number: Value, *values: Value) -> Values:
            stop, *following = leaf(number, values)
            last = b(ops.or_, stop, b(ops.eq, b(ops.add, number, 1), count))
            height, merges = self.carries(number, last)

            def merge(step: Value, *totals: Value) -> Values:
                top = b(ops.sub, b(ops.sub, height, 1), step)
                pairs = zip(sums, totals, strict=True)
                return FALSE, *(b(sums[n].by, self.entry(top, stacks[n], x), x) for n, x in pairs)

            def push() -> Values:
                for n in sums:
                    self.set_entry(b(ops.sub, height, merges), stacks[n], following[n])
                return ()

            merged = b.loop(merges, [following[n] for n in sums], merge, cold=True)
            for n, total in zip(sums, merged, strict=True):
                following[n] = total
            b.branch(last, tuple, push)
            return stop, *following

        return b.loop(count, initial, trip)

    def in_spans(self, sums: Sums, blocks: Value, initial: Values, block: Leaf) -> Values:
        """The same tree, cut into whole subtrees that threads can take."""
        b = self.b
        needed = b(ops.max_, b.ceil_div(blocks, MOST_SPANS), _SHORTEST_SPAN)
        length = b(ops.shl, 1, b(ops.sub, INT.bits, b(ops.clz, b(ops.sub, needed, 1))))
        length = b(ops.min_, b(ops.max_, length, 1), 1 << _TREE_HEIGHT)  # for the range analysis
        totals = {n: b(ops.alloc, MOST_SPANS, element=initial[n].type) for n in sums}

        def span(number: Value, *values: Value) -> Values:
            first = b(ops.mul, number, length)
            count = b(ops.min_, b(ops.sub, blocks, first), length)
            after = self.pairwise(
                sums, count, values, lambda k, xs: block(b(ops.add, first, k), xs)
            )
            for n, memory in totals.items():
                b.emit(ops.store, memory, number, after[n])
            return FALSE, *(values[n] if n in sums else x for n, x in enumerate(after))

        def finished(number: Value, values: Values) -> Values:
            loads = {n: b(ops.load, memory, number) for n, memory in totals.items()}
            return FALSE, *(loads.get(n, x) for n, x in enumerate(values))

        spans = b.ceil_div(blocks, length)
        return self.pairwise(sums, spans, b.loop(spans, initial, span, spans=True), finished)

    def row_lanes(self) -> int:
        """How many partial totals one vector op takes, if the machine has such ops."""
        if self.machine.vectors is Vectors.LANES:
            return min(PARTIALS, self.machine.vector_bits // F32.bits)
        whole = Op(ops.reduce, [Value(F32.vector(PARTIALS))], {"by": ops.add}, [F32], self.b.at)
        return PARTIALS if self.machine.has(whole) else 0

    def clear(self, partials: Value, by: OpKind) -> Values:
        b, t = self.b, partials.type.element
        if lanes := self.row_lanes():
            for row in range(0, PARTIALS, lanes):
                b.emit(ops.store, partials, row, _neutral(by, t.vector(lanes)))
        else:
            b.each(const(INT, PARTIALS), lambda k: b.emit(ops.store, partials, k, _neutral(by, t)))
        return ()

    def fold(self, partials: Value, by: OpKind) -> Values:
        b = self.b
        if lanes := self.row_lanes():
            rows = [b(ops.load, partials, row, lanes=lanes) for row in range(0, PARTIALS, lanes)]
            while half := len(rows) // 2:
                rows = [b(by, x, y) for x, y in zip(rows[:half], rows[half:], strict=True)]
            return b.emit(ops.reduce, rows[0], by=by)

        def combine(half: int, slot: Value) -> None:
            low, high = (b(ops.load, partials, x) for x in (slot, b(ops.add, slot, half)))
            b.emit(ops.store, partials, slot, b(by, low, high))

        half = PARTIALS
        while half := half // 2:
            b.each(const(INT, half), partial(combine, half))
        return b.emit(ops.load, partials, 0)
