"""NumPy's array functions, as views, lazy expressions and plain loops. Loaded on first use."""

from typing import Any

import numpy as np

from kdsl.library.arrays import creation, gamma, products, scalars, shapes
from kdsl.library.arrays.constants import folded
from kdsl.library.arrays.masks import read_masked, write_masked
from kdsl.library.arrays.reductions import first_extreme, python_product, python_sum, search
from kdsl.library.arrays.scalars import modular_power, round_in_decimal

__all__ = [
    "METHODS",
    "first_extreme",
    "folded",
    "gamma",
    "modular_power",
    "products",
    "python_product",
    "python_sum",
    "read_masked",
    "round_in_decimal",
    "search",
    "write_masked",
]

_LIKE_THE_FUNCTION = (
    "sum prod mean var std min max argmin argmax any all cumsum dot clip round copy "
    "nonzero ravel swapaxes squeeze"
).split()

# Each takes the array first.
METHODS: dict[str, Any] = {name: getattr(np, name) for name in _LIKE_THE_FUNCTION} | {
    "bit_count": scalars.bit_count,
    "bit_length": scalars.bit_length,
    "is_integer": scalars.is_integer,
    "item": scalars.item,
    "view": scalars.view,
    "astype": creation.astype,
    "fill": creation.fill,
    "flatten": shapes.flatten,
    "reshape": shapes.reshape_method,
    "transpose": shapes.transpose_method,
}
