"""One way to make a network smaller, as a step offers it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from edgemeter.compression.moments import Moments, Probe


@dataclass(frozen=True)
class Cut:
    """A change that leaves a network with less work."""

    key: str  # the same for the like cut of a smaller graph
    words: str  # what it does, for the report
    probes: Sequence[Probe]  # whose moments it needs
    apply: Callable[[Mapping[Probe, Moments]], ir.Graph]  # returns a new graph


Step = Callable[[ir.Graph], Iterable[Cut]]
