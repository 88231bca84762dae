"""What methods, operators, built-ins and `heapq` do with lists."""

import heapq
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kdsl.frontend.arrays import Array
from kdsl.frontend.growth import FEW, Fixed, Holding, item_type, keep_in_memory, let_change
from kdsl.frontend.indexing import in_range, subscript
from kdsl.frontend.iteration import MOST_COPIES, Iteration, items, iteration
from kdsl.frontend.lists import List, as_variables, for_numpy, holds_list
from kdsl.frontend.macro import call, current, fail, macro
from kdsl.frontend.registry import implements
from kdsl.frontend.values import (
    FOREIGN,
    Integer,
    ListDisplay,
    is_static,
    natural,
    settle,
    try_unrolling,
)
from kdsl.library.registry import Number

Item = Number  # or a tuple of them
Items = Number  # anything that a loop can run over
Function = Callable[..., object]
_MOST_REPEATS = 1024  # in `[x] * n`, beyond which it is made by a loop
_TAKE_ITERABLES = ("builtins", "itertools", "_functools", "math")
_TAKE_LISTS = ("_bisect", "heapq")  # `ordered` has these
_JOINS = (np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack)


_place = macro()(lambda xs, i: in_range(i, 0, (xs.length,), "the list"))
_item_of, _count_of = macro()(lambda each: macro()(each.item)), macro()(lambda each: each.trips)


@macro()
def _steady_items(each: Iteration) -> Function | None:
    """What gives an item by its number. None if making the items changes how many there are."""
    resized = "resized", current().origin()
    return None if resized in current().lessons else macro()(each.watched(resized).item)


@macro()
def _new_list() -> List:
    """An empty one, in memory."""
    origin = current().origin()
    current().lessons.setdefault(origin, Holding(in_memory=True))
    return List.of(origin)


@macro()
def _picked(key: slice, length: Integer) -> Items:
    """The places that a slice picks."""
    places = call(np.arange, length)[key]
    return Iteration(places.shape[0], lambda trip: natural(call(int, places.read((trip,)))))


def collected(iterable: Items) -> List:
    return filled(_new_list(), iterable)


def filled(out: List, iterable: Items) -> List:
    """An empty list, with these items."""
    each = iter(iterable)
    item, count = _steady_items(each), _count_of(each)
    if item is None:
        for_each(each, lambda x: _append(out, x))
    elif count:
        out.grow(count)
        for k in range(count):
            out.put(k, item(k))
    return out


def put_after(pool: List, xs: Items) -> None:
    end = pool.length
    pool.grow(end + len(xs))
    for k, item in enumerate(xs):
        pool.put(end + k, item)


def for_each(iterable: Items, action: Function) -> None:
    for item in iterable:
        action(item)


# Methods that change a list in memory


def _append(xs: List, item: Item) -> None:
    xs.accept(item)
    end = xs.length
    xs.grow(end + 1)
    xs.put(end, item)


def _extend(xs: List, more: Items) -> List:
    each = iter(more)
    # A list may be `xs` itself, whose new items do not count.
    item = _item_of(each) if isinstance(more, list) else _steady_items(each)
    count = _count_of(each)
    if item is None:
        for_each(each, lambda x: _append(xs, x))
    elif count:
        for k in range(count):
            _append(xs, item(k))
    return xs


def _close_gap(xs: List, start: Number, width: Number) -> None:
    for k in range(start, xs.length - width):
        xs.put(k, xs.get(k + width))
    xs.shrink(xs.length - width)


def _open_gap(xs: List, start: Number, width: Number) -> None:
    end = xs.length
    xs.grow(end + width)
    for k in range(end - 1, start - 1, -1):
        xs.put(k + width, xs.get(k))


def _pop(xs: List, index: Number = None) -> Item:
    if xs.length == 0:
        raise IndexError("pop from empty list")
    place = xs.length - 1 if index is None else _place(xs, index)
    item = xs.get(place)
    if index is None:
        xs.shrink(place)
    else:
        _close_gap(xs, place, 1)
    return item


def _clamped(xs: List, index: Number) -> Number:
    return min(max(int(index) + xs.length if index < 0 else int(index), 0), xs.length)


def _insert(xs: List, index: Number, item: Item) -> None:
    xs.accept(item)
    place = _clamped(xs, index)
    _open_gap(xs, place, 1)
    xs.put(place, item)


def _cut(xs: List, key: slice) -> Number:
    """Remove a slice with a step of one, and give where it started."""
    start = 0 if key.start is None else _clamped(xs, key.start)
    stop = xs.length if key.stop is None else _clamped(xs, key.stop)
    _close_gap(xs, start, max(stop - start, 0))
    return start


def _set_item(xs: List, key: object, value: Item) -> None:
    if not isinstance(key, slice):
        xs.accept(value)
        xs.put(_place(xs, key), value)
        return
    given = collected(value)
    if key.step is None or key.step == 1:
        start = _cut(xs, key)
        _open_gap(xs, start, given.length)
        for k in range(given.length):
            xs.put(start + k, given.get(k))
        return
    places = _picked(key, xs.length)
    if len(places) != given.length:
        raise ValueError("a sequence of another size cannot be assigned to an extended slice")
    for k, place in enumerate(places):
        xs.put(place, given.get(k))


def _delete_item(xs: List, key: object) -> None:
    if not isinstance(key, slice):
        _close_gap(xs, _place(xs, key), 1)
        return
    doomed, kept = np.zeros(xs.length, np.bool_), 0
    doomed[key] = True
    for k in range(xs.length):
        if not doomed[k]:
            xs.put(kept, xs.get(k))
            kept += 1
    xs.shrink(kept)


def _reverse(xs: List) -> None:
    for k in range(xs.length // 2):
        low, high = xs.get(k), xs.get(xs.length - 1 - k)
        xs.put(k, high)
        xs.put(xs.length - 1 - k, low)


def _repeat_in_place(xs: List, times: Number) -> List:
    length, times = xs.length, max(operator.index(times), 0)
    if float(length) * times > 2.0**56:
        raise MemoryError("this list is too long")
    xs.grow(length * max(times, 1))
    for copy in range(1, times if length else 0):
        for k in range(length):
            xs.put(copy * length + k, xs.get(k))
    xs.shrink(length * times)
    return xs


def _sort(xs: Items, *, key: Function | None = None, reverse: bool = False) -> None:
    """A merge sort of the items' places, which keeps equal items in their order."""
    items: Items = collected(xs)
    count = xs.length
    keys = items if key is None else collected(map(key, items))
    order, merged, width = np.arange(count), np.empty(count, np.int64), 1
    while width < count:
        for low in range(0, count, 2 * width):
            middle, high = min(low + width, count), min(low + 2 * width, count)
            i, j = low, middle
            for k in range(low, high):
                takes_later = i == middle
                if i < middle and j < high:
                    early, late = keys.get(int(order[i])), keys.get(int(order[j]))
                    takes_later = bool(early < late if reverse else late < early)
                merged[k] = order[j if takes_later else i]
                i, j = i + (not takes_later), j + takes_later
        order, merged, width = merged, order, 2 * width
    for k in range(count):
        xs.put(k, items.get(int(order[k])))


# `heapq`. The items move as they do in Python, so that even the list's order is the same.


def _rise(heap: List, top: Number, place: Number, item: Item) -> None:
    while place > top and item < heap.get((place - 1) >> 1):
        heap.put(place, heap.get((place - 1) >> 1))
        place = (place - 1) >> 1
    heap.put(place, item)


def _sink(heap: List, top: Number, item: Item) -> None:
    """The hole goes down to a leaf, and the item rises from there."""
    hole = top
    while 2 * hole + 1 < heap.length:
        child = 2 * hole + 1
        if child + 1 < heap.length and not heap.get(child) < heap.get(child + 1):
            child += 1
        heap.put(hole, heap.get(child))
        hole = child
    _rise(heap, top, hole, item)


def _heap_push(heap: List, item: Item) -> None:
    _append(heap, item)
    _rise(heap, 0, heap.length - 1, item)


def _heap_replace(heap: List, item: Item) -> Item:
    heap.accept(item)
    least = heap.get(_place(heap, 0))
    _sink(heap, 0, item)
    return least


def _heap_pop(heap: List) -> Item:
    last = _pop(heap)
    return _heap_replace(heap, last) if heap.length else last


def _heap_push_pop(heap: List, item: Item) -> Item:
    return _heap_replace(heap, item) if heap.length and heap.get(0) < item else item


def _heapify(heap: List) -> None:
    for top in range(heap.length // 2 - 1, -1, -1):
        _sink(heap, top, heap.get(top))


# Reading a list in memory


def _get_item(xs: List, key: object) -> object:
    if isinstance(key, slice):
        return collected(xs.get(k) for k in _picked(key, xs.length))
    return xs.get(_place(xs, key))


def _index(xs: Items, wanted: Item, start: Number = None, stop: Number = None) -> Number:
    if start is not None:
        first = max(start + len(xs), 0) if start < 0 else start
        return int(first) + _index(xs[start:stop], wanted)
    for place, item in enumerate(xs):
        if item == wanted:
            return place
    raise ValueError("the item is not in the list")


def _contains(xs: Items, wanted: Item) -> bool:
    return any(item == wanted for item in xs)


def _concatenated(first: Items, second: Items) -> List:
    return _extend(collected(first), second)


def _repeated(xs: Items, times: Number) -> List:
    return _repeat_in_place(collected(xs), times)


def _are_equal(first: Items, second: Items) -> bool:
    return len(first) == len(second) and all(x == y for x, y in zip(first, second, strict=False))


def _are_in_order(compare: Function, first: Items, second: Items) -> object:
    for x, y in zip(first, second, strict=False):
        if x != y:
            return compare(x, y)
    return compare(len(first), len(second))


_CHANGES: dict[object, Function] = {
    list.append: _append,
    list.extend: lambda xs, more: (_extend(xs, more), None)[1],
    list.pop: _pop,
    list.insert: _insert,
    list.remove: lambda xs, item: _close_gap(xs, _index(xs, item), 1),
    list.clear: lambda xs: xs.shrink(0),
    list.reverse: _reverse,
    list.sort: _sort,
    operator.setitem: _set_item,
    operator.delitem: _delete_item,
    operator.iadd: _extend,
    operator.imul: _repeat_in_place,
    heapq.heappush: _heap_push,
    heapq.heappop: _heap_pop,
    heapq.heapreplace: _heap_replace,
    heapq.heappushpop: _heap_push_pop,
    heapq.heapify: _heapify,
}
# Python can do these to variables. Beside each is how many arguments it must know for that.
_REARRANGING: dict[object, int] = {
    **dict.fromkeys((list.append, list.clear, list.reverse, list.extend, operator.iadd), 0),
    **dict.fromkeys((list.pop, list.insert, operator.setitem, operator.delitem, operator.imul), 1),
}
_METHODS: dict[object, Function] = {
    list.copy: lambda xs: xs[:],
    list.index: _index,
    list.count: lambda xs, wanted: sum(bool(item == wanted) for item in xs),
}
_BETWEEN_LISTS: dict[object, Function] = {
    operator.add: _concatenated,
    operator.eq: _are_equal,
    operator.ne: lambda first, second: not _are_equal(first, second),
    **{f: partial(_are_in_order, f) for f in (operator.lt, operator.le, operator.gt, operator.ge)},
}


def _is_list(x: object) -> bool:
    return isinstance(x, List | ListDisplay)


def _change(
    function: Function, xs: List | ListDisplay, /, *args: object, **named: object
) -> object:
    content = xs.content if isinstance(xs, List) else xs
    if xs.origin is FOREIGN or isinstance(xs.origin, Fixed):
        let_change(xs.origin)
    if isinstance(content, ListDisplay):
        takes_many = function in (list.extend, operator.iadd) or slice in map(type, args)
        args = tuple(map(as_variables, args)) if takes_many else args
        is_plain = function in _REARRANGING and is_static(args[: _REARRANGING[function]])
        if len(content) > FEW or (isinstance(xs, List) and xs.cell.aliases):  # memory serves better
            is_plain = is_plain and not all(map(item_type, content))
        if is_plain and all(isinstance(x, tuple | slice) for x in args if takes_many):
            let_change(xs.origin)
            changed = list(content)
            try:
                result = function(changed, *settle(args))
            except IndexError:  # perhaps only until a later line has been traced
                pass
            else:
                assert isinstance(xs, List)
                xs.cell.set(ListDisplay.made_at(content.origin, changed))
                return xs if result is changed else result
        new = args[-1:] if function in (list.append, heapq.heappush) else ()
        keep_in_memory([xs.origin, content.origin], [*content, *new])
    return call(_CHANGES[function], xs, *args, **named)


def _are_one(a: List | ListDisplay, b: List | ListDisplay) -> bool:
    """Only a cell tells lists apart: one with none may have been merged, or read from memory."""
    cells = [x.cell for x in (a, b) if isinstance(x, List)]
    if a is b or (len(cells) == 2 and cells[0] is cells[1]):
        return True
    is_copy = any(isinstance(x.origin, Fixed) for x in (a, b))
    if is_copy or not cells or any(other in cells[0].aliases for other in cells[1:]):
        fail("whether these lists are one is not known at compile time", "keep a flag")
    return False


def _lookup(xs: List | ListDisplay, key: object) -> object:
    content = xs.content if isinstance(xs, List) else xs
    if isinstance(content, ListDisplay):
        if isinstance(key, slice) and not is_static(key):
            return call(_get_item, call(collected, content), key)
        if isinstance(key, int):
            is_outside = not -len(content) <= key < len(content)
        else:
            is_outside = not content and not isinstance(key, slice)
        if not is_outside or xs.origin is FOREIGN:
            return subscript(content, key, "the list")
        keep_in_memory([xs.origin], content)  # a later line may add the item
    return call(_get_item, xs, key)


def _product(a: object, b: object) -> object:
    xs, times = (a, b) if _is_list(a) else (b, a)
    if isinstance(times, Array) or _is_list(times):
        return NotImplemented
    if isinstance(items := as_variables(xs), ListDisplay):
        is_long = isinstance(times, int) and times > _MOST_REPEATS and all(map(item_type, items))
        if is_static(times) and not is_long:
            return NotImplemented
        try_unrolling(times, FEW)
    return call(_repeated, xs, times)


def _special(function: Function, args: tuple[Any, ...], named: dict[str, object]) -> object:
    if args and _is_list(args[0]):
        if function in _CHANGES:
            return _change(function, args[0], *args[1:], **named)
        if function in _METHODS:
            return call(_METHODS[function], *args, **named)
        if function is operator.getitem:
            return _lookup(*args)
    if function is operator.mul:
        return _product(*args)
    if function is operator.is_:
        return all(map(_is_list, args)) and _are_one(*args)
    if not any(isinstance(x, List) for x in args):
        return NotImplemented
    if function in (isinstance, type):
        return call(function, ListDisplay(), *args[1:])
    if not any(isinstance(as_variables(x), List) for x in args):
        return NotImplemented
    if function is operator.contains and _is_list(args[0]):
        return call(_contains, *args)
    if function in _BETWEEN_LISTS and all(map(_is_list, args)):
        return call(_BETWEEN_LISTS[function], *args)
    return NotImplemented


def call_on_lists(function: Function, args: tuple[object, ...], named: dict[str, object]) -> object:
    """A call of Python's or NumPy's that has a list among its arguments.

    It gives NotImplemented if there is nothing to do but treat each `ListDisplay` as a tuple.
    """
    if (result := _special(function, args, named)) is not NotImplemented:
        return result
    module = getattr(function, "__module__", None)
    has_array = any(isinstance(x, Array) for x in args)
    if module in _TAKE_LISTS:
        return NotImplemented
    if module in _TAKE_ITERABLES or (module == "_operator" and not has_array):
        if not any(isinstance(x, List) for x in args):
            return NotImplemented
        given = map(as_variables, args)
        return call(function, *[iteration(x) if isinstance(x, List) else x for x in given], **named)
    if function in _JOINS and args and isinstance(parts := as_variables(args[0]), List):
        return call(function, iteration(parts), *args[1:], **named)
    if not holds_list((*args, *named.values())):
        return NotImplemented
    return call(function, *for_numpy(args), **{name: for_numpy(x) for name, x in named.items()})


@macro()
def make_list(iterable: object = ()) -> object:
    each = iteration(iterable)
    if is_static(each.trips) and each.trips <= MOST_COPIES:
        return ListDisplay(items(each))
    try_unrolling(each.trips, FEW)
    return call(collected, each)


def sorted_list(iterable: Items, *, key: Function | None = None, reverse: bool = False) -> List:
    out = collected(iterable)
    _sort(out, key=key, reverse=reverse)
    return out


@implements(np.ndarray.tolist)
def _to_list(a: np.ndarray) -> object:
    return (
        a.item() if a.ndim == 0 else collected(_to_list(x) if a.ndim > 1 else x.item() for x in a)
    )
