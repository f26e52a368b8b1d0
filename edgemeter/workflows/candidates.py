"""Times the models that `search` and `shrink` try: exported for a device, and run there."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from edgemeter.backends.registry import BACKENDS, FILE_BACKENDS
from edgemeter.boards.base import Target
from edgemeter.devices.connection import connect
from edgemeter.devices.device import Device
from edgemeter.devices.inventory import resolve_devices
from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.options.bench import AccessOptions, BenchOptions, TimingOptions
from edgemeter.options.export import ExportOptions, LoadOptions
from edgemeter.planning.exports import plan_exports
from edgemeter.planning.targets import target_for
from edgemeter.progress import SILENT, Progress
from edgemeter.reports.analysis.choices import total_ms, total_range
from edgemeter.reports.analysis.values import count_of, wrong_parts
from edgemeter.schemas.bundle import WHOLE_MODEL
from edgemeter.schemas.enums import Precision
from edgemeter.schemas.results import Result
from edgemeter.schemas.search import Latency
from edgemeter.workflows.bench import measure
from edgemeter.workflows.export import Exporter, Model, load
from edgemeter.workflows.failures import MeasurementsFailed


@dataclass(frozen=True)
class Setting:
    """The device, runtime and precision that candidates are timed in."""

    name: str  # the device's, as the user gave it
    device: Device
    runtime: str
    precision: Precision

    @property
    def target(self) -> Target:
        return target_for(self.device.facts, BACKENDS[self.runtime])

    @property
    def is_emulated(self) -> bool:
        """Whether times are estimates, and intervals their ranges."""
        return bool(self.device.spec.emulated)

    def __str__(self) -> str:
        facts = self.device.facts
        runtime = f"{self.runtime} {facts.runtimes[self.runtime]}"
        return f"{self.precision} in {runtime} on {self.name} ({facts.cpu})"


def connect_one(
    name: str,
    runtime: str | None,
    access: AccessOptions,
    bring: Sequence[str] | None = None,
    progress: Progress = SILENT,
) -> list[Device]:
    """The one device of this name, and again for each runtime that needs a process of its own."""
    if runtime and runtime not in FILE_BACKENDS:
        choices = ", ".join(FILE_BACKENDS)
        raise UsageError(f"Candidates cannot be timed in {runtime}. Choose from {choices}.")
    if len(specs := resolve_devices([name], access)) != 1:
        raise UsageError(f"--device {name} names {len(specs)} devices. Name one.")
    return connect(specs, [runtime] if runtime else None, None, bring, progress)


def time_in(
    setting: Setting,
    models: Mapping[str, Model],
    exporting: ExportOptions,
    timing: TimingOptions,
    progress: Progress,
) -> dict[str, Latency]:
    """The times of some models, by name, which take turns on the device."""
    backend = BACKENDS[setting.runtime]
    exporting = replace(exporting, target=setting.target.name, formats=[str(backend.format)])
    if setting.precision in setting.target.precisions:  # else the runtime halves float32 itself
        exporting = replace(exporting, precisions=[setting.precision])
    device = replace(setting.device, named=[backend])
    results = _results(models, [device], exporting, timing, progress)
    sound = (x for x in results if x.precision == setting.precision and not wrong_parts(x))
    times = {result.model.name: latency_of(result) for result in sound}
    if len(times) < len(models):
        raise EdgemeterError(
            f"Not every candidate runs, with right outputs, as {setting}. Try another --runtime."
        )
    return times


def fastest_setting(
    name: str,
    devices: Sequence[Device],
    model: Model,
    exporting: ExportOptions,
    timing: TimingOptions,
) -> tuple[Setting, Latency]:
    """Time a model in each of a device's runtimes. Returns the fastest in which it is right."""
    results = _results({"original": model}, devices, exporting, timing, SILENT)
    if not (sound := [result for result in results if not wrong_parts(result)]):
        raise EdgemeterError(
            f"The model gives right outputs in no runtime on {name}. `edgemeter run` tells why."
        )
    best = min(sound, key=total_ms)
    version = best.device.runtimes[best.runtime]
    device = next(own for own in devices if own.facts.runtimes.get(best.runtime) == version)
    return Setting(name, device, best.runtime, Precision(best.precision)), latency_of(best)


def latency_of(result: Result) -> Latency:
    low, high = total_range(result) or (0, math.inf)
    count = count_of(result, WHOLE_MODEL)
    instructions = count.work.instructions if count else None
    return Latency(median_ms=total_ms(result), low_ms=low, high_ms=high, instructions=instructions)


def _results(
    models: Mapping[str, Model],
    devices: Sequence[Device],
    exporting: ExportOptions,
    timing: TimingOptions,
    progress: Progress,
) -> list[Result]:
    """Export the models for the devices and measure them. Only results with a time are returned."""
    plan = plan_exports(devices, replace(exporting, blocks=["none"]))
    with TemporaryDirectory(prefix="edgemeter-") as scratch:
        bundles = []
        for done, (name, model) in enumerate(models.items()):
            progress.step("Exporting candidates", done, len(models))
            exporter = Exporter(load(model, LoadOptions(), SILENT))
            for options in plan.bundles:
                folder = Path(scratch, f"{done}.{options.target}")
                bundles.append(exporter.export(folder, replace(options, name=name)))
        options_there = BenchOptions(timing=timing.without_frames())
        try:
            results = measure(
                bundles, Path(scratch, "results"), options_there, progress, devices=devices
            )
        except MeasurementsFailed as failure:
            if not any(math.isfinite(total_ms(result)) for result in failure.results):
                raise EdgemeterError(str(failure)) from failure  # its results' folder is removed
            results = failure.results
    return [result for result in results if math.isfinite(total_ms(result))]
