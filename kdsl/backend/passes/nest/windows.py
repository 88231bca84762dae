"""Gives a sliding window one length, which makes its nest rectangular."""

from collections.abc import Callable, Iterator
from functools import partial

from kdsl.backend.passes.analysis.affine import Affine, Bounds, Poly
from kdsl.backend.passes.analysis.limits import Limits, limits_for, within_limits
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.rewrite import Rewriter, defined_in, hot, inside
from kdsl.backend.passes.nest.transform import Change, Substituter, Survey, transform
from kdsl.ir import ops
from kdsl.ir.nodes import Function, Op, Value
from kdsl.ir.opkind import Effect
from kdsl.ir.types import INT

_SPANNING = (ops.sub, ops.min_, ops.max_, ops.count_steps)


def measure_windows(function: Function, context: Context) -> Function:
    """Work out a count of trips from the distance between its ends, where both move together.

    for i in range(n):                  ->    for i in range(n):
        for j in range(i - w, i + w):             for t in range(2 * w):
            use(a[j])                                 use(a[i - w + t])
    """
    return transform(function, context, _measure)


def _spans(loop: Op) -> Iterator[tuple[Op, set[Value]]]:
    """The ops that compare the ends of inner loops, each with what varies around it."""
    for outer in (op for op in (loop, *hot(loop.regions[0])) if op.kind is ops.for_):
        pending = [op.args[0] for op in hot(outer.regions[0]) if op.kind is ops.for_]
        variant, seen = defined_in(outer) if pending else set(), set()
        while pending:
            if (x := pending.pop()) in variant and x not in seen and x.op and x.type is INT:
                seen.add(x)
                pending += x.args if x.op.effect is Effect.PURE else ()
                if x.kind in _SPANNING:
                    yield x.op, variant


def _measure(loop: Op, survey: Survey) -> Change | None:
    given: dict[Op, Callable[[Rewriter], Value]] = {}
    limits: Limits = []
    for op, variant in _spans(loop):
        affine = survey.affine
        first, second = (affine[x] for x in op.args[:2])
        if op in given or affine.mentions(first - second, variant):
            continue
        bounds = Bounds(affine, [loop, *inside(loop)], defined_in(loop))
        # A difference is right even if its operands wrap, but a comparison is not.
        compared = [] if op.kind is ops.sub else [first, second, first - second]
        if (needed := limits_for(bounds, compared)) is None:
            continue
        limits += needed
        given[op] = partial(_from_distance, op, first - second, affine)
    if not given:
        return None
    return Change(
        lambda rewriter: Substituter(rewriter, given).visit_for(loop),
        lambda b, new: b.all(*within_limits(b, survey.affine, limits, new)),
    )


def _from_distance(op: Op, distance: Poly, affine: Affine, copy: Rewriter) -> Value:
    b, new = copy.b, copy.__getitem__
    if op.kind is ops.sub:
        return affine.emit(b, distance, new)
    if op.kind is not ops.count_steps:
        return b(ops.add, new(op.args[1]), b(op.kind, affine.emit(b, distance, new), 0))
    return b(op.kind, 0, affine.emit(b, -distance, new), new(op.args[2]), **op.attrs)
