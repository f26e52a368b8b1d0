"""Layouts for linear layers and matrix products, which do not care how rows are ordered."""

import onnx_ir as ir

from edgemeter.export.graph.layers import channel_axis, is_layer, is_pointwise
from edgemeter.export.graph.nodes import attribute, only_consumer, operand, operands, result
from edgemeter.export.graph.values import is_constant, rank_of, shape_of, size_of
from edgemeter.export.layout import orders
from edgemeter.export.layout.operators import as_in_pytorch, emit, feature_map, parameters
from edgemeter.export.layout.orders import Digit, Order, size, whole_axes
from edgemeter.export.layout.placer import Placer


def convolution(node: ir.Node, placer: Placer) -> None:
    """Place a convolution. With channels last, a plain 1x1 one is placed as a linear layer."""
    plain = is_layer(node) and is_pointwise(node) and attribute(node, "group") == 1
    place = linear if plain and placer.rules.channels_last else feature_map
    place(node, placer)


def linear(node: ir.Node, placer: Placer) -> None:
    """Place a linear layer with its channels last, and its rows in the order that moves least."""
    x = operand(node)
    axis = channel_axis(node)
    width, new_width = shape_of(x)[axis], shape_of(result(node))[axis]
    # If the data has to move anyway, let it arrive in the order that a residual sum will want.
    choices = [
        (orders.without(copy.order, [axis]), shape_of(copy.tensor))
        for value in (*summed_with(result(node)), x)
        for copy in placer.copies(value)
    ]
    channels = Digit(axis, 1, width)
    rows, like = min(choices, key=lambda choice: placer.cost(x, (*choice[0], channels)))
    count = size_of(x) // width
    if not placer.rules.channels_last:
        leading: tuple[int, ...] = (count,)  # Gemm takes matrices
    elif axis == 1 and rank_of(x) == 4 and rows == whole_axes(shape_of(x), (0, 2, 3)):
        leading = (shape_of(x)[0], *shape_of(x)[2:])
    elif len(like) == 4 and like[0] * like[1] * like[2] == count:
        leading = like[:3]
    else:
        leading = _as_map(count)
    inputs = [placer.get(x, (*rows, channels), (*leading, width)), *parameters(node, placer)]
    emit(node, placer, inputs, (*leading, new_width), (*rows, Digit(axis, 1, new_width)))


def _as_map(pixels: int) -> tuple[int, int, int]:
    """(1, height, width) of a nearly square map with this many pixels.

    The Edge TPU spreads a convolution over both sides.
    """
    height = max(side for side in range(1, int(pixels**0.5) + 1) if pixels % side == 0)
    return 1, height, pixels // height


def summed_with(value: ir.Value) -> list[ir.Value]:
    """The computed terms of the sum that alone reads the value, itself among them."""
    reader = only_consumer(value)
    if reader is None or reader.op_type != "Add":
        return []
    return [x for x in operands(reader) if not is_constant(x) and shape_of(x) == shape_of(value)]


def matmul(node: ir.Node, placer: Placer) -> None:
    """Place a MatMul as (batch, rows, inner) @ (batch, inner, columns), whatever its rank.

    One whose batch axes broadcast stays as PyTorch has it.
    """
    a, b = operands(node)
    if shape_of(a)[:-2] != shape_of(b)[:-2]:
        return as_in_pytorch(node, placer)
    second_last, last = rank_of(a) - 2, rank_of(a) - 1
    order_a, order_b = placer.copies(a)[0].order, placer.copies(b)[0].order

    def renamed(digits: Order, axis: int) -> Order:
        return tuple(digit._replace(axis=axis) for digit in digits)

    # The larger operand decides the order of the axes that they share.
    a_leads = is_constant(b) or (size_of(a) >= size_of(b) and not is_constant(a))
    batch = orders.without(order_a if a_leads else order_b, [second_last, last])
    inner = orders.only(order_a, [last]) if a_leads else orders.only(order_b, [second_last])
    rows, columns = orders.only(order_a, [second_last]), orders.only(order_b, [last])

    left = placer.get(a, batch + rows + renamed(inner, last), (size(batch), size(rows), -1))
    inner = renamed(inner, second_last)
    if order_b and order_b[-1].axis == second_last and size(columns) > 1:
        # Keys lie as (token, feature). Both runtimes fold this last transposition into the product.
        right = placer.get(b, batch + columns + inner, (size(batch), size(columns), -1))
        right = placer.build.transpose(right, (0, 2, 1))
    else:
        right = placer.get(b, batch + inner + columns, (size(batch), -1, size(columns)))
    shape = (size(batch), size(rows), size(columns))
    return emit(node, placer, [left, right], shape, batch + rows + columns)
