"""Divides a kernel between the vector unit and the RISC-V core that drives it.

The core works out whatever places an element, counts a loop or checks an index, provided that it
depends only on scalar arguments and loop counters. Every value that is stored or returned is the
vector unit's work.
"""

from dataclasses import replace

from kdsl.backend.machine.header import Header
from kdsl.backend.passes.analysis.ranges import Facts
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.dead import remove_dead_code
from kdsl.backend.passes.core.emit import Emitter, Values
from kdsl.backend.passes.core.rewrite import Rewriter
from kdsl.backend.targets.tensix.model.syntax import CALCULATIONS
from kdsl.ir import ops
from kdsl.ir.errors import CompileError
from kdsl.ir.nodes import FALSE, Const, Function, Op, Value, const
from kdsl.ir.opkind import NONE, OpKind, required
from kdsl.ir.types import Buffer, Type

MOST_MASKED_TRIPS = 4096
LONGEST_TABLE = 64  # that a lane may index: it tries every entry

# core(*operands, by=, type=): the op `by`, done on the RISC-V core.
core = OpKind(
    "core", lambda *_, by, type: type, alike=NONE, attributes=(ops.BY, required("type", Type))
)


def with_launch_as_parameters(function: Function, header: Header) -> Function:
    """Passes keep parameters as they are, so the header's symbols go on naming them."""
    given = tuple(x for op in header.launch for x in op.results)
    body = _WithoutLaunch(header.launch).function(function).body
    return replace(function, body=replace(body, params=body.params + given))


class _WithoutLaunch(Rewriter):
    def __init__(self, launch: list[Op]) -> None:
        super().__init__(Emitter())
        self.launched = set(launch)

    def visit(self, op: Op) -> Values:
        return op.results if op in self.launched else super().visit(op)


def partition(function: Function, context: Context) -> Function:
    """Moves address arithmetic, trip counts and checks to the core, as `core` ops.

    k = i + 1         ->    k = core(add, i, 1)
    x = a[k]                x = a[k]
    y = x + k               y = x + (i + 1)
    """
    return remove_dead_code(_Partitioner(function).function(function))


def _is_short_table(buffer: Value) -> bool:
    data = buffer.op.attrs["data"] if buffer.op and buffer.kind is ops.table else ()
    return 0 < len(data) <= LONGEST_TABLE


class _Partitioner(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__(Emitter())
        self.facts = Facts(function.body)
        # For a new value that the core can know: its twin there. Dead code takes whichever of
        # the two is not used.
        self.twins = {x: x for x in function.body.params}
        self.varying: set[Value] = set()  # those of them that differ between lanes

    def twin(self, x: Value) -> Value | None:
        return x if isinstance(x, Const) else self.twins.get(x)

    def on_core(self, values: Values) -> list[Value]:
        return [self.twin(x) or x for x in values]

    def both(self, kind: OpKind, *operands: Value | int, **attrs: object) -> Values:
        results = self.b.emit(kind, *operands, **attrs)
        op = self.b.current.ops[-1]
        plain = not attrs.keys() - {"to", "in_range", "nonzero", "known"}
        if CALCULATIONS.get(kind.name) is kind and plain and all(map(self.twin, op.args)):
            if not isinstance(op.result.type, Buffer):
                twin = self.b(core, *self.on_core(op.args), by=kind, type=op.result.type)
                self.twins[op.result] = twin
                if not self.varying.isdisjoint(op.args):
                    self.varying.add(op.result)
        return results

    def visit(self, op: Op) -> Values:
        args = self.new(op.args)
        if any(isinstance(x.type, Buffer) for x in op.results) and (op.regions or len(args) > 1):
            message = "the vector unit cannot choose between arrays as it runs"
            raise CompileError(message, op.at, "choose between their elements instead")
        match op.kind:
            case ops.index:
                return (self.index(op, *args),)
            case ops.load if not self.twin(args[1]) and _is_short_table(args[0]):
                return (self.look_up(*args[:2]),)
            case ops.load | ops.store:
                if not (offset := self.twin(args[1])):
                    raise CompileError(
                        "the vector unit has no gather or scatter, and this index depends on data",
                        op.at,
                        "index by loop counters and scalar arguments only",
                    )
                return self.b.make(op.kind, (args[0], offset, *args[2:]), op.attrs)
            case ops.check | ops.fits | ops.printf:
                return self.b.make(op.kind, tuple(self.on_core(args)), op.attrs)
        return super().visit(op) if op.regions else self.both(op.kind, *args, **op.attrs)

    def look_up(self, table: Value, offset: Value) -> Value:
        assert table.op
        b, entries = self.b, [const(table.type.element, x) for x in table.op.attrs["data"]]
        found: Value = entries[0]
        for number, entry in enumerate(entries[1:], 1):
            found = b(ops.select, b(ops.eq, offset, number), entry, found)
        return found

    def index(self, op: Op, i: Value, n: Value, *shape: Value) -> Value:
        (inside,) = self.both(ops.lt, i, n)
        wrapped = i
        if op[ops.WRAPS]:
            (wrapped,) = self.both(
                ops.select, *self.both(ops.lt, i, 0), *self.both(ops.add, i, n), i
            )
            (inside,) = self.both(ops.and_, inside, *self.both(ops.le, 0, wrapped))
        self.b.emit(ops.check, *self.on_core([inside, i, *shape]), fault=op[ops.FAULT])
        return wrapped

    def visit_for(self, op: Op) -> Values:
        (trips, *initial), (body,) = self.new(op.args), op.regions
        count = None if trips in self.varying else self.twin(trips)

        def trip(counter: Value, *values: Value) -> Values:
            self.twins[counter] = counter
            if op[ops.LOCKSTEP]:
                self.varying.add(counter)
            if count:
                return self.inline(body, (counter, *values))
            return self.b.branch(
                self.b(ops.lt, counter, trips),
                lambda: self.inline(body, (counter, *values)),
                lambda: (FALSE, *values),
            )

        return self.b.loop(count or self.most_trips(op), initial, trip, **op.attrs)

    def most_trips(self, loop: Op) -> Value:
        """For a count that the core cannot know: every lane sits through the most there can be."""
        most = self.facts.operands[loop][0].high
        if most > MOST_MASKED_TRIPS:
            raise CompileError(
                "the vector unit cannot branch on data, so this loop needs a bound on its trips",
                loop.at,
                f"write range(min(n, most)), with a constant of at most {MOST_MASKED_TRIPS}",
            )
        return const(loop.args[0].type, max(most, 0))
