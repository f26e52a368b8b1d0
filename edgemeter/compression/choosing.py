"""Choosing cuts: greedily, those that leave the least harm for the time that they save."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import onnx_ir as ir
from torch import Tensor

from edgemeter.compression.batches import Batch
from edgemeter.compression.cut import Cut, Step
from edgemeter.compression.moments import Moments, Probe, moments_of
from edgemeter.compression.network import Network
from edgemeter.compression.recovery import LAYERS, Recovery
from edgemeter.export.graph.layers import parameters_of
from edgemeter.export.graph.values import shape_of

Harm = Callable[[list[Tensor], list[Tensor]], Tensor]  # (outputs, those before the cut)

_SHORTLIST = 6  # cuts whose moments are taken in one pass
_CLOSE_ENOUGH = 1.3  # a fresh price may be this many times the lowest old one
_NEXT_STEP = 1.3  # a guess at the price of the same cut once more, against the last
_MAX_ENTRIES = 40_000_000  # of the covariance matrices that are held at once
_LEAST_SAVING = 0.002  # of the time
RELEARNING = 0.5  # the power of the weights that go, in a price


@dataclass
class Chooser:
    """Makes cuts one after another. A price is remembered until its cut is among the cheapest."""

    steps: Sequence[Step]
    cost: Callable[[ir.Graph], float]
    harm: Harm
    judged_frames: int = 24
    refitted_layers: int = LAYERS
    prices: dict[str, float] = field(default_factory=dict)  # by the cuts' keys
    may_explore: Callable[[], bool] = lambda: True  # if not, it takes the best that it has tried
    must_stop: Callable[[], bool] = lambda: False

    def cuts(
        self, graph: ir.Graph, inputs: Batch, least_cost: float = 0
    ) -> Iterator[tuple[Cut, ir.Graph]]:
        """Yield each cut with the graph after it, until none is left that stays above a cost."""
        too_large: set[str] = set()
        while not self.must_stop() and (chosen := self._cheapest(graph, inputs, too_large)):
            cut, smaller = chosen
            if self.cost(smaller) < least_cost:
                too_large.add(cut.key)
                continue
            self.prices[cut.key] *= _NEXT_STEP
            yield cut, (graph := smaller)

    def _cheapest(
        self, graph: ir.Graph, inputs: Batch, barred: set[str]
    ) -> tuple[Cut, ir.Graph] | None:
        def known_price(cut: Cut) -> float:
            return self.prices.get(cut.key, -1.0 if may_try else math.inf)

        waiting = [cut for step in self.steps for cut in step(graph) if cut.key not in barred]
        waiting = [cut for cut in waiting if _entries(cut) <= _MAX_ENTRIES]
        network = Network(graph, inputs.device)
        recovery = Recovery(graph, inputs[: self.judged_frames], self.refitted_layers)
        moments: dict[Probe, Moments] = {}
        best, lowest, may_try = None, math.inf, True
        while waiting and (may_try or not self.must_stop()):
            may_try = self.may_explore()
            waiting.sort(key=known_price)
            cut = waiting[0]
            if best and (lowest <= _CLOSE_ENOUGH * known_price(cut) or not may_try):
                break
            if not moments.keys() >= {*cut.probes}:
                untried = sum(other.key not in self.prices for other in waiting) if may_try else 0
                entries = accumulate(map(_entries, waiting[: untried + _SHORTLIST]))
                soon = waiting[: sum(total <= _MAX_ENTRIES for total in entries)]
                moments = moments_of(network, (x for other in soon for x in other.probes), inputs)
            smaller, self.prices[cut.key] = self._try(waiting.pop(0), graph, moments, recovery)
            if self.prices[cut.key] < lowest:
                best, lowest = (cut, smaller), self.prices[cut.key]
        return best

    def _try(
        self, cut: Cut, graph: ir.Graph, moments: Mapping[Probe, Moments], recovery: Recovery
    ) -> tuple[ir.Graph, float]:
        """The graph after the cut and a short recovery, and the cut's price.

        Few weights on a large map are soon relearned, as each photo is thousands of examples for
        them. So the price rises with the weights that go for each unit of time.
        """
        smaller = cut.apply(moments)
        saving = 1 - self.cost(smaller) / self.cost(graph)
        if saving < _LEAST_SAVING:
            return smaller, math.inf
        harm = float(self.harm(recovery.refit(smaller), recovery.outputs))
        if harm == 0 and recovery.ends_early:  # the cut lies past what can be compared
            return smaller, math.inf
        weights = max(1, sum(map(parameters_of, graph)) - sum(map(parameters_of, smaller)))
        price = harm / saving * (weights / saving) ** RELEARNING
        return smaller, price if math.isfinite(price) else math.inf


def _entries(cut: Cut) -> int:
    widths = (sum(shape_of(value)[x.axis] for value in x.values) for x in set(cut.probes))
    return sum(width**2 for width in widths)
