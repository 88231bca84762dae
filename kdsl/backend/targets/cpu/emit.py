"""Translates a function, after the shared passes, into LLVM IR.

The result is `i32 @kernel(context, results, parameters...)`, where an array is passed as its data,
its extents and its strides in bytes. A status of 0 leaves the results in `results`, eight bytes
for each part; a positive status numbers a fault, whose values are there instead.

A callee takes `(context, results, fuel, arguments...)`, and returns its status, the fuel that is
left and its own results as one structure.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from kdsl.backend.passes.core.rewrite import defined_in
from kdsl.backend.targets.cpu import analysis
from kdsl.backend.targets.cpu.lanes import VectorWriter, shape_of
from kdsl.backend.targets.cpu.machine import Machine
from kdsl.backend.targets.cpu.operations import (
    ALLOCATED,
    OPERATIONS,
    BufferParts,
    EmittedLoop,
    Operations,
)
from kdsl.backend.targets.cpu.support import FUEL, INTERRUPTED, field
from kdsl.backend.targets.cpu.writer import (
    BIT,
    BYTE,
    LONG,
    NULL,
    POINTER,
    VOID,
    WORD,
    LlvmValue,
    Module,
    Shape,
    long,
    number,
)
from kdsl.ir import ops
from kdsl.ir.errors import TOO_DEEP, Fault, Position
from kdsl.ir.nodes import Const, Function, Op, Region, Value
from kdsl.ir.opkind import OpKind
from kdsl.ir.types import ArrayType, Buffer, Type

_CROWDED = 24  # instructions in a trip, from which it may well run out of vector registers
_NO_MEMORY = Fault(MemoryError, "there is not enough memory for this array")
_EXPORTED_STACK = 1 << 18  # bytes that a recursion may take, where the thread's limit is unknown


class Site(NamedTuple):
    """A place that raises."""

    fault: Fault
    types: tuple[Type, ...]
    at: Position


class Translation:
    """A function as an LLVM module, with what its caller must know.

    Unless it is `hosted` by Python, it neither polls nor starts threads. With `marked`, each
    instruction is tagged `!dbg !N`, where N is a position's number in `positions`.
    """

    def __init__(
        self, function: Function, machine: Machine, threads: int, hosted: bool, marked: bool = False
    ) -> None:
        self.function, self.machine, self.threads = function, machine, threads
        self.hosted, self.marked = hosted, marked
        self.module = Module()
        self.sites: list[Site] = []
        self.prints: list[Op] = []
        self.positions: dict[tuple[int, Position], int] = {}  # by function number and position
        self.functions = 0
        bodies = [function.body, *(callee.body for callee in function.callees.values())]
        self.on_stack: set[Op] = set()
        self.mask_widths: dict[Value, int] = {}
        for body in bodies:
            self.on_stack |= analysis.stack_allocations(body, is_callee=body is not function.body)
            self.mask_widths |= {} if machine.mask_registers else analysis.mask_widths(body)
        code = [op for body in bodies for op in body.walk()]
        self.needs_spans = any(op.kind is ops.overlaps or op[ops.BELOW] for op in code)
        faults = (op for op in code if op.kind in (ops.check, ops.index))
        self.fault_bytes = 8 * max((len(op.args) - 1 for op in faults), default=0)
        self.recurses = analysis.recurses(function)
        self.symbols = {name: f"callee.{k}" for k, name in enumerate(function.callees)}
        _FunctionWriter(self).kernel()
        for name, callee in function.callees.items():
            _FunctionWriter(self).callee(callee, self.symbols[name])

    @property
    def result_bytes(self) -> int:
        results = len(BufferParts._fields) * len(self.function.body.results)
        return max(8 * results, self.fault_bytes)


class _FunctionWriter(Operations):
    """Writes one LLVM function: the kernel, a callee, or a parallel loop's body."""

    def __init__(self, unit: Translation) -> None:
        self.unit, self.number = unit, unit.functions
        unit.functions += 1
        super().__init__(w := VectorWriter(unit.module, unit.machine), unit.mask_widths)
        self.context, self.results = w.fresh(POINTER), w.fresh(POINTER)
        self.fuel = long(FUEL)
        self.exit = w.block(WORD)
        self.may_spill = False
        self.way_out: Any = None  # where a `bail` goes, and what it takes along

    def kernel(self) -> None:
        w, function, parameters = self.w, self.unit.function, [self.context, self.results]
        self.mark(function.interface.at)
        pairs = zip(function.interface.parameters, function.body.params, strict=True)
        for origin, (parameter, value) in enumerate(pairs):
            if isinstance(t := parameter.type, ArrayType):
                passed = [w.fresh(POINTER), *(w.fresh(LONG) for _ in range(2 * t.ndim))]
                self.values[value] = self.array_parameter(t, origin, *passed)
            else:
                self.values[value] = passed = [w.fresh(shape_of(t))]
            parameters += passed
        self.find_stack_floor()
        self.region(function.body)
        for k, part in enumerate(self.carried(function.body.results)):
            self.put_result(k, part)
        w.jump(self.exit, number(WORD, 0))
        w.do(f"ret {w.enter(self.exit)[0]}")
        self.define(f"{'' if self.unit.hosted else 'internal '}i32 @kernel", parameters)

    def callee(self, function: Function, symbol: str) -> None:
        w, body = self.w, function.body
        self.mark(function.interface.at)
        self.fuel, *parts = passed = [w.fresh(x) for x in (LONG, *self.shapes(body.params))]
        self.bind(body.params, parts)
        mark = self.heap_mark(body)
        self.spend(self.unit.hosted * analysis.work(body, self.unit.machine.vector_bits or 64)[0])
        self.region(body)
        self.release(mark, body.results)
        shape = self.returned_shape(body.results)
        w.do(
            f"ret {self.structure(shape, number(WORD, 0), self.fuel, *self.carried(body.results))}"
        )
        w.do(f"ret {self.structure(shape, *w.enter(self.exit))}")
        self.define(f"internal {shape} @{symbol}", [self.context, self.results, *passed])

    def returned_shape(self, results: Sequence[Value]) -> Shape:
        return Shape(f"{{{', '.join(map(str, (WORD, LONG, *self.shapes(results))))}}}")

    def structure(self, shape: Shape, *fields: LlvmValue) -> LlvmValue:
        made = LlvmValue(shape, "poison")
        for k, x in enumerate(fields):
            made = self.w.let(shape, f"insertvalue {made}, {x}, {k}")
        return made

    def find_stack_floor(self) -> None:
        w = self.w
        if self.unit.recurses:
            hosted = self.unit.hosted
            floor = (
                w.call(POINTER, "kdsl_stack_floor")
                if hosted
                else w.step(w.slot(1), -_EXPORTED_STACK)
            )
            w.store(floor, self.context, field("stack_floor"))

    def array_parameter(
        self, t: ArrayType, origin: int, base: LlvmValue, *dimensions: LlvmValue
    ) -> list[LlvmValue]:
        w, extents, strides = self.w, dimensions[: t.ndim], dimensions[t.ndim :]
        low = high = NULL
        if self.unit.needs_spans:
            low, high, empty = base, w.step(base, t.element.bits // 8), number(BIT, 0)
            for extent, stride in zip(extents, strides, strict=True):
                reach = w.binary("mul", w.binary("sub", extent, 1), stride)
                if t.layout in ("C", "F"):
                    high = w.step(high, reach)
                else:
                    low = w.step(low, w.intrinsic("smin", reach, long(0)))
                    high = w.step(high, w.intrinsic("smax", reach, long(0)))
                empty = w.binary("or", empty, w.compare("eq", extent, 0))
            high = w.select(empty, NULL, high)
        steps = [w.binary("ashr", stride, t.buffer.unit.bit_length() - 1) for stride in strides]
        return [*BufferParts(base, low, high, long(origin)), *extents, *steps]

    def put_result(self, k: int, x: LlvmValue) -> None:
        self.w.store(self.w.cast("zext", x, BYTE) if x.shape == BIT else x, self.results, 8 * k)

    def define(self, head: str, parameters: Sequence[LlvmValue]) -> None:
        scope = f" !dbg !{2 * self.number + 1}" if self.unit.marked else ""
        # Without a frame pointer, LLVM cannot align what it spills.
        frame = ' "frame-pointer"="all"' if self.may_spill else ""
        self.w.finish(head, parameters, f"#0{frame}{scope}")

    def mark(self, at: Position) -> None:
        if self.unit.marked:
            known = self.unit.positions
            self.w.suffix = f", !dbg !{2 * known.setdefault((self.number, at), len(known))}"

    def region(self, region: Region) -> None:
        outer, self.counts = self.counts, {}
        for op in region.ops:
            self.mark(op.at)
            result = _METHODS.get(op.kind, _FunctionWriter.lanewise)(self, op)
            if isinstance(result, LlvmValue):
                if analysis.is_mask(op.result):
                    result = self.w.mask(result, self.mask_width(op.result))
                self.values[op.result] = [result]
            elif result:
                self.values[op.result] = result
        self.counts = outer

    # Faults and other effects.

    def alloc(self, op: Op) -> BufferParts:
        w, (size,), unit = self.w, op.args, op.result.buffer_type.unit
        count = w.resize(self.get(size), 64, size.type.signed)
        if op in self.unit.on_stack and isinstance(size, Const):
            base = w.slot(size.number * unit)
        else:
            base = w.call(POINTER, "kdsl_allocate", self.context, count, long(unit))
            self.require(w.compare("ne", base, NULL), _NO_MEMORY, (), op.at)
        return BufferParts(base, base, w.step(base, count, unit), long(ALLOCATED))

    def require(self, ok: LlvmValue, fault: Fault, values: Sequence[Value], at: Position) -> None:
        self.unit.sites.append(Site(fault, tuple(x.type for x in values), at))
        with self.w.unless(ok):
            for k, x in enumerate(values):
                self.put_result(k, self.get(x))
            self.w.jump(self.exit, number(WORD, len(self.unit.sites)))

    def check(self, op: Op) -> None:
        self.require(self.get(op.args[0]), op[ops.FAULT], op.args[1:], op.at)

    def bail(self, op: Op) -> None:
        done, count, carried = self.way_out
        carry_on = self.w.binary("xor", self.get(op.args[0]), -1)
        self.w.require(carry_on, done, count, self.fuel, *carried)

    def index(self, op: Op) -> LlvmValue:
        w, (i, n) = self.w, map(self.get, op.args[:2])
        if op.args[0].type.signed and op[ops.WRAPS]:
            # A branch, because a select would lengthen the way to the load.
            done, inside = w.block(i.shape), w.compare("ult", i, n)
            with w.unless(inside):
                wrapped = w.binary("add", i, n)
                ok = w.binary("and", w.compare("slt", i, 0), w.compare("sge", wrapped, 0))
                self.require(ok, op[ops.FAULT], [op.args[0], *op.args[2:]], op.at)
                w.jump(done, wrapped)
            w.jump(done, i)
            return w.enter(done)[0]
        self.require(w.compare("ult", i, n), op[ops.FAULT], [op.args[0], *op.args[2:]], op.at)
        return i

    def printf(self, op: Op) -> None:
        w, bits = self.w, long(0)
        for x in map(self.get, op.args):
            bits = w.resize(w.bitcast(x, x.shape.integer()), 64, signed=False)
        site = number(WORD, len(self.unit.prints))
        self.unit.prints.append(op)
        self.succeed(w.call(WORD, "kdsl_print", self.context, site, bits))

    def call(self, op: Op) -> None:
        w, callee = self.w, f"@{self.unit.symbols[op[ops.CALLEE]]}"
        if self.unit.recurses:
            floor = w.load(POINTER, self.context, field("stack_floor"))
            self.require(w.compare("ugt", w.slot(1), floor), TOO_DEEP, (), op.at)
        passed = self.context, self.results, self.fuel, *self.carried(op.args)
        returned = w.invoke(self.returned_shape(op.results), callee, *passed)
        shapes = enumerate((WORD, LONG, *self.shapes(op.results)))
        status, self.fuel, *parts = (w.let(x, f"extractvalue {returned}, {k}") for k, x in shapes)
        self.succeed(status)
        self.bind(op.results, parts)

    def succeed(self, status: LlvmValue) -> None:
        self.w.require(self.w.compare("eq", status, 0), self.exit, status)

    def cycles(self, op: Op) -> LlvmValue:
        return self.w.resize(self.w.invoke(LONG, self.w.machine.counter), op.result.type.bits)

    # Control.

    def if_(self, op: Op) -> None:
        w, fuel = self.w, self.fuel
        arms, join = (w.block(), w.block()), w.block(LONG, *self.shapes(op.results))
        then, otherwise = map(w.edge, arms)
        w.branch(self.get(op.args[0]), then, otherwise, likely=op[ops.COLD])
        for block, region in zip(arms, op.regions, strict=True):
            w.enter(block)
            self.fuel = fuel
            self.region(region)
            w.jump(join, self.fuel, *self.carried(region.results, op.results))
        self.fuel, *parts = w.enter(join)
        self.bind(op.results, parts)

    def while_(self, op: Op) -> None:
        w, (test, body), mark = self.w, op.regions, self.loop_marks(op)
        head, onward, done = w.block(LONG, *self.shapes(test.params)), w.block(), w.block()
        around, self.loop = self.loop, EmittedLoop(defined_in(op), w.gap(), {})
        w.jump(head, self.fuel, *self.carried(op.args, test.params))
        self.fuel, *parts = w.enter(head)
        self.bind(test.params, parts)
        self.region(test)
        w.branch(self.get(test.results[0]), w.edge(onward), w.edge(done))
        fuel = self.fuel
        w.enter(onward)
        self.spend(self.trip_cost(op)[0])
        self.region(body)
        self.end_trip(op, mark)
        w.jump(head, self.fuel, *self.carried(body.results, test.params))
        w.enter(done)
        self.fuel, self.loop = fuel, around
        self.bind(op.results, parts)

    def for_(self, op: Op) -> None:
        trips = self.get(op.args[0])
        if op[ops.PARALLEL] and self.unit.hosted and self.unit.threads > 1:
            self.launch(op, self.w.resize(trips, 64, op.args[0].type.signed))
        else:
            self.counted(op, number(trips.shape, 0), trips)

    def counted(self, op: Op, first: LlvmValue, past: LlvmValue) -> None:
        """An innermost loop runs in bursts with a poll between them, so its trips pay nothing."""
        w, (body,), mark = self.w, op.regions, self.loop_marks(op)
        (counter, *params), (stop, *yielded) = body.params, body.results
        (cost, inner_polls), signed = self.trip_cost(op), counter.type.signed
        burst = FUEL // cost + 1 if cost and not inner_polls else 0

        def limit_from(start: LlvmValue) -> LlvmValue:
            if not burst or burst > counter.type.limits[1]:
                return past
            left = w.intrinsic("umin", w.binary("sub", past, start), number(past.shape, burst))
            return w.binary("add", start, left)

        shapes = [first.shape, LONG, *self.shapes(params)]
        head, done = w.block(past.shape, *shapes), w.block(*shapes)
        state = [first, self.fuel, *self.carried(op.args[1:], params)]
        some, limit = w.compare("slt" if signed else "ult", first, past), limit_from(first)
        around, self.loop = self.loop, EmittedLoop(defined_in(op), w.gap(), {})
        w.branch(some, w.edge(head, limit, *state), w.edge(done, *state))
        limit, count, self.fuel, *parts = w.enter(head)
        self.bind(body.params, [count, *parts])
        outer = self.way_out
        if op[ops.BAILS]:
            self.way_out = done, count, parts
        self.region(body)
        self.way_out, self.loop = outer, around
        self.end_trip(op, mark)
        self.spend(0 if burst else cost)

        # `expect` does nothing but hide the counter from LLVM's strength reduction, which would
        # take half of the compile time to redo what `address` has done.
        following = w.intrinsic("expect", w.binary("add", count, 1), past)
        leaving, staying = ([analysis.given(stop, y, x) for x in yielded] for y in (True, False))
        if not (isinstance(stop, Const) and not stop.number):
            onward, out = (
                w.block(),
                w.edge(done, following, self.fuel, *self.carried(leaving, params)),
            )
            w.branch(self.get(stop), out, w.edge(onward))
            w.enter(onward)
        state = [following, self.fuel, *self.carried(staying, params)]
        pause = w.block()
        more = w.compare("ne", following, limit if burst else past)
        w.branch(more, w.edge(head, limit, *state), w.edge(pause))
        w.enter(pause)
        if burst:
            with w.unless(w.compare("eq", following, past)):
                self.poll()
                w.jump(head, limit_from(following), *state)
        w.jump(done, *state)
        reached, self.fuel, *parts = w.enter(done)
        if burst:
            trips = w.resize(w.binary("sub", reached, first), 64, signed=False)
            self.fuel = w.binary("sub", self.fuel, w.binary("mul", trips, cost))
        self.bind(op.results, parts)

    def heap_mark(self, *regions: Region) -> LlvmValue | None:
        """The newest block before code that makes more."""
        for op in (op for region in regions for op in region.walk()):
            gives_memory = op.kind in (ops.alloc, ops.call) and any(
                x.type.is_buffer for x in op.results
            )
            if gives_memory and op not in self.unit.on_stack:
                return self.w.load(POINTER, self.context, field("blocks"))
        return None

    def release(self, mark: LlvmValue | None, results: Sequence[Value]) -> None:
        """Free the blocks made since the mark, but for those among the results."""
        if mark:
            w, kept = self.w, [self.get(x) for x in results if isinstance(x.type, Buffer)]
            w.call(VOID, "kdsl_release", self.context, mark, w.spill(kept), long(len(kept)))

    def trip_cost(self, loop: Op) -> tuple[int, bool]:
        """The fuel for a trip, or 0 if the loop need not poll; and whether a loop inside polls."""
        bits = self.unit.machine.vector_bits or 64
        costs, polls = zip(*(analysis.work(region, bits) for region in loop.regions), strict=True)
        self.may_spill |= bits > 128 and sum(costs) >= _CROWDED
        watched = self.unit.hosted and not analysis.is_brief(loop, sum(costs), any(polls))
        return sum(costs) * watched, any(polls)

    def loop_marks(self, loop: Op) -> tuple[LlvmValue, LlvmValue] | None:
        """Its heap mark, and a place for the newest block that a trip has left."""
        mark = self.heap_mark(*loop.regions)
        return mark and (mark, self.w.spill([mark]))

    def end_trip(self, loop: Op, marks: tuple[LlvmValue, LlvmValue] | None) -> None:
        """A trip that made no block frees none, as most that append to a list do not."""
        self.mark(loop.at)
        if marks:
            w, (mark, seen) = self.w, marks
            newest = partial(w.load, POINTER, self.context, field("blocks"))
            with w.when(w.compare("ne", newest(), w.load(POINTER, seen))):
                self.release(mark, loop.regions[-1].results)
                w.store(newest(), seen)

    def spend(self, cost: int) -> None:
        if not cost:
            return
        w = self.w
        left, onward = w.binary("sub", self.fuel, cost), w.block(LONG)
        with w.unless(w.compare("sge", left, 0)):
            self.poll()
            w.jump(onward, long(FUEL))
        w.jump(onward, left)
        (self.fuel,) = w.enter(onward)

    def poll(self) -> None:
        w = self.w
        stop = w.call(WORD, "kdsl_poll", self.context, convention=w.machine.poll_convention)
        w.require(w.compare("eq", stop, 0), self.exit, number(WORD, INTERRUPTED))

    def launch(self, loop: Op, trips: LlvmValue) -> None:
        """Make a function of the loop, with what it uses in memory, and hand it to the pool.

        That memory starts with the status of the first fault, and the address for its values.
        """
        w, inner = self.w, _FunctionWriter(self.unit)
        inner.mark(loop.at)
        shared = loop.regions[0].free_values()
        parts = [long(0), self.results, *(part for x in shared for part in self.values[x])]
        size = max(8, *(part.shape.lanes * part.shape.bits // 8 for part in parts))
        environment, given = w.slot(size * len(parts)), inner.results
        for k, part in enumerate(parts):
            w.store(part, environment, size * k)
        loaded = (inner.w.load(x.shape, given, size * k) for k, x in enumerate(parts) if k)
        results, inner.results = next(loaded), inner.w.slot(room := self.unit.fault_bytes)
        inner.values = {x: [next(loaded) for _ in self.values[x]] for x in shared}
        inner.fuel = inner.w.load(LONG, inner.context, field("fuel"))
        inner.find_stack_floor()
        mark, bounds = inner.heap_mark(*loop.regions), (inner.w.fresh(LONG), inner.w.fresh(LONG))
        if not mark and any(op.kind is ops.call for op in loop.regions[0].walk()):
            # A callee leaves spares behind it, and its blocks too if it raises.
            mark = inner.w.load(POINTER, inner.context, field("blocks"))
        inner.counted(loop, *(inner.w.resize(x, loop.args[0].type.bits) for x in bounds))
        inner.spend(1)
        inner.w.store(inner.fuel, inner.context, field("fuel"))
        inner.w.jump(inner.exit, number(WORD, 0))
        (status,) = inner.w.enter(inner.exit)
        inner.release(mark, ())
        if mark:  # a worker's context outlives the call
            inner.w.call(VOID, "kdsl_trim", inner.context, long(-1))
        with inner.w.when(inner.w.compare("sgt", status, 0)):
            claim = f"cmpxchg {given}, i32 0, {status} monotonic monotonic"
            outcome = inner.w.let(Shape("{i32, i1}"), claim)
            with inner.w.when(inner.w.let(BIT, f"extractvalue {outcome}, 1")):
                for offset in range(0, room, 8):
                    inner.w.store(inner.w.load(LONG, inner.results, offset), results, offset)
        inner.w.do(f"ret {status}")
        name = f"trips.{inner.number}"
        inner.define(f"i32 @{name}", [inner.context, given, *bounds])

        w.store(self.fuel, self.context, field("fuel"))
        job = LlvmValue(POINTER, f"@{name}"), environment, trips, long(self.unit.threads)
        status = w.call(WORD, "kdsl_launch", self.context, *job)
        self.succeed(w.select(w.compare("sgt", status, 0), w.load(WORD, environment), status))
        self.fuel = w.load(LONG, self.context, field("fuel"))


_METHODS: dict[OpKind, Callable[..., Any]] = {
    **OPERATIONS,
    ops.alloc: _FunctionWriter.alloc,
    ops.index: _FunctionWriter.index,
    ops.check: _FunctionWriter.check,
    ops.bail: _FunctionWriter.bail,
    ops.printf: _FunctionWriter.printf,
    ops.call: _FunctionWriter.call,
    ops.cycles: _FunctionWriter.cycles,
    ops.if_: _FunctionWriter.if_,
    ops.for_: _FunctionWriter.for_,
    ops.while_: _FunctionWriter.while_,
}
