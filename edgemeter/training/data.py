"""The frames to train and validate on, and their batches."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.models.registry import fastest_layout
from edgemeter.options.training import TrainOptions
from edgemeter.progress import Progress
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.dataset import Frame, Label, Reader
from edgemeter.tasks.images import preprocess
from edgemeter.tasks.objective import Objective
from edgemeter.tasks.registry import open_dataset, training_photos
from edgemeter.training.augmenting import cutmix, mixup, random_view

UNLABELLED = Label("", ())
MAX_HELD_OUT = 5000


@dataclass(frozen=True)
class DataSplit:
    training: Sequence[Reader]
    validation: Sequence[Reader]

    def without_labels(self) -> "DataSplit":
        def unlabelled(frames: Sequence[Reader]) -> list[Reader]:
            return [partial(_without_label, read) for read in frames]

        return DataSplit(unlabelled(self.training), unlabelled(self.validation))


def class_folders(frames: Sequence[Reader]) -> list[str]:
    """The names of the data's class folders; empty unless it is classification data."""
    truth = frames[0]().truth
    return list(truth.among) if isinstance(truth, Label) else []


def open_split(data: Path, task: TaskSpec, options: TrainOptions, progress: Progress) -> DataSplit:
    """The frames to train on, and those to validate on: other data, or a share held out."""
    validation = options.validation

    def read(path: Path) -> Sequence[Reader]:
        try:
            return open_dataset(path, task, options=options.reading, split="train").readers
        except EdgemeterError as error:
            if (
                not options.distils
                or isinstance(error, UsageError)
                or not (photos := training_photos(path))
            ):
                raise
            progress.note(f"Taking {path} as photos without labels. As labelled data: {error}")
            return [partial(_unlabelled, each) for each in photos]

    frames = read(data)
    if isinstance(validation, str | Path):
        return DataSplit(frames, read(Path(validation)))
    count = min(max(1, round(len(frames) * validation)), MAX_HELD_OUT)
    if count >= len(frames):
        raise EdgemeterError(
            f"{data} has {len(frames)} frames, and holding out {count} leaves none to train on. "
            "Give more frames, or a smaller --validation."
        )
    # Not by --seed, so that runs on the same data are judged on the same frames.
    order = np.random.default_rng(0).permutation(len(frames))
    return DataSplit(
        [frames[at] for at in sorted(order[count:])], [frames[at] for at in order[:count]]
    )


def _unlabelled(photo: Callable[[], np.ndarray]) -> Frame:
    return Frame(photo(), UNLABELLED)


def _without_label(read: Reader) -> Frame:
    return Frame(read().photo, UNLABELLED)


class Views(Dataset[tuple[Tensor, Tensor]]):
    """The training set: augmented frames, indexed by (epoch, index).

    A view depends on that key and the seed alone.
    """

    def __init__(
        self,
        frames: Sequence[Reader],
        shape: Sequence[int],
        objective: Objective,
        labelled: bool,
        seed: int,
    ) -> None:
        self._frames, self._size, self._objective = frames, (shape[2], shape[3]), objective
        self._labelled, self._seed = labelled, seed

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, key: Any) -> tuple[Tensor, Tensor]:
        """A (3, H, W) photo in 0..1, and its target."""
        random = np.random.default_rng([self._seed, *key])
        wanted = self._objective.recipe.augmentations
        photo, target = self._view(key[1], random)
        draw = random.random()
        # Two depth or label maps do not blend into a true one.
        if draw < wanted.mixup + wanted.cutmix and target.ndim <= 1:
            other, others_target = self._view(int(random.integers(len(self))), random)
            photo, share = (mixup if draw < wanted.mixup else cutmix)(photo, other, random)
            target = target * (1 - share) + others_target * share
        return torch.from_numpy(photo).permute(2, 0, 1), torch.from_numpy(target)

    def _view(self, index: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        wanted = self._objective.recipe.augmentations
        photo, truth = random_view(self._frames[index](), self._size, wanted, random)
        target = (
            self._objective.target(truth, random) if self._labelled else np.zeros(0, np.float32)
        )
        return photo, target


def plain_batches(
    frames: Sequence[Reader], task: TaskSpec, input_shape: Sequence[int], batch_size: int
) -> Iterable[tuple[Tensor, list[Any]]]:
    """Batches without augmentation: photos in 0..1, cropped as a benchmark does, and truths."""
    raw = task.model_copy(update={"mean": (0, 0, 0), "std": (1, 1, 1)})
    for start in range(0, len(frames), batch_size):
        batch = [read() for read in frames[start : start + batch_size]]
        photos = np.concatenate([preprocess(each.photo, raw, input_shape) for each in batch])
        yield torch.from_numpy(photos), [each.truth for each in batch]


def as_input(photos: Tensor, task: TaskSpec, network: nn.Module) -> Tensor:
    """Photos in 0..1, normalised for the task and in the network's memory format."""
    mean, std = (photos.new_tensor(each)[:, None, None] for each in (task.mean, task.std))
    return ((photos - mean) / std).contiguous(memory_format=fastest_layout(network))
