"""Joins a folder's records of times, scores and profiles into a report's results."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from edgemeter.reports.analysis.values import grouped, per_model
from edgemeter.schemas.results import SCORING, Result


def joined(times: Result, scores: Result | None, profile: Result | None = None) -> Result:
    """One result from a subject's times, scores and profile. In format 1, a record holds two."""
    failures = {step: cause for step, cause in times.failures.items() if step != SCORING}
    if scores and SCORING in scores.failures:
        failures[SCORING] = scores.failures[SCORING]
    return times.model_copy(
        update={
            "accuracy": scores.accuracy if scores else None,
            "profile": profile.profile if profile else None,
            "failures": failures,
            "joins": [record.id for record in (times, scores, profile) if record],
        }
    )


def newest(records: Sequence[Result]) -> list[Result]:
    """The newest of each measurement, for each model's newest weights and version."""
    results = []
    for of_name in per_model(_newest_first(records)).values():
        shown = []
        of_weights = _like_first(of_name, lambda record: record.model.identity)
        for of_shape in grouped(of_weights, lambda record: record.input_label).values():
            of_version = _like_first(of_shape, lambda record: record.version)
            for row in grouped(of_version, _row).values():
                shown.append(next(_results_of(_like_first(row, lambda record: record.subject))))
        used = {part for result in shown for part in result.joins}
        shown[0].superseded = sum(record.id not in used for record in of_name)
        results += shown
    return results


def every(records: Sequence[Result]) -> list[Result]:
    """A result for every measurement. Earlier ones get a number after their model's name."""
    results = []
    repeats = Counter[Hashable]()
    numbers: dict[str, dict[Hashable, int]] = defaultdict(dict)
    records = _newest_first(records)
    subjects = grouped(records, lambda record: (record.version, _row(record), record.subject))
    for (version, row, _), of_subject in subjects.items():
        for result in _results_of(of_subject):
            repeats[version, row] += 1
            known = numbers[f"{result.model.name} {result.input_label}"]
            number = known.setdefault((version, repeats[version, row]), len(known) + 1)
            if number > 1:
                name = f"{result.model.name} ({number})"
                result.model = result.model.model_copy(update={"name": name})
            results.append(result)
    return results


def _newest_first(records: Sequence[Result]) -> list[Result]:
    return sorted(records, key=lambda record: record.recency, reverse=True)


def _like_first(records: Sequence[Result], key: Callable[[Result], object]) -> list[Result]:
    """The records whose key equals that of the first."""
    return [record for record in records if key(record) == key(records[0])]


def _row(record: Result) -> Hashable:
    machine = record.device.name, record.device.cpu, record.device.power_mode
    return machine, record.runtime_label, record.precision, record.threads


def _results_of(records: Sequence[Result]) -> Iterator[Result]:
    """Results that between them show all records of one subject, the newest of each kind first."""
    times = [record for record in records if record.parts or record.failures.keys() - {SCORING}]
    # A repeat that failed or was cut short gives way to whole times taken in the same way.
    whole = next(filter(_is_whole, _like_first(times, lambda record: record.fingerprint)), None)
    if whole and whole is not times[0]:
        first = whole.model_copy(update={"failures": whole.failures | times[0].failures})
        times = [first, *(record for record in times if record is not whole)]
    scores = [record for record in records if record.accuracy or SCORING in record.failures]
    kinds = times or records[:1], scores, [record for record in records if record.profile]
    for index in range(max(map(len, kinds))):
        timed, scored, profiled = (
            kind[index if index < len(kind) else 0] if kind else None for kind in kinds
        )
        assert timed
        yield joined(timed, scored, profiled)


def _is_whole(times: Result) -> bool:
    is_cut_short = any(timing.unfinished for timing in times.timings)
    return not (is_cut_short or times.failures.keys() - {SCORING})
