"""A search's cache of scores and times, with which repeating the search costs nothing."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_serializer

from edgemeter.schemas.record import Record, StoredRecord

LEDGER = "search.json"


class Latency(Record):
    """A candidate's median time and its 95% interval."""

    median_ms: float
    low_ms: float  # of the 95% interval
    high_ms: float
    instructions: int | None = None  # on an emulated board, where the times are estimates

    @model_serializer(mode="wrap")
    def _without_an_absent_count(self, fields_of: Any) -> dict[str, Any]:
        return {name: value for name, value in fields_of(self).items() if value is not None}


class Ledger(StoredRecord):
    """The scores and times of every candidate that a search has evaluated."""

    KIND = "search"

    settings: dict[str, Any]  # all that the scores depend on
    # By the genome's key.
    scores: dict[str, float] = Field(default_factory=dict)
    times: dict[str, dict[str, Latency]] = Field(default_factory=dict)  # first by the setting

    @classmethod
    def open(cls, folder: Path, settings: dict[str, Any], data_name: str, fresh: bool) -> Self:
        """The folder's ledger with what still holds under `settings`, or else an empty one.

        The first ledgers know their data by its name.
        """
        if fresh or not (folder / LEDGER).exists():
            return cls(settings=settings)
        earlier, now = cls.load(folder / LEDGER), settings | {"data": data_name}
        if all(now.get(key) == value for key, value in earlier.settings.items()):
            return earlier
        # Times do not depend on the weights or the frames.
        same_networks = earlier.settings.get("networks") == settings.get("networks")
        return cls(settings=settings, times=earlier.times if same_networks else {})
