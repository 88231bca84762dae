# %% [markdown]
# # A greatest common divisor in eight cycles a trip
#
# The vector unit of Tenstorrent's Wormhole has 32 lanes, no branches, no divide and no
# count of trailing zeros. Jason Davies showed how to write a gcd for it in assembly
# (https://www.jasondavies.com/2026/tenstorrent-gcd/): 255 cycles for 32 pairs, or 258 with the
# loads and the store. This tutorial takes the same path in Python.

# %%
import timeit

import numpy as np

import kdsl
from kdsl import bounded, clz, ctz

rng = np.random.default_rng(0)
a, b = rng.integers(1 - 2**31, 2**31, (2, 2048), dtype=np.int32)


def measure(kernel):
    """Cycles for each further row of 32 pairs, so that the set-up does not count."""
    short, long = (kernel.run(a[:n], b[:n], target="wormhole") for n in (1024, 2048))
    assert (long.value == np.gcd(a, b)).all()
    print(f"{kernel.py_func.__name__}: {(long.cycles - short.cycles) / 32:.0f} cycles a row")


# %% [markdown]
# ## Euclid
#
# With no branches, every lane sits through as many trips as the slowest could need, and
# `bounded` says how many that is. Consecutive Fibonacci numbers take 45 at most. Each trip pays
# for a remainder, which the library builds out of the float multiplier.


# %%
@kdsl.elementwise
def euclid(a, b):
    a, b = abs(a), abs(b)
    while bounded(b != 0, 45):
        a, b = b, a % b
    return a


measure(euclid)

# %% [markdown]
# ## Stein
#
# The binary algorithm needs only shifts, comparisons and subtractions.


# %%
@kdsl.elementwise
def stein(a, b):
    a, b = abs(a), abs(b)
    k = ctz(a | b)
    if b == 0:
        a, b = b, a
    b >>= ctz(b)
    while bounded(a != 0, 31):
        a >>= ctz(a)
        if a < b:
            a, b = b, a
        a -= b
    return b << k


measure(stein)

# %% [markdown]
# That is far from eight cycles a trip. `abs(-2**31)` is negative, so the compiler must keep the
# sign through every shift and comparison. The advice finds the mask that rules this out, by
# compiling and running the kernel with it.

# %%
for advice in stein.run(a[:32], b[:32], target="wormhole").advice:
    print(f"line {advice.line}: {advice.text} (saves {advice.cycles_saved} cycles)")


# %%
@kdsl.elementwise
def masked(a, b):
    a, b = abs(a) & 0x7FFFFFFF, abs(b) & 0x7FFFFFFF
    k = ctz(a | b)
    if b == 0:
        a, b = b, a
    b >>= ctz(b)
    while bounded(a != 0, 31):
        a >>= ctz(a)
        if a < b:
            a, b = b, a
        a -= b
    return b << k


measure(masked)

# %% [markdown]
# ## The last cycles
#
# The loop is now as short as the article's. What is left is around it. Shifting by `ctz(a) - k`
# keeps the common factor of two in place, so neither `b` nor the result needs a shift. The
# subtraction is free, since the compiler folds `k` into a constant that the count needed anyway.


# %%
@kdsl.elementwise
def gcd(a, b):
    a = abs(a) & 0x7FFFFFFF
    b = abs(b) & 0x7FFFFFFF
    low = (a | b) ^ ((a | b) - 1)  # bits 0 to k
    k = 31 - clz(low)
    if b & low == 0:
        a, b = b, a
    while bounded(a != 0, 31):
        a >>= (ctz(a) - k) & 31
        if a < b:
            a, b = b, a
        a -= b
    return b


measure(gcd)

# %% [markdown]
# The seven instructions after `replay` are the loop; the swap takes two cycles. `a` is carried
# negated, and counting its zeros also turns off the lanes that have finished. The 31st trip cannot
# change `b`, so it is left to the `.aside` block, which only checks the bound and costs nothing.

# %%
print(gcd.compile(a, b, target="wormhole").listing)

# %% [markdown]
# ## One lane, trip by trip

# %%
x, y = np.int32(1071 * 4), np.int32(462 * 4)
k = ctz(x | y)
x, y = (x, y) if y >> k & 1 else (y, x)
while x != 0:
    print(f"a = {x:013b}   b = {y:013b}")
    x >>= ctz(x) - k
    x, y = max(x, y) - min(x, y), min(x, y)
print("gcd:", y)

# %% [markdown]
# ## The worst cases
#
# Random pairs finish early, and would not notice a bound that is too low. The pairs
# that take longest grow from (3, 5) by running a trip backwards.

# %%
worst = [(3, 5)]
for _ in range(28):
    grown = {(p, p + 2 * q) for x, y in worst for p, q in ((x, y), (y, x))}
    worst = sorted(pair for pair in grown if pair[1] < 2**31)[:64] or worst
hard_a, hard_b = np.array([*worst, (2**31 - 3, 3)], np.int32).T
assert (gcd.run(hard_a, hard_b, target="wormhole").value == np.gcd(hard_a, hard_b)).all()


@kdsl.elementwise
def hopeful(a, b):
    while bounded(a != 0, 29):
        a >>= ctz(a)
        a, b = max(a, b) - min(a, b), min(a, b)
    return b


try:
    hopeful.run(hard_a, hard_b, target="wormhole")
except kdsl.MachineError as error:
    print(error)

# %% [markdown]
# ## The same source on this CPU

# %%
a, b = rng.integers(1 - 2**31, 2**31, (2, 200_000), dtype=np.int32)
assert (gcd(a, b) == np.gcd(a, b)).all()
for name, function in (("kdsl", gcd), ("np.gcd", np.gcd)):
    seconds = min(timeit.repeat(lambda f=function: f(a, b), number=1, repeat=3))
    print(f"{name}: {seconds / len(a) * 1e9:.1f} ns a pair")
