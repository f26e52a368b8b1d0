"""How to get an agent that is ready to measure on one device, as often as needed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from edgemeter.devices.agent import Agent, start_agent
from edgemeter.devices.inventory import LOCAL, DeviceSpec
from edgemeter.devices.plan import runtimes_by_device
from edgemeter.devices.probe import read_facts
from edgemeter.devices.wheels import find_wheels, python_with_wheels
from edgemeter.progress import Progress


@dataclass(frozen=True)
class Connection:
    spec: DeviceSpec
    required: list[str]  # runtimes; none means whichever the device has

    @contextmanager
    def open(self) -> Iterator[Agent]:
        spec = self.spec
        with start_agent(spec.address, spec.python, spec.ssh_config) as agent:
            agent.device = spec.name
            yield agent

    @contextmanager
    def start(self) -> Iterator[Agent]:
        """With its runtimes imported, which then count towards no model's load time or memory."""
        with self.open() as agent:
            read_facts(agent, self.required)
            yield agent


def with_wheels(
    connections: list[Connection], folder: Path | None, progress: Progress
) -> list[Connection]:
    """Each board's Python then sees the wheels. So does the local one, when there is no board."""
    if folder is None:
        return connections
    wheels = find_wheels(folder)
    boards = [each for each in connections if each.spec.address != LOCAL] or connections

    def equipped(connection: Connection) -> Connection:
        own = connection.spec.python and str(connection.spec.python)
        with connection.open() as agent:
            python = python_with_wheels(agent, own, wheels, progress) or own
        return replace(connection, spec=replace(connection.spec, python=python))

    return [equipped(each) if each in boards else each for each in connections]


def connections_for(
    specs: Sequence[DeviceSpec], runtimes: Sequence[str] | None
) -> list[Connection]:
    required = runtimes_by_device([spec.address for spec in specs], runtimes)
    return [Connection(spec, required[spec.address]) for spec in specs]
