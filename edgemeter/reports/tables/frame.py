"""The tables of whole frames: the time from a camera's pixels to the answer, and its steps."""

from collections.abc import Sequence

from edgemeter.reports.analysis.values import frame_ms
from edgemeter.reports.tables.cells import duration_cell, estimate_cell, time_cell
from edgemeter.reports.tables.table import Table, by_device, row_names
from edgemeter.schemas.results import CAMERA_SIZE, Count, Result, Timing
from edgemeter.statistics import estimate
from edgemeter.tasks.thresholds import CONFIDENT

_NAMES = ["Model", "Runtime", "Device"]
_STEPS = ["preprocessing", "network", "decoding"]


def frames_table(results: Sequence[Result]) -> Table:
    rows = [
        [*row_names(result), time_cell(frame), _rate(result)]
        + [duration_cell(estimate(frame.steps_ms[step]).median_ms) for step in _STEPS]
        for result in by_device(results)
        if isinstance(frame := result.frame, Timing) and frame_ms(result)
    ]
    headings = [*_NAMES, "Frame [ms]", "Frames a second", *(f"{x.title()} [ms]" for x in _STEPS)]
    return Table("The whole frame", headings, rows, 3, _note(results))


def frame_estimates_table(results: Sequence[Result]) -> Table:
    rows = [
        [*row_names(result), estimate_cell(frame), _rate(result)]
        + [duration_cell(frame.step_instructions[step] / 1e6) for step in _STEPS]
        for result in by_device(results)
        if isinstance(frame := result.frame, Count)
    ]
    headings = [*_NAMES, "Frame, estimate [ms]", "Frames a second, estimate"]
    headings += [f"{step.title()} [M]" for step in _STEPS]
    note = (
        " Its steps are in millions of instructions. The rates are fitted to networks, and not to "
        "numpy or Pillow, so the range is wide."
    )
    return Table("The whole frame on emulated boards", headings, rows, 3, _note(results) + note)


def _rate(result: Result) -> str:
    ms = frame_ms(result)
    return duration_cell(ms and 1000 / ms)


def _note(results: Sequence[Result]) -> str:
    note = "The bundle's own code, from a made-up {1}x{0} frame to its answer.".format(*CAMERA_SIZE)
    has_boxes = any(result.task and result.task.name == "detection" for result in results)
    return note + (f" Boxes are decoded from a score of {CONFIDENT:g}." if has_boxes else "")
