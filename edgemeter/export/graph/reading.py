"""Converts an ONNX graph to ours: shapes become numbers, and constants are computed."""

import ast
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from edgemeter.export.graph.builder import Builder, constant, new_graph, new_value
from edgemeter.export.graph.editing import own_constant, set_outputs
from edgemeter.export.graph.newer_operators import RESTATED
from edgemeter.export.graph.nodes import OPSET, Origin, UnsupportedOperator, attributes
from edgemeter.export.graph.standard_functions import function_body
from edgemeter.export.graph.values import (
    Shape,
    array_of,
    dtype_of,
    ints_of,
    is_constant,
    is_read,
    rank_of,
    scalar_of,
    shape_of,
    size_of,
)

SCOPES = "pkg.torch.onnx.name_scopes"  # a node's note of the modules that it ran in
_SUBGRAPHS = (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS)
_STATISTICS_OUTPUTS = ("LayerNormalization", "MaxPool")  # exporters declare more than is read


def read_graph(
    source: ir.Graph, input_shapes: Sequence[Shape], names_nodes: bool = False
) -> ir.Graph:
    """Convert `source` (opset 20 or later) to our graph, or raise UnsupportedOperator.

    With `names_nodes`, messages name the source's nodes.
    """
    reader = _Reader(source.opset_imports.get("", OPSET), names_nodes)
    inputs = [value for value in source.inputs if not is_constant(value)]
    for value, shape in zip(inputs, input_shapes, strict=True):
        reader.graph.inputs.append(new_value(shape, dtype_of(value), value.name))
        reader.known[value] = reader.graph.inputs[-1]
    outputs = reader.read(source)
    set_outputs(reader.graph, outputs, [str(value.name) for value in source.outputs])
    return reader.graph


class _Reader:
    def __init__(self, opset: int, names_nodes: bool) -> None:
        self.opset, self.names_nodes = opset, names_nodes
        self.graph = new_graph()
        self.builder = Builder(self.graph)
        self.known: dict[ir.Value | None, Any] = {None: None}  # a value, or a list for a sequence

    def read(self, source: ir.Graph, origin: Origin | None = None) -> list[ir.Value]:
        for value in source.initializers.values():
            self.known[value] = constant(array_of(value))
        for node in (node for node in source if any(map(is_read, node.outputs))):
            self.builder.origin = origin or _origin(node, self.names_nodes)
            inputs = [self._own(self.known[value]) for value in node.inputs]
            self.known.update(zip(node.outputs, self._results(node, inputs), strict=False))
        return [self._own(self.known.get(value)) for value in source.outputs]

    @staticmethod
    def _own(value: Any) -> Any:
        return own_constant(value) if isinstance(value, ir.Value) and is_constant(value) else value

    def _results(self, node: ir.Node, inputs: list[Any]) -> list[Any]:
        build = self.builder
        given = attributes(node)
        match node.op_type if node.domain == "" else None:
            case None:
                raise self._refuse(node, f"it is from {node.domain}, not from standard ONNX")
            case "Constant":
                (content,) = given.values()
                return [constant(content.numpy() if hasattr(content, "numpy") else content)]
            case "Identity":
                return inputs
            case "Dropout":
                if inputs[2:] and inputs[2] is not None and scalar_of(inputs[2]) != 0:
                    raise self._refuse(node, "it is in training mode")
                return [inputs[0], constant(np.broadcast_to(True, shape_of(inputs[0])))]
            case "GatherND" | "ScatterND":
                inputs[1] = build.cast(inputs[1], np.int64)
            case "Resize":  # exporters fill the inputs that they do not use
                inputs = [
                    value if value is not None and size_of(value) else None for value in inputs
                ]
                if given.get("coordinate_transformation_mode") != "tf_crop_and_resize":
                    inputs[1:2] = [None]
            case "Shape":
                return [constant(shape_of(inputs[0])[given.get("start") : given.get("end")])]
            case "Size":
                return [constant(size_of(inputs[0]))]
            case "CastLike" | "Cast":
                to = given.get("to") or int(inputs[1].dtype)
                return [inputs[0] if inputs[0].dtype == to else build.op("Cast", inputs[0], to=to)]
            case "SplitToSequence":
                return [self._split(*inputs, **given)]
            case "SequenceConstruct":
                return [inputs]
            case "SequenceAt" if is_constant(inputs[1]):
                return [inputs[0][ints_of(inputs[1])[0]]]
            case "If" if is_constant(inputs[0]):
                return self.read(given["then_branch" if ints_of(inputs[0])[0] else "else_branch"])
        restate = RESTATED.get(node.op_type)
        if restate and (restated := restate(build, *inputs, **given)) is not None:
            return [restated]
        if (body := function_body(node, inputs, self.opset)) is not None:
            self.known.update(itertools.zip_longest(body.inputs, inputs))
            return self.read(body, build.origin)
        if any(attribute.type in _SUBGRAPHS for attribute in node.attributes.values()):
            raise self._refuse(node, "it branches or loops on the data")
        if any(isinstance(value, list) for value in inputs):
            raise self._refuse(node, "it works on a list of tensors")
        if node.op_type == "ConstantOfShape" and is_constant(inputs[0]):
            fill = given["value"].numpy() if "value" in given else np.zeros(1, np.float32)
            return [constant(np.full(ints_of(inputs[0]), fill.item(), fill.dtype))]
        count = len(node.outputs)
        if node.op_type in _STATISTICS_OUTPUTS and not any(map(is_read, node.outputs[1:])):
            count = 1
        try:
            return build.ops(node.op_type, inputs, given, count=count)
        except UnsupportedOperator:
            raise
        except Exception as error:  # onnxruntime's exceptions share no other base
            raise self._refuse(node, str(error)) from error

    def _split(
        self, x: ir.Value, split: ir.Value | None = None, axis: int = 0, keepdims: int = 1
    ) -> list[ir.Value]:
        axis %= rank_of(x)
        length = shape_of(x)[axis]
        if split is not None and rank_of(split):
            edges = [0, *itertools.accumulate(ints_of(split))]
        else:
            edges = [*range(0, length, 1 if split is None else ints_of(split)[0]), length]
        parts = [self.builder.slice(x, axis, *span) for span in itertools.pairwise(edges)]
        if split is None and not keepdims:
            return [self.builder.op("Squeeze", part, [axis]) for part in parts]
        return parts

    def _refuse(self, node: ir.Node, reason: str) -> UnsupportedOperator:
        return UnsupportedOperator(node.op_type, self.builder.origin, reason)


def _origin(node: ir.Node, named: bool) -> Origin:
    label = (node.name or f"{node.op_type}:{node.outputs[0].name}") if named else ""
    scopes = node.metadata_props.get(SCOPES)
    if scopes:
        # Both lists end with the operator itself, and the root module's path is "".
        paths = [path for path in ast.literal_eval(scopes)[:-1] if path]
        classes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.class_hierarchy", "[]"))
        return Origin(tuple(paths), classes[-2].rpartition(".")[2] if classes[1:] else "", label)
    # The TorchScript exporter names nodes /encoder/layer.0/attention/MatMul.
    names = [name for name in (node.name or "").split("/")[:-1] if name]
    return Origin(tuple(itertools.accumulate(names, "{}.{}".format)), node=label)
