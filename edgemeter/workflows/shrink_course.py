"""What the models of `shrink` learn from and are judged by, with a task or the user's metric."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from edgemeter.compression.data import open_data, photos_at, sample_hashes
from edgemeter.compression.distilling import Lesson
from edgemeter.compression.input_size import size_of_input
from edgemeter.compression.judging import Judge
from edgemeter.compression.own_metric import Draws, OwnJudge, open_samples
from edgemeter.compression.views import Views
from edgemeter.errors import UsageError
from edgemeter.fingerprints import fingerprint
from edgemeter.options.shrinking import ShrinkOptions
from edgemeter.progress import Progress
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.base import PhotoReader
from edgemeter.tasks.dataset import content_of, spaced_frames
from edgemeter.tasks.distilling import ANY_OUTPUTS, distilling_for
from edgemeter.tasks.images import preprocess
from edgemeter.tasks.own_metric import OwnMetric
from edgemeter.tasks.resizing import resize
from edgemeter.workflows.shrink_original import Original, is_arrays

MAX_JUDGED_INPUTS = 5000
_PHOTOS_COMPARED, _COMPARED_SIZE = 200, (12, 12)
_SAME_PHOTO = 0.01  # the mean difference of two coarse inputs, in units of their spread


@dataclass(frozen=True)
class Course:
    """A lesson, and the judge of what was learned."""

    lesson: Lesson
    photos: int  # that it teaches on
    noun: str  # for those
    frames: int  # that could judge
    settings: dict[str, str]  # hashes of both kinds, by their options
    judge: Callable[[int], Judge | OwnJudge]  # from the most inputs that it may take
    try_frame: Callable[[int], object]  # runs the original on one that judges


def open_course(
    original: Original, data: Path, options: ShrinkOptions, progress: Progress
) -> Course:
    """The course. No frame that judges is also taught on."""
    if options.metric:
        return _by_own_metric(original, data, OwnMetric(options.metric), options, progress)
    model, task = original.answering, distilling_for(original.spec)
    sets = open_data(data, options.validation, model, options.reading, progress)
    judged = spaced_frames(sets.validation, MAX_JUDGED_INPUTS)
    barred = {fingerprint(read().photo) for read in judged}
    hashes = sample_hashes(sets.photos)
    _vet_overlap(hashes, barred, progress)
    size = size_of_input(original.graph)
    views = Views(sets.photos, original.spec, size, task.augmentations, barred, progress)
    # The mean is nearer to the truth than the original is, and so further from the original.
    lesson = Lesson(
        original.graph, original.spec, task, views, task.mirrors_exactly and sets.has_labels
    )
    settings = {
        "--data": fingerprint(len(sets.photos), hashes),
        "--validation": content_of(sets.validation),
    }
    return Course(
        lesson,
        len(sets.photos),
        "photos",
        len(sets.validation),
        settings,
        partial(Judge, model, sets.validation, sets.has_labels),
        lambda index: model.outputs(sets.validation[index]().photo),
    )


def _by_own_metric(
    original: Original, data: Path, metric: OwnMetric, options: ShrinkOptions, progress: Progress
) -> Course:
    names = [str(value.name) for value in original.graph.inputs]
    arrays = data if is_arrays(data) else None
    learned, judged = open_samples(arrays, options.validation, original.examples, names)
    views: Views | Draws
    if learned is None:
        photos = photos_at(data)
        _refuse_if_judged(photos, judged.inputs[0], original.spec)
        size = size_of_input(original.graph)
        views = Views(photos, original.spec, size, ANY_OUTPUTS.augmentations, (), progress)
        count, noun, content = len(photos), "photos", fingerprint(sample_hashes(photos))
    else:
        views, count, noun, content = Draws(learned), len(learned), "samples", learned.fingerprint()
    return Course(
        Lesson(original.graph, original.spec, ANY_OUTPUTS, views, averages_mirrors=False),
        count,
        noun,
        len(judged),
        {"--data": content, "--validation": judged.fingerprint(), "--metric": metric.code},
        partial(OwnJudge, original.answering, metric, judged),
        lambda index: original.answering.predict(judged.sample(index)),
    )


def _refuse_if_judged(photos: Sequence[PhotoReader], judged: np.ndarray, spec: TaskSpec) -> None:
    """Raise if one of some photos looks like a validation input, however that was resized."""

    def coarse(inputs: np.ndarray) -> np.ndarray:
        cells = np.concatenate([resize(plane, *_COMPARED_SIZE).ravel() for plane in inputs[0]])
        return (cells - cells.mean()) / (cells.std() + 1e-9)

    theirs = np.stack([coarse(inputs) for inputs in judged])
    for read in spaced_frames(photos, _PHOTOS_COMPARED):
        ours = coarse(preprocess(read(), spec, judged.shape[1:], judged.dtype))
        if np.abs(theirs - ours).mean(1).min() < _SAME_PHOTO:
            raise UsageError(
                "A photo of --data is also in --validation, so the loss would look too small. "
                "Keep the two apart."
            )


def _vet_overlap(hashes: Sequence[str], barred: Collection[str], progress: Progress) -> None:
    shared = np.mean([own in barred for own in hashes])
    if shared > 0.9:
        raise UsageError(
            "--data and --validation are the same photos, so the loss would look too small. Give "
            "other frames, or a share of --data, as in --validation 20%."
        )
    if shared:
        progress.warn("Some photos of --data are also validation frames. They are left out.")
