"""What an export is to write."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgemeter.export.bundle import (
    ModelInfo,
)
from edgemeter.export.quantize.simulation import Frame
from edgemeter.export.quantize.variants import Int8Options
from edgemeter.export.targets import Target
from edgemeter.tasks.spec import TaskSpec


@dataclass(frozen=True)
class Request:
    model: ModelInfo
    task: TaskSpec | None
    target: Target
    formats: Sequence[str]
    precisions: Sequence[str]
    optional_formats: Sequence[str] = ()  # of `formats`: left out, with a warning, if they fail
    int8: Int8Options | None = None  # set when `precisions` has int8
    frames: Sequence[Frame] = ()  # real inputs, on which to look for overflow in fp16
