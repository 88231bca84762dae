"""Instruction selection for values in registers: arithmetic, predicates, loads and stores."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kdsl.backend.machine.header import Header
from kdsl.backend.machine.operands import Address, Bits, Operand, Part, RegisterClass, Virtual
from kdsl.backend.machine.select import Selector
from kdsl.backend.machine.table import Instruction, Slot
from kdsl.backend.passes.core.rewrite import uniform
from kdsl.backend.targets.pe import isa
from kdsl.backend.targets.pe.isa import ISA, SELECTS, D, P, R
from kdsl.backend.targets.pe.stepping import Sum, has_instruction, key_of
from kdsl.ir import ops
from kdsl.ir.nodes import Function, Op, Value
from kdsl.ir.types import BOOL, U16, Buffer, Type


def bits_of(t: Type | Buffer) -> int:
    """Of the register or the memory that holds it. A buffer is its address."""
    return 16 if isinstance(t, Buffer) else max(t.bits, 16)


def mover(t: Type | Buffer) -> Instruction:
    return ISA[f"{'f' if t.is_float else 'i'}mov{bits_of(t)}"]


class Scalars(Selector):
    """A compare leaves its bool in a predicate, and any other op as 0 or 1 in a register."""

    def __init__(self, function: Function, header: Header) -> None:
        super().__init__(function, header)
        self.predicates: dict[Value, tuple[Virtual, bool]] = {}  # and whether it is negated
        self.multiples: dict[tuple[int, Value, int], Virtual | Part] = {}  # made for addresses

    # Operands

    def class_of(self, t: Type | Buffer) -> RegisterClass:
        return D if bits_of(t) == 32 else R

    def operand(self, value: Value) -> Operand:
        found = super().operand(value)
        if isinstance(found, int) and found > 0xFFFF:  # more likely a mask than a number
            return Bits(found)
        return found.symbol or 0 if isinstance(found, Address) else found

    def register(self, value: Value) -> Virtual:
        if value in self.predicates or isinstance(self.operands.get(value), Part):
            self.materialise(made := Virtual(R), value)
            return made
        return super().register(value)

    def materialise(self, dst: Virtual, value: Value) -> None:
        if value in self.predicates:
            predicate, negated = self.predicates[value]
            self.code.emit(ISA["select16"], dst, int(not negated), int(negated), predicate)
        else:
            self.code.emit(mover(value.type), dst, self.operand(value))

    def assign(self, dsts: Sequence[Virtual], values: Sequence[Value]) -> None:
        halves = {v: part for v in values if isinstance(part := self.operands.get(v), Part)}
        # The pair that a half belongs to may be among the destinations.
        self.operands |= {value: self.register(value) for value in halves}
        super().assign(dsts, values)
        self.operands |= halves

    def predicate(self, value: Value) -> tuple[Virtual, bool]:
        if value in self.predicates:
            return self.predicates[value]
        self.code.emit(ISA["ne16"], made := Virtual(P), self.operand(value), 0)
        return made, False

    def emit(self, name: str, cls: RegisterClass, *sources: Operand) -> Virtual:
        self.code.emit(ISA[name], made := Virtual(cls), *sources)
        return made

    def low_half(self, value: Value) -> Operand:
        if bits_of(value.type) == 16:
            return self.operand(value)
        return Part(self.register(value), R, 0)

    # Arithmetic

    def instruction(self, op: Op) -> tuple[Instruction, list[Value | Operand]] | None:
        """The one instruction that computes an op, and its sources."""
        if op.kind is ops.select:
            predicate, negated = self.predicate(op.args[0])
            x, y = op.args[:0:-1] if negated else op.args[1:]
            return ISA[f"select{bits_of(x.type)}"], [x, y, predicate]
        if op.kind is ops.fma:
            a, k, c = op.args
            if op.result.type.lanes > 1 and not uniform(k):
                a, k = k, a
            return SELECTS[key_of(op)], [c, a, k]
        if has_instruction(op):
            return SELECTS[key_of(op)], list(op.args)
        if op.kind in (ops.neg, ops.not_) and op.result.type.is_int:
            return ISA["sub32"], [-(op.kind is ops.not_), op.args[0]]
        if op.args[0].type is BOOL and (op.kind, U16, BOOL) in SELECTS:
            return SELECTS[op.kind, U16, BOOL], list(op.args)
        return None

    def issue(self, spec: Instruction, dst: Operand, sources: Sequence[Value | Operand]) -> None:
        def operand(slot: Slot, x: Value | Operand) -> Operand:
            if not isinstance(x, Value):
                return x
            return self.operand(x) if float in slot.accepts else self.register(x)

        self.code.emit(spec, dst, *map(operand, spec.slots[1:], sources))

    def compute(self, op: Op) -> None:
        if op.result.type is BOOL and op.kind in (ops.not_, ops.and_, ops.or_, ops.xor):
            self._logic(op)
        elif not (found := self.instruction(op)):
            raise self.refusal(f"pe has no instruction for {op.kind} on {op.args[0].type}")
        elif op.kind in ops.COMPARISONS:
            self.predicates[op.result] = (made := Virtual(P)), False
            self.issue(found[0], made, found[1])
        else:
            self.issue(found[0], self.define(op.result), found[1])

    def _logic(self, op: Op) -> None:
        if op.kind is ops.not_:
            predicate, negated = self.predicate(op.args[0])
            self.predicates[op.result] = predicate, not negated
            return
        x, y = op.args if op.args[0] in self.predicates else op.args[::-1]
        if x in self.predicates and op.kind is not ops.xor:
            predicate, negated = self.predicates[x]
            choices = (self.operand(y), 0) if op.kind is ops.and_ else (1, self.operand(y))
            sources = [*(choices[::-1] if negated else choices), predicate]
            self.issue(ISA["select16"], self.define(op.result), sources)
        else:
            self.issue(SELECTS[op.kind, U16, U16], self.define(op.result), op.args)

    def on_bitcast(self, op: Op) -> None:
        found = self.operands.get(op.args[0])
        self.operands[op.result] = found if isinstance(found, Part) else self.register(op.args[0])

    def on_convert(self, op: Op) -> None:
        (x,), to = op.args, op.result.type
        if to.bits not in (16, 32):
            raise self.refusal(f"the pe target has no {to} values", "convert to a 32-bit type")
        if has_instruction(op):
            self.compute(op)
        elif bits_of(x.type) == to.bits:
            self.on_bitcast(op)
        elif to.bits == 16:
            self.operands[op.result] = self.low_half(x)
        else:  # a signed number goes into the high half, and is shifted down
            wide = self.emit("imov32", D, 0)
            self.issue(ISA["imov16"], Part(wide, R, int(x.type.signed)), [x])
            self.operands[op.result] = self.emit("sar32", D, wide, 16) if x.type.signed else wide

    def on_cycles(self, op: Op) -> None:
        counter = Address(offset=Bits(isa.COUNTER_ADDRESS))
        self.code.emit(ISA[f"ld{op.result.type.bits}"], self.define(op.result), counter)

    # Memory

    def locate(self, buffer: Value, offset: Sum) -> Address:
        base, words = self.address(buffer), bits_of(buffer.type.element) // 16
        total = base.register
        for value, times in offset.terms.items():
            term = self._multiple(value, times * words & 0xFFFF)
            total = term if total is None else self.emit("add16", R, total, term)
        return Address(base.symbol, total, offset.constant * words)

    def _multiple(self, value: Value, factor: int) -> Virtual | Part:
        key = id(self.code.block), value, factor
        if key not in self.multiples:
            term = self.low_half(value)
            if factor != 1 or not isinstance(term, Virtual | Part):
                term = self.emit("imul16", R, term, factor)
            self.multiples[key] = term
        return self.multiples[key]

    def access(self, name: str, op: Op, mask: Sequence[Value], *operands: Operand) -> None:
        guard, negated = self.predicate(mask[0]) if mask else (None, False)
        spec = ISA[f"{name}{bits_of(op.args[0].type.element)}"]
        self.code.emit(spec, *operands, guard=guard, negated=negated)

    def on_load(self, op: Op) -> None:
        buffer, offset, *mask = op.args
        where, dst = self.locate(buffer, Sum.of(offset, None)), self.define(op.result)
        if mask:
            self.code.emit(mover(op.result.type), dst, 0)
        self.access("ld", op, mask, dst, where)

    def on_store(self, op: Op) -> None:
        buffer, offset, value, *mask = op.args
        self.access("st", op, mask, self.locate(buffer, Sum.of(offset, None)), self.operand(value))

    def on_lookup(self, op: Op) -> None:
        t, table = op.result.type, op[ops.TABLE]
        size = 1 << (len(table) - 1).bit_length()  # so that a mask keeps any index inside
        symbol = self.header.local("table", t, size, np.resize(np.array(table, t.dtype), size))
        index = self.emit("and16", R, self.low_half(op.args[0]), size - 1)
        words = self.emit("add16", R, index, index) if bits_of(t) == 32 else index
        self.code.emit(ISA[f"ld{bits_of(t)}"], self.define(op.result), Address(symbol, words))

    def on_alloc(self, op: Op) -> None:
        """In a loop that carries k arrays, one of k + 1 places is always free."""
        self.operands[op.result] = self.local(op)
        carried = self.carried_buffers(op.result.buffer_type)
        for _ in carried:
            place, other = self.register(op.result), self.local(op).symbol or ""
            chosen = self.code.copy_of(place)
            for buffer in carried:
                taken = self.emit("eq16", P, place, self.operand(buffer))
                self.code.emit(ISA["movc16"], chosen, other, guard=taken)
            self.operands[op.result] = chosen

    def on_overlaps(self, op: Op) -> None:
        """Left only for arrays chosen at run time. To say that they may is always safe."""
        self.operands[op.result] = 1

    def on_distance(self, op: Op) -> None:
        words = self.emit("sub16", R, *map(self.operand, op.args))
        wide = self.emit("imov32", D, 0)
        self.code.emit(ISA["imov16"], Part(wide, R, 1), words)
        shift = 16 if op.args[0].type.element is BOOL else 15
        self.operands[op.result] = self.emit("sar32", D, wide, shift)

    def aliases(self, a: Value, b: Value) -> bool:
        """Whether two buffers may share memory."""
        found = [self.operands.get(buffer) for buffer in (a, b)]
        arrays = [
            self.header.arrays[x.symbol] for x in found if isinstance(x, Address) and x.symbol
        ]
        return len(arrays) < 2 or len({array.shares or array.symbol for array in arrays}) == 1
