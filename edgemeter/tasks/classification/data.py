"""Classification data: a folder of photos for each class, or MNIST's files."""

import itertools
from functools import partial
from pathlib import Path

from edgemeter.errors import EdgemeterError
from edgemeter.options.bench import DataOptions
from edgemeter.own_files import is_own
from edgemeter.tasks.base import PhotoReader, photos_of
from edgemeter.tasks.classification.idx_files import find_idx_frames
from edgemeter.tasks.dataset import Frame, Label, Reader, Split
from edgemeter.tasks.images import check_count, files_in, is_stray, photos_in, read_photo

LAYOUT = "Give a folder that holds one folder of photos for each class."


def find_frames(path: Path, split: Split, options: DataOptions) -> tuple[list[Reader], str]:
    """The frames, and which split they are where the data has two."""
    packed = find_idx_frames(path, split)
    return (packed, split) if packed else (find_class_frames(path), "")


def find_photos(path: Path) -> list[PhotoReader] | None:
    """The training photos in MNIST's files."""
    frames = find_idx_frames(path, "train")
    return photos_of(frames) if frames else None


def find_class_frames(folder: Path) -> list[Reader]:
    """A reader for each photo in the class folders under `folder`.

    The classes take turns, so that the first few frames are not all of one class.
    """
    if not folder.is_dir():
        found = "it is a file" if folder.exists() else "there is no such folder"
        raise EdgemeterError(f"Cannot read data from {folder}: {found}. {LAYOUT}")
    photos, count = {}, 0
    for each in sorted(x for x in folder.iterdir() if x.is_dir() and not is_stray(x.name)):
        # An empty class keeps its place among the outputs. A folder that we wrote is no class.
        if (inside := photos_in(each)) or not any(map(is_own, files_in(each))):
            photos[each.name] = inside
            check_count(folder, count := count + len(inside))
    names = tuple(photos)
    by_class = [[partial(_read, x, Label(name, names)) for x in photos[name]] for name in names]
    if not any(by_class):
        raise EdgemeterError(f"{folder} holds no class folder with a photo. {LAYOUT}")
    return [reader for turn in itertools.zip_longest(*by_class) for reader in turn if reader]


def _read(photo: Path, label: Label) -> Frame:
    return Frame(read_photo(photo), label)
