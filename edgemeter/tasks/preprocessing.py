"""Turns a photo into a model's input."""

from fractions import Fraction
from typing import TYPE_CHECKING, Any, Callable, Sequence, Tuple

import numpy as np

from .resizing import PILLOW_KERNELS, Resampler, Size, Window, resize_part, size_of
from .white_frame import WHITE, covered_edges, has_white_edges

if TYPE_CHECKING:
    from edgemeter.schemas.task import Preprocessing


def margins(photo: Size, steps: "Preprocessing") -> Size:
    """How many mirrored rows and columns a photo gains at each side."""
    if not steps.mirrored_margin:
        return 0, 0
    return int(np.sqrt(photo[0] / 2) * 3), int(np.sqrt(photo[1] / 2) * 3)


def placement(photo: Size, size: Size, steps: "Preprocessing") -> Window:
    """Where the whole resized photo lies in an input of `size`. A cropped one overhangs it."""
    uncropped = [int(side / (steps.crop or 1) + 1e-6) for side in size]
    scales = [Fraction(wanted, stored) for wanted, stored in zip(uncropped, photo)]
    if steps.letterbox:
        rounded = int if steps.rounds_down else round
        height, width = (max(1, rounded(side * min(scales))) for side in photo)
    elif steps.crop and not steps.squash:
        height, width = (int(side * max(scales)) for side in photo)
    else:
        height, width = uncropped
    if steps.letterbox == "corner":
        return Window(0, 0, width, height)

    def start(resized: int, wanted: int) -> int:
        if resized <= wanted:
            return (wanted - resized) // 2
        return -((resized - wanted) // 2 if steps.rounds_down else round((resized - wanted) / 2))

    return Window(start(width, size[1]), start(height, size[0]), width, height)


class Preprocessor:
    """Turns (h, w, 3) uint8 RGB photos into a model's (1, 3, H, W) input, always in one array.

    Floats are normalised. An input of integers gets the pixels as they are. With `channels_last`,
    the array is a view of one in that order.
    """

    def __init__(
        self, steps: "Preprocessing", size: Size, dtype: Any, channels_last: bool = False
    ) -> None:
        def picture(kind: Any, height: int = size[0]) -> np.ndarray:  # (H, W, 3)
            if channels_last:
                return np.empty((height, size[1], 3), kind)
            return np.empty((3, height, size[1]), kind).transpose(1, 2, 0)

        self._steps, self._size = steps, size
        is_float = np.dtype(dtype).kind == "f"
        self._is_bgr = steps.colour_order == "bgr" and (is_float or not steps.uint8_input)
        self._order = slice(None, None, -1 if self._is_bgr else 1)
        is_stretched = not (steps.crop or steps.letterbox) and steps.interpolation == "bilinear"
        self._resizes_bytes = steps.interpolation in PILLOW_KERNELS and (
            steps.stretches_bytes or not is_stretched
        )
        factors = steps.pixel_range / 255 / np.array(steps.std)
        shifts = -np.divide(steps.mean, steps.std)
        # Whole rows, since numpy is slow to repeat three values.
        self._factors, self._shifts = picture(np.float32, 1), picture(np.float32, 1)
        self._factors[...], self._shifts[...] = factors[self._order], shifts[self._order]
        self._scales = is_float and bool((factors != 1).any() or shifts.any())
        self._has_shifts = bool(shifts.any())
        self._input = picture(dtype)
        is_direct = self._resizes_bytes if not is_float else self._input.dtype == np.float32
        is_direct = is_direct and not (self._scales or steps.white_frame)
        self._pixels = self._input if is_direct else picture(np.float32)  # in 0..255
        self._edges = covered_edges(size, steps.white_frame) if steps.white_frame else []
        self._photo_shape: Tuple[int, ...] = ()

    def __call__(self, photo: np.ndarray) -> np.ndarray:
        pixels, result = self._pixels, self._input
        rows, columns = margins(size_of(photo), self._steps)
        if self._steps.mirrored_margin:
            photo = np.pad(photo, [(rows, rows), (columns, columns), (0, 0)], "reflect")
        is_new = photo.shape != self._photo_shape
        if is_new:
            self._place, self._photo_shape = self._placer_for(photo.shape), photo.shape
        if (is_new or self._edges) and (self._steps.letterbox or (self._steps.crop or 0) > 1):
            padding = np.array(self._steps.padding)[self._order]
            pixels[...] = padding if pixels.dtype.kind == "f" else padding.round()
        self._place(photo)
        if self._steps.interpolation == "cubic":
            pixels.clip(0, 255, pixels)
        if self._edges and not has_white_edges(pixels):
            for edge, shares in self._edges:
                pixels[edge] += shares * (WHITE - pixels[edge])
        if self._scales:
            np.multiply(pixels, self._factors, result)
            if self._has_shifts:
                result += self._shifts
        elif pixels is not result:
            result[...] = pixels if result.dtype.kind == "f" else np.rint(pixels, pixels)
        return result.transpose(2, 0, 1)[np.newaxis]

    def _placer_for(self, shape: Tuple[int, ...]) -> Callable[[np.ndarray], None]:
        """A function that resizes photos of this shape into their place among the pixels."""
        interpolation = self._steps.interpolation
        whole = placement((shape[0], shape[1]), self._size, self._steps)
        left, top = max(whole.left, 0), max(whole.top, 0)
        width, height = min(whole.width, self._size[1]), min(whole.height, self._size[0])
        size = whole.height, whole.width
        part = Window(left - whole.left, top - whole.top, width, height)
        target = self._pixels[top : top + height, left : left + width]

        def copy(photo: np.ndarray) -> None:
            target[...] = photo[part.top :, part.left :, self._order][:height, :width]

        def resize_bytes(photo: np.ndarray) -> None:
            target[...] = resize_part(photo, size, part, interpolation)[..., self._order]

        if size == shape[:2]:
            return copy
        if self._resizes_bytes:
            return resize_bytes
        return Resampler(shape, size, part, interpolation, target, self._is_bgr)


def model_input(
    photo: np.ndarray, steps: "Preprocessing", shape: Sequence[int], dtype: Any
) -> np.ndarray:
    """One photo as a `Preprocessor` gives it."""
    return Preprocessor(steps, (shape[2], shape[3]), dtype)(photo)


def normalised(planes: np.ndarray, steps: "Preprocessing") -> np.ndarray:
    """(3, H, W) RGB in 0..255 as the (1, 3, H, W) floats that the model was trained on."""
    level = 255 / steps.pixel_range
    channels = zip(planes.astype(np.float32), steps.mean, steps.std)
    normal = [(plane / level - mean) / std for plane, mean, std in channels]
    ordered = normal[::-1] if steps.colour_order == "bgr" else normal
    return np.ascontiguousarray(np.stack(ordered)[np.newaxis])
