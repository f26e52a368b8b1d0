"""The `Runner` interface, which the agent uses to drive every runtime."""

import re
from abc import ABC, abstractmethod
from typing import Any, Dict, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

SOURCE = "source"  # the entry of a recorded PyTorch module's .npz that is not a weight
WITHOUT_COPIES = "without copies"  # a GPU's share of an inference, reported like a block in it

Steps = Dict[str, List[float]]  # from a profiler's `steps`: the seconds of each step, in every run


class Version(NamedTuple):
    """A runtime's version: as text for people, and as numbers for the host to decide by."""

    label: str
    number: Tuple[int, ...]  # major and minor
    compute_capability: Optional[Tuple[int, int]] = None  # of its GPU
    has_fp16: bool = False  # whether it can compute in float16 on this CPU
    library: Optional[int] = None  # the version of an accelerator's own library


def version_number(text: str) -> Tuple[int, ...]:
    """The major and minor numbers of a version such as "1.10.0rc1"."""
    return tuple(map(int, re.findall(r"\d+", text)[:2]))


class Runner(ABC):
    """One model, opened in one runtime. Only `run` is ever on the clock.

    A subclass imports its runtime late, so that a board needs only the one in use.
    """

    threads = 1  # for every model of the process, which is pinned to as many cores

    @staticmethod
    @abstractmethod
    def version() -> Version:
        """The runtime's version. Raises where the device lacks the runtime."""

    @staticmethod
    def prepare(path: str, **options: Any) -> str:
        """Do slow work on a model ahead of its loading. Returns the path of what that made."""
        return path

    @abstractmethod
    def __init__(self, path: str) -> None:
        """Load the model."""

    @abstractmethod
    def set_inputs(self, inputs: Sequence[np.ndarray]) -> None:
        """Put the inputs, in the model's order, where `run` reads them without a copy."""

    @abstractmethod
    def run(self) -> None:
        """Do one inference, and return when it has finished."""

    @abstractmethod
    def get_outputs(self) -> List[np.ndarray]:
        """Copies of the last inference's outputs, in the model's order."""

    @abstractmethod
    def close(self) -> None:
        """Free the model."""

    def predict(self, inputs: Sequence[np.ndarray]) -> List[np.ndarray]:
        """The outputs for these inputs, with as few copies as the runtime allows."""
        self.set_inputs(inputs)
        self.run()
        return self.get_outputs()

    def restore_inputs(self) -> None:  # noqa: B027
        """Put the same inputs back, where the runtime may reuse their memory as it runs."""

    def block_seconds(self) -> Dict[str, float]:
        """Each block's time in the last inference, where the runtime can see inside a model."""
        return {}
