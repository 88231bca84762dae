"""What the nest passes share: finding the loops that a rule suits, and rewriting them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from kdsl.backend.passes.analysis.affine import Affine, affine_of
from kdsl.backend.passes.analysis.distances import Pair, are_apart
from kdsl.backend.passes.analysis.estimates import Estimates
from kdsl.backend.passes.analysis.ranges import Facts
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.dead import remove_dead_code, without_dead_code
from kdsl.backend.passes.core.emit import Emitter, Values
from kdsl.backend.passes.core.fold import Folder
from kdsl.backend.passes.core.rewrite import (
    HotRewriter,
    Rewriter,
    defined_in,
    hot,
    hot_regions,
    inside,
    is_whole_loop,
)
from kdsl.backend.passes.core.verdicts import Refusal
from kdsl.backend.passes.vector.plan import Plan
from kdsl.ir import ops
from kdsl.ir.lazy import cached_property
from kdsl.ir.nodes import FALSE, TRUE, Function, Op, Region, Value
from kdsl.ir.opkind import Effect
from kdsl.ir.types import INT


class Survey:
    """The analyses of one function, each made when a rule first asks for it."""

    def __init__(self, function: Function, context: Context) -> None:
        self.function, self.context, self.machine = function, context, context.machine

    @cached_property
    def affine(self) -> Affine:
        return affine_of(self.function, self.context)

    @cached_property
    def estimates(self) -> Estimates:
        return Estimates(self.function.body, self.affine)


@dataclass
class Change:
    """What to emit in a loop's place. The loop as it was runs unless `guard` holds."""

    emit: Callable[["NestRewriter"], Values]
    guard: Callable[[Folder, Callable[[Value], Value]], Value] = lambda b, new: TRUE
    apart: dict[Pair, None] = field(default_factory=dict)  # the guard's arrays, to test early
    rare: bool = True  # whether the guard seldom fails, so that the old loop needs no optimising


Rule = Callable[[Op, Survey], Change | None]  # it may also decline by raising `Refusal`


def transform(function: Function, context: Context, rule: Rule) -> Function:
    """Apply a rule to the outermost loops that it suits."""
    survey, changes = Survey(function, context), dict[Op, Change]()
    wide = context.machine.wide_vectors

    def search(region: Region) -> None:
        for op in region.ops:
            with suppress(Refusal):
                is_open = op.kind is ops.for_ if wide else op in context.offered
                if is_open and not op[ops.COLD] and (change := rule(op, survey)):
                    changes[op] = change
                    continue
            for inner in hot_regions(op):
                search(inner)

    if wide or context.offered:
        search(function.body)
    if not changes:
        return function
    return remove_dead_code(NestRewriter(Folder(context), changes).function(function))


class NestRewriter(HotRewriter):
    b: Folder

    def __init__(self, builder: Folder, changes: dict[Op, Change]) -> None:
        super().__init__(builder)
        self.changes = changes

    def visit_for(self, op: Op) -> Values:
        b, new = self.b, self.__getitem__

        def as_it_was() -> Values:
            return Rewriter(b, self.map).visit_for(op)

        if change := self.changes.get(op):
            cold = {"cold": True} if change.rare else {}
            guard = change.guard(b, new)
            if guard is not TRUE and not b.machine.wide_vectors:  # no room for two versions
                return as_it_was()
            return b.branch(guard, partial(change.emit, self), as_it_was, **cold)
        # Arrays are tested outside the whole nest, so that its outer loops stay simple.
        innermost = [x for x in hot(op.regions[0]) if x.kind in ops.LOOPS and not inner_loops(x)]
        change = self.changes.get(innermost[0]) if len(innermost) == 1 else None
        if change and change.rare and defined_in(op).isdisjoint(sum(change.apart, ())):
            copy = super().visit_for
            return b.branch(are_apart(b, new, change.apart), lambda: copy(op), as_it_was, cold=True)
        return super().visit_for(op)


class Substituter(Rewriter):
    """Copies code, with the results of some ops given in place of them."""

    def __init__(
        self, outer: Rewriter, given: Mapping[Op, Value | Callable[[Rewriter], Value]]
    ) -> None:
        super().__init__(outer.b, dict(outer.map))
        self.given = given

    def visit(self, op: Op) -> Values:
        if not (given := self.given.get(op)):
            return super().visit(op)
        return (given if isinstance(given, Value) else given(self),)


def inner_loops(loop: Op) -> list[Op]:
    return [op for op in inside(loop) if op.kind in ops.LOOPS]


def runs_every_trip(op: Op) -> bool:
    """A `for` of the source's, whose trips may be regrouped."""
    return is_whole_loop(op) and op.regions[0].results[0] is FALSE and op.args[0].type is INT


def cannot_fail(loop: Op) -> bool:
    """It does nothing but compute, load and store, so no one can see it half done."""
    return all(
        (op.kind.effect < Effect.FAULTS or op.kind is ops.store) and op.kind is not ops.while_
        for op in inside(loop)
    )


def refusal_of(loop: Op, survey: Survey) -> Refusal | None:
    """Why the vectoriser would leave a loop as it is."""
    try:
        Plan(loop, survey.affine, survey.context)
    except Refusal as refusal:
        return refusal
    return None


def vectorises(loop: Op, survey: Survey) -> bool:
    return not refusal_of(loop, survey)


def would_vectorise(emit: Callable[[Folder], Values], survey: Survey) -> bool:
    """Whether the innermost loops of some code would, once it is emitted."""
    aside = Folder(survey.context)
    aside.current.results = tuple(emit(aside))
    code = without_dead_code(aside.current)
    after = Survey(replace(survey.function, body=code), survey.context)
    after.affine = Affine(Facts(code, survey.affine.facts), survey.context)
    loops = (op for op in hot(code) if op.kind is ops.for_ and not inner_loops(op))
    return all(vectorises(op, after) for op in loops)


def loses_lanes(loop: Op, emit: Callable[[NestRewriter], Values], survey: Survey) -> bool:
    """Whether a change would leave scalar a loop that vectorises as it is."""
    kept = would_vectorise(lambda b: emit(NestRewriter(b, {})), survey)
    return not kept and vectorises(loop, survey)


def only_child(loop: Op) -> Op | None:
    """The `for` that is all a loop runs, but for working out its operands."""
    busy = [op for op in loop.regions[0].ops if op.regions or op.effect > Effect.READS]
    return busy[0] if len(busy) == 1 and runs_every_trip(busy[0]) else None


def each_part(b: Emitter, total: Value, size: Value, run: Callable[[Value, Value], None]) -> None:
    """A loop over runs of `size` trips, the last of which may be short: `run(first, count)`."""

    def part(number: Value) -> None:
        first = b(ops.mul, number, size)
        run(first, b(ops.min_, b(ops.sub, total, first), size))

    b.each(b.ceil_div(total, size), part)


def without(region: Region, loop: Op | None) -> Region:
    """A loop's body less an inner loop, to be inlined for its values."""
    return Region(region.params, [op for op in region.ops if op is not loop])
