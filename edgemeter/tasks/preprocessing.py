"""Turns a photo into a model's input."""

from collections.abc import Sequence

import numpy as np

from edgemeter.errors import EdgemeterError
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.images import resize, resize_and_crop


def preprocess(photo: np.ndarray, task: TaskSpec, input_shape: Sequence[int]) -> np.ndarray:
    """(h, w, 3) uint8 -> (1, 3, H, W) float32, resized and normalised."""
    if len(input_shape) != 4 or tuple(input_shape[:2]) != (1, 3):
        raise EdgemeterError(
            f"Cannot feed photos to an input of shape {'x'.join(map(str, input_shape))}. "
            "Export the model with --input-shape 1x3xHxW."
        )
    height, width = input_shape[2:]
    if task.crop is None:
        resized = [resize(photo[..., at], height, width, task.interpolation) for at in range(3)]
    else:
        cropped = resize_and_crop(photo, height, width, task.crop, task.interpolation)
        resized = list(cropped.transpose(2, 0, 1).astype(np.float32))
    planes = [
        (plane / 255 - mean) / std
        for plane, mean, std in zip(resized, task.mean, task.std, strict=True)
    ]
    return np.stack(planes)[np.newaxis]
