"""Recurrences that a strip solves ahead of the body: restarts, min-plus rows, and `t += dt`.

The body then runs on the solution. Where wrapping or rounding could make that wrong, it is only a
guess, and a check compares it with what the body makes: if every lane agrees, each is right by
induction from the first, and otherwise scalar code runs the strip.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from kdsl.backend.passes.analysis.divergence import dependents
from kdsl.backend.passes.analysis.uses import reads
from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.fold import Simplifier
from kdsl.backend.passes.vector.interleave import concatenate
from kdsl.backend.passes.vector.scans import Previous, prefix_patterns
from kdsl.backend.passes.vector.widen import Widener
from kdsl.ir import ops
from kdsl.ir.nodes import Op, Region, Value, const
from kdsl.ir.opkind import OpKind
from kdsl.ir.types import Type, integer

_LONGEST = 16  # ops from a value to its next


class Update(NamedTuple):
    """The way from a value to its next: sums, choices, and either minima or maxima."""

    code: list[Op]
    terms: list[Value]  # the operands that do not depend on it
    by: OpKind | None  # the extreme; else `add` if anything is added
    is_exact: bool  # whether composing two updates gives the very bits


def update_of(body: Region, value: Value, following: Value) -> Update | None:
    """None for a plain total or extreme too, which are cheaper as a `Scan`."""
    tainted, top = dependents(body, [value]), set(body.ops)
    members, pending, terms = set[Op](), [following], list[Value]()
    while pending:
        if (x := pending.pop()) not in tainted:
            terms.append(x)
        elif x is not value and x.op not in members:
            if x.op not in top or not _is_step(x.op, [y in tainted for y in x.args]):
                return None
            members.add(x.op)
            pending += x.args
    kinds, t = {op.kind for op in members}, value.type
    extremes, adds = kinds & {ops.min_, ops.max_}, kinds & {ops.add, ops.sub}
    if len(members) > _LONGEST or len(extremes) > 1 or t.is_bool or t.is_buffer or t.lanes > 1:
        return None
    restarts = any(op.kind is ops.select and not tainted.issuperset(op.args[1:]) for op in members)
    if t.is_float:
        if kinds != {ops.select} or t.bits < 32:
            return None
    elif not (restarts or (extremes and adds)):
        return None
    elif extremes and adds and (t.bits < 16 or (ops.sub in adds and not t.signed)):
        return None  # a guess would wrap too often
    by = next(iter(extremes), ops.add if adds else None)
    code = [op for op in body.ops if op in members]
    return Update(code, terms, by, not extremes and ops.convert not in kinds)


def _is_step(op: Op, depends: list[bool]) -> bool:
    if op.kind is ops.select:
        return not depends[0]
    if op.kind is ops.convert:
        return op.has_only(ops.TO) and op.result.type.is_int and op.args[0].type.is_int
    if op.kind is ops.sub:
        return depends == [True, False]
    return op.kind in (ops.add, ops.min_, ops.max_) and sum(depends) == 1


def terms_first(body: Region) -> Region:
    """The body with each update in one piece, after its terms and before all that watches it.

    A ramp has no terms to wait for, and goes first. So nothing runs on a wrong guess.
    """
    for param, following in zip(body.params[1:], body.results[1:], strict=True):
        if following.op in body.ops and _is_ramp(body, param, following):
            body = replace(body, ops=sorted(body.ops, key=lambda op: op is not following.op))
        elif update := update_of(body, param, following):
            rest, terms = [op for op in body.ops if op not in update.code], set(update.terms)
            made = [n + 1 for n, op in enumerate(rest) if not terms.isdisjoint(op.results)]
            earliest = max(made, default=0)
            latest = min(map(rest.index, _watchers(rest, param, update)), default=len(rest))
            if earliest <= latest:
                at = min(max(body.ops.index(update.code[0]), earliest), latest)
                body = replace(body, ops=[*rest[:at], *update.code, *rest[at:]])
    return body


@dataclass
class Solved(Previous):
    """It is resolved just before `opener`, the first op to read it."""

    opener: Op
    guess: Value | None  # stands for the solution, if that must be checked

    def resolve(self, strip: Widener, state: Values) -> Value:
        solution, last = self.solve(strip, state[0])
        pattern = tuple(range(strip.lanes - 1, 2 * strip.lanes - 1))
        strip.map[self.params[0]] = strip.b(ops.shuffle, state[0], solution, pattern=pattern)
        if self.guess:
            strip.map[self.guess] = solution
        return last

    def solve(self, strip: Widener, start: Value) -> tuple[Value, Value]:
        """Each lane's next value, and the last of them in every lane, as `start` has the first."""
        raise NotImplementedError


class Ramp(Solved):
    """A float that moves by a fixed step. Between powers of two, each step rounds alike."""

    def solve(self, strip: Widener, start: Value) -> tuple[Value, Value]:
        b, (param,), (following,), lanes = strip.b, self.params, self.following, strip.lanes
        assert following.kind
        first = b(ops.extract, start, 0)
        second = b(following.kind, *(first if x is param else strip[x] for x in following.args))
        step = b(ops.sub, second, first)
        steps = b(ops.mul, b.splat(step, lanes), const(start.type, np.arange(1, lanes + 1)))
        last = b(ops.add, first, b(ops.mul, step, lanes))
        return b(ops.add, b.splat(first, lanes), steps), b.splat(last, lanes)


class _Step(NamedTuple):
    """For each lane, the function `by(x + shift, term) if keeps else term` of `x`."""

    keeps: Value | None = None  # as integers, negative if so; None if always
    shift: Value | None = None
    term: Value | None = None


@dataclass
class Composed(Solved):
    """Two updates make one of the same form, so a strip takes their prefixes as it would sums."""

    update: Update = field(repr=False)

    @property
    def inputs(self) -> list[Value]:
        return [*self.following, *self.update.terms]

    def solve(self, strip: Widener, start: Value) -> tuple[Value, Value]:
        b, t = strip.b, start.type
        steps = self.step(strip, self.following[0])
        lanes = min(t.lanes, b.machine.vector_bits // t.bits)
        total, totals = b(ops.shuffle, start, pattern=tuple(range(lanes))), []
        for first in range(0, t.lanes, lanes):
            own = self.prefixes(b, _pick(b, steps, range(first, first + lanes)), lanes)
            totals.append(self.apply(b, own, total))
            total = self.apply(b, _pick(b, own, [lanes - 1] * lanes), total)
        spread = tuple(range(lanes)) * (t.lanes // lanes)
        return concatenate(b, totals), b(ops.shuffle, total, pattern=spread)

    def step(self, strip: Widener, x: Value) -> _Step:
        b, by, t = strip.b, self.update.by, self.params[0].type.vector(strip.lanes)
        if x is self.params[0]:
            return _Step()
        if x.op not in self.update.code:
            return _Step(_flags(t, 0), None, b.convert(strip.wide(x), t))
        if x.kind is ops.convert:
            return self.step(strip, x.args[0])
        if x.kind is ops.select:
            arms = [self.step(strip, arm) for arm in x.args[1:]]
            shifts = [arm.shift for arm in arms if arm.keeps is not _flags(t, 0)]
            if len(shifts) == 1:  # that of an arm which restarts does not matter
                arms = [arm._replace(shift=shifts[0]) for arm in arms]
            defaults = _flags(t, -1), const(t, 0), self.no_term(t)
            parts = (
                (p or q) and b(ops.select, strip.wide(x.args[0]), p or default, q or default)
                for p, q, default in zip(*arms, defaults, strict=True)
            )
            return _Step(*parts)
        assert x.kind
        inner, other = x.args[::-1] if x.args[0] in self.update.terms else x.args
        keeps, shift, term = self.step(strip, inner)
        value = b.convert(strip.wide(other), t)
        if x.kind is not by and by is not ops.add:
            shift = b(x.kind, shift or const(t, 0), value)
            return _Step(keeps, shift, term and b(x.kind, term, value))
        return _Step(keeps, shift, b(x.kind, term or self.no_term(t, whole=True), value))

    def no_term(self, t: Type, whole: bool = False) -> Value:
        """One that never wins; unless `whole`, with room to be shifted."""
        if self.update.by not in (ops.min_, ops.max_):
            return const(t, 0)
        end = t.limits[self.update.by is ops.min_]
        return const(t, end if whole else end - end // 4)

    def apply(self, b: Simplifier, step: _Step, x: Value) -> Value:
        assert step.term
        x = b(ops.add, x, step.shift) if step.shift else x
        x = b(self.update.by, x, step.term) if self.update.by else x
        return b(ops.select, b(ops.lt, step.keeps, 0), x, step.term) if step.keeps else x

    def prefixes(self, b: Simplifier, step: _Step, lanes: int) -> _Step:
        for pattern in prefix_patterns(lanes, self.params[0].type.bits):
            # A lane with nothing before it takes itself, which changes no extreme or choice.
            keeps, shift, term = _pick(b, step, [n % lanes for n in pattern])
            assert term and step.term
            if self.update.by is ops.add:
                term = b(ops.shuffle, step.term, const(term.type, 0), pattern=pattern)
            if shift and step.shift:
                joined = const(shift.type, np.array([-(n < lanes) for n in pattern]))
                shift = b(ops.add, b(ops.and_, shift, joined), step.shift)
                step = step._replace(shift=b(ops.and_, step.shift, joined))
            keeps = keeps and step.keeps and b(ops.and_, keeps, step.keeps)
            step = _Step(keeps, shift, self.apply(b, step, term))
        return step


def _flags(t: Type, value: int) -> Value:
    return const(integer(t.bits).vector(t.lanes), value)


def _pick(b: Simplifier, step: _Step, lanes: Sequence[int]) -> _Step:
    return _Step(*(x and b(ops.shuffle, x, pattern=tuple(lanes)) for x in step))


def solved(body: Region, position: int, ready: dict[Value, int]) -> Solved | None:
    """`ready` has the position in the body from which each value made there can be used."""
    param, following = body.params[position + 1], body.results[position + 1]
    readers = [op for op in body.ops if param in reads(op)]
    if not readers:
        return None
    guess, opener = Value(param.type), readers[0]
    if update := update_of(body, param, following):
        unmade = {*body.params[1:]} - ready.keys()
        latest = max(ready.get(x, -1) for x in update.terms)
        if not unmade.isdisjoint(update.terms) or latest >= body.ops.index(opener):
            return None
        if update.by is None and not _is_watched(body, position, update):
            return None  # the last value found, which is cheaper as a `Selection`
        unchecked = body.ops[: body.ops.index(update.code[-1])]
        if not update.is_exact and _watchers(unchecked, param, update):
            return None  # a wrong guess may lie outside the range that an index was proved for
        return Composed(body, (position,), opener, None if update.is_exact else guess, update)
    return Ramp(body, (position,), opener, guess) if _is_ramp(body, param, following) else None


def _is_ramp(body: Region, param: Value, following: Value) -> bool:
    places = {ops.add: (0, 1), ops.sub: (0,), ops.fma: (2,)}.get(following.kind or ops.neg, ())
    if not places or not param.type.is_float or param.type.bits < 32:
        return False
    variant = body.definitions()
    moving = [n for n, x in enumerate(following.args) if x in variant]
    return len(moving) == 1 and moving[0] in places and following.args[moving[0]] is param


def _watchers(code: list[Op], param: Value, update: Update) -> list[Op]:
    """The other ops that read the value, at any stage of its update."""
    values = {param, *(op.result for op in update.code)}
    return [op for op in code if op not in update.code and not values.isdisjoint(reads(op))]


def _is_watched(body: Region, position: int, update: Update) -> bool:
    param = body.params[position + 1]
    handed_on = (x for n, x in enumerate(body.results) if n != position + 1)
    return bool(_watchers(body.ops, param, update)) or any(
        x is param or x.op in update.code for x in handed_on
    )
