"""How results compare: speed-ups, and each model's change against the baseline."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from edgemeter.errors import UsageError
from edgemeter.reports.analysis.loading import variant_of
from edgemeter.reports.analysis.values import (
    architecture_of,
    block_timings,
    distinct,
    metrics_of,
    model_label,
    timing_of,
)
from edgemeter.schemas.bundle import WHOLE_MODEL, ModelInfo
from edgemeter.schemas.results import Result, Timing
from edgemeter.statistics import Ratio, ratio

DEFAULT_BASELINE = "METER"

# A result, and the baseline's result on the same device, runtime and precision.
Pair = tuple[Result, Result]
# (model or family, variant, device) -> one pair a size
Groups = dict[tuple[str, str, str], list[Pair]]
Part = Callable[[Result], Timing | None]


@dataclass(frozen=True)
class Comparison:
    """The baseline, and the results that are paired with it."""

    baseline: str  # a model's name, or a family's
    by_family: bool
    groups: Groups


def compare(results: Sequence[Result], baseline: str | None = None) -> Comparison:
    """Choose the baseline, and pair each other result with the baseline's."""
    models = {result.model.name: result.model for result in results}
    name, by_family = choose_baseline(list(models.values()), baseline)
    groups = _against_family(results, name) if by_family else _against_model(results, name)
    return Comparison(name, by_family, groups)


def choose_baseline(models: Sequence[ModelInfo], wanted: str | None) -> tuple[str, bool]:
    """The name of the baseline model or family, and whether it is a family's.

    Unless one is `wanted`, it is the METER family, compared size by size, or else the first model.
    """
    names = [model.name for model in models]
    families = _comparable_families(models)
    if wanted is None:
        return (DEFAULT_BASELINE, True) if DEFAULT_BASELINE in families else (names[0], False)
    if wanted in names:
        return wanted, False
    matches = [(family, True) for family in families if _spelling(family) == _spelling(wanted)] or [
        (model.name, False)
        for model in models
        if _spelling(wanted) in (_spelling(model.name), _spelling(architecture_of(model)))
    ]
    if len(matches) != 1:
        raise UsageError(
            f"--baseline {wanted} does not pick one model or family. "
            f"Choose from: {', '.join([*names, *families])}."
        )
    return matches[0]


def mean_change(pairs: Sequence[Pair], metric: str) -> float | None:
    """The mean of a score's relative changes: -0.4 is 40% less than the baseline."""
    changes = []
    for result, baseline in pairs:
        ours, theirs = metrics_of(result).get(metric), metrics_of(baseline).get(metric)
        if ours is None or not theirs:
            return None
        changes.append((ours - theirs) / abs(theirs))
    return fmean(changes)


def mean_time_ratio(pairs: Sequence[Pair], part: Part) -> Ratio | None:
    """The mean of a part's times over the baseline's, with an interval if each ratio has one.

    The intervals' ends are averaged too, which errs on the wide side.
    """
    ratios = []
    for result, baseline in pairs:
        ours, theirs = part(result), part(baseline)
        if ours is None or theirs is None:
            return None
        ratios.append(ratio(ours, theirs))
    intervals = [change.interval for change in ratios if change.interval]
    ends = None
    if len(intervals) == len(ratios):
        ends = fmean(low for low, _ in intervals), fmean(high for _, high in intervals)
    return Ratio(fmean(change.value for change in ratios), ends)


def speed_up(ours: Result, theirs: Result) -> Ratio | None:
    """How many times as fast `ours` is as `theirs`, or None unless both have a total time."""
    mine, other = timing_of(ours, WHOLE_MODEL), timing_of(theirs, WHOLE_MODEL)
    return ratio(other, mine) if mine and other else None


def sum_of_blocks(result: Result) -> Timing | None:
    """A timing of the sum of a result's blocks, added round by round.

    None unless the blocks were timed in the same rounds.
    """
    blocks = block_timings(result)
    if len({(block.run, len(block.rounds_ms)) for block in blocks}) != 1:
        return None
    sums = np.sum([[np.median(samples) for samples in block.rounds_ms] for block in blocks], axis=0)
    return blocks[0].model_copy(update={"rounds_ms": [[float(total)] for total in sums]})


def _spelling(name: str) -> str:
    return name.casefold().replace(" ", "-")


def _setting(result: Result) -> tuple[str, str]:
    return variant_of(result), result.device.name


def _comparable_families(models: Sequence[ModelInfo]) -> list[str]:
    """The families that share a size with another."""
    slots = [(model.family, model.size) for model in models if model.family]
    # With two checkpoints of one architecture, "the family at that size" has no single meaning.
    if len(set(slots)) < len(slots):
        return []
    sizes = Counter(size for _, size in slots)
    return distinct(family for family, size in slots if sizes[size] > 1)


def _against_model(results: Sequence[Result], name: str) -> Groups:
    baselines = {_setting(result): result for result in results if result.model.name == name}
    return {
        (model_label(result.model), *_setting(result)): [(result, baselines[_setting(result)])]
        for result in results
        if result.model.name != name and _setting(result) in baselines
    }


def _against_family(results: Sequence[Result], family: str) -> Groups:
    members = [result for result in results if result.model.family == family]
    baselines = {(member.model.size, _setting(member)): member for member in members}
    groups: Groups = defaultdict(list)
    for result in results:
        model = result.model
        baseline = baselines.get((model.size, _setting(result)))
        if baseline and model.family and model.family != family:
            groups[model.family, *_setting(result)].append((result, baseline))
    return groups
