"""`report`: turns stored results into a report, in the format of the output's extension."""

from collections.abc import Sequence
from pathlib import Path

from edgemeter.errors import UsageError
from edgemeter.files import write_whole
from edgemeter.options.fields import with_keywords
from edgemeter.options.report import FilterOptions, ReportOptions
from edgemeter.own_files import require_replaceable
from edgemeter.progress import SILENT, Progress
from edgemeter.reports.analysis.loading import load_results
from edgemeter.reports.render.document import Picture, compose
from edgemeter.reports.render.html_page import to_html
from edgemeter.reports.render.json_report import to_json
from edgemeter.reports.render.latex import to_latex
from edgemeter.reports.render.markdown import render_markdown, to_markdown, two_pages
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
    only: FilterOptions,
    progress: Progress = SILENT,
) -> str:
    """Return the report on results folders or files, and write it to `output` if one is given.

    Markdown is returned whole, and written as two files: a summary, and its details.
    """
    paths = [results] if isinstance(results, str | Path) else results
    loaded = load_results([Path(path) for path in paths], options.labels, only)
    if output is None:
        return to_markdown(loaded, options.baseline)
    text, written = write_reports(loaded, [Path(output)], options)
    progress.note(f"Wrote {listed(written)}.")
    return text


def listed(files: Sequence[Path]) -> str:
    """The first file's path, and the names of the others, which lie beside it."""
    first, *others = files
    return f"{first}, and beside it {', '.join(x.name for x in others)}" if others else str(first)


def details_of(output: Path) -> Path:
    return output.with_stem(f"{output.stem}-details")


def write_reports(
    results: Sequence[Result], outputs: Sequence[Path], options: ReportOptions = ReportOptions()
) -> tuple[str, list[Path]]:
    """Write a report to each output, in the format of its extension.

    Returns the first one's text, and all the files. Pictures go beside an output, under its name.
    """
    for output in outputs:
        if output.suffix.lower() not in FORMATS:
            raise UsageError(
                f"Cannot tell the report's format from {output}. "
                f"End it in {', '.join(FORMATS[:-2])}, {' or '.join(FORMATS[-2:])}."
            )
    document, plots = compose(results, options.baseline), options.plots or ()
    pictures: list[Picture] = []
    if plots or ILLUSTRATED & {output.suffix.lower() for output in outputs}:
        from edgemeter.reports.pictures import draw_pictures  # matplotlib is slow to import

        pictures = draw_pictures(results, plots)

    def beside(output: Path, kind: str) -> dict[str, Picture]:
        return {f"{output.stem}-{each.name}.{kind}": each for each in pictures}

    texts: dict[Path, str] = {}
    images = {
        outputs[0].with_name(k): x.files[kind]
        for kind in plots
        for k, x in beside(outputs[0], kind).items()
    }
    for output in outputs:
        match output.suffix.lower():
            case ".md":
                shown, second = beside(output, "png"), details_of(output)
                images |= {output.with_name(k): x.files["png"] for k, x in shown.items()}
                texts[output], texts[second] = two_pages(document, shown, second.name)
            case ".html":
                texts[output] = to_html(document, pictures)
            case ".tex":
                texts[output] = to_latex(document)
            case ".json":
                texts[output] = to_json(results)
            case _:
                texts[output] = to_csv(results)
    files: dict[Path, str | bytes] = {**texts, **images}
    require_replaceable(files)
    for path, content in files.items():
        write_whole(path, content)
    if outputs[0].suffix.lower() == ".md":
        return render_markdown(document, beside(outputs[0], "png")), list(files)
    return texts[outputs[0]], list(files)
