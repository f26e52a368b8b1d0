"""The time in each block: across the page for a few blocks, and down it for many."""

from collections.abc import Sequence

from edgemeter.export.bundle import WHOLE_MODEL
from edgemeter.reports.columns import (
    ABSENT,
    blocks_in,
    distinct,
    duration_cell,
    has_many_blocks,
    model_label,
    part_cell,
    timing_of,
)
from edgemeter.reports.grid import Table, by_device, row_names
from edgemeter.reports.loading import variant_of
from edgemeter.reports.results import Result

METHODS = {
    "block file": "the block alone, as a file of its own, fed its real activations",
    "forward hooks": "the block inside the running PyTorch model, as in the study",
}


def block_tables(results: Sequence[Result]) -> list[Table]:
    deep = distinct(each.model.name for each in results if has_many_blocks([each]))
    return [
        _blocks_across([each for each in results if each.model.name not in deep]),
        *(_blocks_down([each for each in results if each.model.name == name]) for name in deep),
    ]


def _blocks_across(results: Sequence[Result]) -> Table:
    blocks = blocks_in(results)
    rows, all_methods = [], []
    for result in by_device(results):
        timings = [timing_of(result, block) for block in blocks]
        if methods := distinct(timing.method for timing in timings if timing):
            all_methods += methods
            rows.append(
                [
                    *row_names(result),
                    ", ".join(methods),
                    *(part_cell(result, block) for block in blocks),
                    duration_cell(result.empty_call_ms),
                ]
            )
    times = [f"{name} [ms]" for name in (*blocks, "Empty call")]
    return Table(
        "Table 2: time in each block",
        ["Model", "Runtime", "Device", "Method", *times],
        rows,
        4,
        _methods_note(all_methods),
    )


def _blocks_down(results: Sequence[Result]) -> Table:
    """One model with many blocks: a row for each block, and a column for each measurement."""
    results = by_device(results)
    blocks = [each for result in results for each in result.timings if each.part != WHOLE_MODEL]
    modules = {each.part: each.module for each in blocks}
    methods = [
        ", ".join(distinct(each.method for each in result.timings if each.part != WHOLE_MODEL))
        for result in results
    ]
    return Table(
        f"Table 2: time in each block of {model_label(results[0].model)}",
        ["Block", "Module", *(f"{variant_of(each)}, {each.device.name} [ms]" for each in results)],
        [
            *(
                [part, module, *(part_cell(each, part) for each in results)]
                for part, module in modules.items()
            ),
            ["Empty call", "", *(duration_cell(each.empty_call_ms) for each in results)],
            ["Method", "", *(each or ABSENT for each in methods)],
        ],
        2,
        _methods_note([each.method for each in blocks]),
    )


def _methods_note(used: Sequence[str]) -> str:
    notes = [f"{name.capitalize()}: {METHODS[name]}." for name in METHODS if name in used]
    notes.append("Empty call: what the runtime takes to do nothing. It is not subtracted.")
    return " ".join(notes)
