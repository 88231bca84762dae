"""Lowers lanewise ops. Each function takes the writer, the operands' type, and the operands."""

from collections.abc import Callable

import numpy as np

from kdsl.backend.targets.cpu.lanes import VectorWriter, literal, shape_of
from kdsl.backend.targets.cpu.writer import BYTE, LlvmValue, Shape, number
from kdsl.ir import bytewise, maths, ops
from kdsl.ir.opkind import OpKind
from kdsl.ir.types import F16, Type

Lowering = Callable[..., LlvmValue]


def _by_type(t: Type, signed: str, unsigned: str, floating: str) -> str:
    return floating if t.is_float else signed if t.signed else unsigned


def _instruction(signed: str, unsigned: str = "", floating: str = "") -> Lowering:
    return lambda w, t, x, y, **_: w.binary(_by_type(t, signed, unsigned or signed, floating), x, y)


def _comparison(signed: str, unsigned: str, floating: str) -> Lowering:
    return lambda w, t, x, y, **_: w.compare(_by_type(t, signed, unsigned, floating), x, y)


def _intrinsic(name: str) -> Lowering:
    return lambda w, t, *operands, **_: w.intrinsic(name, *operands)


def _zero_count(name: str) -> Lowering:
    return lambda w, t, x, nonzero=False: (
        w.let(x.shape, f"freeze {w.intrinsic(name, x, 'i1 true')}")
        if nonzero
        else w.intrinsic(name, x, "i1 false")
    )


def _extreme(name: str, beats: str) -> Lowering:
    def lower(w: VectorWriter, t: Type, x: LlvmValue, y: LlvmValue, **_: object) -> LlvmValue:
        if t.is_float:
            return w.select(w.compare(beats, y, x), y, x)
        return w.intrinsic(("s" if t.signed else "u") + name, x, y)

    return lower


def _neg(w: VectorWriter, t: Type, x: LlvmValue, **_: object) -> LlvmValue:
    return w.let(x.shape, f"fneg {x}") if t.is_float else w.binary("sub", number(x.shape, 0), x)


def _abs(w: VectorWriter, t: Type, x: LlvmValue, **_: object) -> LlvmValue:
    if t.is_float:
        return w.intrinsic("fabs", x)
    return w.intrinsic("abs", x, "i1 false") if t.signed else x


def _shift(left: bool) -> Lowering:
    def lower(
        w: VectorWriter, t: Type, x: LlvmValue, count: LlvmValue, in_range: bool = False
    ) -> LlvmValue:
        opcode = "shl" if left else "ashr" if t.signed else "lshr"
        if in_range and count.name.startswith("%"):  # lanes that do not matter must not be poison
            return w.let(x.shape, f"freeze {w.binary(opcode, x, count)}")
        if opcode == "ashr":
            return w.binary(opcode, x, w.intrinsic("umin", count, number(x.shape, t.bits - 1)))
        return w.select(w.compare("ult", count, t.bits), w.binary(opcode, x, count), 0)

    return lower


def _mulhi(w: VectorWriter, t: Type, x: LlvmValue, y: LlvmValue) -> LlvmValue:
    product = w.binary("mul", *(w.resize(v, 2 * t.bits, t.signed) for v in (x, y)))
    return w.resize(w.binary("lshr", product, t.bits), t.bits)


def _convert(
    w: VectorWriter, t: Type, x: LlvmValue, to: Type, in_range: bool = False, **_: object
) -> LlvmValue:
    shape = shape_of(to.vector(t.lanes))
    if to.is_bool:
        return w.compare("une" if t.is_float else "ne", x, 0)
    if not t.is_float:
        if to.is_int:
            return w.resize(x, to.bits, t.signed)
        if t.bits < 32:
            return w.cast("sitofp", w.resize(x, 32, t.signed), shape)
        return w.cast("sitofp" if t.signed else "uitofp", x, shape)
    if to.is_int:
        return _float_to_integer(w, t, x, to, in_range)
    if t.element is F16:
        return w.cast("fpext", w.bitcast(x, Shape("half", t.lanes)), shape)
    if to is F16:
        return w.bitcast(w.cast("fptrunc", x, Shape("half", t.lanes)), shape)
    return w.cast("fpext" if to.bits > t.bits else "fptrunc", x, shape)


def _float_to_integer(
    w: VectorWriter, t: Type, x: LlvmValue, to: Type, in_range: bool
) -> LlvmValue:
    shape = x.shape.integer(to.bits)
    opcode = "fptosi" if to.signed or to.bits < 32 else "fptoui"
    if not in_range and (t.lanes == 1 or w.machine.family != "x86_64"):
        return w.invoke(shape, f"@llvm.fpto{'s' if to.signed else 'u'}i.sat", x)
    # On x86, LLVM would saturate a vector one lane at a time.
    low, high = to.limits

    def limit(value: int) -> LlvmValue:
        return literal(x.shape, t.dtype.type(value))

    def truncated(x: LlvmValue) -> LlvmValue:
        whole = w.cast(opcode, x, shape.integer(max(to.bits, 32)))
        return w.resize(w.let(whole.shape, f"freeze {whole}"), to.bits)

    if in_range:
        return truncated(x)
    ordered = w.select(w.compare("ord", x, x), x, 0) if low else x
    raised = w.select(w.compare("ogt", ordered, limit(low)), ordered, limit(low))
    if to.bits <= t.float_format.fraction_bits:
        return truncated(w.select(w.compare("olt", raised, limit(high)), raised, limit(high)))
    return w.blend(w.compare("oge", x, limit(high + 1)), number(shape, high), truncated(raised))


def _lookup(
    w: VectorWriter, t: Type, index: LlvmValue, table: tuple[float, ...], to: Type | None = None
) -> LlvmValue:
    result = (to or t).vector(t.lanes)
    entries = np.array(table, result.dtype)
    if result.is_bool:
        return w.compare("ne", w.lookup(index, entries, BYTE.vector(t.lanes)), 0)
    return w.lookup(index, entries, shape_of(result))


_WIDENING_ADDS = {
    128: ("ssse3.pmadd.ub.sw.128", "sse2.pmadd.wd", "sse2.psad.bw"),
    256: ("avx2.pmadd.ub.sw", "avx2.pmadd.wd", "avx2.psad.bw"),
    512: ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512", "avx512.psad.bw.512"),
}


def _multiply_halves(w: VectorWriter, t: Type, x: LlvmValue, y: LlvmValue) -> LlvmValue:
    bits = w.machine.vector_bits
    name, others = f"@llvm.x86.{_WIDENING_ADDS[bits][1]}", iter(w.split(y, bits // t.bits))

    def pairs(x: LlvmValue) -> LlvmValue:
        return w.invoke(x.shape, name, w.regroup(x, "i16"), w.regroup(next(others), "i16"))

    return w.by_register(x, pairs)


def _dot_bytes(
    w: VectorWriter, t: Type, *operands: LlvmValue, signed: tuple[bool, bool]
) -> LlvmValue:
    neon = "aarch64.neon." + ("sdot" if signed[0] else "usdot" if signed[1] else "udot")

    def one(total: LlvmValue, *factors: LlvmValue) -> LlvmValue:
        name = neon if w.machine.has("neon") else f"x86.avx512.vpdpbusd.{32 * total.shape.lanes}"
        return w.intrinsic(name, total, *(w.regroup(x, "i8") for x in factors))

    return w.by_least_register(one, *operands)


def _avx512(name: str, *immediates: str) -> Lowering:
    """LLVM has these only with a mask, and at 512 bits a rounding, of which 4 is the current."""

    def lower(w: VectorWriter, t: Type, *operands: LlvmValue) -> LlvmValue:
        def one(x: LlvmValue, *rest: LlvmValue) -> LlvmValue:
            bits, everywhere = x.shape.lanes * t.bits, f"i{max(x.shape.lanes, 8)} -1"
            whole = f"x86.avx512.mask.{name}.{'ps' if t.bits == 32 else 'pd'}.{bits}"
            rounding = ["i32 4"] * (bits == 512)
            return w.intrinsic(whole, x, *rest, *immediates, x, everywhere, *rounding)

        return w.by_least_register(one, *operands)

    return lower


def _saturating(name: str) -> Lowering:
    return lambda w, t, x, y: w.intrinsic(f"{'s' if t.signed else 'u'}{name}.sat", x, y)


def _sum_bytes(w: VectorWriter, t: Type, x: LlvmValue) -> LlvmValue:
    bits = w.machine.vector_bits
    octets, pairs, words, longs = (Shape(f"i{n}", bits // n) for n in (8, 16, 32, 64))
    add_octets, add_pairs, add_eights = _WIDENING_ADDS[bits]

    def total(x: LlvmValue) -> LlvmValue:
        x = w.bitcast(x, octets)
        if t.bits == 64:
            return w.invoke(longs, f"@llvm.x86.{add_eights}", x, number(octets, 0))
        x = w.invoke(pairs, f"@llvm.x86.{add_octets}", x, number(octets, 1))
        if t.bits == 16:
            return x
        return w.invoke(words, f"@llvm.x86.{add_pairs}", x, number(pairs, 1))

    return x if t.bits == 8 else w.by_register(x, total)


ARITHMETIC: dict[OpKind, Lowering] = {
    ops.add: _instruction("add", floating="fadd"),
    ops.sub: _instruction("sub", floating="fsub"),
    ops.mul: _instruction("mul", floating="fmul"),
    ops.div: _instruction("", floating="fdiv"),
    ops.quotient: _instruction("sdiv", "udiv"),
    ops.mulhi: _mulhi,
    ops.fma: _intrinsic("fma"),
    ops.neg: _neg,
    ops.abs_: _abs,
    ops.min_: _extreme("min", "olt"),
    ops.max_: _extreme("max", "ogt"),
    ops.and_: _instruction("and"),
    ops.or_: _instruction("or"),
    ops.xor: _instruction("xor"),
    ops.not_: lambda w, t, x: w.binary("xor", x, -1),
    ops.shl: _shift(left=True),
    ops.shr: _shift(left=False),
    ops.eq: _comparison("eq", "eq", "oeq"),
    ops.ne: _comparison("ne", "ne", "une"),
    ops.lt: _comparison("slt", "ult", "olt"),
    ops.le: _comparison("sle", "ule", "ole"),
    ops.popcount: _intrinsic("ctpop"),
    ops.ctz: _zero_count("cttz"),
    ops.clz: _zero_count("ctlz"),
    ops.convert: _convert,
    ops.bitcast: lambda w, t, x, to: w.bitcast(x, shape_of(to.vector(t.lanes))),
    ops.lookup: _lookup,
    maths.sqrt: _intrinsic("sqrt"),
    maths.floor: _intrinsic("floor"),
    maths.ceil: _intrinsic("ceil"),
    maths.trunc: _intrinsic("trunc"),
    maths.rint: _intrinsic("roundeven"),
    maths.scale: _avx512("scalef"),
    maths.exponent: _avx512("getexp"),
    maths.significand: _avx512("getmant", "i32 4"),  # from 1 up to 2, with the sign cleared
    maths.copysign: _intrinsic("copysign"),
    maths.isnan: lambda w, t, x: w.compare("uno", x, x),
    bytewise.lookup_bytes: lambda w, t, x, table: w.lookup_bytes(x, table),
    bytewise.sum_bytes: _sum_bytes,
    bytewise.multiply_halves: _multiply_halves,
    bytewise.dot_bytes: _dot_bytes,
    bytewise.add_saturating: _saturating("add"),
    bytewise.sub_saturating: _saturating("sub"),
}


def _not(w: VectorWriter, x: LlvmValue) -> LlvmValue:
    return w.binary("xor", x, -1)


def _choose(w: VectorWriter, condition: LlvmValue, x: LlvmValue, y: LlvmValue) -> LlvmValue:
    return w.binary("or", w.binary("and", condition, x), w.binary("and", _not(w, condition), y))


# The same for bools, whether they are bits or whole lanes.
LOGIC: dict[OpKind, Callable[..., LlvmValue]] = {
    **dict.fromkeys((ops.and_, ops.min_), lambda w, x, y: w.binary("and", x, y)),
    **dict.fromkeys((ops.or_, ops.max_), lambda w, x, y: w.binary("or", x, y)),
    **dict.fromkeys((ops.xor, ops.ne), lambda w, x, y: w.binary("xor", x, y)),
    ops.not_: _not,
    ops.eq: lambda w, x, y: _not(w, w.binary("xor", x, y)),
    ops.lt: lambda w, x, y: w.binary("and", _not(w, x), y),
    ops.le: lambda w, x, y: w.binary("or", _not(w, x), y),
    ops.select: _choose,
}
