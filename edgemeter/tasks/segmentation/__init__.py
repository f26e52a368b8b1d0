"""Semantic segmentation: a class for each pixel."""

from edgemeter.tasks.base import Agreement, Metric, Task
from edgemeter.tasks.segmentation import data
from edgemeter.tasks.segmentation.scoring import SegmentationScorer, pixels_changed

SEGMENTATION = Task(
    name="segmentation",
    metrics=(Metric("miou", "mIoU", higher_is_better=True, gated=True),),
    find_frames=data.find_frames,
    scorer=SegmentationScorer,
    objective="edgemeter.tasks.segmentation.training:SegmentationObjective",
    is_chance=lambda metrics, *_: metrics["miou"] < 0.02,
    find_photos=data.find_photos,
    agreement=Agreement("pixels that change their class", pixels_changed),
)
