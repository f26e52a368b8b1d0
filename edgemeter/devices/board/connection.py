"""Connects to the devices that the user named, and checks that they have their runtimes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from edgemeter.backends.base import Backend
from edgemeter.backends.registry import BACKENDS, FILE_BACKENDS, REFERENCE
from edgemeter.devices.board.probe import read_facts
from edgemeter.devices.board.wheels import find_wheels, python_with_wheels
from edgemeter.devices.link.agent import start_agent
from edgemeter.devices.link.inventory import DeviceSpec
from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.options.bench import LOCAL
from edgemeter.progress import SILENT, Progress
from edgemeter.schemas.results import DeviceFacts


@dataclass(frozen=True)
class Device:
    """A device that has answered: how it is reached, and what it has."""

    spec: DeviceSpec
    required: list[str]  # the runtimes that were named for it; none means whichever it has
    facts: DeviceFacts

    @property
    def backends(self) -> list[Backend]:
        """The runtimes to measure in."""
        found = [name for name in FILE_BACKENDS if name in self.facts.runtimes]
        return [BACKENDS[name] for name in self.required or found]


def required_runtimes(
    specs: Sequence[DeviceSpec], runtimes: Sequence[str] | None
) -> list[list[str]]:
    """For each device, the runtimes that it must have."""
    named = list(dict.fromkeys(each.strip().lower() for each in runtimes or ()))
    for runtime in named:
        if runtime not in BACKENDS:
            raise UsageError(f"There is no runtime {runtime!r}. Choose from {', '.join(BACKENDS)}.")
    if not specs:
        raise UsageError("There is no device to measure on. Name one, such as local.")
    remote = [x for x in named if x in FILE_BACKENDS]
    only_here = f"The {REFERENCE.name} runtime runs on the local machine only"
    if remote != named and not any(each.is_local for each in specs):
        raise UsageError(f"{only_here}. Add --device local, or leave it out.")
    if named and not remote and not all(each.is_local for each in specs):
        raise UsageError(
            f"{only_here}, which leaves the other devices nothing to run. "
            f"Add one of {', '.join(FILE_BACKENDS)} to --runtime."
        )
    return [named if each.is_local else remote for each in specs]


def connect(
    specs: Sequence[DeviceSpec],
    runtimes: Sequence[str] | None,
    wheels: Path | None = None,
    progress: Progress = SILENT,
) -> list[Device]:
    """Connect to each device, check its runtimes, and return it with its facts.

    Devices go one at a time, since logging in may ask the user questions. The `wheels` go to each
    board or, when there is no board, to the local Python.
    """
    required, files = required_runtimes(specs, runtimes), find_wheels(wheels) if wheels else []
    boards, devices = [each for each in specs if not each.is_local] or specs, []
    for spec, named in zip(specs, required, strict=True):
        progress.step(f"Connecting to {spec.name}")
        if files and spec in boards:
            own = spec.python and str(spec.python)
            with start_agent(spec) as agent:
                spec = replace(spec, python=python_with_wheels(agent, own, files, progress) or own)
        with start_agent(spec) as agent:
            devices.append(Device(spec, named, read_facts(agent, named)))
    return devices


def with_reference(device: Device) -> Device:
    """The device with PyTorch among its runtimes, if it is this machine and none was named."""
    if device.required or device.spec.name != LOCAL:
        return device
    with suppress(EdgemeterError), start_agent(device.spec) as agent:
        found = agent.probe({REFERENCE.name: REFERENCE.runner})  # another --python may lack it
        device.facts.runtimes |= found.runtimes
    return device
