"""Measures a whole frame: a bundle's code, from a camera's pixels to the answer."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
from pydantic_core import to_json

from edgemeter.benchmark.measurement import Measurement
from edgemeter.devices.agent import Agent, Loaded
from edgemeter.export.infer.writing import pipeline_modules
from edgemeter.fingerprints import fingerprint
from edgemeter.planning.rows import Row
from edgemeter.schemas.bundle import INFER_MODULES, Bundle, Part
from edgemeter.schemas.results import CAMERA_SIZE, FRAME
from edgemeter.schemas.task import DetectionOutput, TaskSpec
from edgemeter.tasks.detection.own_head import head_code, head_file
from edgemeter.tasks.drawn_photos import drawn_photo
from edgemeter.tasks.thresholds import CONFIDENT

FRAME_PART = Part(name=FRAME, module="", sample="")


def why_no_frame(bundle: Bundle, may_run_head: bool) -> str | None:
    """Why a bundle's frames cannot be timed: None if they can, and "" if that needs no word."""
    manifest, task = bundle.manifest, bundle.manifest.scored_task
    if not (task and task.preprocessing.checked):
        return ""
    if [(*shape[:2], len(shape)) for shape in bundle.input_shapes] != [(1, 3, 4)]:
        return ""
    start = f"{manifest.model.name} gets no time for a whole frame, as"
    if head_file(task) and not may_run_head:
        return f"{start} that would run its own head. If you trust the bundle, add --allow-code."
    # The agent runs our copy of the bundle's code, so that a bundle cannot bring any other.
    for name, source in pipeline_modules(task).items():
        path = bundle.folder / INFER_MODULES / name
        if not (path.is_file() and path.read_bytes() == source):
            return f"{start} its code is not this edgemeter's. Export it again."
    return None


def frame_key(row: Row, task: TaskSpec) -> str:
    """What a frame's time depends on, beside what its network's does."""
    code = [source.decode() for _, source in sorted(pipeline_modules(task).items())]
    return fingerprint(code, head_code(task), row.device.facts.pillow)


@cache
def _photo() -> np.ndarray:
    return drawn_photo(CAMERA_SIZE)


@dataclass(eq=False, kw_only=True)
class FrameMeasurement(Measurement):
    """The frames around a network, which it shares with that network's own measurement."""

    network: Measurement
    task: TaskSpec
    step_instructions: dict[str, int] = field(default_factory=dict)

    def prepare(self, agent: Agent) -> None:
        self.network.prepare(agent)

    def loaded_in(self, agent: Agent) -> Loaded:
        if not (self._loaded and self._loaded[0] is agent):
            frame = self._load(agent)
            agent.infer(frame, [_photo()])
            self._loaded, self.warm = (agent, frame), False
        return self._loaded[1]

    def count(self, agent: Agent) -> None:
        self.work, self.step_instructions = agent.count_frame(self._load(agent), _photo())

    @property
    def is_given_up(self) -> bool:
        return bool(self.failure or self.network.failure)

    def _load(self, agent: Agent) -> Loaded:
        task = self.task
        head = head_file(task)
        if isinstance(task.output, DetectionOutput):  # as infer.py shows them
            task = task.with_output(min_score=max(CONFIDENT, task.output.min_score))
        entries = to_json({"file": self.runnable.file, "task": task}, inf_nan_mode="null").decode()
        network = self.network.loaded_in(agent)
        return agent.load_frame(network, entries=entries, head=agent.upload(head) if head else "")
