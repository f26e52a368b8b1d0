"""What would keep an ONNX file from loading on a target."""

from collections.abc import Iterator

import onnx

from edgemeter.export.targets import OnnxLimits

_STANDARD = ("", "ai.onnx")


def onnx_problems(model: onnx.ModelProto, limits: OnnxLimits) -> list[str]:
    problems = []
    opset = next((each.version for each in model.opset_import if each.domain in _STANDARD), 0)
    if opset > limits.opset:
        problems.append(f"It is opset {opset}; {limits.runtime} takes up to {limits.opset}.")
    if model.ir_version > limits.ir_version:
        problems.append(
            f"It is IR {model.ir_version}; {limits.runtime} takes up to {limits.ir_version}."
        )
    for node in _all_nodes(model.graph):
        if reason := _node_problem(node, limits):
            problems.append(f"{node.op_type} at {node.name or node.output[0]}: {reason}.")
    return problems


def _all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _all_nodes(attribute.g)


def _node_problem(node: onnx.NodeProto, limits: OnnxLimits) -> str | None:
    if node.domain not in _STANDARD:
        return f"it is from {node.domain}, not from standard ONNX"
    if not limits.has(node.op_type) or not onnx.defs.has(node.op_type, limits.opset):
        return f"{limits.runtime} has no such operator"
    return None
