"""Scoring by panoptic quality (PQ), as Kirillov et al. define it."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from edgemeter.errors import EdgemeterError
from edgemeter.inference.maps import INSTANCES, VOID, PanopticOutputs, panoptic_labels
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.base import Decode
from edgemeter.tasks.dataset import Segments
from edgemeter.tasks.panoptic.data import CROWD

_COMPARED_AT = (192, 256)


def decoder(spec: TaskSpec) -> Decode:
    def decode(outputs: Sequence[np.ndarray]) -> PanopticOutputs:
        if [each.ndim for each in outputs] != [3, 2, 2, 4, 4]:
            raise EdgemeterError(
                f"The model gives {', '.join(str(each.shape) for each in outputs)}, but panoptic "
                "needs boxes, scores, classes, masks and stuff, as lvt-panoptic gives them."
            )
        return PanopticOutputs(*outputs)

    return decode


def pixels_changed(actual: PanopticOutputs, expected: PanopticOutputs) -> float:
    """The share of pixels that two predictions give to different classes."""
    things = int(max(actual.classes.max(), expected.classes.max())) + 2
    first, second = (
        panoptic_labels(x, things, _COMPARED_AT) // INSTANCES for x in (actual, expected)
    )
    return float(np.mean(first != second))


class PanopticScorer:
    """Counts each class's matches over all photos, at each label map's own size."""

    def __init__(self, task: TaskSpec) -> None:
        self._task, self._things = task, 0
        self._iou: dict[int, float] = defaultdict(float)  # summed over a class's matches
        self._count: dict[int, float] = defaultdict(float)  # its matches, and half of the rest

    def add(self, prediction: PanopticOutputs, truth: Segments) -> None:
        own = self._task.class_count or len(truth.things), prediction.stuff.shape[1] - 1
        if own != (len(truth.things), len(truth.stuff)):
            raise EdgemeterError(
                f"The model has {own[0]} classes of things and {own[1]} of stuff, but the data has "
                f"{len(truth.things)} and {len(truth.stuff)}. Give data of the model's classes."
            )
        height, width = truth.labels.shape
        self.add_labels(panoptic_labels(prediction, own[0], (height, width)), truth)

    def add_labels(self, labels: np.ndarray, truth: Segments) -> None:
        """Score one photo's (H, W) predicted labels."""
        self._things, shared = len(truth.things), _shared_pixels(labels, truth.labels)
        found, true = Counter[int](), Counter[int]()
        for (own, other), pixels in shared.items():
            found[own] += pixels
            true[other] += pixels
        false, missed = found.keys() - {VOID}, {x for x in true if x % INSTANCES != CROWD} - {VOID}
        for (own, other), pixels in shared.items():
            if own in false and other in missed and own // INSTANCES == other // INSTANCES:
                iou = pixels / (found[own] + true[other] - pixels - shared[own, VOID])
                if iou > 0.5:
                    self._iou[own // INSTANCES] += iou
                    self._count[own // INSTANCES] += 1
                    false, missed = false - {own}, missed - {other}
        for own in false:
            crowd = own // INSTANCES * INSTANCES + CROWD
            if shared[own, VOID] + shared[own, crowd] <= found[own] / 2:
                self._count[own // INSTANCES] += 0.5
        for other in missed:
            self._count[other // INSTANCES] += 0.5

    def metrics(self) -> dict[str, float]:
        quality = {kind: self._iou[kind] / count for kind, count in self._count.items()}
        if not quality:
            raise EdgemeterError("Cannot score panoptic quality: no photo has a segment.")
        groups = {
            "pq": list(quality.values()),
            "pq_things": [x for kind, x in quality.items() if kind < self._things],
            "pq_stuff": [x for kind, x in quality.items() if kind >= self._things],
        }
        return {name: float(np.mean(each)) if each else 0.0 for name, each in groups.items()}


def _shared_pixels(some: np.ndarray, others: np.ndarray) -> Counter[tuple[int, int]]:
    """How many pixels each label of one map shares with each of the other."""
    pairs, counts = np.unique(
        (some - VOID).astype(np.int64) << 32 | (others - VOID), return_counts=True
    )
    return Counter(
        {
            ((pair >> 32) + VOID, (pair & 0xFFFFFFFF) + VOID): count
            for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True)
        }
    )
