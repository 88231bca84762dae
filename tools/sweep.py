"""Measures kdsl.math and prints the tables of docs/math.md. `make accuracy` runs it.

    python tools/sweep.py [names ...] [--table f32|sampled|models] [--samples N] [--save FILE]

It exits with 1 if a function misses its bound.
"""

import argparse
import json
import math
import sys
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import mpmath
import numpy as np

import kdsl

Row = tuple[list[str], bool]  # the cells, and whether the bounds hold


def from_libm(function: Callable[[float], float], linear: Callable[[Any], Any]) -> Any:
    """NumPy has no erf. A call costs much, so it is spared where float64 sees a straight line."""

    def reference(x: np.ndarray) -> np.ndarray:
        y = linear(np.where(abs(x) >= 30, np.sign(x), 2 / math.sqrt(math.pi) * x))
        curved = (abs(x) > 2.0**-27) & (abs(x) < 30)
        y[curved] = np.fromiter(map(function, x[curved].tolist()), np.float64)
        return y

    return reference


UNARY = {
    "exp": np.exp, "exp2": np.exp2, "expm1": np.expm1,
    "log": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p,
    "sqrt": np.sqrt, "rsqrt": lambda x: 1 / np.sqrt(x), "cbrt": np.cbrt,
    "reciprocal": np.reciprocal, "sin": np.sin, "cos": np.cos, "tan": np.tan,
    "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan,
    "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh,
    "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh,
    "erf": from_libm(math.erf, lambda y: y), "erfc": from_libm(math.erfc, lambda y: 1 - y),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}  # fmt: skip
BINARY = {"pow": np.power, "atan2": np.arctan2, "hypot": np.hypot, "fmod": np.fmod}
REFERENCES = UNARY | BINARY
NORMAL = (2.0**-126, float(np.finfo(np.float32).max))
# The functions with a fast form of their own, and its domain. None is every input.
FAST = {
    "exp": (-87, 88), "exp2": (-126, 127), "log": NORMAL, "log2": NORMAL, "rsqrt": None,
    "sin": (-32768, 32768), "cos": (-32768, 32768), "tanh": None, "sigmoid": (-87, math.inf),
}  # fmt: skip
NARROW = (kdsl.f16, kdsl.bf16, kdsl.float8_e4m3fn, kdsl.float8_e4m3, kdsl.float8_e5m2)
MODELS = ("pe", "wormhole", "ascend", "tpc")


def compiled(name: str, precision: str = "default") -> Any:
    function = getattr(kdsl.math, name)
    if name in BINARY:
        return kdsl.elementwise(lambda x, y: function(x, y))
    return kdsl.elementwise(lambda x: function(x, precision=precision))


def nanoseconds(name: str, precision: str, dtype: type) -> str:
    """For one element, with the arrays in cache and the inputs ordinary."""
    low, high = (0.01, 0.99) if name in ("asin", "acos", "atanh") else (1, 10)
    *inputs, out = np.random.default_rng(0).uniform(low, high, (2 + (name in BINARY), 8192))
    inputs, out, kernel = (
        [x.astype(dtype) for x in inputs],
        out.astype(dtype),
        compiled(name, precision),
    )
    best = min(timeit.repeat(lambda: kernel(*inputs, out=out), number=5, repeat=200))
    return f"{best / 5 / len(out) * 1e9:.2f}"


def error(report: Any) -> str:
    wrong = f" ({report.special_mismatches} special values wrong)"
    return f"{math.ceil(report.max_ulp * 1000) / 1000:.3f}" + wrong * bool(
        report.special_mismatches
    )


def holds(report: Any, bound: float) -> bool:
    return report.max_ulp < bound and not report.special_mismatches


def f32_row(name: str, samples: int | None) -> Row:
    cells, good = [], True
    for precision, domain, bound in [("default", None, 1), ("fast", FAST.get(name), 4)]:
        if precision == "fast" and name not in FAST:
            return [*cells, "", "", ""], good
        kernel = compiled(name, precision)
        report = kdsl.accuracy(kernel, UNARY[name], kdsl.f32, domain=domain, samples=samples)
        cells += [error(report), f"{report.worst!s}", nanoseconds(name, precision, kdsl.f32)]
        good &= holds(report, bound)
    return cells, good


def finer(name: str) -> Callable[..., Any]:
    """A reference with more precision than float64."""
    if np.finfo(np.longdouble).nmant <= 52:
        sys.exit("measuring f64 needs a long double wider than float64, which this platform lacks")
    if name not in ("erf", "erfc"):
        return lambda *xs: REFERENCES[name](*(x.astype(np.longdouble) for x in xs))

    def reference(x: np.ndarray) -> np.ndarray:
        y = UNARY[name](x).astype(np.longdouble)
        curved = (x != 0) & (abs(x) < 30)
        y[curved] = [np.longdouble(mpmath.nstr(getattr(mpmath, name)(v), 22)) for v in x[curved]]
        return y

    mpmath.mp.prec = 80
    return reference


def sampled_row(name: str, samples: int | None) -> Row:
    kernel, reference = compiled(name), REFERENCES[name]
    count = samples or (2**18 if name in ("erf", "erfc") else 2**24)
    double = kdsl.accuracy(kernel, finer(name), kdsl.f64, samples=count)
    cells, good = [error(double), nanoseconds(name, "default", kdsl.f64), "", ""], holds(double, 1)
    if name in BINARY:
        single = kdsl.accuracy(kernel, reference, kdsl.f32, samples=count)
        cells[2:] = error(single), nanoseconds(name, "default", kdsl.f32)
        good &= holds(single, 1)
    narrow = [kdsl.accuracy(kernel, reference, t, samples=max(count, 2**16)) for t in NARROW]
    wrong = sum(report.misrounded + report.special_mismatches for report in narrow)
    return [*cells, str(wrong)], good and not wrong


def models_row(name: str, samples: int | None) -> Row:
    kernel, reference = compiled(name), REFERENCES[name]
    reports = [
        kdsl.accuracy(kernel, reference, kdsl.f32, m, samples=samples or 2**12) for m in MODELS
    ]
    return [error(report) for report in reports], all(report.max_ulp < 3 for report in reports)


TABLES = {
    "f32": (f32_row, UNARY, "ulp | worst input | ns | fast: ulp | worst input | ns"),
    "sampled": (sampled_row, REFERENCES, "f64 ulp | ns | f32 ulp | ns | narrow results misrounded"),
    "models": (models_row, REFERENCES, " | ".join(MODELS)),
}


def rows(table: str, names: list[str], samples: int | None, save: Path | None) -> Iterator[Row]:
    measure, known, _ = TABLES[table]
    saved = json.loads(save.read_text()) if save and save.exists() else {}
    for name in names or known:
        key = f"{table} {name} {samples}"
        if key not in saved:
            saved[key] = measure(name, samples)
            if save:
                save.write_text(json.dumps(saved, indent=1))
        cells, good = saved[key]
        yield [f"`{name}`", *cells], good


def main() -> int:
    parser = argparse.ArgumentParser(description="Measure the error and speed of kdsl.math.")
    parser.add_argument("names", nargs="*", help="functions to measure; all by default")
    parser.add_argument("--table", choices=TABLES, default="f32")
    parser.add_argument("--samples", type=int, help="try this many inputs, for a quick look")
    parser.add_argument("--save", type=Path, help="keep rows here, and resume from them")
    options = parser.parse_args()
    _, known, heading = TABLES[options.table]
    if unknown := set(options.names) - set(known):
        parser.error(f"this table has no {', '.join(unknown)}; choose from {', '.join(known)}")
    print(f"| Function | {heading} |\n|---|{'--:|' * (heading.count('|') + 1)}", flush=True)
    failed = False
    for cells, good in rows(options.table, options.names, options.samples, options.save):
        print(f"| {' | '.join(cells)} |", flush=True)
        failed |= not good
    return failed


if __name__ == "__main__":
    sys.exit(main())
