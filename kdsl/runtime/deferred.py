"""An elementwise kernel on Dask arrays gives Dask arrays, and computes nothing yet."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kdsl.ir.lazy import load
from kdsl.runtime.kernel import Kernel
from kdsl.runtime.neighbours import is_dask_array


@dataclass
class _OnBlocks:
    """The call, with blocks in the places of its arrays."""

    kernel: Kernel[Any, Any]
    others: dict[int | str, Any]  # by position or keyword
    places: list[int | str]

    def arguments(self, blocks: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        values = self.others | dict(zip(self.places, blocks, strict=True))
        keywords = {k: x for k, x in values.items() if isinstance(k, str)}
        return tuple(values[i] for i in range(len(values) - len(keywords))), keywords

    def __call__(self, *blocks: Any) -> Any:
        args, keywords = self.arguments(blocks)
        return self.kernel(*args, **keywords)


def defer(kernel: Kernel[Any, Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    source = kernel._source
    if keywords.get("out") is not None and "out" not in source.parameters.names:
        raise TypeError("out= cannot be used with Dask arrays; use the result, or dask.array.store")
    values: dict[int | str, Any] = dict((*enumerate(args), *keywords.items()))
    arrays = {k: x for k, x in values.items() if is_dask_array(x) or isinstance(x, np.ndarray)}
    on_blocks = _OnBlocks(kernel, {k: x for k, x in values.items() if k not in arrays}, [*arrays])
    sample = source.call(*on_blocks.arguments([np.empty(1, x.dtype) for x in arrays.values()]))
    parameters: Any = source.trace(sample.signature, None).function.interface.parameters
    dtypes = [p.type.element.dtype for p in parameters if p.role == "output"]
    signature = f"{','.join(['()'] * len(arrays))}->{','.join(['()'] * len(dtypes))}"
    return load("dask.array").apply_gufunc(
        on_blocks,
        signature,
        *arrays.values(),
        output_dtypes=dtypes if len(dtypes) > 1 else dtypes[0],
        allow_rechunk=True,
    )
