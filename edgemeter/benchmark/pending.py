"""A row's result while it is being completed: what the folder holds of it, and what is to do."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgemeter.backends.runnable import Runnable
from edgemeter.benchmark.estimates import basis_of, count_record
from edgemeter.benchmark.frames import FRAME_PART, FrameMeasurement, frame_key
from edgemeter.benchmark.identity import Publisher, blank_result, now, score_key, time_key
from edgemeter.benchmark.measurement import Measurement, timings_of
from edgemeter.benchmark.own_scoring import OwnScoring
from edgemeter.benchmark.store import ResultsFolder
from edgemeter.fingerprints import fingerprint
from edgemeter.options.bench import BenchOptions
from edgemeter.planning.rows import Row
from edgemeter.reports.analysis.newest import joined
from edgemeter.schemas.bundle import WHOLE_MODEL
from edgemeter.schemas.results import EMPTY_CALL, FRAME, SCORING, Accuracy, Result, Timing
from edgemeter.tasks.dataset import Dataset
from edgemeter.tasks.registry import task_named


@dataclass(frozen=True)
class Benchmark:
    """The options, folders, modules and data that all devices of one benchmark share."""

    options: BenchOptions
    results: ResultsFolder
    scratch: Path
    modules: Mapping[str, Any]  # PyTorch modules, by their models' names
    datasets: Mapping[str, Dataset]  # by task
    publisher: Publisher
    own_scorings: Mapping[str, OwnScoring]  # by model, in place of the data sets
    framed: Collection[Path]  # the folders of the bundles whose whole frames can be timed


def _runnables(row: Row, benchmark: Benchmark) -> dict[str, Runnable]:
    """What there is to time, by part."""
    if row.backend.format:
        return {file.part: Runnable.of(row.bundle, file, row.backend.name) for file in row.files}
    from edgemeter.backends.torch.modules import recorded_module  # it imports torch

    module = benchmark.modules.get(row.bundle.manifest.model.name)
    return {WHOLE_MODEL: recorded_module(row.bundle, module, benchmark.scratch)}


class PendingResult:
    """A row's record of times and its record of scores. Each change is stored at once."""

    def __init__(self, row: Row, benchmark: Benchmark) -> None:
        self.row = row
        self._benchmark = benchmark
        self._blank = blank_result(row, benchmark.publisher, benchmark.options.command)
        runnables = _runnables(row, benchmark)
        self.parts = {
            part: Measurement(row.backend, runnable) for part, runnable in runnables.items()
        }
        self._timed_parts = list(row.bundle.manifest.parts)
        self._frame = self._frame_measurement()
        if self._frame:
            self.parts[FRAME] = self._frame
            self._timed_parts.append(FRAME_PART)
        self.times = times = self._times_so_far()
        runs = [*times.parts, *filter(None, [times.frame])]
        self._earlier = {run.part: run for run in runs if isinstance(run, Timing)}
        unfinished = {part for part, timing in self._earlier.items() if timing.unfinished}
        done = {run.part for run in runs} - unfinished - times.failures.keys()
        self.to_time = {
            part: measurement for part, measurement in self.parts.items() if part not in done
        }
        for part, measurement in self.to_time.items():
            runnable, facts = measurement.runnable, row.device.facts
            if part != FRAME:
                measurement.failure = runnable.error or row.backend.load_error(runnable, facts)
            if part in unfinished:
                measurement.resume(list(self._earlier.values()), part)
        self.scores, self.to_score = self._scores_so_far()

    @property
    def result(self) -> Result:
        """The times and the scores as one, with pictures only if this call asked for them."""
        result = joined(self.times, self.scores)
        if result.accuracy and not self._benchmark.options.previews:
            result.accuracy = result.accuracy.model_copy(update={"previews": []})
        return result

    @property
    def needs_timing(self) -> bool:
        return bool(self.to_time) or EMPTY_CALL in self.times.failures

    def _frame_measurement(self) -> FrameMeasurement | None:
        row, network = self.row, self.parts.get(WHOLE_MODEL)
        task = row.bundle.manifest.task
        is_possible = row.bundle.folder in self._benchmark.framed and row.device.facts.pillow
        if not (is_possible and task and network and row.backend.format):
            return None
        return FrameMeasurement(row.backend, network.runnable, network=network, task=task)

    def _new_record(self, key: str) -> Result:
        empty: dict[str, Any] = {"timings": [], "counts": [], "failures": {}}
        return self._blank.model_copy(update={"fingerprint": key, **empty})

    def _times_so_far(self) -> Result:
        options = self._benchmark.options
        key = time_key(self._blank.subject, self.row, options)
        key = fingerprint(key, frame_key(self.row, self._frame.task)) if self._frame else key
        stored = None if options.fresh else next(self._benchmark.results.matching(key), None)
        times = stored or self._new_record(key)
        times.clocks_locked = options.lock_clocks and not self.row.device.spec.emulated
        return times

    def _scores_so_far(self) -> tuple[Result | None, bool]:
        """The record of scores, and whether it is still to be measured."""
        manifest = self.row.bundle.manifest
        folder = self._benchmark.results
        options = self._benchmark.options
        task = manifest.scored_task
        dataset = self._benchmark.datasets.get(task.name) if task else None
        own = self._benchmark.own_scorings.get(manifest.model.name)
        if not ((dataset or own) and manifest.model.trained and WHOLE_MODEL in self.parts):
            earlier = (
                record
                for record in folder.records
                if record.subject == self._blank.subject and record.accuracy
            )
            return next(earlier, None), False
        wants_previews = options.previews and dataset and task and task_named(task.name).pictures
        if dataset:
            key = score_key(self._blank.subject, self.row.bundle, dataset)
        else:
            key = fingerprint(self._blank.subject, own and own.key)
        for record in folder.matching(key):
            scores = None if options.fresh else record.accuracy
            has_pictures = scores and (scores.previews or not wants_previews)
            if scores and has_pictures and (not dataset or dataset.has(scores.content)):
                return record, False
        failed = (record for record in folder.matching(key) if not record.accuracy)
        return next(failed, None) or self._new_record(key), True

    def keep_times(self, empty: Measurement | None, rounds: int) -> None:
        """Store the rounds so far, and the causes for the parts that failed."""
        times, parts = self.times, self._timed_parts
        begun = {
            part: measurement for part, measurement in self.to_time.items() if measurement.rounds_ms
        }
        new = timings_of(parts, begun, rounds)
        timings = self._earlier | {timing.part: timing for timing in new}
        times.frame = timings.pop(FRAME, None)
        times.timings = [timings[part.name] for part in parts if part.name in timings]
        for part, measurement in self.to_time.items():
            self._set_failure(times, part, measurement.failure)
        if new:
            times.command = self._blank.command
            times.measured_at = now()
        if empty and not all(timing.unfinished for timing in times.timings):
            self._set_failure(times, EMPTY_CALL, empty.failure)
            if len(empty.rounds_ms) >= rounds and (new or not times.empty_call_ms):
                times.empty_call_ms = float(np.median(np.concatenate(empty.rounds_ms)))
        if times.timings or times.failures or times.id:
            self._benchmark.results.save(times, "times")

    def keep_counts(self) -> None:
        """Store the counts so far, and the causes for the parts that failed."""
        times = self.times
        counts = {count.part: count for count in times.counts}
        parts = self.row.bundle.manifest.parts
        if (frame := self._frame) and FRAME in self.to_time:
            self._set_failure(times, FRAME, frame.failure)
            if frame.work:
                times.frame = count_record(self.row, FRAME_PART, frame)
                times.frame.step_instructions = frame.step_instructions
        for part in (part for part in parts if part.name in self.to_time):
            measurement = self.to_time[part.name]
            self._set_failure(times, part.name, measurement.failure)
            if measurement.work:
                counts[part.name] = count_record(self.row, part, measurement)
        times.counts = [counts[part.name] for part in parts if part.name in counts]
        times.estimate_basis = basis_of(self.row)
        times.command = self._blank.command
        times.measured_at = now()
        self._benchmark.results.save(times, "counts")

    def keep_accuracy(self, accuracy: Accuracy | None) -> None:
        """Store the model's accuracy, or the cause of its failure."""
        assert self.scores
        self.scores.accuracy = accuracy
        self.scores.measured_at = now()
        self._set_failure(self.scores, SCORING, self.parts[WHOLE_MODEL].failure)
        self._benchmark.results.save(self.scores, "scores")

    def _set_failure(self, record: Result, step: str, cause: str | None) -> None:
        record.failures.pop(step, None)
        if cause and not (step == FRAME and WHOLE_MODEL in record.failures):  # one cause, told once
            record.failures[step] = self._benchmark.publisher.text(cause)
