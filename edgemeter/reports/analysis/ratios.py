"""Ratios between the times of results, with their intervals."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from edgemeter.reports.analysis.values import timing_of
from edgemeter.schemas.bundle import WHOLE_MODEL
from edgemeter.schemas.results import Result, Timing
from edgemeter.statistics import Ratio, ratio


def speed_up(ours: Result, theirs: Result) -> Ratio | None:
    """How many times as fast `ours` is as `theirs`, or None unless both have a total time."""
    mine, other = timing_of(ours, WHOLE_MODEL), timing_of(theirs, WHOLE_MODEL)
    return ratio(other, mine) if mine and other else None


def mean_ratio(ratios: Sequence[Ratio]) -> Ratio:
    """The mean of several ratios, with an interval if each has one.

    The intervals' ends are averaged too, which errs on the wide side.
    """
    intervals = [each.interval for each in ratios if each.interval]
    ends = None
    if len(intervals) == len(ratios):
        ends = fmean(low for low, _ in intervals), fmean(high for _, high in intervals)
    return Ratio(fmean(each.value for each in ratios), ends, all(each.paired for each in ratios))


def sum_of_blocks(result: Result) -> Timing | None:
    """A timing of the sum of a result's blocks, added round by round.

    None unless the blocks were timed in the same rounds.
    """
    blocks = [each for each in result.timings if each.part != WHOLE_MODEL]
    if len({(each.run, len(each.rounds_ms)) for each in blocks}) != 1:
        return None
    sums = np.sum([[np.median(samples) for samples in each.rounds_ms] for each in blocks], axis=0)
    return blocks[0].model_copy(update={"rounds_ms": [[float(each)] for each in sums]})
