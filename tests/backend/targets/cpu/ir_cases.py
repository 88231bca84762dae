"""Hand-built IR for every op, so that no form is tested only if a pass happens to choose it.

A group adds one type's ops at one lane count to a case, which is a function of input arrays and
output arrays. The interpreter is its oracle.
"""

import itertools

import numpy as np
from oracle import assert_same

from kdsl.backend import passes
from kdsl.backend.target import Options
from kdsl.backend.targets.cpu.emit import Translation
from kdsl.backend.targets.reference import Reference
from kdsl.ir import bytewise, formats, maths, ops
from kdsl.ir.builder import Builder
from kdsl.ir.errors import NOWHERE
from kdsl.ir.interface import Interface, Parameter
from kdsl.ir.nodes import FALSE, Function, Value, const
from kdsl.ir.opkind import Effect, OpKind
from kdsl.ir.types import (
    BOOL,
    ELEMENTS,
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    INT,
    U8,
    U16,
    U32,
    ArrayType,
)

# Read from the op table, so that a new op is tested from the day that it is added.
LANEWISE = [
    kind
    for module in (ops, maths)
    for kind in vars(module).values()
    if isinstance(kind, OpKind) and kind.lanewise and kind.effect is Effect.PURE
]
WITH_OPERANDS_OF_THEIR_OWN = (ops.convert, ops.bitcast, ops.lookup, ops.select)
WITH_OPERANDS_OF_THEIR_OWN += (maths.ldexp, maths.scale)
LONG = (*maths.INEXACT, maths.fmod, maths.residual, ops.power)
MAY_GIVE_NAN = (ops.div, ops.floordiv, ops.mod, maths.sqrt, *LONG)


def edgy(rng, t, n):
    if t.is_bool:
        return rng.random(n) < 0.5
    if t.is_int:
        low, high = t.limits
        pool = [low, high, 0, 1, 2, 7, t.bits - 1, t.bits, high // 2 + 1, max(low, -1)]
        pool, random = np.array(pool, t.dtype), rng.integers(low, high, n, t.dtype)
    else:
        pool = [0.0, -0.0, 0.5, -1.5, 2.5, 255.5, -129, 2.0**31, 2.0**32, 2.0**63, 2.0**64]
        pool += [np.inf, -np.inf, np.nan, 1e-7, 1e-40]
        random = rng.normal(0, 1, n) * rng.choice([1, 10, 300], n)
    with np.errstate(all="ignore"):
        return np.where(rng.random(n) < 0.5, rng.choice(pool, n), random).astype(t.dtype)


class Case:
    def __init__(self, lanes):
        self.lanes, self.rng = lanes, np.random.default_rng(lanes)
        self.widest = I64 if lanes <= 64 else I32 if lanes <= 256 else I8  # at so many lanes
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
        """Keep the op's results, if it is well typed."""
        types = [x.type for x in operands]
        try:
            kind.result_types(*types, **attrs)
        except TypeError:
            return
        for x in self.b.emit(kind, *operands, **attrs):
            self.keep(x, f"{kind} {types} {attrs}")

    def function(self):
        parameters = (Parameter(f"a{k}", ArrayType.of(x)) for k, x in enumerate(self.arrays))
        self.b.current.params = tuple(self.buffers)
        return Function(Interface("case", NOWHERE, tuple(parameters)), self.b.current)

    def translated(self, machine):
        """For export, after no pass but the one that expands what the machine lacks."""
        function, context = passes.begin(self.function(), machine.capabilities, Options())
        function = passes.run_passes(function, context, [passes.legalise])
        return Translation(function, machine, threads=1, hosted=False)

    def interpreted(self):
        """The arrays as the interpreter leaves them."""
        arrays = [x.copy() for x in self.arrays]
        Reference().compile(self.function(), Options(), arrays).execute(arrays)
        return arrays

    def assert_agree(self, got, wanted):
        for label, native, interpreted in zip(self.labels, got, wanted, strict=True):
            if label.startswith(tuple(f"{kind} [float4" for kind in MAY_GIVE_NAN)):
                # In fp4 a NaN becomes a zero, and a NaN's sign is unspecified.
                native, interpreted = (x.astype(np.float32) + 0 for x in (native, interpreted))
            try:
                assert_same(native, interpreted)
            except AssertionError as error:
                raise AssertionError(f"{label}: {error}") from None


def _each_arity(case, t, kinds, **attrs):
    operands = [case.value(t) for _ in range(3)]
    for kind, count in itertools.product(kinds, (1, 2, 3)):
        case.attempt(kind, *operands[:count], **attrs)


def arithmetic(case, t):
    others = (*WITH_OPERANDS_OF_THEIR_OWN, *LONG, ops.if_, *ops.LOOPS)
    _each_arity(case, t, [kind for kind in LANEWISE if kind not in others])
    x, y = case.value(t), case.value(t)
    for compared in I8, case.widest:
        case.attempt(ops.select, case.b(ops.lt, case.value(compared), case.value(compared)), x, y)
    case.attempt(maths.ldexp, x, case.value(I32, case.rng.integers(-40, 40, case.lanes)))
    if t in (F32, F64):
        float_parts(case, t)
    if t is I32:
        byte_dots(case, t)
    if t.is_int:
        case.attempt(ops.quotient, x, case.value(t, np.arange(case.lanes) % 100 + 2))
        for kind in ops.floordiv, ops.mod, ops.mul, ops.shl, ops.shr:
            case.attempt(kind, x, const(x.type, 7))


def float_parts(case, t):
    """On numbers of every size, scaled to beyond both ends of the range."""
    info, rng, n = np.finfo(t.dtype), case.rng, case.lanes
    reach = info.maxexp + info.nmant
    spread = np.ldexp(rng.uniform(-1, 1, n), rng.integers(-reach, info.maxexp, n))
    for x in case.value(t), case.value(t, spread):
        case.attempt(maths.scale, x, case.value(t, rng.integers(-2 * reach, 2 * reach, n)))
        case.attempt(maths.exponent, x)
        case.attempt(maths.significand, x)


def byte_dots(case, t):
    """Bytes at their limits, where an instruction that saturates would show."""
    ends = [case.rng.choice(np.uint8([0x7F, 0x80, 0xFF]), 4 * case.lanes) for _ in range(2)]
    for x, y in [case.value(t, v.view(t.dtype)) for v in ends], (case.value(t), case.value(t)):
        for signed in bytewise.SIGNED.choices:
            case.attempt(bytewise.dot_bytes, case.value(t), x, y, signed=signed)


def function(case, t, kind):
    _each_arity(case, t, [kind])
    if t is F32 and kind in maths.INEXACT:
        _each_arity(case, t, [kind], precision="fast")


def conversions(case, t):
    x = case.value(t)
    for to in ELEMENTS:
        if to.bits <= case.widest.bits and (case.lanes <= 64 or to.is_int or to in (F16, F32)):
            case.attempt(ops.convert, x, to=to)
        if not t.is_bool:
            case.attempt(ops.bitcast, x, to=to)


def casts(case, t):
    """Every rounding. Each saturates for some types and not for others."""
    x, random = case.value(t), case.value(U32)
    for to in ELEMENTS[1:]:
        if to.is_int and t.is_int:
            case.attempt(ops.convert, x, to=to, saturate=True)
        elif to.is_int and t.is_float:
            for rounding in formats.INTEGER_ROUNDINGS:
                case.attempt(ops.convert, x, to=to, rounding=rounding)
        elif to.is_float:
            for rounding in formats.ROUNDINGS:
                how = {"to": to, "rounding": rounding, "saturate": case.rng.random() < 0.5}
                if rounding != "stochastic":
                    case.attempt(ops.convert, x, **how)
                elif t.is_float:
                    case.attempt(ops.convert, x, random, **how)


def across(case, t):
    n, b, rng = case.lanes, case.b, case.rng
    x, y = case.value(t), case.value(t)
    for length, kind in (3, I32), (8, case.widest), (16, U8), (16, I32), (32, I16), (40, I32):
        index = case.value(kind, rng.integers(0, length, n))
        table = (np.arange(length) * 5 + 1).astype(t.dtype)
        case.attempt(ops.lookup, index, table=tuple(table.tolist()), to=t)
    if n == 1:
        return
    case.attempt(ops.shuffle, x, y, pattern=tuple(rng.integers(0, 2 * n, n).tolist()))
    for kind in I8, U32:
        case.attempt(ops.permute, x, case.value(kind))
    case.attempt(ops.splat, b(ops.extract, x, case.value(I64, [-3])), lanes=n)
    bitwise = () if t.is_float else (ops.or_, ops.and_, ops.xor)
    for by in (*bitwise, ops.min_, ops.max_, *(() if t.is_bool else (ops.add, ops.mul))):
        if not t.is_float or t.bits >= 32:  # narrow floats are reduced by lanewise ops
            case.attempt(ops.reduce, x, by=by)
    mask = b(ops.lt, x, y)
    case.attempt(ops.count, mask, to=I64)
    for by in ops.or_, ops.and_, ops.xor:
        case.attempt(ops.reduce, mask, by=by)
    if t.is_int:
        for lowest in 0, 1:
            zeros = b(ops.eq, case.value(t, (np.arange(n) % 100 + lowest)[::-1]), 0)
            case.attempt(ops.reduce, zeros, by=ops.or_)
    if not t.is_bool and n <= 16:
        case.attempt(ops.accumulate, case.value(t, [1]), x, by=ops.add)
    for to in U8, U16, F32, I64:
        if not t.is_bool and n * t.bits > to.bits:
            case.attempt(ops.reinterpret, x, to=to)


def memory(case, t):
    """Each array ends at the access's last element, so a guard page shows any overrun."""
    n, b, rng, x = case.lanes, case.b, case.rng, case.value(t)
    masks = [(), *((case.value(BOOL, rng.random(n) < share),) for share in (0.5, 1))]
    for stride, mask in itertools.product((1, -1, 2, -3, 4, 7, 0), masks):
        if mask is masks[2] and stride != 1:
            continue
        span, label = (n - 1) * abs(stride) + 1, f"{t} stride {stride} {len(mask)}"
        start = const(INT, (span - 1) * (stride < 0))
        source = case.array(edgy(rng, t, span))
        case.keep(b(ops.load, source, start, *mask, lanes=n, stride=stride), f"load {label}")
        target = case.array(edgy(rng, t, span), f"store {label}")
        b.emit(ops.store, target, start, x, *mask, stride=stride)
    for kind, mask in itertools.product((U8, case.widest), masks[:2]):
        offsets = case.value(kind, rng.integers(0, min(200, kind.limits[1]), n))
        case.keep(b(ops.load, case.array(edgy(rng, t, 200)), offsets, *mask), f"gather {t}")
        b.emit(ops.store, case.array(edgy(rng, t, 200), f"scatter {t}"), offsets, x, *mask)
    for share in 0, 0.1, 0.6, 1:
        kept = rng.random(n) < share
        target = case.array(edgy(rng, t, kept.sum()), f"compress {t} {share}")
        b.emit(ops.compress_store, target, const(INT, 0), x, case.value(BOOL, kept))
    if n > 1:
        pair = b(ops.shuffle, x, case.value(t), pattern=tuple(range(2 * n)))
        for fields in 2, 3, 4:
            records = tuple(field * n + lane for lane in range(n) for field in range(fields))
            case.attempt(ops.shuffle, pair, pair, pattern=records)


def constant_masks(case, t):
    """As intrinsics have. LLVM folds them, and selects other instructions."""
    n, b, rng, x = case.lanes, case.b, case.rng, case.value(t)
    zero = const(INT, 0)
    for kept in (np.arange(n) < n // 2 + 1, np.arange(n) % 3 == 0, np.ones(n, bool)):
        mask = const(BOOL.vector(n), kept if n > 1 else True)
        span = np.flatnonzero(kept)[-1] + 1
        case.keep(b(ops.load, case.array(edgy(rng, t, span)), zero, mask, lanes=n), "masked load")
        b.emit(ops.store, case.array(edgy(rng, t, span), "masked store"), zero, x, mask)
        b.emit(ops.compress_store, case.array(edgy(rng, t, kept.sum()), "compress"), zero, x, mask)


def carried_masks(case, t):
    """Masks of one width that come round a loop as masks of another."""
    b, mask = case.b, BOOL.vector(case.lanes)
    small, other = case.value(I8), case.value(t)
    with b.region(INT, mask, small.type, mask) as body:
        _, live, count, previous = body.params
        count = b(ops.select, b(ops.or_, live, previous), b(ops.add, count, 1), count)
        body.results = (FALSE, b(ops.lt, b.convert(count, t), other), count, live)
    initial = [b(ops.lt, small, 3), small, const(mask, True)]
    for result in b.for_(const(INT, 5), initial, body):
        case.keep(result, "carried")


def build(group, types, lanes):
    case = Case(lanes)
    for t in types:
        group(case, t)
    return case
