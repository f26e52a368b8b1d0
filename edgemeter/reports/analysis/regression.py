"""Whether new results are really slower or less accurate than old ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from edgemeter.errors import EdgemeterError
from edgemeter.options.report import CompareOptions
from edgemeter.reports.analysis.loading import variant_of
from edgemeter.reports.analysis.values import is_wrong, timing_of
from edgemeter.schemas.bundle import WHOLE_MODEL
from edgemeter.schemas.results import Result
from edgemeter.statistics import ratio
from edgemeter.tasks.registry import METRICS


@dataclass(frozen=True)
class Verdict:
    """The outcome of comparing one time or score: a line of text, and whether it regressed."""

    text: str
    regressed: bool


def judge(old: Sequence[Result], new: Sequence[Result], limits: CompareOptions) -> list[Verdict]:
    """Pair old results with new ones, and return a verdict on each time and score."""
    # One model, or one device, on each side is a pair whatever it is called.
    several_models = any(len({x.model.name for x in side}) > 1 for side in (old, new))
    several_devices = any(len({x.device.name for x in side}) > 1 for side in (old, new))

    def label(each: Result) -> str:
        model = f"{each.model.name}, " if several_models else ""
        device = f" on {each.device.name}" if several_devices else ""
        return f"{model}{variant_of(each)}{device}"

    before, after = ({label(each): each for each in side} for side in (old, new))
    if before.keys().isdisjoint(after):
        raise EdgemeterError(
            f"Nothing to compare: OLD has {'; '.join(before)}, and NEW has {'; '.join(after)}. "
            "Measure both with the same runtime and precision."
        )
    return [
        Verdict(f"{name}: {each.text}", each.regressed)
        for name, result in before.items()
        for each in _judge_pair(result, after.get(name), limits)
    ]


def _judge_pair(old: Result, new: Result | None, limits: CompareOptions) -> Iterator[Verdict]:
    before, after = timing_of(old, WHOLE_MODEL), timing_of(new, WHOLE_MODEL) if new else None
    if new is None or before is None or after is None:
        yield Verdict(f"no time in {'NEW' if before else 'OLD'}", regressed=before is not None)
        return
    if after.unfinished:
        yield Verdict("NEW is unfinished. Run its command again", regressed=True)
        return
    if _setting(old) != _setting(new) and not limits.allow_unlike:
        raise EdgemeterError(
            f"OLD was measured on {_setting(old)}, and NEW on {_setting(new)}. "
            "Measure both on one device, or add --allow-unlike."
        )
    if is_wrong(after, new.precision):
        yield Verdict(f"wrong outputs in NEW, off by {after.parity:.2g} of their range", True)
    found = ratio(after, before)
    interval = "{:.3f}–{:.3f}".format(*found.interval) if found.interval else "no interval"
    change = "no difference" if found.no_difference else "slower" if found.value > 1 else "faster"
    too_slow = not found.no_difference and found.value > 1 + limits.max_slowdown
    yield Verdict(f"time ×{found.value:.3f} ({interval}), {change}", too_slow)
    yield from _judge_accuracy(old, new, limits.max_accuracy_loss)


def _judge_accuracy(old: Result, new: Result, limit: float) -> Iterator[Verdict]:
    if old.accuracy is None:
        return
    if new.accuracy is None:
        yield Verdict("no accuracy in NEW", regressed=True)
        return
    scored = [f"{each.frames} frames of {each.data}" for each in (old.accuracy, new.accuracy)]
    contents = old.accuracy.content, new.accuracy.content
    if len(set(contents if all(contents) else scored)) > 1:
        other = " with other content" if scored[0] == scored[1] else ""
        raise EdgemeterError(
            f"OLD was scored on {scored[0]}, and NEW on {scored[1]}{other}. "
            "Score both on the same frames."
        )
    for metric, kind in METRICS.items():
        if kind.gated and metric in old.accuracy.metrics and metric in new.accuracy.metrics:
            before, after = old.accuracy.metrics[metric], new.accuracy.metrics[metric]
            holds = kind.merit(before - after) <= limit * before  # false for NaN
            yield Verdict(f"{metric} from {before:.4g} to {after:.4g}", not holds)


def _setting(result: Result) -> str:
    device = result.device
    version = device.runtimes.get(result.runtime, "")
    return f"{device.cpu} ({device.machine}) with {result.runtime} {version}"
