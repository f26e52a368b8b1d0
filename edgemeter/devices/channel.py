"""Requests and replies between the host and the agent on one device."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from threading import Event, Thread
from typing import Any

import numpy as np

from edgemeter.device_agents import bootstrap, protocol
from edgemeter.devices.inventory import DeviceSpec
from edgemeter.devices.transports.base import Process
from edgemeter.errors import DeviceFault

POLL_SECONDS = 0.1


class Stopped(BaseException):
    """Raised in a device's thread after the user presses Ctrl-C."""


class Channel:
    """Sends requests to an agent, and waits for each reply while its heartbeat continues."""

    def __init__(self, spec: DeviceSpec, process: Process) -> None:
        self.device = spec.name
        self.emulated = spec.emulated
        self._timeouts = spec.timeouts
        self.pid: int | None = None  # on the device
        self.lost = False
        self.stop = Event()  # once set, requests raise Stopped
        self._process = process

    def greet(self, zipapp: bytes) -> None:
        """Do the start-up handshake: send the agent's code if it is wanted, and get its pid."""
        stdin, stdout = self._process.stdin, self._process.stdout

        def exchange() -> protocol.Message:
            protocol.skip_past(stdout, bootstrap.GREETING)
            if protocol.read_exactly(stdout, 1) == bootstrap.WANTED:
                stdin.write(zipapp)
                stdin.flush()
            return protocol.receive(stdout)

        self.pid = self._while_alive(exchange).fields["pid"]

    def request(
        self,
        do: str,
        purpose: str,
        arrays: Sequence[np.ndarray] = (),
        *,
        deadline_seconds: float | None = None,
        **fields: Any,
    ) -> protocol.Message:
        """Call the agent's method `do_<do>`, and return its reply or raise DeviceFault.

        `purpose` completes "could not ..." in an error.
        """
        request = {
            "do": do,
            "deadline_seconds": deadline_seconds or self._timeouts.request,
            **fields,
        }

        def exchange() -> protocol.Message:
            protocol.send(self._process.stdin, request, arrays)
            return protocol.receive(self._process.stdout)

        try:
            reply = self._while_alive(exchange)
        except ConnectionError as error:
            raise DeviceFault(
                f"{self.device} could not {purpose}: the agent stopped "
                f"({error}). Check the device's free memory and its link, "
                "then run the command again."
            ) from error
        if "error" in reply.fields:
            raise DeviceFault(f"{self.device} could not {purpose}: {reply.fields['error']}")
        return reply

    def _while_alive(self, exchange: Callable[[], protocol.Message]) -> protocol.Message:
        """Run an exchange and return its reply. Raises ConnectionError if the agent is lost.

        The device enforces deadlines, so the host need only listen for the heartbeat.
        """
        reply: Future[protocol.Message] = Future()

        def converse() -> None:
            try:
                reply.set_result(exchange())
            except Exception as error:
                reply.set_exception(error)

        self.lost = True  # until the reply is in: half an exchange cannot be taken up again
        Thread(target=converse, daemon=True).start()
        while True:
            if self.stop.is_set():
                raise Stopped
            if wait([reply], POLL_SECONDS).done:
                break
            if time.monotonic() - self._process.last_heartbeat > self._timeouts.silence:
                raise ConnectionError(f"no heartbeat for {self._timeouts.silence:g} s")
        if reply.exception():
            raise ConnectionError(self._process.exit_reason()) from reply.exception()
        self.lost = False
        return reply.result()
