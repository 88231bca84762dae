"""Ascend's memory accesses: their alignment faults, and the overlaps that nothing orders."""

from __future__ import annotations

from typing import Any

import numpy as np

from kdsl.backend.machine.code import Inst
from kdsl.backend.machine.lanes.execute import Port
from kdsl.library.simd_memory import BLOCK

KINDS = ("LD", "ST", "VLD", "VST")
_REMEMBERED_LOADS = 1024  # a register knows which of the last so many loads it depends on


def access_kind(vector: bool, writes: bool) -> str:
    return KINDS[2 * vector + writes]


def ordered_by(barrier: str) -> list[tuple[str, str]]:
    """The kinds of earlier and later access that a barrier keeps in order."""
    first, second = barrier.upper().split("_")
    if second != "ALL":
        return [(first, second)]
    earlier, later = (KINDS[2:] if unit == "V" else KINDS[:2] for unit in first)
    return [(a, b) for a in earlier for b in later]


class Ordering:
    """Remembers which access of each kind last touched each byte."""

    def __init__(self, size: int) -> None:
        self.log: list[Inst | None] = [None]  # by an access's serial number
        self.last = {kind: np.zeros(size, np.int32) for kind in KINDS}
        self.spans: dict[tuple[str, str], list[int]] = {}  # of each kind in each array, for speed
        self.barriers = {(a, b): 0 for a in KINDS for b in KINDS}  # the last serial before each
        self.depends = 0  # a bit for each load that the running instruction's operands came from
        self.found: dict[tuple[int, int, str], tuple[Inst, Inst, str]] = {}

    def barrier(self, pairs: list[tuple[str, str]]) -> None:
        self.barriers.update(dict.fromkeys(pairs, len(self.log) - 1))

    def touch(self, port: OrderedPort, low: int, high: int, where: Any = None) -> None:
        """An access to the bytes from `low` to `high`, or to those of them at `where`."""
        where = slice(low, high) if where is None else where
        for kind, span in port.rivals:
            if span[0] < high and low < span[1]:
                serial = int(self.last[kind][where].max(initial=0))
                follows = "LD" in kind and self.depends >> serial % _REMEMBERED_LOADS & 1
                if serial > self.barriers[kind, port.kind] and not follows:
                    self._report(self.log[serial], port, f"{kind}_{port.kind}")  # type: ignore[arg-type]
        self.log.append(port.inst)
        serial, span = len(self.log) - 1, port.span
        self.last[port.kind][where] = serial
        span[0], span[1] = min(span[0], low), max(span[1], high)
        if port.loads:
            self.depends |= 1 << serial % _REMEMBERED_LOADS

    def _report(self, earlier: Inst, port: OrderedPort, barrier: str) -> None:
        key = earlier.at.line, port.inst.at.line, barrier
        self.found.setdefault(key, (earlier, port.inst, port.symbol))

    def notes(self) -> list[str]:
        return [
            f"{later.at}: the {later.spec.name} on line {second} and the {earlier.spec.name} on "
            f"line {first} overlap in `{symbol}`, and the hardware leaves them unordered; "
            f'put simd.mem_bar("{barrier}") between them'
            for (first, second, barrier), (earlier, later, symbol) in self.found.items()
        ]


class OrderedPort(Port):
    def __init__(self, machine: Any, inst: Inst, symbol: str) -> None:
        super().__init__(machine, inst, symbol)
        self.ordering: Ordering = machine.ordering
        self.size, self.loads = self.cells.itemsize, bool(inst.writes())
        vector, group = not inst.spec.traits["scalar"], self.array.shares or symbol
        self.kind = access_kind(vector, not self.loads)
        spans = {k: self.ordering.spans.setdefault((group, k), [1 << 62, 0]) for k in KINDS}
        self.span = spans[self.kind]
        # Scalar accesses keep their order among themselves, and loads never clash.
        rivals = (k for k in KINDS if (vector or k[0] == "V") and not (self.loads and "LD" in k))
        self.rivals = [(kind, spans[kind]) for kind in rivals]

    def start(self, offset: Any, align: int) -> int:
        """The address of an access, which must be a multiple of `align`."""
        address = self.address + (int(offset) + self.origin) * self.size
        if align and address % align:
            raise self.machine.fault(
                self.inst,
                f"element {offset} of `{self.symbol}` is not aligned to {align} bytes; start at a "
                f"multiple of {max(align // self.size, 1)} elements",
            )
        return address

    def touch(self, first: int, lanes: int, on: Any = True) -> None:
        low, high = max(first, 0), min(first + lanes, len(self.cells))
        if on is not True and np.count_nonzero(on) < lanes:
            self.touch_each(low + np.flatnonzero(on[low - first : max(high - first, 0)]))
        elif low < high:
            self.ordering.touch(
                self, self.address + low * self.size, self.address + high * self.size
            )

    def touch_each(self, cells: np.ndarray) -> None:
        if len(cells):
            where = (self.address + cells[:, None] * self.size + np.arange(self.size)).ravel()
            self.ordering.touch(self, int(where.min()), int(where.max()) + 1, where)

    def read(self, offset: Any, _: Any, lanes: int, align: int) -> Any:
        x = super().read(offset, _, lanes, align)
        self.start(offset, align)
        if self.loads:  # a store of part of an element reads the rest
            self.touch(int(offset) + self.origin, lanes)
        return x

    def write(self, offset: Any, _: Any, x: Any, on: Any = True, align: int = 0) -> None:
        self.start(offset, align)
        super().write(offset, _, x, on, align)
        self.touch(int(offset) + self.origin, x.size, on)

    def chosen(self, offset: Any, index: Any, on: Any) -> np.ndarray:
        """The cells of a gather's or a scatter's active lanes."""
        self.start(offset, BLOCK)
        cells = (index if on is None else index[on]).astype(np.int64) + (int(offset) + self.origin)
        if len(outside := cells[(cells < 0) | (cells >= len(self.cells))]):
            raise self.outside(outside.max())
        self.touch_each(cells)
        return cells

    def gather(self, offset: Any, _: Any, index: Any, on: Any = None) -> Any:
        x = np.zeros(len(index), self.cells.dtype)
        x[... if on is None else on] = self.cells[self.chosen(offset, index, on)]
        return x

    def scatter(self, offset: Any, _: Any, index: Any, x: Any, on: Any = None) -> None:
        self.cells[self.chosen(offset, index, on)] = x if on is None else x[on]

    def on_blocks(self, offsets: Any) -> None:
        if (offsets % BLOCK).any():
            message = f"the byte offsets {offsets.tolist()} are not all aligned to {BLOCK} bytes"
            raise self.machine.fault(self.inst, message)
