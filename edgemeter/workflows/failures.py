"""The errors that are raised once all else is done and stored, and what each is raised for."""

from collections.abc import Sequence

from edgemeter.errors import EdgemeterError
from edgemeter.reports.analysis.values import accuracy_of, is_at_chance, wrong_parts
from edgemeter.schemas.bundle import Bundle
from edgemeter.schemas.results import FRAME, Result
from edgemeter.tasks.registry import task_named

_TELLING_FRAMES = 4  # on fewer, a sound model often scores at chance


class FilesFailed(EdgemeterError):
    """Some exported files lose too much. The `bundles` are whole, and mark those files."""

    def __init__(self, bundles: Sequence[Bundle]) -> None:
        faults = [
            f"{bundle.folder / file.path} {file.fault}"
            for bundle in bundles
            for file in bundle.manifest.files
            if file.fault
        ]
        rest = "All else is done. infer.py takes a file that loses too much only by --file."
        super().__init__("\n".join([*faults, rest]))
        self.bundles = list(bundles)


def require_sound(bundles: Sequence[Bundle]) -> None:
    if any(file.fault for bundle in bundles for file in bundle.manifest.files):
        raise FilesFailed(bundles)


class MeasurementsFailed(EdgemeterError):
    """Measurements failed, files are wrong, or a model only guesses. All `results` are stored."""

    def __init__(self, results: list[Result], reasons: Sequence[str]) -> None:
        super().__init__("\n".join(reasons))
        self.results = results


def reasons_to_fail(results: Sequence[Result], stored: Sequence[Result]) -> list[str]:
    """A message for each kind of fault in the results. `stored` is all that their folder holds."""
    # Nobody asked for a whole frame's time, so its failure is a warning and a line in the report.
    causes = [cause for x in results for step, cause in x.failures.items() if step != FRAME]
    count = f"{len(causes)} measurements" if causes[1:] else "A measurement"
    failed = [
        f"{count} failed. {cause}\nThe rest are stored, and the report gives each cause. "
        "The same command again does only what is missing."
        for cause in causes
    ]
    wrong = [
        f"{timing.file or 'The module'} of {result.model.name} gives wrong outputs in "
        f"{result.runtime_label} {result.precision} on {result.device.name}: they are off by "
        f"{timing.parity:.2g} of their range. "
        "The report marks each such file as WRONG. Do not use it there; if it is in "
        "fp16 or int8, export it with --calibration on real inputs."
        for result in results
        for timing in wrong_parts(result)
    ]
    # Where only some files of a model score at chance, they are at fault, and are marked.
    scored = [
        result
        for result in results
        if (score := accuracy_of(result)) and score.frames >= _TELLING_FRAMES
    ]
    sound = {result.model.name for result in scored if not is_at_chance(result)}
    guessing = [_at_chance(result, stored) for result in scored if result.model.name not in sound]
    return failed[:1] + wrong[:1] + guessing[:1]


def _at_chance(result: Result, stored: Sequence[Result]) -> str:
    assert result.accuracy and result.task
    earlier = (
        f" It has changed since it scored {_score(record)} in this folder."
        for record in stored
        if record.model.name == result.model.name and record.version != result.version
        if record.accuracy and not is_at_chance(record)
    )
    return (
        f"{result.model.name} scores no better than chance on {result.accuracy.data}: "
        f"{_score(result)} on {result.accuracy.frames} frames, read as "
        f"{result.task.describe()}.{next(earlier, '')} The likely causes are the preprocessing "
        "(--mean, --std, --colour-order, --pixel-range), the order of the classes (--classes), the "
        "labels' unit or numbering (--depth-scale, --output-unit, --masks), and weights that were "
        "not trained on such data. The times are stored. To time it alone, leave out --data."
    )


def _score(result: Result) -> str:
    assert result.accuracy and result.task
    metric = task_named(result.task.name).metrics[0]
    return f"{metric.title} {result.accuracy.metrics[metric.name]:.{metric.decimals}f}"
