"""The step that removes an activation, so that the layers on its two sides can merge."""

from collections.abc import Iterator

import onnx_ir as ir

from edgemeter.compression.channels import is_dense
from edgemeter.compression.cut import Cut
from edgemeter.compression.operators import ACTIVATIONS, ELEMENTWISE
from edgemeter.compression.stand_in import linear_in_place_of, regions_ending_at
from edgemeter.export.graph.layers import channel_axis, is_pointwise
from edgemeter.export.graph.nodes import only_consumer, origin_of, result


def linearise_activations(graph: ir.Graph) -> Iterator[Cut]:
    """A cut for each activation between two dense layers, of which one is 1x1."""
    for node in graph:
        after = only_consumer(result(node))
        if node.op_type not in (*ACTIVATIONS, "Mul") or after is None or not is_dense(after):
            continue
        region = next(regions_ending_at(node), None)
        if region is None or any(inner.op_type not in ELEMENTWISE for inner in region.nodes):
            continue
        before = region.entry.producer()
        if before is None or not is_dense(before) or not any(map(is_pointwise, (before, after))):
            continue
        first, second = (origin_of(layer).place for layer in (before, after))
        words = f"The activation between {first} and {second} is gone"
        yield linear_in_place_of(region, channel_axis(after), "linearise", words)
