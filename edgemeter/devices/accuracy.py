"""Scores models on a device. Frames travel in small batches, once for all that share them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgemeter.devices.agent import Agent
from edgemeter.devices.candidates import Candidate, Opened
from edgemeter.devices.stage import Entry, Stage
from edgemeter.devices.tensors import for_file, from_file
from edgemeter.errors import EdgemeterError
from edgemeter.export.bundle import WHOLE_MODEL, Bundle, Manifest
from edgemeter.progress import Progress
from edgemeter.reports.previews import depth_preview, previewed_frames
from edgemeter.reports.results import Accuracy, DepthPreview
from edgemeter.tasks.evaluation import Dataset, open_dataset, preprocess, scorer_for
from edgemeter.tasks.spec import TaskSpec

BATCH_FRAMES = 8  # under 5 MB at 192x256, and 30 MB at 480x640


@dataclass(frozen=True)
class Entrant:
    """A whole model on the device, to be scored."""

    entry: Entry
    task: TaskSpec

    @property
    def candidate(self) -> Candidate:
        return self.entry.candidate

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.candidate.sample.inputs[0].shape

    @property
    def feeding(self) -> Hashable:
        """Equal for entrants that take the same arrays."""
        channels_last = any(each.layout == "nhwc" for each in self.candidate.inputs)
        preprocessing = self.task.model_dump_json(exclude={"output_unit", "classes"})
        return preprocessing, self.input_shape, channels_last


def open_datasets(
    manifests: Iterable[Manifest],
    data: Path,
    max_frames: int | None,
    progress: Progress,
    depth_scale: float | None = None,
) -> dict[str, Dataset]:
    """The data set for each task that a trained model has, by the task's name."""
    if not data.exists():
        raise EdgemeterError(f"There is no data at {data}. Check the path given to --data.")
    datasets: dict[str, Dataset] = {}
    for manifest in manifests:
        name, task = manifest.model.name, manifest.task
        if not manifest.model.trained:
            progress.note(f"{name} has untrained weights, so it gets no accuracy.")
        elif task is None:
            progress.warn(f"{name} gets no accuracy, as it has no task. Export it with --task.")
        elif task.name not in datasets:
            datasets[task.name] = open_dataset(data, task, max_frames, depth_scale)
    return datasets


def check_scorable(bundle: Bundle, datasets: Mapping[str, Dataset]) -> None:
    """Refuse before the timing what scoring would refuse after it, such as unknown classes."""
    task = bundle.manifest.task
    if task and bundle.manifest.model.trained and task.name in datasets:
        scorer_for(task).add(bundle.sample(WHOLE_MODEL).outputs[0], datasets[task.name][0].truth)


@dataclass
class _Batch:
    inputs: list[np.ndarray]
    held_by: Agent | None = None

    def predict(self, agent: Agent, model: Opened) -> list[np.ndarray]:
        if self.held_by is not agent:
            agent.ask("hold_frames", "take a batch of frames", self.inputs)
            self.held_by = agent
        return agent.ask("predict", f"run {model.label}", handle=model.handle).arrays


def score(stage: Stage, entrants: Sequence[Entrant], dataset: Dataset) -> list[Accuracy | None]:
    """None for an entrant that failed on the way."""
    scorers = [scorer_for(entrant.task) for entrant in entrants]
    previews: list[list[DepthPreview]] = [[] for _ in entrants]
    by_input = defaultdict(list)
    for entrant, scorer, kept in zip(entrants, scorers, previews, strict=True):
        by_input[entrant.feeding].append((entrant, scorer, kept))
    count = len(dataset)
    previewed = previewed_frames(count)
    for start in range(0, count, BATCH_FRAMES):
        if all(each.entry.failure for each in entrants):
            break
        stage.progress.step(f"Scoring {dataset.name} on {stage.device}", start, count)
        frames = [dataset[index] for index in range(start, min(start + BATCH_FRAMES, count))]
        for group in by_input.values():
            first = group[0][0]
            inputs = [preprocess(frame.photo, first.task, first.input_shape) for frame in frames]
            batch = _Batch([for_file([each], first.candidate.inputs)[0] for each in inputs])
            for entrant, scorer, kept in group:
                outputs = stage.attempt(entrant.entry, batch.predict)
                if outputs is None:
                    continue
                for index, (output, frame) in enumerate(zip(outputs, frames, strict=True), start):
                    (prediction,) = from_file([output], entrant.candidate.outputs)
                    scorer.add(prediction, frame.truth)
                    unit = entrant.task.output_unit
                    if index in previewed and unit and isinstance(frame.truth, np.ndarray):
                        kept.append(depth_preview(frame.photo, frame.truth, prediction, unit))
    return [
        None
        if entrant.entry.failure
        else Accuracy(data=dataset.name, frames=count, metrics=scorer.metrics(), previews=kept)
        for entrant, scorer, kept in zip(entrants, scorers, previews, strict=True)
    ]
