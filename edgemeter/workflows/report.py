"""`report`: turns stored results into a report, in the format of the output's extension."""

from collections.abc import Sequence
from pathlib import Path

from edgemeter.errors import UsageError
from edgemeter.files import write_whole
from edgemeter.options.fields import with_keywords
from edgemeter.options.report import ReportOptions
from edgemeter.own_files import require_replaceable, write_own
from edgemeter.reports.analysis.loading import load_results
from edgemeter.reports.render.document import Picture, compose
from edgemeter.reports.render.html_page import to_html
from edgemeter.reports.render.json_report import to_json
from edgemeter.reports.render.latex import to_latex
from edgemeter.reports.render.markdown import render_markdown, to_markdown
from edgemeter.reports.render.spreadsheet import to_csv
from edgemeter.schemas.results import Result

FORMATS = (".md", ".html", ".csv", ".json", ".tex")
ILLUSTRATED = {".md", ".html"}


@with_keywords()
def report(
    results: str | Path | Sequence[str | Path],
    output: str | Path | None = None,
    *,
    options: ReportOptions,
) -> str:
    """Return the report on results folders or files, and write it to `output` if one is given."""
    paths = [results] if isinstance(results, str | Path) else results
    loaded = load_results([Path(path) for path in paths])
    if output is None:
        return to_markdown(loaded, options.baseline)
    return write_reports(loaded, [Path(output)], options.baseline)[0]


def write_reports(
    results: Sequence[Result], outputs: Sequence[Path], baseline: str | None = None
) -> list[str]:
    """Write a report to each output, in the format of its extension, and return their texts.

    A Markdown file's pictures go beside it, and start with its name.
    """
    for output in outputs:
        if output.suffix.lower() not in FORMATS:
            raise UsageError(
                f"Cannot tell the report's format from {output}. "
                f"End it in {', '.join(FORMATS[:-2])}, {' or '.join(FORMATS[-2:])}."
            )
    require_replaceable(outputs)
    document = compose(results, baseline)
    pictures: list[Picture] = []
    if ILLUSTRATED & {output.suffix.lower() for output in outputs}:
        from edgemeter.reports.pictures import draw_pictures  # matplotlib is slow to import

        pictures = draw_pictures(results)
    texts = []
    for output in outputs:
        match output.suffix.lower():
            case ".md":
                files = {f"{output.stem}-{each.name}.png": each for each in pictures}
                for name, picture in files.items():
                    write_own(output.with_name(name), picture.png)
                text = render_markdown(document, files)
            case ".html":
                text = to_html(document, pictures)
            case ".tex":
                text = to_latex(document)
            case ".json":
                text = to_json(results)
            case _:
                text = to_csv(results)
        write_whole(output, text)
        texts.append(text)
    return texts
