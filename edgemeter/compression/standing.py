"""Where the models that were tried stand against the user's goal."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from edgemeter.compression.bounds import upper_bounds
from edgemeter.schemas.shrinking import Trial
from edgemeter.statistics import pareto_front

_LEAST_GAIN = 0.01  # of the original's time


@dataclass(frozen=True)
class Goal:
    """The fastest model within `max_loss` or, with `max_ms`, the most accurate within both."""

    max_loss: float
    max_ms: float | None = None


@dataclass(frozen=True)
class Standing:
    """The judged trials, of which the first is the original."""

    trials: Sequence[Trial]
    frames: int  # that they were judged on
    goal: Goal
    removed: Collection[int] = ()  # the numbers of those whose files are gone

    @property
    def original(self) -> Trial:
        return self.trials[0]

    @property
    def usable(self) -> list[Trial]:
        """The trials that still have their files, and give finite outputs."""
        there = (trial for trial in self.trials if trial.number not in self.removed)
        return [trial for trial in there if math.isfinite(loss_of(trial))]

    @cached_property
    def _bounds(self) -> list[float]:
        verdicts = [trial.verdict for trial in self.trials[1:] if trial.verdict]
        return [0.0, *upper_bounds(verdicts, self.frames, self.goal.max_loss)]

    def bound(self, trial: Trial) -> float:
        """The most that the trial may lose on unseen frames."""
        return self._bounds[trial.number]

    def keeps_accuracy(self, trial: Trial) -> bool:
        return self.bound(trial) <= self.goal.max_loss

    def is_in_time(self, trial: Trial) -> bool:
        return self.goal.max_ms is None or trial.time.high_ms <= self.goal.max_ms

    def is_faster(self, trial: Trial) -> bool:
        """Whether it beats the original by more than a clock's noise."""
        ms = trial.time.median_ms if trial.time.instructions else trial.time.high_ms
        return ms <= (1 - _LEAST_GAIN) * self.original.time.median_ms

    @property
    def chosen(self) -> Trial | None:
        """The model that meets the goal best, if any meets it."""
        accurate = list(filter(self.keeps_accuracy, self.usable))
        if self.goal.max_ms is None:
            return min(filter(self.is_faster, accurate), key=self._by_time, default=None)
        if self.is_in_time(self.original):
            return self.original
        return min(filter(self.is_in_time, accurate), key=loss_of, default=None)

    @property
    def frontier(self) -> list[Trial]:
        """The smaller models that no other beats in time and in loss, with or without margins."""
        fronts = [
            *pareto_front(self.usable, lambda trial: (trial.time.median_ms, loss_of(trial))),
            *pareto_front(self.usable, self._by_time),
        ]
        return [x for x in self.usable if x.number and (x is self.chosen or x in fronts)]

    def _by_time(self, trial: Trial) -> tuple[float, float]:
        return trial.time.median_ms, self.bound(trial)


def loss_of(trial: Trial) -> float:
    """The trial's loss on the validation frames; infinite if its outputs are not finite."""
    return trial.verdict.loss if trial.verdict and math.isfinite(trial.verdict.loss) else math.inf
