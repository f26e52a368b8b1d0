"""The model that `shrink` starts from, vetted as for an export and simplified."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx_ir as ir
import torch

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
from edgemeter.schemas.task import TaskSpec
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
        assert source.spec
        spec, graph = source.spec, captured.graph
        if graph.outputs[1:] and not task_named(spec.name).reads_all_outputs:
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
    _require_same(name, graph, captured.sample.inputs[0], captured.sample.outputs)
    identity = fingerprint(graph_fingerprint(graph), portable_task(spec), head_code(spec))
    return Original(name, spec, graph, content, answering(content, spec), identity)


def _vetted_source(model: Model, data: Path, options: ShrinkOptions, progress: Progress) -> Source:
    if options.resize.uint8_input:
        raise UsageError("--uint8-input is for export. Give it when you export the smaller model.")
    labelled = options.validation if isinstance(options.validation, str | Path) else data
    exporting = ExportOptions(
        example_inputs=options.example_inputs,
        input_shapes=[tuple(options.input_shape)] if options.input_shape else (),
        outputs=options.outputs,
        classes=options.classes,
        labelled=None if options.validation is None else (Path(labelled), options.reading),
        task=options.task,
        resize=options.resize,
    )
    source = Source(load(model, options.loading, progress), exporting, progress)
    name = source.info.name
    distilling_for(source.spec)
    if not source.info.trained:
        raise UsageError(f"{name} has untrained weights. Give a checkpoint, or add --pretrained.")
    if not source.takes_one_photo:
        raise UsageError(f"shrink takes a model of one photo. Give {name} --input-shape 1x3xHxW.")
    if source.model.card.task in ("segment", "pose"):
        raise UsageError(
            f"{name} also gives masks or keypoints, whose accuracy shrink cannot keep, as only "
            "boxes are scored. Shrink a model of boxes alone."
        )
    source.spec = spec = vet_preprocessing(source, progress)
    assert spec
    require_checked(spec.preprocessing, "learn from the original on photos")
    vet_answers(source)
    progress.note(f"{name}: {spec.describe()}.")
    return source


@torch.no_grad()
def _require_same(
    name: str, graph: ir.Graph, inputs: np.ndarray, outputs: list[np.ndarray]
) -> None:
    """Raise unless the graph, as it will be trained, computes what the original does."""
    if (network := Network(graph)).ends_early:
        return
    pair = torch.tensor(np.concatenate([np.zeros_like(inputs), inputs]))
    for both, expected in zip(network(pair), outputs, strict=False):
        error = np.abs(both.numpy().reshape(2, -1)[1].astype(float) - expected.ravel()).max()
        if not error <= _TOLERANCE * (np.abs(expected).max() + 1e-6):
            raise EdgemeterError(
                f"Cannot shrink {name}: as a graph to train, its outputs are off by {error:.3g}. "
                "If it draws random numbers, turn that off. `edgemeter export` may tell more."
            )
