"""Labelled frames, read one at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

Split = Literal["train", "test"]


@dataclass(frozen=True)
class Label:
    """A photo's class folder. Which output that is depends on the model."""

    folder: str
    among: tuple[str, ...]  # all the class folders, sorted


@dataclass(frozen=True)
class Frame:
    """One sample of a data set: a photo and its ground truth."""

    photo: np.ndarray  # (H, W, 3) uint8 RGB
    # Depth: (h, w) float32 in cm, 0 at a hole. Segmentation: (h, w) int32 classes, -1 for none.
    truth: np.ndarray | Label


Reader = Callable[[], Frame]


@dataclass(frozen=True)
class Dataset:
    """A named sequence of frames, each read when it is asked for."""

    name: str
    readers: Sequence[Reader]

    def __len__(self) -> int:
        return len(self.readers)

    def __getitem__(self, index: int) -> Frame:
        return self.readers[index]()
