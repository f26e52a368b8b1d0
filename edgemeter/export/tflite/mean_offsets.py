"""Grids on which an old TFLite's int8 MEAN of a map's pixels has no bias.

That kernel subtracts the input's zero point after rescaling, as a whole number of the result's
steps, and cuts off the fraction. So every mean can be up to a step too high, or too low.
"""

import onnx_ir as ir

from edgemeter.export.graph.nodes import operand, result
from edgemeter.export.graph.qparams import KEEP_QPARAMS, QuantParams, qparams_of, set_qparams
from edgemeter.export.graph.values import ints_of, rank_of

_MARGIN = 0.02  # of a step, so that float32's rounding stays above the whole number


def make_mean_offsets_whole(graph: ir.Graph) -> None:
    """Widen the grid of each int8 mean a little, until the input's zero point is whole steps."""
    for node in (each for each in graph if each.op_type == "ReduceMean"):
        given, own = qparams_of(operand(node)), qparams_of(result(node))
        if not given or not own or rank_of(result(node)) - 1 in ints_of(operand(node, 1)):
            continue
        offset = abs(given.zero_point) * given.scale
        steps, sharing = int(offset / own.scale + _MARGIN), _with_its_grid(result(node))
        for value in sharing if steps else ():
            set_qparams(value, QuantParams(offset / (steps + _MARGIN), own.zero_point))


def _with_its_grid(value: ir.Value) -> list[ir.Value]:
    """The value and all that is only moved from it, or nothing if another tensor joins them."""
    found = [value]
    for each in found:
        for reader in (x for x in each.consumers() if x.op_type in KEEP_QPARAMS):
            if any(qparams_of(other) for other in reader.inputs[1:] if other is not None):
                return []
            found.append(result(reader))
    return found
