"""The rule that spares a residual stream's norms their means.

Only norms read such a stream, and they ignore its mean. So each layer that adds to it may as well
add channels whose mean is zero, which is a change of its weights alone.
"""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from edgemeter.export.graph.builder import Builder, constant
from edgemeter.export.graph.layers import Weights, channel_axis, is_layer, is_tied
from edgemeter.export.graph.nodes import attribute, operand, operands, result
from edgemeter.export.graph.values import array_of, is_constant, rank_of, shape_of
from edgemeter.export.layout import orders
from edgemeter.export.layout.orders import Digit
from edgemeter.export.rewrites.engine import Replacement, rule
from edgemeter.export.rewrites.movement import slice_of

CENTRED = "centred"  # the attribute of a Normalize whose input has a mean of zero
_CARRIERS = ("Add", "Concat", "Reshape", "Slice", "Transpose")
_Stream = dict[ir.Value, Digit]  # its values, and where each has the channels


@rule("Normalize")
def centre_the_stream(node: ir.Node, build: Builder) -> Replacement:
    """Centre all that adds to the stream which this norm reads, and mark each of its norms."""
    x, (axis, *others) = operand(node), attribute(node, "axes")
    if others or attribute(node, CENTRED) or shape_of(x)[axis] == 1:
        return None
    if (stream := _stream_around(x, _whole(x, axis))) is None:
        return None
    layers = [source for value in stream if (source := value.producer()) and is_layer(source)]
    if any(map(is_tied, layers)):
        return None
    for layer in layers:
        weights = Weights.of(layer)
        Weights(_centred(weights.kernel, 0), _centred(weights.bias, 0)).store_in(layer)
    for value, channels in stream.items():
        if (source := value.producer()) and source.op_type in ("Add", "Concat"):
            _centre_constants(source, channels.axis - rank_of(value))
        for norm in (reader for reader in value.consumers() if reader.op_type == "Normalize"):
            norm.attributes[CENTRED] = ir.AttrInt64(CENTRED, 1)
    return build.again(node)


def _centred(array: np.ndarray, axis: int) -> np.ndarray:
    return (array - array.mean(axis, np.float64, keepdims=True)).astype(np.float32)


def _centre_constants(node: ir.Node, axis: int) -> None:
    """Centre the node's constant inputs along `axis`, which counts from the end."""
    for index, x in enumerate(operands(node)):
        if is_constant(x):
            array = array_of(x).reshape((1,) * (-axis - rank_of(x)) + shape_of(x))
            node.replace_input_with(index, constant(_centred(array, axis)))


def _whole(value: ir.Value, axis: int) -> Digit:
    return Digit(axis, 1, shape_of(value)[axis])


def _stream_around(start: ir.Value, channels: Digit) -> _Stream | None:
    """The values that are tied to this one by sums and moves.

    None unless only layers and constants add to them, and only norms over the channels read them.
    """
    stream, waiting = {start: channels}, [start]
    while waiting:
        value = waiting.pop()
        channels, source = stream[value], value.producer()
        if source is None or value.is_graph_output():
            return None
        for node in (source, *value.consumers()):
            if node.op_type not in _CARRIERS:
                if _axis_of_end(node, node is source) != channels.axis:
                    return None
                if channels != _whole(value, channels.axis):
                    return None
                continue
            for neighbour, place in _across(node, value, channels):
                if place is None or stream.get(neighbour, place) != place:
                    return None
                waiting += [] if neighbour in stream else [neighbour]
                stream[neighbour] = place
    return stream


def _axis_of_end(node: ir.Node, is_source: bool) -> int | None:
    """The channels' axis, if the node is a layer that writes the stream or a norm that reads it."""
    if is_source:
        return channel_axis(node) if is_layer(node) and attribute(node, "group", 1) == 1 else None
    axes = attribute(node, "axes") if node.op_type == "Normalize" else []
    return axes[0] if len(axes) == 1 else None


def _across(
    node: ir.Node, value: ir.Value, channels: Digit
) -> Iterator[tuple[ir.Value, Digit | None]]:
    """A carrier's computed values, each with the place of the channels, or None if it cuts them."""
    x, y = operand(node), result(node)
    if node.op_type in ("Reshape", "Transpose"):
        other = x if value is y else y
        if node.op_type == "Reshape":
            digits = orders.reshaped((channels,), shape_of(value), shape_of(other)) or ()
        else:
            order = attribute(node, "perm")
            digits = orders.transposed(
                (channels,), order if value is x else np.argsort(order).tolist()
            )
        yield other, digits[0] if len(digits) == 1 else None
        return
    data = [x] if node.op_type == "Slice" else operands(node)
    computed = [y, *(part for part in data if not is_constant(part))]
    if node.op_type == "Add":
        fits = all(shape_of(part) == shape_of(y) for part in computed)
    elif node.op_type == "Concat":
        fits = attribute(node, "axis") != channels.axis
    else:
        fits = (cut := slice_of(node)) is not None and cut[0] != channels.axis
    if any(map(is_constant, data)):
        fits = fits and channels == _whole(y, channels.axis)
    yield from ((part, channels if fits else None) for part in computed)
