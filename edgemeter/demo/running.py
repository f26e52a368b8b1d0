"""The demo's job: `run` on the shipped weights, in float32 and int8, on rooms rendered now."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgemeter.demo.rendering import write_rooms
from edgemeter.options.bench import BenchOptions
from edgemeter.options.export import ExportOptions, Int8Options, LoadOptions
from edgemeter.options.report import ReportOptions
from edgemeter.progress import Progress
from edgemeter.reports.render.document import Document
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.dataset import Dataset
from edgemeter.tasks.depth.scoring import DepthScorer, resize_depth
from edgemeter.tasks.registry import open_dataset
from edgemeter.workflows.run import run_models

WEIGHTS = Path(__file__).with_name("weights")
MODELS = ("meter-xxs", "meta-meter-xxs", "pyra-meter-xxs")
ROOMS = {"train": 48, "test": 48}  # to calibrate on, and to score
TIME_BUDGET = 8.0  # seconds
MAP_SIZE = (48, 64)
_TASK = TaskSpec(name="depth", output_unit="cm")


def run_demo(
    output: Path,
    measuring: BenchOptions,
    progress: Progress,
    models: Sequence[str] = MODELS,
    rooms: Mapping[str, int] = ROOMS,
) -> tuple[Document, str]:
    """Write the demo's report. Returns it, and what its reader must know of the scenes."""
    folder = output / "synthetic-rooms"
    for split, count in rooms.items():
        write_rooms(folder / split, split, count, progress)
    exporting = ExportOptions(
        precisions=["fp32", "int8"], int8=Int8Options(folder / "train", quick=True)
    )
    timing = replace(measuring.timing, time_budget=measuring.timing.time_budget or TIME_BUDGET)
    measuring = replace(measuring, data=folder / "test", timing=timing)
    weights = [WEIGHTS / f"{name}.safetensors" for name in models]
    document = run_models(
        weights, output, LoadOptions(), exporting, measuring, ReportOptions(), progress
    )
    seen, unseen = (open_dataset(folder / split, _TASK) for split in rooms)
    return document, (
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
