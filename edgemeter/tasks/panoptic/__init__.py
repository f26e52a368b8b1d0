"""Panoptic segmentation: a class for each pixel, and for things which one of them it is."""

from edgemeter.tasks.base import Agreement, Metric, Task
from edgemeter.tasks.panoptic import data
from edgemeter.tasks.panoptic.scoring import PanopticScorer, decoder, pixels_changed

PANOPTIC = Task(
    name="panoptic",
    metrics=(
        Metric("pq", "PQ", higher_is_better=True, gated=True),
        Metric("pq_things", "PQ things", higher_is_better=True),
        Metric("pq_stuff", "PQ stuff", higher_is_better=True),
    ),
    find_frames=data.find_frames,
    scorer=PanopticScorer,
    objective="edgemeter.training.panoptic:PanopticObjective",
    is_chance=lambda metrics, *_: metrics["pq"] < 0.01,
    find_photos=data.find_photos,
    agreement=Agreement("pixels that change their class", pixels_changed),
    decoder=decoder,
)
