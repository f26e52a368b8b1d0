"""The layout pass, which gives every operator its inputs in the memory order that it needs."""

import onnx_ir as ir

from edgemeter.export.graph.builder import new_value
from edgemeter.export.graph.editing import output_names, set_outputs
from edgemeter.export.graph.nodes import origin_of
from edgemeter.export.graph.values import dtype_of, rank_of, shape_of
from edgemeter.export.layout import channels_first, operators, products
from edgemeter.export.layout.orders import whole_axes
from edgemeter.export.layout.placer import Placer, Rules
from edgemeter.export.rewrites.arithmetic import REDUCTIONS
from edgemeter.export.rewrites.windows import WINDOWS

_UNARY = (
    "Abs Cast Ceil Clip Cos Dequantize Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Log "
    "Neg Not Quantize Reciprocal Relu Round Rsqrt Sigmoid Sin Softplus Sqrt Swish Tanh"
)
_BROADCASTING = (
    "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mul Or Pow Sub Where"
)
_PLACEMENTS: dict[str, operators.Placement] = {
    **dict.fromkeys(_UNARY.split(), operators.unary),
    **dict.fromkeys(_BROADCASTING.split(), operators.broadcasting),
    **dict.fromkeys((*WINDOWS, "Resize"), operators.feature_map),
    **dict.fromkeys(REDUCTIONS, operators.reduction),
    **dict.fromkeys(("Softmax", "LogSoftmax", "LpNormalization", "Normalize"), operators.over_rows),
    "Transpose": operators.transpose,
    "Reshape": operators.reshape,
    "Concat": operators.concat,
    "Slice": operators.slice_,
    "Gather": operators.gather,
    "Pad": operators.pad,
    "Conv": products.convolution,
    "Linear": products.linear,
    "MatMul": products.matmul,
}


def assign_layouts(graph: ir.Graph, rules: Rules) -> ir.Graph:
    """A new graph that computes the same, with every tensor laid out by `rules`.

    Rank-4 inputs and outputs follow `rules.channels_last`; all others stay as they are.
    """
    placer = Placer(rules)
    placements = _PLACEMENTS | (channels_first.PLACEMENTS if rules.tokens_as_pixels else {})

    def axes_outside(value: ir.Value) -> tuple[int, ...]:
        return placer.map_axes if rank_of(value) == 4 else tuple(range(rank_of(value)))

    for value in graph.inputs:
        shape = shape_of(value)
        axes = axes_outside(value)
        tensor = new_value([shape[axis] for axis in axes], dtype_of(value), value.name)
        tensor.meta.update(value.meta)
        placer.graph.inputs.append(tensor)
        placer.put(value, tensor, whole_axes(shape, axes))
    for node in graph:
        placer.build.origin = origin_of(node)
        placements.get(node.op_type, operators.as_in_pytorch)(node, placer)
    outputs = [placer.get_axes(value, axes_outside(value)) for value in graph.outputs]
    set_outputs(placer.graph, outputs, output_names(graph))
    return placer.graph
