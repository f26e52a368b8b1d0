"""Scoring depth: each metric is computed for each frame, then averaged over the frames."""

import numpy as np

from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.inference.preprocessing import resize
from edgemeter.schemas.task import TaskSpec

CM_PER_UNIT = {"m": 100.0, "cm": 1.0, "mm": 0.1}
DELTA_BASE = 1.25


class DepthScorer:
    def __init__(self, task: TaskSpec) -> None:
        if task.output_unit is None:
            raise UsageError(
                "Cannot score depth: the unit of the model's output is unknown. "
                "Export it with --output-unit m, cm or mm."
            )
        self._cm_per_unit = CM_PER_UNIT[task.output_unit]
        self._frames: list[dict[str, float]] = []

    def add(self, prediction: np.ndarray, truth: np.ndarray) -> None:
        if prediction.ndim < 2 or any(length != 1 for length in prediction.shape[:-2]):
            raise EdgemeterError(
                f"Cannot score depth: the model's first output has shape {prediction.shape}, not "
                "(1, 1, H, W) or (1, H, W). Make the depth map its first output."
            )
        height, width = prediction.shape[-2:]
        predicted_cm = prediction.reshape(height, width).astype(np.float64) * self._cm_per_unit
        truth_cm = resize_depth(truth, height, width)
        known = truth_cm > 0
        if known.any():
            self._frames.append(_frame_metrics(predicted_cm[known], truth_cm[known]))

    def metrics(self) -> dict[str, float]:
        if not self._frames:
            raise EdgemeterError(
                "Cannot score depth: no frame has ground truth above 0. Check the depth maps."
            )
        return {
            name: float(np.mean([frame[name] for frame in self._frames]))
            for name in self._frames[0]
        }


def resize_depth(depth: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize a depth map, averaging its known pixels only.

    A pixel with none of them in reach stays a hole (0).
    """
    known = depth > 0
    total = resize(np.where(known, depth, 0), height, width)
    weight = resize(known, height, width)
    return np.divide(total, weight, out=np.zeros_like(total), where=weight > 0)


def _frame_metrics(predicted_cm: np.ndarray, truth_cm: np.ndarray) -> dict[str, float]:
    error_cm = np.abs(predicted_cm - truth_cm)
    metrics = {
        "rmse_cm": np.sqrt(np.mean(error_cm**2)),
        "mae_cm": np.mean(error_cm),
        "abs_rel": np.mean(error_cm / truth_cm),
    }
    # Two bounds, since the usual max(p/t, t/p) < limit lets a negative prediction pass.
    ratio = predicted_cm / truth_cm
    for power in (1, 2, 3):
        limit = DELTA_BASE**power
        metrics[f"delta{power}"] = np.mean((ratio > 1 / limit) & (ratio < limit))
    return metrics
