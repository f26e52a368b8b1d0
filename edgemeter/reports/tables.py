"""A report's tables as plain text cells. Each output format adds its own markup and escaping."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from edgemeter.export.bundle import WHOLE_MODEL
from edgemeter.reports.block_tables import block_tables
from edgemeter.reports.board_tables import board_table, failures_table, marks_note
from edgemeter.reports.columns import (
    ABSENT,
    METRICS,
    blocks_in,
    distinct,
    has_many_blocks,
    median_ms,
    metric_cell,
    metrics_in,
    metrics_of,
    model_label,
    part_cell,
    scored_on,
)
from edgemeter.reports.comparison import Comparison, Pair, compare, mean_change
from edgemeter.reports.copies_table import copies_table
from edgemeter.reports.grid import Table, by_device, row_names
from edgemeter.reports.loading import REFERENCE_RUNTIME, variant_of
from edgemeter.reports.quantized_tables import quantized_tables
from edgemeter.reports.results import Result


def build_tables(results: Sequence[Result], baseline: str | None = None) -> list[Table]:
    comparison = compare(results, baseline)
    tables = [
        _totals(results),
        *block_tables(results),
        failures_table(results),
        _time_changes(results, comparison),
        _accuracy_changes(results, comparison),
        _against_pytorch(results),
        copies_table(results),
        *quantized_tables(results),
        board_table(results),
    ]
    return [table for table in tables if table.rows]


def _totals(results: Sequence[Result]) -> Table:
    metrics = metrics_in(results)
    devices = distinct(result.device.name for result in results)
    data = distinct(filter(None, map(scored_on, results)))
    names_data = len(data) > 1

    # Devices share a row for as long as they agree on its scores.
    rows: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for result in results:
        start = (
            model_label(result.model),
            variant_of(result),
            *([scored_on(result) or ABSENT] if names_data else []),
            *(metric_cell(result, name) for name in metrics),
        )
        rows[start][result.device.name] = part_cell(result, WHOLE_MODEL)

    note = "T: one inference at batch 1, as the median (95% interval)." + marks_note(results)
    if len(data) == 1:
        note += f" Scored on {data[0]}, with predictions made on the device."
    if not all(result.model.trained for result in results):
        note += " Untrained weights get no accuracy figures."
    names = ["Model", "Runtime", *(["Data"] if names_data else [])]
    return Table(
        f"Table 1: {'error, accuracy and ' if metrics else ''}total time",
        [
            *names,
            *(METRICS[name].heading for name in metrics),
            *(f"T {device} [ms]" for device in devices),
        ],
        [[*start, *(times.get(each, ABSENT) for each in devices)] for start, times in rows.items()],
        len(names),
        note,
    )


def _time_changes(results: Sequence[Result], comparison: Comparison) -> Table:
    columns = {part: partial(median_ms, part=part) for part in blocks_in(results)}
    if has_many_blocks(results):
        columns = {"Sum of blocks": partial(_blocks_ms)}
    columns = {"Total": partial(median_ms, part=WHOLE_MODEL), **columns}
    rows = [
        [_subject(name, pairs, comparison), variant, device]
        + [_percent(mean_change(pairs, value)) for value in columns.values()]
        for (name, variant, device), pairs in comparison.groups.items()
    ]
    return Table(
        f"Change in time against {comparison.baseline}",
        ["Model", "Runtime", "Device", *columns],
        rows,
        3,
        f"{_change_note(comparison)}Below zero is faster. These are changes of medians: where "
        "the intervals above overlap, a change may be noise.",
    )


def _blocks_ms(result: Result) -> float | None:
    return sum(median_ms(result, part) or 0 for part in blocks_in([result])) or None


def _accuracy_changes(results: Sequence[Result], comparison: Comparison) -> Table:
    metrics = metrics_in(results)

    def metric(result: Result, name: str) -> float | None:
        return metrics_of(result).get(name)

    devices: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for (name, variant, device), group in comparison.groups.items():
        pairs = [
            pair
            for pair in group
            if scored_on(pair.result) and scored_on(pair.result) == scored_on(pair.baseline)
        ]
        if pairs:
            changes = [_percent(mean_change(pairs, partial(metric, name=key))) for key in metrics]
            devices[_subject(name, pairs, comparison), variant, *changes].append(device)
    return Table(
        f"Change in accuracy against {comparison.baseline}",
        ["Model", "Runtime", "Device", *(METRICS[name].title for name in metrics)],
        [[*row[:2], ", ".join(names), *row[2:]] for row, names in devices.items()],
        3,
        f"{_change_note(comparison)}Only models scored on the same data are compared.",
    )


def _against_pytorch(results: Sequence[Result]) -> Table:
    blocks = blocks_in(results)
    columns = {"worst block": blocks} if has_many_blocks(results) else {x: [x] for x in blocks}
    columns = {WHOLE_MODEL: [WHOLE_MODEL], **columns}
    eager_ms = {
        (result.model.name, result.device.name): median_ms(result, WHOLE_MODEL)
        for result in results
        if result.runtime == REFERENCE_RUNTIME
    }
    rows = []
    for result in by_device(results):
        errors = {each.part: each.parity for each in result.timings if each.parity is not None}
        if result.runtime == REFERENCE_RUNTIME or not errors:
            continue
        row = row_names(result)
        for parts in columns.values():
            found = [errors[part] for part in parts if part in errors]
            row.append(f"{max(found):.1e}" if found else ABSENT)
        if eager_ms:
            theirs = eager_ms.get((result.model.name, result.device.name))
            ours = median_ms(result, WHOLE_MODEL)
            row.append(f"{theirs / ours:.2f}×" if theirs and ours else ABSENT)
        rows.append(row)
    note = (
        "Error: the largest difference from PyTorch's output, as a share of that output's range, "
        "with the file running on the device."
    )
    if any(each.quantization for each in results):
        note += " A quantized file differs by design: judge it by its loss and its scores."
    headings = ["Model", "Runtime", "Device", *(f"Error, {name}" for name in columns)]
    if eager_ms:
        headings.append("Speed-up")
        note += " Speed-up: over eager PyTorch on the same device."
    return Table("Exported files against PyTorch", headings, rows, 3, note)


def _subject(name: str, pairs: Sequence[Pair], comparison: Comparison) -> str:
    sizes = ", ".join(str(pair.result.model.size) for pair in pairs)
    return f"{name} ({sizes})" if comparison.by_family else name


def _change_note(comparison: Comparison) -> str:
    if not comparison.by_family:
        return ""
    return f"Against {comparison.baseline} of the same size, averaged over the sizes named. "


def _percent(change: float | None) -> str:
    return ABSENT if change is None else f"{change:+z.1%}".replace("-", "−")
