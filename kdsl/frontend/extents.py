"""An array argument as a view, and what a signature may fix of its shape."""

from dataclasses import dataclass, fields
from typing import TypeVar

from kdsl.frontend.arrays import Shape, View, all_of, contiguous_strides
from kdsl.frontend.context import MustBeKnown, current
from kdsl.frontend.interleaved import Interleaved, holding_type
from kdsl.frontend.values import Integer, Scalar, check, emit, natural, unwrap, wrap
from kdsl.ir import ops
from kdsl.ir.nodes import TRUE, Value, const
from kdsl.ir.opkind import Effect
from kdsl.ir.types import INT, ArrayType

Entry = TypeVar("Entry")


@dataclass(frozen=True)
class WithExtents(ArrayType):
    """The entry in a signature of an array, for code that rests on its short axes."""

    extents: tuple[int | None, ...] = ()  # None for any but 1
    is_narrow: bool = False  # whether the last is at most `NARROW_ROW`


class WithUnitAxes(WithExtents):
    """For a kernel whose meaning depends on which extents are 1, so that the tracer must know."""


def without_extents(entry: ArrayType) -> ArrayType:
    return ArrayType(**{each.name: getattr(entry, each.name) for each in fields(ArrayType)})


def for_any_rows(entry: Entry) -> Entry | ArrayType:
    """An entry in a signature, less the extents that are there only for speed."""
    if not isinstance(entry, WithExtents) or isinstance(entry, WithUnitAxes):
        return entry
    return without_extents(entry)


def _foreseen(known: int, extent: Integer) -> Integer:
    """A constant to the passes alone, so that what is traced means what it would for any extent."""
    operands = TRUE, const(INT, known), unwrap(extent)
    return natural(wrap(current().builder.make(ops.select, operands, {})[0]))


def ask_for_unit_axes(shape: Shape) -> None:
    """Specialise the kernel on those of the arguments that these extents are computed from."""
    pending, names = [n.value for n in shape if isinstance(n, Scalar)], set()
    for value in pending:
        if value.kind is ops.extent and value.args[0] in current().general_arrays:
            names.add(value.args[0].name)
        elif value.op and value.op.effect is Effect.PURE and not value.op.regions:
            pending += set(value.args).difference(pending)
    if names:
        raise MustBeKnown(sorted(names))


def parameter_view(buffer: Value, form: ArrayType) -> View:
    axes = range(form.ndim)
    hints = {form.ndim - 1: {"narrow": True}} if getattr(form, "is_narrow", False) else {}
    shape = tuple(natural(wrap(emit(ops.extent, buffer, axis=k, **hints.get(k, {})))) for k in axes)
    if isinstance(form, WithExtents):
        pairs = list(zip(form.extents, shape, strict=True))
        as_known = all_of(n == known for known, n in pairs if known)
        check(as_known, ValueError, f"`{buffer.name}` is not of the shape that this code is for")
        fixed = (lambda known, _: known) if isinstance(form, WithUnitAxes) else _foreseen
        shape = tuple(fixed(known, n) if known else n for known, n in pairs)
    if form.layout == "C":
        strides = contiguous_strides(shape)
    elif form.layout == "F" and not form.element.is_complex:
        strides = contiguous_strides(shape[::-1])[::-1]
    else:
        last = {"rows": (1,), "repeat": (0,)}.get(form.layout, ())
        unknown = axes[: form.ndim - len(last)]
        strides = (*(wrap(emit(ops.stride, buffer, axis=axis)) for axis in unknown), *last)
    if form.element.is_complex:
        if form.layout == "packed":
            gap = wrap(emit(ops.stride, buffer, axis=form.ndim))
            return View(Interleaved(buffer, gap), 0, shape, strides, form.writeable)
        if form.layout != "C":  # the IR's count floats
            strides = tuple(n if isinstance(n, int) else n >> 1 for n in strides)
    return View(holding_type(buffer, form.element), 0, shape, strides, form.writeable)
