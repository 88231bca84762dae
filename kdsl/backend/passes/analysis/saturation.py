"""Finds each `int(x)` that would give a wrong result, if it saturated at a narrow machine word."""

from collections import defaultdict

from kdsl.backend.passes.analysis.ranges import Facts
from kdsl.backend.passes.core.rewrite import other_operand
from kdsl.ir import maths, ops
from kdsl.ir.nodes import Const, Op, Region, Value
from kdsl.ir.opkind import OpKind
from kdsl.ir.types import Type

_CLAMPS = frozenset((ops.min_, ops.max_))
_ROUNDINGS = (maths.rint, maths.floor, maths.ceil, maths.trunc)


def floats_to_check(code: Region, facts: Facts, word: Type) -> dict[Op, Value]:
    """For each such conversion, a float that fits the word just if the integer does."""
    users: defaultdict[Value, list[Op]] = defaultdict(list)
    yielded = set(code.results)
    for op in code.walk():
        yielded.update(*(region.results for region in op.regions))
        for x in op.args:
            users[x].append(op)

    def shows(x: Value, lacking: frozenset[OpKind]) -> bool:
        """Clamped at both ends, compared or checked as an index, it is as good as the true one."""
        return bool(lacking) and (x in yielded or any(shows_in(op, x, lacking) for op in users[x]))

    def shows_in(op: Op, x: Value, lacking: frozenset[OpKind]) -> bool:
        if op.kind in _CLAMPS and facts[other_operand(op.result, x)].fits(word):
            return shows(op.result, lacking - {op.kind})
        if op.kind in ops.COMPARISONS:
            return not facts[other_operand(op.result, x)].fits(word)
        return not (op.kind is ops.index and op.args[0] is x)

    found = {}
    for op in code.walk():
        if op.kind is ops.convert and op.args[0].type.is_float and op.result.type.is_int:
            (x,) = op.args
            if op.result.type.weak and not _is_clamped(x, word) and shows(op.result, _CLAMPS):
                # Floats near the limits are whole, and the conversion may yet absorb the rounding.
                found[op] = x.args[0] if x.kind in _ROUNDINGS else x
    return found


def _is_clamped(x: Value, word: Type) -> bool:
    ends = set()
    while x.kind in (*_CLAMPS, *_ROUNDINGS):
        if isinstance(end := x.args[-1], Const) and abs(end.number or 0) < word.limits[1]:
            ends.add(x.kind)
        x = x.args[0]
    return ends >= _CLAMPS
