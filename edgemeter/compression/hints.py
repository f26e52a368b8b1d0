"""Hints: inner maps of the teacher, which a student learns beside its outputs."""

import math
import statistics
from collections.abc import Mapping

import onnx_ir as ir
import torch
from torch import Tensor

from edgemeter.compression.batches import Batch
from edgemeter.compression.channels import is_dense
from edgemeter.compression.moments import BATCH, rows_of
from edgemeter.compression.network import Network
from edgemeter.compression.onnx_files import name_of
from edgemeter.export.graph.layers import channel_axis
from edgemeter.export.graph.nodes import only_consumer, result
from edgemeter.export.graph.values import rank_of, shape_of, size_of
from edgemeter.tasks.distilling import at_size_of, root
from edgemeter.training.teacher import Hint

MAX_HINTS = 16
_LARGEST_SHARE = 1 / 4  # of the largest map; such early ones say little and cost most

Maps = Mapping[str, Tensor]  # with the channels last, by a node's name


class Hints:
    """Compares the layers and residual sums that a student still shares with its teacher."""

    @torch.no_grad()
    def __init__(self, student: Network, teacher: Network, ours: Batch, theirs: Batch) -> None:
        """`ours` and `theirs` are the same frames, as each network's input."""
        self._axes = _shared(student.graph, teacher.graph)
        learned, taught = (
            self.run(student, ours[: 2 * BATCH])[1],
            self.run(teacher, theirs[: 2 * BATCH])[1],
        )
        self._scales, self._translators = {}, {}
        for name in self._axes:
            maps, true_maps = learned[name], _like(taught[name], learned[name])
            variances = rows_of(true_maps, -1).var(0)
            self._scales[name] = (variances + 0.05 * variances.mean() + 1e-20).rsqrt()
            if maps.shape != true_maps.shape:  # it was narrowed
                rows = rows_of(maps, -1), rows_of(true_maps, -1) * self._scales[name]
                self._translators[name] = Hint(*rows).requires_grad_(False)

    def run(self, network: Network, inputs: Batch) -> tuple[list[Tensor], Maps]:
        """The network's outputs, and its maps at the hints."""
        maps = {}

        def keep(node: ir.Node, output: Tensor) -> None:
            if (name := name_of(node)) in self._axes:
                maps[name] = output.movedim(self._axes[name], -1)

        return network(inputs, keep), maps

    def error(self, learned: Maps, taught: Maps) -> Tensor | float:
        """The mean of the hints' RMS errors, each in units of the teacher's spread."""
        squares = []
        for name, maps in learned.items():
            true_maps, scales = _like(taught[name], maps), self._scales[name]
            if translator := self._translators.get(name):
                rows = maps.flatten(0, -2), (true_maps * scales).flatten(0, -2)
                squares.append(translator.unexplained(*rows))
            else:
                squares.append(((maps - true_maps) * scales).square().mean())
        return root(torch.stack(squares)).mean() if squares else 0.0


def _like(true_maps: Tensor, maps: Tensor) -> Tensor:
    if true_maps.shape[:-1] == maps.shape[:-1]:
        return true_maps
    return at_size_of(true_maps.movedim(-1, 1), maps.movedim(-1, 1)).movedim(1, -1)


def _shared(student: ir.Graph, teacher: ir.Graph) -> dict[str, int]:
    """The channel axis of each hint, by its node's name."""
    theirs = {name_of(node): result(node) for node in teacher}
    axes, sizes = {}, {}
    for layer in filter(is_dense, student):
        axis, reader = channel_axis(layer), only_consumer(result(layer))
        node = reader if reader is not None and reader.op_type == "Add" else layer
        ours, twin = result(node), theirs.get(name_of(node))
        if twin is None or rank_of(twin) != rank_of(ours):
            continue
        is_map = (axis, rank_of(ours)) == (1, 4)
        is_alike = is_map or shape_of(ours)[:-1] == shape_of(twin)[:-1]
        has_rows = size_of(ours) > shape_of(ours)[axis]
        if is_alike and has_rows:
            axes[name_of(node)], sizes[name_of(node)] = axis, size_of(twin)
    if not sizes:
        return {}
    limit = max(max(sizes.values()) * _LARGEST_SHARE, statistics.median(sizes.values()))
    names = [name for name, size in sizes.items() if size <= limit]
    return {name: axes[name] for name in names[:: -math.ceil(len(names) / MAX_HINTS)]}
