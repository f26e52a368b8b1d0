"""From a Panoptic FPN's outputs to a segment for each pixel."""

from typing import Any, NamedTuple, Tuple

import numpy as np

from ..resizing import Size, resize
from ..scores import Outputs
from ..segmentation.decode import best_classes

# A panoptic label is class * INSTANCES + instance. Stuff has instance 0, and things count from 1.
INSTANCES = 1024
VOID = -1
MIN_MASK_SCORE = 0.6
MIN_STUFF_PIXELS, MIN_STUFF_SHARE = 4096, 1 / 48  # the share serves photos smaller than COCO's


class PanopticOutputs(NamedTuple):
    """What a Panoptic FPN gives for one photo, with its detections in falling order of score."""

    boxes: np.ndarray  # (1, N, 4) left, top, right and bottom, as shares of the photo
    scores: np.ndarray  # (1, N)
    classes: np.ndarray  # (1, N), among the things
    masks: np.ndarray  # (1, N, 28, 28) logits, inside each box
    stuff: np.ndarray  # (1, stuff classes + 1, h, w) logits; the last is for all things


def decode(outputs: Outputs, photo: Size, spec: Any, conf: float = MIN_MASK_SCORE) -> np.ndarray:
    """The (H, W) panoptic labels, at the photo's size, with the things that score above `conf`."""
    things = spec.output.thing_count or 1000  # a model of the user's own does not say how many
    return panoptic_labels(PanopticOutputs(*outputs), things, photo, conf)


def panoptic_labels(
    outputs: PanopticOutputs, things: int, size: Size, conf: float = MIN_MASK_SCORE
) -> np.ndarray:
    """The (H, W) panoptic labels. Stuff classes are numbered after the `things` classes."""
    labels = np.full(size, VOID, np.int32)
    detections = zip(outputs.boxes[0], outputs.scores[0], outputs.classes[0], outputs.masks[0])
    for number, (box, score, class_index, logits) in enumerate(detections, 1):
        if score > conf and np.isfinite(box).all():
            window, mask = _pasted(logits, box, size)
            free = mask & (labels[window] == VOID)
            if 2 * free.sum() >= mask.sum():
                labels[window][free] = round(float(class_index)) * INSTANCES + number
    stuff = best_classes(outputs.stuff[0], *size)
    for class_index in range(outputs.stuff.shape[1] - 1):
        area = (stuff == class_index) & (labels == VOID)
        if area.sum() >= min(MIN_STUFF_PIXELS, MIN_STUFF_SHARE * labels.size):
            labels[area] = (things + class_index) * INSTANCES
    return labels


def _pasted(
    logits: np.ndarray, box: np.ndarray, size: Size
) -> Tuple[Tuple[slice, ...], np.ndarray]:
    """The box's pixels, and which of them the mask covers."""
    left, top, right, bottom = (box.clip(0, 1) * np.tile(size[::-1], 2)).round().astype(int)
    if right <= left or bottom <= top:
        return (slice(0), slice(0)), np.zeros((0, 0), bool)
    return (slice(top, bottom), slice(left, right)), resize(logits, bottom - top, right - left) > 0
