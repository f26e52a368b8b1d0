"""Boxes: their overlap, and non-maximum suppression (NMS)."""

from typing import Any, List, NamedTuple

import numpy as np

USUAL_LIMIT = 300  # of detections in a photo; COCO scores up to 100 of each class
HARD_LIMIT = 10000
HIGH_SCORE = 0.25  # from which a detection is kept past USUAL_LIMIT, up to HARD_LIMIT
_AT_ONCE = 128  # candidates that NMS compares with one another


class Detections(NamedTuple):
    """The boxes that a model predicts in one picture. After NMS, the highest score is first."""

    boxes: np.ndarray  # (N, 4) left, top, right and bottom, in pixels
    scores: np.ndarray  # (N,)
    classes: np.ndarray  # (N,) the model's class numbers, not the data's category ids


def take(detections: Detections, chosen: Any) -> Detections:
    """The detections at these indices, or where this mask is true."""
    return Detections(*(field[chosen] for field in detections))


def corners(centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(N, 4) boxes from (N, 2) centres and sizes, each as x and y."""
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], 1)


def pairwise_iou(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The intersection over union (IoU) of each of (N, 4) boxes with each of (M, 4), as (N, M)."""
    width, height = (
        np.minimum(boxes[:, axis + 2, None], others[:, axis + 2])
        - np.maximum(boxes[:, axis, None], others[:, axis])
        for axis in (0, 1)
    )
    shared = width.clip(min=0) * height.clip(min=0)
    areas, other_areas = ((side[:, 2:] - side[:, :2]).prod(1) for side in (boxes, others))
    return shared / np.maximum(areas[:, None] + other_areas - shared, 1e-9)


def suppress(candidates: Detections, max_iou: float) -> Detections:
    """NMS: drop each candidate that a kept box of its class overlaps by an IoU above `max_iou`.

    They are gone through from the highest score down until a limit is reached, so none is lost to
    the duplicates of another.
    """
    candidates = take(candidates, np.isfinite(candidates.boxes).all(1))
    ranked = take(candidates, np.argsort(-candidates.scores, kind="mergesort"))
    high_count = int((ranked.scores >= HIGH_SCORE).sum())
    kept: List[int] = []
    for start in range(0, len(ranked.scores), _AT_ONCE):
        if len(kept) >= (HARD_LIMIT if start < high_count else USUAL_LIMIT):
            break
        batch = np.arange(start, min(start + _AT_ONCE, len(ranked.scores)))
        batch = batch[~_duplicates(ranked, np.array(kept, int), batch, max_iou).any(0)]
        duplicates = _duplicates(ranked, batch, batch, max_iou)
        survives = np.ones(len(batch), bool)
        for place, index in enumerate(batch.tolist()):
            if survives[place]:
                kept.append(index)
                survives &= ~duplicates[place]
    count = min(max(USUAL_LIMIT, sum(index < high_count for index in kept)), HARD_LIMIT)
    return take(ranked, np.array(kept[:count], int))


def _duplicates(
    detections: Detections, indices: np.ndarray, others: np.ndarray, max_iou: float
) -> np.ndarray:
    """For (N,) and (M,) indices, the (N, M) pairs of one class whose IoU is above `max_iou`."""
    if max_iou >= 1:
        return np.zeros((len(indices), len(others)), bool)
    is_close = pairwise_iou(detections.boxes[indices], detections.boxes[others]) > max_iou
    return is_close & (detections.classes[indices, None] == detections.classes[others])
