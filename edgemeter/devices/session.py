"""One device's agent for a whole benchmark: it holds the board, and is replaced when it dies."""

import getpass
import socket
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from threading import Event

from edgemeter.devices.agent import Agent, Stopped
from edgemeter.errors import EdgemeterError
from edgemeter.progress import Progress

RECONNECT_PAUSES_SECONDS = (0, 2, 5, 15)
LOCK_WAIT_SECONDS = 900.0
LOCK_POLL_SECONDS = 0.5


class DeviceLost(Exception):
    """No agent can be had, so whatever is still to do on the device fails."""


class Session:
    def __init__(
        self, connect: Callable[[], AbstractContextManager[Agent]], stop: Event, progress: Progress
    ) -> None:
        self._connect, self._stop, self._progress = connect, stop, progress
        self._stack = ExitStack()
        self._agent: Agent | None = None
        self._last_pid: int | None = None
        self.starts = 0

    def agent(self) -> Agent:
        """The running agent, or a fresh one with nothing loaded."""
        if self._agent is None or self._agent.lost:
            self._agent = self._start()
            self.starts += 1
        return self._agent

    def close(self) -> None:
        """End the agent's process. Another starts when one is next needed."""
        self._agent = None
        self._stack.close()

    def pause(self, seconds: float) -> None:
        if self._stop.wait(seconds):
            raise Stopped

    def _start(self) -> Agent:
        for seconds in RECONNECT_PAUSES_SECONDS:
            self.close()
            self.pause(seconds)
            try:
                agent = self._stack.enter_context(self._connect())
                agent.stop = self._stop
                self._claim(agent)
            except EdgemeterError as error:
                cause = str(error)
            else:
                self._last_pid = agent.pid
                return agent
        raise DeviceLost(cause)

    def _claim(self, agent: Agent) -> None:
        user = f"{getpass.getuser()}@{socket.gethostname()}"
        give_up = time.monotonic() + LOCK_WAIT_SECONDS
        while holder := agent.ask(
            "claim", "lock the board", user=user, predecessor=self._last_pid
        ).fields["holder"]:
            if time.monotonic() >= give_up:
                raise DeviceLost(f"{agent.device} is in use by {holder}. Try again later.")
            self._progress.step(f"Waiting for {agent.device}, in use by {holder}")
            self.pause(LOCK_POLL_SECONDS)
