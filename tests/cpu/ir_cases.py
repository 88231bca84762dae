"""Hand-built IR for every op that the emitter lowers, so that none depends on a pass choosing it.

A case is a function of input arrays and output arrays. The interpreter is its oracle.
"""

import itertools

import numpy as np
from oracle import assert_same

from kdsl.backend.targets.cpu.arithmetic import ARITHMETIC, LOGIC
from kdsl.ir import maths, ops
from kdsl.ir.builder import Builder
from kdsl.ir.errors import NOWHERE
from kdsl.ir.interface import Interface, Parameter
from kdsl.ir.nodes import FALSE, Function, Op, Value, const
from kdsl.ir.types import BOOL, F16, F32, F64, I8, I16, I32, I64, INT, INTEGERS, U8, ArrayType
from kdsl.library.bits import lookup_bytes

TYPES = (BOOL, *INTEGERS, F16, F32, F64)
ROUNDINGS = (maths.floor, maths.ceil, maths.trunc, maths.rint)
STORED = (BOOL, I8, I16, F32, F64)


def edgy(rng, t, n):
    if t.is_bool:
        return rng.random(n) < 0.5
    if t.is_int:
        low, high = t.limits
        pool = [low, high, 0, 1, 2, 7, t.bits - 1, t.bits, high // 2 + 1, max(low, -1)]
        random = rng.integers(low, high, n, t.dtype)
    else:
        pool = [0.0, -0.0, 0.5, -1.5, 2.5, 255.5, -129, 2.0**31, 2.0**32, 2.0**63, 2.0**64]
        pool += [np.inf, -np.inf, np.nan]
        random = rng.normal(0, 300, n).astype(t.dtype)
    with np.errstate(over="ignore"):
        return np.where(rng.random(n) < 0.5, rng.choice(np.array(pool, t.dtype), n), random)


class Case:
    def __init__(self, machine, lanes):
        self.machine, self.lanes, self.rng = machine, lanes, np.random.default_rng(lanes)
        self.b, self.arrays, self.buffers, self.labels = Builder(), [], [], []

    def array(self, values, label="input"):
        self.arrays.append(values)
        self.labels.append(label)
        self.buffers.append(Value(ArrayType.of(values).buffer))
        return self.buffers[-1]

    def value(self, t, values=None):
        values = edgy(self.rng, t, self.lanes) if values is None else np.array(values, t.dtype)
        return self.b(ops.load, self.array(values), 0, lanes=len(values))

    def keep(self, x, label):
        out = self.array(np.zeros(x.type.lanes, x.type.dtype), label)
        self.b.emit(ops.store, out, const(INT, 0), x)

    def attempt(self, kind, *operands, **attrs):
        """Keep the op's result, if it is well typed and the machine has it."""
        try:
            types = kind.result_types(*(x.type for x in operands), **attrs)
        except TypeError:
            return
        if self.machine.capabilities.has(Op(kind, operands, attrs, types, NOWHERE)):
            self.keep(self.b(kind, *operands, **attrs), f"{kind} {operands} {attrs}")

    def function(self):
        parameters = (Parameter(f"a{k}", ArrayType.of(x)) for k, x in enumerate(self.arrays))
        self.b.current.params = tuple(self.buffers)
        return Function(Interface("case", NOWHERE, tuple(parameters)), self.b.current)


def arithmetic(case):
    special = {ops.convert, ops.bitcast, ops.lookup, ops.quotient, ops.select, lookup_bytes}
    for t in TYPES:
        operands = [case.value(t) for _ in range(3)]
        for kind, count in itertools.product(ARITHMETIC | LOGIC, (1, 2, 3)):
            if kind not in special and kind not in ROUNDINGS:
                case.attempt(kind, *operands[:count])
        case.attempt(ops.select, case.b(ops.lt, case.value(I16), case.value(I16)), *operands[:2])
        if t.is_int:
            case.attempt(ops.quotient, operands[0], case.value(t, np.arange(case.lanes) + 2))


def conversions(case):
    for t in TYPES:
        x = case.value(t)
        for kind in ROUNDINGS:
            case.attempt(kind, x)
        for to in TYPES:
            case.attempt(ops.convert, x, to=to)
            case.attempt(ops.bitcast, x, to=to)


def lanes(case):
    n, b, rng = case.lanes, case.b, case.rng
    for t in STORED:
        x, y = case.value(t), case.value(t)
        for length in (3, 8, 16, 40):
            index = case.value(I32, rng.integers(0, length, n))
            table = (np.arange(length) * 5 + 1).astype(t.dtype)
            case.attempt(ops.lookup, index, table=tuple(table.tolist()), to=t)
        if n > 1:
            case.attempt(ops.shuffle, x, y, pattern=tuple(rng.integers(0, 2 * n, n).tolist()))
            case.attempt(ops.permute, x, case.value(I8))
            case.attempt(ops.splat, b(ops.extract, x, case.value(I64, [-3])), lanes=n)
            for by in (ops.or_, ops.and_, ops.xor) if t.is_bool else (ops.add, ops.min_):
                case.attempt(ops.reduce, x, by=by)
    if n > 1:
        for lowest in (0, 1):
            zeros = b(ops.eq, case.value(I16, (np.arange(n) + lowest)[::-1] * -3), 0)
            case.attempt(ops.reduce, zeros, by=ops.or_)
        case.attempt(ops.count, case.value(BOOL), to=I64)
        case.attempt(ops.reinterpret, case.value(I32), to=U8)
        case.attempt(lookup_bytes, b(ops.and_, case.value(I16), 0x0F0F), table=(*range(50, 66),))


def memory(case):
    """Each array ends at the access's last element, so a guard page shows any overrun."""
    n, b, rng = case.lanes, case.b, case.rng
    masks = [(), *((case.value(BOOL, rng.random(n) < share),) for share in (0.5, 1))]
    for t in STORED:
        x = case.value(t)
        for stride, mask in itertools.product((1, -1, 2, -3, 4, 7, 0), masks):
            if mask is masks[2] and stride != 1:
                continue
            span, label = (n - 1) * abs(stride) + 1, f"{t} stride {stride} {len(mask)}"
            start = const(INT, (span - 1) * (stride < 0))
            source = case.array(edgy(rng, t, span))
            case.keep(b(ops.load, source, start, *mask, lanes=n, stride=stride), f"load {label}")
            target = case.array(edgy(rng, t, span), f"store {label}")
            b.emit(ops.store, target, start, x, *mask, stride=stride)
        for kind, mask in itertools.product((U8, I64), masks[:2]):
            offsets = case.value(kind, rng.integers(0, 200, n))
            case.keep(b(ops.load, case.array(edgy(rng, t, 200)), offsets, *mask), f"gather {t}")
            b.emit(ops.store, case.array(edgy(rng, t, 200), f"scatter {t}"), offsets, x, *mask)
        for share in (0, 0.1, 0.6, 1):
            kept = rng.random(n) < share
            target = case.array(edgy(rng, t, kept.sum()), f"compress {t} {share}")
            b.emit(ops.compress_store, target, const(INT, 0), x, case.value(BOOL, kept))


def carried_masks(case):
    """Masks of one width that come round a loop as masks of another."""
    b, t = case.b, BOOL.vector(case.lanes)
    small, large = case.value(I8), case.value(F64)
    with b.region(INT, t, small.type, t) as body:
        _, live, count, previous = body.params
        count = b(ops.select, b(ops.or_, live, previous), b(ops.add, count, 1), count)
        body.results = (FALSE, b(ops.lt, b.convert(count, F64), large), count, live)
    initial = [b(ops.lt, small, 3), small, const(t, True)]
    for result in b.for_(const(INT, 5), initial, body):
        case.keep(result, "carried")


GROUPS = (arithmetic, conversions, lanes, memory, carried_masks)


def build(group, machine, width):
    case = Case(machine, width)
    group(case)
    return case


def assert_agree(case, got):
    for label, native, wanted in zip(case.labels, got, case.arrays, strict=True):
        try:
            assert_same(native, wanted)
        except AssertionError as error:
            raise AssertionError(f"{label}: {error}") from None
