"""Copies of a call's arrays that lie in memory as the originals do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

BYTES_KEPT = 1 << 28


def snapshot(leaves: Sequence[Any]) -> list[Any] | None:
    """The leaves, with the same strides and overlaps; None if that would take too much memory."""
    spans = sorted(
        (*byte_bounds(leaf), place)
        for place, leaf in enumerate(leaves)
        if isinstance(leaf, np.ndarray) and leaf.size
    )
    groups: list[list[tuple[int, int, int]]] = []
    for span in spans:
        if not groups or span[0] >= _end(groups[-1]):
            groups.append([])
        groups[-1].append(span)
    if sum(_end(group) - group[0][0] for group in groups) > BYTES_KEPT:
        return None
    copies = list(leaves)
    for group in groups:
        start = group[0][0]
        block = np.empty(_end(group) - start, np.uint8)
        for _, _, place in group:
            leaf = leaves[place]
            offset = leaf.ctypes.data - start
            copies[place] = np.ndarray(leaf.shape, leaf.dtype, block, offset, leaf.strides)
            np.copyto(copies[place], leaf)
            copies[place].flags.writeable = leaf.flags.writeable
    return copies


def _end(group: list[tuple[int, int, int]]) -> int:
    return max(high for _, high, _ in group)
