"""Finds each `int(x)` that would give a wrong result, if it saturated at a narrow machine word."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kdsl.backend.passes.analysis.ranges import Facts
from kdsl.backend.passes.core.rewrite import other_operand
from kdsl.ir import maths, ops
from kdsl.ir.nodes import Const, Op, Region, Value
from kdsl.ir.opkind import Effect, OpKind
from kdsl.ir.types import Type

_CLAMPS = frozenset((ops.min_, ops.max_))
_ROUNDINGS = (maths.rint, maths.floor, maths.ceil, maths.trunc)
_MOST_PATHS = 8  # from one conversion to one value; each select in a chain may double them

Guard = tuple[tuple[Value, bool], ...]  # conditions, and the truth that each must have
Site = Op | Region  # just before an op, or at the end of a region


class Check(NamedTuple):
    """A conversion whose result must fit the word, if the guard holds."""

    conversion: Op
    guard: Guard

    @property
    def value(self) -> Value:
        """Floats near the limits are whole, and the conversion may yet absorb the rounding."""
        (x,) = self.conversion.args
        return x.args[0] if x.kind in _ROUNDINGS else x


class _Path(NamedTuple):
    """A way for a saturated result to reach a value."""

    conversion: Op
    lacking: frozenset[OpKind] = _CLAMPS  # the clamps that would hide it; none once it is mixed
    guard: Guard = ()

    def covers(self, other: "_Path") -> bool:
        """Whether this one is checked whenever the other would be."""
        alike = self.conversion is other.conversion and self.lacking in (other.lacking, frozenset())
        return alike and set(self.guard) <= set(other.guard)


def conversion_checks(
    code: Region, facts: Facts, word: Type, launched: set[Op]
) -> dict[Site, list[Check]]:
    """The checks to make at each site. The `launched` ops work in 64 bits, and need none.

    A conversion may have been moved out of a branch or a loop. So unless its result is sure to be
    seen, it is checked where that happens.
    """
    paths: dict[Value, list[_Path]] = {}
    seen: defaultdict[Op, list[tuple[Site, Guard]]] = defaultdict(list)
    homes: dict[Site, Region] = {}  # the outermost region that cannot run without reaching it

    def is_harmless(op: Op, x: Value) -> bool:
        if op.kind in ops.COMPARISONS:
            other = facts[other_operand(op.result, x)]
            return word.limits[0] < other.low and other.high < word.limits[1]
        return op.kind is ops.index and op.args[0] is x

    def gate(op: Op, n: int) -> Guard:
        """What must hold for operand `n` to matter."""
        if op.kind is ops.select and n:
            return ((op.args[0], n == 1),)
        if op.kind is ops.mul and op.result.type.is_int:  # as by the trips of a loop, for its total
            decides = facts[op.args[1 - n]].holds(0)
        else:
            decides = op.kind in (ops.and_, ops.or_) and op.result.type.is_bool
        if decides and (n or not paths.get(op.args[1])):  # two wrong ones don't excuse each other
            return ((op.args[1 - n], op.kind is not ops.or_),)
        return ()

    def through(op: Op) -> Iterator[_Path]:
        for n, x in enumerate(op.args):
            for conversion, lacking, guard in paths.get(x, ()):
                if lacking and is_harmless(op, x):
                    continue
                if op.kind in _CLAMPS and facts[other_operand(op.result, x)].fits(word):
                    if lacking == {op.kind}:
                        continue
                    lacking -= {op.kind}
                elif op.kind is not ops.select:
                    lacking = frozenset()
                gates = gate(op, n) if op.lanes == conversion.lanes else ()
                yield _Path(conversion, lacking, tuple(dict.fromkeys(guard + gates)))

    def show(site: Site, found: Iterable[_Path]) -> None:
        for path in found:
            seen[path.conversion].append((site, path.guard))

    def follow(region: Region, home: Region) -> None:
        homes.update(dict.fromkeys((region, *region.ops), home))
        for op in region.ops:
            if op.regions or op.effect > Effect.PARTIAL:
                show(op, through(op))
            elif op not in launched and _may_saturate(op, word):
                paths[op.result] = [_Path(op), *through(op)]
            else:
                paths.update(dict.fromkeys(op.results, _merged(through(op))))
            for inner in op.regions:
                runs = op.kind is ops.for_ and facts[op.args[0]].low > 0
                follow(inner, home if runs else inner)
        show(region, (path for x in region.results for path in paths.get(x, ())))

    follow(code, code)
    checks: defaultdict[Site, list[Check]] = defaultdict(list)
    for conversion, sites in seen.items():
        always = any(not guard and homes[site] is homes[conversion] for site, guard in sites)
        for site, guard in [(conversion, ())] if always else sites:
            checks[site].append(Check(conversion, guard))
    return dict(checks)


def _merged(paths: Iterable[_Path]) -> list[_Path]:
    """Of too many from one conversion, each keeps its nearest condition and the shared ones."""
    groups: defaultdict[Op, list[_Path]] = defaultdict(list)
    for path in _needed(paths):
        groups[path.conversion].append(path)
    for conversion, group in groups.items():
        if len(group) > _MOST_PATHS:
            shared = tuple(x for x in group[0].guard if all(x in path.guard for path in group))
            nearest = (tuple(x for x in path.guard if x not in shared)[:1] for path in group)
            group[:] = _needed(_Path(conversion, frozenset(), x + shared) for x in nearest)
    return [path for group in groups.values() for path in group]


def _needed(paths: Iterable[_Path]) -> list[_Path]:
    kept: list[_Path] = []
    for path in sorted(paths, key=lambda x: len(x.guard)):
        if not any(other.covers(path) for other in kept):
            kept.append(path)
    return kept


def _may_saturate(op: Op, word: Type) -> bool:
    if op.kind is not ops.convert or not (op.args[0].type.is_float and op.result.type.is_int):
        return False
    return op.result.type.weak and not op[ops.IN_RANGE] and not _is_clamped(op.args[0], word)


def _is_clamped(x: Value, word: Type) -> bool:
    ends = set()
    while x.kind in (*_CLAMPS, *_ROUNDINGS):
        if isinstance(end := x.args[-1], Const) and abs(end.number or 0) < word.limits[1]:
            ends.add(x.kind)
        elif x.kind in _CLAMPS:
            break  # its other operand may undo the clamps within
        x = x.args[0]
    return ends >= _CLAMPS
