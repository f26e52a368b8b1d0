"""Finds what would keep an ONNX file from loading on a target."""

from collections.abc import Iterable, Iterator

import onnx

from edgemeter.export.limits import OnnxLimits
from edgemeter.export.problems import Problem

_STANDARD = ("", "ai.onnx")
_ONNXRUNTIME_DOMAINS = ("ai.onnx.ml", "com.microsoft")


def find_problems(model: onnx.ModelProto, limits: OnnxLimits) -> Iterator[Problem]:
    """Each way in which the model goes past the limits."""
    opset = next((each.version for each in model.opset_import if each.domain in _STANDARD), 0)
    if opset > limits.opset:
        yield Problem(f"It is opset {opset}; {limits.runtime} takes up to {limits.opset}")
    if model.ir_version > limits.ir_version:
        yield Problem(
            f"It is IR {model.ir_version}; {limits.runtime} takes up to {limits.ir_version}"
        )
    for each in real_inputs(model.graph):
        if not limits.dynamic_shapes and None in (shape_of(each) or ()):
            dynamic = f"its shape is dynamic, so {limits.runtime} needs a profile to build it"
            yield Problem(dynamic, "Input", each.name)

    nodes = all_nodes(model)
    constants = _constants(model, nodes)
    functions = {(each.domain, each.name) for each in model.functions}
    for node in nodes:
        if (node.domain, node.op_type) in functions and limits.extensions:
            continue  # onnxruntime inlines it, and its body is among the nodes
        reason = _operator_problem(node, limits)
        if limits.refuses and not reason and (refused := limits.refuses(node, constants, opset)):
            reason = f"{limits.runtime} does not take it {refused}"
        if reason:
            yield Problem(reason, node.op_type, node.name or "".join(node.output[:1]))


def real_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """The graph's inputs without its weights, which old exporters list as inputs too."""
    weights = {each.name for each in graph.initializer}
    return [each for each in graph.input if each.name not in weights]


def shape_of(value: onnx.ValueInfoProto) -> tuple[int | None, ...] | None:
    """The value's declared shape, with None for a length, or a whole shape, that is left open."""
    if not value.type.tensor_type.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.dim_value > 0 else None for dim in value.type.tensor_type.shape.dim
    )


def all_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """Every node, including those in subgraphs and local functions."""
    bodies = [model.graph.node, *(each.node for each in model.functions)]
    return [node for body in bodies for node in _nested(body)]


def all_weights(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    """Every initializer, including those of subgraphs, and every tensor attribute."""
    attributes = [each for node in all_nodes(model) for each in node.attribute]
    return [
        *model.graph.initializer,
        *(weight for each in attributes for weight in each.g.initializer),
        *(each.t for each in attributes if each.HasField("t")),
    ]


def _nested(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from _nested(attribute.g.node)


def _constants(model: onnx.ModelProto, nodes: list[onnx.NodeProto]) -> set[str]:
    names = {"", *(each.name for each in all_weights(model))}  # "" is an input left out
    for node in nodes:
        if node.op_type in ("Constant", "Identity") and names.issuperset(node.input):
            names.update(node.output)
    return names


def _operator_problem(node: onnx.NodeProto, limits: OnnxLimits) -> str | None:
    if node.domain in _ONNXRUNTIME_DOMAINS and limits.extensions:
        return None
    if node.domain not in _STANDARD:
        return f"it is from {node.domain}, not from standard ONNX"
    if not limits.has(node.op_type) or not onnx.defs.has(node.op_type, limits.opset):
        return f"{limits.runtime} has no such operator"
    return None
