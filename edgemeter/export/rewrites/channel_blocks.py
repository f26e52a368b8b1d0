"""A form for onnxruntime on x86, which keeps maps in blocks of channels between convolutions.

A Slice takes a map out of that layout and back, and so does the Concat that its parts meet in.
"""

from dataclasses import replace

import onnx_ir as ir

from edgemeter.export.graph.builder import Builder
from edgemeter.export.graph.layers import Weights, is_layer
from edgemeter.export.graph.nodes import (
    operand,
    operands,
    origin_of,
    producer,
    result,
)
from edgemeter.export.graph.values import shape_of
from edgemeter.export.rewrites.engine import Replacement, rule
from edgemeter.export.rewrites.merging import layer_like
from edgemeter.export.rewrites.movement import slice_of

BLOCK = 16  # channels, with AVX-512; 8 with AVX2
_ACTIVATIONS = ("HardSigmoid", "HardSwish", "LeakyRelu", "Mul", "Relu", "Sigmoid")
_MAX_STEPS = 2  # of an activation, as in x * sigmoid(x)


@rule("Slice")
def split_activated_conv(node: ir.Node, build: Builder) -> Replacement:
    """Write a slice of an activated convolution's channels as a convolution of its own."""
    whole = operand(node)
    cuts = [slice_of(reader) for reader in whole.consumers()]
    if whole.is_graph_output() or not all(cut and cut[0] == 1 for cut in cuts):
        return None
    widths = [shape_of(result(reader))[1] for reader in whole.consumers()]
    conv, steps = _activated_conv(whole)
    if conv is None or sum(widths) > shape_of(whole)[1] or any(x % BLOCK or not x for x in widths):
        return None
    weights, taken = Weights.of(conv), slice(*(slice_of(node) or ())[1:])
    part = replace(weights, kernel=weights.kernel[taken], bias=weights.bias[taken])
    build.origin = origin_of(conv)
    copies = {result(conv): layer_like(build, conv, operand(conv), part)}
    for step in steps:
        build.origin = origin_of(step)
        copies[result(step)] = build.again(step, *(copies[x] for x in operands(step)))
    return copies[whole]


def _activated_conv(activated: ir.Value) -> tuple[ir.Node | None, list[ir.Node]]:
    """The dense convolution that nothing but this activation reads, and the activation's nodes."""
    steps: list[ir.Node] = []
    sources = {activated}
    while len(steps) < _MAX_STEPS and (
        found := next(filter(None, (producer(x, *_ACTIVATIONS) for x in sources)), None)
    ):
        steps.insert(0, found)
        sources = sources - {result(found)} | set(operands(found))
    conv = producer(sources.pop(), "Conv") if len(sources) == 1 else None
    if conv is None or not is_layer(conv) or Weights.of(conv).groups > 1:
        return None, []
    inner = [result(node) for node in [conv, *steps][:-1]]
    is_private = all({*x.consumers()} <= {*steps} and not x.is_graph_output() for x in inner)
    return (conv, steps) if is_private else (None, [])
