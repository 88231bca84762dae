"""Whole kernels as source text. `seeded(n)` gives the same one for the same number."""

import random

from intrinsics import Simd, Tpc
from language import Language
from layers import seeded_layer
from limits import Limits
from nests import seeded_nest
from operands import Array, Counter
from statements import RETURN
from whole_arrays import WholeArrays


class Generator(Limits, WholeArrays):
    def plain_loops(self):
        if self.wild:
            self.define()
        for _ in range(1 + self.chance(12)):
            self.loop(["n"])

    def scratch(self):
        """A new array that loops fill and read, perhaps swapping it with an argument each step."""
        t, self.wild = self.pick(self.palette), True
        given, name = self.array(t, ("n",), "in"), self.fresh("t")
        forms = (f"np.zeros(n, {given}.dtype)", f"{given}.copy()", f"np.ones_like({given})")
        self.emit(f"{name} = {self.pick(forms)}")
        self.arrays.append(Array(name, t, ("n",), "out"))
        if self.chance(50):
            with self.under(f"for _ in range({self.pick(('2', '3', 'm'))}):"):
                self.loop(["n"])
                self.emit(f"{given}, {name} = {name}, {given}")
        else:
            self.loop(["n"])
        self.arrays = [x for x in self.arrays if x.name != name]
        self.lines = [x.replace(RETURN, "assert n < 0") for x in self.lines]
        self.results[name] = None

    def idiom(self):
        """A shape of loop that some pass treats specially, with a random statement in it."""
        t, at = self.number_type(), self.fresh("at")
        self.wild, roll = self.chance(60), self.below(6)
        a, b = (self.array(t, ("n",), role) for role in ("in", "out"))
        if roll == 5:
            self.emit(f"for {at} in range(m):")
            self.indent += 1
        if roll == 0:
            self.results["best"] = self.pick(("0", "0", "-1", "2"))
        with self.under(f"for i in range({self.pick('01')}, n):"):
            self.counters.append(Counter("i", "n"))
            early = self.chance(20)
            if early:
                self.statement()
            symbol = self.operator(t)
            if roll == 0:
                self.emit(
                    f"if {a}[i] {self.pick(('>', '<', '>=', '<='))} {a}[best]:", "    best = i"
                )
            elif roll == 1:
                self.emit(f"{b}[i] = {b}[i - {self.pick('11125')}] {symbol} {self.partner(t, 1)}")
            elif roll == 2:
                fields = self.pick("234")
                p, q = (self.array(t, ("n", fields), role) for role in ("in", "out"))
                for field in range(int(fields) - self.chance(15)):
                    other = self.pick((f"{p}[i, {self.below(int(fields))}]", self.partner(t, 0)))
                    self.emit(f"{q}[i, {field}] = {p}[i, {field}] {symbol} {other}")
            elif roll == 3:
                self.escape(t, a, b)
            elif roll == 4:
                self.emit(f"{b}[{self.pick(('0', '3', '-1'))}] {symbol}= {self.expression(t, 1)}")
            else:
                self.emit(f"{self.array(t, ('m',), 'out')}[{at}] {symbol}= {self.expression(t, 1)}")
            if not early and self.chance(20):
                self.statement()

    def escape(self, t, source, target):
        """Like Mandelbrot's set: lanes leave a pure inner loop at very different times."""
        self.emit(f"c = {source}[i]", f"x = y = {t}(0)", "count = 0")
        test, trips = f"x * x + y * y {self.pick(('<', '<='))} 40", self.pick((5, 12, 20))
        step = [f"x, y = x * x - y * y + c, {self.pick(('2 * x * y + c', 'x + y'))}", "count += 1"]
        if self.chance(50):
            header = f"while bounded(count < {trips} and {test}, {trips}):"
        else:
            header, step = f"for _ in range({trips}):", [f"if not {test}:", "    break", *step]
        with self.under(header):
            self.emit(*step)
        self.emit(f"{target}[i] = {self.pick(('count', 'count', 'x', 'y + count'))}")

    def nest(self):
        self.regular = self.chance(35)
        self.loop(self.pick(("mn", "mn", "nm")))

    def product(self):
        """Like a matrix product, in any order of its loops."""
        t = self.number_type()

        def body():
            i, k, j = (next(x.name for x in self.counters if x.size == size) for size in "mpn")
            a, b = self.array(t, ("m", "p"), "in"), self.array(t, ("p", "n"), "in")
            term = f"{a}[{i}, {k}] {self.pick('**+')} {b}[{k}, {j}]"
            if self.chance(50) and self.counters[-1].size == "p":
                self.emit(f"{self.carried(t, f'{t}(0)')} += {term}")
            else:
                self.emit(f"{self.array(t, ('m', 'n'), 'out')}[{i}, {j}] += {term}")
            if self.chance(25):
                self.statement()

        self.loop(self.pick(("mpn", "mnp", "mnp", "pmn", "nmp")), body)

    def function_of_scalars(self):
        self.elementwise, t = True, self.number_type()
        self.array(t, ("n",), "in")
        self.results[self.define(t)] = None
        self.suite(3)
        others = [x for x in self.variables if x not in self.results]
        for name in list(self.results) if others else ():
            self.emit(f"{name} += {t}({others[-1]})")

    def cursor_loop(self):
        self.loop(self.pick(("n",) * 7 + ("mn",)), self.pick((self.cursors, self.compaction)))

    def body(self):
        shapes = {self.plain_loops: 22, self.function_of_scalars: 7, self.nest: 6, self.idiom: 6}
        shapes |= {self.product: 2, self.scratch: 2, self.cursor_loop: 8}
        if self.intrinsics is None:
            shapes |= {self.whole_arrays: 11, self.reshaped_view: 3, self.library_call: 5}
            shapes |= {self.tested_loop: 6 if self.modest else 26, self.far_loop: 7}
        self.weighted(shapes)()


def seeded(seed, for_model=None):
    """Given a model's name, it most likely keeps to the types and operations that models have."""
    if seed % 4 == 3 and for_model in ("ascend", "tpc", "pe"):
        return seeded_layer(seed)
    if seed % 8 == 7 and not for_model:
        return seeded_nest(seed)
    if seed % 16 == 10 and not for_model:
        return Language(seed).text()
    below = random.Random(seed).randrange
    if (roll := below(100)) < 4 and not for_model:
        return (Simd, Tpc)[roll % 2](below).text()
    modest = below(100) < (85 if for_model else 10)
    return Generator(below, modest, sfpu=roll in (4, 5, 6) and not for_model).text()
