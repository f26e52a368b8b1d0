"""From maps of scores to a class for each pixel."""

from functools import reduce
from typing import Any, Tuple

import numpy as np

from ..resizing import Size, Window, resize_part
from ..scores import Outputs


def best_classes(logits: np.ndarray, height: int, width: int) -> np.ndarray:
    """Each pixel's highest-scoring class, with the logits resized to (height, width).

    One class at a time, as ADE20K's 150 maps at a photo's size would take gigabytes, and only
    where it can win.
    """
    best = np.full((height, width), -np.inf, np.float32)
    chosen = np.zeros((height, width), np.int32)
    # A pixel lies between four logits, so the winner there has at least this.
    floor = reduce(np.maximum, (_of_four(np.minimum, plane) for plane in logits))
    for index, plane in enumerate(logits):
        can_win = _of_four(np.maximum, plane) >= floor
        if not can_win.any():
            continue
        top, bottom = _pixels_between(can_win.any(1), len(plane), height)
        left, right = _pixels_between(can_win.any(0), plane.shape[1], width)
        part = Window(left, top, right - left, bottom - top)
        resized = resize_part(plane, (height, width), part, "linear")
        best_here = best[top:bottom, left:right]
        np.copyto(chosen[top:bottom, left:right], index, where=resized > best_here)
        np.maximum(best_here, resized, out=best_here)
    return chosen


def _of_four(pick: np.ufunc, plane: np.ndarray) -> np.ndarray:
    """The least or the most of each square of four neighbours."""
    plane = pick(plane[:-1], plane[1:]) if len(plane) > 1 else plane
    return pick(plane[:, :-1], plane[:, 1:]) if plane.shape[1] > 1 else plane


def _pixels_between(squares: Any, stored: int, resized: int) -> Tuple[int, int]:
    """A range of pixels along one axis that holds all those in the marked squares."""
    first, last = np.flatnonzero(squares)[[0, -1]].tolist()
    return first * resized // stored, min(resized, -(-(last + 2) * resized // stored))


def class_scores(scores: np.ndarray, activation: str) -> np.ndarray:
    """(B, classes, h, w) scores. A lone map scores the second of two classes."""
    if scores.shape[1] > 1:
        return scores
    return np.concatenate([np.full_like(scores, 0.5 if activation == "none" else 0), scores], 1)


def decode(outputs: Outputs, photo: Size, spec: Any) -> np.ndarray:
    """The (H, W) classes, at the photo's size."""
    return best_classes(class_scores(outputs[0], spec.output.activation)[0], *photo)
