"""The Markdown report. Columns are padded, so it also reads well as plain text."""

import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from urllib.parse import quote

from edgemeter.reports.render.document import ANSWER_TITLE, TITLE, Document, Picture, compose
from edgemeter.reports.tables.table import CONTROL, Table
from edgemeter.schemas.results import Result

# An underscore inside a word, and brackets with no link target after them, are text already.
MARKUP = re.compile(r"[\\`*<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])\(")


def to_markdown(results: Sequence[Result], baseline: str | None = None) -> str:
    """The Markdown report on results, without pictures, which need files of their own."""
    return render_markdown(compose(results, baseline))


def render_markdown(document: Document, pictures: Mapping[str, Picture] | None = None) -> str:
    """A document as Markdown, with links to `pictures`, which are keyed by their files' names."""
    sections = [
        *_answer(document),
        *map(_table, document.main_tables),
        *(
            f"## {each.title}\n\n![{each.title}]({quote(name)})\n\n{escape(each.caption)}"
            for name, each in (pictures or {}).items()
        ),
        *map(_table, [*document.paper_tables, *document.detail_tables]),
        "## Conditions",
        _list(document.conditions),
    ]
    if document.commands:
        sections.append(_code([CONTROL.sub(" ", command) for command in document.commands]))
    return "\n\n".join(filter(None, sections)) + "\n"


def opening(document: Document) -> str:
    """The start of the report as Markdown, for a terminal: the answer and numbered tables."""
    tables = [_table(each) for each in document.main_tables if each.number]
    return "\n\n".join(filter(None, [*_answer(document), *tables])) + "\n"


def _answer(document: Document) -> list[str]:
    return [
        f"# {TITLE}",
        f"## {ANSWER_TITLE}",
        _list(document.answer),
        escape(document.answer_note),
    ]


def _list(lines: Sequence[str]) -> str:
    return "\n".join(f"- {escape(line)}" for line in lines)


def escape(text: str) -> str:
    """Text with Markdown's markup escaped, and control characters replaced by spaces."""
    return MARKUP.sub(r"\\\g<0>", CONTROL.sub(" ", text))


def _code(lines: Sequence[str]) -> str:
    longest_run = max(map(len, re.findall("`+", " ".join(lines))), default=0)
    fence = "`" * max(3, longest_run + 1)
    return "\n".join([fence, *lines, fence])


def _table(table: Table) -> str:
    # Markdown has one line of headings, so each takes its group's name.
    headings = [" ".join(filter(None, x)) for x in zip_longest(table.groups, table.headings)]
    rows = [[escape(cell) for cell in row] for row in (headings, *table.rows)]
    columns = []
    for index, cells in enumerate(zip(*rows, strict=True)):
        width = max(3, *map(len, cells))
        is_text = index < table.text_columns
        heading, *body = (cell.ljust(width) if is_text else cell.rjust(width) for cell in cells)
        columns.append([heading, "-" * (width - 1) + ("-" if is_text else ":"), *body])
    grid = "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))
    return f"## {escape(table.heading)}\n\n{grid}\n\n{escape(table.note)}"
