"""Labelled frames, read one at a time."""

import math
from collections.abc import Callable, Mapping, Sequence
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
class Objects:
    """The labelled boxes of one photo."""

    size: tuple[int, int]  # the photo's height and width
    boxes: np.ndarray  # (N, 4) left, top, right and bottom, in pixels
    categories: np.ndarray  # (N,) ids
    crowd: np.ndarray  # (N,) whether each stands for many objects
    among: Mapping[int, str]  # the names of all the data's categories, by id


@dataclass(frozen=True)
class Segments:
    """A photo's panoptic labels."""

    labels: np.ndarray  # (H, W), as in inference/maps.py
    things: tuple[str, ...]  # the classes' names; those of stuff are numbered after these
    stuff: tuple[str, ...]


@dataclass(frozen=True)
class Frame:
    """One sample of a data set: a photo and its ground truth."""

    photo: np.ndarray  # (H, W, 3) uint8 RGB
    # Depth: (h, w) float32 in cm, 0 at a hole. Segmentation: (h, w) int32 classes, -1 for none.
    truth: np.ndarray | Label | Objects | Segments

    def fingerprint(self) -> str:
        """A hash of the photo and its truth."""
        match self.truth:
            case Label(folder):
                return fingerprint(self.photo, folder)
            case Objects(_, boxes, categories, crowd):
                return fingerprint(self.photo, [boxes, categories, crowd])
            case Segments(labels):
                return fingerprint(self.photo, labels)
        return fingerprint(self.photo, self.truth)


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
