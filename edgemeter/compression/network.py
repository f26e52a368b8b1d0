"""A graph as a network that PyTorch runs on batches of frames, and can train."""

from collections.abc import Callable
from typing import Any

import onnx_ir as ir
import torch
from torch import Tensor

from edgemeter.compression.batches import Batch, tensors_of
from edgemeter.compression.operators import ELEMENTWISE, WINDOWED, axes_of
from edgemeter.export.graph.builder import constant
from edgemeter.export.graph.editing import clone
from edgemeter.export.graph.in_torch import compute, in_torch
from edgemeter.export.graph.layers import is_layer
from edgemeter.export.graph.nodes import (
    attribute,
    descendants,
    operand,
    operands,
    reachable,
    result,
)
from edgemeter.export.graph.values import array_of, is_constant, rank_of, shape_of

# Sees a node's first result, and may return another to go on with.
Visit = Callable[[ir.Node, Tensor], Tensor | None]
_SELECTING = ("NonMaxSuppression", "TopK")


class Network:
    """Runs a simplified graph, which was made for one frame, on many.

    The frames of a batch lie one after another along each tensor's first axis.
    """

    def __init__(self, graph: ir.Graph, device: torch.device | None = None) -> None:
        self.graph = graph
        self._nodes = list(graph)
        self._takes_batches = set(filter(_takes_batches, graph))
        read = [*(value for node in graph for value in operands(node)), *graph.outputs]
        self._constants = {
            value: torch.tensor(array_of(value), device=device)
            for value in read
            if is_constant(value)
        }
        # After a TopK, a row no longer stands for the same place in two networks.
        late = set(descendants(node for node in graph if node.op_type in _SELECTING))
        self.ends_early = bool(late)
        self._ends = _last_layers_before(late, graph) if late else list(graph.outputs)
        last_reader = {value: node for node in graph for value in operands(node)}
        self._finished_after: dict[ir.Node, list[ir.Value]] = {node: [] for node in graph}
        for value, node in last_reader.items():
            if value not in self._ends:
                self._finished_after[node].append(value)

    @property
    def layers(self) -> list[ir.Node]:
        return list(filter(is_layer, self._nodes))

    def weights_of(self, layer: ir.Node) -> tuple[Tensor, Tensor]:
        """A layer's kernel and bias, which may be changed in place."""
        return self._constants[operand(layer, 1)], self._constants[operand(layer, 2)]

    def trained(self) -> ir.Graph:
        """A copy of the graph, with the layers' weights as they now are."""
        graph = clone(self.graph)
        for layer, copy in zip(self.layers, filter(is_layer, graph), strict=True):
            for index, tensor in enumerate(self.weights_of(layer), start=1):
                array = tensor.detach().cpu().contiguous().numpy().copy()
                copy.replace_input_with(index, constant(array))
        return graph

    def __call__(self, inputs: Batch, visit: Visit | None = None) -> list[Tensor]:
        """The outputs for a batch or, if it `ends_early`, its last layers'."""
        frames = len(inputs) // shape_of(self.graph.inputs[0])[0]
        known: dict[Any, Any] = {None: None, **self._constants}
        known.update(zip(self.graph.inputs, tensors_of(inputs), strict=True))
        for node in self._nodes:
            given = [known[value] for value in node.inputs]
            output = in_torch(node, *given) if node in self._takes_batches else None
            outputs = _frame_by_frame(node, given, frames) if output is None else [output]
            if visit and (replacement := visit(node, outputs[0])) is not None:
                outputs[0] = replacement
            known.update(zip(node.outputs, outputs, strict=True))
            for value in self._finished_after[node]:
                del known[value]
        return [known[value] for value in self._ends]


def _last_layers_before(late: set[ir.Node], graph: ir.Graph) -> list[ir.Value]:
    layers = [node for node in graph if is_layer(node) and node not in late]
    inner = set(
        reachable((x for layer in layers for x in layer.predecessors()), ir.Node.predecessors)
    )
    return [result(layer) for layer in layers if layer not in inner]


def _frame_by_frame(node: ir.Node, given: list[Any], frames: int) -> list[Tensor]:
    by_input = [
        [tensor] * frames
        if value is None or is_constant(value)
        else tensor.reshape(frames, *shape_of(value)).unbind()
        for value, tensor in zip(node.inputs, given, strict=True)
    ]
    by_frame = [compute(node, list(inputs)) for inputs in zip(*by_input, strict=True)]
    return [torch.cat(torch.atleast_1d(parts)) for parts in zip(*by_frame, strict=True)]


def _takes_batches(node: ir.Node) -> bool:
    """Whether the node gives the same for frames that are joined along the first axis."""
    shape = shape_of(result(node))
    computed = [value for value in operands(node) if not is_constant(value)]
    if not (shape and all(map(rank_of, computed))):
        return False
    if node.op_type in ELEMENTWISE or (node.op_type == "MatMul" and len(shape) > 2):
        return all(
            rank_of(value) == len(shape) and shape_of(value)[0] == shape[0]
            if value in computed
            else rank_of(value) < len(shape) or shape_of(value)[0] == 1
            for value in operands(node)
        )
    if node.op_type == "Concat":
        return attribute(node, "axis") > 0 and computed == operands(node)
    if computed != [operand(node)]:
        return False
    if node.op_type == "Transpose":
        return attribute(node, "perm")[0] == 0
    if node.op_type in (*WINDOWED, "Conv", "ConvTranspose", "DepthToSpace", "Linear", "Reshape"):
        return len(shape) > 1
    return 0 not in (axes_of(node) or [0])
