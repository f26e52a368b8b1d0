"""From a model and the user's options to a finished run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.files import sha256_of
from edgemeter.models.cards import BEST
from edgemeter.models.layer_widths import take_tensors
from edgemeter.models.loading import load_model
from edgemeter.progress import Progress
from edgemeter.tasks.classification import count_classes, match_classes
from edgemeter.training.data import (
    Split,
    Views,
    as_input,
    class_folders,
    open_split,
    plain_batches,
)
from edgemeter.training.goals import GOALS
from edgemeter.training.learner import Learner
from edgemeter.training.loop import Loop
from edgemeter.training.pruning.choosing import pruned_tensors
from edgemeter.training.recipes import Recipe, choose_recipe
from edgemeter.training.run_folder import Standing, earlier_state
from edgemeter.training.starting import Student, teacher_of
from edgemeter.training.teacher import Teacher
from edgemeter.training.world import World

SAMPLE_FRAMES = 48  # that pruning and the hints' first fit look at
MOST_SCORED_AT_ONCE = 64


@dataclass(frozen=True)
class Job:
    """The fields are `train`'s arguments."""

    data: Path
    folder: Path
    init: Path | None = None
    teacher: str | Path | None = None
    teacher_arch: str | None = None
    prune: float | None = None
    recipe: str | None = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    freeze: Sequence[str] = ()
    freeze_statistics: bool = False
    validation: float | Path = 0.1
    depth_scale: float | None = None
    seed: int = 0
    fresh: bool = False

    @property
    def distils(self) -> bool:
        return bool(self.teacher or self.prune)


def fit(
    student: Student,
    job: Job,
    world: World,
    progress: Progress,
    make_learner: Callable[..., Learner] = Learner,
) -> Path:
    """Whatever can be refused is refused before the first file is written."""
    recipe = _recipe(student, job)
    task = student.card.task
    split = open_split(job.data, job.validation, task, job.depth_scale, job.distils, progress)
    teacher = _prepare(student, job, split, progress)
    split = _with_usable_labels(student, job, split, progress)
    network, card = student.network, student.card
    goal = GOALS[task.name](card.task, recipe, student.output_shape())
    views = Views(split.training, card.input_shape, goal, not job.distils, job.seed)
    views[0, 0]  # labels that do not suit the model fail here
    sample = _sample(views) if job.distils else torch.empty(0)

    settings = _settings(student, job, recipe, split)
    state = world.from_leader(lambda: None if job.fresh else earlier_state(job.folder, settings))
    if state:
        progress.note(f"Resuming {job.folder} after {len(state.standing.history)} epochs.")
        take_tensors(network, state.tensors["network"])
    elif ratio := job.prune:
        inputs = as_input(sample, task, network)
        narrower = world.from_leader(lambda: pruned_tensors(network, inputs, ratio, progress))
        take_tensors(network, narrower)
    card.pruned = card.pruned or bool(job.prune)
    student.freeze(job.freeze)

    learner = make_learner(network, goal, world, teacher)
    if teacher and (architecture := student.loaded.architecture):
        learner.take_hints(teacher, architecture.hints, sample.to(world.device))

    def validate() -> dict[str, float]:
        at_once = min(recipe.batch_size, MOST_SCORED_AT_ONCE)
        return learner.score(plain_batches(split.validation, task, card.input_shape, at_once))

    standing = state.standing if state else Standing(settings=settings)
    loop = Loop(learner, views, validate, card, standing, job.folder, job.seed, progress)
    loop.restore(state.tensors if state else {})
    progress.note(
        f"Training {student.loaded.info.name} on {len(split.training)} frames and validating on "
        f"{len(split.validation)}, on {world.size} x {world.device.type}: batch "
        f"{loop.batch_size}, rate {recipe.learning_rate:g}; {task.describe()}."
    )
    loop.run()
    return job.folder / BEST


def _recipe(student: Student, job: Job) -> Recipe:
    architecture = student.loaded.architecture
    usual = architecture.recipe if architecture else None
    recipe = choose_recipe(job.recipe, student.card.task.name, usual, job.distils)
    recipe = recipe.adjusted(job.epochs, job.batch_size, job.learning_rate)
    return replace(recipe, frozen_statistics=recipe.frozen_statistics or job.freeze_statistics)


def _prepare(student: Student, job: Job, split: Split, progress: Progress) -> Teacher | None:
    """Give the student its classes and first weights, and find its teacher."""
    if job.prune is not None and not 0 < job.prune < 1:
        raise UsageError(f"--prune is {job.prune:g}. Give the share of work to remove, as 0.5.")
    if job.prune and not (student.loaded.info.trained or job.init):
        raise UsageError("--prune needs trained weights. Give a checkpoint as MODEL, or --init.")
    teacher = None
    if job.teacher:
        loaded = load_model(job.teacher, arch=job.teacher_arch, progress=progress)
        teacher = teacher_of(loaded, student.card)
    names = teacher.task.classes if teacher else class_folders(split.training)
    if names and len(names) > 1:
        student.name_classes(names, job.seed)
    if job.init:
        student.start_from(job.init, progress)
    return teacher or (student.as_teacher() if job.prune else None)


def _with_usable_labels(student: Student, job: Job, split: Split, progress: Progress) -> Split:
    """A teacher's photos may lie in folders that are no classes."""
    for folders in filter(None, map(class_folders, (split.training, split.validation))):
        count = count_classes(student.output_shape())
        try:
            match_classes(folders, student.card.task.classes, count)
        except EdgemeterError as error:
            found = (
                f"The data's {len(folders)} folders ({', '.join(folders[:3])}, ...) are not the "
                f"{count} classes of {student.loaded.info.name}"
            )
            if not job.distils:
                raise UsageError(
                    f"{found}. Train a model with one output for each folder, as a built-in name "
                    "gets, and start it from your weights with --init."
                ) from error
            progress.note(f"{found}, so its photos are taken without labels.")
            return split.without_labels()
    return split


def _settings(student: Student, job: Job, recipe: Recipe, split: Split) -> dict[str, Any]:
    """--epochs is not among them, so that a run can be made longer."""
    card = student.card.model_dump_json(exclude_defaults=True, exclude={"factory"})
    return {
        "model": [student.loaded.info.source_sha256, card, Path(student.card.factory or "").name],
        "data": [job.data.resolve().name, len(split.training), len(split.validation)],
        "--init": _identity(job.init),
        "--teacher": _identity(job.teacher),
        "--prune": job.prune,
        "--recipe": job.recipe,
        "--batch-size": recipe.batch_size,
        "--learning-rate": recipe.learning_rate,
        "--freeze": list(job.freeze),
        "--freeze-statistics": recipe.frozen_statistics,
        "--depth-scale": job.depth_scale,
        "--seed": job.seed,
    }


def _identity(model: str | Path | None) -> str:
    return sha256_of(Path(model)) if model and Path(model).is_file() else str(model)


def _sample(views: Views) -> Tensor:
    spaced = torch.linspace(0, len(views) - 1, SAMPLE_FRAMES).round().int().tolist()
    return torch.stack([views[turn, index][0] for turn, index in enumerate(spaced)])
