"""Finding, reading and resizing pictures."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from edgemeter.errors import EdgemeterError

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".ppm", ".pgm", ".tif", ".tiff")
DEPTH_MAP_NAME = re.compile(r"(^|_)depth(_?\d+)?\.(png|pgm|tiff?)$", re.IGNORECASE)


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, Image.DecompressionBombError) as error:
        raise EdgemeterError(
            f"Cannot read the picture {path}: {error}. Replace it, or remove its frame."
        ) from error


def read_photo(path: Path) -> np.ndarray:
    """(H, W, 3) uint8 RGB, upright."""
    with open_image(path) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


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


def photos_in(folder: Path) -> list[Path]:
    """The photos in a folder and below it, sorted. Depth maps are not photos."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in PHOTO_SUFFIXES
        and not DEPTH_MAP_NAME.search(path.name)
        and not any(map(is_stray, path.relative_to(folder).parts))
        and not path.is_dir()
    )
