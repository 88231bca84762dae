"""Kernels of every kind on the PE, against plain Python."""

import numpy as np
import pytest
from oracle import assert_same, copies, line_of, ulp_error

import kdsl

INTEGERS = [np.int16, np.uint16, np.int32, np.uint32]


def agree(function, *args, target="pe"):
    want, got = copies(args), copies(args)
    with np.errstate(all="ignore"):
        value = function(*want)
    run = kdsl.kernel(function, fuse=False).run(*got, target=target)
    for x, y in zip(got, want, strict=True):
        assert_same(x, y)
    pairs = zip(run.value, value, strict=True) if isinstance(value, tuple) else [(run.value, value)]
    for x, y in pairs:
        assert x is y or assert_same(x, y) is None
    assert run.cycles == sum(line.cycles for line in run.lines.values())
    return run


def integers(rng, dtype, n):
    info = np.iinfo(dtype)
    x = rng.integers(info.min, info.max, n, dtype, endpoint=True)
    x >>= rng.integers(0, info.bits, n).astype(dtype)
    x[:5] = 0, 1, info.min, info.max, dtype(1) - dtype(1) + (-1 if info.min else 2)
    return rng.permutation(x)


def matmul(a, b, c):
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def triangle(a, b, c):
    for i in range(len(a)):
        for j in range(i):
            c[i, j] = a[j, i] - b[i, j]


def first_above(a, b, c):
    for i in range(len(a)):
        for j in range(a.shape[1]):
            if a[i, j] > 2 * b[i, j]:
                break
            if a[i, j] < b[i, j] and not j % 2:
                continue
            c[i, j] = j
        else:
            return i
    return -1


def chain(a, b, c):
    for i in range(a.shape[1]):
        p = a[0, i] * b[0, i]
        a[0, i] = abs(p - 3) + a[1, i]
        c[0, i] = -p * a[1, i] + b[1, i] * 0.5


def rows(a, b, c):
    a[1:] = a[:-1] + b[1:]
    c[:, 1:] = c[:, :-1]
    b[0, ::-1] = b[0]
    return a * 2 - b


def totals(a, b, c):
    total, largest, where = 0.0, a[0, 0], 0
    for i in range(len(a)):
        total += a[i, 1]
    step = b[0, 0]
    for _ in range(5):
        total += step
    for i, x in enumerate(b[2]):
        if x > largest:
            largest, where = x, i
    return total, largest, where


def relax(a, b, c):
    old = a[0].copy()
    for _ in range(4):
        new = np.zeros_like(old)
        for i in range(1, len(old) - 1):
            new[i] = (old[i - 1] + old[i + 1]) * 0.5
        old = new
    return old


def swap_buffers(a, b, c):
    x, y = a[0], b[0]
    for _ in range(3):
        for i in range(1, len(x)):
            y[i] = x[i] - x[i - 1]
        x, y = y, x
    return x


def flags(a, b, c):
    low = a < b
    count = 0
    for i in range(len(a)):
        p, q, r, s = low[i, 0], a[i, 1] > 2, b[i, 2] < 3, a[i, 3] >= b[i, 3]
        t = c[i, 0] != c[i, 1]
        count += (p ^ q) + (r | s) + (not t) + (p == s) + (q & ~r)
    return low, count


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    "function", [matmul, triangle, first_above, chain, rows, totals, relax, swap_buffers, flags]
)
def test_nests_and_control_flow(rng, function, dtype):
    agree(function, *rng.uniform(1, 4, (3, 7, 7)).astype(dtype))


def arithmetic(a, b, out):
    for i in range(len(a)):
        x, y = a[i], b[i]
        out[0, i], out[1, i], out[2, i] = x * y - ~x, x // y, x % y
        out[3, i], out[4, i], out[5, i] = x >> (y & 63), x << (y & 63), -abs(x) ^ max(x, y)
        out[6, i], out[7, i], out[8, i] = kdsl.clz(x), kdsl.ctz(x), kdsl.popcount(x)
        out[9, i] = x // 7 + x % 10 + (x <= y)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic(rng, dtype):
    agree(arithmetic, integers(rng, dtype, 40), integers(rng, dtype, 40), np.zeros((10, 40), dtype))


@pytest.mark.parametrize("source", [*INTEGERS, np.bool_, np.float16, np.float32])
def test_conversions(rng, source):
    def convert(x, outputs):
        for out in outputs:
            for i in range(len(x)):
                out[i] = out.dtype.type(x[i])

    x = integers(rng, source, 30) if source in INTEGERS else rng.uniform(0, 3e4, 30).astype(source)
    outputs = tuple(np.zeros(30, t) for t in (*INTEGERS, np.bool_, np.float16, np.float32))
    kdsl.kernel(convert).run(x, outputs, target="pe")
    for out in outputs:
        with np.errstate(all="ignore"):
            assert_same(out, x.astype(out.dtype))


def test_gathers_scatters_and_run_time_trips(rng):
    def histogram(n, x, table):
        counts = np.zeros(8, np.int32)
        for i in range(n):
            counts[x[i]] += table[-x[i]]
        return counts

    x = rng.integers(0, 8, 50).astype(np.int16)
    for n in (-3, 0, 41):
        agree(histogram, n, x, np.arange(8, dtype=np.int32))
    with pytest.raises(IndexError, match=r"\bx\b"):
        kdsl.kernel(histogram).run(51, x, np.arange(8, dtype=np.int32), target="pe")


def test_more_live_values_than_registers(rng):
    def crowded(x):
        a, b, c, d, e, f, g, h, i, j, k, m = x
        for trip in range(5):
            a, b, c, d, e, f = a + m, b ^ a, c + b, d ^ c, e + d, f ^ e
            g, h, i, j, k, m = g + f, h ^ g, i + h, j ^ i, k + j, m ^ k + trip
        return a, b, c, d, e, f, g, h, i, j, k, m

    assert "[spill" in agree(crowded, tuple(integers(rng, np.int32, 12))).listing


def test_more_streams_than_descriptor_registers(rng):
    def wide(a, out):
        for _ in range(2):
            for i in range(a.shape[1]):
                for row in tuple(range(36)):
                    out[row, i] = max(out[row, i], a[row, i]) + 1

    agree(wide, *rng.uniform(1, 4, (2, 36, 5)).astype(np.float16))


def test_temporaries_that_do_not_fit_give_way_to_an_element_loop(rng):
    def polynomial(a, out):
        for i in range(len(a)):
            out[i] = (a[i] + 1) * (a[i] - 2)

    assert "temporary" in agree(polynomial, *np.ones((2, 100), np.float32)).listing
    assert "vectors=false" in agree(polynomial, *np.ones((2, 5000), np.float32)).listing


def test_python_integers_are_checked_and_bounds_are_kept():
    @kdsl.kernel
    def collatz(n):
        steps = 0
        while kdsl.bounded(n != 1, 200):
            n = 3 * n + 1 if n & 1 else n >> 1
            steps += 1
        kdsl.printf("%d steps\n", steps)
        return steps

    run = collatz.run(27, target="pe")
    assert (run.value, run.printed) == (111, "111 steps\n")
    with pytest.raises(kdsl.MachineError, match="200"):
        collatz.run(0, target="pe")
    with pytest.raises(kdsl.MachineError, match=f":{line_of(collatz, '3 * n')}.*overflows"):
        collatz.run(2**30 + 1, target="pe")


def test_division_is_within_an_ulp_and_ieee_at_the_edges(rng):
    divide = kdsl.elementwise(lambda a, b: a / b, target="pe")
    a, b = rng.integers(0, 2**32, (2, 600), np.uint32).view(np.float32)
    edges = np.array([0, -0.0, np.inf, -np.inf, np.nan, 1, 1e-45, -3e38], np.float32)
    with np.errstate(all="ignore"):
        assert kdsl.ulp(divide(a, b), a / b).max() == 1
        got, want = divide(edges[:5, None], edges), edges[:5, None] / edges
        assert_same(got, want)
        assert_same(divide(edges, edges[:5, None]), edges / edges[:5, None])
    assert divide(np.float32(41), np.float32(41)) == np.float32(0.99999994)
    a, b = rng.uniform(1, 4, (2, 600)).astype(np.float16)
    assert_same(divide(a, b), a / b)
    a, b = a.astype(np.float32), b.astype(np.float32)
    assert 0.2 < np.mean(divide(a, b) != a / b) < 0.33


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("name", ["exp", "log", "tanh", "sin", "sqrt"])
def test_maths(rng, name, dtype):
    function, x = getattr(kdsl.math, name), rng.uniform(0.01, 10, 40).astype(dtype)
    got = kdsl.elementwise(lambda x: function(x)).run(x, target="pe").value
    assert ulp_error(got, getattr(np, name)(x.astype(np.float64))).max() <= 3


@pytest.mark.parametrize("byte", [np.int8, np.uint8])
@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_conversion_through_a_byte_is_refused_by_its_line(dtype, byte):
    @kdsl.kernel
    def wrapped(a):
        for i in range(len(a)):
            a[i] = byte(a[i])

    with pytest.raises(kdsl.CompileError, match=r"has no [iu]8 values") as refusal:
        wrapped.run(np.arange(250, 260).astype(dtype), target="pe")
    assert f":{line_of(wrapped, 'byte(')}" in str(refusal.value)
