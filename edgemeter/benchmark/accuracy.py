"""Scores models on a device. Frames travel in small batches, once for all that share them."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from edgemeter.backends.runnable import Runnable
from edgemeter.benchmark.measurement import Measurement
from edgemeter.benchmark.session import Session
from edgemeter.devices.agent import Agent, Loaded
from edgemeter.fingerprints import fingerprint
from edgemeter.runtimes.tensors import from_file, to_file
from edgemeter.schemas.results import Accuracy, Preview
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.dataset import Dataset
from edgemeter.tasks.images import preprocess
from edgemeter.tasks.previews import previewed_frames
from edgemeter.tasks.registry import task_named
from edgemeter.tasks.tally import Tally

BATCH_FRAMES = 8  # under 5 MB at 192x256, and 30 MB at 480x640


@dataclass
class Batch:
    """A batch of inputs, sent to an agent once for all the models that take it."""

    inputs: list[list[np.ndarray]]  # of each frame
    held_by: Agent | None = None

    def predict(self, outputs: int | None, agent: Agent, model: Loaded) -> list[list[np.ndarray]]:
        if self.held_by is not agent:
            agent.hold_frames(self.inputs)
            self.held_by = agent
        return agent.predict(model, outputs)


def score(
    session: Session,
    models: Mapping[Measurement, TaskSpec],
    dataset: Dataset,
    with_previews: bool = False,
) -> dict[Measurement, Accuracy]:
    """Score whole models on a data set, and return the accuracy of each that did not fail."""
    scorers = {model: Tally(spec, len(dataset)) for model, spec in models.items()}
    previews: dict[Measurement, list[Preview]] = defaultdict(list)
    by_input = defaultdict(list)
    for model, spec in models.items():
        by_input[_input_key(model.runnable, spec)].append(model)
    hashes: list[str] = []
    count = len(dataset)
    previewed = previewed_frames(len(dataset)) if with_previews else set()
    for start in range(0, count, BATCH_FRAMES):
        if all(model.failure for model in models):
            break
        session.progress.step(f"Scoring {dataset.name} on {session.spec.name}", start, count)
        frames = [dataset[index] for index in range(start, min(start + BATCH_FRAMES, count))]
        hashes += [frame.fingerprint() for frame in frames]
        for group in by_input.values():
            first = group[0].runnable
            spec = models[group[0]]
            like = first.sample.inputs[0]
            inputs = [preprocess(frame.photo, spec, like.shape, like.dtype) for frame in frames]
            batch = Batch([to_file([array], first.inputs) for array in inputs])
            pictures = (task := task_named(spec.name)).pictures
            for model in group:
                wanted = len(model.runnable.sample.outputs) if task.reads_all_outputs else 1
                predicted = session.attempt(model, partial(batch.predict, wanted))
                for at, outputs in enumerate(predicted or ()):
                    restored = from_file(outputs, model.runnable.outputs)
                    scorers[model].add(restored, frames[at])
                    if pictures and start + at in previewed:
                        previews[model].append(
                            pictures.preview(frames[at], restored, models[model])
                        )
    return {
        model: Accuracy(
            data=dataset.name,
            frames=count,
            content=fingerprint(hashes),
            left_out=len(dataset.left_out),
            previews=previews[model],
            **scorer.scores(),
        )
        for model, scorer in scorers.items()
        if not model.failure
    }


def _input_key(runnable: Runnable, spec: TaskSpec) -> Hashable:
    """A key that is equal for models that take the same arrays."""
    preprocessing = spec.preprocessing.model_dump_json()
    channels_last = any(tensor.layout == "nhwc" for tensor in runnable.inputs)
    like = runnable.sample.inputs[0]
    return preprocessing, like.shape, like.dtype, channels_last
