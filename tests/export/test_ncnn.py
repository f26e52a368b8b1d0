"""ncnn files: their layers, and what `check` and `bench` make of them."""

import shutil
import subprocess
from collections import Counter

import numpy as np
import pytest
import torch
from torch import nn

import edgemeter
from edgemeter.backends.ncnn.backend import NCNN_2025_05
from edgemeter.errors import EdgemeterError
from edgemeter.export.ncnn.param_file import read_layers
from edgemeter.export.parity import parity_error
from tests.cli.calls import call
from tests.export.graphs import Case
from tests.quick import bench
from tests.standins.programs import standin_program
from tests.weights import seed_weights


def layers_of(case, old_runtimes, *outputs):
    """The kinds of layer in the case's file, once it is right here and in the old ncnn."""
    case.check(*outputs, targets=["ncnn"])
    content = case.files["ncnn", "ncnn"]
    actual = old_runtimes.run("ncnn", content, case.inputs)
    assert parity_error(list(map(np.ravel, actual)), list(map(np.ravel, case.expected))) < 2e-5
    return Counter(layer.kind for layer in read_layers(content.model.decode()))


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    model = seed_weights(nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 2, 3)))
    options = {"example_inputs": torch.randn(1, 3, 9, 9), "formats": "ncnn", "blocks": "2"}
    return edgemeter.export_model(model, tmp_path_factory.mktemp("ncnn"), **options)


def test_the_old_ncnn_has_every_layer_on_our_list():
    script = "import ncnn, sys; print([x for x in sys.argv[1:] if ncnn.layer_to_index(x) < 0])"
    command = [standin_program("ncnn", "python"), "-c", script, "Flip"]
    assert subprocess.check_output([*command, *NCNN_2025_05.limits.layers]) == b"['Flip']\n"


def test_a_convolution_does_its_activation(old_runtimes):
    case = Case()
    y = case.op("Relu", case.random_conv(case.input(1, 4, 6, 6), 8, (3, 3)))
    assert layers_of(case, old_runtimes, y) == {"Input": 1, "Convolution": 1, "Noop": 1}


@pytest.mark.parametrize("function", ["Erf", "HardSigmoid", "HardSwish", "Sigmoid", "Tanh", "Sign"])
def test_a_function_covers_every_plane_of_a_batch(function, old_runtimes):
    case = Case()
    assert layers_of(case, old_runtimes, case.op(function, case.input(2, 3, 4, 5)))


@pytest.mark.parametrize("corners", [0, 1])
def test_a_far_point_is_reflected_as_often_as_it_takes(corners, old_runtimes):
    case = Case()
    x, grid = case.input(1, 3, 5, 7), case.mul(case.input(1, 4, 4, 2), 3.0)
    y = case.op("GridSample", x, grid, padding_mode="reflection", align_corners=corners)
    assert layers_of(case, old_runtimes, y)["GridSample"] == 1


def test_an_operator_without_a_layer_is_named(tmp_path):
    class Largest(nn.Module):
        def forward(self, x):
            return x.topk(2).values

    with pytest.raises(EdgemeterError, match=r"TopK.*cannot express it in ncnn"):
        edgemeter.export_model(Largest(), tmp_path, example_inputs=torch.rand(1, 5), target="ncnn")


@pytest.mark.slow
def test_a_bundle_is_timed_whole_and_by_block(bundle, tmp_path):
    (result,) = bench(
        [bundle.folder], tmp_path, python=str(standin_program("ncnn", "python")), runtimes="ncnn"
    )
    assert (result.runtime, [timing.part for timing in result.timings]) == ("ncnn", ["total", "T1"])
    assert max(timing.parity for timing in result.timings) < 1e-5


def test_check_names_a_layer_that_the_boards_ncnn_lacks(bundle, tmp_path, capsys):
    file = bundle.folder / "model.fp32.ncnn.param"
    assert call(capsys, "check", file, "--target", "coral").status == 0
    (tmp_path / "new.param").write_text(file.read_text().replace("Noop", "Flip"))
    (tmp_path / "new.bin").write_bytes(file.with_suffix(".bin").read_bytes())
    outcome = call(capsys, "check", tmp_path / "new.param", "--target", "coral")
    assert (outcome.status, "Flip" in outcome.out) == (1, True)


def test_changed_weights_are_noticed(bundle, tmp_path):
    copy = shutil.copytree(bundle.folder, tmp_path / "copy")
    (copy / "model.fp32.ncnn.bin").write_bytes(b"other")
    with pytest.raises(EdgemeterError, match=r"ncnn\.bin has changed"):
        bench([copy], tmp_path / "out")


@pytest.mark.parametrize("rows", [1, 6])
def test_tied_weights_are_stored_once_in_every_format(rows, old_runtimes):
    case = Case()
    kernel, matrix = case.weights(64, 64, 1, 2) / 11, case.weights(64, 64) / 8
    x, y = case.input(1, 64, 3, 5), case.input(rows, 64)
    for _ in range(3):
        x = case.op("Relu", case.op("Conv", x, kernel.copy(), case.weights(64)))
        y = case.op("Tanh", case.op("MatMul", y, matrix.copy()))
    case.check(x, y, targets=["ncnn", "coral", "jetson-tx1"])
    for (_, name), content in case.files.items():
        actual = old_runtimes.run(name, content, case.inputs)
        assert parity_error(list(map(np.ravel, actual)), list(map(np.ravel, case.expected))) < 2e-5
        assert len(content) < 1.2 * (kernel.nbytes + matrix.nbytes), name


def test_a_falling_hard_sigmoid_is_right_in_the_scalar_loop(old_runtimes):
    case = Case()
    assert layers_of(case, old_runtimes, case.op("HardSigmoid", case.input(1, 3, 1, 7), alpha=-0.3))
