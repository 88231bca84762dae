"""What an entry of the op table holds, and the type rules that entries share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np

from kdsl.ir.types import BOOL, Type, type_of

# Takes the operands' types and the attributes. Gives the result's type, or a tuple of them.
# Raises TypeError, with words fit for a user, if the operands do not suit.
TypeRule = Callable[..., Any]

ALL, NONE = slice(None), slice(0)


class Effect(IntEnum):
    """What keeps an op in its place. Each level has the limits of those before it."""

    PURE = 0  # total: may be merged, moved, dropped, or run where the source would not
    PARTIAL = 1  # may be merged or dropped, but runs only where the source does
    READS = 2  # depends on memory
    FAULTS = 3  # may raise: stays, in order
    WRITES = 4  # changes the buffers among its operands
    PINNED = 5  # issues as written, and may change the buffers among its operands


@dataclass(eq=False, repr=False)
class OpKind:
    name: str
    rule: TypeRule
    # The NumPy meaning: (result type, *operands, **attributes). A vector is an array, and a
    # buffer a `Memory`. Without one, the op means what its library expansion computes.
    evaluate: Callable[..., Any] | None = None
    effect: Effect = Effect.PURE
    lanewise: bool = True  # the vector form is the scalar form in each lane
    commutes: bool = False  # in its first two operands
    # The operands that share a type, which weak ones adopt.
    alike: slice = field(default_factory=lambda: ALL)
    # The meaning in real arithmetic, for floats: (mpmath context, *operands).
    exact: Callable[..., Any] | None = None
    # The meaning in other ops, for a machine that lacks this one: (builder, *operands,
    # **attributes) emits them and gives the results. Library expansions are tried first.
    define: Callable[..., Any] | None = None

    def result_types(self, *operands: Any, **attrs: Any) -> tuple[Any, ...]:
        types = self.rule(*operands, **attrs)
        return types if isinstance(types, tuple) else (types,)

    @staticmethod
    def attributes(keywords: dict[str, Any]) -> dict[str, Any]:
        """Keywords as DSL code spells them, with `np.float32` and the like made Types."""
        return {k: type_of(v) if k in ("to", "element") else v for k, v in keywords.items()}

    def __call__(self, *operands: Any, **keywords: Any) -> Any:
        """Evaluate on NumPy values, as DSL code does when it runs as plain Python."""
        if not self.evaluate:
            raise TypeError(f"{self.name} has a value only inside a kernel")
        values, attrs = list(operands), self.attributes(keywords)
        with np.errstate(all="ignore"):
            if alike := values[self.alike]:
                common = np.result_type(*alike)
                values[self.alike] = [np.asarray(x).astype(common, copy=False) for x in alike]
            values = [np.asarray(x)[()] for x in values]
            types = [type_of(x).vector(1 if self.lanewise else x.size) for x in values]
            return self.evaluate(self.rule(*types, **attrs), *values, **attrs)

    def __repr__(self) -> str:
        return self.name


def op(rule: TypeRule, **properties: Any) -> Callable[[Callable[..., Any]], OpKind]:
    """Make an op from its NumPy meaning."""

    def define(evaluate: Callable[..., Any]) -> OpKind:
        kind = OpKind(evaluate.__name__.rstrip("_"), rule, evaluate, **properties)
        kind.__doc__ = evaluate.__doc__
        return kind

    return define


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise TypeError(complaint)


BOOLS, INTS, FLOATS = ("bool",), ("int", "uint"), ("float",)
BITS, NUMBERS, ANY = BOOLS + INTS, INTS + FLOATS, BOOLS + INTS + FLOATS


def same(count: int, kinds: tuple[str, ...]) -> TypeRule:
    """`count` operands of one type, which the result has too."""

    def rule(*types: Type, **_: Any) -> Type:
        if len(types) != count:
            raise TypeError(f"takes {count} operands, not {len(types)}")
        first = types[0]
        if getattr(first, "kind", None) not in kinds:
            raise TypeError(f"takes {' or '.join(kinds)} operands, not {first}")
        if types.count(first) != count:
            raise TypeError(f"takes operands of one type, not {', '.join(map(str, types))}")
        return first

    return rule


def predicate(count: int, kinds: tuple[str, ...]) -> TypeRule:
    """`count` operands of one type, and a bool for each lane."""
    operands = same(count, kinds)
    return lambda *types, **_: BOOL.vector(operands(*types).lanes)
