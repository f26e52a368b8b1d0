"""Labelled frames, read one at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from edgemeter.fingerprints import fingerprint

Split = Literal["train", "test"]
MAX_HASHED_FRAMES = 1000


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

    def fingerprint(self) -> str:
        """A hash of the photo and its truth."""
        truth = self.truth
        return fingerprint(self.photo, truth.folder if isinstance(truth, Label) else truth)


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


def content_of(readers: Sequence[Reader]) -> str:
    """A hash of a data set's frames, wherever they lie. Of a large set it reads a spaced sample."""
    stride = math.ceil(len(readers) / MAX_HASHED_FRAMES) or 1
    return fingerprint(len(readers), [read().fingerprint() for read in readers[::stride]])
