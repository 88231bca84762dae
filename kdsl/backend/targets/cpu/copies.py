"""Tells apart the copies that the passes made of each source loop, from the final IR alone."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from kdsl.backend.passes.core.rewrite import hot_regions, inside
from kdsl.ir import ops
from kdsl.ir.nodes import FALSE, Function, Op, Region, Value


class LoopCopy(NamedTuple):
    loop: Op
    around: tuple[Op, ...]  # the loops that it is in, the outermost first
    failed: tuple[Value, ...]  # the guards that are false wherever it runs
    lanes: int = 1
    label: str = ""  # empty if the loop only steers other copies, or is not from the source


def loop_copies(function: Function) -> list[LoopCopy]:
    """Every loop of the function and of those that it calls, in order."""
    bodies = [function.body, *(callee.body for callee in function.callees.values())]
    found = [copy for body in bodies for copy in _loops(body, (), ())]
    workers = [x for x in found if all(op.at != x.loop.at for op in inside(x.loop) if _repeats(op))]
    totals, numbers = Counter(x.loop.at for x in workers), Counter[object]()
    labels = {}
    for copy in workers:
        at = copy.loop.at
        numbers[at] += 1
        which = f", copy {numbers[at]} of {totals[at]}" if totals[at] > 1 else ""
        labels[copy.loop] = f"the loop at line {at.line}{which}: {_purpose(copy)}"
    return [x._replace(label=labels.get(x.loop, "")) for x in found]


def _repeats(op: Op) -> bool:
    return op.kind in ops.LOOPS


def _loops(region: Region, around: tuple[Op, ...], failed: tuple[Value, ...]) -> Iterator[LoopCopy]:
    for op in region.ops:
        if _repeats(op):
            yield LoopCopy(op, around, failed, op[ops.STRIP] or _lanes(op))
        for inner in op.regions:
            if _repeats(op):
                yield from _loops(inner, (*around, op), failed)
            else:
                is_fallback = inner not in hot_regions(op) and not op[ops.RESUMES]
                yield from _loops(inner, around, (*failed, op.args[0]) if is_fallback else failed)


def _lanes(loop: Op) -> int:
    """The commonest width of its vector ops. A few may be wider, to take records apart."""
    widths = Counter(op.lanes for op in inside(loop) if op.lanes > 1)
    return widths.most_common()[0][0] if widths else 1


def begins_a_search(copy: LoopCopy) -> bool:
    """Whether it runs the first trips in order. Those after a strip are in a loop of attempts."""
    loop = copy.loop
    may_leave = loop[ops.REMAINDER] and loop.regions[0].results[0] is not FALSE
    return may_leave and all(outer.at != loop.at for outer in copy.around)


def _purpose(copy: LoopCopy) -> str:
    if any(_repeats(op) for op in inside(copy.loop)):
        how = "around other loops"
    else:
        how = f"{copy.lanes} lanes" if copy.lanes > 1 else "scalar"
    if copy.failed:
        return f"{how}, if a guard fails"
    if begins_a_search(copy):
        return f"{how}, for the first trips"
    is_leftover = any(loop[ops.REMAINDER] for loop in (*copy.around, copy.loop))
    return f"{how}, for the trips that are left" if is_leftover else how
