"""Panoptic FPN: its sizes, its operations on regions, its files and its training."""

import json

import numpy as np
import pytest
import torch
from torch.nn import functional

import edgemeter
from edgemeter.models.loading import load_model
from edgemeter.models.panoptic.regions import moved, offsets_to, roi_align, survivors
from edgemeter.models.registry import ARCHITECTURES, skeleton_of
from edgemeter.tasks.detection.boxes import Detections, suppress
from examples.panoptic_rooms import write_panoptic_rooms
from tests.conftest import ROOT
from tests.exports import errors_in
from tests.quick import bench, export_for_boards


def test_the_heads_have_the_specifications_sizes():
    network = skeleton_of(ARCHITECTURES["lvt-panoptic"].config)
    counts = {
        name: sum(x.numel() for x in child.parameters()) for name, child in network.named_children()
    }
    assert round(counts.pop("stages") / 1e6, 1) == 3.4
    assert counts == {
        "fpn": 384_768,
        "proposal_head": 84_495,
        "box_head": 843_121,
        "mask_head": 376_880,
        "semantic_head": 231_414,
    }


def random_boxes(count, largest):
    corners = torch.rand(2, count, 2) * (512 - largest)
    return torch.cat([corners, corners + 4 + torch.rand(2, count, 2) * (largest - 4)], 2)


@pytest.mark.parametrize("fused", [False, True])
def test_roi_align_is_bilinear_sampling_on_the_boxs_own_level(fused):
    torch.manual_seed(0)
    levels = [torch.randn(2, 3, 128 >> level, 128 >> level) for level in range(4)]
    boxes = torch.cat([random_boxes(6, 500), torch.tensor([[[0, 0, 512, 512]]] * 2)], 1)
    shares, used = (torch.arange(14) + 0.5) / 14, set()
    for index, pooled in enumerate(roi_align(levels, boxes, 7, fused)):
        left, top, right, bottom = boxes.flatten(0, 1)[index]
        used.add(
            level := int((((right - left) * (bottom - top)).sqrt() / 56).log2().floor().clamp(0, 3))
        )
        points = torch.meshgrid(left.lerp(right, shares), top.lerp(bottom, shares), indexing="xy")
        grid, source = torch.stack(points, 2)[None] / 256 - 1, levels[level][index // 7][None]
        sampled = functional.grid_sample(source, grid, padding_mode="border", align_corners=False)
        torch.testing.assert_close(pooled, functional.avg_pool2d(sampled, 2)[0], atol=1e-4, rtol=0)
    assert len(used) == 4


def test_fixed_nms_keeps_what_the_usual_one_does_and_offsets_invert():
    torch.manual_seed(0)
    boxes, goals = random_boxes(60, 400), random_boxes(60, 400)
    usual = suppress(Detections(boxes[0].numpy(), np.linspace(1, 0.5, 60), np.zeros(60)), 0.5).boxes
    assert len(usual) < 50
    assert boxes[0][survivors(boxes, 0.5)[0] > 0].tolist() == usual.tolist()
    torch.testing.assert_close(
        moved(boxes, offsets_to(goals, boxes), (512, 512)), goals, atol=0.01, rtol=0
    )


@pytest.mark.slow
@pytest.mark.exhaustive
def test_it_trains_exports_for_both_boards_and_is_scored(tmp_path, old_runtimes):
    write_panoptic_rooms(tmp_path / "rooms", 5, 2)
    genome = json.loads((ROOT / "examples/rooms-panoptic.json").read_text())
    for stage in genome["genes"]["stages"]:
        stage |= {"width": 8, "blocks": 1, "heads": 1}
    (tmp_path / "tiny.json").write_text(json.dumps(genome | {"input_shape": [1, 3, 64, 64]}))
    options = {"recipe": "panoptic-small", "epochs": 12, "batch_size": 4, "learning_rate": 5e-3}
    trained = edgemeter.train(
        tmp_path / "tiny.json", tmp_path / "rooms", tmp_path / "run", **options
    )
    losses = np.genfromtxt(next(trained.parent.glob("*.csv")), delimiter=",", names=True)["loss"]
    assert losses[-1] < 0.8 * losses[0]

    bundles = export_for_boards(
        load_model(trained, proposals=6, detections=3), tmp_path, precisions=["fp32"]
    )
    assert max(errors_in(old_runtimes, ["fp32"], *bundles).values()) < 1e-4
    assert bundles[0].sample("total").outputs[3].shape == (1, 3, 28, 28)
    files, module = bench(
        [bundles[1].folder],
        tmp_path / "r",
        data=tmp_path / "rooms",
        runtimes=["onnxruntime", "torch"],
        model=str(trained),
    )
    assert files.accuracy.metrics == pytest.approx(module.accuracy.metrics, abs=1e-3)
    assert files.accuracy.metrics["pq_stuff"] > 0
    heads = [f"{kind}_head" for kind in ("proposal", "box", "mask", "semantic")]
    assert [x.module for x in files.timings[1:]] == [
        *(f"stages.{n}" for n in range(4)),
        "fpn",
        *heads,
    ]
