"""Resizes pictures and maps as Pillow does, or as OpenCV and PyTorch do."""

import math
from typing import Callable, NamedTuple, Sequence, Tuple

import numpy as np
from PIL import Image

Size = Tuple[int, int]  # height and width
PILLOW_KERNELS = ("bilinear", "bicubic", "nearest", "lanczos")
_MAX_WASTE = 4  # past it, as for a panorama, only the part is computed, to within a grey level
_STRIP_VALUES = 60000  # in the largest buffer of a Resampler
_CUBIC_SLOPE = -0.75  # OpenCV's and PyTorch's; Pillow's is -0.5


class Window(NamedTuple):
    """A rectangle of whole pixels."""

    left: int
    top: int
    width: int
    height: int


def size_of(picture: np.ndarray) -> Size:
    return picture.shape[0], picture.shape[1]


def resize(
    plane: np.ndarray, height: int, width: int, interpolation: str = "bilinear"
) -> np.ndarray:
    """One (H, W) plane at another size, as float32."""
    plane = np.ascontiguousarray(plane, dtype=np.float32)
    return resize_part(plane, (height, width), Window(0, 0, width, height), interpolation)


def resize_part(picture: np.ndarray, size: Size, part: Window, interpolation: str) -> np.ndarray:
    """The `part` of an (H, W, 3) uint8 or (H, W) float32 picture, after resizing it to `size`."""
    if interpolation in PILLOW_KERNELS:
        image = Image.fromarray(picture)
        kernel = getattr(Image, interpolation.upper())
        if size[0] * size[1] <= _MAX_WASTE * part.width * part.height:
            whole = np.asarray(image.resize(size[::-1], kernel))  # the libraries' very bytes
            return whole[part.top : part.top + part.height, part.left : part.left + part.width]
        rows, columns = size_of(picture)
        box = (
            part.left * columns / size[1],
            part.top * rows / size[0],
            (part.left + part.width) * columns / size[1],
            (part.top + part.height) * rows / size[0],
        )
        return np.asarray(image.resize((part.width, part.height), kernel, box))
    resized = np.empty((part.height, part.width, *picture.shape[2:]), np.float32)
    target = resized.reshape(part.height, part.width, -1)
    Resampler(picture.shape, size, part, interpolation, target)(picture)
    return resized


class Resampler:
    """Resizes pictures of one shape to `size`, and writes the `part` of that into `target`.

    The target is (h, w, channels) float32, and may be a view of planes. "bilinear" is Pillow's, as
    it is for floats. All buffers are made once, and are small enough to stay in the cache.
    """

    def __init__(
        self,
        shape: Sequence[int],
        size: Size,
        part: Window,
        interpolation: str,
        target: np.ndarray,
        reverses_channels: bool = False,
    ) -> None:
        count = target.shape[2]
        rows, row_weights = _taps(shape[0], size[0], part.top, part.height, interpolation)
        columns, weights = _taps(shape[1], size[1], part.left, part.width, interpolation)
        self._span = slice(columns.min() * count, (columns.max() + 1) * count)  # of a flat row
        channels = np.arange(count)[:: -1 if reverses_channels else 1]
        places = (columns.T[..., None] - columns.min()) * count + channels  # (taps, w, channels)
        weights = np.broadcast_to(weights.T[..., None], places.shape)
        if target.strides[2] > target.strides[1]:  # planes, so the channels go outermost
            places, weights, target = (x.swapaxes(1, 2) for x in (places, weights, target))
        self._places, self._weights = map(np.ascontiguousarray, (places, weights))
        taps, width = rows.shape[1], self._span.stop - self._span.start
        step = min(part.height, max(1, _STRIP_VALUES // max(taps * width, places.size)))
        shapes = (taps, width), (width,), places.shape
        buffers = [np.empty((step, *shape), np.float32) for shape in shapes]
        self._strips = [
            [x[top : top + step] for x in (rows, row_weights, target)]
            + [buffer[: part.height - top] for buffer in buffers]
            for top in range(0, part.height, step)
        ]

    def __call__(self, picture: np.ndarray) -> None:
        flat = picture.reshape(len(picture), -1)[:, self._span]
        for rows, row_weights, target, sources, blended, taps in self._strips:
            sources[...] = flat[rows]
            np.einsum("rtx,rt->rx", sources, row_weights, out=blended)
            blended.take(self._places, 1, taps, "wrap")  # the mode that checks the least
            np.einsum("rtab,tab->rab", taps, self._weights, out=target)


def halver(target: np.ndarray, order: slice) -> Callable[[np.ndarray], None]:
    """A "linear" resize of bytes to half their size: the mean of each four, in whole numbers.

    It writes into `target`, as a `Resampler` does, with the channels in `order`.
    """
    height, width, count = target.shape
    pairs = np.empty((height, 2 * width, count), np.uint16)
    planes = list(zip(pairs[..., order].transpose(2, 0, 1), target.transpose(2, 0, 1)))

    def halve(picture: np.ndarray) -> None:
        np.add(picture[::2], picture[1::2], out=pairs, dtype=np.uint16)
        for source, plane in planes:
            np.add(source[:, ::2], source[:, 1::2], out=plane)
        np.multiply(target, 0.25, out=target)

    return halve


def _taps(
    stored: int, resized: int, first: int, count: int, interpolation: str
) -> Tuple[np.ndarray, np.ndarray]:
    """The sources and the weights of `count` places from `first` on, each as (count, taps)."""
    wanted = np.arange(first, first + count)[:, None]
    if interpolation == "linear-corners":
        places = wanted * (stored - 1) / max(resized - 1, 1)
    else:
        places = (wanted + 0.5) * stored / resized - 0.5
    reach = {"cubic": 2, "bilinear": max(1, stored / resized)}.get(interpolation, 1)
    sources = np.floor(places - reach) + np.arange(1, math.ceil(2 * reach) + 1)
    distances = np.abs(places - sources)
    weights = _cubic(distances) if interpolation == "cubic" else (1 - distances / reach).clip(0)
    if interpolation == "bilinear":  # Pillow leaves out what is past the edge
        weights *= (sources >= 0) & (sources < stored)
        weights /= weights.sum(1, keepdims=True)
    return sources.clip(0, stored - 1).astype(np.intp), weights.astype(np.float32)


def _cubic(distance: np.ndarray) -> np.ndarray:
    near = ((_CUBIC_SLOPE + 2) * distance - (_CUBIC_SLOPE + 3)) * distance**2 + 1
    far = _CUBIC_SLOPE * (distance - 1) * (distance - 2) ** 2
    return np.where(distance <= 1, near, far)
