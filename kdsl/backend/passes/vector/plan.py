"""Decides whether a loop can be vectorised, and gathers what emitting it will need."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property

from kdsl.backend.passes.analysis.affine import Affine, Poly
from kdsl.backend.passes.analysis.dependence import Dependences
from kdsl.backend.passes.analysis.divergence import dependents, diverges
from kdsl.backend.passes.analysis.ranges import Facts
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.cost import GATHER, WORTH_A_BRANCH, cost
from kdsl.backend.passes.core.emit import Emitter
from kdsl.backend.passes.core.rewrite import carried, deciders, inside, place_of
from kdsl.backend.passes.core.verdicts import Refusal
from kdsl.backend.passes.vector.composed import Composed, Solved, terms_first
from kdsl.backend.passes.vector.interleave import interleaved_stores, whole_record_loads
from kdsl.backend.passes.vector.recurrences import (
    Cursor,
    InOrder,
    Selection,
    not_a_reduction,
    ordered_total,
    recurrences,
    takes_nan,
)
from kdsl.backend.passes.vector.steady import UNUSUAL, steady_body
from kdsl.backend.passes.vector.transposed import LONGEST_TILE, Rows, row_loads
from kdsl.backend.passes.vector.widening import widened
from kdsl.backend.target import Vectors
from kdsl.ir import ops
from kdsl.ir.builder import Builder
from kdsl.ir.nodes import FALSE, Op, Value
from kdsl.ir.opkind import Effect
from kdsl.ir.types import INT

Apart = tuple[tuple[Value, Value], ...]  # pairs of buffers that share no memory
FIRST_TRIPS = 16  # of a search inside another loop, which run in order
_WORTH_COMPOSING = 40  # scalar instructions, in the trips that fill a register
_BRIEF = 1 << 16  # trips
_LONGEST_BODY = 2500  # ops; a longer one takes more time to compile twice than vectors would save


class Plan:
    """Raises `Refusal` for a loop that must stay scalar."""

    def __init__(self, loop: Op, outer: Affine, context: Context, apart: Apart = ()) -> None:
        self.loop, self.machine = loop, context.machine
        self.may_bail = self.machine.scalar_fallback and self.machine.vectors is Vectors.REGISTERS
        self.screen()
        self.body, self.guards = steady_body(loop, outer, context, self.may_bail)
        if self.machine.wide_vectors:
            self.body = terms_first(self.body)
        self.recurrences = recurrences(self.body, loop.args[1:], self.machine.wide_vectors)
        self.expect_no_nan()
        guesses = self.check_guesses()

        body, code = self.body, list(self.body.walk())
        unchanged = body is loop.regions[0]
        self.affine = outer if unchanged else Affine(Facts(body, outer.facts), context)
        self.recurrences = [widened(x, self.affine.facts, self.machine) for x in self.recurrences]
        self.counter = body.params[0]
        seeds = [x for group in self.recurrences if group.varies for x in group.params]
        self.varying = dependents(body, [self.counter, *seeds, *guesses])
        self.size = sum(cost(op, self.machine) for op in code)
        self.partials = [x.args[0] for x in code if x.kind is ops.store and x[ops.PARTIAL]]
        self.position = {op: n for n, op in enumerate(code)}
        self.packs: dict[Op, Poly] = {}  # the stores at a cursor, each with its first offset
        self.screen_recurrences()
        self.find_stepping_candidates()
        self.screen_gathers()

        # Every check of a strip comes before its first store, so earlier stores wait for them.
        checking = [op for op in body.ops if self.may_bail and _checks(op)]
        self.bails, self.last_check = bool(checking), checking[-1] if checking else None
        early = code[: self.end_of(checking[-1])] if checking else []
        self.early = set(early)
        self.screen_early(early)
        records = interleaved_stores(body, self.stride) if self.machine.wide_vectors else []
        self.records = [stores for stores in records if self.early.isdisjoint(stores)]
        # Before the last check, another field may yet turn out to lie outside its array.
        whole = self.machine.wide_vectors and not self.bails
        self.fields = whole_record_loads(body, self.stride) if whole else {}

        self.rows = dict(self.row_walks()) if self.machine.wide_vectors else {}

        def disjoint(a: Value, b: Value) -> bool:
            return (a, b) in apart or (b, a) in apart or context.disjoint(a, b)

        self.dependences = Dependences(
            body, self.affine, disjoint, True, self.waits_for, loop[ops.INDEPENDENT], self.packs
        )

    def caveat(self, arguments: Collection[Value]) -> str:
        """What the verdict should add, if the source's own indices may fail the guard."""
        for a, b in self.dependences.tested:
            gap = (self.affine.values[atom] for atom in self.dependences.gap(a, b).atoms)
            is_data = any(x in arguments or x.kind in (ops.load, ops.convert) for x in gap)
            if str(a) != str(b) and (is_data or a.stride != b.stride):
                return f"{a} and {b} are in one array, so trips that may meet run one at a time"
        return ""

    @property
    def is_search(self) -> bool:
        may_leave = self.bails and self.loop.regions[0].results[0] is not FALSE
        return self.machine.wide_vectors and may_leave and not self.partials

    @property
    def is_brief_search(self) -> bool:
        """Inside another loop, it has no trips left for strips."""
        return self.is_search and self.affine.facts[self.loop.args[0]].high <= FIRST_TRIPS

    def row_walks(self) -> Iterator[tuple[Op, Rows]]:
        # A sum's rows are copied to a tile, and a sum around that one must store nothing.
        in_sums = {x for op in self.position if op[ops.SUM] for x in inside(op)}
        for loop in (op for op in self.position if op.kind is ops.for_):
            fits = loop not in in_sums and self.affine.facts[loop.args[0]].high <= LONGEST_TILE
            if loop[ops.SUM] and not fits:
                continue
            if rows := row_loads(loop, self.counter, self.varying, self.affine):
                yield loop, rows

    def end_of(self, op: Op) -> int:
        """The position that follows an op and all inside it."""
        return self.position[op] + 1 + sum(1 for _ in inside(op))

    def waits_for(self, store: Op, access: Op) -> bool:
        """Whether a store is held back past an access that follows it in the source."""
        if access in self.early:
            return access.kind is ops.load
        ends = (max(map(self.position.__getitem__, x)) for x in self.records if store in x)
        return store.args[0] is not access.args[0] and self.position[access] < max(ends, default=0)

    def may_write_back(self, store: Op) -> bool:
        """Whether idle lanes may store what is there, to spare a mask.

        Every trip must touch the element anyway, so that no other thread can be writing it.
        """
        found = self.stride(store.args[1])
        if self.machine.masks_stores or not found or abs(found[0]) != 1:
            return False
        sure = (op for op in self.body.ops if op.kind in (ops.load, ops.store))
        return not store.args[0].buffer_type.packed and any(
            op.args[:2] == store.args[:2] and not op[ops.SPECULATED] for op in sure
        )

    def screen(self) -> None:
        code = list(inside(self.loop))
        if self.loop[ops.SUM]:
            raise Refusal("its sum is left for the lanes of a loop around it")
        if len(code) > _LONGEST_BODY:
            raise Refusal("its body is too long", "split it into shorter loops")
        if self.loop.regions[0].results[0] is not FALSE and not self.may_bail:
            raise Refusal("it may leave early", "run every trip, and keep the first hit with `min`")
        # A machine that runs the scalar body in each lane can put its prints in order afterwards.
        effects = (ops.store, *[ops.printf] * (self.machine.vectors is Vectors.LANES))
        for op in code:
            line = f"line {op.at.line}"
            if op.kind is ops.alloc:
                raise Refusal(f"{line} makes an array on each trip", "make it before the loop")
            if op.lanes > 1 or op.mask:
                raise Refusal(f"{line} already works on vectors")
            if op.kind.effect > Effect.FAULTS and op.kind not in effects:
                raise Refusal(f"`{op.kind}` at {line} must happen one trip at a time")
            if op.regions and self.machine.vectors is Vectors.DESCRIPTORS:
                what = "a condition" if op.kind is ops.if_ else "another loop"
                raise Refusal(f"it holds {what}, at {line}, which no vector instruction can")

    def expect_no_nan(self) -> None:
        """A NaN that would replace an extreme is left to scalar code."""
        for group in self.recurrences:
            if candidate := takes_nan(group):
                if not self.may_bail:
                    why = f"a NaN would replace `{group.params[0].name}`"
                    raise Refusal(why, "put the running value first, as in `max(best, x)`")
                b, self.body = Builder(self.loop.at), replace(self.body, ops=list(self.body.ops))
                with b.inside(self.body):
                    b.emit(ops.check, b(ops.eq, candidate, candidate), fault=UNUSUAL)

    def check_guesses(self) -> list[Value]:
        guesses = {
            x.guess: x.following[0] for x in self.recurrences if isinstance(x, Solved) and x.guess
        }
        for guess, made in guesses.items():
            b, code = Emitter(self.loop.at), self.body.ops
            b.emit(ops.check, b(ops.not_, b.bits_differ(guess, made)), fault=UNUSUAL)
            after = 1 + next(n for n, op in enumerate(code) if op is made.op)
            self.body = replace(self.body, ops=[*code[:after], *b.current.ops, *code[after:]])
        return list(guesses)

    def screen_recurrences(self) -> None:
        if any(op[ops.SUM] and diverges(op, self.varying) for op in self.position):
            raise Refusal("the order of a sum inside it differs from trip to trip")
        for group in self.recurrences:
            if isinstance(group, Cursor):
                self.screen_cursor(group)
            elif isinstance(group, Composed):
                lanes = self.machine.vector_bits // group.params[0].type.bits
                if self.size * lanes < _WORTH_COMPOSING:
                    raise not_a_reduction(group.params[0])
            elif isinstance(group, InOrder) and self.machine.vectors is not Vectors.DESCRIPTORS:
                loops = any(op.kind in ops.LOOPS for op in self.position)
                if not (self.machine.wide_vectors and (loops or self.size >= WORTH_A_BRANCH)):
                    raise ordered_total(group.params[0])

    def find_stepping_candidates(self) -> None:
        for group in self.recurrences if self.machine.wide_vectors else ():
            if isinstance(group, Selection):
                for n, x in enumerate(group.candidates):
                    if n != group.key and x.type.is_int and (found := self.stride(x)):
                        group.steps[n] = found[0]

    def screen_cursor(self, cursor: Cursor) -> None:
        moving = self.varying.union(*(x.derived for x in self.recurrences if isinstance(x, Cursor)))
        for op in cursor.keeps.ops:
            if op.kind in (ops.store, ops.index) and not cursor.derived.isdisjoint(op.args):
                place = place_of(op)
                step, rest = self.affine[place].split(self.affine.number(cursor.params[0]))
                # Terms that vary may cancel in the sum, which is still computed as a vector.
                irregular = place in self.varying or self.affine.mentions(rest, moving)
                packed = op.kind is ops.store and op.args[0].buffer_type.packed
                if step != 1 or irregular or packed or not self.may_bail:
                    raise Refusal(
                        f"the elements kept in `{op.at.text}` cannot be stored side by side"
                    )
                start = self.loop.args[1 + cursor.positions[0]]
                if op.kind is ops.store and start.type is INT:
                    if not self.affine.mentions(rest, self.body.definitions()):
                        self.packs[op] = rest + self.affine.atom(start)

    def screen_early(self, early: list[Op]) -> None:
        for op in early:
            if op.kind in ops.LOOPS and op.effect >= Effect.WRITES:
                why = f"the loop at line {op.at.line} stores before a trip's checks are all made"
                raise Refusal(why)
            if self.may_run_long(op) and any(map(_checks, early[self.end_of(op) :])):
                why = f"the loop at line {op.at.line} might run on after an exit or a fault"
                raise Refusal(why, "promise that it ends, with `while kdsl.bounded(...)`")

    def may_run_long(self, op: Op) -> bool:
        """Whether it might, in a lane whose trip the source never reaches."""
        if op.kind is ops.for_:
            return diverges(op, self.varying) and self.affine.facts[op.args[0]].high > _BRIEF
        return op.kind is ops.while_ and op[ops.BOUND] is None

    def screen_gathers(self) -> None:
        """An uneven inner loop that does little but fetch is quicker one lane at a time."""
        for loop in self.body.walk() if self.machine.wide_vectors else ():
            if loop.kind is ops.for_ and loop.args[0] in self.varying:
                loads = [
                    op for op in inside(loop) if op.kind is ops.load and op.args[1] in self.varying
                ]
                gathers = sum(not self.stride(op.args[1]) for op in loads)
                work = sum(cost(op, self.machine) for op in inside(loop))
                if gathers > 1 and gathers * GATHER > work:
                    why = f"the loop at line {loop.at.line} would spend its time gathering"
                    raise Refusal(why, "give its rows one length, or vectorise it by reorder=True")

    def stride(self, offset: Value) -> tuple[int, Poly] | None:
        """An integer's constant step from lane to lane, and the part of it that does not step."""
        found = self.affine.linear(offset, self.counter, self.varying)
        if not found or (step := found[0].constant) is None or abs(step) >= 1 << 31:
            return None
        return step, found[1]

    @cached_property
    def vectors(self) -> set[Value]:
        """The varying values that will be held in vectors: addresses that step evenly are not."""
        pending = [x for group in self.recurrences for x in group.inputs]
        sources: dict[Value, tuple[Value, ...]] = {}
        for op in self.body.walk():
            if op.kind in (ops.load, ops.store, ops.index):
                place = place_of(op)
                if not (op[ops.PARTIAL] or self.stride(place)):
                    pending.append(_narrow_index(place) or place)
                pending += op.args[2:] if op.kind is ops.store else ()
                sources.update(dict.fromkeys(op.results, () if op.kind is ops.load else (place,)))
            elif op.kind is ops.if_:
                pending.append(op.args[0])
                sources.update(
                    zip(op.results, zip(*(r.results for r in op.regions), strict=True), strict=True)
                )
            elif op.regions:
                pending += deciders(op)
                for initial, param, following, result in carried(op):
                    sources.update({result: (param,), param: (initial, following)})
            elif op.kind is ops.check:
                pending.append(op.args[0])
        seen: set[Value] = set()
        while pending:
            if (x := pending.pop()) in self.varying and x not in seen:
                seen.add(x)
                # A counter is made at the width that it is converted to.
                if not (x.kind is ops.convert and x.args[0].type.is_int and self.stride(x.args[0])):
                    pending += sources.get(x, x.args)
        return seen


def _narrow_index(x: Value) -> Value | None:
    """The narrow integer that an offset was widened from: a gather can use it as it is."""
    x = x.args[0] if x.kind is ops.index else x
    return x.args[0] if x.kind is ops.convert and x.args[0].type.bits <= 32 < x.type.bits else None


def _checks(op: Op) -> bool:
    return any(x.kind in (ops.index, ops.check) for x in (op, *inside(op)))
