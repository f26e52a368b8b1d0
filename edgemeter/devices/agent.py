"""The host's end of a conversation with the agent on one device."""

import hashlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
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


class Agent:
    def __init__(self, device: str, process: Process) -> None:
        self.device = device
        self._process = process

    def ask(
        self, do: str, purpose: str, arrays: Sequence[np.ndarray] = (), **fields: Any
    ) -> protocol.Message:
        """Call the server's `do_<do>`. `purpose` completes "could not ..." in an error."""
        try:
            protocol.send(self._process.stdin, {"do": do, **fields}, arrays)
            reply = protocol.receive(self._process.stdout)
        except (EOFError, OSError) as error:
            raise EdgemeterError(
                f"{self.device} could not {purpose}: the agent stopped "
                f"({self._process.last_words()}). Check the device's free memory and its link, "
                "then run the command again."
            ) from error
        if "error" in reply.fields:
            raise EdgemeterError(f"{self.device} could not {purpose}: {reply.fields['error']}")
        return reply

    def upload(self, path: Path) -> str:
        """Put a file in the device's cache unless it is there. Returns its path on the device."""
        digest, purpose = sha256_of(path), f"store {path}"
        if cached := self.ask("find_file", purpose, sha256=digest).fields["path"]:
            return cached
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
        try:
            protocol.skip_past(process.stdout, bootstrap.GREETING)
            if protocol.read_exactly(process.stdout, 1) == bootstrap.WANTED:
                process.stdin.write(zipapp)
                process.stdin.flush()
            protocol.receive(process.stdout)
        except (EOFError, OSError) as error:
            raise EdgemeterError(
                f"The agent did not start on {device} with {python}: {process.last_words()}. "
                "It needs Python 3.6 or later with numpy (name one with --python), and room in "
                "~/.cache/edgemeter."
            ) from error
        yield Agent(device, process)
