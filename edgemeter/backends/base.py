"""`Backend`, the record of all that the host knows of one runtime."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from edgemeter.backends.parts import Doctor, Engines, Profiler, VendorCompiler, Wheels
from edgemeter.backends.runnable import Runnable, limits_error
from edgemeter.export.limits import Limits
from edgemeter.schemas.bundle import Bundle, ModelFile
from edgemeter.schemas.enums import Format, Precision
from edgemeter.schemas.results import DeviceFacts


class Processor(Enum):
    """What a runtime computes on."""

    CPU = auto()  # it is timed for each count of threads
    GPU = auto()  # it clocks down while others take their turns
    ACCELERATOR = auto()  # its first inference uploads the weights, and is reported apart


class Rate(NamedTuple):
    """The instructions that one kind of float32 layer takes on a Cortex-A53, fitted to counts."""

    per_mac: float
    per_input: float  # for each value that it reads
    per_output: float


@dataclass(frozen=True)
class LayerRates:
    """What layers cost in a runtime, in the forms that we export for it."""

    dense: Rate
    winograd: Rate  # a dense 3x3 convolution at stride 1, by its plain MACs
    depthwise: Rate


@dataclass(frozen=True)
class Release:
    """A range of a runtime's versions, from `version` on, and the limits on files for it."""

    runtime: str
    version: tuple[int, ...]
    limits: Limits  # on the exported files; for a runtime with a compiler, on what that is given
    rates: LayerRates | None = None  # for pruning
    reads: Limits | None = None  # where it loads more than we write
    # What later versions load, the oldest first, by the names that `check` gives them.
    upgrades: Mapping[str, Limits] = field(default_factory=dict)
    missing_precisions: Mapping[Precision, str] = field(default_factory=dict)  # with the reasons

    def load_error(self, runnable: Runnable, facts: DeviceFacts) -> str | None:
        """Why a file would not load. A later version is not checked, since it may take more."""
        is_known = facts.versions[self.runtime].number <= self.version
        return limits_error(runnable, facts, self.limits) if is_known else None


class Selection(NamedTuple):
    """The files of a bundle that a runtime runs: the whole model and its blocks, by precision."""

    files: dict[Precision, list[ModelFile]]
    skip_reason: str | None = None  # what to tell the user, read only if there are no files


@dataclass(frozen=True, eq=False)
class Backend:
    """One runtime: which files it takes, and how a device opens them.

    A backend's module is imported by every command, so it imports heavy libraries late.
    """

    name: str  # as --runtime takes it
    runner: str  # its class in edgemeter.runtimes, as "module:Class"
    format: Format | None  # of the files that it opens, after any compiler; None for PyTorch
    releases: tuple[Release, ...]  # the newest first
    precisions: tuple[Precision, ...]  # that may be asked for
    processor: Processor
    select_files: Callable[[Bundle, DeviceFacts], Selection]
    # Why the device's version would not load a file. It is asked before any upload.
    load_error: Callable[[Runnable, DeviceFacts], str | None]
    # The keywords that the runner takes beside the file. Each Path among them is uploaded.
    runner_options: Callable[[Runnable], dict[str, Any]]
    # A model that does nothing, to time the cost of a call. It may write into the given folder.
    empty_model: Callable[[Sequence[Bundle], Path], Runnable | None]

    # The optional parts.
    compiler: VendorCompiler | None = None
    engines: Engines | None = None
    profiler: Profiler | None = None
    wheels: Wheels | None = None
    doctor: Doctor | None = None
    starts_lazily: bool = True  # whether its first inference packs weights or plans memory
    # For a runtime that no board ships: whether `run` writes files for it without being asked.
    is_worthwhile: Callable[[DeviceFacts], bool] | None = None

    @property
    def is_optional(self) -> bool:
        """Whether no board ships it, so that its files join the bundle of the other runtimes."""
        return self.is_worthwhile is not None

    def release_for(self, facts: DeviceFacts) -> Release:
        """The newest release whose files the device's version loads, or else the oldest."""
        version = facts.versions[self.name].number
        return next((own for own in self.releases if own.version <= version), self.releases[-1])
