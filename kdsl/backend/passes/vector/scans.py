"""Carried values that every trip looks at: one from the trip before, and running totals.

Lane `n` needs what lane `n - 1` made. So a strip first makes all the next values, and then shifts
them up a lane. The body must therefore not use the carried value until it has made the next.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kdsl.backend.passes.analysis.chains import chain, identity
from kdsl.backend.passes.analysis.uses import reads
from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.fold import Simplifier
from kdsl.backend.passes.vector.carried import Recurrence
from kdsl.backend.passes.vector.interleave import concatenate
from kdsl.backend.passes.vector.widen import Widener
from kdsl.ir import ops
from kdsl.ir.nodes import FALSE, Region, Value, const
from kdsl.ir.opkind import OpKind

_BLOCK_BITS = 128  # shuffles within so many bits are the cheap ones


@dataclass
class Previous(Recurrence):
    """The `before` of `y[i] = x[i] - before; before = x[i]`. Its state's last lane holds it."""

    varies = True

    def start(self, b: Simplifier, initial: Values, lanes: int) -> Values:
        return [b.splat(initial[0], lanes)]

    def resolve(self, strip: Widener, state: Values) -> Value:
        """Give each lane its carried value, now that the next is made. Gives the next state."""
        made, pattern = strip.wide(self.following[0]), range(strip.lanes - 1, 2 * strip.lanes - 1)
        strip.map[self.params[0]] = strip.b(ops.shuffle, state[0], made, pattern=tuple(pattern))
        return made

    def finish(self, b: Simplifier, initial: Values, state: Values) -> Values:
        return [b(ops.extract, state[0], state[0].type.lanes - 1)]


@dataclass
class Scan(Previous):
    """A running total or extreme. Each lane starts from the identity, and so gives its own term."""

    by: OpKind
    term_first: bool = False  # as in `max(x, best)`, where the later of two equals wins

    def opening(self, state: Values) -> Values:
        t = state[0].type
        extreme = math.inf if self.by is ops.min_ else -math.inf
        return [const(t, extreme if t.is_float else identity(self.by, t))]

    def resolve(self, strip: Widener, state: Values) -> Value:
        b, terms, t = strip.b, strip.wide(self.following[0]), state[0].type
        lanes = min(t.lanes, b.machine.vector_bits // t.bits)
        total, totals = b(ops.shuffle, state[0], pattern=tuple(range(lanes))), []
        for first in range(0, t.lanes, lanes):
            own = self.prefixes(
                b, b(ops.shuffle, terms, pattern=tuple(range(first, first + lanes)))
            )
            totals.append(self.combine(b, total, own))
            total = self.combine(b, total, b(ops.shuffle, own, pattern=(lanes - 1,) * lanes))
        strip.map[self.following[0]] = concatenate(b, totals)
        super().resolve(strip, state)
        return b(ops.shuffle, total, pattern=tuple(range(lanes)) * (t.lanes // lanes))

    def combine(self, b: Simplifier, earlier: Value, later: Value) -> Value:
        return b(self.by, later, earlier) if self.term_first else b(self.by, earlier, later)

    def prefixes(self, b: Simplifier, x: Value) -> Value:
        for pattern in prefix_patterns(x.type.lanes, x.type.bits):
            x = self.combine(b, b(ops.shuffle, x, *self.opening([x]), pattern=pattern), x)
        return x


def prefix_patterns(lanes: int, bits: int) -> Iterator[tuple[int, ...]]:
    """For each round of a scan, the lane that each takes in; `lanes + n` if lane `n` takes none.

    Within a block that is by shifts; then each block takes the last lane of those before it.
    """
    block, step = _BLOCK_BITS // bits, 1
    while step < lanes:
        if step < block:
            yield tuple(n - step if n % block >= step else lanes + n for n in range(lanes))
        else:
            yield tuple(n - n % step - 1 if n & step else lanes + n for n in range(lanes))
        step *= 2


def watched(
    body: Region,
    positions: list[int],
    otherwise: Callable[[Region, int, dict[Value, int]], Previous | None],
) -> list[Previous]:
    """Those of these carried values that are a `Previous`, a `Scan`, or what `otherwise` finds."""
    ready = {x: n for n, op in enumerate(body.ops) for x in op.results}
    found: dict[int, Previous] = {}
    for _ in positions:  # one may follow another
        for n in positions:
            param, following = body.params[n + 1], body.results[n + 1]
            if n in found or (following in body.params[1:] and following not in ready):
                continue
            made = ready.get(following, -1)
            if not any(param in reads(op) for op in body.ops[: made + 1]):
                if param in body.results or any(param in reads(op) for op in body.ops):
                    found[n], ready[param] = Previous(body, (n,)), made
            elif scan := _scan(body, n, made) or otherwise(body, n, ready):
                found[n], ready[param] = scan, made
    return list(found.values())


def _scan(body: Region, position: int, made: int) -> Scan | None:
    param, following = body.params[position + 1], body.results[position + 1]
    total = chain(Region((body.params[0], param), body.ops[: made + 1], (FALSE, following)), 0)
    if not total or param.type.is_bool:
        return None
    twins = {x for x, then in zip(body.params, body.results, strict=True) if then is following}
    if any(x in twins - {param} for op in body.ops[: made + 1] for x in reads(op)):
        return None  # in `a = b = a + b`, neither is a term that is known ahead of the other
    later = [x for op in body.ops[made + 1 :] for x in reads(op)]
    later += [x for n, x in enumerate(body.results) if n != position + 1]
    partial = total.members - {param, following}
    if not partial.isdisjoint(later) or not any(x in (param, following) for x in later):
        return None
    if not param.type.is_float:
        return Scan(body, (position,), total.by)
    if total.by not in (ops.min_, ops.max_) or param.type.bits < 32:
        return None
    if all(x.args[0] in total.members for x in total.members if x.kind is total.by):
        return Scan(body, (position,), total.by)
    alone = following.kind is total.by and not partial
    return Scan(body, (position,), total.by, term_first=True) if alone else None
