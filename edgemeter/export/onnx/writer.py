"""Writes the simplified graph as an ONNX file for one target."""

import numpy as np
import onnx
import onnx_ir as ir

from edgemeter.export import metadata
from edgemeter.export.graph.builder import Builder, new_value
from edgemeter.export.graph.editing import clone, drop_if_unread, replace
from edgemeter.export.graph.nodes import (
    OPSET,
    attribute,
    operand,
    operands,
    private_producer,
    result,
    unsupported,
)
from edgemeter.export.graph.qparams import is_integer
from edgemeter.export.graph.values import is_float, shape_of
from edgemeter.export.layout.assign import assign_layouts
from edgemeter.export.layout.placer import Rules
from edgemeter.export.limits import Cpu
from edgemeter.export.onnx.limits import OnnxLimits
from edgemeter.export.onnx.qdq import as_qdq
from edgemeter.export.onnx.serialize import serialize
from edgemeter.export.rewrites import (
    channel_blocks,
    cpu,
    functions,
    norms,
    plain_windows,
    stems,
    windows,
)
from edgemeter.export.rewrites.arithmetic import constant_operand
from edgemeter.export.rewrites.engine import Replacement, apply_rules, rule
from edgemeter.export.rewrites.fallbacks import integers, recurrent, sampling, volumes

# onnxruntime has fast code for such swaps. Any other Transpose is about ten times slower.
_LAYOUT = Rules(channels_last=False, max_rank=4, swaps_only=True)
_NEWER_OPERATORS = [
    functions.gelu_by_its_formula,
    functions.hard_swish_by_its_formula,
    functions.mish_by_its_formula,
]


def write_onnx(graph: ir.Graph, limits: OnnxLimits) -> bytes:
    """The bytes of an ONNX file that keeps to `limits`. The graph is left unchanged."""
    text = graph.metadata_props.get(metadata.KEY)
    is_frame = metadata.takes_frames(graph)
    graph = clone(graph)
    lacking = [
        form for form in _NEWER_OPERATORS if not onnx.defs.has(form.op_types[0], limits.opset)
    ]
    _fold_integer_padding(graph)
    if limits.opset < OPSET:
        lacking += [sampling.grid_sample_as_gathers, volumes.pool_planes_then_depth]
    if not limits.has("Mod"):
        lacking.append(integers.remainder_by_division)
    if limits.missing_kernels:
        lacking += [integers.integers_in_float, sampling.gather_from_the_front]
        lacking.append(functions.activation_by_its_formula.only("Softplus"))  # theirs reaches 0
    tidying = [
        norms.exact_on_flat_rows if limits.missing_kernels else norms.exact_on_flat_planes,
        windows.spell_out_window,
        integers.remainder_by_division.unless(_is_in_every_opset),
        *functions.RULES,
        *integers.RULES,
        plain_windows.pool_without_ceil_mode,
        # onnxruntime lacks the layout in which the batch comes first.
        recurrent.unroll_recurrent_layer.unless(lambda node: not attribute(node, "layout")),
    ]
    apply_rules(graph, [*lacking, *tidying])
    if limits.tuned_for == Cpu.X86:
        apply_rules(graph, channel_blocks.RULES)
    if limits.tuned_for:  # on Arm, onnxruntime has no kernel for a convolution but im2col
        apply_rules(graph, cpu.IM2COL if limits.tuned_for == Cpu.ARM else cpu.CHANNELS_FIRST)
    else:  # on a CPU the small convolution of patches takes fewer instructions
        apply_rules(graph, [stems.space_to_depth_into_conv])
    graph = assign_layouts(graph, _LAYOUT)
    if any(map(is_integer, graph)):
        graph = as_qdq(graph, limits.signed_weights)
    if onnx.defs.has("LayerNormalization", limits.opset):
        apply_rules(graph, [affine_norm_as_layer_norm])
    apply_rules(graph, [linear_as_gemm, rsqrt_in_two_steps, normalize_as_instance_norm])
    for node in graph:
        if not limits.has(node.op_type):
            raise unsupported(node, f"{limits.runtime} has no such operator")
    if is_frame:
        _take_channels_last(graph)
    model = serialize(graph, limits.opset, limits.ir_version)
    if text:
        model.metadata_props.add(key=metadata.KEY, value=text)
    return model.SerializeToString()


def _take_channels_last(graph: ir.Graph) -> None:
    """Make the input (1, H, W, 3), as a frame is. Its Cast comes first, as TensorRT wants."""
    (planes,) = graph.inputs
    build = Builder(graph, graph[0])
    _, channels, *size = shape_of(planes)
    graph.inputs[0] = frame = new_value((1, *size, channels), np.dtype(np.uint8), planes.name)
    floats = build.op("Transpose", build.cast(frame, np.float32), perm=[0, 3, 1, 2])
    for cast in list(planes.consumers()):
        replace(graph, result(cast), floats)
        drop_if_unread(graph, cast)


def _is_in_every_opset(remainder: ir.Node) -> bool:
    """Whether the Mod is of integers or has the sign of x. Before opset 28 there is no other."""
    return bool(attribute(remainder, "fmod")) or not is_float(operand(remainder))


def _fold_integer_padding(graph: ir.Graph) -> None:
    """Fold Pad nodes back into convolutions: quantization took them out for TFLite's sake."""
    for node in [node for node in graph if node.op_type == "Conv"]:
        if isinstance(padded := windows.fold_padding.rewrite(node, Builder(graph, node)), ir.Value):
            padded.meta.update(result(node).meta)
            replace(graph, result(node), padded)
            drop_if_unread(graph, node)


@rule("Linear")
def linear_as_gemm(node: ir.Node, build: Builder) -> Replacement:
    """Write Linear as a Gemm, with its bias even if that is zero.

    Without one, TensorRT 8.2 refuses it, and onnxruntime 1.10 fuses it into a node that it lacks.
    """
    return build.op("Gemm", *operands(node), transB=1)


@rule("Rsqrt")
def rsqrt_in_two_steps(node: ir.Node, build: Builder) -> Replacement:
    return build.op("Reciprocal", build.op("Sqrt", operand(node)))


@rule("Add")
def affine_norm_as_layer_norm(node: ir.Node, build: Builder) -> Replacement:
    """Write a Normalize, with the factor and offset after it, as one LayerNormalization."""
    scaling = private_producer(operand(node), "Mul")
    norm = None if scaling is None else private_producer(operand(scaling), "Normalize")
    if scaling is None or norm is None:
        return None
    affine = [constant_operand(scaling), constant_operand(node)]
    if any(array is None or array.shape != shape_of(result(norm))[-1:] for array in affine):
        return None
    epsilon = attribute(norm, "epsilon")
    return build.op("LayerNormalization", operand(norm), *affine, epsilon=epsilon)


@rule("Normalize")
def normalize_as_instance_norm(node: ir.Node, build: Builder) -> Replacement:
    """Write Normalize as InstanceNormalization.

    Every opset has it, and onnxruntime runs it faster than LayerNormalization.
    """
    shape = shape_of(result(node))
    rows = build.reshape(operand(node), (1, -1, shape[-1]))
    ones = np.ones(shape_of(rows)[1], np.float32)
    epsilon = attribute(node, "epsilon")
    normal = build.op("InstanceNormalization", rows, ones, ones * 0, epsilon=epsilon)
    return build.reshape(normal, shape)
