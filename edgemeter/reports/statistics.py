"""A median and its 95% interval, from rounds: neighbouring samples are not independent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

TAIL = 0.025  # on each side of a 95% interval


@dataclass(frozen=True)
class Estimate:
    median_ms: float
    interval_ms: tuple[float, float] | None  # None under 6 rounds: no 95% interval exists
    samples: int


def estimate(rounds_ms: Sequence[Sequence[float]]) -> Estimate:
    """The median of the rounds' medians, between the order statistics of the sign test."""
    medians = sorted(float(np.median(samples)) for samples in rounds_ms)
    rank = _interval_rank(len(medians))
    return Estimate(
        median_ms=float(np.median(medians)),
        interval_ms=(medians[rank - 1], medians[-rank]) if rank else None,
        samples=sum(map(len, rounds_ms)),
    )


def _interval_rank(rounds: int) -> int:
    """The largest k for which the true median lies below the k-th round at most TAIL of times."""
    rank, outcomes = 0, 1
    while outcomes / 2**rounds <= TAIL:
        rank += 1
        outcomes += math.comb(rounds, rank)
    return rank
