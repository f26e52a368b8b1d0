"""A run of `shrink`, but for the training steps: it makes, times, judges and stores each model."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import onnx_ir as ir
import torch

from edgemeter.backends.base import LayerRates
from edgemeter.compression.choosing import Chooser
from edgemeter.compression.cost import CostModel, work_of
from edgemeter.compression.distilling import Lesson
from edgemeter.compression.dropping import drop_blocks
from edgemeter.compression.folder import ShrinkFolder
from edgemeter.compression.input_size import resized, size_of_input, smaller_inputs
from edgemeter.compression.judging import Judge
from edgemeter.compression.linearising import linearise_activations
from edgemeter.compression.narrowing import NARROW, describe_widths, narrow_channels
from edgemeter.compression.network import Network
from edgemeter.compression.onnx_files import answering, model_file
from edgemeter.compression.own_metric import OwnJudge
from edgemeter.compression.pointwise import make_pointwise
from edgemeter.compression.schedule import ROUNDS, Plan, plans
from edgemeter.compression.standing import Goal, Standing
from edgemeter.errors import EdgemeterError
from edgemeter.export.graph.layers import macs_of, parameters_of
from edgemeter.progress import Progress
from edgemeter.schemas.search import Latency
from edgemeter.schemas.shrinking import ShrinkState, Trial

STEPS = (drop_blocks, linearise_activations, make_pointwise, narrow_channels)
SAMPLE_FRAMES = 48  # that cuts are fitted to
_CHOOSING_SHARE = 0.1  # of the whole time, in which one round may try cuts
_LEAST_ROUNDS = 0.4  # of training, for which it is worth making another model
_UNDERSHOOT, _OVERSHOOT = 0.4, 1.6  # times the saving that was planned
_REPORT_SECONDS = 8
_SAVE_SECONDS = 60


class Timer(Protocol):
    """Times models on the device, in the way that suits the original best."""

    @property
    def rates(self) -> LayerRates: ...

    def __call__(self, content: bytes) -> Latency:
        """The time of an ONNX file, once it is exported."""


@dataclass(frozen=True)
class Clock:
    """A run's time, of which earlier starts may have used some."""

    total: float  # seconds
    started: float
    now: Callable[[], float] = time.monotonic

    @property
    def used(self) -> float:
        return self.now() - self.started

    @property
    def left(self) -> float:
        return self.total - self.used


class Shrinker:
    """Hands out one student after another to train, and takes each back."""

    def __init__(
        self,
        lesson: Lesson,
        judge: Judge | OwnJudge,
        timer: Timer,
        goal: Goal,
        state: ShrinkState,
        folder: ShrinkFolder,
        clock: Clock,
        device: torch.device,
        progress: Progress,
    ) -> None:
        self._lesson, self._judge, self._timer, self._goal = lesson, judge, timer, goal
        self._state, self._folder, self._clock = state, folder, clock
        self._device, self._progress = device, progress
        self._prices: dict[int, dict[str, float]] = {}  # the chooser's, by the trial that they fit
        self._tried: set[tuple[int, str, float]] = set()
        self._ticked_at: float | None = None
        self._saved_at = clock.used

    @property
    def standing(self) -> Standing:
        judged = [trial for trial in self._state.trials if trial.verdict]
        removed = {x.number for x in judged[1:] if not self._folder.has_model(x.number)}
        return Standing(judged, len(self._judge.frames), self._goal, removed)

    def next_student(self) -> tuple[int, bytes] | None:
        """The number and the ONNX file of the model to train now, or None once the run is over."""
        trials = self._state.trials
        if trials[-1].verdict:
            trial = next(filter(None, map(self._make, self._plans())), None)
            if trial is None:
                return None
            trials.append(trial)
            self._save()
        self._ticked_at = None
        return trials[-1].number, self._folder.content_of(trials[-1].number)

    def share_trained(self, network: Network) -> float:
        """How far the student is through its time. It is saved every minute."""
        trial, now = self._state.trials[-1], self._clock.used
        step_seconds = 0 if self._ticked_at is None else now - self._ticked_at
        trial.trained_seconds += step_seconds
        self._ticked_at = now
        left = max(0, self._training_left() - step_seconds)
        trial.planned_seconds = min(trial.planned_seconds, trial.trained_seconds + left)
        if now - self._saved_at > _SAVE_SECONDS:
            self._folder.save_model(trial.number, model_file(network.trained(), self._lesson.spec))
            self._save()
        label = f"Distilling model {trial.number}"
        self._progress.step(label, int(trial.trained_seconds), int(trial.planned_seconds) + 1)
        return trial.trained_seconds / trial.planned_seconds if trial.planned_seconds else 1

    def take_back(self, student: ir.Graph) -> Trial:
        """Store the trained student, and judge its file."""
        trial, spec = self._state.trials[-1], self._lesson.spec
        content = model_file(student, spec)
        self._folder.save_model(trial.number, content)
        self._progress.step(f"Judging model {trial.number}")
        trial.verdict = self._judge(answering(content, spec))
        self._save()
        return trial

    def _plans(self) -> Iterator[Plan]:
        for plan in plans(self.standing):
            making_seconds = 0 if plan.move == "training" else 1.5 * self._state.timing_seconds
            has_time = self._training_left() - making_seconds >= _LEAST_ROUNDS * self._round
            is_there = not plan.parent.number or self._folder.has_model(plan.parent.number)
            key = plan.parent.number, plan.move, plan.saving
            if has_time and is_there and key not in self._tried:
                self._tried.add(key)
                yield plan

    @property
    def _round(self) -> float:
        return self._clock.total / ROUNDS

    def _training_left(self) -> float:
        return self._clock.left - 1.3 * self._state.judging_seconds - _REPORT_SECONDS

    def _make(self, plan: Plan) -> Trial | None:
        """Carry out a plan, up to the training. None if it leads to no smaller model."""
        parent, number = plan.parent, len(self._state.trials)
        graph = self._folder.model(parent.number) if parent.number else self._lesson.teacher
        changes = dict(parent.changes)
        self._prices[number] = dict(self._prices.get(parent.number, {}))
        if plan.move != "training":
            make = self._with_smaller_input if plan.move == "size" else self._with_cuts
            if (smaller := make(graph, plan, changes)) is None:
                return None
            graph = smaller
            # A layer that was narrowed may have gone since, or been merged.
            changes = {key: words for key, words in changes.items() if not key.startswith(NARROW)}
            changes |= describe_widths(graph, self._lesson.teacher)
        content = model_file(graph, self._lesson.spec)
        latency = parent.time
        if plan.move != "training":
            self._progress.step(f"Timing model {number}")
            started = self._clock.used
            try:
                latency = self._timer(content)
            except EdgemeterError as error:
                self._progress.warn(f"A model could not be timed, and is left out. {error}")
                return None
            self._state.timing_seconds = self._clock.used - started
        self._folder.save_model(number, content)
        trial = trial_of(graph, number, latency, self._timer.rates)
        trial.parent, trial.move, trial.changes = parent.number, plan.move, changes
        left, seconds = self._training_left(), plan.rounds * self._round
        # A remainder that is too short for another model goes to this one.
        is_last = left - seconds < self._round * 0.7 + 2 * self._state.timing_seconds
        trial.planned_seconds = max(0, left if is_last and plan.rounds >= 1 else min(left, seconds))
        return trial

    def _cost(self) -> Callable[[ir.Graph], float]:
        """A graph's time, as predicted from those that were taken on the device."""
        timed = [trial for trial in self._state.trials if trial.move != "training"]
        works = np.array([trial.work for trial in timed])
        model = CostModel(works, [trial.time.median_ms for trial in timed], are_alike=True)
        return lambda graph: model(work_of(graph, self._timer.rates))

    def _with_cuts(self, graph: ir.Graph, plan: Plan, changes: dict[str, str]) -> ir.Graph | None:
        lesson, cost, number = self._lesson, self._cost(), len(self._state.trials)
        random = np.random.default_rng([self._state.settings["--seed"], number])
        inputs = lesson.inputs(lesson.views.batch(SAMPLE_FRAMES, random).to(self._device), graph)
        distance = lesson.distance(Network(graph))
        spare = self._training_left() - self._state.timing_seconds - _LEAST_ROUNDS * self._round
        tries_until = self._clock.used + min(spare / 2, _CHOOSING_SHARE * self._clock.total)
        stops_at = self._clock.used + spare
        chooser = Chooser(
            STEPS,
            cost,
            lambda outputs, before: distance(outputs, before, lesson.spec).square().mean(),
            prices=self._prices[number],
            may_explore=lambda: self._clock.used < tries_until,
            must_stop=lambda: self._clock.used > stops_at,
        )
        whole, smaller, label = cost(graph), None, f"Choosing the cuts of model {number}"
        least = whole * (1 - _OVERSHOOT * plan.saving) if plan.parent.number else 0
        self._progress.step(label, 0, 100)
        for cut, smaller in chooser.cuts(graph, inputs, least):
            changes[cut.key] = cut.words
            share = (1 - cost(smaller) / whole) / plan.saving
            if share >= 1:
                break
            self._progress.step(label, int(100 * share), 100)
        return smaller

    def _with_smaller_input(
        self, graph: ir.Graph, plan: Plan, changes: dict[str, str]
    ) -> ir.Graph | None:
        """The graph at the size whose saving is nearest to the plan's."""
        lesson, cost = self._lesson, self._cost()
        task, whole = lesson.task, cost(graph)
        ratios = {}  # of each graph's saving to the plan's
        for smaller in smaller_inputs(graph) if task.can_resize(lesson.spec) else ():
            size, ratio = size_of_input(smaller), (1 - cost(smaller) / whole) / plan.saving
            can_teach = not task.outputs_follow_size or resized(lesson.teacher, size) is not None
            if can_teach and ratio > _UNDERSHOOT and (ratio <= _OVERSHOOT or plan.may_overshoot):
                ratios[smaller] = ratio
            if ratio >= 1:
                break
        if not ratios:
            return None
        nearest = min(ratios, key=lambda smaller: abs(math.log(ratios[smaller])))
        sizes = *size_of_input(nearest), *size_of_input(lesson.teacher)
        changes["size"] = "The input is {}x{}, in place of {}x{}".format(*sizes)
        return nearest

    def _save(self) -> None:
        self._state.seconds = self._saved_at = self._clock.used
        self._folder.save(self._state)


def trial_of(graph: ir.Graph, number: int, latency: Latency, rates: LayerRates) -> Trial:
    return Trial(
        number=number,
        input_size=size_of_input(graph),
        macs=sum(map(macs_of, graph)),
        parameters=sum(map(parameters_of, graph)),
        work=work_of(graph, rates).tolist(),
        time=latency,
    )
