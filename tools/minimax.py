"""Derives every constant of the maths library.

    python tools/minimax.py            rewrite kdsl/library/math/coefficients.py
    python tools/minimax.py --check    fail if that file is not what this script derives

Each polynomial is a weighted minimax fit on a dense grid, by the package's fitter. Its last step
and the rounding are in mpmath, so every machine derives the same digits.
"""

import argparse
import sys
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp
from mpmath import mpf

from kdsl.study.approximate.fit import exact_minimax

OUTPUT = Path(__file__).parents[1] / "kdsl/library/math/coefficients.py"
PRECISION = {"f32": 24, "f64": 53}
MAX_EXPONENT = {"f32": 128, "f64": 1024}
WORKING_BITS = 256
POINTS_A_TERM = 30

Curve = Callable[[mpf], mpf]


@dataclass(frozen=True)
class Fit:
    """A polynomial P(t) close to `target`; `weight` turns its error into the result's."""

    name: str
    meaning: str
    target: Curve
    weight: Curve
    low: float
    high: float | dict[str, float]
    terms: dict[str, int]


def odd_series(name: str, f: Curve, reach: float, **terms: int) -> Fit:
    """f(x) = x + x^3 P(x^2) up to |x| = reach, in relative error."""
    return Fit(
        name,
        f"{name.removesuffix('_FAST').lower()}(x) = x + x^3 P(x^2)",
        lambda z: (f(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / f(mp.sqrt(z)),
        0,
        reach * reach,
        terms,
    )


def exp_series(name: str, **terms: int) -> Fit:
    return Fit(
        name,
        "exp(r) = 1 + r + r^2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.exp(r),
        -0.3467,
        0.3467,
        terms,
    )


def exp2_series(name: str, **terms: int) -> Fit:
    meaning = "2^r = 1 + r P(r)"
    return Fit(name, meaning, lambda r: (2**r - 1) / r, lambda r: abs(r) / 2**r, -0.5, 0.5, terms)


def atanh_ratio(z: mpf) -> mpf:
    """2 atanh(s / 2) / s, where z = s^2."""
    return 2 * mp.atanh(mp.sqrt(z) / 2) / mp.sqrt(z)


def scaled_erfc(t: mpf) -> mpf:
    x = (2 + 2 * t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


FITS = [
    exp_series("EXP", f32=5, f64=10),
    exp_series("EXP_FAST", f32=4),
    exp2_series("EXP2", f32=6, f64=11),
    exp2_series("EXP2_FAST", f32=5),
    Fit(
        "EXPM1",
        "expm1(r) = r + r^2/2 + r^3 P(r)",
        lambda r: (mp.expm1(r) - r - r**2 / 2) / r**3,
        lambda r: abs(r**3 / mp.expm1(r)),
        -0.3467,
        0.3467,
        {"f32": 5, "f64": 10},
    ),
    Fit(
        "LOG",
        "2 atanh(s/2) = s + s^3 P(s^2)",
        lambda z: (atanh_ratio(z) - 1) / z,
        lambda z: z,
        0,
        0.1178,
        {"f32": 3, "f64": 7},
    ),
    Fit(
        "LOG_FINE",
        "2 atanh(s/2) = s + s^3/12 + s^5 P(s^2)",
        lambda z: (atanh_ratio(z) - 1 - z / 12) / z**2,
        lambda z: z**2,
        0,
        0.1178,
        {"f32": 3, "f64": 7},
    ),
    Fit("CBRT", "cbrt(m) = P(m)", mp.cbrt, lambda m: 1 / mp.cbrt(m), 0.707, 1.415,
        {"f32": 5, "f64": 5}),
    odd_series("SIN", mp.sin, 0.8, f32=3, f64=6),
    odd_series("SIN_FAST", mp.sin, 1.575, f32=4),
    Fit(
        "COS",
        "cos(x) = 1 - x^2/2 + x^4 P(x^2)",
        lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2,
        lambda z: z**2 / mp.cos(mp.sqrt(z)),
        0,
        0.64,
        {"f32": 3, "f64": 6},
    ),
    odd_series("ASIN", mp.asin, 0.5, f32=6, f64=13),
    odd_series("ATAN", mp.atan, 0.5, f32=6, f64=13),
    odd_series("TANH", mp.tanh, 1, f32=7, f64=16),
    Fit(
        "ERF",
        "erf(x) = x + x P(x^2)",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        0,
        0.8282,
        {"f32": 7, "f64": 12},
    ),
    Fit(
        "ERF_TAIL",
        "erf(x) = 1 - exp(P(x - 1) - x^2)",
        lambda t: mp.log(mp.erfc(t + 1)) + (t + 1) ** 2,
        lambda t: mp.erfc(t + 1),
        -0.09,
        {"f32": 3, "f64": 5},
        {"f32": 7, "f64": 19},
    ),
    Fit(
        "ERFC",
        "erfc(x) = exp(-x^2) (5/4 + P((x - 2) / (x + 2))) / (1 + 2x)",
        lambda t: scaled_erfc(t) - 1.25,
        lambda t: 1 / scaled_erfc(t),
        -0.6,
        {"f32": 0.68, "f64": 0.87},
        {"f32": 11, "f64": 25},
    ),
]  # fmt: skip


def rounded(value: mpf, bits: int) -> mpf:
    with mp.workprec(bits):
        return +value


def round_in_turn(exact: list[mpf], rows: list[list[mpf]], bits: int) -> list[mpf]:
    """Rounds from the lowest power up; the higher ones absorb each rounding by least squares."""
    columns = list(zip(*rows, strict=True))
    gram = mp.matrix([[mp.fdot(a, b) for a in columns] for b in columns])
    result = list(exact)
    for k in range(len(result)):
        lost = result[k] - rounded(result[k], bits)
        result[k] -= lost
        if k + 1 < len(result):
            for j, share in enumerate(mp.lu_solve(gram[k + 1 :, k + 1 :], gram[k + 1 :, k]), k + 1):
                result[j] += share * lost
    return result


def solve(fit: Fit, dtype: str) -> tuple[list[mpf], mpf]:
    """The rounded coefficients, lowest power first, and their largest weighted error."""
    terms, low = fit.terms[dtype], mpf(fit.low)
    high = mpf(fit.high[dtype] if isinstance(fit.high, dict) else fit.high)
    size = POINTS_A_TERM * terms
    grid = [low + (high - low) * mp.sinpi(mpf(i + 0.5) / (2 * size)) ** 2 for i in range(size)]
    weights = [fit.weight(t) for t in grid]
    rows = [[w * t**k for k in range(terms)] for t, w in zip(grid, weights, strict=True)]
    targets = [fit.target(t) for t in grid]
    goals = [w * target for target, w in zip(targets, weights, strict=True)]
    result = round_in_turn(exact_minimax(grid, targets, weights, terms), rows, PRECISION[dtype])
    return result, max(abs(mp.fdot(row, result) - g) for row, g in zip(rows, goals, strict=True))


def pieces(value: mpf, *widths: int) -> Iterator[mpf]:
    """Numbers of these many bits whose sum is nearest to `value`."""
    for bits in widths:
        yield rounded(value, bits)
        value -= rounded(value, bits)


def two_over_pi(dtype: str) -> Iterator[mpf]:
    bits = PRECISION[dtype]
    count = (MAX_EXPONENT[dtype] - bits - 2) // bits + 5
    with mp.workprec(bits * (count + 2)):
        digits = int(mp.ldexp(2 / mp.pi, bits * count))
    for k in reversed(range(count)):
        yield mp.ldexp((digits >> bits * k) % 2**bits, -bits)


def constants(dtype: str) -> dict[tuple[str, str], Iterator[mpf]]:
    bits = PRECISION[dtype]
    short = bits - MAX_EXPONENT[dtype].bit_length()
    return {
        ("LN2", "log(2); an exponent times the first piece is exact"): pieces(+mp.ln2, short, bits),
        ("LOG2_E", "1 / log(2)"): pieces(1 / mp.ln2, bits, bits),
        ("LOG10_E", "1 / log(10)"): pieces(1 / mp.ln10, bits, bits),
        ("TWELFTH", "1 / 12"): pieces(mpf(1) / 12, bits, bits),
        ("HALF_PI", "pi / 2"): pieces(mp.pi / 2, bits, bits, bits),
        ("TWO_OVER_PI", "The digits of 2 / pi, a significand at a time"): two_over_pi(dtype),
    }


def table(name: str, comment: str, entries: dict[str, list[mpf]]) -> str:
    lines = [f"# {comment}", f"{name}: Table = {{"]
    for dtype, values in entries.items():
        digits = [f"{float(v):.9g}" if dtype == "f32" else repr(float(v)) for v in values]
        text = f"{dtype.upper()}: ({', '.join(digits)}),"
        lines += textwrap.wrap(text, 100, initial_indent=" " * 4, subsequent_indent=" " * 10)
    return "\n".join([*lines, "}"])


HEADER = '''"""Written by tools/minimax.py; change that, not this.

Polynomials list the lowest power first. Other constants are sums of pieces, the largest first.
"""

from kdsl.ir.types import F32, F64, Type

Table = dict[Type, tuple[float, ...]]

# fmt: off'''


def source() -> str:
    parts = [HEADER]
    with mp.workprec(WORKING_BITS):
        split = {dtype: constants(dtype) for dtype in PRECISION}
        for key in split["f32"]:
            parts.append(table(*key, {dtype: list(split[dtype][key]) for dtype in PRECISION}))
        for fit in FITS:
            solved = {dtype: solve(fit, dtype) for dtype in fit.terms}
            errors = " and ".join(f"2^{float(mp.log(e, 2)):.1f}" for _, e in solved.values())
            entries = {dtype: values for dtype, (values, _) in solved.items()}
            parts.append(table(fit.name, f"{fit.meaning}, within {errors}", entries))
    return "\n\n".join(parts) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description="Derive the maths library's constants.")
    parser.add_argument("--check", action="store_true", help="compare instead of writing")
    if not parser.parse_args().check:
        OUTPUT.write_text(source())
    elif OUTPUT.read_text() != source():
        sys.exit(f"{OUTPUT} is out of date: run tools/minimax.py")


if __name__ == "__main__":
    main()
