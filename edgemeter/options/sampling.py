"""How long a benchmark samples, and how long the host waits for a device."""

from dataclasses import dataclass, replace
from typing import Self

from edgemeter.statistics import MIN_FOR_INTERVAL

_TYPICAL_WARM_UPS = 1.5  # bursts, until a model's times have settled
_MAX_ROUNDS_IN_A_BUDGET = 1000
_EMULATED_SLOWDOWN = 100  # for one request; qemu computes float16 at 1/1000 of a Pi 5's speed


@dataclass(frozen=True)
class Burst:
    """The length of a series of back-to-back inferences: `seconds`, but within these counts."""

    min_runs: int
    max_runs: int
    seconds: float


@dataclass(frozen=True)
class Sampling:
    """How files are timed. In each round, every file gets one turn."""

    rounds: int = 12
    rounds_per_process: int = 2  # a process has its own luck with memory layout
    # After `rounds`, more follow until every interval is this tight, or a limit is reached.
    tight_enough: float = 0.01  # on each side, as a share of the median
    max_rounds: int = 30
    budget_seconds: float = 30.0
    turn: Burst = Burst(3, 50, 0.08)
    warm_up: Burst = Burst(2, 20, 0.3)
    max_warm_ups: int = 5
    gpu_warm_up: Burst = Burst(2, 5000, 0.3)  # before each turn, for its governor to clock up
    measures_memory: bool = True  # of each whole model, in a process of its own
    times_frames: bool = True  # from pixels to the answer, beside the network
    power_seconds: float = 2.0  # the rails' monitors average over far longer than a turn
    cooling_seconds: float = 300.0  # in all, for one device: some boards never cool
    cooling_poll_seconds: float = 2.0

    def within(self, seconds: float | None, files: int) -> Self:
        """This sampling, fitted to a budget of `seconds` for timing that many files."""
        if seconds is None:
            return self
        fitted = replace(self, budget_seconds=seconds, max_rounds=_MAX_ROUNDS_IN_A_BUDGET)
        warming = self.warm_up.seconds * _TYPICAL_WARM_UPS / self.rounds_per_process
        if seconds >= files * self.rounds * (self.turn.seconds + warming):
            return fitted
        # The fewest rounds that give a 95% interval, each in a process of its own.
        burst_seconds = seconds / (files * MIN_FOR_INTERVAL) / 2
        warm_up_seconds = min(self.warm_up.seconds, burst_seconds)
        return replace(
            fitted,
            rounds=min(self.rounds, MIN_FOR_INTERVAL),
            rounds_per_process=max(1, self.rounds_per_process // 2),
            turn=replace(self.turn, seconds=min(self.turn.seconds, burst_seconds)),
            warm_up=replace(self.warm_up, min_runs=1, seconds=warm_up_seconds),
            max_warm_ups=1,
        )


@dataclass(frozen=True)
class Timeouts:
    """How long the host waits for a device, in seconds."""

    request: float = 180.0  # unless a request names its own
    silence: float = 30.0  # without a heartbeat, after which the link counts as lost
    reconnect_pauses: tuple[float, ...] = (0, 2, 5, 15)  # one before each attempt
    lock_wait: float = 900.0  # for another user's measurement to end
    clocks_heartbeat: float = 10.0
    clocks_silence: float = 60.0  # after which a board restores its clocks by itself

    def under_emulation(self) -> Self:
        """These timeouts for an emulated board, which is slow and has no link to wait for."""
        return replace(self, request=self.request * _EMULATED_SLOWDOWN, reconnect_pauses=(0,))
