"""`export_model`: settles what the user asked for, then hands the model to the export pipeline."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from torch import nn

from edgemeter.backends.registry import BACKENDS
from edgemeter.backends.targets import HOST, target_named
from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.export.capture.block_finding import find_transformer_blocks
from edgemeter.export.capture.blocks import match_modules
from edgemeter.export.capture.calling import fake_quantizers
from edgemeter.export.capture.onnx_source import OnnxSource
from edgemeter.export.capture.tracing import Captured, capture_module
from edgemeter.export.destination import check_destination
from edgemeter.export.file_writer import Request
from edgemeter.export.graph.nodes import UnsupportedOperator, origin_of
from edgemeter.export.pipeline import write_bundle
from edgemeter.export.quantize.frames import LazyFrames, spaced
from edgemeter.export.quantize.simulation import Inputs
from edgemeter.export.verification import check_original
from edgemeter.fingerprints import fingerprint
from edgemeter.models.examples import Examples
from edgemeter.models.loading import LoadedModel, load_model
from edgemeter.options.export import ExportOptions, LoadOptions
from edgemeter.options.fields import with_keywords
from edgemeter.progress import SILENT, Progress
from edgemeter.schemas.bundle import Bundle, ModelInfo
from edgemeter.schemas.enums import Precision
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.calibration import ENOUGH_FRAMES, doubt_about, open_calibration
from edgemeter.tasks.classification.class_list import ClassList
from edgemeter.tasks.registry import settle_task, task_named
from edgemeter.workflows.choices import choose_files

Model = str | Path | nn.Module
_FRAMES_LOOKED_AT = 8


@with_keywords(target=HOST.name)
def export_model(
    model: Model | LoadedModel,
    bundle: str | Path,
    *,
    loading: LoadOptions,
    options: ExportOptions,
    progress: Progress = SILENT,
) -> Bundle:
    """Write a verified bundle of `model` for one target. An earlier bundle there is replaced."""
    # Before a model that may be slow to load.
    check_destination(
        Path(bundle), *choose_files(target_named(options.target or HOST.name), options)
    )
    for backend in BACKENDS.values():
        backend.tools(options)
    return Exporter(load(model, loading, progress), progress).export(Path(bundle), options)


def load(model: Model | LoadedModel, options: LoadOptions, progress: Progress) -> LoadedModel:
    """A LoadedModel from a built-in name, a path or a PyTorch module."""
    if isinstance(model, nn.Module):
        return LoadedModel(ModelInfo(name=type(model).__name__), model)
    return (
        model
        if isinstance(model, LoadedModel)
        else load_model(model, **vars(options), progress=progress)
    )


class Exporter:
    """Writes bundles of one model. Exports with the same inputs share one trace."""

    def __init__(self, model: LoadedModel, progress: Progress = SILENT) -> None:
        self._model, self._progress = model, progress
        self._traces: dict[str, tuple[Captured, ModelInfo]] = {}

    def export(self, folder: Path, options: ExportOptions) -> Bundle:
        """Write a verified bundle into `folder`, for the target in `options`."""
        target, progress = target_named(options.target or HOST.name), self._progress
        formats, precisions = choose_files(target, options)
        check_destination(folder, formats, precisions, self._model.info.source)
        name = options.name or self._model.info.name
        spec = settle_task(self._model.task, options.meaning, options.resize)
        count_classes = task_named(spec.name).count_classes if spec else None
        if options.classes and not count_classes:
            raise UsageError("--classes is for classification. Add --task classification.")
        class_list = options.classes and ClassList.read(options.classes)
        if spec and self._model.info.trained:
            progress.note(f"{name}: assuming {spec.describe()}.")
        try:
            captured, info = self._trace(name, spec, options)
            if spec and class_list and count_classes:
                spec.classes = class_list.ids(count_classes(captured.sample.outputs[0].shape))
            request = Request(
                model=info,
                task=spec,
                target=target.name,
                limits=target.limits,
                cpu_limits=target.cpu_limits,
                formats=formats,
                precisions=precisions,
                optional_formats=() if options.formats else formats[1:],
                frames=self._frames(
                    options.int8.calibration, spec, captured, precisions, self._examples(options)
                ),
                int8=options.int8,
            )
            _check_keep_float(captured, options.int8.keep_float)
            blocks = _choose_blocks(captured, self._model, options.blocks, progress)
            bundle = write_bundle(captured, blocks, request, folder, progress)
        except UnsupportedOperator as error:
            raise EdgemeterError(
                f"Cannot export {name} for {target.name}. {error}. "
                "Write that step with other operations, or end the model before it with --outputs."
            ) from error
        for backend in target.backends:
            backend.finish_bundle(bundle, options, progress)
        return bundle

    def _examples(self, options: ExportOptions) -> Examples | None:
        given = options.example_inputs
        return self._model.examples if given is None else Examples.of(given)

    def _trace(
        self, name: str, spec: TaskSpec | None, options: ExportOptions
    ) -> tuple[Captured, ModelInfo]:
        examples, calibration = self._examples(options), options.int8.calibration
        key = fingerprint(
            name,
            spec,
            examples and vars(examples),
            options.input_shapes,
            options.outputs,
            str(calibration),
        )
        if key not in self._traces:
            self._progress.step(f"Tracing {name}")
            info = self._model.info.model_copy(
                update={"name": name, "outputs": list(options.outputs or ())}
            )
            realistic = partial(_with_real_inputs, calibration, spec)
            self._traces[key] = _capture(
                self._model, info, examples, options.input_shapes, realistic
            )
            check_original(name, self._traces[key][0], self._progress)
            if self._model.module is not None and fake_quantizers(self._model.module):
                self._progress.note(
                    f"{name}: took its float weights, without its fake quantization."
                )
        return self._traces[key]

    def _frames(
        self,
        path: Path | None,
        spec: TaskSpec | None,
        captured: Captured,
        precisions: Sequence[Precision],
        examples: Examples | None,
    ) -> Sequence[Inputs]:
        if path is None:
            return ()
        data = open_calibration(path, spec, captured.sample.inputs)
        if Precision.INT8 in precisions and len(data) < ENOUGH_FRAMES:
            self._progress.warn(
                f"{path} has only {len(data)} frames. int8 does best with a few hundred."
            )
        frames = LazyFrames(lambda index: data[index](), range(len(data)))
        if doubt := doubt_about(
            list(spaced(frames, _FRAMES_LOOKED_AT)), examples.inputs if examples else ()
        ):
            self._progress.warn(
                f"The frames in {path} {doubt}. A file calibrated on them is right only for inputs "
                "like them. Check that they are preprocessed as the model expects."
            )
        return frames


def _capture(
    model: LoadedModel,
    info: ModelInfo,
    examples: Examples | None,
    shapes: Sequence[tuple[int, ...]],
    realistic: Callable[[list[np.ndarray]], list[np.ndarray]],
) -> tuple[Captured, ModelInfo]:
    """Capture the model's graph. Returns it, and `info` with the parameter count and call."""
    if model.module is None:
        file = OnnxSource(Path(str(info.source)), info.outputs)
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
    captured = capture_module(
        model.module, inputs, examples.keywords, examples.settings, info.outputs
    )
    parameters = sum(each.numel() for each in model.module.parameters())
    call = {"keywords": examples.keywords, "settings": examples.settings}
    return captured, info.model_copy(update={"parameters": parameters, **call})


def _with_real_inputs(
    calibration: Path | None, task: TaskSpec | None, examples: list[np.ndarray]
) -> list[np.ndarray]:
    """The first calibration frame in place of `examples`, if there is calibration data.

    A quantized file's error on noise says nothing, so the bundle's sample is a real frame.
    """
    return open_calibration(calibration, task, examples)[0]() if calibration else examples


def _check_keep_float(captured: Captured, globs: Sequence[str]) -> None:
    origins = dict.fromkeys(map(origin_of, captured.graph))
    for glob in globs:
        if not any(each.matches([glob]) for each in origins):
            some = ", ".join([*dict.fromkeys(each.place for each in origins)][:8])
            raise UsageError(
                f"--keep-float {glob} matches nothing that runs. The first that do: {some}."
            )


def _choose_blocks(
    captured: Captured, model: LoadedModel, globs: Sequence[str], progress: Progress
) -> list[str]:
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
