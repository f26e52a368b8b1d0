import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from edgemeter import EdgemeterError, export_model
from edgemeter.export.file_format import Content
from edgemeter.export.formats import open_file
from edgemeter.export.parity import INT8_ALLOWANCE, parity_error
from edgemeter.export.quantize.frames import hold_out
from edgemeter.tasks.images import preprocess
from edgemeter.tasks.registry import open_dataset, scorer_for
from tests.exports import INT8_METERS, INT8_ZOO, by_model
from tests.weights import seed_weights


def network():
    layers = nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 1)
    return seed_weights(nn.Sequential(*layers))


def export_int8(model, folder, shape=(1, 3, 16, 16), frames=40, **options):
    inputs = np.random.default_rng(1).standard_normal((frames, *shape[1:]), np.float32)
    np.save(folder / "inputs.npy", inputs)
    usual = {"precisions": ["int8"], "calibration": folder / "inputs.npy", "quick": True}
    return export_model(model, folder / "bundle", input_shapes=[shape], **usual | options)


@pytest.mark.slow
def test_both_kinds_in_both_formats_with_their_loss(tmp_path):
    files = export_int8(network(), tmp_path, blocks=["2"]).manifest.files
    kinds = [f"{kind}.{suffix}" for kind in ("int8", "mixed") for suffix in ("onnx", "tflite")]
    assert {file.path for file in files} == {
        f"{stem}.{kind}" for stem in ("model", "blocks/T1") for kind in kinds
    }
    for file in (file for file in files if file.part == "total"):
        assert 0 < file.quantization.loss < 0.05
        assert file.quantization.frames == 5
        integer_ends = file.path == "model.int8.tflite"
        assert {x.dtype for x in file.inputs + file.outputs} == {
            "int8" if integer_ends else "float32"
        }


@pytest.mark.slow
def test_past_the_limit_it_fails_and_mixed_turns_the_worst_to_float(tmp_path):
    model = seed_weights(
        nn.Sequential(
            nn.Conv2d(8, 8, 1), nn.Tanh(), nn.Conv2d(8, 8, 1), nn.ReLU(), nn.Conv2d(8, 32, 3)
        )
    )
    with torch.no_grad():  # one huge channel, which Tanh keeps balancing away from
        model[0].weight[0] *= 300
    message = r"model\.int8\.tflite .* past the limit of 10\.0%\. Most of it comes from 0 \("
    with pytest.raises(EdgemeterError, match=message) as failure:
        export_int8(model, tmp_path, (1, 8, 8, 8), formats=["tflite"])
    (bundle,) = failure.value.bundles
    integer, mixed = (file.quantization for file in bundle.manifest.files)
    assert next(iter(integer.costly_modules)) == "0"
    assert mixed.loss < 0.1 < integer.loss
    assert [bool(file.fault) for file in bundle.manifest.files] == [True, False]


def test_the_guards_frames_are_not_calibrated_on():
    calibration, held_out = map(set, hold_out(range(100)))
    assert (len(held_out), len(calibration), calibration & held_out) == (12, 88, set())


def test_photos_need_no_labels(tmp_path):
    for index in range(3):
        pixels = np.random.default_rng(index).integers(256, size=(20, 30, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"{index}.JPG")
    options = {"calibration": tmp_path, "mean": "imagenet"}
    assert export_int8(network(), tmp_path, **options).manifest.files[0].quantization.frames == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calibration": None}, "Add --calibration with a folder of photos"),
        ({"calibration": "absent"}, "there is no such file"),
        ({"calibration": __file__}, r"not an \.npy"),
        ({"frames": 1}, "it has 1 frames"),
        ({"precisions": ["fp32"]}, "Add --precision int8"),
    ],
)
def test_refusals(options, message, tmp_path):
    with pytest.raises(EdgemeterError, match=message):
        export_int8(network(), tmp_path, **options)


def quantized_errors(old_runtimes, bundle):
    """The whole model's errors in TFLite 2.5, where every file must do as it does here.

    The model is judged on its first calibration frame, and its blocks on their samples. The two
    runtimes are compared over a few frames, since rounding makes one frame's error vary threefold.
    """
    files = {file.path: file for file in bundle.manifest.files}
    errors = old_runtimes.errors(bundle, ["int8", "mixed"])
    promised = {path: files[path].parity for path in errors}
    frames = [[x[None]] for x in np.load(bundle.folder.parent / "inputs.npy")[:4]]
    expected = list(map(old_runtimes.open(bundle, files["model.fp32.tflite"]), frames))

    def by_frame(run):
        return list(map(parity_error, map(run, frames), expected))

    wholes, means = ["model.int8.tflite", "model.mixed.tflite"], {}
    for path in wholes:
        assert errors[path] < 2 * promised[path] + INT8_ALLOWANCE  # or `bench` would call it wrong
        here = open_file(files[path], Content.read(bundle.folder, files[path]))
        there = by_frame(old_runtimes.open(bundle, files[path]))
        promised[path], means[path], errors[path] = (
            np.mean(by_frame(here)),
            np.mean(there),
            there[0],
        )
    assert errors | means == pytest.approx(promised, rel=0.4, abs=0.01)
    assert max(errors.values()) < 0.2  # blocks are calibrated on a few frames, only to be timed
    return [errors[path] for path in wholes]


@pytest.mark.slow
@pytest.mark.parametrize("name", by_model(INT8_METERS))
def test_nothing_is_refused_or_in_doubt_on_the_edge_tpu(name, exported, old_runtimes):
    bundle, _ = exported(name)
    assert max(quantized_errors(old_runtimes, bundle)) < 0.04
    mappings = [file.edge_tpu for file in bundle.manifest.files if file.precision == "int8"]
    doubted = [
        {(x.operator, x.verdict) for x in mapping.findings if x.verdict != "unconfirmed"}
        for mapping in mappings
    ]
    assert doubted == [set()] * 4


@pytest.mark.slow
@pytest.mark.parametrize("name", by_model(INT8_ZOO))
def test_other_models_in_the_corals_tflite(name, exported, old_runtimes):
    bundle, _ = exported(name)
    bound = {"MobileViTv2": 0.15, "SegFormer": 0.1}.get(name, 0.05)
    assert max(quantized_errors(old_runtimes, bundle)) < bound
    # With seeded weights, MobileViTv2's small output is lost in rounding. The guard must say so.
    losses = [file.quantization for file in bundle.manifest.files if file.quantization]
    assert (losses[1].loss > losses[1].limit) == (name == "MobileViTv2")


@pytest.mark.slow
def test_a_released_checkpoint_keeps_its_accuracy_even_when_quick(real_data, tmp_path):
    options = {"calibration": real_data / "nyu/train", "quick": True, "blocks": ["none"]}
    checkpoint = real_data / "checkpoints/meta_xxs_build_model_best"
    bundle = export_model(checkpoint, tmp_path / "b", precisions=["fp32", "int8"], **options)
    task, errors = bundle.manifest.task, {}
    frames = open_dataset(real_data / "nyu/test", task.name, 30)
    photos = [preprocess(frames[i].photo, task, (1, 3, 192, 256)) for i in range(len(frames))]
    for file in bundle.manifest.files:
        run = open_file(file, Content.read(bundle.folder, file))
        scorer = scorer_for(task)
        for index, photo in enumerate(photos):
            scorer.add(run([photo]), frames[index])
        errors[file.path] = scorer.metrics()["rmse_cm"]
    assert max(errors.values()) < 1.03 * errors["model.fp32.onnx"]
