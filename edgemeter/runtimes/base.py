"""What the agent asks of every runtime."""

from abc import ABC, abstractmethod
from typing import Dict, List, Sequence

import numpy as np


class Runner(ABC):
    """One model, opened in one runtime on one thread. Only `run` is ever on the clock.

    A subclass imports its runtime late, so that a board needs only the one in use.
    """

    FORMAT = ""  # of the bundle's files that it opens
    UPLOADS_WEIGHTS = False  # in its first inference, which is then reported apart

    @staticmethod
    @abstractmethod
    def version() -> str:
        """The runtime's version. Raises where the device lacks the runtime."""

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

    def restore_inputs(self) -> None:  # noqa: B027
        """Put the same inputs back, where the runtime may reuse their memory as it runs."""

    def block_seconds(self) -> Dict[str, float]:
        """Each block's time in the last inference, where the runtime can see inside a model."""
        return {}
