"""Packing and register tiles, for nests in which every row meets every column."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from kdsl.backend.passes.analysis.distances import Distances, Pair, are_apart
from kdsl.backend.passes.analysis.estimates import SHORT, counter_of, is_rectangular, memory_ops
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.cost import GATHER, cost
from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.fold import Folder
from kdsl.backend.passes.core.rewrite import Rewriter, defined_in, inside
from kdsl.backend.passes.core.verdicts import Refusal
from kdsl.backend.passes.jam import together
from kdsl.backend.passes.nest.transform import (
    Change,
    NestRewriter,
    Substituter,
    Survey,
    cannot_fail,
    each_part,
    inner_loops,
    only_child,
    runs_every_trip,
    transform,
    without,
)
from kdsl.ir import ops
from kdsl.ir.nodes import FALSE, TRUE, Function, Op, Value, const
from kdsl.ir.types import INT

_FEWEST_ROWS = 6  # that must share a panel to repay copying it
_MOST_DEPTH = 1 << 14  # so that a panel is a megabyte or two at most
_MOST_PACKED = 1 << 17  # elements of an operand that is copied whole
_BLOCK_BYTES = 1 << 18  # of panels, which stay in the second cache while the rows go by
_REGISTERS = 2  # across a panel
_MOST_ROWS = 6  # of a register tile
_MOST_ROWS_OF_SUMS = 4  # an ordered sum holds several totals for each result


def pack_panels(function: Function, context: Context) -> Function:
    """Copy what all rows read into the order that lanes want, and run several rows at a time.

    for i, j in rows, columns:                ->    for each panel p of b's columns, copied:
        c[i, j] = sum(a[i, k] * b[k, j])                for i in rows[::6], j in lanes:
                                                            six sums of a[i + ..., k] * p[k, j]
    """
    return transform(function, context, _pack)


def repays_packing(b: Folder, rows: Value, columns: Value) -> Value:
    return b(ops.and_, b(ops.le, _FEWEST_ROWS, rows), b(ops.le, SHORT, columns))


class _Operand(NamedTuple):
    load: Op
    depth: Op  # the loop that holds it


def _operands(rows: Op, columns: Op, survey: Survey) -> Iterator[_Operand]:
    """The loads of the loops in `columns` that move with both, and are the same for every row."""
    affine, variant = survey.affine, defined_in(rows)
    stored = {op.args[0] for op in inside(rows) if op.kind is ops.store}
    for depth in columns.regions[0].ops:
        if depth.kind is not ops.for_ or not depth.results or inner_loops(depth):
            continue
        if depth.regions[0].results[0] is not FALSE or not is_rectangular(rows, [columns, depth]):
            continue
        for op in memory_ops(depth.regions[0].ops):
            moves = affine.mentions(affine[op.args[1]], variant)
            plain = op.kind is ops.load and not op.mask and op.args[0] not in stored | variant
            if plain and {*moves} == {counter_of(columns), counter_of(depth)}:
                slides = survey.estimates.trips(depth) <= SHORT  # a window's loads overlap
                if not slides and (op[ops.SAFE] or cannot_fail(rows)):
                    yield _Operand(op, depth)


def _pack(rows: Op, survey: Survey) -> Change | None:
    if not runs_every_trip(rows) or len(inner_loops(rows)) < 2:
        return None
    for columns in filter(runs_every_trip, rows.regions[0].ops):
        operands = list(_operands(rows, columns, survey))
        if not operands or len({x.depth for x in operands}) > 1:
            continue
        if min(map(survey.estimates.trips, (rows, columns))) <= SHORT:
            continue
        try:
            return _Panels(rows, columns, operands, survey).change()
        except Refusal:
            cost_of = partial(survey.estimates.access_cost, loop=columns)
            if strided := [x for x in operands if cost_of(x.load) >= GATHER]:
                return _transposed(rows, columns, strided, survey)
    return None


class _Packer:
    """Holds copies of some operands. A panel is a run of `width` columns for each trip of depth."""

    def __init__(
        self,
        outer: Rewriter,
        columns: Op,
        operands: list[_Operand],
        width: Value,
        most_columns: Value,
        survey: Survey,
    ) -> None:
        self.outer, self.columns, self.width, self.survey = outer, columns, width, survey
        self.depth, b = operands[0].depth, outer.b
        # One spare run keeps the panels from sharing sets of the cache.
        self.runs = b(ops.add, b(ops.max_, outer[self.depth.args[0]], 0), 1)
        size = b(ops.mul, self.runs, most_columns)
        self.buffers = {x.load: b(ops.alloc, size, element=x.load.result.type) for x in operands}

    def place(self, panel: Value, k: Value, j: Value) -> Value:
        """`panel` is the number of its first column."""
        b = self.outer.b
        return b(ops.add, b(ops.add, b(ops.mul, panel, self.runs), b(ops.mul, k, self.width)), j)

    def fill(self, first: Value, count: Value) -> None:
        b, outer, affine = self.outer.b, self.outer, self.survey.affine

        def run(k: Value, panel: Value, length: Value) -> None:
            def element(j: Value) -> None:
                column = b(ops.add, b(ops.add, first, panel), j)
                at = {counter_of(self.depth): k, counter_of(self.columns): column}
                for load, buffer in self.buffers.items():
                    offset = affine.emit(b, affine[load.args[1]], lambda x: at.get(x) or outer[x])
                    value = b(ops.load, outer[load.args[0]], offset)
                    b.emit(ops.store, buffer, self.place(panel, k, j), value)

            b.each(length, element, across=_REGISTERS if length is self.width else 1)

        def along_rows(k: Value) -> None:
            """Whole panels come first: a copy of a fixed length needs no loop."""
            whole = b(ops.floordiv, count, self.width)
            b.each(whole, lambda n: run(k, b(ops.mul, n, self.width), self.width))
            done = b(ops.mul, whole, self.width)
            run(k, done, b(ops.min_, b(ops.sub, count, done), self.width))

        # A position of their own keeps the copying loops out of the source loops' verdicts.
        at, b.at, depth = b.at, b.at._replace(column=-1), outer[self.depth.args[0]]
        if self.survey.estimates.traffic(self.buffers, self.columns) < GATHER:
            b.each(depth, along_rows)
        else:
            each_part(b, count, self.width, lambda *part: b.each(depth, lambda k: run(k, *part)))
        b.at = at

    def reader(
        self, outer: Rewriter, panel: Value, column: Value | None = None, stores: Value = TRUE
    ) -> Rewriter:
        """A copier of the nest, whose operands come from this panel."""

        def read(buffer: Value, copy: Rewriter) -> Value:
            j = column or copy[counter_of(self.columns)]
            return copy.b(ops.load, buffer, self.place(panel, copy[counter_of(self.depth)], j))

        return _RowCopier(outer, {op: partial(read, x) for op, x in self.buffers.items()}, stores)


class _RowCopier(Substituter):
    def __init__(
        self, outer: Rewriter, given: Mapping[Op, Callable[[Rewriter], Value]], stores: Value
    ) -> None:
        super().__init__(outer, given)
        self.stores = stores

    def visit(self, op: Op) -> Values:
        copy = partial(super().visit, op)
        return self.b.branch(self.stores, copy) if op.kind is ops.store else copy()


def _transposed(rows: Op, columns: Op, operands: list[_Operand], survey: Survey) -> Change | None:
    """Where the trips must keep their order, a small operand is copied whole."""
    stored = [op.args[0] for op in inside(rows) if op.kind is ops.store]
    if any(op.kind.effect > ops.store.effect for op in inside(rows)):
        return None
    if not defined_in(rows).isdisjoint(stored):
        return None
    apart: dict[Pair, None] = {(x.load.args[0], y): None for x in operands for y in stored}

    def guard(b: Folder, new: Callable[[Value], Value]) -> Value:
        trips = [new(x.args[0]) for x in (rows, columns, operands[0].depth)]
        small = b(ops.le, trips[1], b(ops.floordiv, _MOST_PACKED, b(ops.max_, trips[2], 1)))
        return b.all(repays_packing(b, *trips[:2]), small, are_apart(b, new, apart))

    def emit(rewriter: NestRewriter) -> Values:
        width = rewriter[columns.args[0]]
        packer = _Packer(rewriter, columns, operands, width, width, survey)
        packer.fill(const(INT, 0), width)
        return packer.reader(rewriter, const(INT, 0)).visit_for(rows)

    return Change(emit, guard, rare=False)


class _Panels:
    """Where rows and columns may run in any order: a narrow panel at a time, for a tile of rows."""

    def __init__(self, rows: Op, columns: Op, operands: list[_Operand], survey: Survey) -> None:
        self.rows, self.columns, self.operands, self.survey = rows, columns, operands, survey
        self.depth, machine = operands[0].depth, survey.machine
        if only_child(rows) is not columns or rows.results or columns.results:
            raise Refusal("its rows do more than run over the columns")
        if not cannot_fail(rows) or inner_loops(columns) != [self.depth]:
            raise Refusal("its trips must keep their order")
        self.distances = Distances([rows, columns], survey.estimates)
        for first, _, distance in self.distances.dependences():
            if distance != (0, 0) or first in rows.regions[0].ops:
                raise Refusal("its trips depend on each other")
        work = [op for op in inside(self.depth) if op.results and op.results[0].type is not INT]
        data = [x.type.bits for op in work for x in op.results if not x.type.is_bool]
        self.width = _REGISTERS * machine.vector_bits // max([32, *data])
        spare = sum(cost(op, machine) for op in work if op.kind is not ops.load) > 2
        room = machine.vector_registers // _REGISTERS - len(operands) - 1 - 2 * spare
        most = _MOST_ROWS_OF_SUMS if self.depth[ops.SUM] else _MOST_ROWS
        self.height = max(min(room // len(self.depth.results), most), 1)

    def change(self) -> Change:
        def guard(b: Folder, new: Callable[[Value], Value]) -> Value:
            rows, columns, depth = (new(x.args[0]) for x in (self.rows, self.columns, self.depth))
            tiled = self.survey.affine.facts[self.depth.args[0]].high <= _MOST_DEPTH
            shallow = TRUE if tiled else b(ops.le, depth, _MOST_DEPTH)
            return b.all(repays_packing(b, rows, columns), shallow, self.distances.guard(b, new))

        return Change(self.emit, guard, rare=False)

    def emit(self, rewriter: NestRewriter) -> Values:
        b, width = rewriter.b, const(INT, self.width)
        rows, columns, depth = (rewriter[x.args[0]] for x in (self.rows, self.columns, self.depth))
        run = self.width * sum(x.load.result.type.bits for x in self.operands) // 8
        panels = b(ops.max_, b(ops.floordiv, _BLOCK_BYTES // run, b(ops.max_, depth, 1)), 1)
        most = b(ops.mul, b(ops.min_, panels, b.ceil_div(columns, width)), width)
        packer = _Packer(rewriter, self.columns, self.operands, width, most, self.survey)

        def block(left: Value, count: Value) -> None:
            packer.fill(left, count)
            # Marked as what an unrolled loop leaves, so that it is not jammed again.
            b.each(b.ceil_div(rows, self.height), partial(across, left, count), remainder=True)

        def across(left: Value, count: Value, number: Value) -> None:
            each_part(b, count, width, partial(tile, b(ops.mul, number, self.height), left))

        def tile(top: Value, left: Value, panel: Value, count: Value) -> None:
            """Past the last row, a tile works that row out again and stores nothing."""

            def column(j: Value) -> None:
                copies, last = list[Rewriter](), b(ops.sub, rows, 1)
                for row in (b(ops.add, top, n) for n in range(self.height)):
                    exists = b(ops.le, row, last) if copies else TRUE
                    copies.append(copy := packer.reader(rewriter, panel, j, exists))
                    outside = without(self.rows.regions[0], self.columns)
                    copy.inline(outside, [b(ops.min_, row, last)])
                counter = b(ops.add, b(ops.add, left, panel), j)
                together(copies, self.columns.regions[0], [[counter]] * self.height)

            at, b.at, hints = b.at, self.columns.at, rewriter.hints(self.columns)
            b.each(count, column, **hints, across=_REGISTERS, independent=True)
            b.at = at

        each_part(b, columns, most, block)
        return ()
