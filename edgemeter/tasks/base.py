"""The `Task` record that each task fills in, and the types of its parts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from edgemeter.options.bench import DataOptions
from edgemeter.schemas.results import Preview
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.dataset import Frame, Reader, Split

PhotoReader = Callable[[], np.ndarray]
Decode = Callable[[Sequence[np.ndarray]], Any]  # takes the outputs in PyTorch's layout


class Scorer(Protocol):
    """Accumulates a task's metrics, one frame at a time."""

    def add(self, prediction: Any, truth: Any) -> None:
        """Score one frame. `prediction` is what `Task.decoder` makes of the model's outputs."""

    def metrics(self) -> dict[str, float]:
        """The scores so far, keyed by the CSV report's columns."""


@dataclass(frozen=True)
class Metric:
    """One score of a task."""

    name: str  # its column in the CSV report
    title: str
    higher_is_better: bool
    unit: str = ""
    decimals: int = 3
    gated: bool = False  # `edgemeter compare` fails when it gets worse

    @property
    def heading(self) -> str:
        return f"{self.title} [{self.unit}]" if self.unit else self.title

    def merit(self, value: float) -> float:
        """The value, signed so that higher is better."""
        return value if self.higher_is_better else -value


@dataclass(frozen=True)
class Pictures:
    """How a task shows its predictions in a report."""

    title: str
    caption: str
    # (frame, prediction, the model's spec) -> what the results keep
    preview: Callable[[Frame, Any, TaskSpec], Preview]
    # (a row of axes, its frame, each file's preview or None): draws from the second axes on
    draw_row: Callable[[Sequence[Any], Preview, Sequence[Preview | None]], None]


@dataclass(frozen=True)
class Agreement:
    """A task's label-free measure of what a quantized model loses against the float one."""

    name: str  # as messages and reports give it
    # (the quantized model's prediction, the float one's) -> a fraction, where 0 is no loss
    measure: Callable[[Any, Any], float]
    # From all outputs to a prediction. None: that is the first, and the others are judged apart.
    decode: Decode | None = None


@dataclass(frozen=True)
class Task:
    """What a model is for: how its data is read, its output scored, and how it is trained."""

    name: str
    metrics: tuple[Metric, ...]  # the first decides which file or epoch is best
    # (path, split, options) -> the frames, and which part of the data they are if it has parts
    find_frames: Callable[[Path, Split, DataOptions], tuple[list[Reader], str]]
    scorer: Callable[[TaskSpec], Scorer]
    objective: str | None  # "module:Class", imported only to train, as it needs torch
    # The training photos at a path, or None where it is not in one of this task's layouts.
    find_photos: Callable[[Path], list[PhotoReader] | None]
    related_files: Callable[[Path], list[Path]] = lambda path: []  # that frames there depend on
    default_crop: float | None = None  # None: the model sees the whole photo, and takes no --crop
    has_unit: bool = False  # then it needs --output-unit
    # From the first output's shape, where that output is one score for each class.
    count_classes: Callable[[Sequence[int]], int] | None = None
    agreement: Agreement | None = None  # without one, int8 is judged by the size of its error
    pictures: Pictures | None = None
    # (metrics, one frame's truth, frames) -> whether a model that ignores the photo scores as much
    is_chance: Callable[[Mapping[str, float], Any, int], bool] = lambda *_: False
    # How a prediction is made of several outputs. Without it, the first output is the prediction.
    decoder: Callable[[TaskSpec], Decode] | None = None


def photos_of(frames: Sequence[Reader]) -> list[PhotoReader]:
    """Readers that return only the photo of each frame."""
    return [partial(lambda read: read().photo, each) for each in frames]
