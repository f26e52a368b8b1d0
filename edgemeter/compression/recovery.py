"""A short recovery from a cut: the next layers are refitted, in turn, to what they gave before."""

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor
from torch.nn import functional

from edgemeter.compression.batches import Batch
from edgemeter.compression.channels import is_dense
from edgemeter.compression.moments import rows_of
from edgemeter.compression.network import Network
from edgemeter.compression.onnx_files import name_of
from edgemeter.export.graph.layers import Weights, channel_axis

LAYERS = 4  # later ones would only learn these few frames by heart
_MIN_ROWS_PER_CHANNEL = 16
_RIDGE = 2  # times the channels for each row


class Recovery:
    """Knows what a network's layers give on some frames, and brings a cut copy back to that."""

    @torch.no_grad()
    def __init__(self, graph: ir.Graph, inputs: Batch, layers: int = LAYERS) -> None:
        """The first third of the `inputs` is for fitting, and the rest for judging."""
        self._inputs = inputs
        self._layers = layers
        self._targets: dict[str, tuple[torch.Size, Tensor]] = {}

        def keep(node: ir.Node, output: Tensor) -> None:
            if is_dense(node):
                self._targets[name_of(node)] = output.shape, _fitting_rows(node, output).clone()

        network = Network(graph, inputs.device)
        self.ends_early = network.ends_early
        self.outputs = _judged(network(inputs, keep))

    @torch.no_grad()
    def refit(self, graph: ir.Graph) -> list[Tensor]:
        """Change the graph's layers, and return its outputs for the frames that judge."""
        refitted: list[ir.Node] = []

        def mend(node: ir.Node, output: Tensor) -> Tensor | None:
            shape, target = self._targets.get(name_of(node), (None, output))
            if len(refitted) == self._layers or shape != output.shape or not is_dense(node):
                return None
            rows = _fitting_rows(node, output)
            if (target - rows).square().mean() <= 1e-8 * target.square().mean():
                return None
            refitted.append(node)
            if len(rows) < _MIN_ROWS_PER_CHANNEL * rows.shape[1]:
                return None
            matrix, offsets = _correction(rows, target)
            weights, mix, axis = Weights.of(node), matrix.cpu().numpy(), channel_axis(node)
            bias = mix @ weights.bias + offsets.cpu().numpy()
            Weights(np.tensordot(mix, weights.kernel, 1), bias).store_in(node)
            return functional.linear(output.movedim(axis, -1), matrix, offsets).movedim(-1, axis)

        return _judged(Network(graph, self._inputs.device)(self._inputs, mend))


def _correction(rows: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """The matrix and offsets that take the rows near the target, and stay near no change."""
    count, channels = rows.shape
    mean = rows.mean(0)
    centred, errors = rows - mean, target - rows
    products = centred.T @ centred
    ridge = products.diag() * _RIDGE * channels / count + 1e-6 * products.diag().mean() + 1e-20
    change = torch.linalg.solve_ex(products + ridge.diag(), centred.T @ errors).result.T
    return change + torch.eye(channels).to(change), errors.mean(0) - change @ mean


def _fitting_rows(layer: ir.Node, output: Tensor) -> Tensor:
    return rows_of(output[: len(output) // 3], channel_axis(layer))


def _judged(outputs: list[Tensor]) -> list[Tensor]:
    return [output[len(output) // 3 :] for output in outputs]
