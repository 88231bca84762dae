"""How a compiled function meets its caller: parameters in, a tree of results out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from kdsl.ir.errors import Position
from kdsl.ir.types import ArrayType, Type


@dataclass(frozen=True, eq=False)
class Static:
    """A compile-time value, as an argument or a result. Equal only if it traces the same."""

    value: Any

    @property
    def key(self) -> Any:
        return _static_key(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


def _static_key(value: Any) -> Any:
    if isinstance(value, tuple):
        return type(value), *map(_static_key, value)
    if hasattr(value, "__float__") and not isinstance(value, type):
        return type(value), repr(value)  # 0.0 is not -0.0, nor 1 True, and NaN is itself
    return type(value), value if value.__class__.__hash__ else id(value)


@dataclass(frozen=True)
class Parameter:
    """One run-time leaf of the arguments; an array inside a tuple is named like `pair[0]`."""

    name: str
    type: Type | ArrayType
    # An output is an elementwise result's array; a global is an array that the source reads.
    role: Literal["argument", "output", "global"] = "argument"
    default: bool | int | float | None = None  # of a number that a call may omit


@dataclass(frozen=True)
class ArrayResult:
    """Takes a buffer, an offset, `ndim` extents and `ndim` strides from the function's results."""

    ndim: int


# A Type takes one result, and a weak one makes it a Python number. A Static takes none.
Returns = Type | ArrayResult | Static | tuple["Returns", ...]
NOTHING = Static(None)


@dataclass(frozen=True)
class Interface:
    name: str
    at: Position  # of the `def`
    parameters: tuple[Parameter, ...]  # arguments, then outputs, then globals
    returns: Returns = NOTHING
    # Its arrays have one shape, and its results go to the outputs.
    elementwise: bool = False

    def result(self, raw: Iterable[Any]) -> Any:
        """What a call returns, from the function's results: NumPy scalars and `Memory`."""
        return _rebuild(self.returns, iter(raw))


def _rebuild(returns: Returns, raw: Iterator[Any]) -> Any:
    match returns:
        case Static(value):
            return value
        case ArrayResult(ndim):
            memory = next(raw)
            offset, *rest = (int(next(raw)) for _ in range(1 + 2 * ndim))
            return memory.view(offset, rest[:ndim], rest[ndim:])
        case Type():
            scalar = returns.dtype.type(next(raw))
            return scalar.item() if returns.weak else scalar
    parts = [_rebuild(part, raw) for part in returns]
    return getattr(returns, "_make", tuple)(parts)  # a named tuple keeps its class
