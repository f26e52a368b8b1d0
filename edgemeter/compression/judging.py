"""Compares a model with its original on the validation frames, as a whole and in parts."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from edgemeter.errors import EdgemeterError
from edgemeter.schemas.shrinking import Verdict
from edgemeter.tasks.base import Answering
from edgemeter.tasks.dataset import Frame, Objects, Reader, spaced_frames
from edgemeter.tasks.distilling import distilling_for
from edgemeter.tasks.registry import scorer_for, task_named
from edgemeter.tasks.resizing import size_of
from edgemeter.tasks.scores import Outputs

PARTS = 20  # of neighbouring frames, which may show one scene
_TRIMMED = 0.07  # of a photo's side, by a crop
_MIRROR_TOLERANCE = 0.1  # of the score; a model that tells left from right loses more


class View(NamedTuple):
    """One way to show a frame. A model's luck differs between views, so several tell more."""

    is_mirrored: bool = False
    corner: tuple[int, int] | None = None  # that a crop leaves out: 0 or 1, down and across

    def of(self, frame: Frame) -> Frame:
        photo, truth = frame.photo, frame.truth
        if self.corner:
            rows, columns = (math.ceil(side * _TRIMMED) for side in size_of(photo))
            top, left = rows * (1 - self.corner[0]), columns * (1 - self.corner[1])
            height, width = max(1, photo.shape[0] - rows), max(1, photo.shape[1] - columns)
            photo = photo[top:, left:][:height, :width]
        if self.is_mirrored and isinstance(truth, np.ndarray):
            truth = np.ascontiguousarray(np.fliplr(truth))
        if self.is_mirrored and isinstance(truth, Objects):
            boxes = truth.boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [truth.size[1], 0] * 2
            truth = replace(truth, boxes=boxes)
        return Frame(np.ascontiguousarray(np.fliplr(photo) if self.is_mirrored else photo), truth)


_CROPS = [View(down != across, (down, across)) for down in (0, 1) for across in (0, 1)]


class Judge:
    """Scores the original once. Calling it with a smaller model gives that one's verdict."""

    def __init__(
        self, original: Answering, frames: Sequence[Reader], has_labels: bool, max_inputs: int
    ) -> None:
        self.has_labels = has_labels
        self.metric = task_named(original.spec.name).metrics[0]
        self._task = distilling_for(original.spec)
        self._shape = original.predict([original.example])[0].shape
        views = [View(), View(is_mirrored=True), *_CROPS[: 4 * self._task.label_survives_crops]]
        if not has_labels:
            views = _unmirrored(views)
        least_views = 3 if self._task.label_survives_crops else 1
        self.frames = spaced_frames(frames, max_inputs // least_views)
        self.views = views[: max(least_views, max_inputs // len(self.frames))]
        if not has_labels:
            self._answers = [answers for _, answers in self._answers_of(original)]
            self.original = Verdict()
            return
        self._scores = self._scores_of(original, is_original=True)
        plain, *others = self._scores[0]
        if others and self.metric.merit(plain - others[0]) > _MIRROR_TOLERANCE * abs(plain):
            self.views = _unmirrored(self.views)
            self._scores = self._scores_of(original)
        self.original = Verdict(score=plain)

    def __call__(self, model: Answering) -> Verdict:
        if not self.has_labels:
            return self._disagreement(model)
        (views, parts), (their_views, their_parts) = self._scores_of(model), self._scores
        sign = self.metric.merit(1)
        whole = abs(their_views.mean()) + 1e-12
        return Verdict(
            score=views[0],
            plain_loss=sign * (their_views[0] - views[0]) / (abs(their_views[0]) + 1e-12),
            loss=sign * (their_views - views).mean() / whole,
            loss_by_part=(sign * (their_parts - parts) / whole).tolist(),
        )

    def _disagreement(self, model: Answering) -> Verdict:
        assert self._task.disagreement
        sums = np.zeros((min(PARTS, len(self.frames)), 2))
        for (part, ours), theirs in zip(self._answers_of(model), self._answers, strict=True):
            sums[part] += self._task.disagreement(ours, theirs)
        if not sums[:, 1].any():
            raise EdgemeterError(
                "The original finds nothing in the validation frames, so no model can be judged on "
                "them. Check its preprocessing, or give photos of what it looks for."
            )
        by_part = sums[:, 0] / sums[:, 1].mean()
        share = by_part.mean()
        return Verdict(plain_loss=share, loss=share, loss_by_part=by_part.tolist())

    def _answers_of(self, model: Answering) -> Iterator[tuple[int, list[Any]]]:
        for part, shown in self._outputs_of(model):
            yield part, [self._task.answer(x, size_of(y.photo), model.spec) for y, x in shown]

    def _scores_of(
        self, model: Answering, is_original: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The score for each view, and for each part of the frames over all views."""
        views = [scorer_for(model.spec) for _ in self.views]
        parts = [scorer_for(model.spec) for _ in range(min(PARTS, len(self.frames)))]
        for part, shown in self._outputs_of(model):
            for of_view, (frame, outputs) in zip(views, shown, strict=True):
                of_view.add(outputs, frame)
                parts[part].add(outputs, frame)
        metrics = [of_view.metrics() for of_view in views]
        if is_original and views[0].is_chance(metrics[0]):
            raise EdgemeterError(
                f"The original scores no better than chance on the validation frames: "
                f"{self.metric.title} {metrics[0][self.metric.name]:.3f}, read as "
                f"{model.spec.describe()}. Check the preprocessing, the classes and the labels."
            )
        by_part = np.full(len(parts), np.nan)
        for at, of_part in enumerate(parts):
            with suppress(EdgemeterError):  # a few frames may have no labels
                by_part[at] = of_part.metrics()[self.metric.name]
        return np.array([own[self.metric.name] for own in metrics]), by_part

    def _outputs_of(self, model: Answering) -> Iterator[tuple[int, list[tuple[Frame, Outputs]]]]:
        """For each frame, its part's number and each view with the model's outputs."""
        count = len(self.frames)
        for at, read in enumerate(self.frames):
            frame = read()
            shown = [view.of(frame) for view in self.views]
            outputs = [self._task.as_original(model.outputs(x.photo), self._shape) for x in shown]
            yield at * min(PARTS, count) // count, list(zip(shown, outputs, strict=True))


def _unmirrored(views: Sequence[View]) -> list[View]:
    return list(dict.fromkeys(view._replace(is_mirrored=False) for view in views))
