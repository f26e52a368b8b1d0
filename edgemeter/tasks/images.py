"""Reading and resizing pictures."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from edgemeter.errors import EdgemeterError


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


def resize(plane: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize one (H, W) plane as torch's antialiased bilinear interpolation does, on floats."""
    image = Image.fromarray(np.ascontiguousarray(plane, dtype=np.float32))
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
