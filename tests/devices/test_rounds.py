from contextlib import nullcontext

import pytest

from edgemeter import bench
from edgemeter.devices import measure, rounds
from tests.devices.bundles import make_bundle


@pytest.mark.parametrize(
    ("tightness", "budget", "count"), [(99, 99, 12), (-1, 99, 14), (-1, 0, 12)]
)
def test_fresh_processes_sample_until_tight_or_spent(
    tightness, budget, count, tmp_path, monkeypatch
):
    monkeypatch.setattr(rounds, "TIGHT_ENOUGH", tightness)
    monkeypatch.setattr(rounds, "BUDGET_SECONDS", budget)
    monkeypatch.setattr(rounds, "MOST_ROUNDS", 14)
    make_bundle(tmp_path / "bundle")
    (result,) = bench([tmp_path / "bundle"], tmp_path / "results")
    total, block = result.timings
    assert total.processes == [1 + number // 2 for number in range(count)]
    assert len(total.rounds_ms) == count
    assert total.run == block.run != ""


def test_the_board_is_never_let_go_while_its_clocks_are_locked(tmp_path, monkeypatch):
    monkeypatch.setattr(measure, "locked_clocks", nullcontext)
    make_bundle(tmp_path / "bundle")
    (result,) = bench([tmp_path / "bundle"], tmp_path / "results", lock_clocks=True)
    assert set(result.timings[0].processes) == {1}


def test_a_warm_up_ends_when_times_stop_moving():
    assert rounds.has_settled([9, 5, 2.0, 2.0, 2.05, 2.05])
    assert not rounds.has_settled([9, 5, 4, 3, 2, 2])
