"""Tables in LaTeX. Users' text stays text, in a form that pdflatex takes wherever there is one."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from html.entities import codepoint2name
from itertools import accumulate, pairwise

from behaviorkit.base.errors import warn
from behaviorkit.score.notation import printable
from behaviorkit.score.reports.markup import Cell, Grid, ShownTable, ShownValue

_GREEK = {letter: codepoint2name[ord(letter)] for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"}
"""LaTeX and HTML have the same names for these."""
_SIGNS = {"↑": "uparrow", "↓": "downarrow", "±": "pm", "†": "dagger", "≤": "leq", "≥": "geq", "≈": "approx"}
_SPELLED = {
    **{character: rf"$\{name}$" for character, name in (_GREEK | _SIGNS).items()},
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "−": "$-$",
    "–": "--",
}
_TEXT = str.maketrans(_SPELLED | {mark: f"{{{mark}}}" for mark in "[]*-"})
_FIGURE = str.maketrans(_SPELLED | {"-": "$-$"})
_BEYOND_PDFLATEX = re.compile("[^\0-ž—‘’“”•…€™←→]|[«»ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų]")
"""The characters that pdflatex cannot set without another package."""
_MOST_IN_ONE_COLUMN = 4
"""A table with more columns spans both of a page's."""


def write(tables: Iterable[ShownTable]) -> str:
    lines: list[str] = []
    for table in tables:
        lines += _table(table)
    text = "\n".join(lines)
    needs = r"Needs \usepackage{booktabs,graphicx}."
    typeset = re.sub(r"(?m)^%.*", "", text)
    if others := "".join(dict.fromkeys(_BEYOND_PDFLATEX.findall(typeset))):
        way = "lualatex or xelatex, and a font that has them (\\usepackage{fontspec} \\setmainfont{NAME})"
        needs += f" For {others}, it needs {way}."
        warn(f"pdflatex cannot set {others}. Compile the table with {way}, or give the method another --name.")
    return f"% {needs}\n{text}"


def _table(table: ShownTable) -> Iterator[str]:
    columns = max((grid.is_figure for grid in table.grids), key=len)
    alignment = "".join("c" if is_figure else "l" for is_figure in columns)
    environment = "table*" if len(columns) > _MOST_IN_ONE_COLUMN else "table"
    for note in table.notes:
        yield f"% {printable(note)}"
    yield rf"\begin{{{environment}}}[t]"
    yield rf"\caption{{{_cell(table.caption)}}}"
    if table.label:
        yield rf"\label{{{table.label}}}"
    yield r"\centering\smallskip\small\setlength{\tabcolsep}{3pt}"
    # The table shrinks only if it would leave the page, or leave no room for its caption.
    yield r"\resizebox*{!}{\ifdim\totalheight>.8\textheight.8\textheight\else\totalheight\fi}{%"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield rf"\begin{{tabular}}{{{alignment}}}"
    for grid in table.grids:
        yield from _grid(grid)
    yield r"\bottomrule"
    yield r"\end{tabular}}}"
    yield f"\\end{{{environment}}}\n"


def _grid(grid: Grid) -> Iterator[str]:
    yield r"\toprule"
    if grid.groups:
        yield " & ".join(rf"\multicolumn{{{span}}}{{c}}{{{_cell(name)}}}" for name, span in grid.spans) + r" \\"
        ends = accumulate(span for _, span in grid.spans)
        yield "".join(rf"\cmidrule(lr){{{before + 1}-{end}}}" for before, end in pairwise(ends))
    yield _line(grid.header)
    for heading, rows in grid.sections.items():
        yield r"\midrule"
        if heading:
            yield rf"\emph{{{heading}}} \\"
        yield from map(_line, rows)


def _line(cells: Sequence[Cell]) -> str:
    return " & ".join(map(_cell, cells)) + r" \\"


def _cell(cell: Cell) -> str:
    if not isinstance(cell, ShownValue):
        return printable(unicodedata.normalize("NFC", cell)).translate(_TEXT)
    value, mark, sd, interval = (part.translate(_FIGURE) for part in cell[:4])
    if cell.is_best:
        value = rf"\textbf{{{value}}}"
    value += mark
    if sd:
        value += rf"{{\scriptsize {sd}}}"
    if interval:
        return rf"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{value}\\[-2pt]{{\scriptsize {interval}}}\end{{tabular}}"
    return value
