"""The Markdown report. Columns are padded, so it also reads well as plain text."""

import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from urllib.parse import quote

from edgemeter.reports.render.document import (
    LEADING_PICTURES,
    RIVALS_TITLE,
    TITLE,
    Document,
    Picture,
    compose,
)
from edgemeter.reports.tables.table import CONTROL, Table
from edgemeter.schemas.results import Result

# An underscore inside a word, and brackets with no link target after them, are text already.
MARKUP = re.compile(r"[\\`*<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])\(")


def to_markdown(results: Sequence[Result], baseline: str | None = None) -> str:
    """The Markdown report on results, without pictures, which need files of their own."""
    return render_markdown(compose(results, baseline))


def render_markdown(document: Document, pictures: Mapping[str, Picture] | None = None) -> str:
    """The whole document as one Markdown text, with links to `pictures`, by file name."""
    return _joined([*_summary(document, pictures or {}), *_details(document, {})])


def two_pages(document: Document, pictures: Mapping[str, Picture], second: str) -> tuple[str, str]:
    """The report as a summary, and a page of details named `second`. `pictures` are by file."""
    shown = list(pictures.items())
    first = _summary(document, dict(shown[:LEADING_PICTURES]))
    link = f"All runtimes, sizes, errors and conditions are in [{escape(second)}]({quote(second)})."
    rest = _details(document, dict(shown[LEADING_PICTURES:]))
    return _joined([*first, link]), _joined([f"# {TITLE}: details", *rest])


def _summary(document: Document, pictures: Mapping[str, Picture]) -> list[str]:
    return [*_answer(document), *map(render_table, document.main_tables), *_pictures(pictures)]


def _details(document: Document, pictures: Mapping[str, Picture]) -> list[str]:
    commands = [CONTROL.sub(" ", command) for command in document.commands]
    return [
        f"## {RIVALS_TITLE}",
        escape(document.answer_note),
        bullets(document.rivals),
        *_pictures(pictures),
        *map(render_table, [*document.paper_tables, *document.detail_tables]),
        "## Conditions",
        bullets(document.conditions),
        _code(commands) if commands else "",
    ]


def _pictures(pictures: Mapping[str, Picture]) -> list[str]:
    return [
        f"## {picture.title}\n\n![{picture.title}]({quote(name)})\n\n{escape(picture.caption)}"
        for name, picture in pictures.items()
    ]


def _joined(sections: Sequence[str]) -> str:
    return "\n\n".join(filter(None, sections)) + "\n"


def profile_page(tables: Sequence[Table], pictures: Mapping[str, Picture]) -> str:
    """The Markdown page of profiles: each table, followed by its picture if there are any."""
    images = [f"![{escape(picture.caption)}]({quote(name)})" for name, picture in pictures.items()]
    pairs = zip_longest(map(render_table, tables), images, fillvalue="")
    return _joined(["# edgemeter profile", *(part for pair in pairs for part in pair)])


def opening(document: Document) -> str:
    """The start of the report as Markdown, for a terminal: the answer and numbered tables."""
    tables = [render_table(table) for table in document.main_tables if table.number]
    return _joined([*_answer(document), *tables])


def _answer(document: Document) -> list[str]:
    return [f"# {TITLE}", f"## {document.answer_title}", bullets(document.answer)]


def bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {escape(line)}" for line in lines)


def escape(text: str) -> str:
    """Text with Markdown's markup escaped, and control characters replaced by spaces."""
    return MARKUP.sub(r"\\\g<0>", CONTROL.sub(" ", text))


def _code(lines: Sequence[str]) -> str:
    longest_run = max(map(len, re.findall("`+", " ".join(lines))), default=0)
    fence = "`" * max(3, longest_run + 1)
    return "\n".join([fence, *lines, fence])


def render_table(table: Table) -> str:
    # Markdown has one line of headings, so each takes its group's name.
    stacked = zip_longest(table.groups, table.headings)
    headings = [" ".join(filter(None, words)) for words in stacked]
    rows = [[escape(cell) for cell in row] for row in (headings, *table.rows)]
    columns = []
    for index, cells in enumerate(zip(*rows, strict=True)):
        width = max(3, *map(len, cells))
        is_text = index < table.text_columns
        heading, *body = (cell.ljust(width) if is_text else cell.rjust(width) for cell in cells)
        columns.append([heading, "-" * (width - 1) + ("-" if is_text else ":"), *body])
    grid = "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))
    return f"## {escape(table.heading)}\n\n{grid}\n\n{escape(table.note)}"
