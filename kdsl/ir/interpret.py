"""The reference interpreter: what the IR means."""

from __future__ import annotations

import operator
import re
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from kdsl.ir import ops
from kdsl.ir.errors import FIELDS, TOO_DEEP, MachineError, Position
from kdsl.ir.memory import Memory
from kdsl.ir.nodes import Const, Function, Op, Region, Value, const
from kdsl.ir.opkind import OpKind
from kdsl.ir.types import Buffer, Data, Type

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_TRUE_VALUE: dict[OpKind, Callable[..., int]] = {
    ops.convert: lambda x: x,
    ops.add: operator.add,
    ops.sub: operator.sub,
    ops.mul: operator.mul,
    ops.neg: operator.neg,
    ops.abs_: abs,
    ops.shl: lambda x, n: x << min(max(n, 0), 128),
    ops.floordiv: lambda x, y: y and x // y,
    ops.power: lambda x, n: x ** min(max(n, 0), 128),
}
_LENGTH_MODIFIER = re.compile(r"(%%)|(%[-+ #0-9.]*)(?:hh|h|ll|l|z)")
_PYTHON_FIELD = re.compile(r"((?:[^%]|%%)*)%\{(.*)\}", re.DOTALL)
_DEEPEST_CALLS, _FRAMES_A_CALL = 10_000, 40
_LIMIT_LOCK = threading.Lock()


def check_fits(by: OpKind, operands: Sequence[ArrayLike], t: Type, at: Position) -> None:
    """The meaning of `fits`, for scalars or vectors."""
    low, high = t.limits
    lanes = np.broadcast_arrays(*operands)
    for values in zip(*(x.ravel().tolist() for x in lanes), strict=True):
        if (result := _TRUE_VALUE[by](*values)) < low or result > high:  # a NaN converts to 0
            raise MachineError(
                f"{at}: {result} overflows a Python integer, which has {t.bits} bits on this "
                "machine; convert it to a NumPy type, such as kdsl.i32, if it should wrap"
            )


def formatted(format: str, *values: Data) -> str:
    """What C's printf prints. A format may also end with a Python one, as in `x is %{:.2f}`."""
    if python := _PYTHON_FIELD.fullmatch(format):
        return python[1] % () + FIELDS.format(f"{{0{python[2]}}}", *values)
    format = _LENGTH_MODIFIER.sub(lambda match: match[1] or match[2], format)
    if re.search(r"%[-+ #0-9.]*[xXou]", format.replace("%%", "")):
        values = tuple(x.view(f"u{x.itemsize}") for x in values)
    return format % tuple(x.item() for x in values)


def argument_value(type: Type, leaf: Any) -> Data | Memory:
    return Memory(leaf, type.packed) if isinstance(type, Buffer) else const(type, leaf).value


def _allow_frames(more: int) -> None:
    with _LIMIT_LOCK:
        sys.setrecursionlimit(sys.getrecursionlimit() + more)


class _Bail(Exception):
    pass


class Interpreter:
    """Scalars are NumPy scalars, vectors are arrays, and buffers are `Memory`.

    A subclass can give values another meaning through `constant`, `plain`, `lift` and `evaluate`.
    """

    def __init__(self) -> None:
        self.values: dict[Value, Any] = {}
        self.printed: list[str] = []
        self.callees: dict[str, Function] = {}
        self.depth = 0  # of calls

    def call(self, function: Function, leaves: Sequence[Any]) -> list[Any]:
        """Run on arrays and numbers, and give the raw results."""
        pairs, self.callees = zip(function.body.params, leaves, strict=True), function.callees
        with np.errstate(all="ignore"):
            return self.run(function.body, [self.lift(argument_value(p.type, x)) for p, x in pairs])

    def run(self, region: Region, arguments: Sequence[Any] = ()) -> list[Any]:
        values = self.values
        values.update(zip(region.params, arguments, strict=True))
        for op in region.ops:
            operands = [values[x] if x in values else self.constant(x) for x in op.args]
            is_control = op.regions or op.kind is ops.call
            results = self.control(op, operands) if is_control else self.evaluate(op, operands)
            values.update(zip(op.results, results, strict=True))
        return [values[x] if x in values else self.constant(x) for x in region.results]

    def constant(self, value: Value) -> Any:
        assert isinstance(value, Const), f"{value} is used before it is defined"
        return self.values.setdefault(value, self.lift(value.value))

    def lift(self, value: object) -> object:
        """A constant, an argument or a loop's counter, as this interpreter holds values."""
        return value

    def plain(self, value: Any) -> Any:
        """The NumPy value that decides a branch or a trip count."""
        return value

    def invoke(self, op: Op, operands: list[Any]) -> list[Any]:
        """Each call widens Python's own limit by what it may take, and so costs the caller none."""
        if self.depth == _DEEPEST_CALLS:
            raise TOO_DEEP.exception((), op.at)
        outer, self.values, self.depth = self.values, {}, self.depth + 1
        _allow_frames(_FRAMES_A_CALL)
        try:
            return self.run(self.callees[op[ops.CALLEE]].body, operands)
        finally:
            self.values, self.depth = outer, self.depth - 1
            _allow_frames(-_FRAMES_A_CALL)

    def control(self, op: Op, operands: list[Any]) -> list[Any]:
        if op.kind is ops.call:
            return self.invoke(op, operands)
        if op.kind is ops.if_:
            return self.run(op.regions[0 if self.plain(operands[0]) else 1])
        if op.kind is ops.while_:
            test, body = op.regions
            while self.plain(self.run(test, operands)[0]):
                operands = self.run(body)
            return operands
        trips, *carried = operands
        for counter in map(op.args[0].type.dtype.type, range(self.plain(trips))):
            try:
                stop, *carried = self.run(op.regions[0], [self.lift(counter), *carried])
            except _Bail:
                if not op[ops.BAILS]:
                    raise
                break
            if self.plain(stop):
                break
        return carried

    def evaluate(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        """The results of an op without regions."""
        if meaning := op.kind.evaluate:
            if len(op.results) == 1:
                return (meaning(op.results[0].type, *operands, **op.attrs),)
            return meaning(tuple(x.type for x in op.results), *operands, **op.attrs) or ()
        if op[ops.MASKED]:
            *lanes, mask = np.broadcast_arrays(*operands)
            results = [np.zeros(x.type.lanes, x.type.dtype) for x in op.results]
            for lane in np.flatnonzero(mask):
                values = self.effect(op, [x[lane] for x in lanes])
                for result, value in zip(results, values, strict=True):
                    result[lane] = value
            return results
        return self.effect(op, operands)

    def effect(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        match op.kind:
            case ops.bail:
                if operands[0]:
                    raise _Bail
            case ops.index:
                i, n, *shape = operands
                if not -int(n) <= int(i) < int(n):
                    raise op[ops.FAULT].exception([i, *shape], op.at)
                return (i + n if i < 0 else i,)
            case ops.check:
                if not operands[0]:
                    raise op[ops.FAULT].exception(operands[1:], op.at)
            case ops.fits:
                check_fits(op[ops.BY], operands, op[ops.TO], op.at)
            case ops.printf:
                self.printed.append(formatted(op[ops.FORMAT], *operands))
            case _:
                raise NotImplementedError(f"{op} must be expanded before it is interpreted")
        return ()
