"""The `pe` target: a model of one Cerebras processing element. docs/pe.md describes it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from kdsl.backend.machine.allocate import allocate
from kdsl.backend.machine.code import Inst, flatten, remove_dead
from kdsl.backend.machine.executor import Executor
from kdsl.backend.machine.header import Header
from kdsl.backend.machine.listing import Listing
from kdsl.backend.machine.memory import Image, Storage
from kdsl.backend.machine.model import Model
from kdsl.backend.machine.nests import (
    ALONG_MEMORY,
    WITHOUT_GATHERS,
    order_statements,
    unflatten_loops,
)
from kdsl.backend.machine.operands import Address, Label, Operand, Register
from kdsl.backend.passes import Pass, model_passes
from kdsl.backend.passes.core.rewrite import uniform
from kdsl.backend.target import Alternative, Capabilities, Compiled, Execution, Options, Vectors
from kdsl.backend.targets.pe import advice, banks, isa
from kdsl.backend.targets.pe.descriptors import DIALECT, LENGTHS, STRIDES
from kdsl.backend.targets.pe.execute import TYPES, PeExecutor
from kdsl.backend.targets.pe.forms import FORMS
from kdsl.backend.targets.pe.isa import ISA, SELECTS, SLOT16, P
from kdsl.backend.targets.pe.select import PESelector
from kdsl.backend.targets.pe.stepping import has_instruction, key_of
from kdsl.ir import ops
from kdsl.ir.errors import MachineError, Position
from kdsl.ir.nodes import Function, Op
from kdsl.ir.types import BOOL, U16, U32
from kdsl.library.math import searched

_ALWAYS = {ops.load, ops.store, ops.alloc, ops.overlaps, ops.distance, ops.lookup}
_ALWAYS |= {ops.index, ops.check, ops.fits, ops.printf, ops.cycles, ops.select, ops.bitcast}
_MAX_BANKS = 64


def _has(op: Op) -> bool:
    if op.kind is ops.convert and (op.args[1:] or not op.has_only(ops.TO)):
        return False
    if op.lanes > 1:
        return op.lanes in LENGTHS and _has_vector(op)
    if op.kind in _ALWAYS or has_instruction(op):
        return True
    if op.kind is ops.table:
        return op.result.type.element in (BOOL, *TYPES)
    t = op.args[0].type if op.args else None
    if op.kind is ops.convert:
        return t is not None and not t.is_float and op.result.type.is_int
    if t is BOOL:
        return op.kind in (ops.and_, ops.or_, ops.xor, ops.not_, *ops.COMPARISONS)
    return op.kind in (ops.neg, ops.not_)


def _has_vector(op: Op) -> bool:
    if op.kind in (ops.load, ops.store):
        plain = not op.mask and op.args[1].type.lanes == 1
        return plain and op[ops.STRIDE] in STRIDES
    if op.kind is ops.accumulate:
        return op[ops.BY] is ops.add
    if op.kind is ops.fma:  # one factor must be a register
        return any(map(uniform, op.args[:2]))
    if has_instruction(op):
        return SELECTS[key_of(op)].traits["lanes"] > 0
    if op.kind is ops.convert:
        x, to = op.args[0].type, op.result.type
        return x.is_int and to.is_int and x.bits == to.bits
    return op.kind in (ops.splat, ops.bitcast)


_WITH_VECTORS = Capabilities(
    "pe",
    frozenset((BOOL, *TYPES)),
    _has,
    Vectors.DESCRIPTORS,
    vector_bits=128,
    integer_bits=(16, 32),
    binds_shapes=True,
    keeps_branches=True,
    forms=(searched.PE, FORMS),
)
_WITHOUT_VECTORS = replace(_WITH_VECTORS, vectors=Vectors.NONE)


@dataclass(frozen=True)
class PE(Model):
    banks: int = 4
    placement: Literal["packed", "spread"] = "packed"
    vectors: bool = True  # whether loops may become whole-vector instructions

    name = "pe"
    dialect = DIALECT
    storage = Storage(isa.MEMORY_BYTES, 2, 2, {BOOL: U16}, keeps_strides=True)
    spare_bytes = isa.MEMORY_BYTES

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.banks > _MAX_BANKS:
            raise ValueError(f"banks must be at most {_MAX_BANKS}, not {self.banks}")
        if self.placement not in ("packed", "spread"):
            raise ValueError(f'placement must be "packed" or "spread", not {self.placement!r}')

    @property
    def capabilities(self) -> Capabilities:
        return _WITH_VECTORS if self.vectors else _WITHOUT_VECTORS

    def passes(self) -> Sequence[Pass]:
        if not self.vectors:  # element loops stay as they were written, and need no temporaries
            return super().passes()
        return model_passes([unflatten_loops], [*ALONG_MEMORY, *WITHOUT_GATHERS, order_statements])

    def compile(self, function: Function, options: Options, leaves: Sequence[Any]) -> Compiled:
        try:
            return super().compile(function, options, leaves)
        except MachineError:
            if not self.vectors or options.require_vector:
                raise
        # What did not fit may have been the temporaries, which element loops do without.
        return replace(self, vectors=False).compile(function, options, leaves)

    def generate(self, function: Function, header: Header) -> list[Inst | Label]:
        selector = PESelector(function, header)
        nodes = selector.run().nodes
        header.declarations = selector.files.finish()
        remove_dead(nodes)
        mover = _Mover(header)
        allocate(nodes, mover.move)
        mover.reserve()
        return _thread_jumps(flatten(nodes))

    def place(self, header: Header) -> None:
        if self.placement == "spread":
            banks.spread(header, header.declarations, self.storage, self.banks)
        else:
            super().place(header)

    def executor(self, listing: Listing, image: Image, **inputs: object) -> Executor:
        return PeExecutor(listing, image, self.cycle_budget, self.banks)

    def instructions(self) -> Sequence[tuple[str, ...]]:
        return [*super().instructions(), *isa.RULES]

    def alternatives(self, function: Function, execution: Execution) -> Iterator[Alternative]:
        conflicts = {n: line.stalls["bank conflict"] for n, line in execution.lines.items()}
        if any(conflicts.values()) and self.placement != "spread":
            text = (
                "two arrays read here start in the same memory bank; pad one by two words, as "
                'target("pe", placement="spread") does'
            )
            worst = max(conflicts, key=conflicts.__getitem__)
            yield Alternative(worst, text, target=replace(self, placement="spread"))
        yield from advice.rewritten(function)


class _Mover:
    """The allocator's copies, among them those to and from the array `spill`."""

    def __init__(self, header: Header) -> None:
        self.header, self.symbol, self.words = header, header.fresh("spill"), 0

    def move(self, dst: Register, src: Register, at: Position) -> list[Inst]:
        bits = 16 * dst.width
        operands: list[Operand]
        if dst in P:
            name, operands = "ne16", [dst, src, 0]
        elif src in P:
            name, operands = "select16", [dst, 1, 0, src]
        elif dst.file == SLOT16.file:
            name, operands = f"st{bits}", [self._slot(dst), src]
        elif src.file == SLOT16.file:
            name, operands = f"ld{bits}", [dst, self._slot(src)]
        else:
            name, operands = f"imov{bits}", [dst, src]
        return [Inst(ISA[name], operands, at)]

    def _slot(self, slot: Register) -> Address:
        self.words = max(self.words, slot.index + slot.width)
        return Address(self.symbol, offset=slot.index)

    def reserve(self) -> None:
        if self.words:
            self.header.local(self.symbol, U32, -(-self.words // 2))


def _thread_jumps(code: list[Inst | Label]) -> list[Inst | Label]:
    """A jump to a `jmp` goes straight to where that leads."""
    onward: dict[Operand, Operand] = {}
    leads_to = None
    for node in reversed(code):
        if isinstance(node, Inst):
            leads_to = node.args[0] if node.spec.name == "jmp" else None
        elif leads_to:
            onward[node] = leads_to
    for node in code:
        if isinstance(node, Inst) and node.spec.name in ("jmp", "jnc"):
            node.args[0] = onward.get(node.args[0], node.args[0])
    return code
