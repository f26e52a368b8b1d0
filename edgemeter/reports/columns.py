"""The values that a report reads from a result, and how each is written."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from edgemeter.export.bundle import WHOLE_MODEL, ModelInfo
from edgemeter.reports.results import Accuracy, Result, Timing
from edgemeter.reports.statistics import time_of

ABSENT = "–"
MOST_BLOCK_COLUMNS = 4  # more would not fit across a page
BUSY_SHARE = 0.1  # of the measured core's time, taken by other programs
FAILED = "failed"

Item = TypeVar("Item", bound=Hashable)


@dataclass(frozen=True)
class Metric:
    title: str
    unit: str = ""
    decimals: int = 3

    @property
    def heading(self) -> str:
        return f"{self.title} [{self.unit}]" if self.unit else self.title


METRICS = {
    "rmse_cm": Metric("RMSE", "cm", 2),
    "mae_cm": Metric("MAE", "cm", 2),
    "abs_rel": Metric("AbsRel"),
    "delta1": Metric("δ1"),
    "delta2": Metric("δ2"),
    "delta3": Metric("δ3"),
    "top1": Metric("Top-1"),
    "top5": Metric("Top-5"),
    "miou": Metric("mIoU"),
}


def distinct(items: Iterable[Item]) -> list[Item]:
    return list(dict.fromkeys(items))


def accuracy_of(result: Result) -> Accuracy | None:
    return result.accuracy if result.model.trained else None


def metrics_of(result: Result) -> dict[str, float]:
    accuracy = accuracy_of(result)
    return accuracy.metrics if accuracy else {}


def scored_on(result: Result) -> str | None:
    accuracy = accuracy_of(result)
    return f"{accuracy.data}, {accuracy.frames} frames" if accuracy else None


def metrics_in(results: Sequence[Result]) -> list[str]:
    return [name for name in METRICS if any(name in metrics_of(each) for each in results)]


def blocks_in(results: Sequence[Result]) -> list[str]:
    parts = distinct(timing.part for result in results for timing in result.timings)
    return [part for part in parts if part != WHOLE_MODEL]


def has_many_blocks(results: Sequence[Result]) -> bool:
    return len(blocks_in(results)) > MOST_BLOCK_COLUMNS


def timing_of(result: Result, part: str) -> Timing | None:
    return next((timing for timing in result.timings if timing.part == part), None)


def rounds_of(result: Result, part: str) -> list[list[float]]:
    timing = timing_of(result, part)
    return timing.rounds_ms if timing else []


def median_ms(result: Result, part: str) -> float | None:
    timing = timing_of(result, part)
    return time_of(timing).median_ms if timing else None


def architecture_of(model: ModelInfo) -> str:
    return " ".join(filter(None, (model.family, model.size)))


def model_label(model: ModelInfo) -> str:
    """The name, and beside it whatever the name does not say."""
    architecture = architecture_of(model)
    named_after_it = model.name == architecture.lower().replace(" ", "-")
    remarks = ["" if named_after_it else architecture, "" if model.trained else "untrained"]
    return f"{model.name} ({', '.join(filter(None, remarks))})" if any(remarks) else model.name


def metric_cell(result: Result, name: str) -> str:
    value = metrics_of(result).get(name)
    return ABSENT if value is None else f"{value:.{METRICS[name].decimals}f}"


def time_cell(timing: Timing | None) -> str:
    if timing is None:
        return ABSENT
    time = time_of(timing)
    decimals = _decimals(time.median_ms)
    bounds = [f"{bound:.{decimals}f}" for bound in time.interval_ms or ()]
    cell = f"{time.median_ms:.{decimals}f} ({'–'.join(bounds) or 'too few rounds'})"
    return " ".join([cell, *marks_of(timing)])


def part_cell(result: Result, part: str) -> str:
    timing = timing_of(result, part)
    return FAILED if timing is None and part in result.failures else time_cell(timing)


def narrow_cell(result: Result, part: str) -> str:
    """The interval as its longer side, rounded up, so that many times fit across a page."""
    timing = timing_of(result, part)
    time = time_of(timing) if timing else None
    if timing is None or time is None or time.interval_ms is None:
        return part_cell(result, part)
    reach = max(abs(each / time.median_ms - 1) for each in time.interval_ms)
    spread = f"±{math.ceil(round(100 * reach, 6))}%"
    return " ".join([duration_cell(time.median_ms), spread, *marks_of(timing)])


def marks_of(timing: Timing) -> list[str]:
    """Why a time may be longer than the board's best."""
    states = timing.conditions.states if timing.conditions else []
    throttled = any(each.throttled for each in states)
    marks = {
        "throttled": throttled,
        "hot": not throttled and any(each.hot for each in states),
        "busy": sum(each.queued or 0 for each in states) > BUSY_SHARE * len(states),
    }
    return [mark for mark, applies in marks.items() if applies]


def duration_cell(time_ms: float | None) -> str:
    return ABSENT if time_ms is None else f"{time_ms:.{_decimals(time_ms)}f}"


def _decimals(time_ms: float) -> int:
    """Enough for three significant digits."""
    return max(0, 2 - math.floor(math.log10(time_ms))) if time_ms > 0 else 0
