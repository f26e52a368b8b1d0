"""Compares two bundles, or two sets of results, for `edgemeter compare`."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from edgemeter.errors import UsageError
from edgemeter.options.bench import BenchOptions, MeasureOptions
from edgemeter.options.report import CompareOptions
from edgemeter.progress import Progress
from edgemeter.reports.analysis.loading import load_results
from edgemeter.reports.analysis.regression import Outcome, Verdict, judge, require_same_shapes
from edgemeter.schemas.bundle import MANIFEST, Bundle
from edgemeter.schemas.results import Result
from edgemeter.workflows.bench import measure

FURTHER_SECONDS = (30.0, 90.0)  # the time budgets with which an inconclusive time is taken again


def compare(
    old: Path, new: Path, limits: CompareOptions, options: MeasureOptions, progress: Progress
) -> list[Verdict]:
    """A verdict on each time, score and budget. Bundles are measured first, in the same rounds."""
    sides = {"old": old, "new": new}
    are_bundles = [(each / MANIFEST).is_file() for each in sides.values()]
    if not any(are_bundles):
        return judge(load_results([old]), load_results([new]), limits)
    if not all(are_bundles):
        raise UsageError(
            f"Only one of {old} and {new} is a bundle. Give two, or two results folders."
        )
    bundles = {name: Bundle.open(each) for name, each in sides.items()}
    require_same_shapes(bundles["old"].input_shapes, bundles["new"].input_shapes)
    with TemporaryDirectory(prefix="edgemeter-") as folder:
        # Renamed copies, since both may hold models of one name.
        copies = [Path(folder, name) for name in bundles]
        for copy, bundle in zip(copies, bundles.values(), strict=True):
            shutil.copytree(bundle.folder, copy)
            bundle.manifest.model.name = copy.name
            bundle.manifest.save(copy / MANIFEST)
        measuring = BenchOptions(**vars(options))
        results = measure(copies, Path(folder, "results"), measuring, progress)
        for seconds in () if options.timing.time_budget else FURTHER_SECONDS:
            if all(each.outcome != Outcome.INCONCLUSIVE for each in _judged(results, limits)):
                break
            progress.note(
                f"The time is inconclusive, so it is taken again for up to {seconds:g} s."
            )
            longer = replace(
                measuring, data=None, timing=replace(options.timing, time_budget=seconds)
            )
            again = measure(copies, Path(folder, "results"), longer, progress)
            for result, timed in zip(results, again, strict=True):
                result.timings = timed.timings
    return _judged(results, limits)


def _judged(results: Sequence[Result], limits: CompareOptions) -> list[Verdict]:
    before, after = ([x for x in results if x.model.name == name] for name in ("old", "new"))
    return judge(before, after, limits)
