"""What a benchmark needs of a task: its frames, the model's input, and a scorer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.tasks.dataset import Dataset, Frame
from edgemeter.tasks.depth import DepthScorer
from edgemeter.tasks.depth_data import find_depth_frames
from edgemeter.tasks.images import resize
from edgemeter.tasks.spec import TaskSpec


class Scorer(Protocol):
    def add(self, prediction: np.ndarray, truth: np.ndarray) -> None:
        """Score one frame. `prediction` is the model's first output, in PyTorch's layout."""

    def metrics(self) -> dict[str, float]:
        """The scores so far, keyed by the CSV report's columns."""


@dataclass(frozen=True)
class Task:
    find_frames: Callable[[Path], Sequence[Callable[[], Frame]]]
    scorer: Callable[[TaskSpec], Scorer]


TASKS = {"depth": Task(find_depth_frames, DepthScorer)}


def open_dataset(path: str | Path, task: TaskSpec, max_frames: int | None = None) -> Dataset:
    """The first `max_frames` frames at `path`, in the order of their names."""
    if max_frames is not None and max_frames < 1:
        raise UsageError(f"--max-frames is {max_frames}, but it must be at least 1.")
    readers = TASKS[task.name].find_frames(Path(path))[:max_frames]
    readers[0]()  # data in the wrong encoding fails now, not after the timing
    return Dataset("/".join(Path(path).resolve().parts[1:][-2:]), readers)


def preprocess(photo: np.ndarray, task: TaskSpec, input_shape: Sequence[int]) -> np.ndarray:
    """(h, w, 3) uint8 -> (1, 3, H, W) float32, resized and normalised."""
    if len(input_shape) != 4 or tuple(input_shape[:2]) != (1, 3):
        raise EdgemeterError(
            f"Cannot feed photos to an input of shape {'x'.join(map(str, input_shape))}. "
            "Export the model with --input-shape 1x3xHxW."
        )
    height, width = input_shape[2:]
    planes = [
        (resize(photo[..., channel], height, width) / 255 - mean) / std
        for channel, (mean, std) in enumerate(zip(task.mean, task.std, strict=True))
    ]
    return np.stack(planes)[np.newaxis]


def scorer_for(task: TaskSpec) -> Scorer:
    return TASKS[task.name].scorer(task)
