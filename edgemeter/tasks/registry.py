"""The tasks by name, and what is done alike for all of them."""

from pathlib import Path

from pydantic import ValidationError

from edgemeter.errors import UsageError
from edgemeter.options.bench import DataOptions
from edgemeter.options.export import ResizeOptions, TaskOptions
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.base import PhotoReader, Scorer, Task
from edgemeter.tasks.classification import CLASSIFICATION
from edgemeter.tasks.dataset import Dataset, Split
from edgemeter.tasks.depth import DEPTH
from edgemeter.tasks.segmentation import SEGMENTATION

TASKS = {task.name: task for task in (DEPTH, CLASSIFICATION, SEGMENTATION)}
METRICS = {metric.name: metric for task in TASKS.values() for metric in task.metrics}


def task_named(name: str) -> Task:
    if name not in TASKS:
        raise UsageError(f"There is no task {name}. Choose from {', '.join(TASKS)}.")
    return TASKS[name]


def scorer_for(spec: TaskSpec) -> Scorer:
    return task_named(spec.name).scorer(spec)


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
    """The model's own task, if it has one, overridden by the options that were given."""
    given = {key: x for key, x in (vars(meaning) | vars(resize)).items() if x is not None}
    if not (name := given.pop("task", assumed and assumed.name)):
        if given:
            raise UsageError("Preprocessing options need a task. Name it with --task.")
        return None
    task = task_named(name)
    own = assumed.model_dump() if assumed and assumed.name == name else {}
    given = {"name": name, "crop": task.default_crop} | own | given
    if str(given["crop"]).lower() == "none":
        given["crop"] = None
    try:
        spec = TaskSpec.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        option = str(first["loc"][0]).replace("_", "-")
        raise UsageError(f"--{option} is wrong: {first['msg']}.") from error
    if task.has_unit and not spec.output_unit:
        raise UsageError(
            f"The unit of the model's {name} is unknown. Add --output-unit m, cm or mm."
        )
    if spec.crop and not task.default_crop:
        raise UsageError(f"{name.title()} is scored on the whole photo. Leave out --crop.")
    if spec.output_unit and not task.has_unit:
        with_unit = " or ".join(each.name for each in TASKS.values() if each.has_unit)
        raise UsageError(f"--output-unit is for {with_unit}, not for {name}. Leave it out.")
    return spec
