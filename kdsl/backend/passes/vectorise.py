"""The vectoriser: picks the loops, and lays each out as strips with a tail."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from kdsl.backend.passes.affine import Affine, affine_of
from kdsl.backend.passes.context import Context
from kdsl.backend.passes.dead import remove_dead_code, without_dead_code
from kdsl.backend.passes.emit import Values
from kdsl.backend.passes.expand import Expander, Unavailable
from kdsl.backend.passes.fold import Folder, Simplifier
from kdsl.backend.passes.plan import Plan
from kdsl.backend.passes.recurrences import Selection
from kdsl.backend.passes.reorder import PARTIALS
from kdsl.backend.passes.rewrite import HotRewriter, Rewriter, hot
from kdsl.backend.passes.strip import Strip
from kdsl.backend.passes.verdicts import Refusal
from kdsl.backend.passes.width import register_lanes, strip_lanes
from kdsl.backend.target import Capabilities, Vectors
from kdsl.ir import ops
from kdsl.ir.nodes import FALSE, TRUE, Const, Function, Op, Region, Value, const
from kdsl.ir.types import I32

_SHORT_TAIL = 8  # lanes
_FEW_TRIPS = 8  # an inner loop this short gives way to the one around it


def vectorise(function: Function, context: Context) -> Function:
    plans = choose_loops(function.body, affine_of(function, context), context)
    for plan in plans.values():
        for op in hot(plan.loop.regions[0]):
            if op.kind in ops.LOOPS:
                context.verdicts.notes[op.at] = (
                    f"runs in each lane of the loop at line {plan.loop.at.line}"
                )
    if not plans:
        return function
    return remove_dead_code(_Vectoriser(Folder(context), plans).function(function))


def choose_loops(code: Region, affine: Affine, context: Context) -> dict[Op, Plan]:
    """The innermost loop of each nest that can be vectorised. The others get their reasons."""
    verdicts, plans = context.verdicts, {}

    def choose(region: Region, apart: tuple[Any, ...] = ()) -> list[Op]:
        chosen = []
        for op in region.ops:
            if "cold" in op.attrs and op.kind is not ops.if_:
                continue
            regions = op.regions[: 1 if "cold" in op.attrs else None]
            inner = [x for r in regions for x in choose(r, apart + op.attrs.get("apart", ()))]
            if op.kind in ops.LOOPS and all(_gives_way(x, op, context.machine) for x in inner):
                try:
                    plans[op] = _plan(op, affine, context, apart)
                    verdicts.notes.pop(op.at, None)
                    for loop in inner:
                        del plans[loop]
                    inner = [op]
                except Refusal as refusal:
                    verdicts.refusals.setdefault(op.at, refusal)
            if op.kind in ops.LOOPS and inner and inner[0].at != op.at:
                verdicts.notes[op.at] = (
                    f"the loop inside it, at line {inner[0].at.line}, is vectorised"
                )
            chosen += inner
        return chosen

    choose(code)
    for loop in plans:
        verdicts.notes.pop(loop.at, None)
    return plans


def _gives_way(inner: Op, outer: Op, machine: Capabilities) -> bool:
    """Whether a loop that could be vectorised is better run inside each lane of an outer one."""
    if outer.kind is not ops.for_:
        return False
    own, others = (getattr(loop.args[0], "number", None) for loop in (inner, outer))
    if own and others and others < own:
        return False
    if machine.vectors is not Vectors.LANES:
        return own is not None and own < _FEW_TRIPS
    # Here a total costs a fold across the lanes, and idle lanes cost as much as busy ones.
    ordered = any("partial" in op.attrs for op in hot(inner.regions[0]))
    return not ordered and (bool(inner.results) or not own or own < machine.vector_bits // I32.bits)


def _plan(loop: Op, affine: Affine, context: Context, apart: tuple[Any, ...]) -> Plan:
    if context.machine.vectors is Vectors.NONE:
        raise Refusal("this machine has no vector instructions")
    if loop.kind is ops.while_:
        raise Refusal(
            "a `while` has no count of trips to share among lanes", "use `for` over a `range`"
        )
    plan = Plan(loop, affine, context, apart)
    if not context.machine.wide_vectors:
        _rehearse(plan, context)
    return plan


def _rehearse(plan: Plan, context: Context) -> None:
    """On a machine with few instructions, emit the loop aside to see whether it has enough."""
    machine, rehearsal = context.machine, _Vectoriser(Simplifier(context), {plan.loop: plan})
    code = rehearsal.b.current
    code.results = tuple(rehearsal.lay_out(plan)[1])
    code = without_dead_code(code)
    if machine.vectors is Vectors.DESCRIPTORS:
        for op in code.walk():
            vectors = [x for x in (*op.args, *op.results) if x.type.lanes > 1]
            counts = any(isinstance(x, Const) and x.number is None for x in vectors)
            if vectors and op.kind is not ops.splat and (counts or not machine.has(op)):
                why = f"no vector instruction does the `{op.kind}` of `{op.at.text or op.kind}`"
                raise Refusal(why, "one operation on at most two arrays is one instruction")
    elif machine.vectors is Vectors.REGISTERS:
        try:
            Rewriter(Expander(context)).inline(code)
        except Unavailable as error:
            raise Refusal(f"{error}, for line {error.op.at.line}") from None


class _Vectoriser(HotRewriter):
    b: Simplifier

    def __init__(self, builder: Simplifier, plans: dict[Op, Plan]) -> None:
        super().__init__(builder)
        self.plans = plans
        self.in_remainder = False  # of a jammed loop: too few trips to be worth much code

    def visit_for(self, op: Op) -> Values:
        if op not in self.plans:
            outer, self.in_remainder = (
                self.in_remainder,
                self.in_remainder or "remainder" in op.attrs,
            )
            results = super().visit_for(op)
            self.in_remainder = outer
            return results
        lanes, results = self.lay_out(self.plans[op])
        for loop in (op, *hot(op.regions[0])):
            if loop.kind in ops.LOOPS:
                self.b.context.verdicts.vectorised(loop.at, lanes)
        return results

    def lay_out(self, plan: Plan) -> tuple[int, Values]:
        b, machine = self.b, plan.machine
        trips, *initial = self.new(plan.loop.args)
        if machine.vectors is Vectors.DESCRIPTORS:
            if not isinstance(trips, Const) or trips.number < 2:
                raise Refusal("a descriptor needs a length that the shapes fix, of two or more")
            lanes = trips.number
        else:
            lanes = (
                machine.vector_bits // I32.bits
                if machine.vectors is Vectors.LANES
                else register_lanes(plan)
            )
        widest = (
            strip_lanes(plan, lanes) if machine.wide_vectors and not self.in_remainder else lanes
        )
        safe = plan.dependences.guard(b, self.__getitem__, b(ops.min_, trips, widest), trips)
        if machine.wide_vectors:
            return widest, self.with_scalar_tail(plan, trips, initial, safe, widest, lanes)
        if safe is not TRUE or (plan.partials and lanes > PARTIALS):
            names = " and ".join(sorted({str(x) for x in plan.dependences.accesses})[:4])
            raise Refusal(
                f"trips may meet in memory, through {names}", "pass arrays that do not overlap"
            )
        if machine.vectors is Vectors.LANES:
            return lanes, Rewriter(b, self.map).trips_of(plan.loop, trips, initial, lanes=lanes)
        return lanes, self.with_masked_tail(plan, trips, initial, lanes)

    # One loop of strips

    def strips(
        self,
        plan: Plan,
        lanes: int,
        count: Value,
        initial: Values,
        first_of: Callable[[Value], Value],
        tail: Value | None = None,
    ) -> tuple[Value, Values]:
        """`count` strips, then one of `tail` trips. Gives the strips done, and what is carried."""
        b, groups = self.b, plan.recurrences
        own = [[initial[n] for n in group.positions] for group in groups]
        states = [group.start(b, xs, lanes) for group, xs in zip(groups, own, strict=True)]
        in_registers = plan.partials if lanes == PARTIALS and tail is None else []
        totals = [b(ops.load, self[memory], 0, lanes=lanes) for memory in in_registers]

        def unflatten(values: Iterable[Value]) -> tuple[list[Values], Values]:
            rest = iter(values)
            return [list(islice(rest, len(state))) for state in states], list(rest)

        def strip(number: Value, _: Value, *values: Value, active: Value | None = None) -> Values:
            code = Strip(b, plan, lanes, first_of(number), self.map)
            before, held = unflatten(values)
            code.partials = dict(zip(in_registers, held, strict=True))
            if active:
                code.mask = b(ops.lt, code.lane_numbers, b.splat(active, lanes))
            after = [x for state in code.run(before, number) for x in state]
            return FALSE, b(ops.add, number, 1), *after, *code.partials.values()

        attrs: dict[str, Any] = {"bails": True} if plan.bails else {}
        attrs |= {k: v for k, v in plan.loop.attrs.items() if k == "apart"}
        values = [const(count.type, 0), *(x for state in states for x in state), *totals]
        done, *values = b.loop(count, values, strip, **self.hints(plan.loop), **attrs)
        if tail is not None:
            last = lambda: strip(count, done, *values, active=tail)[2:]  # noqa: E731
            values = list(b.branch(b(ops.ne, tail, 0), last, lambda: values))
        final, totals = unflatten(values)  # type: ignore[assignment]
        for memory, total in zip(in_registers, totals, strict=True):
            b.emit(ops.store, self[memory], 0, total)
        results = list(initial)
        for group, xs, state in zip(groups, own, final, strict=True):
            for position, x in zip(group.positions, group.finish(b, xs, state), strict=True):
                results[position] = x
        return done if plan.bails else count, results

    def with_masked_tail(self, plan: Plan, trips: Value, initial: Values, lanes: int) -> Values:
        b = self.b
        count, left = b(ops.floordiv, trips, lanes), b(ops.mod, trips, lanes)
        tail = None if left is const(left.type, 0) else left
        return self.strips(plan, lanes, count, initial, lambda n: b(ops.mul, n, lanes), tail)[1]

    # Wide strips, then strips of one register, then scalar trips

    def with_scalar_tail(
        self, plan: Plan, trips: Value, initial: Values, safe: Value, widest: int, lanes: int
    ) -> Values:
        b, loop = self.b, plan.loop
        if any(isinstance(group, Selection) for group in plan.recurrences):
            safe = b(
                ops.and_, safe, b(ops.lt, trips, I32.limits[1] * lanes)
            )  # strips are numbered in i32
        limit, zero = b(ops.select, safe, trips, 0), const(trips.type, 0)
        repeatable = FALSE if self.in_remainder else self.repeatable(plan)
        if repeatable is FALSE and lanes < widest:
            lanes = min(lanes, _SHORT_TAIL)
        if plan.partials and plan.bails:
            lanes = widest  # so that every strip starts on a multiple of its width
        scalar = Rewriter(b, self.map)

        def vectors(done: Value, values: Values) -> tuple[Value, Values]:
            done, values = self.stage(plan, widest, done, limit, values)
            if lanes < widest or repeatable is not FALSE:
                end = b(ops.min_, limit, b(ops.add, done, widest)) if plan.bails else limit
                done, values = self.stage(plan, lanes, done, end, values, repeatable)
            return done, values

        if not plan.bails:
            done, values = vectors(zero, initial)
            return scalar.trips_of(loop, b(ops.sub, trips, done), values, done, remainder=True)

        def resume(_: Value, done: Value, *values: Value) -> Values:
            """Strips until one bails; then its trips in order, which may end the loop."""
            done, carried = vectors(done, values)
            left = b(ops.sub, trips, done)
            count = b(ops.select, safe, b(ops.min_, left, lanes), left)

            def trip(counter: Value, _: Value, *values: Value) -> Values:
                stop, *following = scalar.inline(
                    loop.regions[0], (b(ops.add, counter, done), *values)
                )
                return stop, stop, *following

            stopped, *carried = b.loop(
                count, [FALSE, *carried], trip, **self.hints(loop), remainder=True
            )
            return stopped, b(ops.add, done, count), *carried

        def unfinished(stopped: Value, done: Value, *_: Value) -> Value:
            return b(ops.and_, b(ops.not_, stopped), b(ops.lt, done, trips))

        return b.repeat([FALSE, zero, *initial], unfinished, resume, **self.hints(loop))[2:]

    def stage(
        self,
        plan: Plan,
        lanes: int,
        done: Value,
        end: Value,
        initial: Values,
        repeatable: Value = FALSE,
    ) -> tuple[Value, Values]:
        """The strips that fit before `end`; if trips are repeatable, one more that steps back."""
        b = self.b
        spare = b(
            ops.select,
            b(ops.and_, repeatable, b(ops.le, lanes, end)),
            lanes - 1,
            const(end.type, 0),
        )
        count = b(ops.floordiv, b(ops.max_, b(ops.add, b(ops.sub, end, done), spare), 0), lanes)

        def first_of(number: Value) -> Value:
            first = b(ops.add, done, b(ops.mul, number, lanes))
            return first if repeatable is FALSE else b(ops.min_, first, b(ops.sub, end, lanes))

        def run() -> Values:
            finished, values = self.strips(plan, lanes, count, initial, first_of)
            after = b(ops.add, done, b(ops.mul, finished, lanes))
            return after if repeatable is FALSE else b(ops.min_, after, end), *values

        if plan.recurrences or plan.partials:
            after, *values = b.branch(b(ops.lt, 0, count), run, lambda: (done, *initial))
        else:
            after, *values = run()
        return after, values

    def repeatable(self, plan: Plan) -> Value:
        """Whether running a trip twice does no harm, because nothing that it stores is read."""
        b, accesses = self.b, plan.dependences.accesses
        if plan.recurrences or plan.partials or plan.bails:
            return FALSE
        stored, read = ({x.buffer: None for x in accesses if x.writes is w} for w in (True, False))
        return b(
            ops.not_, b.any(*(b(ops.overlaps, self[x], self[y]) for x in stored for y in read))
        )
