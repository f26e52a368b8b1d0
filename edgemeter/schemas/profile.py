"""Where one file's time goes on one device."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self


@dataclass(frozen=True)
class Profile:
    """One file's time, work and error, each by module."""

    title: str
    method: str  # completes "Measured ..."
    whole_ms: float  # without the profiler
    ms: Mapping[str, float]
    macs: Mapping[str, float]
    error_shares: Mapping[str, float]  # of a quantized file's loss
    operators: Mapping[str, list[str]] = field(default_factory=dict)  # as the model was captured
    instructions: int = 0  # of the whole model on an emulated board, where times are estimates

    @property
    def slowest_first(self) -> list[str]:
        return sorted(self.ms, key=lambda module: -self.ms[module])

    def down_to(self, depth: int | None) -> Self:
        """The profile with every module below `depth` counted for its parent there."""

        def parent(module: str) -> str:
            return ".".join(module.split(".")[:depth])

        def summed(values: Mapping[str, float]) -> dict[str, float]:
            sums: dict[str, float] = defaultdict(float)
            for module, value in values.items():
                sums[parent(module)] += value
            return dict(sums)

        operators: dict[str, list[str]] = defaultdict(list)
        for module, names in self.operators.items():
            operators[parent(module)] = list(dict.fromkeys([*operators[parent(module)], *names]))
        return replace(
            self,
            ms=summed(self.ms),
            macs=summed(self.macs),
            error_shares=summed(self.error_shares),
            operators=dict(operators),
        )
