"""Times candidates in turns, so that heat and other drift fall on all of them alike."""

import math
import uuid
from collections.abc import Sequence
from functools import partial
from statistics import median
from time import monotonic

from edgemeter.devices.agent import Agent
from edgemeter.devices.candidates import Opened
from edgemeter.devices.stage import Entry, Stage
from edgemeter.reports.results import BoardState
from edgemeter.reports.statistics import estimate

ROUNDS = 12
ROUNDS_PER_PROCESS = 2  # a process has its own luck with memory layout, so six share the rounds
# After those, more processes follow until every interval is this tight, or a limit is reached.
TIGHT_ENOUGH = 0.01  # on each side, as a share of the median
MOST_ROUNDS = 30
BUDGET_SECONDS = 30.0
MOST_WARM_UPS = 5
SETTLED = 0.05  # between the last two thirds of a warm-up
# Limits on the number of inferences and the time, for one candidate at a stretch.
WARM_UP = {"fewest": 2, "most": 20, "seconds": 0.3}
TURN = {"fewest": 3, "most": 50, "seconds": 0.08}
POWER_SECONDS = 2.0  # the rails' monitors average over far longer than a turn
COOLING_SECONDS = 300.0  # in all, for one device: some boards never cool
COOLING_POLL_SECONDS = 2.0


def is_timed(entry: Entry) -> bool:
    return entry.opened is not None and len(entry.opened.rounds_ms) >= ROUNDS


def is_tight(entry: Entry) -> bool:
    if entry.failure or entry.opened is None:
        return True
    found = estimate(entry.opened.rounds_ms, entry.processes)
    low, high = found.interval_ms or (0, math.inf)
    return high - low <= 2 * TIGHT_ENOUGH * found.median_ms


def has_settled(samples: Sequence[float]) -> bool:
    third = max(len(samples) // 3, 1)
    before, last = median(samples[-2 * third : -third] or samples), median(samples[-third:])
    return abs(last - before) <= SETTLED * last


class Rounds:
    """An entry's samples outlast its agent, so any round may run in a fresh process."""

    def __init__(self, stage: Stage, one_process: bool = False) -> None:
        """With `one_process` the board's lock, which ends with a process, is never let go."""
        self._stage, self._one_process = stage, one_process
        self._cooling_left = COOLING_SECONDS
        self._hot = True  # unknown, so the first turn looks

    def time(self, entries: Sequence[Entry], watched: Sequence[Entry]) -> None:
        """Fill in each entry's samples and the board's state, or its failure.

        Sampling goes on for the sake of the `watched` entries' intervals.
        """
        count, label = len(entries), f"Timing on {self._stage.device}"
        run, end = uuid.uuid4().hex, monotonic() + BUDGET_SECONDS
        for number in range(max(ROUNDS, MOST_ROUNDS)):
            if number >= ROUNDS and (monotonic() >= end or all(map(is_tight, watched))):
                return
            if number and number % ROUNDS_PER_PROCESS == 0 and not self._one_process:
                self._stage.session.close()
            first = number * count // ROUNDS  # nobody is always first, or always last
            for index in range(count):
                done, total = number * count + index, max(ROUNDS, number + 1) * count
                self._stage.progress.step(label, done, total)
                entry = entries[(first + index) % count]
                entry.run = run
                self._stage.attempt(entry, partial(self._turn, entry))

    def meter(self, entries: Sequence[Entry]) -> None:
        """Fill in the power of those that were timed on a board with readable rails."""
        for index, entry in enumerate(entries):
            if any(state.watts is not None for state in entry.conditions.states):
                self._stage.progress.step(f"Power on {self._stage.device}", index, len(entries))
                self._stage.attempt(entry, partial(self._draw_power, entry))

    def _turn(self, entry: Entry, agent: Agent, each: Opened) -> None:
        self._cool(entry, agent)
        for _ in range(0 if entry.warm else MOST_WARM_UPS):
            trial = agent.ask("time", f"run {each.label}", [], None, handle=each.handle, **WARM_UP)
            if has_settled(trial.fields["ms"]):
                break
        entry.warm = True
        turn = agent.ask("time", f"time {each.label}", [], None, handle=each.handle, **TURN).fields
        each.rounds_ms.append(turn["ms"])
        entry.processes.append(self._stage.session.starts)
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
