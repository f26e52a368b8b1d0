"""The model that `shrink` starts from, vetted as for an export and simplified."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx_ir as ir
import torch

from edgemeter.compression.batches import Tensors
from edgemeter.compression.network import Network
from edgemeter.compression.onnx_files import answering, from_onnx, model_file, name_nodes
from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.export.graph.editing import extract, output_names
from edgemeter.export.graph.identity import graph_fingerprint
from edgemeter.export.graph.nodes import UnsupportedOperator
from edgemeter.export.rewrites import simplify
from edgemeter.fingerprints import fingerprint
from edgemeter.options.export import ExportOptions
from edgemeter.options.shrinking import ShrinkOptions
from edgemeter.progress import Progress
from edgemeter.schemas.task import Preprocessing, TaskSpec
from edgemeter.tasks.base import Answering
from edgemeter.tasks.detection.own_head import head_code, portable_task
from edgemeter.tasks.distilling import distilling_for
from edgemeter.tasks.registry import task_named
from edgemeter.tasks.usual_preprocessing import require_checked
from edgemeter.workflows.export import Model, load
from edgemeter.workflows.source import Source
from edgemeter.workflows.vetting import vet_answers, vet_preprocessing

_TOLERANCE = 0.01  # of an output's range; a wrong operator is far past it


@dataclass(frozen=True)
class Original:
    """The original, as a graph and as an ONNX file."""

    name: str
    spec: TaskSpec
    graph: ir.Graph
    content: bytes
    answering: Answering
    examples: list[np.ndarray]  # of its inputs
    fingerprint: str  # of all that decides its answers


def capture_original(
    model: Model, data: Path, options: ShrinkOptions, progress: Progress
) -> Original:
    source = _vetted_source(model, data, options, progress)
    name = source.info.name
    progress.step(f"Tracing {name}")
    try:
        captured, _ = source.capture(source.inputs)
        source.settle_activation(captured)
        spec = source.spec or TaskSpec(preprocessing=Preprocessing(checked=False))
        graph = captured.graph
        if graph.outputs[1:] and not (options.metric or task_named(spec.name).reads_all_outputs):
            progress.note(
                f"{name}: only its first output can be judged, so the others are left out."
            )
            graph = extract(graph, graph.inputs, graph.outputs[:1], output_names(graph)[:1])
        simplify(graph)
        name_nodes(graph)
        content = model_file(graph, spec)
    except UnsupportedOperator as error:
        raise EdgemeterError(
            f"Cannot shrink {name}. {error}. Write that step with other operations, or end the "
            "model before it with --outputs."
        ) from error
    graph = from_onnx(content)
    _require_same(name, graph, captured.sample.inputs, captured.sample.outputs)
    identity = fingerprint(graph_fingerprint(graph), portable_task(spec), head_code(spec))
    return Original(
        name, spec, graph, content, answering(content, spec), captured.sample.inputs, identity
    )


def _vetted_source(model: Model, data: Path, options: ShrinkOptions, progress: Progress) -> Source:
    if options.resize.uint8_input:
        raise UsageError("--uint8-input is for export. Give it when you export the smaller model.")
    labelled = options.validation if isinstance(options.validation, str | Path) else data
    exporting = ExportOptions(
        example_inputs=options.example_inputs,
        input_shapes=[tuple(options.input_shape)] if options.input_shape else (),
        outputs=options.outputs,
        classes=options.classes,
        labelled=None
        if options.validation is None or options.metric
        else (Path(labelled), options.reading),
        task=options.task,
        resize=options.resize,
    )
    source = Source(load(model, options.loading, progress), exporting, progress)
    name = source.info.name
    if not options.metric:
        distilling_for(source.spec)
    if not source.info.trained:
        raise UsageError(f"{name} has untrained weights. Give a checkpoint, or add --pretrained.")
    if options.metric and is_arrays(data):
        _require_batch_of_one(source)
        return source
    if not source.takes_one_photo:
        raise UsageError(f"shrink takes a model of one photo. Give {name} --input-shape 1x3xHxW.")
    if source.model.card.task in ("segment", "pose") and not options.metric:
        raise UsageError(
            f"{name} also gives masks or keypoints, whose accuracy shrink cannot keep, as only "
            "boxes are scored. Shrink a model of boxes alone."
        )
    source.spec = spec = vet_preprocessing(source, progress)
    spec = spec or TaskSpec(preprocessing=Preprocessing(checked=False))
    require_checked(spec.preprocessing, "learn from the original on photos")
    vet_answers(source)
    progress.note(f"{name}: {spec.describe()}.")
    return source


def is_arrays(data: Path) -> bool:
    return data.suffix.lower() == ".npz"


def _require_batch_of_one(source: Source) -> None:
    if any(array.shape[:1] != (1,) for array in source.inputs):
        raise UsageError(
            "shrink takes a model whose inputs each begin with a batch of 1. Give "
            f"{source.info.name} such an --input-shape for each."
        )
    if not any(array.dtype.kind == "f" for array in source.predict(source.inputs)):
        raise UsageError(
            f"{source.info.name} gives only whole numbers, which cannot be learned. End it at its "
            "scores, with --outputs."
        )


@torch.no_grad()
def _require_same(
    name: str, graph: ir.Graph, inputs: list[np.ndarray], outputs: list[np.ndarray]
) -> None:
    """Raise unless the graph, as it will be trained, computes what the original does."""
    if (network := Network(graph)).ends_early:
        return
    pair = Tensors(torch.tensor(np.concatenate([np.zeros_like(x), x])) for x in inputs)
    for both, expected in zip(network(pair), outputs, strict=False):
        error = np.abs(both.numpy().reshape(2, -1)[1].astype(float) - expected.ravel()).max()
        if not error <= _TOLERANCE * (np.abs(expected).max() + 1e-6):
            raise EdgemeterError(
                f"Cannot shrink {name}: as a graph to train, its outputs are off by {error:.3g}. "
                "If it draws random numbers, turn that off. `edgemeter export` may tell more."
            )
