"""Times candidates in turns, so that heat and other drift fall on all of them alike."""

from collections.abc import Sequence

from edgemeter.devices.agent import Agent
from edgemeter.devices.candidates import Opened
from edgemeter.progress import Progress

ROUNDS = 12
# Limits on the number of inferences and the time, for one candidate at a stretch.
WARM_UP = {"fewest": 2, "most": 20, "seconds": 0.3}
TURN = {"fewest": 3, "most": 50, "seconds": 0.08}


def time_in_rounds(agent: Agent, candidates: Sequence[Opened], progress: Progress) -> None:
    """Fill in each candidate's samples."""
    count = len(candidates)
    for index, each in enumerate(candidates):
        progress.step(f"Warming up on {agent.device}", index, count)
        agent.ask("time", f"run {each.label}", [], handle=each.handle, **WARM_UP)
    for number in range(ROUNDS):
        first = number * count // ROUNDS  # nobody is always first, or always last
        for index in range(count):
            progress.step(f"Timing on {agent.device}", number * count + index, ROUNDS * count)
            each = candidates[(first + index) % count]
            turn = agent.ask("time", f"time {each.label}", [], handle=each.handle, **TURN).fields
            each.rounds_ms.append(turn["ms"])
            for part, samples in turn["blocks_ms"].items():
                each.block_rounds_ms.setdefault(part, []).append(samples)
