"""How to get an agent that is ready to measure on one device, as often as needed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from edgemeter.devices.agent import Agent, start_agent
from edgemeter.devices.inventory import DeviceSpec
from edgemeter.devices.plan import runtimes_by_device
from edgemeter.devices.probe import read_facts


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


def connections_for(
    specs: Sequence[DeviceSpec], runtimes: Sequence[str] | None
) -> list[Connection]:
    required = runtimes_by_device([spec.address for spec in specs], runtimes)
    return [Connection(spec, required[spec.address]) for spec in specs]
