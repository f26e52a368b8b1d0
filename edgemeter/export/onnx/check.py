"""Finds what would keep an ONNX file from loading on a target."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import onnx

from edgemeter.export.onnx.limits import NodeContext, OnnxLimits
from edgemeter.export.onnx.nodes import has_no_offset
from edgemeter.export.problems import Problem

Shape = tuple[int | None, ...]

QDQ = ("QuantizeLinear", "DequantizeLinear")
_QUANTIZED = re.compile(r"(De|Dynamic)[Qq]uantize|QLinear|QGemm")
_STANDARD = ("", "ai.onnx")
_ONNXRUNTIME_DOMAINS = ("ai.onnx.ml", "com.microsoft")


def find_problems(model: onnx.ModelProto, limits: OnnxLimits) -> Iterator[Problem]:
    """Each way in which the model goes past the limits."""
    opset = opset_of(model)
    if opset > limits.opset:
        yield Problem(f"It is opset {opset}; {limits.runtime} takes up to {limits.opset}")
    if (version := model.ir_version) > limits.ir_version:
        yield Problem(f"It is IR {version}; {limits.runtime} takes up to {limits.ir_version}")
    for value in real_inputs(model.graph):
        if not limits.dynamic_shapes and None in (shape_of(value) or ()):
            dynamic = f"its shape is dynamic, so {limits.runtime} needs a profile to build it"
            yield Problem(dynamic, "Input", value.name)

    nodes = all_nodes(model)
    constants = _constants(model, nodes)
    values = _inferred_values(model) if limits.missing_kernels or limits.refuses else []
    types = {value.name: dtype_name(value) for value in values}
    context = NodeContext(opset, constants, {value.name: shape_of(value) for value in values})
    if limits.casts_inputs:
        read = {name for node in nodes if node.op_type != "Cast" for name in node.input}
        types |= {value.name: "" for value in model.graph.input if value.name not in read}
    for value in (*real_inputs(model.graph), *model.graph.output):
        if (dtype := types.get(value.name)) in limits.missing_types:
            lacking = f"it is {dtype}, a type that {limits.runtime} lacks"
            yield Problem(lacking, "Tensor", value.name)
    functions = {(function.domain, function.name) for function in model.functions}
    for node in nodes:
        if (node.domain, node.op_type) in functions and limits.local_functions:
            continue  # the runtime inlines it, and its body is among the nodes
        reason = _operator_problem(node, limits) or _type_problem(node, types, limits)
        if limits.refuses and not reason and (refused := limits.refuses(node, context)):
            reason = f"{limits.runtime} does not take it {refused}"
        if reason:
            yield Problem(reason, node.op_type, node.name or "".join(node.output[:1]))


def opset_of(model: onnx.ModelProto) -> int:
    return next((opset.version for opset in model.opset_import if opset.domain in _STANDARD), 0)


def is_quantized(model: onnx.ModelProto) -> bool:
    """Whether the model has QDQ or integer operators."""
    return any(_QUANTIZED.match(node.op_type) for node in all_nodes(model))


def is_symmetric(model: onnx.ModelProto) -> bool:
    """Whether the model is quantized by symmetric QDQ nodes alone, as TensorRT needs."""
    nodes = all_nodes(model)
    constants = _constants(model, nodes)
    quantized = (node for node in nodes if _QUANTIZED.match(node.op_type))
    return all(node.op_type in QDQ and has_no_offset(node, constants) for node in quantized)


def real_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """The graph's inputs without its weights, which old exporters list as inputs too."""
    weights = {weight.name for weight in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def shape_of(value: onnx.ValueInfoProto) -> Shape | None:
    """The value's declared shape, with None for a length, or a whole shape, that is left open."""
    tensor = value.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return tuple(dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim)


def all_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """Every node, including those in subgraphs and local functions."""
    bodies = [model.graph.node, *(function.node for function in model.functions)]
    return [node for body in bodies for node in _nested(body)]


def all_weights(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    """Every initializer, including those of subgraphs, and every tensor attribute."""
    attributes = [attribute for node in all_nodes(model) for attribute in node.attribute]
    in_subgraphs = [weight for attribute in attributes for weight in attribute.g.initializer]
    in_attributes = [attribute.t for attribute in attributes if attribute.HasField("t")]
    return [*model.graph.initializer, *in_subgraphs, *in_attributes]


def _nested(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from _nested(attribute.g.node)


def _constants(model: onnx.ModelProto, nodes: list[onnx.NodeProto]) -> dict[str, Any]:
    """Each constant's TensorProto, by name. The name "" is an input that is left out."""
    constants: dict[str, Any] = {"": None} | {weight.name: weight for weight in all_weights(model)}
    for node in nodes:
        if node.op_type == "Constant":
            tensors = (attribute.t for attribute in node.attribute if attribute.HasField("t"))
            constants[node.output[0]] = next(tensors, None)
        elif node.op_type == "Identity" and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]]
    return constants


def _inferred_values(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """The type and shape of each computed tensor, as far as they can be inferred."""
    graph = model.graph
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        graph = onnx.shape_inference.infer_shapes(model).graph
    return [*real_inputs(graph), *graph.value_info, *graph.output]


def dtype_name(value: onnx.ValueInfoProto) -> str:
    """numpy's name for the value's declared type."""
    kind = value.type.tensor_type.elem_type
    known = kind in onnx.helper.get_all_tensor_dtypes()
    return onnx.helper.tensor_dtype_to_np_dtype(kind).name if known else "object"


def _type_problem(node: onnx.NodeProto, types: Mapping[str, str], limits: OnnxLimits) -> str | None:
    data = node.input[1:2] if node.op_type == "Where" else node.input[:1]
    for dtype in filter(None, map(types.get, (*data, *node.output))):
        if dtype in limits.missing_types:
            return f"it works on {dtype}, a type that {limits.runtime} lacks"
    dtype = types.get(data[0], "") if data else ""
    if node.op_type in limits.missing_kernels.get(dtype, "").split():
        return f"{limits.runtime} has no kernel for it in {dtype}"
    return None


def _operator_problem(node: onnx.NodeProto, limits: OnnxLimits) -> str | None:
    if node.domain in _ONNXRUNTIME_DOMAINS and limits.extensions:
        return None
    if node.domain not in _STANDARD:
        return f"it is from {node.domain}, not from standard ONNX"
    if not limits.has(node.op_type) or not onnx.defs.has(node.op_type, min(limits.opset, 1000)):
        return f"{limits.runtime} has no such operator"
    return None
