"""The tables of each model's change in time and in accuracy against the baseline."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from statistics import fmean

from edgemeter.reports.analysis.comparison import (
    Comparison,
    Pair,
    Part,
    compare,
    mean_change,
    mean_time_ratio,
    sum_of_blocks,
)
from edgemeter.reports.analysis.values import (
    blocks_in,
    count_of,
    has_many_blocks,
    metrics_in,
    scored_on,
    timing_of,
)
from edgemeter.reports.tables.cells import change_cell, percent
from edgemeter.reports.tables.table import Table, per_device
from edgemeter.schemas.bundle import WHOLE_MODEL
from edgemeter.schemas.results import Result


def change_tables(results: Sequence[Result], baseline: str | None) -> list[Table]:
    comparison = compare(results, baseline)
    return [
        _time_changes(results, comparison),
        _estimate_changes(comparison),
        _accuracy_changes(results, comparison),
    ]


def _time_changes(results: Sequence[Result], comparison: Comparison) -> Table:
    columns: dict[str, Part] = {"Total": partial(timing_of, part=WHOLE_MODEL)}
    if has_many_blocks(results):
        columns["Sum of blocks"] = sum_of_blocks
    else:
        columns |= {part: partial(timing_of, part=part) for part in blocks_in(results)}
    rows = [
        [_subject(name, pairs, comparison), variant, device]
        + [change_cell(mean_time_ratio(pairs, part)) for part in columns.values()]
        for (name, variant, device), pairs in comparison.groups.items()
        if not pairs[0][0].device.emulation
    ]
    devices = list(per_device(results))
    return Table(
        f"Change in time against {comparison.baseline}",
        ["Model", "Runtime", "Device", *columns],
        sorted(rows, key=lambda row: devices.index(row[2])),
        3,
        f"{_change_note(comparison)}Below zero is faster. Beside each change is its 95% interval; "
        "where that holds zero, there is no difference.",
        band_column=2,
    )


def _estimate_changes(comparison: Comparison) -> Table:
    rows = []
    for (name, variant, device), pairs in comparison.groups.items():
        counts = [
            (count_of(ours, WHOLE_MODEL), count_of(base, WHOLE_MODEL)) for ours, base in pairs
        ]
        ratios = [
            (ours.work.instructions / base.work.instructions, ours.estimate_ms / base.estimate_ms)
            for ours, base in counts
            if ours and base
        ]
        if ratios:
            changes = (percent(fmean(column) - 1) for column in zip(*ratios, strict=True))
            rows.append([_subject(name, pairs, comparison), variant, device, *changes])
    return Table(
        f"Estimated change against {comparison.baseline}",
        ["Model", "Runtime", "Device", "Instructions", "Estimate"],
        rows,
        3,
        f"{_change_note(comparison)}For the whole model on an emulated board. Below zero is less.",
    )


def _accuracy_changes(results: Sequence[Result], comparison: Comparison) -> Table:
    metrics = metrics_in(results)
    devices: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for (name, variant, device), group in comparison.groups.items():
        pairs = [
            (result, baseline)
            for result, baseline in group
            if scored_on(result) and scored_on(result) == scored_on(baseline)
        ]
        if pairs:
            changes = [percent(mean_change(pairs, metric)) for metric in metrics]
            devices[_subject(name, pairs, comparison), variant, *changes].append(device)
    return Table(
        f"Change in accuracy against {comparison.baseline}",
        ["Model", "Runtime", "Device", *(metric.title for metric in metrics.values())],
        [[*row[:2], ", ".join(names), *row[2:]] for row, names in devices.items()],
        3,
        f"{_change_note(comparison)}Only models scored on the same data are compared.",
    )


def _subject(name: str, pairs: Sequence[Pair], comparison: Comparison) -> str:
    sizes = ", ".join(str(result.model.size) for result, _ in pairs)
    return f"{name} ({sizes})" if comparison.by_family else name


def _change_note(comparison: Comparison) -> str:
    if not comparison.by_family:
        return ""
    return f"Against {comparison.baseline} of the same size, averaged over the sizes named. "
