"""How a smaller classifier is compared with its original."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from edgemeter.schemas.task import ClassificationOutput, TaskSpec
from edgemeter.tasks.classification.decode import probabilities
from edgemeter.tasks.distilling import Distilling, Share, divergence
from edgemeter.tasks.objective import as_logits
from edgemeter.tasks.recipe import Augmentations
from edgemeter.tasks.resizing import Size
from edgemeter.tasks.scores import Outputs


def distance(outputs: Sequence[Tensor], taught: Sequence[Tensor], spec: TaskSpec) -> Tensor:
    return divergence(*(as_logits(x.reshape(len(x), -1), spec) for x in (outputs[0], taught[0])))


def answer(outputs: Outputs, photo_size: Size, spec: TaskSpec) -> np.ndarray:
    return probabilities(outputs[0], str(spec.output_as(ClassificationOutput).activation))


def disagreement(chances: Sequence[np.ndarray], originals: Sequence[np.ndarray]) -> Share:
    """The share of top-1 that is lost, if the original's opinion of the other views is right.

    Its opinion of the same view would count each of its own near ties as right.
    """
    opinions = np.array(originals)
    others = (opinions.sum(0) - opinions) / (len(opinions) - 1) if opinions[1:].size else opinions
    views = np.arange(len(opinions))
    ours, theirs = (others[views, np.argmax(x, 1)].mean() for x in (chances, originals))
    return float(theirs - ours), float(theirs)


DISTILLING = Distilling(
    distance,
    Augmentations(crop=1, min_area=0.25, max_stretch=4 / 3, colour=0.5, mixup=0.25, cutmix=0.25),
    answer,
    disagreement,
    "the share of top-1 that is lost, if the original's answers for other crops of each photo "
    "are right",
    label_survives_crops=True,
)
