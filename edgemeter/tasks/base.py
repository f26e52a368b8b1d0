"""The `Task` record that each task fills in, and the types of its parts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from edgemeter.errors import EdgemeterError
from edgemeter.options.bench import DataOptions
from edgemeter.schemas.results import Preview
from edgemeter.schemas.task import NamedClasses, Output, TaskSpec
from edgemeter.tasks.class_list import ClassList
from edgemeter.tasks.dataset import Frame, FrameList, Reader, Split
from edgemeter.tasks.images import preprocess
from edgemeter.tasks.resizing import Size
from edgemeter.tasks.scores import Outputs

PhotoReader = Callable[[], np.ndarray]
Inputs = Sequence[np.ndarray]
Run = Callable[[Inputs], Outputs]  # a model on this machine, in PyTorch's layout


class Scorer(Protocol):
    """Accumulates a task's metrics, one frame at a time."""

    def add(self, outputs: Outputs, frame: Frame) -> None:
        """Take in a model's outputs for one frame, with that frame's truth."""

    def metrics(self) -> dict[str, float]:
        """The scores so far, keyed by the CSV report's columns."""

    def is_chance(self, metrics: Mapping[str, float]) -> bool:
        """Whether a model that ignores the photo would score as much on these frames."""


@dataclass(frozen=True)
class Answering:
    """A model that runs on this machine, with the spec that turns a photo into its input."""

    predict: Run
    example: np.ndarray  # of its one input
    spec: TaskSpec

    def outputs(self, photo: np.ndarray) -> Outputs:
        return self.predict([preprocess(photo, self.spec, self.example.shape, self.example.dtype)])


@dataclass(frozen=True)
class ModelCard:
    """What a model's file or module says of its outputs, in Ultralytics' terms."""

    names: list[str] | None = None
    task: str = ""  # detect, segment, pose, obb or classify
    head: str | None = None  # one of ours
    keypoint_values: int = 0  # in each box's row


@dataclass(frozen=True)
class Probe:
    """A model's outputs for one example photo, with all else that tells what they mean."""

    model: str  # its name
    outputs: Outputs
    input_size: Size
    card: ModelCard = field(default_factory=ModelCard)
    class_list: ClassList | None = None  # --classes

    def class_names(self, record: NamedClasses, count: int | None) -> dict[str, Any]:
        """The `classes` and `labels` of `count` classes: the user's, or else the model's own."""
        if self.class_list:
            listed = self.class_list.names(count)
            # The model's own names stay for people where the list has only ids.
            is_ids = all(any(map(str.isdecimal, name)) for name in listed["classes"] or ())
            model_labels = record.labels if is_ids and len(record.labels or ()) == count else None
            return listed | {"labels": listed["labels"] or model_labels}
        if (stated := record.classes or record.labels) and count in (None, len(stated)):
            return {}
        if (names := self.card.names) and count not in (None, len(names)):
            raise EdgemeterError(
                f"{self.model} names {len(names)} classes, but its outputs have {count}. Give "
                "their names with --classes FILE."
            )
        return {"classes": names, "labels": None}


@dataclass(frozen=True)
class Metric:
    """One score of a task."""

    name: str  # its column in the CSV report
    title: str
    higher_is_better: bool
    unit: str = ""
    decimals: int = 3
    gated: bool = False  # `edgemeter compare` fails when it gets worse
    has_direction: bool = True  # else nothing has told whether higher is better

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
    preview: Callable[[Frame, Outputs, TaskSpec], Preview]  # what the results keep
    # (a row of axes, its frame, each file's preview or None): draws from the second axes on
    draw_row: Callable[[Sequence[Any], Preview, Sequence[Preview | None]], None]


@dataclass(frozen=True)
class ScoreLoss:
    """An estimate, without labels, of the share of its score that a quantized file loses."""

    name: str
    # (the float model, frames) -> a function of a file. That gives NaN if the frames cannot tell.
    prepare: Callable[[Run, Sequence[Inputs]], Callable[[Run], float]]


@dataclass(frozen=True)
class Agreement:
    """How far a quantized model's answers are from the float one's.

    It shows small changes on a few frames, so quantizing is steered by it.
    """

    name: str  # as messages and reports give it
    # (the quantized model's prediction, the float one's) -> a fraction, where 0 is no loss
    measure: Callable[[Any, Any], float]
    # From all outputs to a prediction. None: that is the first, and the others are judged apart.
    decode: Callable[[Outputs], Any] | None = None
    score_loss: ScoreLoss | None = None  # if given, files are judged by this, not by `measure`


@dataclass(frozen=True)
class Task:
    """What a model is for: how its data is read, its output scored, and how it is trained."""

    output: Output  # its record, with nothing known yet
    metrics: tuple[Metric, ...]  # the first decides which file or epoch is best
    # The spec with what a model's outputs add to it. Raises if they are not this task's.
    complete: Callable[[TaskSpec, Probe], TaskSpec]
    find_frames: Callable[[Path, Split, DataOptions], FrameList]
    scorer: Callable[[TaskSpec], Scorer]
    # The training photos at a path, or None where it is not in one of this task's layouts.
    find_photos: Callable[[Path], list[PhotoReader] | None]
    related_files: Callable[[Path], list[Path]] = lambda path: []  # that frames there depend on
    default_crop: float | None = None  # None: the model sees the whole photo, and takes no --crop
    # Without one, int8 is judged by the size of its error.
    agreement: Callable[[TaskSpec], Agreement | None] = lambda spec: None
    pictures: Pictures | None = None
    reads_all_outputs: bool = False  # else only the first
    # (path, split, options, the first output's shape, a trained model) -> the options with what the
    # labels leave open decided
    settle_reading: Callable[
        [Path, Split, DataOptions, Sequence[int], Answering | None], DataOptions
    ] = lambda path, split, options, shape, model: options

    @property
    def name(self) -> str:
        return self.output.task


def photos_of(frames: Sequence[Reader]) -> list[PhotoReader]:
    """Readers that return only the photo of each frame."""
    return [partial(lambda read: read().photo, reader) for reader in frames]
