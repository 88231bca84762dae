"""Finds the loads of a nest that stay inside their array even where the source would not make them.

An index in range keeps a load inside its view, but a test of a shape may be all that keeps the view
inside its array. The IR does not say which tests those are, so any that looks like one counts.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from kdsl.backend.passes.analysis.estimates import memory_ops
from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.rewrite import carried, defined_in, inside, trip_count
from kdsl.ir import ops
from kdsl.ir.nodes import Const, Op, Region, Value
from kdsl.ir.opkind import Effect
from kdsl.ir.types import INT

_CLAMPS = (ops.min_, ops.max_, ops.count_steps)


def safe_loads(loop: Op, variant: set[Value], in_range: Collection[Value]) -> Iterator[Op]:
    """`in_range` are the indices that are so on every trip, whatever path that takes."""
    if any(op.kind is ops.check for op in inside(loop)):
        return
    sound = set(in_range)
    for op in _ShapeTests(loop, variant).for_any_shape(loop.regions[0]):
        if op.kind in (ops.add, ops.sub, ops.mul) and not sound.isdisjoint(op.args):
            if all(x in sound or x not in variant for x in op.args):
                sound.add(op.result)
        elif op.kind is ops.load and op.args[1] in sound and op.args[0] not in variant:
            yield op


@dataclass
class _ShapeTests:
    loop: Op
    variant: set[Value]

    def for_any_shape(self, region: Region, touched: Collection[Values] = ()) -> Iterator[Op]:
        """The ops that depend on no test of a shape. `touched` are the places accessed around them.

        Such a test may choose the buffer, or have replaced a check, as of the size in `item()`.
        The index proofs know of neither.
        """
        touched = {*touched, *(op.args[:2] for op in memory_ops(region.ops))}
        for op in region.ops:
            yield op
            tests = op.regions[0].results if op.kind is ops.while_ else op.args
            if op.kind in (ops.if_, ops.while_) and self.may_test_shape(tests):
                continue
            code = [x for inner in op.regions for x in self.for_any_shape(inner, touched)]
            if op.kind is ops.for_:
                # A count of trips is a test too: a stretched `a[i, :1]` may be empty if it is 0.
                own = defined_in(op)
                fixed = {x for x in memory_ops(code) if x.args[1] not in own}
                code = [x for x in code if x not in fixed or x.args[:2] in touched]
            yield from code

    def may_test_shape(self, conditions: Values) -> bool:
        """Whether some part never changes, or compares what may describe a view.

        That is the length of a slice, or a choice among integers from outside: a view that is
        chosen or carried has such a length, and such a number for its buffer.
        """
        pending, seen = list(filter(_may_describe_view, conditions)), set()
        while pending:
            if isinstance(x := pending.pop(), Const) or x in seen:
                continue
            seen.add(x)
            if x not in self.variant:
                if x.type.is_bool:
                    return True
            elif x.kind in _CLAMPS:
                return True
            elif choice := self.choices.get(x):
                tests, options = choice
                if any(y not in self.variant and not isinstance(y, Const) for y in options):
                    return True
                pending += [*tests, *options]
            elif x.op and x.op.effect <= Effect.PARTIAL:
                pending += filter(_may_describe_view, x.args)
        return False

    @cached_property
    def choices(self) -> dict[Value, tuple[Values, Values]]:
        """For a value that is one of several: what decides, and the options."""
        found: dict[Value, tuple[Values, Values]] = {}
        for op in self.loop, *inside(self.loop):
            if op.kind is ops.select:
                found[op.result] = op.args[:1], op.args[1:]
            elif op.kind is ops.if_:
                for result, *options in zip(
                    op.results, *(x.results for x in op.regions), strict=True
                ):
                    found[result] = op.args, tuple(options)
            elif op.kind in (ops.for_, ops.while_):
                tests = (*trip_count(op), *op.regions[0].results[:1])
                for initial, param, following, result in carried(op):
                    found[param] = (), (initial, following)
                    found[result] = tests, (param,)
        return found


def _may_describe_view(x: Value) -> bool:
    return x.type.is_bool or x.type is INT
