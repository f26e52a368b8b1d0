"""All that a search has scored and timed. Given these, repeating the search costs nothing."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field

from edgemeter.records import StoredRecord
from edgemeter.search.measuring import Latency
from edgemeter.training.run_folder import check_same_settings

LEDGER = "search.json"


class Ledger(StoredRecord):
    KIND = "search"

    settings: dict[str, Any]  # all that the scores and times depend on
    # By the genome's key.
    scores: dict[str, float] = Field(default_factory=dict)
    times: dict[str, dict[str, Latency]] = Field(default_factory=dict)  # first by the setting

    @classmethod
    def open(cls, folder: Path, settings: dict[str, Any], fresh: bool) -> Self:
        if fresh or not (folder / LEDGER).exists():
            return cls(settings=settings)
        earlier = cls.load(folder / LEDGER)
        check_same_settings(folder, earlier.settings, settings)
        return earlier
