"""Scoring detection by COCO's mean average precision (mAP)."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from edgemeter.errors import EdgemeterError
from edgemeter.schemas.task import DetectionOutput, TaskSpec
from edgemeter.tasks.dataset import Frame, Objects
from edgemeter.tasks.detection.boxes import Detections, pairwise_iou
from edgemeter.tasks.detection.categories import categories_of, category_ids
from edgemeter.tasks.detection.decode import HeadError, decode
from edgemeter.tasks.resizing import Size
from edgemeter.tasks.scores import Outputs
from edgemeter.tasks.thresholds import CONFIDENT

_AGREEMENT_IOUS = np.array([0.5, 0.6, 0.7, 0.8])  # for `boxes_changed`; mAP has COCO's
_PHOTO, _CATEGORY, _CROWD = 0, 1, -1  # columns of `_table`


def detections(outputs: Outputs, photo_size: Size, spec: TaskSpec) -> Detections:
    """The decoded outputs. A failure of the user's own head becomes an EdgemeterError."""
    try:
        return decode(outputs, photo_size, spec)
    except HeadError as error:
        raise EdgemeterError(str(error)) from error


class DetectionScorer:
    """Collects each photo's detected and true boxes, and has faster-coco-eval compute mAP."""

    def __init__(self, task: TaskSpec) -> None:
        self._task = task
        self._ids: list[int] = []  # the data's category for each of the model's classes
        self._detected: list[np.ndarray] = []  # a `_table` for each photo
        self._true: list[np.ndarray] = []

    def add(self, outputs: Outputs, frame: Frame) -> None:
        assert isinstance(frame.truth, Objects)
        self.add_objects(detections(outputs, frame.truth.size, self._task), frame.truth)

    def add_objects(self, detected: Detections, truth: Objects) -> None:
        """Keep one photo's detected and true boxes, both in its pixels, for `metrics`."""
        self._ids = self._ids or category_ids(
            self._task.output_as(DetectionOutput), truth.vocabulary
        )
        categories = categories_of(detected.classes, self._ids)
        photo = len(self._true) + 1
        self._detected.append(_table(photo, categories, detected.boxes, detected.scores))
        self._true.append(_table(photo, truth.categories, truth.boxes, truth.crowd))

    def metrics(self) -> dict[str, float]:
        """mAP and mAP50, over the model's categories that have a true box which is no crowd."""
        true, detected = np.concatenate(self._true), np.concatenate(self._detected)
        categories = np.intersect1d(true[true[:, _CROWD] == 0, _CATEGORY], self._ids)
        if not len(categories):
            raise EdgemeterError("Cannot score detection: no photo has one of the model's classes.")
        # A category at a time, as COCO's form of all boxes at once would take a gigabyte.
        precision = np.stack([_precision(true, detected, category) for category in categories])
        return {"map": float(precision.mean()), "map50": float(precision[:, 0].mean())}

    def is_chance(self, metrics: Mapping[str, float]) -> bool:
        return metrics["map50"] < 0.01


def _table(photo: int, categories: np.ndarray, boxes: np.ndarray, last: np.ndarray) -> np.ndarray:
    """A row for each box: its photo, category and corners, then its score or its crowd flag."""
    return np.column_stack([np.full(len(categories), photo), categories, boxes, last])


def _precision(true: np.ndarray, detected: np.ndarray, category: float) -> np.ndarray:
    """One category's precision, as (10 IoUs from 0.5 to 0.95, 101 recalls from 0 to 1)."""
    from faster_coco_eval import COCO, COCOeval_faster

    true, detected = (table[table[:, _CATEGORY] == category] for table in (true, detected))
    photos = [{"id": int(photo)} for photo in np.union1d(true[:, _PHOTO], detected[:, _PHOTO])]
    common = {"images": photos, "categories": [{"id": 1, "name": ""}]}
    labels = COCO(common | {"annotations": list(_annotations(true, "iscrowd"))})
    results = COCO(common | {"annotations": list(_annotations(detected, "score"))})
    evaluation = COCOeval_faster(labels, results, "bbox", print_function=lambda *_: None)
    evaluation.params.areaRng = evaluation.params.areaRng[:1]  # objects of all sizes together
    evaluation.params.maxDets = [100]  # the highest scores in each photo
    evaluation.evaluate()
    evaluation.accumulate()
    return evaluation.eval["precision"][:, :, 0, 0, 0]


def _annotations(table: np.ndarray, key: str) -> Iterator[dict[str, Any]]:
    """A `_table`'s rows as COCO's annotations, with the last column under `key`."""
    for number, (photo, _, left, top, right, bottom, last) in enumerate(table.tolist(), 1):
        box = [left, top, right - left, bottom - top]
        entry = {"id": number, "image_id": int(photo), "category_id": 1, "bbox": box}
        yield entry | {"area": abs(box[2] * box[3]), key: last if key == "score" else int(last)}


def boxes_changed(actual: Detections, expected: Detections) -> float:
    """The share of two models' confident boxes that the other lacks, as a mean over several IoUs.

    A counterpart has the same class, and at least half the score. This steers quantizing, not mAP.
    """
    min_score = min(CONFIDENT, expected.scores.max() / 2) if len(expected.scores) else CONFIDENT
    best_ious = []
    for side, other in ((actual, expected), (expected, actual)):
        is_alike = side.classes[:, None] == other.classes
        is_alike &= side.scores[:, None] <= 2 * other.scores
        ious = pairwise_iou(side.boxes, other.boxes) * is_alike
        best_ious += ious.max(1, initial=0)[side.scores >= min_score].tolist()
    return float(np.mean(np.array(best_ious)[:, None] < _AGREEMENT_IOUS)) if best_ious else 0.0
