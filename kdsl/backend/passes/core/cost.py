"""Rough sizes and latencies of ops, in simple instructions. They steer choices, never results."""

from kdsl.backend.target import Capabilities
from kdsl.ir import maths, ops
from kdsl.ir.nodes import Op

CHEAP_ENOUGH_TO_SPECULATE = 12
WORTH_A_BRANCH = 24  # skipping this much pays for testing a mask
WORTH_A_RARE_BRANCH = 4  # and this much, if the test is predictable
GATHER = 8
WIDEST_SHUFFLE = 4  # elements from lane to lane; beyond it, loading each beats loading the gaps
ASSUMED_TRIPS = 16  # of an inner loop, when nothing better is known

_FREE = (ops.bitcast, ops.splat, ops.extent, ops.stride, ops.table)
_SLOW = {ops.div: 4, maths.sqrt: 4, ops.floordiv: 12, ops.mod: 14, ops.quotient: 12, ops.power: 24}
_EXPANDED = 6
_FUNCTION = 30


def cost(op: Op, machine: Capabilities) -> int:
    """Of the op alone, not of those inside it."""
    if op.kind in _FREE:
        return 0
    if op.kind in _SLOW:
        return _SLOW[op.kind]
    if op.regions or not op.kind.lanewise:
        return 1
    if not op.kind.evaluate:
        return _FUNCTION
    return _EXPANDED if op.kind in (ops.ctz, ops.clz, ops.popcount) or _emulated(op, machine) else 1


def _emulated(op: Op, machine: Capabilities) -> bool:
    narrow_float = any(
        x.type.is_float and x.type.bits < 32 for x in op.args[-1:] if op.kind is not ops.select
    )
    return narrow_float and not machine.has(op)


def latency(op: Op, machine: Capabilities) -> int:
    size = cost(op, machine)
    if op.kind is ops.load:
        return 5
    if op.kind in (ops.add, ops.sub, ops.mul, ops.fma, ops.convert) and op.args[0].type.is_float:
        return max(4, 2 * size)
    return 4 if op.kind is ops.mul else size if size < 2 else 2 * size
