"""Tracing a PyTorch module into our graph, once for all targets and blocks."""

import ast
import contextlib
import copy
import inspect
import io
import re
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import torch
from torch import nn
from torch.ao.nn.quantized import FloatFunctional

from edgemeter.errors import EdgemeterError, first_line
from edgemeter.export.capture.calling import INNER, FlatCall, host_module, host_tensor
from edgemeter.export.capture.onnx_cleaning import no_such_output
from edgemeter.export.capture.translations import TRANSLATIONS
from edgemeter.export.graph.editing import set_outputs
from edgemeter.export.graph.evaluation import Predict
from edgemeter.export.graph.nodes import OPSET
from edgemeter.export.graph.reading import SCOPES, read_graph
from edgemeter.export.onnx.check import is_quantized
from edgemeter.quiet import quietly
from edgemeter.schemas.bundle import Sample

MAX_PARAMETERS = 400_000_000
_QUANTIZED = re.compile(r"torch\.(ao\.)?nn\.(intrinsic\.)?quantized")
_REGISTRY = "torch.onnx._internal.exporter._registration:ONNXRegistry"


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
    if (count := sum(parameter.numel() for parameter in module.parameters())) > MAX_PARAMETERS:
        raise EdgemeterError(
            f"The model has {count:,} parameters, and the limit is {MAX_PARAMETERS:,}: neither "
            "ONNX nor TFLite holds over 2 GB in one file. Export it in parts."
        )
    for name, part in module.named_modules():
        if _QUANTIZED.match(type(part).__module__) and not isinstance(part, FloatFunctional):
            raise EdgemeterError(
                f"The model is quantized already (module {name}): pass it as it was before "
                "`convert` or `quantize_dynamic`, with --precision int8."
            )
    call = FlatCall(host_module(module), keywords, settings or {}, outputs)
    tensors = tuple(torch.tensor(array) for array in inputs)
    with _evaluating(call), torch.no_grad():
        with explaining_failure(inputs):
            returned = call.named_outputs(*(tensor.clone() for tensor in tensors))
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
        sample = Sample(
            list(inputs), [host_tensor(tensor).numpy().copy() for _, tensor in returned]
        )
        is_script = any(isinstance(part, torch.jit.ScriptModule) for part in module.modules())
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
    with _evaluating(call), torch.no_grad(), explaining_failure(inputs):
        returned = call.named_outputs(*map(torch.tensor, inputs))
    return {name: host_tensor(tensor).numpy().copy() for name, tensor in returned}


def _run(call: FlatCall, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    with _evaluating(call), torch.no_grad():
        return [host_tensor(tensor).numpy().copy() for tensor in call(*map(torch.tensor, inputs))]


@contextlib.contextmanager
def explaining_failure(inputs: Sequence[np.ndarray]) -> Iterator[None]:
    """Report any exception in the block as the model's failure to run on these inputs."""
    try:
        yield
    except Exception as error:
        shapes = " and ".join("x".join(map(str, array.shape)) for array in inputs)
        raise EdgemeterError(
            f"The model does not run on an input of {shapes}: {first_line(error)} "
            "Give the shapes that it takes with --input-shape."
        ) from error


def _trace(call: FlatCall, tensors: tuple[torch.Tensor, ...]) -> ir.Graph:
    try:
        with quietly(), _quick_exporter():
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
        if scopes := node.metadata_props.get(SCOPES):
            paths = [path.removeprefix(INNER).lstrip(".") for path in ast.literal_eval(scopes)]
            node.metadata_props[SCOPES] = repr(paths)
    return program.model.graph


@contextlib.contextmanager
def _quick_exporter() -> Iterator[None]:
    """Within the block, the exporter builds its table of operators once for the process."""
    with contextlib.ExitStack() as stack:
        # The table is private to PyTorch. Should it move, tracing is only slower.
        with contextlib.suppress(ImportError, AttributeError):
            registry = resolve_name(_REGISTRY)
            usual = inspect.getattr_static(registry, "from_torchlib")
            stack.callback(setattr, registry, "from_torchlib", usual)
            registry.from_torchlib = staticmethod(partial(_table, registry.from_torchlib))
        yield


def _table(build: Callable[..., Any], **options: Any) -> Any:
    """A copy of the cached operator table, since the exporter adds our translations to it."""
    table = copy.copy(_built(build, **options))
    table.functions = {name: list(overloads) for name, overloads in table.functions.items()}
    return table


@cache
def _built(build: Callable[..., Any], **options: Any) -> Any:
    return build(**options)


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
    theirs = [frame for frame in frames if not frame.filename.startswith(ours)]
    place = f" at {theirs[-1].filename}, line {theirs[-1].lineno}" if theirs else ""
    on_data = "data-dependent" in str(error).lower()
    reason = "a branch or a shape there depends on the data." if on_data else first_line(error)
    return EdgemeterError(
        f"PyTorch cannot trace the model{place}: {reason} Change that part, or end "
        "the model before it with --outputs MODULE. --verbose shows PyTorch's own text."
    )


def _positional_names(module: nn.Module, count: int) -> list[str]:
    if schema := getattr(module.forward, "schema", None):  # TorchScript's
        names = [argument.name for argument in schema.arguments[1:]]
    else:
        parameters = inspect.signature(module.forward).parameters.values()
        positional = inspect.Parameter.POSITIONAL_OR_KEYWORD
        names = [parameter.name for parameter in parameters if parameter.kind <= positional]
    return [*names, *(f"input_{index}" for index in range(len(names), count))][:count]


@contextlib.contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for part, training in modes.items():
            part.training = training
