"""Classification data: a folder of photos for each class, or MNIST's files."""

import itertools
from functools import partial
from pathlib import Path

from edgemeter.errors import EdgemeterError
from edgemeter.options.bench import DataOptions
from edgemeter.own_files import FILE_LIST
from edgemeter.tasks.base import PhotoReader, photos_of
from edgemeter.tasks.classification.idx_files import find_idx_frames
from edgemeter.tasks.dataset import SPLIT_NAMES, Frame, FrameList, Label, Split
from edgemeter.tasks.images import check_count, child_folder, photos_in, read_photo
from edgemeter.tasks.photos import is_stray

LAYOUT = "Give a folder that holds one folder of photos for each class."


def find_frames(path: Path, split: Split, options: DataOptions) -> FrameList:
    """The frames, and which split they are where the data has several."""
    if packed := find_idx_frames(path, split):
        return FrameList(packed, split)
    if not path.is_dir():
        what = "it is a file" if path.exists() else "there is no such folder"
        raise EdgemeterError(f"Cannot read data from {path}: {what}. {LAYOUT}")
    if not (splits := _split_folders(path)):
        return _class_frames(path)
    if (folder := child_folder(path, *SPLIT_NAMES[split])) is None:
        raise EdgemeterError(
            f"{path} has no {SPLIT_NAMES[split][0]} split. To use another, give {splits[0]}."
        )
    return _class_frames(folder)._replace(part=folder.name)


def _split_folders(root: Path) -> list[Path]:
    """The folders such as train/ and val/. Among other folders, train/ may be a class."""
    folders = _folders_in(root)
    names = [name for split in SPLIT_NAMES.values() for name in split]
    splits = [folder for folder in folders if folder.name.lower() in names]
    return splits if splits == folders or (splits[1:] and all(map(_folders_in, splits))) else []


def _folders_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not is_stray(path.name))


def find_photos(path: Path) -> list[PhotoReader] | None:
    """The training photos in MNIST's files."""
    frames = find_idx_frames(path, "train")
    return photos_of(frames) if frames else None


def _class_frames(root: Path) -> FrameList:
    """A reader for each photo in the class folders under `root`.

    The classes take turns, so that the first few frames are not all of one class.
    """
    photos = {}
    count = 0
    left_out = sorted(file for file in root.iterdir() if file.is_file() and not is_stray(file.name))
    for folder in _folders_in(root):
        inside, others = photos_in(folder)
        # An empty class keeps its place among the outputs. A folder that we wrote is no class.
        if inside or not any(folder.rglob(FILE_LIST)):
            photos[folder.name] = inside
            left_out += others
            count += len(inside)
            check_count(root, count)
    names = tuple(photos)
    by_class = [
        [partial(_read, file, Label(name, names)) for file in photos[name]] for name in names
    ]
    if not any(by_class):
        raise EdgemeterError(f"{root} holds no class folder with a photo. {LAYOUT}")
    turns = itertools.zip_longest(*by_class)
    return FrameList([reader for turn in turns for reader in turn if reader], "", left_out)


def _read(photo: Path, label: Label) -> Frame:
    return Frame(read_photo(photo), label)
