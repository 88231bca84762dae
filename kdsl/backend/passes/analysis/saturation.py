"""Finds each `int(x)` that would give a wrong result, if it saturated at a narrow machine word."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from kdsl.backend.passes.analysis.ranges import Facts
from kdsl.backend.passes.core.rewrite import other_operand
from kdsl.ir import maths, ops
from kdsl.ir.nodes import Const, Op, Region, Value
from kdsl.ir.opkind import Effect
from kdsl.ir.types import Type

_CLAMPS = frozenset((ops.min_, ops.max_))
_ROUNDINGS = (maths.rint, maths.floor, maths.ceil, maths.trunc)


class Check(NamedTuple):
    """A float that fits the word just if its integer does. For a select, only if `arm` is taken."""

    value: Value
    arm: int | None


def conversion_checks(
    code: Region, facts: Facts, word: Type, launched: set[Op]
) -> dict[Op, list[Check]]:
    """By the op that they precede: a conversion, or the select whose branch it was moved out of.

    The `launched` ops work in 64 bits, and need none.
    """
    users: defaultdict[Value, list[Op]] = defaultdict(list)
    yielded = set(code.results)
    for op in code.walk():
        yielded.update(*(region.results for region in op.regions))
        for x in op.args:
            users[x].append(op)

    def is_harmless(op: Op, x: Value) -> bool:
        if op.kind in ops.COMPARISONS:
            other = facts[other_operand(op.result, x)]
            return word.limits[0] < other.low and other.high < word.limits[1]
        return op.kind is ops.index and op.args[0] is x

    def showings(start: Value) -> Iterator[tuple[Op, int] | None]:
        """The select and arm by which a saturated value may be seen, or None for any other way."""
        pending = [(start, _CLAMPS)]  # and the clamps that would hide it; none once it is mixed
        seen = set(pending)
        while pending:
            x, lacking = pending.pop()
            yield from [None] * (x in yielded)
            for op in (op for op in users[x] if not (lacking and is_harmless(op, x))):
                if op.kind is ops.select and x is not op.args[0]:
                    yield from ((op, arm) for arm in (1, 2) if op.args[arm] is x)
                elif op.regions or op.effect > Effect.PARTIAL:
                    yield None
                else:
                    clamps = op.kind in _CLAMPS and facts[other_operand(op.result, x)].fits(word)
                    if not (clamps and lacking == {op.kind}):
                        left = lacking - {op.kind} if clamps else frozenset()
                        pending += {(y, left) for y in op.results} - seen
                        seen.update(pending)

    checks: defaultdict[Op, list[Check]] = defaultdict(list)
    for op in (op for op in code.walk() if op not in launched):
        if op.kind is ops.convert and op.args[0].type.is_float and op.result.type.is_int:
            (x,) = op.args
            if op.result.type.weak and not op[ops.IN_RANGE] and not _is_clamped(x, word):
                # Floats near the limits are whole, and the conversion may yet absorb the rounding.
                x, found = x.args[0] if x.kind in _ROUNDINGS else x, [*showings(op.result)]
                for site, arm in [(op, None)] if None in found else filter(None, found):
                    checks[site].append(Check(x, arm))
    return dict(checks)


def _is_clamped(x: Value, word: Type) -> bool:
    ends = set()
    while x.kind in (*_CLAMPS, *_ROUNDINGS):
        if isinstance(end := x.args[-1], Const) and abs(end.number or 0) < word.limits[1]:
            ends.add(x.kind)
        elif x.kind in _CLAMPS:
            break  # its other operand may undo the clamps within
        x = x.args[0]
    return ends >= _CLAMPS
