"""Keeps the physical copies of each logical tensor, and makes the one that an operator needs."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from edgemeter.export.graph.builder import Builder, constant, new_graph
from edgemeter.export.graph.values import Shape, array_of, is_constant, shape_of, size_of
from edgemeter.export.layout.orders import Order, joined, refined, whole_axes
from edgemeter.export.layout.transposes import Step, transpose_steps

Describe = Callable[[Order], Order | None]  # a view's order from its source's, if there is one


@dataclass(frozen=True)
class Rules:
    """The layouts that a target's runtime takes, or runs quickly."""

    channels_last: bool  # the order that convolutions, pooling and resizing work in
    max_rank: int  # 3 or 4, not counting leading axes of length 1
    swaps_only: bool = False  # whether a Transpose may only exchange two neighbouring axes
    tokens_as_pixels: bool = False  # whether linear layers and norms keep their channels first
    reduced_channels: int = 1  # the last axis may be reduced only at multiples of this length


@dataclass(frozen=True)
class Copy:
    """A physical tensor that holds a logical one's elements in some order."""

    tensor: ir.Value  # in the new graph, in whatever shape it was made
    order: Order


class Placer:
    """Builds the physical graph, and moves data when no copy of a value has the order needed."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.graph = new_graph()
        self.build = Builder(self.graph)
        self._copies: dict[ir.Value, list[Copy]] = {}
        self._views: dict[ir.Value, tuple[ir.Value, Describe]] = {}

    @property
    def map_axes(self) -> tuple[int, ...]:
        """A feature map's logical axes, in their physical order."""
        return (0, 2, 3, 1) if self.rules.channels_last else (0, 1, 2, 3)

    def copies(self, value: ir.Value) -> list[Copy]:
        """The physical copies that the value has so far. A constant has one, in PyTorch's order."""
        if is_constant(value):
            return [Copy(constant(array_of(value)), whole_axes(shape_of(value)))]
        inherited = []
        if value in self._views:
            source, describe = self._views[value]
            for copy in self.copies(source):
                if (order := describe(copy.order)) is not None:
                    inherited.append(Copy(copy.tensor, joined(order)))
        return inherited + self._copies.get(value, [])

    def view(self, value: ir.Value, source: ir.Value, describe: Describe) -> None:
        """Record that `value` has the elements of `source`, and so every copy that it gets."""
        self._views[value] = source, describe

    def allows(self, shape: Iterable[int]) -> bool:
        """Whether an operator may work on a tensor of this shape."""
        lengths = list(shape)
        return len(lengths) <= 4 and math.prod(lengths[: -self.rules.max_rank]) == 1

    def put(self, value: ir.Value, tensor: ir.Value, order: Order) -> None:
        """Record that `tensor` holds the value's elements in this order."""
        self._copies.setdefault(value, []).append(Copy(tensor, joined(order)))

    def cost(self, value: ir.Value, order: Order) -> int:
        """How many elements have to move before the value lies in this order."""
        ready = is_constant(value) or joined(order) in (copy.order for copy in self.copies(value))
        return 0 if ready else size_of(value)

    def get(self, value: ir.Value, order: Order, shape: Sequence[int]) -> ir.Value:
        """The value's elements in this order, as a tensor of this shape."""
        order = joined(order)
        copy = min(self.copies(value), key=lambda candidate: candidate.order != order)
        tensor = copy.tensor
        if copy.order != order:
            plain = whole_axes(shape_of(value))
            if refined(copy.order, order) is None or refined(order, copy.order) is None:
                tensor = self._move(self._move(tensor, copy.order, plain), plain, order)
            else:
                tensor = self._move(tensor, copy.order, order)
            if not is_constant(value):
                self.put(value, tensor, order)
        return self.build.reshape(tensor, shape)

    def get_axes(self, value: ir.Value, axes: Sequence[int] | None = None) -> ir.Value:
        """The value transposed to these axes; without them, as PyTorch has it."""
        shape = shape_of(value)
        axes = range(len(shape)) if axes is None else axes
        return self.get(value, whole_axes(shape, axes), [shape[axis] for axis in axes])

    def _move(self, tensor: ir.Value, present: Order, wanted: Order) -> ir.Value:
        source, goal = refined(present, wanted), refined(wanted, present)
        assert source is not None and goal is not None
        sizes = [digit.size for digit in source]
        permutation = [source.index(digit) for digit in goal]
        if is_constant(tensor):
            return self.build.transpose(self.build.reshape(tensor, sizes), permutation)
        for step in transpose_steps(sizes, permutation, self.rules.max_rank, self.rules.swaps_only):
            shape, axes = _at_rank_four(step, shape_of(tensor))
            tensor = self.build.transpose(self.build.reshape(tensor, shape), axes)
        return tensor


def _at_rank_four(step: Step, present: Shape) -> Step:
    """Write a swap of channels and pixels on the 4-D map itself: runtimes know that form."""
    shape, axes = step
    if axes == (1, 0) and len(present) == 4 and present[0] == 1:
        if shape[0] == present[1]:
            return present, (0, 2, 3, 1)
        if shape[1] == present[3]:
            return present, (0, 3, 1, 2)
    return step
