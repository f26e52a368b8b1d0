"""A batch of frames for a graph: one tensor, or one for each of several inputs."""

from collections.abc import Iterable
from typing import Self

import torch
from torch import Tensor


class Tensors:
    """A tensor for each input, with the frames along its first axis. It is cut as a tensor is."""

    def __init__(self, each: Iterable[Tensor]) -> None:
        self.each = tuple(each)
        self.device = self.each[0].device

    def __len__(self) -> int:
        return len(self.each[0])

    def __getitem__(self, frames: slice) -> Self:
        return type(self)(tensor[frames] for tensor in self.each)

    def split(self, frames: int) -> list[Self]:
        return [self[start : start + frames] for start in range(0, len(self), frames)]

    def to(self, device: torch.device) -> Self:
        return type(self)(tensor.to(device) for tensor in self.each)


Batch = Tensor | Tensors


def tensors_of(batch: Batch) -> tuple[Tensor, ...]:
    return batch.each if isinstance(batch, Tensors) else (batch,)
