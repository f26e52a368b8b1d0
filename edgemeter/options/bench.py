"""The options of reaching devices and measuring on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from edgemeter.errors import UsageError
from edgemeter.options.fields import Options, internal, option, switch
from edgemeter.options.parsing import names, shapes, whole_numbers
from edgemeter.options.sampling import Sampling, Timeouts

LOCAL = "local"  # the device that is this machine


@dataclass(frozen=True)
class AccessOptions(Options):
    """How devices are reached."""

    PANEL = "Devices"

    python: str | None = option(None, "PATH", "The Python to use on the device.")
    ssh_config: Path | None = option(None, "FILE", "In place of ~/.ssh/config.")
    inventory: Path | None = option(None, "FILE", "In place of ./devices.toml.")
    timeouts: Timeouts = internal(Timeouts())


@dataclass(frozen=True)
class DataOptions(Options):
    """How to read labelled frames."""

    PANEL = "Data"

    depth_scale: float | None = option(None, "N", "The value of one metre in --data, such as 1000.")
    masks: str | None = option(
        None,
        "NAME|FILE",
        "How masks store classes: from-0, from-1, binary, voc, or a file of colours.",
    )


@dataclass(frozen=True)
class TimingOptions(Options):
    """How long to time, and on how many threads."""

    PANEL = "Measure"

    time_budget: float | None = option(
        None, "SECONDS", "About how long to time on each device. Longer gives tighter intervals."
    )
    threads: Sequence[int] = option(
        (1,), "N,...", "A row for each count, on as many cores. Default: 1.", parse=whole_numbers
    )
    sampling: Sampling = internal(Sampling())

    def __post_init__(self) -> None:
        counts = self.threads if isinstance(self.threads, Sequence) else [self.threads]
        if not counts or not all(isinstance(count, int) and count > 0 for count in counts):
            raise UsageError(f"--threads is {self.threads}. Give counts from 1 up, such as 1,4.")
        object.__setattr__(self, "threads", tuple(sorted(set(counts))))
        if self.time_budget is not None and not 0 < self.time_budget < math.inf:
            raise UsageError(f"--time-budget is {self.time_budget:g}. Give seconds, such as 60.")

    def without_frames(self) -> Self:
        """These options, for a caller that needs the networks' times alone."""
        return replace(self, sampling=replace(self.sampling, times_frames=False))


@dataclass(frozen=True)
class MeasureOptions(Options):
    """Where to measure, and on what data."""

    PANEL = "Measure"

    devices: Sequence[str] = option(
        (LOCAL,),
        "DEVICE",
        "local (default), user@host:port, an SSH alias or emulated:NAME. Repeatable.",
        flag="--device",
    )
    runtimes: Sequence[str] | None = option(
        None, "NAME,...", "Any of {runtimes}.", flag="--runtime", parse=names
    )
    data: Path | None = option(None, "DATA", "Labelled frames to score the model on.")
    metric: str | None = option(None, "FILE.py:NAME", "Your own score, for an .npz in --data.")
    max_frames: int | None = option(None, "N", "Score the first N only.", min=1)
    reading: DataOptions = DataOptions()
    timing: TimingOptions = TimingOptions()
    access: AccessOptions = AccessOptions()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.metric and not self.data:
            raise UsageError("--metric needs inputs and labels. Add --data FILE.npz.")


@dataclass(frozen=True)
class BenchOptions(MeasureOptions):
    """The options of `bench`: those of measuring, and of the results that it stores."""

    lock_clocks: bool = switch("Hold the highest clocks. Needs sudo.")
    fresh: bool = switch("Measure again what is stored. Both are kept.")
    previews: bool = switch("Keep small pictures of three scored frames, for the report.")
    bring: Sequence[str] | None = option(
        None, "NAME,...", "Runtimes to download for each board. Installs nothing.", parse=names
    )
    runtime_wheels: Path | None = option(None, "DIR", "Your own wheels of a runtime, likewise.")
    save_engines: Path | None = option(None, "DIR", "For the engines that are built on a device.")
    command: str = ""  # stored for reports to quote


@dataclass(frozen=True)
class CodeOptions(Options):
    """What lets a bundle run Python on this machine."""

    PANEL = "A bundle's code"

    allow_code: bool = switch("Run the head, factory or pickle that a bundle names.")
    head: str | None = option(None, "FILE.py:NAME", "Your own copy of the bundle's head.")
    model: str | None = option(None, "MODEL", "What it was exported from, for --runtime torch.")
    arch: str | None = option(None, "ARCH", "The --arch that it was exported with, likewise.")


@dataclass(frozen=True)
class ExternalFileOptions(Options):
    """How to feed model files that another tool wrote."""

    input_shapes: Sequence[tuple[int, ...]] = option(
        (),
        "SHAPE",
        "For a file with dynamic inputs. Once per input.",
        flag="--input-shape",
        parse=shapes,
    )


@dataclass(frozen=True)
class ProfileOptions(Options):
    """Which files to profile, where, and how finely."""

    PANEL = "Measure"

    device: str = option(LOCAL, "DEVICE", "local, user@host:port, an SSH alias or emulated:NAME.")
    runtimes: Sequence[str] | None = option(
        None, "NAME,...", "Default: all that it has.", flag="--runtime", parse=names
    )
    precisions: Sequence[str] | None = option(
        None, "NAME,...", "Default: all in the bundle.", flag="--precision", parse=names
    )
    bring: Sequence[str] | None = option(None, "NAME,...", "As for bench.", parse=names)
    results: Path | None = option(None, "DIR", "Where profiles are stored. Default: by the bundle.")
    fresh: bool = switch("Measure again what is stored. Both are kept.")
    depth: int | None = option(None, "N", "Sum modules below this depth.", min=1)
    access: AccessOptions = AccessOptions()
    sampling: Sampling = internal(Sampling())
