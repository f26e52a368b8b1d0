"""The tasks by name, and what is done alike for all of them."""

from dataclasses import replace
from operator import itemgetter
from pathlib import Path

from pydantic import ValidationError

from edgemeter.errors import UsageError
from edgemeter.options.bench import DataOptions
from edgemeter.options.export import ResizeOptions, TaskOptions
from edgemeter.schemas.task import NO_TASK, TaskSpec
from edgemeter.tasks.base import Agreement, Decode, PhotoReader, Scorer, Task
from edgemeter.tasks.classification import CLASSIFICATION
from edgemeter.tasks.dataset import Dataset, Split
from edgemeter.tasks.depth import DEPTH
from edgemeter.tasks.detection import DETECTION
from edgemeter.tasks.detection.heads import preprocessing_for
from edgemeter.tasks.panoptic import PANOPTIC
from edgemeter.tasks.segmentation import SEGMENTATION

TASKS = {task.name: task for task in (DEPTH, CLASSIFICATION, SEGMENTATION, DETECTION, PANOPTIC)}
METRICS = {metric.name: metric for task in TASKS.values() for metric in task.metrics}


def task_named(name: str) -> Task:
    if name not in TASKS:
        raise UsageError(f"There is no task {name}. Choose from {', '.join(TASKS)}.")
    return TASKS[name]


def scorer_for(spec: TaskSpec) -> Scorer:
    return task_named(spec.name).scorer(spec)


def decoder_for(spec: TaskSpec) -> Decode:
    """The function from a model's outputs to the prediction that its task scores."""
    decoder = task_named(spec.name).decoder
    return decoder(spec) if decoder else itemgetter(0)


def agreement_for(spec: TaskSpec) -> Agreement | None:
    task = task_named(spec.name)
    return task.agreement and replace(task.agreement, decode=task.decoder and task.decoder(spec))


def open_dataset(
    path: str | Path,
    spec: TaskSpec,
    max_frames: int | None = None,
    options: DataOptions = DataOptions(),
    split: Split = "test",
) -> Dataset:
    """The first `max_frames` frames at `path`, and of its `split` if it holds both."""
    if max_frames is not None and max_frames < 1:
        raise UsageError(f"--max-frames is {max_frames}, but it must be at least 1.")
    readers, part = task_named(spec.name).find_frames(Path(path), split, options)
    readers[0]()  # data in the wrong encoding fails now, not after the timing
    name = "/".join(Path(path).resolve().parts[1:][-2:])
    return Dataset(f"{name} ({part})" if part else name, readers[:max_frames])


def training_photos(path: Path) -> list[PhotoReader] | None:
    """The photos at `path` in any task's layout, with or without labels."""
    # The first task takes any folder of photos, so it is asked last.
    found = (task.find_photos(path) for task in reversed(TASKS.values()))
    return next((photos for photos in found if photos is not None), None)


def data_files(path: Path) -> list[Path]:
    """`path`, and the files outside it that its frames depend on."""
    return [path, *(file for task in TASKS.values() for file in task.related_files(path))]


def settle_task(
    assumed: TaskSpec | None, meaning: TaskOptions, resize: ResizeOptions = ResizeOptions()
) -> TaskSpec | None:
    """The model's own task, if it has one, overridden by the options that were given.

    Preprocessing options without any task give a spec that is named NO_TASK.
    """
    given = {key: x for key, x in (vars(meaning) | vars(resize)).items() if x is not None}
    name = given.pop("task", assumed and assumed.name != NO_TASK and assumed.name)
    name = name or ("head" in given and DETECTION.name)
    if not (name or given or assumed):
        return None
    task = task_named(name) if name else None
    own = assumed.model_dump() if assumed and assumed.name in (name, NO_TASK) else {}
    own.pop("name", None)
    if "head" in given:
        if task is not DETECTION:
            raise UsageError(f"--head is for detection, not for {name}. Leave it out.")
        usual = preprocessing_for(given.pop("head"))
        own = own if own.get("head") == usual["head"] else own | usual
    given = {"name": name or NO_TASK, "crop": task and task.default_crop} | own | given
    for key in ("crop", "letterbox"):
        if str(given.get(key)).lower() == "none":
            given[key] = None
    given["letterbox"] = {"center": "centre"}.get(given["letterbox"], given["letterbox"])
    try:
        spec = TaskSpec.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        option = str(first["loc"][0]).replace("_", "-")
        raise UsageError(f"--{option} is wrong: {first['msg']}.") from error
    if spec.letterbox and (spec.crop or task not in (None, DETECTION)):
        raise UsageError("--letterbox is for detection, without --crop. Leave one of them out.")
    if task is None:
        return spec
    if task.has_unit and not spec.output_unit:
        raise UsageError(
            f"The unit of the model's {name} is unknown. Add --output-unit m, cm or mm."
        )
    if spec.crop and not task.default_crop:
        raise UsageError(f"{task.name.title()} is scored on the whole photo. Leave out --crop.")
    if spec.output_unit and not task.has_unit:
        with_unit = " or ".join(each.name for each in TASKS.values() if each.has_unit)
        raise UsageError(f"--output-unit is for {with_unit}, not for {name}. Leave it out.")
    return spec
