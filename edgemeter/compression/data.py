"""The photos that a smaller model learns from, and the frames that judge it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from edgemeter.compression.judging import PARTS
from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.fingerprints import fingerprint
from edgemeter.options.bench import DataOptions
from edgemeter.progress import Progress
from edgemeter.tasks.base import Answering, PhotoReader, photos_of
from edgemeter.tasks.dataset import Frame, Reader, Split, spaced_frames
from edgemeter.tasks.registry import open_for, scorer_for, tell_left_out, training_photos
from edgemeter.training.data import UNLABELLED

HELD_OUT_SHARE = 0.2
MIN_FRAMES = 8  # of each kind
_MAX_HELD_OUT = 2000
_PHOTOS_COMPARED = 200


@dataclass(frozen=True)
class Data:
    """The two sets, and whether the validation frames are judged by their labels."""

    photos: Sequence[PhotoReader]
    validation: Sequence[Reader]
    has_labels: bool


def sample_hashes(photos: Sequence[PhotoReader]) -> list[str]:
    """The hashes of some photos from all over a training set."""
    return [fingerprint(read()) for read in spaced_frames(photos, _PHOTOS_COMPARED)]


def open_data(
    data: Path,
    validation: float | str | Path | None,
    model: Answering,
    reading: DataOptions,
    progress: Progress,
) -> Data:
    """Open --data and --validation. Without the latter, some photos are held out, unlabelled."""
    if isinstance(validation, str | Path):
        photos = photos_at(data)
        frames, has_labels = _frames_at(Path(validation), "test", model, reading, progress)
    else:
        if validation is None:  # the model may know these labels by heart
            everything, has_labels = _unlabelled(photos_at(data)), False
        else:
            everything, has_labels = _frames_at(data, "train", model, reading, progress)
        held_out = held_out_of(
            len(everything), HELD_OUT_SHARE if validation is None else validation
        )
        frames = [everything[at] for at in sorted(held_out)]
        photos = photos_of([read for at, read in enumerate(everything) if at not in held_out])
    if min(len(photos), len(frames)) < MIN_FRAMES:
        raise EdgemeterError(
            f"There are {len(photos)} photos to learn from, and {len(frames)} frames to judge by. "
            f"Give at least {MIN_FRAMES} of each: better some hundreds, and a hundred."
        )
    return Data(photos, frames, has_labels)


def held_out_of(count: int, share: float) -> set[int]:
    """Evenly spaced runs of neighbours, since a video's next frame is nearly the same."""
    wanted = min(round(count * share), _MAX_HELD_OUT)
    runs = np.array_split(np.arange(wanted), PARTS)
    return {
        int(at) + (count - wanted) * (2 * index + 1) // (2 * PARTS)
        for index, run in enumerate(runs)
        for at in run
    }


def photos_at(path: Path) -> list[PhotoReader]:
    if (photos := training_photos(path)) is None:
        found = "it is no data set that edgemeter knows" if path.exists() else "it does not exist"
        raise EdgemeterError(f"Cannot read photos from {path}: {found}. Give a folder of photos.")
    return photos


def _frames_at(
    path: Path, split: Split, model: Answering, reading: DataOptions, progress: Progress
) -> tuple[Sequence[Reader], bool]:
    """The frames at a path, and whether they have labels for the model."""
    shape = model.predict([model.example])[0].shape
    try:
        dataset = open_for(path, model.spec, shape, model, None, reading, split)
    except EdgemeterError as error:
        if isinstance(error, UsageError) or not (photos := training_photos(path)):
            raise
        progress.warn(f"Taking {path} as photos without labels. As labelled data: {error}")
        return _unlabelled(photos), False
    scorer_for(model.spec).add(model.outputs(dataset[0].photo), dataset[0])  # if they do not suit
    tell_left_out(dataset, progress)
    return dataset.readers, True


def _unlabelled(photos: Sequence[PhotoReader]) -> Sequence[Reader]:
    return [partial(lambda read: Frame(read(), UNLABELLED), photo) for photo in photos]
