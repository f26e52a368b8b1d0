"""The `int8` and `mixed` graphs that `--precision int8` makes of a model, and their losses."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import onnx_ir as ir

from edgemeter.export.graph.evaluation import Predict
from edgemeter.export.graph.layers import is_layer, macs_of
from edgemeter.export.graph.nodes import reachable, result
from edgemeter.export.quantize import blame
from edgemeter.export.quantize.coverage import TIGHT
from edgemeter.export.quantize.frames import chained, hold_out, spaced
from edgemeter.export.quantize.gates import gate_of
from edgemeter.export.quantize.quantizer import FULL, QUICK, Quantized, Quantizer
from edgemeter.export.quantize.simulation import Inputs
from edgemeter.export.tflite.limits import TfliteLimits
from edgemeter.options.export import Int8Options
from edgemeter.progress import Progress
from edgemeter.schemas.bundle import QuantizationLoss
from edgemeter.schemas.enums import Precision
from edgemeter.tasks.base import Agreement

_TRIAL_FRAMES = 8
_SCORED_FRAMES = 64
_MODULES_LISTED = 5
_WORTH_TUNING = 1 / 4  # of the limit
_LARGE_MODEL_MACS = 2e9  # a step takes a second, so such a model is tuned only past the limit
_MAX_FLOAT_MACS = 1 / 4  # that `mixed` gives up to get under the limit
# Within the limit but past half of it, a few costly tensors go to float if that is cheap and helps.
_CHEAP_MACS = 1 / 16
_COSTLY_SHARE = 0.04
_HELPS = 0.8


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
        agreement: Agreement | None,
        progress: Progress,
    ) -> None:
        self._options, self._progress = options, progress
        self.calibration, self._held_out = hold_out(frames)
        self._agreement = agreement
        # A score is too noisy on the held-out frames alone.
        extra = spaced(self.calibration, _SCORED_FRAMES - len(self._held_out))
        self._scored = chained(self._held_out, extra)
        self._trial = list(spaced(self.calibration, _TRIAL_FRAMES))
        progress.step("Balancing channels")
        effort = QUICK if options.quick else FULL
        self._new_quantizer = partial(
            Quantizer, graph, self.calibration, limits, effort, options.keep_float, agreement
        )
        self._quantizer = self._new_quantizer()
        self.error_shares: dict[str, float] = {}  # of the last graph made, by module
        self._int8_loss = math.inf

    def graph(self, precision: Precision) -> ir.Graph:
        """The calibrated `int8` or `mixed` graph, fine-tuned if its loss calls for that."""
        self._progress.step(f"Calibrating {precision}")
        if precision == Precision.INT8:
            quantized, loss = self._integer()
            self._int8_loss = loss
        else:
            quantized = self._mixed()
            loss = self._loss(quantized.graph)
        return self._finished(quantized, loss, precision)

    def gpu_graph(self) -> ir.Graph:
        """The graph in symmetric int8, calibrated and fine-tuned as the others are."""
        self._progress.step("Calibrating int8 for the GPU")
        return self._finished(*self._relieved(self._quantizer.symmetric), "int8 for the GPU")

    def _finished(self, quantized: Quantized, loss: float, name: str) -> ir.Graph:
        graph = quantized.graph
        share = 1 if sum(map(macs_of, graph)) > _LARGE_MODEL_MACS else _WORTH_TUNING
        if not self._options.quick and loss > self._options.max_loss * share:
            label = f"Fine-tuning {name}"
            before = self._quantizer.fine_tune(quantized, self._options.seed, self._progress, label)
            graph = min(before, graph, key=self._loss)
        self.error_shares = blame.by_module(self._error_shares(graph))
        return graph

    def judge(self, file: Predict) -> QuantizationLoss:
        """The loss of a file that was written from the last graph made."""
        guard = self._quantizer.guard
        estimated = guard.verdict(file, self._held_out, self._score_loss)
        loss = estimated or guard.loss(file, self._held_out)
        return QuantizationLoss(
            loss=loss.value,
            measure=loss.measure,
            output=loss.output,
            limit=self._options.max_loss,
            frames=len(self._scored if estimated else self._held_out),
            costly_modules=dict(list(self.error_shares.items())[:_MODULES_LISTED]),
        )

    @cached_property
    def _score_loss(self) -> Callable[[Predict], float] | None:
        score_loss = self._agreement and self._agreement.score_loss
        return score_loss.prepare(self._quantizer.reference, self._scored) if score_loss else None

    def trial_loss(self, file: Predict) -> float:
        """A written file's loss on a few calibration frames, to choose its form by."""
        return self._quantizer.guard.loss(file, self._trial).value

    def _loss(self, graph: ir.Graph) -> float:
        return self._quantizer.loss(graph, self._trial)

    def _error_shares(self, graph: ir.Graph) -> dict[ir.Value, float]:
        return blame.error_shares(graph, self._trial, self._quantizer.guard.deviations)

    def _integer(self) -> tuple[Quantized, float]:
        """The `int8` graph and its loss, on tighter grids if it loses much and they help.

        They are tried only with gates such as SiLU, which no bound keeps from heavy tails.
        """
        wide = self._quantizer.integer()
        loss = self._loss(wide.graph)
        has_gates = any(gate_of(result(node)) for node in wide.graph if is_layer(node))
        if has_gates and loss > self._options.max_loss / 2:
            self._progress.step("Calibrating int8 on tighter grids")
            tight = self._new_quantizer(TIGHT).integer()
            if (less := self._loss(tight.graph)) < loss * _HELPS:
                return tight, less
        return wide, loss

    def _mixed(self) -> Quantized:
        """The `mixed` graph. Past the limit, `int8` with float ends stands in if it is better."""
        best, loss = self._relieved(self._quantizer.mixed)
        is_worse = loss > max(self._options.max_loss, self._int8_loss)
        return self._quantizer.integer(False) if is_worse else best

    def _relieved(self, make: Callable[[set[int]], Quantized]) -> tuple[Quantized, float]:
        """A graph and its loss, with more float around the costliest tensors if it loses much."""
        limit = self._options.max_loss
        best = make(set())
        if (loss := self._loss(best.graph)) > limit / 2:
            relieved = make(self._costliest(best, loss))
            if (less := self._loss(relieved.graph)) < loss * (1 if loss > limit else _HELPS):
                return relieved, less
        return best, loss

    def _costliest(self, quantized: Quantized, loss: float) -> set[int]:
        """The places of the nodes to leave in float."""
        is_past = loss > self._options.max_loss
        to_remove = 1 - (self._options.max_loss / loss) ** 2 / 2 if is_past else 1  # squared error
        budget = (_MAX_FLOAT_MACS if is_past else _CHEAP_MACS) * sum(map(macs_of, quantized.graph))
        chosen: set[ir.Node] = set()
        for value, share in self._error_shares(quantized.graph).items():
            more = chosen | _touching(value)
            is_wanted = to_remove > 0 and (is_past or share > _COSTLY_SHARE)
            if is_wanted and sum(map(macs_of, more)) <= budget:
                chosen = more
                to_remove -= share
        return quantized.places_of(chosen)


def _touching(value: ir.Value) -> set[ir.Node]:
    """The nodes that have to be float for the value to be: up to the next layer on each path."""

    def readers(node: ir.Node) -> Sequence[ir.Node]:
        is_last = is_layer(node) or node.op_type in ("Add", "Concat", "Dequantize")
        return () if is_last else result(node).consumers()

    return {*filter(None, [blame.maker_of(value)]), *reachable(value.consumers(), readers)}
