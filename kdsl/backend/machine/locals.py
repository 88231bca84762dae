"""Fits local arrays and tables of i64, such as `argmax` and `take` make, into a model's words."""

from collections.abc import Sequence

import numpy as np

from kdsl.backend.passes.analysis.ranges import Facts
from kdsl.backend.passes.core.emit import Emitter, Values
from kdsl.backend.passes.core.rewrite import Rewriter
from kdsl.backend.target import Capabilities
from kdsl.ir import ops
from kdsl.ir.nodes import Function, Op, Value, const
from kdsl.ir.types import I64, INT, Type, integer


def narrow_locals(function: Function, machine: Capabilities, leaves: Sequence[object]) -> Function:
    """Narrow those in which every value fits, given the arguments' shapes, or is Python's.

    best = np.empty(m, i64)    ->    best = np.empty(m, i32)
    best[r] = argmax(x[r])           best[r] = i32(argmax(x[r]))
    """
    if machine.holds(I64) or not _wide_locals(function):
        return function
    word = integer(max(machine.integer_bits))
    function = _Shaper(function, leaves).function(function)
    while fitting := _fitting(function, word):  # one may be filled from another
        function = _Narrower(fitting, word).function(function)
    return function


def _wide_locals(function: Function) -> set[Value]:
    made = (op.result for op in function.body.walk() if op.kind in (ops.alloc, ops.table))
    return {x for x in made if x.type.element is I64}


def _python_int(store: Op) -> Value | None:
    x = store.args[2]
    return x.args[0] if x.kind is ops.convert and x.args[0].type is INT else None


def _fitting(function: Function, word: Type) -> set[Value]:
    facts, found = Facts(function.body), _wide_locals(function) - {*function.body.results}
    for op in function.body.walk():
        fits = op.kind is ops.store and (_python_int(op) or facts.operands[op][2].fits(word))
        if not fits and op.kind is not ops.load:
            found.difference_update(op.args, *(region.results for region in op.regions))
        if op.kind is ops.table and op.result in found:
            data = op[ops.DATA]
            if not np.array_equal(data, data.astype(word.dtype)):
                found.remove(op.result)
    return found


class _Shaper(Rewriter):
    def __init__(self, function: Function, leaves: Sequence[object]) -> None:
        super().__init__(Emitter())
        self.leaves = dict(zip(function.body.params, leaves, strict=True))

    def visit(self, op: Op) -> Values:
        if op.kind is ops.extent and isinstance(leaf := self.leaves.get(op.args[0]), np.ndarray):
            return [const(op.result.type, leaf.shape[op[ops.AXIS]])]
        return super().visit(op)


class _Narrower(Rewriter):
    def __init__(self, arrays: set[Value], word: Type) -> None:
        super().__init__(Emitter())
        self.arrays, self.word = arrays, word

    def visit(self, op: Op) -> Values:
        b, args = self.b, self.new(op.args)
        if op.kind is ops.alloc and op.result in self.arrays:
            return b.emit(ops.alloc, *args, **op.attrs | {"element": self.word})
        if op.kind is ops.table and op.result in self.arrays:
            return b.emit(ops.table, data=op[ops.DATA].astype(self.word.dtype))
        if self.arrays.isdisjoint(op.args):
            return super().visit(op)
        if op.kind is ops.load:
            return [b.convert(b(ops.load, *args, **op.attrs), I64)]
        if number := _python_int(op):  # checked, as any other is
            b.emit(ops.fits, self[number], by=ops.convert, to=self.word)
        return b.emit(ops.store, *args[:2], b.convert(args[2], self.word), *args[3:], **op.attrs)
