"""The `int8` and `mixed` graphs that `--precision int8` makes of a model, and their losses."""

from collections.abc import Iterator, Sequence

import onnx_ir as ir

from edgemeter.export.formats import Predict
from edgemeter.export.graph.layers import is_layer, macs_of
from edgemeter.export.graph.nodes import result
from edgemeter.export.limits import TfliteLimits
from edgemeter.export.quantize import blame, guard
from edgemeter.export.quantize.frames import hold_out, spaced
from edgemeter.export.quantize.quantizer import FULL, QUICK, Quantized, Quantizer
from edgemeter.export.quantize.simulation import Inputs
from edgemeter.options.export import Int8Options
from edgemeter.progress import Progress
from edgemeter.schemas.bundle import QuantizationLoss
from edgemeter.schemas.enums import Precision

_TRIAL_FRAMES = 8
_WORTH_TUNING = 1 / 4  # of the limit
_LARGE_MODEL_MACS = 2e9  # a step takes a second, so such a model is tuned only past the limit
_MAX_FLOAT_MACS = 1 / 4  # that `mixed` gives up to get under the limit


class ModelQuantization:
    """Quantizes a whole model, and measures what its files lose.

    Every choice is made on calibration frames. The held-out ones only judge the files.
    """

    def __init__(
        self,
        graph: ir.Graph,
        frames: Sequence[Inputs],
        options: Int8Options,
        limits: TfliteLimits,
        classifies: bool,
        progress: Progress,
    ) -> None:
        self._options, self._classifies, self._progress = options, classifies, progress
        self.calibration, self._held_out = hold_out(frames)
        self._trial = list(spaced(self.calibration, _TRIAL_FRAMES))
        progress.step("Balancing channels")
        effort = QUICK if options.quick else FULL
        self._quantizer = Quantizer(graph, self.calibration, limits, effort)
        self._costly: dict[str, dict[str, float]] = {}

    def graph(self, precision: Precision) -> ir.Graph:
        """The calibrated `int8` or `mixed` graph, fine-tuned if its loss calls for that."""
        self._progress.step(f"Calibrating {precision}")
        quantized = self._quantizer.integer() if precision == Precision.INT8 else self._mixed()
        graph = quantized.graph
        share = 1 if sum(map(macs_of, graph)) > _LARGE_MODEL_MACS else _WORTH_TUNING
        if not self._options.quick and self._loss(graph) > self._options.max_loss * share:
            label, seed = f"Fine-tuning {precision}", self._options.seed
            untuned = self._quantizer.fine_tune(quantized, seed, self._progress, label)
            graph = min(untuned, graph, key=self._loss)
        self._costly[precision] = blame.by_module(blame.error_shares(graph, self._trial))
        return graph

    def judge(self, precision: Precision, file: Predict) -> QuantizationLoss:
        """A written file's loss on the held-out frames. Call `graph(precision)` first."""
        classifies = self._classifies
        return QuantizationLoss(
            loss=guard.loss_against(self._quantizer.reference, file, self._held_out, classifies),
            measure=guard.measure_name(classifies),
            limit=self._options.max_loss,
            frames=len(self._held_out),
            costly_modules=self._costly[precision],
        )

    def _loss(self, graph: ir.Graph) -> float:
        return self._quantizer.loss(graph, self._trial, self._classifies)

    def _mixed(self) -> Quantized:
        """The `mixed` graph, with more float around the costliest tensors if it loses too much."""
        by_rule = self._quantizer.mixed()
        loss = self._loss(by_rule.graph)
        if loss <= self._options.max_loss:
            return by_rule
        to_remove = 1 - (self._options.max_loss / loss) ** 2 / 2  # of the squared error, amply
        budget = _MAX_FLOAT_MACS * sum(map(macs_of, by_rule.graph))
        chosen: set[ir.Node] = set()
        for value, share in blame.error_shares(by_rule.graph, self._trial).items():
            more = chosen | set(_touching(value))
            if to_remove > 0 and sum(map(macs_of, more)) <= budget:
                chosen, to_remove = more, to_remove - share
        places = {by_rule.places[node] for node in chosen if node in by_rule.places}
        return min(by_rule, self._quantizer.mixed(places), key=lambda each: self._loss(each.graph))


def _touching(value: ir.Value) -> Iterator[ir.Node]:
    """The nodes that have to be float for the value to be: up to the next layer on each path."""
    yield from filter(None, [blame.maker_of(value)])
    waiting, seen = list(value.consumers()), set()
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            if not is_layer(node) and node.op_type not in ("Add", "Concat", "Dequantize"):
                waiting += result(node).consumers()
    yield from seen
