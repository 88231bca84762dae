"""Descriptors: how a listing declares them, and how they share three files of 16 registers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any

from kdsl.backend.machine.code import Code, Inst, rewrite
from kdsl.backend.machine.operands import Address, Part, Register, RegisterClass, Virtual
from kdsl.backend.machine.syntax import Dialect
from kdsl.backend.machine.tokens import Tokens
from kdsl.backend.targets.pe.isa import DESTINATION, FILES, FIRST, ISA, SECOND

STRIDES = range(-128, 128)
LENGTHS = range(1 << 16)

_ROLES = {FIRST: ("src0", "lds0wds"), SECOND: ("src1", "lds1wds"), DESTINATION: ("dst", "lddwds")}
# `.save`, `.vp` and `.ua` appear in the vendor's listings; the model takes them only as 0.
_FIELDS = {".length": LENGTHS, ".stride": STRIDES, ".step": range(2), ".rchoasjt": range(2)}
_FIELDS |= dict.fromkeys((".save", ".vp", ".ua"), range(1))


@dataclass(eq=False)
class Descriptor:
    name: str
    register: Register  # the first that is declared for a register is in it at the start
    base: Address  # in words
    length: int
    stride: int = 1  # in elements
    steps: bool = False  # gives one element at each use, not all of them
    exits: bool = False  # a use once it is empty jumps to JTR0
    rival: Descriptor | None = field(default=None, repr=False)  # read by the same instruction

    def __str__(self) -> str:
        base = f"{self.base.symbol}{self.base.offset:+}" if self.base.symbol else self.base.offset
        fields = f".base=({base}), .length={self.length}, .stride={self.stride}"
        fields += ", .step=1" * self.steps + ", .rchoasjt=1" * self.exits
        return f"vector {self.name} register({self.register}) = {{{fields}}};"


class Carbide(Dialect):
    """The syntax of the vendor compiler's listings."""

    def declare(self, line: Tokens, symbols: Container[str]) -> Descriptor | None:
        if line.sees(":", 1) or not line.accept("vector"):
            return None
        name = line.word()
        line.expect("register")
        line.expect("(")
        register = self.operand(line)
        if not isinstance(register, Register) or not any(register in file for file in FILES):
            raise line.error(f"`{register}` is not a descriptor register", "use T00 to T2f")
        for mark in ")={":
            line.expect(mark)
        fields = dict(self._field(line, symbols) for _ in line.listed("}"))
        line.accept(";")
        line.end()
        if ".length" not in fields:
            raise line.error("a descriptor needs a `.length`")
        base, stride = fields.get(".base", Address()), fields.get(".stride", 1)
        steps, exits = (bool(fields.get(key)) for key in (".step", ".rchoasjt"))
        return Descriptor(name, register, base, fields[".length"], stride, steps, exits)

    def _field(self, line: Tokens, symbols: Container[str]) -> tuple[str, Any]:
        key = line.word("a field, such as .length")
        line.expect("=")
        if key == ".base":
            line.expect("(")
            base = self.address(line, ")")
            if base.register or (base.symbol and base.symbol not in symbols):
                raise line.error(f"there is no array `{base.register or base.symbol}`")
            return key, base
        if key not in _FIELDS:
            raise line.error(f"there is no field `{key}`", f"use .base, {', '.join(_FIELDS)}")
        if (value := line.integer()) not in (legal := _FIELDS[key]):
            raise line.error(f"`{key}` cannot be {value}", f"use {legal[0]} to {legal[-1]}")
        return key, value


DIALECT = Carbide(ISA, terminator=";", assigns=True)


class DescriptorFiles:
    """Hands out each file's registers in turn, so that any 16 in a row can be in use together.

    Every descriptor gets a load; `finish` drops those whose register holds it already.
    """

    def __init__(self, code: Code) -> None:
        self.code = code
        self.declared: list[Descriptor] = []
        self._issued: Counter[RegisterClass] = Counter()
        self._needless: dict[Register, tuple[Inst, object]] = {}

    def load(
        self, file: RegisterClass, where: Address, length: int, loop: object = None, **how: Any
    ) -> Descriptor:
        """Declare a descriptor and load it. `loop` is the outermost that may come back here."""
        turn, slot = divmod(self._issued[file], len(file.registers))
        self._issued[file] += 1
        register, (role, loader) = file.registers[slot], _ROLES[file]
        name = f"{where.symbol or 'counter' * how.get('exits', 0) or 'array'}_{role}"
        base = Address(where.symbol, None, where.offset)
        descriptor = Descriptor(f"{name}_{len(self.declared)}", register, base, length, **how)
        self.declared.append(descriptor)
        load = self.code.emit(ISA[loader], register, Address(descriptor.name, where.register))
        moves = isinstance(where.register, Virtual | Part)
        if not turn and not moves and not (loop and descriptor.steps):
            self._needless[register] = load, loop
        elif loop and self._needless.get(register, (None, None))[1] is loop:
            del self._needless[register]  # the loop's next trip would find this one there
        return descriptor

    def finish(self) -> list[Descriptor]:
        needless = {load for load, _ in self._needless.values()}
        rewrite(self.code.nodes, lambda step: [] if step in needless else [step])
        return self.declared
