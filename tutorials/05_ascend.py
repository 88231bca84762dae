# %% [markdown]
# # Ascend SIMD: softmax, and quantising to fp8
#
# The Ascend 950's vector core works on 256-byte registers under lane masks. This tutorial writes
# softmax with its intrinsics, checks it on this CPU, times it on the model, and compares it with a
# plain loop. Then it quantises the rows of a matrix to fp8.

# %%
import numpy as np

import kdsl
from kdsl import simd

LANES = 64  # of float32
rng = np.random.default_rng(0)
x = rng.normal(0, 3, 4000).astype(np.float32)
exact = np.exp(x.astype(np.float64) - x.max())
exact /= exact.sum()

# %% [markdown]
# ## Softmax by intrinsics
#
# Three passes: the maximum, the exponentials with their sum, and the division. `update_mask`
# enables the lanes that are left, so the last vector needs no code of its own. Lanes that are off
# become zero, which suits the sum; the maximum merges, to keep what those lanes held.


# %%
@kdsl.kernel
def softmax(x, out):
    peak = simd.vdup(-simd.infinity("float32"), "float32")
    for i in range(0, len(x), LANES):
        peak = simd.vmax(peak, simd.vld(x[i]), simd.update_mask(len(x) - i), "MODE_MERGING")
    peak = simd.vdupv(simd.vcmax(peak))

    total = simd.vdup(0, "float32")
    for i in range(0, len(x), LANES):
        mask = simd.update_mask(len(x) - i)
        weight = simd.vexpdif(simd.vld(x[i]), peak, mask)
        simd.vsts(out[i], weight, mask)
        total = simd.vadd(total, weight)
    scale = simd.vdiv(simd.vdup(1, "float32"), simd.vdupv(simd.vcadd(total)))

    simd.mem_bar("VST_VLD")  # without this, the report would name the two lines that race
    for i in range(0, len(x), LANES):
        simd.vsts(out[i], simd.vmul(simd.vld(out[i]), scale), simd.update_mask(len(x) - i))


native, modelled = np.empty_like(x), np.empty_like(x)
softmax(x, native)
by_hand = softmax.run(x, modelled, target="ascend")
assert np.array_equal(native, modelled)
np.testing.assert_allclose(native, exact, rtol=1e-5)
print(by_hand)

# %% [markdown]
# ## The same as a plain loop
#
# The compiler makes the masks, the reductions and the barrier. `reorder=True` lets it sum in
# lanes. By default `exp` is kdsl's own, a polynomial with the same error on every machine;
# `fast_math` uses the hardware's instruction, as the intrinsics did.


# %%
@kdsl.kernel(reorder=True)
def plain_softmax(x, out):
    peak = x[0]
    for value in x:
        peak = max(peak, value)
    total = 0.0
    for i in range(len(x)):
        weight = np.exp(x[i] - peak)
        out[i] = weight
        total += weight
    out *= 1 / total


print(f"intrinsics: {by_hand.cycles} cycles")
for fast_math in (False, True):
    run = plain_softmax.run(x, modelled, target=kdsl.target("ascend", fast_math=fast_math))
    np.testing.assert_allclose(modelled, exact, rtol=1e-5)
    print(f"plain, {fast_math=}: {run.cycles} cycles")

# %% [markdown]
# ## Quantising each row to fp8
#
# A row is scaled so that its largest magnitude becomes 448, the top of e4m3fn. `vcvt` leaves each
# byte at the bottom of its 32-bit lane, and a `PK4_B32` store packs those together. `ONEPT_B32`
# stores a single lane.


# %%
@kdsl.kernel
def quantise(matrix, codes, scales):
    rows, columns = matrix.shape
    for r in range(rows):
        peak = simd.vdup(1e-30, "float32")
        for c in range(0, columns, LANES):
            peak = simd.vmax(peak, simd.vabs(simd.vld(matrix[r, c])))
        scale = simd.vmuls(simd.vdupv(simd.vcmax(peak)), 1 / 448)
        simd.vsts(scales[r], scale, dist="ONEPT_B32")
        for c in range(0, columns, LANES):
            scaled = simd.vdiv(simd.vld(matrix[r, c]), scale, precision="ftz_true")
            simd.vsts(codes[r, c], simd.vcvt(scaled, "float8_e4m3"), dist="PK4_B32")


matrix = (rng.normal(size=(16, 512)) * 10.0 ** rng.integers(-3, 4, (16, 1))).astype(np.float32)
codes, scales = np.empty(matrix.shape, kdsl.float8_e4m3fn), np.empty(16, np.float32)
run = quantise.run(matrix, codes, scales, target="ascend")
error = np.abs(codes.astype(np.float32) * scales[:, None] - matrix) / np.abs(matrix).max(1)[:, None]
assert error.max() <= 1 / 28  # half a step, at the top of the range
print(f"{run.cycles / 16:.0f} cycles a row; the worst error is {error.max():.1%} of a row's peak")
