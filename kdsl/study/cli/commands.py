"""The commands. Each takes the parsed command line."""

import dataclasses
import difflib
import inspect
import os
import re
import sys
import types
import zipfile
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from kdsl.backend.target import Target
from kdsl.backend.targets import NAMES, target
from kdsl.ir.errors import CompileError, MachineError
from kdsl.ir.lazy import load
from kdsl.ir.nodes import Function
from kdsl.ir.progress import tracked
from kdsl.ir.text import text as ir_text
from kdsl.ir.types import ELEMENTS
from kdsl.runtime.arguments import Leaf, leaves_of
from kdsl.runtime.decorators import elementwise, kernel
from kdsl.runtime.kernel import Kernel, KernelOptions
from kdsl.runtime.program import Program, assemble, listed_target
from kdsl.runtime.record import flatten
from kdsl.runtime.snapshot import snapshot
from kdsl.study.cli import files, values
from kdsl.study.cli.errors import UsageError
from kdsl.study.report import serialise, words
from kdsl.study.report.text import table
from kdsl.study.run_report import RunReport

_AGAIN = "refused: the passes start again from the trace"
_COLOURS = {
    r"(?m)^(Costliest instructions|Stalls|Loops|Rounding|Advice|Notes|Printed|== .*)$": "bold",
    r"(?m)^(Parameters|Types|Instructions)$": "bold",
    r"<- .*|worst \S+ ulp|\b(assumed|scalar)\b": "yellow",
    r"saves \S+ cycles?|\b(documented|vectorised)\b|(?m:^\+.*)": "green",
    r"(?m)^-.*|refuses: .*": "red",
    r"(//|\s# ).*": "dim",
}


class _Comparison(NamedTuple):
    """One target's row. The fields' names are those of the JSON."""

    target: str
    cycles: int | None = None
    cycles_an_element: float | None = None
    max_ulp: float | None = None
    refusal: str | None = None
    notes: Sequence[str] = ()
    nonfinite: int = 0


def run(options: Namespace) -> None:
    args, keywords = values.arguments(options.arguments, options.seed)
    if _is_listing(options.kernel):
        program = _assembled(options)
        names = [p.name for p in program._compiled.interface.parameters if p.role == "argument"]
        given = [leaf for _, leaf in leaves_of({str(i): x for i, x in enumerate(args)})]
        named = dict(zip(names, given, strict=False)) | keywords
        done = program.run(*args, **keywords)
    else:
        chosen = _kernel(options, args, keywords)
        named = chosen._source.parameters.match(tuple(args), _without_out(chosen, keywords))
        done = chosen.run(*args, **keywords)
    report = RunReport(done._record)
    _print(report.as_json() if options.json else report.as_text(), plain=options.json)
    if not options.json and (results := flatten(done.value)):
        with np.printoptions(threshold=12, edgeitems=3, linewidth=100):
            spelt = {
                k: repr(x) if isinstance(x, np.ndarray) else str(x) for k, x in results.items()
            }
            _print("\n" + "\n".join(f"{name} = {value}" for name, value in spelt.items()))
    if options.save:
        arrays = {name: x for name, x in named.items() if isinstance(x, np.ndarray)}
        _save(options.save, arrays | flatten(done.value))
    if options.html:
        files.write_page(options.html, report.title, report.as_html())


def show(options: Namespace) -> None:
    args, keywords = values.arguments(options.arguments, options.seed)
    chosen = _kernel(options, args, keywords)
    if options.passes:
        for part in _passes(chosen, args, keywords):
            _print(part)
    else:
        program = chosen.compile(*args, **keywords)
        _print((program.ir if options.ir else program.listing).rstrip("\n"))


def compare(options: Namespace) -> None:
    args, keywords = values.arguments(options.arguments, options.seed)
    chosen = _kernel(Namespace(**vars(options) | {"set": []}), args, keywords)
    sample = chosen._source.call(tuple(args), keywords)
    chosen._source.trace_call(sample)  # a fault here is no target's refusal
    machines = tracked("comparing", _machines(options, chosen))
    results = [_compared(chosen, machine, args, keywords) for machine in machines]
    if options.json:
        return _print(
            serialise.document({"kernel": chosen.__name__, "targets": results}), plain=True
        )
    rows: list[tuple[object, ...]] = [("target", "cycles", "an element", "largest error", "")]
    for row in results:
        if row.refusal:
            rows.append((row.target, f"refuses: {row.refusal}"))
            continue
        share = "" if row.cycles_an_element is None else f"{row.cycles_an_element:.3f}"
        error = "" if row.max_ulp is None else f"{words.figure(row.max_ulp)} ulp"
        rows.append((row.target, row.cycles, share, error, "; ".join(row.notes)))
    return _print("\n".join(table(rows, "<>>><")))


def accuracy(options: Namespace) -> None:
    function, reference = values.function(options.kernel), values.function(options.reference)
    dtype = values.element_type(options.dtype).dtype.type
    if settings := _settings(options):
        function = (function if isinstance(function, Kernel) else elementwise(function)).options(
            **settings
        )
    domain = options.domain and tuple(map(tuple, options.domain))
    machine = values.machine(
        options, function._specialisations.target if isinstance(function, Kernel) else "cpu"
    )
    try:
        sweep = load("kdsl.study.accuracy").accuracy(
            *(function, reference, dtype, machine, domain[0] if len(domain or ()) == 1 else domain),
            **{name: getattr(options, name) for name in ("samples", "special", "smallest")},
        )
    except ValueError as error:
        raise UsageError(error) from None
    _print(
        serialise.document(dataclasses.asdict(sweep)) if options.json else str(sweep),
        plain=options.json,
    )
    if options.html:
        files.write_page(options.html, options.kernel, sweep._repr_html_())


def targets(options: Namespace) -> None:
    if not options.name:
        return _print("\n".join(table([(name, _summary(target(name))) for name in NAMES], "<<")))
    machine = target(options.name)
    fields = [field.name for field in dataclasses.fields(machine) if field.init]
    flags = [(f"--{name.replace('_', '-')}", repr(getattr(machine, name))) for name in fields]
    instructions = [(*row, "")[:4] for row in getattr(machine, "instructions", list)()]
    sources = Counter(row[2] for row in instructions)
    tally = ", ".join(f"{n} {source}" for source, n in sources.most_common())
    sections = {
        "Parameters": table(flags, "<<"),
        "Types": [" ".join(str(t) for t in ELEMENTS if t in machine.capabilities.types)],
        "Instructions": [*table(instructions, "<<<<"), f"timings: {tally}"] if instructions else [],
    }
    parts = ["\n  ".join([name, *lines]) for name, lines in sections.items() if lines]
    return _print("\n\n".join([f"{machine.name}: {_summary(machine)}", *parts]))


def _summary(machine: Target) -> str:
    """The first sentence of its module's docstring."""
    about = inspect.getdoc(inspect.getmodule(machine)) or ""
    return re.split(r"\.(?:\s|$)", about.removeprefix(f"The `{machine.name}` target: "))[0]


def _print(text: str, plain: bool = False) -> None:
    if plain or not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        return print(text)
    painted = load("rich.text").Text(text)
    for pattern, style in _COLOURS.items():
        painted.highlight_regex(pattern, style)
    return load("rich.console").Console(soft_wrap=True).print(painted)


def _settings(options: Namespace) -> KernelOptions:
    """The kernel options that flags give, but for the target."""
    given = {name: getattr(options, name, None) for name in KernelOptions.__annotations__}
    return cast(KernelOptions, {k: x for k, x in given.items() if x is not None and k != "target"})


def _kernel(
    options: Namespace, args: list[object], keywords: dict[str, object]
) -> Kernel[..., object]:
    """The named kernel with the flags' options, once its arguments are known to suit it."""
    found = values.function(options.kernel)
    if not isinstance(found, Kernel):
        is_maths = getattr(found, "__module__", "").startswith("kdsl.")
        if not isinstance(found, types.FunctionType) or is_maths:
            raise UsageError(f"{options.kernel} is not a kernel; call it from one in a file")
        found = kernel(found)
    try:
        machine = values.machine(options, found._source.settings.target)
        found = found.options(**_settings(options)).options(target=machine)
        found._source.call(tuple(args), keywords)
    except ValueError as error:
        raise UsageError(error) from None
    return found


def _without_out(chosen: Kernel[..., object], keywords: dict[str, object]) -> dict[str, object]:
    names = chosen._source.parameters.names
    return {name: x for name, x in keywords.items() if name != "out" or name in names}


def _is_listing(word: str) -> bool:
    names_function = re.search(r":[^\W\d][\w.]*$", word) or word.endswith(".py")
    return not names_function or (os.path.isfile(word) and not word.endswith(".py"))


def _assembled(options: Namespace) -> Program:
    if _settings(options):
        raise UsageError("a listing is already compiled, so it takes no kernel options")
    file, name = options.kernel, options.target
    is_report = file.lower().endswith(".json")
    try:
        raw = Path(file).read_bytes()
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        if not text.strip():
            raise ValueError("it is empty; run the command that wrote it again")
        if is_report := is_report or text.lstrip().startswith("{"):
            text, name = serialise.listing_of(text)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        if isinstance(error, UnicodeError):
            reason = "it is damaged, or is not UTF-8 text"
        what, hint = ("report", "") if is_report else ("listing", " (a kernel is FILE:NAME)")
        raise UsageError(f"cannot read the {what} {file}: {reason}{hint}") from None
    try:
        listed = listed_target(text, name)
        return assemble(text, values.machine(options, listed))
    except CompileError as error:
        if error.filename == "<listing>":
            error.filename = f"the listing in {file}" if is_report else file
        raise
    except ValueError as error:
        raise UsageError(error if name else f"{error}, or give --target") from None


def _passes(
    chosen: Kernel[..., object], args: list[object], keywords: dict[str, object]
) -> Iterator[str]:
    source = chosen._source
    call = source.call(tuple(args), keywords)
    traced = source.trace_call(call)
    stages = [("trace", ir_text(traced.function))]

    def observe(name: str, function: Function) -> None:
        if len(stages) > 1 and name == "bind":  # a model's next try
            stages.append((_AGAIN, stages[0][1]))
        stages.append((name, ir_text(function)))

    leaves = call.leaves(traced.function.interface, traced.captured_arrays)
    try:
        chosen._specialisations.target.compile(
            traced.function, source.settings.for_back_end(observe), leaves
        )
    finally:  # the passes that led to a refusal are worth reading too
        yield f"== trace\n{stages[0][1]}"
        for (_, before), (name, after) in pairwise(stages):
            if name == _AGAIN:
                yield f"== {name}\n"
                continue
            changes = "\n".join(_changes(before.splitlines(), after.splitlines()))
            yield f"== {name}\n{changes}\n" if changes else f"== {name}: no change\n"


def _changes(before: list[str], after: list[str]) -> Iterator[str]:
    """A diff in which lines that differ only in how values are numbered count as the same."""
    old, new = ([re.sub(r"%\d+|\s+(?=#)", "", x) for x in side] for side in (before, after))
    for group in difflib.SequenceMatcher(None, old, new, False).get_grouped_opcodes(1):
        if group[0][1]:
            yield "  ..."
        for change, i, j, m, n in group:
            if change != "equal":
                yield from (f"- {line}" for line in before[i:j])
            yield from (f"{' ' if change == 'equal' else '+'} {line}" for line in after[m:n])


def _machines(options: Namespace, chosen: Kernel[..., object]) -> list[Target]:
    """Every target that counts cycles, each with those of the parameters that it has."""
    own, given = chosen._specialisations.target, values.parameters(options.set)
    machines = [own if own.name == name else target(name) for name in NAMES if name != "reference"]
    for name in given.keys() - {name for machine in machines for name in vars(machine)}:
        raise UsageError(f"no target has a parameter {name!r}; `kdsl targets NAME` lists them")
    try:
        return [target(m, **{k: x for k, x in given.items() if k in vars(m)}) for m in machines]
    except (TypeError, ValueError) as error:
        raise UsageError(error) from None


def _compared(
    chosen: Kernel[..., object], machine: Target, args: list[object], keywords: dict[str, object]
) -> _Comparison:
    given = [*args, *keywords.values()]
    fresh = snapshot(given) or [x.copy() if isinstance(x, np.ndarray) else x for x in given]
    by_name = dict(zip(keywords, fresh[len(args) :], strict=True))
    try:
        done = chosen.run(*fresh[: len(args)], target=machine, **by_name)
    except (CompileError, MachineError) as error:
        where = f" ({error.at})" if isinstance(error, CompileError) and error.lineno else ""
        return _Comparison(machine.name, refusal=str(error).partition("\n")[0] + where)
    view = RunReport(done._record)
    notes = ["measured on this machine"] if view.record.is_timed else []
    outputs = view.float_outputs.values()
    if nonfinite := sum(output.nonfinite for output in outputs):
        notes.append(f"{nonfinite:,} NaN or infinite")
    if outputs and not view.rounding.complete:
        notes.append("error from some elements only")
    share = done.cycles / view.record.elements if view.record.elements else None
    largest = max((output.max_ulp for output in outputs), default=None)
    return _Comparison(machine.name, done.cycles, share, largest, None, notes, nonfinite)


def _save(file: str, arrays: Mapping[str, Leaf]) -> None:
    """NumPy's format has no narrow floats, so those are saved as float32, which holds them all."""
    with files.replacing(file) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, value in arrays.items():
            array = np.asarray(value)
            if array.dtype.type.__module__ != "numpy":
                array = array.astype(np.float32)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
