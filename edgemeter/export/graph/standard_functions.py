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
    if _is_read_as_it_is(node) or not onnx.defs.has(node.op_type, opset):
        return None
    schema: Any = onnx.defs.get_schema(node.op_type, opset)
    proto, function = ir.serde.serialize_node(node), onnx.FunctionProto()
    if schema.has_context_dependent_function:
        types = [
            onnx.helper.make_tensor_type_proto(int(x.dtype), shape_of(x)) if x else onnx.TypeProto()
            for x in inputs
        ]
        content = schema.get_context_dependent_function_with_opset_version(
            max(schema.context_dependent_function_opset_versions),
            proto.SerializeToString(),
            [each.SerializeToString() for each in types],
        )
        function.ParseFromString(content)
    elif schema.has_function:
        function = schema.function_body
    if not function.node:
        return None
    given = {name: each.default_value for name, each in schema.attributes.items()}
    _bind(function.node, given | {each.name: each for each in proto.attribute})
    # An optional output is computed only where the node has it.
    computed = {name for each in function.node for name in each.output}
    function.output[:] = [x if x in computed else function.output[0] for x in function.output]
    return ir.serde.deserialize_function(function).graph


def _is_read_as_it_is(node: ir.Node) -> bool:
    if node.op_type in _ALWAYS or not onnx.defs.has(node.op_type, OPSET):
        return False
    if node.op_type == "LayerNormalization":
        return not any(map(is_read, node.outputs[1:]))
    return node.attributes.keys() <= onnx.defs.get_schema(node.op_type, OPSET).attributes.keys()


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
