"""From the simplified graph to the bytes of a TFLite file for one target."""

import onnx_ir as ir

from edgemeter.export.graph.access import (
    attribute,
    dtype_of,
    operand,
    optional_operand,
    result,
    shape_of,
    unsupported,
)
from edgemeter.export.graph.builder import Builder
from edgemeter.export.graph.editing import clone
from edgemeter.export.layout.assign import assign_layouts
from edgemeter.export.layout.placer import Rules
from edgemeter.export.rewrites import (
    arithmetic,
    cpu,
    folding,
    functions,
    indexing,
    movement,
    norms,
    plain_windows,
    products,
)
from edgemeter.export.rewrites.engine import Replacement, Rule, apply_rules, rule
from edgemeter.export.targets import TfliteLimits
from edgemeter.export.tflite.emitter import ACTIVATIONS, Emitter
from edgemeter.export.tflite.lowerings import LOWERINGS

_LAYOUT = Rules(channels_last=True, max_rank=4)


def write_tflite(graph: ir.Graph, limits: TfliteLimits) -> bytes:
    graph = clone(graph)
    apply_rules(graph, cpu.CHANNELS_LAST)
    apply_rules(graph, _lowering_rules(limits))
    graph = assign_layouts(graph, _LAYOUT)
    _give_outputs_their_own_tensors(graph)
    out = Emitter(graph, limits)
    for node in graph:
        if node.op_type not in LOWERINGS:
            raise unsupported(node, f"edgemeter cannot express it in {limits.runtime}")
        if node not in out.fused:
            LOWERINGS[node.op_type](node, out)
    return out.finish()


def _lowering_rules(limits: TfliteLimits) -> list[Rule]:
    without_gelu = [functions.erf_by_polynomial, functions.gelu_by_its_formula]
    return [
        *([functions.erf_by_polynomial.only("Erf")] if limits.has("GELU") else without_gelu),
        functions.mish_by_its_formula,
        functions.activation_by_its_formula,
        functions.reciprocal_as_division,
        norms.normalize_in_steps,
        indexing.repeat_by_common_operators,
        products.even_out_matmul,
        products.cumulative_sum_as_linear,
        clip_as_min_and_max,
        position_without_its_axis,
        *plain_windows.RULES,
        # What these leave behind is tidied and folded like the rest.
        *movement.RULES,
        *arithmetic.RULES,
        *functions.RULES,
        folding.fold_into_previous_layer,
        folding.fold_into_next_layers,
    ]


@rule("Clip")
def clip_as_min_and_max(node: ir.Node, build: Builder) -> Replacement:
    x = operand(node)
    if arithmetic.clip_bounds(node) in ACTIVATIONS and dtype_of(x).kind == "f":
        return None
    for op_type, index in (("Max", 1), ("Min", 2)):
        if (bound := optional_operand(node, index)) is not None:
            x = build.op(op_type, x, bound)
    return x


@rule("ArgMax", "ArgMin")
def position_without_its_axis(node: ir.Node, build: Builder) -> Replacement:
    if not attribute(node, "keepdims", 1):
        return None
    return build.reshape(build.again(node, keepdims=0), shape_of(result(node)))


def _give_outputs_their_own_tensors(graph: ir.Graph) -> None:
    """An output that is also an input, a constant or another output is copied by a Reshape."""
    for index, value in enumerate(graph.outputs):
        if value.producer() is None or value in graph.outputs[:index]:
            copy = ir.node(
                "Reshape", [value], outputs=[ir.Value(shape=value.shape, type=value.type)]
            )
            graph.append(copy)
            graph.outputs[index] = result(copy)
