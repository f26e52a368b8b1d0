"""A bundle's infer.py, for each task and each runtime, under the boards' Pythons and Pillows."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from ai_edge_litert.schema_py_generated import ModelT
from PIL import Image
from torch import nn

import edgemeter
from edgemeter.export.file_format import Content
from edgemeter.export.formats import open_file
from edgemeter.schemas.task import IMAGENET_MEAN, IMAGENET_STD
from edgemeter.tasks.images import preprocess
from tests.quick import bench
from tests.standins.edgetpu import compiler, coral_with_edge_tpu
from tests.standins.jetson import jetson
from tests.standins.programs import infer, infer_command, standin_program
from tests.tasks.boxes import INPUT, OBJECTS, SquareFinder, photo_of

pytestmark = pytest.mark.slow

PHOTO = photo_of(OBJECTS[0])


def reds(channels, *after):
    """Its first output channel follows the photo's red, and the others are 0.1."""
    layer = nn.Conv2d(3, channels, 1)
    layer.weight.data.zero_()[0, 0], layer.bias.data[:] = (
        1,
        torch.tensor([0] + [0.1] * (channels - 1)),
    )
    return nn.Sequential(layer, *after)


class Panoptic(nn.Module):
    def forward(self, photo):
        one = photo[:, 0, :1, 0] * 0 + 1
        boxes = one[..., None] * torch.tensor([0, 0, 0.5, 1])
        return boxes, one, one * 0, one[..., None, None].expand(1, 1, 28, 28) * 2, photo[:, :2] * 0


PLAIN = {"mean": (0, 0, 0), "std": (1, 1, 1)}
# The model, its options, the runtime to try it in, and how its first line ends.
TASKS = {
    "classification": (
        reds(2, nn.AdaptiveMaxPool2d(1), nn.Flatten()),
        PLAIN | {"crop": "none"},
        "tflite",
        "red thing",
    ),
    "depth": (reds(1), PLAIN | {"output_unit": "m"}, "ncnn", "from 0.00 m to 1.00 m"),
    "segmentation": (reds(2), PLAIN, "onnxruntime", "% class 1"),
    "detection": (SquareFinder(), {}, "tensorrt", "red box [8, 8, 16, 16]"),
    "panoptic": (Panoptic(), PLAIN, "tflite", "50.0% class 1000"),
}
FIELDS = dict(zip(TASKS, ["classes", "depth_m", "segments", "detections", "segments"], strict=True))
# Millimetres, with a blurred edge; classes + 1; the bytes of the labels 1 and 1024000, + 1.
RAW = {"depth": [0, 188, 812, 1000], "segmentation": [1, 2], "panoptic": [0, 1, 2, 15, 160]}
TARGETS = {
    "tflite": "coral",
    "ncnn": "ncnn",
    "onnxruntime": "onnxruntime-1.10",
    "tensorrt": "jetson-tx1",
}


def python_for(runtime, folder):
    if runtime == "tensorrt":
        return jetson(folder, standin_program("tx1-stock", "python")), "3.6"
    name = {"tflite": "coral", "onnxruntime": "tx1"}.get(runtime, runtime)
    return standin_program(name, "python"), "3.7" if name == "coral" else "3.6"


def scored_outputs(bundle, file):
    """What scoring would have got from the file."""
    like = bundle.sample("total").inputs[0]
    spec = bundle.manifest.task
    run = open_file(file, Content.read(bundle.folder, file))
    return run([preprocess(PHOTO, spec, like.shape, like.dtype)])


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


@pytest.mark.parametrize("task", TASKS)
def test_it_gets_the_outputs_that_are_scored(tmp_path, photo, task):
    model, options, runtime, ending = TASKS[task]
    if task == "classification":
        (tmp_path / "classes.txt").write_text("n01 red thing\nn02 other\n")
        options = options | {"classes": tmp_path / "classes.txt"}
    bundle = edgemeter.export_model(
        model, tmp_path / "b", input_shapes=[INPUT], task=task, target=TARGETS[runtime], **options
    )
    python, script = python_for(runtime, tmp_path), bundle.folder / "infer.py"
    assert infer(*python, script, photo, "-o", tmp_path / "answer.png")[0].endswith(ending)
    drawn = np.asarray(Image.open(tmp_path / "answer.png"))
    assert drawn.shape == PHOTO.shape and (drawn != PHOTO).any()
    raw = ["--raw", "-o", tmp_path / "raw.png"] * (task in RAW)
    (line,) = infer(*python, script, photo, "--json", *raw)
    assert json.loads(line).keys() == {"source", "width", "height", FIELDS[task]}
    assert task not in RAW or np.unique(Image.open(tmp_path / "raw.png")).tolist() == RAW[task]
    np.save(tmp_path / "wrong.npy", np.zeros((1, 3, 32, 128), np.float32))
    command = infer_command(*python, script, tmp_path / "wrong.npy")
    assert (
        "takes float32 (1, 3, 64, 64), but"
        in subprocess.run(command, capture_output=True, text=True).stderr
    )
    file = bundle.manifest.files[0]
    infer(*python, script, photo, "--file", file.path, "-o", tmp_path / "outputs.npz")
    actual = np.load(tmp_path / "outputs.npz").values()
    for own, scored in zip(actual, scored_outputs(bundle, file), strict=True):
        np.testing.assert_allclose(own, scored, atol=1e-5)


def test_a_file_that_takes_a_cameras_bytes(tmp_path, photo, coral_python):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 8, 1))
    np.save(tmp_path / "photos.npy", np.stack([photo_of(shown) for shown in OBJECTS]))
    bundle = edgemeter.export_model(
        model,
        tmp_path / "b",
        input_shapes=[(1, 3, *PHOTO.shape[:2])],
        target="coral",
        formats=["tflite", "onnx", "ncnn"],
        precisions=["fp32", "int8"],
        calibration=tmp_path / "photos.npy",
        quick=True,
        edgetpu_compiler=compiler(),
        uint8_input=True,
        colour_order="bgr",
        mean=IMAGENET_MEAN[::-1],
        std=IMAGENET_STD[::-1],
    )
    spec = bundle.manifest.task
    expected = model(torch.tensor(preprocess(PHOTO, spec, (1, 3, *PHOTO.shape[:2])))).detach()
    for file in (listed for listed in bundle.manifest.files if listed.format != "edgetpu"):
        assert file.format == "ncnn" or (file.inputs[0].dtype, file.inputs[0].shape) == (
            "uint8",
            (1, *PHOTO.shape),
        )
        tolerance = 1e-4 if file.precision == "fp32" else 0.15
        np.testing.assert_allclose(scored_outputs(bundle, file)[0], expected, atol=tolerance)

    flat = ModelT.InitFromPackedBuf((bundle.folder / "model.int8.tflite").read_bytes())
    texts = [bytes(flat.buffers[flat.metadata[0].buffer].data)]
    texts += [onnx.load(bundle.folder / "model.fp32.onnx").metadata_props[0].value]
    assert [json.loads(text)["preprocessing"]["colour_order"] for text in texts] == ["bgr", "bgr"]

    python = coral_with_edge_tpu(tmp_path, coral_python)
    infer(
        python,
        "3.7",
        bundle.folder / "infer.py",
        photo,
        "--runtime",
        "edgetpu",
        "-o",
        tmp_path / "y.npz",
    )
    np.testing.assert_allclose(np.load(tmp_path / "y.npz")["arr_0"], expected, atol=0.15)
    options = {"runtimes": ["onnxruntime", "ncnn", "torch"], "modules": {"Sequential": model}}
    results = bench([bundle.folder], tmp_path / "r", **options)
    assert max(x.timings[0].parity for x in results if x.precision == "fp32") < 1e-4

    (tmp_path / "numpy.py").write_text("import os, sys; sys.exit(os.getenv('OPENBLAS_CORETYPE'))")
    (tmp_path / "platform.py").write_text("__getattr__ = lambda name: lambda: 'aarch64'")
    command, variables = (
        [sys.executable, bundle.folder / "infer.py", photo],
        {"PYTHONPATH": tmp_path},
    )
    assert subprocess.run(command, env=variables, capture_output=True).stderr == b"ARMV8\n"
