"""Object detection: a box, a class and a score for each object."""

from edgemeter.tasks.base import Agreement, Metric, Pictures, Task
from edgemeter.tasks.detection import data, previews
from edgemeter.tasks.detection.heads import decoder
from edgemeter.tasks.detection.scoring import DetectionScorer, boxes_changed

DETECTION = Task(
    name="detection",
    metrics=(
        Metric("map", "mAP", higher_is_better=True, gated=True),
        Metric("map50", "mAP50", higher_is_better=True),
    ),
    find_frames=data.find_frames,
    scorer=DetectionScorer,
    objective=None,
    is_chance=lambda metrics, *_: metrics["map50"] < 0.01,
    find_photos=data.find_photos,
    related_files=data.related_files,
    agreement=Agreement("confident boxes that move, appear or vanish", boxes_changed),
    pictures=Pictures("Detections", previews.CAPTION, previews.preview, previews.draw_row),
    decoder=decoder,
)
