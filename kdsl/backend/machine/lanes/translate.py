"""Translates a lane machine's listing for a native run, by inlining its instructions' meanings.

The timing is the plain executor's own: it rehearses each block, with the branches read from notes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import takewhile
from typing import Generic, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from kdsl.backend.machine import directives
from kdsl.backend.machine.code import Inst
from kdsl.backend.machine.executor import Executor
from kdsl.backend.machine.header import MISUSE, TYPES, from_immediate
from kdsl.backend.machine.lanes.execute import Input, LaneExecutor, Port
from kdsl.backend.machine.lanes.meanings import BYTES, MASK, Lanes, flush, unwrapped, wrapped
from kdsl.backend.machine.operands import Address, Label, Operand, Register
from kdsl.backend.machine.symbolic import Symbolic
from kdsl.backend.machine.translation import (
    Block,
    Exit,
    Fork,
    Pause,
    Place,
    Translator,
    Untranslatable,
    Variables,
)
from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.rewrite import Rewriter
from kdsl.ir import ops
from kdsl.ir.nodes import TRUE, Const, Op, Value, const
from kdsl.ir.types import BOOL, I32, I64, U32, Type, type_of

Machine = TypeVar("Machine", bound=LaneExecutor)

_BLOCK = 64  # instructions; a longer block takes far longer to compile


class Carried(NamedTuple):
    """What is the same every time that a block starts."""

    lanes: int = 1  # that the directives see
    own: Hashable = None  # the machine's


def _retyped(x: Lanes, t: Type) -> Lanes:
    """A scalar's low bits as another type."""
    if x.type is t or t.is_bool:
        return x if x.type is t else x != 0
    return (x if x.type.is_bool else x.bits).to(t.unsigned).view(t)


class LaneTranslator(Translator[Machine]):
    writer: Callable[[LaneTranslator[Machine], Block, Place], BlockWriter[Machine]]

    def __init__(self, machine: Machine) -> None:
        """`machine` only decodes."""
        machine.actions()  # refuses a malformed listing
        self.machine, self.code = machine, machine.listing.code
        self.targets = set(machine.listing.labels.values())
        self.preamble = list(takewhile(lambda x: x.spec.name in machine.preamble, self.code))
        self.start = Place(len(self.preamble), Carried())
        self.ends: dict[Place, int] = {}
        self.paused: dict[Place, tuple[Inst, int]] = {}  # with the lanes that it sees
        self.symbols: set[tuple[str, Type]] = set()

    def held_as(self, register: Register) -> Type:
        shape = self.machine.shape(register)
        return shape if shape.lanes > 1 else U32

    def block(self, block: Block, place: Place) -> Exit:
        try:
            return self.writer(self, block, place).run()
        except MISUSE as error:
            raise Untranslatable(str(error)) from None

    def begin(self, machine: Machine, variables: Variables) -> None:
        for inst in self.preamble:
            Executor.directive(machine, inst)()
        for symbol, t in self.symbols:
            variables[symbol, t] = machine.reader(symbol, t)()
        self.hand_over(machine, variables, [r for r in machine.registers if r in variables])

    def hand_over(self, machine: Machine, variables: Variables, held: Sequence[object]) -> None:
        for register in held:
            assert isinstance(register, Register)
            variables[register] = machine.reader(register, self.held_as(register))()

    def pause(self, machine: Machine, variables: Variables, place: Place) -> None:
        if place in self.paused:
            inst, machine.lanes = self.paused[place]
            machine.registers.update((r, variables[r]) for r in inst.reads() if r in variables)
            (
                Executor.directive(machine, inst)
                if inst.spec.is_directive
                else machine.control(inst)
            )()
            self.hand_over(machine, variables, inst.writes())

    def time(self, machine: Machine, place: Place, notes: Sequence[int]) -> None:
        machine.rehearse(place.start, self.ends[place], notes)


class BlockWriter(Rewriter, Generic[Machine]):
    """Method `on_x` translates the directive `.x`, and `port_x` what a `Port` does as `x`."""

    def __init__(self, owner: LaneTranslator[Machine], block: Block, place: Place) -> None:
        super().__init__(block.b)
        self.owner, self.block, self.place, self.machine = owner, block, place, owner.machine
        self.lanes, self.index = cast(Carried, place.known).lanes, place.start
        self.changed: dict[Register, Lanes] = {}  # each in the type that it was made in
        self.ports: dict[Value, Port] = {}
        self.guard = self.constant(BOOL, True)  # whether the instruction acts at all

    def constant(self, t: Type, number: ArrayLike) -> Lanes:
        return Lanes(self.b, const(t, number))

    def variable(self, key: Hashable, t: Type) -> Lanes:
        return Lanes(self.b, self.block.get(key, t).value)

    def keep(self, key: Hashable, x: Lanes) -> None:
        self.block.set(key, x.type, Symbolic(self.b, x.value))

    def require(self, holds: Lanes) -> None:
        self.block.require(Symbolic(self.b, (holds | ~self.guard).value))

    def noted(self, x: Lanes) -> Lanes:
        self.block.note(Symbolic(self.b, x.value))
        return x

    # Registers

    def canonical(self, x: Lanes, register: Register) -> Lanes:
        t = self.owner.held_as(register)
        return (
            x.repeat(BYTES // len(x)) if t is MASK else x.view(t) if t.lanes > 1 else _retyped(x, t)
        )

    def held(self, register: Register) -> Lanes:
        if register in self.changed:
            return self.changed[register]
        return self.variable(register, self.owner.held_as(register))

    def operand(self, operand: Operand, t: Type) -> Lanes:
        if t.lanes > 1 and self.machine.shape(operand).lanes == 1:
            return self.operand(operand, t.element).splat(t.lanes)
        if isinstance(operand, str):
            self.owner.symbols.add((operand, t))
            return self.variable((operand, t), t)
        if isinstance(operand, int | float):
            return self.constant(t, from_immediate(operand, t))
        assert isinstance(operand, Register)
        x = self.held(operand)
        if t.lanes == 1:
            return _retyped(x, t)
        x = x if t.is_bool else x.view(t)
        return x.take(np.arange(t.lanes) * len(x) // t.lanes)

    def offset(self, address: Address) -> Lanes:
        return self.operand(address.register or 0, I32) + address.offset

    def passes(self, inst: Inst) -> Lanes:
        """Whether a scalar guard lets it act."""
        if inst.guard is None or self.machine.shape(inst.guard).lanes > 1:
            return self.constant(BOOL, True)
        flag = self.operand(inst.guard, BOOL)
        return self.noted(~flag if inst.negated else flag)

    def given(self, source: Input) -> Lanes:
        if isinstance(port := source.operand, Port):
            buffer = self.block.array(port.symbol, source.type.element)
            self.ports[buffer] = port
            return Lanes(self.b, buffer)
        if isinstance(source.operand, Address):
            return self.offset(source.operand)
        return self.operand(cast(Operand, source.operand), source.type)

    def results(self, inst: Inst) -> list[tuple[Register, Lanes]]:
        written = cast(list[Register], inst.writes())
        if inst.spec.traits.get("moves"):
            return [(written[0], self.held(cast(Register, inst.args[1])))]
        if "kind" not in inst.spec.traits:
            return []
        meaning, inputs = self.machine.decoded(inst)
        values = self.inline(meaning, unwrapped([self.given(x) for x in inputs]))
        return list(zip(written, wrapped(self.b, values), strict=True))

    def land(self, register: Register, x: Lanes, guard: Lanes) -> None:
        if guard.value is not TRUE:
            x = guard.pick(*(self.canonical(y, register) for y in (x, self.held(register))))
        self.changed[register] = x

    def instruction(self, inst: Inst) -> None:
        self.guard = self.passes(inst)
        for register, x in self.results(inst):
            self.land(register, x, self.guard)

    # Control

    def run(self) -> Exit:
        code = self.owner.code
        leaving: Exit | None = None
        while leaving is None:
            if self.index == len(code):
                leaving = Pause(None)
                break
            inst, self.guard = code[self.index], self.constant(BOOL, True)
            self.index += 1
            if inst.spec.is_directive:
                leaving = getattr(self, f"on_{inst.spec.name[1:]}", self.pause)(inst)
            elif inst.spec.traits.get("control"):
                leaving = self.control(inst)
            else:
                self.instruction(inst)
            joined = self.index < len(code) and code[self.index].joined
            ends = self.index in self.owner.targets or self.index - self.place.start >= _BLOCK
            if leaving is None and ends and not joined:
                leaving = self.to(self.index)
        self.owner.ends[self.place] = self.index
        for register, x in self.changed.items():
            self.keep(register, self.canonical(x, register))
        return leaving

    def to(self, index: int, after: Inst | None = None, taken: bool = False) -> Place:
        """Where to go on, perhaps `after` a branch."""
        return Place(index, Carried(self.lanes))

    def pause(self, inst: Inst) -> Exit:
        for register in cast(list[Register], inst.writes()):
            self.held(register)
        self.owner.paused[self.place] = inst, self.lanes
        return Pause(self.to(self.index))

    def control(self, inst: Inst) -> Exit:
        name, label, counter = inst.spec.name, inst.args[-1:], inst.args[:1]
        if name in ("halt", "cycles"):
            return Pause(None) if name == "halt" else self.pause(inst)
        target = self.machine.listing.labels[cast(Label, label[0]).name]
        if name == "jump":
            taken = self.passes(inst)
        elif name == "loop":
            self.keep(("trips", *counter), trips := self.operand(inst.args[1], I32))
            self.changed[cast(Register, counter[0])] = self.constant(I32, 0)
            taken = self.noted(trips <= 0)
        else:
            self.changed[cast(Register, counter[0])] = done = self.operand(counter[0], I32) + 1
            taken = done < self.variable(("trips", *counter), I32)
        if isinstance(taken.value, Const):
            return self.to(target if taken.value is TRUE else self.index, inst, taken.value is TRUE)
        ways = self.to(target, inst, True), self.to(self.index, inst)
        return Fork(Symbolic(self.b, taken.value), *ways)

    # Directives

    def seen(self, operand: Operand, t: Type) -> Lanes:
        lanes = self.lanes if self.machine.shape(operand).lanes > 1 else 1
        return self.operand(operand, t.vector(lanes))

    def values(self, inst: Inst, operands: Sequence[Operand]) -> list[Lanes]:
        """A directive's values with the same lanes, and then where it is enabled."""
        t, found = I32, []
        for x in operands:
            if isinstance(x, str) and x in TYPES:
                t = TYPES[x]
            else:
                own = type_of(self.machine.image.scalars[x]) if isinstance(x, str) else t
                found.append(self.seen(x, own.strong))
        on = self.seen(inst.guard, BOOL) if inst.guard else self.constant(BOOL, True)
        found.append(~on if inst.guard and inst.negated else on)
        return [x.splat(max(map(len, found))) for x in found]

    def on_lanes(self, inst: Inst) -> None:
        self.lanes = cast(int, inst.args[0])

    def on_index(self, inst: Inst) -> None:
        result, _, *operands = inst.args
        i, n, on = self.values(inst, operands[:1] + self.first(operands[1:], 2))
        self.require((i.to(I64) < n.to(I64)) & (i.to(I64) >= -n.to(I64)) | ~on)
        x = (i < 0).pick(i + n.to(i.type), i)
        if self.machine.shape(result).lanes > 1:
            x = x.splat(self.lanes).repeat(8 * BYTES // x.type.bits // self.lanes)
        self.changed[cast(Register, result)] = x

    def first(self, operands: Sequence[Operand], count: int) -> list[Operand]:
        """So many of a directive's values, with the types among them."""
        places = [n for n, x in enumerate(operands) if not (isinstance(x, str) and x in TYPES)]
        return list(operands[: places[count - 1] + 1])

    def on_check(self, inst: Inst) -> None:
        ok, on = self.values(inst, self.first(inst.args[1:], 1))
        self.require((ok if ok.type.is_bool else ok != 0) | ~on)

    def on_fits(self, inst: Inst) -> Exit | None:
        name, to, *operands = inst.args
        (*values, on), (low, high) = self.values(inst, operands), TYPES[str(to)].limits
        if name in ("power", "shl") or high >> 32 or any(x.type.bits > 32 for x in values):
            return self.pause(inst)
        wide = [x.to(I64) for x in values]  # a float saturates
        if name == "floordiv":
            wide[1] = (wide[1] == 0).pick(1, wide[1])
        true = wide[0] if name == "convert" else on.emit(directives.KINDS[str(name)], *wide)
        self.require((true >= low) & (true <= high) | ~on)
        return None

    def on_enter(self, inst: Inst) -> None:
        self.keep(("bounded", inst.args[0]), self.constant(I64, 0))

    def on_trip(self, inst: Inst) -> None:
        key, (on,) = ("bounded", inst.args[0]), self.values(inst, ())
        self.keep(key, trips := self.variable(key, I64) + 1)
        self.require(~on | (trips <= cast(int, inst.args[1])))

    # Memory. No access leaves its array, even in a run that is about to be abandoned.

    def visit(self, op: Op) -> Values:
        if op.kind is flush and not op.attrs and self[op.args[0]].kind is flush:
            return self.new(op.args)
        if op.kind is ops.permute or (op.kind is ops.shuffle and op.result.type.lanes > 64):
            args = wrapped(self.b, self.new(op.args))
            if not op.result.type.is_bool and not isinstance(args[0].value, Const):
                if op.kind is ops.permute:
                    return [self.picked(args[:1], args[1].to(I32) & len(args[0]) - 1)]
                return [
                    self.picked(
                        args, self.constant(I32.vector(op.result.type.lanes), op[ops.PATTERN])
                    )
                ]
        if not (op.args and (port := self.ports.get(self[op.args[0]]))):
            return super().visit(op)
        method = getattr(self, f"port_{op.kind.name}")
        return unwrapped(method(port, *wrapped(self.b, self.new(op.args)), **op.attrs))

    def picked(self, sources: Sequence[Lanes], numbers: Lanes) -> Value:
        """Lanes by number, in a loop. LLVM takes seconds over one wide shuffle."""
        t, emit = sources[0].type.element, numbers.emit
        held, places, found = (
            Lanes(self.b, self.block.memory(f"{name} {element}", element, 2 * BYTES))
            for name, element in (("source", t), ("numbers", I32), ("picked", t))
        )
        for n, x in enumerate(sources):
            emit(ops.store, held, n * len(sources[0]), x)
        emit(ops.store, places, 0, numbers)

        def pick(k: Value) -> None:
            emit(ops.store, found, k, emit(ops.load, held, emit(ops.load, places, k)))

        self.b.each(const(I32, len(numbers)), pick)
        return self.b(ops.load, found.value, 0, lanes=len(numbers))

    def cell(self, port: Port, offset: Lanes, align: int = 0) -> Lanes:
        first = offset.to(I64) + port.origin
        if align:
            self.require((first * port.cells.itemsize + port.address) & align - 1 == 0)
        return first

    def inside(self, port: Port, cells: Lanes, count: int = 1) -> Lanes:
        return (cells >= 0) & (cells <= len(port.cells) - count)

    def staging(self, x: Type) -> Lanes:
        """Memory through which a vector goes lane by lane, where it meets an end of its array."""
        return Lanes(self.b, self.block.memory(f"edge {x}", x.element, x.lanes))

    def each_inside(
        self, port: Port, first: Lanes, lanes: int, act: Callable[[Lanes], object]
    ) -> None:
        low, high = (-first).clamped(0, lanes), (len(port.cells) - first).clamped(0, lanes)

        def trip(number: Value) -> None:
            act(low + Lanes(self.b, number))

        self.b.each((high - low).value, trip)

    def port_read(
        self, port: Port, buffer: Lanes, offset: Lanes, _: Lanes, lanes: int, align: int
    ) -> Lanes:
        first, t = self.cell(port, offset, align), buffer.type.element.vector(lanes)
        if align:
            self.require(self.inside(port, first))

        def at_the_edge() -> Lanes:
            x, emit = self.staging(t), buffer.emit
            emit(ops.store, x, 0, const(t, 0))
            self.each_inside(
                port,
                first,
                lanes,
                lambda k: emit(ops.store, x, k, emit(ops.load, buffer, first + k)),
            )
            return cast(Lanes, emit(ops.load, x, 0, lanes=lanes))

        whole = partial(buffer.emit, ops.load, buffer, first, lanes=lanes)
        return cast(Lanes, self.inside(port, first, lanes).branch(whole, at_the_edge, cold=True))

    def port_write(
        self, port: Port, buffer: Lanes, offset: Lanes, _: Lanes, x: Lanes, *on: Lanes, align: int
    ) -> None:
        first, emit = self.cell(port, offset, align), x.emit

        def merged(memory: Lanes, start: Lanes) -> Lanes:
            old = emit(ops.load, memory, start, lanes=len(x)) if on else x
            emit(ops.store, memory, start, on[0].pick(x, old) if on else x)
            return self.constant(BOOL, True)

        def at_the_edge() -> Lanes:
            near, lane = self.staging(x.type), self.constant(I32.vector(len(x)), _numbers(len(x)))
            if on:
                self.each_inside(
                    port,
                    first,
                    len(x),
                    lambda k: emit(ops.store, near, k, emit(ops.load, buffer, first + k)),
                )
            merged(near, first.like(0))
            self.each_inside(
                port,
                first,
                len(x),
                lambda k: emit(ops.store, buffer, first + k, emit(ops.load, near, k)),
            )
            if not align:
                return self.constant(BOOL, True)
            inside = self.inside(port, lane + first.clamped(-len(x), len(port.cells)).to(I32))
            return ~Lanes(self.b, self.b.any_lane((self.active(len(x), on) & ~inside).value))

        def written() -> Lanes:
            whole = self.inside(port, first, len(x))
            return cast(Lanes, whole.branch(lambda: merged(buffer, first), at_the_edge, cold=True))

        always = self.guard.value is TRUE
        self.require(
            written() if always else self.guard.branch(written, lambda: self.guard.like(True))
        )

    def active(self, lanes: int, on: Sequence[Lanes]) -> Lanes:
        return on[0] & self.guard if on else self.guard.splat(lanes)


def _numbers(lanes: int) -> np.ndarray | int:
    return np.arange(lanes) if lanes > 1 else 0
