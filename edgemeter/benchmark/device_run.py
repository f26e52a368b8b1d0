"""One device's share of a benchmark: load what is still to do, time it, score it."""

from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event

from edgemeter.backends.base import Backend
from edgemeter.backends.registry import BACKENDS
from edgemeter.benchmark.accuracy import score
from edgemeter.benchmark.measurement import Measurement
from edgemeter.benchmark.pending import Benchmark, PendingResult
from edgemeter.benchmark.rounds import Rounds
from edgemeter.benchmark.session import DeviceLost, Session
from edgemeter.benchmark.store import save_engine
from edgemeter.devices.clocks import locked_clocks
from edgemeter.devices.loading import prepare
from edgemeter.errors import DeviceFault, EdgemeterError
from edgemeter.options.sampling import Sampling
from edgemeter.planning.rows import Row
from edgemeter.progress import Progress
from edgemeter.schemas.bundle import WHOLE_MODEL
from edgemeter.schemas.results import Result


class DeviceRun:
    """Runs the rows of one device at one count of threads: loads, times and scores their models.

    The constructor does the host's part, so that faults show before any timing.
    """

    def __init__(self, rows: Sequence[Row], benchmark: Benchmark) -> None:
        self.spec = replace(rows[0].device.spec, threads=rows[0].threads)
        self._benchmark = benchmark
        self._options = benchmark.options
        self._runtimes = list(dict.fromkeys(row.backend for row in rows))
        self._pending = [PendingResult(row, benchmark) for row in rows]
        self._untimed = [pending for pending in self._pending if pending.needs_timing]
        self._empty: dict[Backend, Measurement] = {}
        for backend in dict.fromkeys(pending.row.backend for pending in self._untimed):
            if runnable := backend.empty_model([row.bundle for row in rows], benchmark.scratch):
                self._empty[backend] = Measurement(backend, runnable)
        self._parts = [part for pending in self._untimed for part in pending.to_time.values()]
        self._wholes = [
            pending.to_time[WHOLE_MODEL]
            for pending in self._untimed
            if WHOLE_MODEL in pending.to_time
        ]
        self.kept = sum(not (pending.needs_timing or pending.to_score) for pending in self._pending)

    @property
    def results(self) -> list[Result]:
        return [pending.result for pending in self._pending]

    @property
    def records(self) -> list[Result]:
        """The records of times and of scores that this run asks for."""
        return [record for own in self._pending for record in (own.times, own.scores) if record]

    def try_clocks(self, progress: Progress) -> None:
        """Lock and release the clocks once, if --lock-clocks was given.

        This asks for sudo's password now, while devices still come one at a time.
        """
        if self._options.lock_clocks and (self._parts or self._empty):
            with self._session(Event(), progress) as session:
                session.agent()  # no setting changes under another user's measurement
                with locked_clocks(self.spec):
                    pass

    def measure(self, stop: Event, progress: Progress) -> None:
        """Load, time and score the models, saving each record whenever it changes."""
        with self._session(stop, progress) as session:
            self._prepare(session)
            self._measure_memory(session)
            self._load(session)
            self._time(session)
            self._score(session)

    def save_engines(self, folder: Path, progress: Progress) -> list[str]:
        """Write folder/<device>/<model>.<precision>.engine for each model. Returns what failed."""
        ran = [pending for pending in self._pending if WHOLE_MODEL not in pending.result.failures]
        if not (built := [pending for pending in ran if pending.row.backend.engines]):
            builders = " or ".join(backend.name for backend in BACKENDS.values() if backend.engines)
            progress.note(f"Nothing ran in {builders} on {self.spec.name}, so it has no engines.")
            return []
        with self._session(Event(), progress) as session:
            try:
                for pending in built:
                    agent = session.agent()
                    path = prepare(agent, pending.row.backend, pending.parts[WHOLE_MODEL].runnable)
                    saved = save_engine(agent.download(path), pending.result, folder, progress)
                    progress.note(f"Saved {saved}.")
            except (DeviceLost, DeviceFault) as error:
                return [f"Not every engine of {self.spec.name} was saved. {error}"]
        return []

    def _session(self, stop: Event, progress: Progress) -> closing[Session]:
        return closing(Session(self.spec, self._runtimes, stop, progress))

    def _prepare(self, session: Session) -> None:
        scored = [pending.parts[WHOLE_MODEL] for pending in self._pending if pending.to_score]
        models = list(dict.fromkeys([*self._parts, *scored]))
        for index, model in enumerate(models):
            session.progress.step(f"Sending models to {self.spec.name}", index, len(models))
            if model.failure:
                session.progress.warn(model.failure)
            session.guarded(model, model.prepare)

    def _measure_memory(self, session: Session) -> None:
        """Measure each whole model's memory alone: a runtime's first model pays for its set-up."""
        if not self._options.timing.sampling.measures_memory:
            return
        loading = (whole for whole in self._wholes if not whole.failure)
        wholes = [whole for whole in loading if whole.conditions.peak_mb is None]
        for index, whole in enumerate(wholes):
            session.progress.step(f"Measuring memory on {self.spec.name}", index, len(wholes))
            with session.alone(whole.backend):
                session.guarded(whole, whole.measure_memory)

    def _load(self, session: Session) -> None:
        for index, part in enumerate(self._parts):
            session.progress.step(f"Loading models on {self.spec.name}", index, len(self._parts))
            session.guarded(part, part.loaded_in)
            self._warn_if_wrong(part, session.progress)

    def _warn_if_wrong(self, part: Measurement, progress: Progress) -> None:
        if (part.parity or 0) > part.parity_limit:
            progress.warn(
                f"On {self.spec.name}, {part.runnable.label} is off from the original by "
                f"{part.parity:.2g} of its range, and the limit is {part.parity_limit:.2g}."
            )

    def _time(self, session: Session) -> None:
        timed = [*self._parts, *self._empty.values()]
        timing = self._options.timing
        sampling = timing.sampling.within(timing.time_budget, len(timed))
        locks = self._options.lock_clocks and not all(part.failure for part in self._parts)
        # Nobody else may get the board while its clocks are changed.
        rounds = Rounds(session, sampling, one_process=self._options.lock_clocks)
        try:
            with locked_clocks(self.spec) if locks else nullcontext():
                rounds.time(timed, self._wholes, partial(self._keep_times, sampling))
                rounds.measure_power(self._wholes)
        except EdgemeterError as error:  # the board lets go of its clocks with the link
            if not locks:
                raise
            for measurement in timed:
                measurement.rounds_ms = []
                cause = f"The clocks may not have held. {error}"
                measurement.failure = measurement.failure or cause
        self._keep_times(sampling)

    def _keep_times(self, sampling: Sampling) -> None:
        for pending in self._untimed:
            pending.keep_times(self._empty.get(pending.row.backend), sampling.rounds)

    def _score(self, session: Session) -> None:
        wholes = {
            pending.parts[WHOLE_MODEL]: pending for pending in self._pending if pending.to_score
        }
        for whole, pending in wholes.items():
            scoring = self._benchmark.own_scorings.get(pending.row.bundle.manifest.model.name)
            if scoring and not whole.failure:
                pending.keep_accuracy(scoring.score(session, whole))
        for name, dataset in self._benchmark.datasets.items():
            specs = {
                whole: pending.row.bundle.manifest.task
                for whole, pending in wholes.items()
                if not whole.failure
            }
            models = {whole: spec for whole, spec in specs.items() if spec and spec.name == name}
            scores = score(session, models, dataset, self._options.previews)
            for whole in models:
                wholes[whole].keep_accuracy(scores.get(whole))
