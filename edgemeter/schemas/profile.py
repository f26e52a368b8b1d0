"""Where one file's time goes on one device."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Profile:
    """Each mapping is by module."""

    title: str
    method: str  # completes "Measured ..."
    whole_ms: float  # without the profiler
    ms: Mapping[str, float]
    macs: Mapping[str, float]
    error_shares: Mapping[str, float]  # of a quantized file's loss

    @property
    def slowest_first(self) -> list[str]:
        return sorted(self.ms, key=lambda module: -self.ms[module])

    def down_to(self, depth: int | None) -> Self:
        """The profile with every module below `depth` counted for its parent there."""

        def summed(values: Mapping[str, float]) -> dict[str, float]:
            sums: dict[str, float] = defaultdict(float)
            for module, value in values.items():
                sums[".".join(module.split(".")[:depth])] += value
            return dict(sums)

        return replace(
            self, ms=summed(self.ms), macs=summed(self.macs), error_shares=summed(self.error_shares)
        )
