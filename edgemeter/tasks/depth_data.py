"""Depth data on disk: a folder of NAME_colors.jpg and NAME_depth.png pairs."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from edgemeter.errors import EdgemeterError
from edgemeter.tasks.dataset import Frame
from edgemeter.tasks.images import open_image, read_photo

PHOTO_NAME = re.compile(r"([^.].*)_colors\.(?:jpe?g|png)", re.IGNORECASE)
DEPTH_NAME = re.compile(r"([^.].*)_depth\.png", re.IGNORECASE)
LAYOUT = "pairs of NAME_colors.jpg and NAME_depth.png (16-bit, millimetres)"
MM_PER_CM = 10


def find_depth_frames(folder: Path) -> list[Callable[[], Frame]]:
    if not folder.is_dir():
        found = "it is a file" if folder.exists() else "there is no such folder"
        raise EdgemeterError(f"Cannot read data from {folder}: {found}. Give a folder of {LAYOUT}.")
    photos, depths = _by_frame(folder, PHOTO_NAME), _by_frame(folder, DEPTH_NAME)
    if not photos:
        raise EdgemeterError(f"{folder} holds no depth frames. Give a folder of {LAYOUT}.")
    if unpaired := sorted(photos.keys() ^ depths.keys()):
        first = unpaired[0]
        lacks = "depth map" if first in photos else "photo"
        raise EdgemeterError(
            f"{(photos | depths)[first]} has no {lacks} (files without a partner: "
            f"{len(unpaired)}). Complete or remove them: the folder must hold {LAYOUT}."
        )
    return [partial(_read_pair, photos[name], depths[name]) for name in sorted(photos)]


def _by_frame(folder: Path, pattern: re.Pattern[str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if match := pattern.fullmatch(path.name):
            first = files.setdefault(match[1].casefold(), path)
            if first != path:
                raise EdgemeterError(f"{first} and {path.name} are the same frame. Remove one.")
    return files


def _read_pair(photo: Path, depth: Path) -> Frame:
    with open_image(depth) as image:
        if image.mode not in ("I;16", "I"):
            raise EdgemeterError(
                f"{depth} is not a 16-bit greyscale picture (its mode is {image.mode}), so its "
                "unit is unknown. Save depth as 16-bit PNG in millimetres."
            )
        depth_mm = np.asarray(image, dtype=np.float32)
    return Frame(read_photo(photo), depth_mm / MM_PER_CM)
