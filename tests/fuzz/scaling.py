"""Prints the time and memory that a first call takes, for kernels of 200 and 2,000 statements."""

import os
import resource
import subprocess
import sys
import time

from cases import Case

import kdsl

# Each makes statement `k` of a kernel, and says whether the statements share one loop.
SHAPES = {
    "arithmetic in a loop": (True, lambda k: f"x = x * {k % 7 + 2} + (a[i] ^ {k})"),
    "branches in a loop": (True, lambda k: f"if x & {k % 13 + 1}: x += a[i] + {k}"),
    "loads and stores in a loop": (True, lambda k: f"b[i + {k}] = a[i + {k % 50}] + x"),
    "indexed statements": (False, lambda k: f"b[{k}] = a[{k % 50}] + b[{k // 2}]"),
    "one loop each": (False, lambda k: f"for i in range(n): b[i] += a[i] ^ {k}"),
}


def first_call(shape, count):
    in_loop, statement = SHAPES[shape]
    lines = [statement(k) for k in range(count)]
    if in_loop:
        lines = ["for i in range(n):", *(f"    {x}" for x in ("x = a[i]", *lines, "b[i] = x"))]
    text = "\n    ".join(["def kernel(a, b, n):", *lines])
    case = Case(f"{text}\ndef arguments():\n    return data(i32, 3000), data(i32, 3001), 40\n")
    got, want = case.arguments()[0], case.arguments()[0]
    with case.readable():
        start = time.process_time()
        kdsl.kernel(case.function)(*got)
        seconds = time.process_time() - start
    case.function(*want)
    assert (got[1] == want[1]).all()
    return seconds


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def measure(shape, count):
    first_call(shape, 2)  # loads LLVM and the library
    before, seconds = peak_megabytes(), first_call(shape, count)
    print(f"{shape:28}{count:6}{seconds:8.2f} s{peak_megabytes() - before:6.0f} MB")


if __name__ == "__main__":
    os.environ["KDSL_CACHE_DIR"] = os.devnull
    if sys.argv[1:]:
        measure(sys.argv[1], int(sys.argv[2]))
    else:
        for shape in SHAPES:
            for count in ("200", "2000"):
                subprocess.run([sys.executable, "-Wignore", __file__, shape, count], check=False)
