"""`export_model`: settles what the user asked for, then hands the model to the export pipeline."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.export.block_finding import find_transformer_blocks
from edgemeter.export.blocks import match_modules
from edgemeter.export.bundle import Bundle, ModelInfo
from edgemeter.export.capture import Captured, capture_module
from edgemeter.export.edgetpu.compiling import finish_for_edgetpu
from edgemeter.export.formats import FORMATS
from edgemeter.export.graph.access import UnsupportedOperator
from edgemeter.export.onnx_source import OnnxSource
from edgemeter.export.pipeline import check_destination, write_bundle
from edgemeter.export.quantize.frames import LazyFrames
from edgemeter.export.quantize.simulation import Frame
from edgemeter.export.quantize.variants import Int8Options
from edgemeter.export.request import Request
from edgemeter.export.targets import NO_INT8_ON_TX1, Target, target_named
from edgemeter.models.examples import Examples
from edgemeter.models.loading import LoadedModel, load_model
from edgemeter.progress import SILENT, Progress
from edgemeter.tasks.calibration import ENOUGH_FRAMES, open_calibration
from edgemeter.tasks.class_list import ClassList
from edgemeter.tasks.classification import count_classes
from edgemeter.tasks.spec import TaskSpec, settle_task

_EDGE_TPU = "edgetpu"  # a format made from the int8 TFLite files, by Google's compiler


def export_model(
    model: str | Path | nn.Module | LoadedModel,
    bundle: str | Path,
    *,
    example_inputs: Any = None,
    name: str | None = None,
    arch: str | None = None,
    weights_key: str | None = None,
    allow_pickle: bool = False,
    pretrained: bool = False,
    input_shapes: Sequence[tuple[int, ...]] = (),
    blocks: Sequence[str] = (),
    target: str = "host",
    formats: Sequence[str] | None = None,
    precisions: Sequence[str] | None = None,
    task: str | None = None,
    output_unit: str | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    crop: float | str | None = None,
    interpolation: str | None = None,
    classes: str | Path | None = None,
    calibration: str | Path | None = None,
    quick: bool = False,
    max_loss: float = 0.1,
    seed: int = 0,
    edgetpu_compiler: str | None = None,
    progress: Progress = SILENT,
) -> Bundle:
    """Write a verified bundle of `model` for one target. An earlier bundle there is replaced."""
    board = target_named(target)
    optional_formats = () if formats else board.formats[1:]
    offered = [*FORMATS, *([_EDGE_TPU] if board.tflite.edge_tpu else [])]
    formats = _choose("format", formats or board.formats, offered, board.name)
    precisions = _choose_precisions(precisions, board, formats)
    _check_int8_options(formats, precisions, calibration)
    must_compile = _EDGE_TPU in formats
    formats = list(dict.fromkeys("tflite" if each == _EDGE_TPU else each for each in formats))
    check_destination(Path(bundle))

    if isinstance(model, nn.Module):
        model = LoadedModel(ModelInfo(name=type(model).__name__), model)
    elif not isinstance(model, LoadedModel):
        model = load_model(
            model,
            arch=arch,
            weights_key=weights_key,
            allow_pickle=allow_pickle,
            pretrained=pretrained,
            progress=progress,
        )
    spec = settle_task(
        model.task,
        name=task,
        output_unit=output_unit,
        mean=mean,
        std=std,
        crop=crop,
        interpolation=interpolation,
    )
    class_list = None if classes is None else ClassList.read(Path(classes), spec)
    info = model.info.model_copy(update={"name": name or model.info.name})
    if spec and info.trained:
        progress.note(f"{info.name}: assuming {spec.describe()}.")

    progress.step(f"Tracing {info.name}")
    try:
        examples = model.examples if example_inputs is None else Examples.of(example_inputs)
        realistic = partial(_with_real_inputs, calibration, spec)
        captured, info = _capture(model, info, examples, input_shapes, realistic)
        if spec and class_list:
            spec.classes = class_list.ids(count_classes(captured.sample.outputs[0].shape))
        int8, frames = None, _calibration_frames(calibration, spec, captured)
        if "int8" in precisions:
            if len(frames) < ENOUGH_FRAMES:
                progress.warn(
                    f"{calibration} has only {len(frames)} frames. "
                    "int8 does best with a few hundred."
                )
            classifies = spec is not None and spec.name == "classification"
            int8 = Int8Options(frames, quick, max_loss, seed, classifies)
        request = Request(info, spec, board, formats, precisions, optional_formats, int8, frames)
        modules = _choose_blocks(captured, model, blocks, progress)
        written = write_bundle(captured, modules, request, Path(bundle), progress)
    except UnsupportedOperator as error:
        raise EdgemeterError(
            f"Cannot export {info.name} for {board.name}. {error}. "
            "Write that step with other operations, or leave it out of the exported model."
        ) from error
    kinds = {(file.format, file.precision) for file in written.manifest.files}
    if must_compile or (board.tflite.edge_tpu and ("tflite", "int8") in kinds):
        return finish_for_edgetpu(
            written, edgetpu_compiler, required=must_compile, progress=progress
        )
    return written


def _check_int8_options(
    formats: Sequence[str], precisions: Sequence[str], calibration: str | Path | None
) -> None:
    if "int8" in precisions and calibration is None:
        raise UsageError(
            "int8 needs inputs to calibrate on. Add --calibration with a folder of photos like "
            "those the model will see (no labels needed), or an .npy of inputs."
        )
    unused = calibration is not None and "fp16" not in precisions
    if "int8" not in precisions and (unused or _EDGE_TPU in formats):
        option = "--calibration" if unused else "--format edgetpu"
        raise UsageError(
            f"{option} is for int8 files. Add --precision int8, or fp32,int8 for both."
        )


def _calibration_frames(
    path: str | Path | None, task: TaskSpec | None, captured: Captured
) -> Sequence[Frame]:
    if path is None:
        return ()
    data = open_calibration(Path(path), task, captured.sample.inputs)
    return LazyFrames(data.read, range(data.count))


def _choose_precisions(
    asked: Sequence[str] | None, board: Target, formats: Sequence[str]
) -> list[str]:
    if asked is None:
        return [each for each in board.usual_precisions if each != "fp16" or "onnx" in formats]
    if board.onnx.tensorrt and "int8" in map(str.lower, asked):
        raise UsageError(f"{board.name} has no precision int8. {NO_INT8_ON_TX1}")
    chosen = _choose("precision", asked, board.precisions, board.name)
    if "fp16" in chosen and "onnx" not in formats:
        raise UsageError("fp16 is for TensorRT, which reads ONNX files. Add onnx to --format.")
    # TensorRT 8 and 10 build their fp16 engines from the float32 file.
    return ["fp32", *chosen] if chosen == ["fp16"] else chosen


def _choose(kind: str, asked: Sequence[str], offered: Sequence[str], target: str) -> list[str]:
    chosen = list(dict.fromkeys(each.lower() for each in asked))
    for each in chosen or ["(none)"]:
        if each not in offered:
            raise UsageError(f"{target} has no {kind} {each}. Choose from {', '.join(offered)}.")
    return chosen


def _with_real_inputs(
    calibration: str | Path | None, task: TaskSpec | None, examples: list[np.ndarray]
) -> list[np.ndarray]:
    """A quantized file's error on noise says nothing, so the bundle's sample is a real frame."""
    return open_calibration(Path(calibration), task, examples).read(0) if calibration else examples


def _capture(
    model: LoadedModel,
    info: ModelInfo,
    examples: Examples | None,
    shapes: Sequence[tuple[int, ...]],
    realistic: Callable[[list[np.ndarray]], list[np.ndarray]],
) -> tuple[Captured, ModelInfo]:
    """The graph, and `info` with what the capture has shown."""
    if model.module is None:
        file = OnnxSource(Path(str(info.source)))
        examples = examples or Examples.seeded(file.input_shapes(shapes), file.input_types())
        captured = file.capture(realistic(examples.resized(shapes).inputs), examples.keywords)
        return captured, info.model_copy(update={"parameters": file.parameters()})

    if examples is None:
        if not shapes and not model.architecture:
            raise UsageError(
                f"The input of {info.name} is unknown. Give it as --input-shape 1x3x224x224 "
                "or, from Python, as example_inputs."
            )
        usual = [model.architecture.input_shape] if model.architecture else []
        examples = Examples.seeded(shapes or usual)
    examples = examples.resized(shapes)
    if model.architecture:
        model.architecture.check_input([each.shape for each in examples.inputs])
    inputs = realistic(examples.inputs)
    captured = capture_module(model.module, inputs, examples.keywords, examples.settings)
    parameters = sum(each.numel() for each in model.module.parameters())
    call = {"keywords": examples.keywords, "settings": examples.settings}
    return captured, info.model_copy(update={"parameters": parameters, **call})


def _choose_blocks(
    captured: Captured, model: LoadedModel, asked: Sequence[str], progress: Progress
) -> list[str]:
    globs = [asked] if isinstance(asked, str) else asked
    if [glob.lower() for glob in globs] == ["none"]:
        return []
    if globs:
        return match_modules(captured.graph, globs)
    if model.architecture:
        return match_modules(captured.graph, model.architecture.blocks)
    found = find_transformer_blocks(captured.graph)
    listed = ", ".join(f"T{number} = {path}" for number, path in enumerate(found, start=1))
    progress.note(
        f"{model.info.name}: took the transformer blocks {listed}. Choose others with --blocks "
        "GLOB, or --blocks none."
        if found
        else f"{model.info.name}: found no transformer block. To time modules, use --blocks GLOB."
    )
    return found
