"""The cycles that each board takes for the work that its emulation counts.

benchmarks/arm/estimates.py fits them, to the one-thread times that people have sent to Tencent's
ncnn project (benchmark/README.md there, BSD-3-Clause).
"""

from dataclasses import dataclass

from edgemeter.schemas.enums import Precision
from edgemeter.schemas.results import Work

RUNTIME = "ncnn"  # the only one with published times


def terms_of(work: Work) -> tuple[int, ...]:
    """The amounts that a board has a rate for."""
    others = work.instructions - work.multiply_adds
    return work.multiply_adds, others, work.misses, work.write_misses, work.stalls


@dataclass(frozen=True)
class Rates:
    """A board's cycles for each of `terms_of`, and how far they can be trusted."""

    cycles_each: tuple[float, ...]
    spread: float  # the factor, each way, within which about 9 in 10 published times lie
    precision: Precision = Precision.FP32  # of the times that they are fitted to
    other_boards: str = ""  # whose times those are, where the board has none

    def cycles(self, work: Work) -> float:
        terms = zip(self.cycles_each, terms_of(work), strict=True)
        return sum(rate * amount for rate, amount in terms)


RASPBERRY_PI_3 = Rates((1.233, 0.859, 17.435, 63.876, 0.92), 1.18)
RASPBERRY_PI_4 = Rates((1.032, 0.81, 4.752, 64.203, 0.615), 1.2)
RASPBERRY_PI_5 = Rates((0.371, 0.488, 0.624, 34.098, 1.211), 1.18, Precision.FP16)
JETSON_NANO = Rates((0.842, 2.063, 0.0, 0.0, 2.18), 1.24)
JETSON_ORIN_NANO = Rates((0.434, 0.372, 4.019, 1.894, 1.206), 1.18, Precision.FP16)
CORAL = Rates(
    (1.288, 1.84, 18.581, 18.063, 0.0), 1.25, other_boards="five other boards with a Cortex-A53"
)
JETSON_TX1 = Rates(
    (0.97, 1.186, 0.0, 29.015, 0.0), 1.38, other_boards="the Jetson Nano and the TX2 NX"
)
