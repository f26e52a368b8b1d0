"""The Markdown report. Columns are padded, so it also reads well as plain text."""

import re
from collections.abc import Sequence

from edgemeter.reports.columns import distinct
from edgemeter.reports.conditions import describe_conditions
from edgemeter.reports.grid import Table
from edgemeter.reports.results import Result
from edgemeter.reports.tables import build_tables

# An underscore inside a word, and brackets with no link target after them, are text already.
MARKUP = re.compile(r"[\\`*<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])\(")
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def to_markdown(results: Sequence[Result], baseline: str | None = None) -> str:
    sections = [
        "# edgemeter report",
        *map(_table, build_tables(results, baseline)),
        "## Conditions",
        "\n".join(f"- {_text(line)}" for line in describe_conditions(results)),
    ]
    if commands := distinct(result.command for result in results if result.command):
        sections.append(_code([CONTROL.sub(" ", command) for command in commands]))
    return "\n\n".join(sections) + "\n"


def _text(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", CONTROL.sub(" ", text))


def _code(lines: Sequence[str]) -> str:
    longest_run = max(map(len, re.findall("`+", " ".join(lines))), default=0)
    fence = "`" * max(3, longest_run + 1)
    return "\n".join([fence, *lines, fence])


def _table(table: Table) -> str:
    rows = [[_text(cell) for cell in row] for row in (table.headings, *table.rows)]
    columns = []
    for index, cells in enumerate(zip(*rows, strict=True)):
        width = max(3, *map(len, cells))
        is_text = index < table.text_columns
        heading, *body = (cell.ljust(width) if is_text else cell.rjust(width) for cell in cells)
        columns.append([heading, "-" * (width - 1) + ("-" if is_text else ":"), *body])
    grid = "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))
    return f"## {_text(table.title)}\n\n{grid}\n\n{_text(table.note)}"
