"""A depth map as JSON, as text and as a picture."""

from typing import Any, Dict, List

import numpy as np
import PIL
from PIL import Image

from ..drawing import DARK, draw_lines
from ..resizing import size_of

_NEAR_TO_FAR = (255, 245, 170), (250, 150, 40), (195, 55, 85), (85, 20, 115), (5, 5, 30)
_STOPS = np.linspace(0, 255, len(_NEAR_TO_FAR))
_PALETTE = np.stack([np.interp(range(256), _STOPS, x) for x in zip(*_NEAR_TO_FAR)], 1).astype("u1")


def fields(metres: np.ndarray, spec: Any) -> Dict[str, Any]:
    figures = {"min": metres.min(), "mean": metres.mean(), "max": metres.max()}
    return {"depth_m": {name: round(float(value), 4) for name, value in figures.items()}}


def lines(metres: np.ndarray, spec: Any) -> List[str]:
    return [f"from {metres.min():.2f} m to {metres.max():.2f} m"]


def picture(metres: np.ndarray, photo: np.ndarray, spec: Any) -> Image.Image:
    """The map in colours, from bright for its nearest pixel to dark for its farthest."""
    nearest, farthest = metres.min(), metres.max()
    levels = (metres - nearest) * (255 / max(farthest - nearest, 1e-6))
    drawn = Image.fromarray(_PALETTE.take(levels.astype(np.uint8), 0))
    draw_lines(drawn, [(f"bright {nearest:.2f} m, dark {farthest:.2f} m", DARK)])
    return drawn


def raw_picture(metres: np.ndarray) -> Image.Image:
    """The map in millimetres, in 16 bits."""
    millimetres = (metres * 1000).round().clip(0, 65535).astype("<u2")
    stored = Image.frombytes("I;16", size_of(metres)[::-1], millimetres.tobytes())
    # A Pillow before 6 writes 16 bits only from this mode.
    return stored.convert("I") if int(PIL.__version__.split(".")[0]) < 6 else stored
