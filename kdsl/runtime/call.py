"""One call's arguments, made ready for compiled code. Elementwise calls broadcast here."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import cast

import numpy as np

from kdsl.frontend.extents import WithExtents, WithUnitAxes
from kdsl.ir.interface import Interface, Static, as_floats
from kdsl.ir.ops import NARROW_ROW
from kdsl.ir.types import ArrayType, complex_of
from kdsl.runtime.arguments import (
    Leaf,
    Signature,
    accept,
    arrays_in_lists,
    entry_of,
    leaves_of,
    map_arrays,
)
from kdsl.runtime.tuples import items_of, replaced

_LARGE, _SHORT = 1024, (1, 2, 3, 4)  # elements of an array, and of a row
_VERY_LARGE = 1 << 15


class Call:
    """A call of a loop kernel, whose arrays go to the code as they are."""

    outputs: tuple[ArrayType, ...] | None = None  # the types of those given as `out=`
    rearranges = False  # whether the code sees its arrays with other axes than they have
    shaped: Mapping[str, WithExtents] = {}

    def __init__(self, values: dict[str, object], given: tuple[object, ...] = ()) -> None:
        self.given = given  # the arguments before their lists were packed
        self._take(values)

    def _take(self, values: dict[str, object]) -> None:
        self.values = values
        self.signature: Signature = {name: entry_of(value) for name, value in values.items()}
        if self.shaped:
            self.signature = cast(Signature, replaced(self.signature, self.shaped))
        self.arguments = [leaf for _, leaf in leaves_of(values)]

    def fix_short_rows(self) -> None:
        """In a large call, the signature gets the length of short rows, wherever it occurs.

        Of a very large array's longer rows, it says only whether they are narrow.
        """
        arrays = {k: x for k, x in self.values.items() if isinstance(x, np.ndarray) and x.ndim}
        if all(x.size < _LARGE for x in arrays.values()):
            return
        short = {x.shape[-1] for x in arrays.values() if x.ndim > 1}.intersection(_SHORT)
        for name, x in arrays.items():
            if short.intersection(x.shape):
                self._fix_extents(name, x, WithExtents, {1, *short})
            elif x.ndim > 1 and x.size >= _VERY_LARGE and 1 < x.shape[-1] <= NARROW_ROW:
                self._fix_extents(name, x, partial(WithExtents, is_narrow=True), {1})
        if self.shaped:
            self._take(self.values)

    def _fix_extents(
        self, name: str, x: np.ndarray, form: Callable[..., WithExtents], known: Collection[int]
    ) -> None:
        extents = tuple(n if n in known else None for n in x.shape)
        entry = form(**vars(ArrayType.of(x)), extents=extents)
        self.shaped = {**self.shaped, name: entry}

    def fix(self, names: Collection[str]) -> None:
        """Make compile-time values of the numbers with these names, and the arrays' unit axes."""
        fixed = {}
        for name, x in items_of(self.values):
            if name in names and isinstance(x, np.ndarray):
                self._fix_extents(name, x, WithUnitAxes, {1})
            elif name in names and not isinstance(x, Static):
                fixed[name] = Static(x)
        self._take(replaced(self.values, fixed))

    def check_lists_apart(self, stored: Mapping[str, Leaf]) -> None:
        """A store to one of these parameters would not reach the copy of a list's array."""
        for array in arrays_in_lists(self.given):
            for name, target in stored.items():
                if np.may_share_memory(array, target):
                    raise ValueError(
                        f"'{name}' is written to, and shares memory with an array in a list; "
                        "pass a copy, or a tuple in place of the list"
                    )

    def leaves(self, interface: Interface, captured: Sequence[np.ndarray] = ()) -> list[Leaf]:
        """A value for each of the interface's parameters."""
        return [*map(_without_complex, self.arguments), *captured]

    def result(self, interface: Interface, raw: Sequence[object]) -> object:
        return interface.result(raw)


class ElementwiseCall(Call):
    """A call like a ufunc's. The code sees arrays of one shape, with as few axes as will do."""

    def __init__(self, values: dict[str, object], out: object = None) -> None:
        self.out = out
        given = out if isinstance(out, tuple) else () if out is None else (out,)
        self.written = [output_array(array) for array in given]
        inputs = {name: x for name, x in leaves_of(values) if isinstance(x, np.ndarray)}
        self.is_scalar = not inputs and out is None
        self.shape = _common_shape(inputs, self.written)
        self.rearranges = not all(map(self._is_plain, (*inputs.values(), *self.written)))
        stretched = {id(array): self._stretched(array) for array in inputs.values()}
        self._merge_axes([*self.written, *stretched.values()])
        ready = {key: self._input(array) for key, array in stretched.items()}
        super().__init__({k: map_arrays(lambda x: ready[id(x)], x) for k, x in values.items()})
        if self.written:
            self.outputs = tuple(ArrayType.of(self._flat(array)) for array in self.written)

    def leaves(self, interface: Interface, captured: Sequence[np.ndarray] = ()) -> list[Leaf]:
        if not self.written:
            self.written = [self._allocate(dtype) for dtype in output_dtypes(interface)]
        tables = [x.copy("K") if self._meets_output(x) else x for x in captured if self.outputs]
        outputs = (_without_complex(self._flat(x)) for x in self.written)
        return [*super().leaves(interface), *outputs, *(tables or captured)]

    def result(self, interface: Interface, raw: Sequence[object]) -> object:
        if self.out is not None:
            results = self.out if isinstance(self.out, tuple) else (self.out,)
        else:
            results = tuple(x[()] if self.is_scalar else x for x in self.written)
        return results[0] if len(results) == 1 else results

    def _is_plain(self, array: np.ndarray) -> bool:
        is_line = array.ndim == 1 and not self.written
        return array.shape == self.shape and (is_line or array.flags.c_contiguous)

    def _stretched(self, array: np.ndarray) -> np.ndarray:
        return array if array.shape == self.shape else np.broadcast_to(array, self.shape)

    def _merge_axes(self, arrays: list[np.ndarray]) -> None:
        """Order the axes as memory does, and merge those that every array steps through evenly."""
        self.order = list(range(len(self.shape)))
        if 0 in self.shape or all(array.flags.c_contiguous for array in arrays):
            self.extents = [math.prod(self.shape)]
            return
        long_axes = [axis for axis in self.order if self.shape[axis] > 1]
        whole = (x for x in arrays if all(x.strides[axis] for axis in long_axes))
        if (guide := next(whole, None)) is not None:
            self.order.sort(key=lambda axis: -abs(guide.strides[axis]))
        self.extents, outer = [], None
        for axis in (axis for axis in self.order if axis in long_axes):
            n = self.shape[axis]
            if outer is not None and all(x.strides[outer] == n * x.strides[axis] for x in arrays):
                self.extents[-1] *= n
            else:
                self.extents.append(n)
            outer = axis

    def _flat(self, array: np.ndarray) -> np.ndarray:
        return array.transpose(self.order).reshape(self.extents)

    def _allocate(self, dtype: np.dtype[np.generic]) -> np.ndarray:
        ordered = [self.shape[axis] for axis in self.order]
        array = np.empty(ordered, dtype)
        return (
            array if self.order == sorted(self.order) else array.transpose(np.argsort(self.order))
        )

    def _input(self, array: np.ndarray) -> np.ndarray:
        """Inputs are read before outputs are written, so one that `out` overlaps is copied."""
        flat = self._flat(array)
        if self.written and self._meets_output(flat) and not self._updated_in_place(flat):
            return flat.copy()
        return flat

    def _meets_output(self, array: np.ndarray) -> bool:
        return any(np.may_share_memory(array, output) for output in self.written)

    def _updated_in_place(self, flat: np.ndarray) -> bool:
        output = self._flat(self.written[0])
        places = [(x.ctypes.data, x.strides, x.itemsize) for x in (flat, output)]
        return len(self.written) == 1 and places[0] == places[1] and all(flat.strides)


def output_dtypes(interface: Interface) -> list[np.dtype[np.generic]]:
    outputs = [(p.type.element, p.is_complex) for p in interface.parameters if p.role == "output"]
    return [(complex_of(t) if is_complex else t).dtype for t, is_complex in outputs]


def _without_complex(leaf: Leaf) -> Leaf:
    return as_floats(leaf) if isinstance(leaf, np.ndarray) and leaf.dtype.kind == "c" else leaf


def output_array(value: object) -> np.ndarray:
    array = accept("out", value, elementwise=False)
    if not isinstance(array, np.ndarray):
        raise TypeError(f"out= takes an array, or one for each result, not {value!r:.60}")
    if not array.flags.writeable:
        raise ValueError("the array given as out= is read-only")
    return array


def _common_shape(inputs: dict[str, np.ndarray], outputs: list[np.ndarray]) -> tuple[int, ...]:
    shapes = {array.shape for array in (*inputs.values(), *outputs)}
    if len(shapes) == 1:
        return shapes.pop()
    try:
        shape = np.broadcast_shapes(*shapes)
        if all(output.shape == shape for output in outputs):
            return shape
    except ValueError:
        pass
    named = [*inputs.items(), *(("out", output) for output in outputs)]
    listed = ", ".join(f"{name} {array.shape}" for name, array in named)
    goal = "to the shape of out" if outputs else "together"
    raise ValueError(f"these arguments do not broadcast {goal}: {listed}")
