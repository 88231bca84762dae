"""Directives: the checks, printing and results of a listing, which cost no cycles.

Among a directive's values, the name of a type says how the registers after it are read. On a
machine with lanes, a directive acts in those that are enabled. A meaning returns the kernel's own
exceptions, which keeps them apart from those that a malformed directive raises.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from kdsl.backend.machine.code import Inst
from kdsl.backend.machine.header import TYPES, Header
from kdsl.backend.machine.memory import PlacedArray
from kdsl.backend.machine.operands import Address, Operand, Register, Text
from kdsl.backend.machine.table import ASSUMED, WRITE, Instruction, InstructionSet, Slot, Timing
from kdsl.ir import maths, ops
from kdsl.ir.errors import MachineError
from kdsl.ir.interpret import check_fits, formatted
from kdsl.ir.opkind import OpKind
from kdsl.ir.types import Data, Type

Failure = BaseException | None  # what the kernel raises here, if anything

KINDS = {k.name: k for m in (ops, maths) for k in vars(m).values() if isinstance(k, OpKind)}
DIRECTIVES = InstructionSet(())

_TYPE = Slot("type", tuple(TYPES))
_INTEGER = Slot("type", tuple(name for name, t in TYPES.items() if t.is_int))
_VALUES = Slot("values", (Register, int, float, str), repeats=True)
_FAULT, _LOOP = Slot("fault", (str,)), Slot("loop", (int,))
_OVERFLOWING = ("convert", "add", "sub", "mul", "neg", "abs", "shl", "floordiv", "power")


class DirectiveHost(Protocol):
    """What directives need of an `Executor`."""

    header: Header
    current: Inst
    trips: Counter[int]
    printed: list[str]
    results: dict[int, PlacedArray | Data]

    def values(self, operands: Sequence[Operand]) -> list[Data]: ...
    def poke(self, register: Register, t: Type, value: Data, enabled: Data) -> None: ...
    def array_at(self, operand: Address, element: Type) -> PlacedArray: ...


def _directive(name: str, *slots: Slot) -> Callable[[Callable[..., Failure]], Instruction]:
    free = Timing(ASSUMED, latency=0, issue=0, unit="")
    return DIRECTIVES.instruction(*slots, name=name, timing=free, volatile=True)


def _fault_where(
    failed: Data, machine: DirectiveHost, fault: str, values: Sequence[Data]
) -> Failure:
    if not failed.any():
        return None
    lane, (kind, at) = failed.argmax(), machine.header.faults[fault]
    return kind.exception([x.flat[lane] if x.ndim else x for x in values], at)


@_directive(".index", Slot("result", (Register,), WRITE), _FAULT, _INTEGER, _VALUES)
def index(
    machine: DirectiveHost, enabled: Data, result: Register, fault: str, *values: Operand
) -> Failure:
    """Count index `i` from the start, if -n <= i < n. The values are i, n and the shape."""
    i, n, *shape = machine.values(values)
    wide = i.astype(np.int64)
    outside = (wide >= n) | (wide < -n.astype(np.int64))
    machine.poke(result, TYPES[str(values[0])], i + (i < 0) * n, enabled)
    return _fault_where(outside & enabled, machine, fault, [i, *shape])


@_directive(".check", _FAULT, _TYPE, _VALUES)
def check(machine: DirectiveHost, enabled: Data, fault: str, *values: Operand) -> Failure:
    """Raise the fault unless the first value is true; the others go into its message."""
    ok, *shown = machine.values(values)
    return _fault_where((ok == 0) & enabled, machine, fault, shown)


@_directive(".fits", Slot("op", _OVERFLOWING), Slot("to", _INTEGER.accepts), _TYPE, _VALUES)
def fits(machine: DirectiveHost, enabled: Data, op: str, to: str, *values: Operand) -> None:
    """Stop if this arithmetic on Python integers, or `int(x)`, would overflow the machine's."""
    *operands, active = np.broadcast_arrays(*machine.values(values), enabled)
    check_fits(KINDS[op], [x[active] for x in operands], TYPES[to], machine.current.at)


@_directive(".enter", _LOOP)
def enter(machine: DirectiveHost, enabled: Data, loop: int) -> None:
    """Start counting the trips of a bounded loop."""
    machine.trips[loop] = 0


@_directive(".trip", _LOOP, Slot("bound", (int,)))
def trip(machine: DirectiveHost, enabled: Data, loop: int, bound: int) -> None:
    """Count a trip, and stop if there are more than were promised."""
    machine.trips[loop] += 1
    if machine.trips[loop] > bound and np.any(enabled):
        raise MachineError(
            f"{machine.current.at}: the loop is still running after the {bound} trips that "
            "kdsl.bounded promised; raise the bound"
        )


@_directive(".printf", Slot("format", (Text,)), _VALUES)
def printf(machine: DirectiveHost, enabled: Data, format: str, *values: Operand) -> None:
    """Print, once for each enabled lane."""
    *operands, active = np.broadcast_arrays(*machine.values(values), enabled)
    for lane in np.flatnonzero(active):
        machine.printed.append(formatted(format, *(x.flat[lane] for x in operands)))


@_directive(".result", Slot("number", (int,)), _TYPE, Slot("value", (Address, *_VALUES.accepts)))
def result(machine: DirectiveHost, enabled: Data, number: int, type: str, value: Operand) -> None:
    """Hand back one of the kernel's results: a number (a vector's first lane), or `[array]`."""
    if isinstance(value, Address):
        machine.results[number] = machine.array_at(value, TYPES[type])
    else:
        machine.results[number] = machine.values((type, value))[0].flat[0]
