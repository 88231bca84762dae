"""Kernels shaped like a network's layers, whose constant shapes tempt the lane machines' passes."""

import random
from functools import partial

from cases import bits
from nests import Lines, Nests

_ROWS = (1, 2, 3, 4, 5, 8, 9)
_COLUMNS = (1, 7, 8, 24, 33, 64, 65, 96, 128, 130, 200, 260)
_TYPES = ("f32",) * 6 + ("i32", "i32", "f16", "bf16", "i16", "u8", "i8")
_TOO_LARGE = 260_000  # bytes, for Ascend's buffer


class Layers(Lines):
    """`x`, `w` and `y` are matrices; `v` and `z` have an item for each column, `s` for each row.

    `at` holds a place in each row, which may be negative or outside, and `q` takes integers.
    """

    def __init__(self, below):
        super().__init__(below)
        self.t = self.pick(_TYPES)
        self.m, self.n = self.pick(_ROWS), self.pick(_COLUMNS)
        self.pitch = None  # of rows so long that they stream; the kernel uses only their start
        self.integer = "i32"

    @property
    def is_float(self):
        return "f" in self.t

    def use_floats(self):
        self.t = self.t if self.is_float else "f32"

    def outgrow_buffer(self):
        self.pitch = _TOO_LARGE * 8 // bits(self.t) // self.m // 64 * 64 + self.pick((0, 0, 3))

    def over(self, i, n, first=0):
        forms = f"range({n - 1}, {first - 1}, -1)", f"range({first}, {n}, 2)"
        return f"for {i} in {self.pick(forms) if self.chance(10) else f'range({first}, {n})'}:"

    def combine(self, first, *rest):
        for term in rest:
            form = self.pick(("({} + {})", "({} - {})", "min({}, {})", "max({}, {})", "({} * {})"))
            first = form.format(first, term)
        return first

    def term(self):
        others = "w[r, c]", "v[c]", "s[r]", "y[r, c]", "w[r, c - 1]", f"{self.t}(2)"
        return self.combine("x[r, c]", *[self.pick(others)] * self.chance(60))

    def test(self):
        return self.pick(("w[r, c] > 0", "c < at[r]", "c <= r + 20", "v[c] < x[r, c]", "r & 1"))

    def columns(self):
        """Each trip walks down a column, once or twice, and holds values from walk to walk."""
        self.m, self.n = self.pick((2, 3, 9, 12, 17, 20)), self.pick((8, 24, 64, 65, 100))
        if self.chance(50):
            self.m = max(self.m, 9)
            self.outgrow_buffer()
        self.emit(0, self.over("c", self.n), f"    a, b, k = v[c], {self.t}(1), 0")
        for _ in range(1 + self.below(2)):
            depth = 1 + self.chance(15)
            self.emit(1, *[self.pick(("for _ in range(2):", "if v[c] > 0:"))] * (depth - 1))
            self.emit(depth, self.over("r", self.m, self.below(2)))
            for _ in range(1 + self.below(2)):
                term = self.pick(("x[r, c]", "w[r, c]", self.term()))
                forms = (
                    f"a = {self.combine('a', term)}",
                    f"a, b = b, {self.combine('a', term)}",
                    f"if {term} > b: b, k = {term}, r",
                    f"if {self.test()}: a = max(a, {term})",
                    f"y[r, c] = {self.combine(term, self.pick(('a', 'b', 'y[r - 1, c]')))}",
                    f"z[c] = {self.combine('z[c]', term)}",
                )
                self.emit(depth + 1, self.pick(forms))
            self.emit(1, *[f"b = {self.combine('a', 'b', 'z[c]')}"] * self.chance(40))
        self.emit(1, f"z[c] = {self.combine('a', 'b')}", *["q[0, c] = k"] * self.chance(50))

    def along_an_axis(self):
        """NumPy's reductions, whose integer results are local arrays of i64."""
        axis = self.below(2)
        if not axis and self.chance(40):
            self.m, self.n = self.pick((9, 20)), self.pick((24, 65))
            self.outgrow_buffer()
        x, w, y = (f"{name}[:, :{self.n}]" for name in "xwy")
        out, places = (("z", "q[0]"), ("s", "q[:, 0]"))[axis]
        length, found = (self.n, self.m)[axis], self.pick(("argmax", "argmin"))
        extreme = f"{x}.{self.pick(('max', 'min'))}(axis={axis}, keepdims=True)"
        forms = (
            f"{places}[:{length}] = {x}.{found}(axis={axis})",
            f"q[:, 0] = ({x} > {w}).sum(axis=1)",
            f"{y} = {x} - {extreme}",
            f"{out}[:{length}] = ({x} + {w}).max(axis={axis})",
        )
        self.emit(0, *(self.pick(forms) for _ in range(1 + self.below(2))))

    def rows(self):
        """A total of each row, and then a pass that uses it."""
        self.m, self.n = self.pick((2, 3, 4, 5, 7)), self.pick((320, 330, 384, 450))
        self.t = self.pick(("i32", "f32"))
        self.emit(0, self.over("r", self.m))
        self.emit(1, f"t = x[r] {self.pick('+-*')} {self.pick(('v', 'w[r]', 'y[r]'))}")
        if self.chance(50):
            self.emit(1, f"a = {self.pick(('t', 'np.abs(t)', 'x[r]'))}.max()")
        else:
            step = "a = max(a, abs({}))" if self.is_float else self.pick(("a += {}", "a ^= {}"))
            self.emit(1, f"a = {self.t}(0)", self.over("c", self.n))
            self.emit(2, step.format(self.pick(("t[c]", self.term()))))
        other = self.pick(("a", "x[r, at[r]]", "s[r]") * 3 + ("s[r - 1]", "y[r - 1, 5]"))
        forms = (f"y[r] = t - {other}", "y[r] = t * a", "y[r, 1:] = t[:-1] + a") * 3
        forms += ("z[:] = t + a",)
        self.emit(1, self.pick(forms), f"s[r] = {self.combine('a', other)}")

    def extremes(self):
        """A running float extreme that a trip updates twice, or perhaps not at all."""
        self.use_floats()
        if self.chance(10):
            self.m, self.n = 2, 1030
        by = self.pick(("min", "max"))
        start = self.pick(("s[r]", "x[r, 0]", f"{self.t}(-np.inf)", f"{self.t}(0)"))
        self.emit(0, self.over("r", self.m), f"    a = {start}", "    " + self.over("c", self.n))
        for _ in range(1 + self.below(2)):
            first, second = (self.pick((self.term(), f"x[r, c] * {self.t}(0)")) for _ in "ab")
            update, test = f"a = {by}(a, {first})", self.test()
            forms = (
                [f"if {test}: {update}"],
                [f"if {test}: {update}", f"else: a = {by}(a, {second})"],
                [f"a = {by}(a, {first}, {second})"],
                [f"a = {by}(a, {first}) if {test} else a"],
                [f"if {test}: {self.pick(('continue', 'continue', 'break'))}", update],
                [self.pick((f"a = {by}({first}, a)", "y[r, c] = a")), f"if {test}: {update}"],
            )
            self.emit(2, *self.pick(forms))
        self.emit(1, self.pick(("s[r] = a", "s[r] = a", "s[r] = abs(a)", "y[r] = x[r] - a")))

    def quantised(self):
        self.use_floats()
        self.integer = self.pick(("i8", "i8", "u8", "i16", "u16", "i32", "u32"))
        scale = self.pick(("0.5", "0.5", "30", "9000", "-1"))
        value = f"np.{self.pick(('rint', 'floor', 'ceil'))}(x[r, c] * {self.t}({scale}))"
        for _ in range(self.below(3)):
            end = self.pick((0, 7, 127, -128, 255, 256, -3, 2.5, 40_000))
            value = f"{self.pick(('min', 'max'))}({value}, {self.t}({end}))"
        self.emit(0, self.over("r", self.m), "    " + self.over("c", self.n))
        self.emit(2, f"{f'if {self.test()}: ' * self.chance(20)}q[r, c] = {self.integer}({value})")

    def block_scales(self):
        """An index is a quotient or a remainder of the counter."""
        bits, size = self.pick((1, 2, 3, 5, 6, 7)), self.pick((2, 8, 32, 48, 65, 100))
        parts = self.pick(((f">> {bits}", f"& {2**bits - 1}"), (f"// {size}", f"% {size}")))
        arrays = "v[c {}]", "w[r, c {}]", "y[r, c {}]", "v[-1 - (c {})]"
        terms = (self.pick(arrays).format(self.pick(parts)) for _ in range(1 + self.below(2)))
        target = self.pick(("y[r, c]",) * 3 + (f"z[c {self.pick(parts)}]",))
        self.emit(0, self.over("r", self.m), "    " + self.over("c", self.n))
        self.emit(2, f"{target} = {self.combine('x[r, c]', *terms)}")

    def groups(self):
        """Slices whose variables cancel, or whose length comes from the data."""
        size = self.pick((4, 8, 32, 33, 64))
        part = self.pick(
            (
                f"g * {size} : (g + 1) * {size}",
                f"g * {size} : g * {size} + {size}",
                f"(g - 1) * {size} : g * {size}",
                f"at[r] : at[r] + {size}",
                ": at[r]",
                "at[r] :",
                "g : at[r] : 2",
                "at[r] : g : -1",
            )
        )
        count = min(self.n // size + self.chance(25), 4)
        self.emit(0, self.over("r", min(self.m, 3)), f"    for g in range({count}):")
        self.emit(2, f"t = x[r, {part}]{self.pick(('', '.copy()', f' + v[{part}]'))}")
        forms = (
            [f"y[r, {part}] = t + t"],
            [f"y[r, {part}] = t - t.max()"],
            ["for c in range(len(t)):", "    y[r, c] = max(y[r, c], t[c])"],
            ["q[r, g] = len(t)", "z[g] = t[-1]"],
        )
        self.emit(2, *self.pick(forms))

    def ragged(self):
        """A row's start or end comes from the data."""
        ends = f"at[r], {self.n}", f"at[r], {self.n}", "at[r]", "at[r] + 3", "at[r], at[r - 1]"
        self.emit(0, self.over("r", self.m), f"    for c in range({self.pick(ends)}):")
        forms = f"y[r, c] = {self.term()}", f"z[c] = {self.term()}", "s[r] = max(s[r], x[r, c])"
        self.emit(2, *(self.pick(forms) for _ in range(1 + self.below(2))))

    def pooled(self):
        step, width = self.pick((1, 2, 2, 3, 4)), self.pick((2, 3, 4, 7))
        count = (self.n - width) // step + 1 + self.chance(8)
        self.emit(0, self.over("r", self.m), "    " + self.over("c", count), "        a = v[c]")
        self.emit(2, self.over("k", width))
        term = self.pick(("x[r, {}]", "y[r, {}]", "x[r, {}] * v[k]", "x[r - 1, {} - 1]"))
        update = f"a = {self.combine('a', term.format(f'{step} * c + k'))}"
        self.emit(3, f"{'if k != r: ' * self.chance(20)}{update}")
        self.emit(2, "y[r, c] = a")

    def flattened(self):
        """One loop over every place, which is a nest in disguise."""
        self.n = self.pick((1, 3, 5, 8, 33, 65))
        heads = "r, c in np.ndindex(q.shape)", "c, r in np.ndindex(q.T.shape)"
        self.emit(0, "a, k = v[0], 0", f"for {self.pick(heads)}:")
        forms = (
            *[f"y[r, c] = {self.term()}"] * 3,
            f"y[r, c] = {self.combine('y[r - 1, c]', self.term())}",
            f"z[c] = {self.combine('z[c]', self.term())}",
            f"a = {self.combine('a', self.term())}",
            f"if {self.test()}: {self.pick(('break', 'continue', 'k = r * 100 + c'))}",
            "q[r, c] = k = k + 1",
            "s[r] = x[r, at[r]]",
        )
        self.emit(1, *(self.pick(forms) for _ in range(1 + self.below(3))))
        self.emit(0, "z[0], q[0, 0] = a, k")

    def crosswise(self):
        """A walk down columns that are not independent, or not neighbours, and so is turned."""
        self.m, self.n = self.pick((7, 9, 12, 17)), self.pick((12, 24, 31, 40))
        if self.chance(15):
            self.outgrow_buffer()
        beside = f"z[c] = {self.combine('v[c]', self.pick(('z[c]', 'z[c - 1]', 'x[0, c]')))}"
        before, after = (self.pick((beside, beside, "y[0, c] = v[c]")) for _ in "ab")
        near = ("y[r - 1, c - 1]",) * 4 + ("y[r - 1, c + 1]", "y[r, c - 1]", "y[r - 2, c - 1]")
        others = *near, f"w[r, {self.n - 1} - c]", f"w[r - 1, {self.n - 1} - c]"
        terms = self.pick(others), *[self.pick(("v[c]", "s[r]", "z[c]"))] * self.chance(30)
        self.emit(0, self.over("c", self.n - 1, 1))
        self.emit(1, *[before] * self.chance(40), self.over("r", self.m, 2))
        self.emit(2, f"y[r, c] = {self.combine('x[r, c]', *terms)}")
        self.emit(1, *[after] * self.chance(20))

    def resampled(self):
        """Indices that step unevenly: by a small divisor, or at a row's ends."""
        self.m, self.n = self.pick((1, 2, 3)), self.pick((24, 33, 65, 70, 131))
        by, last = self.pick((2, 3, 3, 4)), self.n - 1
        phases = f"c // {by}", f"(c + 1) // {by}", f"c // {by} + c % {by}"
        edges = "max(c - 2, 0)", f"min(c + 1, {last})", f"(c + 1) % {self.n}", "c - 1", "c + 1"
        places = self.pick(phases), *[self.pick(phases + edges)] * self.chance(40)
        terms = (self.pick(("x[r, {}]", "x[r, {}]", "v[{}]", "y[r, {}]")).format(x) for x in places)
        self.emit(0, self.over("r", self.m), "    a = s[r]")
        self.emit(1, self.over("c", self.n, self.below(2)))
        target = self.pick(("y[r, c] =",) * 3 + ("y[r, c] +=", "a +="))
        self.emit(2, f"{target} {self.combine(*terms)}")
        self.emit(1, "s[r] = a")

    def arguments(self):
        m, n = self.m, self.pitch or self.n
        style = repr(self.pick(("small", "small", "random", "edges")))

        def block(t, size, style=style):
            fence = self.pick(("above", "below"))
            return f"data({t}, {size}, {self.below(99)}, {style}, fence={fence!r})"

        layouts = (f".reshape({m}, {n})",) * 30 + (f".reshape({n}, {m}).T",)
        layouts += f".reshape({m}, {n})[::-1]", f".reshape({m}, {n})[:, ::-1]"
        arrays = {"x": f"(whole := {block(self.t, m * n + 1)})[1:]{self.pick(layouts)}"}
        for name in "wy":
            shared = self.pick(("whole[1:]", "whole[1:]", "whole[:-1]"))
            own = shared if self.chance(10) else block(self.t, m * n)
            arrays[name] = own + self.pick(layouts)
        arrays |= {name: block(self.t, size) for name, size in zip("vzs", (n, n, m), strict=True)}
        low, high = self.pick(((0, self.n), (1, self.n), (-self.n, self.n), (-3, self.n + 9)))
        arrays["at"] = block("i32", m, f"range({low}, {max(high, low + 1)})")
        arrays["q"] = f"{block(self.integer, m * self.n)}.reshape({m}, {self.n})"
        return arrays

    def text(self, shape=None):
        shapes = [self.columns, self.columns, self.along_an_axis, self.rows, self.rows]
        shapes += [self.extremes, self.quantised, self.block_scales, self.groups, self.ragged]
        shapes += [self.pooled, self.flattened, self.crosswise, self.crosswise, self.resampled]
        (partial(shape, self) if shape else self.pick(shapes))()
        arguments = self.arguments()
        return "\n".join(
            [
                f"def kernel({', '.join(arguments)}):",
                *self.lines,
                "def arguments():",
                "    return (",
                *(f"        {x}," for x in arguments.values()),
                "    )\n",
            ]
        )


class FixedNests(Nests):
    """With constant sizes, without which a model's nests may raise and are left alone."""

    def __init__(self, below):
        super().__init__(below)
        self.t = {"f64": "f32", "i64": "i32"}.get(self.t, self.t)

    def arguments(self):
        arguments = super().arguments()
        self.lines.insert(0, f"    n, m, p, k = {tuple(arguments.pop(x) for x in 'nmpk')}")
        return arguments


def seeded_layer(seed):
    below = random.Random(seed).randrange
    return (FixedNests if below(3) == 0 else Layers)(below).text()
