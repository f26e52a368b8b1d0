"""Exact GELU from ncnn's vector layers. Its own GELU layer calls erfc for each value."""

import onnx_ir as ir

from edgemeter.export.graph.nodes import attribute, operand, result
from edgemeter.export.graph.values import size_of
from edgemeter.export.ncnn.elementwise import product, with_number, without_depth
from edgemeter.export.ncnn.emitter import Blob, Emitter
from edgemeter.export.ncnn.lowerings import lowers

# The normal distribution is sigmoid(x P), with P a quadratic in z = _NUMERATOR / (x^2 + _SHIFT).
# This minimax fit is within 2.1e-6 of it, and z stays small where x^2 overflows float16.
_SHIFT, _NUMERATOR = 26.6590043, -149.330787
_CURVATURE, _CONSTANT = 0.0583380661, 5.36677295
_MIN_VALUES = 256  # for fewer, eight calls cost more than erfc


@lowers("Gelu")
def _gelu(node: ir.Node, out: Emitter) -> Blob:
    x = without_depth(out.blob(operand(node)), out)
    by_tanh = attribute(node, "approximate") == "tanh"
    if by_tanh or size_of(result(node)) < _MIN_VALUES:
        return out.layer("GELU", [x], None, {0: by_tanh})
    shifted = with_number("Add", product(x, x, out), _SHIFT, out)
    z = with_number("Div", shifted, _NUMERATOR, out, swapped=True)
    varying = out.layer("HardSwish", [z], None, {0: _CURVATURE, 1: 1.0})  # z (a z + 1), in one pass
    logit = product(x, with_number("Add", varying, _CONSTANT, out), out)
    return product(x, out.layer("Sigmoid", [logit]), out)
