"""A map of classes as JSON, as text and as a picture.

A panoptic map is shown alike, with several labels for each class.
"""

from typing import Any, Dict, List, Tuple

import numpy as np
from PIL import Image

from ..drawing import colour_of, draw_lines
from ..scores import name_of


def _shares(labels: np.ndarray) -> List[Tuple[float, int]]:
    """The share of the photo that each label covers, the largest first. -1 is no label."""
    counts = np.bincount(labels.ravel() + 1)[1:]
    present = np.flatnonzero(counts)
    return sorted(zip((counts[present] / labels.size).tolist(), present.tolist()), reverse=True)


def fields(labels: np.ndarray, spec: Any, per_class: int = 1) -> Dict[str, Any]:
    classes = [(round(share, 6), label // per_class) for share, label in _shares(labels)]
    return {
        "segments": [
            {"name": name_of(index, spec.output), "class": index, "share": share}
            for share, index in classes
        ]
    }


def lines(labels: np.ndarray, spec: Any, per_class: int = 1) -> List[str]:
    segments = fields(labels, spec, per_class)["segments"]
    return [f"{segment['share']:.1%} {segment['name']}" for segment in segments]


def picture(labels: np.ndarray, photo: np.ndarray, spec: Any, per_class: int = 1) -> Image.Image:
    """The photo under a colour for each label, with their names in its corner."""
    present = [label for _, label in _shares(labels)]
    colours = [colour_of(label // per_class + label % per_class * 7) for label in present]
    palette = np.zeros((labels.max() + 2, 3), np.uint8)  # the last is for -1
    palette[present] = np.reshape(colours, (-1, 3))
    drawn = Image.blend(Image.fromarray(photo), Image.fromarray(palette.take(labels, 0)), 0.55)
    draw_lines(drawn, list(zip(lines(labels, spec, per_class), colours)))
    return drawn


def raw_picture(labels: np.ndarray, may_be_grey: bool = True) -> Image.Image:
    """The labels plus 1, as grey levels or as R + 256 G + 65536 B."""
    channels = [(labels + 1) >> shift & 255 for shift in (0, 8, 16)]
    is_grey = may_be_grey and labels.max() < 255
    return Image.fromarray((channels[0] if is_grey else np.stack(channels, 2)).astype(np.uint8))
