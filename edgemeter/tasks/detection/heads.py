"""Reads each kind of detector's outputs as candidates, in the input's pixels and before NMS.

A head is not a layer here, but the function in `HEADS` that knows one layout of outputs. Few boxes
pass the threshold, so each head drops the others before it computes anything of them.
"""

from functools import lru_cache
from typing import TYPE_CHECKING, Any, Optional, Sequence, Tuple

import numpy as np

from ..resizing import Size
from ..scores import Outputs, sigmoid, softmax
from .boxes import Detections, corners, take

if TYPE_CHECKING:
    from edgemeter.schemas.task import DetectionOutput

MAX_LOG_GROWTH = np.log(1000 / 16)  # of an anchor's size


def every_class(boxes: np.ndarray, scores: np.ndarray, min_score: float) -> Detections:
    """A candidate for each (N, classes) score above `min_score`, so one box may give several."""
    # The flat form of nonzero is several times as fast.
    rows, classes = np.divmod(np.flatnonzero(scores > min_score), scores.shape[1])
    return Detections(boxes[rows], scores[rows, classes], classes)


def best_class(boxes: np.ndarray, scores: np.ndarray, min_score: float) -> Detections:
    """At most one candidate for each box: its best class, if that scores above `min_score`."""
    classes = scores.argmax(1)
    best = scores[np.arange(len(scores)), classes]
    return take(Detections(boxes, best, classes), best > min_score)


@lru_cache(maxsize=8)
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


def has_pixel_centres(rows: np.ndarray, size: Size) -> bool:
    """Whether a YOLO's box centres are in the input's pixels, and not offsets in a cell."""
    return bool(2 * np.count_nonzero(rows[:, 0] > size[1] / 4) > len(rows))


def _input_size(record: "DetectionOutput") -> Size:
    assert record.input_size
    return record.input_size[0], record.input_size[1]


def _class_scores(rows: np.ndarray, first: int, count: Optional[int]) -> np.ndarray:
    return rows[:, first:][:, :count]  # after them may come a mask's weights, or keypoints


def yolov8(outputs: Outputs, record: "DetectionOutput") -> Detections:
    """The output is (1, 4 + classes, N): centre and size in pixels, then the class scores."""
    rows = outputs[0][0].T
    rows = rows[_class_scores(rows, 4, record.class_count).max(1) > record.min_score]
    scores = _class_scores(rows, 4, record.class_count)
    return best_class(corners(rows[:, :2], rows[:, 2:4]), scores, record.min_score)


def yolov5(outputs: Outputs, record: "DetectionOutput") -> Detections:
    """The output is (1, N, 5 + classes): centre and size in pixels, objectness, class scores."""
    rows = outputs[0][0]
    rows = rows[rows[:, 4] > record.min_score]  # a class's score can only lower it
    scores = _class_scores(rows, 5, record.class_count) * rows[:, 4:5]
    return best_class(corners(rows[:, :2], rows[:, 2:4]), scores, record.min_score)


def yolox(outputs: Outputs, record: "DetectionOutput") -> Detections:
    """The output is a YOLOv5's, but a box may be an offset in its cell and a log of its size."""
    all_rows, size = outputs[0][0], _input_size(record)
    kept = np.flatnonzero(all_rows[:, 4] > record.min_score)
    rows = all_rows[kept]
    centres, sizes = rows[:, :2], rows[:, 2:4]
    if not has_pixel_centres(all_rows, size):  # else it was exported with its decoding
        cells = yolo_cells(size, len(all_rows))[kept]
        centres = (centres + cells[:, :2]) * cells[:, 2:]
        sizes = np.exp(sizes.clip(max=MAX_LOG_GROWTH * 2)) * cells[:, 2:]
    return every_class(corners(centres, sizes), rows[:, 5:] * rows[:, 4:5], record.min_score)


def end_to_end(outputs: Outputs, record: "DetectionOutput") -> Detections:
    """The output is (1, N, 6), and needs no NMS: corners in pixels, a score and a class."""
    rows = outputs[0][0]
    rows = rows[rows[:, 4] > record.min_score]
    return Detections(rows[:, :4], rows[:, 4], rows[:, 5].round().astype(int).clip(min=0))


def _from_shares(boxes: np.ndarray, record: "DetectionOutput") -> np.ndarray:
    """Corners from centres and sizes that are shares of the input."""
    pixels = boxes * np.tile(_input_size(record)[::-1], 2)
    return corners(pixels[:, :2], pixels[:, 2:])


def rtdetr(outputs: Outputs, record: "DetectionOutput") -> Detections:
    """Ultralytics' RT-DETR: as `end_to_end`, but with centre and size as shares of the input."""
    objects = end_to_end(outputs, record)
    return objects._replace(boxes=_from_shares(objects.boxes, record))


def detr(outputs: Outputs, record: "DetectionOutput") -> Detections:
    """The outputs are logits for a softmax, whose last means no object, and boxes as shares."""
    scores = softmax(outputs[0][0])[:, :-1]
    return best_class(_from_shares(outputs[1][0], record), scores, record.min_score)


def sigmoid_detr(outputs: Outputs, record: "DetectionOutput") -> Detections:
    """As `detr`, but each class has a sigmoid of its own, and no logit means no object."""
    kept = _rows_past(outputs[0][0], record.min_score)
    boxes = _from_shares(outputs[1][0][kept], record)
    return every_class(boxes, sigmoid(outputs[0][0][kept]), record.min_score)


def _rows_past(logits: np.ndarray, min_score: float) -> np.ndarray:
    """The rows of (N, classes) logits in which a sigmoid may be above `min_score`."""
    return np.flatnonzero(sigmoid(logits.max(1)) > min_score)


def anchor_boxes(levels: Sequence[Any]) -> np.ndarray:
    """All (N, 4) anchors: each level repeats its first cell's, row by row."""
    return _anchors_of(
        tuple((x.rows, x.columns, tuple(x.step), tuple(map(tuple, x.first_cell))) for x in levels)
    )


@lru_cache(maxsize=4)
def _anchors_of(levels: Tuple[Any, ...]) -> np.ndarray:
    anchors = []
    for height, width, step, first_cell in levels:
        rows, columns = np.mgrid[:height, :width].reshape(2, -1)
        shifts = np.tile(np.stack([columns, rows], 1) * step, 2)
        anchors.append((shifts[:, None] + np.array(first_cell)).reshape(-1, 4))
    return np.concatenate(anchors).astype(np.float32)


def _boxes_from_offsets(offsets: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Corners from (N, 4) offsets: a shift in anchor sizes, then the log of the size's growth."""
    sizes = anchors[:, 2:] - anchors[:, :2]
    centres = anchors[:, :2] + (0.5 + offsets[:, :2]) * sizes
    return corners(centres, sizes * np.exp(offsets[:, 2:].clip(max=MAX_LOG_GROWTH)))


def ssd(outputs: Outputs, record: "DetectionOutput") -> Detections:
    """The outputs are logits for a softmax, and scaled offsets from the anchors."""
    logits = outputs[0][0]
    # Against the background alone, a class would score more than it does among all.
    kept = np.flatnonzero(sigmoid(logits[:, 1:].max(1) - logits[:, 0]) > record.min_score)
    scores = softmax(logits[kept])
    scores[:, 0] = 0  # the background
    offsets = outputs[1][0][kept] * [0.1, 0.1, 0.2, 0.2]
    boxes = _boxes_from_offsets(offsets, anchor_boxes(record.anchors)[kept])
    return every_class(boxes, scores, record.min_score)


def retinanet(outputs: Outputs, record: "DetectionOutput") -> Detections:
    """The outputs are logits for a sigmoid, and offsets from the anchors."""
    kept = _rows_past(outputs[0][0], record.min_score)
    boxes = _boxes_from_offsets(outputs[1][0][kept], anchor_boxes(record.anchors)[kept])
    return every_class(boxes, sigmoid(outputs[0][0][kept]), record.min_score)


HEADS = {
    head.__name__.replace("_", "-"): head
    for head in (yolov8, yolov5, yolox, end_to_end, rtdetr, detr, sigmoid_detr, ssd, retinanet)
}
