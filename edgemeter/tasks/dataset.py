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
    photo: np.ndarray  # (H, W, 3) uint8 RGB
    # Depth: (h, w) float32 in cm, 0 at a hole. Segmentation: (h, w) int32 classes, -1 for none.
    truth: np.ndarray | Label


@dataclass(frozen=True)
class StoredDepth:
    """A depth frame as its files have it, in their own unit."""

    where: str  # for messages
    photo: Callable[[], np.ndarray]
    depth: Callable[[], np.ndarray]
    # The layout's values per metre, which hold only for its own kind of number.
    usual: tuple[float, Literal["16-bit", "float"]] | None


@dataclass(frozen=True)
class Dataset:
    name: str
    readers: Sequence[Callable[[], Frame]]

    def __len__(self) -> int:
        return len(self.readers)

    def __getitem__(self, index: int) -> Frame:
        return self.readers[index]()
