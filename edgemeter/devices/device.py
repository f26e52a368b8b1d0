"""A device that has answered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from edgemeter.backends.base import Backend
from edgemeter.backends.registry import FILE_BACKENDS
from edgemeter.devices.inventory import DeviceSpec
from edgemeter.schemas.results import DeviceFacts


@dataclass(frozen=True, eq=False)
class Device:
    """How a device is reached, what it has, and which runtimes the user asked for there.

    A board has a further Device for each brought runtime that needs a process of its own.
    """

    spec: DeviceSpec
    facts: DeviceFacts
    named: Sequence[Backend] = ()  # by --runtime; none means whichever it has
    brought: Sequence[Backend] = ()  # by --bring
    is_second_copy: bool = False  # whether the board has its own copy of the brought runtime
    wheels: Mapping[str, Sequence[Path]] = field(
        default_factory=dict
    )  # that each runtime runs with

    @property
    def backends(self) -> list[Backend]:
        """The runtimes to measure in."""
        installed = [own for name, own in FILE_BACKENDS.items() if name in self.facts.runtimes]
        return list(self.named or dict.fromkeys([*installed, *self.brought]))
