"""Arrays as the tracer sees them: views of memory, and expressions not yet computed."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from itertools import takewhile
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from kdsl.frontend.arithmetic import add, multiply, select
from kdsl.frontend.context import Unreachable, call, current, fail, located
from kdsl.frontend.flow import branch, nest
from kdsl.frontend.growth import Poolable, Pooled
from kdsl.frontend.interleaved import holding_type, load, memory_of, new_buffer, store
from kdsl.frontend.promotion import promote
from kdsl.frontend.values import (
    Aggregate,
    Condition,
    Deferred,
    Integer,
    Number,
    Numeric,
    Scalar,
    check,
    convert,
    emit,
    is_natural,
    natural,
    same,
    typeof,
    unknown,
    wrap,
)
from kdsl.ir import ops
from kdsl.ir.errors import Position
from kdsl.ir.immutable import immutable
from kdsl.ir.interface import as_floats
from kdsl.ir.nodes import Const, Op, Value
from kdsl.ir.opkind import Effect
from kdsl.ir.types import F64, INT, ArrayType, Buffer, Type, type_of

Shape = tuple[Any, ...]  # Python integers, known now or at run time
Put = Callable[["View", Sequence[Any], Any], Any]  # stores a number at an index
_SHORT_ROW = 4


class Walk(NamedTuple):
    """How a derived array moves along one axis of its source."""

    start: Any
    step: Any = 0
    axis: int | None = None  # of the derived array; None if the source's index is fixed


class Array(Numeric, Poolable):
    shape: Shape
    type: Type  # of an element

    def read(self, index: Sequence[Any]) -> Any:
        """The element at indices that are in range."""
        raise NotImplementedError

    def derive(self, shape: Shape, walks: Sequence[Walk]) -> Array:
        """A row, slice, transposition or the like, given a walk for each of this array's axes."""
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return natural(reduce(multiply, self.shape, 1))

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.type.dtype

    @property
    def itemsize(self) -> int:
        return self.type.bits // 8

    @property
    def T(self) -> Array:
        return self.transposed(range(self.ndim)[::-1])

    @property
    def description(self) -> str:
        return f"{self.ndim}-d {self.type.numpy_name} array"

    def __repr__(self) -> str:
        return f"<run-time {self.description}>"

    def as_item(self) -> Pooled:
        return Pooled(self.type, self.ndim)

    def transposed(self, order: Sequence[int]) -> Array:
        walks = [Walk(0, 1, list(order).index(axis)) for axis in range(self.ndim)]
        return self.derive(tuple(self.shape[axis] for axis in order), walks)

    def __getitem__(self, key: object) -> Any:
        return call(operator.getitem, self, key)


ArrayLike: TypeAlias = Array | Number | tuple["ArrayLike", ...]


@immutable
class View(Array, Aggregate):
    buffer: Any  # a Value, `Interleaved` floats, `Reinterpreted` bits, or `OneOf` several
    offset: Any
    shape: Shape
    strides: Shape
    writeable: Any = True
    at: Position | None = None  # where the source spells it, within its own statement
    is_plain = True

    @property
    def type(self) -> Type:  # type: ignore[override]
        return self.buffer.type.element

    def parts(self) -> tuple[Any, ...]:
        return self.buffer, self.offset, self.shape, self.strides, self.writeable

    def offset_of(self, index: Sequence[Any]) -> Integer:
        return reduce(add, map(multiply, index, self.strides), self.offset)

    def read(self, index: Sequence[Any]) -> Any:
        return self._access(load, index)

    def write(self, index: Sequence[Any], x: Number) -> None:
        self._access(store, index, convert(x, self.type))

    def _access(self, access: Callable[..., Any], index: Sequence[Any], *stored: Number) -> Any:
        def through(choices: list[tuple[int, Value]]) -> Any:
            if len(choices) > 1:
                arms = (lambda: through(choices[:1])), (lambda: through(choices[1:]))
                return branch(self.buffer.which == choices[0][0], *arms)
            return access(choices[0][1], offset, *stored)

        with located(self.at or current().builder.at):
            offset = self.offset_of(index)
            return through(getattr(self.buffer, "choices", [(0, self.buffer)]))

    def check_writeable(self, name: str) -> None:
        check(self.writeable, ValueError, f"assignment destination `{name}` is read-only")

    def derive(self, shape: Shape, walks: Sequence[Walk]) -> View:
        strides = [0] * len(shape)
        for walk, stride in zip(walks, self.strides, strict=True):
            if walk.axis is not None:
                strides[walk.axis] = add(strides[walk.axis], multiply(walk.step, stride))
        offset = self.offset_of([walk.start for walk in walks])
        return View(self.buffer, offset, shape, tuple(strides), self.writeable)


@immutable
class Lazy(Array, Deferred):
    """A whole-array expression, computed an element at a time by the loop that consumes it."""

    shape: Shape
    type: Type
    element: Callable[[Sequence[Any]], Any]
    aligned: tuple[View, ...] = ()  # the memory that it reads at its own indices, broadcast
    scattered: tuple[View, ...] = ()  # the memory that it reads in any other order
    unbroadcast: tuple[Scalar, ...] = ()  # if all hold, no contiguous axis is stretched

    def read(self, index: Sequence[Any]) -> Any:
        return self.element(index)

    def derive(self, shape: Shape, walks: Sequence[Walk]) -> Lazy:
        def element(index: Sequence[Any]) -> Any:
            steps = [0 if w.axis is None else multiply(w.step, index[w.axis]) for w in walks]
            return self.element([add(w.start, s) for w, s in zip(walks, steps, strict=True)])

        return Lazy(shape, self.type, element, (), self.aligned + self.scattered, self.unbroadcast)

    def settled(self) -> Array:
        return _copy_by_columns(self) if runs_down_columns(*self.aligned) else copy(self)


def is_complex(x: object) -> bool:
    """Whether it is a complex number or array."""
    if isinstance(x, Numeric):
        return bool(x.type.is_complex)
    return isinstance(x, complex | np.complex64)


def lazy(x: Array) -> Lazy:
    return Lazy(x.shape, x.type, x.read, (x,)) if isinstance(x, View) else cast(Lazy, x)


def runs_down_columns(*views: View) -> bool:
    """Whether those with several axes are in Fortran's order, as NumPy's result would then be."""
    grids = [x.strides for x in views if sum(not same(n, 1) for n in x.shape) > 1]
    return bool(grids) and all(same(steps[0], 1) and not same(steps[-1], 1) for steps in grids)


def contiguous_strides(shape: Shape) -> Shape:
    strides = [1]
    for extent in reversed(shape[1:]):
        strides.insert(0, multiply(extent, strides[0]))
    return tuple(strides[: len(shape)])


def _known(extent: Integer) -> int | None:
    """Its value, if the tracer has that or the passes will."""
    if not isinstance(extent, Scalar):
        return int(extent)
    match extent.value:
        case Value(ops.select, (Const(1), Const(number), _)):
            return int(number)
    return None


def constant_view(data: np.ndarray) -> View:
    flat = np.array(data, type_of(data).dtype, order="C").ravel()
    table = emit(ops.table, data=as_floats(flat).ravel() if np.iscomplexobj(flat) else flat)
    return View(
        holding_type(table, type_of(data)), 0, data.shape, contiguous_strides(data.shape), False
    )


def as_extent(n: Integer) -> Integer:
    if is_natural(n):
        return n
    check(n >= 0, ValueError, "negative dimensions are not allowed")
    return natural(call(max, n, 0))  # a value of its own: `n` may be negative where unchecked


def possible_shape(shape: Shape, element: Type) -> Shape:
    """Raises unless NumPy can have an array of this shape, whose bytes an integer must count."""
    shape = tuple(map(as_extent, shape))
    check(is_under(shape, element, INT.bits - 1), ValueError, "the array is too big")
    return shape


def is_under(shape: Shape, element: Type, bits: int) -> Condition:
    """Whether an array has fewer than `2**bits` bytes, leaving out its empty axes.

    No product here can wrap, and no constant is too wide for a model's integers.
    """
    bits -= element.dtype.itemsize.bit_length() - 1
    extents = [n for n in shape if not same(n, 1)]
    if len(extents) == 1:
        return extents[0] >> bits == 0
    size = reduce(multiply, [call(float, call(max, n, 1)) for n in extents], 1.0)
    return size < 2.0**bits * (1 - 2.0**-40)  # less what rounding may have taken


def allocate(shape: Shape, element: Type) -> View:
    shape = possible_shape(shape, element)
    buffer = new_buffer(reduce(multiply, shape, 1), element)
    return View(buffer, 0, shape, contiguous_strides(shape))


def spell_shapes(*shapes: Shape) -> list[str]:
    """Each shape as a fault's message has it, given their extents in order as its values."""
    numbers = iter(range(sum(map(len, shapes))))
    fields = [[f"{{{next(numbers)}}}" for _ in shape] for shape in shapes]
    return [f"({', '.join(each)}{',' * (len(each) == 1)})" for each in fields]


def equal(a: Integer, b: Integer) -> Any:
    return True if same(a, b) else a == b


def all_of(conditions: Any) -> Any:
    return reduce(operator.and_, conditions, True)


def broadcast_shape(a: Shape, b: Shape) -> Shape:
    rank = max(len(a), len(b))
    shape, agree = [], True
    for n, m in zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b, strict=True):
        if same(n, m) or same(m, 1):
            shape.append(n)
        elif same(n, 1):
            shape.append(m)
        else:
            agree &= (n == m) | (n == 1) | (m == 1)
            is_m, is_n = isinstance(m, int) or _known(n) == 1, isinstance(n, Scalar) and _known(n)
            shape.append(m if is_m else n if is_n else natural(select(n == 1, m, n)))
    message = "operands could not be broadcast together with shapes {} {}"
    check(agree, ValueError, message.format(*spell_shapes(a, b)), *a, *b)
    return tuple(shape)


def _is_not_stretched(extent: Integer, result: Integer) -> Condition:
    if (known := _known(extent)) is not None:
        return known != 1
    return not _is_at_most_one(extent) and equal(extent, result)  # an extent that is not equal is 1


def _is_at_most_one(extent: Integer) -> bool:
    return isinstance(extent, Scalar) and extent.value in current().at_most_one


def stretch(x: Array, shape: Shape) -> Lazy:
    """`x` broadcast to a shape that it is known to suit."""
    source = lazy(x)
    pairs = list(zip(x.shape[::-1], shape[::-1], strict=False))[::-1]
    exact = [_is_not_stretched(n, m) for n, m in pairs]

    def element(index: Sequence[Any]) -> Any:
        assumed = current().assumed
        steps = [1 if isinstance(e, Scalar) and e.value in assumed else e for e in exact]
        own = index[len(index) - len(steps) :]
        moved = [multiply(i, call(int, step)) for i, step in zip(own, steps, strict=True)]
        for axis, (i, (extent, _)) in enumerate(zip(own, pairs, strict=True)):
            if _is_at_most_one(extent) and isinstance(i, Scalar) and i.value.op:
                # Not a loop's bare counter, so perhaps a subscript. Only its check shows that the
                # axis is not empty, and the address must depend on that.
                moved[axis] = call(min, i, 0)
        return source.element([0] * (x.ndim - len(moved)) + moved)

    # Short rows of a fixed length are run through several at a time, so the axis before counts too.
    fixed = len(list(takewhile(lambda n: 0 < (_known(n) or 0) <= _SHORT_ROW, shape[::-1])))
    contiguous = exact[:1] if runs_down_columns(*source.aligned) else exact[-1 - fixed :]
    doubtful = [each for each in contiguous if isinstance(each, Scalar)]
    unbroadcast = (*source.unbroadcast, *doubtful)
    return replace(source, shape=shape, element=element, unbroadcast=unbroadcast)


def elementwise(function: Callable[..., Any], *operands: object) -> Any:
    """A function of numbers, over arrays and numbers broadcast together."""
    context, at = current(), current().builder.at
    if not any(isinstance(x, Array) and x.ndim for x in operands):
        return function(*[x.read(()) if isinstance(x, Array) else x for x in operands])
    shape = reduce(broadcast_shape, [x.shape for x in operands if isinstance(x, Array)])
    operands = tuple(stretch(x, shape) if isinstance(x, Array) else x for x in operands)
    sources = [x for x in operands if isinstance(x, Lazy)]
    sample = False  # unless it always raises, when only an empty array has a result
    with context.builder.region() as trial, suppress(Unreachable):
        sample = function(*[unknown(x.type) if isinstance(x, Lazy) else x for x in operands])

    def compute(index: Sequence[Any]) -> Any:
        with located(at):
            return function(*[x.read(index) if isinstance(x, Lazy) else x for x in operands])

    def result(element: Callable[[Sequence[Any]], Any], like: Number) -> Lazy:
        t = typeof(like).strong
        return Lazy(
            shape,
            t,
            lambda index: convert(element(index), t),
            sum((x.aligned for x in sources), ()),
            sum((x.scattered for x in sources), ()),
            sum((x.unbroadcast for x in sources), ()),
        )

    if any(map(_uses_memory, trial.walk())):  # which no later statement knows to keep clear of
        return _stored_at_once(shape, sources, compute, sample)
    if any(op.kind in (ops.check, ops.index) for op in trial.walk()):
        # Whatever reads the result may skip elements, so their faults are looked for at once.
        owed_verdicts = dict(context.loops)
        specialised(sum((x.unbroadcast for x in sources), ()), lambda: nest(shape, compute))
        context.loops = owed_verdicts
    if isinstance(sample, tuple):
        return tuple(result(lambda i, k=k: compute(i)[k], x) for k, x in enumerate(sample))
    return result(compute, sample)


def _uses_memory(op: Op) -> bool:
    changeable = (isinstance(x.type, Buffer) and x.kind is not ops.table for x in op.args)
    return op.kind.effect > Effect.FAULTS or any(changeable)


def _stored_at_once(
    shape: Shape, sources: list[Lazy], compute: Callable[[Sequence[Any]], Any], sample: object
) -> View | tuple[View, ...]:
    """An array for each number that `compute` gives, in one call for each element."""
    several = isinstance(sample, tuple)
    outs = [allocate(shape, typeof(x)) for x in (sample if isinstance(sample, tuple) else [sample])]

    def store_each(index: Sequence[Any]) -> None:
        for out, x in zip(outs, compute(index) if several else [compute(index)], strict=True):
            out.write(index, x)

    specialised(sum((x.unbroadcast for x in sources), ()), lambda: nest(shape, store_each))
    return tuple(outs) if several else outs[0]


def specialised(conditions: Sequence[Any], trace: Callable[[], Any]) -> Any:
    """Trace code for the usual case, where the conditions hold, and again for any case."""
    context = current()
    unknown = {x.value: x for x in conditions if x.value not in context.assumed}

    def usual() -> object:
        outer, context.assumed = context.assumed, context.assumed | unknown.keys()
        try:
            return trace()
        finally:
            context.assumed = outer

    return branch(all_of(unknown.values()), usual, trace, cold=True)


def fill(target: View, source: Lazy, put: Put = View.write) -> None:
    """One loop nest, between arrays of one shape that do not overlap harmfully."""
    specialised(
        source.unbroadcast, lambda: nest(target.shape, lambda i: put(target, i, source.read(i)))
    )


def copy(x: Array, element: Type | None = None) -> View:
    target = allocate(x.shape, element or x.type)
    fill(target, lazy(x))
    return target


def _copy_by_columns(x: Lazy) -> View:
    block = allocate(x.shape[::-1], x.type)
    target = replace(block, shape=x.shape, strides=block.strides[::-1])

    def store(index: Sequence[Any]) -> None:
        target.write(index[::-1], x.read(index[::-1]))

    specialised(x.unbroadcast, lambda: nest(block.shape, store))
    return target


def assign(target: View, value: Any) -> None:
    """`target[...] = value`, which reads all of the value before it writes."""
    if not isinstance(value, Array):
        number = convert(value, target.type)
        return nest(target.shape, lambda index: target.write(index, number))
    padded = (1,) * (value.ndim - target.ndim) + target.shape
    pairs = zip(value.shape[::-1], padded[::-1], strict=False)
    suits = all_of(True if same(n, m) else (n == m) | (n == 1) for n, m in pairs)
    message = "could not broadcast input array from shape {} into shape {}"
    shapes = spell_shapes(value.shape, target.shape)
    check(suits, ValueError, message.format(*shapes), *value.shape, *target.shape)
    return transfer(target, stretch(value, target.shape))


def reads_first(target: View, source: Lazy) -> Condition:
    """Whether one loop would read each element of the source before it writes over it."""
    hazards = [_hazard(target, view, aligned=True) for view in source.aligned]
    hazards += [_hazard(target, view, aligned=False) for view in source.scattered]
    return all_of(call(operator.not_, hazard) for hazard in hazards)


def transfer(target: View, source: Lazy, put: Put = View.write) -> None:
    """As `fill`, but through a copy if the target's memory may be read after it is written."""
    safe = reads_first(target, source)
    likely = any(view.buffer is target.buffer for view in source.aligned + source.scattered)
    attrs: dict[str, Any] = {} if likely else {"cold": True}
    copied = source if likely else replace(source, unbroadcast=())  # a rare path needs one version
    branch(
        safe,
        lambda: fill(target, source, put),
        lambda: fill(target, lazy(copy(copied)), put),
        **attrs,
    )


def _hazard(target: View, read: View, aligned: bool) -> Any:
    """Whether a loop that writes `target` might change an element of `read` before reading it."""
    source, written = memory_of(read.buffer), memory_of(target.buffer)
    if not (isinstance(source, Value) and isinstance(written, Value)):
        return True
    if source is written:
        if aligned and read.type is target.type and _coincide(target, read):
            return _repeats_elements(target)
        return _collide(target, read, 0, aligned)
    kinds = (written.kind, source.kind)
    fresh = [kind in (ops.alloc, ops.table) for kind in kinds]
    known = [x in current().buffers for x in (written, source)]
    if any(fresh) and all(map(operator.or_, fresh, known)):
        return False
    meet = wrap(emit(ops.overlaps, source, written), weak=True)
    distance = partial(emit, ops.distance, source, written)
    return branch(meet, lambda: _collide(target, read, wrap(distance()), aligned), lambda: False)


def _coincide(a: View, b: View) -> bool:
    mine, theirs = (a.offset, *a.shape, *a.strides), (b.offset, *b.shape, *b.strides)
    return len(mine) == len(theirs) and all(map(same, mine, theirs))


def _collide(target: View, read: View, distance: Integer, aligned: bool) -> Any:
    """As `_hazard`, for buffers that meet, `distance` bytes apart."""
    (low, high), (read_low, read_high) = _span(target), _span(read)
    meet = (read_low + distance < high) & (low < read_high + distance)
    unit = target.buffer.type.unit
    if not (aligned and read.ndim == target.ndim and read.buffer.type == target.buffer.type):
        return meet
    lead = (read.offset - target.offset) * unit + distance
    in_step = all_of(map(equal, read.shape + read.strides, target.shape + target.strides))
    harmless = lead == 0
    if target.ndim == 1 and not target.buffer.type.packed:
        step = target.strides[0] * unit
        ahead_or_between = (call(operator.floordiv, lead, step) >= 0) | (
            call(operator.mod, lead, step) != 0
        )
        harmless = ahead_or_between & (lead % unit == 0) & (step != 0)
    return meet & (call(operator.not_, in_step & harmless) | _repeats_elements(target))


def _repeats_elements(view: View) -> Any:
    """Whether two indices may lead to the same memory, as in a writeable sliding window."""
    known, memory = current().buffers, memory_of(view.buffer)
    forms = [known[memory]] if memory in known else known.values()
    if memory.kind is ops.alloc or not any(map(_may_repeat_elements, forms)):
        return False
    width = view.itemsize if view.buffer.type.packed else 1
    axes = [(n, abs(stride)) for n, stride in zip(view.shape, view.strides, strict=True)]
    repeats = False
    for axis, (extent, step) in enumerate(axes):  # each must step over all the finer ones
        others = axes[:axis] + axes[axis + 1 :]
        covered = sum((select(s <= step, (n - 1) * s, 0) for n, s in others), width)
        repeats |= (extent > 1) & (step < covered)
    return repeats


def _may_repeat_elements(form: ArrayType) -> bool:
    if form.layout in ("C", "F") or not form.writeable:
        return False
    return form.ndim > 1 or form.layout in ("repeat", "packed")


def _span(view: View) -> tuple[Any, Any]:
    """From the first byte of a view that is not empty to just past its last."""
    low = high = view.offset
    for extent, stride in zip(view.shape, view.strides, strict=True):
        reach = (extent - 1) * stride
        low, high = low + call(min, reach, 0), high + call(max, reach, 0)
    unit = view.buffer.type.unit
    return low * unit, high * unit + view.itemsize


def as_array(x: Any, element: Type | None = None) -> Array:
    """An array, a number or nested tuples of those, as an array."""
    if isinstance(x, Array):
        return x
    if isinstance(x, range) or (isinstance(x, Aggregate) and hasattr(x, "step")):
        return call(np.array, x, element and element.dtype)
    shape, leaves = [], [x]
    while leaves and isinstance(leaves[0], tuple):
        shape.append(len(leaves[0]))
        if not all(isinstance(row, tuple) and len(row) == shape[-1] for row in leaves):
            fail("the rows of this array differ in length", "pad them to one length")
        leaves = [leaf for row in leaves for leaf in row]
    types = [(leaf.type if isinstance(leaf, Array) else typeof(leaf)).strong for leaf in leaves]
    inner, *others = [getattr(leaf, "shape", ()) for leaf in leaves] or [()]
    for other in others:
        alike = len(other) == len(inner) and all_of(map(equal, other, inner))
        check(alike, ValueError, "the rows of this array differ in shape")
    rows = allocate((len(leaves), *inner), element or reduce(promote, types or [F64]))
    for index, leaf in enumerate(leaves):
        assign(
            View(rows.buffer, rows.offset_of((index, *[0] * len(inner))), inner, rows.strides[1:]),
            leaf,
        )
    whole = (*shape, *inner)
    return replace(rows, shape=whole, strides=contiguous_strides(whole))
