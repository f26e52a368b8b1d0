"""Layouts that treat a transformer's tokens as the pixels of a map, with the channels first.

For a runtime whose quickest product is a 1x1 convolution. Such a map is (1, channels, 1, tokens).
"""

import itertools
from collections.abc import Sequence

import onnx_ir as ir

from edgemeter.export.graph.layers import Weights, channel_axis, is_layer
from edgemeter.export.graph.nodes import (
    attribute,
    only_consumer,
    operand,
    operands,
    reachable,
    result,
)
from edgemeter.export.graph.values import rank_of, shape_of, size_of
from edgemeter.export.layout import operators, orders, products
from edgemeter.export.layout.operators import Placement, emit, parameters
from edgemeter.export.layout.orders import Digit, Order, size, whole_axes
from edgemeter.export.layout.placer import Placer
from edgemeter.export.rewrites.windows import WINDOWS

_PROJECTING = ("Linear", "Mul", "Reshape", "Slice", "Transpose")  # between a norm and attention


def linear(node: ir.Node, placer: Placer) -> None:
    """Place a linear layer. It reads rows or a map, and writes a map unless rows are wanted."""
    x, y, axis = operand(node), result(node), channel_axis(node)
    width, new_width = shape_of(x)[axis], shape_of(y)[axis]
    count = size_of(x) // width
    if not is_layer(node) or min(count, width, new_width) == 1:
        return products.linear(node, placer)
    old, new = Digit(axis, 1, width), Digit(axis, 1, new_width)
    present = [orders.without(copy.order, [axis]) for copy in placer.copies(x)]
    choices = [*((old, *rows) for rows in present), *((*rows, old) for rows in present)]
    order = min(choices, key=lambda choice: placer.cost(x, choice))
    rows, from_map = orders.without(order, [axis]), order[0] == old
    tensor = placer.get(x, order, (1, width, 1, count) if from_map else (count, width))
    inputs = [tensor, *parameters(node, placer)]
    if _is_wanted_as_rows(y, placer):
        return emit(node, placer, inputs, (count, new_width), (*rows, new))
    if not from_map:
        return emit(node, placer, inputs, (1, new_width, 1, count), (new, *rows))
    weights = Weights.of(node)
    return placer.put(y, placer.build.conv(tensor, weights.kernel, weights.bias), (new, *rows))


def _is_wanted_as_rows(y: ir.Value, placer: Placer) -> bool:
    """Whether a layer's result becomes an output, or joins a sum whose channels lie last."""
    last = rank_of(y) - 1
    while (reader := only_consumer(y)) and shape_of(result(reader)) == shape_of(y):
        if reader.op_type in ("Linear", "MatMul", "Attention", "Transpose"):
            return False
        for term in products.summed_with(y):
            if copies := placer.copies(term):
                return all(copy.order[-1].axis == last for copy in copies)
        y = result(reader)
    return y.is_graph_output()


def over_channels(node: ir.Node, placer: Placer) -> None:
    """Place a norm or a softmax across a map's channels, if that is how its input lies."""
    x = operand(node)
    axis, *others = attribute(node, "axes") or [attribute(node, "axis", -1) % rank_of(x)]
    width = shape_of(x)[axis]
    channels = Digit(axis, 1, width)
    present = [copy.order for copy in placer.copies(x)]
    maps = [order for order in present if order[:1] == (channels,)]
    if others or not maps or any(order[-1] == channels for order in present):
        return operators.over_rows(node, placer)
    changes: dict[str, object] = {"axes": [1]} if "axes" in node.attributes else {"axis": 1}
    order, shape = maps[0], (1, width, 1, size_of(x) // width)
    if _feeds_attention(node):
        # It needs the tokens in order. Moved here, they move once for the whole stream.
        order = (channels, *orders.without(whole_axes(shape_of(x)), [axis]))
    return emit(node, placer, [placer.get(x, order, shape)], shape, order, **changes)


def _feeds_attention(norm: ir.Node) -> bool:
    """Whether the norm's result goes into products of tokens, and is not read as a map too."""

    def onwards(node: ir.Node) -> Sequence[ir.Node]:
        return node.successors() if node is norm or node.op_type in _PROJECTING else ()

    reached = {node.op_type for node in reachable([norm], onwards)}
    return bool(reached & {"Attention", "MatMul"}) and reached.isdisjoint(WINDOWS)


def attention(node: ir.Node, placer: Placer) -> None:
    """Place softmax(q @ k) @ v on maps of (heads times features, batch, tokens).

    Its heads are whichever of the leading axes lie outside the features of `q`.
    """
    q, k, v = operands(node)
    second_last, last = rank_of(q) - 2, rank_of(q) - 1
    lying = orders.without(placer.copies(q)[0].order, [second_last])
    heads = tuple(itertools.takewhile(lambda digit: digit.axis != last, lying))
    batch = orders.without(lying[len(heads) :], [last])

    def as_map(x: ir.Value, features: int, tokens: int) -> tuple[Order, tuple[int, ...]]:
        shape = shape_of(x)
        order = heads + whole_axes(shape, [features]) + batch + whole_axes(shape, [tokens])
        return order, (1, size(heads) * shape[features], size(batch), shape[tokens])

    inputs = [
        placer.get(q, *as_map(q, last, second_last)),
        placer.get(k, *as_map(k, second_last, last)),
        placer.get(v, *as_map(v, last, second_last)),
    ]
    order, shape = as_map(result(node), last, second_last)
    emit(node, placer, inputs, shape, order, heads=size(heads))


PLACEMENTS: dict[str, Placement] = {
    "Linear": linear,
    "Normalize": over_channels,
    "Softmax": over_channels,
    "Attention": attention,
}
