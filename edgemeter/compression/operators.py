"""The kinds of operator in a simplified graph, by what they do to a tensor's axes."""

import onnx_ir as ir

from edgemeter.export.graph.nodes import attribute, operand, result
from edgemeter.export.graph.values import ints_of, is_constant, rank_of
from edgemeter.export.rewrites.arithmetic import REDUCTIONS
from edgemeter.export.rewrites.movement import slice_of

_ACTIVATIONS = "Clip Elu Gelu HardSigmoid HardSwish LeakyRelu Mish PRelu Relu Sigmoid Softplus Tanh"
_ARITHMETIC = "Abs Add Div Erf Exp Log Max Min Mul Pow Reciprocal Sqrt Sub Where"
ACTIVATIONS = tuple(_ACTIVATIONS.split())
ELEMENTWISE = (*ACTIVATIONS, *_ARITHMETIC.split())
WINDOWED = ("AveragePool", "MaxPool", "Resize")  # each channel of a map by itself
MOVERS = ("Reshape", "Transpose")


def axes_of(node: ir.Node) -> list[int] | None:
    """The axes that a node works along, if it keeps the rank and leaves the others alone."""
    rank = rank_of(result(node))
    has_constant_axes = len(node.inputs) > 1 and is_constant(node.inputs[1])
    match node.op_type:
        case "Normalize":
            return attribute(node, "axes")
        case "Softmax" | "LogSoftmax":
            return [attribute(node, "axis")]
        case "Gather" if has_constant_axes and rank_of(operand(node, 1)) == 1:
            return [attribute(node, "axis", 0) % rank]
        case "Slice" if cut := slice_of(node):
            return [cut[0]]
        case "Pad" if has_constant_axes:
            pads = ints_of(operand(node, 1))
            return [axis for axis in range(rank) if pads[axis] or pads[axis + rank]]
        case op_type if op_type in REDUCTIONS and has_constant_axes:
            return ints_of(operand(node, 1))
    return None
