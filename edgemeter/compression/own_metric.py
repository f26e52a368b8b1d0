"""Shrinking within a metric of the user's own: its samples, and its judge."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import torch

from edgemeter.compression.batches import Tensors
from edgemeter.compression.data import HELD_OUT_SHARE, MIN_FRAMES, held_out_of
from edgemeter.compression.judging import PARTS, View
from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.fingerprints import fingerprint
from edgemeter.schemas.shrinking import Verdict
from edgemeter.tasks.base import Answering
from edgemeter.tasks.dataset import spaced_frames
from edgemeter.tasks.labelled_arrays import LabelledArrays, for_model, read_arrays
from edgemeter.tasks.own_metric import OwnMetric, described


class Draws:
    """Draws batches of the user's inputs as they are, since nothing says what may change them."""

    def __init__(self, samples: LabelledArrays) -> None:
        self._samples = samples

    def batch(self, count: int, random: np.random.Generator) -> Tensors:
        chosen = random.integers(len(self._samples), size=count)
        return Tensors(
            torch.from_numpy(array[chosen]).flatten(0, 1) for array in self._samples.inputs
        )


def open_samples(
    data: Path | None,
    validation: float | str | Path | None,
    examples: Sequence[np.ndarray],
    names: Sequence[str],
) -> tuple[LabelledArrays | None, LabelledArrays]:
    """The samples to learn from, if there is such `data`, and others to judge by."""
    is_apart = isinstance(validation, str | Path)
    learned = for_model(data, read_arrays(data), examples, names, not is_apart) if data else None
    if isinstance(validation, str | Path):
        judged = for_model(Path(validation), read_arrays(Path(validation)), examples, names)
    elif learned is None:
        raise UsageError("--metric needs inputs and labels. Add --validation FILE.npz.")
    else:
        judged = learned.take(sorted(held_out_of(len(learned), validation or HELD_OUT_SHARE)))
    if learned is not None:
        learned = _without(learned, {fingerprint(judged.sample(at)) for at in range(len(judged))})
    for samples, purpose in (
        (judged, "judge by"),
        (learned, "learn from, beside those that judge"),
    ):
        if samples is not None and len(samples) < MIN_FRAMES:
            raise EdgemeterError(
                f"There are {len(samples)} samples to {purpose}. Give at least {MIN_FRAMES}: "
                "better some hundreds."
            )
    return learned, judged


def _without(samples: LabelledArrays, barred: Collection[str]) -> LabelledArrays:
    indices = range(len(samples))
    return samples.take([at for at in indices if fingerprint(samples.sample(at)) not in barred])


class OwnJudge:
    """Scores the original once. Calling it with a smaller model gives that one's verdict."""

    has_labels = True
    views = (View(),)

    def __init__(
        self, original: Answering, metric: OwnMetric, samples: LabelledArrays, max_inputs: int
    ) -> None:
        self._function = metric
        self.frames = samples.take(spaced_frames(range(len(samples)), max_inputs))
        outputs = self.frames.outputs_of(original.predict)
        name, is_higher = next(iter(metric.directions(outputs, self.frames.labels).items()))
        if is_higher is None:
            raise UsageError(metric.how_to_state(name))
        self._score, self._by_part = self._scores_of(outputs, name)
        if not 0 < abs(self._score) < np.inf:
            raise EdgemeterError(
                f"The original's {name} is {self._score:g}, so no loss can be a share of it. Give "
                "a metric that is finite and not 0."
            )
        self.metric = described(name, is_higher, self._score)
        self.original = Verdict(score=self._score)
        by_chance = [
            scores.get(name, np.nan) for scores in metric.shuffled(outputs, self.frames.labels)
        ]
        self._frame_worth = float(np.nanmax([1, *abs(np.divide(by_chance, self._score) - 1)]))

    def __call__(self, model: Answering) -> Verdict:
        outputs = self.frames.outputs_of(model.predict)
        try:
            score, by_part = self._scores_of(outputs, self.metric.name)
        except (EdgemeterError, KeyError):  # a ruined model may be more than the metric can take
            score, by_part = np.nan, self._by_part * np.nan
        loss = self.metric.merit(self._score - score) / abs(self._score)
        losses = self.metric.merit(1) * (self._by_part - by_part) / abs(self._score)
        return Verdict(
            score=score,
            plain_loss=loss,
            loss=loss,
            loss_by_part=losses.round(9).tolist(),
            frame_worth=self._frame_worth,
        )

    def _scores_of(self, outputs: Sequence[np.ndarray], name: str) -> tuple[float, np.ndarray]:
        count, labels = len(self.frames), self.frames.labels
        parts = np.array_split(np.arange(count), min(PARTS, count))
        by_part = self._function.by_part(outputs, labels, parts)[name]
        return self._function(outputs, labels)[name], np.array(by_part)
