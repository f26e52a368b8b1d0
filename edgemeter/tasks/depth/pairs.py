"""Photos and depth maps as separate files, paired by their names."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from edgemeter.errors import EdgemeterError
from edgemeter.tasks.images import open_array, open_image, read_photo
from edgemeter.tasks.label_maps import aligned
from edgemeter.tasks.photos import PHOTO_SUFFIXES, orientation_of, turned

DEPTH_SUFFIXES = (".png", ".pgm", ".tif", ".tiff", ".npy")
DEPTH_WORDS = {"depth", "depths", "gt", "groundtruth"}
_PHOTO_WORDS = {"rgb", "color", "colors", "colour", "image", "images", "img", "photo", "photos"}
_ROLE_WORDS = DEPTH_WORDS | _PHOTO_WORDS | {"sync"}
# DenseDepth's and BTS's names for NYU Depth v2, which both keep in millimetres.
_MILLIMETRES = re.compile(r".+_colors\.\w+/.+_depth\.png|rgb_\d+\.\w+/sync_depth_\d+\.png", re.I)


@dataclass(frozen=True)
class StoredDepth:
    """A depth frame as its files have it, in their own unit."""

    where: str  # for messages
    photo: Callable[[], np.ndarray]
    depth: Callable[[], np.ndarray]
    # The layout's values per metre, which hold only for its own kind of number.
    usual: tuple[float, Literal["16-bit", "float"]] | None
    files: tuple[Path, ...] = ()  # the photo and the map, where they are files of their own


def words_of(text: str) -> list[str]:
    """The runs of letters and the runs of digits in `text`, in lower case."""
    return re.findall(r"[^\W\d_]+|\d+", text.casefold())


@dataclass(frozen=True)
class _Name:
    """A file's path, parsed into the frame that it belongs to and its role words ("rgb", "gt")."""

    path: Path
    frame: tuple[str, ...]  # the same for a photo and its depth map
    roles: frozenset[str]

    @property
    def kind(self) -> object:
        """A key that the files of a series share, and a stray picture beside them does not."""
        return self.roles or re.sub(r"\d+", "0", self.path.stem.casefold())


def _name(path: Path, folder: Path) -> _Name:
    frame = []
    roles = set()
    for part in map(words_of, path.parts[len(folder.parts) : -1]):
        if _ROLE_WORDS.issuperset(part):  # depth/, but not nyu_depth_v2/
            roles.update(part)
        else:
            frame += [*part, "/"]
    words = words_of(path.stem)
    frame += [word for word in words if word not in _ROLE_WORDS]
    return _Name(path, tuple(frame), frozenset(roles | _ROLE_WORDS.intersection(words)))


def _split(folder: Path, files: list[Path]) -> tuple[list[_Name], list[_Name]]:
    """The files sorted into photos and depth maps."""
    suffixes = (*PHOTO_SUFFIXES, ".npy")
    names = [_name(file, folder) for file in files if file.suffix.lower() in suffixes]
    maps = [name for name in names if name.path.suffix.lower() in DEPTH_SUFFIXES]
    depths = [name for name in maps if name.roles & DEPTH_WORDS]
    if not depths:  # 1.jpg and 1.png
        photographed = {name.frame for name in set(names) - set(maps)}
        depths = [name for name in maps if name.frame in photographed]
    taken = set(depths)
    photos = [name for name in names if name not in taken and name.path.suffix.lower() != ".npy"]
    return photos, depths


def photos_among(folder: Path, files: list[Path]) -> list[Path]:
    """The files that are photos, and not depth maps."""
    return [name.path for name in _split(folder, files)[0]]


def pairs_among(folder: Path, files: list[Path]) -> list[StoredDepth]:
    """The frames made by pairing photos with depth maps. Raises if one of a series has no pair."""
    sides = _split(folder, files)
    common = set.intersection(*({name.frame for name in side} for side in sides))
    photos, depths = (_by_frame(side, common) for side in sides)
    paired = [frame for frame in photos if frame in common]
    if not paired:
        return []
    for side, lacks in ((photos, "depth map"), (depths, "photo")):
        kinds = {side[frame].kind for frame in paired}
        unpaired = (name for name in side.values() if name.frame not in common)
        if alone := [name for name in unpaired if name.kind in kinds]:
            raise EdgemeterError(
                f"{alone[0].path} has no {lacks} (files without one: {len(alone)}). "
                "Complete or remove them."
            )
    return [stored_pair(photos[frame].path, depths[frame].path) for frame in paired]


def _by_frame(names: Iterable[_Name], wanted: set[tuple[str, ...]]) -> dict[tuple[str, ...], _Name]:
    frames: dict[tuple[str, ...], _Name] = {}
    for name in names:
        first = frames.setdefault(name.frame, name)
        if first != name and name.frame in wanted:
            raise EdgemeterError(f"{first.path} and {name.path} are the same frame. Remove one.")
    return frames


def stored_pair(photo: Path, depth: Path) -> StoredDepth:
    """The frame in these two files, with its unit if their names follow a known layout."""
    known = _MILLIMETRES.fullmatch(f"{photo.name}/{depth.name}")
    readers = partial(read_photo, photo), partial(_read_map, depth, photo)
    return StoredDepth(
        str(depth), *readers, usual=(1000, "16-bit") if known else None, files=(photo, depth)
    )


def _read_map(path: Path, photo: Path) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        depth = np.squeeze(stored := open_array(path))
        return aligned(depth, photo) if depth.ndim == 2 else stored
    with open_image(path) as image:
        if image.mode not in ("L", "F") and not image.mode.startswith("I"):
            raise EdgemeterError(
                f"{path} is a colour picture (mode {image.mode}), not measured depth. "
                "Give the 16-bit depth maps that it was drawn from."
            )
        depth = np.asarray(image)
        orientation = orientation_of(image)
    return aligned(depth, photo) if orientation == 1 else turned(depth, orientation)
