"""Runs scalar code in several lanes at once: varying values become vectors, and branches masks."""

from collections.abc import Callable

from kdsl.backend.passes.analysis.divergence import diverges
from kdsl.backend.passes.core.cost import WORTH_A_BRANCH, WORTH_A_RARE_BRANCH, cost
from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.verdicts import Refusal
from kdsl.backend.passes.vector.lockstep import lockstep
from kdsl.backend.passes.vector.masked import MaskedRewriter
from kdsl.ir import ops
from kdsl.ir.nodes import TRUE, Op, Region, Value, const
from kdsl.ir.opkind import Effect
from kdsl.ir.types import Buffer


class Widener(MaskedRewriter):
    ifs_are_rare = True  # library code keeps `if` statements for its slow paths

    def visit(self, op: Op) -> Values:
        if any(isinstance(x.type, Buffer) and x in self.varying for x in op.results):
            raise Refusal(f"which array line {op.at.line} means differs from trip to trip")
        if op.regions:
            return super().visit(op)
        if op.kind is ops.load:
            return (self.load(op),)
        if op.effect > Effect.PARTIAL:
            return self.effect(op)
        if self.varying.isdisjoint(op.args):
            args, active = self.new(op.args), self.b.any_lane
        elif op.kind.lanewise:
            args, active = [self.wide(x) for x in op.args], lambda mask: mask
        else:
            raise Refusal(f"`{op.kind}` at line {op.at.line} already works across lanes")
        if op.effect is Effect.PARTIAL and self.mask is not self.everywhere:
            args[1] = self.b(ops.select, active(self.mask), args[1], 1)  # a harmless divisor
        return self.b.make(op.kind, tuple(args), op.attrs)

    def first_lane(self, old: Value) -> Value:
        return self.b(ops.extract, self.wide(old), 0)

    def load(self, op: Op) -> Value:
        buffer, offset = self.new(op.args[:2])
        mask = self.on_a_trip if op[ops.SAFE] else self.mask
        if op.args[1] in self.varying:
            return self.b(ops.load, buffer, self.wide(op.args[1]), mask)
        return self.b(ops.load, buffer, offset, self.b.any_lane(mask), **op.attrs)

    def effect(self, op: Op) -> Values:
        """A check, in its masked form."""
        if op.kind not in (ops.index, ops.check, ops.fits):
            raise Refusal(f"`{op.kind}` at line {op.at.line} must happen one trip at a time")
        if self.mask is self.everywhere and self.varying.isdisjoint(op.args):
            return super().visit(op)
        args = [self.wide(x) for x in op.args]
        results = self.b.emit(op.kind, *args, self.mask, **op.attrs, masked=True)
        if op.results and op.result not in self.varying:
            i, n = self.new(op.args[:2])
            return (self.b(ops.select, self.b(ops.lt, i, 0), self.b(ops.add, i, n), i),)
        return results

    # Branches

    def must_flatten(self, op: Op) -> bool:
        """Whether no real branch may stand around this `if`'s arms."""
        return False

    def visit_if(self, op: Op) -> Values:
        b, (then, otherwise) = self.b, op.regions
        if op.args[0] not in self.varying and not self.must_flatten(op):
            return b.branch(
                self[op.args[0]],
                lambda: self.like(op.results, self.inline(then)),
                lambda: self.like(op.results, self.inline(otherwise)),
                **op.attrs,
            )
        condition = self.wide(op.args[0])
        arms = [(then, b(ops.and_, self.mask, condition))]
        arms.append((otherwise, b(ops.and_, self.mask, b(ops.not_, condition))))

        def run(region: Region, mask: Value) -> Values:
            with self.under(mask):
                return self.like(op.results, self.inline(region))

        def blend(first: Values, second: Values) -> Values:
            return [
                b(ops.select, condition if result in self.varying else self[op.args[0]], x, y)
                for result, x, y in zip(op.results, first, second, strict=True)
            ]

        def unless_idle(
            arm: tuple[Region, Value], work: Callable[[], Values], idle: Values
        ) -> Values:
            if not self.worth_skipping(op, arm[0]):
                return work()
            if self.ifs_are_rare and not op[ops.EXPRESSION] and not otherwise.ops:
                return b.branch(b(ops.not_, b.any_lane(arm[1])), lambda: idle, work, cold=True)
            return b.branch(b.any_lane(arm[1]), work, lambda: idle)

        # The arm that is likelier to be skipped goes last, so that the blend is skipped with it.
        commute = op.effect <= Effect.READS or all(x.effect < Effect.READS for x in otherwise.ops)
        swapped = commute and self.size(then) > self.size(otherwise)
        early, late = arms[::-1] if swapped else arms
        unused = self.like(op.results, [const(x.type, 0) for x in op.results])
        so_far = unless_idle(early, lambda: run(*early), unused)

        def finish() -> Values:
            return blend(run(*late), so_far) if swapped else blend(so_far, run(*late))

        return unless_idle(late, finish, so_far)

    def size(self, region: Region) -> int:
        machine = self.b.machine
        return sum(
            cost(op, machine) + WORTH_A_BRANCH * (op.kind in ops.LOOPS) for op in region.walk()
        )

    def worth_skipping(self, op: Op, arm: Region) -> bool:
        least = (
            WORTH_A_RARE_BRANCH if self.ifs_are_rare and not op[ops.EXPRESSION] else WORTH_A_BRANCH
        )
        return (
            self.b.machine.branches_on_lanes
            and self.size(arm) >= least
            and not self.must_flatten(op)
        )

    # Loops

    def visit_for(self, op: Op) -> Values:
        if diverges(op, self.varying):
            return lockstep(self, op).emit()
        (body,) = op.regions
        trips, initial = self[op.args[0]], self.like(body.params[1:], self.new(op.args[1:]))
        if self.b.machine.wide_vectors:  # a long one that no lane has reached must not run
            trips = self.b(ops.select, self.b.any_lane(self.mask), trips, 0)

        def trip(*params: Value) -> Values:
            stop, *following = self.inline(body, params)
            return stop, *self.like(body.params[1:], following)

        return self.b.loop(trips, initial, trip, **self.hints(op), **op.attrs)

    def visit_while(self, op: Op) -> Values:
        if diverges(op, self.varying):
            return lockstep(self, op).emit()
        b, (test, body) = self.b, op.regions
        # One that no lane has reached might never end.
        reached = b.any_lane(self.mask) if b.machine.branches_on_lanes else TRUE
        return b.repeat(
            self.like(test.params, self.new(op.args)),
            lambda *params: b(ops.and_, self.inline(test, params)[0], reached),
            lambda *_: self.like(test.params, self.inline(body)),
            **self.hints(op),
            **op.attrs,
        )
