"""The TileLang export: run back through `kdsl.simd`, and, if it is installed, through TileLang."""

import runpy
import types
from pathlib import Path

import numpy as np
import pytest
from layer_kernels import LAYERS, arguments

import kdsl
from kdsl import f32, simd

FAST = kdsl.target("ascend", fast_math=True)
CASES = [
    ("rotate", 40, 1024),
    ("softmax", 3, 100),
    ("layer_norm", 1, 32_768),
    ("rotate", 2, 200),
    ("quantise", 2, 256),
]


def copy(source, to):
    to[: len(source)] = source[: len(to)]


def tilelang_in_kdsl():
    """`T`, as far as an export uses it."""
    own = {"simd": simd, "copy": copy, "Kernel": simd.SimdVF, "prim_func": kdsl.kernel}
    own |= {"Tensor": lambda *_: np.ndarray, "alloc_global": simd.alloc_shared}
    own |= {"alloc_var": lambda dtype: simd.cast(0, dtype)}
    module = types.ModuleType("T")
    module.__getattr__ = lambda name: own.get(name) or getattr(simd, name)
    return module


def run_back(kernel, args, target, path: Path, on="cpu"):
    kernel.compile(*args, target=target).export(path)
    path.write_text(path.read_text().replace("import tilelang.ascend.language as T", ""))
    scope = runpy.run_path(str(path), {"T": tilelang_in_kdsl()})
    scope[kernel.__name__].run(*args, target=on)


@pytest.mark.parametrize("name, rows, columns", CASES)
def test_the_export_gives_the_models_bits(name, rows, columns, tmp_path):
    got, want = (arguments(name, rows, columns) for _ in range(2))
    LAYERS[name].run(*want, target=FAST)
    run_back(LAYERS[name], got, FAST, tmp_path / "layer.py")
    assert [x.tobytes() for x in got] == [x.tobytes() for x in want]


@kdsl.kernel
def by_hand(x, y, scale):
    total = simd.alloc_var("float32")
    for row in range(len(x)):
        even, odd = simd.vld2(x[row, 0], "DINTLV_B32")
        simd.vmula(total, even, simd.vmuls(odd, scale), simd.pset(32, "PAT_VL8"))
    simd.vsts(y[0], simd.vcadd(total), dist="ONEPT_B32")


def test_intrinsics_and_a_python_scalar_are_exported(tmp_path):
    x, got, want = np.arange(512, dtype=f32).reshape(4, 128), np.zeros(1, f32), np.zeros(1, f32)
    by_hand(x, want, 0.3)
    run_back(by_hand, (x, got, 0.3), "ascend", tmp_path / "by_hand.py")
    assert got == want != 0


def triangle(x, y):
    for r in range(len(x)):
        y[r, 0] = x[r, : 9 * r + 1].sum()


def bias_corrected(x, y):
    y[:] = x / (1 - f32(0.9) ** f32(x[0, 0]))


def first_best(x, y):
    y[:, 0] = x.argmax(axis=1)


def half_roots(x, y):
    small = (x * f32(1e-5)).astype(np.float16)
    y[:] = np.sqrt(abs(small)) / np.float16(300)


def squares_of_one_past_a_block(x, y):
    flat = x.reshape(-1)[:1025]
    y[0, 0] = flat @ flat


def halves_that_trade_places(x, y):
    for c in range(32):
        y[0, c], y[0, c + 32] = x[0, c + 32], x[0, c]


@pytest.mark.parametrize(
    "function",
    [
        *(triangle, bias_corrected, first_best, half_roots),
        *(squares_of_one_past_a_block, halves_that_trade_places),
    ],
)
def test_scalar_work_is_exported_in_lanes(function, tmp_path):
    kernel, (x, got), (_, want) = kdsl.kernel(function), *(arguments("", 4, 264) for _ in range(2))
    x[1, 5] = np.nan if function is first_best else 0
    kernel.run(x, want, target="ascend")
    run_back(kernel, (x, got), "ascend", tmp_path / "layer.py", on="reference")
    assert "PK_B64" not in (tmp_path / "layer.py").read_text()
    assert want.any() and got.tobytes() == want.tobytes()


def returns(x):
    return x[0]


def prints(x):
    kdsl.printf("%f", x[0])


def carries(x):
    for i in range(1, len(x)):
        x[i] += x[i - 1]


@pytest.mark.parametrize(
    "function, words",
    [(returns, "returns nothing"), (prints, "no printf"), (carries, "no scalar loops")],
)
def test_what_tilelang_lacks_is_refused(function, words, tmp_path):
    program = kdsl.kernel(function).compile(np.ones(64, f32), target="ascend")
    with pytest.raises(kdsl.CompileError, match=words):
        program.export(tmp_path / "refused.py")


def test_unaligned_bytes_are_refused_with_a_way_out(tmp_path):
    @kdsl.kernel
    def shifted(x, y):
        y[1:] = x[:-1]

    program = shifted.compile(*np.zeros((2, 1024), np.uint8), target="ascend")
    with pytest.raises(kdsl.CompileError, match="multiple of 32"):
        program.export(tmp_path / "refused.py")


@pytest.mark.parametrize("name, rows, columns", CASES)
def test_tilelang_lowers_the_export(name, rows, columns, tmp_path):
    tilelang = pytest.importorskip("tilelang")
    LAYERS[name].compile(*arguments(name, rows, columns), target=FAST).export(tmp_path / "layer.py")
    function = runpy.run_path(str(tmp_path / "layer.py"))[name]
    assert tilelang.lower(function, target="ascend").kernel_source


def test_a_flat_loop_is_exported_as_written_if_its_nest_cannot_be(tmp_path):
    @kdsl.kernel
    def plus_first(a, b):
        for i, j in np.ndindex(a.shape):
            b[i, j] = a[i, j] + a[i, 0]

    a, b = np.arange(100, dtype=np.uint8).reshape(20, 5), np.zeros((20, 5), np.uint8)
    run_back(plus_first, (a, b), "ascend", tmp_path / "flat.py", on="ascend")
    assert b.tolist() == (a + a[:, :1]).tolist()


def test_a_loop_that_exports_as_written_hides_no_later_error(tmp_path):
    @kdsl.kernel
    def plus_first(a, b):
        for i, j in np.ndindex(a.shape):
            b[i, j] = a[i, j] + a[i, 0]
        kdsl.printf("%d", b[0, 0])

    program = plus_first.compile(*(np.ones((20, 5), np.uint8) for _ in "ab"), target="ascend")
    with pytest.raises(kdsl.CompileError, match="no printf"):
        program.export(tmp_path / "flat.py")
