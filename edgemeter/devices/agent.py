"""The host's end of a conversation with the agent on one device."""

import hashlib
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread
from typing import Any

import numpy as np

from edgemeter.device_agents import bootstrap, protocol
from edgemeter.devices.process import Process, local_process
from edgemeter.devices.ssh import ssh_process
from edgemeter.devices.zipapp import agent_zipapp, bootstrap_source
from edgemeter.errors import EdgemeterError
from edgemeter.files import sha256_of

LOCAL = "local"
CHUNK_BYTES = 4 << 20
DEADLINE_SECONDS = 180.0  # for one request, unless it names its own
SILENCE_SECONDS = 30.0  # without a heartbeat, after which the link counts as lost
POLL_SECONDS = 0.1


class DeviceFault(EdgemeterError):
    """A request failed on the device. The agent may have gone with it: see `Agent.lost`."""


class Stopped(BaseException):
    """Ctrl-C, as a device's own thread sees it."""


class Agent:
    def __init__(self, device: str, process: Process) -> None:
        self.device = device
        self.pid: int | None = None  # on the device
        self.lost = False
        self.stop = Event()  # once set, requests raise Stopped
        self._process = process

    def greet(self, zipapp: bytes) -> None:
        """Hand the bootstrap the agent's code if it wants it, and wait for the agent."""
        stdin, stdout = self._process.stdin, self._process.stdout

        def exchange() -> protocol.Message:
            protocol.skip_past(stdout, bootstrap.GREETING)
            if protocol.read_exactly(stdout, 1) == bootstrap.WANTED:
                stdin.write(zipapp)
                stdin.flush()
            return protocol.receive(stdout)

        self.pid = self._while_alive(exchange).fields["pid"]

    def ask(
        self,
        do: str,
        purpose: str,
        arrays: Sequence[np.ndarray] = (),
        deadline_seconds: float | None = None,
        **fields: Any,
    ) -> protocol.Message:
        """Call the server's `do_<do>`. `purpose` completes "could not ..." in an error."""
        request = {"do": do, "deadline_seconds": deadline_seconds or DEADLINE_SECONDS, **fields}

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
        """The device enforces deadlines, so the host need only listen for the heartbeat."""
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
            if time.monotonic() - self._process.last_heartbeat > SILENCE_SECONDS:
                raise ConnectionError(f"no heartbeat for {SILENCE_SECONDS:g} s")
        if reply.exception():
            raise ConnectionError(self._process.last_words()) from reply.exception()
        self.lost = False
        return reply.result()

    def upload(self, path: Path) -> str:
        """Put a file in the device's cache unless it is there. Returns its path on the device."""
        digest, purpose = sha256_of(path), f"store {path}"
        if cached := self.ask("find_file", purpose, sha256=digest).fields["path"]:
            return cached
        self.ask("make_room", purpose, size=path.stat().st_size)
        with path.open("rb") as file:
            for offset in range(0, path.stat().st_size, CHUNK_BYTES):
                chunk = np.frombuffer(file.read(CHUNK_BYTES), np.uint8)
                self.ask("write_chunk", purpose, [chunk], sha256=digest, offset=offset)
        return self.ask("finish_file", purpose, sha256=digest).fields["path"]


@contextmanager
def start_agent(
    device: str, python: str | None = None, ssh_config: Path | None = None
) -> Iterator[Agent]:
    """A fresh agent process, which ends with the block."""
    zipapp = agent_zipapp()
    python = str(python or (sys.executable if device == LOCAL else "python3"))
    digest = hashlib.sha256(zipapp).hexdigest()
    command = [python, "-c", bootstrap_source(), digest, str(len(zipapp))]
    starting = (
        local_process(command) if device == LOCAL else ssh_process(device, ssh_config, command)
    )
    with starting as process:
        agent = Agent(device, process)
        try:
            agent.greet(zipapp)
        except ConnectionError as error:
            raise EdgemeterError(
                f"The agent did not start on {device} with {python}: {error}. "
                "It needs Python 3.6 or later with numpy (name one with --python), and room in "
                "~/.cache/edgemeter."
            ) from error
        yield agent
