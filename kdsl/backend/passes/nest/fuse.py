"""Loop fusion, for neighbouring nests of one shape that go through the same elements."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

from kdsl.backend.passes.analysis.affine import Poly
from kdsl.backend.passes.analysis.distances import Distances, Pair
from kdsl.backend.passes.analysis.estimates import counter_of, memory_ops
from kdsl.backend.passes.analysis.uses import reads
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.dead import remove_dead_code
from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.fold import Folder
from kdsl.backend.passes.core.rewrite import (
    HotRewriter,
    Rewriter,
    defined_in,
    hot,
    hot_regions,
    inside,
)
from kdsl.backend.passes.core.verdicts import Refusal
from kdsl.backend.passes.nest.interchange import perfect_nest
from kdsl.backend.passes.nest.transform import (
    Survey,
    cannot_fail,
    inner_loops,
    runs_every_trip,
    vectorises,
    without,
    would_vectorise,
)
from kdsl.ir import ops
from kdsl.ir.nodes import FALSE, TRUE, Function, Op, Region, Value
from kdsl.ir.opkind import Effect

_MOST_ROUNDS = 3  # each joins nests in pairs
_MOST_OPS, _MOST_ARRAYS = 80, 8  # beyond which registers, or the prefetcher's streams, run out


def fuse_nests(function: Function, context: Context) -> Function:
    """Run two nests as one, if each trip of the second needs only the same trip of the first.

    for i in range(n): t[i] = 2 * x[i]       ->    for i in range(n):
    for i in range(n): y[i] = t[i] * x[i]              y[i] = 2 * x[i] * x[i]
    """
    for _ in range(_MOST_ROUNDS if context.machine.wide_vectors else 0):
        survey = Survey(function, context)
        regions = [function.body, *(x for op in hot(function.body) for x in hot_regions(op))]
        fusions = [fusion for region in regions for fusion in _fusions(region, survey)]
        if not fusions:
            break
        function = remove_dead_code(_Fuser(Folder(context), fusions).function(function))
    return function


class _Nest:
    """A perfect nest that cannot fail. `whole` is the guard around it, or else its outer loop."""

    def __init__(self, whole: Op) -> None:
        self.whole, self.is_guarded = whole, whole.kind is ops.if_ and whole[ops.COLD]
        self.code = whole.regions[0] if self.is_guarded else Region((), [whole], whole.results)
        busy = [op for op in self.code.ops if op.regions or op.effect > Effect.PURE]
        if len(busy) != 1 or not runs_every_trip(busy[0]) or not cannot_fail(busy[0]):
            raise Refusal("it is not a plain loop")
        self.levels = perfect_nest(busy[0])
        if inner_loops(self.levels[-1]) or (len(self.levels) > 1 and self.levels[-1].results):
            raise Refusal("it is not a perfect nest")
        if busy[0].results != self.levels[-1].results or any(x[ops.PARTIAL] for x in inside(whole)):
            raise Refusal("it carries values past its inner loop")
        if busy[0][ops.PRANGE] and busy[0].results:
            raise Refusal("the order of its totals depends on its size")
        self.accesses = memory_ops(inside(busy[0]))
        self.arrays = {op.args[0] for op in self.accesses}


def _fusions(region: Region, survey: Survey) -> Iterator["_Fusion"]:
    first = None
    for op in region.ops:
        waits = first and not {*first.whole.results}.isdisjoint(reads(op))
        if op.effect is Effect.PURE and not op.regions and not waits:
            continue
        second = None
        with suppress(Refusal):
            second = _Nest(op)
            if first and not waits:
                yield _Fusion(first, second, survey)
                second = None
        first = second


class _Fusion:
    def __init__(self, first: _Nest, second: _Nest, survey: Survey) -> None:
        self.first, self.second = first, second
        shapes = [[(x.args[0], x.attrs) for x in nest.levels] for nest in (first, second)]
        local = defined_in(first.whole) | defined_in(second.whole)
        arrays = first.arrays | second.arrays
        if shapes[0] != shapes[1] or not local.isdisjoint([*arrays, *(n for n, _ in shapes[0])]):
            raise Refusal("their shapes differ")
        size = sum(1 for nest in (first, second) for _ in inside(nest.levels[-1]))
        if first.arrays.isdisjoint(second.arrays) or size > _MOST_OPS or len(arrays) > _MOST_ARRAYS:
            raise Refusal("they would gain nothing")
        self.survey, self.local = survey, local
        self.distances = {
            nest: Distances(nest.levels, survey.estimates) for nest in (first, second)
        }
        self.pairs: dict[Pair, bool] = {}  # of arrays, and whether they may be the very same one
        for a, b in product(first.accesses, second.accesses):
            if ops.store in (a.kind, b.kind):
                self.separate(a, b)
        # Two totals that wait for each trip may wait together, but one would hold back a vector.
        in_lanes = [vectorises(nest.levels[-1], survey) for nest in (first, second)]
        only_totals = first.whole.effect < Effect.WRITES and second.whole.effect < Effect.WRITES
        if not all(in_lanes) and (any(in_lanes) or not only_totals):
            raise Refusal("only one would run in lanes")
        # A carried value may need a check, which holds back the stores that the second reads.
        if all(in_lanes) and any(nest.levels[0].results for nest in (first, second)):
            if not would_vectorise(lambda b: _Fuser(b, []).together(self), survey):
                raise Refusal("together they would not run in lanes")

    def separate(self, a: Op, b: Op) -> None:
        """Note what makes two accesses meet only in the same trip."""
        buffers = a.args[0], b.args[0]
        nest, store = (self.first, a) if a.kind is ops.store else (self.second, b)
        place = self.place(a)
        together = place is not None and place == self.place(b) and a.args[0].type == b.args[0].type
        together = together and self.distances[nest].between(store, store) == (0,) * len(
            nest.levels
        )
        if buffers[0] is not buffers[1]:
            self.pairs[buffers] = self.pairs.get(buffers, True) and together
        elif not together:
            raise Refusal("a trip of one needs another of the other")

    def place(self, access: Op) -> Poly | None:
        """Its offset, in the first nest's counters."""
        affine = self.survey.affine
        offset = affine[access.args[1]]
        for ours, theirs in zip(self.first.levels, self.second.levels, strict=True):
            step, rest = offset.split(affine.number(counter_of(theirs)))
            offset = step * affine.atom(counter_of(ours)) + rest
        counters = {counter_of(loop) for loop in self.first.levels}
        return None if affine.mentions(offset, self.local - counters) else offset

    def handovers(self) -> dict[Op, Op]:
        """Each load from a temporary that nothing else reads, with the store that it would read."""
        code = list(self.survey.function.body.walk())
        own = {x for nest in (self.first, self.second) for x in (nest.whole, *inside(nest.whole))}
        outside = {x for op in code if op not in own for x in op.args}
        outside.update(
            self.survey.function.body.results, *(r.results for x in code for r in x.regions)
        )
        found: dict[Op, Op] = {}
        for store in self.first.levels[-1].regions[0].ops:
            if store.kind is ops.store and (array := store.args[0]).kind is ops.alloc:
                uses = [x for x in (*self.first.accesses, *self.second.accesses) if array in x.args]
                loads = [x for x in self.second.accesses if x in uses and x.kind is ops.load]
                if array not in outside and len(uses) == len(loads) + 1:
                    found |= dict.fromkeys(loads, store)
        return found


class _Fuser(HotRewriter):
    b: Folder

    def __init__(self, builder: Folder, fusions: list[_Fusion]) -> None:
        super().__init__(builder)
        self.fusions = {fusion.second.whole: fusion for fusion in fusions}
        self.put_off = {fusion.first.whole for fusion in fusions}
        self.handed: dict[Op, Op] = {}

    def visit(self, op: Op) -> Values:
        if op in self.put_off:
            return op.results
        if op in self.handed:
            return [self[self.handed[op].args[2]]]
        if op.kind is ops.store and op in self.handed.values():
            return ()
        if not (fusion := self.fusions.get(op)):
            return super().visit(op)
        b, nests, plain = self.b, (fusion.first, fusion.second), Rewriter(self.b, self.map)

        def apart(pair: Pair, may_be_same: bool) -> Value:
            arrays = self.new(pair)
            if (meet := b(ops.overlaps, *arrays)) is FALSE or not may_be_same:
                return b(ops.not_, meet)
            return b(ops.or_, b(ops.not_, meet), b(ops.eq, b(ops.distance, *arrays), 0))

        def as_one() -> Values:
            joined = b.context.verdicts.joined
            for one, other in zip(fusion.first.levels, fusion.second.levels, strict=True):
                if one.at != other.at and other.at not in joined:  # or it could lead back here
                    joined[one.at] = other.at
            return self.together(fusion)

        def in_turn() -> Values:
            return [x for nest in nests for x in plain.visit(nest.whole)]

        guards = [self[nest.whole.args[0]] if nest.is_guarded else TRUE for nest in nests]
        guards += [x.guard(b, self.__getitem__) for x in fusion.distances.values()]
        safe = b.all(*guards, *(apart(*item) for item in fusion.pairs.items()))
        marked = {"guard": True} if any(nest.whole[ops.GUARD] for nest in nests) else {}
        results = b.branch(safe, as_one, in_turn, cold=True, **marked)
        self.bind(fusion.first.whole.results, results[: len(fusion.first.whole.results)])
        return results[len(fusion.first.whole.results) :]

    def together(self, fusion: _Fusion) -> Values:
        b, nests = self.b, (fusion.first, fusion.second)
        self.handed = fusion.handovers()

        def level(depth: int) -> Values:
            loops = one, other = [nest.levels[depth] for nest in nests]
            own = len(one.results)

            def trip(counter: Value, *values: Value) -> Values:
                following: list[Value] = []
                for nest, xs in zip(nests, (values[:own], values[own:]), strict=True):
                    body, rest = nest.levels[depth].regions[0], nest.levels[depth + 1 :]
                    code = without(body, rest[0]) if rest else body
                    following += self.inline(code, (counter, *xs))[1:]
                return FALSE, *(level(depth + 1) if rest else following)

            b.at, initial = other.at, self.new(x for loop in loops for x in loop.args[1:])
            writes = [self.writes(loop) for loop in loops]
            stored = None if None in writes else {x for part in writes for x in part or ()}
            return b.loop(self[one.args[0]], initial, trip, stored, **one.attrs)

        for nest in nests:
            self.inline(Region(ops=nest.code.ops[: nest.code.ops.index(nest.levels[0])]))
        self.bind([x for nest in nests for x in nest.levels[0].results], level(0))
        tails = (nest.code.ops[nest.code.ops.index(nest.levels[0]) + 1 :] for nest in nests)
        self.inline(Region(ops=[op for tail in tails for op in tail]))
        return self.new(x for nest in nests for x in nest.code.results)
