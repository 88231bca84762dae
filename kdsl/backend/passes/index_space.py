"""What a target may name for a TPC kernel: its part of the index space, and its tensors' pads."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral, Rational, Real

import numpy as np

from kdsl.backend.passes.core.emit import Emitter, Values
from kdsl.backend.passes.core.rewrite import Rewriter
from kdsl.backend.target import Target
from kdsl.ir import ops
from kdsl.ir.errors import CompileError
from kdsl.ir.nodes import Function, Op, Region, Value, const
from kdsl.ir.opkind import NONE, Effect, OpKind, flag, optional
from kdsl.ir.types import I32, Type

DIMENSIONS = 5
OFFSET = flag("offset")
PAD = optional("pad", object)  # of a read from a tensor: what lanes outside it give
Pads = float | Mapping[str, float] | tuple[tuple[str, float], ...]

# Gives the sizes, or with `offset` the start. Its operands are the defaults.
index_space = OpKind(
    "index_space",
    lambda *types, **_: types,
    effect=Effect.PINNED,
    lanewise=False,
    alike=NONE,
    attributes=(OFFSET,),
    define=lambda b, *defaults, **_: defaults,
)


def _numbers(name: str, given: object) -> tuple[int, ...]:
    numbers = np.atleast_1d(np.array(given, object)).tolist()
    whole = all(isinstance(n, Integral) and not isinstance(n, bool) for n in numbers)
    if not (whole and 0 < len(numbers) <= DIMENSIONS and all(0 <= n < 1 << 31 for n in numbers)):
        raise ValueError(f"{name} must be one to five sizes, not {given!r}")
    return tuple(map(int, numbers))


def checked_pads(given: Pads) -> Pads:
    """A number, or one for each of some arguments by name, in a form that can be hashed."""
    is_named = isinstance(given, Mapping | tuple)
    try:
        pads = dict(given) if isinstance(given, Mapping | tuple) else {"": given}
    except (TypeError, ValueError):  # a tuple, but not of pairs
        pads = None
    if pads is None or not all(isinstance(k, str) and isinstance(x, Real) for k, x in pads.items()):
        raise ValueError(f"pad must be a number, or numbers by argument name, not {given!r}")
    if any(isinstance(x, Rational) and abs(x) > sys.float_info.max for x in pads.values()):
        raise ValueError("pad is too large for any type; use math.inf for a type's greatest value")
    pads = {k: int(x) if isinstance(x, Integral) else float(x) for k, x in pads.items()}
    return tuple(sorted(pads.items())) if is_named else pads[""]


def check_pad_names(pads: Pads, function: Function) -> None:
    names = [parameter.name for parameter in function.interface.parameters]
    for name, _ in pads if isinstance(pads, tuple) else ():
        if name not in names:
            raise ValueError(f"pad names `{name}`, but the parameters are {', '.join(names)}")


def pad_of(pads: Pads, name: str, t: Type) -> np.generic:
    value = dict(pads).get(name, 0) if isinstance(pads, Mapping | tuple) else pads
    if t.is_int:  # as a float converts
        low, high = t.limits
        value = int(min(max(value, low), high)) if value == value else 0
    return t.dtype.type(const(t, value).value)


@dataclass(frozen=True)
class WithIndexSpace(Target):
    """Each parameter has up to five numbers, dimension 0 first."""

    index_space: int | tuple[int, ...] | None = field(default=None, kw_only=True)
    index_offset: int | tuple[int, ...] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        for name in ("index_space", "index_offset"):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, _numbers(name, given))

    def settle_index_space(self, function: Function, context: object = None) -> Function:
        """Makes the index space constant, so that later passes know its loops' ranges.

        start, end = index_space()    ->    for i in range(0, 4):
        for i in range(start, end):             ...
            ...
        """
        bodies = [each.body for each in (function, *function.callees.values())]
        if not any(op.kind is index_space for body in bodies for op in body.walk()):
            return function
        callees = {name: _Settler(self).function(each) for name, each in function.callees.items()}
        return replace(_Settler(self).function(function), callees=callees)


@dataclass(frozen=True)
class WithPads(WithIndexSpace):
    """For a target that runs the intrinsics' definitions, and so has no pads of its own."""

    pad: Pads = field(default=0, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "pad", checked_pads(self.pad))

    def settle_index_space(self, function: Function, context: object = None) -> Function:
        function = super().settle_index_space(function)
        check_pad_names(self.pad, function)
        if isinstance(self.pad, int | tuple) and not self.pad:  # a float may be -0.0
            return function
        padder = partial(_Padder, self.pad, _origins(function))
        callees = {name: padder().function(each) for name, each in function.callees.items()}
        return replace(padder().function(function), callees=callees)


def _origins(function: Function) -> dict[Value, set[str]]:
    """For each buffer, the parameters that it may be. The name of any other memory is empty."""
    pairs = zip(function.body.params, function.interface.parameters, strict=False)
    origins = defaultdict(set, {x: {parameter.name} for x, parameter in pairs})
    flows: list[tuple[Value, Value]] = []  # to, from
    for op in (op for each in (function, *function.callees.values()) for op in each.body.walk()):
        if op.kind is ops.call:
            body = function.callees[op[ops.CALLEE]].body
            flows += zip((*body.params, *op.results), (*op.args, *body.results), strict=True)
            continue
        given = [*op.args, *(x for region in op.regions for x in region.results)]
        given = [x for x in given if x.type.is_buffer]
        for x in (*op.results, *(x for region in op.regions for x in region.params)):
            if x.type.is_buffer and not given:
                origins[x].add("")
            flows += [(x, source) for source in given if source.type == x.type]
    while grown := [(x, source) for x, source in flows if not origins[source] <= origins[x]]:
        for x, source in grown:
            origins[x] |= origins[source]
    return origins


class _Padder(Rewriter):
    """Writes out each op that takes a tensor, down to the reads that have a pad."""

    def __init__(self, pads: Pads, origins: Mapping[Value, set[str]]) -> None:
        super().__init__(Emitter())
        self.pads, self.origins = pads, origins

    def visit(self, op: Op) -> Values:
        if not (op.kind.define and op.args and op.args[0].type.is_buffer):
            return super().visit(op)
        if PAD in op.kind.attributes:
            names = self.origins.get(op.args[0]) or {""}
            pad, *others = (pad_of(self.pads, name, op.result.type.element) for name in names)
            if any(other.tobytes() != pad.tobytes() for other in others):
                message = "this may read any of several tensors, whose pads differ"
                raise CompileError(message, op.at, "give them one pad, or read each by its name")
            return self.b.emit(op.kind, *self.new(op.args), **op.attrs, pad=pad)
        aside = Emitter()
        aside.at = op.at
        results = op.kind.define(aside, *op.args, **op.attrs)
        return self.inline(Region((), aside.current.ops, tuple(results)))


class _Settler(Rewriter):
    def __init__(self, target: WithIndexSpace) -> None:
        super().__init__(Emitter())
        self.target = target

    def visit(self, op: Op) -> Values:
        if op.kind is not index_space:
            return super().visit(op)
        given = self.target.index_offset if op[OFFSET] else self.target.index_space
        if not isinstance(given, tuple):
            return self.new(op.args)
        return [const(I32, n) for n in (*given, *[int(not op[OFFSET])] * DIMENSIONS)[:DIMENSIONS]]
