"""The report's answer: the fastest file on each device that keeps the accuracy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from edgemeter.export.bundle import WHOLE_MODEL
from edgemeter.reports.columns import (
    METRICS,
    distinct,
    median_ms,
    metric_cell,
    metrics_of,
    model_label,
    part_cell,
    rounds_of,
    scored_on,
)
from edgemeter.reports.grid import devices_in
from edgemeter.reports.loading import REFERENCE_RUNTIME, variant_of
from edgemeter.reports.ratios import speed_cell, speed_up
from edgemeter.reports.results import SCORING, Result

DECIDING_METRICS = {"rmse_cm": 1, "top1": -1, "miou": -1}  # the sign that makes lower better
SCORE_TOLERANCE = 0.02  # of the best score
PARITY_LIMIT = 0.01  # of the output's range, for a float file without a score


@dataclass(frozen=True)
class Choice:
    device: str
    data: str | None  # what it was scored on
    chosen: Result | None  # None where no file keeps the accuracy
    runner_up: Result | None  # the next fastest that keeps it
    fastest: Result  # whatever its accuracy
    best: Result | None  # the most accurate on this data, on any device


def deciding_metric(result: Result) -> str | None:
    return next((name for name in DECIDING_METRICS if name in metrics_of(result)), None)


def badness(result: Result) -> float:
    """The deciding score, signed so that lower is better."""
    name = deciding_metric(result)
    value = DECIDING_METRICS[name] * metrics_of(result)[name] if name else math.inf
    return value if math.isfinite(value) else math.inf


def total_ms(result: Result) -> float:
    return median_ms(result, WHOLE_MODEL) or math.inf


def choices(results: Sequence[Result]) -> list[Choice]:
    found = []
    for device in devices_in(results):
        timed = [x for x in results if x.device.name == device and rounds_of(x, WHOLE_MODEL)]
        files = [each for each in timed if each.runtime != REFERENCE_RUNTIME] or timed
        scored = [each for each in files if deciding_metric(each)]
        for data in distinct(map(scored_on, scored or files)):
            entrants = sorted((x for x in files if scored_on(x) == data), key=total_ms)
            rivals = [each for each in results if data and scored_on(each) == data]
            best = min(rivals, key=badness, default=None)
            kept = [each for each in entrants if _keeps_accuracy(each, best)]
            chosen, runner_up, *_ = [*kept, None, None]
            found.append(Choice(device, data, chosen, runner_up, entrants[0], best))
    return found


def answer_lines(results: Sequence[Result]) -> list[str]:
    found = choices(results)
    names_data = len(distinct(filter(None, (each.data for each in found)))) > 1
    lines = [_line(each, names_data) for each in found]
    answered = {each.device for each in found}
    devices = devices_in(results)
    return lines + [f"On {x}: no whole model was timed." for x in devices if x not in answered]


def answer_note(results: Sequence[Result]) -> str:
    notes = [
        f"On {each.data}, a file keeps the accuracy if it is within {SCORE_TOLERANCE:.0%} of the "
        f"best score: {_score(each.best)}, by {_name(each.best)}."
        if each.best
        else "Where nothing was scored, files are judged only by how closely they follow their "
        "own model."
        for each in choices(results)
    ]
    if any(each.failures for each in results):
        notes.append("Some measurements failed, and take no part in this.")
    return " ".join(distinct(notes))


def _keeps_accuracy(result: Result, best: Result | None) -> bool:
    if best:
        limit = badness(best) + SCORE_TOLERANCE * abs(badness(best))
        return math.isfinite(limit) and badness(result) <= limit
    if SCORING in result.failures:
        return False
    if result.quantization:
        return result.quantization.loss <= result.quantization.limit
    return all((x.parity or 0) <= PARITY_LIMIT for x in result.timings if x.part == WHOLE_MODEL)


def _line(choice: Choice, names_data: bool) -> str:
    start = f"On {choice.device}" + (f" ({choice.data})" if names_data and choice.data else "")
    chosen, fastest, runner_up = choice.chosen, choice.fastest, choice.runner_up
    if chosen is None:
        return f"{start}: no file keeps the accuracy. The fastest is {_figures(fastest)}."
    line = f"{start}: {_figures(chosen)}."
    if runner_up and (speed := speed_up(chosen, runner_up)):
        if speed.interval and speed.no_difference:
            line += f" No difference in time from {_name(runner_up)}."
        else:
            line += f" That is {speed_cell(speed)} as fast as the next, {_name(runner_up)}."
    if (speed := speed_up(fastest, chosen)) and not speed.no_difference:
        line += f" Fastest of all, but less accurate: {_figures(fastest)}."
    return line


def _name(result: Result) -> str:
    return f"{model_label(result.model)} in {variant_of(result)}"


def _score(result: Result) -> str:
    name = deciding_metric(result)
    if name is None:
        return "not scored"
    return f"{METRICS[name].title} {metric_cell(result, name)} {METRICS[name].unit}".strip()


def _figures(result: Result) -> str:
    time = part_cell(result, WHOLE_MODEL).replace(" (", " ms (", 1)
    return f"{_name(result)}, {time}, {_score(result)}"
