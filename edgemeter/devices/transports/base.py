"""The `Transport` interface, and the running program that a transport returns."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from threading import Thread
from typing import IO

from edgemeter.device_agents.watchdog import HEARTBEAT
from edgemeter.progress import Progress

STDERR_KEPT_BYTES = 4096
EXIT_WAIT_SECONDS = 2.0


class Process:
    """A running program's stdin and stdout, with the end of its stderr and its heartbeat.

    A thread drains stderr all the time, since a program whose stderr is full stops answering.
    """

    def __init__(
        self,
        stdin: IO[bytes],
        stdout: IO[bytes],
        read_stderr: Callable[[int], bytes],
        exit_status: Callable[[], int | None],
    ) -> None:
        self.stdin = stdin
        self.stdout = stdout
        self._exit_status = exit_status
        self.last_heartbeat = time.monotonic()
        self._stderr_tail = b""
        self._drain = Thread(target=self._keep_tail, args=(read_stderr,), daemon=True)
        self._drain.start()

    def _keep_tail(self, read: Callable[[int], bytes]) -> None:
        with suppress(OSError, ValueError):  # the stream was closed under us
            while chunk := read(1 << 16):
                text = self._stderr_tail + chunk
                if HEARTBEAT in text:
                    self.last_heartbeat = time.monotonic()
                self._stderr_tail = text.replace(HEARTBEAT, b"")[-STDERR_KEPT_BYTES:]

    def exit_reason(self) -> str:
        """Why the program ended, as far as is known: its last line on stderr, and its status."""
        self._drain.join(EXIT_WAIT_SECONDS)
        last_line = self._stderr_tail.decode(errors="replace").strip().splitlines()[-1:]
        status = self._exit_status()
        if status is None:
            ending = "it was killed, or the connection was lost"
        else:
            ending = f"killed by signal {-status}" if status < 0 else f"exit status {status}"
        return "; ".join([*(line[-300:] for line in last_line), ending])


class Transport(ABC):
    """A way to start programs on one device."""

    is_remote: bool  # else the device computes on this machine's cores

    @property
    @abstractmethod
    def default_python(self) -> str:
        """The Python that runs the agent unless the user names one."""

    def set_up(self, progress: Progress) -> None:  # noqa: B027
        """Fetch what this machine needs before it can start programs on the device."""

    @abstractmethod
    def start(self, command: Sequence[str]) -> AbstractContextManager[Process]:
        """A program running on the device, which ends with the block."""

    @abstractmethod
    def login_names(self) -> set[str]:
        """The host and the user that it logs in to, which stored files must not show."""
