"""`train`: settles what the user asked for, then hands it to the loop."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from edgemeter.errors import UsageError
from edgemeter.files import sha256_of
from edgemeter.models.cards import BEST
from edgemeter.models.layer_widths import take_tensors
from edgemeter.models.loading import load_model
from edgemeter.progress import SILENT, Progress
from edgemeter.training.data import Views, normalised, open_split, plain_batches
from edgemeter.training.goals import GOALS
from edgemeter.training.learner import Learner
from edgemeter.training.loop import Loop
from edgemeter.training.pruning.choosing import pruned_tensors
from edgemeter.training.recipes import choose_recipe
from edgemeter.training.run_folder import Standing, earlier_state
from edgemeter.training.starting import Student, teacher_of
from edgemeter.training.world import joined_world

SAMPLE_FRAMES = 48  # that pruning and the hints' first fit look at
MOST_SCORED_AT_ONCE = 64


def train(
    model: str | Path,
    data: str | Path,
    output: str | Path,
    *,
    arch: str | None = None,
    init: str | Path | None = None,
    teacher: str | Path | None = None,
    teacher_arch: str | None = None,
    prune: float | None = None,
    recipe: str | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    freeze: Sequence[str] = (),
    freeze_statistics: bool = False,
    validation: float | str | Path = 0.1,
    depth_scale: float | None = None,
    input_shape: Sequence[int] | None = None,
    task: str | None = None,
    output_unit: str | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    seed: int = 0,
    fresh: bool = False,
    progress: Progress = SILENT,
) -> Path:
    """Train in the folder `output`, or go on with the run there. Returns the best checkpoint."""
    folder = Path(output)
    with joined_world() as world, torch.random.fork_rng(devices=[]):
        progress = progress if world.leads else SILENT
        loaded = load_model(model, arch=arch, progress=progress)
        shape = tuple(input_shape) if input_shape else None
        student = Student.of(
            loaded, shape, seed, name=task, output_unit=output_unit, mean=mean, std=std
        )
        card, architecture = student.card, loaded.architecture
        _check_pruning(prune, loaded.info.trained or bool(init))
        distilling = bool(teacher or prune)
        plan = choose_recipe(
            recipe, card.task.name, architecture and architecture.recipe, distilling
        )
        plan = plan.adjusted(epochs, batch_size, learning_rate)
        plan = replace(plan, frozen_statistics=plan.frozen_statistics or freeze_statistics)
        held_out = validation if isinstance(validation, float | int) else Path(validation)
        split = open_split(Path(data), held_out, card.task, depth_scale, distilling, progress)
        if init:
            student.start_from(Path(init), progress)
        tutor, teachers_file = student.as_teacher() if prune else None, None
        if teacher:
            taught_by = load_model(teacher, arch=teacher_arch, progress=progress)
            tutor, teachers_file = teacher_of(taught_by, card), taught_by.info.source_sha256
        goal = GOALS[card.task.name](card.task, plan, student.output_shape())
        height, width = card.input_shape[2:]
        views = Views(split.training, (height, width), goal, not distilling, seed)
        sample = _sample(views, seed) if distilling else torch.empty(0)

        settings: dict[str, Any] = {
            "model": [loaded.info.source_sha256, card.model_dump_json(exclude_defaults=True)],
            "number of frames": [len(split.training), len(split.validation)],
            "data": Path(data).resolve().name,
            "--init": init and sha256_of(Path(init)),
            "--teacher": teacher and (teachers_file or str(teacher)),
            "--prune": prune,
            "--recipe": recipe,
            "--batch-size": plan.batch_size,
            "--learning-rate": plan.learning_rate,
            "--freeze": list(freeze),
            "--freeze-statistics": plan.frozen_statistics,
            "--depth-scale": depth_scale,
            "--seed": seed,
        }
        state = world.from_leader(lambda: None if fresh else earlier_state(folder, settings))
        if state:
            progress.note(f"Resuming {folder} after {len(state.standing.history)} epochs.")
            take_tensors(student.network, state.tensors["network"])
        elif prune:
            inputs = normalised(sample, card.task)
            narrower = world.from_leader(
                lambda: pruned_tensors(student.network, inputs, prune, progress)
            )
            take_tensors(student.network, narrower)
        card.pruned = card.pruned or bool(prune)
        student.freeze(freeze)

        for network in [student.network, *([tutor.network] if tutor else [])]:
            network.to(world.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        learner = Learner(student.network, goal, world, tutor)
        if tutor and architecture:
            learner.take_hints(tutor, architecture.hints, sample.to(world.device))

        def validate() -> dict[str, float]:
            at_once = min(plan.batch_size, MOST_SCORED_AT_ONCE)
            return learner.score(
                plain_batches(split.validation, card.task, card.input_shape, at_once)
            )

        standing = state.standing if state else Standing(settings=settings)
        loop = Loop(learner, views, validate, card, standing, folder, seed, progress)
        loop.restore(state.tensors if state else {})
        progress.note(
            f"Training {loaded.info.name} on {len(split.training)} frames and validating on "
            f"{len(split.validation)}, on {world.size} x {world.device.type}: batch "
            f"{loop.batch_size}, rate {plan.learning_rate:g}; {card.task.describe()}."
        )
        loop.run()
    return folder / BEST


def _check_pruning(ratio: float | None, trained: bool) -> None:
    if ratio is not None and not 0 < ratio < 1:
        raise UsageError(f"--prune is {ratio:g}. Give the share of work to remove, such as 0.5.")
    if ratio and not trained:
        raise UsageError("--prune needs trained weights. Give a checkpoint as MODEL, or --init.")


def _sample(views: Views, seed: int) -> Tensor:
    spaced = torch.linspace(0, len(views) - 1, SAMPLE_FRAMES).round().int().tolist()
    return torch.stack([views[turn, index][0] for turn, index in enumerate(spaced)])
