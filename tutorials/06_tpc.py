# %% [markdown]
# # Gaudi TPC: predication, latency and printf
#
# A TPC issues one word a cycle, with a load, a scalar, a vector and a store slot, and never waits
# for a result: the schedule has to. The model's timings are assumptions, not measurements, so read
# its cycles as a comparison between schedules.

# %%
import numpy as np

import kdsl
from kdsl import tpc

rng = np.random.default_rng(0)
x = rng.normal(size=4000).astype(np.float32)
out = np.empty_like(x)

# %% [markdown]
# ## Predication
#
# There are no branches on lanes. A `_vb` intrinsic gives its result where the predicate holds and
# its `income` elsewhere, and `polarity` turns that round. The last vector runs off the end of the
# tensor, where loads are padded and stores dropped.


# %%
@kdsl.kernel
def bend(source, result):
    at = tpc.int5(0, 0, 0, 0, 0)
    for block in range(tpc.get_index_space_size()[0]):
        at[0] = 64 * block
        x = tpc.v_f32_ld_tnsr_b(at, source)
        negative = tpc.v_f32_cmp_less_b(x, 0.0)
        y = tpc.v_f32_mul_vb(x, 0.125, 0, x, negative)
        y = tpc.v_f32_mul_vb(x, x, 0, y, negative, polarity=True)
        tpc.v_f32_st_tnsr(at, result, y)


bend(x, out)
assert np.array_equal(out, np.where(x < 0, x / 8, x * x))
print(bend.run(x, out, target=kdsl.target("tpc", unroll=1)).listing)

# %% [markdown]
# ## Unrolling against latency
#
# A result lands four words after its instruction. Horner's rule is one chain of multiply-adds, so
# alone it fills a quarter of the vector slots. Trips scheduled side by side fill the rest.

# %%
COEFFICIENTS = tuple(rng.uniform(-1, 1, 13).tolist())


@kdsl.elementwise
def polynomial(x):
    y = COEFFICIENTS[0]
    for c in COEFFICIENTS[1:]:
        y = y * x + c
    return y


points = rng.uniform(-1, 1, 64 * 64).astype(np.float32)
for unroll in (1, 2, 4, 8):
    run = polynomial.run(points, target=kdsl.target("tpc", unroll=unroll))
    print(f"{unroll=}: {run.cycles / 64:.1f} cycles a vector, for 12 multiply-adds")

# %% [markdown]
# The model runs the listing as the hardware would. Shorten the waits and it is quicker, and wrong.

# %%
careful = polynomial.run(points, target=kdsl.target("tpc", unroll=1))
hasty = kdsl.assemble(careful.listing.replace("nop 3", "nop 2")).run(points)
assert hasty.cycles < careful.cycles and not np.array_equal(hasty.value, careful.value)
print(f"{careful.cycles} cycles become {hasty.cycles}, with wrong answers")

# %% [markdown]
# ## printf
#
# The compiled code writes records to a hidden tensor, which the host decodes afterwards. Each word
# is a store to global memory, so printing costs cycles here, and on no other model.


# %%
@kdsl.kernel
def peek(source, lane):
    vector = tpc.v_f32_ld_tnsr_b(tpc.int5(0, 0, 0, 0, 0), source)
    kdsl.printf("lane %d", lane)
    kdsl.printf(" holds %.3f\n", vector[lane])


run = peek.run(x, 17, target="tpc")
assert run.printed == f"lane 17 holds {x[17]:.3f}\n"
print(run.printed, *(f"{word:08x}" for word in run.hidden_tensors["printf"][:11]))
