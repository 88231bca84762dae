"""The cost model of loop nests: likely sizes, and what an access costs along each loop.

Shapes are known only at run time, so sizes are guessed from how the source uses them. A guess
steers a choice, and never a result.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from math import prod

from kdsl.backend.passes.analysis.affine import Affine, Poly
from kdsl.backend.passes.analysis.divergence import dependents
from kdsl.backend.passes.core.cost import GATHER, WIDEST_SHUFFLE
from kdsl.backend.passes.core.rewrite import defined_in, hot, inside
from kdsl.ir import ops
from kdsl.ir.lazy import cached_property
from kdsl.ir.nodes import Const, Op, Region, Value
from kdsl.ir.opkind import OpKind
from kdsl.ir.types import INT

LONG, SHORT = 1024, 4  # an array's axis; a filter's width, or a shift
_ARITHMETIC = (ops.add, ops.sub, ops.mul, ops.neg, ops.abs_, ops.min_, ops.max_)
_DIVISIONS = (ops.floordiv, ops.shr, ops.mod, ops.and_)
_LOOK_BACK = 12  # ops


def counter_of(loop: Op) -> Value:
    return loop.regions[0].params[0]


def memory_ops(code: Iterable[Op]) -> list[Op]:
    return [op for op in code if op.kind in (ops.load, ops.store) and not op[ops.PARTIAL]]


class Estimates:
    def __init__(self, body: Region, affine: Affine) -> None:
        self.affine = affine
        self.loops = {counter_of(op): op for op in body.walk() if op.kind is ops.for_}
        # Rare copies and the few trips at an edge say nothing of a size.
        self._usual = [op for op in hot(body) if op.kind is ops.for_ and not op[ops.REMAINDER]]
        self._values: dict[Value, int] = {}
        self._varying: dict[Op, set[Value]] = {}

    # Sizes

    @cached_property
    def _window_sizes(self) -> set[Value]:
        windows = filter(self._is_window, self._usual)
        return {x for loop in windows for x in _sources(loop.args[0])} - self._lengths(outer=True)

    @cached_property
    def _long(self) -> set[Value]:
        return self._lengths(outer=False) - self._window_sizes

    @cached_property
    def _divisors(self) -> set[Value]:
        """The `r` of `range(n // r)`: the size of a block."""
        counts = (self.affine[op.args[0]] for op in self._usual)
        ends = [self.affine.values[atom] for count in counts for atom in count.atoms]
        ends += [y for x in ends if x.kind is ops.max_ for y in x.args]
        return {x.args[1] for x in ends if x.kind is ops.floordiv}

    def _lengths(self, outer: bool) -> set[Value]:
        loops = (op for op in self._usual if not (outer and self._is_window(op)))
        return {x for loop in loops for x in _sources(loop.args[0], growing=True)}

    def _is_window(self, loop: Op) -> bool:
        """Like `k` in `total += a[i + k]`: it makes a total, and slides with another loop."""
        affine, own = self.affine, self.affine.number(counter_of(loop))
        count = loop.args[0]
        if not loop.results or (self._moves(count) and not _is_clamped(count)):
            return False
        if not self._divisors.isdisjoint(_sources(count)):
            return True
        for op in inside(loop):
            if op.kind in (ops.add, ops.sub) and op.result.type.is_int:
                terms = affine[op.result].terms
                starts = (affine.values[m[0]] for m in terms if len(m) == 1 and m != (own,))
                if (own,) in terms and any(map(self._moves, starts)):
                    return True
        return False

    def _moves(self, x: Value) -> bool:
        return not self.loops.keys().isdisjoint(_sources(x))

    def value(self, x: Value, depth: int = _LOOK_BACK) -> int:
        """A likely value of an integer."""
        if isinstance(x, Const):
            return int(x.number)
        if x not in self._values:
            self._values[x] = self._guess(x, depth - 1) if depth else SHORT
        return self._values[x]

    def _guess(self, x: Value, depth: int) -> int:
        if x in self.loops:  # about half way, and no two alike
            return self.trips(self.loops[x]) * (32 - [*self.loops].index(x) % 8) // 64
        if derived := self.affine.derivation(x):
            kind, operands = derived
            numbers = [self.poly(y) for y in operands if isinstance(y, Poly)]
            return _evaluate(kind, numbers) if numbers else LONG**3
        if x.kind is ops.extent:
            return SHORT if x in self._window_sizes else LONG
        if x.op and x.kind is ops.stride:
            return LONG ** max(3 - x.op[ops.AXIS], 1)
        if x.kind in (*_ARITHMETIC, *_DIVISIONS, ops.count_steps):
            return _evaluate(x.kind, [self.value(y, depth) for y in x.args])
        match x:
            case Value(ops.select, (Value(ops.lt, (y, Const(0))), wrapped, plain)) if y.type is INT:
                return self.value(wrapped if self.value(y, depth) < 0 else plain, depth)
        if choices := _choices(x):
            return max(self.value(y, depth) for y in choices)
        return LONG if x in self._long else SHORT

    def poly(self, poly: Poly) -> int:
        values, terms = self.affine.values, poly.terms.items()
        return sum(c * prod(self.value(values[atom]) for atom in m) for m, c in terms)

    def trips(self, loop: Op) -> int:
        return max(self.value(loop.args[0]), 1)

    # Accesses

    def varying(self, loop: Op) -> set[Value]:
        """What differs between a loop's trips, at the same trips of the loops inside it."""
        if loop not in self._varying:
            self._varying[loop] = dependents(loop.regions[0], loop.regions[0].params)
        return self._varying[loop]

    def stride(self, access: Op, loop: Op) -> Poly | None:
        """In offsets, from one of a loop's trips to the next; None if it is uneven."""
        found = self.affine.linear(access.args[1], counter_of(loop), self.varying(loop))
        return found[0] if found else None

    def access_cost(self, access: Op, loop: Op) -> int:
        """Of a register's worth of trips, if this loop is in the lanes."""
        stride = self.stride(access, loop)
        step = None if stride is None else stride.constant
        if step is None or abs(step) > WIDEST_SHUFFLE:
            return GATHER + 2 * (access.kind is ops.store)
        if step == 0:  # a total in memory cannot go in the lanes
            return GATHER if access.kind is ops.store else 1
        return abs(step)

    def traffic(self, accesses: Iterable[Op], loop: Op) -> int:
        return sum(self.access_cost(op, loop) for op in accesses)


def is_narrow(loop: Op) -> bool:
    """Whether it runs along rows that the caller has found to be narrow."""
    return any(x.op and x.op[ops.NARROW] for x in _sources(loop.args[0]))


def is_rectangular(outer: Op, inner: Iterable[Op]) -> bool:
    variant = defined_in(outer)
    return all(op.kind is ops.for_ and op.args[0] not in variant for op in inner)


def _choices(x: Value) -> list[Value]:
    """The integers of which `x` is one."""
    if x.op and x.kind is ops.if_:
        return [region.results[x.op.results.index(x)] for region in x.op.regions]
    if x.kind in (ops.convert, ops.index) and x.args[0].type.is_int:
        return [x.args[0]]
    return list(x.args[1:]) if x.kind is ops.select else []


def _is_clamped(count: Value, depth: int = 6) -> bool:
    if count.kind is ops.min_:
        return True
    plain = count.kind in (*_ARITHMETIC, ops.count_steps)
    operands = count.args if plain else _choices(count)
    return depth > 0 and any(_is_clamped(x, depth - 1) for x in operands)


def _sources(x: Value, growing: bool = False, depth: int = 6) -> Iterator[Value]:
    """What a count is computed from; with `growing`, only what makes it larger."""
    operands = _choices(x)
    if x.kind in _ARITHMETIC:
        operands = [] if growing and x.kind is ops.neg else list(x.args)
        if growing and x.kind is ops.sub:  # of `max(stop, start) - start`, only `stop`
            ends = x.args[0].args if x.args[0].kind is ops.max_ else x.args[:1]
            operands = [end for end in ends if end is not x.args[1]]
    elif x.kind in _DIVISIONS:
        operands = [x.args[0]]
    elif x.kind is ops.count_steps:
        operands = list(x.args[growing:2])
    elif not operands and not isinstance(x, Const):
        yield x
    for operand in operands if depth else ():
        yield from _sources(operand, growing, depth - 1)


def _evaluate(kind: OpKind | None, numbers: list[int]) -> int:
    if kind:
        with suppress(OverflowError):
            return int(kind(*numbers))
    return LONG**3
