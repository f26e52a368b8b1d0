"""A table of plain text cells, and how its rows are named and ordered."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgemeter.reports.columns import (
    distinct,
    model_label,
)
from edgemeter.reports.loading import variant_of
from edgemeter.reports.results import Result


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    rows: list[list[str]]
    text_columns: int  # how many columns, from the left, name a row; the rest hold figures
    note: str


def by_device(results: Sequence[Result]) -> list[Result]:
    devices = distinct(result.device.name for result in results)
    return sorted(results, key=lambda result: devices.index(result.device.name))


def row_names(result: Result) -> list[str]:
    return [model_label(result.model), variant_of(result), result.device.name]
