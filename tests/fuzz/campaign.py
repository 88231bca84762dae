"""The long fuzzing run. It goes on after a failure, saves the kernel, shrinks it, and counts."""

import argparse
import faulthandler
import gc
import multiprocessing
import os
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

from compare import EVERY_WAY, MODELS, Mismatch, check
from generator import seeded
from planted import BUGS
from shrink import shrink

# Native code runs for every kernel. These run for one kernel in so many.
SHARES = {"reference": 8, "passes": 32, "calls": 32, "older cpu": 32} | dict.fromkeys(MODELS, 8)
PATIENCE = 120  # seconds for one kernel, after which it counts as a hang


def share_of(seed):
    return [way for n, (way, share) in enumerate(SHARES.items()) if (seed + n) % share == 0]


def _serve(connection, bug):
    faulthandler.enable()
    gc.set_threshold(50_000)
    if bug:
        BUGS[bug]().start()
    while True:
        text, ways, native = connection.recv()
        counts, failure = Counter(), None
        try:
            check(text, ways, counts, native)
        except Mismatch as found:
            failure = (found.way, found.symptom, found.detail)
        except Exception as error:
            failure = ("the case itself", type(error).__name__, str(error))
        connection.send((counts, failure))


class Worker:
    """Checks cases in a process of its own, so that a crash or a hang is one more failure."""

    def __init__(self, bug):
        self.bug, self.process = bug, None

    def check(self, text, ways, native=True, patience=PATIENCE):
        if self.process is None:
            self.connection, theirs = multiprocessing.Pipe()
            self.process = multiprocessing.Process(target=_serve, args=(theirs, self.bug))
            self.process.daemon = True
            self.process.start()
            theirs.close()
        self.connection.send((text, ways, native))
        try:
            if self.connection.poll(patience):
                counts, failure = self.connection.recv()
                return counts, failure and Mismatch(*failure)
            symptom = "hang"
        except EOFError:
            symptom = "crash"
        self.close()
        return Counter(), Mismatch("process", symptom)

    def close(self):
        self.process.kill()
        self.process.join()
        self.process = None

    def shrunk(self, text, ways, failure, seconds):
        """The smallest case found that fails alike, and its failure."""
        blamed = [x for x in ways if failure.way.startswith(x)]
        if failure.way != "process":
            ways = ["passes"] * (" after " in failure.way) + blamed
        native = failure.way.startswith(("cpu", "calls", "process", "reference"))
        failures = {text: failure}

        def fails_alike(candidate):
            found = failures[candidate] = self.check(candidate, ways, native, PATIENCE / 10)[1]
            return found and (found.way, found.symptom) == (failure.way, failure.symptom)

        text = shrink(text, fails_alike, seconds)
        return text, failures[text]


def report(path, text, failure):
    comments = "".join(f"# {line}\n" for line in str(failure).strip().splitlines())
    path.write_text(comments + text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("cases", nargs="*", type=Path, help="saved cases to run again, in every way")
    option("--count", type=int, default=20_000)
    option("--seed", type=int, default=0, help="of the first kernel; the rest count on from it")
    option("--minutes", type=float, default=float("inf"), help="stop early after this long")
    option("--ways", nargs="*", choices=EVERY_WAY, help="run these for every kernel, not by shares")
    option("--no-native", action="store_true", help="leave out the host's native code")
    option("--shrink", type=float, default=30, help="seconds for the first failure of each kind")
    option("--plant", choices=BUGS, help="break a pass on purpose")
    option("--out", type=Path, default=Path(tempfile.gettempdir(), "kdsl-fuzz"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    os.environ["KDSL_CACHE_DIR"] = os.devnull  # nothing here is worth keeping

    worker, totals, kinds, start = Worker(options.plant), Counter(), Counter(), time.monotonic()
    jobs = [(path.stem, path.read_text, EVERY_WAY) for path in options.cases] or (
        (seed, partial(seeded, seed), share_of(seed))
        for seed in range(options.seed, options.seed + options.count)
    )
    for name, make, ways in jobs:
        if time.monotonic() - start > 60 * options.minutes:
            break
        text, ways = make(), ways if options.ways is None else options.ways
        counts, failure = worker.check(text, ways, not options.no_native)
        totals.update(counts + Counter(kernels=1))
        if failure:
            kinds[kind := f"{failure.way}: {failure.symptom}"] += 1
            report(path := options.out / f"{name}.txt", text, failure)
            if options.shrink and (kinds[kind] == 1 or options.cases):
                small = worker.shrunk(text, ways, failure, options.shrink)
                report(path := path.with_stem(f"{name}-shrunk"), *small)
            print(f"{path}: {kind}", flush=True)
    for name, count in sorted(totals.items()):
        print(f"{count:7} {name}")
    for kind, count in kinds.most_common():
        print(f"{count:7} FAILED {kind}")
    print(f"{totals['kernels']} kernels, {kinds.total()} failed, {time.monotonic() - start:.0f} s")
    return bool(kinds)


if __name__ == "__main__":
    sys.exit(main())
