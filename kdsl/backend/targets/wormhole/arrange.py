"""Orders selected code for speed: ties, interleaved rows, constants, and latency."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from kdsl.backend.machine.code import Branch, Copy, Inst, Loop, Node, rewrite, steps
from kdsl.backend.machine.operands import Address, AnyRegister, Register, Virtual
from kdsl.backend.targets.wormhole import isa, syntax
from kdsl.backend.targets.wormhole.isa import L
from kdsl.backend.targets.wormhole.select import ONE, ZERO, immediate
from kdsl.backend.targets.wormhole.steps import (
    Counted,
    Group,
    Literal,
    Place,
    Step,
    blocks,
    copied,
    leaves,
    live_before,
    sets_flags,
)
from kdsl.backend.targets.wormhole.unit import LANES
from kdsl.ir.errors import Position

MINUS_ONE = Literal(0xBF80_0000)
FIXED = {ZERO: L[9], ONE: L[10], Literal(0x3F56_594B): L[8]}
ASSUMED_TRIPS = 16
_REUSE_WITHIN = 8  # nodes, over which a constant that was loaded stays in its register
_LOOK_AHEAD = 24  # nodes, for one that can fill a latency slot


# Ties.


def choose_ties(nodes: list[Node]) -> None:
    """Let each two-address instruction overwrite an operand that is no longer needed."""
    families: dict[Any, set[Any]] = {}  # registers that copies join, which would best be one
    for step, _ in steps(nodes):
        if isinstance(step, Copy):
            joined = families.get(step.src, {step.src}) | families.get(step.dst, {step.dst})
            families.update(dict.fromkeys(joined, joined))

    def related(x: Any, y: Any) -> bool:
        return y in families.get(x, ())

    def visit(step: Inst | Copy, live: set[AnyRegister]) -> None:
        if not isinstance(step, Step):
            return
        result = step.args[0] if step.args else None
        step.spent = [x for x in step.reads() if x not in live and isinstance(x, Virtual)]

        def suits(x: Any) -> tuple[bool, bool]:
            return x in step.spent, related(result, x)

        if step.spec is isa.sfpswap and step.olds:
            step.spent += [x for x in step.args[:2] if x not in live]
            first, second = step.olds
            if related(result, second) or related(step.args[1], first):
                step.olds = [second, first]
        elif step.spec is isa.sfpshft and isinstance(old := step.olds[0], Virtual) and old in live:
            count: Any = step.args[2]
            step.spec, step.olds = isa.sfpshft2, []
            step.args = [step.args[0], Literal(count % 2**32), old, 5]
        elif step.olds and _commutes(step):
            old, other = step.olds[0], step.args[1]
            fresh_constant = isinstance(other, Literal) and old not in step.spent
            if suits(other) > suits(old) or fresh_constant:
                step.olds, step.args[1] = [other], old

    live_before(nodes, set(), visit)


def _commutes(step: Step) -> bool:
    mod: Any = step.args[-1]
    return step.spec in (isa.sfpand, isa.sfpor, isa.sfpxor) or (
        step.spec is isa.sfpiadd and not mod & 3
    )


def make_ties(nodes: list[Node]) -> None:
    """Write out the copies that two-address instructions need, for the allocator to remove."""

    def copy(to: Any, source: Any, at: Position) -> Node:
        # The allocator may turn a copy into a store, which L12-L14 cannot feed.
        return Step(isa.sfpmov, [to, source, 0], at) if source in L[12:] else Copy(to, source, at)

    def tie(step: Inst | Copy) -> list[Node]:
        if not isinstance(step, Step):
            return [step]
        if step.spec is isa.sfpswap and step.olds:
            step = _against_constant(step)
        step.spent = ()
        if step.spec is isa.sfpmov and step.args[2] == 0:
            return [copy(step.args[0], step.args[1], step.at)]
        if step.spec is isa.sfpstore and step.args[0] in L[12:]:
            held = Virtual(isa.GENERAL)
            return [copy(held, step.args[0], step.at), replace(step, args=[held, *step.args[1:]])]
        copies = [copy(new, old, step.at) for new, old in zip(step.args, step.olds, strict=False)]
        return [*copies, replace(step, olds=(), tied=len(step.olds) or step.tied)]

    rewrite(nodes, tie)


def _against_constant(swap: Step) -> Step:
    """A clamp needs no copy of a constant register, since the unwanted half is not written."""
    for constant, other in (swap.olds, swap.olds[::-1]):
        for unwanted, wanted, mod in (swap.args[1], swap.args[0], 1), (*swap.args[:2], 9):
            if isinstance(constant, Register) and unwanted in swap.spent:
                return replace(swap, args=[wanted, constant, mod], olds=[other])
    return swap


# Rows.


def interleave(nodes: list[Node], rows: int) -> None:
    """Make each trip of an independent loop take `rows` rows, instruction by instruction."""
    for body, loop in blocks(nodes):
        if loop and loop.independent and rows > 1:
            *code, end = body
            local = {x for step, _ in steps(code) for x in step.writes() if isinstance(x, Virtual)}
            versions = [copied(code, _in_row(row, local, loop.symbols)) for row in range(rows)]
            body.clear()
            for same in zip(*versions, strict=True):
                for row, node in enumerate(same):
                    body.append(_marked(node, row))
            body.append(end)
            (opener,) = loop.head
            assert isinstance(opener, Inst)
            opener.args += [f"{opener.args[2]}_row{row}" for row in range(1, rows)]
            loop.rows = rows


def _in_row(row: int, local: set[Virtual], symbols: list[str]) -> Callable[[Any], Any]:
    names: dict[Any, Any] = {x: Virtual(x.cls) for x in local}
    names |= {symbol: f"{symbol}_row{row}" for symbol in symbols if row}

    def change(x: Any) -> Any:
        if isinstance(x, Place):
            return replace(x, row=row)
        if isinstance(x, Address) and x.symbol:
            name, dot, half = x.symbol.partition(".")
            return replace(x, symbol=names.get(name, name) + dot + half)
        return names.get(x, x) if isinstance(x, Virtual) or type(x) is str else x

    return change


def _marked(node: Node, row: int) -> Node:
    """Say which row the node's directives are for, if they act on lanes."""
    for step in leaves(node):
        if isinstance(step, Inst) and syntax.acts_on_lanes(step):
            return Group.of([Inst(syntax.row, [row], step.at), node])
    return node


# Constants.


def loads(literal: Literal) -> list[tuple[int, Any]]:
    """The mode and immediate of each SFPLOADI that makes it."""
    if isinstance(word := literal.value, str):
        return [(0, Address(f"{word}.hi")), (10, Address(f"{word}.lo"))]
    upper, lower, half_exponent = word >> 16, word & 0xFFFF, (word >> 23 & 0xFF) - 112
    if not upper or not lower:
        return [(0, upper)] if upper else [(2, lower)]
    if word >= 0xFFFF_8000:
        return [(4, lower)]
    if not word & 0x1FFF and 0 <= half_exponent < 32:
        return [(1, upper & 0x8000 | half_exponent << 10 | word >> 13 & 0x3FF)]
    return [(0, upper), (10, lower)]


def load(register: AnyRegister, literal: Literal, at: Position) -> list[Node]:
    return [
        Step(isa.sfploadi, [register, mod, imm], at, tied=int(mod == 10))
        for mod, imm in loads(literal)
    ]


def _with_immediate(step: Step, homes: Mapping[Literal, Any]) -> Step | None:
    """An add or a multiply that overwrites its operand can hold a bf16 constant itself."""
    if step.spec is not isa.sfpmad:
        return None
    result, a, b, c, _ = step.args
    forms = [(isa.sfpmuli, a, b)] * (c == ZERO) + [(isa.sfpaddi, a, c)] * (b == ONE)
    for spec, x, constant in forms:
        word = immediate(constant, signed=False)
        if word is not None and not word & 0xFFFF and constant not in homes and x in step.spent:
            return replace(step, spec=spec, args=[result, word >> 16, 0], olds=[x])
    return None


def savings(nodes: Sequence[Node], weight: float = 1) -> Counter[Literal]:
    """The cycles that each literal would save by staying in a register."""
    saved: Counter[Literal] = Counter()
    for node in nodes:
        if isinstance(node, Step):
            node = _with_immediate(node, FIXED) or node
            moved = [*node.olds, *node.args[1:2] * (node.spec is isa.sfpmov)]
            for x in {x for x in (*node.args, *node.olds) if isinstance(x, Literal)} - FIXED.keys():
                saved[x] += weight * (len(loads(x)) - (x in moved and node.spec is not isa.sfpswap))  # type: ignore[assignment]
        elif not is_aside(node):
            for block in getattr(node, "blocks", ()):
                saved += savings(block, weight * repeats(node))
    return saved


def is_aside(node: Node) -> bool:
    return isinstance(node, Branch) and any(
        getattr(x, "spec", None) is syntax.aside for x in node.blocks[0][:1]
    )


def repeats(node: Node) -> int:
    if not isinstance(node, Counted):
        return 1
    over_rows = getattr(node.head[0], "spec", None) is syntax.rows
    if node.trips is None:
        return ASSUMED_TRIPS
    return max(-(-node.trips // (LANES * node.rows)) if over_rows else node.trips, 0)


def place_literals(nodes: list[Node], homes: Mapping[Literal, AnyRegister]) -> None:
    """Load each literal that has no home just before its use, or reuse a recent load."""
    for block, _ in blocks(nodes):
        recent: dict[Literal, tuple[Virtual, int]] = {}
        placed: list[Node] = []
        for number, node in enumerate(block):
            if isinstance(node, Group | Loop):
                recent = {} if any(map(_narrows, leaves(node))) else recent
            if not isinstance(node, Step):
                placed.append(node)
                continue
            step = _with_immediate(node, homes) or node
            if step.spec is isa.sfpmad:
                step = _named_by_convention(step)
            moved = step.args[1] if step.spec is isa.sfpmov and not step.args[2] else None
            if isinstance(moved, Literal) and moved not in homes:
                placed += load(step.args[0], moved, step.at)
                continue
            found: dict[Any, Any] = {}
            for x in (*step.args, *step.olds):
                if not isinstance(x, Literal) or x in found:
                    continue
                cheap_to_remake = x in step.olds and len(loads(x)) == 1
                if x in homes:
                    found[x] = homes[x]
                    continue
                if cheap_to_remake or number - recent.get(x, (None, -99))[1] > _REUSE_WITHIN:
                    placed += load(made := Virtual(isa.GENERAL), x, step.at)
                else:
                    made = recent[x][0]
                found[x] = made
                if not cheap_to_remake:
                    recent[x] = made, number
            placed.append(step.mapped(lambda x: found[x] if isinstance(x, Literal) else x))  # noqa: B023
            if sets_flags(step):
                recent = {}
        block[:] = placed


def _narrows(step: Inst | Copy) -> bool:
    return isinstance(step, Inst) and sets_flags(step)


def _named_by_convention(mad: Step) -> Step:
    result, a, b, c, mod = mad.args
    if b == ONE:
        return replace(mad, spec=isa.sfpadd, args=[result, b, a, c, mod])
    return replace(mad, spec=isa.sfpmul) if c == ZERO else mad


# Latency.


def schedule(nodes: list[Node]) -> None:
    """Bring independent work forward to follow each multiply whose result is wanted at once."""
    for block, _ in blocks(nodes):
        facts = {node: _Facts(node) for node in block}
        for place in range(1, len(block)):
            late = facts[block[place - 1]].late
            if not late or late.isdisjoint(facts[block[place]].first_reads):
                continue
            passed = _Facts(None)
            for later in range(place, min(place + _LOOK_AHEAD, len(block))):
                own = facts[block[later]]
                if own.fixed:
                    break
                if own.issues and late.isdisjoint(own.first_reads) and own.can_pass(passed):
                    block.insert(place, block.pop(later))
                    break
                passed.absorb(own)


class _Facts:
    """What a node reads and changes. The tied operands of an instruction count as changed."""

    def __init__(self, node: Node | None) -> None:
        code = list(leaves(node)) if node else []
        real = [s for s in code if isinstance(s, Inst) and not s.spec.is_directive]
        self.reads = {x for step in code for x in step.reads()}
        self.writes = {x for step in code for x in step.writes()}
        self.writes |= {x for step in code for x in getattr(step, "olds", ()) if x in step.spent}  # type: ignore[union-attr]
        self.issues = bool(real)
        self.first_reads = set(real[0].reads()) if real else self.reads
        self.late = set(real[-1].writes()) if real and real[-1].spec.timing.unit == "mad" else set()
        self.in_order = any(isinstance(s, Inst) and s.spec.is_directive for s in code)
        # Nothing moves across a change of flags or of lanes, a loop's end, or the clock.
        barriers = (syntax.end, syntax.clock, isa.sfptransp)
        plain_branch = type(node) is Branch and not is_aside(node)
        self.fixed = plain_branch or (
            isinstance(node, Inst) and (sets_flags(node) or node.spec in barriers)
        )
        self.fixed |= isinstance(node, Loop)

    def can_pass(self, others: _Facts) -> bool:
        clash = self.writes & (others.reads | others.writes) or self.reads & others.writes
        return not clash and not (self.in_order and others.in_order)

    def absorb(self, other: _Facts) -> None:
        self.reads |= other.reads
        self.writes |= other.writes
        self.in_order |= other.in_order
