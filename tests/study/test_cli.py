"""The command line, called in this process but for the one test of starting it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from oracle import assert_same

from kdsl.study.cli.main import main

SOURCE = """\
import kdsl
print("loading")

@kdsl.kernel
def multiply_add(a, b, c):
    for i in range(len(a)):
        c[i] += a[i] * b[i]  # </script><b id="planted">

@kdsl.elementwise
def third(x):
    return x * (1 / 3)

def broken(a):
    a[0] = open("file")

def echo(file, x, scale=1):
    return x * scale

def corner(a, b, wide):
    for i in range(30):
        for j in range(30):
            b[j, i] = a[j, i] + wide[i, j]
"""
HALVES = ["k s.py:multiply_add", *["f16[64]"] * 3]


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    (tmp_path / "k s.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delenv("KDSL_TRACEBACK", raising=False)

    def run(*words, code=0):
        try:
            status = main(words)
        except SystemExit as exit:
            status = exit.code
        out, err = capsys.readouterr()
        assert status == code, err
        return err if code else out

    return run


def test_help_needs_no_llvm():
    command = [sys.executable, "-X", "importtime", "-m", "kdsl", "--help"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert "compare" in done.stdout and "numpy" in done.stderr and "llvmlite" not in done.stderr


def test_run_as_text_and_json(cli):
    report = json.loads(cli("run", *HALVES, "--target", "pe", "--json"))
    assert report["version"] == 1
    assert report["cycles"] == sum(line["cycles"] for line in report["lines"].values()) > 0
    assert report["rounding"]["outputs"]["c"]["exact"] == 64
    assert report["advice"][0]["line"] == 7
    text = cli("run", *HALVES, "--target", "pe")
    assert str(report["cycles"]) in text and "c[i] += a[i] * b[i]" in text and "\x1b[" not in text


def test_colour_is_for_terminals_that_want_it(cli, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[" in cli("targets", "pe")
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b[" not in cli("targets", "pe")


def test_flags_set_options_and_parameters(cli):
    def report(*flags):
        return json.loads(cli("run", "--target", "pe", *HALVES, *flags, "--json"))

    assert report("--no-fuse")["rounding"]["fused"] == []
    for flags in ["--banks", "8"], ["--banks=8"], ["--set", "banks=8"]:
        assert report(*flags)["target"]["parameters"]["banks"] == 8


@pytest.mark.parametrize(
    "flags, want",
    [
        (["--fast-math"], True),
        (["--fast-math", "false"], False),
        (["--fast-math=True"], True),
        (["--no-fast-math"], False),
    ],
)
def test_a_bool_parameter_needs_no_value(cli, flags, want):
    rest = ["k s.py:third", "f32[4]", "--target", "ascend", "--json"]
    for words in [*flags, *rest], [*rest, *flags], [*rest[:2], *flags, *rest[2:]]:
        assert json.loads(cli("run", *words))["target"]["parameters"]["fast_math"] is want


def test_compare_gives_a_parameter_to_the_targets_that_have_it(cli):
    def cycles(*flags):
        rows = json.loads(cli("compare", "k s.py:third", "f16[64]", *flags, "--json"))["targets"]
        return {row["target"]: row["cycles"] for row in rows}

    plain, changed = cycles(), cycles("--no-vectors")
    assert changed["pe"] > plain["pe"] and changed["ascend"] == plain["ascend"]
    assert "bonks" in cli("compare", *HALVES, "--bonks", "8", code=2)
    assert "banks" in cli("compare", *HALVES, "--banks", "0", code=2)


def test_the_forms_of_an_argument(cli):
    def value(*words):
        return json.loads(cli("run", "k s.py:echo", "None", *words, "--json"))["value"]

    assert value("-1e3", "scale=-2") == 2000
    assert value("f16:0.1") == float(np.float16(0.1))
    assert value("-inf") == "-inf"
    data = value("i32[5,40]:-1..1")
    assert (data["shape"], set(np.ravel(data["data"]))) == ([5, 40], {-1, 0, 1})
    assert data == value("i32[5,40]:-1..1") != value("i32[5,40]:-1..1", "--seed", "1")


def test_npy_in_and_npz_out(cli):
    np.save("x.npy", x := np.linspace(0, 1, 50, dtype=np.float32))
    cli("run", "k s.py:third", "x.npy", "--save", "out.npz")
    assert_same(np.load("out.npz")["return"], x * (1 / 3))
    cli("run", "k s.py:echo", "bf16[2]:1.5", "3", "--save", "out.npz")
    assert {k: x.tolist() for k, x in np.load("out.npz").items()} == {
        "file": [1.5] * 2,
        "return": 3,
    }


def test_a_failed_save_leaves_the_old_file(cli, monkeypatch):
    def full_disk(*args, **options):
        raise OSError(28, "No space left on device")

    Path("out.npz").write_text("precious")
    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    assert "No space" in cli("run", "k s.py:third", "f32[4]", "--save", "out.npz", code=2)
    assert Path("out.npz").read_text() == "precious"
    assert sorted(os.listdir()) == ["k s.py", "out.npz"]


def test_show_then_run_the_listing_as_windows_saves_it(cli):
    listing = cli("show", *HALVES, "--target", "pe")
    cycles = json.loads(cli("run", *HALVES, "--target", "pe", "--json"))["cycles"]
    for encoding in "utf-8-sig", "utf-16":
        Path("k.s").write_bytes(listing.replace("\n", "\r\n").encode(encoding))
        assert json.loads(cli("run", "k.s", *HALVES[1:], "--json"))["cycles"] == cycles
    Path("k.s").write_text(listing.replace("fmach", "fmoch"))
    assert re.search(r"k\.s:\d+", cli("run", "k.s", *HALVES[1:], code=1))


@pytest.mark.parametrize("shape", [b"(8,(", b"[8,]", b"(9,)", b"(4,)", b"{[]}", b"(8\0)", b"'8,)"])
def test_a_damaged_npy_is_named(cli, shape):
    np.save("x.npy", np.ones(8, np.float32))
    Path("x.npy").write_bytes(Path("x.npy").read_bytes().replace(b"(8,)", shape))
    assert "x.npy: it is damaged" in cli("run", "k s.py:third", "x.npy", code=2)


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "report r.json: it is empty"),
        (b"\xef\xbb\xbf\r\n", "report r.json: it is empty"),
        (b'{"version": 1, "listing": "fm', "report r.json: it is damaged"),
        (b'sion": 1}', "report r.json: it is damaged"),
        (bytes(64), "report r.json: it is damaged"),
        (b"\x89\xfe", "report r.json: it is damaged"),
        pytest.param(b"[" * 100_000, "report r.json: it is damaged", id="deep"),
        (b'{"version": 1, "listing": "", "target": {"name": "p"}}', "r.json: it is damaged"),
        (b"[1]", "not the output of"),
    ],
)
def test_an_empty_or_damaged_report_is_called_that(cli, content, message):
    Path("r.json").write_bytes(content)
    assert message in cli("run", "r.json", *HALVES[1:], code=2)


def test_show_the_ir_and_the_passes(cli):
    assert re.search(r"f32x\d+ = fma", cli("show", HALVES[0], *["f32[64]"] * 3, "--ir"))
    passes = cli("show", *HALVES, "--target", "pe", "--passes")
    assert passes.startswith("== trace") and "fma" in passes and "\n+ " in passes


def test_the_passes_say_which_try_was_given_up(cli):
    shapes = "f32[30,30]", "f32[30,30]", "f32[30,2200]"
    passes = cli("show", "k s.py:corner", *shapes, "--target", "ascend", "--passes")
    given_up, kept = passes.split("== refused")
    assert "== interchange_loops\n" in given_up and "== interchange_loops: no change" in kept
    assert "== bind: no change" in kept


def test_compare_covers_every_target_and_explains_refusals(cli):
    table = cli("compare", "k s.py:third", "f32[256]")
    for name in ("cpu", "pe", "wormhole", "ascend", "tpc"):
        assert re.search(rf"(?m)^{name} +\d+ +[\d.]+ +0 ulp", table), name
    rows = json.loads(cli("compare", "k s.py:third", "f64[256]", "--json"))["targets"]
    assert re.search("f64|float64", next(row for row in rows if row["target"] == "pe")["refusal"])


def test_accuracy_and_targets(cli):
    command = ["accuracy", "kdsl.math:exp", "--reference", "numpy:exp", "--dtype", "bf16"]
    report = json.loads(cli(*command, "--json", "--html", "sweep.html"))
    assert (report["version"], report["count"], report["misrounded"]) == (1, 65536, 0)
    assert "<svg" in Path("sweep.html").read_text(encoding="utf-8")
    assert json.loads(cli(*command, "--domain", "-2", "-1", "--json"))["count"] == 129
    assert "wormhole" in cli("targets")
    assert re.search(r"(?s)--banks +4.*f16.*fmach.*fitted", table := cli("targets", "pe"))
    assert re.search(r"2 more to start +fitted", table)
    assert ".unpack" not in cli("targets", "wormhole")  # a directive is no instruction


@pytest.mark.parametrize(
    "words, code, message",
    [
        (["k s.py:broken", "f32[4]"], 1, ":14"),
        (["k s.py:multiply_add", "f32[4]", "f32[2]", "f32[4]"], 1, "IndexError"),
        (["k s.py:third", "f32[50000]", "--target", "pe"], 1, "48"),
        (["k s.py:multiply_ad", "f32[4]"], 2, "multiply_add"),
        (["k s.py"], 2, "FILE:NAME"),
        (["absent.py:f"], 2, "absent.py"),
        (["absent.s"], 2, "absent.s"),
        (["k s.py:third"], 2, "'x'"),
        (["k s.py:third", "f33[4]"], 2, "f33"),
        (["k s.py:third", "f32[4x]"], 2, "shape"),
        (["k s.py:third", "u8[4]:0..300"], 2, "300"),
        (["k s.py:third", "i8[4]:5..1"], 2, "upwards"),
        (["k s.py:third", "missing.npy"], 2, "missing.npy"),
        (["k s.py:third", "1", "--target", "gpu"], 2, "wormhole"),
        (["k s.py:third", "1", "--target", "pe", "--bonks", "8"], 2, "banks"),
        (["k s.py:third", "1", "--threads", "none"], 2, "threads"),
        (["k s.py:third", "1", "--html", "absent/page.html"], 2, "absent/page.html"),
    ],
)
def test_mistakes_get_a_message(cli, words, code, message):
    assert message in cli("run", *words, code=code)
