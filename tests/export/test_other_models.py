"""Models that edgemeter has never heard of, on both boards."""

import re
from pathlib import Path

import pytest
import torch
from torch.utils._pytree import tree_leaves

from edgemeter import export_model
from edgemeter.export.parity import parity_error
from tests import idioms, zoo
from tests.export.graphs import tflite_operators

BOARDS = ["coral", "jetson-tx1"]
CONVOLUTIONAL = {"ConvNeXt", "EfficientNet", "MobileNetV2", "PoolFormer", "ResNet"}


def float32_error(old_runtimes, bundle):
    """fp16 files must run too, and not overflow. Rounding may move a step such as floor."""
    errors = old_runtimes.errors(bundle)
    assert max(errors.values()) < float("inf")
    return max(error for path, error in errors.items() if ".fp32." in path)


@pytest.mark.parametrize("name", zoo.ZOO)
@pytest.mark.parametrize("board", BOARDS)
def test_transformers_models(name, board, tmp_path, old_runtimes):
    model = zoo.build(name)
    bundle = export_model(model, tmp_path / "b", input_shapes=[zoo.INPUT_SHAPE], target=board)
    assert float32_error(old_runtimes, bundle) < 1e-4

    # The comparison means something only if the output depends on the input.
    sample = bundle.sample("total")
    with torch.no_grad():
        other = tree_leaves(model(-torch.tensor(sample.inputs[0])))[0].numpy()
    assert parity_error([other], sample.outputs[:1]) > 0.02

    if board == "coral" and name in CONVOLUTIONAL:
        operators = tflite_operators((bundle.folder / "model.fp32.tflite").read_bytes())
        assert "TRANSPOSE" not in dict(operators)


@pytest.mark.parametrize("kind", idioms.idioms())
@pytest.mark.parametrize("board", BOARDS)
def test_pytorch_idioms(kind, board, tmp_path, old_runtimes):
    model = idioms.Side(idioms.idioms()[kind])
    bundle = export_model(model, tmp_path / "b", input_shapes=[idioms.INPUT_SHAPE], target=board)
    assert len(bundle.sample("total").outputs) == len(model.functions)
    assert float32_error(old_runtimes, bundle) < 1e-5


def test_the_manual_lists_exactly_the_tested_models():
    page = (Path(__file__).parents[2] / "docs/models.md").read_text()
    table = page.partition("## Tested models")[2].partition("\n## ")[0]
    assert re.findall(r"^\| ([^|]+?) \|", table, re.MULTILINE)[1:] == list(zoo.ZOO)
