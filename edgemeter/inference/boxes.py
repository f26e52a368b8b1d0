"""Boxes: their overlap, non-maximum suppression (NMS), and their place in a photo."""

from typing import Any, List, NamedTuple

import numpy as np

from .preprocessing import Size, placement

MAX_DETECTIONS = 300  # in a photo; COCO scores up to 100 of each class
MAX_CANDIDATES = 3000  # the best, before NMS


class Detections(NamedTuple):
    """The objects found in one picture, the surest first."""

    boxes: np.ndarray  # (N, 4) left, top, right and bottom, in pixels
    scores: np.ndarray  # (N,)
    classes: np.ndarray  # (N,) integers


def corners(centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(N, 4) boxes from (N, 2) centres and sizes, each as x and y."""
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], 1)


def overlaps(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The intersection over union (IoU) of each of (N, 4) boxes with each of (M, 4), as (N, M)."""
    low = np.maximum(some[:, None, :2], others[:, :2])
    shared = (np.minimum(some[:, None, 2:], others[:, 2:]) - low).clip(min=0).prod(2)
    first, second = ((each[:, 2:] - each[:, :2]).prod(1) for each in (some, others))
    return shared / np.maximum(first[:, None] + second - shared, 1e-9)


def best(boxes: np.ndarray, scores: np.ndarray, min_score: float, max_iou: float) -> Detections:
    """The detections among (N, 4) boxes with (N, classes) scores, after NMS for each class."""
    rows, classes = np.nonzero((scores > min_score) & np.isfinite(boxes).all(1)[:, None])
    order = np.argsort(-scores[rows, classes], kind="mergesort")[:MAX_CANDIDATES]
    found = Detections(boxes[rows[order]], scores[rows, classes][order], classes[order])
    kept: List[int] = []
    waiting = np.arange(len(order))
    while len(waiting) and len(kept) < MAX_DETECTIONS:
        first, waiting = waiting[0], waiting[1:]
        kept.append(first)
        is_close = overlaps(found.boxes[first][None], found.boxes[waiting])[0] > max_iou
        waiting = waiting[~is_close | (found.classes[waiting] != found.classes[first])]
    return Detections(*(each[np.array(kept, int)] for each in found))


def in_photo(found: Detections, photo: Size, spec: Any) -> Detections:
    """Detections in the input's pixels, moved to those of the photo that it showed."""
    left, top, width, height = placement(photo, spec.input_size, spec)
    shares = (found.boxes - [left, top, left, top]) / [width, height, width, height]
    return found._replace(boxes=shares.clip(0, 1) * np.tile(photo[::-1], 2))
