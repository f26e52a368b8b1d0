"""Lowerings of norms and softmax, along rows or across a map's channels."""

import math

import numpy as np
import onnx_ir as ir

from edgemeter.export.graph.nodes import attribute, operand, result
from edgemeter.export.graph.values import rank_of, shape_of, size_of
from edgemeter.export.ncnn.elementwise import BINARY
from edgemeter.export.ncnn.emitter import FLOAT32_TAG, Blob, Emitter
from edgemeter.export.ncnn.lowerings import feature_map, lowers
from edgemeter.export.ncnn.param_file import Setting
from edgemeter.export.rewrites.centring import CENTRED

_L2 = 8  # of Reduction


@lowers("Normalize")
def _layer_norm(node: ir.Node, out: Emitter) -> Blob:
    if attribute(node, "axes") != [rank_of(result(node)) - 1]:
        return _norm_across_channels(node, out)
    row = shape_of(result(node))[-1]
    # As one channel, so that rows are not interleaved: on x86 that kernel only estimates its root.
    x = out.blob(operand(node), (1, size_of(result(node)) // row, row))
    return out.layer("LayerNorm", [x], None, {0: row, 1: attribute(node, "epsilon"), 2: 0})


def _norm_across_channels(node: ir.Node, out: Emitter) -> Blob:
    """A norm of each pixel of a map with one row. ncnn has no layer for it."""
    x = feature_map(node, out)
    channels, _, pixels = x.shape
    if not attribute(node, CENTRED):
        averaging = [FLOAT32_TAG, np.full(channels, 1 / channels)]
        mean = out.layer("Convolution", [x], (1, 1, pixels), {0: 1, 1: 1, 6: channels}, averaging)
        x = out.layer("BinaryOp", [x, mean], None, {0: BINARY["Sub"]})

    def length(x: Blob, axis: int, factor: float) -> Blob:
        # Reduction computes in float32 and returns no square, which might overflow float16.
        settings: dict[int, Setting] = {0: _L2, 1: 0, 2: factor, 3: [axis], 4: 1, 5: 1}
        return out.layer("Reduction", [x], (1, 1, pixels), settings)

    deviation = length(x, 0, 1 / math.sqrt(channels))
    below = {1: 1, 5: math.sqrt(attribute(node, "epsilon"))}
    with_epsilon = length(out.layer("Padding", [deviation], (1, 2, pixels), below), 1, 1.0)
    return out.layer("BinaryOp", [x, with_epsilon], None, {0: BINARY["Div"]})


@lowers("GroupNormalization")
def _group_norm(node: ir.Node, out: Emitter) -> Blob:
    x = feature_map(node, out)
    epsilon = attribute(node, "epsilon")
    settings = {0: attribute(node, "num_groups"), 1: x.shape[0], 2: epsilon, 3: 0}
    return out.layer("GroupNorm", [x], None, settings)


@lowers("Softmax")
def _softmax(node: ir.Node, out: Emitter) -> Blob:
    if attribute(node, "axis") != rank_of(result(node)) - 1:
        return out.layer("Softmax", [feature_map(node, out)], None, {0: 0, 1: 1})
    x = out.blob(operand(node))
    if x.shape[-1] != (row := shape_of(result(node))[-1]):
        x = out.reshaped(x, (size_of(result(node)) // row, row))
    return out.layer("Softmax", [x], None, {0: len(x.shape) - 1, 1: 1})
