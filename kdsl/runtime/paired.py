"""An interpreter that follows each float twice: as a machine rounds it, and as a real number."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import reduce
from itertools import count
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from kdsl.backend.passes.expand import expansion_of
from kdsl.backend.target import Capabilities
from kdsl.backend.targets.reference import INTERPRETER
from kdsl.ir import ops
from kdsl.ir.builder import Builder
from kdsl.ir.errors import CompileError
from kdsl.ir.interpret import Interpreter
from kdsl.ir.memory import Memory
from kdsl.ir.nodes import Const, Function, Op, Region, Value
from kdsl.ir.opkind import Effect
from kdsl.ir.types import FloatFormat, Type
from kdsl.library.lanes import flusher
from kdsl.runtime import reals
from kdsl.runtime.reals import Real
from kdsl.runtime.specialise import compiling

# These move lanes without looking at them, so their NumPy meaning moves real numbers as well.
_MOVES = (ops.select, ops.splat, ops.extract, ops.shuffle, ops.permute)
_OF_OBJECTS = SimpleNamespace(dtype=object)
_READS_BITS = (ops.bitcast, ops.reinterpret)
_GOLDEN = 0.618


class Inexact(NamedTuple):
    """A value that is not its real counterpart. Every other value stands for itself."""

    rounded: Any
    exact: Any  # a Real; for a vector, an array of them, with None in the lanes that are exact


class _Event(NamedTuple):
    kind: str
    result: float
    lane: int
    lanes: int

    def shows_in(self, vector: np.ndarray) -> bool:
        candidates = vector[self.lane : self.lane + 1] if len(vector) == self.lanes else vector
        return any(repr(float(x)) == repr(self.result) for x in candidates)


class OutOfSteps(Exception):
    pass


class Faulted(Exception):
    """The kernel raised in its replay, though not in its run."""


class _Rounder(Interpreter):
    """Computes as a machine does, and counts the work."""

    def __init__(self) -> None:
        super().__init__()
        self.steps = 0
        self.flushes = INTERPRETER.flushes

    def evaluate(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        if op.kind.effect is Effect.FAULTS:
            try:
                return super().evaluate(op, operands)
            except Exception as fault:
                raise Faulted(fault) from None
        if not self.flushes(op):
            return super().evaluate(op, operands)
        results = super().evaluate(op, list(map(_flushed, op.args, operands)))
        return list(map(_flushed, op.results, results))

    def run(self, region: Region, arguments: Sequence[Any] = ()) -> list[Any]:
        self.steps += len(region.ops)
        return super().run(region, arguments)


class PairedInterpreter(Interpreter):
    """The rounded value decides branches, indices and conversions to integers."""

    def __init__(self, function: Function, machine: Capabilities, steps: float) -> None:
        super().__init__()
        self.function, self.machine, self.limit = function, machine, steps
        loops = (op for op in function.body.ops if op.kind is ops.for_ and not op.results)
        self.implicit_loop = next(loops, None) if function.interface.elementwise else None
        self.rounder = _Rounder()
        self.routines: dict[Op, Region | None] = {}
        self.definitions: dict[Op, Region] = {}
        self.spelt_out: set[Op] = set()  # the ops of those
        self.held: list[_Event] | None = None  # events inside an intrinsic
        self.stored: dict[int, Inexact] = {}  # by address, so that overlapping arguments agree
        self.written: defaultdict[Memory, set[int]] = defaultdict(set)
        self.events: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self.opaque: set[tuple[int, str]] = set()  # lines and ops through which no real passes

    def plain(self, value: Any) -> Any:
        return value.rounded if type(value) is Inexact else value

    def run(self, region: Region, arguments: Sequence[Any] = ()) -> list[Any]:
        if self.rounder.steps > self.limit:
            raise OutOfSteps
        self.rounder.steps += len(region.ops) + 1
        return super().run(region, arguments)

    def control(self, op: Op, operands: list[Any]) -> list[Any]:
        """An elementwise loop hops about, so that a replay which stops early is a fair sample."""
        if op is not self.implicit_loop:
            return super().control(op, operands)
        trips = int(operands[0])
        hop = next(n for n in count(int(trips * _GOLDEN)) if math.gcd(n, trips) == 1)
        for trip in range(trips):
            self.run(op.regions[0], [np.int64(trip * hop % trips)])
        return []

    def evaluate(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        if op.kind.define and not op.kind.evaluate and not op.kind.exact:
            return self._intrinsic(op, operands)
        rounded = [x.rounded if type(x) is Inexact else x for x in operands]
        if op not in self.routines:
            self.routines[op] = self._routine(op)
        routine = self.routines[op]
        self.rounder.flushes = (INTERPRETER if op in self.spelt_out else self.machine).flushes
        results = (
            self.rounder.run(routine, rounded) if routine else self.rounder.evaluate(op, rounded)
        )
        if op.kind is ops.store or op.kind is ops.compress_store:
            self._store(op, *operands)
        elif op.results and _is_float(op.results[0].type):
            return [self._paired(op, operands, results[0]), *results[1:]]
        elif Inexact in map(type, operands) or self.rounder.flushes(op):
            self._decided(op, operands, results[0] if results else None)
        return results

    def _intrinsic(self, op: Op, operands: list[Any]) -> list[Any]:
        """It computes even the lanes that its mask drops, so only events that show are counted."""
        outer, self.held = self.held, []
        results = self.run(self._definition(op), operands)
        held, self.held = self.held, outer
        if held:
            pairs = zip(op.results, results, strict=True)
            floats = [np.ravel(self.plain(x)) for result, x in pairs if _is_float(result.type)]
            for event in held:
                if not floats or any(map(event.shows_in, floats)):
                    self._count(op, event)
        return results

    def _count(self, op: Op, event: _Event) -> None:
        if self.held is None:
            self.events[op.at.outermost.line][event.kind] += 1
        else:
            self.held.append(event)

    def _definition(self, intrinsic: Op) -> Region:
        """An intrinsic's meaning in plain ops, which already spell out its machine's arithmetic."""
        if intrinsic not in self.definitions:
            assert intrinsic.kind.define
            b = Builder(intrinsic.at)
            with b.region(*(x.type for x in intrinsic.args)) as region:
                pairs = zip(intrinsic.args, region.params, strict=True)
                args = (x if isinstance(x, Const) else param for x, param in pairs)
                region.results = tuple(intrinsic.kind.define(b, *args, **intrinsic.attrs))
            self.definitions[intrinsic] = region
            self.spelt_out.update(region.walk())
        return self.definitions[intrinsic]

    def _routine(self, op: Op) -> Region | None:
        """How the machine computes a float op that it lacks. Integers are the same everywhere."""
        types = [x.type for x in (*op.args, *op.results) if isinstance(x.type, Type)]
        is_arithmetic = op.kind.lanewise and op.kind not in _MOVES and any(map(_is_float, types))
        with compiling:
            if (
                is_arithmetic
                and op not in self.spelt_out
                and all(t.strong.element in self.machine.types for t in types)
            ):
                try:
                    return expansion_of(op, self.machine)
                except CompileError:
                    pass  # the machine never ran it: it was folded away, or worked out at launch
            return None if INTERPRETER.has(op) else expansion_of(op, INTERPRETER)

    def _paired(self, op: Op, operands: list[Any], result: Any) -> Any:
        kind, lanes = op.kind, op.results[0].type.lanes
        exact: Any = None
        if kind is ops.load:
            exact = self._load(op, result, *operands)
        elif kind in _MOVES and kind.evaluate:
            pairs = zip(op.args, operands, strict=True)
            moved = [_exact(x) if _is_float(arg.type) else x for arg, x in pairs]
            exact = kind.evaluate(_OF_OBJECTS, *moved, **op.attrs)
        elif kind is ops.reduce and (by := op.attrs["by"]).exact:
            values = [_real(x) for x in _lanes(operands[0])]
            exact = reduce(lambda x, y: by.exact(reals.mp, x, y), values)
        elif kind.exact and kind.lanewise and lanes == 1:
            exact = self._arithmetic(op, operands, result)
        elif kind.exact and kind.lanewise:
            self.rounder.steps += lanes
            rows = zip(zip(*map(_lanes, operands), strict=True), result, range(lanes), strict=True)
            exact = np.array([self._arithmetic(op, *row) for row in rows], object)
        elif kind not in (*_READS_BITS, ops.lookup) or Inexact in map(type, operands):
            self.opaque.add((op.at.outermost.line, kind.name))
        is_exact = (
            all(x is None for x in exact) if lanes > 1 and exact is not None else exact is None
        )
        return result if is_exact else Inexact(result, exact)

    def _arithmetic(
        self, op: Op, operands: Sequence[Any], result: Any, lane: int = 0
    ) -> Real | None:
        """One lane's real result, or None if the rounded one stands for it."""
        self.rounder.steps += 3  # real arithmetic is the slow part
        format, value = op.results[0].type.format, float(result)
        if not _normal(value, format) or any(map(_is_subnormal, op.args, operands)):
            if event := _event(op, [self.plain(x) for x in operands], value, format):
                self._count(op, _Event(event, value, lane, op.results[0].type.lanes))
        is_inexact = Inexact in map(type, operands)
        if op.kind is ops.convert and not is_inexact and self._is_given(op):
            return None
        exact = reals.evaluate(op.kind, [_real(x, op.kind) for x in operands])
        if exact is None:
            has_meaning = is_inexact and all(reals.mp.isfinite(_real(x)) for x in operands)
            return reals.mp.nan if has_meaning and math.isfinite(value) else None
        if op.attrs.get("saturate"):  # which is part of the formula
            exact = reals.mp.mpf(max(-format.largest, min(exact, format.largest)))
        return None if exact == reals.real(result) else exact

    def _is_given(self, conversion: Op) -> bool:
        """Whether it rounds a Python number to its partner's type, where the formula starts."""
        source = conversion.args[0]
        given = isinstance(source, Const) or source in self.function.body.params
        return source.type.weak and (source.type.is_float or given)

    def _decided(self, op: Op, operands: list[Any], result: Any) -> None:
        """An op has made something other than a float from an inexact one."""
        line = op.at.outermost.line
        if op.kind in _READS_BITS:
            self.opaque.add((line, op.kind.name))
        elif op.kind in ops.COMPARISONS and (compare := op.kind.exact):
            for *pair, answer in zip(*map(_lanes, [*operands, result]), strict=True):
                if compare(None, *map(_real, pair)) != answer:
                    self.events[line]["comparison"] += 1

    def _load(self, op: Op, result: Any, memory: Memory, offset: Any, mask: Any = True) -> Any:
        if not result.ndim:
            return self.exact_at(memory.address + int(offset) * memory.unit, result)
        exact = np.full(len(result), None)
        for lane, place in _places(op, offset, mask, len(exact)):
            exact[lane] = self.exact_at(memory.address + place * memory.unit, result[lane])
        return exact

    def exact_at(self, address: int, rounded: Any) -> Real | None:
        """The real value of what lies there, unless it was since changed through another type."""
        kept = self.stored.get(address)
        return kept.exact if kept and kept.rounded.tobytes() == rounded.tobytes() else None

    def _store(self, op: Op, memory: Memory, offset: Any, value: Any, mask: Any = True) -> None:
        lanes, written = _lanes(value), self.written[memory]
        for lane, place in _places(op, offset, mask, len(lanes)):
            written.add(place)
            address = memory.address + place * memory.unit
            if type(lanes[lane]) is Inexact:
                self.stored[address] = lanes[lane]
            else:
                self.stored.pop(address, None)


def _is_float(type: Any) -> bool:
    return isinstance(type, Type) and type.is_float


def _flushed(x: Value, value: Any) -> Any:
    return flusher(x.type.element)(value) if _is_float(x.type) else value


def _real(value: Any, kind: Any = None) -> Real:
    return value.exact if type(value) is Inexact else reals.real(value, kind)


def _exact(value: Any) -> Any:
    return value.exact if type(value) is Inexact else np.full(value.shape, None)[()]


def _lanes(value: Any) -> Sequence[Any]:
    if type(value) is not Inexact:
        return value if value.ndim else (value,)
    if not value.rounded.ndim:
        return (value,)
    return [x if exact is None else Inexact(x, exact) for x, exact in zip(*value, strict=True)]


def _places(op: Op, offset: Any, mask: Any, lanes: int) -> list[tuple[int, int]]:
    """The active lanes of a memory access, each with its offset."""
    if lanes == 1:
        return [(0, int(offset))] if mask else []
    active = np.flatnonzero(np.broadcast_to(mask, lanes)).tolist()
    if offset.ndim:
        return [(lane, int(offset[lane])) for lane in active]
    if op.kind is ops.compress_store:
        return [(lane, int(offset) + i) for i, lane in enumerate(active)]
    return [(lane, int(offset) + lane * op.attrs.get("stride", 1)) for lane in active]


def _normal(value: float, format: FloatFormat) -> bool:
    return 2.0**format.min_exponent < abs(value) < format.largest


def _is_subnormal(arg: Any, value: Any) -> bool:
    format, rounded = arg.type.format, value.rounded if type(value) is Inexact else value
    return bool(format) and 0 < abs(float(rounded)) < 2.0**format.min_exponent


def _event(op: Op, operands: list[Any], result: float, format: FloatFormat) -> str | None:
    """What befell one op at the edge of its format, judged from its own rounded operands."""
    given = [float(x) for x in operands]
    if not all(map(math.isfinite, given)):
        return "nan" if math.isnan(result) and not any(map(math.isnan, given)) else None
    true = reals.evaluate(op.kind, [reals.real(x, op.kind) for x in operands])
    if true is None or (reals.mp.isinf(true) and 0 in given):
        return "nan" if math.isnan(result) else "pole" if math.isinf(result) else None
    best = reals.nearest(true, format)
    if abs(best) > format.largest or math.isinf(result):
        return "overflow"
    if math.isnan(result):
        return "nan"
    if result != best and _was_flushed(op, operands, result, format):
        return "flush"
    return "underflow" if abs(true) < 2.0**format.min_exponent and true != result else None


def _was_flushed(op: Op, operands: list[Any], result: float, format: FloatFormat) -> bool:
    """Whether a zero in place of a subnormal result or operand explains a misrounded result."""
    if not result:
        return op.attrs.get("rounding", "nearest_even") == "nearest_even"
    flushed = list(map(_is_subnormal, op.args, operands))
    zeroed = [reals.real(x) * (not gone) for x, gone in zip(operands, flushed, strict=True)]
    without = reals.evaluate(op.kind, zeroed) if any(flushed) else None
    return without is not None and reals.nearest(without, format) == result
