"""The generator's layers reach the nest passes that each model runs."""

import random
from collections import Counter
from itertools import pairwise

import pytest
from cases import Case
from compare import Trial
from layers import Layers

import kdsl
from kdsl.ir import ops

SHAPES = {
    "unflatten_loops": Layers.flattened,
    "distribute_loops": Layers.crosswise,
    "interchange_loops": Layers.crosswise,
    "unroll_phases": Layers.resampled,
}


def passes_that_move_loops(text, model):
    case = Case(text)
    with case.readable():
        trial = Trial(case, Counter())
        trial.compiled(model, kdsl.target(model), refusable=True)
    loops = (
        (name, [op.at for op in function.body.walk() if op.kind is ops.for_])
        for name, function in trial.stages
    )
    return {name for (_, before), (name, after) in pairwise(loops) if before != after}


@pytest.mark.parametrize("name", SHAPES)
def test_a_layer_tempts_each_nest_pass(name):
    for model in ("tpc", "pe", *["ascend"] * (name != "unroll_phases")):
        texts = (Layers(random.Random(seed).randrange).text(SHAPES[name]) for seed in range(30))
        assert any(name in passes_that_move_loops(text, model) for text in texts), model
