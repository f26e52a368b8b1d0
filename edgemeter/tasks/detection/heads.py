"""The kinds of detector: each one's usual preprocessing, and how its outputs are recognised."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from runpy import run_path
from typing import Any

import numpy as np

from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.inference import heads
from edgemeter.inference.heads import Decoded, Outputs
from edgemeter.inference.preprocessing import Size
from edgemeter.schemas.task import IMAGENET_MEAN, IMAGENET_STD, TaskSpec
from edgemeter.tasks.base import Decode

_USERS_OWN = re.compile(r"(.+\.py):(\w+)", re.IGNORECASE)
_PLAIN = {"mean": (0, 0, 0), "std": (1, 1, 1), "letterbox": "centre"}
_COCO_DETR_LOGITS = 92


@dataclass(frozen=True)
class Head:
    """One kind of detector. `usual` holds fields of a TaskSpec."""

    decode: Callable[[Outputs, Any], Decoded]
    layout: str  # of its outputs, for messages
    outputs: int  # it reads this many, from the first
    usual: dict[str, Any] = field(default_factory=dict)


_BOXES_APART = "(1, N, classes) logits and (1, N, 4) boxes"
HEADS = {
    "yolov8": Head(heads.yolov8, "(1, 4 + classes, anchors)", 1, _PLAIN | {"max_iou": 0.7}),
    "yolov5": Head(heads.yolov5, "(1, anchors, 5 + classes)", 1, _PLAIN | {"max_iou": 0.6}),
    "yolox": Head(
        heads.yolox,
        "(1, cells, 5 + classes)",
        1,
        _PLAIN
        | {"letterbox": "corner", "colour_order": "bgr", "pixel_range": 255, "min_score": 0.01},
    ),
    "detr": Head(
        heads.detr, _BOXES_APART, 2, {"mean": IMAGENET_MEAN, "std": IMAGENET_STD, "max_iou": 1}
    ),
    # These two need anchors, which are read from torchvision's module.
    "ssd": Head(heads.ssd, _BOXES_APART, 2),
    "retinanet": Head(heads.retinanet, _BOXES_APART, 2),
}
_ALIASES = {"yolo11": "yolov8", "yolov11": "yolov8", "ssdlite": "ssd"}
_CHOICES = "yolov8 (also for YOLO11), yolov5, yolox, detr, or file.py:decode for any other"


def preprocessing_for(head: str) -> dict[str, Any]:
    """The fields of a TaskSpec that a --head brings, with its full name."""
    if own := _USERS_OWN.fullmatch(head.strip()):
        return _PLAIN | {"head": f"{Path(own[1]).expanduser().resolve()}:{own[2]}"}
    name = _ALIASES.get(head.strip().lower(), head.strip().lower())
    if name not in HEADS:
        raise UsageError(f"There is no head {head}. Choose {_CHOICES}.")
    return HEADS[name].usual | {"head": name}


def recognise(outputs: Outputs, size: Size, model: str) -> str:
    """The one head that these outputs can be of. Raises where there is any doubt."""
    first = outputs[0]

    def are_cells(count: float) -> bool:
        return count == int(count) and len(heads.yolo_cells(size, int(count))) > 0

    found = []
    if first.ndim == 3 and min(first.shape[1:]) > 4:
        _, rows, columns = first.shape
        found += ["yolov8"] * are_cells(columns) + ["yolov5"] * are_cells(rows / 3)
        # In pixels, such rows could be a YOLOX's, a YOLOv6's or a transposed YOLOv8's.
        found += ["yolox"] * (are_cells(rows) and not heads.has_pixel_centres(first[0], size))
        has_boxes = len(outputs) > 1 and outputs[1].shape == (1, rows, 4)
        found += ["detr"] * (has_boxes and columns == _COCO_DETR_LOGITS)
    if len(found) != 1:
        raise UsageError(
            f"The outputs of {model}, {_shapes(outputs)}, do not tell what kind of detector it is. "
            f"Add --head with {_CHOICES}."
        )
    return found[0]


def outputs_read(spec: TaskSpec) -> int | None:
    """How many of the model's outputs the head reads; None for all."""
    return HEADS[spec.head].outputs if spec.head in HEADS else None


def count_classes(outputs: Outputs, spec: TaskSpec) -> int:
    """How many classes the head scores. Raises if the outputs are not of its kind."""
    head = HEADS.get(str(spec.head))
    if spec.head in ("ssd", "retinanet") and not spec.anchors:
        raise UsageError(
            f"--head {spec.head} needs anchors, which only torchvision's own module can tell. "
            "Give that module, or decode with --head file.py:decode."
        )
    try:
        boxes, scores = map(np.asarray, _decode_function(spec)(outputs, spec))
    except (ValueError, IndexError, TypeError) as error:
        boxes = scores = np.zeros(0)
        if head is None:
            raise EdgemeterError(f"{spec.head} must return boxes and scores: {error}.") from error
    is_paired = boxes.shape[1:] == (4,) and scores.ndim == 2 and len(boxes) == len(scores)
    # Read along the wrong axis, a YOLO's one output has far more classes than boxes.
    if is_paired and 0 < scores.shape[1] < (len(boxes) if head and head.outputs == 1 else np.inf):
        return scores.shape[1]
    if head is None:
        raise EdgemeterError(
            f"{spec.head} returned {_shapes([boxes, scores])}. Make it return (N, 4) boxes, as "
            "corners in the input's pixels, and (N, classes) scores."
        )
    raise UsageError(
        f"A {spec.head} head gives {head.layout}, but the model gives {_shapes(outputs)}. "
        f"Choose {_CHOICES}."
    )


def decoder(spec: TaskSpec) -> Decode:
    return partial(heads.detect, _decode_function(spec), spec=spec)


def _decode_function(spec: TaskSpec) -> Callable[[Outputs, Any], Decoded]:
    if spec.head in HEADS:
        return HEADS[spec.head].decode
    path, _, name = str(spec.head).rpartition(":")

    def decode(outputs: Outputs, spec: TaskSpec) -> Decoded:
        try:
            return _names_in(path, Path(path).read_bytes())[name](list(outputs), spec.input_size)
        except Exception as error:  # the user's code
            raise EdgemeterError(
                f"The head {spec.head} failed: {type(error).__name__}: {error}. That file must "
                f"have a function {name}(outputs, input_size)."
            ) from error

    return decode


@cache
def _names_in(path: str, content: bytes) -> dict[str, Any]:
    """What a Python file defines. It is run again if its `content` changes."""
    return run_path(path)


def _shapes(arrays: Sequence[np.ndarray]) -> str:
    return " and ".join(str(each.shape) for each in arrays[:4])
