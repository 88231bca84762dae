"""Runs a case in several ways, and raises `Mismatch` at the first that differs from the oracle."""

import dataclasses
import os
import re
import warnings
from collections import Counter
from collections.abc import Callable
from functools import cache
from unittest import mock

import numpy as np
from cases import FLOATS, Case
from inlining import without_helpers
from outcomes import FAULTS, Mismatch, crash, outcome, require_inside, require_same
from plain_python import Floats, Oracle, Undecided, Unspecified
from tensix_python import CHIPS, TensixOracle, flushed

import kdsl
from kdsl.backend.passes import prepare_for_interpreter, threads
from kdsl.backend.passes.core.context import Context
from kdsl.backend.passes.reorder import finish_sums
from kdsl.backend.target import INTERPRETER, Options
from kdsl.backend.targets import NAMES
from kdsl.backend.targets.reference import Interpreted
from kdsl.ir import ops
from kdsl.runtime.specialise import KernelSource, Settings

MODELS = tuple(name for name in NAMES if name not in ("cpu", "reference"))
CPUS = {
    "sse2": ("x86_64", "x86-64", ""),
    "avx2": ("x86_64", "x86-64-v3", ""),
    "avx512": ("x86_64", "x86-64-v4", ""),
    "vbmi2": ("x86_64", "znver5", ""),
    "neon": ("aarch64", "generic", "+dotprod"),
    "rvv": ("riscv64", "generic", "+v"),
}
EVERY_WAY = ("cpu", *CPUS, "reference", "passes", "calls", "short_rows", *MODELS)
_CYCLE_BUDGET = 500_000
_MATHS = r"np\.(exp|log|sin|tanh)"
_ROUTINES = rf" /|%|sqrt|{_MATHS}"
_ALL = r""
# Float code that matches is the machine's own arithmetic, and its bits are not compared. There is
# a pattern for each kind of `Floats`: whole numbers, any normal ones, and subnormal ones.
NOT_IEEE = {
    "pe": (_ROUTINES, _ROUTINES, _ROUTINES),
    "ascend": (_MATHS, _MATHS, _ROUTINES),
    "tpc": (_ROUTINES, _ROUTINES, _ALL),
}
# What the manual refuses of a list that holds copies. A case says which of these it risks.
REFUSALS = {
    "change": (kdsl.CompileError, r"already in a list that grows|or list inside a list"),
    "overlap": (ValueError, r"is written to, and shares memory with"),
}
_AFTER_ANY_PASS = dataclasses.replace(
    INTERPRETER, has=lambda op: op.kind is ops.bail or INTERPRETER.has(op)
)


@cache
def cpu_target(way):
    if way == "cpu":
        return kdsl.target("cpu")
    family, cpu, features = CPUS[way]
    host = cpu_target("cpu").machine
    triple = None if family == host.family else f"{family}-unknown-linux-gnu"
    return kdsl.target("cpu", triple=triple, cpu=cpu, features=features)


def runs_here(way):
    theirs, host = cpu_target(way).machine, cpu_target("cpu").machine
    return theirs.family == host.family and theirs.features <= host.features


@dataclasses.dataclass(frozen=True)
class _Observed(Settings):
    observer: Callable | None = None

    def for_back_end(self, observer=None):
        return super().for_back_end(self.observer)


class Refused(Exception):
    """An error that the manual allows on every target."""


def _is_far_literal(error, text):
    """Whether the error is about an `int(...)` in the text, which the type it names cannot hold."""
    if found := re.match(r"the integer (-?\d+) does not fit (u?int\d+)", str(error)):
        number, info = int(found[1]), np.iinfo(found[2])
        return f"int({number})" in text and not info.min <= number <= info.max
    return False


class Trial:
    def __init__(self, case, counts):
        self.case, self.counts, self.stages = case, counts, []
        settings = _Observed(**case.options, observer=lambda *stage: self.stages.append(stage))
        self.source = KernelSource(case.function, case.elementwise, settings)
        self.kernel = kdsl.Kernel(self.source)
        self.has_floats = bool(re.search(rf"{'|'.join(FLOATS)}|float", case.text))

    def excuse(self, error):
        for name in self.case.may_refuse:
            kind, words = REFUSALS[name]
            if isinstance(error, kind) and re.search(words, str(error)):
                raise Refused(f"a list's copies: refused for {name}") from None

    def outcome(self, function):
        got = outcome(self.case, function)
        self.excuse(got.error)
        return got

    def compiled(self, way, target, refusable=False):
        self.stages.clear()
        try:
            program = self.kernel.compile(*self.case.arguments()[0], target=target)
        except Exception as error:
            if refusable and isinstance(error, kdsl.CompileError | kdsl.MachineError):
                return None
            if isinstance(error, kdsl.CompileError) and re.search(r"\*\* \(?-\d", self.case.text):
                if "negative" in str(error).splitlines()[0]:
                    raise Refused("skipped: a constant negative power is refused") from None
            if _is_far_literal(error, self.case.text):
                raise Refused("skipped: a literal that cannot fit its partner is refused") from None
            self.excuse(error)
            raise crash(way, error) from None
        self.origin = program._origin
        return program

    def executed(self, compiled):
        def call(*arguments):
            call = self.source.call(arguments, {})
            execution = compiled.execute(self.origin.leaves(call))
            return call.result(compiled.interface, execution.results)

        return self.outcome(call)

    def interpreted(self, function):
        function = finish_sums(function, Context(INTERPRETER))
        if not all(op.regions or _AFTER_ANY_PASS.has(op) for op in function.body.walk()):
            function = prepare_for_interpreter(function, Options(), _AFTER_ANY_PASS)
        return self.executed(Interpreted(kdsl.target("reference"), function))

    def on_reference(self):
        return self.executed(self.compiled("reference", "reference")._compiled)

    def find_answer(self):
        self.floats = Floats.SUBNORMAL
        if self.case.intrinsics in ("ascend", "tpc"):  # which have no value outside a kernel
            with (flat := Case(without_helpers(self.case.text))).readable():
                self.want, oracle = Trial(flat, self.counts).on_reference(), "inlined by hand"
        else:
            try:
                python = Oracle(self.case)
                self.want, oracle = outcome(self.case, python), "plain Python"
                self.floats = python.floats
            except Undecided:
                self.want, oracle = self.on_reference(), "reference"
        beyond_64_bits = "this range goes beyond" in str(self.want.error)  # as the manual says
        if not (beyond_64_bits or isinstance(self.want.error, FAULTS | None)):
            raise crash("oracle", self.want.error)
        self.counts[f"oracle: {oracle}"] += 1
        self.counts["raises"] += self.want.error is not None

    def check_reference(self):
        require_same("reference", self.on_reference(), self.want)
        self.counts["reference: compared"] += 1

    def check_passes(self, way):
        previous = None
        for name, function in list(self.stages):
            if function is not previous:
                got = self.interpreted(previous := function)
                require_same(f"{way} after {name}", got, self.want)

    def check_cpu(self, way, ways):
        program = self.compiled(way, cpu_target(way))
        self.counts[f"{way}: vectorised"] += any(loop.vectorised for loop in program.loops)
        self.counts["threaded"] += any(loop.threaded for loop in program.loops)
        try:
            if runs_here(way):
                require_same(way, self.executed(program._compiled), self.want)
                self.counts[f"{way}: run"] += 1
            if way in CPUS:
                require_same(way, self.interpreted(program._compiled.function), self.want)
        except Mismatch as failure:
            try:
                self.check_passes(way)
            except Mismatch as earliest:
                raise Mismatch(earliest.way, failure.symptom, failure.detail) from None
            raise
        if not runs_here(way):
            try:
                assert program.listing  # LLVM selects its instructions, or aborts
            except Exception as error:
                raise crash(way, error) from None
        self.counts[f"{way}: compared"] += 1
        if "passes" in ways:
            self.check_passes(way)
            self.counts["passes: compared"] += 1

    def check_calls(self):
        for _ in range(3):  # the second teaches the native dispatcher, which takes the third
            require_same("calls", self.outcome(self.kernel), self.want)
        self.counts["calls: compared"] += 1

    def check_short_rows(self):
        """A large call compiles for the length of short rows; here any call is large."""
        sums = re.search(r"'reorder': True|sum|mean", self.case.text)  # which narrow rows affect
        with mock.patch.multiple("kdsl.runtime.call", _LARGE=1, _VERY_LARGE=1 if sums else 1 << 15):
            call = self.source.call(self.case.arguments()[0], {})
            if not self.case.elementwise:
                call.fix_short_rows()
            if call.shaped:
                kernel = kdsl.Kernel(self.source)
                require_same("short_rows", self.outcome(kernel), self.want)
                self.counts["short rows: compared"] += 1

    def answer_on(self, model):
        """What a model must give, or None where its floats are its own business."""
        if not self.has_floats or self.case.intrinsics in ("ascend", "tpc"):
            return self.want
        if model not in CHIPS:
            return None if re.search(NOT_IEEE[model][self.floats], self.case.text) else self.want
        try:
            return outcome(self.case, TensixOracle(self.case, model))
        except (Undecided, Unspecified):
            return None

    def check_model(self, model):
        own = self.case.intrinsics == ("wormhole" if model in CHIPS else model)
        name = f"{model} intrinsics" if own else model
        self.counts[f"{name}: tried"] += 1
        target = kdsl.target(model, cycle_budget=_CYCLE_BUDGET)
        if not (program := self.compiled(model, target, refusable=not own or model in CHIPS)):
            self.counts[f"{name}: refused"] += 1
            return
        got, want = self.executed(program._compiled), self.answer_on(model)
        if isinstance(got.error, kdsl.MachineError) and "overflows" in str(got.error):
            self.counts[f"{name}: 32-bit overflow"] += 1
            return
        if model in CHIPS and "break" in self.case.text and "budget" in str(got.error):
            self.counts[f"{name}: ran every trip of a long loop"] += 1  # as it cannot branch
            return
        if "budget" in str(got.error):  # only a hang outlasts a far larger one
            target = kdsl.target(model, cycle_budget=20 * _CYCLE_BUDGET)
            got = self.executed(self.compiled(model, target)._compiled)
        if want is None:
            require_inside(model, got, self.want)
            if not isinstance(got.error, FAULTS | None):
                raise crash(model, got.error)
            self.counts[f"{name}: ran, own floats"] += 1
            return
        if isinstance(got.error, FAULTS) and want.error:
            require_inside(model, got, want)  # lanes run side by side, so any fault may come first
        else:
            how = {"seen_as": flushed} if model in CHIPS else {}
            require_same(model, got, want, stores_remain=False, **how)
            self.counts[f"{name}: vectorised"] += any(loop.vectorised for loop in program.loops)
            self.counts[f"{name}: floats compared"] += self.has_floats
        self.counts[f"{name}: compared"] += 1

    def check(self, way, ways):
        if way == "cpu" or way in CPUS:
            self.check_cpu(way, ways)
        elif way in MODELS:
            with mock.patch.dict(os.environ, {"KDSL_NATIVE": "always"} if "native" in ways else {}):
                self.check_model(way)
        elif way not in ("passes", "native"):
            getattr(self, f"check_{way}")()


def check(text, ways=EVERY_WAY, counts=None, starting=lambda way: None):
    """Compare each of `ways` with the oracle. Gives counts of what was done."""
    case, counts = Case(text), Counter() if counts is None else counts
    # Threads start only for long loops, and the cases are short.
    eager_threads = mock.patch.multiple(threads, _CHUNK_WORK=16, _WHOLE_STRIPS=8)
    with case.readable(), eager_threads, np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        trial = Trial(case, counts)
        try:
            starting("oracle")
            trial.find_answer()
            for way in ways:
                starting(way)
                try:
                    trial.check(way, ways)
                except Mismatch:
                    trial.check_reference()  # blames the tracer, if the fault is already there
                    raise
            counts["a list's copies: compared"] += bool(case.may_refuse)
        except Unspecified as reason:
            counts[f"skipped: {reason}"] += 1
        except Refused as reason:
            counts[str(reason)] += 1
    return counts
