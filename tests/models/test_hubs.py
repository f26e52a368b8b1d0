"""Models by name. A folder that transformers saved stands where the hub would."""

import sys

import numpy as np
import pytest
import transformers

from edgemeter.errors import EdgemeterError
from edgemeter.models.loading import load_model
from edgemeter.tasks.images import preprocess

pytestmark = pytest.mark.slow

PROCESSORS = {
    "ConvNext": {"size": {"shortest_edge": 38}, "crop_pct": 0.95, "resample": 3},
    "ViT": {"size": {"height": 32, "width": 48}},
    "MobileViT": {"size": {"shortest_edge": 40}, "crop_size": {"height": 32, "width": 32}},
}


@pytest.mark.parametrize("kind", PROCESSORS)
def test_a_photo_is_fed_as_the_librarys_own_processor_feeds_it(tmp_path, kind):
    config = transformers.ResNetConfig(
        embedding_size=4, hidden_sizes=[4], depths=[1], id2label={0: "cat", 1: "dog"}
    )
    transformers.ResNetForImageClassification(config).save_pretrained(tmp_path / "pets")
    processor = getattr(transformers, f"{kind}ImageProcessor")(**PROCESSORS[kind])
    processor.save_pretrained(tmp_path / "pets")
    model = load_model(f"hf:{tmp_path / 'pets'}")
    assert (model.info.name, model.task.name, model.task.labels) == (
        "pets",
        "classification",
        ["cat", "dog"],
    )
    rows, columns = np.mgrid[:120, :190]
    photo = np.stack([rows * 2, columns, rows + columns // 2], 2).astype(np.uint8)
    ours = preprocess(photo, model.task, model.examples.inputs[0].shape)
    np.testing.assert_allclose(ours, processor(photo)["pixel_values"], atol=0.02)


@pytest.mark.parametrize("library", ["timm", "torchvision"])
def test_a_missing_library_gets_its_install_command(library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(EdgemeterError, match=f"`pip install {library}`"):
        load_model(f"{library}:resnet18")
