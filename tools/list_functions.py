"""Writes the table of functions in docs/language.md, from the registry."""

import bisect
import builtins
import cmath
import functools
import heapq
import itertools
import math
import operator
import re
from pathlib import Path

import numpy as np
from numpy.lib import stride_tricks

from kdsl.library.arrays import everything, find_member

PAGE = Path(__file__).parents[1] / "docs" / "language.md"
BLOCK = re.compile(r"(?s)(?<=<!-- tools/list_functions.py -->\n).*?(?=<!-- end -->)")
NEWER = {"fma"}  # than the oldest Python that kdsl supports; the page names it


def registered(namespace):
    """The public names whose calls or subscripts are in the registry."""
    known, found = everything(), []
    for name, member in list(vars(namespace).items()):
        if name.startswith("_") or name in NEWER:
            continue
        if callable(member) and member in known:
            found.append(name)
        elif getattr(type(member), "__getitem__", None) in known:
            found.append(f"{name}[]")
    return found


def table():
    numpy = registered(np)
    ufuncs = [name for name in numpy if isinstance(getattr(np, name, None), np.ufunc)]
    members = {name for cls in (np.ndarray, int, float) for name in dir(cls) if find_member(name)}
    modules = bisect, functools, heapq, itertools
    others = [f"{x.__name__}.{name}" for x in modules for name in registered(x)]
    rows = {
        "Built-ins": registered(builtins) + others,
        "`operator`": registered(operator),
        "`math`": registered(math),
        "`cmath`": registered(cmath),
        "NumPy's ufuncs": ufuncs,
        "Their methods": registered(np.ufunc),
        "NumPy's other functions": set(numpy) - set(ufuncs),
        "`np.linalg`": registered(np.linalg),
        "`np.fft`": registered(np.fft),
        "`np.lib.stride_tricks`": registered(stride_tricks),
        "Of arrays and numbers": members,
    }
    lines = [
        f"| {title} | {' '.join(f'`{x}`' for x in sorted(names))} |"
        for title, names in rows.items()
    ]
    return "\n".join(["| | |", "|---|---|", *lines, ""])


if __name__ == "__main__":
    PAGE.write_text(BLOCK.sub(lambda _: table(), PAGE.read_text("utf-8")), "utf-8")
