"""One interface to the weights and costs of convolutions, transposed ones and linear layers."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import onnx_ir as ir

from edgemeter.export.graph.builder import constant
from edgemeter.export.graph.nodes import attribute, operand, result
from edgemeter.export.graph.values import (
    array_of,
    is_constant,
    is_float,
    rank_of,
    shape_of,
    size_of,
)

LAYERS = ("Conv", "ConvTranspose", "Linear")


def is_layer(node: ir.Node | None) -> bool:
    """Whether the node is a 2-D or linear layer with constant weights and bias."""
    return (
        node is not None
        and node.op_type in LAYERS
        and len(node.inputs) == 3
        and all(map(is_constant, node.inputs[1:]))
        and is_float(operand(node))
        and (node.op_type == "Linear" or rank_of(operand(node)) == 4)
    )


def is_tied(layer: ir.Node) -> bool:
    """Whether another layer has the same kernel, as when a module is called twice."""
    kernel = array_of(operand(layer, 1))
    alike = (node for node in layer.graph or () if node.op_type == layer.op_type)
    others = (array_of(operand(node, 1)) for node in alike if node is not layer and is_layer(node))
    return any(twin.flat[0] == kernel.flat[0] and np.array_equal(twin, kernel) for twin in others)


def channel_axis(layer: ir.Node) -> int:
    return rank_of(operand(layer)) - 1 if layer.op_type == "Linear" else 1


def sees_padding(layer: ir.Node) -> bool:
    """Whether a constant input would give an output that varies from pixel to pixel."""
    return layer.op_type == "ConvTranspose" or any(attribute(layer, "pads", []))


def is_pointwise(layer: ir.Node) -> bool:
    """Whether the layer is linear or 1x1, with stride 1 and no padding."""
    plain = attribute(layer, "strides", [1, 1]) == [1, 1] and not sees_padding(layer)
    return plain and math.prod(shape_of(operand(layer, 1))[2:]) == 1


@dataclass(frozen=True)
class Weights:
    """A layer's kernel and bias, in one layout for every kind of layer."""

    kernel: np.ndarray  # (out, in / groups, height, width)
    bias: np.ndarray
    groups: int = 1

    @classmethod
    def of(cls, layer: ir.Node) -> Self:
        kernel = array_of(operand(layer, 1))
        groups = attribute(layer, "group", 1)
        if layer.op_type == "Linear":
            kernel = kernel[:, :, None, None]
        elif layer.op_type == "ConvTranspose":
            kernel = _swap_channels(kernel, groups)
        return cls(kernel, array_of(operand(layer, 2)), groups)

    def kernel_for(self, op_type: str) -> np.ndarray:
        """The kernel in float32, in the layout that this operator takes."""
        kernel = self.kernel.astype(np.float32, copy=False)
        if op_type == "Linear":
            return kernel[:, :, 0, 0]
        return _swap_channels(kernel, self.groups) if op_type == "ConvTranspose" else kernel

    def store_in(self, layer: ir.Node) -> None:
        """Make these the layer's weights."""
        layer.replace_input_with(1, constant(self.kernel_for(layer.op_type)))
        layer.replace_input_with(2, constant(self.bias, np.float32))

    def scale_outputs(self, factors: np.ndarray) -> Self:
        """The weights of `layer(x) * factors`, with a factor for each output channel."""
        kernel = self.kernel * factors[:, None, None, None]
        return replace(self, kernel=kernel, bias=self.bias * factors)

    def shift_outputs(self, offsets: np.ndarray) -> Self:
        """The weights of `layer(x) + offsets`, with an offset for each output channel."""
        return replace(self, bias=self.bias + offsets)

    def scale_inputs(self, factors: np.ndarray) -> Self:
        """The weights of `layer(x * factors)`, with a factor for each input channel."""
        return replace(self, kernel=self.kernel * self._per_weight(factors))

    def shift_inputs(self, offsets: np.ndarray) -> Self:
        """The weights of `layer(x + offsets)`. Right only for a layer that sees no padding."""
        response = (self.kernel * self._per_weight(offsets)).sum((1, 2, 3), dtype=np.float64)
        return self.shift_outputs(response)

    def _per_weight(self, per_input: np.ndarray) -> np.ndarray:
        by_group = per_input.reshape(self.groups, -1)
        return by_group.repeat(len(self.kernel) // self.groups, axis=0)[:, :, None, None]


def _swap_channels(kernel: np.ndarray, groups: int) -> np.ndarray:
    """Swap a kernel's channel axes: (a, b / groups, h, w) <-> (b, a / groups, h, w)."""
    swapped = kernel.reshape(groups, -1, *kernel.shape[1:]).swapaxes(1, 2)
    return swapped.reshape(-1, *swapped.shape[2:])


def macs_of(node: ir.Node) -> int:
    """Multiply-accumulates in a convolution or a matrix product; 0 for anything else."""
    if node.op_type in ("Conv", "Linear"):
        return size_of(result(node)) * math.prod(shape_of(operand(node, 1))[1:])
    if node.op_type == "ConvTranspose":
        return size_of(operand(node)) * math.prod(shape_of(operand(node, 1))[1:])
    if node.op_type == "MatMul":
        return size_of(result(node)) * shape_of(operand(node))[-1]
    return 0


def parameters_of(node: ir.Node) -> int:
    """The weights and biases of a layer; 0 for anything else."""
    return size_of(operand(node, 1)) + size_of(operand(node, 2)) if is_layer(node) else 0


def merging_pays(first_macs: int, second_macs: int, merged_macs: int) -> bool:
    """Whether two layers in a row are exported as one."""
    return merged_macs <= first_macs + second_macs
