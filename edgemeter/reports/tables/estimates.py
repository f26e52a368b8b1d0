"""The tables of emulated boards. No estimate stands in a table of measured times."""

import re
from collections.abc import Sequence

from edgemeter.reports.analysis.choices import total_ms
from edgemeter.reports.analysis.loading import variant_of
from edgemeter.reports.analysis.values import (
    blocks_in,
    count_of,
    distinct,
    estimated,
    grouped,
    measured,
    metrics_in,
    metrics_of,
    with_total_time,
)
from edgemeter.reports.tables.cells import ABSENT, duration_cell, part_cell, percent
from edgemeter.reports.tables.table import Table, by_device, row_names
from edgemeter.reports.tables.totals import data_column, score_columns, scores_note
from edgemeter.schemas.bundle import WHOLE_MODEL
from edgemeter.schemas.enums import Precision
from edgemeter.schemas.results import Result

_NAMES = ["Model", "Runtime", "Device"]
_FIGURES = ["Instructions [M]", "Estimate [ms]"]


def estimates_table(results: Sequence[Result]) -> Table:
    """A row for each whole model on each emulated board, with its scores, count and estimate."""
    data, scores = data_column(results), score_columns(results, metrics_in(results))
    rows = [
        [
            *row_names(result),
            *(cell(result) for cell in (data | scores).values()),
            *_figures(result, WHOLE_MODEL),
        ]
        for result in by_device(results)
    ]
    note = (
        "Nothing here was timed. An emulator counted one inference at batch 1 on one thread, and "
        "the estimate (range) follows from that. Outputs were checked in the emulator. A GPU or an "
        "Edge TPU gets no estimate."
    )
    note += scores_note(results, "on the host and not in the emulator")
    if any(result.precision == Precision.FP16 and metrics_of(result) for result in results):
        note += " The host computes in float32, so fp16's scores leave out its rounding."
    headings = [*_NAMES, *data, *scores, *_FIGURES]
    title = "Estimated time on emulated boards"
    return Table(title, headings, rows, 3 + len(data), note + _bases(results))


def block_estimates_table(results: Sequence[Result]) -> Table:
    return Table(
        "Estimated time in each block",
        [*_NAMES, "Block", *_FIGURES],
        [
            [*row_names(result), block, *_figures(result, block)]
            for result in by_device(results)
            for block in blocks_in([result])
        ],
        4,
        "Each block was counted alone, as a file of its own. The ranges are those of whole "
        "networks, and a small block may lie outside its own.",
    )


def checks_table(results: Sequence[Result]) -> Table:
    """The error of each estimate for which the report also holds a real board's time."""
    real = grouped(with_total_time(measured(results)), _file)
    rows = []
    for result in by_device(estimated(results)):
        emulation, count = result.device.emulation, count_of(result, WHOLE_MODEL)
        for timed in real.get(_file(result), []):
            if count and emulation and re.search(emulation.known_by, timed.device.board.lower()):
                ms = total_ms(timed)
                cells = [part_cell(timed, WHOLE_MODEL), part_cell(result, WHOLE_MODEL)]
                cells.append(percent(count.estimate_ms / ms - 1))
                cells.append("yes" if count.low_ms <= ms <= count.high_ms else "no")
                rows.append([*row_names(timed), result.device.name, *cells])
    return Table(
        "Estimates against real boards",
        [*_NAMES, "Emulation", "Measured [ms]", "Estimate [ms]", "Error", "In its range"],
        rows,
        4,
        "Above zero, the estimate is too slow. A board at another clock, or with another version "
        "of the runtime, adds to the error.",
    )


def _file(result: Result) -> tuple[str, str]:
    return result.model.name, variant_of(result)


def _figures(result: Result, part: str) -> list[str]:
    count = count_of(result, part)
    millions = duration_cell(count.work.instructions / 1e6) if count else ABSENT
    return [millions, part_cell(result, part)]


def _bases(results: Sequence[Result]) -> str:
    """What the ranges rest on, with the rows that each sentence is about."""
    note = ""
    for basis, alike in grouped(by_device(results), lambda result: result.estimate_basis).items():
        places = [
            f"{', '.join(distinct(map(variant_of, here)))} on {device}"
            for device, here in grouped(alike, lambda result: result.device.name).items()
        ]
        note += f" For {'; '.join(places)}: {basis[0].lower()}{basis[1:]}" if basis else ""
    return note
