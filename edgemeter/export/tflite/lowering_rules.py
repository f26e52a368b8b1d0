"""The rewrites after which every node has one TFLite operator."""

import onnx_ir as ir

from edgemeter.export.graph.builder import Builder
from edgemeter.export.graph.nodes import attribute, operand, optional_operand, result
from edgemeter.export.graph.values import dtype_of, shape_of
from edgemeter.export.limits import TfliteLimits
from edgemeter.export.rewrites import (
    arithmetic,
    folding,
    functions,
    indexing,
    movement,
    norms,
    plain_windows,
    products,
)
from edgemeter.export.rewrites.engine import Replacement, Rule, rule


def lowering_rules(limits: TfliteLimits) -> list[Rule]:
    """The rules to apply before writing a file for an interpreter with these limits."""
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
    if arithmetic.clip_bounds(node) in arithmetic.ACTIVATIONS and dtype_of(x).kind == "f":
        return None
    for op_type, index in (("Max", 1), ("Min", 2)):
        if (bound := optional_operand(node, index)) is not None:
            x = build.op(op_type, x, bound)
    return x


@rule("ArgMax", "ArgMin")
def position_without_its_axis(node: ir.Node, build: Builder) -> Replacement:
    """Write ArgMax or ArgMin without `keepdims`, which TFLite lacks, and a Reshape after it."""
    if not attribute(node, "keepdims", 1):
        return None
    return build.reshape(build.again(node, keepdims=0), shape_of(result(node)))
