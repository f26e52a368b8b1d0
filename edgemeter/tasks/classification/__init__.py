"""Classification: one class for the whole photo."""

from edgemeter.tasks.base import Agreement, Metric, Task
from edgemeter.tasks.classification import data
from edgemeter.tasks.classification.scoring import (
    ClassScorer,
    count_classes,
    is_chance,
    probability_moved,
)

IMAGENET_CROP = 0.875

CLASSIFICATION = Task(
    name="classification",
    metrics=(
        Metric("top1", "Top-1", higher_is_better=True, gated=True),
        Metric("top5", "Top-5", higher_is_better=True),
    ),
    find_frames=data.find_frames,
    scorer=ClassScorer,
    objective="edgemeter.tasks.classification.training:ClassObjective",
    find_photos=data.find_photos,
    is_chance=is_chance,
    default_crop=IMAGENET_CROP,
    count_classes=count_classes,
    agreement=Agreement("probability moved to other classes", probability_moved),
)
