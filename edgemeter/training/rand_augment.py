"""RandAugment as DeiT sets it: two operations, each with an even chance, near one magnitude."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

OPERATIONS_TRIED = 2
MAGNITUDE_SPREAD = 0.05
FILL = (124, 116, 104)  # ImageNet's mean

Operation = Callable[[Image.Image, float], Image.Image]  # the strength is in -1..1


def _enhanced(kind: Any) -> Operation:
    return lambda image, x: kind(image).enhance(1 + 0.9 * x)


def _warped(image: Image.Image, *matrix: float) -> Image.Image:
    kind, kernel = Image.Transform.AFFINE, Image.Resampling.BILINEAR
    return image.transform(image.size, kind, matrix, kernel, fillcolor=FILL)


def _solarize_add(image: Image.Image, x: float) -> Image.Image:
    return image.point(lambda value: value + round(110 * abs(x)) * (value < 128))


_OPERATIONS: list[Operation] = [
    lambda image, x: ImageOps.autocontrast(image),
    lambda image, x: ImageOps.equalize(image),
    lambda image, x: ImageOps.invert(image),
    lambda image, x: ImageOps.posterize(image, max(1, 4 - int(4 * abs(x)))),
    lambda image, x: ImageOps.solarize(image, 256 - int(256 * abs(x))),
    _solarize_add,
    _enhanced(ImageEnhance.Color),
    _enhanced(ImageEnhance.Contrast),
    _enhanced(ImageEnhance.Brightness),
    _enhanced(ImageEnhance.Sharpness),
    lambda image, x: image.rotate(30 * x, Image.Resampling.BILINEAR, fillcolor=FILL),
    lambda image, x: _warped(image, 1, 0.3 * x, 0, 0, 1, 0),
    lambda image, x: _warped(image, 1, 0, 0, 0.3 * x, 1, 0),
    lambda image, x: _warped(image, 1, 0, 0.45 * x * image.width, 0, 1, 0),
    lambda image, x: _warped(image, 1, 0, 0, 0, 1, 0.45 * x * image.height),
]


def rand_augment(image: Image.Image, magnitude: float, random: np.random.Generator) -> Image.Image:
    """The image after up to two random operations. `magnitude` is in 0..1."""
    for index in random.integers(len(_OPERATIONS), size=OPERATIONS_TRIED):
        if random.random() < 0.5:
            strength = min(1, max(0, random.normal(magnitude, MAGNITUDE_SPREAD)))
            image = _OPERATIONS[index](image, strength * random.choice([-1, 1]))
    return image
