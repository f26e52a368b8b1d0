"""Scoring detection by COCO's mean average precision (mAP)."""

from typing import Any

import numpy as np

from edgemeter.errors import EdgemeterError
from edgemeter.inference.boxes import Detections, in_photo, overlaps
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.dataset import Objects
from edgemeter.tasks.detection.categories import NO_CATEGORY, category_ids

CONFIDENT = 0.3
_SAME_PLACE = np.array([0.5, 0.6, 0.7, 0.8])  # IoU


def boxes_changed(actual: Detections, expected: Detections) -> float:
    """The share of either side's confident boxes that the other lacks, over several IoUs.

    A counterpart has the same class, and at least half the score.
    """
    least = min(CONFIDENT, expected.scores.max() / 2) if len(expected.scores) else CONFIDENT
    nearest = []
    for own, other in ((actual, expected), (expected, actual)):
        is_alike = (own.classes[:, None] == other.classes) & (
            own.scores[:, None] <= 2 * other.scores
        )
        closest = (overlaps(own.boxes, other.boxes) * is_alike).max(1, initial=0)
        nearest += closest[own.scores >= least].tolist()
    return float(np.mean(np.array(nearest)[:, None] < _SAME_PLACE)) if nearest else 0.0


class DetectionScorer:
    """Collects each photo's boxes, and has faster-coco-eval score them."""

    def __init__(self, task: TaskSpec) -> None:
        self._task, self._ids = task, np.zeros(0, int)
        self._photos: list[tuple[Detections, Objects]] = []

    def add(self, prediction: Detections, truth: Objects) -> None:
        if not len(self._ids):
            self._ids = np.array(category_ids(self._task, truth.among))
        found = in_photo(prediction, truth.size, self._task)
        self._photos.append((found._replace(classes=self._ids[found.classes]), truth))

    def metrics(self) -> dict[str, float]:
        from faster_coco_eval import COCO, COCOeval_faster

        truths, found = [], []
        for photo, (own, truth) in enumerate(self._photos, 1):
            truths += _entries(
                photo, truth.boxes, truth.categories, iscrowd=truth.crowd.astype(int)
            )
            found += _entries(photo, own.boxes, own.classes, score=own.scores)
        ids = sorted({*self._ids.tolist()} - {NO_CATEGORY})
        if not any(each["category_id"] in ids and not each["iscrowd"] for each in truths):
            raise EdgemeterError(
                "Cannot score detection: no photo has an object of the model's classes."
            )
        common = {
            "images": [{"id": each + 1} for each in range(len(self._photos))],
            "categories": [{"id": each, "name": str(each)} for each in ids],
        }
        sides = [
            COCO(common | {"annotations": [x | {"id": n} for n, x in enumerate(each, 1)]})
            for each in (truths, [x for x in found if x["category_id"] != NO_CATEGORY])
        ]
        evaluation = COCOeval_faster(*sides, "bbox", print_function=lambda *_: None)
        evaluation.evaluate()
        evaluation.accumulate()
        precision = evaluation.eval["precision"][..., 0, -1]  # (IoU, recall, class), of all sizes
        precision = precision[..., precision[0, 0] >= 0]
        return {"map": float(precision.mean()), "map50": float(precision[0].mean())}


def _entries(photo: int, boxes: np.ndarray, ids: np.ndarray, **more: np.ndarray) -> list[Any]:
    """Boxes as COCO's annotations."""
    ((key, values),), sizes = more.items(), boxes[:, 2:] - boxes[:, :2]
    rows = zip(
        np.hstack([boxes[:, :2], sizes]).tolist(), ids.tolist(), values.tolist(), strict=True
    )
    return [
        {"image_id": photo, "bbox": box, "area": box[2] * box[3], "category_id": kind, key: value}
        for box, kind, value in rows
    ]
