"""Measures bundles on devices, and stores the results."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from edgemeter.devices.accuracy import check_scorable, open_datasets
from edgemeter.devices.connection import connections_for, with_wheels
from edgemeter.devices.inventory import LOCAL, resolve_devices
from edgemeter.devices.measure import DeviceRun, Settings
from edgemeter.devices.plan import open_bundles, plan_jobs
from edgemeter.devices.probe import read_facts
from edgemeter.devices.side_by_side import side_by_side
from edgemeter.devices.store import make_folder
from edgemeter.errors import EdgemeterError
from edgemeter.fingerprints import fingerprint
from edgemeter.progress import SILENT, Progress
from edgemeter.reports.results import Result
from edgemeter.runtimes.registry import TORCH
from edgemeter.tasks.depth_data import data_files


class MeasurementsFailed(EdgemeterError):
    """Some measurements failed. The rest are done, and `results` are stored with the causes."""

    def __init__(self, results: list[Result]) -> None:
        causes = [cause for each in results for cause in each.failures.values()]
        count = f"{len(causes)} measurements" if causes[1:] else "A measurement"
        super().__init__(
            f"{count} failed. {causes[0]}\nThe rest are stored, and the report gives each cause. "
            "The same command again does only what is missing."
        )
        self.results = results


def bench(
    bundles: Sequence[Path],
    results: Path,
    *,
    devices: Sequence[str] = (LOCAL,),
    runtimes: Sequence[str] | None = None,
    input_shapes: Sequence[tuple[int, ...]] = (),
    data: Path | None = None,
    max_frames: int | None = None,
    depth_scale: float | None = None,
    python: str | None = None,
    ssh_config: Path | None = None,
    inventory: Path | None = None,
    lock_clocks: bool = False,
    fresh: bool = False,
    runtime_wheels: Path | None = None,
    save_engines: Path | None = None,
    command: str = "",
    modules: Mapping[str, Any] | None = None,
    progress: Progress = SILENT,
) -> list[Result]:
    """Write one file to the folder `results` for each model, device, runtime and precision.

    `bundles` may include .onnx and .tflite files, whose dynamic inputs `input_shapes` fixes.
    `runtimes` defaults to those that a bundle has files for and the device has, and "torch" on the
    local machine for the models in `modules`, by name. When "torch" is named, the other modules are
    loaded from their bundles' sources. `command` is stored for reports to quote.

    What the folder already holds is not measured again, unless `fresh`. If a measurement fails,
    the others are finished and stored before the error is raised.
    """
    results, modules = Path(results), modules or {}
    connections = connections_for(resolve_devices(devices, python, ssh_config, inventory), runtimes)
    with TemporaryDirectory(prefix="edgemeter-") as folder:
        scratch = Path(folder)
        models = open_bundles(bundles, input_shapes, scratch, progress)
        manifests = [each[0].manifest for each in models]
        datasets = (
            open_datasets(manifests, Path(data), max_frames, progress, depth_scale) if data else {}
        )
        for each in models:
            check_scorable(each[0], datasets)
        counts = list(map(len, datasets.values()))
        frames = fingerprint(data_files(Path(data)), counts, depth_scale) if data else ""
        settings = Settings(
            results, scratch, modules, datasets, frames, command, fresh, lock_clocks
        )
        # Every device is checked before the first is timed, so that a slip costs seconds, and
        # one at a time, since logging in may ask the user questions.
        runs = []
        for connection in with_wheels(connections, runtime_wheels, progress):
            name, named = connection.spec.name, connection.required
            progress.step(f"Connecting to {name}")
            with connection.open() as agent:
                facts = read_facts(agent, named)
                if modules and not named and name == LOCAL:
                    with suppress(EdgemeterError):  # another --python may have no torch
                        facts.runtimes |= read_facts(agent, [TORCH]).runtimes
            jobs = plan_jobs(models, facts, named, modules, progress)
            runs.append(DeviceRun(connection, facts, jobs, settings))
        make_folder(results)
        for run in runs:
            run.try_clocks(progress)
        if kept := sum(run.kept for run in runs):
            progress.note(f"Results kept from an earlier run: {kept}. --fresh measures them again.")

        # Feeding the boards keeps this machine busy, so it is measured after them.
        boards = [run.measure for run in runs if run.spec.address != LOCAL]
        here = [[run.measure] for run in runs if run.spec.address == LOCAL]
        for group in filter(None, [boards, *here]):
            side_by_side(group, progress)
        if save_engines:
            for run in runs:
                run.save_engines(Path(save_engines), progress)
    measured = [result for run in runs for result in run.results]
    if any(result.failures for result in measured):
        raise MeasurementsFailed(measured)
    return measured
