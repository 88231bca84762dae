"""What the emitter needs to know about a function before it starts."""

from graphlib import CycleError, TopologicalSorter

from kdsl.backend.passes.core.rewrite import most_trips
from kdsl.backend.passes.core.rules import are_opposite
from kdsl.ir import ops
from kdsl.ir.nodes import Const, Function, Op, Region, Value

_STACK_BYTES_EACH, _STACK_BYTES_IN_ALL = 1 << 15, 1 << 18
_ACCESSES = (ops.load, ops.store, ops.compress_store, ops.overlaps, ops.distance)
# A loop of few trips that does less work than this is charged to the loop around it.
_UNPOLLED_WORK = 1 << 14
_MOST_TERMS = 6


def is_mask(x: Value) -> bool:
    return x.type.is_bool and x.type.lanes > 1


def mask_widths(body: Region) -> dict[Value, int]:
    """The lane width that each mask has by nature: that of the numbers compared to make it."""
    widths: dict[Value, int] = {}

    def inherit(mask: Value, *sources: Value) -> None:
        if is_mask(mask) and (known := [widths[x] for x in sources if x in widths]):
            widths[mask] = min(known)

    def sweep(region: Region) -> None:
        for op in region.ops:
            for inner in op.regions:
                sweep(inner)
            if op.kind is ops.if_:
                for x, *arms in zip(op.results, *(r.results for r in op.regions), strict=True):
                    inherit(x, *arms)
            elif op.regions:
                skip = op.kind is ops.for_
                carried = op.regions[0].params[skip:], op.regions[-1].results[skip:]
                for x, first, param, last in zip(op.results, op.args[skip:], *carried, strict=True):
                    inherit(param, last if last in widths else first)
                    inherit(x, param)
            elif op.results and is_mask(op.results[0]):
                compared = op.args[0].type
                if op.kind in (ops.load, ops.lookup):
                    widths[op.result] = 8
                elif compared.is_bool:
                    inherit(op.result, *op.args)
                else:
                    widths[op.result] = compared.bits

    sweep(body)
    sweep(body)  # what a loop carries is known only from the end of its body
    return widths


def stack_allocations(body: Region, is_callee: bool = False) -> set[Op]:
    """Those that are small, of constant size, and never leave the region that makes them."""
    escaping, small = set(body.results), []
    for op in body.walk():
        if op.kind not in _ACCESSES:
            escaping.update(op.args, *(region.results for region in op.regions))
        if op.kind is ops.alloc and isinstance(op.args[0], Const):
            small.append((op, op.args[0].number))
    chosen, room = set(), _STACK_BYTES_EACH if is_callee else _STACK_BYTES_IN_ALL
    for op, length in small:
        size = length * op.result.buffer_type.unit
        if 0 <= size <= min(_STACK_BYTES_EACH, room) and op.result not in escaping:
            chosen.add(op)
            room -= size
    return chosen


def work(region: Region, register_bits: int) -> tuple[int, bool]:
    """Roughly how many instructions a pass takes, and whether it also has loops that poll."""
    total, polls = 1, False
    for op in region.ops:
        polls |= op.kind is ops.call
        if not op.regions:
            made = op.results or op.args[2:]  # or stored
            total += max(1, _bits(made[0]) // register_bits) if made else 1
            continue
        costs, inner = zip(*(work(r, register_bits) for r in op.regions), strict=True)
        if op.kind is ops.if_:
            total, polls = total + max(costs), polls or any(inner)
        elif is_brief(op, costs[0], any(inner)):
            total += costs[0] * (most_trips(op) or 1)
        else:
            polls = True
    return total, polls


def _bits(x: Value) -> int:
    return x.type.lanes * x.type.bits


def is_brief(loop: Op, trip_work: int, has_polling_loops: bool) -> bool:
    """Whether a loop is too short to need watching for Ctrl-C."""
    trips = None if has_polling_loops else most_trips(loop)
    return trips is not None and trips * trip_work < _UNPOLLED_WORK


def given(condition: Value, holds: bool, x: Value) -> Value:
    """`x` past a branch on the condition. A select would wait for what the branch predicts."""
    if x.kind is not ops.select:
        return x
    test, *arms = x.args
    if test is condition:
        return arms[not holds]
    return arms[holds] if are_opposite(test, condition) else x


def summands(x: Value) -> tuple[list[Value], int]:
    """A 64-bit offset as a sum of values and a number, so that an address can absorb the parts."""
    terms: list[Value] = []
    constant, pending = 0, [x]
    while pending:
        match pending.pop():
            case Const(number) if abs(number) < 1 << 24:
                constant += number
            case Value(ops.add, parts) if x.type.bits == 64 and len(terms + pending) < _MOST_TERMS:
                pending += parts
            case term:
                terms.append(term)
    return terms, constant


def recurses(function: Function) -> bool:
    """Whether any of a kernel's callees can come to call itself."""
    calls = {
        name: {op[ops.CALLEE] for op in callee.body.walk() if op.kind is ops.call}
        for name, callee in function.callees.items()
    }
    try:
        TopologicalSorter(calls).prepare()
    except CycleError:
        return True
    return False
