"""One CPU: its features, and which ops it has instructions for."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from kdsl.backend.target import Capabilities, Vectors
from kdsl.backend.targets.cpu.processors import ALIASES, ARCHITECTURES, REQUIRED, implied
from kdsl.ir import bytewise, maths, ops
from kdsl.ir.errors import MachineError
from kdsl.ir.lazy import cached_property, load
from kdsl.ir.nodes import Op
from kdsl.ir.opkind import OpKind
from kdsl.ir.types import ELEMENTS, F16, FLOAT, INT, Type


@dataclass(frozen=True)
class Machine:
    triple: str
    cpu: str  # tunes the schedule; `features` alone decide which instructions may appear
    features: frozenset[str]

    @cached_property
    def family(self) -> str:
        return _family(self.triple)

    @cached_property
    def system(self) -> str:
        return _system(self.triple)

    def has(self, *features: str) -> bool:
        """Whether it has any of these."""
        return not self.features.isdisjoint(features)

    @cached_property
    def avx512(self) -> bool:
        return self.features >= {"avx512bw", "avx512dq", "avx512vl"}

    @cached_property
    def mask_registers(self) -> bool:
        return self.avx512 or self.has("v")

    @cached_property
    def vector_bits(self) -> int:
        if self.avx512 or self.has("zvl512b"):
            return 512
        return 256 if self.has("avx2", "zvl256b") else 128 * self.has("sse2", "neon", "v")

    @cached_property
    def gathers_quickly(self) -> bool:
        """On AMD's cores, a load for each lane beats the gather instruction."""
        return self.has("avx2") and not self.cpu.startswith("znver")

    @cached_property
    def poll_convention(self) -> str:
        """Keeps the rare call in a hot loop from costing it any register."""
        return "preserve_allcc" if self.family == "x86_64" else "ccc"

    @cached_property
    def counter(self) -> str:
        """The finest clock that a user's process may read."""
        return "@llvm.readsteadycounter" if self.family == "riscv64" else "@llvm.readcyclecounter"

    @cached_property
    def capabilities(self) -> Capabilities:
        return Capabilities(
            name="cpu",
            types=frozenset({*ELEMENTS, INT, FLOAT}),
            has=self._has_op,
            vectors=Vectors.REGISTERS if self.vector_bits else Vectors.NONE,
            vector_bits=self.vector_bits,
            vector_registers=16 if self.family == "x86_64" and not self.avx512 else 32,
            wide_vectors=bool(self.vector_bits),
            masks_stores=self.mask_registers,
            integer_bits=(8, 16, 32, 64),
            has_calls=True,
        )

    def _has_op(self, op: Op) -> bool:
        if op.kind in _MOVES:
            return True
        if op.kind is ops.convert:
            return self._has_conversion(op)
        if op.kind is bytewise.dot_bytes:
            return (
                op.lanes > 1 and op.result.type.bits == 32 and self._has_dot(*op[bytewise.SIGNED])
            )
        rule = _COMPUTES.get(op.kind)
        return bool(rule and _is_computable(op.args[0].type) and rule(self, op.args[0].type))

    def _has_dot(self, x_signed: bool, y_signed: bool) -> bool:
        if x_signed == y_signed:
            return self.has("dotprod")
        return self.has("i8mm", "avx512vnni" if self.avx512 else "avxvnni")

    def _has_conversion(self, op: Op) -> bool:
        source, to = op.args[0].type, op.result.type
        usual = "toward_zero" if source.is_float and to.is_int else "nearest_even"
        clamps = op[ops.SATURATE] and (to.is_float or source.is_int)
        if clamps or op[ops.ROUNDING] not in (None, usual):
            return False
        if {source.element.name, to.element.name} == {F16.name, "f32"}:
            return self.has("f16c", "neon", "zvfhmin" if to.lanes > 1 else "zfhmin")
        return _is_computable(source) and _is_computable(to)


def _is_computable(t: Type) -> bool:
    """Narrow floats are only stored."""
    return not t.is_float or t.bits >= 32


def _has_popcount(m: Machine, t: Type) -> bool:
    if t.lanes == 1:
        return m.has("popcnt", "neon", "zbb")
    return m.has("avx512bitalg" if t.bits <= 16 else "avx512vpopcntdq", "neon", "zvbb")


def _has_clz(m: Machine, t: Type) -> bool:
    if t.lanes == 1:
        return m.has("sse2", "neon", "zbb")
    return m.has("zvbb") or (t.bits >= 32 and m.has("avx512cd")) or (t.bits <= 32 and m.has("neon"))


# Ops that only move bits, whatever their type.
_MOVES = frozenset(
    {
        *(ops.select, ops.bitcast, ops.reinterpret, ops.lookup, ops.count),
        *(ops.splat, ops.extract, ops.shuffle, ops.permute),
        *(ops.load, ops.store, ops.compress_store, ops.alloc, ops.table),
        *(ops.extent, ops.stride, ops.overlaps, ops.distance),
        *(ops.index, ops.check, ops.bail, ops.printf, ops.cycles, ops.call),
    }
)
# Ops that compute, by their first operand's type. None may need libm or a compiler's helpers.
_COMPUTES: dict[OpKind, Callable[[Machine, Type], bool]] = {
    **dict.fromkeys(
        (
            *(ops.add, ops.sub, ops.mul, ops.div, ops.neg, ops.abs_, ops.min_, ops.max_),
            *(ops.and_, ops.or_, ops.xor, ops.not_, ops.shl, ops.shr, *ops.COMPARISONS),
            *(ops.quotient, ops.reduce, maths.sqrt, maths.copysign, maths.isnan),
        ),
        lambda m, t: True,
    ),
    **dict.fromkeys(
        (maths.floor, maths.ceil, maths.trunc, maths.rint),
        lambda m, t: m.has("sse4.1", "neon", "d"),
    ),
    ops.fma: lambda m, t: m.has("fma", "neon", "d"),
    **dict.fromkeys(
        (maths.scale, maths.exponent, maths.significand), lambda m, t: t.lanes > 1 and m.avx512
    ),
    ops.mulhi: lambda m, t: t.lanes == 1 or t.bits < 64 or m.has("v"),
    ops.popcount: _has_popcount,
    ops.clz: _has_clz,
    ops.ctz: lambda m, t: m.has("zvbb") if t.lanes > 1 else m.has("sse2", "neon", "zbb"),
    bytewise.lookup_bytes: lambda m, t: t.lanes > 1 and m.has("ssse3", "neon"),
    bytewise.multiply_halves: lambda m, t: t.lanes > 1 and t.bits == 32 and m.has("sse2"),
    bytewise.add_saturating: lambda m, t: True,
    bytewise.sub_saturating: lambda m, t: True,
    bytewise.sum_bytes: lambda m, t: t.lanes > 1 and m.has("ssse3"),
}


_SYSTEMS = {
    "linux": ("linux",),
    "darwin": ("darwin", "macos"),
    "freebsd": ("freebsd",),
    "none": ("none", "elf"),
}


def _family(triple: str) -> str:
    name = triple.partition("-")[0]
    name = ALIASES.get(name, name)
    if name not in ARCHITECTURES:
        raise ValueError(
            f"kdsl has no code generator for the triple {triple!r}; it must start with one of "
            f"{', '.join(ARCHITECTURES)}, as in 'aarch64-linux-gnu'"
        )
    return name


def _system(triple: str) -> str:
    for system, spellings in _SYSTEMS.items():
        if any(part.startswith(spellings) for part in triple.split("-")):
            return system
    raise ValueError(f"the triple {triple!r} must name one of the systems {', '.join(_SYSTEMS)}")


def unsupported_host() -> str | None:
    """This machine's name, if kdsl has no native code for it."""
    if sys.platform == "win32":
        return "Windows"
    triple = load("llvmlite.binding").get_process_triple()
    try:
        _family(triple), _system(triple)
    except ValueError:
        return "Windows" if "windows" in triple else triple
    return None


def _unreported_arm_features(path: str = "/proc/cpuinfo") -> dict[str, bool]:
    """Linux lists these, but LLVM does not pass them on."""
    try:
        with open(path) as file:
            words = next((line.split() for line in file if line.startswith("Features")), [])
    except OSError:
        return {}
    return {"dotprod": "asimddp" in words, "i8mm": "i8mm" in words}


@cache
def host() -> Machine:
    if name := unsupported_host():
        raise MachineError(
            f"kdsl has no native back end for {name}; the models work there, and so does the "
            'interpreter: give target="pe", "wormhole", "ascend", "tpc" or "reference"'
        )
    llvm = load("llvmlite.binding")
    triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
    architecture = ARCHITECTURES[_family(triple)]
    try:
        found = llvm.get_host_cpu_features()
    except RuntimeError:  # some systems do not say
        found = {}
    if found and _family(triple) == "aarch64":
        found = {**_unreported_arm_features(), **found}
    names = " ".join(name for name in architecture.features if found.get(name))
    listed = cpu if cpu in architecture.cpus and not names else "generic"
    return Machine(triple, cpu, implied(architecture, f"@{listed} {names}"))


@cache
def describe(triple: str | None, cpu: str | None, features: str) -> Machine:
    """What the target's parameters mean. Whatever they leave out is the host's."""
    if triple is None and cpu is None:
        base = host()
    else:
        triple, cpu = triple or host().triple, cpu or "generic"
        architecture = ARCHITECTURES[_family(triple)]
        if _system(triple) == "darwin" and _family(triple) == "riscv64":
            raise ValueError(f"there is no such machine as {triple!r}; try riscv64-linux-gnu")
        if cpu not in architecture.cpus:
            raise ValueError(
                f"{cpu!r} is not a known {_family(triple)} CPU; give its triple=, list its "
                f"features=, or choose from {', '.join(architecture.cpus)}"
            )
        tuning = architecture.generic if cpu == "generic" else cpu
        base = Machine(triple, tuning, implied(architecture, f"@{cpu}"))
    architecture, chosen = ARCHITECTURES[base.family], base.features
    for change in features.replace(",", " ").split():
        name = change.lstrip("+-")
        if name not in architecture.features:
            raise ValueError(
                f"{change!r} is not a known {base.family} feature; write +NAME or -NAME, "
                f"with one of {', '.join(architecture.features)}"
            )
        if not change.startswith("-"):
            chosen |= implied(architecture, name)
        elif name in REQUIRED:
            raise ValueError(f"the {base.family} calling convention needs the feature {name}")
        else:
            chosen = frozenset(kept for kept in chosen if name not in implied(architecture, kept))
    return base if chosen == base.features else Machine(base.triple, base.cpu, chosen)
