"""From a detector's outputs to the objects in a photo."""

from functools import lru_cache
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace
from typing import Any, Dict, Optional, Tuple

import numpy as np

from ..preprocessing import placement
from ..resizing import Size
from ..scores import Outputs
from .boxes import Detections, suppress
from .heads import HEADS, every_class


class HeadError(RuntimeError):
    """The user's own decoding function failed."""


def decode(
    outputs: Outputs, photo_size: Size, spec: Any, conf: Optional[float] = None
) -> Detections:
    """The detections after NMS, in the photo's pixels, with the highest score first.

    They score above `conf`, or else above the head's own low threshold, as mAP needs.
    """
    record = spec.output
    if conf is not None:
        record = SimpleNamespace(**dict(vars(record), min_score=conf))
    if record.head in HEADS:
        candidates = HEADS[record.head](outputs, record)
    else:
        boxes, scores = own_head(outputs, record)
        candidates = every_class(boxes, scores, record.min_score)
    # Undo the resize and any letterbox: from the input's pixels to the photo's.
    left, top, width, height = placement(photo_size, record.input_size, spec.preprocessing)
    sides = np.array(photo_size[::-1] * 2, float)  # width, height, width, height
    start, extent = np.array([(left, top) * 2, (width, height) * 2], float)
    boxes = (candidates.boxes - start) / extent * sides
    if record.anchors:  # torchvision clips before NMS, and the others after it
        boxes = np.minimum(np.maximum(boxes, 0), sides)
    boxes, scores, classes = suppress(Detections(boxes, *candidates[1:]), record.max_iou)
    return Detections(np.minimum(np.maximum(boxes, 0), sides), scores, classes)


def own_head(outputs: Outputs, record: Any) -> Tuple[np.ndarray, np.ndarray]:
    """Run the user's head, file.py:decode, and return its (N, 4) boxes and (N, classes) scores."""
    path, _, name = record.head.rpartition(":")
    try:
        function = _definitions_in(path, Path(path).read_bytes())[name]
        boxes, scores = function(list(outputs), tuple(record.input_size))
        return np.asarray(boxes), np.asarray(scores)
    except Exception as error:  # the user's code
        raise HeadError(
            f"The head {record.head} failed: {type(error).__name__}: {error}. That file must have "
            f"a function {name}(outputs, input_size), which returns boxes and scores."
        ) from error


@lru_cache(maxsize=8)
def _definitions_in(path: str, content: bytes) -> Dict[str, Any]:
    """What a Python file defines. It is run again if its `content` changes."""
    return run_path(path)
