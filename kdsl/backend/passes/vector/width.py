"""Chooses a strip's lanes, from the body's types, critical path and register pressure."""

from collections.abc import Iterable, Sequence

from kdsl.backend.passes.analysis.divergence import diverges
from kdsl.backend.passes.core.cost import cost, latency
from kdsl.backend.passes.core.rewrite import carried, inside
from kdsl.backend.passes.core.sums import PARTIALS
from kdsl.backend.passes.vector.plan import Plan
from kdsl.backend.passes.vector.recurrences import Cursor, InOrder
from kdsl.backend.passes.vector.transposed import MOST_ROWS
from kdsl.backend.target import Capabilities
from kdsl.ir import ops
from kdsl.ir.nodes import Const, Op, Region, Value

_ISSUE_WIDTH = 3  # vector instructions a cycle
_USUAL_REGISTERS, _MOST_REGISTERS = 4, 8  # that one value of a strip spans
_OVERLAPPED = 80  # cycles of one strip's chain that a CPU can overlap with the next strip by itself
_STRIP_SIZE = 1200  # instructions, beyond which more copies only cost compile time and spills


def register_lanes(plan: Plan) -> int:
    """How many of the loop's widest values one register holds."""
    # Narrow floats are computed in f32, unless they are only moved.
    computed = {x for x in plan.vectors if x.type.is_float and x.op and x.op.kind.lanewise}
    widened = computed if plan.machine.wide_vectors else set()
    # An op makes all of its results, even those that nothing uses.
    made = plan.vectors.union(*(x.op.results for x in plan.vectors if x.op and not x.op.regions))
    sizes = [max(x.type.bits, 32 * (x in widened)) for x in made if not x.type.is_bool]
    lanes = plan.machine.vector_bits // max(sizes, default=8 if plan.machine.wide_vectors else 32)
    return _capped(plan, max(lanes, 2))


def strip_lanes(plan: Plan, lanes: int) -> int:
    """The width of the main strips, on a machine whose vectors may span registers."""
    machine, code = plan.machine, list(plan.body.walk())
    if plan.loop[ops.ACROSS] > 0:
        return _capped(plan, lanes * plan.loop[ops.ACROSS])
    if loops := [op for op in code if op.kind in ops.LOOPS]:
        innermost = [op for op in loops if not any(x.kind in ops.LOOPS for x in inside(op))]
        room = min(_wanted_and_room(loop, plan)[1] for loop in loops)
        registers = min(room, *(_to_hide_latency(loop, plan) for loop in innermost))
        if plan.rows:
            registers = min(registers, 2, MOST_ROWS // lanes)
    elif plan.partials and plan.size * PARTIALS // lanes <= _STRIP_SIZE:
        return _capped(plan, PARTIALS)
    else:
        irregular = any(
            op.kind in (ops.load, ops.store) and not plan.stride(op.args[1]) for op in code
        )
        serial = any(isinstance(group, InOrder) for group in plan.recurrences)
        registers = 2 if irregular or serial else _USUAL_REGISTERS
        if any(isinstance(group, Cursor) for group in plan.recurrences):
            # A compressing store has a fixed cost, best shared widely; but mask registers are few.
            registers = _USUAL_REGISTERS if machine.masks_stores else _MOST_REGISTERS
        room = machine.vector_registers * 3 // 2 - _broadcasts(plan)
        registers = min(registers, room // _pressure([plan.body], plan))
        if not irregular and _critical_path(plan.body.params, code, machine) > _OVERLAPPED:
            registers = max(registers, _USUAL_REGISTERS)  # spills cost less than waiting
    registers = min(registers, _STRIP_SIZE // max(plan.size, 1))
    return _capped(plan, lanes * _power_of_two(registers))


def piece_lanes(plan: Plan) -> int:
    """How much of a strip of partial totals to finish at a time, so that nothing spills."""
    if plan.bails or plan.recurrences:
        return PARTIALS
    lanes = register_lanes(plan)
    spare = plan.machine.vector_registers - len(plan.partials) * PARTIALS // lanes
    return min(lanes * _power_of_two(spare // _pressure([plan.body], plan)), PARTIALS)


def stream_count(plan: Plan, loop: Op) -> int:
    """How many one-register streams to run, if a wide strip cannot hide the latency; else zero."""
    wanted, room = _wanted_and_room(loop, plan)
    return room if _power_of_two(room) < room <= min(wanted, _USUAL_REGISTERS) else 0


def _to_hide_latency(loop: Op, plan: Plan) -> int:
    wanted, room = _wanted_and_room(loop, plan)
    return min(_power_of_two(2 * wanted - 1), room, _MOST_REGISTERS)


def _wanted_and_room(loop: Op, plan: Plan) -> tuple[int, int]:
    """The independent copies that would keep the units busy through a trip, and those that fit."""
    machine = plan.machine
    work = sum(cost(op, machine) for op in inside(loop) if not plan.varying.isdisjoint(op.results))
    path = _critical_path((param for _, param, _, _ in carried(loop)), inside(loop), machine)
    wanted = -(-path * _ISSUE_WIDTH // max(work, 1))
    held = _pressure(loop.regions, plan) + 2 * diverges(loop, plan.varying)  # mask, frozen value
    # Spills cost little while the units are waiting anyway, so the registers are oversubscribed.
    return wanted, machine.vector_registers * 3 // 2 // held


def _pressure(regions: Sequence[Region], plan: Plan) -> int:
    """The most vectors of its own that a trip holds at once."""
    code = [op for region in regions for op in region.walk()]
    own = plan.vectors.intersection([*regions[0].params, *(x for op in code for x in op.results)])
    live = own.intersection(regions[-1].results)
    most = len(live)
    for op in reversed(code):
        live = live.difference(op.results) | own.intersection(op.args)
        most = max(most, len(live))
    return max(most, 1)


def _broadcasts(plan: Plan) -> int:
    """How many run-time scalars are spread over a register each."""
    operands = {
        x for value in plan.vectors if value.op and value.op.kind.lanewise for x in value.args
    }
    return sum(x not in plan.varying and not isinstance(x, Const) for x in operands)


def _critical_path(sources: Iterable[Value], code: Iterable[Op], machine: Capabilities) -> int:
    """The most cycles that any result must wait for these values."""
    ready = dict.fromkeys(sources, 0)
    for op in code:
        if waits := [ready[x] for x in op.args if x in ready]:
            ready.update(dict.fromkeys(op.results, max(waits) + latency(op, machine)))
    return max(ready.values(), default=1)


def _capped(plan: Plan, lanes: int) -> int:
    most = min(plan.dependences.most_lanes, PARTIALS if plan.partials else lanes)
    return _power_of_two(min(lanes, most))


def _power_of_two(n: int) -> int:
    """The largest that is at most `n`, and at least one."""
    return 1 << max(n, 1).bit_length() - 1
