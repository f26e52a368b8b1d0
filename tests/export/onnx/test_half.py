"""fp16 files, run in onnx's reference evaluator, whose float16 really overflows."""

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from onnx.reference import ReferenceEvaluator

import edgemeter
from edgemeter.errors import UsageError
from edgemeter.export.onnx.half import nodes_to_keep, to_half
from tests.devices.bundles import write_onnx

SHAPE = (1, 8)
X = np.linspace(-1, 1, 8, dtype=np.float32).reshape(SHAPE)


def norm_file(path, gain=1.0, epsilon=1e-3):
    nodes = [
        make_node("Mul", ["x", "gain"], ["wide"], "gain"),
        make_node("Mul", ["wide", "wide"], ["square"], "square"),
        make_node("ReduceMean", ["square"], ["mean"], "mean", axes=[1]),
        make_node("Add", ["mean", "epsilon"], ["guarded"], "guard"),
        make_node("Sqrt", ["guarded"], ["root"], "root"),
        make_node("Div", ["wide", "root"], ["y"], "divide"),
    ]
    weights = {"gain": np.array(gain, np.float32), "epsilon": np.array(epsilon, np.float32)}
    write_onnx(path, nodes, {"x": SHAPE}, {"y": SHAPE}, weights)
    return path


def computed(model, x):
    onnx.checker.check_model(model, full_check=True)
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, {model.graph.input[0].name: x})[0]


@pytest.mark.parametrize(
    ("settings", "x", "expected"),
    [
        ({"gain": 1000}, X, ["square", "mean", "guard", "root"]),
        ({"epsilon": 1e-9}, 0 * X, ["guard", "root"]),
    ],
)
def test_only_what_float16_would_break_is_kept(tmp_path, settings, x, expected):
    model = onnx.load(norm_file(tmp_path / "m.onnx", **settings))
    assert nodes_to_keep(model, [[x]]) == expected
    exact, safe = computed(model, x), computed(to_half(model, expected), x)
    assert safe.dtype == np.float32
    np.testing.assert_allclose(safe, exact, atol=5e-3)
    assert not np.allclose(computed(to_half(model, []), x), exact, atol=0.1)


def test_calibration_frames_show_overflow_that_the_sample_does_not(tmp_path):
    model = norm_file(tmp_path / "m.onnx")
    np.save(tmp_path / "real.npy", np.concatenate([X, 1000 * X]))

    def error(**options):
        bundle = edgemeter.export_model(model, tmp_path / "b", target="jetson-tx1", **options)
        assert [x.path for x in bundle.manifest.files] == ["model.fp32.onnx", "model.fp16.onnx"]
        half = onnx.load(bundle.folder / "model.fp16.onnx")
        assert {x.name for x in half.graph.node} >= set(bundle.manifest.files[1].float32_nodes)
        return np.abs(computed(half, 1000 * X) - computed(onnx.load(model), 1000 * X)).max()

    assert error() > 1
    assert error(calibration=tmp_path / "real.npy", precisions=["fp16"]) < 5e-3


def test_int8_for_a_tx1_is_refused_with_the_reason(tmp_path):
    with pytest.raises(UsageError, match="no int8 arithmetic"):
        edgemeter.export_model("meter-xxs", tmp_path, target="jetson-tx1", precisions=["int8"])
