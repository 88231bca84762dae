"""Generated kernels give plain Python's answer everywhere, and a broken pass does not go unseen."""

import ast
import itertools
from collections import Counter

import campaign
import pytest
from compare import MODELS, Mismatch, check
from generator import kernels, seeded
from hypothesis import HealthCheck, Phase, given, seed, settings
from planted import BUGS
from shrink import shrink


def test_generated_kernels_agree_with_plain_python():
    counts, turns = Counter(), itertools.cycle(["older cpu", *MODELS, "calls", "passes"])
    ways = {}  # a kernel keeps its ways, so that Hypothesis can repeat a failure

    # Hypothesis takes minutes to shrink a kernel. Save the text, and give it to `campaign.py`.
    @seed(2)
    @settings(
        phases=[Phase.generate],
        suppress_health_check=HealthCheck,
        max_examples=70,
        deadline=None,
        database=None,
    )
    @given(kernels())
    def agree(text):
        check(text, ways.setdefault(text, ["reference", next(turns)]), counts)

    agree()
    assert counts["oracle: plain Python"] >= 50 and counts["cpu: vectorised"] >= 30
    assert sum(counts[f"{name}: compared"] for name in MODELS) >= 10


def first_failure(text):
    try:
        check(text, ways=())
    except Mismatch as failure:
        return failure
    return None


# A kernel that shows each bug, and the first pass whose output is then wrong.
# After a change to the generator, `campaign.py --plant NAME --ways` finds new ones.
@pytest.mark.parametrize(
    ("bug", "number", "blamed"),
    [("overlap", 3, "vectorise"), ("nan", 607, "tidy"), ("narrow", 0, "narrow")],
)
def test_a_planted_bug_is_found_and_its_pass_named(bug, number, blamed):
    assert first_failure(seeded(number)) is None
    with BUGS[bug]():
        assert first_failure(seeded(number)).way == f"cpu after {blamed}"


def test_shrinking_keeps_only_what_the_failure_needs():
    def has_a_shift(text):
        return any(isinstance(node, ast.RShift) for node in ast.walk(ast.parse(text)))

    text = next(x for x in map(seeded, itertools.count()) if has_a_shift(x) and len(x) > 900)
    small = shrink(text, has_a_shift)
    assert has_a_shift(small) and len(small) < len(text) / 2


def test_a_campaign_outlives_a_crash():
    worker = campaign.Worker(bug=None)
    assert worker.check("import os; os._exit(1)", ())[1].symptom == "crash"
    counts, failure = worker.check(seeded(0), ())
    assert failure is None and counts["cpu: compared"] == 1
    worker.close()
