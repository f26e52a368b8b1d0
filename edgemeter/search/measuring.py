"""Exporting candidates and timing them on a device, as `export` and `bench` would."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from edgemeter.devices.bench import bench
from edgemeter.devices.connection import connections_for
from edgemeter.devices.inventory import resolve_devices
from edgemeter.devices.probe import read_facts, target_for
from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.export.bundle import EDGE_TPU
from edgemeter.export.targets import target_named
from edgemeter.exporting import export_model
from edgemeter.progress import Progress
from edgemeter.records import Record
from edgemeter.reports.statistics import time_of
from edgemeter.runtimes.registry import FILE_RUNTIMES, RUNNERS
from edgemeter.search.spaces import Genome
from edgemeter.search.supernet import Supernet

# Candidates that take turns share any drift, but must fit in a board's memory together.
MOST_PARAMETERS_AT_ONCE = 50_000_000


class Latency(Record):
    median_ms: float
    low_ms: float  # of the 95% interval
    high_ms: float


@dataclass(frozen=True)
class Setting:
    """Where and how candidates run."""

    device: str
    runtime: str
    precision: str
    target: str
    version: str  # of the runtime
    cpu: str
    access: dict[str, Any]  # python, ssh_config and inventory

    def __str__(self) -> str:
        return f"{self.precision} in {self.runtime} {self.version} on {self.device} ({self.cpu})"


def find_setting(device: str, runtime: str | None, precision: str | None, **access: Any) -> Setting:
    """Asks the device, so that a slip shows before the supernet is trained."""
    if runtime and runtime not in FILE_RUNTIMES:
        raise UsageError(f"A search cannot time {runtime}. Choose from {', '.join(FILE_RUNTIMES)}.")
    connections = connections_for(
        resolve_devices([device], **access), [runtime] if runtime else None
    )
    if len(connections) != 1:
        raise UsageError(f"--device {device} names {len(connections)} devices. Name one.")
    with connections[0].open() as agent:
        facts = read_facts(agent, connections[0].required)
    runtime = runtime or next(each for each in FILE_RUNTIMES if each in facts.runtimes)
    precision = precision or ("int8" if runtime == EDGE_TPU else "fp32")
    target = target_named(target_for(facts, runtime))
    offered = ["int8"] if runtime == EDGE_TPU else target.precisions
    if precision not in offered:
        raise UsageError(
            f"{runtime} on {device} has no {precision}. Choose from {', '.join(offered)}."
        )
    return Setting(
        device, runtime, precision, target.name, facts.runtimes[runtime], facts.cpu, access
    )


@dataclass(frozen=True)
class Meter:
    supernet: Supernet
    setting: Setting
    inputs: np.ndarray  # (N, 3, H, W), to check files and calibrate int8 on
    progress: Progress

    def measure(self, genomes: Sequence[Genome]) -> Iterator[dict[str, Latency]]:
        """The times by key, a group at a time."""
        largest = self.supernet.count_parameters(self.supernet.space.largest)
        at_once = max(1, MOST_PARAMETERS_AT_ONCE // largest)
        for start in range(0, len(genomes), at_once):
            with TemporaryDirectory(prefix="edgemeter-") as scratch:
                bundles = []
                for done, genome in enumerate(genomes[start : start + at_once], start):
                    self.progress.step("Exporting candidates", done, len(genomes))
                    bundles.append(self._export(genome, Path(scratch)))
                yield self._time(bundles, Path(scratch, "results"))

    def _export(self, genome: Genome, folder: Path) -> Path:
        setting, key, int8 = self.setting, self.supernet.space.key(genome), None
        if setting.precision == "int8":
            np.save(int8 := folder / "inputs.npy", self.inputs)
        return export_model(
            self.supernet.take_out(genome),
            folder / key,
            name=key,
            example_inputs=self.inputs[:1],
            blocks=["none"],
            target=setting.target,
            formats=[RUNNERS[setting.runtime].FORMAT],
            precisions=[setting.precision],
            calibration=int8,
            quick=True,
        ).folder

    def _time(self, bundles: list[Path], folder: Path) -> dict[str, Latency]:
        setting, times = self.setting, {}
        where = {"devices": [setting.device], "runtimes": [setting.runtime], **setting.access}
        for result in bench(bundles, folder, progress=self.progress, **where):
            if result.precision == setting.precision:
                time = time_of(result.timings[0])
                low, high = time.interval_ms or (0, np.inf)
                times[result.model.name] = Latency(
                    median_ms=time.median_ms, low_ms=low, high_ms=high
                )
        if len(times) < len(bundles):
            raise EdgemeterError(
                f"Not every candidate can run as {setting}. Try another --precision."
            )
        return times
