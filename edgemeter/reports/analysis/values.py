"""The values that a report reads from a result."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from edgemeter.schemas.bundle import WHOLE_MODEL, ModelInfo
from edgemeter.schemas.results import FRAME, Accuracy, Count, PartRun, Result, Timing
from edgemeter.statistics import score_margin, time_of
from edgemeter.tasks.base import Metric
from edgemeter.tasks.own_metric import described
from edgemeter.tasks.registry import METRICS

MAX_BLOCK_COLUMNS = 4  # more would not fit across a page
BUSY_SHARE = 0.1  # of the measured core's time, taken by other programs

Item = TypeVar("Item", bound=Hashable)


def distinct(items: Iterable[Item]) -> list[Item]:
    """The items without repeats, in their first order."""
    return list(dict.fromkeys(items))


def grouped(results: Iterable[Result], key: Callable[[Result], Item]) -> dict[Item, list[Result]]:
    """The results by their keys, both in their first order."""
    groups: dict[Item, list[Result]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return groups


def per_model(results: Iterable[Result]) -> dict[str, list[Result]]:
    """The results by their models' names, both in their first order."""
    return grouped(results, lambda result: result.model.name)


def with_total_time(results: Iterable[Result]) -> list[Result]:
    """The results in which the whole model was timed."""
    return [result for result in results if rounds_of(result, WHOLE_MODEL)]


def is_lossy(result: Result) -> bool:
    """Whether a result's file lost more to quantization than its export allowed."""
    return bool((guard := result.quantization) and not guard.loss <= guard.limit)


def accuracy_of(result: Result) -> Accuracy | None:
    """A result's accuracy, or None if it was not scored or its weights are untrained."""
    return result.accuracy if result.model.trained else None


def metrics_of(result: Result) -> dict[str, float]:
    """A result's scores by metric; empty if it has no accuracy."""
    accuracy = accuracy_of(result)
    return accuracy.metrics if accuracy else {}


def margin_of(result: Result, metric: str, less: Result | None = None) -> float | None:
    """Half the 95% interval of a score or, with `less`, of its difference from that result's."""
    parts = result.accuracy.by_part.get(metric, []) if result.accuracy else []
    others = less.accuracy.by_part.get(metric, []) if less and less.accuracy else []
    is_comparable = less is None or len(parts) == len(others)
    return score_margin(parts, others) if parts and is_comparable else None


def is_at_chance(result: Result) -> bool:
    return bool((accuracy := accuracy_of(result)) and accuracy.at_chance)


def scored_on(result: Result) -> str | None:
    """The name and number of frames of the data that a result was scored on, or None."""
    accuracy = accuracy_of(result)
    return f"{accuracy.data}, {accuracy.frames} frames" if accuracy else None


def metric_kinds(result: Result) -> dict[str, Metric]:
    """What each of a result's scores is, by name. The first decides."""
    own = result.accuracy.own_metrics if result.accuracy else {}
    scores = metrics_of(result)
    if own:
        return {name: described(name, own[name], score) for name, score in scores.items()}
    return {name: metric for name, metric in METRICS.items() if name in scores}


def metrics_in(results: Sequence[Result]) -> dict[str, Metric]:
    """The metrics that any of the results has, by name: the tasks' own, and then the user's."""
    found = {name: kind for result in results for name, kind in metric_kinds(result).items()}
    return {name: found[name] for name in (*METRICS, *found) if name in found}


def block_timings(result: Result) -> list[Timing]:
    return [timing for timing in result.timings if timing.part != WHOLE_MODEL]


def blocks_in(results: Sequence[Result]) -> list[str]:
    """The names of the blocks that any of the results has timed or counted."""
    parts = distinct(run.part for result in results for run in result.parts)
    return [part for part in parts if part != WHOLE_MODEL]


def has_many_blocks(results: Sequence[Result]) -> bool:
    """Whether there are too many blocks to give each a column."""
    return len(blocks_in(results)) > MAX_BLOCK_COLUMNS


def block_columns(results: Sequence[Result], name_for_all: str) -> dict[str, list[str]]:
    """The blocks in each column, by its name: one block each, or all in one if there are many."""
    blocks = blocks_in(results)
    return {name_for_all: blocks} if has_many_blocks(results) else {part: [part] for part in blocks}


def timing_of(result: Result, part: str) -> Timing | None:
    return next((timing for timing in result.timings if timing.part == part), None)


def count_of(result: Result, part: str) -> Count | None:
    return next((count for count in result.counts if count.part == part), None)


def run_of(result: Result, part: str) -> PartRun | None:
    return timing_of(result, part) or count_of(result, part)


def measured(results: Iterable[Result]) -> list[Result]:
    """The results of real machines."""
    return [result for result in results if not result.device.emulation]


def estimated(results: Iterable[Result]) -> list[Result]:
    """The results of emulated boards."""
    return [result for result in results if result.device.emulation]


def is_wrong(run: PartRun) -> bool:
    """Whether a file's outputs on the device were too far from the original's."""
    return not (run.parity or 0) <= (run.parity_limit or math.inf)


def wrong_parts(result: Result) -> list[PartRun]:
    """The whole model and the blocks, as far as their outputs were wrong on the device."""
    return [run for run in result.parts if is_wrong(run)]


def rounds_of(result: Result, part: str) -> list[list[float]]:
    timing = timing_of(result, part)
    return timing.rounds_ms if timing else []


def median_ms(result: Result, part: str) -> float | None:
    timing = timing_of(result, part)
    return time_of(timing).median_ms if timing else None


def frame_ms(result: Result) -> float | None:
    """The median time of a whole frame, or on an emulated board its estimate."""
    if (frame := result.frame) is None or {FRAME, WHOLE_MODEL} & result.failures.keys():
        return None
    return frame.estimate_ms if isinstance(frame, Count) else time_of(frame).median_ms


def architecture_of(model: ModelInfo) -> str:
    """A built-in model's family and size, as "METER XXS"; empty for any other model."""
    return " ".join(filter(None, (model.family, model.size)))


def model_label(model: ModelInfo) -> str:
    """A model's name for a table, with its architecture and "untrained" where they add to it."""
    architecture = architecture_of(model)
    named_after_it = model.name.replace(" ", "-") == architecture.lower().replace(" ", "-")
    remarks = ["" if named_after_it else architecture, "" if model.trained else "untrained"]
    return f"{model.name} ({', '.join(filter(None, remarks))})" if any(remarks) else model.name


def marks_of(timing: Timing) -> list[str]:
    """The marks that say why a time is in doubt, such as "throttled" or "busy"."""
    states = timing.conditions.states if timing.conditions else []
    throttled = any(state.throttled for state in states)
    marks = {
        "throttled": throttled,
        "under-voltage": any(state.under_voltage for state in states),
        "hot": not throttled and any(state.hot for state in states),
        "busy": sum(state.queued or 0 for state in states) > BUSY_SHARE * len(states),
        "unfinished": timing.unfinished,
    }
    return [mark for mark, applies in marks.items() if applies]
