"""The bodies of the operators that the ONNX standard defines in terms of others."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import onnx
import onnx_ir as ir

from edgemeter.export.graph.nodes import OPSET
from edgemeter.export.graph.values import is_read, shape_of

# Read as their bodies although our opset has them, since no board's runtime does.
_ALWAYS = ("AffineGrid", "CenterCropPad", "MeanVarianceNormalization", "Shrink", "ThresholdedRelu")


def function_body(node: ir.Node, inputs: Sequence[Any], opset: int) -> ir.Graph | None:
    """The graph that defines the node, for these inputs. None if it is read as an operator."""
    returns_statistics = node.op_type == "LayerNormalization" and any(
        map(is_read, node.outputs[1:])
    )
    is_ours = onnx.defs.has(node.op_type, OPSET) and node.op_type not in _ALWAYS
    if (is_ours and not returns_statistics) or not onnx.defs.has(node.op_type, opset):
        return None
    schema = onnx.defs.get_schema(node.op_type, opset)
    if schema.has_context_dependent_function:  # type: ignore[attr-defined]
        types = [
            onnx.helper.make_tensor_type_proto(int(x.dtype), shape_of(x)) if x else onnx.TypeProto()
            for x in inputs
        ]
        content = schema.get_context_dependent_function(  # type: ignore[attr-defined]
            ir.serde.serialize_node(node).SerializeToString(),
            [x.SerializeToString() for x in types],
        )
        function = onnx.FunctionProto.FromString(content)
    elif schema.has_function:  # type: ignore[attr-defined]
        function = schema.function_body
    else:
        return None
    if not function.node:
        return None
    given = {name: each.default_value for name, each in schema.attributes.items()}
    given |= {each.name: each for each in ir.serde.serialize_node(node).attribute}
    _bind(function.node, given)
    return ir.serde.deserialize_function(function).graph


def _bind(nodes: Iterable[onnx.NodeProto], given: Mapping[str, onnx.AttributeProto]) -> None:
    """Replace the nodes' references to the function's attributes by their values."""
    for node in nodes:
        for each in list(node.attribute):
            _bind(each.g.node, given)
            if each.ref_attr_name and given[each.ref_attr_name].type:
                name = each.name
                each.CopyFrom(given[each.ref_attr_name])
                each.name = name
            elif each.ref_attr_name:
                node.attribute.remove(each)
