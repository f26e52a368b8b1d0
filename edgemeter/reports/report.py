"""From stored results to a report, in the format that the output's name asks for."""

from collections.abc import Callable, Sequence
from pathlib import Path

from edgemeter.errors import UsageError
from edgemeter.files import write_whole
from edgemeter.reports.loading import load_results
from edgemeter.reports.markdown import to_markdown
from edgemeter.reports.results import Result
from edgemeter.reports.spreadsheet import to_csv

FORMATS: dict[str, Callable[[Sequence[Result], str | None], str]] = {
    ".md": to_markdown,
    ".csv": lambda results, baseline: to_csv(results),
}


def report(
    results: str | Path | Sequence[str | Path],
    output: str | Path | None = None,
    *,
    baseline: str | None = None,
) -> str:
    """Return the report on results folders or files, and write it to `output` if one is given."""
    paths = [results] if isinstance(results, str | Path) else results
    loaded = load_results([Path(path) for path in paths])
    if output is None:
        return to_markdown(loaded, baseline)
    return write_report(loaded, Path(output), baseline)


def write_report(results: Sequence[Result], output: Path, baseline: str | None = None) -> str:
    render = FORMATS.get(output.suffix.lower())
    if render is None:
        raise UsageError(
            f"Cannot tell the report's format from {output}. End it in {' or '.join(FORMATS)}."
        )
    text = render(results, baseline)
    write_whole(output, text)
    return text
