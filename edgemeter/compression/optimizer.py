"""The optimizer that distils in minutes: Adam, in coordinates that suit each layer.

Export has folded the norms into the weights, so their scales differ by thousands. Each layer is
therefore stepped as if its inputs and outputs were standardised. The steps are also taken in the
eigenvectors of the gradients, as in Vyas et al., "SOAP" (2024).
"""

import math
from collections import defaultdict
from typing import NamedTuple

import onnx_ir as ir
import torch
from torch import Tensor

from edgemeter.compression.batches import Batch, tensors_of
from edgemeter.compression.moments import BATCH, rows_of
from edgemeter.compression.network import Network
from edgemeter.export.graph.layers import channel_axis
from edgemeter.export.graph.nodes import attribute, operand, result
from edgemeter.export.graph.values import size_of

_MOMENTUM, _SQUARES = 0.9, 0.99  # Adam's two betas
_PRODUCTS = 0.95  # the like factor for the gradients' products
_MAX_ROTATED = 256  # a longer axis would cost more than the step's own pass
_REFRESH_STEPS = 20
_BIAS_RATE = 0.2
_ANCHOR = 2  # times the rate: the pull back to the first weights, where few photos say little
_AMPLE_POSITIONS = 3000  # a layer on a smaller map gets fewer examples, and so smaller steps


class _Channels(NamedTuple):
    mean: Tensor
    spread: Tensor  # the deviation, raised for those that are seldom active


class Optimizer:
    """Trains every layer of a network."""

    def __init__(self, network: Network, inputs: Batch) -> None:
        """`inputs` are some frames like those to come."""
        layers = [
            layer
            for layer in network.layers
            if layer.op_type != "ConvTranspose" or attribute(layer, "group") == 1
        ]
        ends = {(x, channel_axis(own)) for own in layers for x in (operand(own), result(own))}
        found = _statistics(network, ends, inputs)
        self._layers = [
            _Layer(
                layer,
                *network.weights_of(layer),
                found[operand(layer), channel_axis(layer)],
                found[result(layer), channel_axis(layer)],
            )
            for layer in layers
        ]
        self.parameters = [x for layer in self._layers for x in (layer.kernel, layer.bias)]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Follow the gradients, and clear them. `rate` is a share of each output's spread."""
        for layer in self._layers:
            if layer.kernel.grad is not None:
                layer.step(rate)
            layer.kernel.grad = layer.bias.grad = None


class _Layer:
    """One layer's state. Its kernel is seen as (outputs, taps, inputs)."""

    def __init__(
        self, node: ir.Node, kernel: Tensor, bias: Tensor, inputs: _Channels, outputs: _Channels
    ) -> None:
        self._is_transposed = node.op_type == "ConvTranspose"
        if kernel.ndim == 4:
            kernel.data = kernel.data.contiguous(memory_format=torch.channels_last)
        self.kernel, self.bias = kernel.requires_grad_(), bias.requires_grad_()
        shape = self._as_rows(kernel).shape
        groups = attribute(node, "group", 1)

        def for_each_weight(per_input: Tensor) -> Tensor:
            return per_input.to(bias).view(groups, 1, -1).repeat_interleave(shape[0] // groups, 0)

        self._spread = outputs.spread.to(bias)
        self._scale = self._spread[:, None, None] / for_each_weight(inputs.spread)
        # Of a transposed kernel's taps, only some reach any one output.
        reach = math.prod(attribute(node, "strides")) if self._is_transposed else 1
        self._mean = for_each_weight(inputs.mean) / reach
        self._products = {
            axis: bias.new_zeros(length, length)
            for axis, length in enumerate(shape)
            if 1 < length <= _MAX_ROTATED and (groups == 1 or axis == 1)
        }
        self._bases: dict[int, Tensor] = {}
        self._adams = _Adam(bias.new_zeros(shape)), _Adam(bias.new_zeros(len(bias)))
        self._steps = 0
        self._start = kernel.detach().clone(), bias.detach().clone()
        positions = size_of(result(node)) / shape[0]
        self._caution = min(1, math.sqrt(positions / _AMPLE_POSITIONS))

    def step(self, rate: float) -> None:
        rate *= self._caution
        assert self.kernel.grad is not None and self.bias.grad is not None
        self._steps += 1
        centred = self._as_rows(self.kernel.grad) - self.bias.grad[:, None, None] * self._mean
        gradient = (centred * self._scale).contiguous()
        self._follow(gradient)
        kernels, biases = self._adams
        change = self._rotated(kernels.direction(self._rotated(gradient), self._steps), back=True)
        change *= self._scale * (rate / math.sqrt(change[0].numel()))
        self._as_rows(self.kernel).sub_(change)
        own = biases.direction(self.bias.grad, self._steps) * self._spread * (rate * _BIAS_RATE)
        for tensor, start in zip((self.kernel, self.bias), self._start, strict=True):
            tensor.lerp_(start, _ANCHOR * rate / self._caution)
        self.bias -= own - (change * self._mean).sum((1, 2))

    def _as_rows(self, kernel: Tensor) -> Tensor:
        """A view of a kernel, or of its gradient."""
        kernel = kernel.transpose(0, 1) if self._is_transposed else kernel
        return kernel.flatten(2).mT if kernel.ndim == 4 else kernel[:, None]

    def _follow(self, gradient: Tensor) -> None:
        """Keep the bases near the eigenvectors of the gradients' products along each axis."""
        is_early = self._steps <= _REFRESH_STEPS // 2
        if is_early or self._steps % 2 == 0:
            for axis, products in self._products.items():
                rows = gradient.movedim(axis, 0).flatten(1)
                products.addmm_(rows, rows.T, beta=_PRODUCTS)
        if self._steps % (3 if is_early else _REFRESH_STEPS) == 1:
            adam = self._adams[0]
            momentum = self._rotated(adam.momentum, back=True)
            for axis, products in self._products.items():
                scaled = products.double() / (products.trace() + 1e-30)
                self._bases[axis] = torch.linalg.eigh(scaled).eigenvectors.to(gradient)
            adam.momentum = self._rotated(momentum)

    def _rotated(self, rows: Tensor, back: bool = False) -> Tensor:
        for axis, basis in self._bases.items():
            matrix = basis if back else basis.T
            if axis == 0:
                rows = (matrix @ rows.flatten(1)).view(rows.shape)
            else:
                rows = matrix @ rows if axis == 1 else rows @ matrix.T
        return rows


class _Adam:
    def __init__(self, zeros: Tensor) -> None:
        self.momentum, self._squares = zeros, zeros.clone()

    def direction(self, gradient: Tensor, steps: int) -> Tensor:
        self.momentum.lerp_(gradient, 1 - _MOMENTUM)
        self._squares.mul_(_SQUARES).addcmul_(gradient, gradient, value=1 - _SQUARES)
        sizes = self._squares.sqrt()
        # A weight that has had next to no gradient stays, in place of following noise.
        sizes += 1e-4 * sizes.mean() + 1e-20
        return self.momentum / sizes * (math.sqrt(1 - _SQUARES**steps) / (1 - _MOMENTUM**steps))


@torch.no_grad()
def _statistics(
    network: Network, tensors: set[tuple[ir.Value, int]], inputs: Batch
) -> dict[tuple[ir.Value, int], _Channels]:
    """The channels' statistics of some tensors, each of which is given with its channel axis."""
    by_batch = defaultdict(list)

    def keep(value: ir.Value, tensor: Tensor) -> None:
        for axis in (axis for axis in range(tensor.ndim) if (value, axis) in tensors):
            rows = rows_of(tensor, axis)
            by_batch[value, axis].append(torch.stack([rows.mean(0), rows.var(0, correction=0)]))

    for batch in inputs.split(BATCH):
        for value, tensor in zip(network.graph.inputs, tensors_of(batch), strict=True):
            keep(value, tensor)
        network(batch, lambda node, output: keep(result(node), output))
    found = {}
    for key, batches in by_batch.items():
        means, within = torch.stack(batches, 1)
        variances = within.mean(0) + means.var(0, correction=0)
        floor = 0.02 * variances.median() + 1e-4 * variances.mean() + 1e-12
        found[key] = _Channels(means.mean(0), (variances + floor).sqrt())
    return found
