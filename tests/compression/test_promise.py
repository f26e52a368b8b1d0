"""The margin on a loss, and what is tried and chosen because of it."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

from edgemeter.compression.bounds import upper_bounds
from edgemeter.compression.data import held_out_of
from edgemeter.compression.judging import Judge, View
from edgemeter.compression.schedule import plans
from edgemeter.compression.standing import Goal, Standing
from edgemeter.errors import EdgemeterError
from edgemeter.schemas.search import Latency
from edgemeter.schemas.shrinking import Trial, Verdict
from edgemeter.schemas.task import ClassificationOutput, DepthOutput, Preprocessing, TaskSpec
from edgemeter.tasks.base import Answering
from edgemeter.tasks.dataset import Frame, Label, Objects

RAW = Preprocessing(mean=(0, 0, 0), std=(1, 1, 1))
WAVE = np.resize([1.0, -1.0], 20) * math.sqrt(19)  # parts with a standard error of 1


def verdict(by_part):
    loss = float(np.nanmean(by_part))
    return Verdict(plain_loss=loss, loss=loss, loss_by_part=list(by_part))


def standing(*rows, max_loss=0.03, max_ms=None):
    """Each row is a trial's parent, move, time and loss. The margin is 1.3%."""
    trials = [
        Trial(
            number=number,
            parent=parent,
            move=move,
            input_size=(8, 8),
            macs=1,
            parameters=1,
            work=[],
            time=Latency(median_ms=ms, low_ms=ms - 1, high_ms=ms + 1),
            verdict=verdict(loss + WAVE / 100),
        )
        for number, (parent, move, ms, loss) in enumerate([(0, "original", 100, 0), *rows])
    ]
    return Standing(trials, 100, Goal(max_loss, max_ms))


def next_plan(*rows, **goal):
    plan = next(plans(standing(*rows, **goal)))
    return plan.parent.number, plan.move, round(plan.saving, 3)


def test_one_model_gets_students_margin():
    assert upper_bounds([verdict(0.01 + WAVE / 100)], 100, 0.03) == [pytest.approx(0.0233, 0.02)]


def test_the_luckiest_of_many_models_that_are_all_just_past_the_budget_seldom_passes():
    random = np.random.default_rng(0)
    runs = 0.0301 + random.normal(0, 0.05, (150, 6, 20))
    passed = [min(upper_bounds(list(map(verdict, run)), 100, 0.03)) <= 0.03 for run in runs]
    alone = [
        min(upper_bounds([verdict(x)], 100, 0.03)[0] for x in run) <= 0.03 for run in runs[:30]
    ]
    assert np.mean(passed) <= 0.13 and np.mean(alone) > 0.3


def test_a_tie_on_few_frames_shows_nothing():
    (few,), (many,) = (upper_bounds([verdict(np.zeros(20))], n, 0.03) for n in (20, 200))
    assert many < 0.03 < few


def test_a_broken_model_has_no_bound_and_spoils_no_other():
    sound, broken = verdict(WAVE / 100), Verdict(loss=math.nan, loss_by_part=[math.nan] * 20)
    alone = upper_bounds([sound], 100, 0.03)
    assert upper_bounds([sound, broken], 100, 0.03) == pytest.approx([*alone, math.inf])


def test_the_fastest_within_its_margin_is_chosen():
    rows = (0, "cuts", 85, 0.01), (1, "cuts", 75, 0.025), (1, "size", 80, 0.04)
    assert standing(*rows).chosen.number == 1
    assert [trial.number for trial in standing(*rows).frontier] == [1, 2]
    assert standing(*rows, max_loss=0.02).chosen is None
    assert standing((0, "cuts", 98.5, 0.0)).chosen is None, "that gain may be the clock's noise"


def test_a_model_without_its_file_or_with_broken_outputs_is_never_chosen():
    assert (
        replace(standing((0, "cuts", 85, 0.0), (1, "cuts", 75, 0.0)), removed={2}).chosen.number
        == 1
    )
    assert standing((0, "cuts", 70, math.inf), max_loss=math.inf, max_ms=80).chosen is None


def test_a_time_limit_holds_for_the_whole_interval():
    rows = (0, "cuts", 80, 0.01), (1, "cuts", 70, 0.05), (2, "training", 70, 0.04)
    assert standing(*rows, max_loss=math.inf, max_ms=80.5).chosen.number == 3
    assert standing(*rows, max_ms=80.5).chosen is None
    assert standing(*rows, max_ms=101).chosen.number == 0


def test_what_is_tried_next():
    ruined, cuts = [(0, "size", 80, 0.9), (1, "training", 80, 0.8)], (0, "cuts", 85, 0.0)
    assert next_plan() == (0, "size", 0.15)
    assert next_plan(ruined[0]) == (1, "training", 0)
    assert next_plan(*ruined) == next_plan((0, "size", 85, 0.0)) == (0, "cuts", 0.15)
    assert next_plan(*ruined, cuts)[:2] == (3, "cuts")
    assert next_plan((0, "size", 85, 0.0), (0, "cuts", 85, 0.2))[:2] == (1, "size")
    assert next_plan(*ruined, cuts, (3, "cuts", 75, 0.025)) == (4, "training", 0)
    assert next_plan(*ruined, cuts, (3, "cuts", 76.5, 0.2)) == (3, "cuts", 0.05)
    assert next_plan(*ruined, (0, "cuts", 101, 0.0)) == (0, "cuts", 0.3)
    mild = (0, "size", 88, 0.01), (0, "cuts", 85, 0.0), (2, "cuts", 75, 0.025)
    assert next_plan(*mild)[:2] == (2, "size")
    in_time = {"max_loss": math.inf, "max_ms": 70}
    assert next_plan(*ruined, cuts, **in_time) == (3, "cuts", 0.191)
    assert next_plan(*ruined, cuts, (3, "cuts", 68, 0.2), **in_time) == (4, "training", 0)


@pytest.mark.parametrize("count", [40, 101, 795])
def test_frames_are_held_out_in_runs_of_neighbours(count):
    held_out = sorted(held_out_of(count, 0.2))
    assert len(held_out) == round(count * 0.2) and 0 <= held_out[0] < held_out[-1] < count
    assert sum(b - a > 1 for a, b in itertools.pairwise(held_out)) < 20


def depth_model(factor):
    spec = TaskSpec(preprocessing=RAW, output=DepthOutput(unit="m"))
    return Answering(lambda x: [x[0][:, :1] * factor], np.zeros((1, 3, 4, 4), np.float32), spec)


def flat_frames():
    """Photos whose brightness is their depth in metres."""
    levels = range(100, 200, 4)
    frames = [Frame(np.full((4, 4, 3), x, np.uint8), np.full((4, 4), x / 2.55)) for x in levels]
    return [lambda frame=frame: frame for frame in frames]


def test_the_loss_is_a_share_of_the_originals_score():
    judge = Judge(depth_model(1.1), flat_frames(), True, 1000)
    found = judge(depth_model(1.11))
    assert (found.loss, found.plain_loss) == pytest.approx((0.1, 0.1), 1e-3)
    assert found.score == pytest.approx(0.11 * 148 / 2.55, 1e-3)
    with pytest.raises(EdgemeterError, match="no better than chance"):
        Judge(depth_model(5), flat_frames(), True, 1000)


def test_without_labels_it_is_the_disagreement():
    found = Judge(depth_model(5), flat_frames(), False, 1000)(depth_model(5.1))
    assert (found.score, found.loss) == (None, pytest.approx(0.02, 1e-3))


def test_a_model_that_tells_left_from_right_is_not_judged_in_a_mirror():
    def frame(side):
        photo = np.zeros((16, 16, 3), np.uint8)
        photo[:, 8 * side :][:, :8] = 255
        return Frame(photo, Label("", (), side))

    spec = TaskSpec(preprocessing=RAW, output=ClassificationOutput(activation="softmax"))
    example = np.zeros((1, 3, 16, 16), np.float32)
    model = Answering(lambda x: [x[0].reshape(-1, 2, 8).mean((0, 2))[None]], example, spec)
    judge = Judge(model, [lambda at=at: frame(at % 2) for at in range(20)], True, 1000)
    assert len(judge.views) == 5 and not any(view.is_mirrored for view in judge.views)


def test_boxes_are_mirrored_with_their_photo():
    truth = Objects((10, 20), np.array([[2.0, 1, 5, 9]]), np.array([1]), np.array([0]), {1: "a"})
    mirrored = View(is_mirrored=True).of(Frame(np.zeros((10, 20, 3), np.uint8), truth))
    assert mirrored.truth.boxes.tolist() == [[15, 1, 18, 9]]
