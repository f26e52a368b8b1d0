"""Replaces a region of a graph by the linear layer that best predicts its result."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import onnx_ir as ir

from edgemeter.compression.channels import is_dense
from edgemeter.compression.cut import Cut
from edgemeter.compression.moments import Moments, Probe
from edgemeter.compression.onnx_files import name_of
from edgemeter.export.graph import editing
from edgemeter.export.graph.builder import Builder
from edgemeter.export.graph.layers import Weights, channel_axis, is_layer, macs_of
from edgemeter.export.graph.nodes import operand, operands, result
from edgemeter.export.graph.values import is_constant, is_float, rank_of, shape_of, size_of
from edgemeter.export.rewrites import movement
from edgemeter.export.rewrites.engine import apply_rules
from edgemeter.export.rewrites.merging import layer_like, merge_consecutive_layers


@dataclass(frozen=True)
class Region:
    """Nodes that read one tensor, and of whose results the rest of the graph reads only one."""

    entry: ir.Value
    nodes: list[ir.Node]  # in order; the last gives that result

    @property
    def exit(self) -> ir.Value:
        return result(self.nodes[-1])

    def keeps_positions(self, axis: int) -> bool:
        """Whether a linear layer, on channels that lie along `axis`, could take its place."""
        before, after = shape_of(self.entry), shape_of(self.exit)
        has_layer = axis == len(after) - 1 or (axis, len(after)) == (1, 4)
        is_alike = before[:axis] + before[axis + 1 :] == after[:axis] + after[axis + 1 :]
        return has_layer and is_alike and len(before) == len(after) and is_float(self.entry)


def regions_ending_at(last: ir.Node) -> Iterator[Region]:
    """The regions whose last node this is, the smallest first."""
    needed = {result(last)}
    nodes: list[ir.Node] = []
    for node in reversed(last.graph or ()):
        if needed.isdisjoint(node.outputs):
            continue
        readers = (reader for value in node.outputs for reader in value.consumers())
        is_output = any(value.is_graph_output() for value in node.outputs)
        if node is not last and (is_output or not set(nodes).issuperset(readers)):
            return
        nodes.insert(0, node)
        needed.difference_update(node.outputs)
        needed.update(value for value in operands(node) if not is_constant(value))
        if len(needed) == 1:
            yield Region(next(iter(needed)), list(nodes))


def linear_in_place_of(region: Region, axis: int, kind: str, words: str) -> Cut:
    """The cut that leaves a fitted linear layer, merged into its neighbours where that is free."""
    probe = Probe((region.entry, region.exit), axis)
    key = f"{kind} {name_of(region.nodes[-1])}"
    return Cut(key, words, [probe], partial(_with_linear, region, probe))


def nothing_in_place_of(region: Region, kind: str, words: str) -> Cut:
    """The cut that hands on the region's input as it is."""

    def apply(moments: Mapping[Probe, Moments]) -> ir.Graph:
        graph, entry, last = _copy_of(region)
        editing.replace(graph, result(last), entry)
        return _tidied(graph)

    return Cut(f"{kind} {name_of(region.nodes[-1])}", words, [], apply)


def _copy_of(region: Region) -> tuple[ir.Graph, ir.Value, ir.Node]:
    """A copy of the region's graph, with the region's entry and last node in it."""
    original = region.nodes[-1].graph
    assert original is not None
    graph = editing.clone(original)
    last, first = (graph[original.index(node)] for node in (region.nodes[-1], region.nodes[0]))
    return graph, operand(first, region.nodes[0].inputs.index(region.entry)), last


def _with_linear(region: Region, probe: Probe, moments: Mapping[Probe, Moments]) -> ir.Graph:
    inputs, outputs = (shape_of(value)[probe.axis] for value in probe.values)
    fitted = moments[probe].fit(list(range(inputs)), list(range(inputs, inputs + outputs)))
    matrix, offsets = (tensor.numpy() for tensor in fitted)
    graph, entry, last = _copy_of(region)
    readers = list(result(last).consumers())
    is_absorbed = not result(last).is_graph_output() and all(
        is_dense(reader) and channel_axis(reader) == probe.axis for reader in readers
    )
    own_macs = size_of(region.entry) * outputs
    if is_absorbed and sum(map(macs_of, readers)) * (inputs / outputs - 1) <= own_macs:
        # Unlike export's merging, this may be off at a padded border, which distilling mends.
        for reader in readers:
            weights = Weights.of(reader).shift_inputs(offsets)
            kernel = np.einsum("omhw,mi->oihw", weights.kernel, matrix, optimize=True)
            merged = layer_like(
                Builder(graph, reader), reader, entry, replace(weights, kernel=kernel)
            )
            editing.replace(graph, result(reader), merged)
        return _tidied(graph)
    build = Builder(graph, last)
    if probe.axis == rank_of(entry) - 1:
        stand_in = build.linear(entry, matrix, offsets)
    else:
        stand_in = build.conv(entry, matrix[:, :, None, None], offsets)
    editing.replace(graph, result(last), stand_in)
    return _tidied(graph)


def _tidied(graph: ir.Graph) -> ir.Graph:
    editing.drop_unread(graph)
    apply_rules(graph, [merge_consecutive_layers, movement.merge_reshapes])
    return graph


def has_layers(region: Region) -> bool:
    return any(map(is_layer, region.nodes))
