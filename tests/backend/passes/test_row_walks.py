"""Where each lane walks along its own row, pieces of the rows are loaded whole and transposed."""

import numpy as np
import pytest
from oracle import assert_same, copies

import kdsl
from kdsl.ir import ops

AVX2 = kdsl.target("cpu", triple="x86_64-unknown-linux-gnu", cpu="x86-64-v3")


def horner_by_rows(a, x, y):
    for i in range(len(y)):
        for k in range(1, a.shape[1]):
            y[i] = y[i] * x[k] + a[i, k] - a[i, k - 1]


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", ">f4"])
def test_the_bits_are_pythons_at_any_length_and_layout(rng, dtype):
    kernel = kdsl.kernel(horner_by_rows, fuse=False)
    for rows, columns in (37, 1), (37, 4), (16, 5), (23, 11), (3, 40):
        a, x, y = (rng.normal(0, 2, n).astype(dtype) for n in ((rows, columns + 2), columns, rows))
        for view in a[:, 2:].copy(), a[::-1, 1:-1]:
            got, want = copies([x, y]), copies([x, y])
            kernel(view, *got)
            with np.errstate(over="ignore"):
                horner_by_rows(view, *want)
            assert_same(got[1], want[1])


def test_a_piece_is_one_load_for_each_lane():
    a = np.ones((20, 20), "f4")
    program = kdsl.kernel(horner_by_rows).compile(a, a[0].copy(), a[0].copy(), target=AVX2)
    loads = [op for op in program._compiled.function.body.walk() if op.kind is ops.load]
    assert sum(op.lanes == 4 and op.args[1].type.lanes == 1 for op in loads) >= 16
    assert "vunpcklps" in program.listing


def test_three_fields_take_five_shuffles_and_keep_their_places(rng):
    def mixed(p, out):
        for i in range(len(out)):
            out[i] = p[3 * i] - p[3 * i + 1] * p[3 * i + 2]

    p, out = rng.normal(size=3 * 77).astype("f4"), np.zeros(77, "f4")
    kernel = kdsl.kernel(mixed, fuse=False)
    kernel(p, out)
    assert_same(out, p[::3] - p[1::3] * p[2::3])
    listing = kernel.compile(p, out, target=AVX2).listing
    assert 0 < listing.count("vshufps") <= 5 * listing.count("vmulps")
