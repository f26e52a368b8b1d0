"""The means and covariances of a network's channels on some frames, and fits made from them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import onnx_ir as ir
import torch
from torch import Tensor

from edgemeter.compression.batches import Batch, tensors_of
from edgemeter.compression.network import Network
from edgemeter.export.graph.nodes import result

BATCH = 8
_ROWS = 4096  # the positions that are looked at in a batch
_RIDGE = 1e-4


class Probe(NamedTuple):
    """Tensors of one size but for their channels, which are watched side by side."""

    values: tuple[ir.Value, ...]
    axis: int  # of the channels


class Moments(NamedTuple):
    """The mean and the covariance matrix of some channels, in float64."""

    mean: Tensor
    covariance: Tensor

    def about_zero(self) -> "Moments":
        """The moments for a fit without an offset."""
        return Moments(self.mean * 0, self.covariance + self.mean.outer(self.mean))

    def steadied(self) -> Tensor:
        """The covariance with a ridge that follows each channel's own scale.

        A skip connection may be 100 times smaller than the rest.
        """
        variances = self.covariance.diag()
        return self.covariance + torch.diag(_RIDGE * variances + 1e-9 * variances.mean() + 1e-30)

    def fit(self, given: list[int], wanted: list[int]) -> tuple[Tensor, Tensor]:
        """The (wanted, given) matrix and the offsets that best predict channels from others."""
        steadied = self.steadied()[given]
        matrix = torch.linalg.solve(steadied[:, given], steadied[:, wanted]).T
        return matrix, self.mean[wanted] - matrix @ self.mean[given]


def rows_of(tensor: Tensor, axis: int, count: int = _ROWS) -> Tensor:
    """The (positions, channels) at up to `count` positions, the same in tensors of one size."""
    rows = tensor.movedim(axis, -1).reshape(-1, tensor.shape[axis])
    if len(rows) > count:
        # Steps of the golden ratio fall into line with no width of a map.
        shares = torch.arange(count, dtype=torch.float64) * 0.6180339887498949 % 1
        rows = rows[(shares * len(rows)).long().to(rows.device)]
    return rows.float()


@torch.no_grad()
def moments_of(network: Network, probes: Iterable[Probe], inputs: Batch) -> dict[Probe, Moments]:
    """Run the network on the inputs, and return each probe's moments."""
    probes = list(dict.fromkeys(probes))
    axes = defaultdict(set)
    for probe in probes:
        for value in probe.values:
            axes[value].add(probe.axis)
    rows: dict[tuple[ir.Value, int], Tensor] = {}

    def keep(value: ir.Value, tensor: Tensor) -> None:
        rows.update({(value, axis): rows_of(tensor, axis) for axis in axes.get(value, ())})

    means = defaultdict(list)
    covariances = dict.fromkeys(probes, torch.zeros(()).double())
    batches = inputs.split(BATCH) if probes else ()
    for batch in batches:
        for value, tensor in zip(network.graph.inputs, tensors_of(batch), strict=True):
            keep(value, tensor)
        network(batch, lambda node, output: keep(result(node), output))
        for probe in probes:
            joined = torch.cat([rows[value, probe.axis] for value in probe.values], 1)
            centred = joined - (mean := joined.mean(0))
            means[probe].append(mean.double().cpu())
            within = (centred.T @ centred).double().cpu() / (len(joined) * len(batches))
            covariances[probe] = covariances[probe] + within
    found = {}
    for probe in probes:
        by_batch = torch.stack(means[probe])
        apart = by_batch - by_batch.mean(0)
        found[probe] = Moments(by_batch.mean(0), covariances[probe] + apart.T @ apart / len(apart))
    return found
