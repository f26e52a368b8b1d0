"""The step that drops a block: a residual one, a gated or concatenated branch, or a transformer."""

from collections.abc import Iterator

import onnx_ir as ir

from edgemeter.compression.channels import follow_channels
from edgemeter.compression.cut import Cut
from edgemeter.compression.operators import MOVERS
from edgemeter.compression.stand_in import (
    Region,
    has_layers,
    linear_in_place_of,
    nothing_in_place_of,
    regions_ending_at,
)
from edgemeter.export.graph.layers import is_layer
from edgemeter.export.graph.nodes import operands, origin_of, result
from edgemeter.export.graph.values import is_constant


def drop_blocks(graph: ir.Graph) -> Iterator[Cut]:
    """A cut for each block, which is known by its pattern: paths that part and meet again."""
    known = follow_channels(graph)
    for node in graph:
        if result(node) not in known:
            continue
        axis = known[result(node)].axis
        fitting = (region for region in regions_ending_at(node) if region.keeps_positions(axis))
        if sum(not is_constant(value) for value in operands(node)) > 1:
            region = next(regions_ending_at(node), None)
        elif node.op_type in MOVERS and any(x.op_type == "Conv" for x in result(node).consumers()):
            # Tokens become a map again here, so all since that map was unfolded can go.
            region = next(fitting, None)
        else:
            continue
        if not (region and region.keeps_positions(axis) and has_layers(region)):
            continue
        block = _describe(region)
        yield linear_in_place_of(region, axis, "drop", f"{block} is one linear layer")
        if node.op_type == "Add" and region.entry in node.inputs:
            yield nothing_in_place_of(region, "skip", f"{block} is gone")


def _describe(region: Region) -> str:
    """The block in words, as "The attention in encoder.blocks.3.attn"."""
    last = region.nodes[-1]
    kinds = {"Add": "residual branch", "Mul": "gate", "Concat": "branch"}
    kind = "transformer" if last.op_type in MOVERS else kinds.get(last.op_type, "block")
    if last.op_type == "Add" and any(node.op_type == "Softmax" for node in region.nodes):
        kind = "attention"
    layers = [origin_of(node) for node in region.nodes if is_layer(node)]
    if shared := [path for path in layers[0].paths if all(path in own.paths for own in layers)]:
        return f"The {kind} in {shared[-1]}"
    return f"The {kind} from {layers[0].place} to {layers[-1].place}"
