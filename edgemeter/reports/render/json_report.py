"""The JSON report: the answer, and the CSV report's rows with their types and full precision."""

from collections.abc import Sequence

from pydantic_core import to_json as serialise

from edgemeter.reports.analysis.choices import Choice, choices
from edgemeter.reports.analysis.conditions import describe_conditions
from edgemeter.reports.render.spreadsheet import measurements
from edgemeter.schemas.results import Result

FORMAT_VERSION = 1


def to_json(results: Sequence[Result]) -> str:
    content = {
        "format_version": FORMAT_VERSION,
        "answer": [_answer(choice) for choice in choices(results)],
        "measurements": measurements(results),
        "devices": {result.device.name: result.device for result in results},
        "conditions": describe_conditions(results),
    }
    return serialise(content, indent=1, inf_nan_mode="strings").decode() + "\n"


def _answer(choice: Choice) -> dict[str, str | int | None]:
    chosen = choice.chosen
    return {
        "device": choice.device,
        "data": choice.data,
        "model": chosen.model.name if chosen else None,
        "runtime": chosen.runtime_label if chosen else None,
        "threads": chosen.threads if chosen else None,
        "precision": chosen.precision if chosen else None,
        "estimated": bool(choice.fastest.device.emulation),
    }
