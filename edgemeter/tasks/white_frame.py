"""The white frame around NYU's photos, on which a network that was trained with it depends."""

from typing import List, Optional, Sequence, Tuple

import numpy as np

from .resizing import Size

Shares = Tuple[float, float, float, float]  # left, top, right and bottom, of the width and height
# The mean of NYU's training photos, in pixels of 640x480.
NYU_FRAME = (6.6 / 640, 6.0 / 480, 7.7 / 640, 5.7 / 480)
WHITE = 254
_MIN_WHITE = 230
_MAX_SHARE = 0.04  # of a side, that a frame may cover


def _whiteness(photo: np.ndarray) -> Sequence[np.ndarray]:
    """For each side, the share of white pixels in each line, from the edge to past any frame."""
    sides = photo.swapaxes(0, 1), photo, photo.swapaxes(0, 1)[::-1], photo[::-1]
    return [
        (side[: int(len(side) * _MAX_SHARE) + 2].min(2) >= _MIN_WHITE).mean(1) for side in sides
    ]


def has_white_edges(photo: np.ndarray) -> bool:
    """Whether all four outermost lines of an (H, W, 3) photo in 0..255 are white."""
    edges = photo[0], photo[-1], photo[:, 0], photo[:, -1]
    return all((edge.min(1) >= _MIN_WHITE).mean() > 0.9 for edge in edges)


def measure_frame(photo: np.ndarray) -> Optional[Shares]:
    """The widths of a photo's white frame, or None if it has none, or only a white ground."""
    lines = _whiteness(photo)
    if not has_white_edges(photo) or sum(side[-1] > 0.9 for side in lines) > 1:
        return None
    # What is white past the frame is a window or a wall.
    left, top, right, bottom = (
        float(((side - side.min()) / max(1 - side.min(), 1e-6)).sum()) for side in lines
    )
    height, width = photo.shape[:2]
    return left / width, top / height, right / width, bottom / height


def without_frame(photo: np.ndarray) -> np.ndarray:
    """The photo with any white frame painted over by its inner neighbours."""
    frame = measure_frame(photo)
    if frame is None:
        return photo
    height, width = photo.shape[:2]
    left, top, right, bottom = np.ceil(np.multiply(frame, (width, height) * 2)).astype(int) + 1
    rows = np.arange(height).clip(top, height - 1 - bottom)
    return photo[rows][:, np.arange(width).clip(left, width - 1 - right)]


def coverage(size: Size, frame: Shares) -> np.ndarray:
    """The share of each pixel that a frame covers, as (H, W) float32."""

    def uncovered(length: int, before: float, after: float) -> np.ndarray:
        starts = np.arange(length)
        past_first_edge = (starts + 1 - before * length).clip(0, 1)
        return past_first_edge * (length * (1 - after) - starts).clip(0, 1)

    left, top, right, bottom = frame
    inside = np.outer(uncovered(size[0], top, bottom), uncovered(size[1], left, right))
    return (1 - inside).astype(np.float32)


def covered_edges(size: Size, frame: Shares) -> List[Tuple[Tuple[slice, slice], np.ndarray]]:
    """Four strips that hold all of a frame between them, each with its (h, w, 1) `coverage`."""
    shares = coverage(size, frame)[..., None]
    left, top, right, bottom = np.ceil(np.multiply(frame, size[::-1] * 2)).astype(int)
    below, beyond = max(top, size[0] - bottom), max(left, size[1] - right)
    between, whole = slice(top, below), slice(None)
    edges = [(slice(top), whole), (slice(below, None), whole)]
    edges += [(between, slice(left)), (between, slice(beyond, None))]
    return [(edge, shares[edge].copy()) for edge in edges]
