"""An emulated board's share of a benchmark: count each file there, and score it on this machine."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from threading import BoundedSemaphore, Event

from edgemeter.benchmark.device_run import DeviceRun
from edgemeter.benchmark.pending import PendingResult
from edgemeter.benchmark.session import Session
from edgemeter.devices.channel import POLL_SECONDS, Stopped
from edgemeter.devices.inventory import DeviceSpec
from edgemeter.options.bench import LOCAL
from edgemeter.progress import Progress

MAX_EMULATORS = 8  # at once; each holds its models in memory


def free_cores() -> BoundedSemaphore:
    """A token for each emulator that may run at once."""
    return BoundedSemaphore(min(len(os.sched_getaffinity(0)), MAX_EMULATORS))


class EmulatedRun(DeviceRun):
    """Runs the rows of an emulated board. Its `countings` come first, and then `measure`."""

    def countings(self, cores: BoundedSemaphore) -> list[Callable[[Event, Progress], None]]:
        """A job for each runtime and precision with files left to count. All may go at once."""
        groups: dict[object, list[PendingResult]] = {}
        for pending in self._untimed:
            groups.setdefault((pending.row.backend, pending.row.precision), []).append(pending)
        return [partial(self._count, group, cores) for group in groups.values()]

    def try_clocks(self, progress: Progress) -> None:
        """Do nothing: a count needs no clock."""

    def measure(self, stop: Event, progress: Progress) -> None:
        """Score the files in this machine's runtimes. Emulated, that would take days."""
        host = DeviceSpec(LOCAL, LOCAL, timeouts=self._options.access.timeouts)
        with closing(Session(host, self._runtimes, stop, progress)) as session:
            self._score(session)

    def _count(
        self,
        group: Sequence[PendingResult],
        cores: BoundedSemaphore,
        stop: Event,
        progress: Progress,
    ) -> None:
        row = group[0].row
        label = f"Counting {row.backend.name} {row.precision} on {self.spec.name}"
        parts = [(pending, part) for pending in group for part in pending.to_time.values()]
        while not cores.acquire(timeout=POLL_SECONDS):
            if stop.is_set():
                raise Stopped
        try:
            with closing(Session(self.spec, [row.backend], stop, progress)) as session:
                for done, (pending, part) in enumerate(parts):
                    progress.step(label, done, len(parts))
                    if part.failure:
                        progress.warn(part.failure)
                    session.guarded(part, part.count)
                    self._warn_if_wrong(part, progress)
                    pending.keep_counts()
        finally:
            cores.release()
