"""An inner loop that lanes leave at different times.

Its state is the mask of the lanes still running, the working values, and a frozen copy of each
value that is used afterwards. The working values run on unmasked, off the critical path.
"""

from __future__ import annotations

from collections.abc import Callable

from kdsl.backend.passes.analysis.ranges import Facts
from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.rewrite import carried, inside
from kdsl.backend.passes.core.verdicts import Refusal
from kdsl.backend.passes.vector.masked import MaskedRewriter
from kdsl.ir import ops
from kdsl.ir.errors import Fault, MachineError
from kdsl.ir.nodes import FALSE, TRUE, Const, Op, Value, const
from kdsl.ir.opkind import Effect

_MOST_TRIPS_WITHOUT_EXIT = 256


def lockstep(widener: MaskedRewriter, loop: Op) -> Lockstep:
    return (_For if loop.kind is ops.for_ else _While)(widener, loop)


def only_computes(loop: Op) -> bool:
    return loop.effect <= Effect.READS and not any(op.regions for op in inside(loop))


class Lockstep:
    def __init__(self, widener: MaskedRewriter, loop: Op) -> None:
        self.w, self.b, self.loop = widener, widener.b, loop
        self.rows, self.hints = list(carried(loop)), widener.hints(loop)
        self.overruns = loop.kind is ops.while_ or loop.args[0] in widener.varying

    def emit(self) -> Values:
        raise NotImplementedError

    def start(self) -> Values:
        w = self.w
        working = [w.like([param], [w[initial]])[0] for initial, param, _, _ in self.rows]
        frozen = [w.wide(initial) for initial, _, _, result in self.rows if result in w.used]
        return w.mask, *working, *frozen

    def outcome(self, state: Values) -> Values:
        frozen = reversed(state)
        results = [
            next(frozen) if x in self.w.used else const(x.type, 0) for x in self.loop.results[::-1]
        ]
        return results[::-1]

    def step(self, running: Value, state: Values, run: Callable[[Values], Values]) -> Values:
        """The state after the `running` lanes have been through the body."""
        w, b, count = self.w, self.b, len(self.rows)
        frozen, working, refrozen = iter(state[1 + count :]), [], []
        with w.under(running, self.overruns):
            following = run(state[1 : 1 + count])
        for (_, param, old, result), value in zip(self.rows, following, strict=True):
            (new,) = w.like([param], [value])
            if result in w.used:
                before = next(frozen)
                if old.kind is ops.add and old.args[0] is param and _is_unit(old.args[1]):
                    gain = b(ops.mul, b.convert(running, param.type), w.wide(old.args[1]))
                    after = b(ops.add, before, gain)
                else:
                    after = b(ops.select, running, b.splat(new, w.lanes), before)
                refrozen.append(after)
                if param in w.varying and not b.machine.wide_vectors:
                    new = after  # one register serves for both
            working.append(new)
        return running, *working, *refrozen

    # A loop that `only_computes` can be driven a whole trip at a time, so that nothing but its
    # state lives across the branch. That state is led by "some lane ran" and the trip's number.

    def begin(self) -> Values:
        counter = (
            self.loop.args[0].type if self.loop.kind is ops.for_ else self.b.machine.counter_type
        )
        return TRUE, const(counter, 0), *self.start()

    def goes_on(self, some_ran: Value, number: Value, *state: Value) -> Value:
        raise NotImplementedError

    def whole_trip(self, _: Value, number: Value, *state: Value) -> Values:
        after = self.trip(number, state)
        return self.b.any_lane(after[0]), self.b(ops.add, number, 1), *after

    def trip(self, number: Value, state: Values) -> Values:
        raise NotImplementedError


class _For(Lockstep):
    def emit(self) -> Values:
        b = self.b
        may_stop = b.machine.branches_on_lanes and self.loop.regions[0].results[0] is not FALSE

        def trip(counter: Value, *state: Value) -> Values:
            after = self.trip(counter, state)
            return b(ops.not_, b.any_lane(after[0])) if may_stop else FALSE, *after

        return self.outcome(b.loop(self.most_trips(), self.start(), trip, **self.hints))

    def goes_on(self, some_ran: Value, number: Value, *state: Value) -> Value:
        if (trips := self.loop.args[0]) in self.w.varying:
            return some_ran
        return self.b(ops.and_, some_ran, self.b(ops.lt, number, self.w[trips]))

    def trip(self, number: Value, state: Values) -> Values:
        w, b, (body,), trips, running = (
            self.w,
            self.b,
            self.loop.regions,
            self.loop.args[0],
            state[0],
        )
        if trips in w.varying:
            running = b(ops.and_, running, b(ops.lt, b.splat(number, w.lanes), w.wide(trips)))
        _, *after = self.step(running, state, lambda values: w.inline(body, (number, *values))[1:])
        return b(ops.and_, running, b(ops.not_, w.wide(body.results[0]))), *after

    def most_trips(self) -> Value:
        w, b, trips = self.w, self.b, self.loop.args[0]
        if trips not in w.varying:
            return w[trips]
        if b.machine.branches_on_lanes:
            return b(ops.reduce, b(ops.select, w.mask, w.wide(trips), 0), by=ops.max_)
        if (most := Facts(w.whole)[trips].high) > _MOST_TRIPS_WITHOUT_EXIT:
            why = f"the loop at line {self.loop.at.line} makes different trips in each lane"
            raise Refusal(why, "write it as `while kdsl.bounded(condition, trips)`")
        return const(trips.type, most)


class _While(Lockstep):
    def __init__(self, widener: MaskedRewriter, loop: Op) -> None:
        super().__init__(widener, loop)
        self.test, self.body = loop.regions
        conditions = _conjuncts(self.test.results[0])
        # A condition that all lanes share can end the loop by a branch, outside the mask.
        self.shared = [
            x for x in conditions if x not in widener.varying and self.b.machine.branches_on_lanes
        ]
        self.own = [x for x in conditions if x not in self.shared]

    def emit(self) -> Values:
        b = self.b
        if b.machine.wide_vectors and only_computes(self.loop):
            return self.outcome(b.repeat(self.begin(), self.goes_on, self.whole_trip, **self.hints))
        if not b.machine.branches_on_lanes:
            return self.outcome(self.to_its_bound())

        def holds(*state: Value) -> Value:
            self.passed = self.survivors(state)
            return b.all(b.any_lane(self.passed), *self.w.new(self.shared))

        def body(*state: Value) -> Values:
            return self.step(self.passed, state, lambda _: self.w.inline(self.body))

        return self.outcome(b.repeat(self.start(), holds, body, **self.hints, **self.loop.attrs))

    def survivors(self, state: Values) -> Value:
        with self.w.under(state[0], self.overruns):
            self.w.inline(self.test, state[1 : 1 + len(self.rows)])
        return self.b.all(state[0], *map(self.w.wide, self.own))

    def goes_on(self, some_ran: Value, number: Value, *state: Value) -> Value:
        self.survivors(state)
        return self.b.all(some_ran, *self.w.new(self.shared))

    def trip(self, number: Value, state: Values) -> Values:
        return self.step(self.survivors(state), state, lambda _: self.w.inline(self.body))

    def to_its_bound(self) -> Values:
        b = self.b
        if not (bound := self.loop[ops.BOUND]):
            why = (
                f"the `while` at line {self.loop.at.line} may end at a different trip in each lane"
            )
            raise Refusal(why, "promise a limit with `while kdsl.bounded(condition, trips)`")
        trips = const(b.machine.counter_type, bound)
        state = b.loop(trips, self.start(), lambda n, *state: (FALSE, *self.trip(n, state)))
        finished = b(ops.not_, self.survivors(state))
        fault = Fault(MachineError, f"a loop went on past its bound of {bound} trips")
        b.emit(ops.check, finished, self.w.everywhere, fault=fault, masked=True)
        return state


def _conjuncts(condition: Value, depth: int = 4) -> list[Value]:
    if not depth or condition.kind is not ops.and_:
        return [condition]
    return [x for operand in condition.args for x in _conjuncts(operand, depth - 1)]


def _is_unit(x: Value) -> bool:
    return isinstance(x, Const) and x.type.is_int and x.number in (1, -1)
