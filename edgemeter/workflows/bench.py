"""`bench`: measures bundles on devices, and stores the results."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

from edgemeter.backends.registry import backends_named
from edgemeter.backends.torch.backend import EAGER_TORCH
from edgemeter.benchmark.bundles import open_bundles
from edgemeter.benchmark.code import allow_head
from edgemeter.benchmark.concurrency import run_concurrently
from edgemeter.benchmark.datasets import open_datasets
from edgemeter.benchmark.device_run import DeviceRun
from edgemeter.benchmark.emulated_run import EmulatedRun, free_cores
from edgemeter.benchmark.frames import why_no_frame
from edgemeter.benchmark.identity import Publisher
from edgemeter.benchmark.own_scoring import open_own_scorings
from edgemeter.benchmark.pending import Benchmark
from edgemeter.benchmark.store import ResultsFolder
from edgemeter.devices.bringing import runtimes_to_bring
from edgemeter.devices.connection import connect
from edgemeter.devices.device import Device
from edgemeter.devices.inventory import resolve_devices
from edgemeter.files import require_writable
from edgemeter.options.bench import BenchOptions, CodeOptions, ExternalFileOptions
from edgemeter.options.fields import with_keywords
from edgemeter.planning.rows import plan_rows
from edgemeter.progress import SILENT, Progress
from edgemeter.reports.analysis.values import wrong_parts
from edgemeter.schemas.bundle import Bundle
from edgemeter.schemas.enums import TORCH
from edgemeter.schemas.results import Result
from edgemeter.workflows.failures import MeasurementsFailed, reasons_to_fail


@with_keywords()
def bench(
    bundles: Sequence[Path],
    results: Path,
    *,
    options: BenchOptions,
    external: ExternalFileOptions,
    code: CodeOptions,
    modules: Mapping[str, Any] | None = None,
    progress: Progress = SILENT,
) -> list[Result]:
    """Time bundles on each device, score them if there is `data`, and return the results.

    Each measurement is added to the folder `results`, and replaces none that is there.

    `bundles` may include .onnx and .tflite files, whose dynamic inputs `input_shapes` fixes.
    `runtimes` defaults to those that a bundle has files for and the device has, and "torch" on the
    local machine for the models in `modules`, by name. When "torch" is named, the other modules are
    loaded from their bundles' sources.

    What the folder already holds is not measured again, unless `fresh`. If a measurement fails or
    a file gives wrong outputs, everything is finished and stored before the error is raised.
    """
    shapes = external.input_shapes
    return measure(bundles, Path(results), options, progress, modules, shapes, code=code)


def measure(
    bundles: Sequence[Path | Bundle],
    results: Path,
    options: BenchOptions,
    progress: Progress = SILENT,
    modules: Mapping[str, Any] | None = None,
    input_shapes: Sequence[tuple[int, ...]] = (),
    devices: Sequence[Device] = (),
    code: CodeOptions | None = None,
) -> list[Result]:
    """Measure bundles and store the results, as `bench` does.

    `devices` may give devices that are connected already. Without `code`, the bundles are this
    call's own exports, and say where their code is.
    """
    specs = [device.spec for device in devices] or resolve_devices(options.devices, options.access)
    modules = modules or {}
    asked_for = [*backends_named(options.runtimes), *runtimes_to_bring(options.bring)]
    names_torch = EAGER_TORCH in asked_for
    with TemporaryDirectory(prefix="edgemeter-") as scratch:
        models = open_bundles(bundles, input_shapes, Path(scratch), progress)
        for bundle in (bundle for targets in models for bundle in targets):
            if code and ((options.data and not options.metric) or code.allow_code or code.head):
                allow_head(bundle, code)
            if code and names_torch and bundle.manifest.model.name not in modules:
                from edgemeter.backends.torch.modules import allow_module  # it imports torch

                allow_module(bundle.manifest.model, code)
        firsts = [targets[0] for targets in models]
        scorings = open_own_scorings(firsts, options, progress) if options.metric else {}
        datasets = {} if options.metric else open_datasets(firsts, options, progress)
        may_run_heads = not code or bool(code.allow_code or code.head)
        framed = (
            _framed(models, may_run_heads, progress) if options.timing.sampling.times_frames else []
        )
        folder = ResultsFolder(results)
        publisher = Publisher(specs)
        benchmark = Benchmark(
            options, folder, Path(scratch), modules, datasets, publisher, scorings, framed
        )
        # Every device is checked before the first is timed, so that a slip costs seconds.
        devices = devices or connect(
            specs, options.runtimes, options.runtime_wheels, options.bring, progress, bool(modules)
        )
        plan = plan_rows(models, devices, options.timing.threads, modules)
        plan.tell(progress)
        for name in dict.fromkeys(x.spec.name for x in devices if framed and not x.facts.pillow):
            progress.note(f"{name} has no Pillow, so it gets no time for a whole frame.")
        by_process = groupby(plan.rows, lambda row: (row.device, row.threads))
        runs = [
            (EmulatedRun if device.spec.emulated else DeviceRun)(list(rows), benchmark)
            for (device, _), rows in by_process
        ]
        require_writable(results)
        for run in runs:
            run.try_clocks(progress)
        if kept := sum(run.kept for run in runs):
            progress.note(f"Results kept from an earlier run: {kept}. --fresh measures them again.")
        for name, public in publisher.names.items():
            if name != public:
                progress.note(
                    f"Results call {name} {public}. Name it in devices.toml, or by --label."
                )
        folder.bring_forward(record for run in runs for record in run.records)
        for jobs in _in_turns(runs):
            run_concurrently(jobs, progress)
        folder.bring_forward(record for run in runs for record in run.records)
        unsaved: list[str] = []
        for run in runs:
            if options.save_engines and run.spec.threads == 1:
                unsaved += run.save_engines(options.save_engines, progress)
    measured = [result for run in runs for result in run.results]
    # A device's PyTorch may be too old for the model. Unless it was asked for, that is a warning.
    asked = [
        result
        for result in measured
        if names_torch or result.runtime != TORCH or wrong_parts(result)
    ]
    if reasons := reasons_to_fail(asked, folder.records) + unsaved:
        raise MeasurementsFailed(measured, reasons)
    return measured


def _framed(
    models: Sequence[Sequence[Bundle]], may_run_heads: bool, progress: Progress
) -> list[Path]:
    """The folders of the bundles whose whole frames can be timed."""
    bundles = (bundle for targets in models for bundle in targets)
    reasons = {bundle.folder: why_no_frame(bundle, may_run_heads) for bundle in bundles}
    for reason in dict.fromkeys(filter(None, reasons.values())):
        progress.note(reason)
    return [folder for folder, reason in reasons.items() if reason is None]


def _in_turns(runs: Sequence[DeviceRun]) -> list[list[Callable[[Event, Progress], None]]]:
    """The runs' jobs in groups that may go at once: one run of each board, or all the counting.

    Those keep this machine busy, so it is measured after them.
    """
    boards: dict[str, list[DeviceRun]] = {}
    for run in (run for run in runs if run.spec.transport.is_remote):
        boards.setdefault(run.spec.name, []).append(run)
    turns: list[list[Callable[[Event, Progress], None]]] = [
        [run.measure for run in turn if run] for turn in zip_longest(*boards.values())
    ]
    if emulated := [run for run in runs if isinstance(run, EmulatedRun)]:
        cores = free_cores()
        turns.append([job for run in emulated for job in run.countings(cores)])
    turns += [[run.measure] for run in runs if not run.spec.transport.is_remote]
    return list(filter(None, turns))
