"""Takes a few arrangements of selected code to real instructions, and keeps the quickest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple, TypeGuard

from kdsl.backend.machine.allocate import allocate
from kdsl.backend.machine.code import Inst, Node, flatten, steps
from kdsl.backend.machine.operands import Address, AnyRegister, Register, Virtual
from kdsl.backend.targets.wormhole import arrange, dst, isa, pressure, syntax
from kdsl.backend.targets.wormhole.isa import L
from kdsl.backend.targets.wormhole.select import NO_FLAGS
from kdsl.backend.targets.wormhole.steps import (
    Literal,
    Place,
    Step,
    blocks,
    copied,
    forget,
    leaves,
    sets_flags,
)
from kdsl.backend.targets.wormhole.unit import LANES, STACK_DEPTH
from kdsl.ir.errors import CompileError, Position

_ADDRESSES = dst.TILE * dst.TILES
_SMALLEST_BATCH = 4  # rows
_MOST_STEPS_INTERLEAVED = 600


class _Trial(NamedTuple):
    cycles: int
    code: list[Inst]
    spills: int

    @property
    def price(self) -> tuple[bool, int]:
        """A few cycles do not make up for needing a tile to spill to."""
        return self.spills > 0, self.cycles


def finish(nodes: list[Node], streams: int, at: Position) -> list[Inst]:
    arrange.choose_ties(nodes)
    size = sum(1 for _ in steps(nodes))
    loops = [loop for _, loop in blocks(nodes) if loop and loop.independent]
    best = _arranged(nodes, 1, at)
    for rows in (2, 4):
        slack = any(inst.spec in (isa.sfpnop, isa.sfploadi) for inst in _repeated(best.code))
        if not (loops and slack) or best.spills or size * rows > _MOST_STEPS_INTERLEAVED:
            break
        trial = _arranged(nodes, rows, at)
        if trial.price >= best.price:
            break
        best = trial
    _check_nesting(best.code)
    return _replayed(_laid_out(best.code, streams, best.spills))


def _repeated(code: list[Inst]) -> Iterator[Inst]:
    starts = [n for n, inst in enumerate(code) if inst.spec is syntax.rows]
    return iter(code[starts[0] :] if starts else ())


def _arranged(selected: list[Node], rows: int, at: Position) -> _Trial:
    """The constant registers take the best literals, and spare general ones the next best."""
    nodes = copied(selected)
    arrange.interleave(nodes, rows)
    saved = arrange.savings(nodes)
    ranked = [x for x, cycles in saved.most_common() if cycles > len(arrange.loads(x)) + 1]
    homes: dict[Literal, AnyRegister] = dict(arrange.FIXED)
    setup: list[Node] = []
    if arrange.MINUS_ONE in saved:  # where the vendor's compiler keeps it
        homes[arrange.MINUS_ONE] = L[11]
        setup.append(Step(isa.sfpconfig, [L[11], 0, 1], at))
    numbers = [x for x in ranked if isinstance(x.value, int) and x not in homes]
    for literal, register in zip(numbers, L[12:15], strict=False):
        homes[literal] = register
        setup += [
            *arrange.load(L[0], literal, at),
            Step(isa.sfpconfig, [register, 0, 0], at, implied=L[:1]),
        ]
    ranked = [x for x in ranked if x not in homes]

    spare = max(min(len(ranked), pressure.REGISTERS - pressure.peak(nodes, set())), 0)
    best = _allocated(setup, nodes, homes, ranked[:spare])
    for hoisted in range(spare - 1, -1, -1):  # the loads of other literals need registers too
        trial = _allocated(setup, nodes, homes, ranked[:hoisted]) if best.spills else best
        if trial is best:
            break
        best = min(best, trial, key=lambda trial: trial.price)
    return best


def _allocated(
    setup: list[Node], body: list[Node], homes: dict[Literal, AnyRegister], hoisted: list[Literal]
) -> _Trial:
    homes = homes | {literal: Virtual(isa.GENERAL) for literal in hoisted}
    nodes, waiting = copied(setup), list(hoisted)
    for node in copied(body):
        for step in leaves(node) if waiting else ():
            for literal in [
                x for x in waiting if x in (*getattr(step, "args", ()), *getattr(step, "olds", ()))
            ]:
                nodes += arrange.load(homes[literal], literal, step.at)
                waiting.remove(literal)
        nodes.append(node)
    arrange.place_literals(nodes, homes)
    arrange.schedule(nodes)
    arrange.make_ties(nodes)
    pressure.relieve(nodes, set())
    allocate(nodes, _move)
    for block, _ in blocks(nodes):
        if any(getattr(node, "spec", None) is forget for node in block):
            block.clear()  # with any spills, since no lane runs it
    code = _spilling_before_tests([inst for inst in flatten(nodes) if isinstance(inst, Inst)])
    code = _with_nops(_without_needless_restores(_without_round_trips(code)))
    slots = [x.index for inst in code for x in inst.args[-1:] if _is_slot(x)]
    return _Trial(_cycles(code), code, max(slots, default=-1) + 1)


def _is_slot(x: object) -> TypeGuard[Register]:
    return isinstance(x, Register) and x.file == isa.SPILLS.file


def _move(to: Register, source: Register, at: Position) -> Sequence[Inst]:
    if _is_slot(to):
        return [Step(isa.sfpstore, [source, dst.INT32, 3, to], at)]
    if _is_slot(source):
        return [Step(isa.sfpload, [to, dst.INT32, 3, source], at)]
    return [Step(isa.sfpmov, [to, source, 0], at)]


def _spilling_before_tests(code: list[Inst]) -> list[Inst]:
    """A result that is spilled must be stored in all its lanes, before its sign turns any off."""
    result: list[Inst] = []
    for inst in code:
        maker = result[-1] if result and inst.args and _is_slot(inst.args[-1]) else None
        result.append(inst)
        if inst.spec is isa.sfpstore and maker and maker.spec in (isa.sfpiadd, isa.sfpexexp):
            mod: Any = maker.args[-1]
            if sets_flags(maker) and maker.args[0] is inst.args[0]:
                maker.args[-1] = mod & 3 | NO_FLAGS if maker.spec is isa.sfpiadd else 0
                result.append(Step(isa.sfpsetcc, [inst.args[0], 0, mod >> 1 & 4], maker.at))
    return result


def _without_round_trips(code: list[Inst]) -> list[Inst]:
    """A register that still holds what a spill slot does need not be stored or loaded."""
    result: list[Inst] = []
    same: set[tuple[Any, Any]] = set()  # pairs of a register and a slot
    for inst in code:
        pair = (inst.args[0], inst.args[-1]) if inst.args and _is_slot(inst.args[-1]) else None
        if pair in same:
            continue
        holders = [register for register, slot in same if pair and slot is pair[1]]
        if pair and holders and inst.spec is isa.sfpload:
            inst = Step(isa.sfpmov, [pair[0], min(holders, key=str), 0], inst.at)
        changed = {*inst.writes(), pair[1]} if pair and inst.spec is isa.sfpstore else inst.writes()
        same = {(r, slot) for r, slot in same if r not in changed and slot not in changed}
        same |= {pair} if pair else set()
        if inst.spec in (*syntax.OPENERS, syntax.end, isa.sfpencc, isa.sfppopc, isa.sfpcompc):
            same = set()  # other lanes, or another trip
        result.append(inst)
    return result


def _without_needless_restores(code: list[Inst]) -> list[Inst]:
    """Flags need no saving if they are next restored further, or an aside ends."""
    pushes: list[list[Any]] = []  # each push, and whether an SFPCOMPC reads it
    needless: set[Inst] = set()
    for inst, following in pairwise(code):
        if inst.spec is isa.sfppushc:
            pushes.append([inst, False])
        elif inst.spec is isa.sfpcompc and pushes:
            pushes[-1][1] = True
        elif inst.spec is isa.sfppopc:
            push, read = pushes.pop()
            if not read and following.spec in (isa.sfppopc, isa.sfpencc):
                needless |= {push, inst}
    return [inst for inst in code if inst not in needless]


def _check_nesting(code: list[Inst]) -> None:
    depth = 0
    for inst in code:
        depth += (inst.spec is isa.sfppushc) - (inst.spec is isa.sfppopc)
        if depth > STACK_DEPTH:
            message = f"conditions nest deeper here than the {STACK_DEPTH} levels of the flag stack"
            raise CompileError(message, inst.at, "join some of them with `and`, or move one out")


def _with_nops(code: list[Inst]) -> list[Inst]:
    """Separate each slow instruction from a next one that would read it too soon."""
    closes: dict[int, int] = {}  # the other end of each block
    opened: list[int] = []
    for place, inst in enumerate(code):
        if inst.spec in syntax.OPENERS:
            opened.append(place)
        elif inst.spec is syntax.end:
            closes[place] = start = opened.pop()
            closes[start] = place

    def next_to_issue(start: int) -> Iterator[Inst]:
        pending, seen = [start], set()
        while pending:
            if (place := pending.pop()) in seen or place == len(code):
                continue
            seen.add(place)
            inst = code[place]
            if not inst.spec.is_directive:
                yield inst
            elif inst.spec is syntax.aside:
                pending.append(closes[place] + 1)
            elif place not in closes:
                pending.append(place + 1)
            elif code[min(place, closes[place])].spec is not syntax.aside:
                pending += [place + 1, closes[place] + 1]

    padded = []
    for place, inst in enumerate(code):
        padded.append(inst)
        if inst.spec.timing.unit == "mad":
            result = inst.writes()[0]
            clash = any(result in other.reads() for other in next_to_issue(place + 1))
        else:
            clash = isa.crosses_lanes(inst)
        if clash:
            padded.append(Step(isa.sfpnop, [], inst.at))
    return padded


def _cycles(code: list[Inst]) -> int:
    """An estimate, for choosing between arrangements."""
    weights, total = [1], 0
    for inst in code:
        if inst.spec in syntax.OPENERS:
            count: Any = inst.args[0] if inst.args else 0
            per_trip = LANES * (len(inst.args) - 2) if inst.spec is syntax.rows else 1
            trips = -(-count // per_trip) if isinstance(count, int) else arrange.ASSUMED_TRIPS
            weights.append(weights[-1] * max(trips, 0))
        elif inst.spec is syntax.end:
            weights.pop()
        else:
            total += weights[-1] * inst.spec.timing.issue
    return total


def _laid_out(code: list[Inst], streams: int, spills: int) -> list[Inst]:
    """Give each stream a tile of Dst, or an equal share. Spills take the last tiles."""
    room = (_ADDRESSES - 2 * spills) // dst.TILE * dst.TILE
    share = dst.TILE
    while share * streams > room and share > 2 * _SMALLEST_BATCH:
        share //= 2

    def operand(x: Any, slot: Any) -> Any:
        if isinstance(x, Place):  # 16-bit data has twice the rows
            return Address(syntax.ROW, offset=(x.stream * share % room << x.narrow) + 2 * x.row)
        if _is_slot(x):
            return room + 2 * x.index
        return L[0] if x == 0 and isa.ANY in slot.accepts and slot.name != "imm" else x

    laid: list[Inst] = []
    current_row = 0
    for inst in code:
        slots = inst.spec.slots_for(len(inst.args))
        args = [operand(x, slot) for x, slot in zip(inst.args, slots, strict=True)]
        if inst.spec is syntax.rows:
            args[1], current_row = share // 2, 0
        if inst.spec is syntax.row and args[0] == current_row and laid[-1].spec is not syntax.rows:
            continue
        current_row = args[0] if inst.spec is syntax.row else current_row
        laid.append(Inst(inst.spec, args, inst.at))
    return laid


def _replayed(code: list[Inst]) -> list[Inst]:
    """Record the first trip of a short loop, so that the core issues one word for each other."""
    result: list[Inst] = []
    start = None
    for inst in code:
        result.append(inst)
        if inst.spec is syntax.loop and isinstance(inst.args[0], int) and inst.args[0] > 2:
            start = len(result) - 1
        elif inst.spec is syntax.end and start is not None:
            opener, *body, end = result[start:]
            if 1 < len(body) <= isa.REPLAY_SLOTS:
                again = replace(opener, args=[opener.args[0] - 1, opener.args[1]])  # type: ignore[operator]
                record, play = (Inst(isa.replay, [0, len(body), n, n], opener.at) for n in (1, 0))
                result[start:] = [record, *body, again, play, end]
            start = None
        elif inst.spec.is_directive or any(isinstance(x, Address) for x in inst.args):
            start = None
    return result
