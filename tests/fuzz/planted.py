"""Bugs to plant in the compiler, which show that the fuzzer can fail. Each gives a patcher."""

from importlib import import_module
from unittest import mock

from kdsl.backend.passes.analysis.dependence import Dependences
from kdsl.backend.passes.core import rules
from kdsl.frontend import frozen
from kdsl.ir import ops


def _arrays_never_overlap():
    return mock.patch.object(Dependences, "guard", lambda self, b, *_: b.all())


def _floats_are_never_nan():
    def opposite(b, op):
        (x,) = op.args
        if x.kind in (ops.lt, ops.le):
            return b(ops.le if x.kind is ops.lt else ops.lt, *reversed(x.args))
        return None

    return mock.patch.dict(rules.RULES, {ops.not_: [opposite, *rules.RULES[ops.not_]]})


def _only_eight_bits_matter():
    narrow = import_module("kdsl.backend.passes.narrow")
    real = narrow.demanded_bits
    return mock.patch.object(
        narrow, "demanded_bits", lambda *a, **k: dict.fromkeys(real(*a, **k), 8)
    )


def _nothing_is_frozen():
    return mock.patch.object(frozen._Flow, "changed_by", lambda self, op: frozenset())


BUGS = {
    "overlap": _arrays_never_overlap,
    "nan": _floats_are_never_nan,
    "narrow": _only_eight_bits_matter,
    "frozen": _nothing_is_frozen,
}
