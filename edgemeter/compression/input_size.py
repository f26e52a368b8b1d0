"""The step that lowers the input's height and width."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx_ir as ir

from edgemeter.compression.operators import ELEMENTWISE
from edgemeter.export.graph.builder import Builder, new_graph, new_value
from edgemeter.export.graph.editing import output_names, own_constant, set_outputs
from edgemeter.export.graph.nodes import (
    UnsupportedOperator,
    attributes,
    operands,
    origin_of,
    result,
    unsupported,
)
from edgemeter.export.graph.values import Shape, array_of, dtype_of, is_constant, shape_of
from edgemeter.export.rewrites.movement import slice_of
from edgemeter.tasks.resizing import Size

_MULTIPLES = (8, 16, 32, 64)
_MAX_STRETCH = 1.15  # of the photo's proportions
_LEAST_SHARE = 0.5  # of a side


def size_of_input(graph: ir.Graph) -> Size:
    height, width = (1, 1, *shape_of(graph.inputs[0]))[-2:]  # it may be no picture
    return height, width


def smaller_inputs(graph: ir.Graph) -> Iterator[ir.Graph]:
    """The graph at each smaller size that it can take, the largest first."""
    height, width = size = size_of_input(graph)
    sizes = {
        (round(height * share / step) * step, round(width * share / step) * step)
        for share in np.linspace(_LEAST_SHARE, 1, 33)
        for step in _MULTIPLES
    }
    for rows, columns in sorted(sizes - {size}, key=math.prod, reverse=True):
        if not (0 < rows <= height and 0 < columns <= width):
            continue
        keeps_shape = abs(math.log(rows / columns * width / height)) <= math.log(_MAX_STRETCH)
        if keeps_shape and (smaller := resized(graph, (rows, columns))) is not None:
            yield smaller


def resized(graph: ir.Graph, size: Size) -> ir.Graph | None:
    """The same layers on an input of another size, or None if their shapes do not allow it."""
    build = Builder(new_graph())
    (given,) = graph.inputs
    copies = {given: new_value((*shape_of(given)[:2], *size), dtype_of(given), given.name)}
    build.graph.inputs.extend(copies.values())
    maps = {size_of_input(graph): size}  # each map's new height and width, by its old ones
    try:
        for node in graph:
            build.origin = origin_of(node)
            inputs = [x and (copies.get(x) or own_constant(x)) for x in node.inputs]
            for old, new in zip(node.outputs, _again(node, inputs, build, maps), strict=True):
                copies[old] = new
                new.meta.update(old.meta)
                if node.op_type in ("Conv", "ConvTranspose", "MaxPool", "AveragePool"):
                    maps.setdefault(shape_of(old)[2:], shape_of(new)[2:])  # type: ignore[arg-type]
    except UnsupportedOperator:
        return None
    outputs = [copies.get(value) or own_constant(value) for value in graph.outputs]
    set_outputs(build.graph, outputs, output_names(graph))
    return build.graph


def _again(
    node: ir.Node, inputs: list[Any], build: Builder, maps: dict[Any, Any]
) -> list[ir.Value]:
    """Add the node on inputs of other shapes. Raises UnsupportedOperator if it cannot be."""
    changed = [
        (shape_of(old), shape_of(new))
        for old, new in zip(operands(node), filter(None, inputs), strict=True)
        if shape_of(old) != shape_of(new)
    ]
    if not changed:
        return build.copy(node, inputs)
    (old, new), shape, given = changed[0], shape_of(result(node)), attributes(node)
    if not all(new) or (node.op_type == "Linear" and old[-1] != new[-1]):
        raise unsupported(node, "its weights fix the size")
    match node.op_type:
        case "Linear":
            return [build.op("Linear", *inputs, like=((*new[:-1], shape[-1]), np.float32))]
        case "Reshape" if target := _reshaped(old, new, shape, maps):
            return [
                build.op("Reshape", inputs[0], list(target), like=(target, dtype_of(inputs[0])))
            ]
        case "Resize":
            scaled = tuple(np.multiply(shape[2:], new[2:]) // old[2:])
            inputs[-1] = [*shape[:2], *map(int, maps.get(shape[2:], scaled))]
        case "AveragePool" | "MaxPool" if tuple(given["kernel_shape"]) == old[2:]:
            given["kernel_shape"] = list(new[2:])
        case "Slice" if cut := slice_of(node):
            axis, *ends, step = cut
            # An end in the far half keeps its distance from that side.
            start, stop = (end - (old[axis] - new[axis]) * (2 * end > old[axis]) for end in ends)
            inputs[1:] = [start], [stop], [axis], [step]
        case op_type if op_type in ELEMENTWISE:
            inputs = [_fitted(x, old, new) if is_constant(x) else x for x in inputs]
        case "Conv" | "ConvTranspose" if old[1] == new[1]:
            pass
        case "AveragePool" | "MaxPool" | "Concat" | "DepthToSpace" | "MatMul" | "Pad" | "Transpose":
            pass
        case op_type if not op_type.startswith(("Normalize", "Reduce", "Softmax", "LogSoftmax")):
            raise unsupported(node, "it may count on the size")
    return build.ops(node.op_type, inputs, given, count=len(node.outputs))


def _fitted(constant: ir.Value, old: Shape, new: Shape) -> ir.Value | np.ndarray:
    """A constant map at the new size, with its borders. Any other constant stays."""
    if len(old) != 4 or shape_of(constant)[-2:] != old[2:]:
        return constant
    rows, columns = (
        np.linspace(0, was - 1, now).round().astype(int)
        for was, now in zip(old[2:], new[2:], strict=True)
    )
    return array_of(constant)[..., rows[:, None], columns]


def _reshaped(old: Shape, new: Shape, target: Shape, maps: dict[Any, Any]) -> Shape | None:
    """What a Reshape from `old` to `target` makes of `new`, where that can be told."""
    lengths = list(target)
    start = first = 0
    for stop in range(1, len(old) + 1):
        # A run of axes that the Reshape regroups among themselves.
        sizes = np.cumprod(target).tolist()
        if math.prod(old[:stop]) not in sizes or math.prod(old[start:stop]) == 1:
            continue
        last = sizes.index(math.prod(old[:stop])) + 1
        run = _regrouped(target[first:last], math.prod(new[start:stop]), maps)
        if run is None:
            return None
        lengths[first:last] = run
        start, first = stop, last
    return tuple(lengths) if math.prod(lengths) == math.prod(new) else None


def _regrouped(run: Shape, size: int, maps: dict[Any, Any]) -> Shape | None:
    """Lengths like `run` whose product is `size`. A map's sides change, or else the longest."""
    as_maps = [
        (*run[:at], *maps[run[at : at + 2]], *run[at + 2 :])
        for at in range(len(run))
        if run[at : at + 2] in maps
    ]
    longest = run.index(max(run))
    stretched = (*run[:longest], size * run[longest] // math.prod(run), *run[longest + 1 :])
    return next((own for own in (run, *as_maps, stretched) if math.prod(own) == size), None)
