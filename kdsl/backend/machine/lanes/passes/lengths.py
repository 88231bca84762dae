"""Settles the lengths of slices and local arrays, and reshapes loops by their lengths."""

from collections.abc import Iterator
from math import prod

from kdsl.backend.passes.analysis.affine import Affine, affine_of
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.dead import remove_dead_code
from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.fold import Folder
from kdsl.backend.passes.core.rewrite import Rewriter, divisor, inside, is_whole_loop
from kdsl.backend.passes.simplify import simplify
from kdsl.ir import ops
from kdsl.ir.nodes import FALSE, Const, Function, Op, Value, const
from kdsl.ir.opkind import Effect
from kdsl.ir.types import INT

_MOST_ROUNDS = 4
_LONGEST = 1 << 24  # elements; a looser bound only comes from an integer's type
_LANES = 64
_WIDEST_WINDOW, _SMALL_WHEN_UNROLLED = 8, 160  # trips, and ops


def settle_lengths(function: Function, context: Context) -> Function:
    """Cancel the variables in a length, and give an array of varying size its greatest.

    v = x[g * 8 : (g + 1) * 8]    ->    v = x[g * 8 :][:8]
    e = np.empty(min(n, 512))           e = np.empty(512)
    """
    for _ in range(_MOST_ROUNDS):  # the slice of a slice comes out a round later
        settler = _Settler(function, context)
        if not (settler.known or settler.sizes or settler.ends or settler.checks):
            break
        function = simplify(settler.function(function), context)
    return function


def _known_results(function: Function, affine: Affine) -> Iterator[tuple[Op, Value]]:
    for op in function.body.walk():
        if op.kind in (ops.add, ops.sub) and op.lanes == 1 and op.result.type.is_int:
            if (number := affine[op.result].constant) is not None and affine.is_exact(op.result):
                yield op, const(op.result.type, number)
        elif op.kind is ops.for_:  # a loop over a length stays within it
            own = op.regions[0].params[0], op.args[0]
            yield from (
                (x, own[0]) for x in inside(op) if x.kind is ops.index and x.args[:2] == own
            )


def _first_to_fail(loop: Op) -> Op | None:
    """The check that would end a loop whose counter is an index, if nothing could come first."""
    if loop.kind is not ops.for_ or loop.regions[0].results[0] is not FALSE:
        return None
    (body,), checks = loop.regions, {}
    for op in body.ops:
        own = op.kind is ops.index and op.args[0] is body.params[0] and not op[ops.MASKED]
        if own and all(isinstance(x, Const) for x in op.args[1:]):
            checks[op] = _number(op.args[1])
        elif op.effect >= Effect.FAULTS and op.kind is not ops.store:
            break
    return min((op for op in checks if checks[op] > 0), key=checks.__getitem__, default=None)


def _number(x: Value) -> int:
    assert isinstance(x, Const)
    return int(x.number)


def _sliced_length(op: Op, affine: Affine) -> int | None:
    """If the op wraps the negative end of a slice, the axis's length, which the ranges miss."""
    match op.args[:2] if op.kind is ops.select and op.result.type is INT else ():
        case Value(ops.lt, (x, Const(0))), Value(ops.max_, (y, Const(0 | -1))):  # -1 if backwards
            length = (affine[y] - affine[x]).constant
            if length and 0 < length < min(affine.facts.operands[op][1].high, _LONGEST):
                return length
    return None


class _Settler(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(Folder(context))
        code, affine = list(function.body.walk()), affine_of(function, context)
        self.known = dict(_known_results(function, affine))
        self.sizes = {
            op: max(most, 0)
            for op in code
            if op.kind is ops.alloc and not isinstance(op.args[0], Const)
            if (most := affine.facts.operands[op][0].high) <= _LONGEST
        }
        self.ends = {op: length for op in code if (length := _sliced_length(op, affine))}
        self.checks = {op: check for op in code if (check := _first_to_fail(op))}

    def visit_for(self, op: Op) -> Values:
        """The trips that are in range, and then the check of the one that is not."""
        if not (check := self.checks.get(op)):
            return super().visit_for(op)
        b, (trips, *initial), length = self.b, self.new(op.args), check.args[1]
        results = self.trips_of(op, b(ops.min_, trips, length), initial)
        last = b(ops.min_, b(ops.sub, b(ops.max_, trips, 1), 1), length)
        at, b.at = b.at, check.at
        b.emit(ops.index, last, *check.args[1:], **check.attrs)
        b.at = at
        return results

    def visit(self, op: Op) -> Values:
        if op in self.sizes:
            return self.b.emit(ops.alloc, const(op.args[0].type, self.sizes[op]), **op.attrs)
        if op in self.ends:
            negative, wrapped, plain = self.new(op.args)
            wrapped = self.b(ops.min_, wrapped, self.ends[op])
            return self.b.emit(ops.select, negative, wrapped, plain)
        return [self[self.known[op]]] if op in self.known else super().visit(op)


def unroll_windows(function: Function, context: Context) -> Function:
    """Write out the inner loops of a few trips, so that their strided loads can be paired.

    for i in range(n):                    ->    for i in range(n):
        for k in range(2): s += x[2*i + k]          s = s + x[2*i] + x[2*i + 1]
    """
    nests = (op for op in function.body.walk() if op.kind is ops.for_ and not _is_window(op))
    windows = {op for outer in nests for op in inside(outer) if _is_window(op)}
    return remove_dead_code(_Unroller(context, windows).function(function)) if windows else function


def _is_window(op: Op) -> bool:
    """A plain loop, or a nest of them, that is small when written out."""
    if op.kind is not ops.for_ or not isinstance(trips := op.args[0], Const):
        return False
    (body,), code = op.regions, list(inside(op))
    plain = all(
        x.lanes == 1 and x.kind.effect <= Effect.READS and x.kind is not ops.while_ for x in code
    )
    inner = [x for x in code if x.kind is ops.for_]
    if not plain or body.results[0] is not FALSE or not all(map(_is_window, inner)):
        return False
    copies = prod(x.args[0].number for x in (op, *inner) if isinstance(x.args[0], Const))
    return trips.number < _WIDEST_WINDOW and copies * len(code) <= _SMALL_WHEN_UNROLLED


class _Unroller(Rewriter):
    def __init__(self, context: Context, windows: set[Op]) -> None:
        super().__init__(Folder(context))
        self.windows, self.verdicts = windows, context.verdicts

    def visit_for(self, op: Op) -> Values:
        if op not in self.windows or not isinstance(trips := op.args[0], Const):
            return super().visit_for(op)
        self.verdicts.notes[op.at] = "unrolled into the loop around it"
        return self.unroll(op, trips.number, const(trips.type, 0), self.new(op.args[1:]))


def nest_quotients(function: Function, context: Context) -> Function:
    """Make a nest of a loop that divides its counter to find an element.

    for c in range(4096):          ->    for b in range(32):
        y[c] = q[c] * s[c // 128]            for k in range(128):
                                                 y[128 * b + k] = q[128 * b + k] * s[b]
    """
    affine = affine_of(function, context)
    periods = {op: n for op in function.body.walk() if (n := _period(op, affine))}
    return in_runs(function, context, periods) if periods else function


def in_runs(function: Function, context: Context, periods: dict[Op, int]) -> Function:
    """Make these loops, which carry nothing, into nests whose inner loops are so long."""
    return remove_dead_code(_Nester(context, periods).function(function))


def _divisor(op: Op | None, counter: Value) -> int:
    """If the op gives a quotient or a remainder of the counter, by what number."""
    return divisor(op.results[0]) if op and op.results and counter in op.args[:1] else 0


def _period(loop: Op, affine: Affine) -> int:
    """The length of the inner loop, or zero. It must fill a register, or share one evenly."""
    if not is_whole_loop(loop) or loop.results or not isinstance(loop.args[0], Const):
        return 0
    (body,) = loop.regions
    if body.results[0] is not FALSE or any(op.kind in ops.LOOPS for op in body.walk()):
        return 0
    places = (affine[op.args[1]] for op in body.walk() if op.kind in (ops.load, ops.store))
    terms = (affine.values[atom] for place in places for atom in place.atoms)
    period = min(filter(None, (_divisor(x.op, body.params[0]) for x in terms)), default=0)
    return period if period > 1 and (period > _LANES or not _LANES % period) else 0


class _Nester(Rewriter):
    def __init__(self, context: Context, periods: dict[Op, int]) -> None:
        super().__init__(Folder(context))
        self.periods = periods
        self.given: dict[Op, Value] = {}

    def visit(self, op: Op) -> Values:
        return [self.given[op]] if op in self.given else super().visit(op)

    def visit_for(self, op: Op) -> Values:
        if not (period := self.periods.get(op)) or not isinstance(trips := op.args[0], Const):
            return super().visit_for(op)
        b, (body,), hints = self.b, op.regions, self.hints(op)
        divisions = [x for x in body.walk() if _divisor(x, body.params[0]) == period]

        def run(quotient: Value, length: int) -> None:
            def trip(remainder: Value) -> None:
                for x in divisions:
                    self.given[x] = remainder if x.kind in (ops.mod, ops.and_) else quotient
                self.inline(body, [b(ops.add, b(ops.mul, quotient, period), remainder)])

            b.each(const(trips.type, length), trip, **hints, **op.attrs)

        whole, left = divmod(trips.number, period)
        b.each(const(trips.type, whole), lambda n: run(n, period), **hints)
        run(const(trips.type, whole), left)
        return ()
