"""The rule that leaves out the work on rows which a Slice drops, such as all but a class token."""

import onnx_ir as ir

from edgemeter.export.graph.builder import Builder
from edgemeter.export.graph.editing import drop_if_unread, replace
from edgemeter.export.graph.layers import is_layer
from edgemeter.export.graph.nodes import attribute, attributes, operand, operands, result
from edgemeter.export.graph.values import dtype_of, rank_of, shape_of, size_of
from edgemeter.export.rewrites.engine import Replacement, rule
from edgemeter.export.rewrites.movement import slice_of

_UNARY = ("Gelu", "HardSwish", "Relu", "Sigmoid", "Swish", "Tanh")


@rule("Slice")
def slice_before_computing(node: ir.Node, build: Builder) -> Replacement:
    """Move a Slice that keeps half or less ahead of an operator that treats each row alone."""
    whole, cut = operand(node), slice_of(node)
    source = whole.producer()
    if cut is None or source is None or not 0 < 2 * size_of(result(node)) <= size_of(whole):
        return None
    readers = whole.consumers()
    if whole.is_graph_output() or any(slice_of(reader) != cut for reader in readers):
        return None
    if not (sliced := _inputs_with_rows(source, cut[0])):
        return None
    build = Builder(build.graph, source)  # ahead of every reader
    inputs = list(source.inputs)
    for index in sliced:
        x = operand(source, index)
        inputs[index] = build.slice(x, cut[0] - rank_of(whole) + rank_of(x), *cut[1:])
    like = [(shape_of(result(node)), dtype_of(whole))]
    (part,) = build.ops(source.op_type, inputs, attributes(source), like)
    for twin in (reader for reader in readers if reader is not node):
        replace(build.graph, result(twin), part)
        drop_if_unread(build.graph, twin)
    return part


def _inputs_with_rows(node: ir.Node, axis: int) -> list[int]:
    """The inputs that have the result's `axis`. There are none if the node mixes along it."""
    rank = rank_of(result(node))
    match node.op_type:
        case "Add" | "Mul":
            lengths = [((1,) * rank + shape_of(x))[axis - rank] for x in operands(node)]
            return [index for index, length in enumerate(lengths) if length > 1]
        case "Linear":
            is_by_rows = is_layer(node) and axis < rank - 1
        case "MatMul":
            is_by_rows = axis == rank - 2 and min(map(rank_of, operands(node))) > 1
        case "Normalize":
            is_by_rows = axis not in attribute(node, "axes")
        case "Softmax":
            is_by_rows = axis != attribute(node, "axis", -1) % rank
        case _:
            is_by_rows = node.op_type in _UNARY
    return [0] if is_by_rows else []
