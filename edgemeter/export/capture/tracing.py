"""Tracing a PyTorch module into our graph, once for all targets and blocks."""

import ast
import contextlib
import inspect
import io
import re
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import torch
from torch import nn
from torch.ao.nn.quantized import FloatFunctional

from edgemeter.errors import EdgemeterError, first_line
from edgemeter.export.capture.calling import INNER, FlatCall, host_module, host_tensor
from edgemeter.export.capture.exporter_speed import quick_exporter
from edgemeter.export.capture.onnx_cleaning import no_such_output
from edgemeter.export.capture.translations import TRANSLATIONS
from edgemeter.export.graph.editing import set_outputs
from edgemeter.export.graph.evaluation import Predict
from edgemeter.export.graph.nodes import OPSET
from edgemeter.export.graph.reading import read_graph
from edgemeter.export.onnx.check import is_quantized
from edgemeter.quiet import quietly
from edgemeter.schemas.bundle import Sample

MAX_PARAMETERS = 400_000_000
_SCOPES = "pkg.torch.onnx.name_scopes"


@dataclass(frozen=True)
class Captured:
    """A model as our graph, with a sample to verify exported files against."""

    graph: ir.Graph
    sample: Sample  # the example inputs, and what the original computes from them
    original: Predict  # runs it on other inputs


def capture_module(
    module: nn.Module,
    inputs: Sequence[np.ndarray],
    keywords: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    outputs: Sequence[str] = (),
) -> Captured:
    """Trace the module in eval mode on `inputs`.

    `keywords`, `settings` and `outputs` are as for `FlatCall`.
    """
    if (count := sum(each.numel() for each in module.parameters())) > MAX_PARAMETERS:
        raise EdgemeterError(
            f"The model has {count:,} parameters, and the limit is {MAX_PARAMETERS:,}: neither "
            "ONNX nor TFLite holds over 2 GB in one file. Export it in parts."
        )
    for name, each in module.named_modules():
        if re.match(
            r"torch\.(ao\.)?nn\.(intrinsic\.)?quantized", type(each).__module__
        ) and not isinstance(each, FloatFunctional):
            raise EdgemeterError(
                f"The model is quantized already (module {name}): pass it as it was before "
                "`convert` or `quantize_dynamic`, with --precision int8."
            )
    call = FlatCall(host_module(module), keywords, settings or {}, outputs)
    tensors = tuple(torch.tensor(array) for array in inputs)
    with _evaluating(call), torch.no_grad():
        try:
            returned = call.named_outputs(*(tensor.clone() for tensor in tensors))
        except Exception as error:
            raise does_not_run(inputs, error) from error
        modules = [name for name, _ in module.named_modules()]
        for name in outputs:
            if not any(re.fullmatch(rf"{re.escape(name)}(_.+)?", key) for key, _ in returned):
                raise no_such_output(name, call.returned or [], "module that runs", modules)
        if not returned:
            raise EdgemeterError(
                "The model returns no tensor. Make it return one, or a tuple, list, dict or "
                "dataclass of them."
            )
        # Copied now: tracing runs the model again, which may write to the same memory.
        sample = Sample(list(inputs), [host_tensor(x).numpy().copy() for _, x in returned])
        is_script = any(isinstance(each, torch.jit.ScriptModule) for each in module.modules())
        traced = (_trace_script if is_script else _trace)(call, tensors)
    graph = read_graph(traced, [array.shape for array in inputs])
    names = [*_positional_names(module, len(inputs) - len(keywords)), *keywords]
    for value, name in zip(graph.inputs, names, strict=True):
        value.name = name
    results = list(graph.outputs)
    graph.outputs.clear()
    set_outputs(graph, results, [name for name, _ in returned])
    return Captured(graph, sample, partial(_run, call))


def named_outputs(call: FlatCall, inputs: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """What the model returns for these inputs, without tracing it."""
    with _evaluating(call), torch.no_grad():
        try:
            returned = call.named_outputs(*map(torch.tensor, inputs))
        except Exception as error:
            raise does_not_run(inputs, error) from error
    return {name: host_tensor(x).numpy().copy() for name, x in returned}


def _run(call: FlatCall, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    with _evaluating(call), torch.no_grad():
        return [host_tensor(x).numpy().copy() for x in call(*map(torch.tensor, inputs))]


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
        raise _untraceable(error.__cause__ or error) from error
    assert program is not None
    # Module paths start at the user's module, not at our wrapper.
    for node in program.model.graph.all_nodes():
        if scopes := node.metadata_props.get(_SCOPES):
            paths = [path.removeprefix(INNER).lstrip(".") for path in ast.literal_eval(scopes)]
            node.metadata_props[_SCOPES] = repr(paths)
    return program.model.graph


def _trace_script(call: FlatCall, tensors: tuple[torch.Tensor, ...]) -> ir.Graph:
    """Trace a model with TorchScript in it, which only PyTorch's older exporter takes."""
    file: Any = io.BytesIO()
    try:
        with quietly():
            whole = torch.jit.trace(call, tensors, strict=False, check_trace=False)
            torch.onnx.export(whole, tensors, file, dynamo=False, opset_version=OPSET)
    except Exception as error:  # its exceptions share no other base
        raise _untraceable(error) from error
    model = onnx.load_from_string(file.getvalue())
    if is_quantized(model):
        raise EdgemeterError(
            "The model is quantized already: pass the float model that it came from."
        )
    for node in model.graph.node:
        node.name = node.name.removeprefix(f"/{INNER}")
    return ir.from_proto(model).graph


def _untraceable(error: BaseException) -> EdgemeterError:
    frames = traceback.extract_tb(error.__traceback__)
    ours = (*torch.__path__, str(Path(__file__).parents[2]), "<", contextlib.__file__)
    places = [
        f" at {x.filename}, line {x.lineno}" for x in frames if not x.filename.startswith(ours)
    ]
    on_data = "data-dependent" in str(error).lower()
    found = "a branch or a shape there depends on the data." if on_data else first_line(error)
    return EdgemeterError(
        f"PyTorch cannot trace the model{''.join(places[-1:])}: {found} Change that part, or end "
        "the model before it with --outputs MODULE. --verbose shows PyTorch's own text."
    )


def _positional_names(module: nn.Module, count: int) -> list[str]:
    if schema := getattr(module.forward, "schema", None):  # TorchScript's
        names = [each.name for each in schema.arguments[1:]]
    else:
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
