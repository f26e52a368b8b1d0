import itertools
import json
import re
from functools import partial
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from torch import nn

import edgemeter
from edgemeter.compression.onnx_files import answering, as_onnx, from_onnx
from edgemeter.compression.views import Views
from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.fingerprints import fingerprint
from edgemeter.models.loading import load_model
from edgemeter.schemas.search import Latency
from edgemeter.schemas.task import Preprocessing, TaskSpec
from edgemeter.tasks.images import read_photo
from edgemeter.tasks.recipe import Augmentations
from edgemeter.tasks.registry import open_dataset, scorer_for
from edgemeter.workflows import shrink as workflow
from tests.cli.calls import call
from tests.compression.networks import RATES, Residual, cost_of, graph_of
from tests.training import tiny
from tests.training.torchrun import in_two_processes
from tests.weights import seed_weights

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("shrink")]
AS_DEPTH = {"task": "depth", "output_unit": "m", "mean": "none"}
FLAGS = ["--task", "depth", "--output-unit", "m", "--mean", "none"]
SHAPE = (1, 3, 24, 32)


class Counted:
    """Stands in for the device: a model's time is its estimated work."""

    rates, runtimes = RATES, 1

    def __init__(self, original, options, progress):
        self.original = original

    def start(self, state):
        state.timed_as = "a stand-in"
        return self(self.original)

    def resume(self, state):
        pass

    def __call__(self, content):
        ms = cost_of(from_onnx(content)) / 1e5
        return Latency(median_ms=ms, low_ms=ms, high_ms=ms)


def write_frames(folder, count, seed):
    """Ramps in which darker is further away, with 20 cm of noise that no model can predict."""
    folder.mkdir()
    random = np.random.default_rng(seed)
    for index in range(count):
        ramp = np.tile(np.linspace(*random.uniform(0.1, 0.9, 2), 32), (24, 1))
        millimetres = 4000 - 3000 * ramp + random.normal(0, 200, ramp.shape)
        for name, pixels in (("colors", np.uint8(ramp * 255)), ("depth", np.uint16(millimetres))):
            Image.fromarray(pixels).save(folder / f"{index:05}_{name}.png")


def wasteful(outputs, stride=1):
    """A network whose first channel carries the brightness, beside blocks that add little."""
    layers = nn.Conv2d(3, 32, 1, stride), nn.ReLU(), Residual(32), Residual(32)
    network = seed_weights(nn.Sequential(*layers, nn.Conv2d(32, outputs, 1))).requires_grad_(False)
    network[0].weight[0], network[0].bias[0] = 1 / 3, 0
    for block in network[2:4]:
        block.project.weight *= 1e-3
        block.project.bias *= 0
    network[4].weight *= 1e-3
    network[4].weight[0, 0], network[4].bias[0] = -3, 4
    return network


def save(network, path, shape=SHAPE):
    onnx.save(as_onnx(graph_of(network, torch.zeros(shape))), path)
    return path


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shrink")
    for seed, name in enumerate(("photos", "validation", "unseen")):
        write_frames(folder / name, 24, seed)
    for depth in (folder / "photos").glob("*depth*"):
        depth.unlink()
    save(wasteful(1), folder / "depth.onnx")
    return folder


@pytest.fixture
def shrink(given, tmp_path, monkeypatch):
    """Runs in `tmp_path`, by a clock that moves on each time that it is read."""
    monkeypatch.setattr(workflow, "DeviceTimer", Counted)

    def run(model=given / "depth.onnx", data=given / "photos", **changes):
        usual = {"validation": given / "validation", "minutes": 1, **AS_DEPTH}
        usual["clock"] = itertools.count(step=0.3).__next__
        return edgemeter.shrink(model, data, tmp_path / "small", **usual | changes)

    return run


def trials_in(folder):
    return json.loads((folder / "shrink.json").read_text())["trials"]


def rmse_of(file, spec, frames):
    model, scorer = answering(file.read_bytes(), spec), scorer_for(spec)
    for read in open_dataset(frames, "depth").readers:
        scorer.add(model.outputs(read().photo), read())
    return scorer.metrics()["rmse_cm"]


def test_the_best_model_is_smaller_keeps_its_promise_and_needs_no_options(shrink, given, tmp_path):
    best = shrink()
    before, after = (cost_of(from_onnx(x.read_bytes())) for x in (given / "depth.onnx", best))
    assert after < 0.5 * before
    spec = load_model(best).task
    errors = [rmse_of(file, spec, given / "unseen") for file in (given / "depth.onnx", best)]
    assert errors[1] < 1.03 * errors[0]
    manifest = edgemeter.export_model(best, tmp_path / "bundle", formats=["onnx"]).manifest
    assert (manifest.model.name, manifest.task) == ("small", spec)

    report = (best.parent / "report.md").read_text()
    assert "the fastest within 3% loss of RMSE" in report
    assert re.search(r"## What was removed\n\n- The .*\.\n", report)
    kept = [f"frontier/{file.name}" for file in (best.parent / "frontier").iterdir()]
    assert kept and all(name in report for name in [*kept, "frontier.png"])
    assert (best.parent / "frontier.png").exists()
    assert json.loads((best.parent / "shrink.json").read_text())["seconds"] <= 60

    content, trials = best.read_bytes(), trials_in(best.parent)
    assert shrink().read_bytes() == content and trials_in(best.parent) == trials
    with pytest.raises(UsageError, match="differs in: --validation"):
        shrink(validation=given / "unseen")
    with pytest.raises(UsageError, match="would replace"):
        shrink(best, fresh=True)
    with pytest.raises(EdgemeterError, match=r"No smaller model .* within 1e-06 ms"):
        shrink(max_ms=1e-6)
    assert not best.exists(), "it does not meet the new goal"


def test_a_run_that_was_interrupted_goes_on(shrink, tmp_path):
    class Interrupting(tiny.Notes):
        def step(self, label, done=0, total=0):
            if label == "Distilling model 3":
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        shrink(progress=Interrupting())
    before = trials_in(tmp_path / "small")
    assert (tmp_path / "small/best.onnx").exists() and before[-1]["verdict"] is None
    shrink(progress=(notes := tiny.Notes()))
    after = trials_in(tmp_path / "small")
    assert "Resuming" in notes.text and after[:3] == before[:3] and after[3]["verdict"]


def test_a_time_limit_gives_a_model_within_it(shrink, given):
    limit = Counted(None, None, None)((given / "depth.onnx").read_bytes()).high_ms / 3
    best = shrink(max_ms=limit)
    assert Counted(None, None, None)(best.read_bytes()).high_ms <= limit


def test_where_every_cut_does_harm_nothing_is_written(shrink, given, tmp_path):
    network = seed_weights(nn.Sequential(tiny.layer(3, 16), nn.Conv2d(16, 4, 3, padding=1)))
    segmentation = {"task": "segmentation", "output_unit": None, "validation": given / "photos"}
    with pytest.raises(EdgemeterError, match="within 0% disagreement with the original"):
        file = save(network, tmp_path / "tight.onnx")
        shrink(file, given / "unseen", max_accuracy_loss=0, minutes=0.5, **segmentation)
    assert not (tmp_path / "small/best.onnx").exists()
    assert "pixels that change their class" in (tmp_path / "small/report.md").read_text()


def test_a_classifier_is_judged_on_photos_that_are_held_out(shrink, tmp_path):
    network = nn.Sequential(*wasteful(3), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    network[0].weight[:3] = torch.eye(3)[:, :, None, None]
    network[4].weight[:, :3], network[4].bias[:] = 9 * torch.eye(3)[:, :, None, None], 0
    photos = tiny.write_colours(tmp_path / "colours", 20)
    options = {"task": "classification", "output_unit": None, "validation": None, "minutes": 0.5}
    best = shrink(network, photos, input_shape=(1, 3, 16, 16), max_accuracy_loss=0.2, **options)
    model = answering(best.read_bytes(), load_model(best).task)
    for index, colour in enumerate(tiny.COLOURS.values()):
        assert model.outputs(np.full((20, 20, 3), colour, np.uint8))[0].argmax() == index
    assert "on 48 photos" in (best.parent / "report.md").read_text()


class Detector(nn.Module):
    """YOLOX's rows, with an object in each bright cell."""

    def __init__(self):
        super().__init__()
        self.layers = wasteful(7, 8)
        self.layers[4].weight[:, 0], self.layers[4].bias[:] = 0, torch.tensor([0.5] * 2 + [0] * 5)
        self.layers[4].weight[4, 0], self.layers[4].bias[4:] = 40, torch.tensor([-20, 3, -3])

    def forward(self, photo):
        rows = self.layers(photo).flatten(2).mT
        return torch.cat([rows[..., :4], rows[..., 4:].sigmoid()], -1)


def test_a_detector_keeps_its_head_and_its_boxes(shrink, given, tmp_path):
    file = save(Detector(), tmp_path / "yolox.onnx", (1, 3, 32, 32))
    detection = {"task": "detection", "head": "yolox", "output_unit": None, "pixel_range": 1}
    judged = {"validation": given / "photos", "max_accuracy_loss": 0.1, "minutes": 0.5}
    best = shrink(file, given / "unseen", **judged, **detection)
    task = load_model(best).task
    assert (task.output.head, task.preprocessing.letterbox) == ("yolox", "corner")
    assert cost_of(from_onnx(best.read_bytes())) < cost_of(from_onnx(file.read_bytes()))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"task": None, "output_unit": None}, "must know what it does"),
        ({"mean": None, "validation": None}, "--mean"),
        ({"validation": 0.1}, "2 frames to judge by"),
        ({"minutes": 0}, "--minutes is 0"),
        ({"model": "meter-xxs", "output_unit": None}, "untrained weights"),
    ],
)
def test_refusals_come_before_any_file(changes, message, shrink, given, tmp_path):
    with pytest.raises(EdgemeterError, match=message):
        shrink(data=given / "unseen", **changes)
    assert not (tmp_path / "small").exists()


def test_validation_frames_are_never_trained_on(shrink, given):
    with pytest.raises(UsageError, match="the same photos"):
        shrink(data=given / "validation")
    dark, light = (np.full((8, 16, 3), level, np.uint8) for level in (0, 255))
    task = TaskSpec(preprocessing=Preprocessing(letterbox="corner", padding=(51, 51, 51)))
    views = Views([dark.copy, light.copy], task, (16, 16), Augmentations(), {fingerprint(dark)})
    batch = views.batch(8, np.random.default_rng(0))
    assert (batch[:, :, :8] == 1).all() and np.allclose(batch[:, :, 8:], 0.2)


def test_a_damaged_photo_is_left_out_with_a_warning(tmp_path):
    (tmp_path / "cut.jpg").write_bytes(b"\xff\xd8")
    photos = [partial(read_photo, tmp_path / "cut.jpg"), np.zeros((8, 8, 3), np.uint8).copy]
    warnings = []
    progress = SimpleNamespace(warn=warnings.append)
    views = Views(photos, TaskSpec(), (8, 8), Augmentations(), progress=progress)
    assert len(views.batch(8, np.random.default_rng(0))) == 8
    assert len(warnings) == 1 and "cut.jpg" in warnings[0]


def test_a_model_that_cannot_be_timed_loses_no_other(shrink, monkeypatch):
    calls, count = itertools.count(), Counted.__call__

    def failing_later(timer, content):
        if next(calls) > 1:
            raise EdgemeterError("The board is gone.")
        return count(timer, content)

    monkeypatch.setattr(Counted, "__call__", failing_later)
    assert len(trials_in(shrink().parent)) == 2


def test_the_users_own_files_stay(shrink, tmp_path):
    (tmp_path / "small").mkdir()
    (tmp_path / "small/best.onnx").write_text("mine")
    with pytest.raises(EdgemeterError, match="would be lost"):
        shrink(fresh=True)


def command(given, output, *more):
    data = ["--data", given / "photos", "--validation", given / "validation", "-o", output]
    return list(map(str, ["shrink", given / "depth.onnx", *data, *FLAGS, *more]))


def test_the_command_counts_on_an_emulated_board(given, tmp_path, emulation, capsys):
    arguments = command(given, tmp_path, "--device", "emulated:coral", "--runtime", "ncnn")
    done = call(capsys, *arguments, "--minutes", "0.5", clock=itertools.count(step=0.6).__next__)
    assert (done.status, done.out) == (0, f"{tmp_path / 'best.onnx'}\n"), done.err
    assert "Instructions [M]" in (tmp_path / "report.md").read_text().replace("\\", "")
    original, smaller, *_ = (trial["time"]["instructions"] for trial in trials_in(tmp_path))
    assert smaller < 0.8 * original


@pytest.mark.exhaustive
def test_two_processes_and_a_real_clock(given, tmp_path):
    in_two_processes(*command(given, tmp_path, "--minutes", "1.5"))
    assert json.loads((tmp_path / "shrink.json").read_text())["seconds"] < 90
    assert "Time [ms]" in (tmp_path / "report.md").read_text().replace("\\", "")
    assert (tmp_path / "best.onnx").exists()
