"""Chooses the tables of each section of a report: main, paper and detail.

Cells are plain text. Each output format adds its own markup and escaping.
"""

from collections.abc import Sequence
from dataclasses import replace

from edgemeter.reports.analysis.choices import one_variant_a_device
from edgemeter.reports.analysis.comparison import speed_up
from edgemeter.reports.analysis.loading import variant_of
from edgemeter.reports.analysis.values import (
    block_columns,
    distinct,
    estimated,
    grouped,
    measured,
    per_model,
)
from edgemeter.reports.tables.block import block_tables
from edgemeter.reports.tables.board import board_table, copies_table, failures_table
from edgemeter.reports.tables.cells import ABSENT, speed_cell
from edgemeter.reports.tables.change import change_tables
from edgemeter.reports.tables.estimates import block_estimates_table, checks_table, estimates_table
from edgemeter.reports.tables.frame import frame_estimates_table, frames_table
from edgemeter.reports.tables.profile import profile_table
from edgemeter.reports.tables.quantized import quantized_tables
from edgemeter.reports.tables.size import size_table, tails_table
from edgemeter.reports.tables.table import Table, by_device, row_names
from edgemeter.reports.tables.totals import totals_table
from edgemeter.schemas.bundle import WHOLE_MODEL
from edgemeter.schemas.enums import TORCH, Precision
from edgemeter.schemas.results import Result

PROFILE_ROWS = 15


def main_tables(results: Sequence[Result]) -> list[Table]:
    """The tables that open a report: total times and scores, blocks, frames and failures."""
    real, emulated = measured(results), estimated(results)
    timed = _measured_tables(real)
    last = max((table.number or 0 for table in timed if table.rows), default=0)
    later = (
        frames_table(_compared(real)),
        estimates_table(emulated),
        frame_estimates_table(emulated),
    )
    filled = (table for table in later if table.has_content)
    numbered = [replace(table, number=number) for number, table in enumerate(filled, last + 1)]
    return [*timed, *numbered, checks_table(results), failures_table(results)]


def _measured_tables(results: Sequence[Result]) -> list[Table]:
    shown = _compared(results)
    is_alike = len(shown) == len(results) or len(distinct(map(variant_of, shown))) == 1
    if len(with_baselines := _with_float32(shown, results)) > len(shown):
        totals = totals_table(with_baselines, by_model=True)
    else:
        totals = totals_table(shown, by_model=not is_alike)
    return [totals, *block_tables(shown, by_model=not is_alike)]


def _with_float32(shown: Sequence[Result], results: Sequence[Result]) -> list[Result]:
    """The `shown` results and, for each that is not float32, its float32 file on that device."""
    wanted = set(map(id, shown))
    floats = [result for result in results if result.precision == Precision.FP32]
    baselines = grouped(floats, _setting)
    for result in shown:
        if result.precision != Precision.FP32:
            rivals = baselines.get(_setting(result), [])
            alike = [rival for rival in rivals if rival.runtime_label == result.runtime_label]
            wanted.update(map(id, alike or rivals[:1]))
    return [result for result in results if id(result) in wanted]


def _setting(result: Result) -> tuple[str, str, int]:
    return result.model.name, result.device.name, result.threads


def paper_tables(results: Sequence[Result], baseline: str | None) -> list[Table]:
    """The further tables that a paper prints: sizes, and changes against the baseline."""
    return [size_table(results), *change_tables(results, baseline)]


def detail_tables(results: Sequence[Result]) -> list[Table]:
    """The remaining tables, such as tail latency, errors, quantization and board state."""
    from_onnx = [result for result in results if result.model.from_onnx]
    real = measured(results)
    is_cut = len(_compared(real)) < len(real)
    in_full = [totals_table(real), *block_tables(real), frames_table(real)] if is_cut else []
    return [
        *(replace(table, title=table.under("Every runtime"), number=None) for table in in_full),
        block_estimates_table(estimated(results)),
        tails_table(results),
        _against_source([result for result in results if not result.model.from_onnx], "PyTorch"),
        _against_source(from_onnx, "the source ONNX file"),
        copies_table(results),
        *quantized_tables(results),
        board_table(results),
        *(profile_table(result.profile, PROFILE_ROWS) for result in results if result.profile),
    ]


def _compared(results: Sequence[Result]) -> Sequence[Result]:
    """The results for Tables 1 and 2: all of a lone model, or else one variant for each device."""
    return one_variant_a_device(results) if len(per_model(results)) > 1 else results


def _against_source(results: Sequence[Result], source: str) -> Table:
    columns = {WHOLE_MODEL: [WHOLE_MODEL], **block_columns(results, "worst block")}
    eager = {_setting(result): result for result in results if result.runtime == TORCH}
    rows = []
    for result in by_device(results):
        errors = {run.part: run.parity for run in result.parts if run.parity is not None}
        if result.runtime == TORCH or not errors:
            continue
        row = row_names(result)
        for parts in columns.values():
            known = [errors[part] for part in parts if part in errors]
            row.append(f"{max(known):.1e}" if known else ABSENT)
        if eager:
            theirs = eager.get(_setting(result))
            row.append(speed_cell(speed_up(result, theirs) if theirs else None))
        rows.append(row)
    note = (
        f"Error: the largest difference from the output of {source}, as a share of that output's "
        "range, with the file running on the device."
    )
    if any(result.quantization for result in results):
        note += " A quantized file differs by design: judge it by its loss and its scores."
    headings = ["Model", "Runtime", "Device", *(f"Error, {name}" for name in columns)]
    if eager:
        headings.append("Speed-up")
        note += " Speed-up: over eager PyTorch on the same device, with its 95% interval."
    return Table(f"Exported files against {source}", headings, rows, 3, note)
