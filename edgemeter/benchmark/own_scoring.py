"""Scores models on a device by the user's own metric, on the arrays of an .npz."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version

import numpy as np

from edgemeter.benchmark.accuracy import BATCH_FRAMES, Batch
from edgemeter.benchmark.datasets import on_host
from edgemeter.benchmark.measurement import Measurement
from edgemeter.benchmark.session import Session
from edgemeter.errors import EdgemeterError
from edgemeter.fingerprints import fingerprint
from edgemeter.options.bench import MeasureOptions
from edgemeter.progress import Progress
from edgemeter.runtimes.tensors import from_file, to_file
from edgemeter.schemas.bundle import WHOLE_MODEL, Bundle
from edgemeter.schemas.results import Accuracy
from edgemeter.tasks.dataset import spaced_frames
from edgemeter.tasks.labelled_arrays import LabelledArrays, for_model, read_arrays, stacked
from edgemeter.tasks.own_metric import OwnMetric
from edgemeter.tasks.tally import PARTS

_TRIED_SAMPLES = 100  # on the host, before any timing


@dataclass(frozen=True)
class OwnScoring:
    """The metric, and the samples as one model takes them."""

    metric: OwnMetric
    samples: LabelledArrays
    directions: dict[str, bool | None]  # whether higher is better, by the scores' names
    content: str  # a hash of the samples and the metric's file
    key: str  # of all that a score depends on, beside its subject

    def score(self, session: Session, model: Measurement) -> Accuracy | None:
        """The model's scores, from outputs computed on the device. None if that fails."""
        samples, runnable, count = self.samples, model.runnable, len(self.samples)
        by_sample = []
        for start in range(0, count, BATCH_FRAMES):
            session.progress.step(f"Scoring {samples.name} on {session.spec.name}", start, count)
            indices = range(start, min(start + BATCH_FRAMES, count))
            batch = Batch([to_file(samples.sample(at), runnable.inputs) for at in indices])
            if (predicted := session.attempt(model, partial(batch.predict, None))) is None:
                return None
            by_sample += [from_file(outputs, runnable.outputs) for outputs in predicted]
        outputs = stacked(by_sample)
        parts = [np.arange(first, count, PARTS) for first in range(min(PARTS, count))]
        try:
            metrics = self.metric(outputs, samples.labels)
        except EdgemeterError as error:  # as on the NaN of a broken file
            model.failure = f"On the outputs of {runnable.label}: {error}"
            return None
        return Accuracy(
            data=samples.name,
            frames=count,
            metrics=metrics,
            own_metrics={name: self.directions.get(name) for name in metrics},
            content=self.content,
            by_part=self.metric.by_part(outputs, samples.labels, parts),
        )


def open_own_scorings(
    bundles: Sequence[Bundle], options: MeasureOptions, progress: Progress
) -> dict[str, OwnScoring]:
    """How each trained model is scored, by its name. The metric is tried on some samples first."""
    assert options.metric and options.data
    metric, arrays = OwnMetric(options.metric), read_arrays(options.data)
    arrays = {key: array[: options.max_frames] for key, array in arrays.items()}
    content = fingerprint(sorted(arrays.items()), metric.code)
    scorings = {}
    directions: dict[str, bool | None] = {}
    for bundle in bundles:
        name = bundle.manifest.model.name
        if not bundle.manifest.model.trained:
            progress.note(f"{name} has untrained weights, so it gets no accuracy.")
            continue
        names = [tensor.name for tensor in bundle.manifest.files[0].inputs]
        samples = for_model(options.data, arrays, bundle.sample(WHOLE_MODEL).inputs, names)
        tried = samples.take(spaced_frames(range(len(samples)), _TRIED_SAMPLES))
        outputs = tried.outputs_of(on_host(bundle))
        if not directions:
            directions = metric.directions(outputs, tried.labels)
            for key, is_higher in directions.items():
                if is_higher is None:
                    progress.warn(f"{metric.how_to_state(key)} Until then it ranks nothing.")
                else:
                    progress.note(f"Taking a {'higher' if is_higher else 'lower'} {key} as better.")
        # Its answer shows a change in what its file imports.
        answer = metric(outputs, tried.labels)
        key = fingerprint(content, samples.fingerprint(), answer, directions, version("edgemeter"))
        scorings[name] = OwnScoring(metric, samples, directions, content, key)
    return scorings
