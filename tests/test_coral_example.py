"""examples/coral_depth.py, with this machine's LiteRT under the name that a Coral gives it."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

import edgemeter
from edgemeter.schemas.task import IMAGENET_MEAN, IMAGENET_STD
from tests.standins.edgetpu import compiler

EXAMPLE = Path(__file__).parents[1] / "examples" / "coral_depth.py"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A bundle, a photo, and the depth in metres that PyTorch finds in it."""
    folder = tmp_path_factory.mktemp("coral-example")
    (folder / "photos").mkdir()
    photos = np.random.default_rng(0).integers(0, 256, (12, 12, 16, 3), np.uint8)
    for index, photo in enumerate(photos):
        Image.fromarray(photo).save(folder / "photos" / f"{index}.png")
    torch.manual_seed(0)
    model = torch.nn.Conv2d(3, 1, 3, padding=1).eval()
    image = torch.tensor((photos[:1] / 255 - IMAGENET_MEAN) / IMAGENET_STD).float()
    image = image.permute(0, 3, 1, 2).contiguous()
    edgemeter.export_model(
        model,
        folder / "bundle",
        example_inputs=(image,),
        target="coral",
        task="depth",
        output_unit="cm",
        precisions=("fp32", "int8"),
        calibration=folder / "photos",
        quick=True,
        edgetpu_compiler=compiler(),
    )
    return folder, model(image)[0, 0].detach().numpy() / 100


def stand_in_interpreter(model_path, experimental_delegates):
    """Runs the original inside a file of the stand-in compiler, but only with the delegate."""
    content = Path(model_path).read_bytes()
    if experimental_delegates == ["libedgetpu.so.1"]:
        content = content.split(b"<original>", 1)[1]
    return Interpreter(model_content=content)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("precision", "share"), [("fp32", 1e-4), ("int8", 0.05), ("int8_edgetpu", 0.05)]
)
def test_it_predicts_what_pytorch_does(exported, monkeypatch, precision, share):
    interpreter = SimpleNamespace(Interpreter=stand_in_interpreter, load_delegate=str)
    folder, expected = exported
    paths = [f"bundle/model.{precision}.tflite", "photos/0.png", "depth.npy"]
    monkeypatch.setitem(sys.modules, "tflite_runtime.interpreter", interpreter)
    monkeypatch.setattr(sys, "argv", ["example", *(str(folder / each) for each in paths)])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert np.abs(np.load(folder / "depth.npy") - expected).max() < share * np.ptp(expected)
