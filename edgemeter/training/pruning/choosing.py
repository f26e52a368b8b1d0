"""Which channels go: again and again, those that save most time for the least measured harm."""

import copy
import heapq
import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from edgemeter.errors import EdgemeterError
from edgemeter.models.layer_widths import take_tensors
from edgemeter.progress import Progress
from edgemeter.training.goals import first_output
from edgemeter.training.pruning.groups import MIXING, MULTIPLE, find_groups
from edgemeter.training.pruning.narrowing import BATCH, Narrower

JUDGED_FRAMES = 16
STEP_SHARE = 1 / 8  # of a group's width, rounded to the multiple
# Narrow layers on large maps wait for memory, so each value written counts as this many MACs.
MACS_PER_VALUE = 12


@dataclass(frozen=True)
class _Trial:
    outputs: Tensor
    macs: int
    values: int

    @property
    def cost(self) -> int:
        return self.macs + MACS_PER_VALUE * self.values


@torch.no_grad()
def pruned_tensors(
    network: nn.Module, inputs: Tensor, ratio: float, progress: Progress
) -> dict[str, Tensor]:
    """Tensors for `network` that do without `ratio` of its multiply-accumulates."""
    progress.step("Pruning")
    groups = find_groups(network, inputs[:1])
    narrower, network = Narrower(network, groups, inputs), copy.deepcopy(network)
    judged = inputs[:: max(1, len(inputs) // JUDGED_FRAMES)]
    widths = [group.width for group in groups]
    whole = current = _try(network, judged)

    # (harm for each unit of cost saved, cuts made when that was measured, group). Harm seldom
    # falls as others are cut, so only the front of the queue is measured again.
    queue, cuts = [(-math.inf, -1, index) for index in range(len(groups))], 0
    trials: dict[int, _Trial] = {}
    while current.macs > whole.macs * (1 - ratio):
        progress.step("Pruning", int(100 * (1 - current.macs / whole.macs) / ratio), 100)
        if not queue:
            raise EdgemeterError(
                f"Cannot prune {ratio:.0%} of the work: whole channels, in multiples of "
                f"{MULTIPLE}, give {1 - current.macs / whole.macs:.1%} at most. Ask for less."
            )
        _, measured_at, index = heapq.heappop(queue)
        narrower_widths = [*widths[:index], _next_width(widths[index]), *widths[index + 1 :]]
        take_tensors(network, narrower.tensors(narrower_widths, groups[index]))
        if measured_at == cuts:
            widths, current, cuts = narrower_widths, trials[index], cuts + 1
            if widths[index] > MULTIPLE:
                heapq.heappush(queue, (-math.inf, -1, index))
            continue
        try:
            trial = trials[index] = _try(network, judged)
            harm = (trial.outputs - current.outputs).square().mean().item()
            if math.isfinite(harm) and trial.outputs.shape == whole.outputs.shape:
                heapq.heappush(queue, (harm / (current.cost - trial.cost), cuts, index))
        except (RuntimeError, ValueError, AssertionError):
            pass  # the model's own code fixes this width, as attention does with its heads
        take_tensors(network, narrower.tensors(widths, groups[index]))
    progress.note(
        f"Pruned {sum(group.width for group in groups) - sum(widths)} channels: from "
        f"{whole.macs / 1e6:.1f} to {current.macs / 1e6:.1f} MMAC in its layers."
    )
    return narrower.tensors(widths)


def _next_width(width: int) -> int:
    step = max(1, int(width * STEP_SHARE))
    return max(MULTIPLE, (width - step) // MULTIPLE * MULTIPLE)


def _try(network: nn.Module, inputs: Tensor) -> _Trial:
    counts = []

    def count(layer: nn.Module, given: tuple[Tensor, ...], output: Tensor) -> None:
        assert isinstance(layer, MIXING)
        driving = given[0] if isinstance(layer, nn.ConvTranspose2d) else output
        counts.append((driving.numel() * layer.weight[0].numel(), output.numel()))

    hooks = [x.register_forward_hook(count) for x in network.modules() if isinstance(x, MIXING)]
    try:
        outputs = torch.cat([first_output(network(batch)) for batch in inputs.split(BATCH)])
    finally:
        for hook in hooks:
            hook.remove()
    macs, values = (sum(each[at] for each in counts) // len(inputs) for at in (0, 1))
    return _Trial(outputs, macs, values)
