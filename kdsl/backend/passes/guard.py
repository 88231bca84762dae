"""Bounds-check elimination by loop versioning."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from kdsl.backend.passes.analysis.affine import Affine, Bounds, Poly, affine_of
from kdsl.backend.passes.analysis.limits import Limits, limits_for, within_limits
from kdsl.backend.passes.analysis.safe_loads import safe_loads
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.dead import remove_dead_code
from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.fold import Folder
from kdsl.backend.passes.core.rewrite import HotRewriter, Rewriter, defined_in, hot_regions, inside
from kdsl.ir import ops
from kdsl.ir.nodes import Function, Op, Region, Value
from kdsl.ir.opkind import Effect

Path = tuple[tuple[Value, bool], ...]  # the conditions that lead to an op
_TOO_LONG_TO_COPY = 3000


def guard_ranges(function: Function, context: Context) -> Function:
    """Test a nest's index ranges once, before it starts, and keep the checked nest for failure.

    for i in range(n):           ->    if n < len(a):
        check(i + 1 < len(a))              for i in range(n): use(a[i + 1])
        use(a[i + 1])                  else: the loop as it was
    """
    if not any(op.kind is ops.index for op in function.body.walk()):
        return function
    affine = affine_of(function, context)
    return remove_dead_code(_Guarding(Folder(context), affine).function(function))


@dataclass
class _Proof:
    """An index is in range if these are not negative, or if an invariant condition skips it.

    That was shown in true arithmetic, so it needs the atoms in `limits` to be no larger in size.
    """

    naturals: list[Poly]
    limits: Limits
    skipped_unless: Path
    from_end: bool
    everywhere: bool  # it holds on every trip, whatever path that takes


@dataclass
class _Nest:
    loop: Op
    affine: Affine
    variant: set[Value] = field(init=False)

    def __post_init__(self) -> None:
        self.variant = defined_in(self.loop)
        self.bounds = Bounds(self.affine, [self.loop, *inside(self.loop)], self.variant)

    def indices(self, region: Region, path: Path = ()) -> Iterator[tuple[Op, Path]]:
        for op in region.ops:
            if op.kind is ops.index:
                yield op, path
            for inner in hot_regions(op):
                taken = [(op.args[0], inner is op.regions[0])] if op.kind is ops.if_ else []
                yield from self.indices(inner, (*path, *taken))

    def prove(self, op: Op, path: Path) -> _Proof | None:
        affine, bounds = self.affine, self.bounds
        bounds.relied_on = []
        i, n = affine[op.args[0]], bounds.true_value(op.args[1])
        from_end = affine.facts[op.args[0]].high < 0
        goals = [i + n, -i - 1] if from_end else [i, n - i - 1]
        everywhere, counters = True, affine.mentions(i, bounds.loops)
        for condition, holds in () if path and all(map(self.always_holds, goals)) else path:
            for comparison, slack in self.comparisons(condition, holds):
                sides = [affine.mentions(affine[x], bounds.loops) for x in comparison.args]
                unrelated = set(counters).isdisjoint([*sides[0], *sides[1]])
                if unrelated or (comparison.kind in (ops.eq, ops.ne) and all(sides)):
                    continue
                # The source tests this counter, perhaps to keep the index in range. Unless that
                # can be allowed for, a guard might fail on every call.
                eased = [self.ease(goal, slack) for goal in goals] if slack else goals
                if eased == goals and (everywhere or all(x.constant is None for x in goals)):
                    return None
                goals, everywhere = eased, False
                bounds.relied_on += [affine[x] for x in comparison.args if not affine.is_exact(x)]
        naturals = [x for x in map(bounds.lower, goals) if x and affine.range(x).high >= 0]
        if any(map(self.needs_empty_arrays, naturals)):
            return None  # a loop further in may yet prove it
        if len(naturals) < len(goals) or (limits := limits_for(bounds, naturals)) is None:
            return None
        invariant = tuple(step for step in path if step[0] not in self.variant)
        rectangular = not any(bounds.loops[c].args[0] in self.variant for c in counters)
        everywhere = everywhere and rectangular and not invariant
        everywhere = everywhere and counters == affine.mentions(i, self.variant)
        everywhere = everywhere and not self.needs_its_path(op.args[0])
        return _Proof(naturals, limits, invariant, from_end, everywhere)

    def needs_empty_arrays(self, natural: Poly) -> bool:
        """Whether a guard could hold only if there were no work to do."""
        affine = self.affine
        sizes = (affine.values[atom] for atom in natural.atoms)
        return affine.range(natural).high == 0 and any(x.kind is ops.extent for x in sizes)

    def needs_its_path(self, index: Value) -> bool:
        """Whether an index might differ from its polynomial on a trip that does not reach it."""
        facts = self.affine.facts
        steps = [x for x in self.affine.steps(index) if x in self.variant]
        # A condition may be all that keeps a narrow step from wrapping, or makes a step constant.
        fragile = any(x.type.bits < 64 or facts[x].low == facts[x].high for x in steps)
        return fragile and any(facts.sharpened_operands(x.op) for x in steps if x.op)

    def ease(self, goal: Poly, slack: Poly) -> Poly:
        """Given `slack >= 0`, a smaller goal that mentions fewer of the loop's values."""
        eased = min(goal, goal - slack, key=lambda x: len(self.affine.mentions(x, self.variant)))
        if self.always_holds(eased):
            return eased
        return goal if self.always_holds(goal) or self.loses_a_length(goal, eased) else eased

    def loses_a_length(self, goal: Poly, eased: Poly) -> bool:
        """Whether easing spoils a cancellation, as of `i` in a loop over `range(i, n)`."""
        before, after = self.bounds.lower(goal), self.bounds.lower(eased)
        lost = (before - after).terms if before and after else {}
        return min((c for atoms, c in lost.items() if atoms), default=0) > 0

    def always_holds(self, goal: Poly) -> bool:
        least = self.bounds.lower(goal)
        return least is not None and self.affine.range(least).low >= 0

    def comparisons(
        self, condition: Value, holds: bool | None, depth: int = 8
    ) -> Iterator[tuple[Value, Poly | None]]:
        """A condition's integer comparisons, each with a `slack >= 0` if that is sure to hold."""
        kind, args = condition.kind, condition.args
        if kind in ops.COMPARISONS and args[0].type.is_int:
            slack = None
            if holds is not None and kind in (ops.lt, ops.le):
                gap = self.affine[args[1]] - self.affine[args[0]] - (kind is ops.lt)
                slack = gap if holds else -gap - 1
            yield condition, slack
        elif depth and kind is ops.not_:
            yield from self.comparisons(args[0], None if holds is None else not holds, depth - 1)
        elif depth and kind in (ops.and_, ops.or_, ops.select, ops.if_):
            sure = holds is not None and kind is (ops.and_ if holds else ops.or_)
            for x in args:
                yield from self.comparisons(x, holds if sure else None, depth - 1)


class _Guarding(HotRewriter):
    b: Folder

    def __init__(self, builder: Folder, affine: Affine) -> None:
        super().__init__(builder)
        self.affine = affine
        self.proved: dict[Op, _Proof] = {}
        self.safe: set[Op] = set()

    def visit(self, op: Op) -> Values:
        if proof := self.proved.get(op):
            i, n = self.new(op.args[:2])
            return (self.b(ops.add, i, n) if proof.from_end else i,)
        if op in self.safe:
            return self.b.emit(ops.load, *self.new(op.args), **op.attrs | {"safe": True})
        if op.kind is ops.for_ and op.effect >= Effect.FAULTS and not op[ops.COLD]:
            return self.version(op)
        return super().visit(op)

    def version(self, loop: Op) -> Values:
        b, nest = self.b, _Nest(loop, self.affine)
        proofs = {}
        for op, path in nest.indices(loop.regions[0]):
            if op not in self.proved and (proof := nest.prove(op, path)):
                proofs[op] = proof
        if not proofs:
            return self.visit_for(loop)
        conditions = [self.condition(proof) for proof in proofs.values()]
        in_range = {op.result for op, proof in proofs.items() if proof.everywhere}
        safe = list(safe_loads(loop, nest.variant, in_range))

        def unchecked() -> Values:
            self.proved.update(proofs)
            self.safe.update(safe)
            return self.visit_for(loop)

        def checked() -> Values:
            return Rewriter(b, self.map).visit_for(loop)

        if len(nest.variant) > _TOO_LONG_TO_COPY:
            return self.visit_for(loop)
        limits = [x for proof in proofs.values() for x in proof.limits]
        guard = b.all(*conditions, *within_limits(b, self.affine, limits, self.__getitem__))
        # The guard may be true only because of the path to here, so it must stay to mark the place.
        marked = {"guard": True} if safe and len(b.scopes) > 1 else {}
        return b.branch(guard, unchecked, checked, cold=True, **marked)

    def condition(self, proof: _Proof) -> Value:
        b, affine = self.b, self.affine
        open_ = [x for x in proof.naturals if affine.range(x).low < 0]
        in_range = b.all(*(b(ops.le, 0, affine.emit(b, x, self.__getitem__)) for x in open_))
        skipped = (b(ops.ne, self[c], holds) for c, holds in proof.skipped_unless)
        return b.any(in_range, *skipped)
