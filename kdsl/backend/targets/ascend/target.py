"""The `ascend` target: a model of the Ascend 950's vector core."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from kdsl.backend.machine.allocate import allocate
from kdsl.backend.machine.code import Inst, flatten
from kdsl.backend.machine.header import Header
from kdsl.backend.machine.lanes.capabilities import capabilities
from kdsl.backend.machine.lanes.isa import LaneDialect
from kdsl.backend.machine.lanes.passes import VECTOR_PASSES, scalar_passes
from kdsl.backend.machine.listing import Listing
from kdsl.backend.machine.memory import Image, PlacedArray, Storage, place
from kdsl.backend.machine.model import Model, ModelProgram
from kdsl.backend.machine.nests import forward_down_columns, order_statements
from kdsl.backend.machine.operands import Address, Label, Register
from kdsl.backend.passes import Pass
from kdsl.backend.target import Alternative, Capabilities, Execution, Loop
from kdsl.backend.targets.ascend.execute import AscendExecutor
from kdsl.backend.targets.ascend.forms import EXACT_DIVISION, FAST
from kdsl.backend.targets.ascend.intrinsics.memory import BLOCK
from kdsl.backend.targets.ascend.intrinsics.registers import PRECISION
from kdsl.backend.targets.ascend.isa import (
    BUFFER_BYTES,
    ISA,
    MASK_SLOTS,
    RULES,
    SCALARS,
    VECTOR_SLOTS,
)
from kdsl.backend.targets.ascend.latency import (
    interleave_trips,
    jam_rows_that_fit,
    split_reductions,
)
from kdsl.backend.targets.ascend.lower import AscendLowering
from kdsl.backend.targets.ascend.select import AscendSelector
from kdsl.backend.targets.ascend.streaming import stream_through_buffer
from kdsl.backend.targets.ascend.translate import AscendTranslator
from kdsl.ir import maths, ops
from kdsl.ir.errors import CompileError, MachineError, Position
from kdsl.ir.lazy import load
from kdsl.ir.nodes import Function, Op
from kdsl.ir.types import BOOL, F16, U8

_LARGE = 1024  # elements


@cache
def _capabilities(fast_math: bool) -> Capabilities:
    flushing = (ops.div, *[maths.sqrt, maths.exp, maths.log] * fast_math)
    lowering, forms = AscendLowering(fast_math), [FAST, EXACT_DIVISION] * fast_math

    def flushes(op: Op) -> bool:
        return op.kind in flushing and (fast_math or op.result.type.element is not F16)

    return capabilities("ascend", lowering, 32, flushes, *forms)


def _move(to: Register, source: Register, at: Position) -> list[Inst]:
    slots = VECTOR_SLOTS.file, MASK_SLOTS.file
    name = "spill" if to.file in slots else "reload" if source.file in slots else "mov"
    return [Inst(ISA["s.copy" if to.file == SCALARS.file else name], [to, source], at)]


def _leave_outside(header: Header, code: Sequence[Inst]) -> None:
    """An array lies in global memory if it is streamed under any name, or idle and in the way."""
    crowded = sum(x.size * x.element.dtype.itemsize for x in header.arrays.values()) > BUFFER_BYTES
    named = {x.symbol for inst in code for x in inst.args if isinstance(x, Address)}
    groups: defaultdict[str, list[PlacedArray]] = defaultdict(list)
    for array in header.arrays.values():
        groups[array.shares or array.symbol].append(array)
    for group in groups.values():
        idle = crowded and all(x.symbol not in named and x.size > _LARGE for x in group)
        if idle or any(x.external for x in group):
            for array in group:
                array.external = True


class AscendProgram(ModelProgram):
    target: Ascend

    def export(self, path: os.PathLike[str] | str, **options: object) -> None:
        """Write a Python module that holds the kernel as a TileLang `prim_func`."""
        if options:
            raise TypeError(f"the ascend target's export takes no {', '.join(options)}")
        if not self.function:
            raise MachineError("an assembled listing cannot be exported; export its kernel")
        try:
            text = self._tilelang(self.function, self.loops)
        except CompileError as error:  # TileLang may lack only what a changed nest needs
            try:
                text = self._tilelang(*self.as_written())
            except MachineError:
                raise error from None
            except CompileError as other:  # the try that got further names the real obstacle
                raise max(error, other, key=lambda x: x.at.outermost.line) from None
        Path(path).write_text(text, "utf-8")

    def _tilelang(self, function: Function, loops: Sequence[Loop]) -> str:
        module = load("kdsl.backend.targets.ascend.export.module")
        text: str = module.module_text(function, self.parsed.header, self.target.fast_math, loops)
        return text


@dataclass(frozen=True)
class Ascend(Model):
    """With `fast_math`, division and the maths functions use the bare instructions."""

    fast_math: bool = False

    name = "ascend"
    dialect = LaneDialect(ISA)
    storage = Storage(BUFFER_BYTES, BLOCK, widened={BOOL: U8}, has_external=True)

    @property
    def capabilities(self) -> Capabilities:
        return _capabilities(self.fast_math)

    def passes(self) -> Sequence[Pass]:
        return (
            *scalar_passes(order_statements, forward_down_columns),
            stream_through_buffer,
            split_reductions,
            *VECTOR_PASSES,
            jam_rows_that_fit,
            interleave_trips,
        )

    def generate(self, function: Function, header: Header) -> Sequence[Inst | Label]:
        arguments = [replace(array) for array in header.arrays.values()]
        place(arguments, self.storage)
        bases = {array.symbol: array.address or 0 for array in arguments}
        nodes = AscendSelector(function, header, AscendLowering(self.fast_math), bases).run().nodes
        allocate(nodes, _move)
        code = flatten(nodes)
        _leave_outside(header, [x for x in code if isinstance(x, Inst)])
        return code

    def program(self, listing: Listing) -> AscendProgram:
        return AscendProgram(self, listing)

    def executor(self, listing: Listing, image: Image, **inputs: object) -> AscendExecutor:
        return AscendExecutor(listing, image, self.cycle_budget)

    def translator(self, listing: Listing, image: Image) -> AscendTranslator:
        return AscendTranslator(listing, image)

    def instructions(self) -> Sequence[tuple[str, ...]]:
        return [*super().instructions(), *RULES]

    def alternatives(self, function: Function, execution: Execution) -> Iterator[Alternative]:
        for op in function.body.walk():
            slow = op.kind in (ops.div, maths.sqrt, maths.exp, maths.log, *FAST.by_kind)
            if not self.fast_math and (slow or op[PRECISION] == "default"):
                text = 'use the bare instructions: kdsl.target("ascend", fast_math=True)'
                yield Alternative(op.at.outermost.line, text, replace(self, fast_math=True))
                return
