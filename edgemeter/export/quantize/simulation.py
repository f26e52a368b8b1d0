"""Runs the graph in PyTorch, in float or as its int8 file will."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor

from edgemeter.export.graph.in_torch import compute
from edgemeter.export.graph.layers import Weights, is_layer
from edgemeter.export.graph.nodes import operand, operands
from edgemeter.export.graph.qparams import (
    INT8_MAX,
    INT8_MIN,
    QuantParams,
    is_integer,
    kernel_scales,
    qparams_for_constant,
    qparams_of,
)
from edgemeter.export.graph.values import array_of, is_constant, is_float

Inputs = Sequence[np.ndarray]  # one value for each input of the graph
Observer = Callable[[ir.Value, Tensor], None]

_ONLY_MOVE = ("Reshape", "Transpose", "Slice", "Pad", "Gather", "MaxPool")  # nothing to round


class _Rounding(torch.autograd.Function):
    """Rounding with the gradients of Esser et al., "Learned step size quantization" (2020)."""

    @staticmethod
    def forward(context: Any, x: Tensor, scale: Tensor, zero_point: int) -> Tensor:
        context.bounds = INT8_MIN - zero_point, INT8_MAX - zero_point
        exact = x * (1 / scale.item())
        levels = exact.clamp(*context.bounds).round_()
        context.save_for_backward(exact, levels)
        return levels * scale.item()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        exact, levels = context.saved_tensors
        low, high = context.bounds
        inside = torch.ops.aten.hardtanh_backward(gradient, exact, low - 0.5, high + 0.5)
        if not context.needs_input_grad[1]:
            return inside, None, None
        return inside, (gradient * levels).addcmul_(inside, exact, value=-1).sum(), None


class Simulation:
    """Runs a graph in PyTorch, rounding each value that has qparams (fake quantization).

    Without qparams in the graph this is the float model.
    """

    def __init__(self, graph: ir.Graph) -> None:
        self.graph = graph
        # Fine-tuning puts trainable tensors here, in place of the graph's own numbers.
        self.scales: dict[QuantParams, Tensor] = {}
        self.constants: dict[ir.Node, list[Tensor | None]] = {}
        last_reader = {value: node for node in graph for value in operands(node)}
        self._finished_after: dict[ir.Node, list[ir.Value]] = {node: [] for node in graph}
        for value, node in last_reader.items():
            if not value.is_graph_output():
                self._finished_after[node].append(value)

    def run(self, frame: Inputs, observe: Observer | None = None) -> list[Tensor]:
        """The outputs for one frame. `observe` sees every float tensor before it is rounded."""
        known = self.start(frame, observe)
        for node in self.graph:
            self.store(node, self.compute(node, known), known, observe)
        return [
            known[value] if value in known else torch.tensor(array_of(value))
            for value in self.graph.outputs
        ]

    @torch.no_grad()
    def observe(self, frames: Iterable[Inputs], observer: Observer) -> None:
        """Run each frame, only for `observer` to see its tensors."""
        for frame in frames:
            self.run(frame, observer)

    def start(self, frame: Inputs, observe: Observer | None = None) -> dict[ir.Value, Tensor]:
        """The tensors known before any node runs: the frame's inputs, rounded if quantized."""
        inputs = zip(self.graph.inputs, map(torch.tensor, frame), strict=True)
        return {value: self._settle(value, tensor, observe) for value, tensor in inputs}

    def compute(self, node: ir.Node, known: dict[ir.Value, Tensor]) -> list[Tensor]:
        """The node's results from the `known` tensors, not yet rounded."""
        if node not in self.constants:
            self.constants[node] = _constants_of(node)
        inputs = zip(node.inputs, self.constants[node], strict=True)
        return compute(
            node, [known.get(value, given) if value else None for value, given in inputs]
        )

    def store(
        self,
        node: ir.Node,
        tensors: list[Tensor],
        known: dict[ir.Value, Tensor],
        observe: Observer | None = None,
    ) -> None:
        """Round the node's results into `known`, and drop the tensors that nothing else reads."""
        for value in self._finished_after[node]:
            known.pop(value, None)
        for value, tensor in zip(node.outputs, tensors, strict=True):
            known[value] = self._settle(value, tensor, observe, node.op_type not in _ONLY_MOVE)

    def _settle(
        self, value: ir.Value, tensor: Tensor, observe: Observer | None, rounds: bool = True
    ) -> Tensor:
        if observe is not None and is_float(value):
            observe(value, tensor)
        qparams = qparams_of(value)
        if qparams is None or not rounds:
            return tensor
        scale = self.scales[qparams] if qparams in self.scales else torch.tensor(qparams.scale)
        return _Rounding.apply(tensor, scale, qparams.zero_point)


def _constants_of(node: ir.Node) -> list[Tensor | None]:
    arrays = [array_of(value) if value and is_constant(value) else None for value in node.inputs]
    if is_layer(node) and is_integer(node):
        weights, steps = Weights.of(node), kernel_steps(node)
        rounded = Weights(np.round(weights.kernel / steps) * steps, weights.bias, weights.groups)
        arrays[1] = rounded.kernel_for(node.op_type)
    elif is_integer(node) and node.op_type != "Clip":
        for index, (value, array) in enumerate(zip(node.inputs, arrays, strict=True)):
            if value is not None and array is not None and is_float(value):
                qparams = qparams_for_constant(node, value)
                arrays[index] = qparams.decode(qparams.encode(array))
    return [None if array is None else torch.tensor(array) for array in arrays]


def kernel_steps(layer: ir.Node) -> np.ndarray:
    """The scales of an integer layer's kernel, as (out, 1, 1, 1)."""
    weights, qparams = Weights.of(layer), qparams_of(operand(layer))
    assert qparams is not None
    return kernel_scales(weights.kernel, weights.bias, qparams)[:, None, None, None]
