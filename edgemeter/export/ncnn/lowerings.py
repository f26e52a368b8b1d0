"""Lowerings: functions that write each node of a channels-first graph as ncnn layers.

A layer's settings go by number; ncnn's docs/developer-guide/operators.md names them. ncnn has only
floats, so a whole number is a float, and a truth value is 0 or 1.
"""

import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from edgemeter.export.graph.layers import Weights, is_layer, is_pointwise
from edgemeter.export.graph.nodes import (
    attribute,
    only_consumer,
    operand,
    operands,
    optional_operand,
    result,
    unsupported,
)
from edgemeter.export.graph.values import (
    Shape,
    array_of,
    dtype_of,
    ints_of,
    rank_of,
    scalar_of,
    shape_of,
    size_of,
)
from edgemeter.export.ncnn.emitter import FLOAT32_TAG, Blob, Emitter, usual_shape
from edgemeter.export.ncnn.param_file import Setting
from edgemeter.export.rewrites.arithmetic import clip_bounds
from edgemeter.export.rewrites.movement import slice_of
from edgemeter.export.rewrites.products import factors_of, is_adjoint

Lowering = Callable[[ir.Node, Emitter], Blob | None]  # None: its reader does the work
LOWERINGS: dict[str, Lowering] = {}


def lowers(*op_types: str) -> Callable[[Lowering], Lowering]:
    """A decorator that registers a function in LOWERINGS for these types of operator."""

    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(op_types, lowering))
        return lowering

    return register


def _axis(value: ir.Value, axis: int) -> int:
    """An axis of the value, as an axis of its usual shape."""
    return axis % rank_of(value) - rank_of(value) + len(usual_shape(value))


def _unpacked(shape: Shape) -> Shape:
    """Three axes as four, of which the first has length 1.

    Between layers ncnn interleaves the first axis in fours if it can. MatMul and Permute would only
    undo that.
    """
    return (1, *shape) if len(shape) == 3 else shape


def _whole(value: ir.Value, out: Emitter) -> Blob:
    return out.blob(value, usual_shape(value))


# Layers


def _fused_activation(node: ir.Node, out: Emitter) -> dict[int, Setting]:
    """The settings by which a layer also does the activation that follows it, if one does."""
    reader = only_consumer(result(node))
    if reader is None:
        return {}
    if reader.op_type == "Relu":
        settings: dict[int, Setting] = {9: 1}
    elif reader.op_type == "LeakyRelu":
        settings = {9: 2, 10: [attribute(reader, "alpha", 0.01)]}
    elif bounds := clip_bounds(reader):
        settings = {9: 3, 10: list(map(float, bounds))}
    else:
        return {}
    out.fused.add(reader)
    return settings


def feature_map(node: ir.Node, out: Emitter) -> Blob:
    """The node's input, as (channels, height, width)."""
    if rank_of(operand(node)) != 4 or len(node.outputs) > 1:
        raise unsupported(node, "it has three sides and computed weights, or returns positions")
    return _whole(operand(node), out)


@lowers("Conv", "ConvTranspose")
def _convolution(node: ir.Node, out: Emitter) -> Blob:
    if not is_layer(node):
        raise unsupported(node, "its weights are computed from the input")
    weights = Weights.of(node)
    is_dense = is_pointwise(node) and weights.groups == 1 and node not in out.tied
    if is_dense and size_of(result(node)) == len(weights.bias):
        return _inner_product(node, out)
    top, left, bottom, right = attribute(node, "pads")
    kind = "Convolution"
    settings = {0: len(weights.bias), 4: left, 14: top, 15: right, 16: bottom}
    for key, name in enumerate(("kernel_shape", "dilations", "strides"), start=1):
        settings[key + 10], settings[key] = attribute(node, name)
    if node.op_type == "ConvTranspose":
        kind = "Deconvolution"
        settings[19], settings[18] = attribute(node, "output_padding")
    if weights.groups > 1:
        kind += "DepthWise"
        settings[7] = weights.groups
    settings |= {5: 1, 6: weights.kernel.size, **_fused_activation(node, out)}
    inputs = [feature_map(node, out)]
    # Winograd's transform of a 3x3 kernel would cost too much at each call.
    if node in out.tied and kind == "Convolution" and weights.kernel.shape[2:] != (3, 3):
        inputs += [out.constant(weights.kernel), out.constant(weights.bias)]
        return out.layer(kind, inputs, usual_shape(result(node)), settings | {19: 1})
    stored = [FLOAT32_TAG, weights.kernel, weights.bias]
    return out.layer(kind, inputs, usual_shape(result(node)), settings, stored)


def _inner_product(node: ir.Node, out: Emitter) -> Blob:
    """A layer on a single row or pixel. In float16 it takes half of what a convolution does."""
    weights = Weights.of(node)
    outputs, width = weights.kernel.shape[:2]
    settings = {0: outputs, 1: 1, 2: weights.kernel.size, **_fused_activation(node, out)}
    stored = [FLOAT32_TAG, weights.kernel, weights.bias]
    x = out.blob(operand(node), (width,))
    return out.layer("InnerProduct", [x], (outputs,), settings, stored)


@lowers("Linear")
def _linear(node: ir.Node, out: Emitter) -> Blob:
    """Write a Linear as a Gemm, which reads and writes rows, or maps of (channels, 1, rows)."""
    weights = Weights.of(node)
    outputs, width = weights.kernel.shape[:2]
    if size_of(operand(node)) == width and node not in out.tied:
        return _inner_product(node, out)
    from_map, to_map = (rank_of(x) == 4 for x in (operand(node), result(node)))
    x, shape = _whole(operand(node), out), usual_shape(result(node))
    kernel = [out.constant(weights.kernel[:, :, 0, 0])] if node in out.tied else []
    stored = [*([] if kernel else [FLOAT32_TAG, weights.kernel]), FLOAT32_TAG, weights.bias]
    if to_map:  # the kernel times x, plus a constant column
        settings = {3: not from_map, 4: not kernel, 6: 1, 7: outputs, 9: width, 10: 1, 11: 1}
        return out.layer("Gemm", [*kernel, x], shape, settings, stored)
    # x times the transposed kernel, plus a constant row.
    settings = {2: from_map, 3: 1, 5: not kernel, 6: 1, 8: outputs, 9: width, 10: 4}
    return out.layer("Gemm", [x, *kernel], shape, settings, stored)


@lowers("MatMul")
def _matmul(node: ir.Node, out: Emitter) -> Blob:
    factors, adjoint = factors_of(node)
    inputs = [out.blob(x, _unpacked(shape_of(x))) for x in factors]
    return out.layer("MatMul", inputs, _unpacked(shape_of(result(node))), {0: adjoint})


@lowers("MaxPool", "AveragePool")
def _pool(node: ir.Node, out: Emitter) -> Blob:
    x = feature_map(node, out)
    settings = {0: node.op_type == "AveragePool", 5: 1, 6: attribute(node, "count_include_pad", 0)}
    settings[11], settings[1] = attribute(node, "kernel_shape")
    settings[12], settings[2] = attribute(node, "strides")
    settings[13], settings[3], settings[15], settings[14] = attribute(node, "pads")
    return out.layer("Pooling", [x], usual_shape(result(node)), settings)


@lowers("Resize")
def _resize(node: ir.Node, out: Emitter) -> Blob:
    crops_or_scales = optional_operand(node, 1) or optional_operand(node, 2)
    if dtype_of(operand(node)) != np.float32 or crops_or_scales:
        raise unsupported(node, "it crops, resizes integers, or has computed scales")
    shape = usual_shape(result(node))
    corners = attribute(node, "coordinate_transformation_mode") == "align_corners"
    settings = {0: 1 + (attribute(node, "mode") != "nearest"), 3: shape[1], 4: shape[2], 6: corners}
    return out.layer("Interp", [feature_map(node, out)], shape, settings)


@lowers("GridSample")
def _grid_sample(node: ir.Node, out: Emitter) -> Blob:
    settings = {
        0: 1 + ("linear", "nearest", "cubic").index(attribute(node, "mode", "linear")),
        1: 1 + ("zeros", "border", "reflection").index(attribute(node, "padding_mode", "zeros")),
        2: attribute(node, "align_corners", 0),
    }
    inputs = [feature_map(node, out), _whole(operand(node, 1), out)]
    return out.layer("GridSample", inputs, usual_shape(result(node)), settings)


# Reductions


_REDUCERS = {"ReduceSum": 0, "ReduceMean": 3, "ReduceMax": 4, "ReduceMin": 5, "ReduceProd": 6}


@lowers(*_REDUCERS)
def _reduce(node: ir.Node, out: Emitter) -> Blob:
    x = _whole(operand(node), out)
    axes = [_axis(operand(node), axis) for axis in ints_of(operand(node, 1))]
    if node.op_type in ("ReduceMean", "ReduceMax") and len(x.shape) == 3 and axes == [1, 2]:
        return out.layer("Pooling", [x], x.shape[:1], {0: node.op_type == "ReduceMean", 4: 1})
    shape = [1 if axis in axes else length for axis, length in enumerate(x.shape)]
    settings: dict[int, Setting] = {0: _REDUCERS[node.op_type], 1: 0, 3: axes, 4: 1, 5: 1}
    return out.layer("Reduction", [x], shape, settings)


# Moving data

# Each of Permute's orders, by its number: the old axes that become the new w, h, d and c.
_ORDERS = {
    2: "WH HW",
    3: "WHC HWC WCH CWH HCW CHW",
    4: """WHDC HWDC WDHC DWHC HDWC DHWC WHCD HWCD WCHD CWHD HCWD CHWD WDCH DWCH WCDH CWDH DCWH CDWH
        HDCW DHCW HCDW CHDW DCHW CDHW""",
}


@lowers("Transpose")
def _transpose(node: ir.Node, out: Emitter) -> Blob | None:
    if is_adjoint(node):
        return None
    order, shape = attribute(node, "perm"), shape_of(operand(node))
    while len(order) > 3 and order[0] == 0 and shape[0] == 1:
        order, shape = [axis - 1 for axis in order[1:]], shape[1:]
    if len(shape) == 3 and operand(node).producer() and len(out.blob(operand(node)).shape) != 3:
        order, shape = [0, *(axis + 1 for axis in order)], _unpacked(shape)
    x = out.blob(operand(node), shape)
    orders = _ORDERS[len(order)].split()
    number = orders.index("".join(orders[0][::-1][axis] for axis in reversed(order)))
    return out.layer("Permute", [x], [shape[axis] for axis in order], {0: number})


@lowers("SpaceToDepth")
def _space_to_depth(node: ir.Node, out: Emitter) -> Blob:
    settings = {0: attribute(node, "blocksize"), 1: 1}  # in ONNX's order of channels
    return out.layer("Reorg", [feature_map(node, out)], usual_shape(result(node)), settings)


@lowers("Reshape")
def _reshape(node: ir.Node, out: Emitter) -> Blob:
    return out.blob(operand(node))


@lowers("Concat")
def _concat(node: ir.Node, out: Emitter) -> Blob:
    shape = usual_shape(result(node))
    parts = [out.blob(x, shape_of(x)[-len(shape) :]) for x in operands(node)]
    return out.joined(parts, _axis(result(node), attribute(node, "axis")))


@lowers("Slice")
def _slice(node: ir.Node, out: Emitter) -> Blob:
    if (cut := slice_of(node)) is None:
        raise unsupported(node, "its bounds are computed from the input")
    x = _whole(operand(node), out)
    axis, start = _axis(operand(node), cut[0]), cut[1]
    shape = shape_of(result(node))[-len(x.shape) :]
    return out.layer("Crop", [x], shape, {9: [start], 10: [start + shape[axis]], 11: [axis]})


@lowers("Pad")
def _pad(node: ir.Node, out: Emitter) -> Blob:
    """Write a Pad of the last two axes as one layer, and each other axis as the rows of a view."""
    fill = optional_operand(node, 2)
    if (value := 0.0 if fill is None else scalar_of(fill)) is None:
        raise unsupported(node, "it pads with a value that is computed from the input")
    x = out.blob(operand(node))
    shape = list(shape_of(operand(node)))
    pads = array_of(operand(node, 1)).reshape(2, -1).T.tolist()
    if len(shape) > 2 and not np.any(pads[:-2]):
        x = out.reshaped(x, (math.prod(shape[:-2]), *shape[-2:]))
        settings = dict(enumerate([*pads[-2], *pads[-1]])) | {5: float(value)}
        return out.layer("Padding", [x], (x.shape[0], *shape_of(result(node))[-2:]), settings)
    for axis, (start, end) in enumerate(pads):
        if start or end:
            before, after = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
            x = out.reshaped(x, (before, shape[axis], after))
            shape[axis] += start + end
            settings = {0: start, 1: end, 5: float(value)}
            x = out.layer("Padding", [x], (before, shape[axis], after), settings)
    return x
