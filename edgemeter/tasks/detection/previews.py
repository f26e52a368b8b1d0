"""Boxes for a report: how they are stored, and how they are drawn."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from edgemeter.schemas.results import Preview
from edgemeter.schemas.task import DetectionOutput, TaskSpec
from edgemeter.tasks.dataset import Frame, Objects
from edgemeter.tasks.detection.categories import categories_of, category_ids
from edgemeter.tasks.detection.scoring import detections
from edgemeter.tasks.previews import decode, encode
from edgemeter.tasks.scores import Outputs
from edgemeter.tasks.thresholds import CONFIDENT

LONG_SIDE = 256
MAX_BOXES, MAX_NAMED = 30, 8
CAPTION = (
    f"Boxes with a score of {CONFIDENT:g} or more, found on the devices named. A class has the "
    "same colour in every picture."
)


def preview(frame: Frame, outputs: Outputs, spec: TaskSpec) -> Preview:
    """The photo as a JPEG, and the true and the found boxes as JSON, in its pixels."""
    truth = frame.truth
    assert isinstance(truth, Objects)
    small = Image.fromarray(frame.photo)
    small.thumbnail((LONG_SIDE, LONG_SIDE))
    objects = detections(outputs, truth.size, spec)
    ids = categories_of(
        objects.classes, category_ids(spec.output_as(DetectionOutput), truth.vocabulary)
    )
    is_confident = objects.scores >= CONFIDENT

    def listed(boxes: np.ndarray, ids: np.ndarray) -> str:
        rows = zip((boxes * small.height / truth.size[0]).round(1), ids.tolist(), strict=True)
        names = truth.vocabulary
        known = [[*box, category, names[category]] for box, category in rows if category in names]
        return json.dumps(known[:MAX_BOXES])

    return {
        "photo": encode(small, "JPEG"),
        "true_boxes": listed(truth.boxes, truth.categories),
        "found_boxes": listed(objects.boxes[is_confident], ids[is_confident]),
    }


def draw_row(row: Sequence[Any], frame: Preview, files: Sequence[Preview | None]) -> None:
    """Draw the true boxes and each file's, on the photo."""
    lists = [frame["true_boxes"], *(file["found_boxes"] if file else "" for file in files)]
    for axes, boxes in zip(row[1:], lists, strict=True):
        if not boxes:
            continue
        axes.imshow(decode(frame["photo"]))
        axes.autoscale(False)
        for index, (left, top, right, bottom, category, name) in enumerate(json.loads(boxes)):
            colour = f"C{category % 10}"
            axes.plot(
                [left, right, right, left, left], [top, top, bottom, bottom, top], colour, lw=1
            )
            if index < MAX_NAMED:
                plate = {"facecolor": colour, "pad": 0.5, "linewidth": 0}
                style = {"size": 5, "color": "white", "va": "top", "clip_on": True}
                axes.text(left, top, name[:20], bbox=plate, parse_math=False, **style)
