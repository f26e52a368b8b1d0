"""What a benchmark needs of a task: its frames, the model's input, and a scorer."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.tasks.classification import ClassScorer, find_class_frames
from edgemeter.tasks.dataset import Dataset, Split
from edgemeter.tasks.depth import DepthScorer
from edgemeter.tasks.depth_data import find_depth_frames
from edgemeter.tasks.idx_files import find_idx_frames
from edgemeter.tasks.images import resize, resize_and_crop
from edgemeter.tasks.segmentation import SegmentationScorer, find_segmented_frames
from edgemeter.tasks.spec import TaskSpec


class Scorer(Protocol):
    def add(self, prediction: np.ndarray, truth: Any) -> None:
        """Score one frame. `prediction` is the model's first output, in PyTorch's layout."""

    def metrics(self) -> dict[str, float]:
        """The scores so far, keyed by the CSV report's columns."""


TASKS: dict[str, Callable[[TaskSpec], Scorer]] = {
    "depth": DepthScorer,
    "classification": ClassScorer,
    "segmentation": SegmentationScorer,
}


def open_dataset(
    path: str | Path,
    task: TaskSpec,
    max_frames: int | None = None,
    depth_scale: float | None = None,
    split: Split = "test",
) -> Dataset:
    """The first `max_frames` frames at `path`, and of its `split` if it holds both.

    `depth_scale` is the stored value of one metre.
    """
    if max_frames is not None and max_frames < 1:
        raise UsageError(f"--max-frames is {max_frames}, but it must be at least 1.")
    if task.name == "depth":
        readers, part = find_depth_frames(Path(path), depth_scale, split)
    elif task.name == "segmentation":
        readers, part = find_segmented_frames(Path(path), split)
    elif packed := find_idx_frames(Path(path), split):
        readers, part = packed, split
    else:
        readers, part = find_class_frames(Path(path)), ""
    readers[0]()  # data in the wrong encoding fails now, not after the timing
    name = "/".join(Path(path).resolve().parts[1:][-2:])
    return Dataset(f"{name} ({part})" if part else name, readers[:max_frames])


def preprocess(photo: np.ndarray, task: TaskSpec, input_shape: Sequence[int]) -> np.ndarray:
    """(h, w, 3) uint8 -> (1, 3, H, W) float32, resized and normalised."""
    if len(input_shape) != 4 or tuple(input_shape[:2]) != (1, 3):
        raise EdgemeterError(
            f"Cannot feed photos to an input of shape {'x'.join(map(str, input_shape))}. "
            "Export the model with --input-shape 1x3xHxW."
        )
    height, width = input_shape[2:]
    if task.crop is None:
        resized = [resize(photo[..., at], height, width, task.interpolation) for at in range(3)]
    else:
        cropped = resize_and_crop(photo, height, width, task.crop, task.interpolation)
        resized = list(cropped.transpose(2, 0, 1).astype(np.float32))
    planes = [
        (plane / 255 - mean) / std
        for plane, mean, std in zip(resized, task.mean, task.std, strict=True)
    ]
    return np.stack(planes)[np.newaxis]


def scorer_for(task: TaskSpec) -> Scorer:
    return TASKS[task.name](task)
