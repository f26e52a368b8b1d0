"""Finds, reads and resizes pictures, and turns a photo into a model's input."""

import math
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from edgemeter.errors import EdgemeterError
from edgemeter.files import mistaken_for
from edgemeter.own_files import FILE_LIST, OwnFiles
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.photos import MAX_PIXELS, PHOTO_SUFFIXES, is_stray, upright
from edgemeter.tasks.preprocessing import model_input

MAX_FILES = 1_500_000  # ImageNet has 1.28 million


def check_pixels(where: object, shape: Sequence[int]) -> None:
    """Raise if a picture of this shape has more than `MAX_PIXELS`."""
    if math.prod(shape) > MAX_PIXELS:
        raise EdgemeterError(
            f"{where} has {'x'.join(map(str, shape))} pixels, and the limit is "
            f"{MAX_PIXELS // 10**6} million. Shrink it."
        )


def unreadable(path: Path, error: Exception) -> EdgemeterError:
    """The error to raise for a file that cannot be read, with the likely cause."""
    reason = mistaken_for(path) if path.is_file() else "there is no such file."
    reason = reason or f"it is truncated, damaged or of another format ({error}). Replace it."
    return EdgemeterError(f"Cannot read {path}: {reason}")


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path)
        with image:
            check_pixels(path, image.size)
            yield image
    except Image.DecompressionBombError as error:
        raise EdgemeterError(
            f"{path} is far past the limit of {MAX_PIXELS // 10**6} million pixels. Shrink it."
        ) from error
    # SyntaxError is Pillow's word for a broken PNG. Ultralytics has it import a HEIF reader.
    except (OSError, SyntaxError, ImportError) as error:
        raise unreadable(path, error) from error


def open_array(path: Path) -> np.ndarray:
    """Memory-map an .npy file, so that only the parts that are used get read."""
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise unreadable(path, error) from error


def read_photo(path: Path) -> np.ndarray:
    """The photo at `path` as (H, W, 3) uint8 RGB, turned upright by its EXIF tag."""
    with open_image(path) as image:
        return upright(image)


def files_in(folder: Path) -> list[Path]:
    """The files in a folder and below it, sorted, without strays or edgemeter's own files."""
    paths: list[str] = []
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:  # by a link
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not is_stray(name))
        ours = OwnFiles(Path(parent)).unchanged(names) if FILE_LIST in names else []
        kept = (name for name in names if not is_stray(name) and name not in ours)
        paths += [os.path.join(parent, name) for name in kept]
        check_count(folder, len(paths))
    return sorted(map(Path, paths))


def check_count(where: Path, files: int) -> None:
    """Raise if a data set has more than `MAX_FILES` files."""
    if files > MAX_FILES:
        raise EdgemeterError(
            f"{where} holds more than {MAX_FILES:,} files, which is the limit. Give a part of it."
        )


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in PHOTO_SUFFIXES


def photos_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """The photos in a folder and below it, and the other files there, both sorted."""
    files = files_in(folder)
    return list(filter(is_photo, files)), [file for file in files if not is_photo(file)]


def child_folder(folder: Path, *names: str) -> Path | None:
    """The subfolder with the first of these lower-case names that there is, in any letter case."""
    children = {child.name.lower(): child for child in sorted(folder.iterdir()) if child.is_dir()}
    return next((children[name] for name in names if name in children), None)


def preprocess(
    photo: np.ndarray, task: TaskSpec, input_shape: Sequence[int], dtype: Any = np.float32
) -> np.ndarray:
    """A photo as the model's input: (h, w, 3) uint8 -> (1, 3, H, W)."""
    if len(input_shape) != 4 or tuple(input_shape[:2]) != (1, 3):
        raise EdgemeterError(
            f"Cannot feed photos to an input of shape {'x'.join(map(str, input_shape))}. "
            "Export the model with --input-shape 1x3xHxW."
        )
    return model_input(photo, task.preprocessing, input_shape, dtype)
