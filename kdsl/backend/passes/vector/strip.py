"""Emits one strip of a vectorised loop: its memory accesses, its checks and its carried values."""

from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from kdsl.backend.passes.analysis.affine import Poly
from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.fold import Simplifier
from kdsl.backend.passes.core.rewrite import inside
from kdsl.backend.passes.core.sums import PARTIALS
from kdsl.backend.passes.vector.carried import Recurrence
from kdsl.backend.passes.vector.composed import Solved
from kdsl.backend.passes.vector.interleave import interleave
from kdsl.backend.passes.vector.plan import Plan
from kdsl.backend.passes.vector.recurrences import Cursor
from kdsl.backend.passes.vector.scans import Previous
from kdsl.backend.passes.vector.transposed import RowWalk, evenly_spaced, piece_length
from kdsl.backend.passes.vector.widen import Widener
from kdsl.ir import ops
from kdsl.ir.nodes import Op, Region, Value, const
from kdsl.ir.opkind import Effect
from kdsl.ir.types import F32, F64, I32, U32, integer

_SHORT_TABLE = 256
_SELDOM_IDLE = 16  # lanes, of which a filter that keeps a fair share keeps some


class Strip(Widener):
    """Trips `first` to `first + lanes - 1`. `partials` are the totals kept in registers."""

    ifs_are_rare = False

    def __init__(
        self, builder: Simplifier, plan: Plan, lanes: int, first: Value, known: dict[Value, Value]
    ) -> None:
        super().__init__(builder, plan.body, lanes, plan.varying, known)
        self.plan, self.first = plan, first
        self.partials: dict[Value, Value] = {}
        self.waiting: list[Callable[[], object]] = []
        self.cursors = [group for group in plan.recurrences if isinstance(group, Cursor)]
        self.kept: dict[Region, Value] = {}  # the mask of each arm that moves a cursor
        # Values from the trip before, each with its state: the next one, once it is resolved.
        self.lagging: list[tuple[Previous, list[Value]]] = []
        self.lane_numbers = const(first.type.vector(lanes), np.arange(lanes))
        self.map[plan.counter] = builder(ops.add, builder.splat(first, lanes), self.lane_numbers)

    def keep_first(self, active: Value) -> None:
        """Leave the lanes after so many idle."""
        # A register has no room for an i32 in each lane of narrower data.
        b, bits = self.b, min(active.type.bits, self.plan.machine.vector_bits // self.lanes)
        t = active.type if bits == active.type.bits else integer(bits, signed=False)
        numbers = b.convert(self.lane_numbers, t)
        self.mask = b(ops.lt, numbers, b.splat(b.convert(active, t), self.lanes))

    def run(self, groups: list[Recurrence], states: list[Values], number: Value) -> list[Values]:
        """From each recurrence's state to its next."""
        b, plan = self.b, self.plan
        arguments = [self[plan.counter], *plan.body.params[1:]]
        for group, state in zip(groups, states, strict=True):
            for position, value in zip(group.positions, group.opening(state), strict=False):
                arguments[position + 1] = value
            if isinstance(group, Previous):
                self.lagging.append((group, list(state)))
        self.bind(plan.body.params, arguments)
        made = {*plan.body.params[1:], *(x for op in plan.body.ops for x in op.results)}
        self.resolve({x for group, _ in self.lagging for x in group.following} - made)
        self.inline(Region(ops=plan.body.ops))
        resolved = (state for _, state in self.lagging)
        return [
            [b(ops.add, state[0], b(ops.count, self.kept[group.keeps], to=state[0].type))]
            if isinstance(group, Cursor)
            else next(resolved)
            if isinstance(group, Previous)
            else group.advance(self, state, number)
            for group, state in zip(groups, states, strict=True)
        ]

    def bind(self, old: Values, new: Values) -> None:
        super().bind(old, new)
        if self.lagging and old and old[0].op:
            self.resolve(old)

    def resolve(self, made: Collection[Value]) -> None:
        """Give the lanes those carried values whose next ones are now made."""
        ready = [
            (group, state)
            for group, state in self.lagging
            if group.following[0] in made and not isinstance(group, Solved)
        ]
        for group, state in sorted(
            ready, key=lambda pair: type(pair[0]) is Previous
        ):  # scans first
            state[:] = [group.resolve(self, state)]
            self.resolve(group.params)

    def inline(self, region: Region, arguments: Values = ()) -> Values:
        self.kept[region] = self.mask
        results = super().inline(region, arguments)
        if self.skips_filter(region):
            self.release_stores()
        return results

    def visit(self, op: Op) -> Values:
        for group, state in self.lagging:
            if isinstance(group, Solved) and op is group.opener:
                state[:] = [group.resolve(self, state)]
                self.resolve(group.params)
        if op.kind is ops.convert and (counted := self.counter_as_float(op)):
            return counted
        results = super().visit(op)
        if op is self.plan.last_check:
            self.release_stores()
        return results

    def visit_for(self, op: Op) -> Values:
        rows = self.plan.rows.get(op)
        if not rows or self.mask is not self.everywhere or self.lanes < piece_length(rows):
            return super().visit_for(op)
        return RowWalk(self, op, {x: self.line(*rows[x], x.args[1]) for x in rows}).emit()

    def line(self, stride: Poly, base: Poly, like: Value) -> tuple[Value, Value]:
        """The first lane's offset, and the step to the next."""
        return self.at_lane(0, stride, base, like), self.at_lane(0, 0, stride, like)

    def release_stores(self) -> None:
        while self.waiting:
            self.waiting.pop(0)()

    def counter_as_float(self, op: Op) -> Values:
        """Vectors of 64-bit integers are slow to convert, and a counter is seldom so large."""
        b, x, t = self.b, op.args[0], op.result.type
        plain = x.type.bits == 64 and x.type.signed and t.strong in (F32, F64)
        found = self.plan.stride(x) if plain and op.has_only(ops.TO) else None
        if not b.machine.wide_vectors or not found or not 0 < abs(found[0]) * self.lanes < 1 << 30:
            return ()
        exact, limit = (I32, 1 << 30) if t is F32 else (t, 1 << 52)
        first = self.first_lane(x)

        def from_first() -> Values:
            steps = const(exact.vector(self.lanes), np.arange(self.lanes) * found[0])
            return [b.convert(b(ops.add, b.splat(b.convert(first, exact), self.lanes), steps), t)]

        is_small = self.below(b(ops.add, first, limit), const(first.type, 2 * limit))
        return b.branch(is_small, from_first, lambda: [b.convert(self.wide(x), t)], cold=True)

    def must_flatten(self, op: Op) -> bool:
        if op in self.plan.early and op.effect >= Effect.WRITES:
            return True
        return any(c.keeps in x.regions for c in self.cursors for x in (op, *inside(op)))

    def worth_skipping(self, op: Op, arm: Region) -> bool:
        return self.skips_filter(arm) or super().worth_skipping(op, arm)

    def skips_filter(self, arm: Region) -> bool:
        """Whether a cursor's arm gets a branch, so that a filter that keeps little reads little."""
        if not self.b.machine.wide_vectors or self.lanes < _SELDOM_IDLE:
            return False
        plan, is_filter = self.plan, any(cursor.keeps is arm for cursor in self.cursors)
        held = {op for op in plan.early if op.kind is ops.store}  # these must run within the arm
        checks_last = plan.last_check and [x for x in plan.last_check.regions if x.ops] == [arm]
        return is_filter and (not held or (bool(checks_last) and held <= set(arm.ops)))

    def at_lane(self, lane: int, stride: Poly | int, base: Poly, like: Value) -> Value:
        affine, counter = self.plan.affine, self.plan.counter
        poly = base + (affine.atom(counter) + lane) * stride
        return affine.emit(
            self.b, poly, lambda x: self.first if x is counter else self[x], like.type
        )

    def first_lane(self, old: Value) -> Value:
        found = self.plan.stride(old)
        return self.at_lane(0, *found, old) if found else super().first_lane(old)

    # Memory

    def place(self, op: Op) -> tuple[Value, dict[str, int]]:
        """An access's offset and attributes: a scalar and a stride, or else a vector of offsets."""
        if op[ops.PARTIAL]:
            return self.b(ops.and_, self.first, PARTIALS - 1), {"stride": 1}
        offset = op.args[1]
        if (found := self.plan.stride(offset)) and found[0]:
            return self.at_lane(0, *found, offset), {"stride": found[0]}
        if steps := self.plan.affine.linear(offset, self.plan.counter, self.varying):
            # A stride known only at run time: a back end can see the base and the step in this.
            return evenly_spaced(self.b, *self.line(*steps, offset), self.lanes), {}
        return self.wide(offset), {}

    def load(self, op: Op) -> Value:
        if op.args[0] in self.partials:
            return self.partials[op.args[0]]
        if op.args[1] not in self.varying:
            return super().load(op)
        offset, attrs = self.place(op)
        mask = self.on_a_trip if op[ops.SAFE] else self.mask
        if op in self.plan.fields:
            attrs["field"] = self.plan.fields[op]
        if not attrs and mask is self.everywhere and (length := self.table_length(op.args[1])):
            return self.b(ops.load, self[op.args[0]], offset, below=length)
        return self.b(
            ops.load,
            self[op.args[0]],
            offset,
            mask,
            **attrs | ({"lanes": self.lanes} if attrs else {}),
        )

    def table_length(self, index: Value) -> int:
        """A bound on an index that is too small to leave a short table; else 0."""
        low, high, _ = self.plan.affine.facts[index]
        return high + 1 if self.b.machine.wide_vectors and 0 <= low <= high < _SHORT_TABLE else 0

    def store(self, op: Op) -> None:
        buffer, value = self[op.args[0]], self.wide(op.args[2])
        if op.args[0] in self.partials:
            kept = self.partials[op.args[0]]
            self.partials[op.args[0]] = self.b(ops.select, self.mask, value, kept)
            return
        if record := next((stores for stores in self.plan.records if op in stores), None):
            if op is max(record, key=self.plan.position.__getitem__):
                fields = interleave(self.b, [self.wide(store.args[2]) for store in record])
                whole = self.mask is self.everywhere
                masks = [] if whole else [interleave(self.b, [self.mask] * len(record))]
                self.b.emit(ops.store, buffer, self.place(record[0])[0], fields, *masks)
            return
        if self.moves_with_cursor(op.args[1]):
            store = partial(
                self.b.emit, ops.compress_store, buffer, self[op.args[1]], value, self.mask
            )
        else:
            offset, attrs = self.place(op)
            store = partial(self.b.emit, ops.store, buffer, offset, value, self.mask, **attrs)
            if self.mask is not self.everywhere and self.plan.may_write_back(op):
                store = partial(self.blend_store, buffer, offset, value, self.mask, attrs)
        if op in self.plan.early:
            self.waiting.append(partial(self.at_position, op, store))
        else:
            store()

    def blend_store(
        self, buffer: Value, offset: Value, value: Value, mask: Value, attrs: dict[str, int]
    ) -> tuple[Value, ...]:
        b = self.b
        held = b(ops.load, buffer, offset, lanes=self.lanes, **attrs)
        return b.emit(ops.store, buffer, offset, b(ops.select, mask, value, held), **attrs)

    def at_position(self, op: Op, emit: Callable[[], object]) -> None:
        self.b.at = op.at
        emit()

    def moves_with_cursor(self, x: Value) -> bool:
        return any(x in cursor.derived for cursor in self.cursors)

    # Checks

    def effect(self, op: Op) -> Values:
        if op.kind is ops.store:
            self.store(op)
            return ()
        if not self.plan.may_bail:
            return super().effect(op)
        if op.kind is ops.index:
            return (self.index(op),)
        self.bail_unless(self[op.args[0]])
        return ()

    def bail_unless(self, ok: Value) -> None:
        b = self.b
        failing = b(ops.and_, self.mask, b.splat(b(ops.not_, ok), self.lanes))
        b.emit(ops.bail, b.any_lane(failing))

    def index(self, op: Op) -> Value:
        b, (old, extent) = self.b, op.args[:2]
        i, n = self.new(op.args[:2])
        if not op[ops.WRAPS] and extent not in self.varying:
            if self.moves_with_cursor(old):
                has_room = b.all(self.below(i, n), self.below(b(ops.add, i, self.lanes - 1), n))
                b.branch(has_room, tuple, lambda: self.check_kept(i, n), cold=True)
                return i
            if found := self.plan.stride(old):
                ends = [self.at_lane(lane, *found, old) for lane in (0, self.lanes - 1)]
                inside_array = b.all(*(self.below(end, n) for end in ends))
                if self.mask is self.everywhere:
                    b.emit(ops.bail, b(ops.not_, inside_array))
                elif old not in self.varying:
                    self.bail_unless(inside_array)
                else:  # at an array's edge, the lanes outside it are often the idle ones
                    b.branch(inside_array, tuple, lambda: self.check_lanes(i, n), cold=True)
                return i
        if op.result in self.varying and extent not in self.varying and self.table_length(old):
            covers = b(ops.le, self.table_length(old), n)
            b.branch(covers, tuple, lambda: self.check_lanes(self.wide(old), n))
            return self.wide(old)
        if op.result in self.varying:
            i = self.wide(old)
            if extent not in self.varying and i.kind is ops.convert and _fits_i32(i.args[0]):
                b.emit(ops.bail, b(ops.lt, I32.limits[1], n))
                i, n = b.convert(i.args[0], I32), b.convert(n, I32)
            n = b.splat(n, self.lanes)
        if op[ops.WRAPS]:
            i = b(ops.select, b(ops.lt, i, 0), b(ops.add, i, n), i)
        self.bail_unless(self.below(i, n))
        return b.convert(i, old.type)

    def check_kept(self, i: Value, n: Value) -> Values:
        """Near an array's end, only the places that the active lanes fill must exist."""
        b, kept = self.b, self.b(ops.count, self.mask, to=i.type)
        fit = b.all(self.below(i, n), self.below(b(ops.sub, b(ops.add, i, kept), 1), n))
        return b.emit(ops.bail, b(ops.and_, b(ops.ne, kept, 0), b(ops.not_, fit)))

    def check_lanes(self, i: Value, n: Value) -> Values:
        self.bail_unless(self.below(i, self.b.splat(n, self.lanes)))
        return ()

    def below(self, i: Value, n: Value) -> Value:
        """`0 <= i < n`, for an `n` that is not negative."""
        unsigned = i.type.unsigned
        return self.b(ops.lt, self.b.convert(i, unsigned), self.b.convert(n, unsigned))


def _fits_i32(x: Value) -> bool:
    return x.type.is_int and x.type.bits <= 32 and x.type.element is not U32
