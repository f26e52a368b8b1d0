"""The report's answer: the fastest file on each device that keeps the accuracy."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from edgemeter.backends.registry import REFERENCE
from edgemeter.reports.analysis.loading import variant_of
from edgemeter.reports.analysis.values import (
    distinct,
    is_at_chance,
    margin_of,
    median_ms,
    metrics_of,
    rounds_of,
    scored_on,
    wrong_parts,
)
from edgemeter.reports.tables.table import devices_in
from edgemeter.schemas.bundle import WHOLE_MODEL
from edgemeter.schemas.results import SCORING, Result
from edgemeter.tasks.registry import METRICS, TASKS

DECIDING_METRICS = [task.metrics[0].name for task in TASKS.values()]
SCORE_TOLERANCE = 0.02  # of the best score


@dataclass(frozen=True)
class Choice:
    """The fastest result that keeps the accuracy on one device and data set, and its rivals."""

    device: str
    data: str | None  # what it was scored on
    chosen: Result | None  # None where no file keeps the accuracy
    runner_up: Result | None  # the next fastest that keeps it
    fastest: Result  # whatever its accuracy
    best: Result | None  # the most accurate on this data, on any device


def deciding_metric(result: Result) -> str | None:
    """The name of the metric that ranks a result, its task's first, or None if it has none."""
    return next((name for name in DECIDING_METRICS if name in metrics_of(result)), None)


def badness(result: Result) -> float:
    """A result's deciding score, signed so that lower is better; infinite without one."""
    name = deciding_metric(result)
    value = -METRICS[name].merit(metrics_of(result)[name]) if name else math.inf
    return value if math.isfinite(value) else math.inf


def total_ms(result: Result) -> float:
    """The whole model's median time, or infinity if it was not timed."""
    return median_ms(result, WHOLE_MODEL) or math.inf


def choices(results: Sequence[Result]) -> list[Choice]:
    """The choice of file for each device and data set."""
    found = []
    for device in devices_in(results):
        timed = [x for x in results if x.device.name == device and rounds_of(x, WHOLE_MODEL)]
        files = [each for each in timed if each.runtime != REFERENCE.name] or timed
        scored = [each for each in files if deciding_metric(each)]
        for data in distinct(map(scored_on, scored or files)):
            entrants = sorted((x for x in files if scored_on(x) == data), key=total_ms)
            rivals = [each for each in results if data and scored_on(each) == data]
            best = min([*filter(_is_sound, rivals)] or rivals, key=badness, default=None)
            kept = [each for each in entrants if _keeps_accuracy(each, best)]
            chosen, runner_up, *_ = [*kept, None, None]
            found.append(Choice(device, data, chosen, runner_up, entrants[0], best))
    return found


def one_variant_a_device(results: Sequence[Result]) -> list[Result]:
    """The results in which to compare the models: on each device, one runtime and precision.

    It is the one in which most models keep their own accuracy, and of those the answer's, or else
    the quickest.
    """
    kept: list[Result] = []
    for name in distinct(each.model.name for each in results):
        own = [each for each in results if each.model.name == name]
        for each in (x for x in own if rounds_of(x, WHOLE_MODEL)):
            rivals = [x for x in own if scored_on(x) and scored_on(x) == scored_on(each)]
            best = min(filter(_is_sound, rivals), key=badness, default=None)
            kept += [each] if _keeps_accuracy(each, best) else []
    answers = {(x.device, variant_of(x.chosen)) for x in choices(results) if x.chosen}

    def merit(group: list[Result]) -> tuple[float, ...]:
        times = [total_ms(each) for each in group if rounds_of(each, WHOLE_MODEL)]
        return (
            bool(times) and group[0].runtime != REFERENCE.name,
            sum(any(each is x for x in kept) for each in group),
            len(times),
            (group[0].device.name, variant_of(group[0])) in answers,
            -sum(map(math.log, times)),
        )

    shown = []
    for device in devices_in(results):
        groups = defaultdict(list)
        for each in (x for x in results if x.device.name == device):
            groups[variant_of(each)].append(each)
        shown += max(groups.values(), key=merit)
    return shown


def _is_sound(result: Result) -> bool:
    return all(each.part != WHOLE_MODEL for each in wrong_parts(result))


def _keeps_accuracy(result: Result, best: Result | None) -> bool:
    """Whether it is within the tolerance of the best, or the frames show no difference."""
    if not _is_sound(result) or is_at_chance(result):
        return False
    if best:
        margin = margin_of(result, deciding_metric(best) or "", best) or 0
        limit = badness(best) + max(margin, SCORE_TOLERANCE * abs(badness(best)))
        return math.isfinite(limit) and badness(result) <= limit
    if SCORING in result.failures:
        return False
    return not result.quantization or result.quantization.loss <= result.quantization.limit
