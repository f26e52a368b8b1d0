"""What an export is to write."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from edgemeter.export.quantize.simulation import Inputs
from edgemeter.options.export import Int8Options
from edgemeter.schemas.bundle import ModelInfo
from edgemeter.schemas.enums import Format, Precision
from edgemeter.schemas.task import TaskSpec


@dataclass(frozen=True)
class Request:
    """The user's options, settled for one model and one target."""

    model: ModelInfo
    task: TaskSpec | None
    target: str
    limits: Mapping[Format, Any]  # the target's, for each format
    formats: Sequence[Format]
    precisions: Sequence[Precision]
    optional_formats: Sequence[Format]  # of `formats`: left out, with a warning, if they fail
    frames: Sequence[Inputs]  # real inputs: to calibrate int8 on, and to find overflow in fp16
    int8: Int8Options
    classifies: bool  # the first output is a score for each class
