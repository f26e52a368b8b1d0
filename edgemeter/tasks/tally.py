"""Scores a data set as a whole and in parts, from which reports take a score's interval."""

from contextlib import suppress
from typing import Any

from edgemeter.errors import EdgemeterError
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.registry import scorer_for, task_named

PARTS = 20


class Tally:
    """Frame i counts towards the whole and towards part i mod 20, so all parts are alike."""

    def __init__(self, spec: TaskSpec, frames: int) -> None:
        self._task, self._whole = task_named(spec.name), scorer_for(spec)
        self._parts = [scorer_for(spec) for _ in range(min(PARTS, frames))]
        self._count, self._truth = 0, None

    def add(self, prediction: Any, truth: Any) -> None:
        for scorer in (self._whole, self._parts[self._count % len(self._parts)]):
            scorer.add(prediction, truth)
        self._count, self._truth = self._count + 1, truth

    def scores(self) -> dict[str, Any]:
        """The fields of an Accuracy that hold scores."""
        metrics, parts = self._whole.metrics(), [dict[str, float]() for _ in self._parts]
        for found, scorer in zip(parts, self._parts, strict=True):
            with suppress(EdgemeterError):  # a few frames may have no labels
                found |= scorer.metrics()
        return {
            "metrics": metrics,
            "by_part": {name: [each.get(name) for each in parts] for name in metrics},
            "at_chance": self._task.is_chance(metrics, self._truth, self._count),
        }
