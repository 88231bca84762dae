"""Nests built to tempt the loop-nest optimiser, most of them a step away from being legal."""

import random

from kdsl.ir.types import named

_SIZES = (0, 1, 2, 3, 5, 7, 8, 9, 13, 16, 17, 19, 23)


class Lines:
    """A kernel's body, and the random choices that write it."""

    def __init__(self, below):
        self.below, self.lines = below, []

    def pick(self, choices):
        return choices[self.below(len(choices))]

    def chance(self, percent):
        return self.below(100) < percent

    def emit(self, depth, *lines):
        self.lines += ["    " * (depth + 1) + line for line in lines]


class Nests(Lines):
    """Arrays `a`, `b` and `c` are square, `x`, `y` and `z` flat; any may overlap or be short."""

    def __init__(self, below):
        super().__init__(below)
        self.t = self.pick(("f32", "f32", "f64", "i32", "i64", "u8", "i16"))
        self.is_float, self.reorder = self.t[0] == "f", below(4) == 0
        self.n, self.m, self.p = (self.pick(_SIZES[below(2) * 6 :]) for _ in range(3))
        self.k = self.pick((0, 1, 1, 2, 3, -1, self.n // 2))
        self.length = None  # of the flat arrays, in a kernel that has no others

    def near(self, i, shifts=(0, 0, 0, 1, -1, -1, 2, -2)):
        return f"{i} + {shift}".replace("+ -", "- ") if (shift := self.pick(shifts)) else i

    def combine(self, *terms):
        first, *rest = terms
        for term in rest:
            form = self.pick(("{} + {}", "({} - {})", "min({}, {})", "max({}, {})", "{} * {}"))
            first = form.format(first, term)
        return first

    def over(self, i, n, margin=0):
        backwards = f"range({n} - {margin + 1}, {margin - 1}, -1)"
        return f"for {i} in {backwards if self.chance(12) else f'range({margin}, {n} - {margin})'}:"

    def flat(self, lengths=(0, 3, 9, 33, 70, 141, 150)):
        self.length = self.n = self.pick(lengths)
        self.k = self.pick((0, 1, 1, 2, 3, -1, self.n // 2))

    def statements(self):
        self.flat()
        self.emit(0, self.over("i", "n", self.pick((2, 2, 2, 2, 0))))
        for _ in range(1 + self.below(3)):
            reads = [f"{self.pick('xxyyz')}[{self.near('i')}]" for _ in range(1 + self.below(3))]
            value = self.combine(*reads, *self.pick(((), (), (), ("s",), ("u",))))
            if self.is_float and self.chance(20):
                value = f"({value}) / (abs(z[i]) + 3) / (abs(z[i]) + 5) / (z[i] * z[i] + 1) / 3 / 7"
            target = self.pick(
                (f"{self.pick('xy')}[{self.near('i', (0, 0, 0, 1, -1))}]",) * 4 + ("s", "u")
            )
            self.emit(1, f"{'if z[i] > 0: ' * self.chance(15)}{target} = {value}")
        if self.chance(25):
            self.emit(1, "u = s", f"s = {self.pick('xyz')}[i]")

    def scan(self):
        self.flat()
        step = self.pick(
            ("{} + x[i]", "max({}, x[i])", "max(x[i], {})", "min(min({}, x[i]), z[i])")
        )
        self.emit(0, self.over("i", "n", 1))
        if self.chance(40):
            self.emit(1, f"y[i] = {step.format('y[i - 1]')}")
        elif self.chance(40):  # two variables that share their next value
            step = self.pick((step, step.replace("x[i]", "u")))
            self.emit(1, f"s = u = {step.format('s')}", f"y[i] = {self.pick(('s', 'u'))}")
        else:
            lines = [f"{'if z[i] > 0: ' * self.chance(30)}s = {step.format('s')}", "y[i] = s"]
            self.emit(1, *lines[:: self.pick((1, 1, -1))])

    def recurrence(self):
        """One that a strip may solve: restarts, sums under an extreme, or a fixed float step."""
        self.flat((0, 3, 33, 70, 141, 200))
        before = self.pick(("s", "s", "y[i - 1]"))
        steps = "{} + z[i]", "{} - z[i]", f"{{}} + {self.t}(3)", "{}", "{}", "x[i] - {}"
        value, extreme = self.pick(steps).format(before), self.pick(("min", "max"))
        forms = (
            f"{extreme}({{}}, x[i])",
            f"{extreme}(x[i] + z[i - 1], {{}})",
            "({} if z[i] > x[i] else x[i - 1])",
            "(u if x[i] > 2 else {})",
            f"({{0}} if z[i] > 0 else {extreme}({before}, x[i]))",
            "({} + z[i + 1])",
        )
        for _ in range(self.below(3)):
            value = self.pick(forms).format(value)
        if self.is_float and self.chance(60):
            value = self.pick(("s + {}", "s - {}", "{} + s")).format(
                self.pick(
                    (
                        "u",
                        f"{self.t}(0.1)",
                        f"{self.t}(-0.0)",
                        "z[0]",
                        f"{self.t}(k) * {self.t}(0.3)",
                    )
                )
            )
        lines = [f"s = {value}", f"y[i] = {self.combine('s', 'x[i] * z[i] - x[i + 1] * z[i - 1]')}"]
        if before != "s":
            lines = [f"y[i] = {value}", "u = max(u, y[i] * x[i] - z[i] * z[i + 1])"]
        self.emit(0, self.over("i", "n", 1))
        self.emit(
            1, *lines[:: self.pick((1, 1, 1, -1))], *["if s == z[i]: break"] * self.chance(10)
        )

    def guessed(self):
        """A recurrence whose solution wraps, and whose range seems to keep an index in bounds."""
        self.flat((70, 141, 200))
        self.t, self.is_float = self.pick(("i32", "i32", "i64", "i16", "u16")), False
        large = self.pick((7, named(self.t).limits[1] // 2))
        self.emit(0, f"s = {self.t}(63)", self.over("i", "n"))
        self.emit(1, f"step, cap, goes_on = x[i] & {large}, z[i] & 63, x[i] > z[i]")
        updates = (
            "min(s + step, cap)",
            "max(s - step, cap)",
            "min(s + step, cap) if goes_on else cap",
            "s + step if goes_on else cap",
            f"{self.t}(u8(s + step)) if goes_on else cap",
        )
        watcher = self.pick(("z[s]", "z[s]", "z[63 - s]", "step // (s + 1)", "s"))
        lines = [f"y[i] = {watcher} * step - (cap >> 1)", f"s = {self.pick(updates)}"]
        self.emit(1, *lines[:: self.pick((1, 1, -1))], *["u = max(u, s)"] * self.chance(20))

    def counted(self):
        """The counter itself is divided, made a float, or kept as the place of an extreme."""
        self.flat()
        i = self.pick(("i", "i", "i + 1", "i + k", "i + 2**30 - 40", "2**52 + 50 - 3 * i"))
        part = self.pick(("// 2", "// 3", "% 3", "& 3", ">> 1", "// 4", "% 2"))
        self.emit(0, "at = -1", self.over("i", "n"))
        self.emit(
            1,
            *self.pick(
                (
                    (f"y[i] = {self.pick('xxy')}[({self.near('i')}) {part}] - z[i {part}]",),
                    (f"y[i] = x[i] + {self.t}({self.pick(('f32', 'f64'))}({i}) % 100)",),
                    (f"if x[i] {self.pick(('>', '<=', '>='))} s:", f"    s, at = x[i], {i}"),
                    ("if x[i] > z[i]:", f"    at = {i}"),
                    (f"if x[i] < x[at]: at = {self.near('i', (0, 0, 0, 'k'))}",),
                )
            ),
        )
        self.emit(0, f"u = {self.t}(at % 101)")

    def cell(self):
        """An inner loop updates one element, among others of the same array."""
        cell = self.pick(("x[i]", "a[i, k]", "a[i, i]", "x[k]"))
        other = self.pick(("x[j]", "a[i, j]", "a[j, i]", "x[i - 1]", "y[j]", "b[i, j]"))
        inner = self.pick(("i", "i", "i + 1", "i + 1, n", "n", "k, i"))
        self.emit(0, self.over("i", "n"), f"    for j in range({inner}):")
        update = f"{cell} = {self.combine(cell, other, 'z[j]')}"
        forms = update, f"if z[j] > 0: {update}", f"if {other} > {cell}: {cell} = {other}"
        self.emit(2, self.pick(forms), *[f"{other} += z[i]"] * self.chance(20))

    def sliding(self):
        self.flat((0, 3, 9, 33, 70))
        self.p = self.pick((0, 1, 3, 9, -1))
        ends = (
            "i, i + p",
            "i - 1, i + 2",
            "i - p, i + p + 1",
            "max(i - p, 0), min(i + p + 1, n)",
            "i + k, i + p, 2",
            "i + p, i, -1",
            "min(p, i + 1)",
        )
        self.emit(0, self.over("i", "n", self.pick((0, 3, 9))), f"    s = {self.t}(0)")
        if self.chance(25):
            part = self.pick(("i : i + p", "i - p : i + p + 1", "max(i - p, 0) : i + 1"))
            self.emit(1, f"for v in x[{part}]:")
        else:
            self.emit(1, f"for j in range({self.pick(ends)}):")
            self.emit(
                2, self.pick(("v = x[j]", "v = x[j]", "v = x[i - j] if i - j >= 0 else z[j]"))
            )
        self.emit(2, self.pick(("s += v", "s = max(s, v)")))
        self.emit(1, f"{self.pick('yyyx')}[i] = s")

    def neighbours(self):
        """Loops of one length, some through a temporary, that may or may not be fused."""
        if is_flat := self.chance(65):
            self.flat()
        names, at = ("xyzt", "{}") if is_flat else ("abct", "{}, j")
        self.emit(0, f"t = np.zeros_like({names[0]})")
        heads = [self.over("i", "n", 1), *[self.over("j", "m")] * (not is_flat)]
        for _ in range(2 + self.below(2)):
            for depth, head in enumerate(heads):
                self.emit(depth, head)
            target, *reads = (
                f"{self.pick(names + 't')}[{at.format(self.near('i', (0,) * 12 + (1, -1)))}]"
                for _ in range(3)
            )
            value = self.combine(*reads, *["s"] * self.chance(8))
            forms = (f"{target} = {value}",) * 4 + (f"if {reads[0]} > 0: {target} = {value}",)
            self.emit(len(heads), self.pick((*forms, f"s += {reads[0]}", f"u += {reads[1]}")))

    def handover(self):
        """One nest fills a temporary and the next reads it, so that it may never be stored."""
        if is_flat := self.chance(60):
            self.flat((0, 9, 33, 70, 141))
        names, at = ("xyz", "i") if is_flat else ("abc", "i, j")
        heads = [self.over("i", "n"), *[self.over("j", "m")] * (not is_flat)]
        p, q, r = (f"{self.pick(names)}[{at}]" for _ in range(3))
        t = f"t[{at}]"
        uses = f"{q} = {self.combine(t, r)}", f"if {r} > 0: {q} = {t}", f"u = max(u, {t})"
        uses += f"{q} = t[{at.replace('i', 'n - 1 - i')}]", f"{t} += {q}; {r} = {t}"
        self.emit(0, f"t = np.empty_like({names[0]})", f"for _ in range({self.pick('1p')}):")
        readers = [self.pick(uses) for _ in range(1 + self.chance(30))]
        for line in f"{t} = {self.combine(p, q)}", *readers:
            for depth, head in enumerate(heads):
                self.emit(depth + 1, head)
            self.emit(len(heads) + 1, line)

    def packing(self):
        self.flat()
        self.emit(0, f"at = {self.pick(('0', '0', '1', 'k', '3'))}", self.over("i", "n", 1))
        self.emit(1, f"if x[{self.near('i')}] > z[i]:")
        if self.chance(50):
            self.emit(2, f"x[{self.near('at', (0, 0, 1))}] = x[{self.near('i')}]", "at += 1")
        else:
            self.emit(2, f"x[{self.near('i', (0, 0, 0, 1))}] = y[i]")
            self.emit(1, *["elif x[i] < 0: x[i] = s"] * self.chance(50))

    def truncated(self):
        """A float becomes an index, or a counter is compared with another."""
        self.t, self.is_float = self.pick(("f32", "f64")), True
        self.emit(0, "for i in range(m):", f"    for j in range({self.pick(('0', 'i', 'k'))}, n):")
        self.emit(2, f"w = int(a[i, j] * {self.pick(('0.01', '1', '1e9'))})")
        forms = (
            "b[i, j] = x[min(max(w + 1, 0), n - 1)]",
            "b[i, j] = x[w] - w",
            "b[i, j] = i32(w + k)",
            "if 0 <= w < n: x[w] += 1",
            "b[i, j] = c[i, j] if j <= i + k else max(j, i)",
        )
        self.emit(2, self.pick(forms))

    def numbered(self):
        """A row's counter is used as a number, beside one that may not fit 32 bits."""
        self.m = min(self.m, 5)
        far = self.pick(
            ("i", "3 * i - m", "i * 2**28", "int(i32(i64(k) * 2**29))", "(k - 2 & 2**40 - 1)")
        )
        forms = "(j + w) % 7", "(j - w) // 5 & 63", "min(j + w, 99) & 63", "j - w < 2 * j % 5"
        self.emit(0, "for i in range(m):", f"    w = {far}", "    " + self.over("j", "n"))
        self.emit(2, f"b[i, j] = a[i, j] + {self.t}({self.pick(forms)})")

    def triangle(self):
        self.n = self.pick((2, 16, 19, 23))
        rows = "j, n - 1", "j + k, n - 1", "1, j + 1", "n - 2, j, -1", "j, 0, -1", "1, n - j"
        self.emit(0, self.over("j", "n", 1), f"    for i in range({self.pick(rows)}):")
        reads = [f"{self.pick('aab')}[{self.near('i')}, {self.near('j')}]" for _ in range(2)]
        value = self.combine(*reads[: 1 + self.below(2)], self.pick(("x[i]", "y[j]", "x[j]")))
        targets = "a[i, j]", "a[i, j]", "c[i, j]", "x[j]", "a[j, i] = a[i, j]"
        self.emit(2, f"{self.pick(targets)} = {value}", *["a[j, i] += s"] * self.chance(15))

    def crossing(self):
        self.flat()
        other = self.pick(("k", "n // 2", "n - 1 - i", "n - 2 - i", "0", "n - 1"))
        lines = [f"x[i] = {self.combine('y[i]', f'x[{other}]')}", f"s = max(s, x[{other}])"]
        self.emit(0, self.over("i", "n"))
        self.emit(1, *lines[: 1 + self.below(2)])

    def stepped(self):
        self.flat()
        step = self.pick(("2", "3", "4", "k"))
        self.emit(0, f"for i in range(0, n - 4, {step}):")
        line = (
            f"y[@] = {self.combine(*(self.pick(('x[@]', 'y[@]', 'y[@ + 1]', 's')) for _ in 'ab'))}"
        )
        for copy in range(1 if step == "k" else int(step)):
            odd = self.pick(("", " + 1", f" + {self.t}(i % 5)")) * self.chance(12)
            self.emit(1, line.replace("@", f"i + {copy + self.chance(6)}") + odd)
        if self.chance(25):
            self.emit(1, "u += s")

    def edge(self, i, n):
        i = self.near(i, (0, 1, -1, 2, -2, "k"))
        forms = (
            "min(max({0}, 0), {1} - 1)",
            "({0}) % {1}",
            "({0} + {1}) % {1}",
            "max({0}, 0)",
            "{0}",
        )
        return self.pick((*forms, *forms[:3], "({0} if 0 <= {0} < {1} else 0)")).format(i, n)

    def edges(self):
        self.emit(0, "for i in range(m):", "    last = n - 1", "    " + self.over("j", "n"))
        reads = [f"a[{self.edge('i', 'm')}, {self.edge('j', 'n')}]" for _ in range(2)]
        value = self.combine(*reads, *self.pick(((), (), ("a[i, last]",))))
        test = self.pick(("j > 0", "j == 0 or j == n - 1", "j < n - k", "2 * j >= 3", "j != k"))
        self.emit(
            2, f"{f'if {test}: ' * self.chance(40)}{self.pick('bbba')}[i, j] = {value}", "last = j"
        )

    def window(self):
        self.p = self.pick((0, 2, 3, 5, 17))
        self.m = min(self.m, 5)
        self.emit(0, "for i in range(m):", "    for j in range(n):", f"        s = {self.t}(0)")
        depth = 2 + self.chance(50)
        self.emit(2, "v = 0" if depth == 2 else f"for v in range({self.pick(('2', 'm', 'p'))}):")
        self.emit(depth, "for w in range(p):")
        term = f"a[v, {self.edge('j + w', 'n')}] * c[v, w]"
        self.emit(depth + 1, self.pick((f"s += {term}", f"s += {term}", f"s = max(s, {term})")))
        self.emit(2, f"{self.pick('bbba')}[i, j] = s")

    def plane(self):
        if self.chance(15):
            self.n, self.m = 37, 41
        for depth, i in enumerate(self.pick(("ij", "ji"))):
            self.emit(depth, self.over(i, "m" if i == "i" else "n", 2))
        for _ in range(1 + self.chance(30)):
            places = [self.pick(("{}, {}",) * 4 + ("{1}, {0}",)) for _ in range(3)]
            reads = [
                f"{self.pick('aab')}[{x.format(self.near('i'), self.near('j'))}]" for x in places
            ]
            target = self.pick(("a[i, j]", "a[i, j]", "b[j, i]", "x[i]", "x[i + j]"))
            self.emit(2, f"{target} = {self.combine(*reads[: 1 + self.below(3)])}")

    def imperfect(self):
        self.emit(0, self.over("j", "n", 1))
        for _ in range(2 + self.below(2)):
            p, q = self.pick("abc"), self.pick("abc")
            reads = f"{q}[{self.near('i', (0, 0, -1))}, {self.near('j', (0, 0, 0, -1, 1))}]"
            value = self.combine("y[j]", self.pick(("x[j - 1]", f"{p}[0, j]", "z[j]")))
            row = f"{self.pick(('x[j]', 'x[j]', 'a[j, j]'))} = {value}"
            column = (
                self.over("i", "m", 1),
                f"    {p}[i, j] = {self.combine(reads, self.pick(('x[j]', 'z[j]')))}",
            )
            chosen = f"if {p}[0, j] > 0:", *("    " + line for line in column)
            self.emit(1, *self.pick((column, column, column, chosen, (row,), (row,))))

    def table(self):
        """A dynamic programme, in which each cell needs its neighbours."""
        self.emit(0, self.over("i", "m", 2), "    " + self.over("j", "n", 2))
        reads = [f"a[{self.near('i', (0, -1, -1, 1, -2))}, {self.near('j')}]" for _ in range(2)]
        self.emit(
            2, f"a[i, j] = {self.combine('a[i, j - 1]', *reads, self.pick(('x[j]', 'y[i]')))}"
        )

    def product(self):
        left, right = self.pick(("a[i, w]", "a[w, i]")), self.pick(("b[w, j]", "b[j, w]"))
        term = self.pick(("{} * {}", "({} - {}) * z[w]", "min({}, {})")).format(left, right)
        if self.chance(15):
            self.p, self.m, self.n = self.pick((33, 70)), min(self.m, 7), min(self.n, 9)
        sizes, out = (
            {"i": "m", "j": "n", "w": "p"},
            self.pick(("c[i, j]",) * 5 + ("c[j, i]", "a[i, j]")),
        )
        if self.chance(50):
            for depth, i in enumerate(self.pick(("ijw", "iwj", "wij", "jwi", "jiw"))):
                self.emit(depth, self.over(i, sizes[i]))
            return self.emit(3, f"{out} += {term}")
        self.emit(0, "for i in range(m):", "    " + self.over("j", "n"))
        self.emit(2, f"s = {self.t}(0)", self.over("w", "p"), f"    s += {term}")
        return self.emit(2, self.pick((f"{out} = s", f"{out} += s", "u = max(u, s)", "x[j] += s")))

    def along_rows(self):
        """Each row gives a value, by a sum, a recurrence or a search, so a lane may take a row."""
        self.m, self.p = self.pick((5, 17, 19, 35)), self.pick((1, 5, 7, 18, 33, 50, 64, 65, 83))
        self.reorder = self.is_float and self.chance(65)
        reads = "a[i, w]", "a[i, w]", "b[i, w]", "a[i, w - 1]", "z[w]", "z[i + w]", "b[w, i]"
        term = self.combine("a[i, w]", *(self.pick(reads) for _ in range(self.below(3))))
        steps = [f"s += {term}"] * 4 + [f"s = s * z[w] - {term}", f"if {term} > u: break"]
        self.emit(0, self.over("i", "m"), f"    s = {self.t}(0)")
        length = "a.shape[1]" if self.chance(75 if self.reorder else 25) else "p"
        self.emit(1, self.over("w", length, self.pick((0, 0, 1))), f"    {self.pick(steps)}")
        self.emit(2, *["s += b[i, w]"] * self.chance(30))
        self.emit(1, self.pick(("x[i] = s", "x[i] = s", "u += s", "c[i, 0] = s", "a[i, 2] = s")))

    def flattened(self):
        head = self.pick(("for i, j in np.ndindex(m, n):", "for i, w, j in np.ndindex(m, 2, n):"))
        by_hand = ("for w in range(n * m):", "    i, j = w // n, w % n")
        self.emit(0, *self.pick(((head,), (head,), by_hand)))
        self.emit(
            1, f"if a[i, j] > 0 and {self.pick(('b[i, j] < 5', 'x[j] > -3', 'b[j, i + k] < 3'))}:"
        )
        self.emit(
            2, "c[i, j] += a[i, j]", *self.pick(((), ("s += b[i, j]",), ("if i > 2: break",)))
        )

    def insertion(self):
        self.flat((0, 3, 9, 40))
        self.emit(
            0, "for i in range(1, n):", f"    s, j = x[i], {self.pick(('i - 1', 'i - 1', 'i - k'))}"
        )
        self.emit(1, f"while j {self.pick(('>= 0', '> 0', '>= k'))} and x[j] > s:")
        self.emit(2, "x[j + 1] = x[j]", "u += y[j]" if self.chance(30) else "pass", "j -= 1")
        self.emit(1, "x[j + 1] = s")

    def bytes_(self):
        self.flat((9, 70, 150, 300))
        self.t, self.is_float = self.pick(("u8", "u8", "i8", "i16", "u16")), False
        wide = self.pick(("i32", "i32", "i64", "int", "u32"))
        p, q = f"{wide}(x[i])", f"{wide}(z[i])"
        low, high = named(self.t).limits
        self.emit(0, f"total = {wide}(1)", "for i in range(n):")
        terms = f"{p} * {q}", f"abs({p} - {q})", f"({p} - {q}) ** 2", p
        terms += f"{wide}(x[i] - z[i]) * {q}", f"{wide}(x[0]) * {wide}(z[0])"
        lines = [f"total += {self.pick(terms)}"] * 2
        lines.append(f"y[i] = z[{self.pick(('x[i]', 'x[i] & 15', 'x[i] & 63'))}]")
        if wide != "u32":
            lines.append(
                f"y[i] = min(max({p} {self.pick('+-')} {q}, {low}), {high} - {self.below(4) // 3})"
            )
        self.emit(1, self.pick(lines))
        self.emit(0, "s = total")

    def arguments(self):
        side = max(self.n, self.m, self.p, 2) + self.pick((0, 0, 0, 1, 3)) - self.chance(6)
        length = 2 * side if self.length is None else max(self.length - self.chance(6), 0)
        style = self.pick(("small", "random", "edges"))
        arrays = {}
        for name in "xyz" if self.length is not None else "abcxyz":
            size = length if name in "xyz" else side * side
            block = f"data({self.t}, {size + 2}, {self.below(99)}, {style!r})"
            arrays[name] = f"(whole_{name} := {block})[2:]"
            if name not in "ax" and self.chance(8):
                arrays[name] = f"whole_{'x' if name in 'xyz' else 'a'}[{self.below(3)}:][:{size}]"
            if name in "abc":
                arrays[name] += f".reshape({side}, {side})" + self.pick(
                    ("",) * 8 + (".T", "[::-1]")
                )
        return arrays | {"n": self.n, "m": self.m, "p": self.p, "k": self.k}

    def text(self):
        shapes = [self.statements, self.edges, self.plane, self.product] * 2
        shapes += [self.scan, self.crossing, self.stepped, self.window, self.table, self.imperfect]
        shapes += [self.recurrence, self.recurrence, self.counted, self.cell, self.sliding]
        shapes += [self.neighbours, self.packing, self.truncated, self.triangle]
        shapes += [self.guessed, self.handover, self.numbered, self.along_rows, self.along_rows]
        self.pick([*shapes, self.flattened, self.insertion, self.bytes_])()
        arguments = self.arguments()
        options = {"reorder": self.reorder, "threads": 1 + self.chance(10)}
        return "\n".join(
            [
                f"OPTIONS = {options}",
                f"def kernel({', '.join(arguments)}):",
                f"    s = u = {self.t}(1)",
                *self.lines,
                "    return s, u",
                "def arguments():",
                "    return (",
                *(f"        {x}," for x in arguments.values()),
                "    )\n",
            ]
        )


def seeded_nest(seed):
    return Nests(random.Random(seed).randrange).text()
