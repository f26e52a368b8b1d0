"""Times the models of a run of `shrink`, in the runtime in which the original is fastest."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from edgemeter.backends.base import LayerRates
from edgemeter.backends.registry import BACKENDS
from edgemeter.benchmark.identity import Publisher
from edgemeter.errors import UsageError
from edgemeter.options.export import ExportOptions, TaskOptions
from edgemeter.options.shrinking import ShrinkOptions
from edgemeter.progress import SILENT, Progress
from edgemeter.schemas.enums import Precision
from edgemeter.schemas.search import Latency
from edgemeter.schemas.shrinking import ShrinkState
from edgemeter.schemas.task import NO_TASK
from edgemeter.workflows.candidates import Setting, connect_one, fastest_setting, time_in

TIME_BUDGET = 3.0  # seconds, for each timing
_EXPORTING = ExportOptions(task=TaskOptions(task=NO_TASK))  # the files are only timed


class DeviceTimer:
    """Connects to the device. After `start` or `resume`, calling it times an ONNX file."""

    def __init__(self, original: bytes, options: ShrinkOptions, progress: Progress) -> None:
        self._original = original
        self._devices = connect_one(
            options.device, options.runtime, options.access, options.bring, progress
        )
        spec = self._devices[0].spec
        self._name = Publisher([spec]).names[spec.name]
        timing = options.timing
        sampling = replace(timing.sampling, measures_memory=False)
        self._timing = replace(
            timing, time_budget=timing.time_budget or TIME_BUDGET, sampling=sampling
        )

    def start(self, state: ShrinkState) -> Latency:
        """Time the original in every runtime, and note the fastest in the state."""
        with _as_files({"original": self._original}) as files:
            self._setting, latency = fastest_setting(
                self._name, self._devices, files["original"], _EXPORTING, self._timing
            )
        state.runtime, state.precision = self._setting.runtime, self._setting.precision
        state.timed_as, self._original_ms = str(self._setting), latency.median_ms
        return latency

    def resume(self, state: ShrinkState) -> None:
        settings = (
            Setting(self._name, device, state.runtime, Precision(state.precision))
            for device in self._devices
            if state.runtime in device.facts.runtimes
        )
        if not (setting := next((x for x in settings if str(x) == state.timed_as), None)):
            raise UsageError(
                f"The run that is there timed its models as {state.timed_as}, and that has "
                "changed. Repeat its --bring, choose another folder, or start again with --fresh."
            )
        self._setting, self._original_ms = setting, state.trials[0].time.median_ms

    @property
    def runtimes(self) -> int:
        """How many the original is timed in."""
        return sum(len(device.backends) for device in self._devices)

    @property
    def rates(self) -> LayerRates:
        """The runtime's own rates or else the target's, which the device's times then correct."""
        setting = self._setting
        release = BACKENDS[setting.runtime].release_for(setting.device.facts)
        return release.rates or setting.target.rates

    def __call__(self, content: bytes) -> Latency:
        # A real clock drifts, so the original takes turns with each model.
        beside = {} if self._setting.is_emulated else {"original": self._original}
        with _as_files({"smaller": content} | beside) as files:
            times = time_in(self._setting, files, _EXPORTING, self._timing, SILENT)
        latency = times["smaller"]
        drift = self._original_ms / times["original"].median_ms if beside else 1
        return latency.model_copy(
            update={
                key: getattr(latency, key) * drift for key in ("median_ms", "low_ms", "high_ms")
            }
        )


@contextmanager
def _as_files(contents: Mapping[str, bytes]) -> Iterator[dict[str, Path]]:
    with TemporaryDirectory(prefix="edgemeter-") as scratch:
        files = {name: Path(scratch, f"{name}.onnx") for name in contents}
        for name, file in files.items():
            file.write_bytes(contents[name])
        yield files
