"""Timing a supernet's candidates on a device."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edgemeter.options.bench import LOCAL, TimingOptions
from edgemeter.options.export import ExportOptions, Int8Options
from edgemeter.options.training import LatencyOptions
from edgemeter.planning.exports import first_export
from edgemeter.progress import Progress
from edgemeter.schemas.enums import Precision
from edgemeter.schemas.search import Latency
from edgemeter.search.spaces import Genome
from edgemeter.search.supernet import Supernet
from edgemeter.workflows.candidates import Setting, connect_one, time_in

# Candidates that take turns share any drift, but must fit in a board's memory together.
MAX_PARAMETERS_AT_ONCE = 50_000_000


def find_setting(options: LatencyOptions) -> Setting:
    """Ask the device how candidates will run, so that a wrong option fails before any training."""
    name = options.device or LOCAL
    (device,) = connect_one(name, options.runtime, options.access)
    backend, precision = first_export(device, options.precision)
    return Setting(name, device, backend.name, precision)


@dataclass(frozen=True)
class CandidateTimer:
    """Exports a supernet's candidates and times them on the device."""

    supernet: Supernet
    setting: Setting
    timing: TimingOptions
    inputs: np.ndarray  # (N, 3, H, W), to check files and calibrate int8 on
    progress: Progress

    def measure(self, genomes: Sequence[Genome]) -> Iterator[dict[str, Latency]]:
        """Yield the candidates' latencies by genome key, for one group of them at a time."""
        supernet, space = self.supernet, self.supernet.space
        at_once = max(1, MAX_PARAMETERS_AT_ONCE // supernet.count_parameters(space.largest))
        with TemporaryDirectory(prefix="edgemeter-") as scratch:
            calibration = None
            if self.setting.precision == Precision.INT8:
                np.save(calibration := Path(scratch, "inputs.npy"), self.inputs)
            int8 = Int8Options(calibration, quick=True, max_loss=math.inf)  # it is only timed
            exporting = ExportOptions(example_inputs=self.inputs[:1], int8=int8)
            for start in range(0, len(genomes), at_once):
                group = genomes[start : start + at_once]
                models = {space.key(genome): supernet.take_out(genome) for genome in group}
                yield time_in(self.setting, models, exporting, self.timing, self.progress)
