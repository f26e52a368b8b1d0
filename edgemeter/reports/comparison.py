"""Each model's change against the baseline, on the same device in the same runtime."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from edgemeter.errors import UsageError
from edgemeter.reports.columns import architecture_of, distinct, model_label
from edgemeter.reports.loading import variant_of
from edgemeter.reports.results import Result

STUDY_BASELINE = "METER"


@dataclass(frozen=True)
class Pair:
    result: Result
    baseline: Result


@dataclass(frozen=True)
class Comparison:
    baseline: str  # a model's name, or a family's
    by_family: bool
    # (model or family, variant, device) -> one pair a size
    groups: dict[tuple[str, str, str], list[Pair]]


def compare(results: Sequence[Result], baseline: str | None = None) -> Comparison:
    """Without a `baseline`: METER size by size, as in the study, or else the first model."""
    models = {result.model.name: result.model for result in results}
    if baseline is None:
        by_size = _against_family(results, STUDY_BASELINE)
        return by_size if by_size.groups else _against_model(results, next(iter(models)))
    if baseline in models:
        return _against_model(results, baseline)

    wanted = _spelling(baseline)
    families = distinct(model.family for model in models.values() if model.family)
    if family := next((each for each in families if _spelling(each) == wanted), None):
        by_size = _against_family(results, family)
        if by_size.groups:
            return by_size
    matches = [
        name
        for name, model in models.items()
        if wanted in (_spelling(name), _spelling(architecture_of(model)))
    ]
    if len(matches) != 1:
        raise UsageError(
            f"--baseline {baseline} picks neither one model nor a family that pairs off with the "
            f"others by size. Choose from: {', '.join(models)}."
        )
    return _against_model(results, matches[0])


def mean_change(pairs: Sequence[Pair], value: Callable[[Result], float | None]) -> float | None:
    """The mean of the relative changes: -0.4 is 40% less than the baseline."""
    changes = []
    for pair in pairs:
        ours, theirs = value(pair.result), value(pair.baseline)
        if ours is None or not theirs:
            return None
        changes.append(ours / theirs - 1)
    return fmean(changes)


def _spelling(name: str) -> str:
    return name.casefold().replace(" ", "-")


def _setting(result: Result) -> tuple[str, str]:
    return variant_of(result), result.device.name


def _against_model(results: Sequence[Result], name: str) -> Comparison:
    baselines = {_setting(each): each for each in results if each.model.name == name}
    groups = {
        (model_label(each.model), *_setting(each)): [Pair(each, baselines[_setting(each)])]
        for each in results
        if each.model.name != name and _setting(each) in baselines
    }
    return Comparison(name, by_family=False, groups=groups)


def _against_family(results: Sequence[Result], family: str) -> Comparison:
    members = [each for each in results if each.model.family]
    slots = {(each.model.family, each.model.size, _setting(each)): each for each in members}
    groups = defaultdict(list)
    # With two checkpoints of one architecture, "the family at that size" has no single meaning.
    if len(slots) == len(members):
        for (own_family, size, setting), result in slots.items():
            if own_family != family and (baseline := slots.get((family, size, setting))):
                groups[(str(own_family), *setting)].append(Pair(result, baseline))
    return Comparison(family, by_family=True, groups=dict(groups))
