"""Ops on bytes and other narrow integers. They are emitted only where a machine has them."""

import numpy as np

from kdsl.ir.opkind import INTS, op, required, same
from kdsl.ir.ops import TABLE
from kdsl.ir.types import Data, Type


def _bytes(x: Data) -> Data:
    return np.ascontiguousarray(x)[..., None].view(np.uint8)


@op(same(1, INTS), attributes=(TABLE,))
def lookup_bytes(t: Type, x: Data, table: tuple[int, ...]) -> Data:
    """Each byte of `x`, which must be below 16, replaced by its entry."""
    return np.array(table, np.uint8)[_bytes(x) & 15].view(t.dtype).reshape(x.shape)[()]


@op(same(1, INTS))
def sum_bytes(t: Type, x: Data) -> Data:
    return _bytes(x).sum(-1).astype(t.dtype).reshape(x.shape)[()]


@op(same(2, ("int",)), commutes=True)
def multiply_halves(t: Type, x: Data, y: Data) -> Data:
    """The product of the signed low halves, plus that of the high ones."""
    a, b = (np.ascontiguousarray(v)[..., None].view(f"i{t.bits // 16}") for v in (x, y))
    return (a.astype(t.dtype) * b).sum(-1, t.dtype).reshape(x.shape)[()]


# Whether the bytes of each factor are signed. If only one's are, it comes second.
SIGNED = required("signed", tuple, ((False, False), (False, True), (True, True)))


@op(same(3, ("int",)), attributes=(SIGNED,))
def dot_bytes(t: Type, total: Data, x: Data, y: Data, signed: tuple[bool, bool]) -> Data:
    """`total`, plus the product of each byte of `x` with that of `y`. It wraps."""
    a, b = (_bytes(v).view("i1" if s else "u1") for v, s in zip((x, y), signed, strict=True))
    return total + (a.astype(t.dtype) * b).sum(-1, t.dtype).reshape(x.shape)[()]


def _clamped(t: Type, x: Data) -> Data:
    return np.clip(x, *t.limits).astype(t.dtype)[()]


@op(same(2, INTS), commutes=True)
def add_saturating(t: Type, x: Data, y: Data) -> Data:
    """Of at most 32 bits."""
    return _clamped(t, x.astype(np.int64) + y)


@op(same(2, INTS))
def sub_saturating(t: Type, x: Data, y: Data) -> Data:
    return _clamped(t, x.astype(np.int64) - y)
