"""Calibration: choosing qparams by the error that they cause, and correcting biases for it."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor

from edgemeter.export.graph.layers import Weights, channel_axis, is_layer
from edgemeter.export.graph.nodes import descendants, operand, operands, producer, result
from edgemeter.export.graph.qparams import QuantParams, is_integer, qparams_of, set_qparams
from edgemeter.export.graph.values import size_of
from edgemeter.export.quantize.blame import maker_of
from edgemeter.export.quantize.coverage import WIDE, Coverage
from edgemeter.export.quantize.gates import useful_range
from edgemeter.export.quantize.partition import fixed_qparams
from edgemeter.export.quantize.simulation import Inputs, Simulation
from edgemeter.export.quantize.stats import Range, channel_means, collect_ranges, in_memory_order
from edgemeter.export.rewrites.arithmetic import ACTIVATIONS, clip_bounds

_BINS = 2048
_RANGE_FRACTIONS = np.geomspace(1, 1 / 16, 41)
# Calibration sees too few values of a small tensor to know its tails.
_SMALL_TENSOR = 256
_HEADROOM = 1.5
_LARGE_TENSOR = 40_000  # a sample of its elements will do
_SAMPLING_STRIDE = 11  # shares no factor with usual widths, so it meets every channel
_SAME_SCALE_RATIO = 1.12  # scales within this ratio count as equally fine
_FINEST_SUM = 2**-12  # of its operands' scale; at 2^-19, TFLite aborts the process


def choose_qparams(
    graph: ir.Graph,
    groups: list[list[ir.Value]],
    frames: Sequence[Inputs],
    symmetric: bool = False,
    coverage: Coverage = WIDE,
) -> None:
    """Give each group of values its qparams. The graph must have none yet."""
    useful = {
        value: [torch.tensor(limit, dtype=torch.float32) for limit in limits]
        for value, *others in groups
        if not others and (limits := useful_range(value))
    }

    def clipped(value: ir.Value, tensor: Tensor) -> Tensor:
        return tensor.clamp(*useful[value]) if value in useful else tensor

    ranges = collect_ranges(graph, itertools.chain(*groups), frames, clipped)
    bounds = [_extremes([ranges[value] for value in group]) for group in groups]
    counts = torch.zeros(len(groups), _BINS, dtype=torch.float64)
    places = {
        value: index
        for index, group in enumerate(groups)
        for value in group
        if not producer(value, "Reshape", "Transpose", "Pad", "Slice")
    }

    def observe(value: ir.Value, tensor: Tensor) -> None:
        if (index := places.get(value)) is not None:
            # In memory order, and without the zeros, which every grid holds exactly.
            flat = in_memory_order(clipped(value, tensor))
            flat = flat[::_SAMPLING_STRIDE].contiguous() if len(flat) > _LARGE_TENSOR else flat
            low, high = bounds[index]
            counts[index] += torch.histc(flat, _BINS, low, high)
            zero = min(int(-low / ((high - low) or 1) * _BINS), _BINS - 1)
            counts[index, zero] -= flat.numel() - flat.count_nonzero()

    Simulation(graph).observe(frames, observe)
    histograms = counts.clamp(min=0).numpy()
    for group, (low, high), histogram in zip(groups, bounds, histograms, strict=True):
        if fixed := fixed_qparams(group[0]):
            qparams = fixed
        elif any(value.is_graph_output() or _leaves_graph(value) for value in group):
            qparams = QuantParams.covering(low, high)  # the largest logit is the one that counts
        elif max(map(size_of, group)) < _SMALL_TENSOR:
            qparams = QuantParams.covering(low * _HEADROOM, high * _HEADROOM)
        else:
            qparams = least_error_qparams(histogram, low, high, coverage)
        if ends := saturation_limits(group):
            qparams = QuantParams.covering(*ends)
        elif _would_round_its_shift(group[0], qparams):
            qparams = replace(qparams, scale=qparams.scale * _SAME_SCALE_RATIO**2)
        elif not fixed:
            least = max(_least_scale(value, is_dead=low == high) for value in group)
            qparams = replace(qparams, scale=max(qparams.scale, least))
        for value in group:
            set_qparams(value, qparams.made_symmetric() if symmetric else qparams)


def _extremes(ranges: list[Range]) -> Range:
    """The range that covers all of these, and zero.

    Padding for a maximum stands for "the lowest there is", and takes no room on the grid.
    """
    lows = [low for low, _ in ranges if low > np.finfo(np.float32).min]
    return min([0, *lows]), max(0, *(high for _, high in ranges))


def _least_scale(value: ir.Value, is_dead: bool) -> float:
    """The smallest scale that kernels can rescale to. A value that is always 0 `is_dead`."""
    node = maker_of(value)
    if node is None:
        return 0.0
    coarsest = max((grid.scale for grid in map(qparams_of, operands(node)) if grid), default=0.0)
    return coarsest * (1 if is_dead else _FINEST_SUM if node.op_type in ("Add", "Sub") else 0)


def _would_round_its_shift(value: ir.Value, qparams: QuantParams) -> bool:
    """Whether the value is x - mean on a grid about as fine as that of x.

    Every element would then be rounded in the same direction, by the same amount.
    """
    shift = producer(value, "Sub")
    if shift is None or size_of(operand(shift, 1)) == size_of(value):
        return False
    if (before := qparams_of(operand(shift))) is None:
        return False
    return 1 / _SAME_SCALE_RATIO < qparams.scale / before.scale < _SAME_SCALE_RATIO


def _leaves_graph(value: ir.Value) -> bool:
    return any(
        reader.op_type in ("ArgMax", "ArgMin")
        or (reader.op_type == "Dequantize" and not _reaches_integers(result(reader)))
        for reader in value.consumers()
    )


def _reaches_integers(value: ir.Value) -> bool:
    """Whether a float value is quantized again, or read by a layer, further on."""
    later = descendants(value.consumers())
    return any(node.op_type == "Quantize" or is_layer(node) for node in later)


def saturation_limits(group: list[ir.Value]) -> tuple[float, float] | None:
    """The bounds of the Clip that makes the group, if TFLite has no activation for them.

    Such a Clip is done by the ends of its grid.
    """
    clip = producer(group[0], "Clip")
    bounds = None if clip is None else clip_bounds(clip)
    return None if bounds in ACTIVATIONS else bounds


def least_error_qparams(
    histogram: np.ndarray, low: float, high: float, coverage: Coverage = WIDE
) -> QuantParams:
    """The qparams with the least weighted squared error, from rounding and from clipping.

    `histogram` counts the tensor's values in equal bins from `low` to `high`.
    """
    centres = low + (np.arange(len(histogram)) + 0.5) * (high - low) / len(histogram)
    lows, highs = low * _RANGE_FRACTIONS, high * _RANGE_FRACTIONS
    below = np.square(np.maximum(lows[:, None] - centres, 0)) @ histogram
    above = np.square(np.maximum(centres - highs[:, None], 0)) @ histogram
    rounding = np.square((highs - lows[:, None]) / 255) / 12 * histogram.sum()
    errors = rounding + coverage.clipping_weight * (below[:, None] + above)
    first, second = np.unravel_index(errors.argmin(), errors.shape)
    return QuantParams.covering(float(lows[first]), float(highs[second]))


def layer_means(graph: ir.Graph, frames: Sequence[Inputs]) -> dict[ir.Node, Tensor]:
    """The mean of each output channel of each layer, over the frames."""
    means = {node: torch.zeros(len(Weights.of(node).bias)) for node in graph if is_layer(node)}

    def observe(value: ir.Value, tensor: Tensor) -> None:
        if (layer := value.producer()) is not None and layer in means:
            means[layer] += channel_means(tensor, channel_axis(layer)) / len(frames)

    Simulation(graph).observe(frames, observe)
    return means


def correct_biases(graph: ir.Graph, means: dict[ir.Node, Tensor], frames: Sequence[Inputs]) -> None:
    """Shift each layer, first to last, until its channels have the float model's `means`."""
    simulation = Simulation(graph)
    with torch.no_grad():
        states = [simulation.start(frame) for frame in frames]
        for node in graph:
            results = [simulation.compute(node, known) for known in states]
            if is_layer(node) and is_integer(node):
                axis = channel_axis(node)
                actual = torch.stack([channel_means(tensor, axis) for (tensor,) in results])
                shift = means[node] - actual.mean(0)
                Weights.of(node).shift_outputs(shift.numpy()).store_in(node)
                for (tensor,) in results:
                    tensor.movedim(axis, -1).add_(shift)
            for known in states:
                simulation.store(node, results.pop(0), known)
