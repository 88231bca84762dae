"""The one loader for what is slow to import: ml_dtypes, LLVM, mpmath, rich and the targets."""

import importlib
from functools import cache
from typing import Any


@cache
def load(module: str) -> Any:
    return importlib.import_module(module)
