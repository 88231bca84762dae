# %% [markdown]
# # Counting trailing zeros
#
# x86 has no vector instruction that counts trailing zero bits, so `kdsl.ctz` is built from what
# each CPU does have. This tutorial shows the choice for several CPUs, whichever one you are on,
# and then times yours.
#
# Most forms start from one of two masks. `~x & (x - 1)` has ones exactly where `x` has its
# trailing zeros, and `x & -x` is the lowest set bit alone.

# %%
import re

import numpy as np

import kdsl

WIDTHS = (kdsl.u8, kdsl.u16, kdsl.u32, kdsl.u64)


@kdsl.elementwise
def trailing_zeros(x):
    return kdsl.ctz(x)


x = np.array([0b1011000, 1, 128, 0], np.uint8)
for value, below, count in zip(x, ~x & (x - 1), trailing_zeros(x), strict=True):
    print(f"x = {value:08b}   ~x & (x - 1) = {below:08b}   ctz = {count}")

# %% [markdown]
# ## One source, a form for each CPU
#
# | The CPU has | The form |
# |---|---|
# | a vector `ctz` (RISC-V Zvbb) | that instruction |
# | a vector population count (AVX-512 BITALG and VPOPCNTDQ, NEON) | `popcount(~x & (x - 1))` |
# | only a vector `clz` (AVX-512 CD, for 32 and 64 bits) | `width - clz(~x & (x - 1))` |
# | a byte shuffle, 8-bit lanes | the lesser of two table look-ups, one for each nibble |
# | a byte shuffle, 16-bit lanes | `x & -x` times a de Bruijn number, then one look-up |
# | 32-bit lanes | the exponent of `x & -x` as a float |
# | a byte shuffle, 64-bit lanes | the population count, summed from a nibble table |
#
# Each is a few lines of `kdsl/library/bits.py`. A listing needs no such hardware, so we can ask
# for them all, and keep the instructions that do the counting.

# %%
CPUS = [
    ("x86_64", "x86-64-v2", ""),
    ("x86_64", "haswell", ""),
    ("x86_64", "skylake-avx512", ""),
    ("x86_64", "znver5", ""),
    ("aarch64", "neoverse-n1", ""),
    ("riscv64", "generic-rv64", "+v,+zvbb"),
]
COUNTING = re.compile(
    r"^\s+(vpopcnt\w|vplzcnt\w|v?pshufb|v?pmullw|v?cvtdq2ps|v?psadbw|vctz\.v|(?:cnt|clz)(?=\s+v))",
    re.MULTILINE,
)

print(f"{'':16}" + "".join(f"{np.dtype(dtype).name:18}" for dtype in WIDTHS))
for family, cpu, features in CPUS:
    target = kdsl.target("cpu", triple=f"{family}-linux-gnu", cpu=cpu, features=features)
    row = f"{cpu:16}"
    for dtype in WIDTHS:
        listing = trailing_zeros.compile(np.ones(256, dtype), target=target).listing
        row += f"{' '.join(dict.fromkeys(COUNTING.findall(listing))):18}"
    print(row)

# %% [markdown]
# Here is the whole of one: the main loop for 32-bit lanes on a Zen 5. It is several registers wide.

# %%
zen5 = kdsl.target("cpu", triple="x86_64-linux-gnu", cpu="znver5")
listing = trailing_zeros.compile(np.ones(256, np.uint32), target=zen5).listing
print(
    max(
        re.split(r"(?m)^(?=\.LBB)|(?<=\n)(?=\s+j)", listing),
        key=lambda block: block.count("vpopcntd"),
    )
)

# %% [markdown]
# ## Throughput and latency on this machine
#
# Throughput is the time an element when the counts are independent, on an array that stays in the
# cache. Latency is the time a step when each count feeds the next, here through one `xor`.
#
# Left alone, kdsl hides that latency by running several registers of lanes at once. Storing each
# result 256 bits further along the same array stops it: a wider strip would read too early.

# %%
STEPS = 20_000


@kdsl.kernel
def chain(a, steps):
    lanes = 32 // a.itemsize
    for i in range(len(a) - lanes):
        x = a[i]
        for _ in range(steps):
            x = kdsl.ctz(x) ^ a[i]
        a[i + lanes] = x


rng = np.random.default_rng(0)
print(f"{'':8}{'ns an element':>14}{'ns a step':>12}{'lanes':>7}")
for dtype in WIDTHS:
    x = rng.integers(0, 256, 65536, np.uint8).view(dtype)
    out = np.empty_like(x)
    assert (trailing_zeros(x) == np.bitwise_count(~x & (x - 1))).all()
    throughput = 1e9 * kdsl.benchmark(trailing_zeros, x, out=out).best / len(x)
    two_strips = x[: 64 // x.itemsize].copy()
    latency = 1e9 * kdsl.benchmark(chain, two_strips, STEPS).best / STEPS
    lanes = chain.compile(two_strips, STEPS).loops[0].lanes
    print(f"{np.dtype(dtype).name:8}{throughput:14.3f}{latency:12.2f}{lanes:7}")
