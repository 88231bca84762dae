"""`bisect`, and `heapq`'s `nsmallest` and `nlargest`, on lists, tuples and arrays."""

import bisect
import heapq
import operator
from functools import partial

from kdsl.frontend.registry import implements
from kdsl.library.arrays.lists import Function, Item, Items, sorted_list


def _bisect(
    is_right: bool,
    a: Items,
    x: Item,
    lo: int = 0,
    hi: int | None = None,
    *,
    key: Function | None = None,
) -> int:
    if lo < 0:
        raise ValueError("lo must be non-negative")
    low, high = operator.index(lo), len(a) if hi is None or hi == -1 else operator.index(hi)
    while low < high:
        middle = low + (high - low) // 2
        item = a[middle] if key is None else key(a[middle])
        if x < item if is_right else not item < x:
            high = middle
        else:
            low = middle + 1
    return low


def _insort(
    is_right: bool,
    a: Items,
    x: Item,
    lo: int = 0,
    hi: int | None = None,
    *,
    key: Function | None = None,
) -> None:
    a.insert(_bisect(is_right, a, x if key is None else key(x), lo, hi, key=key), x)


def _first(reverse: bool, n: int, iterable: Items, key: Function | None = None) -> Items:
    ranked: Items = sorted_list(iterable, key=key, reverse=reverse)
    return ranked[: max(n, 0)]


_implements = partial(implements, folds=False)
_implements(bisect.bisect_left)(partial(_bisect, False))
_implements(bisect.bisect_right)(partial(_bisect, True))
_implements(bisect.insort_left)(partial(_insort, False))
_implements(bisect.insort_right)(partial(_insort, True))
_implements(heapq.nsmallest)(partial(_first, False))
_implements(heapq.nlargest)(partial(_first, True))
