"""Keeps an agent running on one device for a whole benchmark, and replaces it when it dies."""

import getpass
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from threading import Event
from typing import TypeVar

from edgemeter.backends.base import Backend
from edgemeter.benchmark.measurement import Measurement
from edgemeter.devices.agent import Agent, Loaded, start_agent
from edgemeter.devices.channel import Stopped
from edgemeter.devices.inventory import DeviceSpec
from edgemeter.devices.probe import read_facts
from edgemeter.errors import DeviceFault, EdgemeterError
from edgemeter.progress import Progress

LOCK_POLL_SECONDS = 0.5
Outcome = TypeVar("Outcome")


class DeviceLost(EdgemeterError):
    """No agent can be started or get the lock, so all remaining work on the device fails."""


class Session:
    """Provides an agent that holds the board's lock, and restarts it after a fault.

    A fault costs only what was running.
    """

    def __init__(
        self, spec: DeviceSpec, runtimes: Sequence[Backend], stop: Event, progress: Progress
    ) -> None:
        self.spec = spec
        self.progress = progress
        self._runtimes = runtimes
        self._stop = stop
        self._stack = ExitStack()
        self._agent: Agent | None = None
        self._last_pid: int | None = None
        self._lost: DeviceLost | None = None

    def attempt(
        self, measurement: Measurement, action: Callable[[Agent, Loaded], Outcome]
    ) -> Outcome | None:
        """Call `action` on a measurement's model, loading it if need be, and return the result.

        A fault is recorded as the measurement's failure. From then on, this returns None.
        """
        return self.guarded(measurement, lambda agent: action(agent, measurement.loaded_in(agent)))

    def guarded(
        self, measurement: Measurement, action: Callable[[Agent], Outcome]
    ) -> Outcome | None:
        """As `attempt`, but without loading the model."""
        if self._lost and not measurement.failure:
            measurement.failure = str(self._lost)
        if measurement.is_given_up:
            return None
        try:
            return action(self.agent())
        except (DeviceFault, DeviceLost) as fault:
            self._lost = fault if isinstance(fault, DeviceLost) else None
            measurement.failure = str(fault)
            self.progress.warn(measurement.failure)
            return None

    @contextmanager
    def alone(self, runtime: Backend) -> Iterator[None]:
        """Within the block, the agent is a fresh process that has imported only this runtime."""
        self.close()
        usual = self._runtimes
        self._runtimes = [runtime]
        try:
            yield
        finally:
            self._runtimes = usual
            self.close()

    def agent(self) -> Agent:
        """The running agent, or a fresh one with nothing loaded."""
        if self._agent is None or self._agent.lost:
            self._agent = self._start()
        return self._agent

    def close(self) -> None:
        """End the agent's process. Another starts when one is next needed."""
        self._agent = None
        self._stack.close()

    def pause(self, seconds: float) -> None:
        """Sleep for `seconds`, or raise Stopped as soon as the benchmark is interrupted."""
        if self._stop.wait(seconds):
            raise Stopped

    def _start(self) -> Agent:
        for seconds in self.spec.timeouts.reconnect_pauses:
            self.close()
            self.pause(seconds)
            try:
                agent = self._stack.enter_context(start_agent(self.spec))
                agent.stop = self._stop
                if not self.spec.emulated:  # a count does not depend on what else runs
                    self._claim(agent)  # first, as an accelerator may serve only one process
                # Imported now, the runtimes add to no model's load time.
                read_facts(agent, self._runtimes, only=True)
            except DeviceLost:  # another user has the board, and the wait is over
                raise
            except EdgemeterError as error:
                cause = str(error)
            else:
                self._last_pid = agent.pid
                return agent
        raise DeviceLost(cause)

    def _claim(self, agent: Agent) -> None:
        user = f"{getpass.getuser()}@{socket.gethostname()}"
        give_up = time.monotonic() + self.spec.timeouts.lock_wait
        while holder := agent.claim(user, self._last_pid):
            if time.monotonic() >= give_up:
                raise DeviceLost(f"{agent.device} is in use by {holder}. Try again later.")
            self.progress.step(f"Waiting for {agent.device}, in use by {holder}")
            self.pause(LOCK_POLL_SECONDS)
