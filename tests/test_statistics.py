import numpy as np
import pytest

from edgemeter.statistics import Estimate, estimate


@pytest.mark.parametrize(
    ("rounds", "interval"), [(1, None), (5, None), (6, (1, 6)), (10, (2, 9)), (100, (40, 61))]
)
def test_the_interval_takes_the_sign_tests_ranks(rounds, interval):
    assert estimate([[value] for value in range(rounds, 0, -1)]).interval_ms == interval


def test_one_slow_round_moves_nothing():
    assert estimate([[2, 2, 50]] * 9 + [[90] * 30]) == Estimate(2, (2, 2), 57)


def test_the_interval_holds_when_samples_drift_together():
    random = np.random.default_rng(0)
    covered = 0
    for _ in range(400):
        rounds = np.exp(random.normal(0, 0.1, (10, 1)) + random.normal(0, 0.01, (10, 20)))
        low, high = estimate(rounds.tolist()).interval_ms
        covered += low <= 1 <= high
    assert 380 <= covered < 400
