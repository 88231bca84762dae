"""Inner loops in which each lane walks along its own row, as in `t += a[i, k]` with lanes on `i`.

A gather would fetch one element at a time. Here each lane loads 16 bytes of its row, and shuffles
turn those into a vector for each of the next few trips.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from kdsl.backend.passes.analysis.affine import Affine, Poly
from kdsl.backend.passes.analysis.divergence import diverges
from kdsl.backend.passes.core.cost import WIDEST_SHUFFLE
from kdsl.backend.passes.core.emit import Emitter, Values
from kdsl.backend.passes.core.rewrite import defined_in
from kdsl.backend.passes.vector.interleave import concatenate
from kdsl.backend.passes.vector.widen import Widener
from kdsl.ir import ops
from kdsl.ir.nodes import FALSE, Op, Value, const
from kdsl.ir.opkind import Effect

MOST_ROWS = 16  # at a time, as each needs a pointer
LONGEST_TILE = ops.NARROW_ROW  # trips of a sum whose rows are copied
_PIECE = 128  # bits, within which shuffles are cheap
_SMALL_BODY = 32  # ops; a larger one hides its gathers

Rows = dict[Op, tuple[Poly, Poly]]  # each load's step from lane to lane, and where its row starts


def row_loads(loop: Op, counter: Value, varying: set[Value], affine: Affine) -> Rows:
    """Those of an inner loop, if `counter` has the lanes. They are all of one size."""
    body = loop.regions[0]
    if loop.kind is not ops.for_ or loop.effect > Effect.READS or body.results[0] is not FALSE:
        return {}
    if len(body.ops) > _SMALL_BODY or any(op.regions for op in body.ops) or diverges(loop, varying):
        return {}
    own, rows = defined_in(loop), Rows()
    for op in body.ops:
        if op.kind is not ops.load or op.mask or op.args[0] in own:
            continue
        bits, steps = op.result.type.bits, affine.linear(op.args[1], counter, varying)
        if not steps or bits < 32 or op.args[0].buffer_type.unit * 8 != bits:
            continue
        stride, (along, start) = steps[0], steps[1].split(affine.number(body.params[0]))
        is_far = stride.constant is None or abs(stride.constant) > WIDEST_SHUFFLE
        is_fixed = not affine.mentions(stride, own) and not affine.mentions(start, own)
        if along == 1 and is_far and is_fixed and bits == next(iter(rows), op).result.type.bits:
            rows[op] = stride, start
    return rows


def piece_length(loads: Iterable[Op]) -> int:
    return _PIECE // next(iter(loads)).result.type.bits


class RowWalk:
    """Emits one such loop of a strip. `lines` has each load's first offset and its lanes' step."""

    def __init__(self, strip: Widener, loop: Op, lines: dict[Op, tuple[Value, Value]]) -> None:
        self.strip, self.b, self.loop, self.lines = strip, strip.b, loop, lines
        b, trips = strip.b, strip.b(ops.max_, strip[loop.args[0]], 0)
        self.length = piece_length(lines)
        self.pieces = b(ops.floordiv, trips, self.length)
        self.done, self.left = b(ops.mul, self.pieces, self.length), b(ops.mod, trips, self.length)

    def emit(self) -> Values:
        return self.through_tiles() if self.loop[ops.SUM] else self.unrolled()

    def columns(self, load: Op, first: Value) -> Values:
        """What a load gives on each trip of a piece."""
        b, buffer, (start, step) = self.b, self.strip[load.args[0]], self.lines[load]
        starts = (b(ops.add, start, b(ops.mul, step, lane)) for lane in range(self.strip.lanes))
        pieces = [b(ops.load, buffer, b(ops.add, x, first), lanes=self.length) for x in starts]
        return _transposed(b, pieces)

    def gathered(self, load: Op, trip: Value) -> Value:
        b, (start, step) = self.b, self.lines[load]
        offsets = evenly_spaced(b, b(ops.add, start, trip), step, self.strip.lanes)
        return b(ops.load, self.strip[load.args[0]], offsets)

    def trip(self, counter: Value, values: Values, loaded: Iterable[Value]) -> Values:
        strip, (body,) = self.strip, self.loop.regions
        strip.bind([op.result for op in self.lines], list(loaded))
        rest = replace(body, ops=[op for op in body.ops if op not in self.lines])
        return FALSE, *strip.like(body.params[1:], strip.inline(rest, (counter, *values))[1:])

    def initial(self) -> Values:
        return self.strip.like(self.loop.regions[0].params[1:], self.strip.new(self.loop.args[1:]))

    def unrolled(self) -> Values:
        """A piece's trips at a time, and then the rest with gathers."""
        b = self.b

        def piece(number: Value, *carried: Value) -> Values:
            first, values = b(ops.mul, number, self.length), list(carried)
            columns = zip(*(self.columns(op, first) for op in self.lines), strict=True)
            for k, loaded in enumerate(columns):
                _, *values = self.trip(b(ops.add, first, k), values, loaded)
            return FALSE, *values

        def single(number: Value, *values: Value) -> Values:
            k = b(ops.add, self.done, number)
            return self.trip(k, values, (self.gathered(op, k) for op in self.lines))

        lanes = self.strip.lanes
        values = b.loop(self.pieces, self.initial(), piece, (), strip=lanes, unrolled=self.length)
        return b.loop(self.left, values, single, ())

    def through_tiles(self) -> Values:
        """A sum takes its terms in an order of its own, so its rows are transposed beforehand."""
        b, lanes = self.b, self.strip.lanes
        tiles = [self.tile(op) for op in self.lines]

        def term(k: Value, *totals: Value) -> Values:
            place = b(ops.mul, k, lanes)
            return self.trip(k, totals, (b(ops.load, x, place, lanes=lanes) for x in tiles))

        return b.loop(self.strip[self.loop.args[0]], self.initial(), term, (), **self.loop.attrs)

    def tile(self, load: Op) -> Value:
        b, lanes = self.b, self.strip.lanes
        memory = b(ops.alloc, LONGEST_TILE * lanes, element=load.result.type.element)

        def put(k: Value, column: Value) -> None:
            b.emit(ops.store, memory, b(ops.mul, k, lanes), column)

        def piece(number: Value) -> None:
            first = b(ops.mul, number, self.length)
            for k, column in enumerate(self.columns(load, first)):
                put(b(ops.add, first, k), column)

        def single(number: Value) -> None:
            k = b(ops.add, self.done, number)
            put(k, self.gathered(load, k))

        b.each(self.pieces, piece, [memory])
        b.each(self.left, single, [memory])
        return memory


def evenly_spaced(b: Emitter, first: Value, step: Value, lanes: int) -> Value:
    spread = b(ops.mul, b.splat(step, lanes), const(step.type.vector(lanes), np.arange(lanes)))
    return b(ops.add, b.splat(first, lanes), spread)


def _transposed(b: Emitter, pieces: Sequence[Value]) -> Values:
    """From a short vector for each lane, to a vector of all the lanes for each place in those."""
    n = pieces[0].type.lanes
    rows = [concatenate(b, pieces[k::n]) for k in range(n)]
    lanes = rows[0].type.lanes
    low = [
        block + k + side
        for block in range(0, lanes, n)
        for k in range(n // 2)
        for side in (0, lanes)
    ]
    halves = [tuple(k + half for k in low) for half in (0, n // 2)]
    for _ in range(n.bit_length() - 1):  # so many perfect shuffles transpose a square
        pairs = zip(rows[: n // 2], rows[n // 2 :], strict=True)
        rows = [b(ops.shuffle, x, y, pattern=half) for x, y in pairs for half in halves]
    return rows
