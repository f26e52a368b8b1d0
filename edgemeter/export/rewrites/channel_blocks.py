"""Forms for onnxruntime on x86, which keeps maps in blocks of channels between convolutions.

A Slice takes a map out of that layout and back, and a Concat copies it.
"""

from dataclasses import replace
from functools import reduce

import numpy as np
import onnx_ir as ir

from edgemeter.export.graph.builder import Builder
from edgemeter.export.graph.layers import Weights, is_layer, is_pointwise
from edgemeter.export.graph.nodes import (
    attribute,
    operand,
    operands,
    origin_of,
    private_producer,
    producer,
    result,
)
from edgemeter.export.graph.values import shape_of, size_of
from edgemeter.export.rewrites.engine import Replacement, rule
from edgemeter.export.rewrites.merging import layer_like
from edgemeter.export.rewrites.movement import slice_of

BLOCK = 16  # channels, with AVX-512; 8 with AVX2
_ACTIVATIONS = ("HardSigmoid", "HardSwish", "LeakyRelu", "Mul", "Relu", "Sigmoid")
_MIN_JOINED = 300_000  # values; a smaller map is copied within the cache, which is cheaper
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


@rule("Conv")
def mix_without_joining(node: ir.Node, build: Builder) -> Replacement:
    """Write a 1x1 convolution of concatenated maps as a sum of ones, which add in place."""
    joined = private_producer(operand(node), "Concat")
    if joined is None or attribute(joined, "axis") != 1 or not is_layer(node):
        return None
    weights, widths = Weights.of(node), [shape_of(x)[1] for x in operands(joined)]
    if not is_pointwise(node) or weights.groups > 1 or len(widths) < 2:
        return None
    if size_of(result(joined)) < _MIN_JOINED:
        return None
    if any(width % BLOCK for width in (*widths, len(weights.bias))):
        return None
    kernels = np.split(weights.kernel, np.cumsum(widths)[:-1], 1)
    terms = (
        layer_like(build, node, x, Weights(kernel, weights.bias * (at == 0)))
        for at, (x, kernel) in enumerate(zip(operands(joined), kernels, strict=True))
    )
    return reduce(build.add, terms)


RULES = [split_activated_conv, mix_without_joining]
