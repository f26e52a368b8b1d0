"""The tables of size and memory, and of tail latency."""

from collections.abc import Sequence

from edgemeter.reports.analysis.values import measured, timing_of, with_total_time
from edgemeter.reports.tables.cells import ABSENT, duration_cell
from edgemeter.reports.tables.table import Table, devices_across
from edgemeter.schemas.bundle import WHOLE_MODEL
from edgemeter.schemas.results import Result
from edgemeter.statistics import outliers, percentile

_MEMORY = " Memory: what loading the model and its first inference added to the process."


def size_table(results: Sequence[Result]) -> Table:
    """The table of each model's parameters, MACs, file size and memory."""

    def memory(result: Result) -> list[str]:
        timing = timing_of(result, WHOLE_MODEL)
        peak_mb = timing.conditions.peak_mb if timing and timing.conditions else None
        return [ABSENT if peak_mb is None else f"{peak_mb:.1f}"]

    is_measured = bool(measured(results))
    return devices_across(
        "Size and memory",
        results,
        ["Memory [MB]"] if is_measured else [],
        memory if is_measured else lambda result: [],
        "MACs: multiply-accumulates in one inference." + (_MEMORY if is_measured else ""),
        shared={
            "Parameters [M]": lambda result: _millions(result.model.parameters),
            "MACs [M]": lambda result: _millions(result.model.macs),
            "File [MB]": lambda result: _millions(result.size_bytes),
        },
    )


def tails_table(results: Sequence[Result]) -> Table:
    """The table of each whole model's p90 and p99 latency, and its outliers."""

    def cells(result: Result) -> list[str]:
        timing = timing_of(result, WHOLE_MODEL)
        if timing is None:
            return [ABSENT] * 3
        return [
            *(duration_cell(percentile(timing, rank)) for rank in (90, 99)),
            f"{outliers(timing)} of {sum(map(len, timing.rounds_ms))}",
        ]

    return devices_across(
        "Slow inferences",
        with_total_time(results),
        ["p90 [ms]", "p99 [ms]", "Outliers"],
        cells,
        "For the whole model. A percentile is given only with enough samples. Outliers are "
        "counted, and never dropped.",
    )


def _millions(count: int | None) -> str:
    return duration_cell(None if count is None else count / 1e6)
