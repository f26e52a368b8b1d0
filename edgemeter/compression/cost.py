"""The cost model: a time as a sum of rates, one for each kind of work, fitted to a device."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir
from scipy.optimize import nnls

from edgemeter.backends.base import LayerRates
from edgemeter.compression.channels import is_dense, is_depthwise
from edgemeter.compression.operators import MOVERS
from edgemeter.export.graph.layers import is_layer, is_pointwise, macs_of, merging_pays
from edgemeter.export.graph.nodes import attribute, only_consumer, operand, result
from edgemeter.export.graph.values import is_constant, shape_of, size_of

_MIN_WINOGRAD_INPUTS = 16
_TILE = 4  # Winograd computes whole tiles, also where one overhangs the map
# An Arm core's instructions for each value that an operator writes, where they are not about 1.
_PER_VALUE = {
    **dict.fromkeys(("Relu", "Clip"), 0),  # a layer's rates include its activation
    **dict.fromkeys(("Exp", "Sigmoid", "Tanh", "Softmax"), 12),
    **dict.fromkeys(("Erf", "Gelu", "Mish"), 20),
    **dict.fromkeys(("AveragePool", "HardSwish", "MaxPool", "Normalize", "Resize"), 4),
    **dict.fromkeys(MOVERS, 2),
}
_DOUBT = 0.02  # an error of this share in one time weighs as much as doubling a rate


class CostModel:
    """Predicts a time from amounts of work."""

    def __init__(self, works: np.ndarray, times: Sequence[float], are_alike: bool = False) -> None:
        """Fit a rate for each column of `works`, by least squares on relative errors.

        No rate may be negative. If the amounts `are_alike`, in one unit, the rates stay near
        each other, so that a single time is enough.
        """
        shares = works / np.array(times)[:, None]
        scales = shares.max(axis=0).clip(min=1e-12)
        wanted = np.ones(len(shares))
        if are_alike:
            scales = np.full_like(scales, shares.sum(1).mean())
            shares = np.vstack([shares, np.diag(_DOUBT * scales)])
            wanted = np.append(wanted, np.full(len(scales), _DOUBT))
        self._rates = nnls(shares / scales, wanted, maxiter=10_000)[0] / scales

    def __call__(self, work: Sequence[float] | np.ndarray) -> float:
        return float(self._rates @ work)


def work_of(graph: ir.Graph, rates: LayerRates) -> np.ndarray:
    """A graph's estimated instructions once it is exported, in seven kinds.

    They are the products, then the reading and writing, of dense, Winograd and depthwise layers,
    and last all other operators.
    """
    work = np.zeros(7)
    free: set[ir.Node] = set()
    for node in (node for node in graph if node not in free):
        if not (macs := macs_of(node)):
            work[6] += _PER_VALUE.get(node.op_type, 1) * size_of(result(node))
            continue
        free.update(joined := _joined_to(node))
        written = size_of(result([node, *joined][-1]))
        kind = _kind(node)
        rate = (rates.dense, rates.winograd, rates.depthwise)[kind]
        sides = np.array(shape_of(result(node))[2:] if kind == 1 else ())
        in_tiles = np.prod(np.ceil(sides / _TILE) * _TILE / sides)
        work[kind] += rate.per_mac * macs * in_tiles * written / size_of(result(node))
        work[3 + kind] += rate.per_input * size_of(operand(node)) + rate.per_output * written
    return work


def _joined_to(layer: ir.Node) -> list[ir.Node]:
    """The nodes that export takes into a layer: a norm's factor and offset, and 1x1 layers."""
    joined: list[ir.Node] = []
    while is_layer(layer) and (reader := only_consumer(result([layer, *joined][-1]))):
        is_affine = reader.op_type in ("Add", "Mul") and is_constant(operand(reader, 1))
        merged_macs = macs_of(layer) * size_of(result(reader)) // size_of(result(layer))
        merges = is_dense(layer) and is_dense(reader) and is_pointwise(reader)
        if not (
            is_affine or (merges and merging_pays(macs_of(layer), macs_of(reader), merged_macs))
        ):
            break
        joined.append(reader)
    return joined


def _kind(node: ir.Node) -> int:
    if node.op_type != "Conv" or not is_layer(node):
        return 0
    if is_depthwise(node):
        return 2
    _, inputs, *window = shape_of(operand(node, 1))
    is_plain = attribute(node, "strides") == attribute(node, "dilations") == [1, 1]
    return int(window == [3, 3] and is_plain and is_dense(node) and inputs >= _MIN_WINOGRAD_INPUTS)
