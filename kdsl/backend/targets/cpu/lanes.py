"""Vectors of any width: moving lanes about, masks, and table look-ups.

LLVM splits a wide vector into registers by itself, except for a machine's own intrinsics.
Without mask registers a mask is a vector of integers, all ones or all zeros in each lane: LLVM
would pack `i1` lanes into bytes between blocks, and unpack them at each use.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce

import numpy as np

from kdsl.backend.targets.cpu.machine import Machine
from kdsl.backend.targets.cpu.writer import (
    BIT,
    BYTE,
    LONG,
    WORD,
    LlvmValue,
    Module,
    Shape,
    Writer,
    number,
)
from kdsl.ir.types import Type

_BYTE_SHUFFLES = {
    128: "x86.ssse3.pshuf.b.128",
    256: "x86.avx2.pshuf.b",
    512: "x86.avx512.pshuf.b.512",
}


def shape_of(t: Type) -> Shape:
    """Narrow floats are held as their bits."""
    if t.is_float and t.bits >= 32:
        return Shape("float" if t.bits == 32 else "double", t.lanes)
    return Shape("i1" if t.is_bool else f"i{t.bits}", t.lanes)


def literal(shape: Shape, values: np.ndarray | np.generic) -> LlvmValue:
    """A constant with the very bits of a NumPy scalar, or of an array of lanes."""
    lanes = np.ravel(values).view(f"i{values.itemsize}").tolist()
    bits = number(shape.integer(), lanes[0] if len(set(lanes)) == 1 else lanes)
    return bits if bits.shape == shape else LlvmValue(shape, f"bitcast ({bits} to {shape})")


class VectorWriter(Writer):
    def __init__(self, module: Module, machine: Machine) -> None:
        super().__init__(module)
        self.machine = machine

    def extract(self, vector: LlvmValue, lane: LlvmValue | int) -> LlvmValue:
        if vector.shape.lanes == 1:
            return vector
        lane = number(WORD, lane) if isinstance(lane, int) else lane
        return self.let(vector.shape.vector(1), f"extractelement {vector}, {lane}")

    def assemble(self, scalars: Iterable[LlvmValue], shape: Shape) -> LlvmValue:
        vector = LlvmValue(shape, "poison")
        for lane, x in enumerate(scalars):
            vector = self.let(shape, f"insertelement {vector}, {x}, i32 {lane}")
        return vector

    def shuffle(
        self, x: LlvmValue, pattern: Sequence[int], y: LlvmValue | None = None
    ) -> LlvmValue:
        if x.shape.lanes == 1:
            x, y = self.assemble([x, y or x], x.shape.vector(2)), None
        if len(pattern) == 1:
            return self.extract(self.shuffle(x, [pattern[0]] * 2, y), 0)
        if list(pattern) == list(range(x.shape.lanes)):
            return x
        picks = number(WORD.vector(len(pattern)), pattern)
        other = y or LlvmValue(x.shape, "poison")
        return self.let(x.shape.vector(len(pattern)), f"shufflevector {x}, {other}, {picks}")

    def splat(self, x: LlvmValue, lanes: int) -> LlvmValue:
        return self.shuffle(x, [0] * lanes)

    def split(self, vector: LlvmValue, lanes: int) -> list[LlvmValue]:
        """Pieces of so many lanes; a shorter vector is repeated to fill one."""
        total = vector.shape.lanes
        return [
            self.shuffle(vector, [(first + k) % total for k in range(lanes)])
            for first in range(0, total, lanes)
        ]

    def join(self, pieces: Sequence[LlvmValue]) -> LlvmValue:
        """Vectors of one type, end to end, then the last again up to a power of two."""
        while len(pieces) > 1:
            both = range(2 * pieces[0].shape.lanes)
            pairs = zip(pieces[::2], [*pieces[1::2], pieces[-1]], strict=False)
            pieces = [self.shuffle(x, both, y) for x, y in pairs]
        return pieces[0]

    def interleave(self, x: LlvmValue, y: LlvmValue) -> LlvmValue:
        """A lane of each in turn."""
        lanes = x.shape.lanes
        if x.shape.element != "double" or self.machine.vector_bits != 256 or lanes % 4:
            return self.shuffle(x, [k + n for k in range(lanes) for n in (0, lanes)], y)
        # Left to merge these steps, LLVM uses four slow permutes where two swaps of halves do.
        pieces = []
        for a, b in zip(self.split(x, 4), self.split(y, 4), strict=True):
            pairs = (self.shuffle(a, [n, n + 4, n + 2, n + 6], b) for n in (0, 1))
            low, high = (self.intrinsic("arithmetic.fence", pair) for pair in pairs)
            pieces += [self.shuffle(low, [n, n + 1, n + 4, n + 5], high) for n in (0, 2)]
        return self.shuffle(self.join(pieces), range(2 * lanes))

    def regroup(self, vector: LlvmValue, element: str) -> LlvmValue:
        """The same bytes as other lanes."""
        size = vector.shape.lanes * vector.shape.bits
        return self.bitcast(vector, Shape(element, size // Shape(element).bits))

    def on_stack(self, vector: LlvmValue) -> LlvmValue:
        slot = self.slot(vector.shape.lanes * vector.shape.bits // 8)
        self.store(vector, slot, align=16)
        return slot

    def by_register(self, vector: LlvmValue, work: Callable[[LlvmValue], LlvmValue]) -> LlvmValue:
        """Apply what takes and gives one whole register. The result has the vector's type."""
        pieces = self.split(vector, self.machine.vector_bits // vector.shape.bits)
        results = [self.bitcast(work(piece), piece.shape) for piece in pieces]
        return self.shuffle(self.join(results), range(vector.shape.lanes))

    def by_least_register(self, work: Callable[..., LlvmValue], *vectors: LlvmValue) -> LlvmValue:
        """The same for several vectors of one type, in a shorter register if that holds them."""
        shape = vectors[0].shape
        lanes = min(max(shape.lanes * shape.bits, 128), self.machine.vector_bits) // shape.bits
        results = list(map(work, *(self.split(x, lanes) for x in vectors)))
        return self.shuffle(self.join(results), range(shape.lanes))

    # Masks.

    def predicate(self, mask: LlvmValue) -> LlvmValue:
        """A mask as `i1` lanes, for the one instruction that needs them."""
        return mask if mask.shape.bits == 1 else self.compare("slt", mask, 0)

    def mask(self, mask: LlvmValue, bits: int) -> LlvmValue:
        """A mask in the form that suits lanes of this width."""
        if mask.shape.lanes == 1 or self.machine.mask_registers:
            return self.predicate(mask)
        # In narrowing, going by the sign tells LLVM that a saturating pack will do.
        return self.resize(self.predicate(mask) if bits < mask.shape.bits else mask, bits)

    def ones(self, mask: LlvmValue, bits: int) -> LlvmValue:
        """Bools as the integers 0 and 1."""
        mask = self.mask(mask, bits)
        if mask.shape.bits == 1:
            return self.resize(mask, bits, signed=False)
        return self.binary("sub", number(mask.shape, 0), mask)

    def blend(self, mask: LlvmValue, x: LlvmValue, y: LlvmValue) -> LlvmValue:
        return self.select(self.predicate(self.mask(mask, x.shape.bits)), x, y)

    def mask_bits(self, mask: LlvmValue) -> LlvmValue:
        """An integer with a bit for each lane."""
        return self.bitcast(self.predicate(mask), Shape(f"i{mask.shape.lanes}"))

    def count(self, mask: LlvmValue) -> LlvmValue:
        # A register at a time: that needs no packing.
        if mask.shape.bits >= 32 and mask.shape.lanes * mask.shape.bits > self.machine.vector_bits:
            registers = self.split(mask, self.machine.vector_bits // mask.shape.bits)
            return reduce(partial(self.binary, "add"), map(self.count, registers))
        if self.machine.has("popcnt", "v"):
            return self.resize(self.intrinsic("ctpop", self.mask_bits(mask)), 64, signed=False)
        ones = self.resize(self.predicate(mask), 16, signed=False)
        total = self.invoke(Shape("i16"), "@llvm.vector.reduce.add", ones)
        return self.resize(total, 64, signed=False)

    def across(self, opcode: str, mask: LlvmValue) -> LlvmValue:
        """`and`, `or` or `xor` over a mask's lanes."""
        while mask.shape.bits > 1 and mask.shape.lanes * mask.shape.bits > self.machine.vector_bits:
            mask = self.binary(opcode, *self.split(mask, mask.shape.lanes // 2))
        return self.invoke(BIT, f"@llvm.vector.reduce.{opcode}", self.predicate(mask))

    @contextmanager
    def active_lanes(self, mask: LlvmValue) -> Iterator[tuple[LlvmValue, LlvmValue]]:
        """A loop over a mask's set lanes, lowest first: each one's number, and how many precede."""
        bits = self.mask_bits(mask)
        bits = self.resize(bits, max(bits.shape.bits, 64), signed=False)
        head, done = self.block(bits.shape, LONG), self.block()
        some = self.compare("ne", bits, 0)
        self.branch(some, self.edge(head, bits, number(LONG, 0)), self.edge(done))
        bits, rank = self.enter(head)
        yield self.resize(self.intrinsic("cttz", bits, "i1 true"), 64), rank
        rest = self.binary("and", bits, self.binary("sub", bits, 1))
        rank = self.binary("add", rank, 1)
        self.branch(self.compare("ne", rest, 0), self.edge(head, rest, rank), self.edge(done))
        self.enter(done)

    # Tables.

    def shuffle_bytes(self, table: LlvmValue, index: LlvmValue) -> LlvmValue:
        """One register of bytes, each picked from its own 16-byte part; 0x80 picks a zero."""
        if self.machine.has("neon"):
            return self.intrinsic("aarch64.neon.tbl1", table, index)
        return self.intrinsic(_BYTE_SHUFFLES[8 * table.shape.lanes], table, index)

    def lookup_bytes(self, index: LlvmValue, table: Sequence[int]) -> LlvmValue:
        """Each byte, which is below 16, replaced by its entry."""
        lanes = self.machine.vector_bits // 8
        entries = number(BYTE.vector(lanes), [*table, *[0] * (16 - len(table))] * (lanes // 16))
        return self.by_register(index, lambda x: self.shuffle_bytes(entries, self.regroup(x, "i8")))

    def lookup(self, index: LlvmValue, table: np.ndarray, shape: Shape) -> LlvmValue:
        """`table[index]`, and anything at all for an index outside it."""
        machine, raw = self.machine, table.view(f"u{table.itemsize}")
        words = machine.vector_bits // 32
        if shape.lanes > 1 and machine.has("avx2") and shape.bits == 32 and len(raw) <= 2 * words:
            found = self._lookup_words(self.resize(index, 32), np.resize(raw, 2 * words), len(raw))
            return self.bitcast(found, shape)
        if shape.lanes > 1 and machine.has("ssse3", "neon") and len(raw) <= 16 and raw.max() < 256:
            index = self.resize(index, shape.bits, signed=False)
            if shape.bits > 8 and raw[0]:  # the upper bytes must come out as zeros
                index = self.binary("or", index, int("80" * (table.itemsize - 1) + "00", 16))
            return self.bitcast(self.lookup_bytes(index, raw.tolist()), shape)
        size = 1 << (len(raw) - 1).bit_length()
        index = self.binary("and", self.resize(index, 32, signed=False), size - 1)
        base = self.module.data(np.resize(raw, size).tobytes())
        return self.gather(shape, base, index, table.itemsize)

    def _lookup_words(self, index: LlvmValue, table: np.ndarray, length: int) -> LlvmValue:
        words = len(table) // 2
        name = "x86.avx512.permvar.si.512" if words == 16 else "x86.avx2.permd"
        low, high = (literal(WORD.vector(words), half) for half in np.split(table, 2))

        def pick(index: LlvmValue) -> LlvmValue:
            first = self.intrinsic(name, low, index)
            if length <= words:
                return first
            in_second = self.compare("sge", index, words)
            return self.select(in_second, self.intrinsic(name, high, index), first)

        return self.by_register(index, pick)

    def gather(self, shape: Shape, base: LlvmValue, offsets: LlvmValue, unit: int) -> LlvmValue:
        """A load for every lane. The offsets are signed, and of 32 bits or more."""
        if shape.lanes == 1:
            return self.load(shape, self.step(base, offsets, unit))
        if self.machine.has("v") or (self.machine.has("avx2") and shape.bits >= 32):
            return self.masked_gather(shape, base, offsets, unit, number(shape.integer(1), 1))
        lanes = (self.extract(offsets, k) for k in range(shape.lanes))
        return self.assemble((self.gather(shape.vector(1), base, x, unit) for x in lanes), shape)

    def masked_gather(
        self, shape: Shape, base: LlvmValue, offsets: LlvmValue, unit: int, mask: LlvmValue
    ) -> LlvmValue:
        addresses = self.step(base, offsets, unit)
        active = self.predicate(self.mask(mask, shape.bits))
        aligned = f"{addresses.shape} align {unit} {addresses.name}"
        return self.invoke(shape, "@llvm.masked.gather", aligned, active, number(shape, 0))
