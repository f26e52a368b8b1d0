"""Rules that restate operators so that TFLite 2.5 has int8 kernels for them, and 8 bits suffice."""

import math

import numpy as np
import onnx_ir as ir

from edgemeter.export.graph.builder import Builder
from edgemeter.export.graph.nodes import attribute, operand, operands, producer, result
from edgemeter.export.graph.values import ints_of, is_constant, is_float, rank_of, shape_of, size_of
from edgemeter.export.quantize.stats import ChannelStats
from edgemeter.export.rewrites.engine import Replacement, Rule, rule

_MAX_UNIT_VECTOR = 1024  # its elements are near 1 / sqrt(length), on a grid of 1 / 128
_MAX_INTEGER_SUM = 2048
_FINE_SHARE = 1 / 48  # of the largest square
_MAX_GAIN = 5
_GELU_SLOPE = 1.702  # x sigmoid(1.702 x) is within 0.021 of GELU, about one step of a grid
_MIN_SOFTMAX_WORTH_CENTRING = 16


def norm_rule(stats: dict[ir.Value, ChannelStats]) -> Rule:
    """A rule that writes Normalize with operators that work in int8, guided by `stats`."""
    # By the Normalize's own result, which outlives the replacement of its input.
    inputs = {
        result(norm): channel_stats
        for value, channel_stats in stats.items()
        for norm in value.consumers()
        if norm.op_type == "Normalize"
    }

    @rule("Normalize")
    def normalize_in_eight_bits(node: ir.Node, build: Builder) -> Replacement:
        """Normalize without putting all the squares on one grid.

        Squares are heavy-tailed: on one grid, most of the variance would round to zero.
        """
        x = operand(node)
        axes = attribute(node, "axes")
        epsilon = attribute(node, "epsilon")
        channel_stats = inputs[result(node)]
        length = math.prod(shape_of(x)[axis] for axis in axes)
        are_last = axes == list(range(axes[0], rank_of(x)))
        if length <= _MAX_UNIT_VECTOR and (are_last or len(axes) == 1):
            matters = epsilon > channel_stats.low_variance / 25  # it changes the result by 2%
            rows = build.reshape(x, (*shape_of(x)[: axes[0]], length)) if are_last else x
            centred = build.op("Sub", rows, build.mean(rows, axes[:1]))
            normal = _by_unit_vector(build, centred, axes[0], epsilon if matters else 0.0)
            return build.reshape(normal, shape_of(x))
        mean = build.mean(x, axes)
        centred = build.op("Sub", x, mean)
        centre = channel_stats.mean.mean()
        peaks = np.maximum(channel_stats.high - centre, centre - channel_stats.low)
        variance = _mean_square(build, centred, axes, float(peaks.max() ** 2 * _FINE_SHARE))
        factor = build.op("Rsqrt", build.add(variance, epsilon))
        # Two more roundings follow. Quiet channels go through them magnified, by whole numbers,
        # and the layer that reads the result takes that out again.
        gains = np.floor(peaks.max() / (peaks + 1e-12) / 1.25).clip(1, _MAX_GAIN)
        gains = gains.reshape(-1, *[1] * (rank_of(x) - 1 - channel_stats.axis % rank_of(x)))
        magnified = build.op("Sub", build.mul(x, gains), build.mul(mean, gains))
        return build.mul(build.mul(magnified, factor), 1 / gains)

    return normalize_in_eight_bits


def _by_unit_vector(build: Builder, centred: ir.Value, axis: int, epsilon: float) -> ir.Value:
    """Normalize `centred` as its unit vector times the root of its length.

    L2_NORMALIZATION sums its squares in 32 bits. Epsilon joins them as one more element.
    """
    length = shape_of(centred)[axis]
    if epsilon:
        pads = np.zeros((2, rank_of(centred)), int)
        pads[1, axis] = 1
        extra = np.eye(length + 1)[-1].reshape(-1, *[1] * (rank_of(centred) - axis - 1))
        padded = build.pad(centred, pads.ravel().tolist())
        centred = build.add(padded, extra * math.sqrt(length * epsilon))
    unit = build.op("LpNormalization", centred, axis=axis, p=2)
    return build.mul(build.slice(unit, axis, 0, length), math.sqrt(length))


def _mean_square(build: Builder, centred: ir.Value, axes: list[int], limit: float) -> ir.Value:
    """The mean of the squares s over `axes`, in two parts.

    s = min(s, limit) + relu(s - limit), and the first part gets a fine grid of its own.
    """
    fine = build.op("Clip", build.mul(centred, centred), 0.0, limit)
    coarse = build.op("Relu", build.add(build.mul(centred, centred), -limit))
    return build.add(build.mean(fine, axes), build.mean(coarse, axes))


@rule("ReduceSum")
def sum_as_mean(node: ir.Node, build: Builder) -> Replacement:
    """Write a sum as a mean times the count. Past its grid, TFLite 2.5's int8 SUM wraps around."""
    x = operand(node)
    if not is_float(x):
        return None
    return build.mul(build.mean(x, ints_of(operand(node, 1))), size_of(x) / size_of(result(node)))


@rule("ReduceMean")
def long_reduction_in_two(node: ir.Node, build: Builder) -> Replacement:
    """Split a long mean over three or more axes: first over the last two, a map's pixels.

    XNNPACK's int8 sum overflows on thousands of neighbouring elements near the grid's end, and old
    TFLite has a quick int8 kernel only for the pixels.
    """
    x, axes = operand(node), ints_of(operand(node, 1))
    if len(axes) < 3 or size_of(x) // size_of(result(node)) <= _MAX_INTEGER_SUM:
        return None
    return build.again(node, build.again(node, x, axes[-2:]), axes[:-2])


@rule("ReduceMean")
def mean_of_whole_fours(node: ir.Node, build: Builder) -> Replacement:
    """Pad the channels of a mean with zeros to a multiple of 4, as the Edge TPU needs."""
    x, axes = operand(node), ints_of(operand(node, 1))
    is_over_a_map = rank_of(x) == 4 and axes != [3]
    channel_axis = 1 if is_over_a_map else rank_of(x) - 1
    channels = shape_of(x)[channel_axis]
    if not is_float(x) or channel_axis not in axes or channels % 4 == 0:
        return None
    pads = np.zeros((2, rank_of(x)), int)
    pads[1, channel_axis] = extra = -channels % 4
    mean = build.again(node, build.pad(x, pads.ravel().tolist()))
    return build.mul(mean, 1 + extra / channels)


@rule("MatMul")
def attend_to_centred_values(node: ir.Node, build: Builder) -> Replacement:
    """Take the mean out of attention's values V, and add it back after the product.

    P V = P (V - mean) + mean, as the softmax P's rows sum to 1. In steps of 1/256 they no longer
    do, and centring keeps that error from multiplying the mean.
    """
    weights, values = operands(node)
    softmax = producer(weights, "Softmax")
    token_axis = rank_of(values) - 2
    if softmax is None or attribute(softmax, "axis") != rank_of(weights) - 1:
        return None
    if is_constant(values) or producer(values, "Sub"):
        return None
    if shape_of(values)[token_axis] < _MIN_SOFTMAX_WORTH_CENTRING:
        return None
    mean = build.mean(values, [token_axis])
    return build.add(build.op("MatMul", weights, build.op("Sub", values, mean)), mean)


@rule("Gelu")
def gelu_as_sigmoid(node: ir.Node, build: Builder) -> Replacement:
    """Approximate GELU as x * sigmoid(1.702 x)."""
    x = operand(node)
    return build.mul(x, build.op("Sigmoid", build.mul(x, _GELU_SLOPE)))


@rule("LeakyRelu", "Abs")
def two_slopes_by_relu(node: ir.Node, build: Builder) -> Replacement:
    """Write LeakyRelu and Abs as relu(x) * (1 - slope) + x * slope."""
    x = operand(node)
    slope = -1.0 if node.op_type == "Abs" else attribute(node, "alpha", 0.01)
    return build.add(build.mul(build.op("Relu", x), 1 - slope), build.mul(x, slope))


def root_rule(stats: dict[ir.Value, ChannelStats]) -> Rule:
    """A rule that writes Sqrt, and Div by a tensor that `stats` show to be positive, with Rsqrt."""
    positive = {
        reader
        for value, channel_stats in stats.items()
        for reader in value.consumers()
        if reader.inputs[-1] is value and channel_stats.low.min() > 0
    }

    @rule("Div", "Sqrt")
    def roots_and_quotients_by_rsqrt(node: ir.Node, build: Builder) -> Replacement:
        """Write Sqrt and Div with Rsqrt, the only one of the three with an int8 kernel."""
        x, y = operands(node)[0], operands(node)[-1]
        if node.op_type == "Sqrt":
            return build.mul(x, build.op("Rsqrt", x))
        if node not in positive:
            return None
        root = build.op("Rsqrt", y)
        return build.mul(build.mul(root, root), x)

    return roots_and_quotients_by_rsqrt


@rule("Div")
def divide_by_root(node: ir.Node, build: Builder) -> Replacement:
    """Write x / sqrt(y) as x * rsqrt(y)."""
    root = producer(operand(node, 1), "Sqrt")
    return None if root is None else build.mul(build.op("Rsqrt", operand(root)), operand(node))
