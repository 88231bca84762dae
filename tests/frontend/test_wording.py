"""Whatever code a call fails in, the error is at the user's line and in the user's words."""

import ast
import re
import statistics
from pathlib import Path

import numpy as np
import pytest
import scipy.special

import kdsl
from kdsl import sfpu, simd
from kdsl.frontend import trace, trace_library
from kdsl.frontend.context import MustBeKnown
from kdsl.ir.interface import Static
from kdsl.ir.types import F32, FLOAT, I32, INT, ArrayType
from kdsl.library.arrays import everything, scalars

MATRIX = ArrayType(F32, 2)
VALUES = [FLOAT, MATRIX, Static("s"), Static(None), (INT, ArrayType(I32, 1))]
ARGUMENTS = [(), *[(x,) for x in VALUES], *[(MATRIX, x) for x in VALUES]]
ARGUMENTS += [*[(x, FLOAT) for x in VALUES], (FLOAT,) * 3, (FLOAT,) * 7]
INTERNALS = re.compile(r"<lambda>|<locals>|\b_[a-z]|\b(View|Lazy|Scalar|ListDisplay|Iteration)\b")


def positional(theirs, args):
    return theirs(*args)


def with_a_keyword(theirs, args):
    return theirs(*args, stray=1)


def registry():
    found = [*everything()]
    for module in kdsl.math, sfpu, simd:
        found += [x for k, x in vars(module).items() if hasattr(x, "macro") and k[0] != "_"]
    return dict.fromkeys(found)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of NumPy's, for `finfo(None)`
def test_misuse_of_every_library_function():
    library = Path(scalars.__file__).parent
    nodes = [
        node for path in library.glob("*.py") for node in ast.walk(ast.parse(path.read_text()))
    ]
    private = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    private |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    private |= {x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}
    refusals = 0
    for function in registry():
        for caller, args in [(with_a_keyword, (MATRIX,)), *[(positional, x) for x in ARGUMENTS]]:
            try:
                trace(caller, {"theirs": Static(function), "args": args})
            except MustBeKnown:  # which a call answers with the argument's value
                pass
            except kdsl.CompileError as error:
                refusals += 1
                words = f"{error.message} {error.help}"
                assert error.filename == __file__ and not INTERNALS.search(words), (function, words)
                quoted = set(re.findall(r"`(\w+)`", words)) - {"out", "object"}  # NumPy's own
                assert not quoted & private, (function, words)
    assert refusals > 3000


@pytest.mark.parametrize(
    "name, function",
    [
        ("`a.std`", lambda a: a.std(0, None, None, 1, False, True, 1, 1, 1)),
        ("`np.std`", lambda a: np.std(a, stray=1)),
        ("`np.cumsum`", lambda a: np.cumsum()),
        ("`np.bitwise_count`", lambda a: np.bitwise_count(a)),
        ("`scipy.special.j0`", lambda a: scipy.special.j0(a[0])),
        ("`scipy.special.logsumexp`", lambda a: scipy.special.logsumexp(a)),
        ("`statistics.fmean`", lambda a: statistics.fmean(a)),
        ("`numpy.fft.fftn`", lambda a: np.fft.fftn(a)),
    ],
)
def test_a_refusal_names_what_was_called(name, function):
    with pytest.raises(kdsl.CompileError) as caught:
        kdsl.kernel(function, target="reference")(np.ones(3))
    assert name in caught.value.message and caught.value.filename == __file__


def test_an_error_in_a_users_callback_keeps_its_words():
    with pytest.raises(kdsl.CompileError, match="`missing` is not defined"):
        kdsl.kernel(lambda a: max(a, key=lambda x: missing), target="reference")(np.ones(3))  # noqa: F821


def test_a_library_form_that_does_not_compile_is_a_bug():
    with pytest.raises(RuntimeError, match="bug in kdsl"):
        trace_library(scalars.bit_count, [F32])
