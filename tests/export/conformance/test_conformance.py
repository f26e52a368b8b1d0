"""A share of what `benchmarks/conformance.py` runs: each file in its board's own runtime."""

import re

import pytest

from tests.export.conformance.node_cases import node_cases
from tests.export.conformance.random_graphs import random_model
from tests.export.conformance.trial import FAULTS, RIGHT, Trial

pytestmark = pytest.mark.slow


def not_right(outcomes):
    """Without the exports that ncnn refuses for want of a TopK, or a Gather of computed indices."""
    lacks = re.compile(r"for ncnn\. (TopK|Gather)")
    return [
        outcome
        for outcome in outcomes
        if outcome.verdict != RIGHT and not lacks.search(outcome.detail)
    ]


# In the last two, a norm magnifies the rounding of a saturated map, or of a flat row's mean.
@pytest.mark.parametrize("seed", [*range(60), 108, 964, 2845])
def test_a_random_graph_in_float32(seed, tmp_path, old_runtimes):
    assert not_right(Trial(*random_model(seed), tmp_path, old_runtimes).in_float32()) == []


@pytest.mark.parametrize("seed", [*range(8), 127, 188, 363])
def test_a_random_graph_in_int8(seed, tmp_path, old_runtimes):
    assert not_right(Trial(*random_model(seed), tmp_path, old_runtimes).in_int8()) == []


def test_onnxs_node_tests(tmp_path, old_runtimes):
    hard = re.compile("masked|boolmask|mod_float32")
    names = [
        name for index, name in enumerate(node_cases()) if index % 10 == 0 or hard.search(name)
    ]
    outcomes = [
        (name, outcome)
        for name, (model, inputs, outputs) in zip(names, map(node_cases().get, names), strict=True)
        for outcome in Trial(model, inputs, tmp_path, old_runtimes).against(outputs)
    ]
    assert [pair for pair in outcomes if pair[1].verdict in FAULTS] == []
    assert sum(outcome.verdict == RIGHT for _, outcome in outcomes) > 0.9 * len(outcomes)
