"""Placements: for each kind of operator, the order that its inputs need and its result has.

A placement adds one node of the original (logical) graph to the placer's (physical) graph.
"""

from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from edgemeter.export.graph.builder import Operand
from edgemeter.export.graph.editing import own_constant
from edgemeter.export.graph.nodes import (
    attribute,
    attributes,
    operand,
    operands,
    optional_operand,
    result,
)
from edgemeter.export.graph.values import (
    array_of,
    dtype_of,
    ints_of,
    is_constant,
    rank_of,
    shape_of,
    size_of,
)
from edgemeter.export.layout import orders
from edgemeter.export.layout.orders import Digit, Order, size, whole_axes
from edgemeter.export.layout.placer import Placer
from edgemeter.export.rewrites.movement import slice_of

Placement = Callable[[ir.Node, Placer], None]


def emit(
    node: ir.Node,
    placer: Placer,
    inputs: Sequence[Operand],
    shape: Sequence[int],
    order: Order,
    **changes: object,
) -> None:
    """Add the node on physical inputs, and record its result's order. It keeps its qparams."""
    like = (tuple(shape), dtype_of(result(node)))
    tensor = placer.build.op(node.op_type, *inputs, like=like, **attributes(node) | changes)
    tensor.meta.update(result(node).meta)
    placer.put(result(node), tensor, order)


def parameters(node: ir.Node, placer: Placer) -> list[ir.Value | None]:
    """All of the node's inputs but the first, laid out as PyTorch has them."""
    return [
        x if x is None else own_constant(x) if is_constant(x) else placer.get_axes(x)
        for x in node.inputs[1:]
    ]


def as_in_pytorch(node: ir.Node, placer: Placer) -> None:
    """Place any node with its inputs and results in PyTorch's order. This is the fallback."""
    inputs = [placer.get_axes(operand(node)), *parameters(node, placer)]
    for output, tensor in zip(node.outputs, placer.build.copy(node, inputs), strict=True):
        placer.put(output, tensor, whole_axes(shape_of(output)))


def transpose(node: ir.Node, placer: Placer) -> None:
    """Place a Transpose by describing its input's copies anew. No data moves."""
    permutation = attribute(node, "perm")
    placer.view(result(node), operand(node), lambda order: orders.transposed(order, permutation))


def reshape(node: ir.Node, placer: Placer) -> None:
    """Place a Reshape by describing its input's copies anew. Data moves only if none allows it."""
    x, y = operand(node), result(node)
    placer.view(y, x, lambda order: orders.reshaped(order, shape_of(x), shape_of(y)))
    if not placer.copies(y):
        placer.get_axes(x)


def feature_map(node: ir.Node, placer: Placer) -> None:
    """Place a convolution, pooling or resizing. Weights and attributes stay as ONNX has them."""
    if rank_of(operand(node)) != 4 or len(node.outputs) > 1:
        return as_in_pytorch(node, placer)
    axes = placer.map_axes
    shape = shape_of(result(node))
    inputs = [placer.get_axes(operand(node), axes), *parameters(node, placer)]
    return emit(node, placer, inputs, [shape[axis] for axis in axes], whole_axes(shape, axes))


def unary(node: ir.Node, placer: Placer) -> None:
    """Place an elementwise operator of one tensor, in the order that the tensor already has."""
    copy = placer.copies(operand(node))[0]
    emit(node, placer, [copy.tensor, *parameters(node, placer)], shape_of(copy.tensor), copy.order)


def broadcasting(node: ir.Node, placer: Placer) -> None:
    """Place an elementwise operator of several tensors, in the order that moves the least data."""
    shape = shape_of(result(node))
    inputs = operands(node)

    def varies(x: ir.Value, axis: int) -> bool:
        input_axis = axis - len(shape) + rank_of(x)
        return input_axis >= 0 and shape_of(x)[input_axis] != 1

    def order_for(x: ir.Value, order: Order) -> Order:
        shift = len(shape) - rank_of(x)
        varying = (digit for digit in order if varies(x, digit.axis))
        return tuple(digit._replace(axis=digit.axis - shift) for digit in varying)

    def groups_for(order: Order, like: tuple[int, ...]) -> list[Order]:
        return orders.grouped(order, lambda axis: tuple(varies(x, axis) for x in inputs), like)

    # Follow whichever full-size input makes the others move least.
    choices = [
        (copy.order, shape_of(copy.tensor))
        for x in inputs
        if shape_of(x) == shape and not is_constant(x)
        for copy in placer.copies(x)
    ]
    axes = placer.map_axes if len(shape) == 4 else range(len(shape))
    choices.append((whole_axes(shape, axes), tuple(shape[axis] for axis in axes)))
    order, like = min(
        choices,
        key=lambda choice: (
            not placer.allows(map(size, groups_for(*choice))),
            sum(placer.cost(x, order_for(x, choice[0])) for x in inputs),
        ),
    )
    groups = groups_for(order, like if len(like) <= 4 else ())
    placed = []
    for x in inputs:
        lengths = [size(order_for(x, group)) for group in groups]
        while is_constant(x) and lengths[:1] == [1]:  # runtimes fuse a bias only in this form
            lengths.pop(0)
        placed.append(placer.get(x, order_for(x, order), lengths))
    emit(node, placer, placed, list(map(size, groups)), order)


def reduction(node: ir.Node, placer: Placer) -> None:
    """Place a reduction in its input's order, unless the target lacks it in that form."""
    x, axes = operand(node), ints_of(operand(node, 1))
    copy = placer.copies(x)[0]
    order = copy.order
    groups = orders.grouped(order, axes.__contains__, shape_of(copy.tensor))
    innermost = groups[-1] if groups else ()
    is_ragged = orders.only(innermost, axes) and size(innermost) % placer.rules.reduced_channels
    if is_ragged or not placer.allows(map(size, groups)):
        order = tuple(sorted(order, key=lambda digit: digit.axis))
        groups = orders.grouped(order, axes.__contains__, ())
    reduced = [index for index, group in enumerate(groups) if orders.only(group, axes)]
    tensor = placer.get(x, order, list(map(size, groups)))
    shape = [size(orders.without(group, axes)) for group in groups]
    emit(node, placer, [tensor, reduced], shape, orders.without(order, axes))


def over_rows(node: ir.Node, placer: Placer) -> None:
    """Place a softmax or a norm. Its axes go last, in any order among themselves."""
    x = operand(node)
    axes = attribute(node, "axes") or [attribute(node, "axis", -1) % rank_of(x)]
    choices = [
        (orders.without(copy.order, axes) + orders.only(copy.order, axes), shape_of(copy.tensor))
        for copy in placer.copies(x)
    ]
    order, like = min(choices, key=lambda choice: placer.cost(x, choice[0]))
    row = size(orders.only(order, axes))
    shape = like if like[-1:] == (row,) and len(like) <= 4 else (size_of(x) // row, row)
    last = len(shape) - 1
    changes: dict[str, object] = {"axes": [last]} if "axes" in node.attributes else {"axis": last}
    emit(node, placer, [placer.get(x, order, shape)], shape, order, **changes)


def _along_axes(
    node: ir.Node, placer: Placer, inputs: Sequence[ir.Value], axes: Sequence[int]
) -> tuple[list[ir.Value], list[int], list[int], Order]:
    """Place inputs for an operator that changes the length of `axes`, each of which stays whole.

    Returns the inputs, the axes' physical positions, and the result's physical shape and order.
    """
    shape = shape_of(result(node))
    leader = max(inputs, key=lambda x: (not is_constant(x), size_of(x)))

    def resized(order: Order, x: ir.Value) -> Order:
        lengths = {axis: shape_of(x)[axis] for axis in axes}
        return tuple(digit._replace(size=lengths.get(digit.axis, digit.size)) for digit in order)

    def layout_from(order: Order) -> list[Order]:
        # A plain transposition of a small rank keeps every axis, as a reader would expect.
        for whole in (placer.map_axes, range(len(shape))):
            fits = len(whole) == len(shape) and placer.allows(shape_of(leader))
            if fits and whole_axes(shape_of(leader), whole) == order:
                return [(Digit(axis, 1, shape[axis]),) for axis in whole]
        for axis in axes:
            order = orders.with_whole_axis(order, axis, shape[axis])
        return orders.grouped(order, lambda axis: axis if axis in axes else None, ())

    groups = min(
        (layout_from(copy.order) for copy in placer.copies(leader)),
        key=lambda groups: sum(placer.cost(x, resized(sum(groups, ()), x)) for x in inputs),
    )
    order = sum(groups, ())
    placed = [
        placer.get(x, resized(order, x), [size(resized(group, x)) for group in groups])
        for x in inputs
    ]
    positions = [[group[0].axis for group in groups].index(axis) for axis in axes]
    return placed, positions, list(map(size, groups)), order


def concat(node: ir.Node, placer: Placer) -> None:
    """Place a Concat, in the order of its largest computed input."""
    axes = [attribute(node, "axis")]
    parts, (axis,), shape, order = _along_axes(node, placer, operands(node), axes)
    emit(node, placer, parts, shape, order, axis=axis)


def slice_(node: ir.Node, placer: Placer) -> None:
    """Place a Slice of one axis in its input's order, and any other in PyTorch's."""
    if (cut := slice_of(node)) is None:
        return as_in_pytorch(node, placer)
    (x,), axes, shape, order = _along_axes(node, placer, [operand(node)], cut[:1])
    return emit(node, placer, [x, [cut[1]], [cut[2]], axes, [cut[3]]], shape, order)


def gather(node: ir.Node, placer: Placer) -> None:
    """Place a Gather of constant 1-D indices in its input's order, and any other in PyTorch's."""
    source, indices = operands(node)
    if not is_constant(indices) or rank_of(indices) != 1:
        return as_in_pytorch(node, placer)
    (x,), (axis,), shape, order = _along_axes(node, placer, [source], [attribute(node, "axis")])
    return emit(node, placer, [x, array_of(indices)], shape, order, axis=axis)


def pad(node: ir.Node, placer: Placer) -> None:
    """Place a Pad in its input's order."""
    pads = array_of(operand(node, 1)).reshape(2, -1)
    axes = np.flatnonzero(pads.any(0)).tolist()
    (x,), positions, shape, order = _along_axes(node, placer, [operand(node)], axes)
    physical = np.zeros((2, len(shape)), np.int64)
    physical[:, positions] = pads[:, axes]
    fill = [] if optional_operand(node, 2) is None else parameters(node, placer)[1:2]
    emit(node, placer, [x, physical.ravel(), *fill], shape, order)
