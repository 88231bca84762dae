"""For a model: the arguments' shapes, strides and aliasing become constants."""

from collections.abc import Sequence
from typing import Any

from kdsl.backend.passes.context import Context
from kdsl.backend.passes.emit import Emitter
from kdsl.backend.passes.rewrite import Rewriter
from kdsl.ir import ops
from kdsl.ir.errors import CompileError, Position
from kdsl.ir.interface import Parameter
from kdsl.ir.memory import Memory
from kdsl.ir.nodes import Function, Value
from kdsl.ir.types import ArrayType, Buffer

_SHAPE = (ops.extent, ops.stride)


def bind(function: Function, context: Context, leaves: Sequence[Any]) -> Function:
    """Record the arrays for the folder. A model's copy of each is aligned and in native order."""
    machine = context.machine
    for parameter in function.interface.parameters:
        element = parameter.type.element
        if isinstance(parameter.type, ArrayType) and not machine.holds(element):
            raise CompileError(
                f"`{parameter.name}` holds {element} values, which the {machine.name} target lacks",
                _first_use(function, parameter),
                f"pass one of its types: {machine.type_names}",
            )
    plain = {
        x: Value(Buffer(x.type.element), name=x.name)
        for x in function.body.params
        if isinstance(x.type, Buffer) and x.type != Buffer(x.type.element)
    }
    if plain:
        function = Rewriter(Emitter(), plain).function(function)
    context.parameters = frozenset(function.body.params)
    for param, leaf in zip(function.body.params, leaves, strict=True):
        if isinstance(param.type, Buffer):
            context.bound[param] = Memory(leaf)
    return function


def _first_use(function: Function, parameter: Parameter) -> Position:
    value = function.body.params[function.interface.parameters.index(parameter)]
    uses = (op for op in function.body.walk() if value in op.args and op.kind not in _SHAPE)
    return next((op.at for op in uses), function.interface.at)
