"""Turns a photo into a model's input."""

from fractions import Fraction
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Callable, Optional, Sequence, Tuple

import numpy as np

from .resizing import PILLOW_KERNELS, Resampler, Size, Window, halver, resize_part, size_of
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
    return _placement(
        tuple(photo), tuple(size), steps.crop, steps.squash, steps.letterbox, steps.rounds_down
    )


@lru_cache(maxsize=16)  # fractions are slow, and every frame of a camera asks the same
def _placement(
    photo: Size,
    size: Size,
    crop: Optional[float],
    squash: bool,
    letterbox: Optional[str],
    rounds_down: bool,
) -> Window:
    uncropped = [int(side / (crop or 1) + 1e-6) for side in size]
    scales = [Fraction(wanted, stored) for wanted, stored in zip(uncropped, photo)]
    if letterbox:
        rounded = int if rounds_down else round
        height, width = (max(1, rounded(side * min(scales))) for side in photo)
    elif crop and not squash:
        height, width = (int(side * max(scales)) for side in photo)
    else:
        height, width = uncropped
    if letterbox == "corner":
        return Window(0, 0, width, height)

    def start(resized: int, wanted: int) -> int:
        if resized <= wanted:
            return (wanted - resized) // 2
        return -((resized - wanted) // 2 if rounds_down else round((resized - wanted) / 2))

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
                return np.zeros((height, size[1], 3), kind)
            return np.zeros((3, height, size[1]), kind).transpose(1, 2, 0)

        self._steps, self._size = steps, size
        is_float = np.dtype(dtype).kind == "f"
        self._is_bgr = steps.colour_order == "bgr" and (is_float or not steps.uint8_input)
        self._order = slice(None, None, -1 if self._is_bgr else 1)
        is_stretched = not (steps.crop or steps.letterbox) and steps.interpolation == "bilinear"
        self._resizes_bytes = steps.interpolation in PILLOW_KERNELS and (
            steps.stretches_bytes or not is_stretched
        )
        self._edges = covered_edges(size, steps.white_frame) if steps.white_frame else []
        self._input = picture(dtype)
        stays_in_bytes = self._resizes_bytes and not (is_float or self._edges)
        is_direct = stays_in_bytes or self._input.dtype == np.float32
        self._canvas = self._input if is_direct else picture(np.float32)
        factors = steps.pixel_range / 255 / np.array(steps.std)
        shifts = -np.divide(steps.mean, steps.std)
        self._normalising = []
        for operation, values in ((np.multiply, factors), (np.add, shifts)):
            if is_float and (values != operation.identity).any():
                row = picture(np.float32, 1)  # a whole one, as numpy is slow to repeat three values
                row[...] = values[self._order]
                self._normalising.append((operation, row))
        self._photo_shape: Tuple[int, ...] = ()

    def __call__(self, photo: np.ndarray) -> np.ndarray:
        canvas, steps = self._canvas, self._steps
        if steps.mirrored_margin:
            rows, columns = margins(size_of(photo), steps)
            photo = np.pad(photo, [(rows, rows), (columns, columns), (0, 0)], "reflect")
        is_new = photo.shape != self._photo_shape
        if is_new:
            self._plan_for(photo.shape)
        # The padding stays from one photo to the next, unless a frame is painted on it.
        area = np.s_[:, :] if is_new or self._edges else self._area
        if canvas[area].size > canvas[self._area].size:
            padding = np.array(steps.padding)[self._order]
            canvas[...] = padding if canvas.dtype.kind == "f" else padding.round()
        self._place(photo)
        fresh = canvas[area]
        if steps.interpolation == "cubic":
            fresh.clip(0, 255, out=fresh)
        if self._edges and not has_white_edges(canvas):
            for edge, shares in self._edges:
                canvas[edge] += shares * (WHITE - canvas[edge])
        for operation, row in self._normalising:
            operation(fresh, row[:, area[1]], out=fresh)
        if canvas is not self._input:
            self._input[area] = (
                fresh if self._input.dtype.kind == "f" else np.rint(fresh, out=fresh)
            )
        return self._input.transpose(2, 0, 1)[np.newaxis]

    def _plan_for(self, shape: Tuple[int, ...]) -> None:
        """Settle where on the canvas photos of this shape lie, and how they are put there."""
        interpolation = self._steps.interpolation
        whole = placement((shape[0], shape[1]), self._size, self._steps)
        left, top = max(whole.left, 0), max(whole.top, 0)
        width, height = min(whole.width, self._size[1]), min(whole.height, self._size[0])
        size = whole.height, whole.width
        part = Window(left - whole.left, top - whole.top, width, height)
        area = np.s_[top : top + height, left : left + width]
        target = self._canvas[area]

        def copy(photo: np.ndarray) -> None:
            target[...] = photo[part.top :, part.left :, self._order][:height, :width]

        def resize_bytes(photo: np.ndarray) -> None:
            target[...] = resize_part(photo, size, part, interpolation)[..., self._order]

        self._place: Callable[[np.ndarray], None] = copy
        if size != shape[:2] and self._resizes_bytes:
            self._place = resize_bytes
        elif (
            interpolation == "linear"
            and shape[:2] == (2 * height, 2 * width)
            and size == (height, width)
        ):
            self._place = halver(target, self._order)
        elif size != shape[:2]:
            self._place = Resampler(shape, size, part, interpolation, target, self._is_bgr)
        self._area, self._photo_shape = area, shape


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
