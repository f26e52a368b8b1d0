"""The step that replaces a convolution's window by a single pixel."""

from collections.abc import Iterator

import onnx_ir as ir

from edgemeter.compression.channels import is_dense
from edgemeter.compression.cut import Cut
from edgemeter.compression.stand_in import Region, linear_in_place_of
from edgemeter.export.graph.layers import is_pointwise
from edgemeter.export.graph.nodes import operand, origin_of


def make_pointwise(graph: ir.Graph) -> Iterator[Cut]:
    """A cut for each dense convolution with a window, if it keeps the map's size."""
    for node in graph:
        if node.op_type != "Conv" or not is_dense(node) or is_pointwise(node):
            continue
        if (region := Region(operand(node), [node])).keeps_positions(1):
            words = f"The convolution {origin_of(node).place} is 1x1"
            yield linear_in_place_of(region, 1, "pointwise", words)
