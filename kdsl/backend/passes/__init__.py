"""Runs a target's list of passes. The shared passes are this package's modules, one a file."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from kdsl.backend.passes.bind import bind
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.expand import expand
from kdsl.backend.passes.loops import normalise_loops
from kdsl.backend.passes.narrow import narrow
from kdsl.backend.passes.promote import promote_cells
from kdsl.backend.passes.reorder import order_reductions
from kdsl.backend.passes.rows import join_rows
from kdsl.backend.passes.simplify import simplify, tidy
from kdsl.backend.passes.vectorise import vectorise
from kdsl.backend.target import INTERPRETER, Capabilities, Loop, Options
from kdsl.ir import ops
from kdsl.ir.errors import CompileError
from kdsl.ir.nodes import Function
from kdsl.ir.verify import InvalidIR, verify

Pass = Callable[[Function, Context], Function]


def legalise(function: Function, context: Context) -> Function:
    """Expand what the machine lacks, and simplify the result without undoing that."""
    expanded = expand(function, context)
    context.legal = True
    return function if expanded is function else simplify(tidy(expanded, context), context)


def model_passes(early: Sequence[Pass] = (), nests: Sequence[Pass] = ()) -> Sequence[Pass]:
    """With a model's own: `early` ones see shapes not yet folded, and `nests` see tidy loops."""
    return (
        order_reductions,
        *early,
        tidy,
        normalise_loops,
        simplify,
        promote_cells,
        *nests,
        join_rows,
        narrow,
        simplify,
        vectorise,
        legalise,
    )


# What a model runs, unless it lists its own.
MODEL_PASSES = model_passes()
# Only what the meaning needs: the order of reductions, and the library's functions.
INTERPRETER_PASSES: Sequence[Pass] = (order_reductions, expand)


def begin(
    function: Function, machine: Capabilities, options: Options, leaves: Sequence[object] = ()
) -> tuple[Function, Context]:
    """A context for the passes, and the function bound to its arrays if the machine needs that."""
    context = Context(machine, options, frozenset(function.body.params))
    if function.callees and not machine.has_calls:
        call = next(op for op in function.body.walk() if op.kind is ops.call)
        message = (
            f"this recursion ends only at run time, and the {machine.name} target has no calls"
        )
        raise CompileError(message, call.at, "write it as a loop, with an array for its stack")
    if machine.binds_shapes:
        function = bind(function, context, leaves)
        _after_pass("bind", function, context)
    return function, context


def run_passes(function: Function, context: Context, passes: Sequence[Pass]) -> Function:
    for run in passes:
        function = run(function, context)
        _after_pass(run.__name__, function, context)
    options, callees = replace(context.options, observer=None), {}
    for name, callee in function.callees.items():
        own = Context(
            context.machine, options, frozenset(callee.body.params), verdicts=context.verdicts
        )
        callees[name] = run_passes(callee, own, passes)
    return replace(function, callees=callees) if callees else function


def _after_pass(name: str, function: Function, context: Context) -> None:
    if os.environ.get("KDSL_VERIFY"):
        try:
            verify(function, context.machine.hints, context.launch_values)
        except InvalidIR as error:
            raise InvalidIR(f"after {name}: {error}") from None
    if context.options.observer:
        context.options.observer(name, function)


def verdicts(function: Function, context: Context) -> list[Loop]:
    if context.options.require_vector:
        context.verdicts.require_vector(function.loops)
    context.verdicts.warn_unless_threaded(function.numba_ranges)
    return context.verdicts.loops(function.loops)


def optimise(
    function: Function,
    machine: Capabilities,
    passes: Sequence[Pass],
    options: Options,
    leaves: Sequence[object] = (),
) -> tuple[Function, list[Loop]]:
    """The function after `passes`, and the verdict on each of its source loops."""
    function, context = begin(function, machine, options, leaves)
    function = run_passes(function, context, passes)
    return function, verdicts(function, context)


def prepare_for_interpreter(
    function: Function, options: Options, machine: Capabilities = INTERPRETER
) -> Function:
    function, context = begin(function, machine, options)
    return run_passes(function, context, INTERPRETER_PASSES)
