"""Finds, reads and resizes pictures, and turns a photo into a model's input."""

import math
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from edgemeter.errors import EdgemeterError
from edgemeter.mistaken_files import mistaken_for
from edgemeter.own_files import is_own_picture
from edgemeter.schemas.task import TaskSpec

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".ppm", ".pgm", ".tif", ".tiff")
DEPTH_MAP_NAME = re.compile(r"(^|_)depth(_?\d+)?\.(png|pgm|tiff?)$", re.IGNORECASE)
MAX_PIXELS = 64_000_000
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
    found = mistaken_for(path) if path.is_file() else "there is no such file."
    found = found or f"it is truncated, damaged or of another format ({error}). Replace it."
    return EdgemeterError(f"Cannot read {path}: {found}")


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
    except (OSError, SyntaxError) as error:  # Pillow's word for a broken PNG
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
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I"):  # 16-bit grey, which Pillow would clip to white
            upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        return np.asarray(upright.convert("RGB"))


def resize(
    plane: np.ndarray, height: int, width: int, interpolation: str = "bilinear"
) -> np.ndarray:
    """Resize one (H, W) plane as torch's antialiased interpolation does, on floats."""
    image = Image.fromarray(np.ascontiguousarray(plane, dtype=np.float32))
    return np.asarray(image.resize((width, height), Image.Resampling[interpolation.upper()]))


def resize_and_crop(
    photo: np.ndarray, height: int, width: int, crop: float, interpolation: str
) -> np.ndarray:
    """Scale the photo until it covers (height, width) / crop, and keep the centre.

    Rounds as torchvision's Resize and CenterCrop do, but computes only the part that is kept.
    """
    sizes = [(photo.shape[1], width), (photo.shape[0], height)]
    scale = max(Fraction(int(wanted / crop + 1e-6), found) for found, wanted in sizes)
    spans = []
    for found, wanted in sizes:
        scaled = int(found * scale)
        start = round((scaled - wanted) / 2)
        spans.append((start * found / scaled, (start + wanted) * found / scaled))
    (left, right), (top, bottom) = spans
    kernel, box = Image.Resampling[interpolation.upper()], (left, top, right, bottom)
    return np.asarray(Image.fromarray(photo).resize((width, height), kernel, box))


def is_stray(name: str) -> bool:
    """Whether a file or folder is one that operating systems and editors leave behind."""
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "@eaDir")


def files_in(folder: Path) -> list[Path]:
    """The files in a folder and below it, sorted, without strays or edgemeter's own plots."""
    found: list[str] = []
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:  # by a link
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not is_stray(name))
        kept = (x for x in names if not is_stray(x) and not is_own_picture(parent, x))
        found += [os.path.join(parent, name) for name in kept]
        check_count(folder, len(found))
    return sorted(map(Path, found))


def check_count(where: Path, files: int) -> None:
    """Raise if a data set has more than `MAX_FILES` files."""
    if files > MAX_FILES:
        raise EdgemeterError(
            f"{where} holds more than {MAX_FILES:,} files, which is the limit. Give a part of it."
        )


def photos_in(folder: Path) -> list[Path]:
    """The photos in a folder and below it, sorted. Depth maps are not photos."""
    return [
        path
        for path in files_in(folder)
        if path.suffix.lower() in PHOTO_SUFFIXES and not DEPTH_MAP_NAME.search(path.name)
    ]


def preprocess(
    photo: np.ndarray, task: TaskSpec, input_shape: Sequence[int], dtype: Any = np.float32
) -> np.ndarray:
    """A photo as the model's input: (h, w, 3) uint8 -> (1, 3, H, W).

    Floats are normalised. An input of integers gets the pixels as they are.
    """
    if len(input_shape) != 4 or tuple(input_shape[:2]) != (1, 3):
        raise EdgemeterError(
            f"Cannot feed photos to an input of shape {'x'.join(map(str, input_shape))}. "
            "Export the model with --input-shape 1x3xHxW."
        )
    height, width = input_shape[2:]
    if task.crop is None:
        resized = [resize(photo[..., at], height, width, task.interpolation) for at in range(3)]
    else:
        cropped = resize_and_crop(photo, height, width, task.crop, task.interpolation)
        resized = list(cropped.transpose(2, 0, 1).astype(np.float32))
    if np.dtype(dtype).kind != "f":
        return np.stack(resized).round().clip(0, 255).astype(dtype)[np.newaxis]
    planes = [
        (plane / 255 - mean) / std
        for plane, mean, std in zip(resized, task.mean, task.std, strict=True)
    ]
    return np.stack(planes)[np.newaxis]
