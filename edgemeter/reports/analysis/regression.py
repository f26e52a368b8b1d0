"""Whether new results are really slower or less accurate than old ones, or past a budget."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from edgemeter.errors import EdgemeterError
from edgemeter.options.report import CompareOptions
from edgemeter.reports.analysis.choices import deciding_metric, total_ms, total_range
from edgemeter.reports.analysis.loading import variant_of
from edgemeter.reports.analysis.values import (
    count_of,
    is_lossy,
    metric_kinds,
    run_of,
    timing_of,
    wrong_parts,
)
from edgemeter.schemas.bundle import WHOLE_MODEL
from edgemeter.schemas.enums import TORCH
from edgemeter.schemas.results import FRAME, SCORING, Count, Result, Timing
from edgemeter.statistics import ratio

USUAL_ACCURACY_LOSS = 0.01
_TO_DECIDE = "Measure again with a longer --time-budget, on a quiet device"
_TO_MEASURE = "Run `edgemeter bench` on NEW, with --data for a score"


class Outcome(StrEnum):
    OK = "ok"
    REGRESSION = "REGRESSION"
    OVER_BUDGET = "OVER BUDGET"
    INCONCLUSIVE = "inconclusive"  # the interval could hide the limit
    UNDECIDED = "UNDECIDED"  # what the check needs was not measured
    UNCHECKED = "unchecked"  # and was not asked for


@dataclass(frozen=True)
class Verdict:
    """The outcome of one check, with a line of text and the figures behind it."""

    outcome: Outcome
    text: str
    figures: Mapping[str, object] = field(default_factory=dict)
    row: str = ""  # which result it is of

    @property
    def fails(self) -> bool:
        return self.outcome not in (Outcome.OK, Outcome.UNCHECKED)

    def __str__(self) -> str:
        return f"{self.outcome:<12} {self.row}: {self.text}"


def judge(old: Sequence[Result], new: Sequence[Result], limits: CompareOptions) -> list[Verdict]:
    """Pair old results with new ones, and return a verdict on each check.

    Eager PyTorch is only what the files are set against, so it is judged only without them.
    """
    if any(result.runtime != TORCH for result in (*old, *new)):
        old, new = ([result for result in side if result.runtime != TORCH] for side in (old, new))
    # One model, or one device, on each side is a pair whatever it is called.
    several_models = any(len({result.model.name for result in side}) > 1 for side in (old, new))
    several_devices = any(len({result.device.name for result in side}) > 1 for side in (old, new))

    def label(result: Result) -> str:
        model = f"{result.model.name}, " if several_models else ""
        device = f" on {result.device.name}" if several_devices else ""
        return f"{model}{variant_of(result)}{device}"

    before, after = ({label(result): result for result in side} for side in (old, new))
    if before.keys().isdisjoint(after):
        raise EdgemeterError(
            f"Nothing to compare: OLD has {'; '.join(before)}, and NEW has {'; '.join(after)}. "
            "Measure both with the same runtime and precision."
        )
    checks = [(row, _judge_pair(result, after.get(row), limits)) for row, result in before.items()]
    checks += [(row, _judge_alone(result, limits)) for row, result in after.items()]
    return [replace(verdict, row=row) for row, verdicts in checks for verdict in verdicts]


def _judge_pair(old: Result, new: Result | None, limits: CompareOptions) -> Iterator[Verdict]:
    before = run_of(old, WHOLE_MODEL)
    after = run_of(new, WHOLE_MODEL) if new else None
    if new is None or before is None or after is None:
        outcome, side = (Outcome.REGRESSION, "NEW") if before else (Outcome.UNDECIDED, "OLD")
        yield Verdict(outcome, f"no time in {side}. Measure it with `edgemeter bench`")
        return
    if isinstance(after, Timing) and after.unfinished:
        yield Verdict(Outcome.REGRESSION, "NEW is unfinished. Run its command again")
        return
    if _setting(old) != _setting(new) and not limits.allow_unlike:
        raise EdgemeterError(
            f"OLD was measured on {_setting(old)}, and NEW on {_setting(new)}. "
            "Measure both on one device, or add --allow-unlike."
        )
    require_same_shapes(old.input_shapes, new.input_shapes)
    limit = 1 + limits.max_slowdown
    if isinstance(before, Timing) and isinstance(after, Timing):
        yield _judge_times(before, after, limit)
    elif isinstance(before, Count) and isinstance(after, Count):
        yield _judge_counts(before, after, limit)
    else:
        raise EdgemeterError(
            "One of OLD and NEW was timed, and the other only estimated. Measure both on one "
            "device. `edgemeter report OLD NEW` shows the estimate's error."
        )
    yield from _judge_accuracy(old, new, limits)


def _judge_counts(before: Count, after: Count, limit: float) -> Verdict:
    """The verdict on two counts, which have no noise to allow for."""
    old, new = before.work.instructions, after.work.instructions
    outcome = Outcome.REGRESSION if new / old > limit else Outcome.OK
    figures = {"check": "instructions", "value": new / old, "old": old, "limit": limit}
    return Verdict(outcome, f"instructions ×{new / old:.4f}, from {old:,} to {new:,}", figures)


def _judge_times(before: Timing, after: Timing, limit: float) -> Verdict:
    slowdown = ratio(after, before)
    value, interval = slowdown.value, slowdown.interval
    ends = "{:.3f}–{:.3f}".format(*interval) if interval else "no interval"
    change = "no difference" if slowdown.no_difference else "slower" if value > 1 else "faster"
    outcome = Outcome.OK
    if not slowdown.no_difference and value > limit:
        outcome = Outcome.REGRESSION
    elif interval is None or interval[1] > limit:
        outcome = Outcome.INCONCLUSIVE
        change = f"which could hide ×{limit:g}. {_TO_DECIDE}"
    figures = {"check": "time", "value": value, "interval": interval, "limit": limit}
    return Verdict(outcome, f"time ×{value:.3f} ({ends}), {change}", figures)


def require_same_shapes(old: Sequence[tuple[int, ...]], new: Sequence[tuple[int, ...]]) -> None:
    """Raise if both sides' input shapes are known, and differ."""
    if old and new and list(old) != list(new):
        first, second = (
            " and ".join("x".join(map(str, shape)) for shape in side) for side in (old, new)
        )
        raise EdgemeterError(
            f"OLD takes an input of {first}, and NEW one of {second}. Export both at one size."
        )


def _judge_accuracy(old: Result, new: Result, limits: CompareOptions) -> Iterator[Verdict]:
    limit = USUAL_ACCURACY_LOSS if limits.max_accuracy_loss is None else limits.max_accuracy_loss
    if old.accuracy is None:
        is_asked = limits.strict or limits.max_accuracy_loss is not None or SCORING in old.failures
        outcome = Outcome.UNDECIDED if is_asked else Outcome.UNCHECKED
        yield Verdict(outcome, "accuracy, as OLD was not scored. Measure both with --data")
        return
    if new.accuracy is None:
        yield Verdict(Outcome.REGRESSION, "no accuracy in NEW. Measure it with --data")
        return
    scored = [f"{score.frames} frames of {score.data}" for score in (old.accuracy, new.accuracy)]
    contents = old.accuracy.content, new.accuracy.content
    if len(set(contents if all(contents) else scored)) > 1:
        other = " with other content" if scored[0] == scored[1] else ""
        raise EdgemeterError(
            f"OLD was scored on {scored[0]}, and NEW on {scored[1]}{other}. "
            "Score both on the same frames, and by the same metric."
        )
    if deciding_metric(old) != deciding_metric(new):
        yield Verdict(Outcome.UNDECIDED, "accuracy, as the tasks differ. Export both for one")
    for metric, kind in metric_kinds(old).items():
        if kind.gated and metric in new.accuracy.metrics:
            before, after = old.accuracy.metrics[metric], new.accuracy.metrics[metric]
            loss = kind.merit(before - after) if kind.has_direction else abs(before - after)
            text = f"{metric} from {before:.4g} to {after:.4g}"
            outcome = Outcome.OK if loss <= limit * abs(before) else Outcome.REGRESSION  # NaN too
            if outcome != Outcome.OK and not kind.has_direction:
                outcome, text = Outcome.UNDECIDED, f"{text}. Set the function's higher_is_better"
            yield Verdict(outcome, text, {"check": metric, "old": before, "value": after})


def _judge_alone(result: Result, limits: CompareOptions) -> Iterator[Verdict]:
    """The verdicts on a new result that need no old one: its faults, and its budgets."""
    if wrong := wrong_parts(result):
        text = f"wrong outputs in NEW, off by {wrong[0].parity:.2g} of their range"
        yield Verdict(Outcome.REGRESSION, text)
    if (guard := result.quantization) and is_lossy(result):
        text = f"NEW lost {guard.loss:.1%} at its export, past its --max-loss of {guard.limit:.1%}"
        yield Verdict(Outcome.OVER_BUDGET, text)
    if step := next((step for step in result.failures if step != FRAME), None):
        yield Verdict(Outcome.UNDECIDED, f"measuring {step} failed in NEW. Run its command again")
    if limits.max_ms is not None:
        yield _judge_time_budget(result, limits.max_ms)
    if limits.max_mb is not None and result.device.emulation:
        yield Verdict(Outcome.UNDECIDED, "memory is not estimated. Measure it on the board")
    elif limits.max_mb is not None:
        timing = timing_of(result, WHOLE_MODEL)
        peak_mb = timing.conditions.peak_mb if timing and timing.conditions else None
        yield _within("peak_mb", peak_mb, limits.max_mb)
    if limits.min_score is not None:
        metric = deciding_metric(result)
        score = result.accuracy.metrics[metric] if metric and result.accuracy else None
        sign = -metric_kinds(result)[metric].merit(1) if metric else 1
        yield _within(metric or "score", score, limits.min_score, sign)


def _judge_time_budget(result: Result, max_ms: float) -> Verdict:
    """The verdict on whether the whole model's time, or its estimate, keeps the budget."""
    name, doubt = "time_ms", f"interval. {_TO_DECIDE}"
    if count_of(result, WHOLE_MODEL):
        name, doubt = "estimate_ms", "range. Measure on the board"
    verdict = _within(name, total_ms(result) if run_of(result, WHOLE_MODEL) else None, max_ms)
    low, high = total_range(result) or (0, max_ms + 1)
    if run_of(result, WHOLE_MODEL) and low <= max_ms < high:
        text = f"{verdict.text}, which lies within its {doubt}"
        return replace(verdict, outcome=Outcome.INCONCLUSIVE, text=text)
    return verdict


def _within(name: str, value: float | None, budget: float, sign: float = 1) -> Verdict:
    """The verdict on whether a figure keeps its budget. With a `sign` of -1, more is better."""
    figures = {"check": name, "value": value, "limit": budget}
    if value is None:
        text = f"{name} has a budget, but was not measured. {_TO_MEASURE}"
        return Verdict(Outcome.UNDECIDED, text, figures)
    outcome = Outcome.OK if sign * value <= sign * budget else Outcome.OVER_BUDGET
    return Verdict(outcome, f"{name} {value:.4g}, against a budget of {budget:g}", figures)


def _setting(result: Result) -> str:
    device = result.device
    version = device.runtimes.get(result.runtime, "")
    mode = f" in {device.power_mode}" if device.power_mode else ""
    return f"{device.cpu} ({device.machine}){mode} with {result.runtime_label} {version}"
