"""Exact rescaling of channels, so that those which share a grid have similar ranges.

A layer's output channel is multiplied by a factor, and every layer that reads it divides by the
same. In between there may be ReLU, pooling, sums and concatenations, which commute with it.
So does a gate x * g(x), once a Mul has undone the factor for g.
"""

from collections import defaultdict
from typing import cast

import numpy as np
import onnx_ir as ir
from scipy.cluster.hierarchy import DisjointSet

from edgemeter.export.graph.builder import Builder
from edgemeter.export.graph.layers import Weights, channel_axis, is_layer
from edgemeter.export.graph.nodes import attribute, operands, producer, result
from edgemeter.export.graph.values import rank_of, shape_of
from edgemeter.export.quantize.coverage import WIDE, Coverage
from edgemeter.export.quantize.gates import gate_of, useful_range
from edgemeter.export.quantize.stats import ChannelStats, channel_axes

_SPATIAL = ("MaxPool", "AveragePool", "Resize")
_COMMUTING = ("Relu", "Add", "Concat", "Pad", "Slice", "ReduceMean", *_SPATIAL)
# A factor is weight^b / range^a. Equal ranges suit the activations, but can cost the weights.
_EXPONENTS = ((0.0, 0.0), (0.5, 0.0), (1.0, 0.0), (0.5, 0.5), (0.75, 0.25))
_WORTH_A_MUL = 2e-4  # the least noise, as a share of a layer's signal, that a gate's Mul must save
_PINNED = -1  # marks a channel that cannot be rescaled


def balance_channels(
    graph: ir.Graph, stats: dict[ir.Value, ChannelStats], coverage: Coverage = WIDE
) -> None:
    """Rescale the layers' weights in place. What the graph computes stays the same."""
    channels = _trace_channels(graph)
    linked = DisjointSet([_PINNED])
    for ids in channels.values():
        for factor_id in np.unique(ids[ids != _PINNED])[::-1].tolist():
            linked.add(factor_id)
            linked.merge(factor_id, int(ids.max()))
    families: dict[int, dict[ir.Value, np.ndarray]] = defaultdict(dict)
    for value, ids in channels.items():
        if ids.max() != _PINNED:
            families[linked[int(ids.max())]][value] = ids
    for family in families.values():
        _balance(family, stats, coverage)


def _trace_channels(graph: ir.Graph) -> dict[ir.Value, np.ndarray]:
    """For each tensor, the id of each channel's factor; _PINNED where it cannot be rescaled."""
    same = DisjointSet([_PINNED])  # channels that must share a factor
    axes = channel_axes(graph)
    channels: dict[ir.Value, list[int]] = {}

    def pin(value: ir.Value) -> None:
        for channel in channels.get(value, []):
            same.merge(channel, _PINNED)

    for node in graph:
        output = result(node)
        inputs = [value for value in operands(node) if value in channels]
        if inputs and (gate := gate_of(inputs[0])):
            if node is gate.product:
                channels[output] = channels[inputs[0]]
        elif is_layer(node):
            if inputs and axes[inputs[0]] != channel_axis(node):
                pin(inputs[0])
            channels[output] = list(range(len(same), len(same) + len(Weights.of(node).bias)))
            for channel in channels[output]:
                same.add(channel)
        elif inputs and _commutes(node, inputs, axes):
            if node.op_type == "Concat":
                channels[output] = [channel for value in inputs for channel in channels[value]]
            else:
                channels[output] = channels[inputs[0]]
                for pair in zip(channels[inputs[0]], channels[inputs[-1]], strict=True):
                    same.merge(*pair)
        else:
            for value in inputs:
                pin(value)
    for value in graph.outputs:
        pin(value)
    factor_ids = {channel: same[channel] for channel in same}
    factor_ids |= dict.fromkeys(same.subset(_PINNED), _PINNED)
    return {value: np.array(list(map(factor_ids.get, ids))) for value, ids in channels.items()}


def _commutes(node: ir.Node, traced: list[ir.Value], axes: dict[ir.Value, int]) -> bool:
    axis = axes[traced[0]]
    shape = shape_of(result(node))
    if node.op_type not in _COMMUTING or any(axes[value] != axis for value in traced):
        return False
    if node.op_type == "Concat":
        return traced == operands(node) and attribute(node, "axis") == axis
    if node.op_type == "Add":
        return traced == operands(node) and all(shape_of(value) == shape for value in traced)
    if node.op_type == "Pad" and len(operands(node)) > 2:
        return False
    return shape_of(traced[0])[axis] == shape[axis] and (axis == 1 or node.op_type not in _SPATIAL)


def _balance(
    family: dict[ir.Value, np.ndarray], stats: dict[ir.Value, ChannelStats], coverage: Coverage
) -> None:
    ids = np.unique(np.concatenate(list(family.values())))
    slots = {value: np.searchsorted(ids, value_ids) for value, value_ids in family.items()}
    readers = {layer: value for value in family for layer in value.consumers() if is_layer(layer)}
    ranges, strengths = np.full(len(ids), 1e-12), np.full(len(ids), 1e-12)
    for value, slot in slots.items():
        if value in stats:
            peak = _peak(value, stats[value], coverage.deviations)
            floor = peak.max() * (0.0 if producer(value, "Concat") else coverage.least_range)
            np.maximum.at(ranges, slot, np.maximum(peak, floor))
    for layer, value in readers.items():
        np.maximum.at(strengths, slots[value], np.sqrt(_dense_squares(layer).max(0)))
    strengths = np.maximum(strengths, strengths.max() * 1e-3)

    def factors_for(exponents: tuple[float, float]) -> np.ndarray:
        factors = strengths ** exponents[1] / ranges ** exponents[0]
        # The largest range stays as it is. Beside pinned channels, it comes to match theirs.
        free = ids != _PINNED
        factors *= ranges[free if free.all() else ~free].max() / (factors * ranges)[free].max()
        return np.where(free & any(exponents), factors, 1.0)

    def noise(factors: np.ndarray) -> float:
        pairs = readers.items()
        return sum(_noise(layer, stats[value], factors[slots[value]]) for layer, value in pairs)

    best = min(map(factors_for, _EXPONENTS), key=noise)
    gates = {value: gate for value in family if (gate := gate_of(value))}
    if gates and noise(np.ones(len(ids))) - noise(best) < _WORTH_A_MUL * len(gates):
        return
    for value, gate in gates.items():
        shape = (-1, *[1] * (rank_of(value) - 1 - stats[value].axis))
        build = Builder(cast(ir.Graph, gate.product.graph), gate.chain[0])
        gate.chain[0].replace_input_with(0, build.mul(value, 1 / best[slots[value]].reshape(shape)))
    for value, slot in slots.items():
        if (maker := value.producer()) is not None and is_layer(maker):
            Weights.of(maker).scale_outputs(best[slot]).store_in(maker)
    for layer, value in readers.items():
        Weights.of(layer).scale_inputs(1 / best[slots[value]]).store_in(layer)


def _peak(value: ir.Value, channel_stats: ChannelStats, deviations: float) -> np.ndarray:
    """Each channel's largest magnitude, within the readers' useful range and its `deviations`."""
    floor = np.min((useful_range(value) or [-np.inf])[0])
    peak = np.maximum(channel_stats.high, -np.maximum(channel_stats.low, floor))
    variance = np.maximum(channel_stats.mean_square - channel_stats.mean**2, 1e-30)
    return np.minimum(peak, np.abs(channel_stats.mean) + deviations * np.sqrt(variance))


def _dense_squares(layer: ir.Node) -> np.ndarray:
    """The squared weights summed over the window, as (out, in). Grouped layers give one row."""
    weights = Weights.of(layer)
    squares = np.square(weights.kernel, dtype=np.float64).sum((2, 3))
    return squares if weights.groups == 1 else squares.reshape(1, weights.groups, -1).sum(2)


def _noise(layer: ir.Node, channel_stats: ChannelStats, factors: np.ndarray) -> float:
    """The variance that rounding the layer's input and weights adds, as a share of its signal."""
    weights = Weights.of(layer)
    squares = _dense_squares(layer)
    low, high = (channel_stats.low * factors).min(), (channel_stats.high * factors).max()
    step = (max(high, 0) - min(low, 0)) / 255
    from_inputs = step**2 / 12 * (squares / factors**2).sum()
    from_weights = 0.0
    if weights.groups == 1:
        steps = np.abs(weights.scale_inputs(1 / factors).kernel).max((1, 2, 3)) / 127
        power = (channel_stats.mean_square * factors**2).sum() * weights.kernel[0, 0].size
        from_weights = (steps**2).sum() / 12 * power
    return (from_inputs + from_weights) / ((squares * channel_stats.mean_square).sum() + 1e-30)
