"""What each source loop did in a run: its trips, how many ran in vectors, and its cycles.

Two counting builds run on the copy of the inputs. One is of the traced function, and counts the
source's trips. On `cpu` the other is of the final IR, and counts and times each copy of each loop.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from kdsl.backend.passes.core.emit import Emitter, Values
from kdsl.backend.passes.core.rewrite import Rewriter, inside
from kdsl.backend.passes.vector.plan import FIRST_TRIPS
from kdsl.backend.target import Loop, Target
from kdsl.backend.targets.cpu.copies import LoopCopy, begins_a_search, loop_copies
from kdsl.backend.targets.reference import Reference
from kdsl.ir import ops
from kdsl.ir.errors import CompileError, Fault, Position
from kdsl.ir.nodes import FALSE, Function, Op, Region, Value, const
from kdsl.ir.progress import progress
from kdsl.ir.types import I64, ArrayType
from kdsl.runtime.arguments import Leaf
from kdsl.runtime.record import Record, restore
from kdsl.runtime.reports import LoopRun
from kdsl.runtime.snapshot import snapshot
from kdsl.study.host import every_op, host, runnable, with_arrays

_COUNTERS = ArrayType(I64, 1)
_ENTRIES, _TRIPS, _CYCLES = range(3)  # the counters of each loop
_BRIEF = 10**7  # cycles of a run that can be repeated, or run without the passes, unnoticed
_MORE_TRIPS, _SPARE_TRIPS = 8, 10_000  # a factor and a term, past which a loop is taken as endless


class _Count(NamedTuple):
    entries: int
    trips: int
    cycles: float


class Profile(NamedTuple):
    loops: list[LoopRun]
    hottest_copy: str = ""  # its label in a native listing
    scalar: Sequence[LoopRun] = ()  # those that ran mostly as scalar code, with no vectors inside


def profile(record: Record) -> Profile:
    verdicts = record.compiled.loops
    unknown = Profile([LoopRun(**asdict(verdict)) for verdict in verdicts])
    if not (record.origin and verdicts) or record.before is None:
        return unknown
    traced = record.origin.traced.function
    with progress("counting the loops' trips"):
        try:
            trips = _source_trips(record, traced)
        except Exception:  # a model's other rounding led elsewhere, to a fault of any class
            return unknown
        native = _NativeRun(record) if record.is_timed else None
    runs, nests = {}, {}
    for at, verdict in zip(traced.loops, verdicts, strict=True):
        own = [op for op in every_op(traced) if op.kind in ops.LOOPS and op.at == at]
        within = {at, *(op.at for loop in own for op in inside(loop))}
        count = sum(trips[loop] for loop in own if all(x not in own for x in inside(loop)))
        run = LoopRun(**asdict(verdict), trips=count, vector_trips=count * verdict.vectorised)
        runs[at] = native.observed(run, at, within) if native else _modelled(record, run, within)
        nests[at] = within
    in_vectors = {at for at, x in runs.items() if 2 * (x.vector_trips or 0) > (x.trips or 0)}
    vectorised = {at for at, x in runs.items() if x.vectorised}
    scalar = [
        x for at, x in runs.items() if at not in in_vectors and nests[at] & vectorised <= {at}
    ]
    return Profile(list(runs.values()), native.hottest() if native else "", scalar)


def ends_likewise(record: Record, other: Function, leaves: Sequence[Leaf]) -> bool:
    """Whether another form of the kernel ends in about as many trips, despite its other bits."""
    assert record.origin
    if not (
        loops := [x for x in every_op(other) if x.kind in ops.LOOPS and not _runs_every_trip(x)]
    ):
        return True
    try:
        trips = sum(_source_trips(record, record.origin.traced.function).values())
        counting = _Counting(loops, False, _MORE_TRIPS * trips + _SPARE_TRIPS).function(other)
        _counted(leaves, counting, host(), len(loops), 1)
    except Exception:  # that limit, or a fault of whatever class the kernel raises
        return False
    return True


def _modelled(record: Record, run: LoopRun, within: set[Position]) -> LoopRun:
    origins, costs = record.compiled.origins, record.execution.instructions
    return replace(run, cycles=sum(x.cycles for n, x in costs.items() if origins.get(n) in within))


def _source_trips(record: Record, traced: Function) -> dict[Op, int]:
    loops = [op for op in every_op(traced) if op.kind in ops.LOOPS]
    counting, before = _Counting(loops, timed=False).function(traced), record.before or ()
    runner = record.compiled.target if record.is_timed and record.cycles > _BRIEF else host()
    try:
        counters = _counted(before, counting, runner, len(loops), 1)
    except CompileError:  # it has an intrinsic with only a NumPy meaning
        counters = _counted(before, counting, Reference(), len(loops), 1)
    return {loop: int(row[_TRIPS]) for loop, row in zip(loops, counters, strict=False)}


def _counted(
    before: Sequence[Leaf], counting: Function, runner: Target, loops: int, repeats: int
) -> np.ndarray:
    """A row for each loop and one for the whole function, from the quickest of some runs."""
    run = runnable(counting, runner)
    leaves, counters = snapshot(before) or [], np.zeros((repeats, loops + 1, 3), np.int64)
    for each in counters:
        restore(leaves, before)
        run([*leaves, each.ravel()])
    return counters[counters[:, -1, _CYCLES].argmin()]


class _Counting(Rewriter):
    """Adds a last parameter, in which each loop counts its entries, its trips and its cycles.

    for i in range(n):    ->    counters[k] += 1, n, -cycles()
        ...                     for i in range(n): ...
                                counters[k] += 0, 0, cycles()
    """

    def __init__(self, loops: Sequence[Op], timed: bool, most_trips: int = 0) -> None:
        super().__init__(Emitter())
        self.most_trips = most_trips  # at which a loop that may end early raises; 0 for no limit
        self.rows, self.timed = {loop: row for row, loop in enumerate(loops)}, timed
        self.counters = Value(_COUNTERS.buffer, name="counters")
        # A loop that may end early counts its trips one by one.
        self.bodies = {
            loop.regions[-1]: row for loop, row in self.rows.items() if not _runs_every_trip(loop)
        }

    def function(self, function: Function) -> Function:
        whole, first, start = len(self.rows), self.clock(), self.clock()
        self.add(whole, _TRIPS, self.b(ops.sub, start, first))  # what reading the clock costs
        body = super().function(function).body
        self.add(whole, _CYCLES, self.b(ops.sub, self.clock(), start))
        counting = with_arrays(function, body, {self.counters: _COUNTERS})
        for name, callee in function.callees.items():
            with self.b.region():
                body = super().function(callee).body
            counting.callees[name] = with_arrays(callee, body, {self.counters: _COUNTERS})
        return counting

    def clock(self) -> Value:
        return self.b(ops.cycles, to=I64) if self.timed else const(I64, 0)

    def add(self, row: int, counter: int, amount: Value | int) -> Value:
        b, place = self.b, 3 * row + counter
        total = b(ops.add, b(ops.load, self.counters, place), amount)
        b.emit(ops.store, self.counters, place, total)
        return total

    def inline(self, region: Region, arguments: Values = ()) -> Values:
        if region in self.bodies:
            trips = self.add(self.bodies[region], _TRIPS, 1)
            if self.most_trips:
                is_brief = self.b(ops.lt, trips, self.most_trips)
                self.b.emit(ops.check, is_brief, fault=Fault(TimeoutError, "", located=False))
        return super().inline(region, arguments)

    def visit(self, op: Op) -> Values:
        if op.kind is ops.call:
            return self.b.emit(ops.call, *self.new(op.args), self.counters, **op.attrs)
        if (row := self.rows.get(op)) is None:
            return super().visit(op)
        b = self.b
        self.add(row, _ENTRIES, 1)
        if _runs_every_trip(op):
            self.add(row, _TRIPS, b(ops.max_, b.convert(self[op.args[0]], I64), 0))
        start = self.clock()
        results = super().visit(op)
        self.add(row, _CYCLES, b(ops.sub, self.clock(), start))
        return results


def _runs_every_trip(loop: Op) -> bool:
    return loop.kind is ops.for_ and loop.regions[0].results[0] is FALSE and not loop[ops.BAILS]


class _NativeRun:
    """The counts of each loop of the final IR. Cycles are shares of the run's own figure."""

    def __init__(self, record: Record) -> None:
        final = record.compiled.function
        assert final
        self.record, self.copies = record, loop_copies(final)
        counting = _Counting([x.loop for x in self.copies], timed=True).function(final)
        repeats = 5 if record.cycles < _BRIEF else 1
        *rows, whole = _counted(
            record.before or (), counting, host(), len(self.copies), repeats
        ).tolist()
        readings: defaultdict[Op | None, int] = defaultdict(int)  # of the clock, within each loop
        for copy, row in zip(self.copies, rows, strict=True):
            readings[copy.loop] += row[_ENTRIES]
            for outer in (None, *copy.around):
                readings[outer] += 2 * row[_ENTRIES]
        net = {
            copy.loop: max(row[_CYCLES] - whole[_TRIPS] * readings[copy.loop], row[_TRIPS])
            for copy, row in zip(self.copies, rows, strict=True)
        }
        for copy in reversed(self.copies):  # whatever the noise, a loop has its inner loops' cycles
            inner = (net[x.loop] for x in self.copies if x.around[-1:] == (copy.loop,))
            net[copy.loop] = max(net[copy.loop], sum(inner))
        tops = {x.loop for x in self.copies if not x.around}
        outermost = sum(net[op] for op in final.body.walk() if op in tops)
        scale = record.cycles / max(whole[_CYCLES] - whole[_TRIPS] * readings[None], outermost, 1)
        self.counts = {
            copy.loop: _Count(
                row[_ENTRIES], row[_TRIPS], scale * net[copy.loop] * bool(row[_TRIPS])
            )
            for copy, row in zip(self.copies, rows, strict=True)
        }

    def hottest(self) -> str:
        inner = [x for x in self.copies if not any(op.kind in ops.LOOPS for op in inside(x.loop))]
        return max(inner, key=lambda x: self.counts[x.loop].cycles).label if inner else ""

    def observed(self, run: LoopRun, at: Position, within: set[Position]) -> LoopRun:
        nest = [x for x in self.copies if x.loop.at in within]
        tops = (x for x in nest if all(outer.at not in within for outer in x.around))
        # A loop that its own recursion enters again is timed twice over.
        cycles = min(round(sum(self.counts[x.loop].cycles for x in tops)), self.record.cycles)
        run = replace(run, cycles=cycles)
        # The passes' own loops, such as those that add up partial totals, have none of its body.
        body = within - {at}
        own = [x for x in nest if x.label and x.loop.at == at] or [x for x in nest if x.label]
        own = [x for x in own if not body or any(op.at in body for op in inside(x.loop))]
        vector = self.work(x for x in own if x.lanes > 1)
        scalar = self.work(x for x in own if x.lanes == 1)
        if not (run.vectorised and run.trips and scalar):
            return run
        # A copy may do several trips of an outer loop at once, so only the proportion is known.
        run = replace(run, vector_trips=round(run.trips * vector / (vector + scalar)))
        return replace(run, reason=self.why_scalar(run, own)) if scalar > vector else run

    def work(self, copies: Iterable[LoopCopy]) -> int:
        return sum(self.counts[x.loop].trips * x.lanes * x.loop[ops.UNROLLED] for x in copies)

    def why_scalar(self, verdict: Loop, copies: list[LoopCopy]) -> str:
        ran = max((x for x in copies if x.lanes == 1), key=lambda x: self.counts[x.loop].trips)
        vectors, count = [x for x in copies if x.lanes > 1], self.counts[ran.loop]
        narrowest = min((x.lanes for x in vectors), default=verdict.lanes)
        pairs = zip(
            self.record.compiled.interface.parameters, self.record.before or (), strict=True
        )
        arrays = [(p.name, x) for p, x in pairs if isinstance(x, np.ndarray)]
        meeting = [
            (a, b) for (a, x), (b, y) in combinations(arrays, 2) if np.may_share_memory(x, y)
        ]
        overlap = "its trips' reads and writes overlap"
        if meeting:
            overlap = "`{}` and `{}` overlap in memory".format(*meeting[0])
        if ran.failed and not (meeting and any(map(_tests_overlap, ran.failed))):
            why = "the guard before it could not show that every index is in range"
            return f"it ran as scalar code, checking each index, because {why}"
        if begins_a_search(ran):
            return f"it ran mostly as scalar code, as a search's first {FIRST_TRIPS} trips do"
        if any(x.loop[ops.BAILS] and self.counts[x.loop].trips for x in vectors):
            return "most strips met an early exit or an unusual value, and ran again as scalar code"
        if not ran.failed and count.trips < narrowest * count.entries:
            return f"it ran as scalar code, because it is too short to fill {narrowest} lanes"
        return f"it ran as scalar code, because {overlap}"


def _tests_overlap(guard: Value) -> bool:
    pending, seen = [guard], set[Value]()
    while pending:
        if (x := pending.pop()).kind in (ops.overlaps, ops.distance):
            return True
        pending += [arg for arg in x.args if arg not in seen]
        seen.update(x.args)
    return False
