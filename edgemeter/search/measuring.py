"""Exporting candidates and timing them on a device, as `export` and `bench` would."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edgemeter.backends.registry import BACKENDS, FILE_BACKENDS
from edgemeter.devices.connection import connect
from edgemeter.devices.inventory import resolve_devices
from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.options.bench import LOCAL, BenchOptions
from edgemeter.options.training import LatencyOptions
from edgemeter.planning.exports import first_export
from edgemeter.progress import Progress
from edgemeter.reports.analysis.choices import total_ms, total_range
from edgemeter.schemas.enums import Precision
from edgemeter.schemas.search import Latency
from edgemeter.search.spaces import Genome
from edgemeter.search.supernet import Supernet
from edgemeter.workflows.bench import measure
from edgemeter.workflows.export import export_model

# Candidates that take turns share any drift, but must fit in a board's memory together.
MAX_PARAMETERS_AT_ONCE = 50_000_000


@dataclass(frozen=True)
class Setting:
    """The device, runtime and precision that candidates are timed in."""

    device: str
    runtime: str
    precision: Precision
    target: str
    version: str  # of the runtime
    cpu: str
    options: LatencyOptions
    is_emulated: bool = False  # then times are estimates, and intervals their ranges

    def __str__(self) -> str:
        return f"{self.precision} in {self.runtime} {self.version} on {self.device} ({self.cpu})"


def find_setting(options: LatencyOptions) -> Setting:
    """Ask the device how candidates will run, so that a wrong option fails before any training."""
    name = options.device or LOCAL
    runtime = options.runtime
    if runtime and runtime not in FILE_BACKENDS:
        raise UsageError(f"A search cannot time {runtime}. Choose from {', '.join(FILE_BACKENDS)}.")
    if len(specs := resolve_devices([name], options.access)) != 1:
        raise UsageError(f"--device {name} names {len(specs)} devices. Name one.")
    (device,) = connect(specs, [runtime] if runtime else None)
    backend, target, precision = first_export(device, options.precision)
    version = device.facts.runtimes[backend.name]
    is_emulated = bool(device.spec.emulated)
    cpu = device.facts.cpu
    return Setting(name, backend.name, precision, target.name, version, cpu, options, is_emulated)


@dataclass(frozen=True)
class CandidateTimer:
    """Exports a supernet's candidates and times them on the device."""

    supernet: Supernet
    setting: Setting
    inputs: np.ndarray  # (N, 3, H, W), to check files and calibrate int8 on
    progress: Progress

    def measure(self, genomes: Sequence[Genome]) -> Iterator[dict[str, Latency]]:
        """Yield the candidates' latencies by genome key, for one group of them at a time."""
        largest = self.supernet.count_parameters(self.supernet.space.largest)
        at_once = max(1, MAX_PARAMETERS_AT_ONCE // largest)
        for start in range(0, len(genomes), at_once):
            with TemporaryDirectory(prefix="edgemeter-") as scratch:
                bundles = []
                for done, genome in enumerate(genomes[start : start + at_once], start):
                    self.progress.step("Exporting candidates", done, len(genomes))
                    bundles.append(self._export(genome, Path(scratch)))
                yield self._time(bundles, Path(scratch, "results"))

    def _export(self, genome: Genome, folder: Path) -> Path:
        key = self.supernet.space.key(genome)
        calibration = None
        if self.setting.precision == Precision.INT8:
            np.save(calibration := folder / "inputs.npy", self.inputs)
        return export_model(
            self.supernet.take_out(genome),
            folder / key,
            name=key,
            example_inputs=self.inputs[:1],
            blocks=["none"],
            target=self.setting.target,
            formats=[BACKENDS[self.setting.runtime].format],
            precisions=[self.setting.precision],
            calibration=calibration,
            quick=True,
            max_loss=math.inf,  # the file is only timed
        ).folder

    def _time(self, bundles: list[Path], folder: Path) -> dict[str, Latency]:
        setting = self.setting
        timing, access = setting.options.timing, setting.options.access
        where = BenchOptions([setting.device], [setting.runtime], timing=timing, access=access)
        times = {}
        for result in measure(bundles, folder, where, self.progress):
            if result.precision == setting.precision:
                low, high = total_range(result) or (0, np.inf)
                latency = Latency(median_ms=total_ms(result), low_ms=low, high_ms=high)
                times[result.model.name] = latency
        if len(times) < len(bundles):
            raise EdgemeterError(
                f"Not every candidate can run as {setting}. Try another --precision."
            )
        return times
