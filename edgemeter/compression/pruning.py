"""`train --prune`: the narrowing step alone, for a PyTorch module that is to stay one."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import onnx_ir as ir
import torch
from torch import Tensor, nn

from edgemeter.backends.base import LayerRates
from edgemeter.compression.choosing import Chooser
from edgemeter.compression.cost import work_of
from edgemeter.compression.cut import Cut
from edgemeter.compression.moments import Moments, Probe
from edgemeter.compression.narrowing import KEPT, MULTIPLE, narrow_channels
from edgemeter.compression.network import Network
from edgemeter.compression.onnx_files import name_nodes
from edgemeter.errors import EdgemeterError
from edgemeter.export.capture.tracing import capture_module
from edgemeter.export.graph.layers import is_layer, macs_of
from edgemeter.export.graph.nodes import operand, origin_of, result
from edgemeter.export.graph.values import array_of
from edgemeter.export.rewrites import CANONICAL
from edgemeter.export.rewrites.engine import apply_rules
from edgemeter.models.layer_widths import take_tensors
from edgemeter.progress import Progress
from edgemeter.tasks.distilling import relative_error
from edgemeter.tasks.objective import first_output

_LAYERS = (nn.Conv2d, nn.ConvTranspose2d, nn.Linear)
_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.GroupNorm, nn.LayerNorm)


@torch.no_grad()
def pruned_tensors(
    network: nn.Module, inputs: Tensor, ratio: float, rates: LayerRates, progress: Progress
) -> dict[str, Tensor]:
    """Narrower tensors for `network`, which cut its estimated time by the share `ratio`."""
    progress.step("Pruning")
    whole = capture_module(network, [inputs[:1].contiguous().numpy()]).graph
    apply_rules(whole, CANONICAL)  # no more, as each layer must stay its module's
    name_nodes(whole)
    narrower = copy.deepcopy(network).eval()

    def cost(graph: ir.Graph) -> float:
        return work_of(graph, rates).sum()

    def if_it_fits(graph: ir.Graph, cut: Cut, moments: Mapping[Probe, Moments]) -> ir.Graph:
        smaller = cut.apply(moments)
        return (
            smaller
            if _can_be(narrower, _tensors_of(smaller, network), smaller, inputs[:1])
            else graph
        )

    def step(graph: ir.Graph) -> Iterator[Cut]:
        for cut in narrow_channels(graph, fits_offsets=False):
            yield replace(cut, apply=partial(if_it_fits, graph, cut))

    chooser = Chooser(
        [step],
        cost,
        lambda outputs, before: relative_error(outputs[:1], before[:1]).square(),
        refitted_layers=0,
    )
    whole_cost, gone = cost(whole), 0.0
    for _, graph in chooser.cuts(whole, inputs):
        if (gone := 1 - cost(graph) / whole_cost) >= ratio:
            before, after = (sum(map(macs_of, own)) / 1e6 for own in (whole, graph))
            progress.note(f"Pruned {gone:.0%} of the work: from {before:.1f} to {after:.1f} MMAC.")
            return _tensors_of(graph, network)
        progress.step("Pruning", int(100 * gone / ratio), 100)
    raise EdgemeterError(
        f"Cannot prune {ratio:.0%} of the work: whole channels, in multiples of {MULTIPLE}, give "
        f"{gone:.1%} at most. Ask for less."
    )


def _tensors_of(graph: ir.Graph, network: nn.Module) -> dict[str, Tensor]:
    """The tensors of the network's layers and norms, as narrow as its graph now is."""
    tensors = {}
    by_module: dict[str, list[ir.Node]] = {}
    for node in graph:
        by_module.setdefault(origin_of(node).module, []).append(node)
    for path, module in network.named_modules():
        nodes = by_module.get(path, []) if isinstance(module, _LAYERS + _NORMS) else []
        kept = next((result(x).meta[KEPT] for x in nodes if KEPT in result(x).meta), slice(None))
        kernel = next((array_of(operand(x, 1)) for x in nodes if is_layer(x)), None)
        for name, tensor in module.state_dict().items() if nodes else ():
            if name == "weight" and kernel is not None:
                tensors[f"{path}.{name}"] = torch.tensor(kernel).contiguous()
            elif tensor.ndim == 1:
                tensors[f"{path}.{name}"] = tensor[kept].clone()
    return tensors


def _can_be(module: nn.Module, tensors: dict[str, Tensor], graph: ir.Graph, frame: Tensor) -> bool:
    """Whether the module, given the tensors, computes the graph. Its code may fix a width."""
    try:
        take_tensors(module, tensors)
        actual, expected = first_output(module(frame)), Network(graph)(frame)[0]
        return bool(relative_error([actual], [expected]) < 1e-2)
    except (RuntimeError, ValueError, AssertionError):
        return False
