"""How a smaller depth model is compared with its original."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.distilling import Distilling, Share, at_size_of, root
from edgemeter.tasks.recipe import Augmentations
from edgemeter.tasks.resizing import resize
from edgemeter.tasks.scores import Outputs


def distance(outputs: Sequence[Tensor], taught: Sequence[Tensor], spec: TaskSpec) -> Tensor:
    ours, theirs = (x.reshape(-1, 1, *x.shape[-2:]) for x in (outputs[0], taught[0]))
    errors = ours - at_size_of(theirs, ours)
    return root(errors.square().mean((1, 2, 3)) / (theirs.var() + 1e-12))


def as_original(outputs: Outputs, shape: Sequence[int]) -> Outputs:
    """The depth at the original's size, as a coarser map would be scored on a smoother truth."""
    if outputs[0].shape == tuple(shape):
        return outputs
    return [resize(outputs[0].reshape(outputs[0].shape[-2:]), shape[-2], shape[-1]).reshape(shape)]


def disagreement(depths: Sequence[np.ndarray], originals: Sequence[np.ndarray]) -> Share:
    return float(np.abs(np.subtract(depths, originals)).mean()), float(np.abs(originals).mean())


DISTILLING = Distilling(
    distance,
    # A depth model learns the camera's field of view, so crops stay mild.
    Augmentations(
        crop=0.7,
        min_area=0.55,
        max_stretch=1.2,
        colour=0.6,
        redraw_channels=0.2,
        mixup=0.1,
        cutmix=0.25,
    ),
    lambda outputs, photo_size, spec: outputs[0],
    disagreement,
    "the mean difference between two depth maps, as a share of the original's mean depth",
    mirrors_exactly=True,
    as_original=as_original,
)
