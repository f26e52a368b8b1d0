"""Connects to the devices that the user named, and checks that they have their runtimes."""

import platform
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from edgemeter.backends.base import Backend
from edgemeter.backends.registry import BACKENDS, FILE_BACKENDS, REFERENCE
from edgemeter.devices.board.bringing import advice_on_bringing, download_wheels, runtimes_to_bring
from edgemeter.devices.board.probe import no_runtime, read_facts
from edgemeter.devices.board.wheels import find_wheels, python_with_wheels, with_missing
from edgemeter.devices.link.agent import Agent, start_agent
from edgemeter.devices.link.inventory import DeviceSpec
from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.progress import SILENT, Progress
from edgemeter.schemas.results import DeviceFacts

BROUGHT = "-brought"


@dataclass(frozen=True)
class Device:
    """A device that has answered: how it is reached, and what it has."""

    spec: DeviceSpec
    required: list[str]  # the runtimes that were named for it; none means whichever it has
    facts: DeviceFacts
    brought: Sequence[str] = ()  # the runtimes that --bring gave it
    # A board may have a second Device, for one brought runtime in a process of its own.
    is_apart: bool = False
    suffix: str = ""  # tells that runtime's results from those of the board's own copy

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
    # Beside this machine, which has PyTorch, a board runs it only if it has it too.
    is_optional = remote and any(each.is_local for each in specs)
    return [remote if is_optional and not each.is_local else named for each in specs]


def connect(
    specs: Sequence[DeviceSpec],
    runtimes: Sequence[str] | None,
    wheels: Path | None = None,
    bring: Sequence[str] | None = None,
    progress: Progress = SILENT,
) -> list[Device]:
    """Connect to each device, check its runtimes, and return it with its facts.

    Devices go one at a time, since logging in may ask the user questions. The `wheels` and the
    runtimes to `bring` go to each board or, when there is no board, to the local Python.
    """
    required, files = required_runtimes(specs, runtimes), find_wheels(wheels) if wheels else []
    brought = runtimes_to_bring(bring)
    boards, devices = [each for each in specs if not each.is_local] or specs, []
    for spec, named in zip(specs, required, strict=True):
        progress.step(f"Connecting to {spec.name}")
        is_supplied = (files or brought) and spec in boards
        own = _supply(spec, named, files, brought, progress) if is_supplied else [_ask(spec, named)]
        if not (usable := [each for each in own if each.facts.runtimes]):
            raise no_runtime(own[0].facts)
        advice = advice_on_bringing(own[0].facts)
        usable[0].facts.advice = [line for name, line in advice.items() if name not in brought]
        devices += usable
    return devices


def _ask(spec: DeviceSpec, named: list[str], brought: Sequence[str] = ()) -> Device:
    """The device with its facts. It must have the `named` runtimes, and the `brought` ones."""
    named = named and list(dict.fromkeys([*named, *brought]))
    with start_agent(spec) as agent:
        if brought:
            _read_brought(agent, brought)
        facts = read_facts(agent, named)
    facts.replays_torch = not (spec.is_local and facts.python == platform.python_version())
    return Device(spec, named, facts, brought)


def _read_brought(agent: Agent, brought: Sequence[str]) -> DeviceFacts:
    """The device's facts with the brought runtimes alone. Raises if one does not load."""
    facts = agent.probe({name: BACKENDS[name].runner for name in brought})
    for name, why in facts.missing.items():
        raise EdgemeterError(
            f"The {name} that was brought to {facts.name} does not load in its Python "
            f"{facts.python} ({why}). Give an older wheel with --runtime-wheels."
        )
    return facts


def _supply(
    spec: DeviceSpec, named: list[str], files: list[Path], bring: Sequence[str], progress: Progress
) -> list[Device]:
    """Send a board its wheels, and return a Device for each process that it then needs.

    A brought runtime joins the board's own, and so takes turns with them, unless it would clash.
    """
    python = spec.python and str(spec.python)
    with start_agent(spec) as agent:
        bare = agent.probe({name: BACKENDS[name].runner for name in bring})
        wheels = {name: download_wheels(BACKENDS[name], bare, progress) for name in bring}
        apart = [x for x in bring if x in bare.runtimes or not BACKENDS[x].shares_process]
        joining = [name for name in bring if name not in apart]
        shared = with_missing(files, [x for name in joining for x in wheels[name]], bare)
        shared_python = python_with_wheels(agent, python, shared, progress) if shared else None
        pythons = {
            name: python_with_wheels(agent, python, wheels[name], progress) for name in apart
        }

    left = [name for name in named if name in bare.runtimes or name not in apart]
    devices = []
    if left or joining or not named:
        asked = left or (joining if named else [])
        devices.append(_ask(replace(spec, python=shared_python or python), asked, joining))
    for name in apart:
        alone, suffix = (
            replace(spec, python=pythons[name]),
            BROUGHT if name in bare.runtimes else "",
        )
        with start_agent(alone) as agent:
            facts = _read_brought(agent, [name])
        facts.runtimes[name + suffix] = facts.runtimes[name]
        devices.append(Device(alone, [], facts, [name], is_apart=True, suffix=suffix))
    return devices


def with_reference(device: Device, is_named: bool) -> Device:
    """The device with PyTorch among its runtimes, if it has it, and it or no runtime was named."""
    if device.is_apart or REFERENCE.name in device.required or (device.required and not is_named):
        return device
    with suppress(EdgemeterError), start_agent(device.spec) as agent:
        found = agent.probe({REFERENCE.name: REFERENCE.runner})
        device.facts.runtimes |= found.runtimes
        if device.required:
            return replace(device, required=[*device.required, *found.runtimes])
    return device
