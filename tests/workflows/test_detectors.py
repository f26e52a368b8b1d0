"""Detectors from the module to the report, as their libraries hand them over."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import edgemeter
from edgemeter.export.formats import open_as, stored_content
from edgemeter.schemas.results import Result
from edgemeter.tasks.registry import decoder_for
from tests import quick
from tests.reports.made_up import read_tables
from tests.tasks.boxes import INPUT, SquareFinder, write_coco, write_yolo

pytestmark = pytest.mark.slow


def test_a_yolo_is_calibrated_on_photos_scored_in_both_layouts_and_drawn(tmp_path):
    coco, out = write_coco(tmp_path / "coco").parents[1], tmp_path / "out"
    write_coco(coco, "train2017")
    options = {
        "precisions": ["fp32", "int8"],
        "calibration": coco,
        "quick": True,
        "formats": ["tflite"],
    }
    markdown = quick.run(
        SquareFinder(), out, input_shapes=[INPUT], task="detection", data=coco, **options
    )
    (table,) = (rows for title, rows in read_tables(markdown).items() if "Table 1" in title)
    assert {(row["mAP"], row["mAP50"]) for row in table} == {("1.000", "1.000")}
    assert (out / "report-detection.png").is_file()
    results = list(map(Result.load, (out / "results").glob("*.json")))
    assert all("boxes" in x.quantization.measure for x in results if x.precision.is_quantized)
    (bundle,) = (out / "bundles").iterdir()
    again = quick.bench([bundle], tmp_path / "yolo", data=write_yolo(tmp_path / "text"))
    assert [each.accuracy.metrics["map"] for each in again] == [1, 1, 1]
    assert (again[0].model.outputs, again[0].task.classes) == (
        ["output_0"],
        ["red box", "blue box"],
    )


def test_photos_calibrate_a_model_without_a_task(tmp_path):
    photos = write_coco(tmp_path).parents[1] / "val2017"
    options = {"precisions": ["int8"], "calibration": photos, "quick": True, "formats": ["tflite"]}
    feed = {"mean": (0, 0, 0), "std": (1, 1, 1), "pixel_range": 255, "letterbox": "corner"}
    bundle = edgemeter.export_model(
        nn.Conv2d(3, 8, 1), tmp_path / "b", input_shapes=[INPUT], **options, **feed
    )
    assert (bundle.manifest.task, bundle.manifest.preprocessing.letterbox) == (None, "corner")
    assert set(np.unique(bundle.sample("total").inputs[0])) == {0, 114, 255}


class Anchors:
    """Two for each cell, around its centre."""

    def num_anchors_per_location(self):
        return [2]

    def __call__(self, photos, maps):
        cells = itertools.product(*map(range, maps[0].shape[2:]), (4, 8))
        return [
            torch.tensor(
                [[8 * x + 4 - r, 8 * y + 4 - r, 8 * x + 4 + r, 8 * y + 4 + r] for y, x, r in cells]
            ).float()
        ]


class Head(nn.Module):
    def forward(self, maps):
        rows = maps[0].permute(0, 2, 3, 1).reshape(1, -1, 7)
        return {"bbox_regression": rows[..., :4], "cls_logits": rows[..., 4:]}


class Ssd(nn.Module):
    """Has the attributes of torchvision's."""

    proposal_matcher, neg_to_pos_ratio, score_thresh, nms_thresh = None, 3, 0.5, 0.5

    def __init__(self):
        super().__init__()
        self.backbone, self.head, self.anchor_generator = nn.Conv2d(3, 14, 8, 8), Head(), Anchors()
        self.transform = SimpleNamespace(
            image_mean=[0.5] * 3, image_std=[0.5] * 3, fixed_size=(32, 16)
        )

    def forward(self, photos):
        raise AssertionError("its own post-processing cannot be traced")


def test_a_torchvision_detector_is_decoded_outside(tmp_path):
    model = Ssd()
    nn.init.zeros_(model.backbone.weight)
    # The large anchor of each cell moves right by a tenth of its side, as class 2.
    model.backbone.bias.data = torch.tensor([0.0, 0, 0, 0, 9, 0, 0, 1, 0, 0, 0, 0, 0, 9])
    bundle = edgemeter.export_model(model, tmp_path / "b", formats=["onnx"])
    (file,), task = bundle.manifest.files, bundle.manifest.task
    run = open_as(file.format, stored_content(bundle.folder, file), file.outputs)
    found = decoder_for(task)(run(bundle.sample("total").inputs))
    assert (task.head, task.input_size, task.mean, set(found.classes)) == (
        "ssd",
        (16, 32),
        (0.5,) * 3,
        {2},
    )
    np.testing.assert_allclose(
        found.boxes[[0, -1]], [[-2.4, -4, 13.6, 12], [21.6, 4, 37.6, 20]], atol=1e-4
    )
    (result,) = quick.bench(
        [bundle.folder], tmp_path / "r", runtimes=["torch"], modules={"Ssd": model}
    )
    assert result.timings[0].parity < 1e-6
