"""--metric, in `bench`, `compare` and `shrink`, on a model with two inputs and two outputs."""

import csv
import itertools

import numpy as np
import pytest
import torch
from torch import nn

import edgemeter
from edgemeter.compression.bounds import upper_bounds
from edgemeter.compression.onnx_files import answering, from_onnx
from edgemeter.compression.own_metric import OwnJudge
from edgemeter.errors import EdgemeterError
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.base import Answering
from edgemeter.tasks.labelled_arrays import LabelledArrays, for_model
from edgemeter.tasks.own_metric import OwnMetric
from edgemeter.workflows import shrink as workflow
from tests import quick
from tests.cli.calls import call
from tests.compression.networks import Residual, cost_of
from tests.weights import seed_weights
from tests.workflows.test_shrink import Counted, trials_in

EXAMPLES = np.zeros((1, 3, 6, 8), np.float32), np.zeros((1, 1), np.int64)
METRIC = """
def error(outputs, labels):
    return abs(outputs[0][:, 0] - labels).mean()
"""


class Sum(nn.Module):
    """The first channel's mean plus a count, beside a block that adds little."""

    def __init__(self, offset=0):
        super().__init__()
        layers = nn.Sequential(nn.Conv2d(3, 16, 1), Residual(16), nn.Conv2d(16, 2, 1))
        self.layers = seed_weights(layers).requires_grad_(False)
        for layer in (layers[0], layers[1].project, layers[2]):
            layer.weight *= 1e-3
            layer.bias *= 0
        layers[0].weight[0, 0] = layers[2].weight[0, 0] = 1
        layers[2].bias[0] = offset

    def forward(self, photo, count):
        maps = self.layers(photo)
        return maps.mean((2, 3)) + count, maps


def samples(path, seed):
    random = np.random.default_rng(seed)
    photos, counts = random.normal(size=(60, 3, 6, 8)), random.integers(0, 3, (60, 1))
    labels = photos[:, 0].mean((1, 2)) + counts[:, 0] + random.choice([-0.25, 0.25], 60)
    np.savez(path, labels=labels, input_1=counts, input_0=photos)
    return path


@pytest.fixture
def metric(tmp_path):
    (tmp_path / "mine.py").write_text(METRIC)
    return f"{tmp_path / 'mine.py'}:error"


@pytest.mark.slow
def test_it_is_scored_through_sshd_reported_and_compared(
    metric, sshd, coral_python, tmp_path, capsys
):
    scoring = {"data": samples(tmp_path / "test.npz", 0), "metric": metric}
    board = {"devices": [sshd.alias], "ssh_config": sshd.config, "python": str(coral_python)}
    examples = tuple(map(torch.tensor, EXAMPLES))
    report = quick.run(Sum(), tmp_path / "out", example_inputs=examples, **scoring, **board)
    assert "error is a metric of your own, and lower is better" in report
    (row,) = csv.DictReader((tmp_path / "out/report.csv").read_text().splitlines())
    assert (float(row["metric_error"]), row["frames"]) == (pytest.approx(0.25, abs=1e-3), "60")

    (good,) = (tmp_path / "out/bundles").iterdir()
    bad = edgemeter.export_model(Sum(1), tmp_path / "b", example_inputs=examples, target="coral")
    flags = ["--data", scoring["data"], "--metric", metric, "--max-slowdown", "100%"]
    outcome = call(capsys, "compare", good, bad.folder, *flags, "--time-budget", "0.1")
    assert (outcome.status, "REGRESSION" in outcome.out + outcome.err) == (1, True)
    assert "error from 0.25 to " in outcome.out + outcome.err


@pytest.mark.slow
def test_shrink_keeps_it(metric, tmp_path, monkeypatch):
    monkeypatch.setattr(workflow, "DeviceTimer", Counted)
    options = {"metric": metric, "minutes": 0.7, "clock": itertools.count(step=0.3).__next__}
    options["example_inputs"] = tuple(map(torch.tensor, EXAMPLES))
    best = edgemeter.shrink(Sum(), samples(tmp_path / "train.npz", 0), tmp_path / "s", **options)
    assert "within 3% loss of error" in (report := (best.parent / "report.md").read_text())
    assert "on 48 samples" in report
    assert cost_of(from_onnx(best.read_bytes())) / 1e5 < trials_in(best.parent)[0]["time"]["low_ms"]
    unseen = for_model(path := samples(tmp_path / "test.npz", 1), dict(np.load(path)), EXAMPLES)
    outputs = unseen.outputs_of(answering(best.read_bytes(), TaskSpec()).predict)
    assert OwnMetric(metric)(outputs, unseen.labels)["error"] < 0.25 * 1.03


@pytest.mark.parametrize(
    "order", ["a b y", "a b truth", "y a b", "x10=b x9=a Labels", "count=b photo=a label"]
)
def test_arrays_are_told_apart_by_name_or_order(order, tmp_path):
    arrays = {"a": np.ones((5, 1, 3, 6, 8)), "b": np.ones((5, 1), np.int32)}
    named = (word.partition("=") for word in order.split())
    saved = {name: arrays.get(source or name, np.arange(5)) for name, _, source in named}
    found = for_model(tmp_path, saved, EXAMPLES, ["photo", "count"])
    assert [(x.shape, x.dtype) for x in found.sample(4)] == [(x.shape, x.dtype) for x in EXAMPLES]
    assert [labels.tolist() for labels in found.labels.values()] == [[0, 1, 2, 3, 4]]


@pytest.mark.parametrize("photos", [np.ones((5, 3, 6, 8), np.uint8), np.ones((5, 6, 8, 3))])
def test_other_inputs_are_refused(photos, tmp_path):
    with pytest.raises(EdgemeterError, match=r"are float32 \(N, 3, 6, 8\) and int64 \(N, 1\)"):
        for_model(tmp_path, {"a": photos, "b": np.ones((5, 1), int), "y": np.ones(5)}, EXAMPLES)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            "return {'hits': (o[0] == y).mean(), 'off': abs(o[0] - y).max()}",
            {"hits": True, "off": False},
        ),
        ("return -abs(o[0] - y).mean()", {"score": True}),
        ("return 1\nscore.higher_is_better = False", {"score": False}),
        ("return abs(o[0].mean() - y.mean() + 1)", {"score": None}),
        ("return o[0]", "Make it return one number"),
        ("pass", "returned None"),
        ("return o.mean()", "mine.py, line 2: AttributeError"),
    ],
)
def test_which_way_is_better(body, expected, tmp_path):
    (tmp_path / "mine.py").write_text(f"def score(o, y):\n    {body}\n")
    metric, labels = OwnMetric(f"{tmp_path}/mine.py:score"), np.arange(12)
    if isinstance(expected, str):
        with pytest.raises(EdgemeterError, match=expected):
            metric.directions([labels], {"y": labels})
    else:
        assert metric.directions([labels], {"y": labels}) == expected


def test_the_parts_of_a_mean_are_their_own_means(metric):
    errors = np.arange(6.0)
    parts = OwnMetric(metric).by_part(
        [errors[:, None]], {"y": errors * 0}, np.arange(6).reshape(3, 2)
    )
    assert parts["error"] == pytest.approx([0.5, 2.5, 4.5])


def test_a_tie_in_a_rate_of_errors_on_few_samples_proves_nothing(tmp_path):
    (tmp_path / "mine.py").write_text("def wrong(o, y):\n    return (o[0] != y).mean()\n")
    answers = np.arange(200.0) % 2
    labels = np.where(np.arange(200) % 20, answers, 1 - answers)  # 5% are wrong
    model = Answering(lambda inputs: inputs, answers[:1], TaskSpec())
    found = LabelledArrays("", [answers[:, None]], {"y": labels})
    judge = OwnJudge(model, OwnMetric(f"{tmp_path}/mine.py:wrong"), found, 1000)
    assert upper_bounds([judge(model)], 200, 0.03)[0] > 0.03
    ruined = Answering(lambda inputs: [np.zeros((1, 3))], answers[:1], TaskSpec())
    assert upper_bounds([judge(ruined)], 200, 0.03) == [np.inf]
