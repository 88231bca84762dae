"""Advice is an alternative that was compiled, run on the same inputs, and saved cycles."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from kdsl.backend.target import Alternative
from kdsl.ir.errors import CompileError, MachineError
from kdsl.runtime.rounding import fused_lines
from kdsl.runtime.run import Record, flatten
from kdsl.runtime.snapshot import snapshot
from kdsl.runtime.specialise import Specialisation, compiling

MOST_TRIED = 12
# An alternative costs a compilation and a run, so a long listing or run gets fewer of them.
# Compiling a line of listing takes about as long as executing this many cycles.
_LINE_COST, _BUDGET = 30, 400_000


@dataclass(frozen=True)
class Advice:
    line: int
    text: str
    cycles_saved: int


def allowance(record: Record) -> int:
    """How many splits are tried, and how many of the target's own alternatives."""
    cost = _LINE_COST * record.compiled.listing.count("\n") + record.execution.cycles
    return max(2, min(MOST_TRIED, _BUDGET // (cost + 1)))


def find(record: Record) -> list[Advice]:
    origin = record.origin
    # A saving is only worth stating where the same run always takes the same cycles.
    if not origin or not record.execution.lines or record.after is None:
        return []
    own = record.compiled.target.alternatives(origin.traced.function, record.execution)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the kernel's own compilation gave them already
        count = allowance(record)
        alternatives = chain(islice(_splits(record, origin), count), islice(own, count))
        tried = [_try(record, origin, alternative) for alternative in alternatives]
    return sorted(filter(None, tried), key=lambda advice: -advice.cycles_saved)


def _splits(record: Record, origin: Specialisation) -> Iterator[Alternative]:
    """Each fused line, the costliest first, with its product rounded apart."""
    if not all(binding.holds() for binding in origin.traced.globals_read):
        return  # tracing it now would give another kernel than the one that ran
    lines, fused = record.execution.lines, fused_lines(origin.traced.function)
    for line in sorted((n for n in fused if n in lines), key=lambda n: -lines[n].cycles):
        function = origin.source.trace(origin.signature, origin.outputs, frozenset([line])).function
        text = "give the product a statement of its own, so that it is rounded before it is added"
        yield Alternative(line, text, function=function)


def _try(record: Record, origin: Specialisation, alternative: Alternative) -> Advice | None:
    leaves = snapshot(record.before or ()) or []
    target = alternative.target or record.compiled.target
    function = alternative.function or origin.traced.function
    try:
        with compiling:
            compiled = target.compile(function, origin.source.settings.for_back_end(), leaves)
    except (CompileError, MachineError):
        return None  # it does not fit the machine
    try:
        execution = compiled.execute(leaves)
    except Exception:
        return None  # its other bits led to a fault, of whatever class the kernel raises
    saved = record.execution.cycles - execution.cycles
    if saved <= 0:
        return None
    interface = compiled.interface
    returned = {} if interface.elementwise else flatten(interface.result(execution.results))
    pairs = zip(record.after or (), [*leaves, *returned.values()], strict=True)
    changed = sum(_differences(old, new) for old, new in pairs)
    effect = f"changes the bits of {changed:,} value{'s' * (changed > 1)}"
    if not changed:
        effect = "gives the same bits for these inputs"
    return Advice(alternative.line, f"{alternative.text}; it {effect}", saved)


def _differences(old: Any, new: Any) -> int:
    old, new = np.asarray(old), np.asarray(new)
    if old.shape != new.shape:
        return max(old.size, new.size)
    bits = f"u{old.itemsize}"
    return int(np.count_nonzero((old.view(bits) != new.view(bits)) & ((old == old) | (new == new))))
