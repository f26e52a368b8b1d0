"""Lowerings of the operators that work on each element by itself."""

import numpy as np
import onnx_ir as ir

from edgemeter.export.graph.nodes import attribute, operand, operands, result
from edgemeter.export.graph.values import dtype_of, is_constant, scalar_of, shape_of, size_of
from edgemeter.export.ncnn.emitter import Blob, Emitter, usual_shape
from edgemeter.export.ncnn.lowerings import lowers
from edgemeter.export.ncnn.param_file import Setting
from edgemeter.export.rewrites.arithmetic import clip_bounds

_UNARY = {"Abs": 0, "Neg": 1, "Floor": 2, "Ceil": 3, "Sqrt": 5, "Exp": 7, "Log": 8, "Sin": 9}
_UNARY |= {"Cos": 10, "Tan": 11, "Asin": 12, "Acos": 13, "Atan": 14, "Round": 18}
_TRUNCATE = 19
BINARY = {"Add": 0, "Sub": 1, "Mul": 2, "Div": 3, "Max": 4, "Min": 5, "Pow": 6, "Or": 4, "And": 5}
_SWAPPED = {"Sub": 7, "Div": 8, "Pow": 9}  # with the number on the left
_ELTWISE = {"Mul": 0, "Add": 1}  # that layer does not broadcast, and has a shorter loop
_OWN_LAYERS = {"Erf": "Erf", "Sigmoid": "Sigmoid", "Swish": "Swish", "Tanh": "TanH", "Relu": "ReLU"}


@lowers(*_UNARY)
def _unary(node: ir.Node, out: Emitter) -> Blob:
    return out.layer("UnaryOp", [out.blob(operand(node))], None, {0: _UNARY[node.op_type]})


@lowers(*_OWN_LAYERS, "Clip", "HardSigmoid", "HardSwish", "LeakyRelu")
def _activation(node: ir.Node, out: Emitter) -> Blob:
    kind = _OWN_LAYERS.get(node.op_type, node.op_type)
    settings: dict[int, Setting] = {}
    match node.op_type:
        case "Clip":
            settings = dict(enumerate(map(float, clip_bounds(node) or ())))
        case "HardSigmoid":
            settings = {0: attribute(node, "alpha", 0.2), 1: attribute(node, "beta", 0.5)}
        case "HardSwish":
            settings = {0: 1 / 6, 1: 0.5}
        case "LeakyRelu":
            kind, settings = "ReLU", {0: attribute(node, "alpha", 0.01)}
    return out.layer(kind, [without_depth(out.blob(operand(node)), out)], None, settings)


def without_depth(x: Blob, out: Emitter) -> Blob:
    """The blob with three axes at most. Some layers would stop after each channel's first plane."""
    return out.reshaped(x, (x.shape[0], x.shape[1] * x.shape[2], x.shape[3])) if x.shape[3:] else x


@lowers(*BINARY)
def _binary(node: ir.Node, out: Emitter) -> Blob:
    y = _combined(node.op_type, node, out)
    if node.op_type != "Div" or dtype_of(result(node)).kind not in "iu":
        return y
    # Some of ncnn's kernels divide by an estimate, and give 0.99999994 for 3 / 3.
    y = with_number("Mul", y, 1 + 2**-21, out)
    return out.layer("UnaryOp", [y], None, {0: _TRUNCATE})


def _combined(op_type: str, node: ir.Node, out: Emitter) -> Blob:
    a, b = operands(node)
    y = result(node)
    for x, other, swapped in ((a, b, False), (b, a, True)):
        if (number := scalar_of(other)) is not None and size_of(x) == size_of(y):
            return with_number(op_type, out.blob(x), number, out, swapped)
    if size_of(a) == size_of(b) == size_of(y):
        computed = [out.blob(x) for x in (a, b) if not is_constant(x)]
        # The shape of a map wins, so that a residual stream is reshaped once and not at each sum.
        first = max(computed, key=lambda x: len(x.shape) == 3 and x.shape[0] > 1)
        inputs = [out.blob(x, first.shape) for x in (a, b)]
        if op_type in _ELTWISE and len(first.shape) < 4:
            return out.layer("Eltwise", inputs, None, {0: _ELTWISE[op_type]})
        return out.layer("BinaryOp", inputs, None, {0: BINARY[op_type]})
    # ncnn broadcasts as numpy does only between equal ranks.
    shape = usual_shape(y)
    inputs = [out.blob(x, ((1,) * len(shape) + shape_of(x))[-len(shape) :]) for x in (a, b)]
    return out.layer("BinaryOp", inputs, shape, {0: BINARY[op_type]})


def with_number(op_type: str, x: Blob, number: float, out: Emitter, swapped: bool = False) -> Blob:
    """`x` combined with a number, which is on the left if `swapped`."""
    code = (BINARY | _SWAPPED if swapped else BINARY)[op_type]
    return out.layer("BinaryOp", [x], None, {0: code, 1: 1, 2: float(number)})


def product(a: Blob, b: Blob, out: Emitter) -> Blob:
    """The product of two blobs of one shape, with three axes at most."""
    return out.layer("Eltwise", [a, b], None, {0: _ELTWISE["Mul"]})


def _is_positive(x: Blob, out: Emitter) -> Blob:
    return out.layer("Threshold", [without_depth(x, out)], None, {0: 0.0})


@lowers("Greater")
def _greater(node: ir.Node, out: Emitter) -> Blob:
    return _is_positive(_combined("Sub", node, out), out)


@lowers("Not")
def _not(node: ir.Node, out: Emitter) -> Blob:
    return with_number("Sub", out.blob(operand(node)), 1, out, swapped=True)


@lowers("Cast")
def _cast(node: ir.Node, out: Emitter) -> Blob:
    x = out.blob(operand(node))
    old, new = dtype_of(operand(node)), dtype_of(result(node))
    if new == np.bool_:
        return _is_positive(out.layer("UnaryOp", [x], None, {0: _UNARY["Abs"]}), out)
    if new.kind in "iu" and old.kind == "f":
        return out.layer("UnaryOp", [x], None, {0: _TRUNCATE})
    return x
