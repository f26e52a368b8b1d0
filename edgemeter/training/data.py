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
from edgemeter.tasks.base import Answering
from edgemeter.tasks.dataset import Frame, Label, Reader, spaced_frames
from edgemeter.tasks.images import preprocess
from edgemeter.tasks.objective import Objective
from edgemeter.tasks.registry import open_for, tell_left_out, training_photos
from edgemeter.tasks.white_frame import WHITE, Shares, coverage, measure_frame, without_frame
from edgemeter.training.augmenting import cutmix, mixup, random_view

UNLABELLED = Label("", ())
MAX_HELD_OUT = 5000
_FRAMES_MEASURED = 16


@dataclass(frozen=True)
class DataSplit:
    training: Sequence[Reader]
    validation: Sequence[Reader]

    def without_labels(self) -> "DataSplit":
        return self._through(_without_label)

    def without_white_frames(self) -> "DataSplit":
        """The split with its photos' white frames removed, as a crop would enlarge the white."""
        return self._through(_without_white_frame)

    def white_frame(self) -> Shares | None:
        """The white frame that most of the training photos have."""
        photos = [read().photo for read in spaced_frames(self.training, _FRAMES_MEASURED)]
        measured = list(filter(None, map(measure_frame, photos)))
        if 2 * len(measured) <= len(photos):
            return None
        return tuple(np.median(measured, 0).round(4).tolist())

    def _through(self, change: Callable[[Reader], Frame]) -> "DataSplit":
        training = [partial(change, read) for read in self.training]
        return DataSplit(training, [partial(change, read) for read in self.validation])


def class_folders(frames: Sequence[Reader]) -> list[str]:
    """The names of the data's class folders; empty unless it is classification data."""
    truth = frames[0]().truth
    return list(truth.vocabulary) if isinstance(truth, Label) else []


def open_split(
    data: Path,
    task: TaskSpec,
    output_shape: Sequence[int],
    options: TrainOptions,
    progress: Progress,
    model: Answering | None = None,
) -> DataSplit:
    """The frames to train on, and those to validate on: other data, or a share held out."""
    validation = options.validation

    def read(path: Path) -> Sequence[Reader]:
        try:
            dataset = open_for(path, task, output_shape, model, None, options.reading, "train")
            tell_left_out(dataset, progress)
            return dataset.readers
        except EdgemeterError as error:
            may_be_unlabelled = options.distils and not isinstance(error, UsageError)
            if not (may_be_unlabelled and (photos := training_photos(path))):
                raise
            progress.note(f"Taking {path} as photos without labels. As labelled data: {error}")
            return [partial(_unlabelled, photo) for photo in photos]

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
    training = [frames[at] for at in sorted(order[count:])]
    return DataSplit(training, [frames[at] for at in order[:count]])


def _unlabelled(photo: Callable[[], np.ndarray]) -> Frame:
    return Frame(photo(), UNLABELLED)


def _without_label(read: Reader) -> Frame:
    return Frame(read().photo, UNLABELLED)


def _without_white_frame(read: Reader) -> Frame:
    frame = read()
    return Frame(without_frame(frame.photo), frame.truth)


@dataclass(eq=False)
class Views(Dataset[tuple[Tensor, Tensor]]):
    """The training set: augmented frames, each fixed by the seed and its key (epoch, index)."""

    frames: Sequence[Reader]
    shape: Sequence[int]  # of the input: (1, 3, H, W)
    objective: Objective
    labelled: bool
    seed: int

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, key: Any) -> tuple[Tensor, Tensor]:
        """A (3, H, W) photo in 0..1, and its target."""
        random = np.random.default_rng([self.seed, *key])
        wanted = self.objective.recipe.augmentations
        photo, target = self._view(key[1], random)
        draw = random.random()
        # Two depth or label maps do not blend into a true one.
        if draw < wanted.mixup + wanted.cutmix and target.ndim <= 1:
            other, others_target = self._view(int(random.integers(len(self))), random)
            photo, share = (mixup if draw < wanted.mixup else cutmix)(photo, other, random)
            target = target * (1 - share) + others_target * share
        return torch.from_numpy(photo).permute(2, 0, 1), torch.from_numpy(target)

    def _view(self, index: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        wanted = self.objective.recipe.augmentations
        size = self.shape[2], self.shape[3]
        photo, truth = random_view(self.frames[index](), size, wanted, random)
        target = self.objective.target(truth, random) if self.labelled else np.zeros(0, np.float32)
        return photo, target


def plain_batches(
    frames: Sequence[Reader], task: TaskSpec, input_shape: Sequence[int], batch_size: int
) -> Iterable[tuple[Tensor, list[Any]]]:
    """Batches without augmentation: photos in 0..1, cropped as in a benchmark, and their frames."""
    raw = task.with_preprocessing(
        mean=(0, 0, 0), std=(1, 1, 1), pixel_range=1, colour_order="rgb", white_frame=None
    )
    for start in range(0, len(frames), batch_size):
        batch = [read() for read in frames[start : start + batch_size]]
        photos = np.concatenate([preprocess(frame.photo, raw, input_shape) for frame in batch])
        yield torch.from_numpy(photos), batch


def as_input(photos: Tensor, task: TaskSpec, like: nn.Module | torch.memory_format) -> Tensor:
    """RGB photos in 0..1, after the task's last steps, in a memory format or a network's."""
    steps = task.preprocessing
    if steps.white_frame:
        covered = photos.new_tensor(coverage((photos.shape[2], photos.shape[3]), steps.white_frame))
        photos = photos + covered * (WHITE / 255 - photos)
    mean, std = (photos.new_tensor(rgb)[:, None, None] for rgb in (steps.mean, steps.std))
    inputs = (photos * steps.pixel_range - mean) / std
    inputs = inputs.flip(1) if steps.colour_order == "bgr" else inputs
    layout = like if isinstance(like, torch.memory_format) else fastest_layout(like)
    return inputs.contiguous(memory_format=layout)
