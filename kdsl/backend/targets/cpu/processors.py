"""Which instruction sets each named CPU has.

LLVM knows this too, but cannot be asked, and aborts on a name that it does not know. So code for a
named CPU is built from the features listed here, and the name only tunes the schedule.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    generic: str  # LLVM's name for the least CPU
    features: dict[str, str]  # each feature, and those it implies
    cpus: dict[str, str]  # each CPU's features; "@name" stands for another CPU's
    comment: str  # starts a comment in assembly
    abi: str = ""


X86_64 = Architecture(
    generic="x86-64",
    comment="#",
    features={
        **dict.fromkeys(["sse2", "popcnt", "lzcnt", "bmi", "bmi2", "movbe", "cx16", "gfni"], ""),
        "sse3": "sse2",
        "ssse3": "sse3",
        "sse4.1": "ssse3",
        "sse4.2": "sse4.1",
        "avx": "sse4.2",
        "f16c": "avx",
        "fma": "avx",
        "avx2": "avx",
        "avxvnni": "avx2",
        "avx512f": "avx2 fma f16c",
        "avx512bw": "avx512f",
        "avx512cd": "avx512f",
        "avx512dq": "avx512f",
        "avx512vl": "avx512f",
        "avx512ifma": "avx512f",
        "avx512vnni": "avx512f",
        "avx512vpopcntdq": "avx512f",
        "avx512bf16": "avx512bw",
        "avx512bitalg": "avx512bw",
        "avx512fp16": "avx512bw",
        "avx512vbmi": "avx512bw",
        "avx512vbmi2": "avx512bw",
    },
    cpus={
        "generic": "sse2",
        "x86-64": "sse2",
        "x86-64-v2": "sse4.2 popcnt cx16",
        "x86-64-v3": "@x86-64-v2 avx2 fma f16c bmi bmi2 lzcnt movbe",
        "x86-64-v4": "@x86-64-v3 avx512bw avx512cd avx512dq avx512vl",
        "core2": "ssse3 cx16",
        "penryn": "sse4.1 cx16",
        **dict.fromkeys(["nehalem", "westmere", "silvermont", "goldmont"], "@x86-64-v2"),
        "sandybridge": "@x86-64-v2 avx",
        "ivybridge": "@sandybridge f16c",
        **dict.fromkeys(["haswell", "broadwell", "skylake"], "@x86-64-v3"),
        **dict.fromkeys(
            ["alderlake", "raptorlake", "meteorlake", "arrowlake", "lunarlake", "sierraforest"],
            "@x86-64-v3 avxvnni gfni",
        ),
        "skylake-avx512": "@x86-64-v4",
        "cascadelake": "@x86-64-v4 avx512vnni",
        "cooperlake": "@cascadelake avx512bf16",
        "icelake-client": "@cascadelake gfni avx512bitalg avx512ifma avx512vbmi avx512vbmi2"
        " avx512vpopcntdq",
        **dict.fromkeys(["icelake-server", "tigerlake", "rocketlake"], "@icelake-client"),
        **dict.fromkeys(
            ["sapphirerapids", "emeraldrapids", "graniterapids"],
            "@icelake-client avx512bf16 avx512fp16 avxvnni",
        ),
        **dict.fromkeys(["znver1", "znver2", "znver3"], "@x86-64-v3"),
        "znver4": "@icelake-client avx512bf16",
        "znver5": "@znver4 avxvnni",
    },
)

AARCH64 = Architecture(
    generic="generic",
    comment="//",
    features={
        **dict.fromkeys(["neon", "lse", "cssc"], ""),
        **dict.fromkeys(["fullfp16", "dotprod", "bf16", "i8mm"], "neon"),
        "sve": "fullfp16",
        "sve2": "sve",
    },
    cpus={
        **dict.fromkeys(["generic", "cortex-a53", "cortex-a57", "cortex-a72"], "neon"),
        **dict.fromkeys(
            ["cortex-a55", "cortex-a76", "cortex-a78", "cortex-x1", "neoverse-n1", "apple-m1"],
            "lse fullfp16 dotprod",
        ),
        **dict.fromkeys(["apple-m2", "apple-m3", "apple-m4", "ampere1"], "@apple-m1 bf16 i8mm"),
        "a64fx": "lse sve",
        "neoverse-v1": "@neoverse-n1 bf16 i8mm sve",
        **dict.fromkeys(["neoverse-n2", "neoverse-v2", "grace"], "@neoverse-v1 sve2"),
    },
)

RISCV64 = Architecture(
    generic="generic-rv64",
    comment="#",
    abi="lp64d",
    features={
        **dict.fromkeys(["m", "a", "f", "c", "zba", "zbb", "zbs", "zicond"], ""),
        **dict.fromkeys(["d", "zfa", "zfhmin"], "f"),
        "zfh": "zfhmin",
        "v": "d",
        **dict.fromkeys(["zvbb", "zvfhmin", "zvl128b"], "v"),
        "zvfh": "zvfhmin zfhmin",
        "zvl256b": "zvl128b",
        "zvl512b": "zvl256b",
    },
    cpus={
        **dict.fromkeys(["generic", "generic-rv64", "sifive-u74"], "m a d c"),
        "sifive-x280": "@generic zba zbb zfh zvfh zvl512b",
        "sifive-p670": "@generic zba zbb zbs zfhmin zvbb",
        "spacemit-x60": "@generic zba zbb zbs zicond zfh zvfh zvl256b",
    },
)

ARCHITECTURES = {"x86_64": X86_64, "aarch64": AARCH64, "riscv64": RISCV64}
ALIASES = {"amd64": "x86_64", "arm64": "aarch64"}

# The calling convention needs these, so they cannot be turned off.
REQUIRED = frozenset({"sse2", "neon", "m", "f", "d"})


def implied(architecture: Architecture, names: str) -> frozenset[str]:
    """The features that a space-separated list names or implies."""
    found: set[str] = set()
    for name in names.split():
        if name.startswith("@"):
            found |= implied(architecture, architecture.cpus[name[1:]])
        else:
            found |= {name} | implied(architecture, architecture.features[name])
    return frozenset(found)
