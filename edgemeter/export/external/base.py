"""What is asked of a model file that another tool wrote."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgemeter.errors import EdgemeterError
from edgemeter.export.problems import Problem
from edgemeter.schemas.edgetpu import EdgeTpuMapping
from edgemeter.schemas.enums import Format, Precision


@dataclass(frozen=True)
class Input:
    name: str
    shape: tuple[int | None, ...] | None  # None: a length, or the whole shape, is left open
    dtype: str  # numpy's name for what the runtime is given

    @property
    def dynamic(self) -> bool:
        return self.shape is None or None in self.shape

    def __str__(self) -> str:
        lengths = (None,) if self.shape is None else self.shape
        return f"{self.name} ({'x'.join(str(each or '?') for each in lengths)})"


class ExternalFile(ABC):
    """A model file that another tool wrote."""

    FORMAT: Format
    inputs: list[Input]
    precision: Precision
    compiled = False  # for the Edge TPU

    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    def beyond(self, limits: Any) -> list[Problem]:
        """Where the file goes past the limits of its format's reader."""

    @abstractmethod
    def load_here(self) -> None:
        """Raises whatever this machine's runtime raises."""

    def problems(self, limits: Any) -> list[Problem]:
        """What even a new runtime refuses is malformed, in some way that no table lists."""
        if found := self.beyond(limits):
            return found
        try:
            self.load_here()
        except Exception as error:  # onnxruntime's errors share no narrower base
            words = " ".join(str(error).split()).rstrip(".")
            return [Problem(f"This machine's runtime refuses it too: {words}")]
        return []

    def notes(self) -> list[str]:
        """What to know of the file even where it loads."""
        return [f"The input {each} has a dynamic shape." for each in self.inputs if each.dynamic]

    def edge_tpu_estimate(self, limits: Any) -> EdgeTpuMapping | None:
        """For a file that the Edge TPU compiler could take."""
        return None

    def standalone(self, scratch: Path) -> Path:
        """The model as one file, which can be sent to a device."""
        return self.path

    def _damaged(self, found: str) -> EdgemeterError:
        return EdgemeterError(
            f"{self.path} is damaged, or is not a .{self.FORMAT} file: {found}. "
            "Copy or download it again."
        )
