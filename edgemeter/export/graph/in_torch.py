"""The graph's operators in PyTorch, so that gradients can flow through a graph."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor
from torch.nn import functional

from edgemeter.export.graph.evaluation import evaluate
from edgemeter.export.graph.nodes import attribute, attributes, operand, result
from edgemeter.export.graph.values import ints_of, is_constant, is_float, rank_of, shape_of
from edgemeter.export.rewrites.movement import slice_of

_SAME_NAME = "Abs Add Div Erf Exp Log MatMul Mul Pow Reciprocal Relu Sigmoid Sqrt Sub Tanh Where"
_PLAIN: dict[str, Callable[..., Tensor]] = {
    **{op_type: getattr(torch, op_type.lower()) for op_type in _SAME_NAME.split()},
    **dict.fromkeys(("Quantize", "Dequantize"), lambda x: x),
    "HardSwish": functional.hardswish,
    "Linear": functional.linear,
    "Max": lambda *tensors: reduce(torch.maximum, tensors),
    "Min": lambda *tensors: reduce(torch.minimum, tensors),
    "Mish": functional.mish,
    "PRelu": lambda x, slope: torch.where(x > 0, x, x * slope),
    "Rsqrt": lambda x: x.clamp(min=1e-20).rsqrt(),  # on a grid, a small variance can become 0
    "Softplus": functional.softplus,
}
_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "ReduceMax": torch.amax,
    "ReduceMean": torch.mean,
    "ReduceMin": torch.amin,
    "ReduceSum": torch.sum,
}
_PAD_MODES = {"edge": "replicate", "reflect": "reflect"}


def compute(node: ir.Node, inputs: list[Any]) -> list[Tensor]:
    """The node's results. Rare operators run in onnxruntime, and pass no gradient."""
    if (output := in_torch(node, *inputs)) is not None:
        return [output]
    arrays = [None if tensor is None else tensor.detach().cpu().numpy() for tensor in inputs]
    outputs = evaluate(node.op_type, arrays, len(node.outputs), **attributes(node))
    return [torch.tensor(array, device=inputs[0].device) for array in outputs]


def in_torch(node: ir.Node, x: Tensor, *rest: Any) -> Tensor | None:
    """The node's one float result, or None for a rare operator.

    If the node leaves the first axis alone, that may hold several frames.
    """
    if not is_float(result(node)) or len(node.outputs) > 1:
        return None
    shape = shape_of(result(node))
    match node.op_type:
        case op_type if op_type in _PLAIN:
            return _PLAIN[op_type](x, *rest)
        case op_type if op_type in _REDUCTIONS:
            return _REDUCTIONS[op_type](x, ints_of(operand(node, 1)), keepdim=True)
        case "Conv" | "ConvTranspose" | "MaxPool" | "AveragePool" if x.ndim == 4:
            return _window(node, x.contiguous(memory_format=torch.channels_last), *rest)
        case "Clip":
            return torch.clamp(x, *rest)
        case "Gelu":
            return functional.gelu(x, approximate=attribute(node, "approximate", "none"))
        case "HardSigmoid":
            return (x * attribute(node, "alpha", 0.2) + attribute(node, "beta", 0.5)).clamp(0, 1)
        case "LeakyRelu":
            return functional.leaky_relu(x, attribute(node, "alpha", 0.01))
        case "Elu":
            return functional.elu(x, attribute(node, "alpha", 1.0))
        case "Softmax":
            return x.softmax(attribute(node, "axis"))
        case "LogSoftmax":
            return x.log_softmax(attribute(node, "axis"))
        case "LpNormalization":
            return functional.normalize(x, attribute(node, "p", 2), attribute(node, "axis", -1))
        case "Normalize":
            return _normalized(x, attribute(node, "axes"), attribute(node, "epsilon"))
        case "Reshape":
            return x.reshape((-1, *shape[1:]) if shape and all(shape) else shape)
        case "Expand":
            return x.expand(shape)
        case "DepthToSpace" if attribute(node, "mode") == "CRD":
            return functional.pixel_shuffle(x, attribute(node, "blocksize"))
        case "Transpose":
            return x.permute(attribute(node, "perm"))
        case "Concat":
            return torch.cat([x, *rest], attribute(node, "axis"))
        case "Slice" if cut := slice_of(node):
            return x[(slice(None),) * cut[0] + (slice(*cut[1:]),)]
        case "Gather" if is_constant(operand(node, 1)) and rank_of(operand(node, 1)) == 1:
            return x.index_select(attribute(node, "axis"), rest[0])
        case "Pad" if attribute(node, "mode", "constant") == "constant":
            pads = np.reshape(ints_of(operand(node, 1)), (2, -1)).T[::-1].ravel().tolist()
            return functional.pad(x, pads, value=float(rest[1]) if rest[1:] and rest[1] else 0.0)
        case "Pad" if x.ndim == 4 and attribute(node, "mode") in _PAD_MODES:
            pads = np.reshape(ints_of(operand(node, 1)), (2, -1)).T[::-1].ravel().tolist()
            if not any(pads[4:]):
                return functional.pad(x, pads[:4], _PAD_MODES[attribute(node, "mode")])
        case "Resize" if attribute(node, "mode") == "nearest":
            return functional.interpolate(x, shape[2:])
        case "Resize":
            corners = attribute(node, "coordinate_transformation_mode") == "align_corners"
            return functional.interpolate(x, shape[2:], mode="bilinear", align_corners=corners)
    return None


def _normalized(x: Tensor, axes: list[int], epsilon: float) -> Tensor:
    if axes == [x.ndim - 1]:
        return functional.layer_norm(x, x.shape[-1:], eps=epsilon)
    centred = x - x.mean(axes, keepdim=True)
    return centred * (centred.square().mean(axes, keepdim=True) + epsilon).rsqrt()


def _window(node: ir.Node, x: Tensor, *weights: Tensor) -> Tensor | None:
    """Compute a convolution or pooling, whose attributes are spelled out."""
    strides, dilations = attribute(node, "strides"), attribute(node, "dilations")
    groups = attribute(node, "group")
    top, left, bottom, right = attribute(node, "pads")
    pads = [left, right, top, bottom]
    height, width = shape_of(result(node))[2:]
    if node.op_type == "ConvTranspose":
        whole = functional.conv_transpose2d(x, weights[0], None, strides, 0, 0, groups, dilations)
        margins = [-left, width + left - whole.shape[3], -top, height + top - whole.shape[2]]
        return functional.pad(whole, margins) + weights[1][:, None, None]
    if node.op_type == "Conv":
        if weights[0].shape[2:] == (1, 1) and strides != [1, 1]:
            # With a stride, the gradient of a 1x1 kernel can crash PyTorch on the CPU.
            x = functional.pad(x, pads)[:, :, :: strides[0], :: strides[1]]
            return functional.conv2d(x, weights[0], weights[1], groups=groups)
        if (top, left) != (bottom, right):
            x = functional.pad(x, pads)
            top = left = 0
        return functional.conv2d(x, weights[0], weights[1], strides, (top, left), dilations, groups)
    window, rounds_up = attribute(node, "kernel_shape"), bool(attribute(node, "ceil_mode"))
    if node.op_type == "MaxPool":
        x = functional.pad(x, pads, value=-torch.inf)
        pooled = functional.max_pool2d(x, window, strides, 0, dilations, rounds_up)
        return pooled[:, :, :height, :width]
    if dilations != [1, 1]:
        return None

    def means(planes: Tensor) -> Tensor:
        pooled = functional.avg_pool2d(functional.pad(planes, pads), window, strides, 0, rounds_up)
        return pooled[:, :, :height, :width]

    counts_padding = attribute(node, "count_include_pad")
    return means(x) if counts_padding else means(x) / means(torch.ones_like(x[:1, :1]))
