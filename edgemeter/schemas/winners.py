"""What `run` found fastest on each kind of board, as a bundle keeps it for its infer.py."""

from typing import ClassVar

from pydantic import Field

from edgemeter.schemas.enums import Precision
from edgemeter.schemas.record import Record, StoredRecord


class Entry(Record):
    """One way in which the whole model ran."""

    runtime: str
    is_brought: bool  # whether the runtime was not the board's own
    precision: Precision
    threads: int
    file: str
    ms: float
    keeps_accuracy: bool
    subject: str  # of its results


class Ranking(Record):
    """The entries of one kind of board, the fastest first."""

    machine: str
    board: str  # its model, or else its CPU
    known_by: str = ""  # only for estimates: a pattern that a real board's model matches
    entries: list[Entry]


class BroughtRuntime(Record):
    """A winner's wheels, which go along in the bundle."""

    runtime: str
    machine: str
    python: str  # major and minor
    wheels: list[str]  # relative to the bundle
    folder: str  # into which infer.py unpacks them


class Winners(StoredRecord):
    """The file winners.json. An export removes it, with the files that it speaks of."""

    KIND: ClassVar[str] = "list of winners"
    ADVICE: ClassVar[str] = "Delete it, and run the last command again."

    rankings: list[Ranking] = Field(default_factory=list)
    brought: list[BroughtRuntime] = Field(default_factory=list)
