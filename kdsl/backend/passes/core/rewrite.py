"""The base of every pass: one sweep that copies a function through a builder, with changes."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from kdsl.backend.passes.core.emit import Emitter, Values, Writes
from kdsl.ir import ops
from kdsl.ir.nodes import FALSE, Const, Function, Op, Region, Value, const
from kdsl.ir.opkind import Attrs, Effect
from kdsl.ir.types import Buffer


def carried(loop: Op) -> Iterator[tuple[Value, Value, Value, Value]]:
    """For each carried value: initial, the region's parameter, the next, and the result."""
    skip = loop.kind is ops.for_
    params, following = loop.regions[0].params[skip:], loop.regions[-1].results[skip:]
    return zip(loop.args[skip:], params, following, loop.results, strict=True)


def is_whole_loop(op: Op) -> bool:
    """A hot `for` that runs all its trips itself, and is no piece of a transformed loop."""
    pieces = (ops.SHORT_SUM, ops.SPANS, ops.PARALLEL, ops.REMAINDER, ops.BAILS, ops.LOCKSTEP)
    return op.kind is ops.for_ and not any(op[x] for x in (ops.COLD, ops.APART, ops.SUM, *pieces))


def is_conjunction(x: Value) -> bool:
    """The result of `p and q`, where `q` is worked out only if `p` holds."""
    if not x.op or x.kind is not ops.if_ or not x.op.has_only(ops.EXPRESSION):
        return False
    return not x.op.regions[1].ops and x.op.regions[1].results == (FALSE,)


def trip_count(loop: Op) -> Values:
    """That of a `for`; a `while` has none."""
    return loop.args[:1] if loop.kind is ops.for_ else ()


def most_trips(loop: Op) -> int | None:
    """Of a `for` whose count is a constant, or is plainly limited by one."""
    count = loop.args[0] if loop.kind is ops.for_ else None
    limits = count.args if count and count.kind in (ops.min_, ops.and_) else [count]
    natural = (x.number for x in limits if isinstance(x, Const) and x.number >= 0)
    return min(natural, default=None)


def deciders(loop: Op) -> Values:
    """The values that say when a loop ends: its trip count, and its test or stop flag."""
    return *trip_count(loop), loop.regions[0].results[0]


def place_of(op: Op) -> Value:
    """The offset of a load or a store, or the index of an `index`."""
    return op.args[0] if op.kind is ops.index else op.args[1]


def other_operand(x: Value, known: Value) -> Value:
    return x.args[1] if x.args[0] is known else x.args[0]


def divisor(x: Value) -> int:
    """If `x` is a quotient or a remainder by a positive constant, that constant; else 0."""
    match x:
        case Value(ops.floordiv | ops.mod, (_, Const(n))) if n > 0:
            return int(n)
        case Value(ops.shr, (_, Const(n))) if 0 <= n < 31:
            return 1 << int(n)
        case Value(ops.and_, (_, Const(n))) if n > 0 and not n & n + 1:
            return int(n) + 1
    return 0


def without_proof(op: Op) -> Attrs:
    """Its attributes, for a copy that stands where a `SAFE` load's proof does not reach."""
    return {name: x for name, x in op.attrs.items() if name != ops.SAFE.name}


def uniform(x: Value) -> Value | None:
    """The scalar that a vector repeats, if that is plain to see."""
    if isinstance(x, Const):
        return None if x.number is None else const(x.type.element, x.value.flat[0])
    return x.args[0] if x.kind is ops.splat else None


def split_evenly(values: Values, parts: int) -> list[Values]:
    """Cut into runs of equal length."""
    each = len(values) // parts
    return [values[n * each : (n + 1) * each] for n in range(parts)]


def inside(op: Op) -> Iterator[Op]:
    for region in op.regions:
        yield from region.walk()


def defined_in(loop: Op) -> set[Value]:
    return set().union(*(region.definitions() for region in loop.regions))


def written_buffers(op: Op) -> Iterator[Value]:
    if op.kind.effect >= Effect.WRITES:
        yield from (x for x in op.args if isinstance(x.type, Buffer))


class Rewriter:
    """Copies code through a builder. Subclasses override `visit`, or its cases."""

    def __init__(self, builder: Emitter, known: dict[Value, Value] | None = None) -> None:
        self.b = builder
        self.map: dict[Value, Value] = {} if known is None else known

    def __getitem__(self, old: Value) -> Value:
        return self.map.get(old, old)

    def new(self, old: Iterable[Value]) -> list[Value]:
        get = self.map.get
        return [get(x, x) for x in old]

    def bind(self, old: Values, new: Values) -> None:
        for before, after in zip(old, new, strict=True):
            self.map[before] = after
            if before.name and not isinstance(after, Const):
                after.name = after.name or before.name

    def function(self, function: Function) -> Function:
        body = self.b.current
        body.params = tuple(self.new(function.body.params))
        self.b.at = function.interface.at
        body.results = tuple(self.inline(function.body, body.params))
        return replace(function, body=body)

    def inline(self, region: Region, arguments: Values = ()) -> Values:
        """Copy a region's ops to where the builder is, and give its results."""
        self.bind(region.params, arguments)
        at = self.b.at
        for op in region.ops:
            self.b.at = op.at if op.at.line else at
            self.bind(op.results, self.visit(op))
        self.b.at = at
        return self.new(region.results)

    def visit(self, op: Op) -> Values:
        if not op.regions:
            return self.b.make(op.kind, tuple(self.new(op.args)), op.attrs)
        if op.kind is ops.if_:
            return self.visit_if(op)
        return self.visit_for(op) if op.kind is ops.for_ else self.visit_while(op)

    def visit_if(self, op: Op) -> Values:
        then, otherwise = op.regions
        return self.b.branch(
            self[op.args[0]], lambda: self.inline(then), lambda: self.inline(otherwise), **op.attrs
        )

    def visit_for(self, op: Op) -> Values:
        trips, *initial = self.new(op.args)
        return self.trips_of(op, trips, initial)

    def trips_of(
        self, loop: Op, trips: Value, initial: Values, first: Value | None = None, **attrs: object
    ) -> Values:
        """A copy of a `for` that runs `trips` of its trips, from the one numbered `first`.

        `attrs` are added to its own; None removes one.
        """
        (body,) = loop.regions

        def trip(counter: Value, *values: Value) -> Values:
            number = counter if first is None else self.b(ops.add, counter, first)
            return self.inline(body, (number, *self.steady(loop, values)))

        merged: Attrs = {name: x for name, x in (loop.attrs | attrs).items() if x is not None}
        return self.b.loop(trips, initial, trip, **self.hints(loop), **merged)

    def unroll(self, loop: Op, copies: int, first: Value, values: Values) -> Values:
        """Trips of a `for` that never stops early, as straight code. Gives the carried values."""
        for copy in range(copies):
            counter = self.b(ops.add, first, copy)
            values = self.inline(loop.regions[0], (counter, *values))[1:]
        return values

    def visit_while(self, op: Op) -> Values:
        test, body = op.regions

        def holds(*values: Value) -> Value:
            return self.inline(test, values)[0]

        initial, hints = self.new(op.args), self.hints(op)
        return self.b.repeat(initial, holds, lambda *_: self.inline(body), **hints, **op.attrs)

    def steady(self, loop: Op, values: Values) -> Values:
        """The carried values as a trip sees them: a flag that stops the loop is still false."""
        stop = loop.regions[0].results[0]
        return [
            FALSE if initial is FALSE and following is stop else value
            for value, (initial, _, following, _) in zip(values, carried(loop), strict=True)
        ]

    def hints(self, loop: Op) -> Attrs:
        """What the builder should know of a loop before it sees the body."""
        if loop.effect < Effect.WRITES:
            return {"writes": ()}
        timed = loop.effect is Effect.PINNED and any(op.kind is ops.cycles for op in inside(loop))
        return {"writes": self.writes(loop), "sealed": timed}

    def writes(self, loop: Op) -> Writes:
        buffers = {x for op in inside(loop) for x in written_buffers(op)}
        if all(x.op is None and x in self.map and self[x] is x for x in buffers):
            return buffers  # the function's parameters
        local = buffers & defined_in(loop)
        if any(x.kind is not ops.alloc for x in local):
            return None
        return set(self.new(buffers - local))


class HotRewriter(Rewriter):
    """Copies the code marked `cold` as it is, so that a subclass sees only the rest."""

    def visit(self, op: Op) -> Values:
        if not op[ops.COLD]:
            return super().visit(op)
        plain = Rewriter(self.b, self.map)
        if op.kind is not ops.if_:
            return plain.visit(op)
        then, otherwise = op.regions
        return self.b.branch(
            self[op.args[0]], lambda: self.inline(then), lambda: plain.inline(otherwise), **op.attrs
        )


def hot_regions(op: Op) -> tuple[Region, ...]:
    if not op[ops.COLD]:
        return op.regions
    return op.regions[:1] if op.kind is ops.if_ else ()


def hot(region: Region) -> Iterator[Op]:
    """As `Region.walk`, without the cold code."""
    for op in region.ops:
        if hot_regions(op) or not op.regions:
            yield op
        for inner in hot_regions(op):
            yield from hot(inner)
