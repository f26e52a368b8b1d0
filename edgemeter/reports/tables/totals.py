"""Table 1: each model's scores and total time. A score always stands beside its own file's time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from edgemeter.reports.analysis.choices import deciding_metric
from edgemeter.reports.analysis.values import (
    distinct,
    is_at_chance,
    is_lossy,
    metrics_in,
    scored_on,
)
from edgemeter.reports.tables.board import marks_note
from edgemeter.reports.tables.cells import ABSENT, LOSSY, margin_cell, metric_cell, part_cell
from edgemeter.reports.tables.table import Table, devices_across, per_device
from edgemeter.schemas.bundle import WHOLE_MODEL
from edgemeter.schemas.enums import Precision
from edgemeter.schemas.results import Result
from edgemeter.tasks.base import Metric

Columns = dict[str, Callable[[Result], str]]


def totals_table(results: Sequence[Result], by_model: bool = False) -> Table:
    """A row for each model and variant, with its scores and a time for each device.

    With `by_model`, a row for each model, with the deciding scores and the time of each variant.
    """
    metrics = metrics_in(results)
    shared = data_column(results)
    columns: Columns = {"T [ms]": partial(part_cell, part=WHOLE_MODEL)}
    if by_model:
        deciding = {
            name: metrics[name] for name in metrics if name in map(deciding_metric, results)
        }
        columns = score_columns(results, deciding) | columns
    else:
        shared |= score_columns(results, metrics)

    def cells(result: Result) -> list[str]:
        return [cell(result) for cell in columns.values()]

    title = "Error, accuracy and total time" if metrics else "Total time"
    note = "T: one inference at batch 1, as the median (95% interval)."
    note += scores_note(results, "on the device")
    table = devices_across(title, results, list(columns), cells, note, shared, 1, by_model)
    if not by_model:  # a device has one column, so its name goes into that heading
        times = [f"T {name} [ms]" for name in per_device(results)]
        headings = ["Model", "Runtime", *shared, *times]
        table = replace(table, headings=headings, groups=[], text_columns=2 + ("Data" in shared))
    return _ranked(table, metrics)


def _ranked(table: Table, metrics: Mapping[str, Metric]) -> Table:
    """The table, set to mark its best times and, if all are on the same data, its best scores."""
    scores = {
        metric.heading: metric.higher_is_better
        for metric in metrics.values()
        if metric.has_direction
    }
    times = {heading: False for heading in table.headings if heading.endswith("[ms]")}
    return replace(table, higher_is_better=times | ({} if "Data" in table.headings else scores))


def data_column(results: Sequence[Result]) -> Columns:
    """The column that names each row's data, if there are several sets."""
    has_several = len(distinct(filter(None, map(scored_on, results)))) > 1
    return {"Data": lambda result: scored_on(result) or ABSENT} if has_several else {}


def score_columns(results: Sequence[Result], metrics: Mapping[str, Metric]) -> Columns:
    """A column for each of the metrics, and for a deciding one's margin."""
    columns: Columns = {}
    for name, metric in metrics.items():
        columns[metric.heading] = partial(metric_cell, name=name)
        margins = (margin_cell(result, name) for result in results)
        if name in map(deciding_metric, results) and any(margin != ABSENT for margin in margins):
            columns[f"±{metric.title}"] = partial(margin_cell, name=name)
    return columns


def scores_note(results: Sequence[Result], scored_where: str) -> str:
    """The sentences on these results' inputs, scores and marks, each after a space."""
    data = distinct(filter(None, map(scored_on, results)))
    note = marks_note(results)
    if inputs := distinct(result.input_label for result in results if result.input_label):
        note += f" Input: {'; '.join(inputs)}."
    if len(data) == 1:
        note += f" Scored on {data[0]}, with predictions made {scored_where}."
    own = (result.accuracy.own_metrics for result in results if result.accuracy)
    for name, is_higher in distinct(entry for metrics in own for entry in metrics.items()):
        better = {True: "higher is", False: "lower is", None: "nothing tells which way is"}
        note += f" {name} is a metric of your own, and {better[is_higher]} better."
    if any(key.startswith("±") for key in score_columns(results, metrics_in(results))):
        note += " ± covers a score's 95% interval."
    if any(result.precision == Precision.MIXED for result in results):
        note += " mixed: int8, with float32 where that is faster or much more accurate."
    if not all(result.model.trained for result in results):
        note += " Untrained weights get no accuracy figures."
    if any(map(is_lossy, results)):
        note += f" {LOSSY}: the file lost more at its export than --max-loss allows."
    if any(map(is_at_chance, results)):
        note += " Some scores are no better than chance."
    return note
