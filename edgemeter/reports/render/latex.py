"""Tables for a paper, to \\input into a document that loads booktabs and graphicx."""

import re
from collections.abc import Sequence

from edgemeter.reports.render.document import Document
from edgemeter.reports.tables.table import CONTROL, Table, banded

HEADER = r"% Written by edgemeter. Needs \usepackage{booktabs,graphicx}."
SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
SYMBOLS = str.maketrans(
    {
        **{each: "\\" + each for each in "&%$#_{}"},
        # After a row's end, these would be read as its options.
        **{each: "{" + each + "}" for each in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "–": "--",
        "−": "$-$",
        "×": r"$\times$",
        "±": r"$\pm$",
        "†": r"\dag{}",
        "δ": r"$\delta$",
    }
)


def to_latex(document: Document) -> str:
    """The report's main and paper tables as LaTeX."""
    tables = [*document.main_tables, *document.paper_tables]
    return "\n\n".join([HEADER, *map(_table, tables)]) + "\n"


def _text(text: str) -> str:
    # Hyphens side by side would be set as one dash.
    pieces = re.split("(?<=-)(?=-)", CONTROL.sub(" ", text))
    return "{}".join(piece.translate(SYMBOLS) for piece in pieces)


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _table(whole: Table) -> str:
    table, bands = banded(whole)
    columns = len(table.headings)
    lines = [
        r"\begin{table*}[tp]",
        r"\centering",
        rf"\caption{{{_text(table.title)}. {_text(table.note)}}}",
        r"\footnotesize",
        SHRINK_TO_FIT,
        rf"\begin{{tabular}}{{{('l' * table.text_columns).ljust(columns, 'r')}}}",
        r"\toprule",
        *_group_lines(table),
        _row([_text(each) for each in table.headings]),
    ]
    for at, cells in enumerate(table.rows):
        if at == 0 or at in bands:
            lines.append(r"\midrule")
        if at in bands:
            lines.append(_row([rf"\multicolumn{{{columns}}}{{l}}{{\emph{{{_text(bands[at])}}}}}"]))
        lines.append(_row([_text(each) for each in cells]))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", r"\end{table*}"])


def _group_lines(table: Table) -> list[str]:
    cells, rules, start = [], [], 1
    for name, width in table.spans():
        cells.append(rf"\multicolumn{{{width}}}{{c}}{{{_text(name)}}}")
        if name:
            rules.append(rf"\cmidrule(lr){{{start}-{start + width - 1}}}")
        start += width
    return [_row(cells), " ".join(rules)] if cells else []
