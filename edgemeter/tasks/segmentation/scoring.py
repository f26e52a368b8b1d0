"""Scoring segmentation by mean intersection over union (mIoU)."""

import numpy as np
from PIL import Image

from edgemeter.errors import EdgemeterError
from edgemeter.inference.maps import best_classes
from edgemeter.schemas.task import TaskSpec

NO_CLASS = -1  # stored as 0; class i is stored as i + 1


def resize_labels(labels: np.ndarray, height: int, width: int) -> np.ndarray:
    image = Image.fromarray(np.ascontiguousarray(labels, np.int32))
    return np.asarray(image.resize((width, height), Image.Resampling.NEAREST))


def check_logits(shape: tuple[int, ...]) -> None:
    if len(shape) != 4 or shape[0] != 1 or shape[1] < 2:
        raise EdgemeterError(
            f"The model's first output has shape {shape}, but segmentation needs "
            "(1, classes, H, W). Make the logits its first output."
        )


def check_labels(labels: np.ndarray, classes: int) -> None:
    if labels.max() >= classes:
        raise EdgemeterError(
            f"A label map holds the value {labels.max() + 1}, but the model has {classes} classes. "
            f"Store them as 1 to {classes}, and unlabelled pixels as 0."
        )


def pixels_changed(actual: np.ndarray, expected: np.ndarray) -> float:
    """The share of pixels that two maps of logits give to different classes."""
    check_logits((1, *expected.shape[1:]))
    return float(np.mean(actual.argmax(1) != expected.argmax(1)))


class SegmentationScorer:
    """Computes mIoU, counting pixels over the whole data set at each label map's own size."""

    def __init__(self, task: TaskSpec) -> None:
        self._counts = np.zeros((3, 0), np.int64)  # for each class: right, predicted and true

    def add(self, prediction: np.ndarray, truth: np.ndarray) -> None:
        check_logits(prediction.shape)
        classes, known = prediction.shape[1], truth != NO_CLASS
        check_labels(truth, classes)
        chosen, truth = best_classes(prediction[0], *truth.shape)[known], truth[known]
        counts = [
            np.bincount(x, minlength=classes) for x in (truth[chosen == truth], chosen, truth)
        ]
        self._counts = np.stack(counts) + (self._counts if self._counts.size else 0)

    def metrics(self) -> dict[str, float]:
        right, predicted, true = self._counts
        union = predicted + true - right
        if not union.any():
            raise EdgemeterError("Cannot score segmentation: no pixel has a label above 0.")
        return {"miou": float(np.mean(right[union > 0] / union[union > 0]))}
