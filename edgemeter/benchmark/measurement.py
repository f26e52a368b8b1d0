"""What is measured of one runnable, over however many agent processes it takes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from edgemeter.backends.base import Backend, Processor
from edgemeter.backends.runnable import Runnable
from edgemeter.devices import loading
from edgemeter.devices.agent import Agent, Loaded
from edgemeter.export.parity import (
    FLOAT32_TOLERANCE,
    INT8_ALLOWANCE,
    float16_limit,
    parity_error,
)
from edgemeter.runtimes.base import WITHOUT_COPIES
from edgemeter.runtimes.tensors import from_file, to_file
from edgemeter.schemas.bundle import WHOLE_MODEL, Part
from edgemeter.schemas.enums import Method, Precision
from edgemeter.schemas.results import FRAME, Conditions, Timing, Work

# Past this many instructions, what a process does only once is under 0.02% of an inference.
_LONG_INFERENCE = 50_000_000
# Below this many, the allocator's varying few hundred would show, so the least of several counts.
_SHORT_INFERENCE, _SHORT_REPEATS = 1_000_000, 12


def count_warm(
    agent: Agent, backend: Backend, model: Loaded, inputs: Sequence[np.ndarray]
) -> tuple[list[np.ndarray], Work]:
    """The outputs and the work of a warm inference. Emulation is slow, so the first may serve."""
    outputs, work = agent.count(model, inputs)
    if not backend.starts_lazily and work.instructions >= _LONG_INFERENCE:
        return outputs, work
    repeats = _SHORT_REPEATS if work.instructions < _SHORT_INFERENCE else 1
    counts = (agent.count(model, inputs) for _ in range(repeats))
    return min(counts, key=lambda count: count[1].instructions)


@dataclass(eq=False)
class Measurement:
    """A runnable on a device, with its samples so far or the cause of its failure."""

    backend: Backend
    runnable: Runnable
    parity: float | None = None  # from its first inference
    first_ms: float | None = None
    rounds_ms: list[list[float]] = field(default_factory=list)
    block_rounds_ms: dict[str, list[list[float]]] = field(default_factory=dict)  # seen inside it
    processes: list[int] = field(default_factory=list)  # which one ran each round
    run: str = ""  # shared by those that took turns
    conditions: Conditions = field(default_factory=Conditions)
    work: Work | None = None  # in place of samples, on an emulated board
    failure: str | None = None
    warm: bool = False  # in the agent that has it now
    _loaded: tuple[Agent, Loaded] | None = None

    def resume(self, timings: Sequence[Timing], part: str) -> None:
        """Take over the rounds of this part's unfinished timing, and of the blocks seen in it."""
        own = next(timing for timing in timings if timing.part == part).model_copy(deep=True)
        self.rounds_ms = own.rounds_ms
        self.processes = own.processes
        self.run = own.run
        self.conditions = own.conditions or Conditions()
        self.block_rounds_ms = {
            timing.part: list(timing.rounds_ms)
            for timing in timings
            if timing.method == Method.HOOKS
        }
        self.block_rounds_ms |= own.steps_ms
        if own.without_copies_ms:
            self.block_rounds_ms[WITHOUT_COPIES] = own.without_copies_ms

    def prepare(self, agent: Agent) -> None:
        loading.prepare(agent, self.backend, self.runnable)

    def measure_memory(self, agent: Agent) -> None:
        """Measure the load time and the peak memory, in an agent that holds no other model."""
        footprint = agent.footprint(self.loaded_in(agent))
        self.conditions.load_ms, self.conditions.peak_mb = footprint.load_ms, footprint.peak_mb

    def loaded_in(self, agent: Agent) -> Loaded:
        """The model as loaded in this agent, loading it first if need be.

        A newly loaded model is run on its sample, whose inputs stay in place for timing.
        """
        if self._loaded and self._loaded[0] is agent:
            return self._loaded[1]
        runnable = self.runnable
        model = loading.load(agent, self.backend, runnable)
        outputs, ms = agent.infer(model, to_file(runnable.sample.inputs, runnable.inputs))
        if self._loaded is None:
            self._check(outputs)
            self.first_ms = ms if self.backend.processor == Processor.ACCELERATOR else None
            self.conditions.load_ms = self.conditions.load_ms or agent.footprint(model).load_ms
        self._loaded = (agent, model)
        self.warm = False
        return model

    def count(self, agent: Agent) -> None:
        """Count an inference on an emulated board, and check its outputs."""
        runnable = self.runnable
        model = loading.load(agent, self.backend, runnable)
        inputs = to_file(runnable.sample.inputs, runnable.inputs)
        outputs, self.work = count_warm(agent, self.backend, model, inputs)
        self._check(outputs)
        self._loaded = (agent, model)

    @property
    def is_given_up(self) -> bool:
        """Whether it has failed, or what it rests on has."""
        return bool(self.failure)

    def _check(self, outputs: Sequence[np.ndarray]) -> None:
        if expected := self.runnable.sample.outputs:
            self.parity = parity_error(from_file(outputs, self.runnable.outputs), expected)

    @property
    def parity_limit(self) -> float:
        """The error on the device past which the file counts as wrong there."""
        if (file := self.runnable.file) is None or math.isnan(file.parity):
            return FLOAT32_TOLERANCE
        if file.precision == Precision.FP16:
            return float16_limit(self.runnable.sample.outputs)
        # Kernels round differently, so the error may double from what it was at export.
        usual = max(file.parity, file.quantization.loss if file.quantization else 0)
        return 2 * usual + (INT8_ALLOWANCE if file.precision.is_quantized else FLOAT32_TOLERANCE)


def timings_of(
    parts: Sequence[Part], measured: Mapping[str, Measurement], rounds: int
) -> list[Timing]:
    """The timings to store, from measurements by part. A finished one has its `rounds`."""
    timings = []
    # Blocks may compile for an accelerator where the whole model does not.
    whole = measured.get(WHOLE_MODEL)
    for part in parts:
        if own := measured.get(part.name):
            file = own.runnable.file
            timing = Timing(
                part=part.name,
                method=Method.WHOLE if part.name in (WHOLE_MODEL, FRAME) else Method.BLOCK_FILE,
                file=file.path if file else "",
                rounds_ms=own.rounds_ms,
                parity=own.parity,
                parity_limit=own.parity_limit,
                first_ms=own.first_ms,
                edge_tpu=file.edge_tpu if file else None,
                without_copies_ms=own.block_rounds_ms.get(WITHOUT_COPIES),
                steps_ms=own.block_rounds_ms if part.name == FRAME else {},
                conditions=own.conditions,
            )
        elif (own := whole) and (hooked := own.block_rounds_ms.get(part.name)):
            timing = Timing(part=part.name, method=Method.HOOKS, file="", rounds_ms=hooked)
            timing.conditions = Conditions(states=own.conditions.states)
        else:
            continue
        timing.module = part.module
        timing.processes = list(own.processes)
        timing.run = own.run
        timing.unfinished = len(timing.rounds_ms) < rounds
        timings.append(timing)
    return timings
