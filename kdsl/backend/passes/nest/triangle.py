"""Interchange of a triangular nest, which is analysed as the rectangle around it."""

from collections.abc import Callable
from typing import NamedTuple

from kdsl.backend.passes.analysis.affine import Affine, Bounds, Poly
from kdsl.backend.passes.analysis.distances import Distances, keeps_order
from kdsl.backend.passes.analysis.estimates import Estimates, counter_of, memory_ops
from kdsl.backend.passes.analysis.limits import limits_for, within_limits
from kdsl.backend.passes.analysis.ranges import Facts
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.cost import GATHER
from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.fold import Folder
from kdsl.backend.passes.core.rewrite import Rewriter, defined_in, inside
from kdsl.backend.passes.nest.transform import (
    Change,
    Survey,
    cannot_fail,
    inner_loops,
    only_child,
    runs_every_trip,
    transform,
    without,
)
from kdsl.ir import ops
from kdsl.ir.nodes import Function, Op, Region, Value, const
from kdsl.ir.opkind import Effect
from kdsl.ir.types import INT

_FEWEST_TRIPS = 16


def interchange_triangles(function: Function, context: Context) -> Function:
    """Walk a triangle along its rows, where the source goes down its columns.

    for j in range(n):                ->    for i in range(n):
        for i in range(j, n):                   for j in range(i + 1):
            b[i, j] = a[i, j]                       b[i, j] = a[i, j]
    """
    return transform(function, context, _interchange)


class _Triangle(NamedTuple):
    """Outer trip `t` has `first + growth * t` inner ones. Its trip `u` is row `u + slope * t`."""

    outer: Op
    inner: Op
    affine: Affine
    first: Poly
    growth: int
    slope: int

    def emit(self, copy: Rewriter, as_rectangle: bool = False) -> Values:
        """Rows outermost. The rectangle has points that the triangle lacks, and must not run."""
        b, slope, end_slope = copy.b, self.slope, self.slope + self.growth
        columns, first = copy[self.outer.args[0]], self.affine.emit(b, self.first, copy.__getitem__)
        last, hints = b(ops.sub, columns, 1), copy.hints(self.outer)
        top = b(ops.mul, last, min(slope, 0))
        bottom = b(ops.add, first, b(ops.mul, last, max(end_slope, 0)))

        def row(number: Value) -> None:
            v = b(ops.add, number, top)
            start: Value = const(INT, 0)
            stop = columns
            # Each side of the triangle is `step * t + rest >= 0`.
            sides = (-slope, v), (end_slope, b(ops.sub, b(ops.sub, first, v), 1))
            for step, rest in () if as_rectangle else sides:
                if step > 0:
                    start = b(ops.max_, start, b(ops.neg, rest))
                elif step < 0:
                    stop = b(ops.min_, stop, b(ops.add, rest, 1))

            def point(column: Value) -> None:
                t = b(ops.add, column, start)
                copy.inline(without(self.outer.regions[0], self.inner), [t])
                copy.inline(self.inner.regions[0], [b(ops.sub, v, b(ops.mul, t, slope))])

            b.at = self.outer.at
            b.each(b(ops.max_, b(ops.sub, stop, start), 0), point, **hints)

        b.at = self.inner.at
        b.each(b(ops.max_, b(ops.sub, bottom, top), 0), row, **hints)
        return ()


def _interchange(outer: Op, survey: Survey) -> Change | None:
    inner = only_child(outer) if runs_every_trip(outer) else None
    if not inner or outer.results or inner.results or inner_loops(inner):
        return None
    variant, accesses = defined_in(outer), memory_ops(inside(inner))
    if inner.args[0] not in variant or not cannot_fail(outer) or outer.attrs or inner.attrs:
        return None
    affine, estimates = survey.affine, survey.estimates
    if not accesses or estimates.traffic(accesses, inner) < GATHER:
        return None
    bounds = Bounds(affine, [outer, *inside(outer)], variant)
    count = bounds.trips(inner)
    step, first = count.split(affine.number(counter_of(outer)))
    if abs(growth := step.constant or 0) != 1 or affine.mentions(first, variant):
        return None
    # The count also says which columns are empty, and for that its ends must not wrap either.
    clamps = affine.mentions(affine[inner.args[0]], variant)
    ends = [affine[y] for x in clamps if x.kind is ops.max_ for y in x.args]
    if (limits := limits_for(bounds, [count, *ends, affine.atom(outer.args[0])])) is None:
        return None

    def is_along_rows(access: Op, slope: int) -> bool:
        offset = affine[access.args[1]]
        down, rest = offset.split(affine.number(counter_of(inner)))
        along, base = rest.split(affine.number(counter_of(outer)))
        even = not any(affine.mentions(x, variant) for x in (down, base))
        return even and along - down * slope in (1, -1, *[0] * (access.kind is ops.load))

    slopes = [x for x in (0, -growth) if all(is_along_rows(op, x) for op in accesses)]
    if not slopes:
        return None
    triangle, aside = (
        _Triangle(outer, inner, affine, first, growth, slopes[0]),
        Folder(survey.context),
    )
    triangle.emit(Rewriter(aside), as_rectangle=True)
    levels = [op for op in aside.current.walk() if op.kind is ops.for_]
    # A load of the outer loop's own would now be made again for each row.
    stored = {op.args[0] for op in accesses if op.kind is ops.store}
    if len(levels) != 2 or any(op.args[0] in stored for op in memory_ops(outer.regions[0].ops)):
        return None
    rectangle = Affine(Facts(aside.current, affine.facts), survey.context)
    distances = Distances(levels, Estimates(aside.current, rectangle))
    if not all(keeps_order(distance, (1, 0)) for _, _, distance in distances.dependences()):
        return None
    sizes = Region(ops=[op for op in aside.current.ops if op.effect is Effect.PURE])

    def guard(b: Folder, new: Callable[[Value], Value]) -> Value:
        copy = Rewriter(b, {x: new(x) for x in aside.current.free_values()})
        copy.inline(sizes)

        def value(x: Value) -> Value:
            return copy.map.get(x) or new(x)

        pays = b(ops.le, _FEWEST_TRIPS, new(outer.args[0]))
        return b.all(pays, *within_limits(b, affine, limits, new), distances.guard(b, value))

    return Change(triangle.emit, guard, rare=False)
