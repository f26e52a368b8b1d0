"""`export_model`: settles what the user asked for, then hands the model to the export pipeline."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from torch import nn

from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.export.blocks import match_modules
from edgemeter.export.bundle import Bundle, ModelInfo
from edgemeter.export.capture import capture_module
from edgemeter.export.formats import FORMATS
from edgemeter.export.graph.access import UnsupportedOperator
from edgemeter.export.pipeline import Request, check_destination, write_bundle
from edgemeter.export.targets import target_named
from edgemeter.models.loading import LoadedModel, load_model
from edgemeter.progress import SILENT, Progress
from edgemeter.tasks.spec import TaskSpec


def export_model(
    model: str | Path | nn.Module | LoadedModel,
    bundle: str | Path,
    *,
    example_inputs: Any = None,
    name: str | None = None,
    arch: str | None = None,
    input_shapes: Sequence[tuple[int, ...]] = (),
    blocks: Sequence[str] = (),
    target: str = "host",
    formats: Sequence[str] | None = None,
    precisions: Sequence[str] = ("fp32",),
    task: str | None = None,
    output_unit: str | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    progress: Progress = SILENT,
) -> Bundle:
    """Write a verified bundle of `model` for one target. An earlier bundle there is replaced."""
    board = target_named(target)
    formats = _choose("format", formats or board.formats, list(FORMATS), board.name)
    precisions = _choose("precision", precisions, board.precisions, board.name)
    check_destination(Path(bundle))

    if isinstance(model, nn.Module):
        model = LoadedModel(ModelInfo(name=type(model).__name__), model)
    elif not isinstance(model, LoadedModel):
        model = load_model(model, arch=arch, progress=progress)
    parameters = sum(each.numel() for each in model.module.parameters())
    info = model.info.model_copy(update={"name": name or model.info.name, "parameters": parameters})
    inputs = _example_inputs(model, example_inputs, input_shapes)
    spec = _task_spec(model.task, name=task, output_unit=output_unit, mean=mean, std=std)
    if spec and info.trained:
        progress.note(f"{info.name}: assuming {spec.describe()}.")

    progress.step(f"Tracing {info.name}")
    try:
        captured = capture_module(model.module, inputs)
        globs = blocks or (model.architecture.blocks if model.architecture else ())
        request = Request(info, spec, board, formats, precisions)
        modules = match_modules(captured.graph, globs)
        return write_bundle(captured, modules, request, Path(bundle), progress)
    except UnsupportedOperator as error:
        raise EdgemeterError(
            f"Cannot export {info.name} for {board.name}. {error}. "
            "Write that step with other operations, or leave it out of the exported model."
        ) from error


def _choose(kind: str, asked: Sequence[str], offered: Sequence[str], target: str) -> list[str]:
    chosen = list(dict.fromkeys(each.lower() for each in asked))
    for each in chosen or ["(none)"]:
        if each not in offered:
            raise UsageError(f"{target} has no {kind} {each}. Choose from {', '.join(offered)}.")
    return chosen


def _example_inputs(
    model: LoadedModel, examples: Any, shapes: Sequence[tuple[int, ...]]
) -> list[np.ndarray]:
    if examples is not None:
        listed = examples if isinstance(examples, list | tuple) else [examples]
        inputs = [torch.as_tensor(each).numpy(force=True) for each in listed]
    elif shapes := shapes or model.input_shapes:
        random = np.random.default_rng(0)
        inputs = [random.standard_normal(shape, np.float32) for shape in shapes]
    else:
        raise UsageError(
            f"The input of {model.info.name} is unknown. Give it as --input-shape 1x3x224x224 "
            "or, from Python, as example_inputs."
        )
    if model.architecture:
        model.architecture.check_input([each.shape for each in inputs])
    return inputs


def _task_spec(assumed: TaskSpec | None, **options: Any) -> TaskSpec | None:
    given = {key: value for key, value in options.items() if value is not None}
    if assumed is None and "name" not in given:
        if given:
            raise UsageError("Preprocessing options need a task. Name it with --task.")
        return None
    same_task = assumed is not None and given.get("name", assumed.name) == assumed.name
    try:
        return TaskSpec.model_validate(
            (assumed.model_dump() if assumed and same_task else {}) | given
        )
    except ValidationError as error:
        first = error.errors()[0]
        option = str(first["loc"][0] if first["loc"] else "name").replace("name", "task")
        raise UsageError(f"--{option.replace('_', '-')} is wrong: {first['msg']}.") from error
