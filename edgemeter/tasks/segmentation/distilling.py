"""How a smaller segmentation model is compared with its original."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.distilling import Distilling, Share, at_size_of, divergence
from edgemeter.tasks.objective import as_logits
from edgemeter.tasks.recipe import Augmentations
from edgemeter.tasks.resizing import Size
from edgemeter.tasks.scores import Outputs
from edgemeter.tasks.segmentation.decode import decode

_COMPARED_SIZE = (128, 128)


def distance(outputs: Sequence[Tensor], taught: Sequence[Tensor], spec: TaskSpec) -> Tensor:
    ours, theirs = as_logits(outputs[0], spec), as_logits(taught[0], spec)
    return divergence(ours, at_size_of(theirs, ours))


def answer(outputs: Outputs, photo_size: Size, spec: TaskSpec) -> np.ndarray:
    return decode(outputs, _COMPARED_SIZE, spec)


def disagreement(classes: Sequence[np.ndarray], originals: Sequence[np.ndarray]) -> Share:
    return float(np.not_equal(classes, originals).mean()), 1.0


DISTILLING = Distilling(
    distance,
    Augmentations(crop=0.8, min_area=0.4, max_stretch=1.2, colour=0.5, cutmix=0.3),
    answer,
    disagreement,
    "the share of pixels that change their class",
)
