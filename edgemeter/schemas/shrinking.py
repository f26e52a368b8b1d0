"""The state of a run of `shrink`: every model that it has tried, and the time that it has used."""

from typing import Any, Literal

from pydantic import Field

from edgemeter.schemas.record import Record, StoredRecord
from edgemeter.schemas.search import Latency

# How a model came from its parent. "training" changes only the weights.
Move = Literal["original", "cuts", "size", "training"]


class Verdict(Record):
    """How a model compares with the original on the validation frames."""

    score: float | None = None  # the task's first; None without labels
    # Shares of the original's score or, without labels, of disagreement.
    plain_loss: float = 0  # on the frames as they are
    loss: float = 0  # over all views of them
    loss_by_part: list[float] = Field(default_factory=list)  # NaN where a part has no labels
    frame_worth: float = 1  # the loss if all frames were wrong; many times 1 for a rate of errors


class Trial(Record):
    """One model that was tried. Number 0 is the original."""

    number: int
    parent: int = 0
    move: Move = "original"
    changes: dict[str, str] = Field(default_factory=dict)  # all since the original, in words
    input_size: tuple[int, int]
    macs: int
    parameters: int
    work: list[float]  # for the cost model
    time: Latency
    planned_seconds: float = 0  # of training
    trained_seconds: float = 0
    verdict: Verdict | None = None  # None while it trains


class ShrinkState(StoredRecord):
    """All that resuming and the report need, beside the models' files."""

    KIND = "state of shrink"
    ADVICE = "Choose another folder, or start again with --fresh."

    settings: dict[str, Any]  # all that a resumed run must share with this one
    seconds: float = 0  # used so far
    judged_inputs: int  # at most, for each model
    judging_seconds: float = 0
    timing_seconds: float = 0
    # The fastest way to run the original, in which all models are timed.
    runtime: str = ""
    precision: str = ""
    timed_as: str = ""  # that in words, with the versions
    trials: list[Trial] = Field(default_factory=list)
