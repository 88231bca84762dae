"""Streams the arrays that outgrow the unified buffer through it, by rows or by tiles of a row.

The small arrays stay in the buffer. The others are `far`: they lie in global memory, and the code
works on copies of the sections that it touches.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations

from numpy.lib.array_utils import byte_bounds

from kdsl.backend.machine.lanes.meanings import Lanes, helper
from kdsl.backend.machine.lanes.passes.columns import LoopMarker
from kdsl.backend.machine.lanes.passes.fuse import drop_unread_arrays
from kdsl.backend.machine.lanes.passes.sections import Footprints, Section, merged, names_its_arrays
from kdsl.backend.passes.analysis.affine import affine_of
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.emit import Emitter, Values
from kdsl.backend.passes.core.rewrite import Rewriter, inside
from kdsl.backend.passes.simplify import simplify, tidy
from kdsl.backend.targets.ascend.interchange import walk_along_rows
from kdsl.backend.targets.ascend.intrinsics.memory import BLOCK
from kdsl.backend.targets.ascend.isa import BUFFER_BYTES
from kdsl.ir import ops
from kdsl.ir.errors import MachineError
from kdsl.ir.nodes import FALSE, Const, Function, Op, Region, Value, const
from kdsl.ir.opkind import Effect, flag, required
from kdsl.ir.types import I32

_LIMITS = [1 << n for n in range(16, 10, -1)]  # on a tile's bytes, tried in turn
_FOR_TABLES = 6 * 1024  # bytes that are left for the constants of later passes
_REGISTER = 64  # the fewest trips of an innermost loop that are worth a copy

COUNT, SIZE, INWARD = required("count", int), required("size", int), flag("inward")


@helper(lambda *_, **__: (), effect=Effect.WRITES, attributes=(COUNT, SIZE, INWARD))
def transfer(
    to: Lanes, source: Lanes, start: Lanes, *, count: int, size: int, inward: bool
) -> None:
    """Copy between a tile and a far array, from `start` in that. It has only `size` elements."""
    b = start.b
    with b.region(I32) as body:
        near = Lanes(b, body.params[0])
        far = near + start
        inside = (far >= 0) & (far < size)
        x = to.emit(ops.load, source, far if inward else near, inside)
        to.emit(ops.store, to, near if inward else far, x, inside)
        body.results = (FALSE,)
    b.for_(const(I32, count), (), body)


class _Untileable(Exception):
    def __init__(self, section: Section) -> None:
        self.buffer, self.access = section.buffer, section.accesses[0]


def stream_through_buffer(function: Function, context: Context) -> Function:
    """Copy in what each stretch of code reads of the far arrays, and copy out what it writes.

    for r in range(128):    ->    for r in range(0, 128, 4):
        y[r] = f(x[r])                a[:] = x[r : r + 4]
                                      for k in range(4): b[k] = f(a[k])
                                      y[r : r + 4] = b
    """
    sizes = _sizes(function, context)
    needed = _bytes_needed(sizes, context)
    # What intrinsics touch is the programmer's to arrange, as on the chip.
    plain = all(op.kind in (ops.load, ops.store) for op in function.body.walk() if _takes_array(op))
    if needed + _FOR_TABLES <= BUFFER_BYTES or not plain or not names_its_arrays(function):
        return function
    renamed = _without_second_names(function, context)
    try:
        if any(op[ops.ACROSS] for op in function.body.walk()):
            with suppress(_Untileable):
                return _streamed(renamed, context)
            with suppress(_Untileable):
                return _streamed(walk_along_rows(renamed, context), context)
            # A loop that does not take the lanes can make its copies trip by trip.
            across = {op for op in renamed.body.walk() if op[ops.ACROSS]}
            renamed = LoopMarker(across, {"across": None}).function(renamed)
        return _streamed(renamed, context)
    except _Untileable as error:
        if needed <= BUFFER_BYTES:
            return function
        at, name = error.access.at.outermost, error.buffer.name and f"`{error.buffer.name}`"
        raise MachineError(
            f"{at}: the arrays take {needed:,} bytes, but ascend has {BUFFER_BYTES // 1024} KiB, "
            f"and `{at.text}` cannot be tiled: nearby trips reach too widely into "
            f"{name or 'its array'}, or through another name for it; walk along rows, or pass a "
            "slice at a time"
        ) from None


def spare_bytes(function: Function, context: Context) -> int:
    """What is left of the buffer."""
    far = {op.args[op[INWARD]] for op in function.body.walk() if op.kind is transfer}
    near = {x: n for x, n in _sizes(function, context).items() if x not in far}
    return max(BUFFER_BYTES - _FOR_TABLES - _bytes_needed(near, context), 0)


def _takes_array(op: Op) -> bool:
    return any(x.type.is_buffer for x in op.args)


def _itemsize(buffer: Value) -> int:
    return buffer.type.element.bits // 8


def _sizes(function: Function, context: Context) -> dict[Value, int]:
    """The bytes of every array."""
    spans = {x: byte_bounds(memory.array) for x, memory in context.bound.items()}
    sizes = {x: high - low for x, (low, high) in spans.items()}
    for op in function.body.walk():
        if op.kind is ops.table:
            sizes[op.result] = op[ops.DATA].nbytes
        elif op.kind is ops.alloc and isinstance(op.args[0], Const):
            sizes[op.result] = op.args[0].number * _itemsize(op.result)
    return sizes


def _bytes_needed(sizes: dict[Value, int], context: Context) -> int:
    """Arguments that overlap count once."""
    total = end = 0
    for low, high in sorted(
        byte_bounds(context.bound[x].array) for x in sizes if x in context.bound
    ):
        total, end = total + max(high - max(low, end), 0), max(high, end)
    return total + sum(n for x, n in sizes.items() if x not in context.bound) + BLOCK * len(sizes)


def _without_second_names(function: Function, context: Context) -> Function:
    """An array that is passed twice, as to work in place, goes by its first name."""
    first: dict[object, Value] = {}
    known = {
        x: first.setdefault((m.address, byte_bounds(m.array), x.type), x)
        for x, m in context.bound.items()
    }
    renamed = Rewriter(Emitter(), known).function(function)
    renamed.body.params = function.body.params
    return renamed


def _streamed(function: Function, context: Context) -> Function:
    """With the largest tiles that fit. An array that cannot be tiled stays whole, if it can."""
    used = {x for op in function.body.walk() for x in op.args}
    sizes = {x: n for x, n in _sizes(function, context).items() if x in used}
    overlapping = [pair for pair in combinations(sizes, 2) if not context.disjoint(*pair)]
    whole = {x for pair in overlapping for x in pair}
    failure = None
    for limit in _LIMITS:
        while True:
            far = {x: n for x, n in sizes.items() if n > limit and x not in whole}
            near = _bytes_needed({x: n for x, n in sizes.items() if x not in far}, context)
            if near + _FOR_TABLES > BUFFER_BYTES:
                break
            try:
                stager = _Stager(
                    _StripMiner(function, context, far, limit).run(), context, far, limit
                )
                staged = stager.run()
            except _Untileable as error:
                failure = (
                    failure if failure and sizes[failure.buffer] > sizes[error.buffer] else error
                )
                whole.add(error.buffer)
                continue
            if near + stager.tile_bytes + _FOR_TABLES <= BUFFER_BYTES:
                return simplify(drop_unread_arrays(tidy(staged, context), context), context)
            break
    largest = max(whole or sizes, key=sizes.__getitem__, default=None)
    sections = Footprints(affine_of(function, context)).of(function.body.ops).touched
    raise failure or _Untileable(next(x for x in sections if x.buffer is largest))


class _Tiler(Rewriter):
    """What both steps need: the sections of the far arrays that code touches."""

    def __init__(
        self, function: Function, context: Context, far: dict[Value, int], limit: int
    ) -> None:
        super().__init__(Emitter())
        self.source, self.context, self.far, self.limit = function, context, far, limit
        self.footprints = Footprints(affine_of(function, context))

    def windows(self, code: Sequence[Op]) -> list[Section]:
        touched = (x for x in self.footprints.of(code).touched if x.buffer in self.far)
        return merged(touched, gap=_REGISTER)

    def misfit(self, windows: Sequence[Section]) -> Section | None:
        """One that is too large; or that is written, and may meet another."""
        for x in windows:
            rivals = (y for y in windows if y is not x and y.buffer is x.buffer)
            if x.size * _itemsize(x.buffer) > self.limit or (
                x.writes and not all(map(x.misses, rivals))
            ):
                return x
        return None


class _StripMiner(_Tiler):
    """A loop that does not fit becomes a loop over runs of trips that do."""

    def run(self) -> Function:
        return self.function(self.source)

    def visit(self, op: Op) -> Values:
        # An array keeps its identity, by which `far` knows it.
        return (
            self.b.append(op)
            if op.kind in (ops.alloc, ops.table) and op.result in self.far
            else super().visit(op)
        )

    def trips_that_fit(self, loop: Op) -> int:
        (body,), most = loop.regions, self.limit
        windows, nest = self.windows(body.ops), any(op.kind in ops.LOOPS for op in inside(loop))
        if self.misfit(windows):
            return 1
        moving: list[tuple[Section, int]] = []
        for x in windows:
            if (step := self.footprints.step(x, body.params[0])) is None:
                return 1
            moving.append((x, step))
            # A row that would start off a block, or far from the last, gets a tile to itself.
            ragged = x.size >= _REGISTER and step * _itemsize(x.buffer) % BLOCK
            if nest and (ragged or abs(step) > 2 * x.size):
                return 1
            most = min(most, (self.limit // _itemsize(x.buffer) - x.size) // max(abs(step), 1) + 1)
        each = 1 << most.bit_length() - 1
        # Windows that lie apart in one trip may grow into one over many.
        while each > 1 and self.misfit(
            merged((x.swept(step * (each - 1)) for x, step in moving), gap=_REGISTER)
        ):
            each //= 2
        return each if nest or each >= _REGISTER else 1

    def visit_for(self, op: Op) -> Values:
        if not self.misfit(self.windows([op])) or (each := self.trips_that_fit(op)) == 1:
            return super().visit_for(op)
        b, (body,), (trips, *initial) = self.b, op.regions, self.new(op.args)
        t = trips.type

        def run(first: Value, count: Value, values: Values) -> Values:
            """Gives `(stop, *carried)`."""

            def trip(counter: Value, _: Value, *values: Value) -> Values:
                stop, *following = self.inline(body, (b(ops.add, first, counter), *values))
                return stop, stop, *following

            stopped, *results = b.loop(count, [FALSE, *values], trip, **op.attrs)
            return FALSE if body.results[0] is FALSE else stopped, *results

        def tile(number: Value, *values: Value) -> Values:
            first = b(ops.mul, number, each)
            return run(
                first,
                const(t, each) if even else b(ops.min_, b(ops.sub, trips, first), each),
                values,
            )

        even = isinstance(trips, Const) and body.results[0] is FALSE
        if even and isinstance(trips, Const):
            tiles, left = divmod(trips.number, each)
            values = b.loop(const(t, tiles), initial, tile)
            return run(const(t, tiles * each), const(t, left), values)[1:] if left else values
        return b.loop(b.ceil_div(b(ops.max_, trips, 0), each), initial, tile)


class _Stager(_Tiler):
    """Puts the copies around the longest runs of statements that fit."""

    def run(self) -> Function:
        # Each array's tiles serve all its stages, so their sizes are known only at the end.
        self.tiles: dict[tuple[Value, int], Value] = {}
        self.lengths: Counter[Value] = Counter()
        self.moved: dict[Op, tuple[Section, Value]] = {}  # each access's window, and its tile
        staged = self.function(self.source)
        allocator = Rewriter(Emitter())
        allocator.b.at = self.source.interface.at
        for tile, length in self.lengths.items():
            allocator.bind(
                [tile], allocator.b.emit(ops.alloc, const(I32, length), element=tile.type.element)
            )
        return allocator.function(staged)

    @property
    def tile_bytes(self) -> int:
        return sum(length * _itemsize(tile) + BLOCK for tile, length in self.lengths.items())

    def runs(self, code: Sequence[Op]) -> Iterator[tuple[list[Op], list[Section]]]:
        """The code in order, as stages with their windows, and single ops that have none."""
        start = 0
        while start < len(code):
            end, windows = start + 1, list[Section]()
            if self.windows([code[start]]):
                for last in (n for n in range(start, len(code)) if self.windows([code[n]])):
                    if misfit := self.misfit(wider := self.windows(code[start : last + 1])):
                        if not windows:
                            self.check_divisible(code[start], misfit)
                        break
                    end, windows = last + 1, wider
            yield list(code[start:end]), windows
            start = end

    def check_divisible(self, op: Op, misfit: Section) -> None:
        """Stages can go inside a branch or a nest, but not an access or a loop that takes lanes."""
        nest = not op[ops.ACROSS] and any(x.kind in ops.LOOPS for x in inside(op))
        if op.kind is ops.if_ or nest:
            return
        # What does not fit even for one trip has kept the other arrays from being tiled.
        trip = [x for region in op.regions for x in region.ops]
        raise _Untileable(self.misfit(self.windows(trip)) or misfit)

    def inline(self, region: Region, arguments: Values = ()) -> Values:
        if self.moved:
            return super().inline(region, arguments)
        self.bind(region.params, arguments)
        for code, windows in self.runs(region.ops):
            footprint, copies = self.footprints.of(code), []
            for n, x in enumerate(windows):
                key = x.buffer, sum(y.buffer is x.buffer for y in windows[:n])
                tile = self.tiles.setdefault(
                    key, Value(x.buffer.type, name=f"{x.buffer.name or 'local'}_tile")
                )
                self.lengths[tile] = max(self.lengths[tile], x.size)
                self.moved |= dict.fromkeys(x.accesses, (x, tile))
                read = any(y.accesses[0] in x.accesses for y in footprint.exposed)
                if read or (x.writes and not any(y.contains(x) for y in footprint.covered)):
                    self.copy(x, tile, inward=True)
                copies += [(x, tile)] if x.writes else []
            super().inline(Region(ops=code))
            for x, tile in copies:
                self.copy(x, tile, inward=False)
            self.moved = {}
        return self.new(region.results)

    def copy(self, window: Section, tile: Value, inward: bool) -> None:
        b, array = self.b, window.buffer
        at, b.at = b.at, next(x for x in window.accesses if inward or not x.results).at
        start = self.footprints.affine.emit(b, window.start, self.__getitem__, I32)
        ends = (tile, self[array]) if inward else (self[array], tile)
        b.emit(
            transfer,
            *ends,
            start,
            count=window.size,
            size=self.far[array] // _itemsize(array),
            inward=inward,
        )
        b.at = at

    def visit(self, op: Op) -> Values:
        if op not in self.moved:
            return super().visit(op)
        (window, tile), affine = self.moved[op], self.footprints.affine
        offset = affine.emit(self.b, affine[op.args[1]] - window.start, self.__getitem__, I32)
        return self.b.emit(op.kind, tile, offset, *self.new(op.args[2:]), **op.attrs)
