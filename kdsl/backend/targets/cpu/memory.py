"""Loads and stores. None touches a lane that its mask leaves out, or memory beyond its ends."""

from dataclasses import dataclass, replace
from functools import cache

from kdsl.backend.targets.cpu.lanes import Lanes
from kdsl.backend.targets.cpu.writer import BYTE, VOID, WORD, Operand, Shape, long, number

# Beyond this many elements apart, loading each lane beats loading the gaps and shuffling.
_WIDEST_SHUFFLED_STRIDE = 4
# Beyond this many lanes, a loop over them is written in place of an instruction for each.
_MOST_UNROLLED_LANES = 64


@dataclass(frozen=True)
class Access:
    """The lanes of one load or store: `stride` bytes apart, or else `offsets` units from `base`."""

    w: Lanes
    shape: Shape
    base: Operand
    unit: int
    stride: int = 0
    offsets: Operand | None = None
    mask: Operand | None = None

    @property
    def size(self) -> int:
        return self.shape.bits // 8

    @property
    def contiguous(self) -> bool:
        return not self.offsets and (self.stride == self.size or self.shape.lanes == 1)

    @property
    def reversed(self) -> bool:
        return not self.offsets and self.stride == -self.size

    @property
    def has_masked_form(self) -> bool:
        machine = self.w.machine
        if self.contiguous:
            return machine.mask_registers or (machine.has("avx") and self.size >= 4)
        return machine.has("v") or (machine.has("avx2") and self.size >= 4)

    def load(self) -> Operand:
        w, shape = self.w, self.shape
        if shape.lanes == 1 and self.mask:
            return w.load(shape, w.select(self.mask, self.base, w.module.data(bytes(8))))
        if self.reversed:
            return self._flip(self._ascending().load())
        if not self.mask:
            if self.contiguous:
                return w.load(shape, self.base, align=self.unit)
            if self.offsets or self.stride % self.size:
                return w.gather(shape, self.base, self._offsets(), self.unit)
            return self._load_strided()
        if not self.has_masked_form:
            return self._load_by_lane()
        if self.contiguous:
            passed = number(shape, 0)
            return w.invoke(shape, "@llvm.masked.load", self._aligned(), self._active(), passed)
        return w.masked_gather(shape, self.base, self._offsets(), self.unit, self.mask)

    def store(self, x: Operand) -> None:
        w, lanes = self.w, self.shape.lanes
        if lanes == 1 and self.mask:
            w.store(x, w.select(self.mask, self.base, w.slot(8)))
        elif self.reversed:
            self._ascending().store(self._flip(x))
        elif self.contiguous and not self.mask:
            w.store(x, self.base, align=self.unit)
        elif self.contiguous and self.has_masked_form:
            w.invoke(VOID, "@llvm.masked.store", x, self._aligned(), self._active())
        elif self.has_masked_form and w.machine.mask_registers and (self.mask or self.offsets):
            addresses = w.step(self.base, self._offsets(), self.unit)
            aligned = f"{addresses.shape} align {self.unit} {addresses.name}"
            w.invoke(VOID, "@llvm.masked.scatter", x, aligned, self._active())
        elif self.mask or lanes > _MOST_UNROLLED_LANES:
            self._store_by_lane(x)
        else:
            for lane in range(lanes):
                offset = w.extract(self.offsets, lane) if self.offsets else self._distance(lane)
                w.store(w.extract(x, lane), w.step(self.base, offset, self.unit), align=self.unit)

    def _distance(self, lane: int) -> int:
        return lane * self.stride // self.unit

    def _offsets(self) -> Operand:
        if self.offsets:
            return self.offsets
        distances = [self._distance(lane) for lane in range(self.shape.lanes)]
        return number(self.shape.integer(32 if abs(distances[-1]) < 1 << 31 else 64), distances)

    def _aligned(self) -> str:
        return f"ptr align {self.unit} {self.base.name}"

    def _active(self) -> Operand:
        if not self.mask:
            return number(self.shape.integer(1), 1)
        return self.w.predicate(self.w.mask(self.mask, self.shape.bits))

    def _flip(self, x: Operand) -> Operand:
        return self.w.shuffle(x, range(self.shape.lanes)[::-1])

    def _ascending(self) -> "Access":
        lowest = self.w.step(self.base, (self.shape.lanes - 1) * self.stride)
        mask = self.mask and self._flip(self.mask)
        return replace(self, base=lowest, stride=-self.stride, mask=mask)

    def _load_strided(self) -> Operand:
        w, step = self.w, abs(self.stride) // self.size
        if step == 0:
            return w.splat(w.load(self.shape.vector(1), self.base), self.shape.lanes)
        lanes = min(self.shape.lanes, w.machine.vector_bits // self.shape.bits)
        if step > min(_WIDEST_SHUFFLED_STRIDE, lanes) or w.machine.has("v"):
            return w.gather(self.shape, self.base, self._offsets(), self.unit)
        if self.stride < 0:
            return self._flip(self._ascending().load())
        # Each register comes from `step` loads, of which the last ends on the last lane.
        starts = [*range(0, (step - 1) * lanes, lanes), (step - 1) * (lanes - 1)]
        pattern = [k * step + (step - 1) * (k * step >= (step - 1) * lanes) for k in range(lanes)]
        registers = []
        for first in range(0, self.shape.lanes * step, lanes * step):
            loads = [
                w.load(self.shape.vector(lanes), self.base, (first + start) * self.size, self.unit)
                for start in starts
            ]
            registers.append(w.shuffle(w.join(loads), pattern))
        return w.join(registers)

    def _on_stack(self, x: Operand) -> Operand:
        slot = self.w.slot(x.shape.lanes * x.shape.bits // 8)
        self.w.store(x, slot, align=16)
        return slot

    def _each_lane(self, held: Operand, storing: bool) -> None:
        """Copy the active lanes between memory and the stack, in a loop."""
        w, scalar = self.w, self.shape.vector(1)
        offsets = self.offsets and self._on_stack(self.offsets)
        with w.active_lanes(self._active()) as (lane, _):
            if self.offsets and offsets:
                kind = self.offsets.shape.vector(1)
                offset = w.load(kind, w.step(offsets, lane, kind.bits // 8))
            else:
                offset = w.binary("mul", lane, self._distance(1))
            near, far = w.step(held, lane, self.size), w.step(self.base, offset, self.unit)
            source, destination = (near, far) if storing else (far, near)
            w.store(w.load(scalar, source), destination)

    def _load_by_lane(self) -> Operand:
        assert self.mask
        w, done = self.w, self.w.block(self.shape)
        if self.contiguous:
            with w.unless(w.binary("xor", w.across("and", self.mask), -1)):
                w.jump(done, w.load(self.shape, self.base))
        held = self._on_stack(number(self.shape, 0))
        self._each_lane(held, storing=False)
        w.jump(done, w.load(self.shape, held, align=16))
        return w.enter(done)[0]

    def _store_by_lane(self, x: Operand) -> None:
        w, done = self.w, self.w.block()
        if self.contiguous and self.mask:
            with w.unless(w.binary("xor", w.across("and", self.mask), -1)):
                w.store(x, self.base)
                w.jump(done)
        self._each_lane(self._on_stack(x), storing=True)
        w.jump(done)
        w.enter(done)

    def compress(self, x: Operand) -> None:
        """Store the active lanes side by side, and nothing after them."""
        assert self.mask
        w, machine = self.w, self.w.machine
        if machine.has("v") or (machine.avx512 and (self.size >= 4 or machine.has("avx512vbmi2"))):
            self._compress_by_instruction(x, self.mask)
        elif machine.has("neon") or (machine.has("ssse3") and machine.has("popcnt")):
            self._compress_by_table(x, self.mask)
        else:
            held = self._on_stack(x)
            with w.active_lanes(self.mask) as (lane, rank):
                kept = w.load(self.shape.vector(1), w.step(held, lane, self.size))
                w.store(kept, w.step(self.base, rank, self.size))

    def _compress_by_instruction(self, x: Operand, mask: Operand) -> None:
        # In a register first: Zen 4 is a hundred times slower at compressing straight to memory.
        w, address = self.w, self.base
        lanes = min(self.shape.lanes, w.machine.vector_bits // self.shape.bits)
        numbers = number(Shape("i8", lanes), range(lanes))
        for piece, active in zip(w.split(x, lanes), w.split(mask, lanes), strict=True):
            packed = w.intrinsic(
                "experimental.vector.compress", piece, active, number(piece.shape, 0)
            )
            count = w.count(active)
            filled = w.compare("ult", numbers, w.splat(w.resize(count, 8), lanes))
            replace(self, shape=piece.shape, base=address, mask=filled).store(packed)
            address = w.step(address, count, self.size)

    def _compress_by_table(self, x: Operand, mask: Operand) -> None:
        """Pack whole registers onto the stack, where overrunning is harmless, then copy."""
        w, size, total_lanes = self.w, self.size, self.shape.lanes
        by_words = w.machine.has("avx2") and size >= 4
        unit, units = (4, 8) if by_words else (1, 16)
        lanes = min(8, unit * units // size)
        table = w.module.data(_packing_table(lanes, size // unit, units))
        # A short vector is padded with lanes that are off.
        padding = [min(lane, total_lanes) for lane in range(max(total_lanes, lanes))]
        mask = w.shuffle(mask, padding, number(mask.shape, 0))
        staged, total = w.slot(total_lanes * size + unit * units), long(0)
        for piece, active in zip(w.split(x, lanes), w.split(mask, lanes), strict=True):
            row = w.step(table, w.resize(w.mask_bits(active), 64, signed=False), units)
            order = w.load(BYTE.vector(units), row)
            if by_words:
                order = w.resize(order, 32, signed=False)
                packed = w.intrinsic("x86.avx2.permd", w.bitcast(piece, WORD.vector(8)), order)
            else:
                packed = w.shuffle_bytes(w.split(w.regroup(piece, "i8"), 16)[0], order)
            w.store(packed, w.step(staged, total, size))
            total = w.binary("add", total, w.count(active))
        self._copy(staged, w.binary("mul", total, size), total_lanes * size, unit * units)

    def _copy(self, source: Operand, length: Operand, longest: int, chunk: int) -> None:
        """Copy exactly `length` bytes. Chunks that would overrun slide back, so none branches."""
        w, done = self.w, self.w.block()
        with w.unless(w.compare("uge", length, chunk)):
            self._copy_short(source, length, chunk)
            w.jump(done)
        last = w.binary("sub", length, chunk)
        for start in range(0, longest, chunk):
            at = w.intrinsic("umin", last, long(start))
            w.store(w.load(BYTE.vector(chunk), w.step(source, at)), w.step(self.base, at))
        w.jump(done)
        w.enter(done)

    def _copy_short(self, source: Operand, length: Operand, chunk: int) -> None:
        """A piece for each bit of the length; those that are absent go back onto the stack."""
        w, spare, piece = self.w, self.w.slot(chunk), chunk // 2
        while piece >= self.size:
            at = w.binary("and", length, -2 * piece)
            wanted = w.compare("ne", w.binary("and", length, piece), 0)
            destination = w.select(wanted, w.step(self.base, at), spare)
            w.store(w.load(BYTE.vector(piece), w.step(source, at)), destination)
            piece //= 2


@cache
def _packing_table(lanes: int, units_a_lane: int, units: int) -> bytes:
    """For each mask, the numbers of the units that make up its set lanes."""
    rows = (
        bytes(unit for unit in range(lanes * units_a_lane) if mask >> unit // units_a_lane & 1)
        for mask in range(1 << lanes)
    )
    return b"".join(row.ljust(units, b"\0") for row in rows)
