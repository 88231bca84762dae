"""For a model: the arguments' shapes, strides and aliasing become constants."""

from collections.abc import Sequence
from typing import Any

from kdsl.backend.passes.context import Context
from kdsl.backend.passes.emit import Emitter
from kdsl.backend.passes.rewrite import Rewriter
from kdsl.ir.memory import Memory
from kdsl.ir.nodes import Function, Value
from kdsl.ir.types import Buffer


def bind(function: Function, context: Context, leaves: Sequence[Any]) -> Function:
    """Record the arrays for the folder. A model's copy of each is aligned and in native order."""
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
