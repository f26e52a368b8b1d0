"""Compares two bundles, or two sets of results, for `edgemeter compare`."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from edgemeter.errors import UsageError
from edgemeter.options.bench import BenchOptions, MeasureOptions
from edgemeter.options.report import CompareOptions
from edgemeter.progress import Progress
from edgemeter.reports.analysis.loading import load_results
from edgemeter.reports.analysis.regression import Verdict, judge
from edgemeter.schemas.bundle import MANIFEST, Bundle
from edgemeter.workflows.bench import measure


def compare(
    old: Path, new: Path, limits: CompareOptions, options: MeasureOptions, progress: Progress
) -> list[Verdict]:
    """A verdict on each time and score. Two bundles are measured first, in the same rounds."""
    are_bundles = [(each / MANIFEST).is_file() for each in (old, new)]
    if not any(are_bundles):
        return judge(load_results([old]), load_results([new]), limits)
    if not all(are_bundles):
        raise UsageError(
            f"Only one of {old} and {new} is a bundle. Give two, or two results folders."
        )
    with TemporaryDirectory(prefix="edgemeter-") as folder:
        # Renamed copies, since both may hold models of one name.
        copies = {"old": Path(folder, "old"), "new": Path(folder, "new")}
        for (name, copy), source in zip(copies.items(), (old, new), strict=True):
            manifest = Bundle.open(source).manifest
            shutil.copytree(source, copy)
            manifest.model.name = name
            manifest.save(copy / MANIFEST)
        results = measure(
            list(copies.values()), Path(folder, "results"), BenchOptions(**vars(options)), progress
        )
    before, after = ([x for x in results if x.model.name == name] for name in copies)
    return judge(before, after, limits)
