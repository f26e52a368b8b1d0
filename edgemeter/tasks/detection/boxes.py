"""Boxes: their overlap, and non-maximum suppression (NMS)."""

from bisect import bisect_left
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
    boxes, scores, classes = detections
    return Detections(boxes[chosen], scores[chosen], classes[chosen])


def corners(centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(N, 4) boxes from (N, 2) centres and sizes, each as x and y."""
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], 1)


def pairwise_iou(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The intersection over union (IoU) of each of (N, 4) boxes with each of (M, 4), as (N, M)."""
    ours, theirs = boxes.T[:, :, None], np.ascontiguousarray(others.T)[:, None]
    sides = np.minimum(ours[2:], theirs[2:]) - np.maximum(ours[:2], theirs[:2])
    np.maximum(sides, 0, out=sides)
    shared = sides[0] * sides[1]
    areas, other_areas = ((x[2] - x[0]) * (x[3] - x[1]) for x in (ours, theirs))
    return shared / np.maximum(areas + other_areas - shared, 1e-9)


def suppress(candidates: Detections, max_iou: float) -> Detections:
    """NMS: drop each candidate that a kept box of its class overlaps by an IoU above `max_iou`.

    They are gone through from the highest score down until a limit is reached, so none is lost to
    the duplicates of another.
    """
    order = np.argsort(-candidates.scores, kind="mergesort")
    ranked = take(candidates, order[np.isfinite(candidates.boxes).all(1)[order]])
    high_count = int(np.count_nonzero(ranked.scores >= HIGH_SCORE))
    kept: List[int] = []
    for start in range(0, len(ranked.scores), _AT_ONCE):
        if len(kept) >= (HARD_LIMIT if start < high_count else USUAL_LIMIT):
            break
        batch = np.arange(start, min(start + _AT_ONCE, len(ranked.scores)))
        if max_iou >= 1:
            kept += batch.tolist()
            continue
        if kept:
            batch = batch[~_duplicates(ranked, np.array(kept), batch, max_iou).any(0)]
        duplicates = _duplicates(ranked, batch, batch, max_iou)
        is_dropped = np.zeros(len(batch), bool)
        for place, index in enumerate(batch.tolist()):
            if not is_dropped[place]:
                kept.append(index)
                is_dropped |= duplicates[place]
    count = min(max(USUAL_LIMIT, bisect_left(kept, high_count)), HARD_LIMIT)
    return take(ranked, np.array(kept[:count], int))


def _duplicates(
    detections: Detections, indices: np.ndarray, others: np.ndarray, max_iou: float
) -> np.ndarray:
    """For (N,) and (M,) indices, the (N, M) pairs of one class whose IoU is above `max_iou`."""
    ours, theirs = (detections.boxes[x].astype(np.float32, order="F") for x in (indices, others))
    is_close = pairwise_iou(ours, theirs) > max_iou
    return is_close & (detections.classes[indices, None] == detections.classes[others])
