"""From a photo to its answer, for ONNX files that say little or nothing of themselves."""

import contextlib
import re
import struct
import subprocess
import sys
import zlib

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from PIL import Image

import edgemeter
from edgemeter.errors import EdgemeterError
from edgemeter.models.loading import load_model
from edgemeter.schemas.bundle import Bundle
from edgemeter.tasks.drawn_photos import drawn_photo
from edgemeter.tasks.images import preprocess
from tests import quick
from tests.conftest import ROOT
from tests.models.library_answers import bundles_model
from tests.training.tiny import Notes

pytestmark = pytest.mark.slow

QUICK = {"formats": ["onnx"], "blocks": ["none"]}
CLASSIFY = QUICK | {"task": "classification"}
GREYS = {"dark": 70, "dim": 110, "light": 160}
RED = np.full((8, 8, 3), (255, 0, 0), np.uint8)


def linear_model(path, weights, bias, last="Identity", shape=None, **metadata):
    """Gives last(weights @ (the mean of each input channel) + bias), in `shape`."""
    shape = shape or (1, len(bias))
    steps = [
        ("GlobalAveragePool", ["photo"], ["pooled"]),
        ("Flatten", ["pooled"], ["means"]),
        ("Gemm", ["means", "weights", "bias"], ["logits"]),
        (last, ["logits"], ["flat"]),
        ("Reshape", ["flat", "shape"], ["scores"]),
    ]
    constants = {
        "weights": np.float32(weights).T,
        "bias": np.float32(bias),
        "shape": np.int64(shape),
    }
    graph = helper.make_graph(
        [helper.make_node(*step) for step in steps],
        "model",
        [helper.make_tensor_value_info("photo", onnx.TensorProto.FLOAT, (1, 3, 32, 32))],
        [helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, shape)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, metadata)
    onnx.save(model, path / "model.onnx")
    return path / "model.onnx"


def nearest_grey(path, mean, std):
    """Tells GREYS apart, if it is fed with this normalisation."""
    levels = (np.array(list(GREYS.values())) / 255 - mean) / std
    return linear_model(path, np.outer(2 * levels, [1, 0, 0]), -(levels**2))


@pytest.fixture
def greys(tmp_path):
    for name, level in GREYS.items():
        (tmp_path / "greys" / name).mkdir(parents=True)
        for number in range(3):
            Image.new("RGB", (8, 8), (level,) * 3).save(tmp_path / "greys" / name / f"{number}.png")
    return tmp_path / "greys"


def test_preprocessing_that_nothing_states_is_timed_but_never_used(tmp_path, greys):
    model, notes = nearest_grey(tmp_path, 0, 1), Notes()
    bundle = edgemeter.export_model(model, tmp_path / "b", progress=notes, **CLASSIFY)
    assert "--mean imagenet" in notes.text and "assum" not in notes.text
    assert quick.bench([bundle.folder], tmp_path / "times")
    with pytest.raises(RuntimeError, match="--mean imagenet"):
        bundles_model(bundle)(RED)
    with pytest.raises(EdgemeterError, match=r"1\.000 with --mean none\."):
        quick.bench([bundle.folder], tmp_path / "scores", data=greys)
    assert not (tmp_path / "scores").exists()
    for options in ({"uint8_input": True}, {"calibration": greys / "dim", "precisions": ["int8"]}):
        with pytest.raises(EdgemeterError, match=r"nothing says how.*--mean imagenet"):
            edgemeter.export_model(model, tmp_path / "c", **CLASSIFY, **options)


def test_labelled_data_bears_out_the_default_also_for_a_bundle_that_was_only_timed(tmp_path, greys):
    model = nearest_grey(tmp_path, 0.485, 0.229)
    quick.run(model, tmp_path / "out", **CLASSIFY)
    assert "1.000" in quick.run(model, tmp_path / "out", data=greys, **CLASSIFY)
    (folder,) = (tmp_path / "out/bundles").iterdir()
    answer = bundles_model(Bundle.open(folder))(np.full((8, 8, 3), 160, np.uint8))
    assert answer[0][0] == "class 2"


def test_a_score_at_chance_stops_with_its_causes_and_keeps_the_times(tmp_path, greys):
    model = nearest_grey(tmp_path, 0.485, 0.229)
    with pytest.raises(
        EdgemeterError, match=r"no better than chance.*Top-1 0\.333.*--mean.*--classes"
    ):
        quick.run(model, tmp_path / "out", data=greys, mean="none", pixel_range=255, **CLASSIFY)
    assert (tmp_path / "out/report.md").is_file()


@pytest.mark.parametrize(
    ("bias", "last", "options", "expected"),
    [
        ([2], "Identity", {}, [0.881, 0.119]),
        ([2], "Sigmoid", {}, [0.881, 0.119]),
        ([2, 5], "Identity", {}, [0.953, 0.047]),
        ([2, 5], "Softmax", {}, [0.953, 0.047]),
        ([2, 5], "LogSoftmax", {}, [0.953, 0.047]),
        ([2, 5], "Sigmoid", {}, [0.731, 0.119]),
        ([2, 5], "Identity", {"activation": "sigmoid"}, [0.731, 0.119]),
    ],
)
def test_scores_become_probabilities_once(tmp_path, bias, last, options, expected):
    model = linear_model(tmp_path, [[-4, 0, 0]] * len(bias), bias, last)
    bundle = edgemeter.export_model(model, tmp_path / "b", mean="none", **CLASSIFY, **options)
    assert [round(chance, 3) for _, chance in bundles_model(bundle)(RED)] == expected


def test_ultralytics_metadata_gives_the_task_the_head_and_the_names(tmp_path):
    rows = [4, 8, 12, 16, 0.9, 1, 0, 0, 0, 0, 0, 0]
    metadata = {"task": "detect", "end2end": "True", "names": "{0: 'dog', 1: 'cat'}"}
    model = linear_model(tmp_path, np.zeros((12, 3)), rows, shape=(1, 2, 6), **metadata)
    bundle = edgemeter.export_model(model, tmp_path / "b", **QUICK)
    Image.new("RGB", (64, 64)).save(tmp_path / "photo.png")
    assert infer(bundle, tmp_path / "photo.png").stdout == "0.900 cat [8, 16, 24, 32]\n"


def infer(bundle, photo):
    command = [sys.executable, bundle.folder / "infer.py", photo]
    return subprocess.run(command, capture_output=True, text=True)


def test_infer_py_is_short_and_its_modules_are_ours_unchanged(tmp_path):
    bundle = edgemeter.export_model(
        nearest_grey(tmp_path, 0, 1), tmp_path / "b", mean="none", **CLASSIFY
    )
    assert len((bundle.folder / "infer.py").read_text().splitlines()) < 50
    for name in bundle.manifest.program.modules:
        own = ROOT / "edgemeter" / name.partition("/")[2]
        assert (bundle.folder / name).read_bytes() == own.read_bytes()

    for side in (9000, 20000):  # past our limit, and past Pillow's
        Image.new("RGB", (1, 1)).save(huge := tmp_path / "huge.png")
        header = b"IHDR" + struct.pack(">II", side, side) + huge.read_bytes()[24:29]
        content = huge.read_bytes()
        huge.write_bytes(
            content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
        )
        assert infer(bundle, huge).stderr.endswith("limit of 64 million pixels. Shrink it.\n")
    with pytest.raises(ValueError, match="uint8 RGB"):
        bundles_model(bundle)(RED / 255)


def test_a_users_head_travels_with_its_bundle(tmp_path):
    (tmp_path / "mine.py").write_text(snippet("detection.md"))
    model = linear_model(tmp_path, np.zeros((4, 3)), [0.1, 0.2, 0.3, 0.9], shape=(1, 1, 4))
    stored = onnx.load(model)  # its second output, the scores, is the first again
    stored.graph.node.append(helper.make_node("Relu", ["scores"], ["again"]))
    stored.graph.output.append(helper.make_tensor_value_info("again", 1, (1, 1, 4)))
    onnx.save(stored, model)
    bundle = edgemeter.export_model(
        model, tmp_path / "b", head=f"{tmp_path}/mine.py:decode", mean="none", **QUICK
    )
    (tmp_path / "mine.py").unlink()
    assert bundles_model(bundle)(RED).classes.tolist() == [3, 2, 1, 0]


def snippet(page):
    code, *_ = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return code


@pytest.mark.parametrize("page", ["boards/ncnn.md", "your-program.md"])
def test_the_manuals_snippets_on_a_saved_photo(tmp_path, page):
    checkpoint = ROOT / "edgemeter/demo/weights/meta-meter-xxs.safetensors"
    folder = tmp_path.parent / "snippets"
    if not folder.exists():
        edgemeter.export_model(checkpoint, folder, formats=["tflite", "ncnn"], blocks=["none"])
    Image.fromarray(drawn_photo((192, 256))).save(folder / "photo.jpg")
    loaded = load_model(checkpoint)
    inputs = preprocess(np.asarray(Image.open(folder / "photo.jpg")), loaded.task, (1, 3, 192, 256))
    centimetres = loaded.module(torch.tensor(inputs)).detach().numpy()[0]
    with contextlib.chdir(folder):
        program = f"{snippet(page)}\nimport numpy; numpy.save('depth.npy', depth)"
        subprocess.run([sys.executable, "-c", program], check=True)
    depth = np.load(folder / "depth.npy")
    if page == "your-program.md":  # in metres, at the photo's size
        assert depth.shape == (192, 256)
        assert depth.mean() * 100 == pytest.approx(centimetres.mean(), rel=1e-3)
    else:
        np.testing.assert_allclose(depth, centimetres, rtol=1e-3)


def test_a_model_of_two_inputs_is_refused_before_any_timing(tmp_path, greys):
    stored = onnx.load(model := nearest_grey(tmp_path, 0, 1))
    stored.graph.input.append(helper.make_tensor_value_info("shift", 1, (1, 3)))
    stored.graph.node[3].CopyFrom(helper.make_node("Add", ["logits", "shift"], ["flat"]))
    onnx.save(stored, model)
    bundle = edgemeter.export_model(model, tmp_path / "b", mean="none", **CLASSIFY)
    with pytest.raises(EdgemeterError, match="takes 1x3x32x32 and 1x3"):
        quick.bench([bundle.folder], tmp_path / "r", data=greys)
    assert not (tmp_path / "r").exists()
