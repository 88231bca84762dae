"""Writes a kernel's body: statements of some kinds, in random branches and short loops."""

import random
from contextlib import contextmanager


class Writer:
    """A subclass has `kinds`, which each write a statement, and gives `condition` and `loops`."""

    lengths, deepest, most_lines = (1, 2, 3), 4, 14  # of a suite; where nesting stops

    def __init__(self, seed):
        self.random, self.lines, self.depth = random.Random(seed), [], 1

    def pick(self, *choices):
        return self.random.choice(choices)

    def emit(self, *lines):
        self.lines += ["    " * self.depth + line for line in lines]

    @contextmanager
    def under(self, header):
        self.emit(header)
        self.depth += 1
        yield
        self.depth -= 1

    def suite(self):
        for _ in range(self.pick(*self.lengths)):
            nests = self.depth < self.deepest and len(self.lines) < self.most_lines
            if not (nests and self.pick(True, False)):
                self.pick(*self.kinds)()
                continue
            with self.under(header := self.pick(*self.loops(), *[f"if {self.condition()}:"] * 2)):
                self.suite()
            if header.startswith("if") and self.pick(True, False):
                with self.under("else:"):
                    self.suite()
