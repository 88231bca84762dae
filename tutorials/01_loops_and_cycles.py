# %% [markdown]
# # Loops and cycles
#
# Twelve small loops run on a model of one Cerebras processing element (PE). Some become a single
# instruction, and others take up to a hundred cycles an element. The loops are those of Cerebras's
# lesson "How a PE runs a loop", so our counts can stand beside the ones it publishes.

# %%
import inspect
import timeit

import numpy as np

import kdsl


@kdsl.kernel
def lesson(a_h, b_h, a_s, b_s, scale_h, add_h, mul_h, axpy_h, fma_h, prod_h, split_h,
           add_s, mul_s, axpy_s, sel_h, if_h, div_s, t):  # fmt: skip
    """Arrays named _h are f16 (HP), and those named _s are f32 (SP)."""
    n, k = len(a_h), 0.3
    a_s[:] = a_h
    b_s[:] = b_h
    axpy_h[:] = b_h
    fma_h[:] = b_h
    split_h[:] = b_h
    axpy_s[:] = b_s
    t[0] = kdsl.cycles()
    t[1] = kdsl.cycles()
    for i in range(n):
        scale_h[i] = k * a_h[i]
    t[2] = kdsl.cycles()
    for i in range(n):
        add_h[i] = a_h[i] + b_h[i]
    t[3] = kdsl.cycles()
    for i in range(n):
        mul_h[i] = a_h[i] * b_h[i]
    t[4] = kdsl.cycles()
    for i in range(n):
        axpy_h[i] += k * a_h[i]
    t[5] = kdsl.cycles()
    for i in range(n):
        fma_h[i] += a_h[i] * b_h[i]
    t[6] = kdsl.cycles()
    for i in range(n):
        prod_h[i] = a_h[i] * b_h[i]
    for i in range(n):
        split_h[i] += prod_h[i]
    t[7] = kdsl.cycles()
    for i in range(n):
        add_s[i] = a_s[i] + b_s[i]
    t[8] = kdsl.cycles()
    for i in range(n):
        mul_s[i] = a_s[i] * b_s[i]
    t[9] = kdsl.cycles()
    for i in range(n):
        axpy_s[i] += k * a_s[i]
    t[10] = kdsl.cycles()
    for i in range(n):
        sel_h[i] = a_h[i] if a_h[i] < b_h[i] else b_h[i]
    t[11] = kdsl.cycles()
    for i in range(n):
        if a_h[i] < b_h[i]:
            if_h[i] = a_h[i]
        else:
            if_h[i] = b_h[i]
    t[12] = kdsl.cycles()
    for i in range(n):
        div_s[i] = a_s[i] / b_s[i]
    t[13] = kdsl.cycles()


def run_lesson(n):
    *names, _ = inspect.signature(lesson.py_func).parameters
    arrays = {name: np.zeros(n, kdsl.f16 if name.endswith("_h") else kdsl.f32) for name in names}
    arrays["a_h"][:], arrays["b_h"][:] = np.random.default_rng(n).uniform(1, 4, (2, n))
    arrays["t"] = np.zeros(14, kdsl.u16)
    return arrays, lesson.run(**arrays, target="pe")


# %% [markdown]
# ## The cycle table
#
# `kdsl.cycles()` reads the machine's counter, and each count below includes one reading.

# %%
PUBLISHED = {  # at N=64, and at N=62
    "two timer reads": (2, 2),
    "HP c = k*a": (12, 11),
    "HP c = a + b": (23, 20),
    "HP c = a * b": (22, 20),
    "HP c += k*a": (21, 20),
    "HP c += a*b": (518, 502),
    "HP p = a*b; c += p": (41, 39),
    "SP c = a + b": (34, 33),
    "SP c = a * b": (132, 67),
    "SP c += k*a": (135, 69),
    "HP a if a < b else b": (393, 257),
    "HP if/else": (1303, 1196),
    "SP c = a / b": (6092, 5902),
}
x, run = run_lesson(64)
ours = zip(np.diff(x["t"]), np.diff(run_lesson(62)[0]["t"]), strict=True)
print(f"{'':22}{'N=64':>7}{'lesson':>8}{'N=62':>9}{'lesson':>8}")
for (loop, published), cycles in zip(PUBLISHED.items(), ours, strict=True):
    print(f"{loop:22}{cycles[0]:7}{published[0]:8}{cycles[1]:9}{published[1]:8}")

# %% [markdown]
# The SP multiply takes twice as long at N=64 as at N=62. Memory has four banks, and arrays of 64
# singles start in the same one, so `a_s[i]` and `b_s[i]` queue for it. The last two rows are
# kdsl's own code, since the lesson does not show its compiler's; only their order carries over.
#
# ## The listing
#
# An operand such as `[T01]` is a descriptor: an array's base, length and stride. One instruction
# covers the whole of it. A multiply-add takes one factor from a register, so with three arrays it
# becomes a loop over elements.

# %%
listing = run.listing.splitlines()
print("\nOne instruction adds two arrays:")
print(next(row for row in listing if row.startswith("vector add_h")))
print(next(row for row in listing if "faddh" in row))
print("\nA multiply-add of three arrays runs an element at a time:")
start = next(i for i, row in enumerate(listing) if "setjt" in row)
print("\n".join(listing[start : start + 9]))

# %% [markdown]
# ## Rounding
#
# A product that is added in the same statement rounds once; across two statements, it rounds
# twice. Float64 holds each of these sums exactly, so every `astype` below is one rounding.

# %%
a, b = x["a_h"].astype(float), x["b_h"].astype(float)
expected = {
    "scale_h": float(kdsl.f16(0.3)) * a,
    "add_h": a + b,
    "mul_h": a * b,
    "axpy_h": b + float(kdsl.f16(0.3)) * a,
    "fma_h": b + a * b,
    "split_h": b + (a * b).astype(kdsl.f16),
    "add_s": a + b,
    "mul_s": a * b,
    "axpy_s": b + float(kdsl.f32(0.3)) * a,
    "sel_h": np.minimum(a, b),
    "if_h": np.minimum(a, b),
    "div_s": a / b,
}
print()
for name, values in expected.items():
    steps = kdsl.ulp(x[name], values.astype(x[name].dtype))
    assert steps.max() <= (name == "div_s")
    print(f"{name:8} {np.sum(steps == 0)} of 64 exact")
print(f"fma_h and split_h differ in {np.sum(x['fma_h'] != x['split_h'])} of 64")

# %% [markdown]
# ## Divide, or multiply by a reciprocal?
#
# The PE has no division instruction. Printing a run shows cycles beside each line, then how far
# the results are from real arithmetic, then advice, whose saving was measured by running it.
# The division routine is itself a reciprocal and a product, so expect little change in the bits.


# %%
@kdsl.kernel
def thirds(a, q1, q2):
    r = kdsl.f32(1 / 3)
    for i in range(len(a)):
        q1[i] = a[i] / 3
    for i in range(len(a)):
        q2[i] = a[i] * r


q1, q2 = np.zeros((2, 64), kdsl.f32)
print(f"\n{thirds.run(x['a_s'], q1, q2, target='pe')}")
print(f"\nq1 and q2 differ in {np.sum(q1 != q2)} of 64")

# %% [markdown]
# ## The same source on this CPU
#
# Called without a target, a kernel runs as native vector code, in one pass and with no temporary.


# %%
@kdsl.kernel
def axpy(k, a, c):
    for i in range(len(a)):
        c[i] += k * a[i]


def with_numpy(k, a, c):
    c += k * a


a, c = np.ones((2, 100_000), kdsl.f32)
print(f"\naxpy on {len(a):,} singles, the best of 100 calls:")
for name, function in (("kdsl", axpy), ("NumPy", with_numpy)):
    seconds = min(timeit.repeat(lambda f=function: f(0.3, a, c), number=1, repeat=100))
    print(f"{name:6}{seconds * 1e6:7.1f} microseconds")
