"""Cycles by instruction, expression and loop; the timeline; and advice that saves cycles."""

import json
import math

import numpy as np
import pytest
from oracle import line_of

import kdsl
from kdsl import f32
from kdsl.backend.targets import NAMES
from kdsl.study import advice
from kdsl.study.report import words
from kdsl.study.report.stretches import stretches
from kdsl.study.run_report import RunReport

MODELS = [name for name in NAMES if name not in ("cpu", "reference")]


@kdsl.kernel
def multiply_add(a, b, c):
    for i in range(len(a)):
        c[i] = c[i] + a[i] * b[i]


def bump(x):
    return 1 + math.erf(x * x)


@kdsl.kernel
def two_loops(x, y):
    for i in range(len(x)):
        y[i] = bump(x[i] + 1) * 3
    for i in range(len(x)):
        x[i] = math.exp(y[i])


@kdsl.kernel
def sum_of_squares(x):
    total = f32(0)
    for i in range(len(x)):
        total += x[i] * x[i]
    return total


@pytest.fixture(scope="module", params=MODELS)
def modelled(request):
    size = 200 if request.param == "pe" else 2048
    return two_loops.run(*np.ones((2, size), f32), target=request.param)


def test_instructions_and_parts_add_up(modelled):
    run, rows = modelled, modelled.listing.splitlines()
    assert sum(x.cycles for x in run.instructions.values()) == run.cycles
    assert all(rows[n - 1].startswith("    ") for n in run.instructions if n)
    line = run.lines[line_of(two_loops, "bump")]
    assert next(iter(line.parts)) == "bump(x[i] + 1)"
    assert 0.9 * line.cycles <= sum(line.parts.values()) <= line.cycles
    (helper,) = RunReport(run._record).helpers
    assert (helper.number, helper.cost.cycles) == (
        line_of(bump, "return"),
        line.parts["bump(x[i] + 1)"],
    )
    assert max(helper.cost.parts, key=helper.cost.parts.get) == "math.erf(x * x)"


def test_a_models_loops_have_their_trips_and_cycles(modelled):
    first, second = modelled.loops
    assert first.trips == second.trips == modelled._record.elements
    assert first.vector_trips == first.trips * first.vectorised
    assert 0.9 * modelled.cycles < first.cycles + second.cycles <= modelled.cycles


def test_the_timeline_has_a_trip_of_each_loop_with_its_stalls(modelled):
    execution = modelled._record.execution
    shown = stretches(execution.timeline, execution.instructions)
    lines = {span.source_line for stretch in shown for span in stretch.own}
    assert {line_of(two_loops, "bump"), line_of(two_loops, "exp")} <= lines
    for stretch in shown:
        waits = [x for x in stretch.others if x.is_stall]
        busy = [x for x in (*stretch.own, *stretch.others) if not x.is_stall]
        for wait in waits:  # nothing else issues in a stall
            during = (x for x in busy if wait.start <= x.start < wait.start + wait.cycles)
            assert all(x.listing_line == wait.listing_line for x in during)
    assert all(words.why_stalled(x) for line in modelled.lines.values() for x in line.stalls)


def test_an_out_of_order_machine_stalls_only_when_nothing_issues():
    run = two_loops.run(*np.ones((2, 512), f32), target="ascend")
    issues = {span.start for span in run._record.execution.timeline if not span.is_stall}
    assert sum(line.stalls.total() for line in run.lines.values()) == run.cycles - len(issues)


@pytest.mark.parametrize("size", [6400, 200_000])
def test_an_instruction_that_fills_a_gap_has_that_cycle(size):
    run = kdsl.elementwise(lambda x: math.exp(x) - 1).run(np.ones(size, f32), target="ascend")
    work = sorted(x.cycles - x.stalls.total() for x in run.instructions.values())
    assert work[-1] <= work[-20] + 1 < run.cycles / 20  # the hot loop's all issue alike
    assert sum(x.cycles for x in run.instructions.values()) == run.cycles


def test_a_short_runs_timeline_has_every_stall():
    run = multiply_add.run(*np.ones((3, 8), np.float16), target="pe")
    waits = [span.cycles for span in run._record.execution.timeline if span.is_stall]
    assert sum(waits) == sum(line.stalls.total() for line in run.lines.values()) > 0
    stored = json.loads(RunReport(run._record).as_json())
    assert sum(x["cycles"] for x in stored["instructions"].values()) == run.cycles
    assert stored["loops"][0]["trips"] == 8 and words.STALLS["latency"] in str(run)


def test_a_native_run_says_why_a_vectorised_loop_ran_as_scalar_code():
    @kdsl.kernel
    def shift(a, b, n):
        for i in range(n):
            b[i] = a[i - n // 2] * 3 + 1

    a, b = np.zeros((2, 1001), np.int32)
    (wrapped,) = shift.run(a, b, 1000).loops
    assert (wrapped.trips, wrapped.vectorised) == (1000, True)
    assert wrapped.vector_trips < 600 and "index" in wrapped.reason

    a, b, c = np.ones((3, 1001), f32)
    (apart,) = multiply_add.run(a, b, c).loops
    assert apart.trips == 1001 and apart.vector_trips >= 990 and not apart.reason
    (chained,) = multiply_add.run(a[:-1], b[1:], a[1:]).loops
    assert chained.vector_trips == 0 and "`a` and `c` overlap" in chained.reason
    (short,) = multiply_add.run(a[:1], b[:1], c[:1]).loops
    assert short.vector_trips == 0 and "too short" in short.reason


def test_a_search_inside_a_loop_blames_no_guard():
    @kdsl.kernel
    def first_large(a, places):
        for i in range(len(a)):
            for k in range(a.shape[1]):
                if a[i, k] > 9:
                    places[i] = k
                    break

    a, places = np.zeros((50, 400), f32), np.zeros(50, int)
    assert "lanes, if a guard fails" not in first_large.compile(a, places).listing
    a[:, 13] = 10
    search = first_large.run(a, places).loops[1]
    assert search.vector_trips == 0 and "first 16 trips" in search.reason


def test_a_strip_counts_all_its_trips_whatever_the_width_of_its_ops():
    @kdsl.kernel(reorder=True)
    def gap(a, b):
        total = 0.0
        for i in range(len(a)):
            total += (a[i] - b[i]) * (a[i] + b[i])
        return total

    @kdsl.kernel
    def fade(a, y):
        for i in range(len(y)):
            for k in range(a.shape[1]):
                y[i] = y[i] * f32(0.5) + a[i, k]

    assert gap.run(*np.ones((2, 65))).loops[0].vector_trips == 64
    rows, columns = fade.run(np.ones((17, 400), f32), np.ones(17, f32)).loops
    assert (rows.vector_trips, columns.vector_trips) == (16, 16 * 400)


def test_trips_are_counted_through_nests_breaks_and_whiles():
    @kdsl.kernel
    def steps(a, limit):
        taken = 0
        for row in a:
            for x in row:
                if x > limit:
                    break
                while x > 1:
                    x, taken = x // 2, taken + 1
        return taken

    run = steps.run(np.arange(12).reshape(3, 4), 9)
    assert [loop.trips for loop in run.loops] == [3, 11, run.value]
    assert run.loops[2].cycles <= run.loops[1].cycles <= run.loops[0].cycles <= run.cycles


def test_reports_on_a_native_run_leave_its_arrays_and_its_prints_alone(capsys):
    @kdsl.kernel
    def count_up(a):
        for i in range(len(a)):
            a[i] += 1
        kdsl.printf("%f\n", a[0])

    a = np.zeros(5000, f32)
    run = count_up.run(a)
    assert run.cycles <= run._record.execution.cycles and "warm" in str(run)
    assert (a == 1).all() and run.printed == "1.000000\n" and not capsys.readouterr().out


def test_a_native_listing_labels_the_copies_and_ends_with_its_constants():
    run = two_loops.run(*np.ones((2, 4096), f32))
    labels = [row.partition("==== ")[2] for row in run.listing.splitlines() if "====" in row]
    assert labels[-1] == "constants" and any(x.endswith("if a guard fails") for x in labels)
    hottest = RunReport(run._record).profile.hottest_copy
    assert hottest in labels and hottest.endswith("lanes")
    assert ".long" not in run.listing.partition("==== constants")[0]


def test_advice_tries_reordering_and_fast_maths():
    x = np.ones(512, f32)
    run = sum_of_squares.run(x, target="ascend")
    other = sum_of_squares.options(reorder=True).run(x, target="ascend")
    assert "reorder=True" in run.advice[0].text
    assert run.advice[0].cycles_saved == run.cycles - other.cycles

    slow = kdsl.elementwise(lambda x: math.tanh(x)).run(x, target="wormhole")
    fast = kdsl.elementwise(lambda x: kdsl.math.tanh(x, precision="fast")).run(x, target="wormhole")
    saved = [each.cycles_saved for each in slow.advice if '"fast"' in each.text]
    assert saved == [slow.cycles - fast.cycles] * (fast.cycles < slow.cycles)


def test_a_scalar_loop_that_dominates_is_named_though_nothing_helps():
    @kdsl.kernel
    def scramble(a):
        for i in range(1, len(a)):
            a[i] = a[i - 1] * a[i - 1] ^ a[i]

    (named,) = scramble.run(np.ones(100_000, np.int32)).advice
    assert (named.line, named.cycles_saved) == (line_of(scramble, "for"), 0)
    assert "one trip at a time" in named.text


def test_advice_to_split_is_measured_and_says_that_bits_change(rng):
    args = rng.uniform(1, 4, (3, 64)).astype(np.float16)
    fused, split = args.copy(), args.copy()
    run = multiply_add.run(*fused, target="pe")
    other = multiply_add.options(fuse=False).run(*split, target="pe")
    best = run.advice[0]
    assert best.line == line_of(multiply_add, "c[i] =")
    assert best.cycles_saved == run.cycles - other.cycles
    assert f"changes the bits of {(fused != split).sum()} values" in best.text
    assert multiply_add.run(*args).advice == []


def test_advice_says_when_it_tried_only_some_alternatives(monkeypatch):
    @kdsl.elementwise
    def horner(x):
        y = x * x + x
        y = y * x + x
        return y * x + x

    x = np.ones(16, np.float16)
    assert "only some" not in str(horner.run(x, target="pe"))
    monkeypatch.setattr(advice, "_BUDGET", 0)
    assert "only some" in str(horner.run(x, target="pe"))


def test_print_shows_source_costs_rounding_and_advice():
    run = multiply_add.run(*np.ones((3, 64), np.float16), target="pe")
    line, text = line_of(multiply_add, "c[i] ="), str(run)
    (row,) = [row for row in text.splitlines() if "c[i] = c[i] + a[i] * b[i]" in row]
    cycles = run.lines[line].cycles
    assert row.split()[:3] == [str(line), str(cycles), f"{cycles / 64:.2f}"]
    assert all(cause in row for cause in run.lines[line].stalls)
    assert text.startswith(f"multiply_add on pe: {run.cycles} cycles")
    assert text.index(row) < text.index("64 of 64") < text.index("saves")
    assert "c[i] = c[i]" in str(kdsl.assemble(run.listing).run(*np.ones((3, 64), np.float16)))
