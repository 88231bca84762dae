"""The `tpc` target: a model of one Gaudi tensor processor core."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from numbers import Integral

from kdsl.backend.machine.allocate import allocate
from kdsl.backend.machine.code import Inst, flatten
from kdsl.backend.machine.header import Header
from kdsl.backend.machine.lanes.capabilities import capabilities
from kdsl.backend.machine.lanes.isa import LaneDialect
from kdsl.backend.machine.lanes.passes import VECTOR_PASSES, scalar_passes
from kdsl.backend.machine.lanes.passes.rows import jam_rows
from kdsl.backend.machine.listing import Listing
from kdsl.backend.machine.memory import Image, Storage
from kdsl.backend.machine.model import Model
from kdsl.backend.machine.nests import WITHOUT_GATHERS, forward_in_scalar_loops, order_statements
from kdsl.backend.machine.operands import Label, Register
from kdsl.backend.passes import Pass
from kdsl.backend.passes.index_space import Pads, check_pad_names, checked_pads
from kdsl.backend.target import Alternative, Capabilities, Execution
from kdsl.backend.targets.tpc.execute import TpcExecutor
from kdsl.backend.targets.tpc.forms import ALWAYS, FAST
from kdsl.backend.targets.tpc.isa import ISA, SPILL_SLOTS, TAKEN_JUMP
from kdsl.backend.targets.tpc.lower import ARITHMETIC, TpcLowering
from kdsl.backend.targets.tpc.schedule import Scheduler
from kdsl.backend.targets.tpc.select import TpcSelector
from kdsl.backend.targets.tpc.translate import TpcTranslator
from kdsl.backend.targets.tpc.unwrap import unwrap_indices
from kdsl.ir import ops
from kdsl.ir.errors import Position
from kdsl.ir.nodes import Function
from kdsl.ir.types import BOOL, I32, U8

_LOCAL = {cls.file for cls in SPILL_SLOTS}
_UNROLLS = (1, 2, 4, 8, 16, 32)


@cache
def _capabilities(fast_math: bool) -> Capabilities:
    forms = (FAST, ALWAYS) if fast_math else (ALWAYS,)
    return capabilities("tpc", TpcLowering(), 40, lambda op: op.kind in ARITHMETIC, *forms)


def _move(to: Register, source: Register, at: Position) -> list[Inst]:
    copy = "copy" if ISA.shapes[to.file].lanes > 1 else "s.copy"
    name = "spill" if to.file in _LOCAL else "reload" if source.file in _LOCAL else copy
    return [Inst(ISA[name], [to, source], at)]


def _is_count(x: object, most: int = I32.limits[1]) -> bool:
    return isinstance(x, Integral) and not isinstance(x, bool) and 1 <= int(x) <= most


@dataclass(frozen=True)
class Tpc(Model):
    """docs/tpc.md describes the parameters."""

    pad: Pads = 0
    printf_words: int = 4096
    memory_interval: int = 4
    unroll: int | None = None
    fast_math: bool = False

    name = "tpc"
    dialect = LaneDialect(ISA, bundles=True)
    storage = Storage(widened={BOOL: U8})

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, most in (("printf_words", 1 << 28), ("memory_interval", 1 << 10)):
            if not _is_count(value := getattr(self, name), most=most):
                raise ValueError(f"{name} must be an integer from 1 to {most:,}, not {value!r}")
        if self.unroll is not None and not (_is_count(self.unroll) and self.unroll in _UNROLLS):
            raise ValueError(f"unroll must be None or one of {_UNROLLS}, not {self.unroll!r}")
        object.__setattr__(self, "pad", checked_pads(self.pad))

    @property
    def capabilities(self) -> Capabilities:
        return _capabilities(self.fast_math)

    def passes(self) -> Sequence[Pass]:
        scalar = scalar_passes(*WITHOUT_GATHERS, order_statements, forward_in_scalar_loops)
        return (*scalar, unwrap_indices, *VECTOR_PASSES, jam_rows)

    def generate(self, function: Function, header: Header) -> Sequence[Inst | Label]:
        check_pad_names(self.pad, function)
        selector = TpcSelector(function, header, self)
        nodes, scheduler = selector.run().nodes, Scheduler(header, self.memory_interval)
        scheduler.reorder(nodes)
        allocate(nodes, _move, rotate=True)
        return [*selector.preamble, *scheduler.words(flatten(nodes))]

    def executor(self, listing: Listing, image: Image, **inputs: object) -> TpcExecutor:
        return TpcExecutor(listing, image, self)

    def translator(self, listing: Listing, image: Image) -> TpcTranslator:
        return TpcTranslator(self.executor(listing, image))

    def instructions(self) -> Sequence[tuple[str, ...]]:
        jump = "(taken jump)", f"{TAKEN_JUMP} cycles", "assumed"
        memory = "(global memory)", f"one access every {self.memory_interval} cycles", "assumed"
        return [*super().instructions(), jump, memory]

    def alternatives(self, function: Function, execution: Execution) -> Iterator[Alternative]:
        loops = [op for op in function.body.walk() if op.kind is ops.for_]
        if self.unroll and loops:
            text = "leave out the target's `unroll`, so that more trips hide each other's latency"
            yield Alternative(loops[-1].at.outermost.line, text, replace(self, unroll=None))
        slow = next((op for op in function.body.walk() if op.kind in FAST.by_kind), None)
        if slow and not self.fast_math:
            text = 'use the cheap forms of division and maths: kdsl.target("tpc", fast_math=True)'
            yield Alternative(slow.at.outermost.line, text, replace(self, fast_math=True))
