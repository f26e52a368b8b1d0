"""Scores models on a device. Frames travel in small batches, once for all that share them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from edgemeter.backends.base import Runnable
from edgemeter.devices.benchmark.measurement import Measurement
from edgemeter.devices.benchmark.session import Session
from edgemeter.devices.benchmark.tensors import for_file, from_file
from edgemeter.devices.link.agent import Agent, Loaded
from edgemeter.errors import EdgemeterError
from edgemeter.fingerprints import fingerprint
from edgemeter.options.bench import MeasureOptions
from edgemeter.progress import Progress
from edgemeter.schemas.bundle import WHOLE_MODEL, Bundle, Manifest
from edgemeter.schemas.results import Accuracy, Preview
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.dataset import Dataset
from edgemeter.tasks.images import preprocess
from edgemeter.tasks.previews import previewed_frames
from edgemeter.tasks.registry import decoder_for, open_dataset, scorer_for, task_named
from edgemeter.tasks.tally import Tally

BATCH_FRAMES = 8  # under 5 MB at 192x256, and 30 MB at 480x640


def open_datasets(
    manifests: Iterable[Manifest], options: MeasureOptions, progress: Progress
) -> dict[str, Dataset]:
    """The data set for each task that a trained model has, by the task's name."""
    if (data := options.data) is None:
        return {}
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
            datasets[task.name] = open_dataset(data, task, options.max_frames, options.reading)
    return datasets


def check_scorable(bundle: Bundle, datasets: Mapping[str, Dataset]) -> None:
    """Raise if a bundle's model cannot be scored on its data, as with unknown classes.

    Scoring would raise the same error, but only after the timing.
    """
    task = bundle.manifest.task
    if task and bundle.manifest.model.trained and task.name in datasets:
        prediction = decoder_for(task)(bundle.sample(WHOLE_MODEL).outputs)
        scorer_for(task).add(prediction, datasets[task.name][0].truth)


@dataclass
class _Batch:
    """A batch of inputs, sent to an agent once for all the models that take it."""

    inputs: list[np.ndarray]
    held_by: Agent | None = None

    def predict(self, outputs: int, agent: Agent, model: Loaded) -> list[list[np.ndarray]]:
        if self.held_by is not agent:
            agent.hold_frames(self.inputs)
            self.held_by = agent
        return agent.predict(model, outputs)


def score(
    session: Session, models: Mapping[Measurement, TaskSpec], dataset: Dataset
) -> dict[Measurement, Accuracy]:
    """Score whole models on a data set, and return the accuracy of each that did not fail."""
    scorers = {each: Tally(spec, len(dataset)) for each, spec in models.items()}
    decoders = {each: decoder_for(spec) for each, spec in models.items()}
    previews: dict[Measurement, list[Preview]] = defaultdict(list)
    by_input = defaultdict(list)
    for each, spec in models.items():
        by_input[_input_key(each.runnable, spec)].append(each)
    hashes: list[str] = []
    count, previewed = len(dataset), previewed_frames(len(dataset))
    for start in range(0, count, BATCH_FRAMES):
        if all(each.failure for each in models):
            break
        session.progress.step(f"Scoring {dataset.name} on {session.spec.name}", start, count)
        frames = [dataset[index] for index in range(start, min(start + BATCH_FRAMES, count))]
        hashes += [each.fingerprint() for each in frames]
        for group in by_input.values():
            first, spec = group[0].runnable, models[group[0]]
            like = first.sample.inputs[0]
            inputs = [preprocess(x.photo, spec, like.shape, like.dtype) for x in frames]
            batch = _Batch([for_file([x], first.inputs)[0] for x in inputs])
            pictures = (task := task_named(spec.name)).pictures
            for each in group:
                wanted = len(each.runnable.sample.outputs) if task.decoder else 1
                predicted = session.attempt(each, partial(batch.predict, wanted))
                for at, outputs in enumerate(predicted or ()):
                    prediction = decoders[each](from_file(outputs, each.runnable.outputs))
                    scorers[each].add(prediction, frames[at].truth)
                    if pictures and start + at in previewed:
                        previews[each].append(
                            pictures.preview(frames[at], prediction, models[each])
                        )
    return {
        each: Accuracy(
            data=dataset.name,
            frames=count,
            content=fingerprint(hashes),
            previews=previews[each],
            **scorer.scores(),
        )
        for each, scorer in scorers.items()
        if not each.failure
    }


def _input_key(runnable: Runnable, spec: TaskSpec) -> Hashable:
    """A key that is equal for models that take the same arrays."""
    preprocessing = spec.model_dump_json(exclude={"output_unit", "classes", "labels"})
    channels_last = any(each.layout == "nhwc" for each in runnable.inputs)
    like = runnable.sample.inputs[0]
    return preprocessing, like.shape, like.dtype, channels_last
