"""The branches and loops that turn assignments into SSA."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from kdsl.frontend import cells
from kdsl.frontend.arithmetic import logical_not
from kdsl.frontend.context import Unreachable, current, fail, outgrown
from kdsl.frontend.growth import refuse
from kdsl.frontend.templates import (
    UNREAD,
    UNSET,
    Choice,
    Maybe,
    Mismatch,
    flatten,
    instantiate,
    join,
    loosened,
    place_among,
    slots,
    widen,
)
from kdsl.frontend.values import Integer, Scalar, emit, natural, settle, try_specialising, unwrap
from kdsl.frontend.variables import Path, Variable
from kdsl.ir import ops
from kdsl.ir.nodes import FALSE, TRUE, Region, Value, const
from kdsl.ir.types import BOOL, INT, Buffer, Type

DEEPEST_NESTING = 48  # of branches and loops, through inlined calls


# Whether anything may read what a path left in a variable.
Needed = Callable[[Variable, Path], bool]


@contextmanager
def _path(region: Region) -> Iterator[Path]:
    context, path = current(), Path(region)
    if len(context.journals) >= DEEPEST_NESTING:
        outgrown(
            f"branches and loops nest more than {DEEPEST_NESTING} deep",
            "leave early with `return` or `continue`, or look the cases up in an array",
        )
    context.journals.append({})
    try:
        with context.builder.inside(region):
            yield path
    except Unreachable as end:
        end.confirm(region)
        path.raises = True
    finally:
        for variable, old in context.journals.pop().items():
            path.changes[variable], variable.value = variable.value, old


@contextmanager
def traced_apart(body: Region) -> Iterator[None]:
    """Trace a function of its own. What it assigns to variables is undone afterwards."""
    context = current()
    outer, context.callee = context.callee, body
    try:
        with _path(body):
            yield
    finally:
        context.callee = outer


def any_value(t: Buffer | Type) -> Value:
    """A value that nothing will read."""
    if not isinstance(t, Buffer):
        return const(t, 0)
    context = current()
    is_plain = t == Buffer(t.element)
    for buffer in context.callee.params if context.callee else context.buffers:
        if buffer.type == t and not (context.freezes and is_plain):  # it would seem an alias
            return buffer
    return emit(ops.table, data=np.zeros(1, t.element.dtype))


def branch(
    condition: object,
    then: Callable[[], Any],
    otherwise: Callable[[], Any] = lambda: None,
    needed: Needed = lambda *_: True,
    **attrs: object,
) -> Any:
    """Trace one function or both, and merge what they give and what they assign."""
    if not isinstance(condition, Scalar):
        return then() if condition else otherwise()
    paths = []
    for arm in (then, otherwise):
        with _path(Region()) as path:
            path.result = settle(arm())
        paths.append(path)

    outcome = Variable("")
    merged: dict[Variable, Any] = {}
    columns: list[list[Value | None]] = [[], []]
    for path in paths:
        path.changes[outcome] = path.result

    def pairs() -> dict[Variable, list[object]]:
        changed = paths[0].changes | paths[1].changes
        return {v: _needed_values(v, paths, needed) for v in changed}

    if current().has_cells:
        cells.unite(paths, pairs())
    for variable, pair in pairs().items():
        try:
            merged[variable] = template = join(pair[0], pair[1], chooses=True)
        except Mismatch as mismatch:
            mismatch.condition = condition if mismatch.condition is None else mismatch.condition
            merged[variable] = mismatch
            continue
        if isinstance(template, Choice):
            try_specialising(condition, only_flags=True)
        for path, value, column in zip(paths, pair, columns, strict=True):
            with current().builder.inside(path.region):
                column += flatten(value, template)

    regions = [path.region for path in paths]
    values = iter(_emit_if(condition, regions, list(zip(*columns, strict=True)), attrs))
    if all(path.raises for path in paths):
        raise Unreachable
    for variable, template in merged.items():
        variable.set(instantiate(template, values, variable.name))
    if isinstance(outcome.value, Mismatch):  # only now do the lists in it have their contents
        refuse(outcome.value, "this")
    return outcome.value


def _needed_values(variable: Variable, paths: list[Path], needed: Needed) -> list[object]:
    """What each path leaves in a variable, or `UNREAD` where nothing will read that."""
    values, wanted = [path[variable] for path in paths], [needed(variable, path) for path in paths]
    a, b = values
    if any(wanted) and isinstance(a, Scalar) and isinstance(b, Scalar):
        if a.type is b.type and a.type.is_float:
            return values  # a running total must be one on every path, or it is no reduction
    return [x if is_wanted else UNREAD for x, is_wanted in zip(values, wanted, strict=True)]


def _drop_unused_branches(arm: Region) -> None:
    """Such as the root in `abs(z) <= 2`. It would keep a small arm from becoming a `select`."""
    if not any(op.kind is ops.if_ and not op.effect for op in arm.ops):
        return
    used, kept = set(arm.results), []
    for op in reversed(arm.ops):
        alone = Region(ops=[op])
        if (
            op.effect
            or used.intersection(op.results)
            or any(x.kind in ops.LOOPS for x in alone.walk())
        ):
            used.update(alone.free_values())
            kept.append(op)
    arm.ops = kept[::-1]


def _emit_if(
    condition: Scalar, regions: list[Region], pairs: list[Any], attrs: dict[str, Any]
) -> list[Value]:
    """A value for each pair, of which only those that need to be are results of the `if`."""
    inside = {x for region in regions for op in region.ops for x in op.results}
    known: dict[Any, Value] = {}
    yielded: dict[Any, tuple[Value, Value]] = {}
    for a, b in dict.fromkeys(pairs):
        only = b if a is None or a is b else a if b is None else None
        if only and only not in inside:
            known[a, b] = only
        elif (a, b) in ((TRUE, FALSE), (FALSE, TRUE)):
            known[a, b] = unwrap(condition if a is TRUE else logical_not(condition))
        else:
            yielded[a, b] = (a or any_value(b.type), b or any_value(a.type))
    if yielded or any(region.ops for region in regions):
        for side, region in enumerate(regions):
            region.results = tuple(pair[side] for pair in yielded.values())
            if ops.EXPRESSION.of(attrs):
                _drop_unused_branches(region)
        results = current().builder.if_(condition.value, *regions, **attrs)
        known.update(zip(yielded, results, strict=True))
    return [known[pair] for pair in pairs]


def nest(shape: Sequence[Any], body: Callable[[tuple[Any, ...]], None], *outer: Integer) -> None:
    """Loops that carry nothing, over every index of a shape."""
    if not shape:
        return body(outer)
    context = current()
    context.loops[context.builder.at] = None
    counter = Value(INT)
    with _path(Region((counter,), results=(FALSE,))) as path:
        nest(shape[1:], body, *outer, natural(Scalar(counter)))
    context.builder.for_(unwrap(shape[0], INT), [], path.region)
    return None


@dataclass
class Repetition:
    """A source loop. It is traced again until the types of what it carries stop widening."""

    key: Any  # tells it from every other loop of the trace
    assigned: list[Variable]  # a first guess at what it carries
    needed: Callable[[Variable], bool]
    stop: Variable  # set to end the loop after this trip
    exits: list[Variable]  # set only on the last trip, so a trip need not see the one before's
    runs_once: bool  # or more
    unrollable: bool
    lesson: Hashable  # once this is learnt, it carries a `Choice` rather than be unrolled
    counter: Value  # of a `for`; for a `while`, only a token
    attrs: dict[str, Any]

    def counted(self, trips: Integer, body: Callable[[Any], None]) -> None:
        context, counter = current(), self.counter
        trip = self._settled(trips, lambda: body(natural(Scalar(counter))))
        initial, params, finals = self._carried(trip)
        stop = FALSE if trip.raises else unwrap(trip[self.stop], BOOL)
        trip.region.params, trip.region.results = (counter, *params), (stop, *finals)
        results = context.builder.for_(unwrap(trips, INT), initial, trip.region, **self.attrs)
        self._finish(trip, results)

    def conditional(self, test: Callable[[], Any], body: Callable[[], None]) -> None:
        builder, heading = current().builder, Region()

        def test_then_body() -> None:
            heading.ops, heading.results = [], (FALSE,)
            before = {variable: variable.value for variable in current().journals[-1]}
            try:
                with builder.inside(heading):
                    heading.results = (unwrap(test(), BOOL),)
            except Unreachable as end:
                end.confirm(heading)
                raise Unreachable from None
            if any(v.value is not before.get(v, UNSET) for v in current().journals[-1]):
                fail("this condition assigns to a variable", "move that into the loop's body")
            body()

        trip = self._settled(None, test_then_body)
        initial, params, finals = self._carried(trip)
        stop = FALSE if trip.raises else unwrap(trip[self.stop], BOOL)
        if stop is not FALSE:
            stopped = Value(BOOL)
            initial, params, finals = [*initial, FALSE], [*params, stopped], [*finals, stop]
            heading = self._unless(stopped, heading, trip.region)
        heading.params, trip.region.results = tuple(params), tuple(finals)
        self._finish(trip, builder.while_(initial, heading, trip.region, **self.attrs))

    def _unless(self, stopped: Value, test: Region, body: Region) -> Region:
        """After a `break` the condition is false, and nothing in it may read memory or raise."""
        builder = current().builder
        with builder.region() as outer:
            going = emit(ops.not_, stopped)
            if test.results[0] is TRUE and not test.ops:
                outer.results = (going,)
            elif not any(op.effect or op.regions for op in test.ops):
                outer.ops += test.ops
                outer.results = (emit(ops.and_, going, test.results[0]),)
            else:
                outer.results = builder.if_(going, test, Region(results=(FALSE,)), expression=True)
        return outer

    def _settled(self, trips: Integer | None, body: Callable[[], None]) -> Path:
        context = current()
        remembered = context.carried.setdefault(self.key, {})
        self.templates = {v: loosened(v.value) for v in self.assigned if self.needed(v)}
        for variable, template in self.templates.items():
            if (earlier := remembered.get(variable.name)) is not None:
                self.templates[variable] = widen(template, earlier)
        budget = context.copies, context.emitted, context.entered, len(context.doubts)
        homes: cells.Homes = {}
        while True:
            self.params: list[Value] = []
            with _path(Region()) as trip:
                for variable, template in self.templates.items():
                    params = [Value(slot.stored) for slot in slots(template)]
                    variable.set(instantiate(template, iter(params), variable.name))
                    self.params += params
                context.counters[self.counter] = trips
                try:
                    body()
                finally:
                    del context.counters[self.counter]
            if context.has_cells and cells.carry(trip, filter(self.needed, trip.changes), homes):
                for variable, template in self.templates.items():
                    if any(cells.cells_in(template)):
                        self.templates[variable] = loosened(variable.value)
            elif not self._widen(trip):
                break
            context.copies, context.emitted, context.entered = budget[:3]
            del context.doubts[budget[3] :]
        for variable, template in self.templates.items():
            if next(slots(template), None) is template:
                remembered[variable.name] = template
        return trip

    def _widen(self, trip: Path) -> bool:
        # Unrolling is tried first, as it serves machines that cannot carry an array.
        widened, chooses = False, not self.unrollable or self.lesson in current().lessons
        for variable in trip.changes:
            if variable is not self.stop and variable not in self.exits and self.needed(variable):
                old = self.templates.get(variable, variable.value)
                if (new := widen(old, trip[variable], chooses)) is not old:
                    self.templates[variable], widened = new, True
                    if isinstance(new, Mismatch) and self.unrollable:
                        new.loop, new.lessons = self.counter, (*new.lessons, self.lesson)
        return widened

    def _carried(self, trip: Path) -> tuple[list[Value], list[Value], list[Value]]:
        params = self.params
        for variable in self.exits:
            self.templates[variable] = template = widen(
                variable.value, trip[variable], chooses=True
            )
            params += [Value(slot.stored) for slot in slots(template)]
        carried = self.templates.items()
        with current().builder.inside(trip.region):
            finals = list(chain.from_iterable(flatten(trip[v], form) for v, form in carried))
        initial = list(chain.from_iterable(flatten(v.value, form) for v, form in carried))
        return (
            [x or any_value(param.type) for x, param in zip(initial, params, strict=True)],
            params,
            [x or param for x, param in zip(finals, params, strict=True)],
        )

    def _finish(self, trip: Path, results: Sequence[Value]) -> None:
        if trip.raises and self.runs_once:
            raise Unreachable
        values = iter(results)
        for variable in trip.changes:
            if variable not in self.templates and not self.needed(variable):
                variable.set(UNREAD)
        for variable, template in self.templates.items():
            value = instantiate(template, values, variable.name)
            surely_set = not isinstance(trip[variable], Maybe) and trip[variable] is not UNSET
            if isinstance(value, Maybe) and self.runs_once and surely_set:
                value = value.value
            if (
                isinstance(value, Choice)
                and self.runs_once
                and not isinstance(trip[variable], Choice)
            ):
                value = value.cases[place_among(value.cases, trip[variable]) or 0]
            variable.set(value)
