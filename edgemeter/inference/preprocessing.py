"""Turns a photo into a model's input. A `spec` has the fields of the manifest's `task`."""

from fractions import Fraction
from typing import Any, Sequence, Tuple

import numpy as np
from PIL import Image, ImageOps

Size = Tuple[int, int]  # height and width


def upright(image: Image.Image) -> np.ndarray:
    """An opened picture as (H, W, 3) uint8 RGB, turned upright by its EXIF tag."""
    image = getattr(ImageOps, "exif_transpose", lambda same: same)(image)  # from Pillow 6 on
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.asarray(image.convert("RGB"))


def resize(
    plane: np.ndarray, height: int, width: int, interpolation: str = "bilinear"
) -> np.ndarray:
    """Resize one (H, W) plane as torch's antialiased interpolation does, on floats."""
    image = Image.fromarray(np.ascontiguousarray(plane, dtype=np.float32))
    return np.asarray(image.resize((width, height), getattr(Image, interpolation.upper())))


def resize_and_crop(
    photo: np.ndarray,
    height: int,
    width: int,
    crop: float,
    interpolation: str,
    rounds_down: bool = False,
) -> np.ndarray:
    """Scale the photo until it covers (height, width) / crop, and keep the centre.

    Rounds as torchvision's Resize and CenterCrop do, but computes only the part that is kept.
    """
    sizes = [(photo.shape[1], width), (photo.shape[0], height)]
    scale = max(Fraction(int(wanted / crop + 1e-6), found) for found, wanted in sizes)
    spans = []
    for found, wanted in sizes:
        scaled = int(found * scale)
        start = (scaled - wanted) // 2 if rounds_down else round((scaled - wanted) / 2)
        spans.append((start * found / scaled, (start + wanted) * found / scaled))
    (left, right), (top, bottom) = spans
    kernel, box = getattr(Image, interpolation.upper()), (left, top, right, bottom)
    return np.asarray(Image.fromarray(photo).resize((width, height), kernel, box))


def placement(photo: Size, size: Size, spec: Any) -> Tuple[int, int, int, int]:
    """Where the photo lies in an input of `size`: its left, top, width and height there."""
    if not spec.letterbox:
        return 0, 0, size[1], size[0]
    scale = min(size[0] / photo[0], size[1] / photo[1])
    height, width = (max(1, round(each * scale)) for each in photo)
    if spec.letterbox == "corner":
        return 0, 0, width, height
    return (size[1] - width) // 2, (size[0] - height) // 2, width, height


def fitted(photo: np.ndarray, size: Size, spec: Any) -> np.ndarray:
    """The photo at the input's size, as (3, H, W) float32 RGB in 0..255."""
    if spec.letterbox:
        left, top, width, height = placement((len(photo), photo.shape[1]), size, spec)
        kernel = getattr(Image, spec.interpolation.upper())
        canvas = np.empty((*size, 3), np.float32)
        canvas[...] = spec.padding
        small = Image.fromarray(photo).resize((width, height), kernel)
        canvas[top : top + height, left : left + width] = np.asarray(small)
        return canvas.transpose(2, 0, 1)
    if spec.crop is None:
        return np.stack([resize(photo[..., at], *size, spec.interpolation) for at in range(3)])
    cropped = resize_and_crop(photo, *size, spec.crop, spec.interpolation, spec.crop_rounds_down)
    return cropped.transpose(2, 0, 1).astype(np.float32)


def model_input(photo: np.ndarray, spec: Any, shape: Sequence[int], dtype: Any) -> np.ndarray:
    """A photo as the model's input: (h, w, 3) uint8 RGB -> (1, 3, H, W).

    Floats are normalised. An input of integers gets the pixels as they are.
    """
    planes = fitted(photo, (shape[2], shape[3]), spec)
    if np.dtype(dtype).kind == "f":
        return normalised(planes, spec)
    planes = planes[::-1] if spec.colour_order == "bgr" and not spec.uint8_input else planes
    return np.ascontiguousarray(planes.round().clip(0, 255), dtype)[np.newaxis]


def normalised(planes: np.ndarray, spec: Any) -> np.ndarray:
    """(3, H, W) RGB in 0..255 as the (1, 3, H, W) floats that the model was trained on."""
    planes = planes.astype(np.float32)[:: -1 if spec.colour_order == "bgr" else 1]
    step = 255 / spec.pixel_range
    normal = [(x / step - mean) / std for x, mean, std in zip(planes, spec.mean, spec.std)]
    return np.stack(normal)[np.newaxis]
