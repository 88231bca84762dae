"""Maps IR values to LLVM operands, and lowers the ops that neither branch nor fault."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

from kdsl.backend.targets.cpu import analysis
from kdsl.backend.targets.cpu.arithmetic import ARITHMETIC, LOGIC
from kdsl.backend.targets.cpu.compress import compress
from kdsl.backend.targets.cpu.lanes import VectorWriter, literal, shape_of
from kdsl.backend.targets.cpu.memory import VectorAccess
from kdsl.backend.targets.cpu.tables import permuted, permuted_entries
from kdsl.backend.targets.cpu.writer import (
    BIT,
    BYTE,
    LONG,
    POINTER,
    Gap,
    LlvmValue,
    Shape,
    long,
    number,
)
from kdsl.ir import ops
from kdsl.ir.nodes import Const, Op, Value
from kdsl.ir.opkind import OpKind
from kdsl.ir.types import F16, Buffer, Type, integer

# A buffer's origin is a parameter's number, or one of these.
ALLOCATED, CONSTANT = -1, -2


class BufferParts(NamedTuple):
    """The parts of a buffer."""

    base: LlvmValue
    low: LlvmValue  # its lowest byte
    high: LlvmValue  # past its highest
    origin: LlvmValue


class EmittedLoop(NamedTuple):
    own: set[Value]
    before: Gap
    pointers: dict[tuple[Value, ...], LlvmValue]  # by buffer and offsets, made in `before`


class Operations:
    """Each op's method gives its result, if it has one."""

    def __init__(self, w: VectorWriter, mask_widths: dict[Value, int]) -> None:
        self.w, self.mask_widths = w, mask_widths
        self.values: dict[Value, Sequence[LlvmValue]] = {}  # a parameter's extents and strides too
        self.counts: dict[Value, LlvmValue] = {}  # of masks, known from this region's stores
        self.loop: EmittedLoop | None = None  # the innermost

    def get(self, x: Value) -> LlvmValue:
        if x not in self.values:
            assert isinstance(x, Const), f"{x} is used before it is defined"
            shape = shape_of(x.type)
            if not x.type.is_bool:
                self.values[x] = [literal(shape, x.value)]
            elif x.number is None:
                self.values[x] = [number(shape, x.value.astype(int).tolist())]
            else:
                self.values[x] = [number(shape, int(x.number))]
        return self.values[x][0]

    def memory(self, buffer: Value) -> BufferParts:
        return BufferParts(*self.values[buffer][: len(BufferParts._fields)])

    def mask_width(self, x: Value) -> int:
        return 1 if self.w.machine.mask_registers else self.mask_widths.get(x, 32)

    def shapes(self, values: Iterable[Value]) -> list[Shape]:
        found = []
        for x in values:
            if isinstance(x.type, Buffer):
                found += [POINTER, POINTER, POINTER, LONG]
            else:
                shape = shape_of(x.type)
                found.append(shape.integer(self.mask_width(x)) if analysis.is_mask(x) else shape)
        return found

    def carried(self, values: Sequence[Value], into: Sequence[Value] = ()) -> list[LlvmValue]:
        """The parts of values, in the form that the values they become must have."""
        parts: list[LlvmValue] = []
        for x, becomes in zip(values, into or values, strict=True):
            if isinstance(x.type, Buffer):
                parts += self.memory(x)
            elif analysis.is_mask(x):
                parts.append(self.w.mask(self.get(x), self.mask_width(becomes)))
            else:
                parts.append(self.get(x))
        return parts

    def bind(self, values: Iterable[Value], parts: Iterable[LlvmValue]) -> None:
        supply = iter(parts)
        for x in values:
            self.values[x] = [next(supply) for _ in self.shapes([x])]

    # Arithmetic and lanes.

    def lanewise(self, op: Op) -> LlvmValue:
        w, t, operands = self.w, op.args[0].type, [self.get(x) for x in op.args]
        if t.is_bool and op.kind in LOGIC:
            width = self.mask_width(op.result)
            return LOGIC[op.kind](w, *(w.mask(x, width) for x in operands))
        if t.is_bool:  # a conversion or a bitcast
            to = op.result.type
            if to.is_bool:
                return operands[0]
            t = integer(min(to.bits, 32) if to.is_float else to.bits).vector(t.lanes)
            operands = [w.ones(operands[0], t.bits)]
        match op.result:  # a division gives its remainder too
            case Value(ops.sub, (x, Value(ops.mul, (Value(ops.quotient, pair), d)))):
                if pair == (x, d) and t.lanes == 1 and d in self.values:
                    return w.binary("srem" if t.signed else "urem", operands[0], self.get(d))
        return ARITHMETIC[op.kind](w, t, *operands, **op.attrs)

    def select(self, op: Op) -> LlvmValue | list[LlvmValue]:
        w, (condition, x, y), t = self.w, op.args, op.result.type
        mask = self.get(condition)
        if isinstance(t, Buffer):
            return [w.select(mask, *arms) for arms in zip(*map(self.memory, (x, y)), strict=True)]
        if t.is_bool:
            return self.lanewise(op)
        if t.is_int and t.lanes > 1 and not w.machine.mask_registers:
            # LLVM cannot tell that a mask from another block fills its lanes, and would blend.
            match x:
                case Value(ops.add, (base, Const(1))) if base is y:
                    return w.binary("sub", self.get(y), w.mask(mask, t.bits))
                case _ if isinstance(y, Const) and y.number == 0:
                    return w.binary("and", self.get(x), w.mask(mask, t.bits))
        return w.blend(mask, self.get(x), self.get(y))

    def splat(self, op: Op) -> LlvmValue:
        x = self.get(op.args[0])
        if x.shape == BIT:
            x = self.w.resize(x, self.mask_width(op.result))
        return self.w.splat(x, op.result.type.lanes)

    def extract(self, op: Op) -> LlvmValue:
        w, (vector, lane) = self.w, map(self.get, op.args)
        x = w.extract(vector, self.wrapped(lane, op.args[1].type, vector.shape.lanes))
        return w.predicate(x) if op.result.type.is_bool else x

    def wrapped(self, lane: LlvmValue, t: Type, lanes: int) -> LlvmValue:
        return self.w.binary("and", self.w.resize(lane, 32, t.signed), lanes - 1)

    def shuffle(self, op: Op) -> LlvmValue:
        w, vectors = self.w, [self.get(x) for x in op.args]
        if not op.result.type.is_bool:
            lanes = vectors[0].shape.lanes
            if op[ops.PATTERN] == tuple(k + n for k in range(lanes) for n in (0, lanes)):
                return w.interleave(*vectors)
            return w.shuffle(vectors[0], op[ops.PATTERN], *vectors[1:])
        first, *rest = (w.mask(x, self.mask_width(op.result)) for x in vectors)
        picked = w.shuffle(first, op[ops.PATTERN], *rest)
        return w.predicate(picked) if picked.shape.lanes == 1 else picked

    def permute(self, op: Op) -> LlvmValue:
        w, (vector, lanes) = self.w, map(self.get, op.args)
        vector = w.resize(vector, 8) if vector.shape.bits == 1 else vector
        held, size = w.on_stack(vector), vector.shape.bits // 8
        picks = self.wrapped(lanes, op.args[1].type, vector.shape.lanes)
        return w.gather(vector.shape.vector(lanes.shape.lanes), held, picks, size)

    def reduce(self, op: Op) -> LlvmValue:
        w, x, by, t = self.w, self.get(op.args[0]), op[ops.BY], op.args[0].type
        match op.args[0]:  # "is any zero" needs one comparison, of the least register
            case Value(ops.eq, (numbers, Const(0))) if by is ops.or_ and numbers in self.values:
                if t.lanes > 1 and numbers.type.is_int and (bits := numbers.type.bits) < 64:
                    registers = w.split(self.get(numbers), w.machine.vector_bits // bits)
                    x = w.compare("eq", reduce(partial(w.intrinsic, "umin"), registers), 0)
        if t.is_bool:
            opcode = "or" if by in (ops.or_, ops.max_) else "xor" if by is ops.xor else "and"
            return w.across(opcode, x) if t.lanes > 1 else x
        while half := x.shape.lanes // 2:
            x = ARITHMETIC[by](w, t.vector(half), *w.split(x, half))
        return x

    def count(self, op: Op) -> LlvmValue:
        total = self.counts.get(op.args[0]) or self.w.count(self.get(op.args[0]))
        return self.w.resize(total, op.result.type.bits)

    def reinterpret(self, op: Op) -> LlvmValue:
        return self.w.bitcast(self.get(op.args[0]), shape_of(op.result.type))

    # Memory.

    def access(self, op: Op, t: Type, mask: Sequence[Value]) -> VectorAccess:
        w, (buffer, offset), unit = self.w, op.args[:2], op.args[0].buffer_type.unit
        shape = BYTE.vector(t.lanes) if t.is_bool else shape_of(t)
        active = self.get(mask[0]) if mask else None
        if offset.type.lanes > 1:
            fits = offset.type.bits < 32 + offset.type.signed
            offsets = w.resize(self.get(offset), 32 if fits else 64, offset.type.signed)
            line = self.progression(offset)
            return VectorAccess(w, shape, self.get(buffer), unit, 0, offsets, active, line)
        stride = op[ops.STRIDE] * unit
        address, field = self.address(buffer, offset), op[ops.FIELD]
        return VectorAccess(w, shape, address, unit, stride, mask=active, field=field)

    def progression(self, x: Value, depth: int = 5) -> tuple[LlvmValue, LlvmValue] | None:
        """The first lane of 64-bit offsets and the step between lanes, if those are all alike."""
        w = self.w
        match x:
            case _ if x.type.bits != 64 or not x.type.is_int or not depth:
                return None
            case Const():
                lanes = x.value.tolist()
                step, *others = {after - before for before, after in pairwise(lanes)}
                return None if others else (long(lanes[0]), long(step))
            case Value(ops.splat, (scalar,)) if scalar in self.values:
                return self.get(scalar), long(0)
            case Value(ops.add | ops.sub | ops.mul):
                a, b = (self.progression(operand, depth - 1) for operand in x.args)
                if a and b and x.kind is not ops.mul:
                    return w.binary(str(x.kind), a[0], b[0]), w.binary(str(x.kind), a[1], b[1])
                if a and b and long(0) in (a[1], b[1]):
                    (first, step), (factor, _) = (a, b) if b[1] == long(0) else (b, a)
                    return w.binary("mul", first, factor), w.binary("mul", step, factor)
        return None

    def address(self, buffer: Value, offset: Value) -> LlvmValue:
        """In a loop: a pointer worked out before it, an index that varies, and a displacement."""
        w, unit, loop = self.w, buffer.buffer_type.unit, self.loop
        terms, constant = analysis.summands(offset)
        if not all(x in self.values or isinstance(x, Const) for x in terms):
            terms, constant = [offset], 0  # they belong to the function that launched this one

        def advanced(base: LlvmValue, terms: Sequence[Value]) -> LlvmValue:
            if not terms:
                return base
            indices = (w.resize(self.get(x), 64, x.type.signed) for x in terms)
            return w.step(base, reduce(partial(w.binary, "add"), indices), unit)

        base = self.get(buffer)
        if loop and buffer not in loop.own:
            fixed = [x for x in terms if x not in loop.own]
            terms = [x for x in terms if x in loop.own]
            if (key := (buffer, *sorted(fixed, key=id))) not in loop.pointers:
                with w.filling(loop.before):
                    loop.pointers[key] = advanced(base, fixed)
            base = loop.pointers[key]
        base = advanced(base, terms)
        return w.step(base, constant, unit) if constant else base

    def in_order(self, buffer: Value, x: LlvmValue) -> LlvmValue:
        """Between the buffer's byte order and the machine's."""
        if not buffer.buffer_type.swapped or x.shape.bits == 8:
            return x
        swapped = self.w.intrinsic("bswap", self.w.bitcast(x, x.shape.integer()))
        return self.w.bitcast(swapped, x.shape)

    def load(self, op: Op) -> LlvmValue:
        access = self.access(op, op.result.type, op.args[2:])
        length = op[ops.BELOW] if access.offsets and not access.mask else None
        whole = length and access.unit == access.size  # offsets count elements
        entries = length and whole and permuted_entries(self.w.machine, access.shape, length)
        x = self.in_order(
            op.args[0], self.look_up(op, access, entries) if entries else access.load()
        )
        return self.w.compare("ne", x, 0) if op.result.type.is_bool else x

    def look_up(self, op: Op, access: VectorAccess, entries: int) -> LlvmValue:
        """By permutes if so many entries lie inside the buffer's span, and else by a gather."""
        w, table, done = self.w, self.memory(op.args[0]), self.w.block(access.shape)
        index = op.args[1]
        while (
            index.kind is ops.convert and index.args[0].type.is_int and index.args[0] in self.values
        ):
            index = index.args[0]
        with w.unless(w.compare("ule", w.step(table.base, entries, access.size), table.high)):
            w.jump(done, access.load())
        w.jump(done, permuted(w, access.shape, table.base, entries, self.get(index)))
        return w.enter(done)[0]

    def store(self, op: Op) -> None:
        w, t, x = self.w, op.args[2].type, self.get(op.args[2])
        x = w.ones(x, 8) if t.is_bool else self.in_order(op.args[0], x)
        access = self.access(op, t, op.args[3:])
        if op.kind is ops.compress_store and t.lanes > 1:
            self.counts[op.args[3]] = compress(w, access.base, x, self.get(op.args[3]))
        elif t.element is F16 and access.contiguous and not access.mask:
            w.store(x, access.base, align=access.unit)  # so that F16C converts straight to memory
        else:
            access.store(x)

    def table(self, op: Op) -> BufferParts:
        data = op[ops.DATA].tobytes()
        base = self.w.module.data(data)
        return BufferParts(base, base, self.w.step(base, len(data)), long(CONSTANT))

    def dimension(self, op: Op) -> LlvmValue:
        dimensions = self.values[op.args[0]][len(BufferParts._fields) :]
        return dimensions[op[ops.AXIS] + len(dimensions) // 2 * (op.kind is ops.stride)]

    def overlaps(self, op: Op) -> LlvmValue:
        w, (a, b) = self.w, map(self.memory, op.args)
        return w.binary("and", w.compare("ult", a.low, b.high), w.compare("ult", b.low, a.high))

    def distance(self, op: Op) -> LlvmValue:
        a, b = (self.w.cast("ptrtoint", self.get(x), LONG) for x in op.args)
        return self.w.binary("sub", a, b)


# Any other op is lanewise.
OPERATIONS: dict[OpKind, Callable[..., Any]] = {
    ops.select: Operations.select,
    ops.splat: Operations.splat,
    ops.extract: Operations.extract,
    ops.shuffle: Operations.shuffle,
    ops.permute: Operations.permute,
    ops.reinterpret: Operations.reinterpret,
    ops.reduce: Operations.reduce,
    ops.count: Operations.count,
    ops.load: Operations.load,
    ops.store: Operations.store,
    ops.compress_store: Operations.store,
    ops.table: Operations.table,
    ops.extent: Operations.dimension,
    ops.stride: Operations.dimension,
    ops.overlaps: Operations.overlaps,
    ops.distance: Operations.distance,
}
