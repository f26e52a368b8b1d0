"""How a ratio of times is written: with its interval, or as "no difference"."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from edgemeter.export.bundle import WHOLE_MODEL
from edgemeter.reports.columns import ABSENT, timing_of
from edgemeter.reports.results import Result, Timing
from edgemeter.reports.statistics import Ratio, ratio

NO_DIFFERENCE = "no difference"


def speed_up(ours: Result, theirs: Result) -> Ratio | None:
    mine, other = timing_of(ours, WHOLE_MODEL), timing_of(theirs, WHOLE_MODEL)
    return ratio(other, mine) if mine and other else None


def mean_ratio(ratios: Sequence[Ratio]) -> Ratio:
    """The ends are averaged too, which errs on the wide side."""
    intervals = [each.interval for each in ratios if each.interval]
    ends = None
    if len(intervals) == len(ratios):
        ends = fmean(low for low, _ in intervals), fmean(high for _, high in intervals)
    return Ratio(fmean(each.value for each in ratios), ends, all(each.paired for each in ratios))


def sum_of_blocks(result: Result) -> Timing | None:
    """Round by round, so the blocks must have been timed in the same rounds."""
    blocks = [each for each in result.timings if each.part != WHOLE_MODEL]
    if len({(each.run, len(each.rounds_ms)) for each in blocks}) != 1:
        return None
    sums = np.sum([[np.median(samples) for samples in each.rounds_ms] for each in blocks], axis=0)
    return blocks[0].model_copy(update={"rounds_ms": [[float(each)] for each in sums]})


def speed_cell(speed: Ratio | None) -> str:
    if speed is None:
        return ABSENT
    if speed.interval is None:
        return f"{speed.value:.2f}× (too few rounds)"
    low, high = speed.interval
    return NO_DIFFERENCE if speed.no_difference else f"{speed.value:.2f}× ({low:.2f}–{high:.2f})"


def change_cell(change: Ratio | None) -> str:
    if change is None:
        return ABSENT
    if change.interval is None:
        return f"{percent(change.value - 1)} (too few rounds)"
    low, high = (percent(each - 1).rstrip("%") for each in change.interval)
    return (
        NO_DIFFERENCE if change.no_difference else f"{percent(change.value - 1)} ({low} to {high})"
    )


def percent(change: float | None) -> str:
    return ABSENT if change is None else f"{change:+z.1%}".replace("-", "−")
