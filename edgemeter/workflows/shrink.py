"""`shrink`: finds the fastest model within an accuracy budget, on one device."""

import math
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx_ir as ir

from edgemeter.compression.distilling import Distiller
from edgemeter.compression.folder import PLOT, REPORT, ShrinkFolder
from edgemeter.compression.onnx_files import from_onnx
from edgemeter.compression.report import Findings
from edgemeter.compression.shrinker import Clock, Shrinker, trial_of
from edgemeter.compression.standing import Goal
from edgemeter.errors import EdgemeterError
from edgemeter.fingerprints import fingerprint
from edgemeter.models.trained import BEST_ONNX
from edgemeter.options.fields import with_keywords
from edgemeter.options.shrinking import ShrinkOptions
from edgemeter.progress import SILENT, Progress
from edgemeter.reports.pictures.saving import picture_of
from edgemeter.schemas.shrinking import ShrinkState
from edgemeter.training.distributed import DistributedContext, distributed_context
from edgemeter.workflows.export import Model
from edgemeter.workflows.shrink_course import MAX_JUDGED_INPUTS, Course, open_course
from edgemeter.workflows.shrink_original import Original, capture_original
from edgemeter.workflows.shrink_timing import DeviceTimer

DEFAULT_MAX_LOSS = 0.03
_MIN_JUDGED_INPUTS = 250
_JUDGING_SHARE = 0.012  # of the whole time, for each model


class NoSmallerModel(EdgemeterError):
    """No model that was tried meets the goal. The report is written."""


@with_keywords()
def shrink(
    model: Model,
    data: str | Path,
    output: str | Path,
    *,
    options: ShrinkOptions,
    progress: Progress = SILENT,
) -> Path:
    """Write the fastest model within an accuracy budget into `output`, and return its path.

    With `max_ms` it is the most accurate within that time. A run that is already there is resumed.
    If no model meets the goal, the report is written before the error is raised.
    """
    clock = Clock(options.minutes * 60, options.clock(), options.clock)
    source = str(model) if isinstance(model, str | Path) else None
    with distributed_context() as context:
        progress = progress if context.leads else SILENT
        folder = context.from_leader(lambda: ShrinkFolder(Path(output), source))
        original = capture_original(model, Path(data), options, progress)
        course = open_course(original, Path(data), options, progress)
        # Only the first process ever calls it.
        run = cache(partial(_Run, original, course, folder, options, clock, context, progress))
        while job := context.from_leader(lambda: run().shrinker.next_student()):
            number, content = job
            distiller = Distiller(
                from_onnx(content), course.lesson, context, [options.seed, number]
            )
            student = distiller.train(lambda network: run().shrinker.share_trained(network))
            context.from_leader(lambda: run().take_back(student))  # noqa: B023
        return context.from_leader(lambda: run().finish())


class _Run:
    """The first process's part of a run: it starts or resumes it, and reports on it."""

    def __init__(
        self,
        original: Original,
        course: Course,
        folder: ShrinkFolder,
        options: ShrinkOptions,
        clock: Clock,
        context: DistributedContext,
        progress: Progress,
    ) -> None:
        self._original, self._course, self._folder, self._progress = (
            original,
            course,
            folder,
            progress,
        )
        settings = {
            "model": original.fingerprint,
            **course.settings,
            "--device": fingerprint(options.device),  # it may be an address
            "--runtime": options.runtime,
            "--threads": list(options.timing.threads),
            "--seed": options.seed,
        }
        earlier = None if options.fresh else folder.earlier_state(settings)
        timer = DeviceTimer(original.content, options, progress)
        inputs = earlier.judged_inputs if earlier else _inputs_to_judge(course, clock)
        self._state = state = earlier or ShrinkState(settings=settings, judged_inputs=inputs)
        self._clock = clock = replace(clock, started=clock.started - state.seconds)
        progress.step("Judging the original")
        started = clock.used
        self._judge = course.judge(inputs)
        state.judging_seconds = clock.used - started
        if earlier:
            progress.note(f"Resuming {folder.path} after {state.seconds / 60:.1f} minutes.")
            timer.resume(state)
        else:
            progress.step("Timing the original")
            started = clock.used
            state.trials = [trial_of(original.graph, 0, timer.start(state), timer.rates)]
            state.trials[0].verdict = self._judge.original
            state.timing_seconds = (clock.used - started) / timer.runtimes
            state.seconds = clock.used
            folder.clear()
            folder.save(state)
        max_loss = options.max_accuracy_loss
        if max_loss is None:
            max_loss = math.inf if options.max_ms else DEFAULT_MAX_LOSS
        goal = Goal(max_loss, options.max_ms)
        self.shrinker = Shrinker(
            course.lesson, self._judge, timer, goal, state, folder, clock, context.device, progress
        )
        self._write_best()  # the goal may be another now
        findings = self._findings()
        progress.note(
            f"Shrinking {original.name} on {course.photos} {course.noun}, on {context.size} x "
            f"{context.device.type}. {len(self._judge.frames)} other frames judge the "
            f"{findings.harm}. Models run as {state.timed_as}."
        )
        progress.note(findings.line(state.trials[0]))

    def take_back(self, student: ir.Graph) -> None:
        """Judge a student, and bring best.onnx up to date in case the run is cut short."""
        trial = self.shrinker.take_back(student)
        self._write_best()
        minutes_left = max(0, self._clock.left) / 60
        self._progress.note(f"{self._findings().line(trial)} {minutes_left:.0f} min left.")

    def finish(self) -> Path:
        folder, findings = self._folder, self._findings()
        self._write_best()
        plot = folder.write_beside(PLOT, picture_of(findings.figure()), self._progress)
        report = folder.write_beside(REPORT, findings.page(plot.name), self._progress)
        folder.keep_only(trial.number for trial in findings.standing.frontier)
        if findings.standing.chosen is None:
            raise NoSmallerModel(" ".join([*findings.answer(), f"See {report}."]))
        self._progress.note(" ".join([*findings.answer()[:2], f"See {report}."]))
        return folder.path / BEST_ONNX

    def _write_best(self) -> None:
        if chosen := self.shrinker.standing.chosen:
            number = chosen.number
            self._folder.set_best(
                self._folder.content_of(number) if number else self._original.content
            )
        else:
            self._folder.set_best(None)

    def _findings(self) -> Findings:
        return Findings(
            self._original.name,
            self.shrinker.standing,
            self._judge.metric if self._judge.has_labels else None,
            self._course.lesson.task.disagreement_means,
            len(self._judge.views),
            len(self._judge.frames) == self._course.frames,
            f"{self._course.photos} {self._course.noun}",
            self._state.timed_as,
            self._state.seconds / 60,
        )


def _inputs_to_judge(course: Course, clock: Clock) -> int:
    """How many inputs each model is judged on at most, so that most of the time is for training."""
    started = clock.used
    for index in range(4):
        course.try_frame(index)
    affordable = _JUDGING_SHARE * clock.total / max((clock.used - started) / 4, 1e-6)
    return int(np.clip(affordable, _MIN_JUDGED_INPUTS, MAX_JUDGED_INPUTS))
