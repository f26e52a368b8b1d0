"""How a smaller detector is compared with its original."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from edgemeter.schemas.task import DetectionOutput, TaskSpec
from edgemeter.tasks.detection.boxes import Detections
from edgemeter.tasks.detection.heads import HEADS
from edgemeter.tasks.detection.scoring import boxes_changed, detections
from edgemeter.tasks.distilling import Distilling, Share, relative_error, root
from edgemeter.tasks.recipe import Augmentations
from edgemeter.tasks.thresholds import CONFIDENT

_BOX_WEIGHT = 4  # an edge that is a quarter of the box off counts as much as half the object


def distance(outputs: Sequence[Tensor], taught: Sequence[Tensor], spec: TaskSpec) -> Tensor:
    """The errors in scores and boxes, where nearly all rows show nothing and must count little."""
    record = spec.output_as(DetectionOutput)
    if not (ours := _rows(outputs, record)) or not (theirs := _rows(taught, record)):
        return relative_error(outputs, taught, spec)
    (boxes, scores), (true_boxes, true_scores) = ours, theirs
    # Offsets from a cell or an anchor are relative already.
    is_relative = record.anchors or (record.head == "yolox" and true_boxes[..., 0].median() < 4)
    sides = 1 if is_relative else true_boxes[..., 2:].mean(-1, keepdim=True).clamp(min=1e-3)
    confidence = true_scores.amax(-1)
    moved = (confidence * ((boxes - true_boxes) / sides).square().mean(-1)).sum()
    changed = (root(scores + 1e-3) - root(true_scores + 1e-3)).square().sum()
    return root((changed + _BOX_WEIGHT * moved) / (confidence.sum() + 1))[None]


def _rows(outputs: Sequence[Tensor], record: DetectionOutput) -> tuple[Tensor, Tensor] | None:
    """(B, N, 4) boxes and (B, N, classes) scores, if the head has a row for each place."""
    first = outputs[0]
    match record.head:
        case "yolov8":
            return first.mT[..., :4], first.mT[..., 4:][..., : record.class_count]
        case "yolov5" | "yolox":
            return first[..., :4], first[..., 5:][..., : record.class_count] * first[..., 4:5]
        case "detr":
            return outputs[1], first.softmax(-1)[..., :-1]
        case "ssd":
            return outputs[1] * 0.15, first.softmax(-1)[..., 1:]
        case "sigmoid-detr" | "retinanet":
            return outputs[1], torch.sigmoid(first)
    return None


def disagreement(boxes: Sequence[Detections], originals: Sequence[Detections]) -> Share:
    pairs = zip(boxes, originals, strict=True)
    counts = [sum(int(np.sum(side.scores >= CONFIDENT)) for side in pair) for pair in pairs]
    return float(np.dot(counts, list(map(boxes_changed, boxes, originals)))), float(sum(counts))


def can_resize(spec: TaskSpec) -> bool:
    """Whether the head reads the outputs at another size. Anchors are made for one."""
    record = spec.output_as(DetectionOutput)
    return record.head in HEADS and not record.anchors


DISTILLING = Distilling(
    distance,
    Augmentations(crop=0.8, min_area=0.3, max_stretch=1.2, colour=0.5, mixup=0.1, cutmix=0.3),
    detections,
    disagreement,
    "the share of confident boxes that move, appear or vanish",
    outputs_follow_size=True,
    can_resize=can_resize,
)
