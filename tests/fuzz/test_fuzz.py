"""Generated kernels give plain Python's answer everywhere, and a broken pass does not go unseen."""

import ast
import itertools
from collections import Counter

import pytest
from campaign import idle_models, kernel_numbered, ways_in_turn
from compare import CPUS, MODELS, check
from outcomes import Mismatch
from planted import BUGS
from shrink import shrink
from worker import Worker


def first_seeds(words, count):
    seeds = (seed for seed in itertools.count() if words in kernel_numbered(seed))
    return itertools.islice(seeds, count)


def test_generated_kernels_agree_with_plain_python():
    counts, seeds = Counter(), list(range(88))
    seeds += [seed for module in ("simd.", "tpc.", "sfpu.") for seed in first_seeds(module, 3)]
    with Worker() as worker:
        for seed in seeds:
            text = kernel_numbered(seed)
            done, failure = worker.check(text, ways_in_turn(seed, text))
            assert failure is None, f"kernel {seed}:\n{text}"
            counts += done
    assert counts["oracle: plain Python"] >= 70 and counts["wormhole: floats compared"] >= 1
    for name in CPUS:
        assert counts[f"{name}: compared"] >= 12 and counts[f"{name}: vectorised"] >= 6, name
    for name in MODELS:
        assert counts[f"{name}: compared"] >= 3, name
        assert name == "pe" or counts[f"{name} intrinsics: compared"] >= 1, name


def test_a_model_that_refuses_everything_fails_a_campaign():
    counts = Counter({"pe: tried": 40, "pe: refused": 40, "tpc: tried": 40, "tpc: compared": 30})
    assert idle_models(counts) == ["pe"]


def first_failure(text):
    try:
        check(text, ["cpu"])
    except Mismatch as failure:
        return failure
    return None


# A kernel that shows each bug, and the first pass whose output is then wrong.
# After a change to the generator, `campaign.py --plant NAME --ways cpu` finds new ones.
@pytest.mark.parametrize(
    ("bug", "number", "blamed"),
    [
        ("overlap", 25, "cpu after vectorise"),
        ("nan", 262, "cpu after tidy"),
        ("narrow", 5, "cpu after narrow"),
        ("frozen", 250, "reference"),  # the tracer is at fault
    ],
)
def test_a_planted_bug_is_found_and_its_pass_named(bug, number, blamed):
    assert first_failure(kernel_numbered(number)) is None
    with BUGS[bug]():
        assert first_failure(kernel_numbered(number)).way == blamed


def test_a_refusal_of_a_change_passes_only_where_the_case_risks_it():
    text = kernel_numbered(250)
    assert check(text, ["reference"])["a list's copies: refused for change"] == 1
    assert "CompileError" in first_failure(text.replace("['change'", "['overlap'")).symptom


def test_shrinking_keeps_only_what_the_failure_needs():
    def has_a_shift(text):
        return any(isinstance(node, ast.RShift) for node in ast.walk(ast.parse(text)))

    texts = map(kernel_numbered, itertools.count())
    text = next(x for x in texts if has_a_shift(x) and len(x) > 900)
    small = shrink(text, has_a_shift)
    assert has_a_shift(small) and len(small) < len(text) / 2


# The kernel is given a view that claims one element more than there is.
OVERRUN = """
def kernel(a):
    return a[{index}]
def arguments():
    block = data(i32, 4, fence={fence!r})
    return [np.lib.stride_tricks.as_strided(block[::{step}], (5,))]
"""


@pytest.mark.parametrize(("fence", "step"), [("above", 1), ("below", -1)])
def test_a_load_beside_an_array_is_a_crash_that_a_campaign_outlives(fence, step):
    with Worker() as worker:
        failure = worker.check(OVERRUN.format(index=4, fence=fence, step=step), ["cpu"])[1]
        assert failure.symptom in ("SIGSEGV", "SIGBUS")
        counts, failure = worker.check(OVERRUN.format(index=3, fence=fence, step=step), ["cpu"])
        assert failure is None and counts["cpu: compared"] == 1
