"""The TPC model's pipeline, scheduler, calling convention and printf, and `kdsl.tpc`'s errors."""

import runpy

import numpy as np
import pytest
from lanes_support import assert_same, bf16, f32, i8, i32

import kdsl
from kdsl import simd, tpc
from kdsl.backend.passes.index_space import pad_of
from kdsl.ir.types import type_of

everywhere = pytest.mark.parametrize("target", ["tpc", "cpu", "reference"])


def listed(*words, **parameters):
    a = np.zeros(64, i32)
    program = kdsl.assemble(
        "\n".join([".param a i32[64]", *words]), kdsl.target("tpc", **parameters)
    )
    return program.run(a), a


@pytest.mark.parametrize(("wait", "seen"), [(1, 0), (2, 0), (3, 7)])
def test_a_result_lands_four_words_later(wait, seen):
    run, a = listed("mov.i32 v0 = 7", f"nop {wait}", "st.i32 [a], v0")
    assert run.cycles == wait + 2 and (a == seen).all()


@pytest.mark.parametrize(("interval", "cycles", "seen"), [(4, 9, 0), (1, 3, 0)])
def test_global_memory_stalls_the_pipeline_too(interval, cycles, seen):
    store = "st.i32 [a], v0"
    run, a = listed(f"mov.i32 v0 = 7 | {store}", store, store, memory_interval=interval)
    assert run.cycles == cycles and (a == seen).all()
    assert sum(line.stalls["global memory"] for line in run.lines.values()) == cycles - 3


def test_slots_and_jumps():
    assert (
        listed("add.i32 v0 = 1, 2 | mov.i32 v1 = 1 | mov.i32 v2 = 1 | s.mov.i32 s0 = 1")[0].cycles
        == 1
    )
    assert listed("jump on", "on:", "sp1? jump on")[0].cycles == 4 + 1
    with pytest.raises(kdsl.CompileError, match="one word"):
        listed("add.i32 v0 = 1, 2 | sub.i32 v1 = 1, 2")


def test_the_schedule_hides_the_exposed_latency():
    rng = np.random.default_rng(0)
    coefficients = tuple(rng.uniform(-1, 1, 17).tolist())

    @kdsl.elementwise
    def polynomial(x):
        y = coefficients[0]
        for c in coefficients[1:]:
            y = y * x + c
        return y

    x = rng.uniform(-1, 1, 64 * 64).astype(f32)
    alone, run = (polynomial.run(x, target=kdsl.target("tpc", unroll=n)) for n in (1, None))
    assert_same(run.value, polynomial(x))
    assert 16 <= run.cycles / 64 <= 21 and alone.cycles / 64 >= 64
    assert kdsl.assemble(run.listing).run(x).cycles == run.cycles
    hasty = kdsl.assemble(alone.listing.replace("nop 3", "nop 2")).run(x)
    assert not np.array_equal(hasty.value, run.value)


@kdsl.kernel
def shifted(source, result):
    size = tpc.get_index_space_size()
    for row in range(size[1]):
        for block in range(size[0]):
            at = tpc.int5(256 * block, row)
            before = tpc.v_i8_ld_tnsr_b(at - tpc.int5(1), source)
            tpc.v_i8_st_tnsr(at, result, tpc.v_i8_add_b(before, 100, tpc.SW_SAT))


@everywhere
def test_the_default_index_space_and_padding(target):
    a, memory = np.random.default_rng(0).integers(-128, 128, (3, 600), i8), np.zeros((3, 1400), i8)
    shifted.run(a, memory[:, :1200:2], target=target)
    want = np.zeros_like(memory)
    want[:, :1200:2] = (np.pad(a[:, :-1], ((0, 0), (1, 0))).astype(int) + 100).clip(max=127)
    assert_same(memory, want)


@pytest.mark.parametrize("target", ["cpu", "reference"])
@pytest.mark.parametrize("pad, first", [(-5, 95), ({"source": -1e9}, -28), ({"result": 1}, 100)])
def test_the_host_pads_as_the_model_does(target, pad, first):
    a, out = np.zeros((2, 2, 300), i8)
    shifted.run(a, out, target=kdsl.target(target, pad=pad))
    assert out.tolist() == [[first] + [100] * 299] * 2


def shift_blocks(tensor, out, n):
    if n:
        shift_blocks(tensor, out, n - 1)
    tpc.v_f32_st_tnsr(tpc.int5(64 * n), out, tpc.v_f32_ld_tnsr_b(tpc.int5(-1), tensor))


@pytest.mark.parametrize("pad, first", [(-0.0, -0.0), ({"a": 7, "out": 1}, 7)])
def test_a_pad_follows_its_tensor_into_a_real_call(pad, first):
    kernel = kdsl.kernel(lambda a, out, n: shift_blocks(a, out, n))
    out = np.zeros(128, f32)
    kernel.run(np.ones(64, f32), out, 1, target=kdsl.target("reference", pad=pad))
    assert out[::64].tobytes() == np.full(2, first, f32).tobytes()


def test_a_read_has_one_pad():
    kernel = kdsl.kernel(lambda a, b, n: shift_blocks(a if n else b, b, 0))
    with pytest.raises(kdsl.CompileError, match="pads differ"):
        kernel.run(*np.ones((2, 64), f32), 1, target=kdsl.target("reference", pad={"a": 7}))
    with pytest.raises(ValueError, match="pad must be a number"):
        kdsl.target("cpu", pad=(1, 2))


@pytest.mark.parametrize("pad", [10**400, {"a": -(10**400)}], ids=["one", "named"])
def test_a_pad_that_no_type_holds_is_named(pad):
    with pytest.raises(ValueError, match="pad is too large"):
        kdsl.target("cpu", pad=pad)


@pytest.mark.parametrize("t", [np.int64, np.uint64])
def test_a_float_pad_saturates_in_64_bits(t):
    pads = [pad_of(x, "a", type_of(np.dtype(t))) for x in (np.inf, 1e30, -np.inf, np.nan)]
    assert pads == [np.iinfo(t).max, np.iinfo(t).max, np.iinfo(t).min, 0]


def test_a_recursion_sees_the_index_offset():
    def down(n):
        return int(tpc.get_index_space_offset()[0]) if n <= 0 else down(n - 1) + 1

    assert kdsl.kernel(lambda n: down(n), target=kdsl.target("cpu", index_offset=7))(3) == 10


@pytest.mark.parametrize("pad", [-5, {"source": -5}])
def test_the_target_names_another_index_space_and_pad(pad):
    a, out = np.zeros((2, 3, 600), i8)
    run = shifted.run(a, out, target=kdsl.target("tpc", index_space=(1, 2), pad=pad))
    want = np.zeros_like(out)
    want[:2, :256], want[:2, 0] = 100, 95
    assert_same(out, want)
    out[:] = 0
    kdsl.assemble(run.listing).run(a, out)
    assert_same(out, want)


@pytest.mark.parametrize(
    "bad", [{"unroll": 3}, {"index_space": (1,) * 6}, {"pad": "x"}, {"printf_words": 0}]
)
def test_bad_parameters(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        kdsl.target("tpc", **bad)


@everywhere
def test_an_address_outside_faults_when_it_is_used(target):
    kernel = kdsl.kernel(lambda a, i: tpc.s_f32_ld_g(tpc.gen_addr(tpc.int5(i, 0), a)))
    a = np.arange(6, dtype=f32).reshape(2, 3)
    assert kernel.run(a, 2, target=target).value == 2
    for i in (-1, 3):
        with pytest.raises(IndexError, match="outside"):
            kernel.run(a, i, target=target)


@kdsl.kernel
def peek(a, count):
    vector = tpc.v_f32_ld_tnsr_b(tpc.int5(), a)
    for lane in range(count):
        kdsl.printf("first value read is %f in tensor\n", vector[17 + lane])
    kdsl.printf("%d%%", -count)
    kdsl.printf(" %g", kdsl.bf16(a[3]))
    kdsl.printf("done")


@everywhere
def test_printf(target):
    run = peek.run(np.arange(64, dtype=f32) / 2, 2, target=target)
    lines = [f"first value read is {x:f} in tensor\n" for x in (8.5, 9)]
    assert run.printed == "".join(lines) + "-2% 1.5done"
    if target == "tpc":
        text = np.frombuffer(b"first value read is %f in tensor\n\0\0\0", "<u4").tolist()
        words = run.hidden_tensors["printf"].tolist()
        assert words[:12] == [0xCDCDCDCD, 0x41080000, *text, 0xCDCDCDCD]
        assert words[27] == np.array(1.5, bf16).view("u2")
        assert words[29:35] == [0xCDCDCDCD, 0, 0x656E6F64, 0, 0xFFFFFFFF, 0]


def test_what_printf_loses_is_reported():
    run = peek.run(np.ones(64, f32), 3, target=kdsl.target("tpc", printf_words=30))
    assert run.printed.count("\n") == 2 and len(run.hidden_tensors["printf"]) == 30
    assert "4 of 6 messages were lost" in " ".join(str(run).split())


def test_printf_is_free_on_ascend():
    def doubled(a, talk):
        for i in range(0, 192, 64):
            x = simd.vld(a[i]) * 2
            if talk:
                kdsl.printf("%.1f ", x[3] / 4 + a[200])
            simd.vsts(a[i], x)

    kernel = kdsl.kernel(doubled)
    quiet, loud = (kernel.run(np.ones(201, f32), talk, target="ascend") for talk in (None, "yes"))
    assert loud.printed == "1.5 " * 3 and loud.cycles == quiet.cycles


def written(tmp_path, text):
    (tmp_path / "many.py").write_text(text)
    return kdsl.kernel(runpy.run_path(tmp_path / "many.py")["many"])


@pytest.mark.parametrize(("count", "kind"), [(32, i32), (35, i32), (35, int)])
def test_scalars_past_32_come_through_a_hidden_tensor(tmp_path, count, kind):
    names = [f"s{i}" for i in range(count)]
    total = " + ".join(f"({name} << {i % 7})" for i, name in enumerate(names))
    kernel = written(tmp_path, f"def many(out, {', '.join(names)}):\n    out[0] = {total}\n")
    values, out = np.arange(-count, 0), np.zeros(1, i32)
    run = kernel.run(out, *map(kind, values), target="tpc")
    assert out[0] == (values << np.arange(count) % 7).sum()
    assert list(run.hidden_tensors.get("arguments", [])) == list(values[32:])


def test_the_limit_on_tensors_counts_hidden_ones(tmp_path):
    names, arrays = ", ".join(f"t{i}" for i in range(16)), np.ones((16, 1), i32)
    assert (
        written(tmp_path, f"def many({names}):\n    return t15[0]\n")
        .run(*arrays, target="tpc")
        .value
        == 1
    )
    (tmp_path := tmp_path / "talking").mkdir()
    talking = written(tmp_path, f"import kdsl\ndef many({names}):\n    kdsl.printf('hello')\n")
    with pytest.raises(kdsl.CompileError, match="16 tensors"):
        talking.run(*arrays, target="tpc")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda a, x: tpc.v_f32_add_b(x, x, tpc.SW_SAT), "no switch 0x1; it takes none"),
        (lambda a, x: tpc.v_f32_nearbyint_b(x, tpc.SW_NEG), "SW_RHNE, SW_RZ, SW_RU or SW_RD"),
        (lambda a, x: tpc.v_i32_add_b(x, x), "64 lanes of int32"),
        (lambda a, x: tpc.v_i8_ld_tnsr_b(tpc.int5(), a), "tensor of int8"),
        (lambda a, x: tpc.v_f32_ld_tnsr_b(a, tpc.int5()), "an array as its tensor"),
        (lambda a, x: tpc.v_f32_mul_vb(x, x, 0, x), "predicate"),
        (lambda a, x: tpc.v_f32_mul_vb(x, x, 0, x, tpc.from_bool64(x > 0)), "to_bool64"),
        (lambda a, x: tpc.v_f32_mul_b(x, x, 0, x, x > 0), "a scalar as its predicate"),
        (lambda a, x: tpc.v_f32_mov_dual_group_b(x, -1, 4, 0), "0, 1, 2 or 3"),
        (lambda a, x: tpc.v_exp_f32(x, x), "1 argument"),
        (lambda a, x: tpc.int5()[5], "0 to 4"),
    ],
)
def test_mistakes_name_the_legal_choices(body, words):
    kernel = kdsl.kernel(lambda a: body(a, tpc.v_f32_ld_tnsr_b(tpc.int5(), a)))
    with pytest.raises(kdsl.CompileError, match=words) as caught:
        kernel.compile(np.zeros(64, f32), target="reference")
    assert caught.value.filename == __file__
