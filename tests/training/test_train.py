import csv
import json
import signal
import subprocess
import sys
import time
from contextlib import nullcontext

import pytest
import safetensors.torch
import torch

import edgemeter
from edgemeter.errors import EdgemeterError
from edgemeter.models.loading import load_model
from edgemeter.models.registry import ARCHITECTURES
from edgemeter.models.trained import read_metadata
from edgemeter.privacy import portable
from edgemeter.progress import Progress
from edgemeter.training.distributed import DistributedContext
from edgemeter.workflows import train as train_module
from tests.cli.calls import call
from tests.training import tiny
from tests.training.torchrun import in_two_processes
from tests.weights import seeded_builtin

pytestmark = pytest.mark.slow

AS_WORDS = ["--task", "depth", "--output-unit", "m", "--batch-size", "4"]
SMALL = {"input_shape": (1, 3, 128, 128), "batch_size": 4, "epochs": 1}


@pytest.fixture(scope="module")
def ramps(tmp_path_factory):
    return tiny.write_ramps(tmp_path_factory.mktemp("data") / "ramps")


def column(folder, name):
    with (folder / "history.csv").open() as file:
        return [float(row[name]) for row in csv.DictReader(file)]


def test_a_tiny_run_learns_depth_and_goes_straight_into_run(ramps, tmp_path, capsys):
    words = ["--data", ramps, "--epochs", 25, "--learning-rate", 0.02, *AS_WORDS]
    trained = call(capsys, "train", tiny.DEPTH, *words, "-o", tmp_path / "ramp")
    scores, best = column(tmp_path / "ramp", "rmse_cm"), trained.out.strip()
    assert min(scores) < 25 < 100 < scores[0]
    assert read_metadata(best).validation["rmse_cm"] == min(scores)
    assert (tmp_path / "ramp/curves.png").is_file()

    refused = call(capsys, "run", best, "-o", tmp_path / "out")
    assert (refused.status, f"--arch {portable(tiny.DEPTH)}" in refused.err) == (2, True)
    words = ["--arch", tiny.DEPTH, "--data", ramps, "--runtime", "onnxruntime,torch"]
    assert call(capsys, "run", best, *words, "-o", tmp_path / "out").status == 0
    rows = list(csv.DictReader((tmp_path / "out/report.csv").open(encoding="utf-8-sig")))
    assert [(row["model"], float(row["rmse_cm"]) < 35) for row in rows] == [("ramp", True)] * 2


def test_a_classifier_learns_and_teaches_from_photos_alone(tmp_path):
    data = tiny.write_colours(tmp_path / "colours")
    options = {"task": "classification", "batch_size": 8, "epochs": 8, "learning_rate": 0.03}
    options["validation"] = 0.25
    teacher = edgemeter.train(tiny.CLASSIFIER, data, tmp_path / "a", **options)
    assert read_metadata(teacher).validation["top1"] == 1
    assert read_metadata(teacher).task.output.classes == sorted(tiny.COLOURS)

    (photos := tmp_path / "photos").mkdir()
    data.rename(photos / "holiday")
    with pytest.raises(EdgemeterError, match=r"folders \(holiday, ...\) are not the 3 classes"):
        edgemeter.train(teacher, photos, tmp_path / "b", arch=tiny.CLASSIFIER, **options)
    taught = {"teacher": teacher, "teacher_arch": tiny.CLASSIFIER}
    student = edgemeter.train(tiny.CLASSIFIER, photos, tmp_path / "b", **taught, **options)
    assert read_metadata(student).validation["top1"] == 1
    assert read_metadata(student).task.output.classes == sorted(tiny.COLOURS)


class StopsAt(Progress):
    def __init__(self, step):
        self.stop = step

    def step(self, label, done=0, total=0):
        if label == "Training" and done == self.stop:
            raise KeyboardInterrupt


@pytest.mark.parametrize("step", [4, 6], ids=["between epochs", "within one"])
@pytest.mark.parametrize("pruning", [False, True])
def test_a_resumed_run_equals_an_unbroken_one(ramps, tmp_path, step, pruning):
    model = tiny.DEPTH.replace(":depth", ":dropping")
    options = {
        **tiny.AS_DEPTH,
        "save_every_seconds": 0,
        "epochs": 3,
        "prune": 0.4 if pruning else None,
        "mean": "imagenet",
    }
    edgemeter.train(model, ramps, tmp_path / "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        edgemeter.train(model, ramps, tmp_path / "broken", progress=StopsAt(step), **options)
    # It would stop again, were it to repeat the step before.
    edgemeter.train(model, ramps, tmp_path / "broken", progress=StopsAt(step - 1), **options)
    for weights in (tiny.last_weights, tiny.best_weights):
        whole, broken = weights(tmp_path / "whole"), weights(tmp_path / "broken")
        torch.testing.assert_close(broken, whole, rtol=0, atol=0)
    assert column(tmp_path / "broken", "loss") == column(tmp_path / "whole", "loss")


def test_a_killed_command_resumes(ramps, tmp_path, capsys):
    words = ["train", tiny.DEPTH, "--data", str(ramps), "--epochs", "8", *AS_WORDS, "-o"]
    with subprocess.Popen([sys.executable, "-m", "edgemeter", *words, tmp_path / "a"]) as process:
        while process.poll() is None and not (tmp_path / "a/history.csv").exists():
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "Resuming" in call(capsys, *words, tmp_path / "a").err
    call(capsys, *words, tmp_path / "b")
    torch.testing.assert_close(tiny.last_weights(tmp_path / "a"), tiny.last_weights(tmp_path / "b"))


@pytest.mark.exhaustive
def test_two_processes_equal_one(ramps, tmp_path, capsys):
    # A batch of 5 is shared as 3 and 2.
    words = ["train", tiny.DEPTH, "--data", str(ramps), *AS_WORDS[:4], "--batch-size", "5"]
    words += ["--epochs", "3", "--freeze-statistics", "-o"]
    printed = in_two_processes(*words, tmp_path / "two")
    assert printed.split() == [str(tmp_path / "two/best.safetensors")]
    call(capsys, *words, tmp_path / "one")
    one, two = tiny.last_weights(tmp_path / "one"), tiny.last_weights(tmp_path / "two")
    torch.testing.assert_close(two, one, rtol=0, atol=2e-5)
    start = load_model(tiny.DEPTH).module.state_dict()
    assert (one["2.weight"] - start["2.weight"]).abs().max() > 5e-3
    assert column(tmp_path / "two", "loss") == pytest.approx(column(tmp_path / "one", "loss"))


def test_mixed_precision_learns_as_float32_does(ramps, tmp_path, monkeypatch):
    options = {**tiny.AS_DEPTH, "epochs": 12, "learning_rate": 0.02, "recipe": "depth-short"}
    edgemeter.train(tiny.DEPTH, ramps, tmp_path / "full", **options)
    still = options | {"epochs": 1, "learning_rate": 1e-12}  # the same weights all along
    edgemeter.train(tiny.DEPTH, ramps, tmp_path / "still", **still)
    halved = DistributedContext(torch.device("cpu"), mixed_precision=True)
    monkeypatch.setattr(train_module, "distributed_context", lambda: nullcontext(halved))
    edgemeter.train(tiny.DEPTH, ramps, tmp_path / "half", **options)
    edgemeter.train(tiny.DEPTH, ramps, tmp_path / "still-half", **still)
    full, half = column(tmp_path / "full", "loss"), column(tmp_path / "half", "loss")
    # It lags by the few steps that the scaler skips while it finds its scale.
    assert min(half) < min(full[: len(full) // 2]) < full[0] / 3
    exact, rounded = (column(tmp_path / name, "loss") for name in ("still", "still-half"))
    assert exact != rounded == pytest.approx(exact, rel=1e-3)


def test_meter_starts_and_teaches_a_pyra_meter(tmp_path):
    architecture, notes = ARCHITECTURES["meter-xxs"], tiny.Notes()
    released = seeded_builtin(architecture).state_dict()
    torch.save({architecture.released_key(k): x for k, x in released.items()}, tmp_path / "meter")
    photos = tiny.write_ramps(tmp_path / "photos", 5, labelled=False)
    given = {"init": tmp_path / "meter", "teacher": tmp_path / "meter", "freeze": ["*.stem"]}
    best = edgemeter.train("pyra-meter-xxs", photos, tmp_path, progress=notes, **given, **SMALL)
    assert "Took 252 of pyra-meter-xxs's 276 tensors" in notes.text
    assert "fn.sr.weight is missing" in notes.text
    assert "fn.to_qkv.weight has no place" in notes.text

    loaded = load_model(best)
    assert (loaded.info.family, loaded.examples.inputs[0].shape[2]) == ("Pyra-METER", 128)
    trained = loaded.module.state_dict()
    for key, kept in (("encoder.stem.conv.spatial.weight", True), ("decoder.depth.weight", False)):
        assert torch.equal(trained[key], released[key]) == kept
        torch.testing.assert_close(trained[key], released[key], rtol=0, atol=2e-3)


def test_another_run_in_the_folder_is_never_overwritten_unasked(ramps, tmp_path):
    edgemeter.train(tiny.DEPTH, ramps, tmp_path, epochs=1, **tiny.AS_DEPTH)
    with pytest.raises(EdgemeterError, match=r"differs in: --seed\. .* --fresh"):
        edgemeter.train(tiny.DEPTH, ramps, tmp_path, epochs=1, seed=1, **tiny.AS_DEPTH)
    edgemeter.train(tiny.DEPTH, ramps, tmp_path, epochs=2, **tiny.AS_DEPTH)
    assert len(column(tmp_path, "loss")) == 2
    edgemeter.train(tiny.DEPTH, ramps, tmp_path, epochs=1, seed=1, fresh=True, **tiny.AS_DEPTH)
    assert len(column(tmp_path, "loss")) == 1


def test_a_checkpoint_of_a_later_format_is_refused(tmp_path):
    metadata = {"edgemeter": json.dumps({"format_version": 3})}
    safetensors.torch.save_file({"x": torch.zeros(1)}, tmp_path / "new.safetensors", metadata)
    with pytest.raises(EdgemeterError, match="Upgrade edgemeter"):
        load_model(tmp_path / "new.safetensors")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["meter-xxs", "--prune", "0.5"], "needs trained weights"),
        (["meter-xxs", "--prune", "50"], "not a share"),
        (["meter-xxs", "--teacher", "meter-xs"], "is untrained"),
        (["meter-xxs", "--recipe", "classification"], "Choose from meter"),
        (["meter-xxs", "--input-shape", "1x3x224x224"], "nearest size"),
        (["meter-xxs", "--validation", "100%"], "leaves none to train on"),
        (["meter-xxs", "--freeze", "backbone"], "encoder, decoder"),
        (["meter-xxs", "--init", "missing.pt"], "no such file"),
        ([tiny.DEPTH], "--task"),
        ([tiny.CLASSIFIER, "--task", "depth", "--output-unit", "m"], "depth map"),
    ],
)
def test_slips_are_refused_before_anything_is_written(ramps, tmp_path, capsys, words, said):
    outcome = call(capsys, "train", *words, "--data", ramps, "-o", tmp_path / "run")
    assert outcome.status in (1, 2)
    assert said in outcome.err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["asb-vit", "asb-lvt"])
def test_asbs_models_train_by_its_recipe_with_one_output_for_each_class(name, tmp_path):
    data, notes = tiny.write_colours(tmp_path / "colours", per_class=1), tiny.Notes()
    best = edgemeter.train(name, data, tmp_path / "run", epochs=1, batch_size=2, progress=notes)
    loaded = load_model(best)
    assert f"rate {2 / 1024 * (1e-3 if name == 'asb-vit' else 1.6e-3):g}" in notes.text
    assert loaded.module(torch.zeros(1, 3, 224, 224)).shape == (1, 3)
    assert (loaded.info.size, loaded.task.output.classes) == (None, sorted(tiny.COLOURS))
