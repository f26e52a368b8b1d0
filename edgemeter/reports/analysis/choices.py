"""The report's answer: the fastest file on each device that keeps the accuracy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from edgemeter.reports.analysis.loading import variant_of
from edgemeter.reports.analysis.values import (
    count_of,
    grouped,
    is_at_chance,
    is_lossy,
    median_ms,
    metric_kinds,
    metrics_of,
    scored_on,
    timing_of,
    with_total_time,
    wrong_parts,
)
from edgemeter.reports.tables.table import per_device
from edgemeter.schemas.bundle import WHOLE_MODEL
from edgemeter.schemas.enums import TORCH
from edgemeter.schemas.results import SCORING, Result
from edgemeter.statistics import Interval, time_of

SCORE_TOLERANCE = 0.02  # of the best score


@dataclass(frozen=True)
class Choice:
    """The fastest result that keeps the accuracy on one device and data set, and its rivals."""

    device: str
    data: str | None  # what it was scored on
    chosen: Result | None  # None where no file keeps the accuracy, or all are another board's
    runner_up: Result | None  # the next fastest that keeps it
    fastest: Result  # whatever its accuracy
    best: Result | None  # the most accurate on this data, on any device


def deciding_metric(result: Result) -> str | None:
    """The name of the metric that ranks a result, its task's first, or None if it has none."""
    first = next(iter(metric_kinds(result).values()), None)
    return first.name if first and first.has_direction else None


def badness(result: Result) -> float:
    """A result's deciding score, signed so that lower is better; infinite without one."""
    name = deciding_metric(result)
    value = -metric_kinds(result)[name].merit(metrics_of(result)[name]) if name else math.inf
    return value if math.isfinite(value) else math.inf


def total_ms(result: Result) -> float:
    """The whole model's median time, or on an emulated board its estimate; else infinity."""
    count = count_of(result, WHOLE_MODEL)
    return count.estimate_ms if count else median_ms(result, WHOLE_MODEL) or math.inf


def total_range(result: Result) -> Interval | None:
    """The 95% interval of `total_ms`, or the range of the estimate."""
    if count := count_of(result, WHOLE_MODEL):
        return count.low_ms, count.high_ms
    timing = timing_of(result, WHOLE_MODEL)
    return time_of(timing).interval_ms if timing else None


def choices(results: Sequence[Result]) -> list[Choice]:
    """The choice of file for each device and data set."""
    answers = []
    bests = {data: _best(rivals) for data, rivals in grouped(results, scored_on).items() if data}
    for device, on_device in per_device(results).items():
        timed = [result for result in on_device if math.isfinite(total_ms(result))]
        files = [result for result in timed if result.runtime != TORCH] or timed
        scored = [result for result in files if deciding_metric(result)]
        for data, unsorted in grouped(scored or files, scored_on).items():
            entrants = sorted(unsorted, key=total_ms)
            best = bests.get(data or "")
            for_device = [result for result in entrants if not result.is_for_other_board]
            kept = [result for result in for_device if _keeps_accuracy(result, best)]
            chosen, runner_up, *_ = [*kept, None, None]
            answers.append(Choice(device, data, chosen, runner_up, entrants[0], best))
    return answers


def accurate(results: Sequence[Result]) -> list[Result]:
    """Those of one model's results that keep its accuracy.

    One without a score does, unless its precision was scored elsewhere and kept it nowhere.
    """
    scored = list(filter(deciding_metric, results))
    contests = grouped(scored, lambda x: (scored_on(x), x.accuracy and x.accuracy.content))
    kept = [x for rivals in contests.values() for x in rivals if _keeps_accuracy(x, _best(rivals))]
    lost = {result.precision for result in scored} - {result.precision for result in kept}
    unscored = (x for x in results if not deciding_metric(x) and x.precision not in lost)
    return kept + [result for result in unscored if _keeps_accuracy(result, None)]


def one_variant_a_device(results: Sequence[Result]) -> list[Result]:
    """The results in which to compare the models: on each device, one runtime and precision.

    It is the one in which most models keep their own accuracy, and of those the answer's, or else
    the quickest.
    """
    kept: set[int] = set()
    contests = grouped(results, lambda result: (result.model.name, scored_on(result)))
    for (_, data), rivals in contests.items():
        best = _best(rivals) if data else None
        kept |= {id(rival) for rival in with_total_time(rivals) if _keeps_accuracy(rival, best)}
    answers = {
        (choice.device, variant_of(choice.chosen)) for choice in choices(results) if choice.chosen
    }

    def merit(group: list[Result]) -> tuple[float, ...]:
        times = list(map(total_ms, with_total_time(group)))
        return (
            bool(times) and group[0].runtime != TORCH,
            sum(id(result) in kept for result in group),
            len(times),
            (group[0].device.name, variant_of(group[0])) in answers,
            -sum(map(math.log, times)),
        )

    shown = []
    for on_device in per_device(results).values():
        shown += max(grouped(on_device, variant_of).values(), key=merit)
    return shown


def _best(rivals: Sequence[Result]) -> Result:
    """The most accurate of results on the same data."""
    return min([*filter(is_sound, rivals)] or rivals, key=badness)


def is_sound(result: Result) -> bool:
    """Whether a file gave right outputs, and kept within --max-loss."""
    wrong = [timing.part for timing in wrong_parts(result)]
    return not is_lossy(result) and WHOLE_MODEL not in wrong


def _keeps_accuracy(result: Result, best: Result | None) -> bool:
    """Whether a result has no fault, and scores within the tolerance of the best."""
    if not is_sound(result) or is_at_chance(result):
        return False
    if best:
        limit = badness(best) + SCORE_TOLERANCE * abs(badness(best))
        return math.isfinite(limit) and badness(result) <= limit
    return SCORING not in result.failures
