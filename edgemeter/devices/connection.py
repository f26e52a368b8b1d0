"""Connects to the devices that the user named, and checks that they have their runtimes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from edgemeter.backends.base import Backend, Processor
from edgemeter.backends.registry import backends_named
from edgemeter.backends.torch.backend import EAGER_TORCH
from edgemeter.devices.agent import Agent, start_agent
from edgemeter.devices.bringing import advice_on_bringing, download_wheels, runtimes_to_bring
from edgemeter.devices.device import Device
from edgemeter.devices.inventory import DeviceSpec, boards_or_all
from edgemeter.devices.probe import no_runtime, read_facts
from edgemeter.devices.wheels import find_wheels, fits, python_with_wheels, with_missing
from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.progress import SILENT, Progress
from edgemeter.schemas.results import DeviceFacts


def connect(
    specs: Sequence[DeviceSpec],
    runtimes: Sequence[str] | None,
    wheels: Path | None = None,
    bring: Sequence[str] | None = None,
    progress: Progress = SILENT,
    with_torch: bool = False,
) -> list[Device]:
    """Connect to each device, check its runtimes, and return it with its facts.

    Devices go one at a time, since logging in may ask the user questions. The `wheels` and the
    runtimes to `bring` go to each board or, when there is no board, to the local Python.
    `with_torch` also looks for PyTorch where no runtime is named.
    """
    named = backends_named(runtimes)
    brought = runtimes_to_bring(bring)
    own_wheels = find_wheels(wheels) if wheels else []
    if not specs:
        raise UsageError("There is no device to measure on. Name one, such as local.")
    wants_torch = EAGER_TORCH in named or (with_torch and not named)
    refuse_emulated_accelerators(specs, named)
    boards = boards_or_all(specs)
    devices = []
    for spec in specs:
        to_bring = _for_emulation(spec, brought) if spec.emulated else brought
        spec.transport.set_up(progress)
        progress.step(f"Connecting to {spec.name}")
        required = named
        if spec in boards and len(boards) < len(specs):  # this machine has PyTorch; a board may not
            required = [backend for backend in named if backend.format] or named
        if spec in boards and (own_wheels or to_bring):
            shared, apart = _supply(spec, required, own_wheels, to_bring, progress)
        else:
            shared, apart = _ask(spec, required), []
        if shared and not (shared.facts.runtimes or apart):
            raise no_runtime(shared.facts)
        own = apart
        if shared and shared.facts.runtimes:
            own = [_with_torch(shared) if wants_torch else shared, *apart]
        own[0].facts.advice = advice_on_bringing((shared or own[0]).facts, brought)
        own[0].facts.advice += spec.emulated.differences if spec.emulated else []
        devices += own
    return devices


def refuse_emulated_accelerators(specs: Sequence[DeviceSpec], named: Sequence[Backend]) -> None:
    """Raise if a runtime for an accelerator is asked of an emulated board."""
    beyond = [backend.name for backend in named if backend.processor != Processor.CPU]
    for spec in specs:
        if beyond and spec.emulated:
            raise UsageError(
                f"{spec.name} is a CPU alone, so {beyond[0]} gets no estimate. Measure on the "
                f"board, or choose --runtime from {', '.join(spec.emulated.runtimes)}."
            )


def _for_emulation(spec: DeviceSpec, brought: Sequence[Backend]) -> list[Backend]:
    """Those of the `brought` runtimes that an emulated board lacks, or has in another version."""
    assert spec.emulated
    present = spec.emulated.runtimes.keys() - spec.emulated.to_bring.keys()
    return [backend for backend in brought if backend.name not in present]


def _ask(spec: DeviceSpec, named: Sequence[Backend], brought: Sequence[Backend] = ()) -> Device:
    """The device with its facts. It must have the `named` runtimes, and the `brought` ones."""
    named = named and list(dict.fromkeys([*named, *brought]))
    with start_agent(spec) as agent:
        versions = _read_brought(agent, brought).runtimes if brought else {}
        facts = read_facts(agent, named)
    facts.runtimes |= versions
    return Device(spec, facts, named, brought)


def _read_brought(agent: Agent, brought: Sequence[Backend]) -> DeviceFacts:
    """The device's facts with the brought runtimes alone. Raises if one does not load."""
    facts = agent.probe(brought)
    if facts.missing:
        name, reason = next(iter(facts.missing.items()))
        raise EdgemeterError(
            f"The {name} that was brought to {facts.name} does not load in its Python "
            f"{facts.python} ({reason}). Give an older wheel with --runtime-wheels."
        )
    return facts


def _supply(
    spec: DeviceSpec,
    named: Sequence[Backend],
    own_wheels: list[Path],
    brought: Sequence[Backend],
    progress: Progress,
) -> tuple[Device | None, list[Device]]:
    """Send a board its wheels. Returns its usual process, if needed, and those of single runtimes.

    A brought runtime joins the board's own, and so takes turns with them, unless it would clash.
    """
    python = spec.python and str(spec.python)
    with start_agent(spec) as agent:
        bare = agent.probe(brought)
        versions = spec.emulated.to_bring if spec.emulated else {}
        wheels = {
            backend: download_wheels(backend, bare, progress, versions.get(backend.name))
            for backend in brought
        }
        apart = {
            backend: python_with_wheels(agent, python, wheels[backend], progress)
            for backend in brought
            if backend.name in bare.runtimes or (backend.wheels and backend.wheels.own_process)
        }
        joining = [backend for backend in brought if backend not in apart]
        downloaded = [wheel for backend in joining for wheel in wheels[backend]]
        if shared_wheels := with_missing(own_wheels, downloaded, bare):
            python = python_with_wheels(agent, python, shared_wheels, progress) or python
    single = []
    for backend, own_python in apart.items():
        alone = replace(spec, python=own_python)
        with start_agent(alone) as agent:
            facts = _read_brought(agent, [backend])
        sent = {backend.name: _fitting(wheels[backend], bare)}
        single.append(Device(alone, facts, (), [backend], backend.name in bare.runtimes, sent))
    left = [backend for backend in named if backend.name in bare.runtimes or backend not in apart]
    if named and not (left or joining):
        return None, single
    shared = _ask(replace(spec, python=python), named and (left or joining), joining)
    # The user's wheels may hold any runtime, or a library that one needs.
    served = shared.backends if own_wheels else joining
    sent = {backend.name: _fitting(shared_wheels, bare) for backend in served}
    return replace(shared, wheels=sent), single


def _fitting(wheels: Sequence[Path], facts: DeviceFacts) -> list[Path]:
    return [wheel for wheel in wheels if fits(wheel.name, facts.python, facts.machine)]


def _with_torch(device: Device) -> Device:
    """The device with PyTorch among its runtimes, if it has it."""
    if EAGER_TORCH in device.backends:
        return device
    with suppress(EdgemeterError), start_agent(device.spec) as agent:
        device.facts.runtimes |= agent.probe([EAGER_TORCH]).runtimes
    if device.named and EAGER_TORCH.name in device.facts.runtimes:
        return replace(device, named=[*device.named, EAGER_TORCH])
    return device
