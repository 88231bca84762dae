"""Extracts a loop's fast path: the body of a trip that does not exit, fault or take a cold branch.

Each of those becomes a `check`. If one fails, scalar code reruns that strip.
"""

from collections.abc import Collection

from kdsl.backend.passes.analysis.affine import Affine
from kdsl.backend.passes.analysis.divergence import dependents
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.dead import without_dead_code
from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.fold import Simplifier
from kdsl.backend.passes.core.rewrite import Rewriter, carried, without_proof
from kdsl.ir import ops
from kdsl.ir.errors import Fault
from kdsl.ir.nodes import FALSE, TRUE, Const, Op, Region, Value, const
from kdsl.ir.opkind import Effect
from kdsl.ir.types import BOOL

UNUSUAL = Fault(AssertionError, "a strip's trip was not an ordinary one")


def steady_body(
    loop: Op, affine: Affine, context: Context, may_bail: bool
) -> tuple[Region, list[Value]]:
    """The body, and the guards inside it that can be tested once, before the loop.

    A machine that cannot hand a strip over to scalar code gets the body as it is.
    """
    (body,) = loop.regions
    assumed: dict[Value, bool] = {}
    _assume(body.results[0], False, assumed)
    for _, param, following, _ in carried(loop):
        for nan_test in _nan_tests(following, param):
            _assume(nan_test, False, assumed)
    unusual = (op.kind.effect is Effect.FAULTS or op[ops.COLD] for op in body.walk())
    if not may_bail or not (assumed or any(unusual)):
        return body, []
    steadier = _Steadier(context, affine, assumed, dependents(body, body.params) - {*body.params})
    region, steadier.b.at = steadier.b.current, loop.at
    computed = {x for op in body.walk() for x in op.results}
    steadier.variant = body.definitions()
    for x in assumed:
        if x not in computed:
            steadier.expect(x, x)
    region.params = body.params
    region.results = (FALSE, *steadier.inline(body, steadier.new(body.params))[1:])
    return without_dead_code(region), steadier.guards


def _assume(x: Value, truth: bool, assumed: dict[Value, bool]) -> None:
    """Trace an assumption back to the conditions that decide it."""
    if isinstance(x, Const) and x.number is truth:
        return
    if x.kind is ops.not_:
        _assume(x.args[0], not truth, assumed)
    elif x.kind is (ops.and_ if truth else ops.or_):
        for operand in x.args:
            _assume(operand, truth, assumed)
    elif x.op and x.kind is ops.if_:
        arms = [region.results[x.op.results.index(x)] for region in x.op.regions]
        contrary = FALSE if truth else TRUE
        if contrary in arms:
            _assume(x.args[0], arms[0] is not contrary, assumed)
            _assume(arms[arms[0] is contrary], truth, assumed)
    assumed[x] = truth


def _nan_tests(following: Value, param: Value) -> list[Value]:
    """Where an extreme has to look out for NaN, as `np.max` does, NaN is not ordinary."""
    if following.kind is not ops.select or param not in following.args[1:]:
        return []
    condition = following.args[0]
    tests = condition.args if condition.kind is ops.or_ else ()
    return [x for x in tests if x.kind is ops.ne and x.args[0] is x.args[1]]


class _Steadier(Rewriter):
    b: Simplifier

    def __init__(
        self,
        context: Context,
        affine: Affine,
        assumed: dict[Value, bool],
        irregular: Collection[Value],
    ) -> None:
        super().__init__(Simplifier(context))
        self.affine, self.assumed, self.irregular = affine, assumed, irregular
        self.variant: set[Value] = set()
        self.guards: list[Value] = []
        self.guarded = False  # inside an inner guard, which only the running lanes have passed

    def expect(self, old: Value, new: Value) -> None:
        truth = self.assumed[old]
        self.b.emit(ops.check, self.b(ops.eq, new, truth), fault=UNUSUAL)
        self.map[old] = const(BOOL, truth)

    def bind(self, old: Values, new: Values) -> None:
        super().bind(old, new)
        for before, after in zip(old, new, strict=True):
            if before in self.assumed and before.op:
                self.expect(before, after)

    def visit(self, op: Op) -> Values:
        b = self.b
        if op.kind is ops.load and self.guarded:
            return b.emit(ops.load, *self.new(op.args), **without_proof(op))
        if op.kind is ops.if_ and op[ops.COLD]:
            if b.machine.wide_vectors and op.args[0] not in self.variant:
                self.guards.append(op.args[0])
            else:
                b.emit(ops.check, self[op.args[0]], fault=UNUSUAL)
            outer, self.guarded = self.guarded, True
            results = self.inline(op.regions[0])
            self.guarded = outer
            return results
        if op.kind is ops.index and self.steps_evenly(op.args[0]):
            # An index that steps evenly wraps at one place at most, so that is not ordinary either.
            i, n = self.new(op.args[:2])
            known = self.affine.facts[op.args[0]]
            i = b(ops.add, i, n) if known.low < 0 and known.high <= 0 else i
            b.emit(ops.index, i, n, fault=UNUSUAL, wraps=False)
            return (i,)
        return super().visit(op)

    def steps_evenly(self, x: Value) -> bool:
        return not self.affine.mentions(self.affine[x], self.irregular)
