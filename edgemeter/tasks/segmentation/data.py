"""Segmentation data in ADE20K's layout."""

from functools import partial
from pathlib import Path

import numpy as np
from PIL import ImageOps

from edgemeter.errors import EdgemeterError
from edgemeter.options.bench import DataOptions
from edgemeter.tasks.base import PhotoReader, photos_of
from edgemeter.tasks.dataset import Frame, Reader, Split
from edgemeter.tasks.images import files_in, open_image, photos_in, read_photo

LAYOUT = (
    "Give ADE20K's layout: images/validation/NAME.jpg and annotations/validation/NAME.png "
    "(and the same under training/)."
)

_ADE_FOLDER = "adechallengedata2016"
_FOLDERS = {"test": ("validation", "val"), "train": ("training", "train")}


def find_frames(path: Path, split: Split, options: DataOptions) -> tuple[list[Reader], str]:
    """The frames, and the name of the split's folder if one was chosen.

    `path` is the data set's folder, or one of its folders of photos.
    """
    if not path.is_dir():
        found = "it is a file" if path.exists() else "there is no such folder"
        raise EdgemeterError(f"Cannot read data from {path}: {found}. {LAYOUT}")
    path = path.absolute()
    root = _child(path, _ADE_FOLDER) or path
    if path.parent.name.lower() in ("images", "annotations"):
        root, names = path.parents[1], [path.name.lower()]
    else:
        names = list(_FOLDERS[split])
    images, annotations = _child(root, "images"), _child(root, "annotations")
    if images is None or annotations is None:
        raise EdgemeterError(f"{root} lacks images/ or annotations/. {LAYOUT}")
    part = _child(images, *names)
    if part is None and (other := _child(images, *_FOLDERS["test"], *_FOLDERS["train"])):
        raise EdgemeterError(
            f"{images} has {other.name}/ but no {names[0]}/. To use those frames, give {other}."
        )
    folder = _child(annotations, *names) or annotations
    maps = {x.stem.lower(): x for x in files_in(folder) if x.suffix.lower() == ".png"}
    if not (photos := photos_in(part or images)):
        raise EdgemeterError(f"{part or images} holds no photo. {LAYOUT}")
    if alone := [each for each in photos if each.stem.lower() not in maps]:
        raise EdgemeterError(
            f"{alone[0]} has no label map in {folder} (photos without one: {len(alone)}). "
            "Complete or remove them."
        )
    readers: list[Reader] = [partial(_read, x, maps[x.stem.lower()]) for x in photos]
    return readers, part.name if part and part != path else ""


def find_photos(path: Path) -> list[PhotoReader] | None:
    """The training photos, without the label maps that lie beside them."""
    root = path.is_dir() and (_child(path, _ADE_FOLDER) or path)
    images = root and _child(root, "annotations") and _child(root, "images")
    if images and _child(images, *_FOLDERS["train"], *_FOLDERS["test"]):
        return photos_of(find_frames(path, "train", DataOptions())[0])
    return None


def _child(folder: Path, *names: str) -> Path | None:
    return next(
        (x for x in sorted(folder.iterdir()) if x.name.lower() in names and x.is_dir()), None
    )


def _read(photo: Path, label_map: Path) -> Frame:
    with open_image(label_map) as image:
        if image.mode not in ("L", "P") and not image.mode.startswith("I"):
            raise EdgemeterError(
                f"{label_map} is a colour picture (mode {image.mode}), not class numbers. Give the "
                "one-channel maps of ADE20K's scene parsing benchmark."
            )
        labels = np.asarray(ImageOps.exif_transpose(image), np.int32) - 1
    return Frame(read_photo(photo), labels)
