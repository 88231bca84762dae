"""Runs a case in several ways, and raises `Mismatch` at the first that differs from the oracle."""

import dataclasses
import platform
import re
import traceback
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from cases import FLOATS, Case
from plain_python import Floats, Oracle, Undecided, Unspecified

import kdsl
from kdsl.backend.passes import prepare_for_interpreter, threads
from kdsl.backend.target import Options
from kdsl.backend.targets import NAMES
from kdsl.backend.targets.reference import INTERPRETER, Interpreted
from kdsl.ir import ops
from kdsl.runtime.specialise import Settings, Source

MODELS = tuple(name for name in NAMES if name not in ("cpu", "reference"))
# Without AVX, FMA or F16C, much more goes through the library's expansions.
OLDER_CPU = {"cpu": "x86-64-v2"} if platform.machine() in ("x86_64", "AMD64") else {}
_MATHS = r"np\.(exp|log|sin|tanh)"
_ROUTINES = rf" /|%|sqrt|{_MATHS}"
_ALL = r""
# Float code that matches is the machine's own arithmetic, and its bits are not compared. There is
# a pattern for each kind of `Floats`: whole numbers, any normal ones, and subnormal ones.
NOT_IEEE = {
    "pe": (_ROUTINES, _ROUTINES, _ROUTINES),
    "wormhole": (rf"{_ROUTINES}|copysign|bitcast|ceil|trunc|rint|-0\.0", _ALL, _ALL),
    "ascend": (_MATHS, _MATHS, _ROUTINES),
    "tpc": (_ROUTINES, _ROUTINES, _ALL),
}
_AFTER_ANY_PASS = dataclasses.replace(
    INTERPRETER, has=lambda op: op.kind is ops.bail or INTERPRETER.has(op)
)
EVERY_WAY = ("reference", "passes", "calls", "older cpu", *MODELS)


class Mismatch(AssertionError):
    """`way` names who is at fault; with `symptom`, it groups failures of one kind."""

    def __init__(self, way, symptom, detail=""):
        super().__init__(f"{way}: {symptom}\n{detail}")
        self.way, self.symptom, self.detail = way, symptom, detail


class Outcome(NamedTuple):
    value: Any
    error: Exception | None
    memory: list


@dataclasses.dataclass(frozen=True)
class _Observed(Settings):
    observer: Callable | None = None

    def for_back_end(self, observer=None):
        return super().for_back_end(self.observer)


def outcome(case, function):
    arguments, memory = case.arguments()
    try:
        return Outcome(function(*arguments), None, memory)
    except (Undecided, Unspecified):
        raise
    except Exception as error:
        return Outcome(None, error, memory)


def _difference(name, got, want):
    """Types, shapes and bits must agree, except that all NaNs are alike."""
    if isinstance(want, tuple | list):
        if type(got) is not type(want) or len(got) != len(want):
            return f"{name} is {got!r}, not {want!r}"
        parts = (_difference(f"{name}[{n}]", x, want[n]) for n, x in enumerate(got))
        return next(filter(None, parts), None)
    if type(got) is not type(want):
        return f"{name} is {got!r}, not {want!r}"
    if want is None:
        return None
    # A kernel's new arrays are in native byte order, whatever they were made like.
    got, want = (
        x if x.dtype.isnative else x.astype(x.dtype.type) for x in np.atleast_1d(got, want)
    )
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{name} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
    if got.tobytes() == want.tobytes():
        return None
    raw = f"u{got.itemsize}"
    wrong = (got.view(raw) != want.view(raw)) & ((got == got) | (want == want))
    if wrong.any():
        places = np.flatnonzero(wrong)[:6].tolist()
        return f"{name} at {places} holds {got[wrong][:6]!r}, not {want[wrong][:6]!r}"
    return None


def _crash(way, error):
    frames = traceback.extract_tb(error.__traceback__)
    if isinstance(error, kdsl.CompileError | kdsl.MachineError):
        place = re.sub(r"`.*?`|<case \d+>|\d+", "_", str(error).splitlines()[0])[:70]
    else:
        place = f"{Path(frames[-1].filename).name}:{frames[-1].name}"
    detail = "".join(traceback.format_exception(error, limit=-6))
    return Mismatch(way, f"{type(error).__name__} {place}", detail)


def require_same(way, got, want, stores_remain=True):
    if type(got.error) is not type(want.error):
        if got.error is None:
            raise Mismatch(way, "no exception", f"expected {want.error!r}")
        raise _crash(way, got.error)
    if want.error is None or stores_remain:
        if found := _difference("the result", got.value, want.value):
            raise Mismatch(way, "wrong answer", found)
        if found := _difference("block", got.memory, want.memory):
            raise Mismatch(way, "wrong answer", found)


class Trial:
    def __init__(self, case, counts):
        self.case, self.counts, self.stages = case, counts, []
        settings = _Observed(**case.options, observer=lambda *stage: self.stages.append(stage))
        self.source = Source(case.function, case.elementwise, settings)
        self.kernel = kdsl.Kernel(self.source)
        self.has_floats = bool(re.search(rf"{'|'.join(FLOATS)}|float", case.text))

    def compiled(self, way, target, refusable=False):
        self.stages.clear()
        try:
            return self.kernel.compile(*self.case.arguments()[0], target=target)
        except Exception as error:
            if refusable and isinstance(error, kdsl.CompileError | kdsl.MachineError):
                self.counts[f"{way}: refused"] += 1
                return None
            raise _crash(way, error) from None

    def executed(self, compiled):
        def call(*arguments):
            call = self.source.call(arguments, {})
            execution = compiled.execute(call.leaves(compiled.interface))
            return call.result(compiled.interface, execution.results)

        return outcome(self.case, call)

    def interpreted(self, function):
        if re.search(_MATHS, self.case.text):
            function = prepare_for_interpreter(function, _AFTER_ANY_PASS, Options())
        return self.executed(Interpreted(kdsl.target("reference"), function))

    def on_reference(self):
        return self.executed(self.compiled("reference", "reference")._compiled)

    def find_answer(self):
        try:
            python = Oracle(self.case)
            self.want = outcome(self.case, python)
            self.floats = python.floats
            self.counts["oracle: plain Python"] += 1
        except Undecided:
            self.want, self.floats = self.on_reference(), Floats.SUBNORMAL
            self.counts["oracle: reference"] += 1
        if not isinstance(self.want.error, IndexError | ValueError | AssertionError | None):
            raise _crash("oracle", self.want.error)
        self.counts["raises"] += self.want.error is not None

    def check_reference(self):
        require_same("reference", self.on_reference(), self.want)
        self.counts["reference: compared"] += 1

    def check_passes(self, way, stores_remain=True):
        previous = None
        for name, function in list(self.stages):
            if function is not previous:
                got = self.interpreted(previous := function)
                require_same(f"{way} after {name}", got, self.want, stores_remain)

    def check_native(self, way, target, ways=()):
        program = self.compiled(way, target)
        self.counts[f"{way}: vectorised"] += any(loop.vectorised for loop in program.loops)
        self.counts[f"{way}: threaded"] += any(loop.threaded for loop in program.loops)
        try:
            require_same(way, self.executed(program._compiled), self.want)
        except Mismatch:
            self.check_passes(way)
            raise
        self.counts[f"{way}: compared"] += 1
        if "calls" in ways:
            for _ in range(2):  # the first teaches the native dispatcher, which takes the second
                require_same("calls", outcome(self.case, self.kernel), self.want)
            self.counts["calls: compared"] += 1
        if "passes" in ways:
            self.check_passes(way)
            self.counts["passes: compared"] += 1

    def check_model(self, name):
        if not (program := self.compiled(name, name, refusable=True)):
            return
        got = self.executed(program._compiled)
        if isinstance(got.error, kdsl.MachineError) and "overflows" in str(got.error):
            self.counts[f"{name}: 32-bit overflow"] += 1
        elif self.has_floats and re.search(NOT_IEEE[name][self.floats], self.case.text):
            if not isinstance(got.error, IndexError | ValueError | AssertionError | None):
                raise _crash(name, got.error)
            self.counts[f"{name}: ran, own floats"] += 1
        elif got.error and isinstance(got.error, IndexError | ValueError | AssertionError):
            # Lanes run side by side, so any of a kernel's faults may come first.
            if self.want.error is None:
                raise _crash(name, got.error)
            self.counts[f"{name}: compared"] += 1
        else:
            require_same(name, got, self.want, stores_remain=False)
            self.counts[f"{name}: compared"] += 1
            self.counts[f"{name}: vectorised"] += any(loop.vectorised for loop in program.loops)


def check(text, ways=EVERY_WAY, counts=None, native=True):
    """Compare native code, and each of `ways`, with the oracle. Gives counts of what was done."""
    case, counts = Case(text), Counter() if counts is None else counts
    # Threads start only for long loops, and the cases are short.
    eager_threads = mock.patch.multiple(threads, _CHUNK_WORK=16, _WHOLE_STRIPS=8)
    with case.readable(), eager_threads, np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        trial = Trial(case, counts)
        try:
            trial.find_answer()
        except Unspecified:
            counts["skipped: reads a NaN's bits"] += 1
            return counts
        try:
            if native:
                trial.check_native("cpu", "cpu", ways)
            if "older cpu" in ways:
                trial.check_native("older cpu", kdsl.target("cpu", **OLDER_CPU))
            for name in filter(ways.__contains__, MODELS):
                trial.check_model(name)
        except Mismatch:
            trial.check_reference()  # blames the tracer, if the fault is already there
            raise
        if "reference" in ways:
            trial.check_reference()
    return counts
