"""The targets, by name. Each module is loaded on first use and has a class `TARGET`."""

import dataclasses
from typing import Any

from kdsl.backend.target import Target
from kdsl.ir.lazy import load

NAMES = ("cpu", "reference", "pe", "wormhole", "ascend", "tpc")


def target(name: str | Target, **parameters: Any) -> Target:
    """A target with these parameters, such as `target("pe", banks=8)`."""
    if not isinstance(name, Target) and name not in NAMES:
        raise ValueError(f"there is no target {name!r}; choose from {', '.join(NAMES)}")
    base = name if isinstance(name, Target) else load(f"{__name__}.{name}").TARGET
    known = [field.name for field in dataclasses.fields(base) if field.init]
    for parameter in parameters:
        if parameter not in known:
            choices = f"it takes {', '.join(known)}" if known else "it takes none"
            raise TypeError(f"the {base.name} target has no parameter {parameter!r}; {choices}")
    if isinstance(base, Target):
        return dataclasses.replace(base, **parameters) if parameters else base
    return base(**parameters)
