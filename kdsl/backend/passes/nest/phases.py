"""Unrolls a loop by the divisor of its counter, so that quotients step evenly."""

from kdsl.backend.passes.analysis.estimates import SHORT, counter_of, memory_ops
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.rewrite import Rewriter, defined_in, divisor, inside
from kdsl.backend.passes.nest.transform import (
    Change,
    NestRewriter,
    Substituter,
    Survey,
    inner_loops,
    loses_lanes,
    runs_every_trip,
    transform,
)
from kdsl.ir import ops
from kdsl.ir.nodes import FALSE, Function, Op, Value, const
from kdsl.ir.types import INT

_MOST_PHASES = 4  # a longer record is not stored by shuffles
_MOST_OPS = 200  # once unrolled


def unroll_phases(function: Function, context: Context) -> Function:
    """Give each remainder of the counter its own copy of the body, in place of a gather.

    for j in range(n):        ->    for q in range(n // 2):
        b[j] = a[j // 2]                b[2 * q] = a[q]
                                        b[2 * q + 1] = a[q]
    """
    return transform(function, context, _unroll)


def _unroll(loop: Op, survey: Survey) -> Change | None:
    code = list(inside(loop))
    integers = (op for op in code if len(op.results) == 1 and op.result.type is INT)
    divisions = [op for op in integers if 1 < divisor(op.result) <= _MOST_PHASES]
    if not divisions or not runs_every_trip(loop) or inner_loops(loop):
        return None
    affine, variant, counter = survey.affine, defined_in(loop), counter_of(loop)
    lines = {op: affine.linear(op.args[0], counter, variant) for op in divisions}
    starts = {op: line[1].constant for op, line in lines.items() if line and line[0] == 1}
    places = [affine[op.args[1]] for op in memory_ops(code)]
    gathers = [op for op in starts if any(affine.mentions(x, op.results) for x in places)]
    if not gathers or survey.estimates.trips(loop) <= 4 * SHORT:
        return None
    phases = divisor(gathers[0].result)
    known = {op: x for op, x in starts.items() if x is not None and divisor(op.result) == phases}
    if not known.keys() >= {*gathers} or phases * len(code) > _MOST_OPS:
        return None
    if any(op[ops.PARTIAL] for op in code) or not all(affine.is_exact(op.args[0]) for op in known):
        return None

    def emit(rewriter: NestRewriter) -> Values:
        b, (trips, *initial) = rewriter.b, rewriter.new(loop.args)

        def group(number: Value, *values: Value) -> Values:
            for phase in range(phases):
                given = {}
                for op, start in known.items():
                    whole, left = divmod(start + phase, phases)
                    divides = op.kind in (ops.floordiv, ops.shr)
                    given[op] = b(ops.add, number, whole) if divides else const(INT, left)
                trip = b(ops.add, b(ops.mul, number, phases), phase)
                values = (
                    *Substituter(rewriter, given).inline(loop.regions[0], (trip, *values))[1:],
                )
            return FALSE, *values

        groups = b(ops.floordiv, trips, phases)
        values = b.loop(groups, initial, group, **rewriter.hints(loop), **loop.attrs)
        done = b(ops.mul, groups, phases)
        left = b(ops.sub, trips, done)
        return Rewriter(b, rewriter.map).trips_of(loop, left, values, done, cold=True)

    return None if loses_lanes(loop, emit, survey) else Change(emit)
