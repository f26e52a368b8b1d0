"""Tracing a PyTorch module into our graph, once for all targets and blocks."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
import torch
from torch import nn
from torch.utils import _pytree as pytree

from edgemeter.errors import EdgemeterError
from edgemeter.export.bundle import Sample
from edgemeter.export.graph.access import OPSET
from edgemeter.export.graph.reading import read_graph


@dataclass(frozen=True)
class Captured:
    graph: ir.Graph
    sample: Sample  # the example inputs, and what the original computes from them


def capture_module(module: nn.Module, inputs: Sequence[np.ndarray]) -> Captured:
    tensors = tuple(torch.tensor(array) for array in inputs)
    shapes = " and ".join("x".join(map(str, array.shape)) for array in inputs)
    with _evaluating(module), torch.no_grad():
        try:
            returned = module(*(tensor.clone() for tensor in tensors))
        except Exception as error:
            raise EdgemeterError(
                f"The model does not run on an input of {shapes}: {_first_line(error)} "
                "Give the shapes that it takes with --input-shape."
            ) from error
        try:
            with _quietly():
                program = torch.onnx.export(
                    module, tensors, dynamo=True, opset_version=OPSET, optimize=False, verbose=False
                )
        except torch.onnx.OnnxExporterError as error:
            raise EdgemeterError(
                f"PyTorch cannot trace the model: {_first_line(error.__cause__ or error)} "
                "Change that part of the model so that torch.export.export accepts it."
            ) from error
    assert program is not None
    outputs = [x.numpy() for x in pytree.tree_leaves(returned) if isinstance(x, torch.Tensor)]
    graph = read_graph(program.model.graph, [array.shape for array in inputs])
    return Captured(graph, Sample(list(inputs), outputs))


@contextlib.contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    modes = {each: each.training for each in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for each, training in modes.items():
            each.training = training


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns about its own internals, and prints whole graphs when it fails."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def _first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".") + "."
