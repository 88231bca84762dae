"""Loads and stores. None touches a lane that its mask leaves out, or memory beyond its ends."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kdsl.backend.passes.core.cost import WIDEST_SHUFFLE
from kdsl.backend.targets.cpu.lanes import VectorWriter
from kdsl.backend.targets.cpu.writer import VOID, LlvmValue, Shape, number
from kdsl.ir.immutable import immutable

# Beyond this many lanes, a loop over them is written in place of an instruction for each.
_MOST_UNROLLED_LANES = 64
_MANY_REGISTERS = 8
_LINE, _FETCH_AHEAD = 64, 1024  # bytes
# Four records of three are parted in five `shufps`, not eight, by way of y0 z0 y1 z1 and
# x2 y2 x3 y3. These follow the twelve elements, as places 12 to 19.
_SHARED_PAIRS = [1, 2, 4, 5], [6, 7, 9, 10]
_FIELDS_OF_THREE = [0, 3, 16, 18], [12, 14, 17, 19], [13, 15, 8, 11]


@immutable
class VectorAccess:
    """The lanes of one load or store: `stride` bytes apart, or else `offsets` units from `base`."""

    w: VectorWriter
    shape: Shape
    base: LlvmValue
    unit: int
    stride: int = 0
    offsets: LlvmValue | None = None
    mask: LlvmValue | None = None
    line: tuple[LlvmValue, LlvmValue] | None = (
        None  # the first offset and the step, if they are even
    )

    field: int | None = None  # its place in a record, if whole records may be read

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

    def load(self) -> LlvmValue:
        w, shape = self.w, self.shape
        if shape.lanes == 1 and self.mask:
            return w.load(shape, w.select(self.mask, self.base, w.module.data(bytes(8))))
        if self.reversed:
            return self._flip(self._ascending().load())
        if not self.mask:
            if self.contiguous:
                return self._load_whole()
            if self.offsets or self.stride % self.size:
                return self._gather()
            return self._load_strided()
        if not self.has_masked_form:
            return self._load_by_lane()
        if self.contiguous:
            passed = number(shape, 0)
            return w.invoke(shape, "@llvm.masked.load", self._aligned(), self._active(), passed)
        if not self.offsets and self.stride == 2 * self.size and not w.machine.has("v"):
            return self._load_every_other()
        return w.masked_gather(shape, self.base, self._offsets(), self.unit, self.mask)

    def store(self, x: LlvmValue) -> None:
        w, lanes = self.w, self.shape.lanes
        if lanes == 1 and self.mask:
            w.store(x, w.select(self.mask, self.base, w.slot(8)))
        elif self.reversed:
            self._ascending().store(self._flip(x))
        elif self.contiguous and not self.mask:
            self._store_whole(x)
        elif self.contiguous and w.machine.mask_registers:
            w.invoke(VOID, "@llvm.masked.store", x, self._aligned(), self._active())
        elif self.contiguous:
            self._store_some(x)
        elif self.has_masked_form and w.machine.mask_registers and (self.mask or self.offsets):
            addresses = w.step(self.base, self._offsets(), self.unit)
            aligned = f"{addresses.shape} align {self.unit} {addresses.name}"
            w.invoke(VOID, "@llvm.masked.scatter", x, aligned, self._active())
        elif self.mask or lanes > _MOST_UNROLLED_LANES:
            self._each_lane(w.on_stack(x), storing=True)
        else:
            for lane, address in enumerate(self._addresses()):
                w.store(w.extract(x, lane), address, align=self.unit)

    def _load_whole(self) -> LlvmValue:
        """LLVM would read many registers from the top down, which defeats the prefetcher."""
        w, lanes = self.w, self.w.machine.vector_bits // self.shape.bits
        many = 0 < lanes * _MANY_REGISTERS <= self.shape.lanes and not self.shape.lanes % lanes
        if not many or self.size < 4:  # narrow elements are best widened as they are loaded
            return w.load(self.shape, self.base, align=self.unit)
        piece, firsts = self.shape.vector(lanes), range(0, self.shape.lanes, lanes)
        addresses = (w.step(self.base, first * self.size) for first in firsts)
        loads = [w.let(piece, f"load volatile {piece}, {x}, align {self.unit}") for x in addresses]
        return w.shuffle(w.join(loads), range(self.shape.lanes))

    def _store_whole(self, x: LlvmValue) -> None:
        """`volatile` keeps the registers in ascending order, which streams up to 15% faster."""
        w, lanes = self.w, self.w.machine.vector_bits // self.shape.bits
        if not 0 < lanes < self.shape.lanes or self.shape.lanes % lanes:
            return w.store(x, self.base, align=self.unit)
        for k, piece in enumerate(w.split(x, lanes)):
            address = w.step(self.base, k * lanes * self.size)
            w.do(f"store volatile {piece}, {address}, align {self.unit}")

    def _gather(self) -> LlvmValue:
        """Evenly spaced lanes are quicker loaded one by one than by a gather instruction."""
        w, scalar = self.w, self.shape.vector(1)
        if (self.offsets and not self.line and w.machine.gathers_quickly) or w.machine.has("v"):
            return w.gather(self.shape, self.base, self._offsets(), self.unit)
        lanes = (w.load(scalar, address, align=self.unit) for address in self._addresses())
        return w.assemble(lanes, self.shape)

    def _addresses(self) -> Iterator[LlvmValue]:
        w, address = self.w, self.base
        for lane in range(self.shape.lanes):
            if self.line:
                address = w.step(address, self.line[lane > 0], self.unit)
            else:
                offset = w.extract(self.offsets, lane) if self.offsets else self._distance(lane)
                address = w.step(self.base, offset, self.unit)
            yield address

    def _distance(self, lane: int) -> int:
        return lane * self.stride // self.unit

    def _offsets(self) -> LlvmValue:
        if self.offsets:
            return self.offsets
        distances = [self._distance(lane) for lane in range(self.shape.lanes)]
        return number(self.shape.integer(32 if abs(distances[-1]) < 1 << 31 else 64), distances)

    def _aligned(self) -> str:
        return f"ptr align {self.unit} {self.base.name}"

    def _active(self) -> LlvmValue:
        if not self.mask:
            return number(self.shape.integer(1), 1)
        return self.w.predicate(self.w.mask(self.mask, self.shape.bits))

    def _flip(self, x: LlvmValue) -> LlvmValue:
        return self.w.shuffle(x, range(self.shape.lanes)[::-1])

    def _ascending(self) -> "VectorAccess":
        lowest = self.w.step(self.base, (self.shape.lanes - 1) * self.stride)
        mask = self.mask and self._flip(self.mask)
        return replace(self, base=lowest, stride=-self.stride, mask=mask)

    def _load_strided(self) -> LlvmValue:
        w, step = self.w, abs(self.stride) // self.size
        if step == 0:
            return w.splat(w.load(self.shape.vector(1), self.base), self.shape.lanes)
        # Before AVX-512's, bytes and halves are shuffled only within 128 bits, and three or four
        # floats are parted sooner that way.
        fenced = self.shape.element == "float" and step > 2 and not w.machine.avx512
        crosses = (self.size >= 4 and not fenced) or w.machine.has("avx512vbmi")
        register = w.machine.vector_bits if crosses else min(w.machine.vector_bits, 128)
        lanes = min(self.shape.lanes, register // self.shape.bits)
        if step > min(WIDEST_SHUFFLE, lanes) or w.machine.has("v"):
            return self._gather()
        if self.stride < 0:
            return self._flip(self._ascending().load())
        if self.field is None:  # the last of the `step` loads ends on the last lane
            starts = [*range(0, (step - 1) * lanes, lanes), (step - 1) * (lanes - 1)]
            picks = [k * step + (step - 1) * (k * step >= (step - 1) * lanes) for k in range(lanes)]
        else:  # every field makes the same loads, which LLVM merges
            starts = [*range(-self.field, step * lanes - self.field, lanes)]
            picks = [k * step + self.field for k in range(lanes)]
        # Each block of a register is loaded apart, so that no shuffle need cross between them.
        blocks = min(self.shape.lanes, w.machine.vector_bits // self.shape.bits) // lanes
        whole = blocks * lanes

        def block(first: int) -> LlvmValue:
            return w.load(self.shape.vector(lanes), self.base, first * self.size, self.unit)

        def pick(sources: list[LlvmValue], places: Sequence[int]) -> LlvmValue:
            each = [n // lanes * whole + n % lanes for n in places]
            return w.shuffle(w.join(sources), [k * lanes + n for k in range(blocks) for n in each])

        # The shuffles fill the CPU's window, so the loads cannot run far ahead by themselves.
        for line in range(0 if self.field else self.shape.lanes * self.stride // _LINE):
            ahead = w.step(self.base, _FETCH_AHEAD + line * _LINE)
            w.invoke(VOID, "@llvm.prefetch", ahead, "i32 0, i32 3, i32 1")  # to read, and to keep
        registers = []
        for first in range(0, self.shape.lanes * step, whole * step):
            firsts = range(first, first + whole * step, lanes * step)
            loads = [w.join([block(n + start) for n in firsts]) for start in starts]
            if fenced:  # or LLVM would load whole registers after all
                loads = [w.intrinsic("arithmetic.fence", x) for x in loads]
            if fenced and (step, lanes) == (3, 4) and self.field is not None:
                loads += [w.intrinsic("arithmetic.fence", pick(loads, x)) for x in _SHARED_PAIRS]
                picks = _FIELDS_OF_THREE[self.field]
            registers.append(pick(loads, picks))
        return w.join(registers)

    def _load_every_other(self) -> LlvmValue:
        """As a masked load of the whole run, whose mask leaves out the gaps too."""
        assert self.mask
        w, lanes = self.w, self.shape.lanes
        mask = w.mask(self.mask, self.shape.bits)
        spread = [lanes if k % 2 else k // 2 for k in range(2 * lanes)]
        gapped = w.shuffle(mask, spread, number(mask.shape, 0))
        run = replace(self, shape=self.shape.vector(2 * lanes), stride=self.size, mask=gapped)
        return w.shuffle(run.load(), range(0, 2 * lanes, 2))

    def _each_lane(self, held: LlvmValue, storing: bool) -> None:
        """Copy the active lanes between memory and the stack, in a loop."""
        w, scalar = self.w, self.shape.vector(1)
        offsets = self.offsets and w.on_stack(self.offsets)
        with w.active_lanes(self._active()) as (lane, _):
            if self.offsets and offsets:
                kind = self.offsets.shape.vector(1)
                offset = w.load(kind, w.step(offsets, lane, kind.bits // 8))
            else:
                offset = w.binary("mul", lane, self._distance(1))
            near, far = w.step(held, lane, self.size), w.step(self.base, offset, self.unit)
            source, destination = (near, far) if storing else (far, near)
            w.store(w.load(scalar, source), destination)

    def _load_by_lane(self) -> LlvmValue:
        assert self.mask
        w, done = self.w, self.w.block(self.shape)
        if self.contiguous:
            with w.unless(w.binary("xor", w.across("and", self.mask), -1)):
                w.jump(done, w.load(self.shape, self.base))
        held = w.on_stack(number(self.shape, 0))
        self._each_lane(held, storing=False)
        w.jump(done, w.load(self.shape, held, align=16))
        return w.enter(done)[0]

    def _store_some(self, x: LlvmValue) -> None:
        """Even AVX's masked store is slow enough on AMD to be worth testing for all or none."""
        assert self.mask
        w, done = self.w, self.w.block()
        with w.when(w.across("and", self.mask), then=done):
            w.store(x, self.base)
        with w.when(w.across("or", self.mask)):
            if self.has_masked_form:
                w.invoke(VOID, "@llvm.masked.store", x, self._aligned(), self._active())
            else:
                self._each_lane(w.on_stack(x), storing=True)
        w.jump(done)
        w.enter(done)
