"""The shared passes, in order."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from kdsl.backend.passes.bind import bind
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.expand import expand
from kdsl.backend.passes.guard import guard_ranges
from kdsl.backend.passes.jam import unroll_and_jam
from kdsl.backend.passes.loops import limit_growth, normalise_loops, unroll_scalar_loops
from kdsl.backend.passes.narrow import narrow
from kdsl.backend.passes.promote import forward_between_trips, promote_cells
from kdsl.backend.passes.reorder import order_reductions
from kdsl.backend.passes.rows import fix_record_lengths, join_rows
from kdsl.backend.passes.simplify import simplify, tidy
from kdsl.backend.passes.threads import split_among_threads
from kdsl.backend.passes.vectorise import vectorise
from kdsl.backend.target import Capabilities, Loop, Options, Vectors
from kdsl.ir.nodes import Function
from kdsl.ir.verify import verify

Pass = Callable[[Function, Context], Function]


def legalise(function: Function, context: Context) -> Function:
    """Expand what the machine lacks, and simplify the result without undoing that."""
    expanded = expand(function, context)
    context.legal = True
    return function if expanded is function else simplify(tidy(expanded, context), context)


def loop_passes(machine: Capabilities) -> list[Pass]:
    """Everything before `legalise`. For `Vectors.LANES`, narrowing comes last."""
    passes: list[Pass] = [order_reductions, tidy, normalise_loops]
    if machine.wide_vectors:
        passes += [limit_growth, guard_ranges, simplify, promote_cells, split_among_threads]
        passes += [unroll_and_jam, join_rows, fix_record_lengths, narrow, vectorise]
        return [*passes, forward_between_trips, unroll_scalar_loops]
    passes += [simplify, promote_cells, join_rows]
    if machine.vectors is Vectors.LANES:
        return [*passes, vectorise, narrow]
    return [*passes, narrow, simplify, vectorise]


def begin(
    function: Function, machine: Capabilities, options: Options, leaves: Sequence[Any] = ()
) -> tuple[Function, Context]:
    context = Context(machine, options, frozenset(function.body.params))
    return bind(function, context, leaves) if machine.binds_shapes else function, context


def run_passes(function: Function, context: Context, passes: Sequence[Pass]) -> Function:
    for run in passes:
        function = run(function, context)
        if os.environ.get("KDSL_VERIFY"):
            verify(function)
        if context.options.observer:
            context.options.observer(run.__name__, function)
    return function


def verdicts(function: Function, context: Context) -> list[Loop]:
    if context.options.require_vector:
        context.verdicts.require_vector(function.loops)
    return context.verdicts.loops(function.loops)


def optimise(
    function: Function, machine: Capabilities, options: Options, leaves: Sequence[Any] = ()
) -> tuple[Function, list[Loop]]:
    function, context = begin(function, machine, options, leaves)
    function = run_passes(function, context, [*loop_passes(machine), legalise])
    return function, verdicts(function, context)


def prepare_for_interpreter(
    function: Function, machine: Capabilities, options: Options
) -> Function:
    """Only what the meaning needs: the order of reductions, and the library's functions."""
    function, context = begin(function, machine, options)
    return run_passes(function, context, [order_reductions, expand])
