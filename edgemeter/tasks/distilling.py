"""What `shrink` needs of a task: how far two models' outputs, and their answers, are apart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from edgemeter.errors import UsageError
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.recipe import Augmentations
from edgemeter.tasks.resizing import Size
from edgemeter.tasks.scores import Outputs

Distance = Callable[[Sequence[Tensor], Sequence[Tensor], TaskSpec], Tensor]
Share = tuple[float, float]  # a part and its whole, each of which adds up over frames
_TEMPERATURE = 2


@dataclass(frozen=True)
class Distilling:
    """A task's part in shrinking. It is DISTILLING in the task's distilling.py."""

    # (a batch of outputs, the teacher's, the spec) -> for each frame, an error relative to 1
    distance: Distance
    augmentations: Augmentations
    # These three judge a model where there are no labels.
    # (outputs, the photo's size, the spec) -> what `disagreement` compares
    answer: Callable[[Outputs, Size, TaskSpec], Any] = lambda outputs, size, spec: outputs
    # (a model's answers for the views of a photo, the original's) -> how much of them differs
    disagreement: Callable[[Sequence[Any], Sequence[Any]], Share] | None = None
    disagreement_means: str = ""
    label_survives_crops: bool = False  # then each frame is judged in several
    # Whether a mirrored photo's output is the mirrored output. Then the mean of both is taught.
    mirrors_exactly: bool = False
    # Whether outputs at one input size say nothing of those at another, as a detector's cells.
    outputs_follow_size: bool = False
    can_resize: Callable[[TaskSpec], bool] = lambda spec: True
    # (outputs, the shape of the original's first) -> those to score, where size sways the score
    as_original: Callable[[Outputs, Sequence[int]], Outputs] = lambda outputs, shape: outputs


def distilling_for(spec: TaskSpec | None) -> Distilling:
    if spec is None or not spec.has_task:
        raise UsageError(
            "To keep a model's accuracy, shrink must know what it does. Add --task depth, "
            "classification, segmentation or detection, or give a --metric of your own."
        )
    if not find_spec(module := f"edgemeter.tasks.{spec.name}.distilling"):
        raise UsageError(f"edgemeter does not shrink {spec.name} models.")
    return import_module(module).DISTILLING


def relative_error(
    outputs: Sequence[Tensor], taught: Sequence[Tensor], spec: TaskSpec | None = None
) -> Tensor:
    """The RMS error of any outputs, in units of the teacher's spread."""
    shares = [
        (ours - theirs).square().mean() / (theirs.var(correction=0) + 1e-12)
        for ours, theirs in zip(outputs, taught, strict=True)
        if theirs.is_floating_point()
    ]
    return root(torch.stack(shares).mean(0, keepdim=True))


def divergence(logits: Tensor, taught: Tensor) -> Tensor:
    """For each frame of (B, classes, ...) logits, the root of its softened KL divergence."""
    ours, theirs = ((x / _TEMPERATURE).log_softmax(1) for x in (logits, taught))
    each = functional.kl_div(ours, theirs, reduction="none", log_target=True).sum(1)
    return root(2 * each.reshape(len(each), -1).mean(1))


def at_size_of(maps: Tensor, others: Tensor) -> Tensor:
    """(B, C, H, W) maps, resized to the height and width of others."""
    if maps.shape[2:] == others.shape[2:]:
        return maps
    return functional.interpolate(maps, others.shape[2:], mode="bilinear")


def root(squares: Tensor) -> Tensor:
    """A square root whose gradient at 0 is finite."""
    return (squares.clamp(min=0) + 1e-10).sqrt()


# For a metric of the user's own, which may read any output, and takes inputs of one size.
ANY_OUTPUTS = Distilling(
    relative_error,
    Augmentations(crop=0.7, min_area=0.55, max_stretch=1.2, colour=0.6),
    can_resize=lambda spec: False,
)
