"""Times candidates in turns, so that heat and other drift fall on all of them alike."""

from collections.abc import Sequence
from functools import partial

from edgemeter.devices.agent import Agent
from edgemeter.devices.candidates import Opened
from edgemeter.devices.stage import Entry, Stage
from edgemeter.reports.results import BoardState

ROUNDS = 12
# Limits on the number of inferences and the time, for one candidate at a stretch.
WARM_UP = {"fewest": 2, "most": 20, "seconds": 0.3}
TURN = {"fewest": 3, "most": 50, "seconds": 0.08}
POWER_SECONDS = 2.0  # the rails' monitors average over far longer than a turn
COOLING_SECONDS = 300.0  # in all, for one device: some boards never cool
COOLING_POLL_SECONDS = 2.0


def is_timed(entry: Entry) -> bool:
    return entry.opened is not None and len(entry.opened.rounds_ms) == ROUNDS


class Rounds:
    """An entry's samples outlast its agent, so any round may run in a fresh process."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._cooling_left = COOLING_SECONDS
        self._hot = True  # unknown, so the first turn looks

    def time(self, entries: Sequence[Entry]) -> None:
        """Fill in each entry's samples and the board's state, or its failure."""
        count, label = len(entries), f"Timing on {self._stage.device}"
        for number in range(ROUNDS):
            first = number * count // ROUNDS  # nobody is always first, or always last
            for index in range(count):
                self._stage.progress.step(label, number * count + index, ROUNDS * count)
                entry = entries[(first + index) % count]
                self._stage.attempt(entry, partial(self._turn, entry))

    def meter(self, entries: Sequence[Entry]) -> None:
        """Fill in the power of those that were timed on a board with readable rails."""
        for index, entry in enumerate(entries):
            if any(state.watts is not None for state in entry.conditions.states):
                self._stage.progress.step(f"Power on {self._stage.device}", index, len(entries))
                self._stage.attempt(entry, partial(self._draw_power, entry))

    def _turn(self, entry: Entry, agent: Agent, each: Opened) -> None:
        self._cool(entry, agent)
        if not entry.warm:
            agent.ask("time", f"run {each.label}", [], None, handle=each.handle, **WARM_UP)
            entry.warm = True
        turn = agent.ask("time", f"time {each.label}", [], None, handle=each.handle, **TURN).fields
        each.rounds_ms.append(turn["ms"])
        for part, samples in turn["blocks_ms"].items():
            each.block_rounds_ms.setdefault(part, []).append(samples)
        state = BoardState(queued=turn["queued"], **turn["state"])
        entry.conditions.states.append(state)
        self._hot = state.hot

    def _draw_power(self, entry: Entry, agent: Agent, each: Opened) -> None:
        self._cool(entry, agent)
        reply = agent.ask("power", f"meter {each.label}", handle=each.handle, seconds=POWER_SECONDS)
        entry.conditions.watts = reply.fields["watts"]
        entry.conditions.millijoules = reply.fields["millijoules"]
        self._hot = True

    def _cool(self, entry: Entry, agent: Agent) -> None:
        while self._hot and self._cooling_left > 0:
            self._hot = agent.ask("state", "read its temperature").fields["hot"]
            if self._hot:
                self._stage.progress.step(f"Waiting for {agent.device} to cool")
                self._stage.session.pause(COOLING_POLL_SECONDS)
                self._cooling_left -= COOLING_POLL_SECONDS
                entry.conditions.cooling_seconds += COOLING_POLL_SECONDS
