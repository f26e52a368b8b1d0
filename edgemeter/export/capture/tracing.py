"""Tracing a PyTorch module into our graph, once for all targets and blocks."""

import ast
import contextlib
import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from torch import nn

from edgemeter.errors import EdgemeterError, first_line
from edgemeter.export.capture.calling import INNER, FlatCall, host_module, host_tensor
from edgemeter.export.capture.exporter_speed import quick_exporter
from edgemeter.export.capture.translations import TRANSLATIONS
from edgemeter.export.graph.editing import set_outputs
from edgemeter.export.graph.nodes import OPSET
from edgemeter.export.graph.reading import read_graph
from edgemeter.quiet import quietly
from edgemeter.schemas.bundle import Sample

MAX_PARAMETERS = 400_000_000
_SCOPES = "pkg.torch.onnx.name_scopes"


@dataclass(frozen=True)
class Captured:
    """A model as our graph, with a sample to verify exported files against."""

    graph: ir.Graph
    sample: Sample  # the example inputs, and what the original computes from them


def capture_module(
    module: nn.Module,
    inputs: Sequence[np.ndarray],
    keywords: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
) -> Captured:
    """Trace the module in eval mode on `inputs`.

    `keywords` and `settings` are as for `FlatCall`.
    """
    if (count := sum(each.numel() for each in module.parameters())) > MAX_PARAMETERS:
        raise EdgemeterError(
            f"The model has {count:,} parameters, and the limit is {MAX_PARAMETERS:,}: neither "
            "ONNX nor TFLite holds over 2 GB in one file. Export it in parts."
        )
    call = FlatCall(host_module(module), keywords, settings or {})
    tensors = tuple(torch.tensor(array) for array in inputs)
    with _evaluating(call), torch.no_grad():
        try:
            returned = call.named_outputs(*(tensor.clone() for tensor in tensors))
        except Exception as error:
            raise does_not_run(inputs, error) from error
        if not returned:
            raise EdgemeterError(
                "The model returns no tensor. Make it return one, or a tuple, list, dict or "
                "dataclass of them."
            )
        # Copied now: tracing runs the model again, which may write to the same memory.
        outputs = [host_tensor(tensor).numpy().copy() for _, tensor in returned]
        traced = _trace(call, tensors)
    graph = read_graph(traced, [array.shape for array in inputs])
    names = [*_positional_names(module, len(inputs) - len(keywords)), *keywords]
    for value, name in zip(graph.inputs, names, strict=True):
        value.name = name
    results = list(graph.outputs)
    graph.outputs.clear()
    set_outputs(graph, results, [name for name, _ in returned])
    return Captured(graph, Sample(list(inputs), outputs))


def does_not_run(inputs: Sequence[np.ndarray], error: Exception) -> EdgemeterError:
    """The error to raise when the model fails on these inputs."""
    shapes = " and ".join("x".join(map(str, array.shape)) for array in inputs)
    return EdgemeterError(
        f"The model does not run on an input of {shapes}: {first_line(error)} "
        "Give the shapes that it takes with --input-shape."
    )


def _trace(call: FlatCall, tensors: tuple[torch.Tensor, ...]) -> ir.Graph:
    try:
        with quietly(), quick_exporter():
            program = torch.onnx.export(
                call,
                tensors,
                dynamo=True,
                opset_version=OPSET,
                optimize=False,
                verbose=False,
                custom_translation_table=TRANSLATIONS,
            )
    except torch.onnx.OnnxExporterError as error:
        raise EdgemeterError(
            f"PyTorch cannot trace the model: {first_line(error.__cause__ or error)} "
            "Change that part of the model so that torch.export.export accepts it."
        ) from error
    assert program is not None
    # Module paths start at the user's module, not at our wrapper.
    for node in program.model.graph.all_nodes():
        if scopes := node.metadata_props.get(_SCOPES):
            paths = [path.removeprefix(INNER).lstrip(".") for path in ast.literal_eval(scopes)]
            node.metadata_props[_SCOPES] = repr(paths)
    return program.model.graph


def _positional_names(module: nn.Module, count: int) -> list[str]:
    parameters = inspect.signature(module.forward).parameters.values()
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [*names, *(f"input_{index}" for index in range(len(names), count))][:count]


@contextlib.contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    modes = {each: each.training for each in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for each, training in modes.items():
            each.training = training
