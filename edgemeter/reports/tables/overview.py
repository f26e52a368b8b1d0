"""The summary tables of a large report: one row a model, with its best file on each device."""

from collections.abc import Callable, Sequence
from functools import partial

from edgemeter.reports.analysis.choices import SCORE_TOLERANCE, badness, choices
from edgemeter.reports.analysis.loading import variant_of
from edgemeter.reports.analysis.values import (
    blocks_in,
    distinct,
    has_many_blocks,
    metrics_in,
    model_label,
    scored_on,
    wrong_parts,
)
from edgemeter.reports.tables.block import methods_note
from edgemeter.reports.tables.board import marks_note
from edgemeter.reports.tables.cells import ABSENT, WRONG, block_cells, metric_cell, part_cell
from edgemeter.reports.tables.table import Table, devices_in, totals_title
from edgemeter.schemas.bundle import WHOLE_MODEL
from edgemeter.schemas.results import Result
from edgemeter.tasks.registry import METRICS

MAX_ROWS = 18  # twice the rows of the tables in the paper that the README cites


def needs_overview(results: Sequence[Result]) -> bool:
    """Whether the report has so many comparable rows that it should open with a summary."""
    rows = distinct((each.model.name, variant_of(each)) for each in results)
    comparable = len(distinct(filter(None, map(scored_on, results)))) <= 1
    several_runtimes = len(rows) > len(distinct(name for name, _ in rows))
    return len(rows) > MAX_ROWS and several_runtimes and comparable and not has_many_blocks(results)


def overview_tables(results: Sequence[Result]) -> list[Table]:
    """The summary tables of total time and of blocks' times, for each model's best file."""
    metrics, blocks = metrics_in(results), blocks_in(results)
    data = "".join(
        f" Scores are the model's best on {each}, and its file is within {SCORE_TOLERANCE:.0%}."
        for each in distinct(filter(None, map(scored_on, results)))
    )
    totals = _row_a_model(
        1,
        totals_title(bool(metrics)),
        results,
        metrics,
        ["T [ms]", "File"],
        lambda each: [part_cell(each, WHOLE_MODEL), variant_of(each)],
        "Each model's fastest file that keeps the model's own accuracy. T: one inference at "
        f"batch 1, as the median (95% interval).{data}{marks_note(results)}",
    )
    in_blocks = _row_a_model(
        2,
        "Time in each block",
        results,
        [],
        [*blocks, "Empty"],
        partial(block_cells, blocks),
        f"For the same files. Medians in ms; ± covers the 95% interval. {methods_note(results)}",
    )
    return [totals, in_blocks] if blocks else [totals]


def _row_a_model(
    number: int,
    title: str,
    results: Sequence[Result],
    metrics: Sequence[str],
    headings: list[str],
    cells: Callable[[Result], list[str]],
    note: str,
) -> Table:
    devices, rows = devices_in(results), []
    for name in distinct(each.model.name for each in results):
        own = [each for each in results if each.model.name == name]
        best = min(own, key=badness)
        files = {each.device: cells(each.chosen) for each in choices(own) if each.chosen}
        for each in filter(wrong_parts, own):  # never chosen, but not to be overlooked
            shown = files.setdefault(each.device.name, [ABSENT] * len(headings))
            shown[-1] += f"; {variant_of(each)} {WRONG}"
        row = [model_label(best.model), *(metric_cell(best, each) for each in metrics)]
        rows.append(row + [x for at in devices for x in files.get(at, [ABSENT] * len(headings))])
    return Table(
        title,
        ["Model", *(METRICS[each].heading for each in metrics), *headings * len(devices)],
        rows,
        1,
        note,
        groups=[""] * (1 + len(metrics)) + [device for device in devices for _ in headings],
        number=number,
    )
