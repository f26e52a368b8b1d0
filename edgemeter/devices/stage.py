"""Candidates on a device, where a fault costs only the one that was running."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from edgemeter.devices.agent import Agent, DeviceFault
from edgemeter.devices.candidates import Candidate, Opened, open_candidate
from edgemeter.devices.session import DeviceLost, Session
from edgemeter.progress import Progress
from edgemeter.reports.results import Conditions

Outcome = TypeVar("Outcome")


@dataclass(eq=False)
class Entry:
    """A candidate and what is known of it, over however many agent processes it takes."""

    candidate: Candidate
    opened: Opened | None = None  # from its first loading, with the newest handle
    loaded_in: Agent | None = None
    warm: bool = False  # in that agent
    processes: list[int] = field(default_factory=list)  # which one ran each of its rounds
    run: str = ""  # shared by the entries that took turns
    failure: str | None = None
    conditions: Conditions = field(default_factory=Conditions)


class Stage:
    def __init__(self, device: str, session: Session, progress: Progress) -> None:
        self.device, self.session, self.progress = device, session, progress
        self._lost: DeviceLost | None = None

    def attempt(self, entry: Entry, action: Callable[[Agent, Opened], Outcome]) -> Outcome | None:
        """Load the entry unless this agent has it, and act. None once the entry has failed."""
        if self._lost and not entry.failure:
            entry.failure = str(self._lost)
        if entry.failure:
            return None
        try:
            agent = self.session.agent()
            return action(agent, _load(agent, entry))
        except (DeviceFault, DeviceLost) as fault:
            self._lost = fault if isinstance(fault, DeviceLost) else None
            entry.failure = str(fault)
            self.progress.warn(entry.failure)
            return None


def _load(agent: Agent, entry: Entry) -> Opened:
    if entry.opened and entry.loaded_in is agent:
        return entry.opened
    opened = open_candidate(agent, entry.candidate)
    if entry.opened is None:
        footprint = agent.ask("footprint", f"weigh {opened.label}").fields
        entry.conditions = entry.conditions.model_copy(update=footprint)
        entry.opened = opened
    entry.opened.handle = opened.handle
    entry.loaded_in, entry.warm = agent, False
    return entry.opened
