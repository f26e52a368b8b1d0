"""Turns a simplified float graph into its `int8` and `mixed` graphs, and that for a GPU."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx_ir as ir
import torch

from edgemeter.export.formats import tensor_specs
from edgemeter.export.graph.editing import clone
from edgemeter.export.graph.evaluation import Predict
from edgemeter.export.graph.layers import Weights, macs_of
from edgemeter.export.graph.nodes import OPSET, operand, origin_of, unsupported
from edgemeter.export.graph.values import is_float
from edgemeter.export.limits import Cpu
from edgemeter.export.onnx.limits import OnnxLimits
from edgemeter.export.onnx.writer import write_onnx
from edgemeter.export.quantize import forms
from edgemeter.export.quantize.balancing import balance_channels
from edgemeter.export.quantize.coverage import WIDE, Coverage
from edgemeter.export.quantize.frames import distillation_samples, spaced
from edgemeter.export.quantize.guard import Guard
from edgemeter.export.quantize.partition import (
    choose_integer_nodes,
    has_int8_kernel,
    mark_borders,
    mark_layer_inputs,
    sharing_qparams,
)
from edgemeter.export.quantize.ranges import choose_qparams, correct_biases, layer_means
from edgemeter.export.quantize.simulation import Inputs, Simulation
from edgemeter.export.quantize.stats import ChannelStats, collect_stats
from edgemeter.export.quantize.tail import float_tail
from edgemeter.export.quantize.tuning import fine_tune
from edgemeter.export.rewrites import arithmetic, folding, functions, norms, plain_windows, windows
from edgemeter.export.rewrites.engine import Rule, apply_rules
from edgemeter.export.tflite.limits import TfliteLimits
from edgemeter.export.tflite.lowering_rules import lowering_rules
from edgemeter.progress import Progress
from edgemeter.runtimes.onnx_runtime import OnnxRunner
from edgemeter.runtimes.tensors import Adapter
from edgemeter.schemas.enums import Format
from edgemeter.tasks.base import Agreement


@dataclass(frozen=True)
class Effort:
    """How many frames and steps quantization uses.

    The counts are fixed, so that time and memory do not grow with the data, and files repeat.
    """

    range_frames: int
    bias_frames: int  # held in memory together
    tuning_steps: int


FULL = Effort(range_frames=160, bias_frames=32, tuning_steps=900)
QUICK = Effort(range_frames=32, bias_frames=12, tuning_steps=0)
FOR_TIMING = Effort(range_frames=4, bias_frames=4, tuning_steps=0)  # a block's files
_TIDYING = [*arithmetic.RULES, folding.fold_into_previous_layer, folding.fold_into_next_layers]
_HOST_LIMITS = OnnxLimits(
    "this machine's onnxruntime", opset=OPSET, ir_version=9, tuned_for=Cpu.X86
)
_TUNING_MACS = 1e12  # a larger model gets fewer steps
_MIN_STEPS = 200
_SAFETY_FRAMES = 5
_TAIL_FRAMES = 4
_GUARD_FRAMES = 8
_CLEARLY_WORSE = 1.5


@dataclass(frozen=True)
class Quantized:
    """A calibrated graph, with what fine-tuning and a second attempt need to know of it."""

    graph: ir.Graph
    groups: list[list[ir.Value]]  # values that share a grid
    unrounded: ir.Graph  # the same nodes in float, with their biases as they were

    def places_of(self, nodes: Collection[ir.Node]) -> set[int]:
        """The places that these nodes had in the graph before its borders were marked."""
        unmarked = (node for node in self.graph if node.op_type not in ("Quantize", "Dequantize"))
        return {place for place, node in enumerate(unmarked) if node in nodes}


class Quantizer:
    """Balances a copy of a float graph once, and makes calibrated graphs from that."""

    def __init__(
        self,
        graph: ir.Graph,
        frames: Sequence[Inputs],
        limits: TfliteLimits,
        effort: Effort,
        keep_float: Sequence[str] = (),
        agreement: Agreement | None = None,
        coverage: Coverage = WIDE,
    ) -> None:
        self._coverage = coverage
        self._keep_float, self._agreement = keep_float, agreement
        self.frames, self.limits, self.effort = frames, limits, effort
        self._float = graph
        self._sample = spaced(frames, effort.range_frames)
        self._balanced = clone(graph)
        apply_rules(self._balanced, self._rules_for_both())
        self._stats = collect_stats(self._balanced, self._sample)
        balance_channels(self._balanced, self._stats, coverage)
        self._few = list(spaced(frames, _TAIL_FRAMES))

    @cached_property
    def reference(self) -> Predict:
        """A function that runs the float model, in onnxruntime."""
        runner = OnnxRunner(write_onnx(self._float, _HOST_LIMITS))
        return Adapter(runner, *tensor_specs(Format.ONNX, self._float))

    @cached_property
    def guard(self) -> Guard:
        frames = spaced(self.frames, _GUARD_FRAMES)
        return Guard(self._float, self.reference, frames, self._agreement)

    def _rules_for_both(self) -> list[Rule]:
        kept_whole = (
            norms.normalize_in_steps,
            functions.erf_by_polynomial,
            functions.gelu_by_its_formula,
        )
        return [
            functions.hard_swish_by_its_formula,  # the Edge TPU has no HARD_SWISH
            forms.two_slopes_by_relu,
            forms.sum_as_mean,
            plain_windows.pool_without_ceil_mode,  # the ONNX writer leaves int8 nodes as they are
            *self._unless_kept([] if self.limits.has("GELU") else [forms.gelu_as_sigmoid]),
            *(rule for rule in lowering_rules(self.limits) if rule not in kept_whole),
        ]

    def _unless_kept(self, rules: Sequence[Rule]) -> list[Rule]:
        """The rules, made to skip the nodes that the user keeps in float."""
        return [rule.unless(self._is_kept) for rule in rules]

    def _is_kept(self, node: ir.Node) -> bool:
        return origin_of(node).matches(self._keep_float)

    def integer(self, integer_ends: bool = True) -> Quantized:
        """The graph in int8 from its input to its float tail, or raises UnsupportedOperator.

        Without `integer_ends`, all its inputs and outputs are float.
        """
        graph = clone(self._balanced)
        # Balancing has not touched what norms and divisions read.
        stats = _stats_for_copy(self._stats, self._balanced, graph)
        restating = [forms.norm_rule(stats), forms.divide_by_root, forms.root_rule(stats)]
        apply_rules(graph, self._unless_kept(restating))
        restating = [forms.attend_to_centred_values, forms.long_reduction_in_two, *_TIDYING]
        apply_rules(graph, self._unless_kept(restating))
        apply_rules(graph, self._unless_kept([forms.mean_of_whole_fours]))
        tail = float_tail(graph, self._few)
        wanted = (node for node in graph if node not in tail and not self._is_kept(node))
        integer = [node for node in wanted if not _converts_input(node)]
        for node in integer or graph:
            if not has_int8_kernel(node) and not self._is_kept(node):
                raise unsupported(node, "it has no int8 form")
        return self._calibrate(graph, mark_borders(graph, set(integer), integer_ends))

    def mixed(self, also_float: Collection[int] = ()) -> Quantized:
        """The graph in int8 where that pays, and in float elsewhere.

        `also_float` names more nodes to leave in float, by their places in an earlier result.
        """
        graph = clone(self._balanced)
        integer = choose_integer_nodes(graph, self._left_in_float(graph, also_float))
        return self._calibrate(graph, mark_borders(graph, integer, integer_ends=False))

    def symmetric(self, also_float: Collection[int] = ()) -> Quantized:
        """The graph for a GPU: its layers read symmetric int8. `also_float` is as for `mixed`."""
        graph = clone(self._balanced)
        apply_rules(graph, [windows.fold_padding])
        values = mark_layer_inputs(graph, self._left_in_float(graph, also_float))
        return self._calibrate(graph, values, symmetric=True)

    def _left_in_float(self, graph: ir.Graph, places: Collection[int]) -> set[ir.Node]:
        named = {node for place, node in enumerate(graph) if place in places or self._is_kept(node)}
        return float_tail(graph, self._few) | named

    def _calibrate(
        self, graph: ir.Graph, values: list[ir.Value], symmetric: bool = False
    ) -> Quantized:
        groups = sharing_qparams(values)
        unrounded = clone(graph)
        few = spaced(self.frames, self.effort.bias_frames)
        means = layer_means(graph, few)
        choose_qparams(graph, groups, self._sample, symmetric, self._coverage)
        self._correct_biases_if_safe(graph, means, few)
        return Quantized(graph, groups, unrounded)

    def _correct_biases_if_safe(
        self, graph: ir.Graph, means: dict[ir.Node, torch.Tensor], frames: Sequence[Inputs]
    ) -> None:
        """Correct the biases, and undo that if the loss gets clearly worse.

        In a deep, sparse network such as ResNet-50 each correction can provoke a larger one.
        """
        trial = list(spaced(self.frames, _SAFETY_FRAMES))
        before = self.loss(graph, trial)
        weights = {layer: Weights.of(layer) for layer in means}
        correct_biases(graph, means, frames)
        if self.loss(graph, trial) > before * _CLEARLY_WORSE:
            for layer, uncorrected in weights.items():
                uncorrected.store_in(layer)

    def loss(self, graph: ir.Graph, frames: Sequence[Inputs]) -> float:
        """The simulated graph's loss against the float model, as the guard measures it."""
        simulation = Simulation(graph)

        def run(frame: Inputs) -> list[np.ndarray]:
            return [output.numpy() for output in simulation.run(frame)]

        with torch.no_grad():
            return self.guard.loss(run, frames).value

    def fine_tune(self, start: Quantized, seed: int, progress: Progress, label: str) -> ir.Graph:
        """Tunes `start` in place, and returns a copy of how it was before."""
        before = clone(start.graph)
        macs = sum(map(macs_of, start.graph))
        steps = min(self.effort.tuning_steps, max(_MIN_STEPS, int(_TUNING_MACS / (macs or 1))))
        stats = collect_stats(start.unrounded, self._sample)
        stats = _stats_for_copy(stats, start.unrounded, start.graph)
        samples = distillation_samples(self.reference, self.frames, seed)

        def next_sample(step: int) -> tuple[Inputs, Sequence[np.ndarray]]:
            progress.step(label, step, steps)
            return next(samples)

        with torch.enable_grad():
            fine_tune(start.graph, start.groups, stats, self.guard.deviations, next_sample, steps)
        return before


def _converts_input(node: ir.Node) -> bool:
    """Whether the node only moves or casts an integer input, such as a camera's bytes."""
    if is_float(operand(node)) or node.op_type not in ("Cast", "Reshape", "Slice", "Transpose"):
        return False
    source = operand(node).producer()
    return source is None or _converts_input(source)


def _stats_for_copy(
    stats: dict[ir.Value, ChannelStats], graph: ir.Graph, copy: ir.Graph
) -> dict[ir.Value, ChannelStats]:
    """A graph's stats, keyed by the values of its copy."""
    pairs = zip(_values_of(graph), _values_of(copy), strict=True)
    return {twin: stats[value] for value, twin in pairs if value in stats}


def _values_of(graph: ir.Graph) -> list[ir.Value]:
    return [*graph.inputs, *(value for node in graph for value in node.outputs)]
