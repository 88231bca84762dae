"""Lists that change. `growth` says when one is made, and the array library has their methods."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import is_not
from typing import Any

import numpy as np

from kdsl.frontend.arithmetic import select
from kdsl.frontend.arrays import (
    Array,
    Lazy,
    View,
    all_of,
    constant_view,
    contiguous_strides,
    equal,
    fill,
    is_under,
    lazy,
    possible_shape,
)
from kdsl.frontend.cells import Cell
from kdsl.frontend.context import Unreachable, call, current, fail, learn
from kdsl.frontend.flow import branch, nest
from kdsl.frontend.frozen import Freezes
from kdsl.frontend.growth import (
    FEW,
    Fixed,
    ItemType,
    Poolable,
    Pooled,
    holding,
    item_type,
    keep_in_memory,
    leaves,
    refuse,
    wider,
)
from kdsl.frontend.interleaved import memory_of, new_buffer
from kdsl.frontend.promotion import promote
from kdsl.frontend.templates import Mismatch
from kdsl.frontend.values import (
    FOREIGN,
    Aggregate,
    Integer,
    ListDisplay,
    check,
    convert,
    emit,
    is_static,
    natural,
    retuple,
    same,
    settle,
    wrap,
)
from kdsl.ir import ops
from kdsl.ir.immutable import immutable
from kdsl.ir.interface import Static
from kdsl.ir.lazy import load
from kdsl.ir.nodes import Value
from kdsl.ir.types import F64, INT, Type

_LEAST_ROOM = 8  # items
_MOST_BITS = 56  # of a length


KEEPS_COPIES = "keeps copies"  # the lesson that a list has a pool


def _parts(t: ItemType | None, x: Any) -> Iterator[tuple[Type | Pooled, Any]]:
    """Each leaf of a type, with that part of an item."""
    if isinstance(t, tuple):
        for pair in zip(t, x, strict=True):
            yield from _parts(*pair)
    elif t:
        yield t, x


def shaped(item: ItemType, make: Callable[[Type | Pooled], object]) -> Any:
    """An item of this type, from what `make` gives for each of its leaves in turn."""
    return retuple(item, [shaped(t, make) for t in item]) if isinstance(item, tuple) else make(item)


def _freezes() -> Freezes:
    if not (noted := current().freezes):
        learn({KEEPS_COPIES: True})
    assert noted
    return noted


def note_reshaping(memories: frozenset[Value]) -> None:
    """A list shrinks, or an array gets another shape: a change that no store shows."""
    if noted := current().freezes:
        noted.reshaped[noted.mark(current().builder)] = memories


@immutable
class Stored(Aggregate):
    """A list's items in memory, with a buffer for each number of an item."""

    origin: Hashable
    item: ItemType | None
    length: Any
    room: Any
    buffers: tuple[Any, ...]
    pools: tuple[Stored, ...] = ()  # one for each array or list in an item; they only grow
    start: Any = 0  # in the buffers, if it is part of a pool
    description = "list"

    @staticmethod
    def empty(origin: Hashable, item: ItemType | None, room: Integer) -> Stored:
        buffers, pools = [], []
        for t in leaves(item):
            if isinstance(t, Pooled):
                pools.append(Stored.empty(Fixed(t.item), t.item, _LEAST_ROOM))
            buffers += [
                new_buffer(room, x) for x in ([t] if isinstance(t, Type) else [INT] * t.columns)
            ]
        return Stored(origin, item, 0, room, tuple(buffers), tuple(pools))

    def parts(self) -> tuple[Any, ...]:
        return self.length, self.room, self.buffers, self.pools, self.start, Static(self.item)

    def rebuilt(self, parts: Sequence[Any]) -> Stored:
        return Stored(self.origin, self.item, natural(parts[0]), *parts[1:-1])

    @property
    def columns(self) -> list[View]:
        return [View(buffer, self.start, (self.length,), (1,)) for buffer in self.buffers]

    @property
    def memories(self) -> frozenset[Value]:
        return frozenset(map(memory_of, self.buffers))


@immutable
class List(Aggregate, Poolable):
    """A reference to a list. Its cell holds a `Stored`, or else a `ListDisplay` of the items.

    The library's DSL code builds on the methods here, which check no index.
    """

    origin: Hashable
    cell: Cell
    description = "list"

    @staticmethod
    def of(origin: Hashable, items: Sequence[object] = ()) -> List:
        """Held as the lessons say."""
        lesson = holding(origin)
        if not (lesson and lesson.in_memory):
            return List(origin, Cell(ListDisplay.made_at(origin, settle(tuple(items)))))
        keep_in_memory([origin], items)
        empty = Stored.empty(origin, lesson.item, max(len(items), _LEAST_ROOM))
        made = List(origin, Cell(replace(empty, length=len(items))))
        if len(items) <= FEW or not is_static(tuple(items)) or empty.pools:
            for index, item in enumerate(items):
                made.put(index, item)
            return made
        rows = ([x for _, x in _parts(lesson.item, item)] for item in items)
        for column, numbers in zip(made.stored.columns, zip(*rows, strict=True), strict=True):
            _copy(constant_view(np.array(numbers, column.dtype)), column)
        return made

    @staticmethod
    def holding(stored: Stored) -> List:
        return List(stored.origin, Cell(stored))

    def parts(self) -> tuple[Any, ...]:
        return (self.cell,)

    def rebuilt(self, parts: Sequence[Any]) -> List:
        return List(self.origin, *parts)

    @property
    def content(self) -> Stored | ListDisplay:
        found = self.cell.content.value
        if not isinstance(found, Mismatch):
            return found
        if not found.values:  # it was changed under another name
            keep_in_memory([self.origin])
        refuse(found, "this list", self.origin)

    @property
    def stored(self) -> Stored:
        if isinstance(content := self.content, ListDisplay):
            keep_in_memory([self.origin], content)
        assert isinstance(content, Stored)
        return content

    @property
    def length(self) -> Integer:
        content = self.content
        return len(content) if isinstance(content, ListDisplay) else content.length

    def as_item(self) -> Pooled:
        return Pooled(self.stored.item)

    def accept(self, item: object) -> None:
        """Start again if this item needs a wider type."""
        stored = self.stored
        t, lesson = item_type(item, freezes=True), holding(self.origin)
        if not t or (wider(stored.item, t) != stored.item and not (lesson and lesson.is_declared)):
            keep_in_memory([self.origin, stored.origin], [item])

    def get(self, index: Integer) -> Any:
        if (stored := self.stored).item is None:
            check(False, IndexError, "list index out of range")
            raise Unreachable
        numbers = iter([column.read((index,)) for column in stored.columns])
        pools = iter(stored.pools)

        def part(t: Type | Pooled) -> object:
            if isinstance(t, Type):
                return convert(next(numbers), t)
            start, *shape = (natural(convert(next(numbers), INT)) for _ in range(t.columns))
            _freezes().held |= (pool := next(pools)).memories
            if t.ndim is None:
                return List.holding(replace(pool, start=start, length=shape[0], room=shape[0]))
            return View(pool.buffers[0], start, tuple(shape), contiguous_strides(tuple(shape)))

        return shaped(stored.item, part)

    def put(self, index: Integer, item: object) -> None:
        self.accept(item)
        stored, numbers, pools = self.stored, list[Any](), list[Stored]()
        for t, x in _parts(stored.item, item):
            if isinstance(t, Pooled):
                pool, place = _pooled(stored.pools[len(pools)], x)
                pools.append(pool)
            numbers += place if isinstance(t, Pooled) else [x]
        if any(map(is_not, pools, stored.pools)):
            self.become(replace(stored, pools=tuple(pools)))
        for column, number in zip(stored.columns, numbers, strict=True):
            column.write((index,), number)

    def shrink(self, length: Integer) -> None:
        note_reshaping(self.stored.memories)
        if self.stored.item:
            self.become(replace(self.stored, length=natural(length)))

    def grow(self, length: Integer) -> None:
        """To no fewer items, of which the new ones hold anything."""
        if (old := self.stored).item:
            roomy = branch(length <= old.room, lambda: old, lambda: _moved(old, length), cold=True)
            self.become(replace(roomy, length=natural(length)))

    def become(self, new: Stored) -> None:
        """Two cells hold one list if they hold one buffer, unless they are parts of a pool."""
        old = self.stored

        def follow(other: object) -> object:
            if not isinstance(other, Stored) or other.item != old.item or not old.item:
                return other
            memories = (memory_of(each.buffers[0]) for each in (old, other))
            is_same = wrap(emit(ops.overlaps, *memories), weak=True)
            if not (same(old.start, 0) and same(other.start, 0)):
                is_same &= (old.start == other.start) & (old.room == other.room)
            return branch(is_same, lambda: new, lambda: other, expression=True)

        self.cell.set(new, follow)

    def as_array(self, if_empty: Type = F64) -> Array:
        """What NumPy makes of it, which is a copy."""
        stored = self.stored
        if isinstance(stored.item, Pooled):
            return _stacked(stored)
        if not stored.item:
            return Lazy((0,), if_empty, lambda _: convert(0, if_empty))
        if not isinstance(stored.item, tuple):
            return lazy(stored.columns[0])
        if not all(isinstance(t, Type) for t in stored.item):
            fail("a list of nested tuples does not make an array here", "append flat tuples")
        columns = stored.columns
        t = reduce(promote, [column.type for column in columns])

        def element(index: Sequence[Integer]) -> Any:
            number, *others = (convert(column.read(index[:1]), t) for column in columns)
            for place, other in enumerate(others, 1):
                number = select(index[1] == place, other, number)
            return number

        return Lazy((stored.length, len(columns)), t, element, (), tuple(columns))


def _pooled(pool: Stored, x: Array | List | ListDisplay) -> tuple[Stored, list[Integer]]:
    """A pool that has the contents of `x`; and where they start, and their extents."""
    noted, builder = _freezes(), current().builder
    memories = frozenset[Value]()
    if isinstance(x, List):
        memories = (inner := x.stored).memories
        if memories == pool.memories and inner.item == pool.item:  # it only moves within its list
            return pool, [inner.start, inner.length]
    elif isinstance(x, View):
        buffers = [each for _, each in getattr(x.buffer, "choices", [(0, x.buffer)])]
        memories = frozenset(map(memory_of, buffers))
        is_dense = all(map(same, x.strides, contiguous_strides(x.shape)))
        if memories == pool.memories and x.type is pool.item and is_dense:
            return pool, [x.offset, *x.shape]
    noted.copied[noted.mark(builder)] = memories
    grown, owed_verdicts = List.holding(pool), dict(current().loops)
    with noted.copying(builder):
        if isinstance(x, Array):
            shape = possible_shape(x.shape, x.type)
            check(is_under(shape, x.type, _MOST_BITS), MemoryError, "this list is too long")
            grown.grow(pool.length + x.size)
            fill(
                View(grown.stored.buffers[0], pool.length, shape, contiguous_strides(shape)),
                lazy(x),
            )
        else:
            shape = (call(len, x),)
            call(load("kdsl.library.arrays").put_after, grown, x)
    current().loops = owed_verdicts
    return grown.stored, [pool.length, *shape]


def _stacked(stored: Stored) -> Array:
    """The array whose rows are these items."""
    (starts, *extents), (pool,) = stored.columns, stored.pools
    if pool.pools:
        fail("a list nested so deeply does not make an array here", "make each item an array")

    def shape_at(index: Sequence[Integer]) -> tuple[Integer, ...]:
        return tuple(convert(column.read(index), INT) for column in extents)

    first = branch(stored.length > 0, lambda: shape_at((0,)), lambda: (0,) * len(extents))
    shape, message = tuple(map(natural, first)), "the items of this list differ in shape"
    owed_verdicts = dict(current().loops)
    nest(starts.shape, lambda i: check(all_of(map(equal, shape_at(i), shape)), ValueError, message))
    current().loops = owed_verdicts
    contents, strides = lazy(List.holding(pool).as_array()), contiguous_strides(shape)

    def element(index: Sequence[Integer]) -> Any:
        steps = (i * stride for i, stride in zip(index[1:], strides, strict=False))
        place = sum(steps, convert(starts.read(index[:1]), INT))
        return contents.read((place, *index[1 + len(shape) :]))

    whole = (stored.length, *shape, *contents.shape[1:])
    return Lazy(whole, contents.type, element, (), (starts, *pool.columns))


def _moved(old: Stored, length: Integer) -> Stored:
    """With at least twice the room, so that moving costs a constant for each item."""
    check(length >> _MOST_BITS == 0, MemoryError, "this list is too long")
    room = call(max, length, 2 * old.room)
    new = replace(
        old,
        room=room,
        start=0,
        buffers=tuple(new_buffer(room, x.type.element) for x in old.buffers),
    )
    for source, target in zip(old.columns, new.columns, strict=True):
        _copy(source, target)
    return new


def _copy(source: View, target: View) -> None:
    context = current()
    owed_verdicts = dict(context.loops)  # this loop is none of the source's
    nest(source.shape, lambda index: target.write(index, source.read(index)))
    context.loops = owed_verdicts


def holds_list(x: object) -> bool:
    return any(map(holds_list, x)) if isinstance(x, tuple) else isinstance(x, List)


def as_variables(x: object) -> Any:
    """A list's items as they are now, if they are variables. Nothing may change the result."""
    if isinstance(x, List) and isinstance(content := x.content, ListDisplay):
        return ListDisplay.made_at(FOREIGN, content)
    return x


def for_numpy(x: object, if_empty: Type = F64) -> Any:
    """With each list as a tuple or an array. One that never has an item makes `if_empty`."""
    if not (current().has_cells and holds_list(x)):
        return x
    if isinstance(held := as_variables(x), List):
        return held.as_array(if_empty)
    return retuple(held, [for_numpy(item, if_empty) for item in held])
