"""NumPy's functions and `math`'s, as views, lazy expressions and plain loops.

A module is loaded when a kernel first needs something that it has.
"""

import numpy as np

from kdsl.frontend.registry import IMPLEMENTATIONS, Implementation
from kdsl.ir.lazy import load

# The most used come first. Beside each is what the tracer itself takes from it, by name.
_MODULES = {
    "kdsl.library.arrays.maths": "",
    "kdsl.library.arrays.ufuncs": "",
    "kdsl.library.arrays.creation": "",
    "kdsl.library.arrays.shapes": "with_shape",
    "kdsl.library.arrays.reductions": "first_extreme python_product python_sum search",
    "kdsl.library.arrays.products": "",
    "kdsl.library.arrays.masks": "indices_of_mask read_masked unmasked update_masked write_masked",
    "kdsl.library.arrays.scalars": "modular_power round_in_decimal",
    "kdsl.library.arrays.complex_numbers": "COMPLEX_FORMS make_complex",
    "kdsl.library.arrays.joining": "",
    "kdsl.library.arrays.sorting": "",
    "kdsl.library.arrays.picking": "",
    "kdsl.library.arrays.matrices": "",
    "kdsl.library.arrays.methods": "",
    "kdsl.library.arrays.statistics": "",
    "kdsl.library.arrays.linalg": "",
    "kdsl.library.arrays.quantiles": "",
    "kdsl.library.arrays.sets": "",
    "kdsl.library.arrays.sampled": "",
    "kdsl.library.arrays.grids": "",
    "kdsl.library.arrays.lists": "call_on_lists filled for_each make_list put_after sorted_list",
    "kdsl.library.arrays.gamma": "",
    "kdsl.library.arrays.fourier": "",
    "kdsl.library.arrays.orthogonal": "",
    "kdsl.library.arrays.ordered": "",
    "kdsl.library.arrays.keywords": "call_into call_selecting call_ufunc",
    "kdsl.library.arrays.constants": "folded",
}


def find(function: object) -> Implementation | None:
    for module in _MODULES:
        if function in IMPLEMENTATIONS:
            break
        load(module)
    return IMPLEMENTATIONS.get(function)


def find_member(name: str) -> object:
    """A method that kernels have for arrays or numbers, or else the getter of an attribute."""
    for cls in (np.ndarray, float, int):
        if not name.startswith("_") and (member := vars(cls).get(name)):
            return member if find(member if callable(member) else member.__get__) else None
    return None


def everything() -> dict[object, Implementation]:
    for module in _MODULES:
        load(module)
    return IMPLEMENTATIONS


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names.split():
            return getattr(load(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
