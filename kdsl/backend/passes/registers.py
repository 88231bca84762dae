"""Splits the wide vectors of a divergent loop into registers, each with its own run of code.

LLVM would split every op in place, and so keep each temporary alive in all the registers at once.
"""

from functools import reduce

from kdsl.backend.passes.context import Context
from kdsl.backend.passes.dead import remove_dead_code
from kdsl.backend.passes.emit import Values
from kdsl.backend.passes.fold import Folder
from kdsl.backend.passes.interleave import concatenate
from kdsl.backend.passes.rewrite import Rewriter, inside
from kdsl.ir import ops
from kdsl.ir.nodes import Function, Op, Region, Value
from kdsl.ir.opkind import Effect


def split_into_registers(function: Function, context: Context) -> Function:
    bits = context.machine.vector_bits
    counts = {op: _registers(op, bits) for op in function.body.walk() if op.kind is ops.while_}
    counts = {op: count for op, count in counts.items() if count > 2}
    if not counts:
        return function
    return remove_dead_code(_Splitter(Folder(context), counts).function(function))


def _lanes(x: Value) -> int:
    return getattr(x.type, "lanes", 1)


def _is_test(op: Op) -> bool:
    return op.kind is ops.reduce and op.attrs["by"] is ops.or_


def _registers(loop: Op, bits: int) -> int:
    """How many registers the loop's narrowest vectors take, if its lanes never meet; else one."""
    vectors = []
    for op in inside(loop):
        own = [x for x in (*op.args, *op.results) if _lanes(x) > 1]
        mixes = own and not (op.kind.lanewise or op.kind is ops.splat or _is_test(op))
        if op.regions or op.effect > Effect.PURE or mixes:
            return 1
        vectors += own
    sizes = [x.type.bits * x.type.lanes for x in vectors if not x.type.is_bool]
    uniform_width = len({_lanes(x) for x in (*vectors, *loop.results)} - {1}) == 1
    return min(sizes, default=bits) // bits if uniform_width else 1


class _Splitter(Rewriter):
    def __init__(self, builder: Folder, counts: dict[Op, int]) -> None:
        super().__init__(builder)
        self.counts = counts
        self.pieces: dict[Value, list[Value]] = {}

    def piece(self, x: Value, number: int, count: int) -> Value:
        if x in self.pieces:
            return self.pieces[x][number]
        if (width := _lanes(x) // count) == 0:
            return self[x]
        return self.b(ops.shuffle, self[x], pattern=tuple(range(number * width, (number + 1) * width)))

    def visit_while(self, op: Op) -> Values:
        if not (count := self.counts.get(op)):
            return super().visit_while(op)
        test, body = op.regions

        def spread(values: Values) -> list[Value]:
            return [self.piece(x, n, count) for x in values for n in range(count if _lanes(x) > 1 else 1)]

        def gathered(models: Values, values: Values) -> list[list[Value]]:
            rest = iter(values)
            return [[next(rest) for _ in range(count if _lanes(x) > 1 else 1)] for x in models]

        def holds(*values: Value) -> Value:
            for param, own in zip(test.params, gathered(test.params, values), strict=True):
                self.pieces[param] = own * (count // len(own))
            return spread(self.run(test, count))[0]

        results = self.b.repeat(spread(op.args), holds, lambda *_: spread(self.run(body, count)), (), **op.attrs)
        return [concatenate(self.b, own) for own in gathered(op.results, results)]

    def run(self, region: Region, count: int) -> Values:
        """Each register runs as far as it can before the next starts: up to a use of a mask's test."""
        stretch: list[Op] = []
        tested: set[Value] = set()
        for op in region.ops:
            if not tested.isdisjoint(op.args):
                self.run_stretch(stretch, count)
                stretch, tested = [], set()
            stretch.append(op)
            tested.update(op.results if _is_test(op) else ())
        self.run_stretch(stretch, count)
        return region.results

    def run_stretch(self, code: list[Op], count: int) -> None:
        b = self.b
        for number in range(count):
            for op in code:
                b.at, args = op.at, [self.piece(x, number, count) for x in op.args]
                if _is_test(op):
                    results = args
                elif op.kind is ops.splat:
                    results = [b.splat(args[0], op.attrs["lanes"] // count)]
                else:
                    results = list(b.emit(op.kind, *args, **op.attrs))
                for old, new in zip(op.results, results, strict=True):
                    self.pieces.setdefault(old, []).append(new)
        for op in filter(_is_test, code):
            either = reduce(lambda x, y: b(ops.or_, x, y), self.pieces[op.result])
            self.pieces[op.result] = [b(ops.reduce, either, by=ops.or_)] * count
