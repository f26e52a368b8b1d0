"""What a library's detector says of itself: its preprocessing, classes, size and anchors."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from edgemeter.errors import EdgemeterError
from edgemeter.export.capture.calling import host_module
from edgemeter.inference.heads import anchor_boxes
from edgemeter.models.unwrapping import AnchoredNetwork
from edgemeter.schemas.task import AnchorLevel, TaskSpec


def anchored_task(detector: Any) -> TaskSpec:
    """The task of a torchvision SSD or RetinaNet. Only an SSD has a fixed size, and stretches."""
    transform = detector.transform
    is_ssd = hasattr(detector, "neg_to_pos_ratio")
    return TaskSpec(
        name="detection",
        head="ssd" if is_ssd else "retinanet",
        mean=tuple(transform.image_mean),
        std=tuple(transform.image_std),
        letterbox=None if transform.fixed_size else "corner",
        padding=tuple(255 * each for each in transform.image_mean),  # 0 once it is normalised
        min_score=detector.score_thresh,
        max_iou=detector.nms_thresh,
    )


def anchored_shape(detector: Any) -> tuple[int, ...]:
    width, height = detector.transform.fixed_size or [detector.transform.min_size[-1]] * 2
    return 1, 3, height, width


@torch.no_grad()
def anchor_levels(detector: Any, size: tuple[int, int]) -> list[AnchorLevel]:
    """The detector's own anchors for an input of `size`, as one repeating cell for each level."""
    photo = torch.zeros(1, 3, *size)
    network = host_module(AnchoredNetwork(detector))
    modes = {each: each.training for each in network.modules()}
    maps = network.eval().maps(photo)  # type: ignore[operator]
    for each, was_training in modes.items():
        each.training = was_training
    generator = detector.anchor_generator
    anchors = generator(SimpleNamespace(tensors=photo, image_sizes=[size]), maps)[0].numpy()
    levels, start = [], 0
    for each, per_cell in zip(maps, generator.num_anchors_per_location(), strict=True):
        rows, columns = each.shape[2:]
        grid = anchors[start : (start := start + rows * columns * per_cell)]
        grid = grid.reshape(rows, columns, per_cell, 4).astype(float)
        step = (grid[-1, -1, 0, :2] - grid[0, 0, 0, :2]) / np.maximum([columns - 1, rows - 1], 1)
        levels.append(
            AnchorLevel(
                rows=rows, columns=columns, step=step.tolist(), first_cell=grid[0, 0].tolist()
            )
        )
    if not np.allclose(anchor_boxes(levels), anchors, atol=0.01):
        raise EdgemeterError(
            "The detector's anchors do not repeat from cell to cell. Export it with --outputs "
            "head, and decode it with --head file.py:decode."
        )
    return levels


def own_class_names(module: Any, count: int) -> list[str] | None:
    """The names that an Ultralytics or a transformers model has for its `count` classes."""
    names = getattr(module, "names", None) or getattr(
        getattr(module, "config", 0), "id2label", None
    )
    if not isinstance(names, Mapping) or not {*range(count)} <= {*names}:
        return None
    listed = [str(names[each]) for each in range(count)]
    # Without names of the user's, the libraries number the classes.
    return None if listed[-1].removeprefix("LABEL_").isdecimal() else listed
