"""Integer sums of narrow terms, which some machines add two, four or eight at a time."""

from __future__ import annotations

from dataclasses import dataclass

from kdsl.backend.passes.analysis.ranges import Facts
from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.fold import Simplifier
from kdsl.backend.passes.core.rewrite import other_operand
from kdsl.backend.passes.vector.carried import Recurrence
from kdsl.backend.passes.vector.recurrences import Reduction
from kdsl.backend.passes.vector.widen import Widener
from kdsl.backend.target import Capabilities
from kdsl.ir import bytewise, ops
from kdsl.ir.errors import NOWHERE
from kdsl.ir.nodes import Const, Op, Value, const
from kdsl.ir.types import I8, I16, I32, U8, U64, Type


def _source(x: Value) -> Value:
    """The narrower integer that `x` holds, if it is one that was widened."""
    inner = x.args[0] if x.op and x.kind is ops.convert and x.op.has_only(ops.TO) else x
    (low, high), widens = x.type.limits, inner.type.is_int and inner.type.bits < x.type.bits
    return _source(inner) if widens and low <= inner.type.limits[0] <= high else x


def _leaves(x: Value) -> list[Value]:
    x = _source(x)
    same_in_halves = x.kind in (ops.add, ops.sub) and x.type.bits >= 16
    return [_source(y) for y in x.args] if same_in_halves else [x]


@dataclass
class _WideningSum(Reduction):
    """Its state has one lane for each group of trips, in strips that are wide enough."""

    operands: tuple[Value, ...]
    varies = False
    group = 1

    def start(self, b: Simplifier, initial: Values, lanes: int) -> Values:
        grouped = lanes // self.group if lanes > self.group else lanes
        return [const(initial[0].type.vector(grouped), 0)]

    def opening(self, state: Values) -> Values:
        return [const(self.params[0].type, 0)]  # the body's own sum goes unused

    def advance(self, strip: Widener, state: Values, number: Value) -> Values:
        b, (total,), (following,) = strip.b, state, self.following
        if total.type.lanes == strip.lanes:
            return [b(ops.add, total, strip.wide(other_operand(following, self.params[0])))]
        return [b(ops.add, total, b.convert(self.grouped(strip), total.type))]

    def grouped(self, strip: Widener) -> Value:
        raise NotImplementedError


class _DotProduct(_WideningSum):
    group = 2

    @property
    def inputs(self) -> list[Value]:
        return [leaf for x in self.operands for leaf in _leaves(x)]

    def grouped(self, strip: Widener) -> Value:
        b = strip.b

        def halves(x: Value) -> Value:
            first, *rest = (b.convert(strip.wide(leaf), I16) for leaf in _leaves(x))
            kind = _source(x).kind
            return b(ops.reinterpret, b(kind, first, *rest) if rest and kind else first, to=I32)

        return b(bytewise.multiply_halves, *map(halves, self.operands))


@dataclass
class _ByteDot(_WideningSum):
    """Four products at a time. The machine may want one factor's bytes with the other sign.

    Flipping their top bits gives that, and adds a constant c to each. So x y = (x + c) y - c y,
    where c is a flipped zero. The second term has a total of its own, to keep each chain short.
    """

    signed: tuple[bool, bool]  # as the machine takes the operands
    short: _WideningSum  # for strips of less than a register, where this gains nothing
    group = 4

    @property
    def inputs(self) -> list[Value]:
        return list(self.operands)

    @property
    def flips(self) -> list[bool]:
        return [x.type.signed != s for x, s in zip(self.operands, self.signed, strict=True)]

    def start(self, b: Simplifier, initial: Values, lanes: int) -> Values:
        if 8 * lanes < b.machine.vector_bits:
            return self.short.start(b, initial, lanes)
        apart = any(self.flips) and initial[0].type.bits == 32
        return [*super().start(b, initial, lanes)] * (1 + apart)

    def advance(self, strip: Widener, state: Values, number: Value) -> Values:
        b, t = strip.b, state[0].type
        if 8 * strip.lanes < b.machine.vector_bits:
            return self.short.advance(strip, state, number)
        if t.bits > 32:
            return super().advance(strip, state, number)
        return [b.convert(x, t) for x in self.added(strip, [b.convert(x, I32) for x in state])]

    def grouped(self, strip: Widener) -> Value:
        zero = const(I32.vector(strip.lanes // self.group), 0)
        return _difference(strip.b, self.added(strip, [zero] * (1 + any(self.flips))))

    def added(self, strip: Widener, totals: Values) -> Values:
        b, words = strip.b, [strip.b(ops.reinterpret, strip.wide(x), to=I32) for x in self.operands]
        tops, pairs = const(words[0].type, -0x7F7F7F80), list(zip(words, self.flips, strict=True))
        shifted = [b(ops.xor, x, tops) if flip else x for x, flip in pairs]
        excess = [tops if flip else x for x, flip in pairs]
        return [
            b(bytewise.dot_bytes, total, *factors, signed=self.signed)
            for total, factors in zip(totals, (shifted, excess), strict=False)
        ]

    def finish(self, b: Simplifier, initial: Values, state: Values) -> Values:
        return super().finish(b, initial, [_difference(b, state)])


def _difference(b: Simplifier, totals: Values) -> Value:
    return b(ops.sub, *totals) if len(totals) > 1 else totals[0]


def _byte_factors(term: Value) -> tuple[Value, ...]:
    """Of a product of two bytes that cannot wrap, an unsigned one first; else nothing."""
    if term.kind is not ops.mul or not all(_source(x).type in (I8, U8) for x in term.args):
        return ()
    x, y = sorted(map(_source, term.args), key=lambda x: x.type.signed)
    low, high = term.type.limits
    fits = all(low <= p * q <= high for p in x.type.limits for q in y.type.limits)
    return (x, y) if fits else ()


class _ByteSum(_WideningSum):
    """Of one operand, or of the distances between two."""

    group = 8

    @property
    def inputs(self) -> list[Value]:
        return list(self.operands)

    def grouped(self, strip: Widener) -> Value:
        b, (x, *rest) = strip.b, map(strip.wide, self.operands)
        if rest:
            x = b(ops.sub, b(ops.max_, x, *rest), b(ops.min_, x, *rest))
        return b(bytewise.sum_bytes, b(ops.reinterpret, x, to=U64))


def widened(group: Recurrence, facts: Facts, machine: Capabilities) -> Recurrence:
    """A quicker form of a plain `total += term`, if the term and the machine have one."""
    if type(group) is not Reduction or not machine.wide_vectors:
        return group
    (param,), (following,) = group.params, group.following
    if following.kind is not ops.add or param not in following.args or param.type.bits < 32:
        return group
    term, fields = _source(other_operand(following, param)), (group.body, group.positions, ops.add)

    def has(kind: ops.OpKind, *types: Type, **attrs: object) -> bool:
        operands = [Value(t.vector(4)) for t in types]
        return machine.has(Op(kind, operands, attrs, [operands[0].type], NOWHERE))

    pairs = None
    if term.kind is ops.mul and term.type.bits >= 32 and has(bytewise.multiply_halves, I32, I32):
        known = [facts[x] for x in term.args]
        # Only two products of -32768 overflow 32 bits, and a total of that width wraps alike.
        exact = param.type.bits == 32 or (
            term.type.signed and max(x.low for x in known) > I16.limits[0]
        )
        if exact and all(x.fits(I16) for x in known):
            pairs = _DotProduct(*fields, term.args)
    if factors := _byte_factors(term):
        own = factors[0].type.signed, factors[1].type.signed
        # A flip only spares widening the bytes, and a square's are widened once for both factors.
        squared = any(_byte_factors(x) == (y, y) for x in group.body.definitions() for y in factors)
        for signed in [own] if pairs and squared else [own, (False, True), (True, True)]:
            one_flip = signed[0] == own[0] or signed[1] == own[1]
            if one_flip and has(bytewise.dot_bytes, I32, I32, I32, signed=signed):
                return _ByteDot(*fields, factors, signed, pairs or _WideningSum(*fields, factors))
    if pairs:
        return pairs
    operands: tuple[Value, ...] = (term,)
    if term.kind is ops.abs_ and term.type.signed and term.args[0].kind is ops.sub:
        operands = tuple(map(_source, term.args[0].args)) if term.type.bits > 8 else operands
    if all(x.type is U8 and not isinstance(x, Const) for x in operands):
        return _ByteSum(*fields, operands) if has(bytewise.sum_bytes, U64) else group
    return group
