"""Whole kernels as source text: `seeded(n)` for campaigns, and `kernels()` for Hypothesis."""

import ast
import random
import re
from contextlib import contextmanager

from cases import INTEGERS
from expressions import is_float
from hypothesis import strategies
from operands import Array, Counter, Operands

_RETURN = "return ..."  # filled in once every result is known


class Generator(Operands):
    def __init__(self, below):
        super().__init__(below)
        self.lines, self.indent, self.budget = [], 1, self.pick((1, 1, 2, 2, 2, 3, 3, 5))
        self.results, self.helpers = {}, []  # each returned variable's first value
        self.outer = set()  # variables from outside the innermost loop
        self.before = self.after = None  # lines that go around the innermost loop over a size

    def emit(self, *lines):
        self.lines += ["    " * self.indent + line for line in lines]

    @contextmanager
    def under(self, header):
        self.emit(header)
        variables, self.indent = dict(self.variables), self.indent + 1
        yield
        self.variables, self.indent = variables, self.indent - 1

    def suite(self, most=2):
        for _ in range(1 + self.below(max(min(most, self.budget), 1))):
            self.statement()

    def statement(self):
        self.budget -= 1
        forms = {self.define: 5, self.update: 4}
        if not self.elementwise:
            forms |= {self.store: 8, self.recurrence: 6, self.interleave: 1}
        if self.budget >= 0 and self.indent < 5:
            forms |= {self.branch: 6, self.short_loop: 2, self.while_loop: 2, self.call: 1}
            forms |= {self.inner_loop: 0 if self.elementwise else 2, self.leave: 2}
        self.weighted(forms)()

    # Straight-line code

    def define(self, t=None):
        t, name = t or self.any_type(), self.fresh("v")
        self.emit(f"{name} = {self.expression(t)}")
        self.variables[name] = t
        return name

    def update(self):
        names = [x for x in self.variables if x[0] == "v" and (self.wild or x not in self.outer)]
        name = self.pick(names) if names else self.define()
        t = self.variables[name]
        if twins := [x for x in names if x != name and self.variables[x] == t and self.chance(30)]:
            self.emit(f"{name}, {twins[0]} = {twins[0]}, {self.expression(t, 1)}")
        elif self.chance(50):
            self.emit(f"{name} {self.operator(t)}= {self.partner(t, 1)}")
        else:
            self.emit(f"{name} = {self.expression(t)}")

    def operator(self, t):
        return self.pick("++-*" if is_float(t) else "+++-*^|&")

    def store(self):
        t = self.pick(self.palette)
        if self.chance(25):
            self.emit(f"{self.element(t, 'out')} {self.operator(t)}= {self.partner(t, 2)}")
        else:
            value = self.expression(self.any_type() if self.chance(20) else t)
            self.emit(f"{self.element(t, 'out')} = {value}")

    def interleave(self):
        counter = next((x.name for x in self.counters if x.size == "n"), None)
        if counter is None:
            return self.store()
        t, ways = self.pick(self.palette), self.pick((2, 3, 4))
        array = self.array(t, ("4 * n + 4",), "out")
        for way in range(ways - self.chance(15))[:: self.pick((1, 1, -1))]:
            self.emit(f"{array}[{ways} * {counter} + {way}] = {self.expression(t, 1)}")

    def call(self):
        """An inlined function with an early return."""
        t, name, result = self.pick(self.palette), self.fresh("f"), self.fresh("v")
        limit, symbol = self.literal(t), self.operator(t)
        self.helpers += [
            f"def {name}(x, y):",
            f"    if x > {limit}:",
            f"        return x {symbol} y",
        ]
        self.helpers.append(f"    return {self.pick(('y', '-x', 'min(x, y)', 'x * y + x'))}")
        self.emit(f"{result} = {name}({self.expression(t, 1)}, {self.expression(t, 1)})")
        self.variables[result] = t

    # Values that cross trips

    def carried(self, t, first):
        """A variable that starts before the innermost loop over a size, and is kept after it."""
        name = self.fresh("s") + (f"_{t}" if t != "int" and not first.startswith(t) else "")
        if self.before is None:
            self.results[name] = first
        else:
            self.before.append(f"{name} = {first}")
            self.after.append((name, t))
        return name

    def recurrence(self):
        forms = {self.reduction: 6, self.selection: 3, self.compaction: 2, self.second_counter: 2}
        self.weighted(forms)()

    def reduction(self):
        t, roll = self.any_type(), self.below(10)
        first = self.pick(("0", "1", "5"))
        if t != "int":
            weak = roll < 5 and (is_float(t) or t[1:] in ("32", "64")) and self.chance(50)
            first = first + ".0" * is_float(t) if weak else f"{t}({self.literal(t)})"
        name, term = self.carried(t, first), self.expression(t, 1)
        if roll < 5:
            self.emit(f"{name} {self.operator(t)}= {term}")
        elif roll < 8:
            operands = ", ".join([name, term][:: self.pick((1, -1))])
            self.emit(f"{name} = {self.pick(('min', 'max'))}({operands})")
        elif roll == 8:
            self.emit(f"{name} = {name} * {self.pick(('2', '3'))} + {term}")
        else:
            self.emit(f"{name} += {'int' * (t == 'int')}({self.condition(0)})")
        if self.chance(10):
            self.variables[name] = t

    def selection(self):
        """Arg-max and its kin, the last match, or a search that stops at the first."""
        t, roll, counter = self.pick(self.palette), self.below(4), self.counters[-1].name
        where = self.carried("int", "-1")
        if roll < 2:
            best, value = self.carried(t, f"{t}({self.literal(t)})"), self.define(t)
            with self.under(f"if {value} {self.pick(('>', '<', '>=', '<='))} {best}:"):
                self.emit(f"{best} = {value}", f"{where} = {counter}")
        else:
            with self.under(f"if {self.rare_condition() if roll == 3 else self.condition()}:"):
                self.emit(f"{where} = {counter}", *["break"] * (roll == 3))

    def compaction(self):
        t, cursor = self.pick(self.palette), self.carried("int", self.pick("0003"))
        array = self.array(t, (self.pick(("n", "4 * n + 4")),), "out")
        with self.under(f"if {self.condition()}:"):
            self.emit(f"{array}[{cursor}] = {self.expression(t, 1)}", f"{cursor} += 1")

    def second_counter(self):
        t = self.pick(("int", "int", self.integer_type()))
        first = self.pick("013")
        name = self.carried(t, first if t == "int" else f"{t}({first})")
        u, step = self.pick(self.palette), f"{name} {self.pick('++-')}= {self.pick('1231')}"
        self.variables[name] = t
        use = f"{self.array(u, ('4 * n + 4',), 'out')}[{name}] = {self.expression(u, 1)}"
        self.emit(*[use, step][:: self.pick((1, -1))])

    # Control flow

    def rare_condition(self):
        t = self.any_type()
        return self.condition() if self.chance(35) else f"{self.leaf(t)} == {self.literal(t)}"

    def branch(self):
        with self.under(f"if {self.condition()}:"):
            self.suite()
        if self.chance(15):
            with self.under(f"elif {self.condition()}:"):
                self.suite(1)
        if self.chance(45):
            with self.under("else:"):
                self.suite()

    def leave(self):
        exits = {_RETURN: 2, "raise ValueError('no')": 1}
        exits |= {"continue": 5, "break": 4} if self.counters else {}
        way = self.weighted(exits)
        if self.chance(8):
            return self.emit(f"assert not {self.rare_condition()}")
        with self.under(f"if {self.condition() if way == 'continue' else self.rare_condition()}:"):
            if self.chance(30) and not self.elementwise:
                self.store()
            self.emit(way)
        self.statement()

    def repeated(self, header, counter, *first_lines):
        """An inner loop that works on a variable of the trip around it."""
        t = self.pick(self.palette)
        name = self.define(t)
        with self.under(header.format(name)):
            self.counters.append(counter)
            self.emit(*first_lines, f"{name} {self.operator(t)}= {self.partner(t, 1)}")
            if self.chance(60):
                self.weighted({self.update: 3, self.leave: 3, self.statement: 3})()
            self.counters.pop()
        if self.chance(12):
            with self.under("else:"):
                self.emit(f"{name} = {self.expression(t, 1)}")
        if not self.elementwise:
            self.emit(f"{self.element(t, 'out')} = {name}")

    def short_loop(self):
        name = self.fresh("j")
        trips = self.pick(("3", "2", "1, 6, 2", "4, 0, -1", "9"))
        if self.chance(35):
            trips = f"{self.expression(self.integer_type(), 0)} & 3"
        self.repeated(f"for {name} in range({trips}):", Counter(name, "short"))

    def while_loop(self):
        name, trips, t = self.fresh("j"), self.pick((3, 5, 8)), self.integer_type()
        if self.chance(50):
            self.emit(f"{name} = 0")
            test, step = f"{name} < {trips} and {{}} {self.pick('<>')} 4", f"{name} += 1"
        else:
            self.emit(f"{name} = int({self.expression(t, 0)} & {min(2**trips - 1, 127)})")
            test, step = f"{name} > 0", f"{name} >>= 1"
        if self.modest or self.chance(30):
            test = f"bounded({test}, {trips})"
        self.repeated(f"while {test}:", Counter(name, "short"), step)

    def inner_loop(self):
        free = [x for x in "nmp" if x not in {counter.size for counter in self.counters}]
        self.loop(free[:1]) if free else self.short_loop()

    def header(self, size):
        name, roll = self.fresh("at"), 0 if self.regular else self.below(20)
        if roll < 10:
            return f"for {name} in range({size}):", Counter(name, size)
        if roll < 13:
            slack = self.pick((1, 1, 2))
            return f"for {name} in range({slack}, {size} - {slack}):", Counter(name, size, slack)
        if roll < 15:
            t, item = self.pick(self.palette), self.fresh("x")
            array = self.array(t, (size,), "in")
            return f"for {name}, {item} in enumerate({array}):", Counter(name, size), (item, t)
        if roll == 16 and self.chance(60):
            t, item = self.pick(self.palette), self.fresh("x")
            pairs = f"zip(range({size}), reversed({self.array(t, (size,), 'in')}))"
            return f"for {name}, {item} in {pairs}:", Counter(name, size), (item, t)
        if roll == 15:
            self.emit(f"{name} = -1")
            return f"while {name} < {size} - 1:", Counter(name, size)
        forms = [
            "range({} - 1, -1, -1)",
            "range(0, {}, 2)",
            "reversed(range({}))",
            "range(1, {}, 3)",
        ]
        forms += [f"range(min({x.name}, {{}}))" for x in self.counters if x.size in "nmp"] * 2
        return f"for {name} in {self.pick(forms).format(size)}:", Counter(name, size)

    def loop(self, sizes, body=None):
        """A nest over these sizes."""
        (header, counter, *item), start = self.header(sizes[0]), len(self.lines)
        saved = self.outer, self.before, self.after
        self.outer, self.before, self.after = set(self.variables), [] if self.counters else None, []
        with self.under(header):
            self.emit(*[f"{counter.name} += 1"] * header.startswith("while"))
            self.variables.update(item)
            self.counters.append(counter)
            if sizes[1:]:
                self.loop(sizes[1:], body)
            else:
                (body or self.innermost)()
            self.counters.pop()
        before, after = self.before or [], self.after
        self.outer, self.before, self.after = saved
        self.lines[start:start] = ["    " * self.indent + line for line in before]
        for name, t in after:
            self.emit(f"{self.element(self.integer_type() if t == 'int' else t, 'out')} = {name}")

    def innermost(self):
        self.suite(3)
        if self.lines[-1].lstrip()[0] == "v":
            name = self.lines[-1].split()[0].rstrip(",")
            t = self.variables.get(name, "int")
            value = name if name in self.variables else self.leaf(t)
            self.emit(
                f"{self.element(self.pick(self.palette) if t == 'int' else t, 'out')} = {value}"
            )

    # Whole kernels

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
        self.lines = [x.replace(_RETURN, "assert n < 0") for x in self.lines]
        self.results[name] = None

    def idiom(self):
        """A shape of loop that some pass treats specially, with a random statement in it."""
        t, at = self.pick(self.palette), self.fresh("at")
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
        t = self.pick(self.palette)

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

    def slice_expression(self, t, shape, cuts, depth):
        if not depth or self.chance(20):
            return self.array(t, shape, "in") + self.pick(cuts)
        a, b = (self.slice_expression(t, shape, cuts, depth - 1) for _ in range(2))
        roll = self.below(10)
        if roll < 3:
            b = self.literal(t) if roll else self.scalar(t)
        elif roll == 3 and len(shape) == 2 and cuts == ("",):
            b = self.pick((self.array(t, ("n",), "in"), self.array(t, ("m",), "in") + "[:, None]"))
        elif roll == 4:
            return f"np.where({a} > {self.literal(t)}, {b}, {self.pick((self.literal(t), a))})"
        return f"({a} {self.operator(t)} {b})"

    def whole_arrays(self):
        self.wild = self.chance(50)
        for _ in range(1 + self.chance(30)):
            t, shape = self.pick(self.palette), self.pick((("n",), ("n",), ("m", "n")))
            cuts = self.pick(
                (("",), ("", "[::-1]"), ("[1:]", "[:-1]"), ("[1:-1]", "[2:]", "[:-2]"), ("[::2]",))
            )
            if len(shape) == 2 and self.chance(50):
                cuts = tuple(cut.replace("[", "[:, ") for cut in cuts)
            value, roll = self.slice_expression(t, shape, cuts, 2), self.below(10)
            target = self.array(t, shape, "out") + (self.pick(cuts) or "[:]")
            if roll < 7:
                self.emit(f"{target} {self.operator(t) if roll > 4 else ''}= {value}")
                continue
            forms = ["{0} + {0}", "np.sum({0})", "np.sum({0}, axis=0)", "{0}.copy()[::-1]"]
            forms += ["{0} @ {0}.T"] * (t in INTEGERS)
            self.results[self.pick(forms).format(f"({value})")] = None

    def function_of_scalars(self):
        self.elementwise, t = True, self.pick(self.palette)
        self.array(t, ("n",), "in")
        self.results[self.define(t)] = None
        self.suite(3)
        others = [x for x in self.variables if x not in self.results]
        for name in list(self.results) if others else ():
            self.emit(f"{name} += {t}({others[-1]})")

    def text(self):
        shapes = {self.plain_loops: 12, self.function_of_scalars: 3, self.nest: 3}
        shapes |= {self.idiom: 3}
        self.weighted(shapes | {self.whole_arrays: 2, self.product: 1, self.scratch: 1})()
        body = [f"    {name} = {first}" for name, first in self.results.items() if first]
        body = "\n".join([*body, *self.lines, f"    {_RETURN}"])
        body = body.replace(_RETURN, f"return {', '.join(self.results)}")
        used = " ".join(size for x in self.arrays for size in x.shape)
        in_body = [x for x in "nmp" if re.search(rf"\b{x}\b", body)]
        lengths, blocks = self.lengths({*used.split(), *in_body}), {}
        # A size is an array's length where one has it, since the passes treat the two differently.
        measured = {x.shape[0]: x.name for x in self.arrays if self.chance(85)}
        head = [f"    {x} = len({measured[x]})" for x in in_body if x in measured]
        values = {x.name: x.name for x in self.arrays} | self.scalars
        values |= {x: x for x in in_body if x not in measured}
        options = {"fuse": not self.chance(30), "reorder": self.chance(8)}
        options |= {"threads": 3} if self.chance(10) else {}
        options |= {"elementwise": True} if self.elementwise else {}
        lines = [f"OPTIONS = {options}", *self.helpers, f"def kernel({', '.join(values)}):"]
        lines += [
            *head,
            body,
            f"def arguments({', '.join(f'{x}={n}' for x, n in lengths.items())}):",
        ]
        lines += [f"    {line}" for x in self.arrays for line in self.view(x, blocks)]
        lines.append(f"    return [{', '.join(values.values())}]")
        return ast.unparse(ast.parse("\n".join(lines))) + "\n"


def seeded(seed):
    return Generator(random.Random(seed).randrange).text()


@strategies.composite
def kernels(draw):
    return Generator(lambda n: draw(strategies.integers(0, n - 1))).text()
