"""How times and scores are written in a table's cells."""

import math
from collections.abc import Callable, Sequence

from edgemeter.reports.analysis.values import (
    count_of,
    is_lossy,
    is_wrong,
    margin_of,
    marks_of,
    metric_kinds,
    metrics_of,
    run_of,
    timing_of,
)
from edgemeter.schemas.bundle import WHOLE_MODEL
from edgemeter.schemas.results import Count, Result, Timing
from edgemeter.statistics import Ratio, time_of

ABSENT = "–"
FAILED = "failed"
WRONG = "WRONG"
LOSSY = "LOSSY"  # past --max-loss
BUSY_SIGN = "†"
NO_DIFFERENCE = "no difference"


def metric_cell(result: Result, name: str) -> str:
    """A result's score in one metric, to that metric's number of decimals."""
    value = metrics_of(result).get(name)
    return ABSENT if value is None else f"{value:.{metric_kinds(result)[name].decimals}f}"


def margin_cell(result: Result, name: str) -> str:
    """Half the 95% interval of a score, as "±0.012"."""
    margin = margin_of(result, name) if name in metrics_of(result) else None
    return ABSENT if margin is None else f"±{margin:.{metric_kinds(result)[name].decimals}f}"


def time_cell(timing: Timing | None, unit: str = "", marks: Sequence[str] = ()) -> str:
    """A timing's median and 95% interval, as "6.54 (6.50–6.61)", and any marks such as "hot"."""
    if timing is None:
        return ABSENT
    time = time_of(timing)
    decimals = _decimals(time.median_ms)
    bounds = [f"{bound:.{decimals}f}" for bound in time.interval_ms or ()]
    cell = f"{time.median_ms:.{decimals}f}{unit} ({'–'.join(bounds) or 'too few rounds'})"
    return _marked(cell, [*marks_of(timing), *marks])


def _marked(cell: str, marks: Sequence[str]) -> str:
    """The cell with its marks in words, but "busy", which is common, as a footnote's sign."""
    words = [mark for mark in marks if mark != "busy"]
    return " ".join([cell + BUSY_SIGN if "busy" in marks else cell, *words])


def part_cell(result: Result, part: str, unit: str = "") -> str:
    """The time or the estimate of the whole model or one block, or "failed"."""
    if (run := run_of(result, part)) is None:
        return FAILED if part in result.failures else ABSENT
    marks = [WRONG] if is_wrong(run) else []
    if part == WHOLE_MODEL and is_lossy(result):
        marks.append(LOSSY)
    if count := count_of(result, part):
        return _marked(estimate_cell(count, unit), marks)
    return time_cell(timing_of(result, part), unit, marks)


def estimate_cell(count: Count, unit: str = "") -> str:
    """An estimate and its range, as "30.3 (24.3–37.9)"."""
    decimals = _decimals(count.estimate_ms)
    ends = f"{count.low_ms:.{decimals}f}–{count.high_ms:.{decimals}f}"
    return f"{count.estimate_ms:.{decimals}f}{unit} ({ends})"


def narrow_cell(result: Result, part: str) -> str:
    """A part's time in the short form "6.54 ±2%", so that many times fit across a page.

    The percentage is the interval's longer side, rounded up.
    """
    timing = timing_of(result, part)
    time = time_of(timing) if timing else None
    if not (timing and time and time.interval_ms) or is_wrong(timing):
        return part_cell(result, part)
    reach = max(abs(bound / time.median_ms - 1) for bound in time.interval_ms)
    spread = f"±{math.ceil(round(100 * reach, 6))}%"
    return _marked(f"{duration_cell(time.median_ms)} {spread}", marks_of(timing))


def duration_cell(time_ms: float | None) -> str:
    """A number with at least three significant digits, or a dash for None."""
    return ABSENT if time_ms is None else f"{time_ms:.{_decimals(time_ms)}f}"


def _decimals(time_ms: float) -> int:
    """The number of decimals that gives three significant digits."""
    return max(0, 2 - math.floor(math.log10(time_ms))) if time_ms > 0 else 0


def speed_cell(speed: Ratio | None) -> str:
    """A speed-up with its interval, as "1.50× (1.42–1.57)", and "no difference" if it holds 1."""
    return _ratio_cell(speed, lambda value: f"{value:.2f}", "×", "–")


def change_cell(change: Ratio | None) -> str:
    """A ratio as a change in per cent with its interval, and "no difference" if it holds 0."""
    return _ratio_cell(change, lambda value: percent(value - 1).rstrip("%"), "%", " to ")


def _ratio_cell(ratio: Ratio | None, write: Callable[[float], str], unit: str, between: str) -> str:
    if ratio is None:
        return ABSENT
    if ratio.interval is None:
        return f"{write(ratio.value)}{unit} (too few rounds)"
    cell = f"{write(ratio.value)}{unit} ({between.join(map(write, ratio.interval))})"
    return f"{cell}, {NO_DIFFERENCE}" if ratio.no_difference else cell


def percent(change: float | None) -> str:
    """A fraction as a signed percentage, or a dash for None."""
    return ABSENT if change is None else f"{change:+z.1%}".replace("-", "−")
