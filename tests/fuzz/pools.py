"""Kernels with list arguments, and lists of arrays, lists or tuples, which hold copies of them.

Most change an item that is, or nearly is, in a list. Such a kernel may be refused, as the manual
says; one that compiles must agree with its source, run just as it is written.
"""

from functools import partial
from typing import NamedTuple

from writer import Writer


class Form(NamedTuple):
    """What a kernel's items are. In each piece of source, `@` stands for an item."""

    new: tuple[str, ...]
    copies: tuple[str, ...]
    views: tuple[str, ...]  # these share its memory, or may
    changes: tuple[str, ...]
    total: str
    given: str  # item `k` of a list argument, from the array `block`


ARRAYS = Form(
    ("a + x", "np.full(x % 3 + 2, y)", "a[a > y - 30]", "np.arange(n) * y", "a[1:]", "out[:3]"),
    ("@.copy()", "@ + 1", "np.array(@)", "@[::-1] * 2", "np.sort(@)", "@.astype(i64)", "+@"),
    (
        *("@[::-1]", "@[:]", "@[x % 2 :]", "@.ravel()", "@.reshape(-1)", "np.asarray(@)", "@.T"),
        *("np.flip(@)", "@.real", "np.ascontiguousarray(@)", "@[None][0]", "np.atleast_1d(@)"),
        *("@.view(u64).view(i64)", "@.astype(i64, copy=False)", "np.split(@, [3])[0]"),
    ),
    (
        *("@[0] = x + 20", "@[:] = y + 30", "@[-1:] += 1", "@.fill(x + 40)", "@[::-1].sort()"),
        *("np.add(@, 1, out=@)", "@[@ != 5] = 5", "np.add.at(@, [0, 0], 1)", "@.flat[0] = 50"),
    ),
    "@.sum()",
    "block[k : 2 * k + 2]",
)
GRIDS = Form(
    ("np.outer(a[:2], a) + x", "np.full((2, x % 2 + 2), y)", "out[:4].reshape(2, 2)"),
    ("@.copy()", "@.T - 1", "@[[1, 0]]", "np.roll(@, 1)"),
    ("@.T", "@[::-1]", "@[:, :2]", "@.reshape(2, -1)", "@.swapaxes(0, 1)", "np.rot90(@, 2)"),
    ("@[0, 1] = x + 20", "@[1][:] = y + 30", "@[:, 0] += 1", "np.fill_diagonal(@, 40)"),
    "(@[0].sum() + @[-1, 0])",
    "block[k : k + 6].reshape(3, 2).T",
)
COMPLEX = Form(
    ("a + x * 1j", "np.full(x % 3 + 2, y - 1j)"),
    ("@.copy()", "@ + 1j", "np.conj(@) + 0"),
    ("@[::-1]", "@[:2]", "@.ravel()"),
    ("@[0] = x + 20j", "@.real[:] = y + 30", "@.imag[-1] += 1", "@.fill(40)"),
    "i64(@.real.sum() + @[0].imag)",
    "block[k : 2 * k + 2] + 1j",
)
LISTS = Form(
    ("[x, y]", "[k + x for k in a[: x % 3 + 1]]", "[y] * (x % 3 + 1)", "list(a)", "[x]"),
    ("@.copy()", "@[:]", "list(@)", "@ + [y]", "sorted(@)", "[k + 1 for k in @]", "[*@, x]"),
    ("same(@)",),
    (
        *("@.append(x + 20)", "@[0] = y + 30", "@.reverse()", "del @[1:]", "@.insert(0, x)"),
        *("x = @.pop() if len(@) > 1 else x", "@.extend([y, x])", "@[-1] += 1", "@.sort()"),
    ),
    "(sum(@) + i64(len(@)))",
    "list(block[k : 2 * k + 1])",
)


def paired(form):
    """Tuples of a number and such an item."""

    def inside(pieces, around="(y, {})"):
        return tuple(around.format(x.replace("@", "@[1]")) for x in pieces)

    total = f"(@[0] + {form.total.replace('@', '@[1]')})"
    changes, given = inside(form.changes, "{}"), f"(i64(k), {form.given})"
    return Form(inside(form.new), inside(form.copies), inside(form.views), changes, total, given)


def nested(form):
    """Lists of such items."""
    new = tuple(f"[{x} for _ in range(y % 2 + 1)]" for x in form.new)
    changes = (*(x.replace("@", "@[-1]") for x in form.changes[:2]), "@.append(@[0])", "del @[1:]")
    total = f"({form.total.replace('@', '@[0]')} + i64(len(@)))"
    return Form(new, ("@[:]", "@ + @[:1]"), ("same(@)",), changes, total, f"[{form.given}] * 2")


FORMS = (*[ARRAYS] * 4, *[LISTS] * 3, GRIDS, COMPLEX, paired(ARRAYS), paired(LISTS))
FORMS += nested(ARRAYS), nested(LISTS)

# `{change}` changes `item`, and `{copy}` is a copy of it.
HELPERS = """
def same(item):
    return item
def keep(items, item):
    items.append(item)
    return item
def touch(item, x, y):
    {change}
def touch_deeply(item, other, x, y, depth):
    if depth > 0:
        return touch_deeply({passed}, x, y, depth - 1)
    {change}
    return x
def either(item, other, depth):
    return item if depth <= 0 else either(other, item, depth - 1)
def gather(items, item, x, y, depth):
    if depth <= 0:
        return {gathered}
    {steps}
    return item
"""


class Pools(Writer):
    """The items are `u`, `v` and `w`, and the lists of them `rows`, `more` and `given`."""

    lengths, deepest, most_lines = (1, 2), 3, 9  # each list that changes costs a trace

    def __init__(self, seed):
        super().__init__(seed)
        self.form, self.overlaps = self.pick(*FORMS), self.pick(False, False, False, True)
        self.kinds = [self.put] * 3 + [self.change, self.name, self.name, self.rearrange, self.read]
        self.kinds += [self.pick(self.recurse, self.change)]
        self.favourite = self.pick(*"uv")

    def of(self, pieces, item=""):
        return self.pick(*pieces).replace("@", item)

    def item(self):
        return self.pick(*"uvw", *self.favourite * 3)

    def outer(self):
        return self.pick("rows", "rows", "more")

    def condition(self):
        return self.pick("x > 1", "y % 2", "x < y", "len(rows) % 2", "a[x % n] > 0", "n > 3")

    def loops(self):
        held = self.pick("given", "rows[:2]")
        return ["for y in a[:3]:", "for _ in range(2):", "for _ in range(n % 3):"] + self.pick(
            [f"for w in {held}:"], ["for y in numbers:"]
        )

    def alias(self, item):
        """An expression that shares its memory, at least on some path."""
        view, other = self.of(self.form.views, item), self.item()
        chosen = f"({item} if {self.condition()} else {other})"
        return self.pick(item, item, item, view, view, chosen)

    def renew(self, item):
        """Gives the name an item of its own; or nearly does."""
        line = f"{item} = {self.of(self.pick(self.form.new, self.form.copies), item)}"
        nearly = [f"if {self.condition()}:", f"    {line}"], [f"{item} = {self.alias(item)}"], []
        self.emit(*self.pick(*[[line]] * 6, *nearly))

    def put(self):
        rows, item = self.outer(), self.item()
        x = self.pick(self.alias(item), self.alias(item), self.of(self.form.copies, item))
        self.emit(
            self.pick(
                *[f"{rows}.append({x})"] * 4,
                *(f"{rows}.insert(x, {x})", f"{rows} += [{x}]", f"{rows}[-1:] = [{x}]"),
                *(f"{rows} = [{x} for _ in range(x % 3 + 1)]", f"{rows} = {rows}[:2] + [{x}] * 2"),
                *(f"{self.item()} = keep({rows}, {x})", f"{rows} = [{x}, {self.item()}]"),
            )
        )
        if self.pick(True, False, False):
            self.renew(item)
            self.emit(self.of(self.form.changes, item))

    def change(self):
        self.renew(item := self.item())
        target = self.alias(item)
        direct = self.of(self.form.changes, target)
        beside = self.pick("out[x % n] = y + 60", "out[1:] += 1", "a[0] = x % 9")
        self.emit(self.pick(direct, direct, f"touch({target}, x, y)", beside))

    def name(self):
        (p, q), rows = self.random.sample("uvw", 2), self.outer()
        self.emit(
            self.pick(
                *(f"{p} = {self.alias(q)}", f"{p}, {q} = {q}, {p}"),
                *(f"{p} = {self.of(self.form.new)}", f"{p} = {self.of(self.form.copies, q)}"),
                *(f"{p} = {rows}[x % len({rows})] if {rows} else {q}", f"{p} = given[x % 3]"),
                f"{p} = {rows}.pop({self.pick('', '0')}) if {rows} else {q}",
            )
        )

    def rearrange(self):
        p, q = self.random.sample(["rows", "more"], 2)
        total, copy = self.form.total.replace("@", "item"), self.of(self.form.copies, "item")
        self.emit(
            self.pick(
                *(f"{p} = {q}", f"{p}, {q} = {q}, {p}", f"{p} = []", f"{p} = list(given)"),
                *(f"{p}.reverse()", f"del {p}[:1]", f"{p}.extend({self.pick(p, q, 'given')}[:2])"),
                *(f"{p}.sort(key=lambda item: {total})", f"{p} = [{copy} for item in {q}]"),
                f"{p} = {q} if {self.condition()} else {p}",
            )
        )

    def read(self):
        total = self.form.total.replace("@", "item")
        whole = f"sum([{total} for item in {self.pick('rows', 'more', 'given')}], y)"
        one = self.form.total.replace("@", self.item())
        self.emit(f"x = {self.pick(whole, whole, one, 'numbers[x % 2]')} % 11")

    def recurse(self):
        p, q = self.item(), self.item()
        if self.pick(True, False):
            self.renew(p)
        self.emit(
            self.pick(
                f"{q} = gather({self.outer()}, {p}, x, y, n % 3 + 1)",
                f"x = touch_deeply({p}, {q}, x, y, n % 3)",
                f"{self.item()} = either({p}, {q}, x % 3)",
            )
        )

    def round_a_loop(self):
        """Steps in any order, so that a change may meet what the last trip put in a list."""
        item = self.favourite
        leave = f"if {self.condition()}:", f"    {self.pick('break', 'continue')}"
        steps = [self.put, partial(self.renew, item), self.pick(self.change, self.name)]
        steps += self.pick([], [], [partial(self.emit, *leave)], [self.recurse])
        self.random.shuffle(steps)
        with self.under(self.pick(*self.loops())):
            for step in steps:
                step()

    def helpers(self):
        change, copy = self.of(self.form.changes, "item"), self.of(self.form.copies, "item")
        deeper = f"gather(items, {self.pick('item', copy)}, x, y, depth - 1)"
        steps = ["items.append(item)", self.pick(deeper, f"item = {deeper}"), f"item = {copy}"]
        steps += [change] * self.pick(0, 1)
        self.random.shuffle(steps)
        return HELPERS.format(
            change=change,
            passed=self.pick("item, other", "other, item"),
            gathered=self.pick("item", copy),
            steps="\n    ".join(steps),
        )

    def text(self):
        self.emit(*(f"{item} = {self.of(self.form.new)}" for item in "uv"))
        self.emit(f"w = {self.pick('u', 'v', 'given[0]')}")
        start = self.pick("[]", "[]", "[u]", f"[{self.of(self.form.new)} for _ in range(n % 3)]")
        self.emit(f"rows, more = {start}, []")
        self.pick(self.put, self.round_a_loop, self.round_a_loop)()
        self.suite()
        if self.pick(True, False):  # nothing that follows can hide this
            self.emit(self.of(self.form.changes, self.alias(self.item())))
        n, seed = self.pick(7, 8, 9, 40), self.random.randrange(99)
        options = {"as_written": True, "fuse": False, "may_refuse": ["change"]}
        options["may_refuse"] += ["overlap"] * self.overlaps
        a, out, block = "data(i64, n, seed)", "data(i64, n)", "data(i64, 9, seed + 1)"
        if self.overlaps:
            shared = "whole[:n]", "whole[2 : n + 2]", "whole[::-1][:n]"
            a, out, block = self.pick(
                (*shared[:2], block), (shared[0], shared[2], block), (a, shared[1], "whole[:9]")
            )
        return "\n".join(
            [
                f"OPTIONS = {options}{self.helpers()}def kernel(a, out, given, numbers):",
                "    n, x, y = len(a), a[0], a[1]",
                *self.lines,
                f"    return x, y, rows, more, {self.pick('u, v, w', 'u', 'given')}",
                "def arguments():",
                f"    n, seed = {n}, {seed}",
                "    whole = data(i64, n + 2, seed)",
                f"    a, out, block = {a}, {out}, {block}",
                f"    return a, out, [{self.form.given} for k in range(3)], list(block[:2])\n",
            ]
        )
