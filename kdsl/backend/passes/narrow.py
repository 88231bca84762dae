"""Narrows 64-bit integers to what their ranges, or the bits that are used of them, require.

On a machine without 64-bit types every weak integer must narrow, and one that may overflow gets a
`fits` check. Weak floats become f32 there, apart from those that are worked out at launch.
"""

from collections.abc import Sequence
from functools import cached_property

from kdsl.backend.passes.analysis.affine import affine_of
from kdsl.backend.passes.analysis.demands import ADDRESS, MODULAR, demanded_bits, is_wide
from kdsl.backend.passes.analysis.intervals import Range
from kdsl.backend.passes.analysis.launch import launch_ops
from kdsl.backend.passes.analysis.saturation import Site, conversion_checks
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.core.dead import remove_dead_code
from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.fold import Folder
from kdsl.backend.passes.core.rewrite import Rewriter, carried, hot, inside, other_operand
from kdsl.backend.target import Capabilities
from kdsl.ir import ops
from kdsl.ir.errors import NOWHERE, CompileError
from kdsl.ir.interface import Interface
from kdsl.ir.nodes import FALSE, Const, Function, Op, Region, Value
from kdsl.ir.types import F32, FLOAT, I32, I64, INT, Type, integer

_MAY_OVERFLOW = (ops.add, ops.sub, ops.mul, ops.neg, ops.abs_, ops.shl, ops.floordiv, ops.power)
_ANY_WIDTH = (*MODULAR, *_MAY_OVERFLOW, ops.min_, ops.max_, ops.mod, ops.shr, ops.index)
_ADDRESSING = (ops.add, ops.sub, ops.mul, ops.neg, ops.load, ops.index, ops.for_)


def narrow(function: Function, context: Context) -> Function:
    """Do integer arithmetic in the fewest bits that give the same result.

    x = i64(a[i])  # of u8    ->    x = i16(a[i])
    y = x * 3 + 1                   y = x * 3 + 1
    out[i] = u8(y >> 2)             out[i] = u8(y >> 2)
    """
    if not context.machine.holds(I64):
        launch = launch_ops(function, lambda t: t.is_float and t.bits == 64)
        return remove_dead_code(_NarrowerTo32Bits(function, context, launch).function(function))
    if not any(map(_computes_with_wide, hot(function.body))):
        return function
    # Lanes narrower than the data beside them save nothing, and cost conversions.
    types = {x.type for op in function.body.walk() for x in op.results}
    data = [t.bits for t in types if not t.weak and (t.is_float or (t.is_int and t.bits < 64))]
    least = min(max(data, default=32), 32)
    return remove_dead_code(_Narrower(function, context, least, ADDRESS).function(function))


def narrow_library_code(region: Region, machine: Capabilities) -> Region:
    """A library function may count in Python's numbers too."""
    if machine.holds(I64) or not any(_is_weak(x) for op in region.walk() for x in op.args):
        return region
    function = Function(Interface("", NOWHERE, ()), region)
    return remove_dead_code(
        _NarrowerTo32Bits(function, Context(machine), []).function(function)
    ).body


def _is_weak(x: Value) -> bool:
    """A comparison with a strong type goes through i64, and is no less weak for it."""
    source = x.args[0] if x.kind is ops.convert else x
    return any(y.type.weak for y in (x, source))


def _computes_with_wide(loop: Op) -> bool:
    """Whether a loop uses 64-bit integers for more than addresses."""
    if loop.kind not in ops.LOOPS:
        return False
    work = [op for op in inside(loop) if op.kind not in _ADDRESSING]
    operands = (op.args[2:] if op.kind is ops.store else op.args + op.results for op in work)
    data = (x for values in operands for x in values)
    return any(map(is_wide, (*loop.results, *data)))


class _Narrower(Rewriter):
    """A narrowed value is either exact, or right in all the bits that are demanded of it."""

    b: Folder

    def __init__(self, function: Function, context: Context, least: int, address: int) -> None:
        super().__init__(Folder(context))
        sizes = sorted(context.machine.integer_bits)
        self.sizes = [integer(bits) for bits in sizes if least <= bits < 64]
        self.facts = affine_of(function, context).facts
        self.demands = demanded_bits(function.body, address)
        self.code = function.body

    @cached_property
    def carried(self) -> set[Value]:
        loops = (op for op in self.code.walk() if op.kind in ops.LOOPS)
        return {param for loop in loops for _, param, _, _ in carried(loop)}

    def function(self, function: Function) -> Function:
        narrowed = super().function(function)
        narrowed.body.results = tuple(map(self.operand, function.body.results))
        return narrowed

    # Types

    def type_for(self, x: Value, *ranges: Range, modular: bool = True) -> Type:
        """The narrowest type that holds these ranges, or else the bits that are used of `x`."""
        demand = self.demands.get(x, 0)
        for t in self.sizes if demand < ADDRESS else ():
            if (modular and demand <= t.bits) or all(r.fits(t) for r in ranges):
                return t
        return self.widest_for(x)

    def widest_for(self, *values: Value) -> Type:
        return values[0].type.element

    def held(self, x: Value) -> Type | None:
        """The new type of a value that is chosen or carried; None if it keeps its own."""
        return self.type_for(x, self.facts[x]) if is_wide(x) else None

    def to(self, x: Value, t: Type | None, exact: bool | None = None) -> Value:
        """The new form of old `x` as type `t`. `exact` says whether its true value matters."""
        return self.b.convert(self[x], t) if t else self[x]

    def operand(self, x: Value) -> Value:
        """For an op that is left as it is."""
        return self.to(x, x.type.element if is_wide(x) else None)

    # Ops

    def visit(self, op: Op) -> Values:
        kind = op.kind
        if op.regions:
            return super().visit(op)
        if kind is ops.convert:
            return (self.conversion(op),)
        if kind in (ops.select, ops.splat):
            first, t = int(kind is ops.select), self.held(op.result)
            arms = (self.to(x, t) for x in op.args[first:])
            return self.b.emit(kind, *self.new(op.args[:first]), *arms, **op.attrs)
        if kind in ops.COMPARISONS and is_wide(op.args[0]):
            return (self.comparison(op),)
        if kind in _ANY_WIDTH and is_wide(op.args[0]):
            return (self.arithmetic(op),)
        return self.other(op)

    def other(self, op: Op) -> Values:
        return self.b.emit(op.kind, *map(self.operand, op.args), **op.attrs)

    def conversion(self, op: Op, to: Type | None = None) -> Value:
        if not to and not (op.args[0].type.is_float or op[ops.SATURATE]):
            to = self.held(op.result)
        return self.b(ops.convert, *self.new(op.args), **op.attrs | ({"to": to} if to else {}))

    def arithmetic(self, op: Op) -> Value:
        kind, known = op.kind, self.facts[op.result]
        if kind in (ops.min_, ops.max_) and (extreme := self.extreme_of_narrow(op)):
            return extreme
        operands, extras = op.args[:2], op.args[2:]  # an index has the shape, for its message
        modular = kind in MODULAR or (
            kind is ops.shl and self.facts[op.args[1]].fits(self.sizes[0])
        )
        ranges = [known] if modular else [known, *(self.facts[x] for x in operands)]
        t = self.type_for(op.result, *ranges, modular=modular)
        may_overflow = not known.fits(t) and (
            not modular or self.demands.get(op.result, 0) > t.bits
        )
        args = [self.to(x, t, exact=may_overflow or not modular) for x in operands]
        if may_overflow and kind in _MAY_OVERFLOW and t.bits < 64:
            self.b.emit(ops.fits, *args, by=kind, to=t)
        attrs = {k: v for k, v in op.attrs.items() if k != ops.IN_RANGE.name or t.bits == 64}
        return self.b(kind, *args, *map(self.operand, extras), **attrs)

    def extreme_of_narrow(self, op: Op) -> Value | None:
        """A running extreme that is held narrow stays so, and is still seen to be a reduction."""
        b, t = self.b, self.held(op.result)
        fitting = [x for x in op.args if t and self.facts[x].fits(t)]
        if not t or t.bits == 64 or len(fitting) != 1 or not b.machine.holds(I64):
            return None
        (own,) = fitting
        if own.op or isinstance(own, Const) or not self.facts[op.result].fits(t):
            return None
        other = self.operand(other_operand(op.result, own))
        clamped = b(op.kind, other, t.limits[op.kind is ops.min_])
        return b(op.kind, self.to(own, t), b.convert(clamped, t))

    def comparison(self, op: Op) -> Value:
        b, (left, right) = self.b, op.args
        if b.machine.wide_vectors and isinstance(right, Const) and self.masks_wide_data(left):
            return b(op.kind, b(ops.and_, *self.new(left.args)), right)
        pair = x, y = [self.unwidened(value) for value in op.args]
        ranges = [
            self.facts[old].meet(Range.of(new.type)) for old, new in zip(op.args, pair, strict=True)
        ]
        slim = [value for value in pair if value.type.bits < 64 and not isinstance(value, Const)]
        for t in self.comparison_types(slim):
            if all(r.fits(t) for r in ranges):
                return b(op.kind, b.convert(x, t), b.convert(y, t))
        for value in slim:
            other = y if value is x else x
            if value.type.lanes == 1 and self.compares_apart(value, other):
                return self.mixed_comparison(op, value, other, value is x)
        return b(op.kind, *(self.to(old, self.widest_for(*op.args), exact=True) for old in op.args))

    def masks_wide_data(self, x: Value) -> bool:
        """As in `n % 2 == 0`. Packing its lanes, and unpacking the mask, would only add waiting."""
        if x.kind is not ops.and_ or not isinstance(x.args[1], Const):
            return False
        data = x.args[0]
        return (data.kind is ops.load or data in self.carried) and self[data].type is x.type

    def comparison_types(self, slim: Values) -> Sequence[Type]:
        own = sorted((x.type.element for x in slim), key=lambda t: -t.bits)
        return own and own + self.sizes

    def compares_apart(self, slim: Value, other: Value) -> bool:
        """Testing `other` against the limits of `slim`'s type is free outside the loop."""
        return other.type.bits == 64 and self.b.loop_depth(other) < self.b.loop_depth(slim)

    def unwidened(self, x: Value) -> Value:
        new = self[x]
        is_counter = new.type is INT and not new.op and not isinstance(new, Const)
        if is_counter and self.b.machine.wide_vectors and self.facts[x].fits(I32):
            return self.b.convert(new, I32)  # which a strip makes at that width
        widens = new.kind is ops.convert and new.args[0].type.is_int
        return new.args[0] if widens and Range.of(new.args[0].type).fits(new.type) else new

    def mixed_comparison(self, op: Op, slim: Value, other: Value, slim_first: bool) -> Value:
        """Compare in `slim`'s type, and settle apart the values of `other` that are outside it."""
        b, (low, high), (least, greatest) = self.b, slim.type.limits, other.type.limits
        below = b(ops.lt, other, low) if least < low else FALSE
        above = b(ops.lt, high, other) if high < greatest else FALSE
        outside = b(ops.or_, below, above)
        pair = slim, b.convert(other, slim.type)
        holds = b(op.kind, *(pair if slim_first else pair[::-1]))
        if op.kind is ops.ne:
            return b(ops.or_, holds, outside)
        sure = FALSE if op.kind is ops.eq else above if slim_first else below
        return b(ops.or_, b(ops.and_, holds, b(ops.not_, outside)), sure)

    # Control

    def like(self, models: Values, values: Values) -> Values:
        return [self.to(x, self.held(model)) for model, x in zip(models, values, strict=True)]

    def yielding(self, region: Region, models: Values, arguments: Values = ()) -> Values:
        self.inline(region, arguments)
        return self.like(models, region.results)

    def visit_if(self, op: Op) -> Values:
        then, otherwise = op.regions
        return self.b.branch(
            self[op.args[0]],
            lambda: self.yielding(then, op.results),
            lambda: self.yielding(otherwise, op.results),
            **op.attrs,
        )

    def visit_for(self, op: Op) -> Values:
        (body,) = op.regions
        models = body.params[1:]
        return self.b.loop(
            self.operand(op.args[0]),
            self.like(models, op.args[1:]),
            lambda *params: self.yielding(body, (FALSE, *models), params),
            **self.hints(op),
            **op.attrs,
        )

    def visit_while(self, op: Op) -> Values:
        test, body = op.regions
        return self.b.repeat(
            self.like(test.params, op.args),
            lambda *params: self.yielding(test, [FALSE], params)[0],
            lambda *_: self.yielding(body, test.params),
            **self.hints(op),
            **op.attrs,
        )


class _NarrowerTo32Bits(_Narrower):
    """For a machine without 64-bit types."""

    def __init__(self, function: Function, context: Context, launch: list[Op]) -> None:
        super().__init__(function, context, least=0, address=64)
        self.word, self.launched = self.sizes[-1], set(launch)
        self.checks = conversion_checks(function.body, self.facts, self.word, self.launched)
        for op in launch:
            self.b.at = op.at
            self.bind(op.results, Rewriter.visit(self, op))

    def widest_for(self, *values: Value) -> Type:
        return self.word if any(map(_is_weak, values)) else values[0].type.element

    def held(self, x: Value) -> Type | None:
        return F32 if x.type is FLOAT else super().held(x)

    def to(self, x: Value, t: Type | None, exact: bool | None = None) -> Value:
        new = self[x]
        if t is self.word and not (Range.of(new.type).fits(t) or self.facts[x].fits(t)):
            if self.demands.get(x, 0) > t.bits if exact is None else exact:
                self.require_fit(new)
        return super().to(x, t)

    def require_fit(self, x: Value) -> None:
        if isinstance(x, Const):
            size = f"{self.word.bits} bits on {self.b.machine.name}"
            message = f"{x.number} does not fit a Python integer, which has {size}"
            raise CompileError(message, self.b.at, "give it a NumPy type, such as kdsl.u32")
        self.b.emit(ops.fits, x, by=ops.convert, to=self.word)

    def operand(self, x: Value) -> Value:
        return self.to(x, self.held(x))

    def visit(self, op: Op) -> Values:
        if op in self.launched:
            return self.new(op.results)
        self.check_conversions(op)
        return super().visit(op)

    def inline(self, region: Region, arguments: Values = ()) -> Values:
        results = super().inline(region, arguments)
        self.check_conversions(region)
        return results

    def check_conversions(self, site: Site) -> None:
        b, at = self.b, self.b.at
        for check in self.checks.get(site, ()):
            b.at, x = check.conversion.at, self[check.value]
            for condition, holds in check.guard:
                test = self.to(condition, self.held(condition), exact=False)
                test = test if test.type.is_bool else b(ops.ne, test, 0)
                x = b(ops.select, test, *((x, 0.0) if holds else (0.0, x)))
            b.emit(ops.fits, x, by=ops.convert, to=self.word)
        b.at = at

    def other(self, op: Op) -> Values:
        if op.kind in (ops.ctz, ops.clz, ops.popcount) and op.args[0].type.weak:
            return (self.bit_count(op),)
        attrs = {name: F32 if x is FLOAT else x for name, x in op.attrs.items()}
        if op.kind in (ops.cycles, ops.count):
            attrs["to"] = self.held(op.result)
        alike = [op.kind.lanewise and is_wide(x) for x in op.args]
        args = (
            self.to(x, self.widest_for(x)) if same else self.operand(x)
            for x, same in zip(op.args, alike, strict=True)
        )
        return self.b.emit(op.kind, *args, **attrs)

    def bit_count(self, op: Op) -> Value:
        """What the 64-bit count would be, from the sign-extended narrow value."""
        b, x = self.b, self.to(op.args[0], self.word)
        upper_half_counts = {
            ops.ctz: b(ops.eq, x, 0),
            ops.clz: b(ops.le, 0, x),
            ops.popcount: b(ops.lt, x, 0),
        }[op.kind]
        count = b(op.kind, x)
        return b(ops.select, upper_half_counts, b(ops.add, count, 64 - self.word.bits), count)

    def conversion(self, op: Op, to: Type | None = None) -> Value:
        x, result = self[op.args[0]], op.result
        if result.type.element is FLOAT:
            return super().conversion(op, F32)
        if is_wide(result) and x.type.is_float:
            return super().conversion(op, self.widest_for(result) if result.type.weak else None)
        t = self.held(result)
        if t and self.demands.get(result, 0) > t.bits and x.type.is_int:
            if not Range.of(x.type).fits(t) and not self.facts[result].fits(t):
                return x  # whoever uses it can compare it as it is, or check it
        return super().conversion(op)

    def comparison_types(self, slim: Values) -> Sequence[Type]:
        return super().comparison_types(slim) or self.sizes

    def compares_apart(self, slim: Value, other: Value) -> bool:
        return not Range.of(other.type).fits(slim.type)
