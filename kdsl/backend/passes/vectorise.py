"""The vectoriser: picks the loops, and gives each its verdict."""

from contextlib import suppress

from kdsl.backend.passes.analysis.affine import Affine, affine_of
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.dead import remove_dead_code, without_dead_code
from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.fold import Folder, Simplifier
from kdsl.backend.passes.core.rewrite import HotRewriter, Rewriter, hot, hot_regions, inside
from kdsl.backend.passes.core.verdicts import Refusal
from kdsl.backend.passes.expand import Expander, Unavailable
from kdsl.backend.passes.vector.layout import StripLayout
from kdsl.backend.passes.vector.plan import Apart, Plan
from kdsl.backend.target import Capabilities, Vectors
from kdsl.ir import ops
from kdsl.ir.nodes import Const, Function, Op, Region
from kdsl.ir.types import I32

_FEW_TRIPS = 8  # an inner loop this short gives way to the one around it


def vectorise(function: Function, context: Context) -> Function:
    """Run several trips of a loop at once, one in each lane. A strip is one such group of trips.

    for i in range(n):    ->    for i in range(0, n - 7, 8):
        y[i] += x[i]                y[i : i + 8] += x[i : i + 8]
                                for i in range(n - n % 8, n): y[i] += x[i]
    """
    plans = choose_loops(function.body, affine_of(function, context), context)
    if not plans:
        return function
    return remove_dead_code(_Vectoriser(Folder(context), plans).function(function))


def choose_loops(code: Region, affine: Affine, context: Context) -> dict[Op, Plan]:
    """The innermost loop of each nest that can be vectorised. The others get their reasons."""
    verdicts = context.verdicts

    def choose(region: Region, apart: Apart) -> dict[Op, Plan]:
        chosen: dict[Op, Plan] = {}
        for op in region.ops:
            plans: dict[Op, Plan] = {}
            if op[ops.ACROSS] and hot_regions(op):
                with suppress(Refusal):
                    chosen[op] = _plan(op, affine, context, apart)
                    continue
            for inner in hot_regions(op):
                plans |= choose(inner, apart + op[ops.APART])
            if op.kind in ops.LOOPS and hot_regions(op):
                if all(_gives_way(loop, op, context.machine) for loop in plans):
                    try:
                        plans = {op: _plan(op, affine, context, apart)}
                    except Refusal as refusal:
                        if not op[ops.SHORT_SUM]:
                            verdicts.refusals.setdefault(op.at, refusal)
                        elif isinstance(op.args[0], Const):  # or the long copy has the verdict
                            verdicts.notes[op.at] = "so short a sum is added in order"
                first = min(plans, key=lambda loop: plans[loop].is_brief_search, default=op)
                if first.at != op.at:
                    what = "a short search" if plans[first].is_brief_search else "vectorised"
                    note = f"the loop inside it, at line {first.at.line}, is {what}"
                    verdicts.notes[op.at] = note
            chosen |= plans
        return chosen

    return choose(code, ())


def _gives_way(inner: Op, outer: Op, machine: Capabilities) -> bool:
    """Whether a loop that could be vectorised is better run inside each lane of an outer one."""
    if outer.kind is not ops.for_ or inner[ops.ACROSS]:
        return False
    own, others = (getattr(loop.args[0], "number", None) for loop in (inner, outer))
    if own and others and others < own:
        return False
    if machine.vectors is not Vectors.LANES:
        return own is not None and own < _FEW_TRIPS
    # Here a total costs a fold across the lanes, and idle lanes cost as much as busy ones.
    ordered = any(op[ops.PARTIAL] for op in hot(inner.regions[0]))
    return not ordered and (bool(inner.results) or not own or own < machine.vector_bits // I32.bits)


def _plan(loop: Op, affine: Affine, context: Context, apart: Apart) -> Plan:
    if context.machine.vectors is Vectors.NONE:
        raise Refusal("this machine has no vector instructions")
    if loop.kind is ops.while_:
        why = "a `while` has no count of trips to share among lanes"
        raise Refusal(why, "use `for` over a `range`")
    plan = Plan(loop, affine, context, apart)
    if not context.machine.wide_vectors:
        _rehearse(plan, context)
    return plan


def _rehearse(plan: Plan, context: Context) -> None:
    """On a machine with few instructions, emit the loop aside to see whether it has enough."""
    machine, aside = context.machine, Simplifier(context)
    aside.current.results = tuple(StripLayout(aside, plan, {}).emit())
    code = without_dead_code(aside.current)
    if machine.vectors is Vectors.DESCRIPTORS:
        for op in code.walk():
            counts = any(isinstance(x, Const) and x.number is None for x in op.args)
            if op.lanes > 1 and op.kind is not ops.splat and (counts or not machine.has(op)):
                why = f"no vector instruction does the `{op.kind}` of `{op.at.text or op.kind}`"
                raise Refusal(why, "one operation on at most two arrays is one instruction")
    elif machine.vectors is Vectors.REGISTERS:
        try:
            Rewriter(Expander(context)).inline(code)
        except Unavailable as error:
            raise Refusal(f"{error}, for line {error.op.at.line}") from None


class _Vectoriser(HotRewriter):
    b: Folder

    def __init__(self, builder: Folder, plans: dict[Op, Plan]) -> None:
        super().__init__(builder)
        self.plans, self.verdicts = plans, builder.context.verdicts
        self.leftovers: set[Op] = set()  # in a jammed loop's remainder: not worth much code

    def visit_for(self, op: Op) -> Values:
        if op not in self.plans:
            self.leftovers.update(inside(op) if op[ops.REMAINDER] else ())
            return super().visit_for(op)
        modest = (op in self.leftovers and not op[ops.INDEPENDENT]) or op[ops.SHORT_SUM]
        layout = StripLayout(self.b, self.plans[op], self.map, modest)
        results = layout.emit()
        if layout.lanes == 1 and self.plans[op].is_search:
            loops = {x.at for x in (op, *hot(op.regions[0])) if x.kind in ops.LOOPS}
            for at in loops - self.verdicts.lanes.keys():
                self.verdicts.notes[at] = "so short a search inside another loop runs in order"
            return results
        for loop in hot(op.regions[0]):
            if loop.kind in ops.LOOPS:
                self.verdicts.vectorised(loop.at, layout.lanes)
                self.verdicts.notes[loop.at] = f"runs in each lane of the loop at line {op.at.line}"
        self.verdicts.vectorised(op.at, layout.lanes)
        self.verdicts.notes.pop(op.at, None)
        if caveat := self.plans[op].caveat(self.b.context.parameters):
            self.verdicts.notes[op.at] = caveat
        return results
