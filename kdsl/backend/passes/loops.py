"""Loop canonicalisation and unrolling."""

from typing import NamedTuple

from kdsl.backend.passes.analysis.affine import affine_of
from kdsl.backend.passes.analysis.uses import reads
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.dead import remove_dead_code
from kdsl.backend.passes.core.emit import Emitter, Values
from kdsl.backend.passes.core.fold import Folder
from kdsl.backend.passes.core.rewrite import (
    HotRewriter,
    Rewriter,
    carried,
    defined_in,
    hot,
    inside,
    is_conjunction,
    is_whole_loop,
    other_operand,
)
from kdsl.backend.passes.core.verdicts import Refusal
from kdsl.backend.target import Capabilities
from kdsl.ir import ops
from kdsl.ir.nodes import FALSE, Const, Function, Op, Region, Value, const
from kdsl.ir.opkind import Effect
from kdsl.ir.types import INT

_FEW_TRIPS, _SMALL_WHEN_UNROLLED = 8, 160
_DEEPEST_NEST = 4
_MOST_LOOPS = 128
_SMALL_BODY, _COPIES = 12, 4


def normalise_loops(function: Function, context: Context) -> Function:
    """Give each loop one counter: induction variables become closed forms of it.

    A `while` that counts becomes a `for`, and an inner loop of a few constant trips is unrolled.

        while i < n:               ->    for t in range(n - i):
            a[j] = 0                         a[j + 2 * t] = 0
            i, j = i + 1, j + 2
    """
    for _ in range(_DEEPEST_NEST):  # a counter that runs through a nest comes out a level a time
        normaliser = _Normaliser(Folder(context), function)
        if not any(map(normaliser.applies, hot(function.body))):
            break
        function = remove_dead_code(normaliser.function(function))
    return function


def _steps(loop: Op) -> dict[Value, Value]:
    """The carried integers that move by the same amount on every trip, and each one's next."""
    candidates = {
        param: following
        for _, param, following, _ in carried(loop)
        if following.kind in (ops.add, ops.sub) and param.type.is_int and param.type.lanes == 1
        if param in following.args[: 2 if following.kind is ops.add else 1]
    }
    variant = defined_in(loop) if candidates else set()
    return {p: x for p, x in candidates.items() if sum(y in variant for y in x.args) == 1}


class _Count(NamedTuple):
    """Of `while i < n: ...; i += step` and its like."""

    counter: Value
    limit: Value
    step: int
    inclusive: bool
    rest: Region | None  # the `...` of `while i < n and ...`


def _counting_test(loop: Op, machine: Capabilities) -> _Count | None:
    test, rest = loop.regions[0], None
    (condition,), code = test.results, test.ops
    if machine.wide_vectors and condition.op and condition.op in code and is_conjunction(condition):
        code = [op for op in code if op is not condition.op]
        if any(condition in reads(op) for region in loop.regions for op in region.ops):
            return None
        rest, condition = condition.op.regions[0], condition.args[0]
    if (
        loop[ops.BOUND] is not None
        or loop[ops.COLD]
        or condition.kind not in (ops.lt, ops.le)
        or any(op.effect > Effect.PURE for op in code)
        or test.results[0] in loop.regions[1].results
    ):
        return None
    for param, following in _steps(loop).items():
        step = following.args[1]
        if param.type is INT and following.kind is ops.add and isinstance(step, Const):
            own, limit = condition.args if step.number > 0 else condition.args[::-1]
            if own is param and step.number and limit not in defined_in(loop):
                return _Count(param, limit, step.number, condition.kind is ops.le, rest)
    return None


class _Normaliser(HotRewriter):
    b: Folder

    def __init__(self, builder: Folder, function: Function) -> None:
        super().__init__(builder)
        self.source = function

    def applies(self, op: Op) -> bool:
        if op.kind is ops.while_:
            return bool(_counting_test(op, self.b.machine))
        return op.kind is ops.for_ and bool(
            _steps(op) or any(map(self.unrolls, hot(op.regions[0])))
        )

    def unrolls(self, op: Op) -> bool:
        """A short inner loop is better as straight code, which the outer one can vectorise."""
        if op.kind is not ops.for_ or not isinstance(trips := op.args[0], Const):
            return False
        if not self.b.machine.wide_vectors or trips.number > _FEW_TRIPS:
            return False
        code = list(inside(op))
        plain = not any(x.kind in ops.LOOPS or x[ops.PARTIAL] for x in code)
        small = trips.number * len(code) <= _SMALL_WHEN_UNROLLED
        return plain and small and op.regions[0].results[0] is FALSE

    def visit_for(self, op: Op) -> Values:
        b, (body,) = self.b, op.regions
        trips, *initial = self.new(op.args)
        if isinstance(trips, Const) and self.unrolls(op) and any(x.repeats for x in b.scopes):
            b.context.verdicts.notes[op.at] = "unrolled into the loop around it"
            return self.unroll(op, trips.number, const(trips.type, 0), initial)
        if not (steps := _steps(op)):
            return super().visit_for(op)

        def after(count: Value, values: Values) -> Values:
            closed = list(values)
            for n, (param, start) in enumerate(zip(body.params[1:], initial, strict=True)):
                if move := steps.get(param):
                    step = self[other_operand(move, param)]
                    total = b(ops.mul, b.convert(count, param.type), step)
                    closed[n] = b(ops.add if move.kind is ops.add else ops.sub, start, total)
            return closed

        def trip(counter: Value, *values: Value) -> Values:
            return self.inline(body, (counter, *after(counter, values)))

        results = b.loop(trips, initial, trip, **self.hints(op), **op.attrs)
        return after(trips, results) if body.results[0] is FALSE else results

    def visit_while(self, op: Op) -> Values:
        if not (counting := _counting_test(op, self.b.machine)):
            return super().visit_while(op)
        b, (test, body), (param, limit, step, inclusive, rest) = self.b, op.regions, counting
        initial = self.new(op.args)
        start = initial[test.params.index(param)]
        low, high = (start, self[limit]) if step > 0 else (self[limit], start)

        def trip(number: Value, *carried: Value) -> Values:
            if not rest:
                self.inline(test, carried)
                return FALSE, *self.inline(body)
            counter = b(ops.add, start, b(ops.mul, number, step))
            values = [
                counter if p is param else x for p, x in zip(test.params, carried, strict=True)
            ]
            self.inline(Region(test.params, [x for x in test.ops if rest not in x.regions]), values)
            (holds,) = self.inline(rest)
            return b(ops.not_, holds), *b.branch(holds, lambda: self.inline(body), lambda: values)

        def counted() -> Values:
            trips = b(ops.count_steps, low, high, abs(step), inclusive=inclusive)
            return b.loop(trips, initial, trip, **self.hints(op))

        def as_written() -> Values:
            return Rewriter(b, self.map).visit_while(op)

        # A counter that wraps on its way past the limit carries on from the other end.
        overshoot = abs(step) - (not inclusive)
        least, greatest = INT.limits[0] + overshoot, INT.limits[1] - overshoot
        affine = affine_of(self.source, b.context)
        known = affine.facts[limit]
        if not affine.wraps or (known.high <= greatest if step > 0 else least <= known.low):
            return counted()
        stops = b(ops.le, high, greatest) if step > 0 else b(ops.le, least, low)
        return b.branch(stops, counted, as_written, cold=True)


def unroll_scalar_loops(function: Function, context: Context) -> Function:
    """Unroll the small loops that stayed scalar, which spend much of their time on counting.

    for i in range(n):    ->    for i in range(0, n - 3, 4):
        body(i)                     body(i); ...; body(i + 3)
                                for i in range(n - n % 4, n): body(i)
    """
    loops = {op for op in hot(function.body) if _is_small_and_scalar(op)}
    if not loops:
        return function
    return remove_dead_code(_Unroller(Folder(context), loops).function(function))


def _is_scalar_innermost(op: Op) -> bool:
    """A whole `for` that the vectoriser left alone."""
    plain = (x.lanes == 1 and x.kind not in ops.LOOPS for x in inside(op))
    return is_whole_loop(op) and all(plain)


def _is_small_and_scalar(op: Op) -> bool:
    if not _is_scalar_innermost(op) or op.effect is Effect.PINNED:
        return False
    (body,) = op.regions
    straight = body.results[0] is FALSE and not any(x.regions for x in body.ops)
    return straight and len(body.ops) <= _SMALL_BODY


class _Unroller(HotRewriter):
    def __init__(self, builder: Folder, loops: set[Op]) -> None:
        super().__init__(builder)
        self.loops = loops

    def visit_for(self, op: Op) -> Values:
        if op not in self.loops:
            return super().visit_for(op)
        b = self.b
        trips, *initial = self.new(op.args)

        def group(number: Value, *carried: Value) -> Values:
            return FALSE, *self.unroll(op, _COPIES, b(ops.mul, number, _COPIES), carried)

        groups = b(ops.floordiv, trips, _COPIES)
        values = b.loop(groups, initial, group, **self.hints(op), unrolled=_COPIES)
        left = b(ops.mod, trips, _COPIES)
        return self.trips_of(op, left, values, b(ops.sub, trips, left), remainder=True)


def limit_growth(function: Function, context: Context) -> Function:
    """Mark the loops of a very long kernel as cold, which later passes leave alone.

    Each loop that is optimised becomes several, and LLVM's time grows faster than the code.

        for ...  # loop 128    ->    for ...
        for ...  # loop 129          for ... {cold}
    """
    innermost = [op for op in hot(function.body) if op.kind in ops.LOOPS and not _has_loops(op)]
    if not (rest := set(innermost[_MOST_LOOPS:])):
        return function
    refusal = Refusal(
        f"only a kernel's first {_MOST_LOOPS} loops are optimised", "split the kernel"
    )
    context.verdicts.refusals.update(dict.fromkeys((op.at for op in rest), refusal))
    return _Cooler(rest).function(function)


def _has_loops(op: Op) -> bool:
    return any(inner.kind in ops.LOOPS for inner in inside(op))


class _Cooler(Rewriter):
    def __init__(self, loops: set[Op]) -> None:
        super().__init__(Emitter())
        self.loops = loops

    def visit_for(self, op: Op) -> Values:
        trips, *initial = self.new(op.args)
        if op in self.loops:
            return self.trips_of(op, trips, initial, cold=True)
        return self.trips_of(op, trips, initial)
