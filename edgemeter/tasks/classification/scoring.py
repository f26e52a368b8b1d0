"""Scoring classification by top-1 and top-5 accuracy."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from edgemeter.errors import EdgemeterError
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.dataset import Label


def count_classes(shape: Sequence[int]) -> int:
    """The number of classes in an output of this shape. Raises unless it is one vector."""
    if sum(length > 1 for length in shape) != 1:
        raise EdgemeterError(
            f"Cannot score classes: the model's first output has shape {tuple(shape)}, not "
            "(1, classes). Make the class scores its first output."
        )
    return math.prod(shape)


def probability_moved(actual: np.ndarray, expected: np.ndarray) -> float:
    """The share of the probability that two sets of class scores give to different classes."""
    rows = [np.atleast_2d(each.squeeze()).astype(np.float64) for each in (actual, expected)]
    if expected.min() < 0 or expected.max() > 1:  # logits
        rows = [np.exp(each - each.max(-1, keepdims=True)) for each in rows]
    p, q = (each / (each.sum(-1, keepdims=True) + 1e-30) for each in rows)
    return float((q - p).clip(min=0).sum(-1).mean())


def is_chance(metrics: Mapping[str, float], truth: Label, frames: int) -> bool:
    """Whether top-1 is within two standard errors, and 0.1, of guessing among the folders."""
    chance = 1 / max(2, len(truth.among))
    return metrics["top1"] <= chance + min(0.1, 2 * math.sqrt(chance * (1 - chance) / frames))


class ClassScorer:
    def __init__(self, task: TaskSpec) -> None:
        self._classes, self._labels = task.classes, task.labels or []
        self._outputs: dict[str, int] = {}  # by class folder
        self._ranks: list[float] = []  # of the true class; 0 is best

    def add(self, prediction: np.ndarray, truth: Label) -> None:
        count, scores = count_classes(prediction.shape), prediction.ravel()
        if not self._outputs:
            are_labels = {*map(_normalised, truth.among)} <= {*map(_normalised, self._labels)}
            classes = self._classes or (self._labels if are_labels else None)
            self._outputs = match_classes(truth.among, classes, count)
        output = self._outputs[truth.folder]
        # Of equal scores the first wins, as in argmax.
        ahead = (scores > scores[output]).sum() + (scores[:output] == scores[output]).sum()
        self._ranks.append(math.inf if np.isnan(scores).any() else ahead)

    def metrics(self) -> dict[str, float]:
        return {f"top{k}": float(np.mean(np.array(self._ranks) < k)) for k in (1, 5)}


def match_classes(
    folders: Sequence[str], classes: Sequence[str] | None, count: int
) -> dict[str, int]:
    """Each class folder's output index, for a model with `count` outputs named `classes`."""
    if classes is None:
        if len(folders) != count:
            raise EdgemeterError(
                f"The data has {len(folders)} class folders and the model has {count} "
                "outputs, so it is unknown which is which. Export it with --classes FILE: "
                "one folder name on each line, in the order of the outputs."
            )
        return {folder: output for output, folder in enumerate(folders)}
    exact, loose = defaultdict(list), defaultdict(list)
    for output, name in enumerate(classes):
        exact[name].append(output)
        loose[_normalised(name)].append(output)
    outputs = {}
    for folder in folders:
        found = exact[folder] or loose[_normalised(folder)]
        if len(found) != 1:
            raise EdgemeterError(
                f"The class folder {folder} is {f'{len(found)} times' if found else 'not'} in "
                f"the model's class list, which begins {', '.join(classes[:3])}. "
                "Remove the folder, or export with a --classes list that names it once."
            )
        outputs[folder] = found[0]
    return outputs


def _normalised(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())
