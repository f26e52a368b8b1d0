"""The demo's job: `run` on the shipped weights, in float32 and int8, on rooms rendered now."""

from pathlib import Path

import numpy as np

from edgemeter.demo.rendering import write_rooms
from edgemeter.progress import Progress
from edgemeter.tasks.dataset import Dataset
from edgemeter.tasks.depth import DepthScorer, resize_depth
from edgemeter.tasks.evaluation import open_dataset
from edgemeter.tasks.spec import TaskSpec
from edgemeter.workflow import run

WEIGHTS = Path(__file__).with_name("weights")
MODELS = ("meter-xxs", "meta-meter-xxs", "pyra-meter-xxs")
ROOMS = {"train": 48, "test": 48}  # to calibrate on, and to score
MAP_SIZE = (48, 64)
_TASK = TaskSpec(name="depth", output_unit="cm")


def run_demo(output: Path, command: str, progress: Progress) -> tuple[str, str]:
    """The Markdown report, and what its reader must know of the scenes."""
    rooms = output / "synthetic-rooms"
    for split, count in ROOMS.items():
        write_rooms(rooms / split, split, count, progress)
    markdown = run(
        [WEIGHTS / f"{name}.safetensors" for name in MODELS],
        output,
        data=rooms / "test",
        precisions=["fp32", "int8"],
        calibration=rooms / "train",
        quick=True,
        command=command,
        progress=progress,
    )
    seen, unseen = (open_dataset(rooms / split, _TASK) for split in ROOMS)
    return markdown, (
        "The scenes are synthetic: rendered rooms, like those that these weights were trained on. "
        "The scores say nothing of real photos. Always predicting the mean depth map has an RMSE "
        f"of {mean_map_scores(seen, unseen)['rmse_cm']:.2f} cm here."
    )


def mean_map_scores(seen: Dataset, unseen: Dataset) -> dict[str, float]:
    """What a model that ignores the photo can do."""
    truths = [[np.asarray(read().truth) for read in each.readers] for each in (seen, unseen)]
    mean_map = np.mean([resize_depth(each, *MAP_SIZE) for each in truths[0]], axis=0)
    scorer = DepthScorer(_TASK)
    for truth in truths[1]:
        scorer.add(mean_map, truth)
    return scorer.metrics()
