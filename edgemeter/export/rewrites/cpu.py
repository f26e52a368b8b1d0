"""Float32 convolutions restated for CPU runtimes, whose kernels multiply out every tap.

GPU libraries make these choices themselves, and int8 has too few bits for them.
"""

import math
from typing import Any

import numpy as np
import onnx_ir as ir

from edgemeter.export.graph.builder import Builder
from edgemeter.export.graph.layers import Weights, is_layer, macs_of
from edgemeter.export.graph.nodes import (
    attribute,
    only_consumer,
    operand,
    origin_of,
    private_producer,
    result,
)
from edgemeter.export.graph.values import shape_of
from edgemeter.export.rewrites.engine import Replacement, rule

# Winograd's F(4, 3) (Lavin and Gray, 2016): four outputs of a 3-tap filter from six products.
TILE = 4
INPUT_TRANSFORM = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
    np.float32,
)
KERNEL_TRANSFORM = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
OUTPUT_TRANSFORM = np.array(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]], np.float32
)
CARRIES_BIAS = np.array([0, 1, 0, 0, 0, 0])  # the product that all four outputs take once

# Below these, the transforms and the extra calls cost what the products save.
_MIN_MACS = 6_000_000
_MIN_MACS_ON_X86 = 40_000_000  # where onnxruntime must also leave its blocked layout for them
_MIN_INPUTS = 32
_MIN_OUTPUTS = 8
_MIN_OUTPUTS_FOR_TILES = 80
_MIN_ROWS = 10
_MIN_MACS_IN_GROUPS = 2_000_000
_MIN_ROWS_IN_GROUPS = 8
_MIN_PIXELS = 700  # of a depthwise result; below it, the calls for each channel cost the most

_ROWS_AT_ONCE = 4


@rule("Conv")
def winograd_over_rows(node: ir.Node, build: Builder) -> Replacement:
    """A dense 3x3 convolution as six 1x3 ones on a quarter of the rows: half the products."""
    if not _suits_winograd(node, _MIN_MACS_ON_X86):
        return None
    return _rows_from_products(build, node, build.concat(_row_products(build, node), 1))


def _rows_from_products(build: Builder, conv: ir.Node, products: ir.Value) -> ir.Value:
    """Winograd's output transform, from the six products side by side in the channels."""
    _, outputs, rows, columns = shape_of(result(conv))
    stacked = build.reshape(products, (len(CARRIES_BIAS), -1))
    y = build.reshape(build.op("MatMul", OUTPUT_TRANSFORM, stacked), (TILE, -1, columns))
    y = build.reshape(build.transpose(y, (1, 0, 2)), (1, outputs, -1, columns))
    return build.slice(y, 2, 0, rows)


@rule("Conv")
def winograd_over_tiles(node: ir.Node, build: Builder) -> Replacement:
    """A dense 3x3 convolution by Winograd's method along both sides.

    It takes a quarter of the products, but dearer transforms than `winograd_over_rows`.
    """
    if not _suits_winograd(node, _MIN_MACS_ON_X86):
        return None
    weights = Weights.of(node)
    top, left, bottom, right = attribute(node, "pads")
    _, outputs, rows, columns = shape_of(result(node))
    if outputs < _MIN_OUTPUTS_FOR_TILES or outputs % 16 or weights.kernel.shape[1] % 16:
        return None  # onnxruntime's fast grouped kernels take whole blocks of channels
    kernels = np.einsum("qw,ph,oihw->qpoi", *[KERNEL_TRANSFORM] * 2, weights.kernel, optimize=True)
    biases = np.einsum("q,p,o->qpo", CARRIES_BIAS, CARRIES_BIAS, weights.bias)
    by_row = build.concat(_transform_input(build, operand(node), 2, top, bottom), 1)
    mixed = _transform_input(build, by_row, 3, left, right)
    products = [
        build.conv(x, kernel.reshape(bias.size, -1, 1, 1), bias.ravel(), group=len(bias))
        for x, kernel, bias in zip(mixed, kernels, biases, strict=True)
    ]
    both = np.einsum("rp,cq->rcqp", OUTPUT_TRANSFORM, OUTPUT_TRANSFORM).reshape(TILE**2, -1)
    y = build.op("MatMul", both, build.reshape(build.concat(products, 1), (both.shape[1], -1)))
    # (row in tile, column in tile, channel and tile row, tile column) -> the map
    tile_columns = math.ceil(columns / TILE)
    y = build.transpose(build.reshape(y, (TILE, TILE, -1, tile_columns)), (2, 0, 3, 1))
    y = build.reshape(y, (1, outputs, -1, tile_columns * TILE))
    return build.slice(build.slice(y, 2, 0, rows), 3, 0, columns)


@rule("Conv", "Relu")
def winograd_channels_last(node: ir.Node, build: Builder) -> Replacement:
    """A dense 3x3 convolution by Winograd's method over rows, for a channels-last layout.

    The output transform is sums, so nothing is transposed and a Relu after it fuses.
    """
    reader = only_consumer(result(node))
    if node.op_type == "Conv" and reader is not None and reader.op_type == "Relu":
        return None
    conv = node if node.op_type == "Conv" else private_producer(operand(node), "Conv")
    if conv is None or not _suits_winograd(conv):
        return None
    build.origin = origin_of(conv)
    first, a, b, c, d, last = _row_products(build, conv)
    even, odd = build.add(a, b), build.op("Sub", a, b)
    far_even, far_odd = build.add(c, d), build.op("Sub", c, d)
    lines = [
        build.add(build.add(first, even), far_even),
        build.add(odd, build.mul(far_odd, 2.0)),
        build.add(even, build.mul(far_even, 4.0)),
        build.add(build.add(odd, last), build.mul(far_odd, 8.0)),
    ]
    if node is not conv:
        lines = [build.op("Relu", line) for line in lines]
    # Side by side in each row is, in memory, the same as one below the other.
    _, outputs, rows, columns = shape_of(result(node))
    return build.slice(build.reshape(build.concat(lines, 3), (1, outputs, -1, columns)), 2, 0, rows)


def _row_weights(conv: ir.Node) -> tuple[np.ndarray, np.ndarray]:
    """The 1x3 kernels and the biases of the six products."""
    weights = Weights.of(conv)
    kernels = np.einsum("ph,oihw->poiw", KERNEL_TRANSFORM, weights.kernel)[:, :, :, None]
    return kernels, np.outer(CARRIES_BIAS, weights.bias)


def _row_products(build: Builder, conv: ir.Node) -> list[ir.Value]:
    top, left, bottom, right = attribute(conv, "pads")
    mixed = _transform_input(build, operand(conv), 2, top, bottom)
    parts = zip(mixed, *_row_weights(conv), strict=True)
    return [build.conv(*part, pads=[0, left, 0, right]) for part in parts]


def _transform_input(
    build: Builder, x: ir.Value, axis: int, start: int, end: int
) -> list[ir.Value]:
    """Winograd's input transform: six depthwise Convs along `axis`, padded by `start` and `end`."""
    channels = shape_of(x)[1]
    end += -(shape_of(x)[axis] + start + end - 2) % TILE

    def along(value: int, other: int) -> list[int]:
        return [value, other] if axis == 2 else [other, value]

    mixed = []
    for taps in INPUT_TRANSFORM:
        # Zero taps are left out where they would only read padding, or fall between the others.
        used = np.flatnonzero(taps)
        before, after = min(start, int(used[0])), min(end, len(taps) - 1 - int(used[-1]))
        kept = taps[before : len(taps) - after]
        gap = 2 if len(kept) % 2 and not kept[1::2].any() else 1
        kernel = np.tile(kept[::gap].reshape(along(-1, 1)), (channels, 1, 1, 1))
        pads = along(start - before, 0) + along(end - after, 0)
        steps: dict[str, Any] = {"strides": along(TILE, 1), "dilations": along(gap, 1)}
        mixed.append(build.conv(x, kernel, pads=pads, group=channels, **steps))
    return mixed


def _suits_winograd(conv: ir.Node, min_macs: int = _MIN_MACS, min_rows: int = _MIN_ROWS) -> bool:
    """Whether the node is a plain, dense 3x3 convolution that is large enough."""
    if not is_layer(conv):
        return False
    outputs, inputs, *window = Weights.of(conv).kernel.shape
    batch, _, rows, _ = shape_of(result(conv))
    return (
        window == [3, 3]
        and attribute(conv, "strides") == attribute(conv, "dilations") == [1, 1]
        and attribute(conv, "group") == batch == 1
        and inputs >= _MIN_INPUTS
        and outputs >= _MIN_OUTPUTS
        and rows >= min_rows
        and macs_of(conv) >= min_macs
    )


@rule("Conv")
def single_output_as_depthwise(node: ir.Node, build: Builder) -> Replacement:
    """Write a convolution with one output channel as a depthwise one and a 1x1 sum.

    Kernels compute 8 or 16 output channels at a time, even when one is wanted.
    """
    if not is_layer(node):
        return None
    weights = Weights.of(node)
    outputs, inputs, *window = weights.kernel.shape
    if outputs > 1 or inputs < 8 or window == [1, 1]:
        return None
    kernel = weights.kernel.swapaxes(0, 1)
    filtered = build.again(node, operand(node), kernel, np.zeros(inputs, np.float32), group=inputs)
    return build.conv(filtered, np.ones((1, inputs, 1, 1), np.float32), weights.bias)


@rule("Conv")
def winograd_in_groups(node: ir.Node, build: Builder) -> Replacement:
    """A dense 3x3 convolution by Winograd's method over rows, with one node for each step."""
    if not _suits_winograd(node, _MIN_MACS_IN_GROUPS, _MIN_ROWS_IN_GROUPS):
        return None
    top, left, bottom, right = attribute(node, "pads")
    channels = shape_of(operand(node))[1]
    count = len(CARRIES_BIAS)
    pads = [top, 0, bottom + -shape_of(result(node))[2] % TILE, 0]
    taps = np.tile(INPUT_TRANSFORM[:, None, :, None], (channels, 1, 1, 1))
    mixed = build.conv(operand(node), taps, pads=pads, strides=[TILE, 1], group=channels)
    by_product = build.transpose(build.reshape(mixed, (channels, count, -1)), (1, 0, 2))
    by_product = build.reshape(by_product, shape_of(mixed))
    kernels, biases = _row_weights(node)
    kernel = kernels.reshape(-1, channels, 1, 3)
    products = build.conv(by_product, kernel, biases.ravel(), pads=[0, left, 0, right], group=count)
    return _rows_from_products(build, node, products)


@rule("Conv")
def depthwise_by_bands(node: ir.Node, build: Builder) -> Replacement:
    """A depthwise convolution as one that gives four rows from each tall window."""
    if not is_layer(node) or attribute(node, "dilations") != [1, 1]:
        return None
    weights = Weights.of(node)
    down, across = attribute(node, "strides")
    channels, inputs, height, width = weights.kernel.shape
    batch, _, rows, columns = shape_of(result(node))
    is_depthwise = inputs == 1 < channels == weights.groups and height > down and width > 1
    is_small = rows * columns * across < _MIN_PIXELS
    if not is_depthwise or is_small or batch > 1 or rows % _ROWS_AT_ONCE:
        return None
    pads = attribute(node, "pads")
    kernel = np.zeros((channels, _ROWS_AT_ONCE, height + down * (_ROWS_AT_ONCE - 1), width))
    for row in range(_ROWS_AT_ONCE):
        kernel[:, row, row * down : row * down + height] = weights.kernel[:, 0]
    kernel = kernel.reshape(channels * _ROWS_AT_ONCE, 1, *kernel.shape[2:])
    bias = weights.bias.repeat(_ROWS_AT_ONCE)
    strides = [down * _ROWS_AT_ONCE, across]
    bands = build.conv(operand(node), kernel, bias, pads=pads, strides=strides, group=channels)
    bands = build.reshape(bands, (channels, _ROWS_AT_ONCE, -1, columns))
    return build.reshape(build.transpose(bands, (0, 2, 1, 3)), shape_of(result(node)))


CHANNELS_FIRST = [winograd_over_tiles, winograd_over_rows, single_output_as_depthwise]
CHANNELS_LAST = [winograd_channels_last, single_output_as_depthwise]
# onnxruntime on Arm has only im2col and a matrix product. It copies each tap of each window, a
# group at a time, so a depthwise convolution is nearly all copying. These forms compute several
# outputs from each copy.
IM2COL = [winograd_in_groups, depthwise_by_bands]
