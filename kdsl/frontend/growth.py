"""How a list is held, which the tracer finds out from what is done to it.

A list starts as a `ListDisplay`, which acts as a tuple. If it turns out to change, the trace starts
again, and the expression that made it makes a `List`: one whose items are variables, or one in
memory if its length or a store's place is known only at run time. Each such lesson is kept under
the list's *origin*, which stands for that expression.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import partial, reduce
from typing import NoReturn, TypeAlias

from kdsl.frontend.context import Unroll, current, fail, learn
from kdsl.frontend.frozen import HELD
from kdsl.frontend.promotion import promote
from kdsl.frontend.templates import Mismatch, leaf_type
from kdsl.frontend.values import FOREIGN, ListDisplay, describe, retuple, try_specialising
from kdsl.ir.errors import CompileError
from kdsl.ir.immutable import immutable
from kdsl.ir.interface import Static
from kdsl.ir.types import INT, U64, Type

FEW = 64  # items or trips, up to which variables and unrolling beat memory and a loop
_ANY_LENGTH = "inner lists have any length"  # the lesson that even short ones go in a pool


@immutable
class Pooled:
    """An item that is an array, or a list of any length. Its contents lie in a *pool*.

    That is a list too. The item's own columns have where they start in it, and their extents.
    """

    item: "ItemType | None"
    ndim: int | None = None  # None for a list

    @property
    def columns(self) -> int:
        return 2 if self.ndim is None else 1 + self.ndim

    def __eq__(self, other: object) -> bool:
        """Named tuples of different classes are not alike, though Python finds them equal."""
        return isinstance(other, Pooled) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def _key(self) -> Static:
        return Static((self.item, self.ndim))


class Poolable:
    __slots__ = ()

    def as_item(self) -> Pooled:
        raise NotImplementedError


ItemType: TypeAlias = Type | Pooled | tuple["ItemType", ...]


@dataclass(frozen=True)
class Holding:
    in_memory: bool = False
    item: ItemType | None = None  # in memory; None until an item has been seen
    is_declared: bool = False  # if so, items are converted to that type, which never widens


@dataclass(frozen=True)
class Fixed:
    """The origin of a list in memory that the kernel may not change: an argument, or in a pool."""

    item: ItemType | None


def holding(origin: Hashable) -> Holding | None:
    if isinstance(origin, Fixed):
        return Holding(in_memory=True, item=origin.item, is_declared=True)
    found = current().lessons.get(origin)
    return found if isinstance(found, Holding) else None


def leaves(t: ItemType | None) -> list[Type | Pooled]:
    return [x for each in t for x in leaves(each)] if isinstance(t, tuple) else [t] if t else []


def item_type(x: object, freezes: bool = False) -> ItemType | None:
    """None unless it is a number or a tuple of those.

    If it `freezes` arrays and lists, memory holds those too, and nothing may then change them.
    """
    if isinstance(x, Poolable):
        return x.as_item() if freezes else None
    if isinstance(x, tuple):
        is_list = isinstance(x, ListDisplay)
        types = [item_type(item, freezes) for item in x]
        if None in types or not (freezes if is_list else types):
            return None
        if is_list and (not 0 < len(x) <= FEW or _ANY_LENGTH in current().lessons):
            return Pooled(reduce(wider, types, None))
        return ListDisplay.made_at(FOREIGN, types) if is_list else retuple(x, types)
    t = leaf_type(x)
    return t if t and t.lanes == 1 and not t.is_buffer else None


def wider(a: ItemType | None, b: ItemType | None) -> ItemType | None:
    """A type for the items of both. Unlike promotion, it never cuts a Python number short."""
    if a is None or b is None:
        return a or b
    if isinstance(a, Type) and isinstance(b, Type):
        return (
            promote(a, b)
            if a.weak == b.weak or {a, b} == {INT, U64}
            else promote(a.strong, b.strong)
        )
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        return retuple(a, list(map(wider, a, b)))
    a, b = (Pooled(reduce(wider, t, None)) if isinstance(t, ListDisplay) else t for t in (a, b))
    if not (isinstance(a, Pooled) and isinstance(b, Pooled) and a.ndim == b.ndim):
        fail("the items of a list that grows must all have one form", "keep each in its own list")
    return Pooled(wider(a.item, b.item), a.ndim)


def _is_held(origin: Hashable) -> bool:
    return origin is FOREIGN or isinstance(origin, Fixed)


def let_change(origin: Hashable) -> None:
    if _is_held(origin):
        fail(*HELD)
    if not holding(origin):
        learn({origin: Holding()})


def keep_in_memory(origins: Iterable[Hashable], items: Iterable[object] = ()) -> None:
    """Start again, unless these lists are in memory, with one type of item that holds `items`."""
    types: list[ItemType] = []
    for x in items:
        if not (t := item_type(x, freezes=True)):
            fail(
                f"a list that grows or is indexed at run time cannot hold {describe(x)}",
                "keep numbers, arrays, lists or tuples of those, all of one form",
            )
        types += [t] * (t not in types)
    own = [origin for origin in origins if origin is not FOREIGN]
    known = [each.item for each in map(holding, own) if each]
    own = [origin for origin in own if not ((each := holding(origin)) and each.is_declared)]
    learn(dict.fromkeys(own, Holding(True, reduce(wider, [*known, *types], None))))


def refuse(mismatch: Mismatch, what: str, holder: Hashable = FOREIGN) -> NoReturn:
    """Where a value that could not be merged is read. Another way to trace may yet merge it.

    `holder` is the origin of the list whose items differ, if they are a list's.
    """
    context = current()
    error = CompileError(
        f"{what} is {mismatch.words}", context.builder.at, "use a variable for each"
    )
    if mismatch.loop in context.counters:
        raise Unroll(mismatch.loop, error, partial(reconsider, mismatch))
    reconsider(mismatch)
    if all(isinstance(x, Poolable) for x in mismatch.values):  # a pool can hold either's copy
        keep_in_memory([holder])
    raise error


def reconsider(mismatch: Mismatch, can_unroll: bool = False) -> None:
    """Start again, if there is a lesson in this mismatch.

    Memory would freeze a list's arrays, so they stay variables while its loop `can_unroll`.
    """
    origins = [getattr(x, "origin", None) for x in mismatch.values]
    if origins and all(origins):
        items = [item for x in mismatch.values if isinstance(x, ListDisplay) for item in x]
        if mismatch.loop is None or all(item_type(x, not can_unroll) for x in items):
            keep_in_memory(origins, items)
    learn(dict.fromkeys(mismatch.lessons, True))
    try_specialising(mismatch.condition)
    if all(origins) and any(map(_is_held, origins)) and not can_unroll:
        learn({_ANY_LENGTH: True})  # a list in memory may have fixed its length, or its items'
