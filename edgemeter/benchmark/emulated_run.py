"""An emulated board's share of a benchmark: count each file there, and score it on this machine."""

import os
from collections.abc import Callable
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
        """A job for each row with files left to count. All may go at once.

        Each has a process of its own, as the allocator's work depends on what ran before.
        """
        return [partial(self._count, pending, cores) for pending in self._untimed]

    def try_clocks(self, progress: Progress) -> None:
        """Do nothing: a count needs no clock."""

    def measure(self, stop: Event, progress: Progress) -> None:
        """Score the files in this machine's runtimes. Emulated, that would take days."""
        host = DeviceSpec(LOCAL, LOCAL, timeouts=self._options.access.timeouts)
        with closing(Session(host, self._runtimes, stop, progress)) as session:
            self._score(session)

    def _count(
        self,
        pending: PendingResult,
        cores: BoundedSemaphore,
        stop: Event,
        progress: Progress,
    ) -> None:
        row = pending.row
        label = f"Counting {row.backend.name} {row.precision} on {self.spec.name}"
        parts = list(pending.to_time.values())
        while not cores.acquire(timeout=POLL_SECONDS):
            if stop.is_set():
                raise Stopped
        try:
            with closing(Session(self.spec, [row.backend], stop, progress)) as session:
                for done, part in enumerate(parts):
                    progress.step(label, done, len(parts))
                    if part.failure:
                        progress.warn(part.failure)
                    session.guarded(part, part.count)
                    self._warn_if_wrong(part, progress)
                    pending.keep_counts()
        finally:
            cores.release()
