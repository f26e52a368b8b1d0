"""Exact restatements that take fewer instructions in ncnn's kernels for Arm."""

import itertools
import math
from functools import reduce

import numpy as np
import onnx_ir as ir

from edgemeter.export.graph.builder import Builder, constant
from edgemeter.export.graph.layers import Weights, is_layer, is_pointwise, macs_of, merging_pays
from edgemeter.export.graph.nodes import (
    attribute,
    operand,
    private_producer,
    result,
)
from edgemeter.export.graph.values import array_of, rank_of, shape_of, size_of
from edgemeter.export.ncnn.attention import attention_from_its_formula
from edgemeter.export.rewrites import centring, stems, unread_rows
from edgemeter.export.rewrites.engine import Replacement, rule

_MAX_GROWTH = 1.35  # of a stem's products, which quicker gathering makes up for


def _reach(pool: ir.Node) -> int:
    """How far a square, centred MaxPool with stride 1 looks to each side; 0 for any other node."""
    if pool.op_type != "MaxPool" or len(pool.outputs) > 1 or rank_of(operand(pool)) != 4:
        return 0
    reach = attribute(pool, "pads")[0]
    expected = {"kernel_shape": [2 * reach + 1] * 2, "pads": [reach] * 4}
    expected |= {"strides": [1, 1], "dilations": [1, 1]}
    return reach if all(attribute(pool, name) == x for name, x in expected.items()) else 0


@rule("MaxPool")
def max_pool_from_a_smaller_one(node: ir.Node, build: Builder) -> Replacement:
    """Start from an earlier pool of the same map, as in a pyramid of 5, 9 and 13."""
    if not (reach := _reach(node)):
        return None
    reaches = {operand(node): 0}  # of the earlier pools of this map, and of pools of those
    for pool in itertools.takewhile(lambda other: other is not node, build.graph):
        if _reach(pool) and operand(pool) in reaches:
            reaches[result(pool)] = reaches[operand(pool)] + _reach(pool)
    start = max((x for x in reaches if reaches[x] < reach), key=reaches.__getitem__)
    if (rest := reach - reaches[start]) == reach:
        return None
    return build.again(node, start, kernel_shape=[2 * rest + 1] * 2, pads=[rest] * 4)


@rule("MaxPool")
def max_pool_side_by_side(node: ir.Node, build: Builder) -> Replacement:
    """Pool the rows, and then the columns."""
    if not (reach := _reach(node)):
        return None
    side = 2 * reach + 1
    rows = build.again(node, kernel_shape=[1, side], pads=[0, reach] * 2)
    return build.again(node, rows, kernel_shape=[side, 1], pads=[reach, 0] * 2)


@rule("MaxPool")
def relu_after_max_pool(node: ir.Node, build: Builder) -> Replacement:
    """Apply a Relu to the fewer values. Even a fused one takes a pass of its own in ncnn."""
    relu = private_producer(operand(node), "Relu")
    if relu is None or len(node.outputs) > 1 or size_of(result(node)) >= size_of(operand(node)):
        return None
    return build.op("Relu", build.again(node, operand(relu)))


@rule("AveragePool")
def average_pool_as_depthwise(node: ir.Node, build: Builder) -> Replacement:
    """Write a 3x3 or 5x5 average with stride 1 as a convolution, which has a kernel of its own."""
    x, window = operand(node), attribute(node, "kernel_shape")
    is_plain = attribute(node, "strides") == attribute(node, "dilations") == [1, 1]
    if window not in ([3, 3], [5, 5]) or not is_plain:
        return None
    kernel = np.full((shape_of(x)[1], 1, *window), 1 / math.prod(window), np.float32)
    pads = attribute(node, "pads")
    y = build.conv(x, kernel, group=len(kernel), pads=pads)
    if attribute(node, "count_include_pad") or not any(pads):
        return y
    ones = constant(np.ones((1, 1, *shape_of(x)[2:]), np.float32))
    return build.mul(y, 1 / array_of(build.conv(ones, kernel[:1], pads=pads)))


@rule("Conv")
def wide_depthwise_in_corners(node: ir.Node, build: Builder) -> Replacement:
    """Write a 7x7 depthwise convolution as the sum of four 5x5 ones, the widest with a kernel."""
    if not is_layer(node) or (weights := Weights.of(node)).kernel.shape[1:] != (1, 7, 7):
        return None
    top, left, bottom, right = pads = attribute(node, "pads")
    is_plain = attribute(node, "strides") == attribute(node, "dilations") == [1, 1]
    if not is_plain or min(pads) < 2 or weights.groups != len(weights.bias) or weights.groups % 4:
        return None
    rest = weights.kernel.copy()
    terms: list[ir.Value] = []
    for down, across in itertools.product((0, 2), repeat=2):
        corner = rest[..., down : down + 5, across : across + 5]
        own = [top - down, left - across, bottom + down - 2, right + across - 2]
        bias = None if terms else weights.bias
        terms.append(build.conv(operand(node), corner.copy(), bias, group=len(rest), pads=own))
        corner[:] = 0
    return reduce(build.add, terms)


@rule("Conv")
def merge_linear_into_conv(node: ir.Node, build: Builder) -> Replacement:
    """Merge a linear layer on tokens with the 1x1 convolution that reads them as a map."""
    if not is_layer(node) or not is_pointwise(node) or attribute(node, "group") > 1:
        return None
    reshape = private_producer(operand(node), "Reshape")
    moved = operand(reshape or node)
    swap = private_producer(moved, "Transpose")
    linear = swap and private_producer(operand(swap), "Linear")
    if swap is None or linear is None or not is_layer(linear):
        return None
    batch, channels, *sides = shape_of(operand(node))
    place = attribute(swap, "perm").index(rank_of(moved) - 1)
    if (math.prod(shape_of(moved)[:place]), shape_of(moved)[place]) != (batch, channels):
        return None
    first, second = Weights.of(linear), Weights.of(node)
    width = first.kernel.shape[1]
    if not merging_pays(macs_of(linear), macs_of(node), size_of(result(node)) * width):
        return None
    kernel = second.kernel[:, :, 0, 0].astype(np.float64) @ first.kernel[:, :, 0, 0]
    x = build.reshape(build.again(swap, operand(linear)), (batch, width, *sides))
    return build.conv(x, kernel[:, :, None, None], second.shift_inputs(first.bias).bias)


@rule("Conv")
def patches_as_channels(node: ir.Node, build: Builder) -> Replacement:
    """Write a strided convolution of few channels as a space-to-depth and a smaller convolution.

    ncnn gathers a photo's windows value by value, but for odd ones at a stride of 2.
    """
    if not is_layer(node) or attribute(node, "group") > 1 or attribute(node, "dilations") != [1, 1]:
        return None
    weights, (step, across) = Weights.of(node), attribute(node, "strides")
    outputs, inputs, *_ = weights.kernel.shape
    window, sides = np.array(weights.kernel.shape[2:]), np.array(shape_of(operand(node))[2:])
    has_quick_kernel = inputs % 4 == 0 or (step == 2 and all(window % 2))
    if shape_of(operand(node))[0] > 1 or step != across or step % 2 or has_quick_kernel:
        return None
    # Taps of zero fill the window out to whole patches.
    starts = np.array(attribute(node, "pads")[:2])
    before = -starts % step
    after = -(before + window) % step
    taps, starts = (before + window + after) // step, (before + starts) // step
    ends = shape_of(result(node))[2:] + taps - 1 - starts - sides // step
    if any(sides % step) or any(ends < 0) or np.prod(taps * step / window) > _MAX_GROWTH:
        return None
    kernel = np.pad(weights.kernel, [(0, 0), (0, 0), *zip(before, after, strict=True)])
    # (output, input, tap's row, row in a patch, tap's column, column in a patch) -> ONNX's order
    kernel = kernel.reshape(outputs, inputs, taps[0], step, taps[1], step)
    kernel = kernel.transpose(0, 3, 5, 1, 2, 4).reshape(outputs, -1, *taps)
    patches = build.op("SpaceToDepth", operand(node), blocksize=step)
    return build.conv(patches, kernel, weights.bias, pads=[*starts.tolist(), *ends.tolist()])


RULES = [
    stems.space_to_depth_into_conv,
    unread_rows.slice_before_computing,
    merge_linear_into_conv,
    relu_after_max_pool,
]
# Tidying would undo these.
LAST_RULES = [
    attention_from_its_formula,
    centring.centre_the_stream,
    patches_as_channels,
    max_pool_from_a_smaller_one,
    average_pool_as_depthwise,
    wide_depthwise_in_corners,
]
