"""The step that removes channels, and refits the layers that read them to infer them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir
import torch

from edgemeter.compression.channels import (
    Channels,
    Group,
    follow_channels,
    free_groups,
    is_dense,
    is_depthwise,
)
from edgemeter.compression.cut import Cut
from edgemeter.compression.moments import Moments, Probe
from edgemeter.compression.onnx_files import name_of
from edgemeter.compression.operators import ELEMENTWISE
from edgemeter.export.graph.builder import Builder, new_graph, new_value
from edgemeter.export.graph.editing import output_names, own_constant, set_outputs
from edgemeter.export.graph.layers import Weights, channel_axis
from edgemeter.export.graph.nodes import attributes, operand, origin_of, result
from edgemeter.export.graph.values import array_of, dtype_of, is_constant, rank_of, shape_of

MULTIPLE = 8  # and the least width: the outputs that Arm kernels compute at once
_WIDE = 128  # a wider group loses a quarter of its channels in a cut, and any other an eighth
NARROW = "narrow"  # the first word of these cuts' keys
KEPT = "kept_channels"  # in a narrowed tensor's meta: which of its first channels it still has

Known = Mapping[ir.Value, Channels]


def narrow_channels(graph: ir.Graph, fits_offsets: bool = True) -> Iterator[Cut]:
    """A cut for each group of channels, which removes those that the rest predict best.

    Without `fits_offsets` no bias changes, as a layer of a PyTorch module may have none.
    """
    known = follow_channels(graph)
    dense = [node for node in graph if is_dense(node) and operand(node) in known]
    for group in free_groups(known):
        readers = [node for node in dense if known[operand(node)].starts_of(group)]
        if group.width > MULTIPLE and readers:
            probes = {node: Probe((operand(node),), channel_axis(node)) for node in readers}
            first = min(group.writers, key=graph.index)
            width = _next_width(group.width)
            words = f"{origin_of(first).place} has {width} channels"
            apply = partial(_narrowed, graph, known, group, probes, fits_offsets)
            yield Cut(f"{NARROW} {name_of(first)}", words, list(probes.values()), apply)


def describe_widths(graph: ir.Graph, original: ir.Graph) -> dict[str, str]:
    """A sentence for each group that is narrower than in the original, by its cut's key."""
    widths = {name_of(x): shape_of(result(x))[channel_axis(x)] for x in original if is_dense(x)}
    sentences = {}
    for group in free_groups(follow_channels(graph)):
        first = min(group.writers, key=graph.index)
        if group.width < (width := widths.get(name_of(first), 0)):
            words = f"The layer {origin_of(first).place} has {group.width} of its {width} channels"
            sentences[f"{NARROW} {name_of(first)}"] = words
    return sentences


def _next_width(width: int) -> int:
    step = max(1, width // (4 if width > _WIDE else 8))
    return max(MULTIPLE, (width - step) // MULTIPLE * MULTIPLE)


def _narrowed(
    graph: ir.Graph,
    known: Known,
    group: Group,
    probes: Mapping[ir.Node, Probe],
    fits_offsets: bool,
    moments: Mapping[Probe, Moments],
) -> ir.Graph:
    readers = {node: moments[probe] for node, probe in probes.items()}
    if not fits_offsets:
        readers = {node: own.about_zero() for node, own in readers.items()}
    lost = _least_needed(group, readers, known, group.width - _next_width(group.width))
    kept = {}
    for value, channels in known.items():
        if starts := channels.starts_of(group):
            gone = np.add.outer(starts, lost).ravel()
            kept[value] = np.delete(np.arange(shape_of(value)[channels.axis]), gone)
    return _rebuilt(graph, known, kept, readers)


def _least_needed(
    group: Group, readers: Mapping[ir.Node, Moments], known: Known, count: int
) -> list[int]:
    """The channels to remove, by Optimal Brain Surgeon: the error left in the readers' outputs."""
    terms = []
    for node, moments in readers.items():
        covariance = moments.steadied()
        rows = torch.tensor(Weights.of(node).kernel).movedim(1, -1).flatten(0, -2)  # (any, inputs)
        products = (rows.T @ rows).double()
        products /= (products * covariance).sum().clamp(min=1e-30)
        start = known[operand(node)].starts_of(group)[0]
        terms.append((products, covariance.inverse(), start + torch.arange(group.width)))
    lost: list[int] = []
    for _ in range(count):
        each = [products.diag()[at] / inverse.diag()[at] for products, inverse, at in terms]
        harm = torch.stack(each).sum(0)
        harm[lost] = torch.inf
        lost.append(int(harm.argmin()))
        for products, inverse, at in terms:
            place = at[lost[-1]]
            stand_in = inverse[place] / inverse[place, place]
            products -= products[:, place, None] * stand_in
            products -= stand_in[:, None] * products[place]
            inverse -= inverse[:, place, None] * stand_in
    return lost


def _rebuilt(
    graph: ir.Graph,
    known: Known,
    kept: Mapping[ir.Value, np.ndarray],
    readers: Mapping[ir.Node, Moments],
) -> ir.Graph:
    """A copy of the graph in which some tensors have only their `kept` channels."""
    build = Builder(new_graph())
    copies = {x: new_value(shape_of(x), dtype_of(x), x.name) for x in graph.inputs}
    build.graph.inputs.extend(copies.values())
    for node in graph:
        inputs: list[Any] = [x and (copies.get(x) or own_constant(x)) for x in node.inputs]
        output = result(node)
        if output not in kept and node not in readers:
            copies.update(zip(node.outputs, build.copy(node, inputs), strict=True))
            continue
        axis, shape, given = known[output].axis, list(shape_of(output)), attributes(node)
        places = kept.get(output, np.arange(shape[axis]))
        shape[axis] = len(places)
        if is_dense(node) or is_depthwise(node):
            weights = Weights.of(node)
            if node in readers:
                weights = _refitted(weights, readers[node], kept[operand(node)].tolist())
            weights = Weights(weights.kernel[places], weights.bias[places].astype(np.float32))
            inputs[1:] = weights.kernel_for(node.op_type), weights.bias
            given |= {"group": len(places)} if is_depthwise(node) else {}
        elif node.op_type in ("Reshape", "Resize"):
            inputs[-1] = shape
        elif node.op_type in ELEMENTWISE or given.get("axis", axis) != axis:
            back = axis - len(shape)
            for index, x in enumerate(inputs if node.op_type in (*ELEMENTWISE, "Concat") else ()):
                if is_constant(x) and rank_of(x) >= -back and shape_of(x)[back] > 1:
                    inputs[index] = array_of(x).take(places, back)
        build.origin = origin_of(node)
        (copies[output],) = build.ops(node.op_type, inputs, given, [(tuple(shape), np.float32)])
        copies[output].meta[KEPT] = output.meta[KEPT][places] if KEPT in output.meta else places
    set_outputs(
        build.graph, [copies.get(x) or own_constant(x) for x in graph.outputs], output_names(graph)
    )
    return build.graph


def _refitted(weights: Weights, moments: Moments, kept: list[int]) -> Weights:
    """The weights with each lost input replaced by its least-squares estimate from the others."""
    lost = sorted(set(range(weights.kernel.shape[1])) - set(kept))
    matrix, offsets = (tensor.float().numpy() for tensor in moments.fit(kept, lost))
    of_lost = weights.kernel[:, lost]
    kernel = weights.kernel[:, kept] + np.einsum("olhw,lk->okhw", of_lost, matrix, optimize=True)
    return replace(Weights(of_lost, weights.bias).shift_inputs(offsets), kernel=kernel)
