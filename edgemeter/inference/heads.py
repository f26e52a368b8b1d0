"""Decodes each kind of detector's outputs.

A decoder takes the outputs and the spec. It returns (N, 4) boxes, as left, top, right and bottom
in the input's pixels, and their (N, classes) scores.
"""

from typing import Any, Callable, Sequence, Tuple

import numpy as np

from .boxes import Detections, best, corners
from .preprocessing import Size

Outputs = Sequence[np.ndarray]
Decoded = Tuple[np.ndarray, np.ndarray]
MAX_LOG_GROWTH = np.log(1000 / 16)  # of an anchor's size


def softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def yolo_cells(size: Size, count: int) -> np.ndarray:
    """The column, row and stride of each of `count` cells, at strides 8, 16 and so on.

    It is empty if an input of `size` has no such number of cells.
    """
    cells = np.zeros((0, 3), np.float32)
    for stride in (8, 16, 32, 64):
        rows, columns = np.mgrid[: -(-size[0] // stride), : -(-size[1] // stride)].reshape(2, -1)
        cells = np.concatenate([cells, np.stack([columns, rows, rows * 0 + stride], 1)])
        if len(cells) == count:
            return cells
    return cells[:0]


def yolov8(outputs: Outputs, spec: Any) -> Decoded:
    rows = outputs[0][0].T
    return corners(rows[:, :2], rows[:, 2:4]), rows[:, 4:]


def yolov5(outputs: Outputs, spec: Any) -> Decoded:
    rows = outputs[0][0]
    return corners(rows[:, :2], rows[:, 2:4]), rows[:, 5:] * rows[:, 4:5]


def has_pixel_centres(rows: np.ndarray, size: Size) -> bool:
    """Whether a YOLO's rows begin with pixels, which span the input, or with offsets in a cell."""
    return bool(np.median(rows[:, 0]) > size[1] / 4)


def yolox(outputs: Outputs, spec: Any) -> Decoded:
    rows = outputs[0][0]
    if has_pixel_centres(rows, spec.input_size):  # exported with its decoding inside
        return yolov5(outputs, spec)
    cells = yolo_cells(spec.input_size, len(rows))
    sizes = np.exp(rows[:, 2:4].clip(max=MAX_LOG_GROWTH * 2)) * cells[:, 2:]
    return corners((rows[:, :2] + cells[:, :2]) * cells[:, 2:], sizes), rows[:, 5:] * rows[:, 4:5]


def detr(outputs: Outputs, spec: Any) -> Decoded:
    """Each query has one class. The last logit is for no object."""
    scores, boxes = (
        softmax(outputs[0][0])[:, :-1],
        outputs[1][0] * np.tile(spec.input_size[::-1], 2),
    )
    is_best = np.arange(scores.shape[1]) == scores.argmax(1)[:, None]
    return corners(boxes[:, :2], boxes[:, 2:]), scores * is_best


def anchor_boxes(levels: Sequence[Any]) -> np.ndarray:
    """All (N, 4) anchors: each level repeats its first cell's, row by row."""
    anchors = []
    for level in levels:
        rows, columns = np.mgrid[: level.rows, : level.columns].reshape(2, -1)
        shifts = np.tile(np.stack([columns, rows], 1) * level.step, 2)
        anchors.append((shifts[:, None] + np.array(level.first_cell)).reshape(-1, 4))
    return np.concatenate(anchors).astype(np.float32)


def _moved_anchors(offsets: np.ndarray, spec: Any) -> np.ndarray:
    anchors = anchor_boxes(spec.anchors)
    sizes = anchors[:, 2:] - anchors[:, :2]
    centres = anchors[:, :2] + (0.5 + offsets[:, :2]) * sizes
    return corners(centres, sizes * np.exp(offsets[:, 2:].clip(max=MAX_LOG_GROWTH)))


def ssd(outputs: Outputs, spec: Any) -> Decoded:
    scores = softmax(outputs[0][0])
    scores[:, 0] = 0  # the background
    return _moved_anchors(outputs[1][0] * [0.1, 0.1, 0.2, 0.2], spec), scores


def retinanet(outputs: Outputs, spec: Any) -> Decoded:
    return _moved_anchors(outputs[1][0], spec), 0.5 + 0.5 * np.tanh(outputs[0][0] / 2)


def detect(decode: Callable[[Outputs, Any], Decoded], outputs: Outputs, spec: Any) -> Detections:
    """The detections in a model's outputs, in the input's pixels."""
    boxes, scores = decode(outputs, spec)
    return best(np.asarray(boxes), np.asarray(scores), spec.min_score, spec.max_iou)
