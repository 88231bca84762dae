"""The shared passes, in order."""

from collections.abc import Sequence
from typing import Any

from kdsl.backend.target import Capabilities, Loop, Options
from kdsl.ir.nodes import Function


def optimise(
    function: Function, machine: Capabilities, options: Options, leaves: Sequence[Any] = ()
) -> tuple[Function, list[Loop]]:
    return function, [Loop(at.outermost.line) for at in function.loops]


def prepare_for_interpreter(
    function: Function, machine: Capabilities, options: Options
) -> Function:
    return function
