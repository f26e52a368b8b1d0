"""Counting the MACs of a network's layers, and estimating their time once exported."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from torch import Tensor, nn

from edgemeter.export.graph.layers import merging_pays
from edgemeter.models.layer_widths import is_depthwise
from edgemeter.training.pruning.groups import MIXING

TILE = 16  # the outputs that int8 and AVX-512 kernels compute at once, wanted or not
# Beside its MACs, what a value costs to write; from a profile of XNNPACK's int8 kernels.
MACS_PER_VALUE = 40
MACS_PER_DEPTHWISE_VALUE = 110


@dataclass(frozen=True)
class LayerCost:
    """The size and estimated cost of one call of a layer."""

    positions: int
    fan_in: int  # the MACs for each output
    outputs: int  # channels
    depthwise: bool = False
    # If the layer is 1x1 and reads this one directly, export may merge the two.
    after: "LayerCost | None" = None

    @property
    def macs(self) -> int:
        return self.positions * self.fan_in * self.outputs

    @property
    def cost(self) -> int:
        """The estimated time, in MACs. Where two layers merge, only what this one adds."""
        writing = MACS_PER_DEPTHWISE_VALUE if self.depthwise else MACS_PER_VALUE
        alone = self.positions * math.ceil(self.outputs / TILE) * TILE * (self.fan_in + writing)
        if self.after:
            merged = replace(self.after, outputs=self.outputs)
            if merging_pays(self.after.macs, self.macs, merged.macs):
                return merged.cost - self.after.cost
        return alone


@contextmanager
def counting(network: nn.Module) -> Iterator[list[LayerCost]]:
    """Yield a list that gets a `LayerCost` for each convolution or linear layer that runs."""
    costs: list[LayerCost] = []
    last: tuple[Tensor | None, int] = None, 0  # with its version, which a ReLU in place changes

    def count(layer: nn.Module, given: tuple[Tensor, ...], output: Tensor) -> None:
        nonlocal last
        assert isinstance(layer, MIXING)
        outputs = output.shape[-1 if isinstance(layer, nn.Linear) else 1]
        depthwise = isinstance(layer, nn.Conv2d) and is_depthwise(layer)
        driving = given[0] if isinstance(layer, nn.ConvTranspose2d) else output
        positions = output.numel() // outputs
        fan_in = driving.numel() * layer.weight[0].numel() // output.numel()
        cost = LayerCost(positions, fan_in, outputs, depthwise)
        if given[0] is last[0] and given[0]._version == last[1] and _is_pointwise(layer):
            cost = replace(cost, after=costs[-1])
        costs.append(cost)
        last = (output if getattr(layer, "groups", 1) == 1 else None), output._version

    with ExitStack() as hooks:
        for layer in network.modules():
            if isinstance(layer, MIXING):
                hooks.callback(layer.register_forward_hook(count).remove)
        yield costs


def _is_pointwise(layer: nn.Module) -> bool:
    if isinstance(layer, nn.Conv2d):
        return layer.kernel_size == layer.stride == (1, 1) and layer.groups == 1
    return isinstance(layer, nn.Linear)
