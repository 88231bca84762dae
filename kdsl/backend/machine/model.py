"""What makes a machine model a target: it compiles to a listing, and runs that listing's text."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from kdsl.backend.machine import arguments, listing, reader
from kdsl.backend.machine.code import Inst
from kdsl.backend.machine.executor import Executor
from kdsl.backend.machine.header import Header
from kdsl.backend.machine.listing import Listing
from kdsl.backend.machine.locals import narrow_locals
from kdsl.backend.machine.memory import Image, PlacedArray, Storage, place, require_room
from kdsl.backend.machine.native import Abandoned, NativeListing
from kdsl.backend.machine.nests import Watch
from kdsl.backend.machine.operands import Label
from kdsl.backend.machine.syntax import Dialect
from kdsl.backend.machine.translation import Translator, Untranslatable
from kdsl.backend.passes import MODEL_PASSES, Pass, optimise
from kdsl.backend.passes.analysis.divergence import dependents
from kdsl.backend.passes.analysis.launch import launch_ops
from kdsl.backend.passes.core.rewrite import written_buffers
from kdsl.backend.passes.index_space import WithIndexSpace
from kdsl.backend.target import Compiled, Execution, Loop, Options
from kdsl.ir import ops
from kdsl.ir.errors import CompileError, MachineError, Position
from kdsl.ir.interface import ArrayResult, Returned, raw_count
from kdsl.ir.nodes import Function
from kdsl.ir.progress import progress
from kdsl.ir.types import ArrayType, Type, type_of

MAX_INSTRUCTIONS = 200_000
# A listing is compiled to native code once its runs have had so many elements in all, or one has
# taken about as long as compiling would. KDSL_NATIVE=always or never decides it instead.
_PLAIN_ELEMENTS = 1 << 20
_PLAIN_CYCLES, _PLAIN_CYCLES_AN_INSTRUCTION = 20_000, 50
_LONG_LISTING, _PATIENCE = 2500, 8  # one of more instructions waits so many times as long


@dataclass(frozen=True)
class Model(WithIndexSpace):
    cycle_budget: int = field(default=10_000_000, kw_only=True)

    dialect: ClassVar[Dialect]
    storage: ClassVar[Storage] = Storage()
    spare_bytes: ClassVar[int] = 0  # readable after the last array
    inputs: ClassVar[tuple[str, ...]] = ()  # keywords of `Program.run` that go to the executor

    def __post_init__(self) -> None:
        """Checks the parameters that are declared as `bool` or `int`, as types or as strings."""
        super().__post_init__()
        for parameter in fields(self):
            name, value = parameter.name, getattr(self, parameter.name)
            if isinstance(value, np.generic):
                object.__setattr__(self, name, value := value.item())
            if parameter.type in (bool, "bool") and type(value) is not bool:
                raise ValueError(f"{name} must be True or False, not {value!r}")
            if parameter.type in (int, "int") and (type(value) is not int or value < 1):
                raise ValueError(f"{name} must be a positive integer, not {value!r}")

    @abstractmethod
    def generate(self, function: Function, header: Header) -> Sequence[Inst | Label]:
        """Select, allocate and schedule. Local arrays, faults and the like go into `header`."""

    @abstractmethod
    def executor(self, listing: Listing, image: Image, **inputs: object) -> Executor: ...

    def translator(self, listing: Listing, image: Image) -> Translator[Any] | None:
        """What lets long runs go as native code, if the machine has one. See `translation.py`."""
        return None

    def passes(self) -> Sequence[Pass]:
        return MODEL_PASSES

    def optimise(
        self, function: Function, options: Options, leaves: Sequence[Any]
    ) -> tuple[Function, list[Loop]]:
        return optimise(function, self.capabilities, self.passes(), options, leaves)

    def lower(self, function: Function, header: Header, options: Options) -> Function:
        """Runs any passes that need to know which ops the host does at launch."""
        return function

    def place(self, header: Header) -> None:
        place(header.arrays.values(), self.storage)

    def program(self, listing: Listing) -> ModelProgram:
        return ModelProgram(self, listing)

    def instructions(self) -> Sequence[tuple[str, ...]]:
        """Each instruction's name, its timing in words, that timing's source, and what it does."""
        timed = (spec for spec in self.dialect.isa if not spec.is_directive)
        return [(i.name, str(i.timing), i.timing.source, i.doc.partition("\n")[0]) for i in timed]

    def compile(self, function: Function, options: Options, leaves: Sequence[Any]) -> Compiled:
        watch = Watch(options)
        try:
            return self._compile(function, watch.options, leaves)
        except (CompileError, MachineError) as error:
            if not watch.changed:
                raise
            refusal = error
        # A changed nest may need more room, or no longer stream or take the lanes.
        again = Watch(replace(options, as_written=True))
        try:
            return self._compile(function, again.options, leaves)
        except (CompileError, MachineError):
            if again.passes > watch.passes:  # it got past what stopped the first try
                raise
        raise refusal

    def _compile(self, function: Function, options: Options, leaves: Sequence[Any]) -> Compiled:
        header, stand_ins = self._bind(function, leaves)
        interface = function.interface
        function = narrow_locals(self.settle_index_space(function), self.capabilities, stand_ins)
        plain = replace(options, observer=None, as_written=True)
        as_written = partial(self.optimise, function, plain, stand_ins)
        function, loops = self.optimise(function, options, stand_ins)
        for symbol, param in zip(header.symbols, function.body.params, strict=True):
            if not param.type.is_buffer:
                header.scalars[symbol] = param
        header.launch = launch_ops(function)
        for result in (result for op in header.launch for result in op.results):
            header.scalars[header.fresh(f"{result.type}_{len(header.scalars)}")] = result

        generated = Listing(header)
        for node in self.generate(self.lower(function, header, options), header):
            generated.append(node)
        if len(generated.code) > MAX_INSTRUCTIONS:
            message = f"the listing would have more than {MAX_INSTRUCTIONS:,} instructions"
            raise CompileError(message, function.interface.at, "unroll less, or split the kernel")
        self.place(header)
        require_room(header.arrays.values(), self.storage, self.name)

        program = self.assemble(listing.write(generated, self, self.dialect, self.storage))
        program.function, program.loops, program.as_written = function, loops, as_written
        program.parsed.origins = {
            read.row: written.at
            for read, written in zip(program.parsed.code, generated.code, strict=True)
            if not read.joined and read.at.line == written.at.outermost.line
        }
        program.stored = _stored_to(function, header.symbols)
        # Text cannot hold a user's exception classes, nor every compile-time result.
        program.interface, program.parsed.header.faults = interface, header.faults
        return program

    def _bind(self, function: Function, leaves: Sequence[Any]) -> tuple[Header, list[Any]]:
        """A header with the array arguments, and leaves that lie as they will in the model."""
        header, given = Header(function.interface, self.dialect.isa.registers), {}
        for parameter, leaf in zip(function.interface.parameters, leaves, strict=True):
            header.symbols.append(symbol := header.fresh(parameter.name))
            if isinstance(parameter.type, ArrayType):
                given[symbol] = leaf
        arrays = arguments.arrange(given, self.storage, _reshaped(function, header.symbols))
        header.arrays = {array.symbol: array for array in arrays}
        for symbol, parameter in zip(header.symbols, function.interface.parameters, strict=True):
            if parameter.role == "global":  # whoever assembles the listing cannot pass it
                array = header.arrays[symbol]
                array.data = given[symbol].astype(array.element.dtype, "C")
        staged = arguments.stand_ins(arrays)
        return header, [staged.get(s, x) for s, x in zip(header.symbols, leaves, strict=True)]

    def assemble(self, text: str) -> ModelProgram:
        return self.program(reader.read(text, self, self.dialect, self.storage))


def _reshaped(function: Function, symbols: Sequence[str]) -> list[str]:
    """The arguments whose strides decide if a store reaches a view of them, as after `reshape`."""
    code, params = list(function.body.walk()), function.body.params
    written = {x for op in code for x in written_buffers(op)}
    strides = [op.result for op in code if op.kind is ops.stride]
    decided = dependents(function.body, strides) if strides else set()
    viewed = {
        chosen
        for op in code
        if op.kind is ops.if_ and op.args[0] in decided
        for result, *choices in zip(op.results, *(arm.results for arm in op.regions), strict=True)
        if not written.isdisjoint((result, *choices))
        for chosen in choices
    }
    return [symbol for symbol, param in zip(symbols, params, strict=True) if param in viewed]


def _stored_to(function: Function, symbols: Sequence[str]) -> list[str]:
    buffers = {x for op in function.body.walk() for x in written_buffers(op)}
    params = function.body.params
    chosen_later = any(x.kind is not ops.alloc for x in buffers.difference(params))
    return [s for s, x in zip(symbols, params, strict=True) if chosen_later or x in buffers]


class ModelProgram(Compiled):
    target: Model
    stored: Sequence[str] = ()  # the arguments that a compiled kernel may store to
    # Makes a compiled kernel's `function` and `loops` again, without the nest passes.
    as_written: Callable[[], tuple[Function, list[Loop]]]

    def __init__(self, target: Model, parsed: Listing) -> None:
        self.target, self.parsed, self.interface = target, parsed, parsed.header.interface
        self.elements = 0  # in the arrays of all its runs
        self.translated: NativeListing[Any] | None = None
        self.untranslated: str | None = None  # why it cannot be, once that has been tried
        # Machines that `stream` has finished with, and their arrays. Each thread takes its own.
        self._idle: list[tuple[Callable[[], bool] | None, list[np.ndarray]]] = []

    @property
    def listing(self) -> str:
        return "\n".join(self.parsed.rows)

    @property
    def origins(self) -> Mapping[int, Position]:
        return {inst.row: inst.at for inst in self.parsed.code} | self.parsed.origins

    def execute(self, leaves: Sequence[Any], **inputs: object) -> Execution:
        """A run that raises leaves the caller's arrays as they were."""
        target, header = self.target, self.parsed.header
        for keyword in inputs.keys() - set(target.inputs):
            own = "".join(f"; {target.name} also takes {name}=" for name in target.inputs)
            raise TypeError(f"the listing has no parameter {keyword!r}{own}")
        given = arguments.check(header, leaves, target.storage)
        machine = self._run(lambda: self._machine(leaves, given, inputs), bool(inputs))
        image = machine.image
        execution = machine.execution()
        found = [machine.results.get(number) for number in range(len(machine.results))]
        shares = [] if self.interface.elementwise else self.interface.deal(found)
        counted = len(found) == sum(raw_count(returned) for returned, _ in shares)
        if not counted or not all(_supplies(*share) for share in shares):
            raise MachineError(
                "the listing's `.result` directives do not match its `.returns`, "
                "or describe elements outside an array"
            )
        arguments.copy_out(given, image, self.stored)
        execution.results = [
            arguments.returned(x, given, image) if isinstance(x, PlacedArray) else x for x in found
        ]
        return execution

    def _machine(
        self,
        leaves: Sequence[object],
        given: Mapping[str, np.ndarray],
        inputs: Mapping[str, object],
    ) -> Executor:
        target, header = self.target, self.parsed.header
        image = Image(header.arrays, target.storage, target.spare_bytes)
        image.scalars = header.launched(leaves)
        arguments.copy_in(given, image)
        return target.executor(self.parsed, image, **inputs)

    def _run(self, fresh: Callable[[], Executor], only_plain: bool) -> Executor:
        """Run on a machine from `fresh`, by the quicker way. A way that gives up starts again."""
        machine, choice = fresh(), os.environ.get("KDSL_NATIVE", "")
        self.elements += sum(array.size for array in self.parsed.header.arrays.values())
        only_plain |= choice == "never" or type(self.target).translator is Model.translator
        title = f"running {self.interface.name} on {self.target.name}"
        with np.errstate(all="ignore"), progress(title, detail=lambda: f"{machine.now:,} cycles"):
            tried = self.translated or self.untranslated
            patience = _PATIENCE if len(self.parsed.code) > _LONG_LISTING else 1
            well_used = self.elements >= _PLAIN_ELEMENTS * patience
            if not (only_plain or tried or choice == "always" or well_used):
                if self._finishes_soon(machine, patience):
                    return machine
                machine = fresh()
            if not only_plain and (native := self.native_listing(machine)):
                try:
                    native.run(machine)
                    return machine
                except Abandoned:
                    machine = fresh()
            machine.run()
        if self.untranslated and not only_plain:
            machine.notes.append(f"The listing could not run as native code: {self.untranslated}.")
        return machine

    def _finishes_soon(self, machine: Executor, patience: int) -> bool:
        allowance = _PLAIN_CYCLES + patience * _PLAIN_CYCLES_AN_INSTRUCTION * len(self.parsed.code)
        machine.cycle_budget = min(self.target.cycle_budget, allowance)
        try:
            machine.run()
        except MachineError:
            if machine.exhausted and allowance < self.target.cycle_budget:
                return False
            raise
        return True

    def native_listing(self, machine: Executor) -> NativeListing[Any] | None:
        """Compiles it, the first time."""
        if not (self.translated or self.untranslated):
            try:
                translator = self.target.translator(self.parsed, machine.image)
                self.translated = NativeListing(translator) if translator else None
            except Untranslatable as reason:
                self.untranslated = str(reason)
        return self.translated

    def stream(self, arrays: Sequence[np.ndarray]) -> None:
        """Run for the bits alone, on flat arrays of any one length, a listing's length at a time.

        There is one for each of the listing's array parameters, which are as long as each other.
        The last is written back. Any other parameter takes its default.
        """
        header = self.parsed.header
        pairs = zip(header.symbols, self.interface.parameters, strict=True)
        own = {symbol: parameter for symbol, parameter in pairs if parameter.role != "global"}
        placed = [header.arrays[symbol] for symbol in own if symbol in header.arrays]
        size, total = placed[0].size, len(arrays[0])
        given = {array.symbol: np.zeros(array.shape, array.element.dtype) for array in placed}
        leaves = [given.get(symbol, parameter.default) for symbol, parameter in own.items()]
        staged = [x.reshape(-1) for x in given.values()]
        try:
            quickly, held = self._idle.pop()
        except IndexError:
            quickly, held = None, []
        for start in range(0, total, size):
            pieces = [x[start : start + size] for x in arrays]
            count = len(pieces[0])
            # Only a timed run finds hazards, so there has been one by the time that this holds.
            if not quickly and self.translated and self.translated.has_run:
                machine = self._machine(leaves, given, {})
                quickly = self.translated.untimed(machine)
                held = [machine.image.cells(symbol) for symbol in given]
            if quickly and count == size:
                for cells, piece in zip(held, pieces, strict=True):
                    cells[...] = piece
                if quickly():
                    pieces[-1][...] = held[-1]
                    continue
            for cells, piece in zip(staged, pieces, strict=True):
                cells[...] = np.resize(piece, size)
            self.elements += _PLAIN_ELEMENTS * (total > 256 * size)  # each run has its overhead
            self.execute(leaves)
            pieces[-1][...] = staged[-1][:count]
        self._idle.append((quickly, held))


def _supplies(returned: Returned, results: Sequence[object]) -> bool:
    """Whether these raw results make up one returned thing."""
    if isinstance(returned, Type):
        (x,) = results
        return isinstance(x, np.generic) and (returned.is_float or not type_of(x).is_float)
    if not isinstance(returned, ArrayResult):
        return True
    array, numbers = results[0], [int(x) for x in results[1:] if isinstance(x, np.integer)]
    if not isinstance(array, PlacedArray) or len(numbers) < len(results) - 1:
        return False
    (offset, *rest), ndim = numbers, returned.ndim
    view = replace(array, shape=tuple(rest[:ndim]), strides=tuple(rest[ndim:]))
    (low, high), (least, greatest) = view.reach, array.reach
    inside = not view.size or least <= offset + low <= offset + high <= greatest
    return inside and all(n >= 0 for n in view.shape)
