"""Which files are photos, and how an opened one becomes an upright RGB array."""

from typing import Any

import numpy as np
from PIL import Image

MAX_PIXELS = 64000000
PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".pjpeg", ".mpo", ".png", ".bmp", ".dib", ".webp", ".gif"),
    *(".avif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm", ".tga", ".tif", ".tiff"),
)
_ORIENTATION_TAG = 0x0112


def is_stray(name: str) -> bool:
    """Whether a file or folder is one that operating systems and editors leave behind."""
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "@eaDir")


def orientation_of(image: Image.Image) -> int:
    """The picture's EXIF orientation, from 1 (upright as stored) to 8."""
    # Pillow before 6 reads the tags of a JPEG only, and under a private name.
    read_tags: Any = getattr(image, "getexif", None) or getattr(image, "_getexif", dict)
    orientation = (read_tags() or {}).get(_ORIENTATION_TAG)
    return orientation if isinstance(orientation, int) and 1 <= orientation <= 8 else 1


def turned(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Stored pixels, turned upright by an EXIF orientation."""
    pixels = pixels.swapaxes(0, 1) if orientation > 4 else pixels
    pixels = pixels[::-1] if orientation in (3, 4, 7, 8) else pixels
    return np.ascontiguousarray(pixels[:, ::-1] if orientation in (2, 3, 6, 7) else pixels)


def upright(image: Image.Image) -> np.ndarray:
    """An opened picture as (H, W, 3) uint8 RGB, turned upright by its EXIF tag."""
    image.load()  # which turns a TIFF, and takes its tag away
    orientation = orientation_of(image)
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return turned(np.asarray(image if image.mode == "RGB" else image.convert("RGB")), orientation)
