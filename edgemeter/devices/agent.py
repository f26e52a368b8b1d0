"""The agent on a device, with a typed method for each thing that it can do.

A `runner` is a class in `edgemeter.runtimes`, as "module:Class". A failure raises DeviceFault.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgemeter.backends.base import Backend
from edgemeter.devices.channel import Channel
from edgemeter.devices.inventory import DeviceSpec
from edgemeter.devices.zipapp import agent_zipapp, bootstrap_source
from edgemeter.errors import EdgemeterError
from edgemeter.files import sha256_of
from edgemeter.options.sampling import Burst
from edgemeter.schemas.results import BoardState, Conditions, DeviceFacts, Emulation, Work

CHUNK_BYTES = 4 << 20


@dataclass(frozen=True)
class Loaded:
    """A handle to a model that is open in the agent."""

    handle: int
    label: str  # for messages


@dataclass(frozen=True)
class Turn:
    """The times of one burst of inferences, and the board's state after it."""

    ms: list[float]
    blocks_ms: dict[str, list[float]]  # where the runtime can see inside the model
    state: BoardState


class Agent(Channel):
    """One process on the device, which loads, runs and times models on pinned cores."""

    def probe(self, backends: Sequence[Backend] = ()) -> DeviceFacts:
        """The device's facts, with the version of each of these runtimes or why it is missing."""
        runners = {backend.name: backend.runner for backend in backends}
        purpose = f"load {', '.join(runners)}" if runners else "describe itself"
        reply = self.request("probe", purpose, runners=runners).fields
        labels = {name: version["label"] for name, version in reply["versions"].items()}
        system = reply.pop("system")
        if board := self.emulated:  # the kernel and the cores that it sees are this machine's
            emulation = Emulation(known_by=board.known_by, ghz=board.ghz)
            system |= {
                "cpu": board.core.label,
                "system": "Linux under qemu",
                "emulation": emulation,
            }
        return DeviceFacts(name=self.device, runtimes=labels, **system, **reply)

    def state(self) -> BoardState:
        """The board's clocks, temperature and power now."""
        return BoardState(**self.request("state", "read its state").fields)

    def claim(self, user: str, predecessor: int | None) -> str | None:
        """Take the board's lock, or return who has it. `predecessor` is our last agent's pid."""
        reply = self.request("claim", "lock the board", user=user, predecessor=predecessor)
        return reply.fields["holder"]

    def upload(self, path: Path) -> str:
        """Put a file in the device's cache unless it is there. Returns its path on the device."""
        if self.emulated:  # it reads this machine's files
            return str(path.absolute())
        digest = sha256_of(path)
        purpose = f"store {path}"
        if cached := self.request("find_file", purpose, sha256=digest).fields["path"]:
            return cached
        self.request("make_room", purpose, size=path.stat().st_size)
        with path.open("rb") as file:
            for offset in range(0, path.stat().st_size, CHUNK_BYTES):
                chunk = np.frombuffer(file.read(CHUNK_BYTES), np.uint8)
                self.request("write_chunk", purpose, [chunk], sha256=digest, offset=offset)
        return self.request("finish_file", purpose, sha256=digest).fields["path"]

    def download(self, path: str) -> bytes:
        content = bytearray()
        total = 1
        while len(content) < total:
            reply = self.request(
                "read_chunk", f"send {path}", path=path, offset=len(content), size=CHUNK_BYTES
            )
            content += reply.arrays[0].tobytes()
            total = reply.fields["total"]
        return bytes(content)

    def wheels(self, python: str | None, digests: list[str], paths: list[str]) -> str | None:
        """The path on the device of a launcher that runs `python` with these wheels.

        None unless they are unpacked already, or `paths` has them.
        """
        reply = self.request(
            "wheels", "unpack the wheels", digests=digests, paths=paths, python=python
        )
        return reply.fields["python"]

    def prepare(self, runner: str, path: str, purpose: str, seconds: float, **options: Any) -> str:
        """Do a runtime's slow work on a model within `seconds`, and return the product's path."""
        reply = self.request(
            "prepare", purpose, deadline_seconds=seconds, runner=runner, path=path, **options
        )
        return reply.fields["path"]

    def load(self, runner: str, path: str, label: str, **options: Any) -> Loaded:
        """Open the model at `path` on the device, in a runtime."""
        reply = self.request("open", f"load {label}", runner=runner, path=path, **options)
        return Loaded(reply.fields["handle"], label)

    def load_frame(self, network: Loaded, **options: Any) -> Loaded:
        """A model from a photo to its answer, around a network that has run."""
        label = f"a whole frame of {network.label}"
        reply = self.request("open_frame", f"load {label}", handle=network.handle, **options)
        return Loaded(reply.fields["handle"], label)

    def infer(self, model: Loaded, inputs: Sequence[np.ndarray]) -> tuple[list[np.ndarray], float]:
        """Run one inference, and return its outputs and its time in ms.

        These inputs stay in place for `time`.
        """
        reply = self.request("infer", f"run {model.label}", inputs, handle=model.handle)
        return reply.arrays, reply.fields["ms"]

    def count(self, model: Loaded, inputs: Sequence[np.ndarray]) -> tuple[list[np.ndarray], Work]:
        """Run one inference on an emulated board, and return its outputs and its work."""
        reply = self.request("count", f"run {model.label}", inputs, handle=model.handle)
        return reply.arrays, Work(**reply.fields["work"])

    def count_frame(self, frame: Loaded, photo: np.ndarray) -> tuple[Work, dict[str, int]]:
        """The work of one frame on an emulated board, and the instructions of each of its steps."""
        reply = self.request("count", f"run {frame.label}", [photo], handle=frame.handle)
        return Work(**reply.fields["work"]), reply.fields["steps"]

    def footprint(self, model: Loaded) -> Conditions:
        """The load time and peak memory of the model that was loaded last."""
        reply = self.request("footprint", f"measure the memory of {model.label}")
        return Conditions(**reply.fields)

    def time(self, model: Loaded, burst: Burst) -> Turn:
        """Time one burst of inferences, on the inputs last given to `infer`."""
        reply = self.request("time", f"time {model.label}", handle=model.handle, **vars(burst))
        state = BoardState(queued=reply.fields["queued"], **reply.fields["state"])
        return Turn(reply.fields["ms"], reply.fields["blocks_ms"], state)

    def power(self, model: Loaded, seconds: float) -> tuple[float | None, float | None]:
        """The mean watts over inferences back to back, and the millijoules for one."""
        reply = self.request(
            "power", f"measure the power of {model.label}", handle=model.handle, seconds=seconds
        )
        return reply.fields["watts"], reply.fields["millijoules"]

    def hold_frames(self, frames: Sequence[Sequence[np.ndarray]]) -> None:
        """Send the inputs of a batch of frames, which the agent keeps for `predict`."""
        arrays = [array for inputs in frames for array in inputs]
        self.request("hold_frames", "take a batch of frames", arrays, inputs=len(frames[0]))

    def predict(self, model: Loaded, outputs: int | None = 1) -> list[list[np.ndarray]]:
        """The model's first `outputs` outputs, or all, for each frame that is held."""
        reply = self.request("predict", f"run {model.label}", handle=model.handle, outputs=outputs)
        count = reply.fields["outputs"]
        return [list(reply.arrays[at : at + count]) for at in range(0, len(reply.arrays), count)]


@contextmanager
def start_agent(spec: DeviceSpec) -> Iterator[Agent]:
    """A fresh agent process, which ends with the block."""
    zipapp = agent_zipapp()
    python = spec.interpreter
    digest = hashlib.sha256(zipapp).hexdigest()
    command = [python, "-c", bootstrap_source(), digest, str(len(zipapp)), str(spec.threads)]
    with spec.transport.start(command) as process:
        agent = Agent(spec, process)
        try:
            agent.greet(zipapp)
        except ConnectionError as error:
            raise EdgemeterError(
                f"The agent did not start on {spec.address} with {python}: {error}. "
                "It needs Python 3.6 or later with numpy (name one with --python), and room in "
                "~/.cache/edgemeter."
            ) from error
        yield agent
