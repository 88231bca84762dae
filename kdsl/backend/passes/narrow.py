"""Narrows 64-bit integers to what their ranges, or the bits that are used of them, require.

On a machine without 64-bit types every weak integer must narrow, and one that may overflow gets a
`fits` check. Weak floats become f32 there, apart from those that are worked out at launch.
"""

from collections.abc import Iterator

from kdsl.backend.passes.affine import affine_of
from kdsl.backend.passes.context import Context
from kdsl.backend.passes.dead import remove_dead_code
from kdsl.backend.passes.emit import Values
from kdsl.backend.passes.fold import Folder
from kdsl.backend.passes.intervals import Range
from kdsl.backend.passes.launch import launch_ops
from kdsl.backend.passes.rewrite import Rewriter, carried, hot, inside
from kdsl.backend.target import Capabilities
from kdsl.ir import ops
from kdsl.ir.errors import NOWHERE, CompileError
from kdsl.ir.interface import Interface
from kdsl.ir.nodes import Const, Function, Op, Region, Value, const
from kdsl.ir.types import BOOL, F32, F64, FLOAT, I64, INT, Buffer, Type, integer

# The low bits of their results depend only on the low bits of their operands.
_MODULAR = (ops.add, ops.sub, ops.mul, ops.neg, ops.and_, ops.or_, ops.xor, ops.not_)
_MAY_OVERFLOW = (ops.add, ops.sub, ops.mul, ops.neg, ops.abs_, ops.shl, ops.floordiv, ops.power)
_ANY_WIDTH = (*_MAY_OVERFLOW, ops.min_, ops.max_, ops.mod, ops.shr, ops.index)
_ADDRESS = 65  # as a demand: all the bits, in the form that address analysis can follow


def narrow(function: Function, context: Context) -> Function:
    if context.machine.holds(I64) and not any(map(_computes_with_wide, hot(function.body))):
        return function
    launch = []
    if not context.machine.holds(F64):
        launch = launch_ops(function, lambda t: t.is_float and t.bits == 64)
    return remove_dead_code(_Narrower(function, context, launch).function(function))


def narrow_library_code(region: Region, machine: Capabilities) -> Region:
    """A library function may count in Python's numbers too."""
    if machine.holds(I64) or not any(_is_weak(x) for op in region.walk() for x in op.args):
        return region
    function = Function(Interface("", NOWHERE, ()), region)
    return remove_dead_code(_Narrower(function, Context(machine), []).function(function)).body


def _is_weak(x: Value) -> bool:
    """A comparison with a strong type goes through i64, and is no less weak for it."""
    source = x.args[0] if x.kind is ops.convert else x
    return any(isinstance(y.type, Type) and y.type.weak for y in (x, source))


def _is_wide(x: Value) -> bool:
    return getattr(x.type, "element", None) in (INT, I64)


def _computes_with_wide(loop: Op) -> bool:
    """Whether a loop uses 64-bit integers for more than addresses."""
    addressing = (ops.add, ops.sub, ops.mul, ops.neg, ops.load, ops.index, ops.for_)
    return loop.kind in ops.LOOPS and (
        any(map(_is_wide, loop.results))
        or any(
            _is_wide(x)
            for op in inside(loop)
            if op.kind not in addressing
            for x in (*op.args[2 * (op.kind is ops.store) :], *op.results)
        )
    )


def _widest_data(function: Function) -> int:
    """Lanes narrower than the data beside them save nothing, and cost conversions."""
    types = {x.type for op in function.body.walk() for x in op.results if isinstance(x.type, Type)}
    data = [t for t in types if t.is_float or (t.is_int and t.bits < 64)]
    return max((t.bits for t in data if not t.weak), default=32)


def _demands(function: Function, addresses_stay: bool) -> dict[Value, int]:
    """How many low bits of each wide integer matter."""
    feeds: dict[
        Value, list[tuple[Value, int]]
    ] = {}  # a result's operands, and a cap on each demand
    pending = [(x, 64) for x in function.body.results]
    for op in function.body.walk():
        for result, operand, cap in _flows(op, _ADDRESS if addresses_stay else 64):
            if result is not None and _is_wide(result):
                feeds.setdefault(result, []).append((operand, cap))
            else:
                pending.append((operand, cap))
    demands: dict[Value, int] = {}
    while pending:
        x, bits = pending.pop()
        if _is_wide(x) and bits > demands.get(x, 0):
            demands[x] = bits
            pending += [(operand, min(bits, cap)) for operand, cap in feeds.get(x, ())]
    return demands


def _flows(op: Op, address: int) -> Iterator[tuple[Value | None, Value, int]]:
    """`(result, operand, cap)`: the operand needs `cap` bits, or fewer if the result does."""
    if op.kind is ops.if_:
        for region in op.regions:
            yield from ((r, x, 64) for r, x in zip(op.results, region.results, strict=True))
    elif op.regions:
        yield from ((None, trips, address) for trips in op.args[: op.kind is ops.for_])
        for initial, param, following, result in carried(op):
            yield from ((result, param, 64), (param, initial, 64), (param, following, 64))
    elif op.kind is ops.and_ and isinstance(mask := op.args[1], Const) and (mask.number or 0) > 0:
        yield op.result, op.args[0], mask.number.bit_length()
    elif op.kind in _MODULAR or op.kind in (ops.select, ops.splat):
        yield from ((op.result, x, 64 if op.kind is ops.select else address) for x in op.args)
    elif op.kind is ops.shl:
        yield from ((op.result, op.args[0], address), (None, op.args[1], 64))
    elif op.kind is ops.convert and op.result.type.is_int:
        yield op.result, op.args[0], address if _is_wide(op.result) else op.result.type.bits
    else:
        places = {ops.load: (1,), ops.store: (1,), ops.index: (0, 1), ops.alloc: (0,)}.get(
            op.kind, ()
        )
        yield from ((None, x, address if n in places else 64) for n, x in enumerate(op.args))


class _Narrower(Rewriter):
    b: Folder

    def __init__(self, function: Function, context: Context, launch: list[Op]) -> None:
        super().__init__(Folder(context))
        machine = context.machine
        self.must = 64 not in machine.integer_bits
        least = 0 if self.must else min(_widest_data(function), 32)
        self.sizes = [integer(bits) for bits in sorted(machine.integer_bits) if least <= bits < 64]
        self.facts = affine_of(function, context).facts
        self.demands = _demands(function, addresses_stay=not self.must)
        self.float = FLOAT if machine.holds(F64) else F32
        self.launch, self.launched = launch, set(launch)
        self.whole = function.body

    # Types

    def type_for(self, x: Value, *ranges: Range, modular: bool = True) -> Type:
        """The narrowest type that holds these ranges, or else the bits that are used of `x`."""
        demand = self.demands.get(x, 0)
        for t in self.sizes if demand < _ADDRESS else ():
            if (modular and demand <= t.bits) or all(r.fits(t) for r in ranges):
                return t
        return self.sizes[-1] if self.must and _is_weak(x) else x.type.element

    def held(self, x: Value) -> Type | None:
        """The new type of a value that is chosen or carried; None if it keeps its own."""
        if _is_wide(x):
            return self.type_for(x, self.facts[x])
        return self.float if x.type is FLOAT else None

    def to(self, x: Value, t: Type | None, exact: bool | None = None) -> Value:
        """The new form of old `x` as type `t`, checked if its true value matters."""
        new = self[x]
        if t is None or new.type.element is t:
            return new
        if exact is None:
            exact = self.demands.get(x, 0) > t.bits
        if self.must and exact and t.is_int and not Range.of(new.type).fits(t):
            self.require_fit(new, self.facts[x], t)
        return self.b.convert(new, t)

    def require_fit(self, new: Value, known: Range, t: Type) -> None:
        if t is not self.sizes[-1] or known.fits(t):
            return
        if isinstance(new, Const):
            machine = self.b.machine.name
            message = (
                f"{new.number} does not fit a Python integer, which has {t.bits} bits on {machine}"
            )
            raise CompileError(message, self.b.at, "give it a NumPy type, such as kdsl.u32")
        self.b.emit(ops.fits, new, by=ops.convert, to=t)

    def settled(self, x: Value) -> Value:
        """For an op that takes an integer of any type."""
        if (
            self.must
            and not isinstance(x.type, Buffer)
            and (self[x].type.bits == 64 or x.type is INT)
        ):
            return self.to(x, self.held(x))
        return self[x]

    # Ops

    def inline(self, region: Region, arguments: Values = ()) -> Values:
        if region is not self.whole:
            return super().inline(region, arguments)
        for op in self.launch:
            self.b.at = op.at
            self.bind(op.results, Rewriter.visit(self, op))
        super().inline(region, arguments)
        return [
            self.settled(x) if self.must else self.to(x, self.original(x)) for x in region.results
        ]

    @staticmethod
    def original(x: Value) -> Type | None:
        return x.type.element if _is_wide(x) else None

    def visit(self, op: Op) -> Values:
        if op in self.launched:
            return self.new(op.results)
        if op.regions:
            return super().visit(op)
        b, kind = self.b, op.kind
        if kind is ops.convert:
            return (self.conversion(op),)
        if kind in (ops.select, ops.splat):
            t = self.held(op.result)
            condition, arms = op.args[: kind is ops.select], op.args[kind is ops.select :]
            return b.emit(kind, *self.new(condition), *(self.to(x, t) for x in arms), **op.attrs)
        if op.args and _is_wide(op.args[0]):
            if kind in ops.COMPARISONS:
                return (self.comparison(op),)
            if kind in _MODULAR or kind in _ANY_WIDTH:
                return (self.arithmetic(op),)
        if not self.must:
            return b.emit(kind, *(self.to(x, self.original(x)) for x in op.args), **op.attrs)
        attrs = {k: self.float if v is FLOAT else v for k, v in op.attrs.items()}
        if kind in (ops.cycles, ops.count):
            attrs["to"] = self.type_for(op.result, self.facts[op.result])
        if kind.lanewise and any(map(_is_wide, op.args)):
            return (self.bit_count(op),) if _is_wide(op.result) else self.uniformly(op, attrs)
        return b.emit(kind, *map(self.settled, op.args), **attrs)

    def uniformly(self, op: Op, attrs: dict[str, object]) -> Values:
        args = (self.to(x, self.sizes[-1]) if _is_wide(x) else self.settled(x) for x in op.args)
        return self.b.emit(op.kind, *args, **attrs)

    def bit_count(self, op: Op) -> Value:
        """What the 64-bit count would be, from the sign-extended narrow value."""
        b, t, (x, *_) = self.b, self.sizes[-1], op.args
        if not x.type.weak or op.kind not in (ops.ctz, ops.clz, ops.popcount):
            return b(op.kind, *(self.to(y, self.original(y)) for y in op.args), **op.attrs)
        new = self.to(x, t)
        count = b(op.kind, new)
        upper_half_counts = {
            ops.ctz: b(ops.eq, new, 0),
            ops.clz: b(ops.le, 0, new),
            ops.popcount: b(ops.lt, new, 0),
        }[op.kind]
        return b(ops.select, upper_half_counts, b(ops.add, count, 64 - t.bits), count)

    def conversion(self, op: Op) -> Value:
        b, x, to = self.b, op.args[0], op.attrs["to"]
        new = self[x]
        if _is_wide(op.result):
            if x.type.is_float:
                to = self.sizes[-1] if self.must and to.weak else to
            else:
                to = self.type_for(op.result, self.facts[op.result])
                if self.must and self.demands.get(op.result, 0) > to.bits and new.type.is_int:
                    if not Range.of(new.type).fits(to):
                        return new  # whoever uses it can compare it as it is, or check it
        elif to is FLOAT:
            to = self.float
        return b(ops.convert, new, *self.new(op.args[1:]), **op.attrs | {"to": to})

    def arithmetic(self, op: Op) -> Value:
        b, kind, result = self.b, op.kind, op.result
        count = 2 if kind is ops.index else len(op.args)
        operands = [self.facts[x] for x in op.args[:count]]
        shifts_in_range = (
            kind is ops.shl and operands[1].fits(self.sizes[0]) if self.sizes else False
        )
        if kind in _MODULAR or shifts_in_range:
            t = self.type_for(result, self.facts[result])
        else:
            t = self.type_for(result, self.facts[result], *operands, modular=False)
            if kind is ops.index and not self.must:
                t = result.type
        exact = self.demands.get(result, 0) > t.bits or kind not in (*_MODULAR, ops.shl)
        modular = (kind in _MODULAR or kind is ops.shl) and (
            not exact or self.facts[result].fits(t)
        )
        args = [self.to(x, t, exact=not modular) for x in op.args[:count]]
        if (
            self.must
            and exact
            and kind in _MAY_OVERFLOW
            and not self.facts[result].fits(t)
            and t.bits < 64
        ):
            b.emit(ops.fits, *args, by=kind, to=t)
        attrs = {k: v for k, v in op.attrs.items() if k != "in_range" or t.bits == 64}
        return b(kind, *args, *map(self.settled, op.args[count:]), **attrs)

    def comparison(self, op: Op) -> Value:
        b = self.b
        x, y = (self.source(value) for value in op.args)
        ranges = [
            self.facts[old].meet(Range.of(new.type))
            for old, new in zip(op.args, (x, y), strict=True)
        ]
        own = [v.type.element for v in (x, y) if v.type.bits < 64 and not isinstance(v, Const)]
        for t in (*sorted(own, key=lambda t: -t.bits), *(self.sizes if own or self.must else ())):
            if all(r.fits(t) for r in ranges):
                return b(op.kind, b.convert(x, t), b.convert(y, t))
        for slim, other in (x, y), (y, x):
            outside_the_loop = b.loop_depth(other) < b.loop_depth(slim)
            if slim.type.bits < 64 and slim.type.lanes == 1 and not isinstance(slim, Const):
                if self.must or (other.type.bits == 64 and outside_the_loop):
                    if not Range.of(other.type).fits(slim.type):
                        return self.mixed_comparison(op, slim, other, slim is x)
        t = self.sizes[-1] if self.must and any(map(_is_weak, op.args)) else op.args[0].type.element
        return b(op.kind, *(self.to(old, t, exact=True) for old in op.args))

    def source(self, x: Value) -> Value:
        """The new form of `x`, without a conversion that only widened it."""
        new = self[x]
        if new.kind is ops.convert and new.args[0].type.is_int:
            if Range.of(new.args[0].type).fits(new.type):
                return new.args[0]
        return new

    def mixed_comparison(self, op: Op, slim: Value, other: Value, slim_first: bool) -> Value:
        """Compare in `slim`'s type, and settle apart the values of `other` that are outside it."""
        b, (low, high), (least, greatest) = self.b, slim.type.limits, other.type.limits
        never = const(BOOL, False)
        below = b(ops.lt, other, low) if least < low else never
        above = b(ops.lt, high, other) if high < greatest else never
        outside = b(ops.or_, below, above)
        pair = slim, b.convert(other, slim.type)
        inside = b(op.kind, *(pair if slim_first else pair[::-1]))
        if op.kind is ops.ne:
            return b(ops.or_, inside, outside)
        sure = never if op.kind is ops.eq else above if slim_first else below
        return b(ops.or_, b(ops.and_, inside, b(ops.not_, outside)), sure)

    # Control

    def yielding(self, region: Region, types: list[Type | None], arguments: Values = ()) -> Values:
        self.inline(region, arguments)
        return [self.to(x, t) for x, t in zip(region.results, types, strict=True)]

    def visit_if(self, op: Op) -> Values:
        types, (then, otherwise) = [self.held(x) for x in op.results], op.regions
        return self.b.branch(
            self[op.args[0]],
            lambda: self.yielding(then, types),
            lambda: self.yielding(otherwise, types),
            **op.attrs,
        )

    def visit_for(self, op: Op) -> Values:
        (body,), count = op.regions, op.args[0]
        types = [self.held(x) for x in body.params[1:]]
        initial = [self.to(x, t) for x, t in zip(op.args[1:], types, strict=True)]
        trips = self.to(count, self.held(count) if self.must else self.original(count))

        def trip(*params: Value) -> Values:
            self.name(body.params, params)
            return self.yielding(body, [None, *types], params)

        return self.b.loop(trips, initial, trip, **self.hints(op), **op.attrs)

    def visit_while(self, op: Op) -> Values:
        test, body = op.regions
        types = [self.held(x) for x in test.params]

        def holds(*params: Value) -> Value:
            self.name(test.params, params)
            return self.inline(test, params)[0]

        initial = [self.to(x, t) for x, t in zip(op.args, types, strict=True)]
        return self.b.repeat(
            initial, holds, lambda *_: self.yielding(body, types), **self.hints(op), **op.attrs
        )
