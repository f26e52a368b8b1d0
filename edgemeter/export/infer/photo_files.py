"""Finds photos, and reads them as arrays."""

import os
import warnings
from typing import Any, Iterator

import numpy as np
from PIL import Image

from ...tasks.photos import MAX_PIXELS, PHOTO_SUFFIXES, is_stray, upright

_PAST_THE_LIMIT = f"is past the limit of {MAX_PIXELS // 10**6} million pixels. Shrink it."
_UNREAD_SUFFIXES = (".heic", ".heif")  # photos too, which had better fail than be passed over


def read_photo(path: Any) -> np.ndarray:
    """The photo at `path` as (H, W, 3) uint8 RGB, turned upright by its EXIF tag."""
    if not os.path.exists(path):
        raise FileNotFoundError(f"There is no photo or folder {path}. Check the path.")
    with open(path, "rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        try:
            image = Image.open(file)
            if image.width * image.height <= MAX_PIXELS:
                return upright(image)
        except Image.DecompressionBombError:
            pass
        except Exception as error:  # Pillow's readers raise all sorts
            cause = "Pillow knows no such format" if "identify" in str(error) else error
            raise OSError(f"Cannot read {path}: {cause}. Save it as JPEG or PNG.") from error
    raise ValueError(f"{path} {_PAST_THE_LIMIT}")


def as_photo(given: Any) -> np.ndarray:
    """A path, a PIL image or an array as (H, W, 3) uint8 RGB. Raises for anything else."""
    if isinstance(given, (str, os.PathLike)):
        return read_photo(given)
    is_image = isinstance(given, Image.Image)
    photo: Any = given if is_image else np.asarray(given)
    if not is_image and (photo.dtype != np.uint8 or photo.shape[2:] != (3,) or not photo.size):
        found = f"{photo.dtype} {photo.shape}" if photo.ndim else type(given).__name__
        raise ValueError(
            f"The photo is {found}. Give a path, a PIL image, or (height, width, 3) uint8 RGB."
        )
    if (photo.width * photo.height if is_image else photo.size // 3) > MAX_PIXELS:
        raise ValueError(f"The photo {_PAST_THE_LIMIT}")
    return upright(photo) if is_image else photo


def photos_in(folder: str, left_out: str = "") -> Iterator[str]:
    """The photos in a folder and below it, by name, but for those in the folder `left_out`."""
    visited = {os.path.realpath(left_out)} if left_out else set()

    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if os.path.realpath(parent) in visited:
            folders.clear()
            continue
        visited.add(os.path.realpath(parent))
        folders[:] = sorted(name for name in folders if not is_stray(name))
        for name in sorted(names):
            if name.lower().endswith(PHOTO_SUFFIXES + _UNREAD_SUFFIXES) and not is_stray(name):
                yield os.path.join(parent, name)
