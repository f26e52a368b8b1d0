"""One device's share of a benchmark: load what is still to do, time it, score it."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

from edgemeter.devices.accuracy import Entrant, score
from edgemeter.devices.agent import Agent, DeviceFault
from edgemeter.devices.candidates import Opened, empty_candidate, job_candidates
from edgemeter.devices.clocks import locked_clocks
from edgemeter.devices.connection import Connection
from edgemeter.devices.engines import save_engines
from edgemeter.devices.plan import Job
from edgemeter.devices.rounds import Rounds, is_timed
from edgemeter.devices.session import DeviceLost, Session
from edgemeter.devices.stage import Entry, Stage
from edgemeter.devices.store import file_name, stored_like
from edgemeter.devices.timings import check_parity, timings_of
from edgemeter.errors import EdgemeterError
from edgemeter.export.bundle import WHOLE_MODEL
from edgemeter.fingerprints import fingerprint
from edgemeter.progress import Progress
from edgemeter.reports.results import EMPTY_CALL, SCORING, DeviceFacts, Result
from edgemeter.runtimes.registry import TENSORRT
from edgemeter.tasks.evaluation import Dataset


@dataclass(frozen=True)
class Settings:
    """What the devices of one benchmark share."""

    results: Path
    scratch: Path
    modules: Mapping[str, Any]
    datasets: Mapping[str, Dataset]  # by task
    data_fingerprint: str
    command: str
    fresh: bool
    lock_clocks: bool


@dataclass
class Work:
    """A job, its result so far, and what that lacks."""

    job: Job
    result: Result
    entries: dict[str, Entry]  # by part
    to_time: dict[str, Entry]
    to_score: bool

    @property
    def needs_timing(self) -> bool:
        return bool(self.to_time) or EMPTY_CALL in self.result.failures


class DeviceRun:
    """Making one does the host's preparations, so that their faults show before any timing."""

    def __init__(
        self, connection: Connection, facts: DeviceFacts, jobs: Sequence[Job], settings: Settings
    ) -> None:
        self.spec = connection.spec
        self._connection = replace(connection, required=sorted({job.runtime for job in jobs}))
        self._facts, self._settings = facts, settings
        self._works = [self._work_for(job) for job in jobs]
        runtimes = dict.fromkeys(work.job.runtime for work in self._works if work.needs_timing)
        empty = {runtime: empty_candidate(runtime, jobs, settings.scratch) for runtime in runtimes}
        self._empty = {runtime: Entry(each) for runtime, each in empty.items() if each}
        self.results = [work.result for work in self._works]
        self.kept = sum(not (work.needs_timing or work.to_score) for work in self._works)

    def try_clocks(self, progress: Progress) -> None:
        """Ask for sudo's password now, while devices still come one at a time."""
        if self._settings.lock_clocks and self._entries_to_time():
            with closing(Session(self._connection.start, Event(), progress)) as session:
                try:
                    session.agent()  # no setting changes under another user's measurement
                except DeviceLost as error:
                    raise EdgemeterError(str(error)) from error
                with locked_clocks(self.spec):
                    pass

    def measure(self, stop: Event, progress: Progress) -> None:
        """Complete `results`, storing each as soon as it has grown."""
        with closing(Session(self._connection.start, stop, progress)) as session:
            stage = Stage(self._facts.name, session, progress)
            self._time(stage)
            self._score(stage)

    def save_engines(self, folder: Path, progress: Progress) -> None:
        """Of every model that ran, whether today or in an earlier run."""
        ran = [x.job for x in self._works if WHOLE_MODEL not in x.result.failures]
        if not (jobs := [job for job in ran if job.runtime == TENSORRT]):
            progress.note(f"Nothing ran in {TENSORRT} on {self.spec.name}, so it has no engines.")
            return
        with closing(Session(self._connection.start, Event(), progress)) as session:
            try:
                save_engines(session.agent(), jobs, folder, progress)
            except (DeviceLost, DeviceFault) as error:
                progress.warn(f"Not every engine of {self.spec.name} was saved. {error}")

    def _work_for(self, job: Job) -> Work:
        settings, manifest, facts = self._settings, job.bundle.manifest, self._facts
        result = Result(
            model=manifest.model,
            task=manifest.task,
            target=manifest.target,
            device=facts,
            runtime=job.runtime,
            precision=job.precision,
            command=settings.command,
            measured_at=_now(),
            timings=[],
            size_bytes=next((x.size_bytes for x in job.files if x.part == WHOLE_MODEL), None),
            quantization=next((x.quantization for x in job.files if x.quantization), None),
            clocks_locked=settings.lock_clocks,
            fingerprint=fingerprint(
                [manifest.model, manifest.task, manifest.parts, job.files or manifest.files],
                [self.spec.address, facts.cpu, facts.system, facts.python],
                [facts.runtimes[job.runtime], settings.lock_clocks],
            ),
        )
        result = stored_like(result, settings.results) or result
        candidates = job_candidates(job, settings.modules, settings.scratch)
        entries = {part: Entry(each) for part, each in candidates.items()}
        done = {each.part for each in result.timings} - result.failures.keys()
        to_time = {part: x for part, x in entries.items() if settings.fresh or part not in done}
        has_data = manifest.task is not None and manifest.task.name in settings.datasets
        scorable = has_data and manifest.model.trained and WHOLE_MODEL in entries
        scored = result.accuracy and result.accuracy.fingerprint == settings.data_fingerprint
        to_score = scorable and (settings.fresh or not scored or SCORING in result.failures)
        if not scorable:
            result.failures.pop(SCORING, None)
        return Work(job, result, entries, to_time, to_score)

    def _entries_to_time(self) -> list[Entry]:
        return [*(x for work in self._works for x in work.to_time.values()), *self._empty.values()]

    def _time(self, stage: Stage) -> None:
        works = [work for work in self._works if work.needs_timing]
        for index, work in enumerate(works):
            stage.progress.step(f"Loading models on {stage.device}", index, len(works))
            for part, entry in work.to_time.items():
                stage.attempt(entry, partial(self._check, work.job, part, stage.progress))
        entries = self._entries_to_time()
        wholes = [x.to_time[WHOLE_MODEL] for x in works if WHOLE_MODEL in x.to_time]
        # Nobody else may get the board while its clocks are changed.
        rounds = Rounds(stage, one_process=self._settings.lock_clocks)
        if self._settings.lock_clocks and any(entry.opened for entry in entries):
            try:
                with locked_clocks(self.spec):
                    rounds.time(entries, wholes)
                    rounds.meter(wholes)
            except EdgemeterError as error:  # the board lets go of its clocks with the link
                for entry in entries:
                    entry.opened = None
                    entry.failure = entry.failure or f"The clocks may not have held. {error}"
        else:
            rounds.time(entries, wholes)
            self._keep_times(works)
            rounds.meter(wholes)
        self._keep_times(works)

    def _check(self, job: Job, part: str, progress: Progress, agent: Agent, opened: Opened) -> None:
        check_parity(job, part, opened, agent.device, progress)

    def _keep_times(self, works: Sequence[Work]) -> None:
        for work in works:
            result = work.result
            finished = {part: each for part, each in work.to_time.items() if is_timed(each)}
            timings = {x.part: x for x in (*result.timings, *timings_of(work.job, finished))}
            parts = work.job.bundle.manifest.parts
            result.timings = [timings[part.name] for part in parts if part.name in timings]
            for part, entry in work.to_time.items():
                _set_failure(result, part, entry.failure)
            if finished:
                result.command, result.measured_at = self._settings.command, _now()
            if result.timings and (empty := self._empty.get(work.job.runtime)):
                _set_failure(result, EMPTY_CALL, empty.failure)
                if empty.opened and is_timed(empty) and (finished or not result.empty_call_ms):
                    result.empty_call_ms = float(np.median(np.concatenate(empty.opened.rounds_ms)))
            self._save(result)

    def _score(self, stage: Stage) -> None:
        for task_name, dataset in self._settings.datasets.items():
            entrants, results = [], []
            for work in (each for each in self._works if each.to_score):
                entry, task = work.entries[WHOLE_MODEL], work.result.task
                if task and task.name == task_name and not entry.failure:
                    entrants.append(Entrant(entry, task))
                    results.append(work.result)
            scores = score(stage, entrants, dataset)
            for result, entrant, accuracy in zip(results, entrants, scores, strict=True):
                if accuracy:
                    accuracy.fingerprint = self._settings.data_fingerprint
                    result.accuracy = accuracy
                _set_failure(result, SCORING, entrant.entry.failure)
                self._save(result)

    def _save(self, result: Result) -> None:
        result.save(self._settings.results / file_name(result))


def _set_failure(result: Result, step: str, cause: str | None) -> None:
    result.failures.pop(step, None)
    if cause:
        result.failures[step] = cause


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
