"""A program running on a device, seen as three streams, and how to start one locally."""

import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import Thread
from typing import IO

from edgemeter.device_agents.watchdog import HEARTBEAT
from edgemeter.errors import EdgemeterError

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


@contextmanager
def local_process(command: Sequence[str]) -> Iterator[Process]:
    """A program running on this machine, which ends with the block."""
    pipe = subprocess.PIPE
    try:
        # In a session of its own, or Ctrl-C would reach it first and look like a crash.
        child = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
    except OSError as error:
        raise EdgemeterError(
            f"Cannot start {command[0]}: {error.strerror}. Give --python the path of a Python."
        ) from error

    def exit_status() -> int | None:
        with suppress(subprocess.TimeoutExpired):
            child.wait(EXIT_WAIT_SECONDS)
        return child.returncode

    assert child.stdin and child.stdout and child.stderr
    try:
        yield Process(child.stdin, child.stdout, child.stderr.read1, exit_status)  # type: ignore[attr-defined]
    finally:
        child.stdin.raw.close()  # type: ignore[attr-defined]  # a flush could block
        if exit_status() is None:
            child.kill()
            child.wait()
        child.stdout.close()
        child.stderr.close()
