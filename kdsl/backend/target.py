"""What the shared passes ask of a machine, and what the runtime asks of a target."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, ClassVar, NamedTuple

from kdsl.ir import ops
from kdsl.ir.errors import MachineError, Position
from kdsl.ir.interface import Interface
from kdsl.ir.nodes import Function, Op
from kdsl.ir.types import ELEMENTS, INT, Type, integer
from kdsl.ir.verify import Hints
from kdsl.library.registry import FormGroup


class Vectors(Enum):
    """How a machine runs a loop's trips side by side."""

    NONE = "one trip at a time"
    REGISTERS = "strips of vector ops, with masks as operands"
    DESCRIPTORS = "one vector op over the whole trip count"
    LANES = "the loop's scalar body in every lane, in lockstep"


@dataclass(frozen=True, eq=False)
class Capabilities:
    """A machine, as the shared passes see it. Make one once: expansions are remembered by it."""

    name: str  # for messages only
    types: frozenset[Type]  # the elements that it can hold, whether or not it can compute in them
    # Whether it has this op, at these types and lanes. Control ops are never asked about. A
    # lanewise op that it lacks is expanded; a loop that needs any other stays scalar.
    has: Callable[[Op], bool]
    vectors: Vectors = Vectors.NONE
    vector_bits: int = 0  # of a register
    vector_registers: int = 16
    # Whether a vector may span several registers, and code is cheap enough to keep several copies
    # of a loop behind guards. If not, a loop is one run of strips, each of one register.
    wide_vectors: bool = False
    # The sizes that weak integers may take; with none of 64 bits, they are checked by `fits`.
    # Weak floats are f64 where the machine holds that, and f32 elsewhere.
    integer_bits: tuple[int, ...] = (32, 64)
    # Whether shapes, strides and aliasing become constants.
    binds_shapes: bool = False
    # Whether code may branch on what its lanes hold. If not, a divergent `while` needs a bound.
    branches_on_lanes: bool = True
    # Whether a masked store costs about as much as a plain one.
    masks_stores: bool = True
    # Whether an `if` statement stays a branch in scalar code, as the source wrote it.
    keeps_branches: bool = False
    # Whether a failed check in a strip can fall back on scalar code. If not, `index` and `check`
    # take their masked vector form, and the machine never sees a `bail`.
    scalar_fallback: bool = True
    # Whether it has a stack for calls. If not, every function is inlined.
    has_calls: bool = False
    # Whether this op of its own reads and gives subnormals as zero.
    flushes: Callable[[Op], bool] = lambda op: False
    # Its own forms of the ops that it lacks. They are tried in order, before the portable ones.
    forms: tuple[FormGroup, ...] = ()
    # The attributes that its own passes add to the shared ops, for the verifier.
    hints: Hints = field(default_factory=dict)

    def holds(self, t: Type) -> bool:
        return t.is_bool or t.element.strong in self.types

    @property
    def type_names(self) -> str:
        return ", ".join(str(t) for t in ELEMENTS if t in self.types)

    @property
    def counter_type(self) -> Type:
        """The type of a loop counter that the passes make up."""
        return INT if 64 in self.integer_bits else integer(max(self.integer_bits))


def _has_meaning(op: Op) -> bool:
    return bool(op.kind.evaluate) or op.kind in (
        ops.index,
        ops.check,
        ops.fits,
        ops.printf,
        ops.call,
    )


INTERPRETER = Capabilities("reference", frozenset(ELEMENTS), _has_meaning, has_calls=True)


@dataclass(frozen=True)
class Options:
    """The decorator's options that the back end reads."""

    threads: int = 1
    require_vector: bool = False
    # Called with each pass's name and result.
    observer: Callable[[str, Function], None] | None = field(default=None, compare=False)
    as_written: bool = False  # a model's second try, in which no nest pass runs


@dataclass(frozen=True)
class Loop:
    """The verdict on one source loop."""

    line: int
    vectorised: bool = False
    lanes: int = 1
    threaded: bool = False
    reason: str = ""


@dataclass
class Cost:
    """What one instruction of a listing cost. Its stalls, by cause, are among its cycles."""

    cycles: int = 0
    stalls: Counter[str] = field(default_factory=Counter)

    def add(self, other: Cost) -> None:
        self.cycles += other.cycles
        self.stalls.update(other.stalls)


@dataclass
class Line(Cost):
    """What one source line cost."""

    # Its cycles by the expression that caused them, the costliest first. A listing's text has
    # lines but no expressions, so a run of an assembled one has no parts, and is still equal.
    parts: dict[str, int] = field(default_factory=dict, compare=False)


class Span(NamedTuple):
    """For the timeline: a unit busy with one instruction, or the machine waiting on its account."""

    unit: str  # or the cause of the stall
    start: int
    cycles: int
    listing_line: int
    source_line: int
    is_stall: bool = False


@dataclass
class Execution:
    results: Sequence[Any]  # raw, for `Interface.result`
    cycles: int = 0
    lines: dict[int, Line] = field(default_factory=dict)  # by line of the kernel's file
    printed: str = ""
    notes: list[str] = field(default_factory=list)  # what a reader of the figures should know
    timeline: list[Span] = field(default_factory=list)  # the first few issues of each instruction
    extras: dict[str, Any] = field(default_factory=dict)  # more attributes for the `Run`
    # By line of the listing; 0 has what belongs to no instruction.
    instructions: dict[int, Cost] = field(default_factory=dict)


class Compiled(ABC):
    """A target's code for one specialisation, or an assembled listing."""

    target: Target
    interface: Interface
    function: Function | None = None  # after the shared passes; None if assembled
    loops: Sequence[Loop] = ()

    @property
    @abstractmethod
    def listing(self) -> str: ...

    @property
    def origins(self) -> Mapping[int, Position]:
        """The place in the source that each line of the listing came from, where that is known."""
        return {}

    @abstractmethod
    def execute(self, leaves: Sequence[Any], **inputs: object) -> Execution:
        """Run on one array or number for each of the interface's parameters, writing in place.

        `inputs` are keywords of `Program.run` that name no parameter, such as `registers=`.
        """

    @property
    def native(self) -> Callable[..., object] | None:
        """The code as a built-in function of the leaves, if it runs on this machine."""
        return None

    def function_pointer(self) -> Callable[..., object]:
        """The code as a ctypes function."""
        raise MachineError(f"code for {self.target.name} has no C function; compile it for cpu")

    def export(self, path: os.PathLike[str] | str, **options: object) -> None:
        raise MachineError(
            f"the {self.target.name} target has no toolchain to export to; save `.listing` instead"
        )

    @property
    def extras(self) -> dict[str, Any]:
        """More attributes for the `Program`, such as `words`."""
        return {}


@dataclass(frozen=True)
class Alternative:
    """Another way to compile a kernel. It becomes advice if running it saves cycles."""

    line: int
    text: str  # what to change; the runtime adds the saving, and whether the bits change
    target: Target | None = None
    function: Function | None = None


# Makes vector IR a native function of its arrays; None if there is no back end for this computer.
# The models run long listings with it. No target may import another, so `targets` sets it.
compile_for_host: Callable[[Function], Callable[..., object] | None]

# Every subclass of `Target` that gives itself a name. A later one replaces an earlier.
DEFINED_TARGETS: dict[str, type[Target]] = {}


@dataclass(frozen=True)
class Target(ABC):
    """A machine. The fields of a subclass are its parameters."""

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            DEFINED_TARGETS[cls.name] = cls

    @property
    @abstractmethod
    def capabilities(self) -> Capabilities: ...

    @abstractmethod
    def passes(self) -> Sequence[Callable[..., Function]]:
        """What `compile` runs on the traced function, in order. Each is a `passes.Pass`."""

    @abstractmethod
    def compile(self, function: Function, options: Options, leaves: Sequence[Any]) -> Compiled:
        """`leaves` are sample arguments, which matter only if the target binds shapes."""

    def assemble(self, text: str) -> Compiled:
        raise ValueError(f"the {self.name} target has no assembler; only the models have")

    def alternatives(self, function: Function, execution: Execution) -> Iterator[Alternative]:
        """What might make this run of the traced `function` quicker."""
        return iter(())
