"""The loop-nest optimiser on a model: the loops that each of its passes is worth trying on.

Those passes suit a processor with caches, gathers and 64-bit integers, so each is offered only the
loops where a model gains too. A change is made only if its guard is known to hold, and is given up
if the model then refuses the kernel.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import wraps

from kdsl.backend.passes import Pass
from kdsl.backend.passes.analysis.distances import Distances
from kdsl.backend.passes.analysis.estimates import memory_ops
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.rewrite import carried, inside
from kdsl.backend.passes.core.verdicts import Refusal
from kdsl.backend.passes.nest import (
    distribute,
    forward,
    interchange,
    phases,
    reroll,
    split,
    statements,
    unflatten,
)
from kdsl.backend.passes.nest.transform import Survey, runs_every_trip, vectorises
from kdsl.backend.passes.simplify import simplify
from kdsl.backend.target import Options
from kdsl.ir import ops
from kdsl.ir.nodes import Const, Function, Op, Value
from kdsl.ir.types import I64, INT

Suits = Callable[[Op, Survey], bool]

_FAR_FROM_OVERFLOW = 1 << 28
_FEW, _LONG_ENOUGH = 8, 32  # trips
_EDGY = (ops.min_, ops.max_, ops.mod, ops.index, *ops.COMPARISONS)
_NAMES: set[str] = set()  # of the passes below


class Watch:
    """Compile with its `options` to count the passes, and see if a nest pass changed anything."""

    def __init__(self, options: Options) -> None:
        self.options, self.observer = replace(options, observer=self.see), options.observer
        self.last: Function | None = None
        self.changed, self.passes = False, 0

    def see(self, name: str, function: Function) -> None:
        self.changed |= name in _NAMES and function is not self.last
        self.last, self.passes = function, self.passes + 1
        if self.observer:
            self.observer(name, function)


def _only(run: Pass, suits: Suits) -> Pass:
    """The pass, on the loops of plain code that it suits."""
    _NAMES.add(run.__name__)

    @wraps(run)
    def limited(function: Function, context: Context) -> Function:
        if context.options.as_written:
            return function
        survey, loops = Survey(function, context), set[Op]()
        for op in function.body.walk():
            with suppress(Refusal):
                if op.kind is ops.for_ and _is_plain(op, context) and suits(op, survey):
                    loops.add(op)
        changed = run(function, replace(context, offered=loops)) if loops else function
        if changed is function:
            return function
        # What waits between two distributed loops may be a Python number, which no array can hold.
        made = (op.result.type.element for op in changed.body.walk() if op.kind is ops.alloc)
        return simplify(changed, context) if all(map(context.machine.holds, made)) else function

    return limited


def _is_plain(loop: Op, context: Context) -> bool:
    """Whether it has no vectors, and no array that is chosen at run time."""
    arrays = (x for op in inside(loop) for x in op.args if x.type.is_buffer)
    named = all(x.kind in (ops.alloc, ops.table) or x in context.parameters for x in arrays)
    return named and all(op.lanes == 1 for op in inside(loop))


def _has_no_attributes(loop: Op, survey: Survey) -> bool:
    """The nest that replaces it would lose them, and with them the order of a sum."""
    return not loop.attrs


def _is_counted(loop: Op, survey: Survey) -> bool:
    return isinstance(loop.args[0], Const)


def _around(loop: Op, survey: Survey) -> list[Op]:
    return [op for op in survey.function.body.walk() if op.kind is ops.for_ and loop in inside(op)]


def _is_down_columns(loop: Op, survey: Survey) -> bool:
    return any(op[ops.ACROSS] for op in _around(loop, survey))


def _needs_own_lanes(loop: Op, survey: Survey) -> bool:
    """Whether it is long, and no loop around it could take the lanes instead."""
    long = _is_counted(loop, survey) and survey.estimates.trips(loop) >= _LONG_ENOUGH
    outer = (op for op in _around(loop, survey) if survey.estimates.trips(op) >= _FEW)
    return long and not any(vectorises(op, survey) for op in outer)


def _stays_scalar(loop: Op, survey: Survey) -> bool:
    return _is_counted(loop, survey) and not vectorises(loop, survey)


def _lagging(loop: Op, survey: Survey) -> Iterator[Value]:
    """Carried integers such as `previous = i`, which `split_edges` works out in another way."""
    made = {x for op in inside(loop) for x in op.results}
    for _, param, x, _ in carried(loop):
        if x.type is INT and not survey.affine.mentions(survey.affine[x], made | {param}):
            yield x


def _gathers(loop: Op, survey: Survey) -> bool:
    """Whether an access steps unevenly, and the edges can be found without overflow."""
    strides = (survey.estimates.stride(x, loop) for x in memory_ops(inside(loop)))
    if not _is_counted(loop, survey) or None not in strides:
        return False
    compared = (x for op in inside(loop) if op.kind in _EDGY for x in op.args[:2])
    remade = (x for x in (*compared, *_lagging(loop, survey)) if x.type.strong is I64)
    ranges = (survey.affine.range(survey.affine[x]) for x in remade)
    return all(max(-low, high) < _FAR_FROM_OVERFLOW for low, high, _ in ranges)


def _turns_to_lanes(levels: list[Op], survey: Survey) -> bool:
    """Whether the better order needs no tiles, and its innermost loop could fill the lanes."""
    if any(x[ops.ACROSS] or not _is_counted(x, survey) for x in levels):
        return False
    order = interchange.better_order(levels, survey)
    if not order or order.tiles or _is_down_columns(levels[0], survey):
        return False
    trips, own = survey.estimates.trips, levels.index(order.loops[-1])
    if trips(levels[own]) < min(trips(levels[-1]), _LONG_ENOUGH):
        return False
    distances = (steps for _, _, steps in Distances(levels, survey.estimates).dependences())
    return all(x[own] == 0 or any(x[:own] + x[own + 1 :]) for x in distances)


def _is_crosswise(loop: Op, survey: Survey) -> bool:
    return _turns_to_lanes(interchange.perfect_nest(loop), survey)


def _holds_crosswise(loop: Op, survey: Survey) -> bool:
    children = filter(runs_every_trip, loop.regions[0].ops)
    return any(_turns_to_lanes([loop, *interchange.perfect_nest(x)], survey) for x in children)


unflatten_loops = _only(unflatten.unflatten_loops, _has_no_attributes)
reroll_loops = _only(reroll.reroll_loops, _is_counted)
distribute_loops = _only(distribute.distribute_loops, _holds_crosswise)
interchange_loops = _only(interchange.interchange_loops, _is_crosswise)
split_edges = _only(split.split_edges, _gathers)
unroll_phases = _only(phases.unroll_phases, _gathers)
order_statements = _only(statements.order_statements, _needs_own_lanes)
forward_down_columns = _only(forward.forward_between_trips, _is_down_columns)
forward_in_scalar_loops = _only(forward.forward_between_trips, _stays_scalar)

# What every model gains from; and what one without a gather does.
ALONG_MEMORY = (reroll_loops, distribute_loops, interchange_loops)
WITHOUT_GATHERS = (split_edges, unroll_phases)
