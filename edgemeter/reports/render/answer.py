"""The sentences that open a report: each device's fastest file that keeps the accuracy."""

from collections.abc import Sequence

from edgemeter.reports.analysis.choices import (
    SCORE_TOLERANCE,
    Choice,
    choices,
    deciding_metric,
    total_ms,
)
from edgemeter.reports.analysis.comparison import speed_up
from edgemeter.reports.analysis.loading import variant_of
from edgemeter.reports.analysis.values import (
    distinct,
    is_at_chance,
    is_lossy,
    metric_kinds,
    model_label,
    per_model,
    wrong_parts,
)
from edgemeter.reports.tables.cells import LOSSY, WRONG, metric_cell, part_cell, speed_cell
from edgemeter.reports.tables.table import per_device
from edgemeter.schemas.bundle import WHOLE_MODEL
from edgemeter.schemas.results import Result


def answer_lines(results: Sequence[Result]) -> list[str]:
    """A line for each device and data set, naming the fastest file that keeps the accuracy."""
    answers = choices(results)
    names_data = len({choice.data for choice in answers if choice.data}) > 1
    lines = [_line(choice, names_data) for choice in answers]
    answered = {choice.device for choice in answers}
    devices = per_device(results)
    lines += [f"On {name}: no whole model was timed." for name in devices if name not in answered]
    return lines + _warnings(results)


def rival_lines(results: Sequence[Result]) -> list[str]:
    """Lines that compare each chosen file with the next fastest, and with the fastest of all."""
    return [
        f"On {choice.device}:{line}" for choice in choices(results) if (line := _rivals(choice))
    ]


def _warnings(results: Sequence[Result]) -> list[str]:
    lines = [
        f"On {result.device.name}, {_name(result)} gave {WRONG} outputs."
        for result in results
        if wrong_parts(result)
    ]
    lines += distinct(
        f"{_name(result)} is {LOSSY}: it lost {guard.loss:.1%} at its export, past the limit of "
        f"{guard.limit:.1%}."
        for result in results
        if (guard := result.quantization) and is_lossy(result)
    )
    for name, scored in per_model(filter(deciding_metric, results)).items():
        if all(map(is_at_chance, scored)):
            lines.append(
                f"{name} scores no better than chance ({_score(scored[0])}), so it looks untrained "
                "or wrongly fed. Check its weights, its preprocessing and its classes."
            )
    return lines


def answer_note(results: Sequence[Result]) -> str:
    """The note that says what keeping the accuracy means for these results."""
    notes = [
        f"On {choice.data}, a file keeps the accuracy if it is within {SCORE_TOLERANCE:.0%} of the "
        f"best score: {_score(choice.best)}, by {_name(choice.best)}."
        if choice.best
        else "Where nothing was scored, files are judged only by how closely they follow their "
        "own model."
        for choice in choices(results)
    ]
    if any(result.failures for result in results):
        notes.append("Some measurements failed, and take no part in this.")
    return " ".join(distinct(notes))


def _line(choice: Choice, names_data: bool) -> str:
    start = f"On {choice.device}" + (f" ({choice.data})" if names_data and choice.data else "")
    if choice.chosen is None and choice.fastest.is_for_other_board:
        return (
            f"{start}: these files were written for {choice.fastest.target}, and their times on "
            "another machine do not tell which is fastest there. Measure on that board."
        )
    if choice.chosen is None:
        return f"{start}: no file keeps the accuracy. The fastest is {_figures(choice.fastest)}."
    return f"{start}: {_figures(choice.chosen)}."


def _rivals(choice: Choice) -> str:
    chosen, runner_up, fastest = choice.chosen, choice.runner_up, choice.fastest
    if chosen is None:
        return ""
    line = ""
    if chosen.device.emulation:
        line += f" The next is {_figures(runner_up)}." if runner_up else ""
        is_beaten = total_ms(fastest) < total_ms(chosen)
        return line + (
            f" Fastest of all, but less accurate: {_figures(fastest)}." if is_beaten else ""
        )
    if runner_up and (speed := speed_up(chosen, runner_up)):
        line += f" Its speed over that of the next, {_name(runner_up)}, is {speed_cell(speed)}."
    if (speed := speed_up(fastest, chosen)) and not speed.no_difference:
        line += f" Fastest of all, but less accurate: {_figures(fastest)}."
    return line


def _name(result: Result) -> str:
    return f"{model_label(result.model)} in {variant_of(result)}"


def _score(result: Result) -> str:
    name = next(iter(metric_kinds(result)), None)
    if name is None:
        return "not scored"
    metric = metric_kinds(result)[name]
    return f"{metric.title} {metric_cell(result, name)} {metric.unit}".strip()


def _figures(result: Result) -> str:
    label = "estimated at " if result.device.emulation else ""
    return f"{_name(result)}, {label}{part_cell(result, WHOLE_MODEL, ' ms')}, {_score(result)}"
