"""Opens the data that bundles are scored on, and checks before any timing that they can be."""

from collections.abc import Sequence
from functools import cache

from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.export.file_format import Content
from edgemeter.export.formats import open_file
from edgemeter.export.graph.evaluation import Predict
from edgemeter.options.bench import MeasureOptions
from edgemeter.progress import Progress
from edgemeter.schemas.bundle import WHOLE_MODEL, Bundle
from edgemeter.schemas.enums import Precision
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.base import Answering
from edgemeter.tasks.dataset import Dataset
from edgemeter.tasks.registry import open_for, scorer_for, tell_left_out
from edgemeter.tasks.trial import try_preprocessing


def open_datasets(
    bundles: Sequence[Bundle], options: MeasureOptions, progress: Progress
) -> dict[str, Dataset]:
    """The data set for each task that a trained model has, by the task's name.

    Raises if a model cannot be scored on it, as with unknown classes or a wrong preprocessing.
    """
    if (data := options.data) is None:
        return {}
    if not data.exists():
        raise EdgemeterError(f"There is no data at {data}. Check the path given to --data.")
    datasets: dict[str, Dataset] = {}
    for bundle in bundles:
        name = bundle.manifest.model.name
        task = bundle.manifest.scored_task
        if not bundle.manifest.model.trained:
            progress.note(f"{name} has untrained weights, so it gets no accuracy.")
            continue
        if task is None:
            progress.warn(f"{name} gets no accuracy, as it has no task. Export it with --task.")
            continue
        model = _answering(bundle, task)
        outputs = bundle.sample(WHOLE_MODEL).outputs
        if task.name not in datasets:
            datasets[task.name] = open_for(
                data, task, outputs[0].shape, model, options.max_frames, options.reading
            )
            tell_left_out(datasets[task.name], progress)
        scorer_for(task).add(outputs, datasets[task.name][0])
        if not task.preprocessing.checked:
            try_preprocessing(name, model, datasets[task.name].readers)
    if not datasets and all(bundle.manifest.model.trained for bundle in bundles):
        raise UsageError("Data was given, but no model has a task. Export with --task.")
    return datasets


def _answering(bundle: Bundle, task: TaskSpec) -> Answering:
    inputs = bundle.sample(WHOLE_MODEL).inputs
    if len(inputs) > 1 or inputs[0].ndim != 4 or inputs[0].shape[:2] != (1, 3):
        shapes = " and ".join("x".join(map(str, array.shape)) for array in inputs)
        raise UsageError(
            f"Cannot feed photos to {bundle.manifest.model.name}, which takes {shapes}. Export it "
            "with one input, as --input-shape 1x3xHxW, or time it without --data."
        )
    return Answering(on_host(bundle), inputs[0], task)


def on_host(bundle: Bundle) -> Predict:
    """The bundle's most exact file, which is opened on this machine when it is first called."""

    @cache
    def opened() -> Predict:
        files = (file for file in bundle.manifest.files if file.part == WHOLE_MODEL)
        uncompiled = [file for file in files if not file.format.is_compiled]
        if not uncompiled:
            raise UsageError("A compiled file alone cannot be scored. Give its bundle.")
        file = min(uncompiled, key=lambda file: file.precision != Precision.FP32)
        return open_file(file, Content.read(bundle.folder, file))

    return lambda arrays: opened()(arrays)
