"""The transport for this machine."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from edgemeter.devices.transports.base import EXIT_WAIT_SECONDS, Process, Transport
from edgemeter.errors import EdgemeterError


class LocalTransport(Transport):
    is_remote = False

    @property
    def default_python(self) -> str:
        return sys.executable

    def login_names(self) -> set[str]:
        return set()

    @contextmanager
    def start(self, command: Sequence[str]) -> Iterator[Process]:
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
