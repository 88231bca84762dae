"""Kernels that between them need most of a CPU's code generator, each with a maker of arguments."""

import numpy as np

import kdsl

KERNELS = {}
N = 203


def case(make, **options):
    def register(function):
        KERNELS[function.__name__] = kdsl.kernel(function, **options), make
        return function

    return register


def floats(rng, dtype=np.float32):
    return rng.uniform(-3, 3, N).astype(dtype)


def integers(rng, dtype):
    info = np.iinfo(dtype)
    return rng.integers(info.min, info.max, N, dtype) >> rng.integers(0, info.bits, N, dtype)


@case(lambda r: (np.float32(0.3), floats(r, np.float16), floats(r), floats(r, np.float64)))
def multiply_adds(k, half, single, double):
    for i in range(len(half)):
        half[i] += half[i] * np.float16(k)
        single[i] += k * single[i]
        double[i] -= double[i] * single[i]


@case(lambda r: (floats(r), floats(r)), reorder=True)
def inner_product(a, b):
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@case(lambda r: (floats(r), np.zeros(N, np.float32)))
def keep_large(a, out):
    n = 0
    for x in a:
        if abs(x) > 1:
            out[n] = np.exp(x)
            n += 1
    return n


@case(lambda r: [integers(r, t) for t in (np.uint8, np.int16, np.uint32, np.int64)])
def count_bits(a, b, c, d):
    for x in (a, b, c, d):
        for i in range(len(x)):
            x[i] = kdsl.ctz(x[i]) + 3 * kdsl.clz(x[i]) + 5 * kdsl.popcount(x[i])


@case(lambda r: (integers(r, np.int32), integers(r, np.int32), integers(r, np.int64), -11))
def divisions(a, b, c, d):
    for i in range(len(a)):
        a[i] = a[i] // b[i] + a[i] % 7
        c[i] = c[i] // d + c[i] % b[i]


@case(lambda r: (r.integers(1, 9999, N, np.int32), r.integers(1, 9999, N, np.int32)))
def euclid(a, b):
    for i in range(len(a)):
        x, y = a[i], b[i]
        while y:
            x, y = y, x % y
        a[i] = x


@case(lambda r: [r.integers(0, 256, 3 * N).astype(t) for t in (np.int8, np.uint8) * 2])
def byte_dots(a, b, c, d):
    signed, mixed, unsigned = np.int32(0), np.int32(0), 0
    for i in range(len(a)):
        signed += np.int32(a[i]) * np.int32(c[i])
        mixed += np.int32(a[i]) * np.int32(b[i])
        unsigned += int(b[i]) * int(d[i])
    return signed + 3 * np.int64(mixed) + 5 * unsigned


@case(lambda r: (r.normal(size=(7, 29)), r.integers(-29, 29, 29)))
def shuffle_rows(grid, order):
    for row in grid:
        row[:] = row[order] + row[::-1]
