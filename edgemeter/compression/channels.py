"""Follows channels through a graph, to find the groups that must be removed together."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import onnx_ir as ir

from edgemeter.compression.operators import ELEMENTWISE, WINDOWED, axes_of
from edgemeter.export.graph.layers import channel_axis, is_layer
from edgemeter.export.graph.nodes import attribute, operand, operands, result
from edgemeter.export.graph.values import is_constant, rank_of, shape_of


@dataclass(eq=False)
class Group:
    """Channels that several tensors share, as the two sides of a residual sum do."""

    width: int
    writers: list[ir.Node] = field(default_factory=list)  # the layers that make them
    is_fixed: bool = False  # they reach an output, or an operator that counts on their number
    joined_to: "Group | None" = None

    @property
    def root(self) -> "Group":
        """The group that stands for all that were joined with this one."""
        group = self
        while group.joined_to:
            group = group.joined_to
        return group


class Channels(NamedTuple):
    """A tensor's channel axis, and the groups that lie side by side along it."""

    axis: int
    groups: list[Group]

    def starts_of(self, group: Group) -> list[int]:
        """Where the group's channels begin. A concatenation may hold it twice."""
        widths = [own.width for own in self.groups]
        return [sum(widths[:at]) for at, own in enumerate(self.groups) if own.root is group]


def is_dense(node: ir.Node) -> bool:
    """Whether the node is a layer in which each output channel reads every input channel."""
    return is_layer(node) and attribute(node, "group", 1) == 1


def is_depthwise(node: ir.Node) -> bool:
    if node.op_type != "Conv" or not is_layer(node):
        return False
    return 1 < attribute(node, "group") == shape_of(result(node))[1] == shape_of(operand(node))[1]


def follow_channels(graph: ir.Graph) -> dict[ir.Value, Channels]:
    """The channels of each tensor that has known ones."""
    known: dict[ir.Value, Channels] = {}
    for node in graph:
        if channels := _channels_after(node, known):
            known[result(node)] = channels
            continue
        _fix(*map(known.get, operands(node)))
        if is_layer(node):
            axis = channel_axis(node)
            group = Group(shape_of(result(node))[axis], [node], is_fixed=not is_dense(node))
            known[result(node)] = Channels(axis, [group])
    _fix(*map(known.get, graph.outputs))
    return known


def free_groups(known: dict[ir.Value, Channels]) -> list[Group]:
    """The groups that can lose channels."""
    roots = dict.fromkeys(group.root for channels in known.values() for group in channels.groups)
    return [group for group in roots if not group.is_fixed]


def _fix(*tensors: Channels | None) -> None:
    for channels in filter(None, tensors):
        for group in channels.groups:
            group.root.is_fixed = True


def _channels_after(node: ir.Node, known: dict[ir.Value, Channels]) -> Channels | None:
    """The channels of the node's result, if it would work with fewer of them."""
    if node.op_type in (*ELEMENTWISE, "Concat"):
        return _combined(node, known)
    given = known.get(operand(node))
    if given is None or len(node.outputs) > 1 or not all(map(is_constant, operands(node)[1:])):
        return None
    before, after = shape_of(operand(node)), shape_of(result(node))
    if is_dense(node) and given.axis == channel_axis(node):
        return Channels(given.axis, [Group(after[given.axis], [node])])
    if is_depthwise(node) or node.op_type in WINDOWED:
        return given if given.axis == 1 and before[1] == after[1] else None
    if node.op_type == "Transpose":
        return given._replace(axis=attribute(node, "perm").index(given.axis))
    if node.op_type == "Reshape":
        place = math.prod(before[: given.axis]), before[given.axis]
        places = [(math.prod(after[:axis]), length) for axis, length in enumerate(after)]
        return given._replace(axis=places.index(place)) if place in places else None
    axes = axes_of(node)
    return given if axes and (given.axis not in axes or node.op_type == "Normalize") else None


def _combined(node: ir.Node, known: dict[ir.Value, Channels]) -> Channels | None:
    shape = shape_of(result(node))
    followed = [value for value in operands(node) if value in known]
    if not followed or any(rank_of(value) != len(shape) for value in followed):
        return None
    axis = known[followed[0]].axis
    if any(known[value].axis != axis for value in followed):
        return None

    def groups_of(value: ir.Value) -> list[Group]:
        fixed = Group(shape_of(value)[axis - len(shape)], is_fixed=True)
        return known[value].groups if value in known else [fixed]

    if node.op_type == "Concat" and attribute(node, "axis") == axis:
        return Channels(axis, [group for value in operands(node) for group in groups_of(value)])
    computed = [value for value in operands(node) if not is_constant(value)]
    # A tensor with one channel is broadcast over any number.
    whole = [x for x in computed if rank_of(x) == len(shape) and shape_of(x)[axis] == shape[axis]]
    if not whole or any(rank_of(value) != len(shape) for value in computed):
        return None
    first, *others = map(groups_of, whole)
    for groups in others:
        if [group.width for group in groups] != [group.width for group in first]:
            _fix(Channels(axis, first), Channels(axis, groups))
            continue
        for ours, theirs in zip(first, groups, strict=True):
            _join(ours.root, theirs.root)
    return Channels(axis, first)


def _join(ours: Group, theirs: Group) -> None:
    if ours is not theirs:
        theirs.joined_to = ours
        ours.writers += theirs.writers
        ours.is_fixed |= theirs.is_fixed
