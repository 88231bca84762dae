"""The optimising builder: each op is folded, simplified, merged and hoisted as it is emitted."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar, TypeVarTuple

import numpy as np

from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.cost import CHEAP_ENOUGH_TO_SPECULATE, cost
from kdsl.backend.passes.core.emit import OpenRegion, Values, Writes
from kdsl.backend.passes.core.forwarding import MemoryState
from kdsl.backend.passes.core.rewrite import Rewriter, written_buffers
from kdsl.backend.passes.core.rules import RULES, RuleBuilder
from kdsl.backend.target import Vectors
from kdsl.ir import ops
from kdsl.ir.memory import Memory
from kdsl.ir.nodes import FALSE, TRUE, Const, Op, Region, Value, attribute_key, const
from kdsl.ir.opkind import Attrs, Effect, OpKind
from kdsl.ir.types import BOOL, INT, Buffer, Data

_ADDRESS_ARITHMETIC = (ops.add, ops.sub, ops.mul)
T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class Lacking(Exception):
    """A rewrite wanted an op that the machine does not have."""


class Simplifier(RuleBuilder):
    """Folds constants and applies the rules. It keeps no tables, so its work can be discarded."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.tentative = False

    def make(self, kind: OpKind, args: tuple[Value, ...], attrs: Attrs) -> tuple[Value, ...]:
        if kind.commutes and isinstance(args[0], Const):
            args = (args[1], args[0], *args[2:])
        op = Op(kind, args, attrs, kind.result_types(*[x.type for x in args], **attrs), self.at)
        if kind.effect <= Effect.PARTIAL and (folded := self.fold(op)):
            return (folded,)
        for rule in RULES.get(kind) or RULES[None]:
            if (result := self.attempt(rule, self, op)) is not None:
                return (result,) if isinstance(result, Value) else tuple(result)
        if self.tentative and self.context.legal and not self.machine.has(op):
            raise Lacking
        return self.place(op)

    def place(self, op: Op) -> tuple[Value, ...]:
        return self.append(op)

    def attempt(self, rewrite: Callable[[*Arguments], T], *arguments: *Arguments) -> T | None:
        """The rewrite's result; or None, if it would undo the choice of the machine's own ops."""
        before, self.tentative = self.tentative, True
        try:
            return rewrite(*arguments)
        except Lacking:
            return None
        finally:
            self.tentative = before

    def fold(self, op: Op) -> Const | None:
        values: list[Data | Memory] = []
        for x in op.args:
            if isinstance(x, Const):
                values.append(x.value)
            elif x in self.context.bound and op.kind.effect is Effect.PURE:
                values.append(self.context.bound[x])
            else:
                return None
        if not op.kind.evaluate or len(op.results) != 1 or op.result.type.is_buffer:
            return None
        # A machine's own attributes are hints to its lowering, and no part of the op's meaning.
        attrs = {x.name: op.attrs[x.name] for x in op.kind.attributes if x.name in op.attrs}
        if not op.kind.folds(*values, **attrs):
            return None
        with np.errstate(all="ignore"):
            return const(op.result.type, op.kind.evaluate(op.result.type, *values, **attrs))


class Folder(Simplifier):
    """Also merges equal ops, forwards stores, hoists invariants and flattens small branches."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.scopes = [OpenRegion(self.current)]
        self.depth: dict[Value, int] = {}  # of the scope that defines each value
        self.available: dict[object, tuple[tuple[Value, ...], OpenRegion]] = {}
        self.truths: dict[Value, tuple[Const, OpenRegion]] = {}
        self.memory = MemoryState(self.disjoint)

    # What is known

    def known(self, x: Value) -> Value:
        truth = self.truths.get(x)
        return truth[0] if truth and truth[1].open else x

    def learn(self, condition: Value, holds: bool) -> None:
        pending = [(condition, holds)]
        while pending:
            condition, holds = pending.pop()
            if isinstance(self.known(condition), Const):
                continue
            self.truths[condition] = const(BOOL, holds), self.scopes[-1]
            if condition.kind is ops.not_:
                pending.append((condition.args[0], not holds))
            elif condition.kind is (ops.and_ if holds else ops.or_):
                pending += [(x, holds) for x in condition.args]

    def disjoint(self, a: Value, b: Value) -> bool:
        if any(frozenset((a, b)) in scope.apart for scope in self.scopes):
            return True
        tested = self.available.get((ops.overlaps, frozenset((a, b)), ()))
        return super().disjoint(a, b) or bool(tested and self.known(tested[0][0]) is FALSE)

    def loop_depth(self, x: Value) -> int:
        return sum(scope.repeats for scope in self.scopes[: self.depth.get(x, 0) + 1])

    def is_while_body(self, depth: int) -> bool:
        outer = self.scopes[depth - 1]
        return outer.repeats and bool(outer.region.results)  # only a test yields before it closes

    # Ops

    def make(self, kind: OpKind, args: tuple[Value, ...], attrs: Attrs) -> tuple[Value, ...]:
        if not self.truths.keys().isdisjoint(args):
            args = tuple(map(self.known, args))
        return super().make(kind, args, attrs)

    def place(self, op: Op) -> tuple[Value, ...]:
        kind = op.kind
        if kind is ops.load:
            return self.load(op)
        if kind.effect > Effect.PARTIAL and kind not in (ops.index, ops.fits):
            return self.act(op)
        operands: Collection[Value] = (
            op.args[:2] if kind is ops.index and len(op.args) > 2 else op.args
        )
        if kind.commutes and len(operands) == 2:
            operands = frozenset(operands)
        attrs = {} if kind is ops.index and not op[ops.MASKED] else op.attrs
        key = (
            kind,
            op.args if op[ops.MASKED] else operands,
            attribute_key(attrs) if attrs else (),
        )
        if (found := self.available.get(key)) and found[1].open:
            return found[0]
        depth = self.home(op) if kind.effect is Effect.PURE else len(self.scopes) - 1
        self.available[key] = op.results, self.scopes[depth]
        return self.put(op, depth)

    def home(self, op: Op) -> int:
        """The scope for a pure op: outside every loop that it does not depend on."""
        floor = max([self.depth.get(x, 0) for x in op.args], default=0)
        depth = len(self.scopes) - 1
        # Addresses leave branches too, so that both arms name a place by the same value.
        eager = op.kind in _ADDRESS_ARITHMETIC and op.results[0].type is INT
        eager = eager and not self.machine.keeps_branches
        for level in range(depth, floor, -1):
            scope = self.scopes[level]
            if scope.sealed:
                break
            if scope.repeats or (eager and not self.is_while_body(level)):
                depth = level - 1
        return depth

    def put(self, op: Op, depth: int) -> tuple[Value, ...]:
        if op.effect >= Effect.FAULTS or op.regions:
            self.memory.observe_all()
        self.scopes[depth].region.ops.append(op)
        for result in op.results:
            self.depth[result] = depth
        return op.results

    def append(self, op: Op) -> tuple[Value, ...]:
        return self.put(op, len(self.scopes) - 1)

    def load(self, op: Op) -> tuple[Value, ...]:
        # A descriptor reads memory for nothing, where a forwarded vector would need a temporary.
        free = self.machine.vectors is Vectors.DESCRIPTORS and op.lanes > 1
        if not free and (held := self.memory.recall(op)):
            return (held,)
        depth = len(self.scopes) - 1
        floor = max(self.depth.get(x, 0) for x in op.args)
        while op[ops.SAFE] and depth > floor and self.leaves_alone(depth, op.args[0]):
            depth -= 1
        self.memory.loaded(op)
        return self.put(op, depth)

    def leaves_alone(self, depth: int, buffer: Value) -> bool:
        """Whether this scope is a loop, or a `while`'s body, that cannot change the buffer."""
        scope = self.scopes[depth - self.is_while_body(depth)]
        if not scope.repeats or scope.sealed or scope.writes is None:
            return False
        return all(self.disjoint(buffer, x) for x in scope.writes)

    def act(self, op: Op) -> tuple[Value, ...]:
        if op.kind is ops.store:
            if overwritten := self.memory.stored(op):
                code = self.current.ops
                del code[len(code) - 1 - code[::-1].index(overwritten)]
            self.current.ops.append(op)
            return ()
        self.memory.forget(list(written_buffers(op)))
        if op.kind is ops.cycles:
            self.available.clear()
            self.memory.forget(None)
        elif op.kind in (ops.check, ops.bail) and op.args[0].type is BOOL:
            self.learn(op.args[0], op.kind is ops.check)
        return self.append(op)

    # Control

    @contextmanager
    def scope(self, scope: OpenRegion) -> Iterator[Region]:
        self.scopes.append(scope)
        self.depth.update(dict.fromkeys(scope.region.params, len(self.scopes) - 1))
        outer, self.memory = self.memory, self.memory.fork()
        if scope.repeats:
            self.memory.forget(scope.writes)
        if scope.given:
            self.learn(*scope.given)
        try:
            with super().scope(scope) as region:
                yield region
        finally:
            self.scopes.pop()
            outer.join(self.memory)
            self.memory = outer

    def branch(
        self,
        condition: Value,
        then: Callable[[], Values],
        otherwise: Callable[[], Values] = tuple,
        **attrs: object,
    ) -> Values:
        return super().branch(self.known(condition), then, otherwise, **attrs)

    def loop(
        self,
        trips: Value,
        initial: Values,
        body: Callable[..., Values],
        writes: Writes = None,
        sealed: bool = False,
        **attrs: object,
    ) -> Values:
        if isinstance(trips, Const) and trips.number <= 0:
            return initial
        must_stay = ops.BAILS.of(attrs) or ops.LOCKSTEP.of(attrs)
        if isinstance(trips, Const) and trips.number == 1 and not must_stay:
            return body(const(trips.type, 0), *initial)[1:]
        return super().loop(trips, initial, body, writes, sealed, **attrs)

    def if_(
        self, condition: Value, then: Region, otherwise: Region | None = None, **attrs: object
    ) -> tuple[Value, ...]:
        arms = then, otherwise or Region()
        statement = not ops.EXPRESSION.of(attrs)
        stays = ops.COLD.of(attrs) or (self.machine.keeps_branches and statement)
        if not stays and (store := self.sink_store(*arms)):
            *results, value = self.if_(condition, arms[0], arms[1], **attrs)
            self.make(ops.store, (*store.args[:2], value), store.attrs)
            return tuple(results)
        if not stays and self.speculable(*arms):
            if (flat := self.attempt(self.flatten, condition, *arms)) is not None:
                return tuple(flat)
        pairs = list(zip(arms[0].results, arms[1].results, strict=True))
        chosen = super().if_(condition, arms[0], arms[1], **attrs)
        return tuple(
            x if x is y else condition if (x, y) == (TRUE, FALSE) else result
            for (x, y), result in zip(pairs, chosen, strict=True)
        )

    def sink_store(self, then: Region, otherwise: Region) -> Op | None:
        """If both arms end by storing to one place, make them yield the value instead."""
        last = [
            next((op for op in reversed(arm.ops) if op.effect > Effect.PURE or op.regions), None)
            for arm in (then, otherwise)
        ]
        first, second = last
        if not (first and second and first.kind is second.kind is ops.store):
            return None
        plain = not (first.mask or second.mask) and first.lanes == second.lanes == 1
        if not plain or first.args[:2] != second.args[:2] or first.attrs != second.attrs:
            return None
        for arm, store in ((then, first), (otherwise, second)):
            arm.ops.remove(store)
            arm.results += (store.args[2],)
        return first

    def speculable(self, *arms: Region) -> bool:
        if any(isinstance(x.type, Buffer) or x.type.lanes > 1 for x in arms[0].results):
            return False
        code = [op for arm in arms for op in arm.ops]
        return (
            all(not op.regions and (op.effect is Effect.PURE or op[ops.SAFE]) for op in code)
            and sum(cost(op, self.machine) for op in code) <= CHEAP_ENOUGH_TO_SPECULATE
        )

    def flatten(self, condition: Value, then: Region, otherwise: Region) -> Values:
        copier = _Speculator(self)
        pairs = zip(copier.inline(then), copier.inline(otherwise), strict=True)
        return [self(ops.select, condition, x, y) for x, y in pairs]


class _Speculator(Rewriter):
    def visit(self, op: Op) -> Values:
        if op.kind is ops.load:
            return self.b.emit(ops.load, *self.new(op.args), **op.attrs | {"speculated": True})
        return super().visit(op)
