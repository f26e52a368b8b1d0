import numpy as np
import pytest
import torch
import transformers
from torch import nn

from edgemeter import export_model
from edgemeter.export.capture.block_finding import find_transformer_blocks
from edgemeter.export.capture.tracing import capture_module
from edgemeter.progress import Progress

STAGES = {"num_encoder_blocks": 2, "hidden_sizes": [8, 16], "depths": [1, 2]}
# Family: (its configuration, the class of the modules that should be found).
FAMILIES = {
    "ViT": (
        {"hidden_size": 12, "num_hidden_layers": 2, "intermediate_size": 16, "image_size": 64},
        "ViTLayer",
    ),
    "MobileViT": (
        {"hidden_sizes": [8, 8, 8], "neck_hidden_sizes": [8] * 7},
        "MobileViTTransformerLayer",
    ),
    "PoolFormer": (STAGES, "PoolFormerLayer"),
    "Segformer": (STAGES, "SegformerLayer"),
    # Its attention and its MLP are siblings, so the stage is the innermost module with both.
    "Levit": ({"hidden_sizes": [16, 32, 48], "depths": [1, 1, 1], "image_size": 64}, "LevitStage"),
    "ResNet": ({"hidden_sizes": [8, 16], "depths": [3, 3]}, None),
    "ConvNext": ({"num_stages": 2, "hidden_sizes": [8, 16], "depths": [2, 2]}, None),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_blocks_are_found_by_structure(family):
    settings, block_class = FAMILIES[family]
    config = getattr(transformers, f"{family}Config")(**settings)
    model = getattr(transformers, f"{family}Model")(config)
    expected = [path for path, x in model.named_modules() if type(x).__name__ == block_class]
    assert bool(expected) == bool(block_class)
    captured = capture_module(model, [np.ones((1, 3, 64, 64), np.float32)])
    assert find_transformer_blocks(captured.graph) == expected


class Notes(Progress):
    text = ""

    def note(self, message):
        self.text += message


def test_the_blocks_taken_are_named_and_can_be_turned_off(tmp_path):
    model, notes = nn.Sequential(nn.TransformerEncoderLayer(8, 2, 16)), Notes()
    options = {"example_inputs": torch.randn(3, 1, 8), "formats": ["onnx"], "progress": notes}
    parts = export_model(model, tmp_path, **options).manifest.parts
    assert [part.module for part in parts] == ["", "0"]
    assert "T1 = 0." in notes.text
    assert len(export_model(model, tmp_path, blocks=["None"], **options).manifest.parts) == 1
