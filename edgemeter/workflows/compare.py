"""`compare`: the gate between two bundles, or two sets of results."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.options.bench import BenchOptions, CodeOptions, MeasureOptions
from edgemeter.options.fields import with_keywords
from edgemeter.options.report import CompareOptions
from edgemeter.progress import SILENT, Progress
from edgemeter.reports.analysis.loading import load_results
from edgemeter.reports.analysis.regression import Outcome, Verdict, judge, require_same_shapes
from edgemeter.schemas.bundle import MANIFEST, Bundle
from edgemeter.schemas.results import Result
from edgemeter.workflows.bench import measure

FURTHER_SECONDS = (30.0, 90.0)  # the time budgets with which an inconclusive time is taken again


class ComparisonFailed(EdgemeterError):
    """A check failed, or could not be decided. `verdicts` has all of them."""

    def __init__(self, verdicts: list[Verdict]) -> None:
        super().__init__("\n".join(str(verdict) for verdict in verdicts if verdict.fails))
        self.verdicts = verdicts


@with_keywords()
def compare(
    old: str | Path,
    new: str | Path,
    *,
    limits: CompareOptions,
    options: MeasureOptions,
    code: CodeOptions,
    progress: Progress = SILENT,
) -> list[Verdict]:
    """Return a verdict on each time, score and budget, or raise unless all were made and held.

    `old` and `new` are two results folders, or two bundles, which are measured in the same rounds.
    """
    sides = Path(old), Path(new)
    are_bundles = [(side / MANIFEST).is_file() for side in sides]
    limits = replace(limits, strict=limits.strict or options.data is not None)
    if all(are_bundles):
        verdicts = _of_bundles(sides, limits, options, code, progress)
    elif any(are_bundles):
        raise UsageError(
            f"Only one of {old} and {new} is a bundle. Give two, or two results folders."
        )
    elif options.data:
        raise UsageError("--data is for bundles. Results are compared as they were scored.")
    else:
        verdicts = judge(load_results(sides[:1]), load_results(sides[1:]), limits)
    if any(verdict.fails for verdict in verdicts):
        raise ComparisonFailed(verdicts)
    return verdicts


def _of_bundles(
    folders: Sequence[Path],
    limits: CompareOptions,
    options: MeasureOptions,
    code: CodeOptions,
    progress: Progress,
) -> list[Verdict]:
    old, new = map(Bundle.open, folders)
    require_same_shapes(old.input_shapes, new.input_shapes)
    old.manifest.model.name, new.manifest.model.name = "old", "new"  # both may have one name
    options = replace(options, timing=options.timing.without_frames())
    measuring = BenchOptions(**vars(options))
    with TemporaryDirectory(prefix="edgemeter-") as folder:
        results = measure([old, new], Path(folder), measuring, progress, code=code)
        for seconds in FURTHER_SECONDS:
            outcomes = {verdict.outcome for verdict in _judged(results, limits)}
            is_timed = any(result.timings for result in results)  # a count would only repeat
            if not is_timed or options.timing.time_budget or Outcome.INCONCLUSIVE not in outcomes:
                break
            progress.note(
                f"The time is inconclusive, so it is taken again for up to {seconds:g} s."
            )
            timing = replace(options.timing, time_budget=seconds)
            longer = replace(measuring, data=None, metric=None, timing=timing)
            results = measure([old, new], Path(folder), longer, progress, code=code)
    return _judged(results, limits)


def _judged(results: Sequence[Result], limits: CompareOptions) -> list[Verdict]:
    before, after = (
        [result for result in results if result.model.name == name] for name in ("old", "new")
    )
    return judge(before, after, limits)
