"""A detector's answer as JSON, as text and as a picture."""

from typing import Any, Dict, List

import numpy as np
from PIL import Image

from ..drawing import colour_of, draw_text, line_height, scale_of
from ..scores import name_of
from ..thresholds import CONFIDENT
from .boxes import Detections, take


def confident(objects: Detections) -> Detections:
    return take(objects, objects.scores > CONFIDENT)


def fields(objects: Detections, spec: Any) -> Dict[str, Any]:
    boxes, scores = objects.boxes.astype(float).round(3), objects.scores.astype(float).round(7)
    return {
        "detections": [
            {"name": name_of(index, spec.output), "class": index, "score": score, "box": box}
            for box, score, index in zip(boxes.tolist(), scores.tolist(), objects.classes.tolist())
        ]
    }


def lines(objects: Detections, spec: Any) -> List[str]:
    return [
        f"{score:.3f} {name_of(index, spec.output)} {box.round().astype(int).tolist()}"
        for box, score, index in zip(*objects)
    ]


def picture(objects: Detections, photo: np.ndarray, spec: Any) -> Image.Image:
    """The photo with each box, its name and its score. The surest lie on top."""
    drawn = Image.fromarray(photo)
    thickness = scale_of(drawn) + 1
    surest_last = list(zip(objects.boxes.round().astype(int).tolist(), *objects[1:]))[::-1]
    for (left, top, right, bottom), _, index in surest_last:
        for start in (left, right - thickness):
            drawn.paste(colour_of(int(index)), (start, top, start + thickness, bottom))
        for start in (top, bottom - thickness):
            drawn.paste(colour_of(int(index)), (left, start, right, start + thickness))
    for (left, top, _, _), score, index in surest_last:
        text = f"{name_of(index, spec.output)} {score:.2f}"
        draw_text(drawn, (left, top - line_height(drawn)), text, colour_of(int(index)))
    return drawn
