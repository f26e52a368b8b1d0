from dataclasses import replace

import pytest

from edgemeter.tasks.depth.training import DepthObjective
from edgemeter.training.schedule import has_stalled, learning_rate

METER = DepthObjective.RECIPES["meter"]


@pytest.mark.parametrize(
    ("stale", "rate", "stalled"),
    [(0, 1e-3, False), (14, 1e-3, False), (15, 1e-4, False), (29, 1e-4, False), (30, 1e-5, True)],
)
def test_meters_rate_drops_after_15_stale_epochs_and_the_run_ends_after_30(stale, rate, stalled):
    merits = [1, 2, *[2] * stale]
    assert learning_rate(METER, 500, 1000, merits) == pytest.approx(rate)
    assert has_stalled(METER, merits) == stalled


def test_progress_restarts_the_count_but_keeps_the_lower_rate():
    assert learning_rate(METER, 0, 1, [1] * 16 + [2] * 15) == pytest.approx(1e-4)


def test_cosine_with_a_warm_up():
    recipe = replace(METER, schedule="cosine", warm_up=0.1)
    rates = [learning_rate(recipe, step, 100, []) for step in (0, 50, 100)]
    assert rates == pytest.approx([1e-4, 5e-4, 0])
