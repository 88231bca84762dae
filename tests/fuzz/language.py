"""Kernels with lists that alias, recursion, variables of several forms, complex numbers and chunks.

Their numbers stay small and keep their types, so the oracle is the source just as it is written.
"""

from pools import Pools
from writer import Writer

HELPERS = """
def push(items, x):
    items.append(x)
    return items
def descend(items, a, i):
    if i <= 0:
        return i64(len(items))
    items.append(a[i - 1])
    return (descend(items, a, i - 2) + (items.pop() if i % 3 else a[0])) % 13
def halves(part):
    if len(part) < 2:
        return [x for x in part]
    return halves(part[len(part) // 2 :]) + halves(part[: len(part) // 2])
"""


class Language(Writer):
    def __init__(self, seed):
        super().__init__(seed)
        self.seed = seed
        self.kinds = self.random.sample([self.lists, self.lists, self.calls, self.forms], 2)
        self.kinds += self.random.sample([self.complex_numbers, self.chunks], 1)

    def number(self):
        length = f"i64(len({self.pick(*'pqr')}))"
        return self.pick("x", "y", "(x + y) % 7", "a[x % n]", "i64(3)", length)

    def condition(self):
        return f"{self.number()} {self.pick('> 1', '% 2', '< y', '!= 0')}"

    def lists(self):
        (p, q), x = self.random.sample("pqr", 2), self.number()
        changes = [f"{p}.append({x})"] * 4 + [f"{p}.insert(x, {x})", f"{p}.reverse()"]
        changes += [f"x = {p}.pop() if {p} else x", f"y = {p}[-2] if x > 7 or {p}[1:] else y"]
        changes += [f"{p}[:1] = [y]", f"{p} += [x, y]", f"del {p}[2:]", f"{p}.sort()"]
        names = [f"{p} = {q}", f"{p}, {q} = {q}, {p}", f"{p} = []", f"{p} = [{x}]"]
        names += [f"({p} if {self.condition()} else {q}).append({x})", f"{p} = push({q}, {x})"]
        names += [f"{p} = [k for k in {q} if k % 2]", f"{p} = {q} if {self.condition()} else {p}"]
        self.emit(self.pick(*self.pick(changes, names)))

    def calls(self):
        p = self.pick(*"pqr")
        self.emit(self.pick(f"x = descend({p}, a, n - 1)", f"{p} = halves(a[x % n :])"))

    def forms(self):
        trips = f"range(x % n) if {self.condition()} else range(n - 1, y % n, -2)"
        self.emit(
            self.pick(
                *(
                    "v = x",
                    "v = a",
                    "v = a[::-1] // 2",
                    "v = (v + a) % 9",
                    "v += 1",
                    "v = v * 0.5 * a",
                ),
                "x = i64(np.sum(v)) % 11",
                f"y = sum((a[k] for k in ({trips})), y) % 5",
            )
        )

    def complex_numbers(self):
        self.emit(
            self.pick(
                "z = z * w[x % n] + y if abs(z) < 50.5 else z.conjugate() / 64",
                "w[1:] = w[:-1] * 1j - w.real[1:]",
                "w[y % n] = complex(x, z.imag // 1)",
                "w.imag[::2] = a[::2]",
            )
        )

    def chunks(self):
        low, high = self.pick(
            ("c * n // 3", "(c + 1) * n // 3"), ("2 * c", "min(n, 2 * c + 2)"), ("a[c]", "a[c + 1]")
        )
        if self.pick(True, False):
            self.emit("for c in range(3):", f"    for k in range({low}, {high}):")
            self.emit("        out[k] = (out[k] + a[k] + c) % 9")
        else:
            self.emit("for c in prange(n):", "    scratch = np.full(x % 3 + 1, a[c])")
            self.emit("    out[(c + y) % n] = scratch.sum()")

    def loops(self):
        return ["for y in a[:3]:", "for _ in range(2):", f"for y in {self.pick(*'pqr')}[:3]:"]

    def text(self):
        if self.seed // 16 % 2:  # of the numbers that come here, every other
            return Pools(self.seed).text()
        self.suite()
        self.suite()
        n, seed = self.pick(4, 5, 9, 40), self.random.randrange(99)
        options = {"as_written": True, "fuse": False, "threads": self.pick(1, 1, 2)}
        return "\n".join(
            [
                f"OPTIONS = {options}{HELPERS}def kernel(a, out, w):",
                "    n, x, y, z = len(a), a[0], a[1], w[0]",
                "    p, q, r, v = [], [x], [x, y], x",
                *self.lines,
                "    return x, y, p, q, r, v, z.real, z.imag, w.real + 0, w.imag + 0",
                "def arguments():",
                f"    a, out = data(i64, {n}, {seed}), data(i64, {n})",
                "    return a, out, a + 1j * a[::-1]\n",
            ]
        )
