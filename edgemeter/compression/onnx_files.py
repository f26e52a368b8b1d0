"""A simplified graph as a plain ONNX model, and back, with each node's name and modules."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import torch

from edgemeter.export.graph.builder import Builder
from edgemeter.export.graph.editing import clone
from edgemeter.export.graph.naming import Names
from edgemeter.export.graph.nodes import attribute, operand, origin_of, result
from edgemeter.export.graph.reading import SCOPES, read_graph
from edgemeter.export.graph.values import dtype_of, rank_of, shape_of
from edgemeter.export.onnx.serialize import serialize
from edgemeter.export.rewrites import simplify
from edgemeter.export.rewrites.engine import Replacement, apply_rules, rule
from edgemeter.models.trained import METADATA_KEY
from edgemeter.runtimes.onnx_runtime import OnnxRunner
from edgemeter.runtimes.tensors import Adapter
from edgemeter.schemas.checkpoint import CheckpointMetadata
from edgemeter.schemas.task import DetectionOutput, TaskSpec
from edgemeter.tasks.base import Answering
from edgemeter.tasks.detection.own_head import head_file


class _OnAllCores(OnnxRunner):
    def _adjust(self, options: Any) -> None:
        options.intra_op_num_threads = torch.get_num_threads()
        # Waiting threads would hold their cores while photos are read, and into the training.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")


def name_nodes(graph: ir.Graph) -> None:
    """Give each node a name of its own, which its copies in smaller graphs keep."""
    names = Names()
    firsts = {name_of(node): node for node in reversed(graph) if name_of(node)}
    for name in firsts:
        names.unique(name)
    for node in graph:
        if firsts.get(name := name_of(node)) is not node:
            name = names.unique(name) if name else names.for_node(node, node.op_type)
            node.meta["origin"] = replace(origin_of(node), node=name)


def name_of(node: ir.Node) -> str:
    return origin_of(node).node


def as_onnx(graph: ir.Graph) -> onnx.ModelProto:
    """The graph in standard operators, in forms from which `from_onnx` gets the same graph."""
    graph = clone(graph)
    apply_rules(graph, [_linear_as_matmul, _normalize_as_standard_norm])
    name_nodes(graph)
    model = serialize(graph)
    for node, written in zip(graph, model.graph.node, strict=False):
        written.name = name_of(node)
        written.metadata_props.add(key=SCOPES, value=repr([*origin_of(node).paths, node.op_type]))
    return model


def model_file(graph: ir.Graph, spec: TaskSpec) -> bytes:
    """An ONNX file that says what it does, so that `export` needs no options for it."""
    shape = shape_of(graph.inputs[0])
    spec = spec_at_size(spec, shape)
    if head_file(spec):  # a file never makes edgemeter run code
        spec = spec.with_output(head=None)
    model = as_onnx(graph)
    metadata = CheckpointMetadata(task=spec, input_shape=shape)
    if spec.has_task or spec.preprocessing.checked:
        model.metadata_props.add(key=METADATA_KEY, value=metadata.model_dump_json())
    return model.SerializeToString()


def spec_at_size(spec: TaskSpec, shape: Sequence[int]) -> TaskSpec:
    is_detector = isinstance(spec.output, DetectionOutput)
    return spec.with_output(input_size=shape[2:]) if is_detector else spec


def answering(content: bytes, spec: TaskSpec) -> Answering:
    """An ONNX file as it answers in onnxruntime."""
    given = ir.from_proto(onnx.load_from_string(content)).graph.inputs[0]
    example = np.zeros(shape_of(given), dtype_of(given))
    runner = Adapter(_OnAllCores(content))
    return Answering(runner, example, spec_at_size(spec, example.shape))


def from_onnx(content: bytes) -> ir.Graph:
    source = ir.from_proto(onnx.load_from_string(content)).graph
    graph = read_graph(source, list(map(shape_of, source.inputs)), names_nodes=True)
    simplify(graph)
    name_nodes(graph)
    return graph


@rule("Linear")
def _linear_as_matmul(node: ir.Node, build: Builder) -> Replacement:
    product = build.op("MatMul", operand(node), build.transpose(operand(node, 1), [1, 0]))
    return build.add(product, operand(node, 2))


@rule("Normalize")
def _normalize_as_standard_norm(node: ir.Node, build: Builder) -> Replacement:
    x, shape = operand(node), shape_of(result(node))
    first, epsilon = attribute(node, "axes")[0], attribute(node, "epsilon")
    if first == rank_of(x) - 1:
        return build.op("LayerNormalization", x, np.ones(shape[-1], np.float32), epsilon=epsilon)
    ones = np.ones(math.prod(shape[:first]), np.float32)
    rows = build.reshape(x, (1, len(ones), -1))
    normal = build.op("InstanceNormalization", rows, ones, ones * 0, epsilon=epsilon)
    return build.reshape(normal, shape)
