"""Kernels on which the fuzzer found a fault, shrunk. Each names the way that showed it."""

import pytest
from compare import check

FOUND = {}

FOUND["a guard used an outer counter hidden in a bound", "passes"] = """
OPTIONS = {'fuse': False}
def kernel(a6, b11, a12):
    n = len(a12)
    for i3 in range(1, n):
        for i4, x5 in enumerate(a6):
            b11[i3, i4 // 2] = x5
def arguments(n=1, m=0):
    block14 = data(f32, 3 * m + 32, 30, 'small')
    a6 = block14[4:][:m]
    block18 = data(f32, 3 * n * m + 32, 24, 'small')
    b11 = block18[3:][:n * m].reshape(m, n).T
    block19 = data(f32, 3 * n + 32, 21, 'small')
    a12 = block19[16:][:n]
    return [a6, b11, a12]
"""

FOUND["a guard used the counter hidden in a halved index", "passes"] = """
OPTIONS = {'threads': 3}
def kernel(a5, a6):
    n = len(a6)
    s4 = 0.3
    for i3 in range(1, n):
        s4 = min(s4, a5[i3 // 2])
        a5[i3] = a6[i3]
    return s4
def arguments(n=2):
    block8 = data(f16, 3 * n + 32, 1, 'small')
    a5 = block8[8:][:n]
    block9 = data(i16, 3 * n + 32, 36, 'small')
    a6 = block9[8:][:n]
    return [a5, a6]
"""

FOUND["no maximum across f16 lanes", "passes"] = """
def kernel(a3, b6):
    n = len(b6)
    s2 = 1.5
    for i1 in range(1, n):
        s2 = max(a3[i1], s2)
    return s2
def arguments(n=2):
    block9 = data(f16, 3 * n + 32, 26, 'small')
    a3 = block9[0:][:n]
    block11 = data(f16, 3 * n + 32, 36, 'small')
    b6 = block11[4:][:n]
    return [a3, b6]
"""

FOUND["no selection across bf16 lanes", "passes"] = """
def kernel(a5, n):
    s3 = 3
    for i1 in range(0, n, 2):
        v4 = a5[i1]
        if v4 <= s3:
            s3 = v4
    return s3
def arguments(n=1):
    block6 = data(bf16, 3 * n + 32, 19, 'small')
    a5 = block6[4:][:n]
    return [a5, n]
"""

FOUND["an overflow check under a mask", "pe"] = """
def kernel(a5, a7, b9, n):
    for i2 in range(n):
        s8 = 0
        for i3, x4 in enumerate(a5):
            s8 += a7[i3, i2]
        b9[i2] = s8
def arguments(n=1, m=1, p=2):
    block10 = data(u8, 3 * p + 32, 47, 'small')
    a5 = block10[4:][:p]
    block12 = data(f32, 3 * p * n + 32, 22, 'small')
    a7 = block12[0:][:p * n].reshape(p, n)
    block13 = data(f32, 3 * m * n + 32, 22, 'small')
    b9 = block13[8:][:m * n].reshape(n, m).T
    return [a5, a7, b9, n]
"""

FOUND["bytes stored through a 16-bit descriptor", "pe"] = """
def kernel(b6):
    m = len(b6)
    for i1 in range(m):
        s3 = 1
        b6[i1] = s3
def arguments(n=1, m=2):
    block9 = data(u8, 3 * m + 32, 30, 'small')
    b6 = block9[6:][:m]
    return [b6]
"""

FOUND["an array type that the machine lacks, stored", "pe"] = """
def kernel(a3, ix19):
    n = len(ix19)
    for i4 in range(n):
        s16 = 3
        a3[i4] = s16
def arguments(n=1, m=1, p=1):
    block21 = data(i64, 3 * m + 32, 30, 'small')
    a3 = block21[4:][:m]
    block32 = data(i64, 3 * n + 32, 41, range(-n, n))
    ix19 = block32[6:][:n]
    return [a3, ix19]
"""

FOUND["an array type that the machine lacks, loaded", "pe"] = """
def kernel(a3, b5):
    for i1, x2 in enumerate(a3):
        v4 = x2
        b5[i1] = v4
def arguments(n=1):
    block6 = data(u64, 3 * n + 32, 41, 'small')
    a3 = block6[4:][:n]
    block7 = data(u64, 3 * n + 32, 8, 'small')
    b5 = block7[4:][:n]
    return [a3, b5]
"""

FOUND["a Python integer narrowed on its way to an i64 array", "ascend"] = """
def kernel(b4, ix5):
    n = len(ix5)
    for i1 in range(1, n):
        v2 = 8
        b4[i1] = v2
def arguments(n=4):
    block6 = data(i64, 3 * n + 32, 30, 'small')
    b4 = block6[0:][:n]
    block7 = data(i16, 3 * n + 32, 37, range(-n, n))
    ix5 = block7[4:][:n]
    return [b4, ix5]
"""

FOUND["a conversion applied to a buffer in a sum along an axis", "passes"] = """
OPTIONS = {'fuse': False}
def kernel(a1, a2, b3):
    return np.sum(np.where(a1[:, ::-1] + a2[:, ::-1] > 7, a1[:, ::-1] + a1, 7), axis=0)
def arguments(n=37, m=4):
    block4 = data(i32, 3 * m * n + 32, 43, 'edges')
    a1 = block4[3:][:m * n].reshape(m, n)
    block5 = data(i32, 3 * m * n + 32, 11, 'edges')
    a2 = block5[4:][:m * n].reshape(m, n)
    block6 = data(i32, 3 * m * n + 32, 33, 'edges')
    b3 = block6[5:][:m * n].reshape(m, n)
    return [a1, a2, b3]
"""

FOUND["a new array of a type that the machine lacks", "wormhole"] = """
OPTIONS = {'fuse': False}
def kernel(a1):
    return np.sum(a1, axis=0)
def arguments(n=1, m=1):
    block2 = data(i16, 3 * m * n + 32, 37, 'small')
    a1 = block2[16:][:m * n].reshape(m, n)
    return [a1]
"""

FOUND["a result of a type that the machine lacks", "pe"] = """
def kernel(a2, b3, b4, ki16, ki8):
    n = len(a2)
    s5 = i8(-1)
    at1 = -1
    while at1 < n - 1:
        at1 += 1
        s5 |= popcount(ki8)
    return s5
def arguments(n=2):
    block6 = data(i16, 3 * n + 32, 15, 'small')
    a2 = block6[0:][:n]
    return [a2, a2, a2, i16(1), i8(1)]
"""

FOUND["the sign of a negative bf16 zero", "passes"] = """
def kernel(a4, ix5, b7):
    n = len(ix5)
    for at6 in range(1, n):
        b7[at6] = np.sign(a4[at6] * a4[at6 + 1])
def arguments(n=32):
    block10 = data(bf16, 3 * n + 32, 39, 'small')
    a4 = block10[5:][:n]
    block11 = data(i32, 3 * n + 32, 3, range(-n, n))
    ix5 = block11[16:][:n]
    block12 = data(bf16, 3 * (4 * n + 4) + 32, 4, 'small')
    b7 = block12[3:][:4 * n + 4]
    return [a4, ix5, b7]
"""

FOUND["a refusal escaped from a checked total", "wormhole"] = """
def kernel(n):
    s4 = 1
    for at3 in range(1, n):
        s4 += at3
    return s4
def arguments(n=1):
    return [n]
"""

FOUND["a byte argument could not be an operand", "pe"] = """
OPTIONS = {'fuse': False, 'reorder': False}

def kernel(b5, k2, k3):
    s4 = 0
    for j1 in range(k2, k3, 32):
        b5[s4] = j1

def arguments(n=1):
    block6 = data(i16, 3 * n + 32, 35, 'small', fence='below')
    b5 = block6[1:][:n]
    return [b5, u8(1), u8(215)]
"""

FOUND["a load left a loop that makes no trip", "neon"] = """
OPTIONS = {'threads': 3}
def kernel(a, b):
    best = 0
    for i in range(1, len(b)):
        if a[i] > a[best]:
            best = i
    return best
def arguments():
    return [data(u8, 1, 26, 'small', fence='above')] * 2
"""

FOUND["an empty mask was refused", "cpu"] = """
OPTIONS = {}
def kernel(a, b):
    a[b > 0] = 1
    return a[b > 0]
def arguments(n=3, m=0):
    return [data(i16, n, 1, 'small'), data(i16, m, 2, 'small')]
"""

FOUND["counters cancelled in a cursor's index", "rvv"] = """
OPTIONS = {'fuse': True, 'reorder': False}

def kernel(b5, a6, a7, a9, kint):
    n = len(a9)
    s2 = 1
    s3 = 0
    s4 = 0
    for at1 in range(n):
        if a7[at1] >= kint:
            s2 -= 1
            b5[s2 + s3 + s4] = a6[at1]
            s3 += 1
            s4 += 1
        else:
            s2 -= 1
            s3 += 1

def arguments(n=1):
    block10 = data(u32, 3 * (4 * n + 4) + 32, 3, 'small', fence='above')
    b5 = block10[::-1][:4 * n + 4][::-1]
    block11 = data(u32, 3 * n + 32, 42, 'small', fence='above')
    a6 = block11[::-1][:n][::-1]
    block12 = data(u32, 3 * n + 32, 34, 'small', fence='below')
    a7 = block12[:n]
    block14 = data(bf16, 3 * n + 32, 46, 'small', fence='above')
    a9 = block14[::-1][8:][:n][::-1]
    return [b5, a6, a7, a9, 0]
"""

FOUND["a 64-bit result reached a register", "pe"] = """
OPTIONS = {'fuse': True, 'reorder': False}

def kernel(b2):
    r5 = np.sum(b2[::2], axis=0)
    return r5

def arguments(n=1):
    block7 = data(u16, 3 * n + 32, 19, 'small', fence='below')
    b2 = block7[:n]
    return [b2]
"""

FOUND["packing an argument made a reshape a copy", "ascend"] = """
OPTIONS = {'fuse': True, 'reorder': False}

def kernel(b1, ku16):
    r2v = b1[:].swapaxes(0, 1)
    r2 = r2v.reshape(-1, 2)
    b1[...] = ku16
    return r2.copy()

def arguments(n=2):
    block3 = data(u16, 3 * 4 * n + 32, 2, 'small', fence='above')
    b1 = block3[::-1][:4 * n].reshape(n, 4).T
    return [b1, u16(16)]
"""

FOUND["a launch's conversion stayed in a branch, and was left out", "wormhole"] = """
OPTIONS = {'fuse': True, 'reorder': False}

def kernel(b, ix, k):
    for i in range(len(ix)):
        if ix[i] - 16 < ix[i]:
            b[i] = k

def arguments():
    return [data(f16, 16, 6, 'small'), np.array([20], u8), -3]
"""

FOUND["a lane loaded past the end of its own inner loop", "avx2"] = """
def kernel(x, s, at):
    for r in range(8):
        a = f32(0)
        for c in range(96):
            a = min(a, x[r, c] * f32(0), x[r, c] * f32(0))
            if c < at[r]: a = min(a, x[r, c] * f32(0))
        s[r] = a

def arguments():
    x = data(f32, 768, 62, 'small', fence='above').reshape(8, 96)[::-1]
    return [x, data(f32, 8, 13, 'small'), data(i32, 8, 29, range(1, 96))]
"""

FOUND["the array that was not chosen was loaded from too", "avx2"] = """
def kernel(a, b, s, k):
    v = a if k else b
    for j in range(len(s)):
        s[j] = v[j]

def arguments():
    return [data(f32, 40), data(f32, 3, swapped=True), data(f32, 40), 1]
"""

FOUND["a load left the test that had replaced its check", "avx2"] = """
def kernel(b, s):
    for j in range(len(s)):
        s[j] = np.broadcast_to(b, (40,))[j] if (s[j] > 0) & (len(b) == 40) else 0

def arguments():
    return [data(f32, 3), data(f32, 40, 1)]
"""

FOUND["a load left the test of its slice's length", "avx2"] = """
def kernel(a, s):
    for j in range(len(s)):
        v = a[j, : int(s[j])]
        s[j] = v.item() if v.size == 1 else 0

def arguments():
    return [data(f32, 0).reshape(40, 0), data(f32, 40, 2)]
"""

FOUND["a stretched empty slice was loaded ahead of a loop of no trips", "avx2"] = """
def kernel(a, b, s):
    s[0] = np.full(len(b), a[0, :1]).sum()
    for j in range(len(s)):
        s[j] = np.full(len(b), a[j, :1]).sum()

def arguments():
    return [data(f32, 0).reshape(40, 0), data(f32, 0), data(f32, 40, 1)]
"""

FOUND["a load left the test of a chosen view's length", "avx2"] = """
def kernel(a, s, k):
    for j in range(len(s)):
        row = a[j]
        v = row if s[j] > 2 else row[:k]
        s[j] = v.item() if v.size == 1 else 0

def arguments():
    return [data(f32, 0).reshape(40, 0), data(f32, 40, 1), 3]
"""

FOUND["a load left the test of a length from an inner loop", "avx2"] = """
def kernel(a, s, u):
    for j in range(len(s)):
        v = a[j]
        for c in range(u[j]):
            v = v[: int(s[j])]
        s[j] = v.item() if v.size == 1 else 0

def arguments():
    return [data(f32, 0).reshape(40, 0), data(f32, 40, 1), data(u8, 40, 3)]
"""

FOUND["a choice of buffer was chosen from again", "avx2"] = """
def kernel(a, b, s):
    w = b.reshape(40)
    v = a.reshape(40) if len(a) == 40 else w
    for j in range(len(s)):
        x = v if s[j] > 2 else w
        s[j] = x[j]

def arguments():
    return [data(f32, 3, swapped=True), data(f32, 40), data(f32, 40, 1)]
"""

FOUND["a choice of buffer was carried from trip to trip", "avx2"] = """
def kernel(a, b, s):
    w = b.reshape(40)
    v = a.reshape(40) if len(a) == 40 else w
    for j in range(len(s)):
        s[j] = v[j]
        if s[j] > 2:
            v = w

def arguments():
    return [data(f32, 3, swapped=True), data(f32, 40), data(f32, 40, 1)]
"""

FOUND["a stretched empty slice was loaded without its subscript", "avx2"] = """
def kernel(a, b, s, u):
    s[0] = (a[0, :1] * b).sum()
    for j in range(len(s)):
        s[j] = (a[j, :1] * b)[u[j]] if u[j] < len(b) else 0

def arguments():
    return [data(f32, 0).reshape(40, 0), data(f32, 0), data(f32, 40, 1), data(u8, 40, 3)]
"""

FOUND["a stretched empty slice was loaded ahead of its subscript's loop", "avx2"] = """
def kernel(a, b, k):
    x = (a[0, :1] * b).sum()
    for i in range(len(b)):
        x += (a[k, :1] * b)[i]
    return x

def arguments():
    return [data(f32, 0).reshape(40, 0), data(f32, 0), 3]
"""

FOUND["a list of lists of one length did not merge with one of any length", "reference"] = """
OPTIONS = {'as_written': True}
def kernel(a):
    u = w = [[k for k in a[: a[0]]] for _ in range(a[1])]
    rows = [[[a[0]] for _ in range(a[1])] for _ in a]
    for _ in a:
        u = rows[1] if rows else w
        rows = [u, u]
    return rows

def arguments():
    return [np.array([1, 2, 3])]
"""

FOUND["a short list held a different list on each path", "reference"] = """
OPTIONS = {'as_written': True}
def kernel(a):
    u, rows, more = [a[1]] * a[0], [], []
    rows[1:] = [[a[0]]]
    for _ in a[:3]:
        rows = [[*item, a[0]] for item in more]
        rows.append(u)
    return rows

def arguments():
    return [np.array([2, 5, 3])]
"""

FOUND["an op with a machine's own attribute was folded", "blackhole"] = """
OPTIONS = {'elementwise': True}
def kernel(a, b, k):
    zero = a // 0
    return min(zero * k, zero * b)

def arguments():
    return [data(u32, 16, 25, 'small'), data(bool_, 16, 35, 'small'), u32(4294967295)]
"""

FOUND["an empty slice that was stretched twice was loaded without its subscript", "avx2"] = """
def kernel(a, s, u, k):
    for j in range(len(s)):
        s[j] = (a[k : k + 1, j] / 2 + 1)[u[j]] if k + int(u[j]) < len(a) else 0

def arguments():
    return [data(f32, 120).reshape(3, 40), data(f32, 40, 1), data(u8, 40, 3), 10**9]
"""

FOUND["a stretched empty slice was loaded without its index array", "avx2"] = """
def kernel(a, s, u, k):
    for j in range(len(s)):
        s[j] = (a[k : k + 1, j] / 2)[u[j, None]][0] if k + int(u[j]) < len(a) else 0

def arguments():
    return [data(f32, 120).reshape(3, 40), data(f32, 40, 1), data(u8, 40, 3), 10**9]
"""

FOUND["two totals with one next value each took the other for a term", "avx2"] = """
def kernel(out, a, b):
    for i in range(len(out)):
        a = b = a + b
        out[i] = a

def arguments():
    return [data(i32, 40), i32(1), i32(2)]
"""

FOUND["a total was added to itself through the element that it had stored", "avx512"] = """
def kernel(a, total):
    for i in range(len(a) - 1):
        total = total + a[i]
        a[i + 1] = total

def arguments():
    return [data(i32, 70, 1, 'small'), i32(3)]
"""

FOUND["the oracle squared a scalar with pow", "cpu"] = """
def kernel(x):
    return x ** 2

def arguments():
    return [f32(2.5462065)]
"""

FOUND["an expression chose between lists of lists of two lengths", "cpu"] = """
OPTIONS = {'as_written': True}
def kernel(a):
    x, y = a[0], a[1]
    u = [[x, y] for _ in range(y % 2 + 1)]
    v = [list(a) for _ in range(y % 2 + 1)]
    one, two = [u], [v, v]
    return one if y % 2 else two, two if y % 2 else one

def arguments():
    return [data(i64, 7, 12)]
"""

FOUND["the oracle flushed a constant that only fp8 holds as a denormal", "wormhole"] = """
OPTIONS = {'elementwise': True}
def kernel(x):
    return 0.001 * x

def arguments():
    return [np.full(4, -8, e4m3fn)]
"""


@pytest.mark.parametrize(("fault", "way"), FOUND)
def test_a_fault_stays_fixed(fault, way):
    counts = check(FOUND[fault, way], ["cpu", way] if way == "passes" else [way])
    outcomes = ("compared", "refused", "ran, own floats", "32-bit overflow")
    assert any(counts[f"{way}: {outcome}"] for outcome in outcomes)
