"""Registers, and everything else that an instruction can name."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeAlias


@dataclass(frozen=True, eq=False)
class Register:
    """`width` units of a register file from `index` up. A pair overlaps its two halves."""

    name: str
    file: str
    index: int
    width: int = 1

    @property
    def units(self) -> int:
        return ((1 << self.width) - 1) << self.index

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class RegisterClass:
    """Interchangeable registers of one file and width.

    Spill slots are a class too: `spills_to` names where a value waits when this class is full.
    """

    name: str
    registers: tuple[Register, ...]
    spills_to: RegisterClass | None = None
    reserved: frozenset[Register] = field(default_factory=frozenset)

    @classmethod
    def numbered(
        cls,
        spelling: str,
        indices: Iterable[int],
        *,
        file: str | None = None,
        width: int = 1,
        spills_to: RegisterClass | None = None,
        reserved: Iterable[int] = (),
    ) -> RegisterClass:
        """A class from a format such as "R{:x}". The allocator leaves `reserved` indices alone."""
        registers = {i: Register(spelling.format(i), file or spelling, i, width) for i in indices}
        first, *_, last = *registers.values(), registers[max(registers)]
        held_back = frozenset(registers[i] for i in reserved)
        return cls(f"{first}-{last}", tuple(registers.values()), spills_to, held_back)

    @property
    def file(self) -> str:
        return self.registers[0].file

    @property
    def width(self) -> int:
        return self.registers[0].width

    def __getitem__(self, index: int) -> Register:
        return self.registers[(index - self.registers[0].index) // self.width]

    def __contains__(self, operand: object) -> bool:
        return operand in self.registers


@dataclass(eq=False)
class Virtual:
    """A register that is yet to be chosen. It may be written any number of times.

    A `constant` is made by instructions that read no other register, and is made again at each
    use rather than spilled. A `pinned` one lives too briefly for a spill to help.
    """

    cls: RegisterClass
    constant: bool = False
    pinned: bool = False

    def __str__(self) -> str:
        return f"%{id(self) >> 4 & 0xFFFF:x}"


@dataclass(frozen=True)
class Part:
    """One of the narrow registers of `cls` that make up a wide one; 0 is the lowest."""

    whole: Virtual
    cls: RegisterClass
    number: int


@dataclass(frozen=True)
class Address:
    """`[symbol + register + offset]`, of which any part may be missing."""

    symbol: str | None = None
    register: Register | Virtual | Part | None = None
    offset: int = 0

    def __str__(self) -> str:
        head = "+".join(str(part) for part in (self.symbol, self.register) if part is not None)
        if not head:
            return f"[{self.offset}]"
        return f"[{head}{self.offset:+}]" if self.offset else f"[{head}]"


@dataclass(frozen=True)
class Label:
    """A place in the code: a node where it is defined, and an operand where it is used."""

    name: str

    def __str__(self) -> str:
        return self.name


class Bits(int):
    """An immediate that is a bit pattern, not a number. It is written in hexadecimal."""

    def __str__(self) -> str:
        return f"{int(self):#x}"


class Text(str):
    """A quoted string. A plain `str` operand is a bare word: a keyword or a symbol."""


AnyRegister: TypeAlias = Register | Virtual
Operand: TypeAlias = Register | Virtual | Part | Address | Label | int | float | str
