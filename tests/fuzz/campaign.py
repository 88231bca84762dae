"""The long fuzzing run. It goes on after a failure, saves the kernel, shrinks it, and counts."""

import argparse
import os
import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from cases import Case
from compare import CPUS, EVERY_WAY, MODELS, runs_here
from generator import seeded
from planted import BUGS
from tensix_python import CHIPS
from worker import Worker

# These run for one kernel in so many. The periods share no factor, so every pairing comes up.
SHARES = {"reference": 7, "passes": 37, "calls": 41, "short_rows": 3, "native": 5}
MODEL_PERIOD = 11
LEAST_COMPARED = 0.25  # of the kernels that a model is given
FAIR_SAMPLE = 10


def model_in_turn(seed):
    return dict(enumerate(MODELS)).get(seed % MODEL_PERIOD)


def kernel_numbered(seed):
    return seeded(seed, for_model=model_in_turn(seed))


def ways_in_turn(seed, text):
    cpu = list(CPUS)[seed % len(CPUS)]
    ways = [cpu] if runs_here(cpu) else [cpu, "cpu"]
    ways += [way for way, share in SHARES.items() if seed % share == 0]
    model = Case(text).intrinsics or model_in_turn(seed)
    return [*ways, *(CHIPS if Case(text).intrinsics in CHIPS else [model] if model else [])]


def idle_models(counts):
    """Those that refused or escaped comparison so often that passing says little."""
    tried = {key.removesuffix(": tried"): n for key, n in counts.items() if key.endswith(": tried")}
    return [
        name
        for name, n in tried.items()
        if n >= FAIR_SAMPLE and counts[f"{name}: compared"] < LEAST_COMPARED * n
    ]


def report(path, text, failure):
    comments = "".join(f"# {line}\n" for line in str(failure).strip().splitlines())
    path.write_text(comments + text)


def jobs(options):
    for path in options.cases:
        text = path.read_text()
        own = Case(text).intrinsics
        yield path.stem, text, [x for x in EVERY_WAY if x not in MODELS or own in (x, None)]
    for seed in () if options.cases else range(options.seed, options.seed + options.count):
        text = kernel_numbered(seed)
        yield seed, text, ways_in_turn(seed, text)


def run(options, worker):
    totals, kinds, start = Counter(), Counter(), time.monotonic()
    for name, text, ways in jobs(options):
        if time.monotonic() - start > 60 * options.minutes:
            break
        if not re.search(options.only, text):
            continue
        ways = options.ways or ways
        counts, failure = worker.check(text, ways)
        totals.update(counts + Counter(kernels=1))
        if failure:
            kinds[kind := f"{failure.way}: {failure.symptom}"] += 1
            report(path := options.out / f"{name}.txt", text, failure)
            if options.shrink and (kinds[kind] == 1 or options.cases):
                small = worker.shrunk(text, ways, failure, options.shrink)
                report(path := path.with_stem(f"{name}-shrunk"), *small)
            print(f"{path}: {kind}", flush=True)
    if not options.cases:
        kinds.update(f"{name}: too few comparisons" for name in idle_models(totals))
    for name, count in sorted(totals.items()):
        print(f"{count:7} {name}")
    for kind, count in kinds.most_common():
        print(f"{count:7} FAILED {kind}")
    print(f"{totals['kernels']} kernels, {kinds.total()} failed, {time.monotonic() - start:.0f} s")
    return bool(kinds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("cases", nargs="*", type=Path, help="saved cases to run again, in every way")
    option("--count", type=int, default=30_000)
    option("--seed", type=int, default=0, help="of the first kernel; the rest count on from it")
    option("--minutes", type=float, default=float("inf"), help="stop early after this long")
    option(
        "--ways",
        nargs="+",
        choices=[*EVERY_WAY, "native"],
        help="run these for every kernel, not in turn",
    )
    option("--only", default="", metavar="REGEX", help="pass over the kernels that do not match")
    option("--shrink", type=float, default=30, help="seconds for the first failure of each kind")
    option("--plant", choices=BUGS, help="break the compiler on purpose")
    option("--out", type=Path, default=Path(tempfile.gettempdir(), "kdsl-fuzz"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    os.environ["KDSL_CACHE_DIR"] = os.devnull  # nothing here is worth keeping
    with Worker(options.plant) as worker:
        return run(options, worker)


if __name__ == "__main__":
    sys.exit(main())
