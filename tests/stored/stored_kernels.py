"""The source of the listings and reports beside this file. Their line numbers are these."""

import numpy as np

import kdsl
from kdsl import sfpu, simd, tpc

WEIGHTS = np.array([0.5, -1.25, 3.0], np.float32)


@kdsl.kernel
def mixed(alpha, x, counts, at=-1):
    for i in range(len(x)):
        x[i] = x[i] * (1 - alpha) + WEIGHTS[2]
    for i in range(len(counts)):
        value, n = counts[i], kdsl.i32(0)
        while kdsl.bounded(value > 1, 6):
            value >>= 1
            n += 1
        counts[i] = n
    assert at != 7, "not the seventh"
    kdsl.printf("x=%.2f\n", x[at])
    return counts[at], x[1:], None


@kdsl.elementwise
def ramp(x, top=2.0):
    return x * x if x < top else x + top


@kdsl.elementwise
def wormhole(x):
    return sfpu.mad(sfpu.addexp(x, 1), x, 1.0)


@kdsl.kernel
def ascend(x):
    out = np.zeros_like(x)
    mask = simd.update_mask(len(x))
    v = simd.vld(x[0])
    simd.vsts(out[0], simd.vadds(simd.vmul(simd.vadd(v, v), v), 1.0), mask)
    return out


@kdsl.kernel
def gaudi(x):
    out, at = np.zeros_like(x), tpc.int5(0)
    v = tpc.v_f32_ld_tnsr_b(at, x)
    tpc.v_f32_st_tnsr(at, out, tpc.v_f32_mac_b(tpc.v_f32_add_b(v, v), v, 1.0))
    return out
