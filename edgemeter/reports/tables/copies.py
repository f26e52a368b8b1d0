"""The table of a GPU's time with and without copying inputs and outputs."""

from collections.abc import Sequence

from edgemeter.reports.tables.cells import time_cell
from edgemeter.reports.tables.table import Table, by_device, row_names
from edgemeter.schemas.results import Result, Timing


def without_copies(timing: Timing) -> Timing:
    """The timing with the samples that leave out copies to and from the GPU."""
    return timing.model_copy(update={"rounds_ms": timing.without_copies_ms})


def copies_table(results: Sequence[Result]) -> Table:
    return Table(
        "Time on the GPU, with and without copies",
        ["Model", "Runtime", "Device", "Part", "With copies [ms]", "Without [ms]"],
        [
            [*row_names(result), each.part, time_cell(each), time_cell(without_copies(each))]
            for result in by_device(results)
            for each in result.timings
            if each.without_copies_ms
        ],
        4,
        "Every other table has the time with copies: inputs to the GPU, the engine, and outputs "
        "back. Both come from the same inferences, and both clocks stop after the stream has "
        "finished. A block inside a model needs no copies.",
    )
