"""Measures two bundles in the same rounds, even if they hold models of one name."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from edgemeter.devices.bench import bench
from edgemeter.export.bundle import MANIFEST, Bundle
from edgemeter.reports.results import Result


def measure_side_by_side(old: Path, new: Path, **options: Any) -> tuple[list[Result], list[Result]]:
    """`options` are those of `bench`."""
    with TemporaryDirectory(prefix="edgemeter-") as folder:
        copies = {"old": Path(folder, "old"), "new": Path(folder, "new")}
        for (name, copy), source in zip(copies.items(), (old, new), strict=True):
            manifest = Bundle.open(source).manifest
            shutil.copytree(source, copy)
            manifest.model.name = name
            manifest.save(copy / MANIFEST)
        results = bench(list(copies.values()), Path(folder, "results"), **options)
    before, after = ([x for x in results if x.model.name == name] for name in copies)
    return before, after
