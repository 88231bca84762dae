"""Measures kdsl.math and prints the tables of docs/math.md. `make accuracy` runs it.

    python tools/sweep.py [names ...] [--table f32|sampled|models] [--samples N] [--save FILE]

It exits with 1 if a function misses its bound.
"""

import argparse
import json
import math
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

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
SAMPLES = 2**22


def compiled(name: str, precision: str = "default") -> Any:
    function = getattr(kdsl.math, name)
    if name in BINARY:
        return kdsl.elementwise(lambda x, y: function(x, y))
    return kdsl.elementwise(lambda x: function(x, precision=precision))


def nanoseconds(name: str, dtype: type, precision: str = "default") -> str:
    """For one element, with the arrays in cache and the inputs ordinary."""
    low, high = (0.01, 0.99) if name in ("asin", "acos", "atanh") else (1, 10)
    shape, kernel = (2 + (name in BINARY), 8192), compiled(name, precision)
    *inputs, out = np.random.default_rng(0).uniform(low, high, shape).astype(dtype)
    best = min(timeit.repeat(lambda: kernel(*inputs, out=out), number=5, repeat=200))
    return f"{best / 5 / len(out) * 1e9:.2f}"


def finer(name: str) -> Callable[..., Any]:
    """A reference with more precision than float64."""
    if np.finfo(np.longdouble).nmant <= 52:
        sys.exit("measuring f64 needs a long double wider than float64, which this platform lacks")
    if name not in ("erf", "erfc"):
        return lambda *xs: REFERENCES[name](*(x.astype(np.longdouble) for x in xs))

    def reference(x: np.ndarray) -> np.ndarray:
        y, mp = UNARY[name](x).astype(np.longdouble), mpmath.mp.clone()
        mp.prec, curved = 80, (x != 0) & (abs(x) < 30)
        y[curved] = [np.longdouble(mp.nstr(getattr(mp, name)(v), 22)) for v in x[curved]]
        return y

    return reference


def spared(reference: Callable[..., Any]) -> Callable[..., Any]:
    """For consecutive inputs: a monotonic function with one value at both ends has it between."""

    def quicker(x: np.ndarray) -> np.ndarray:
        ends = reference(x[[0, -1]])
        return (
            np.full(len(x), ends[0]) if ends[:1].tobytes() == ends[1:].tobytes() else reference(x)
        )

    return quicker


class Found(NamedTuple):
    max_ulp: float
    worst: str
    misrounded: int
    special_mismatches: int

    def within(self, bound: float) -> bool:
        return self.max_ulp < bound and not self.special_mismatches

    def __str__(self) -> str:
        return f"{math.ceil(self.max_ulp * 1000) / 1000:.3f}"


class Sweeps:
    """Runs each sweep, unless the file of saved ones has it."""

    def __init__(self, samples: int | None, file: Path | None) -> None:
        self.samples, self.file = samples, file
        self.saved = json.loads(file.read_text()) if file and file.exists() else {}

    def __call__(
        self,
        name: str,
        dtype: type,
        samples: int | None = None,
        precision: str = "default",
        target: str = "cpu",
    ) -> Found:
        samples = self.samples or samples
        key = f"{name} {dtype.__name__} {samples} {precision} {target}"
        if key not in self.saved:
            reference = finer(name) if dtype is kdsl.f64 else REFERENCES[name]
            if not samples and name not in ("sin", "cos", "tan"):
                reference = spared(reference)
            domain = FAST[name] if precision == "fast" else None
            kernel = compiled(name, precision)
            r = kdsl.accuracy(kernel, reference, dtype, target, domain, samples=samples)
            self.saved[key] = r.max_ulp, str(r.worst), r.misrounded, r.special_mismatches
            if self.file:
                self.file.write_text(json.dumps(self.saved, indent=1))
        return Found(*self.saved[key])


def f32_row(name: str, sweep: Sweeps) -> Row:
    found = sweep(name, kdsl.f32)
    cells = [str(found), found.worst, nanoseconds(name, kdsl.f32)]
    if name not in FAST:
        return [*cells, "", "", ""], found.within(1)
    fast = sweep(name, kdsl.f32, precision="fast")
    cells += [str(fast), fast.worst, nanoseconds(name, kdsl.f32, "fast")]
    return cells, found.within(1) and fast.within(4)


def sampled_row(name: str, sweep: Sweeps) -> Row:
    double = sweep(name, kdsl.f64, 2**16 if name in ("erf", "erfc") else SAMPLES)
    cells, good = [str(double), nanoseconds(name, kdsl.f64), "", ""], double.within(1)
    if name in BINARY:
        single = sweep(name, kdsl.f32, SAMPLES)
        cells[2:] = str(single), nanoseconds(name, kdsl.f32)
        good &= single.within(1)
    narrow = [sweep(name, dtype, SAMPLES) for dtype in NARROW]
    wrong = sum(found.misrounded + found.special_mismatches for found in narrow)
    return [*cells, str(wrong)], good and not wrong


def models_row(name: str, sweep: Sweeps) -> Row:
    found = [sweep(name, kdsl.f32, 2**10, target=model) for model in MODELS]
    return list(map(str, found)), all(each.max_ulp < 3 for each in found)


TABLES = {
    "f32": (f32_row, UNARY, "ulp | worst input | ns | fast: ulp | worst input | ns"),
    "sampled": (sampled_row, REFERENCES, "f64 ulp | ns | f32 ulp | ns | narrow results misrounded"),
    "models": (models_row, REFERENCES, " | ".join(MODELS)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the error and speed of kdsl.math.")
    parser.add_argument("names", nargs="*", help="functions to measure; all by default")
    parser.add_argument("--table", choices=TABLES, default="f32")
    parser.add_argument("--samples", type=int, help="try this many inputs, for a quick look")
    parser.add_argument("--save", type=Path, help="keep errors here, and resume from them")
    options = parser.parse_args()
    row, known, heading = TABLES[options.table]
    if unknown := set(options.names) - set(known):
        parser.error(f"this table has no {', '.join(unknown)}; choose from {', '.join(known)}")
    print(f"| Function | {heading} |\n|---|{'--:|' * (heading.count('|') + 1)}", flush=True)
    sweep, failed = Sweeps(options.samples, options.save), []
    for name in options.names or known:
        cells, good = row(name, sweep)
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
        failed += [] if good else [name]
    if failed:
        sys.exit(f"past the bound, or wrong at a special value: {', '.join(failed)}")


if __name__ == "__main__":
    main()
