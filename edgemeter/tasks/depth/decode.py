"""From a depth network's output to metres for each pixel."""

from typing import Any

import numpy as np

from ..preprocessing import margins
from ..resizing import Size, Window, resize_part
from ..scores import Outputs

CM_PER_UNIT = {"m": 100.0, "cm": 1.0, "mm": 0.1}


def decode(outputs: Outputs, photo: Size, spec: Any) -> np.ndarray:
    """The (H, W) depth in metres, at the photo's size."""
    depth = np.ascontiguousarray(outputs[0].reshape(outputs[0].shape[-2:]), np.float32)
    rows, columns = margins(photo, spec.preprocessing)
    with_margins = photo[0] + 2 * rows, photo[1] + 2 * columns
    inside = Window(columns, rows, photo[1], photo[0])
    depth = resize_part(depth, with_margins, inside, spec.output.upsampling)
    return depth * (CM_PER_UNIT[spec.output.unit] / 100)
