"""Emits a planned loop as wide strips, one-register strips and a tail."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice

from kdsl.backend.passes.core.cost import WORTH_A_BRANCH
from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.fold import Simplifier
from kdsl.backend.passes.core.rewrite import Rewriter
from kdsl.backend.passes.core.sums import PARTIALS
from kdsl.backend.passes.core.verdicts import Refusal
from kdsl.backend.passes.vector.carried import Recurrence
from kdsl.backend.passes.vector.composed import Ramp
from kdsl.backend.passes.vector.plan import FIRST_TRIPS, Plan
from kdsl.backend.passes.vector.recurrences import Selection
from kdsl.backend.passes.vector.refill import Streams, divergent_core
from kdsl.backend.passes.vector.strip import Strip
from kdsl.backend.passes.vector.width import piece_lanes, register_lanes, stream_count, strip_lanes
from kdsl.backend.target import Vectors
from kdsl.ir import ops
from kdsl.ir.nodes import FALSE, TRUE, Const, Value, const
from kdsl.ir.opkind import Attrs, Effect
from kdsl.ir.types import I32

_SHORT_TAIL = 8  # lanes
_LONG_TAIL = 16  # short strips, which whole registers should spare
_LONG_RAMP = 128  # trips; a shorter one passes powers of two too often, and each costs a strip


class StripLayout:
    """`emit` gives the loop's results, and sets `lanes`. A `modest` loop gets the least code."""

    def __init__(
        self, b: Simplifier, plan: Plan, known: dict[Value, Value], modest: bool = False
    ) -> None:
        self.b, self.plan, self.modest = b, plan, modest
        self.scalar = Rewriter(b, known)
        self.trips, *self.initial = self.scalar.new(plan.loop.args)
        self.nested = any(scope.repeats for scope in getattr(b, "scopes", ()))
        self.lanes = 1  # unless there are strips
        self.untracked: list[Recurrence] = []  # what the widest strips use instead, if anything
        self.hints = self.scalar.hints(plan.loop)

    def emit(self) -> Values:
        plan, machine = self.plan, self.plan.machine
        if machine.wide_vectors:
            if self.nested and plan.is_search:
                return self.search()
            return self.with_scalar_tail(const(self.trips.type, 0), self.initial)
        if machine.vectors is Vectors.DESCRIPTORS:
            if not isinstance(self.trips, Const) or self.trips.number < 2:
                raise Refusal("a descriptor needs a length that the shapes fix, of two or more")
            self.lanes = self.trips.number
        elif machine.vectors is Vectors.LANES:
            self.lanes = machine.vector_bits // I32.bits
        else:
            self.lanes = register_lanes(plan)
        if self.guard() is not TRUE or (plan.partials and self.lanes > PARTIALS):
            names = " and ".join(sorted({str(x) for x in plan.dependences.accesses})[:4])
            why = f"trips may meet in memory, through {names}"
            raise Refusal(why, "pass arrays that do not overlap")
        if machine.vectors is Vectors.LANES:
            return self.scalar.trips_of(plan.loop, self.trips, self.initial, lockstep=self.lanes)
        return self.with_masked_tail()

    def guard(self) -> Value:
        reach = self.b(ops.min_, self.trips, self.lanes)
        apart = self.plan.dependences.guard(self.b, self.scalar.__getitem__, reach, self.trips)
        return self.b.all(apart, *self.scalar.new(self.plan.guards))

    def strips(
        self,
        lanes: int,
        count: Value,
        initial: Values,
        first_of: Callable[[Value], Value],
        tail: Value | None = None,
    ) -> tuple[Value, Values]:
        """`count` strips, then one of `tail` trips. Gives the strips done, and what is carried."""
        b, plan = self.b, self.plan
        groups = self.untracked if lanes == self.lanes and self.untracked else plan.recurrences
        own = [[initial[n] for n in group.positions] for group in groups]
        states = [group.start(b, xs, lanes) for group, xs in zip(groups, own, strict=True)]
        in_registers = plan.partials if lanes == PARTIALS else []
        piece = piece_lanes(plan) if in_registers and plan.machine.wide_vectors else lanes
        slots = [(self.scalar[x], k) for k in range(0, lanes, piece) for x in in_registers]
        totals = [b(ops.load, *slot, lanes=piece) for slot in slots]

        def unflatten(values: Iterable[Value]) -> tuple[list[Values], list[Value]]:
            rest = iter(values)
            return [list(islice(rest, len(state))) for state in states], list(rest)

        def strip(number: Value, values: Values, active: Value | None = None) -> Values:
            states, held = unflatten(values)
            for k in range(0, lanes, piece):
                code = Strip(b, plan, piece, b(ops.add, first_of(number), k), self.scalar.map)
                code.partials = {memory: held.pop(0) for memory in in_registers}
                if active:
                    code.keep_first(active)
                states = code.run(groups, states, number)
                held += code.partials.values()
            return *(x for state in states for x in state), *held

        def trip(number: Value, _: Value, *values: Value) -> Values:
            return FALSE, b(ops.add, number, 1), *strip(number, values)

        attrs: Attrs = {"bails": True} if plan.bails else {}
        attrs |= {"strip": lanes} if plan.machine.wide_vectors else {}
        start = [const(count.type, 0), *(x for state in states for x in state), *totals]
        done, *values = b.loop(count, start, trip, **self.hints, **attrs)
        if tail is not None:
            some = b(ops.ne, tail, 0)
            values = list(b.branch(some, lambda: strip(count, values, tail), lambda: values))
        final, totals = unflatten(values)
        for slot, total in zip(slots, totals, strict=True):
            b.emit(ops.store, *slot, total)
        results = list(initial)
        for group, xs, state in zip(groups, own, final, strict=True):
            for position, x in zip(group.positions, group.finish(b, xs, state), strict=True):
                results[position] = x
        unsure = b.any(*(group.is_unsure(b, x) for group, x in zip(groups, final, strict=True)))
        results = [
            b(ops.select, unsure, old, new) for old, new in zip(initial, results, strict=True)
        ]
        return b(ops.select, unsure, 0, done if plan.bails else count), results

    def with_masked_tail(self) -> Values:
        b, lanes = self.b, self.lanes
        count, left = b(ops.floordiv, self.trips, lanes), b(ops.mod, self.trips, lanes)
        tail = None if left is const(left.type, 0) else left
        return self.strips(lanes, count, self.initial, lambda n: b(ops.mul, n, lanes), tail)[1]

    def with_scalar_tail(self, start: Value, initial: Values) -> Values:
        """Wide strips, then strips of one register, then scalar trips: all of them, if unsafe."""
        b, plan, trips = self.b, self.plan, self.trips
        narrow = middle = register_lanes(plan)
        self.lanes = widest = narrow if self.modest else strip_lanes(plan, narrow)
        safe = self.guard()
        if any(isinstance(group, Selection) for group in plan.recurrences):
            numbered_in_i32 = b(ops.lt, trips, I32.limits[1] * narrow)
            safe = b(ops.and_, safe, numbered_in_i32)
        if plan.size < WORTH_A_BRANCH and any(isinstance(x, Ramp) for x in plan.recurrences):
            safe = b(ops.and_, safe, b(ops.le, _LONG_RAMP, trips))
        limit = b(ops.select, safe, trips, 0)
        repeatable = FALSE if self.modest else self.repeatable()
        if plan.partials and plan.bails:
            narrow = widest  # so that every strip starts on a multiple of its width
        elif repeatable is FALSE and narrow < widest:
            narrow = min(narrow, _SHORT_TAIL)
        cheaper = [group.untracked() for group in plan.recurrences]
        if narrow < widest and plan.loop.effect < Effect.WRITES and cheaper != plan.recurrences:
            self.untracked = cheaper

        def vectors(done: Value, values: Values) -> tuple[Value, Values]:
            if streamed := repeatable is not FALSE and self.streams(narrow, limit, repeatable):
                done = streamed
            else:
                done, values = self.stage(widest, done, limit, values)
            if (
                narrow < middle
                and widest >= _LONG_TAIL * narrow
                and not (plan.bails or self.untracked)
            ):
                done, values = self.stage(middle, done, limit, values, most=widest // middle)
            if narrow < widest or repeatable is not FALSE:
                briefly = plan.bails and not self.untracked  # the wide strips may soon take over
                end = b(ops.min_, limit, b(ops.add, done, widest)) if briefly else limit
                most = None if streamed or self.untracked else widest // narrow
                done, values = self.stage(narrow, done, end, values, repeatable, most)
            return done, values

        def attempt(_: Value, done: Value, *values: Value) -> Values:
            """Strips until one bails, and then its trips in order."""
            return self.in_order(b(ops.select, safe, narrow, trips), *vectors(done, values))

        if plan.bails:
            return b.repeat([FALSE, start, *initial], self.unfinished, attempt, **self.hints)[2:]
        done, values = vectors(start, initial)
        left = b(ops.sub, trips, done)
        if safe is TRUE and not self.untracked:  # a loop that is plainly brief need not poll
            left = b(ops.min_, left, narrow)
        return self.scalar.trips_of(plan.loop, left, values, done, remainder=True)

    def search(self) -> Values:
        """Inside another loop, a search often ends within a few trips, so those run in order."""
        zero = const(self.trips.type, 0)
        stopped, done, *values = self.in_order(const(zero.type, FIRST_TRIPS), zero, self.initial)
        if self.plan.is_brief_search:
            return values
        rest = partial(self.with_scalar_tail, done, values)
        ended = self.b(ops.not_, self.unfinished(stopped, done))
        return self.b.branch(ended, lambda: values, rest, cold=True, resumes=True)

    def unfinished(self, stopped: Value, done: Value, *_: Value) -> Value:
        return self.b(ops.and_, self.b(ops.not_, stopped), self.b(ops.lt, done, self.trips))

    def in_order(self, most: Value, done: Value, initial: Values) -> Values:
        """At `most` trips, which may end the loop. Gives `(stopped, done, *carried)`."""
        b, (body,) = self.b, self.plan.loop.regions

        def trip(counter: Value, _: Value, *values: Value) -> Values:
            stop, *following = self.scalar.inline(body, (b(ops.add, counter, done), *values))
            return stop, stop, *following

        count = b(ops.min_, b(ops.sub, self.trips, done), most)
        stopped, *carried = b.loop(count, [FALSE, *initial], trip, **self.hints, remainder=True)
        return stopped, b(ops.add, done, count), *carried

    def stage(
        self,
        lanes: int,
        done: Value,
        end: Value,
        initial: Values,
        repeatable: Value = FALSE,
        most: int | None = None,
    ) -> tuple[Value, Values]:
        """The strips that fit before `end`; if trips are repeatable, one more that steps back.

        There are never more than `most`, which shows that the loop need not poll.
        """
        b = self.b
        steps_back = b(ops.and_, repeatable, b(ops.le, lanes, end))
        spare = b(ops.select, steps_back, lanes - 1, const(end.type, 0))
        count = b(ops.floordiv, b(ops.max_, b(ops.add, b(ops.sub, end, done), spare), 0), lanes)
        count = b(ops.min_, count, most) if most else count

        def first_of(number: Value) -> Value:
            first = b(ops.add, done, b(ops.mul, number, lanes))
            return first if repeatable is FALSE else b(ops.min_, first, b(ops.sub, end, lanes))

        def run() -> Values:
            finished, values = self.strips(lanes, count, initial, first_of)
            after = b(ops.add, done, b(ops.mul, finished, lanes))
            return after if repeatable is FALSE else b(ops.min_, after, end), *values

        costly_finish = self.plan.recurrences or self.plan.partials
        worth_it = b(ops.lt, 0, count) if costly_finish else TRUE
        after, *values = b.branch(worth_it, run, lambda: (done, *initial))
        return after, values

    def streams(self, lanes: int, end: Value, repeatable: Value) -> Value | None:
        """Run the whole strips as streams, if that suits. Gives how many trips that did."""
        b, plan = self.b, self.plan
        stores = [x for x in plan.dependences.accesses if x.writes]
        any_order = len(stores) == 1 and stores[0].stride and stores[0].stride.constant
        core = divergent_core(plan) if any_order else None
        if not core or not (number := stream_count(plan, core)):
            return None
        self.lanes = number * lanes
        count = b(ops.select, repeatable, b(ops.floordiv, end, lanes), 0)
        streams = Streams(b, plan, core, lanes, count, self.scalar.map)
        b.branch(b(ops.lt, 0, count), lambda: streams.emit(number))
        return b(ops.mul, count, lanes)

    def repeatable(self) -> Value:
        """Whether running a trip twice does no harm, because nothing that it stores is read."""
        b, plan = self.b, self.plan
        if plan.recurrences or plan.partials or plan.bails:
            return FALSE
        accesses = plan.dependences.accesses
        stored, read = (
            self.scalar.new({x.buffer: None for x in accesses if x.writes is w})
            for w in (True, False)
        )
        return b(ops.not_, b.any(*(b(ops.overlaps, x, y) for x in stored for y in read)))
