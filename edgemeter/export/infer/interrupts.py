"""Lets Ctrl-C end a job between two frames."""

import signal
from contextlib import contextmanager
from typing import Any, Iterator


class Interrupts:
    """Turns Ctrl-C and a request to end into KeyboardInterrupt, where nothing is half written."""

    def __init__(self) -> None:
        self._is_busy = self._is_waiting = False
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, self._handle)

    def _handle(self, *_: Any) -> None:
        if self._is_waiting or not self._is_busy:  # a second one does not wait
            raise KeyboardInterrupt
        self._is_waiting = True

    @contextmanager
    def put_off(self) -> Iterator[None]:
        """An interrupt within the block comes at its end."""
        self._is_busy = True
        try:
            yield
        finally:
            self._is_busy = False
        if self._is_waiting:
            self._is_waiting = False
            raise KeyboardInterrupt
