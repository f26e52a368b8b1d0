"""`check` and `bench` on files that other tools wrote."""

import csv
import random
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

from tests.cli.calls import call
from tests.devices.bundles import write_onnx
from tests.tflite_files import model_of, packed, tensor

IMAGE = (1, 2, 4, 4)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_tflite(path, builtins=("ABS",), signature=None):
    tensors = [tensor([1, 1]) for _ in range(len(builtins) + 1)]
    tensors[0].shapeSignature = signature
    steps = [(name, [tensors[at]], [tensors[at + 1]]) for at, name in enumerate(builtins)]
    path.write_bytes(packed(model_of(*steps)))


def write_scaling(path, shape=IMAGE, external=False):
    weights = {"w": np.ones((2, 1, 1), np.float32)}
    write_onnx(path, [make_node("Mul", ["x", "w"], ["y"])], {"x": shape}, {"y": shape}, weights)
    if external:
        model = onnx.load(path)
        onnx.save(model, path, save_as_external_data=True, location="w.bin", size_threshold=0)


def test_problems_are_grouped_and_depend_on_the_target(capsys, tmp_path):
    write_tflite(tmp_path / "m.TFLITE", ["GELU"] * 5)
    refused = call(capsys, "check", "m.TFLITE", "--target", "Coral")
    assert refused.status == 1
    assert refused.out.splitlines() == [
        "m.TFLITE will not work on coral (TFLite 2.5):",
        "- GELU (5 times): TFLite 2.5 has no such operator.",
        *(f"    at tensor{number}" for number in (1, 2, 3)),
        "    and 2 more",
    ]
    assert call(capsys, "check", "m.TFLITE", "--target", "host").status == 0


@pytest.mark.parametrize(
    ("node", "opset", "expected"),
    [
        (make_node("HardSwish", ["x"], ["y"]), 14, "HardSwish: TensorRT 8.2 has no such operator"),
        (make_node("Einsum", ["x"], ["y"], equation="...ab->...ba"), 13, "with an ellipsis"),
        (make_node("Einsum", ["x"], ["y"], equation="ncab->ncba"), 13, None),
        (make_node("Resize", ["x", "", "ones"], ["y"], mode="cubic"), 13, "in cubic mode"),
        (make_node("Resize", ["x", "", "scales"], ["y"]), 13, "scales that are computed"),
        (make_node("Resize", ["x", "", "ones"], ["y"], mode="linear"), 13, None),
        (make_node("ConvTranspose", ["x", "kernel"], ["y"]), 13, "weights that are computed"),
        (make_node("Reshape", ["x", "shape"], ["y"]), 14, "without allowzero"),
        (make_node("Reshape", ["x", "shape"], ["y"]), 13, None),
    ],
)
def test_tensorrts_limits(capsys, node, opset, expected):
    inputs = {"x": IMAGE, "scales": [4], "kernel": [2, 2, 1, 1]}
    weights = {"ones": np.ones(4, np.float32), "shape": np.array(IMAGE)}
    write_onnx("m.onnx", [node], inputs, {"y": IMAGE}, weights, opset)
    outcome = call(capsys, "check", "m.onnx", "--target", "jetson-tx1")
    assert outcome.status == bool(expected)
    assert (expected or "will load") in outcome.out
    assert call(capsys, "check", "m.onnx", "--target", "host").status == 0


def test_dynamic_shapes_and_external_weights(capsys, tmp_path):
    write_scaling("m.onnx", ("batch", 2, 4, 4), external=True)
    assert "shape is dynamic" in call(capsys, "check", "m.onnx", "--target", "jetson-tx1").out
    passed = call(capsys, "check", "m.onnx", "--target", "host")
    assert (passed.status, "w.bin, which must stay beside it" in passed.out) == (0, True)
    (tmp_path / "w.bin").unlink()
    assert "missing.\n    at w.bin" in call(capsys, "check", "m.onnx", "--target", "host").out
    assert "must lie beside it" in call(capsys, "bench", "m.onnx", "-o", "out").err


def test_a_malformed_graph_does_not_pass(capsys):
    write_onnx("m.onnx", [make_node("Relu", ["nowhere"], ["y"])], {"x": [1]}, {"y": [1]})
    outcome = call(capsys, "check", "m.onnx", "--target", "host")
    assert (outcome.status, "nowhere" in outcome.out) == (1, True)


@pytest.mark.parametrize(("name", "write"), [("m.onnx", write_scaling), ("m.tflite", write_tflite)])
def test_damaged_files_get_a_message(capsys, tmp_path, name, write):
    write(tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    cut = [whole[:length] for length in range(0, len(whole) - 8, 7)]
    for content in (*cut, b"<html>Not found</html>", random.Random(0).randbytes(500)):
        (tmp_path / name).write_bytes(content)
        outcome = call(capsys, "check", name, "--target", "coral")
        assert outcome.status == 1
        assert "is damaged" in outcome.err or "refuses it" in outcome.out


def test_wrong_paths(capsys):
    assert "no file absent.onnx" in call(capsys, "check", "absent.onnx", "--target", "host").err
    assert call(capsys, "check", "model.pt", "--target", "host").status == 2


@pytest.mark.slow
def test_check_does_not_import_torch(tmp_path):
    write_tflite(tmp_path / "m.tflite")
    command = "-X importtime -m edgemeter check m.tflite --target coral"
    done = subprocess.run([sys.executable, *command.split()], capture_output=True, text=True)
    assert done.returncode == 0
    assert "torch" not in done.stderr.split()


@pytest.mark.slow
def test_bench_times_files_and_shows_no_parity(capsys, tmp_path):
    write_scaling("m.onnx", ("batch", 2, 4, 4), external=True)
    write_tflite(tmp_path / "m.tflite")
    assert call(capsys, "bench", "m.onnx", "m.tflite", "-o", "out").status == 0
    assert "against PyTorch" not in call(capsys, "report", "out").out
    call(capsys, "report", "out", "-o", "out.csv")
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [(x["model"], x["runtime"], x["parity"], float(x["median_ms"]) > 0) for x in rows] == [
        ("m.onnx", "onnxruntime", "", True),
        ("m.tflite", "tflite", "", True),
    ]


@pytest.mark.slow
def test_bench_asks_for_dynamic_lengths(capsys, tmp_path):
    write_tflite(tmp_path / "m.tflite", signature=[1, -1])
    start = ("bench", "m.tflite", "-o", "out")
    for wrong in ((), ("--input-shape", "2x9")):
        outcome = call(capsys, *start, *wrong)
        assert (outcome.status, "takes tensor0 (1x?)" in outcome.err) == (2, True)
    assert "limit is" in call(capsys, *start, "--input-shape", "1x9000000000").err
    assert (
        "needs the tflite runtime"
        in call(capsys, *start, "--input-shape", "1x9", "--runtime", "onnxruntime").err
    )
    assert call(capsys, *start, "--input-shape", "1x9").status == 0
