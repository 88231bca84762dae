"""Memory dependence analysis: trips are proved independent, refused, or tested at run time."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations_with_replacement

from kdsl.backend.passes.analysis.affine import Affine, Bounds, Poly
from kdsl.backend.passes.analysis.intervals import between
from kdsl.backend.passes.analysis.limits import Limits, limits_for, within_limits
from kdsl.backend.passes.core.fold import Simplifier
from kdsl.backend.passes.core.rewrite import carried
from kdsl.backend.passes.core.verdicts import Refusal
from kdsl.ir import ops
from kdsl.ir.nodes import TRUE, Op, Region, Value

# A condition holds if, in some alternative, no polynomial is negative.
Condition = list[list[Poly]]
_FEWEST_LANES = 4
_MOST_TESTS = 4  # of pairs of accesses to two arrays; with more, the arrays must not overlap
_MOST_PAIRS = 20_000


@dataclass(eq=False)
class Access:
    """Trip `n` touches only the `size` bytes from `start + n * stride`."""

    op: Op
    nested: bool
    stride: Poly | None = None  # None if the place follows no such rule
    base: Poly | None = None  # may depend on inner counters, which `start` and `size` span
    start: Poly | None = None
    size: Poly | None = None
    limits: Limits = field(default_factory=list)  # beyond which the offset may wrap elsewhere

    @property
    def buffer(self) -> Value:
        return self.op.args[0]

    @property
    def writes(self) -> bool:
        return self.op.kind is ops.store

    def __str__(self) -> str:
        return f"`{self.op.at.text or self.buffer.name or 'an array'}`"


def accesses(region: Region, nested: bool = False) -> Iterator[Access]:
    for op in region.ops:
        if op.kind in (ops.load, ops.store) and not op[ops.PARTIAL]:
            yield Access(op, nested)
        for inner in op.regions:
            yield from accesses(inner, nested or op.kind in ops.LOOPS)


def scratch_in(body: Region) -> set[Value]:
    """The buffers that can only be memory which this very trip has allocated."""
    sources: dict[Value, Collection[Value]] = {}
    for op in body.walk():
        if op.kind is ops.alloc:
            sources[op.result] = ()
        elif op.kind is ops.if_:
            for result, *arms in zip(op.results, *(arm.results for arm in op.regions), strict=True):
                sources[result] = arms
        elif op.regions:
            for initial, param, following, result in carried(op):
                sources[param] = sources[result] = initial, following
    found = {x for x in sources if x.type.is_buffer}
    while others := {x for x in found if not found.issuperset(sources[x])}:
        found -= others
    return found


def emit_conditions(
    b: Simplifier, affine: Affine, conditions: list[Condition], new: Callable[[Value], Value]
) -> Value:
    def natural(poly: Poly) -> Value:
        return b(ops.le, 0, affine.emit(b, poly, new))

    return b.all(*(b.any(*(b.all(*map(natural, x)) for x in c)) for c in conditions))


class Dependences:
    """Raises `Refusal` if the trips of the `for` with this body must run one after another.

    In `lockstep`, each op runs for all the overlapping trips before the next one starts; otherwise
    they may run in any order. `delayed(store, access)` says that a store waits for a later access.
    Trips that are already known to be `independent` need no tests. A `trailing` store starts
    at this offset, and moves on by at most one element in a trip.
    """

    def __init__(
        self,
        body: Region,
        affine: Affine,
        disjoint: Callable[[Value, Value], bool],
        lockstep: bool,
        delayed: Callable[[Op, Op], bool] = lambda store, access: False,
        independent: bool = False,
        trailing: Mapping[Op, Poly] = {},
    ) -> None:
        self.affine, self.lockstep, self.trailing = affine, lockstep, trailing
        self.reach = affine.symbol(between(2, 1 << 56))  # how many trips overlap
        self.trips = affine.symbol(between(2, 1 << 56))
        self.most_lanes = 1 << 62
        self.conditions: dict[tuple[Value, Value], list[Condition]] = {}
        self.tested: list[tuple[Access, Access]] = []  # pairs in one array that the guard is for
        self.limits: Limits = []
        self.counter = body.params[0]
        self.variant = {*body.params}
        for op in body.walk():
            self.variant.update(op.results, *(region.params for region in op.regions))
        self.checked = {op.args[0] for op in body.walk() if op.kind is ops.index}
        private = scratch_in(body)
        self.accesses = [x for x in accesses(body) if x.buffer not in private]
        bounds = Bounds(affine, body.walk(), self.variant - {self.counter})
        for access in self.accesses:
            self.summarise(access, bounds)
        if len(self.accesses) * sum(x.writes for x in self.accesses) > _MOST_PAIRS:
            raise Refusal(
                "it has too many array accesses to analyse", "split it into shorter loops"
            )
        pairs = [
            (a, b)
            for a, b in combinations_with_replacement(self.accesses, 2)
            if (a.writes or b.writes) and not (independent or disjoint(a.buffer, b.buffer))
        ]
        tests = Counter((a.buffer, b.buffer) for a, b in pairs)
        for a, b in pairs:
            arrays = a.buffer, b.buffer
            if (
                tests[arrays] > _MOST_TESTS
                and affine.derive(ops.distance, *arrays).constant is None
            ):
                self.conditions[arrays] = [[]]
            else:
                self.separate(a, b, a.writes and a is not b and delayed(a.op, b.op))

    def summarise(self, access: Access, bounds: Bounds) -> None:
        affine, buffer = self.affine, access.buffer
        if buffer in self.variant:
            raise Refusal(f"which array {access} is in changes from trip to trip")
        offset = affine[access.op.args[1]] * buffer.buffer_type.unit
        stride, base = offset.split(affine.number(self.counter))
        bounds.relied_on = []
        span = bounds.span(base)
        polys = (stride, *span) if span else ()
        terms = (term for x in polys for term in affine.terms(x))  # they may hide the counter
        if not span or any(affine.mentions(x, self.variant) for x in terms):
            return
        whole = [stride * affine.atom(self.trips), *span] if self.may_have_wrapped(access) else []
        if (limits := self.limits_for(bounds, whole)) is not None:
            access.stride, access.base, access.start = stride, base, span[0]
            access.size = span[1] - span[0] + buffer.type.element.bits // 8
            access.limits = limits

    def may_have_wrapped(self, access: Access) -> bool:
        """Whether an index may be in range only once it has wrapped, as a test of it allows."""
        affine, steps = self.affine, self.affine.steps(access.op.args[1])
        users = [access.op, *(x.op for x in steps if x.op)]
        tested = self.checked.union(*map(affine.facts.sharpened_operands, users))
        return not all(map(affine.is_exact, steps & tested))

    def limits_for(self, bounds: Bounds, polys: list[Poly]) -> Limits | None:
        """On atoms that are known before the loop, where its trips stand for its counter."""
        affine = self.affine
        if not affine.wraps:
            return []
        if (limits := limits_for(bounds, polys)) is None:
            return None
        counter, trips = affine.number(self.counter), affine.number(self.trips)
        limits = [(trips if atom == counter else atom, size) for atom, size in limits]
        terms = (x for atom, _ in limits for x in affine.terms(affine.atom(affine.values[atom])))
        return None if any(affine.mentions(x, self.variant) for x in terms) else limits

    def separate(self, a: Access, b: Access, delayed: bool) -> None:
        """Note what keeps two accesses, `a` the earlier in the body, from meeting out of order."""
        in_order = self.lockstep and not (a.nested or b.nested)
        if a is b and in_order and (a.stride is None or a.stride.constant is None):
            return  # the highest lane wins, as the last trip would
        tests = self.conditions.setdefault((a.buffer, b.buffer), [])
        shared = a.buffer is b.buffer
        self.limits += a.limits + b.limits
        unit = a.buffer.buffer_type.unit
        if shared and in_order and b.op in self.trailing and not a.writes and a.stride == unit:
            assert a.start  # packing in place never overtakes what it has read
            needed: list[Condition] = [[[a.start - self.trailing[b.op] * unit]]]
        elif a.stride is None or b.stride is None:
            needed = [[]]
        elif a.stride != b.stride or delayed:
            within_trip = [] if delayed else self.columns_apart(a, b) + self.meet_at_corner(a, b)
            needed = [self.footprints_apart(a, b) + within_trip] if shared else [[]]
        else:
            needed = self.trips_apart(a, b, in_order)
        for condition in map(self.decide, needed):
            if shared and not condition:
                raise self.refusal(a, b)
            if [] not in condition and condition not in tests:
                tests.append(condition)
                self.tested += [(a, b)] * (shared and b.op not in self.trailing)

    def gap(self, a: Access, b: Access) -> Poly:
        assert a.start and b.start
        return b.start - a.start + self.affine.derive(ops.distance, b.buffer, a.buffer)

    def trips_apart(self, a: Access, b: Access, in_order: bool) -> list[Condition]:
        assert a.stride and a.size and b.size and a.base and b.base
        stride, gap = a.stride, self.gap(a, b)
        shift = b.base - a.base + self.affine.derive(ops.distance, b.buffer, a.buffer)
        trips = quotient.constant if (quotient := shift.multiple_of(stride)) else None
        if trips and stride != 0 and (trips > 0 or not in_order):
            # With constant shapes, the next row looks like a trip beyond the last.
            exists = abs(trips) <= self.affine.facts[self.counter].high
            if abs(trips) < _FEWEST_LANES or (exists and not self.lockstep):
                if a.buffer is b.buffer:
                    raise self.refusal(a, b, trips)
                return [[]]
            self.most_lanes = min(self.most_lanes, abs(trips))
        match [x.constant for x in (stride, gap, a.size, b.size)]:
            case [int(step), int(offset), int(first), int(second)] if step:
                if first <= offset % abs(step) <= abs(step) - second:
                    return []  # interleaved, like the fields of records
        columns = self.columns_apart(a, b)
        forward = self.later_trips_miss(gap, stride, a.size, b.size) + columns
        backward = self.later_trips_miss(-gap, stride, b.size, a.size) + columns
        return [forward] if in_order else [forward, backward]

    def later_trips_miss(self, gap: Poly, stride: Poly, first: Poly, second: Poly) -> Condition:
        """The first access, in any of the next overlapping trips, misses this trip's second."""
        furthest = stride * (self.affine.atom(self.reach) - 1)
        return [
            [stride, stride - gap - second],
            [stride, gap - furthest - first],
            [-stride, gap - stride - first],
            [-stride, furthest - gap - second],
        ]

    def columns_apart(self, a: Access, b: Access) -> Condition:
        """Each trip keeps to a column, and the overlapping trips' columns lie within one row."""
        assert a.stride and b.stride and a.base and b.base
        affine, terms = self.affine, [*self.affine.terms(a.base), *self.affine.terms(b.base)]
        moves = [term for term in terms if affine.mentions(term, self.variant)]
        if not moves or a.buffer is not b.buffer:
            return []
        row, _ = moves[0].split(affine.number(affine.mentions(moves[0], self.variant)[0]))
        if affine.mentions(row, self.variant):
            return []
        if not all(
            move.multiple_of(row) for move in (*moves, b.base - a.base, b.stride - a.stride)
        ):
            return []
        step = min(a.stride, b.stride, key=lambda stride: len(stride.terms))
        size, width = a.buffer.type.element.bits // 8, step * affine.atom(self.reach)
        return [[step * s - size, row * r - width * s] for s in (1, -1) for r in (1, -1)]

    def meet_at_corner(self, a: Access, b: Access) -> Condition:
        """Like `d[i, j]` and `d[j, i]` in a triangle: they share only a first or a last trip's."""
        assert a.stride and b.stride
        row, column = sorted((a.stride, b.stride), key=lambda stride: stride.constant is None)
        size = a.buffer.type.element.bits // 8
        if row != size or column.constant is not None or a.size != size or b.size != size:
            return []
        gap, trips = self.gap(a, b), self.affine.atom(self.trips)
        gap = gap if gap == 0 else gap + (b.stride - a.stride) * (trips - 1)
        return [[gap, -gap, column - row * trips]]

    def footprints_apart(self, a: Access, b: Access) -> Condition:
        """All that one access touches in the whole loop lies below all that the other does."""
        last = self.affine.atom(self.trips) - 1

        def below(x: Access, y: Access) -> list[Poly]:
            assert x.stride and y.stride and x.size
            room = self.gap(x, y) - x.size
            return [
                room + y.stride * last * m - x.stride * last * n for m in (0, 1) for n in (0, 1)
            ]

        return [below(a, b), below(b, a)]

    def decide(self, condition: Condition) -> Condition:
        """Without what is known to be true or false. `[]` never holds, and `[[]]` always does."""
        bounds = self.affine.range
        possible = [x for x in condition if all(bounds(poly).high >= 0 for poly in x)]
        return [[poly for poly in x if bounds(poly).low < 0] for x in possible]

    def refusal(self, a: Access, b: Access, trips: int | None = None) -> Refusal:
        store, other = (b, a) if b.writes else (a, b)
        if a is b:
            why = f"different trips may store to the same element in {a}"
            return Refusal(why, "keep the running value in a variable and store it after the loop")
        verb = "stores" if other.writes else "reads"
        if trips is None:
            why = f"what one trip stores in {store} may be what another {verb} in {other}"
        else:
            count = "one trip" if abs(trips) == 1 else f"{abs(trips)} trips"
            when = "later" if (trips > 0) == (store is b) else "earlier"
            why = f"{store} is stored to the element that {other} {verb} {count} {when}"
        return Refusal(why, "store to a separate array, or loop innermost over an independent axis")

    def guard(
        self, b: Simplifier, new: Callable[[Value], Value], reach: Value, trips: Value
    ) -> Value:
        """Emit the test that `reach` of the loop's `trips` may overlap."""
        symbols = {self.reach: reach, self.trips: trips}

        def value(x: Value) -> Value:
            return symbols.get(x) or new(x)

        def holds(conditions: list[Condition]) -> Value:
            return emit_conditions(b, self.affine, conditions, value)

        def apart_or(apart: Value, conditions: list[Condition]) -> Value:
            return b.branch(apart, lambda: [TRUE], lambda: [holds(conditions)], cold=True)[0]

        tests = list(within_limits(b, self.affine, self.limits, value))
        for (first, second), conditions in self.conditions.items():
            if first is second:
                tests.append(holds(conditions))
            elif conditions:
                apart = b(ops.not_, b(ops.overlaps, new(first), new(second)))
                if [] not in conditions:
                    apart = apart_or(apart, conditions)
                tests.append(apart)
        return b.all(*tests)
