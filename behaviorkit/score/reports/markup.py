"""A table as it is shown, and how it is written in Markdown or LaTeX."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from behaviorkit.base.wording import markdown_text
from behaviorkit.score.notation import printable

_LATEX_WORDS = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "−": "$-$",
    "–": "--",
    "±": r"$\pm$",
    "†": r"$\dagger$",
}
_LATEX = str.maketrans(
    _LATEX_WORDS | {mark: f"\\{mark}" for mark in "&%$#_{}"} | {mark: f"{{{mark}}}" for mark in "[]*-"}
)
_LATEX_FIGURE = str.maketrans(_LATEX_WORDS | {"%": r"\%", "-": "$-$"})


class ShownValue(NamedTuple):
    value: str
    sd: str = ""
    interval: str = ""


Cell = str | ShownValue


class ShownTable(NamedTuple):
    title: str
    caption: str
    header: list[str]
    rows: Sequence[Sequence[Cell]]
    warnings: Sequence[str] = ()
    """They belong to the caption, wherever the table goes."""
    notes: Sequence[str] = ()
    """Details that a paper need not print."""
    groups: Sequence[str] = ()
    """A heading above each column's own. A table that has them spans the page."""

    @property
    def full_caption(self) -> str:
        return " ".join([self.caption, *self.warnings])

    @property
    def spans(self) -> list[tuple[str, int]]:
        return [(name, len(list(columns))) for name, columns in groupby(self.groups)]

    @property
    def is_figure(self) -> list[bool]:
        return [isinstance(cell, ShownValue) for cell in self.rows[0]]


def markdown(tables: Iterable[ShownTable]) -> str:
    parts = []
    for table in tables:
        header = [" ".join(names) for names in zip(table.groups, table.header, strict=False)] or table.header
        rule = "|" + "".join("--:|" if is_figure else "---|" for is_figure in table.is_figure)
        parts += [
            _markdown(table.full_caption),
            "\n".join([_markdown_line(header), rule, *map(_markdown_line, table.rows)]),
            "\n".join(f"- {_markdown(note)}" for note in table.notes),
        ]
    return "\n\n".join(parts) + "\n"


def _markdown_line(cells: Sequence[Cell]) -> str:
    return f"| {' | '.join(map(_markdown, cells))} |"


def _markdown(cell: Cell) -> str:
    return markdown_text(printable(cell)) if isinstance(cell, str) else " ".join(filter(None, cell))


def latex(tables: Iterable[ShownTable]) -> str:
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for table in tables:
        lines += _latex_lines(table)
    return "\n".join(lines)


def _latex_lines(table: ShownTable) -> Iterator[str]:
    environment = "table*" if table.groups else "table"
    for note in table.notes:
        yield f"% {printable(note)}"
    yield rf"\begin{{{environment}}}[t]"
    yield rf"\caption{{{_latex(table.full_caption)}}}"
    yield r"\centering\smallskip\small\setlength{\tabcolsep}{3pt}" if table.groups else r"\centering"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    alignment = "".join("c" if is_figure else "l" for is_figure in table.is_figure)
    yield rf"\begin{{tabular}}{{{alignment}}}"
    yield r"\toprule"
    if table.groups:
        yield " & ".join(rf"\multicolumn{{{span}}}{{c}}{{{_latex(name)}}}" for name, span in table.spans) + r" \\"
        ends = accumulate(span for _, span in table.spans)
        yield "".join(rf"\cmidrule(lr){{{before + 1}-{end}}}" for before, end in pairwise(ends))
    yield _latex_line(table.header)
    yield r"\midrule"
    yield from map(_latex_line, table.rows)
    yield r"\bottomrule"
    yield r"\end{tabular}}"
    yield f"\\end{{{environment}}}\n"


def _latex_line(cells: Sequence[Cell]) -> str:
    return " & ".join(map(_latex, cells)) + r" \\"


def _latex(cell: Cell) -> str:
    if isinstance(cell, str):
        return printable(cell).translate(_LATEX)
    value, sd, interval = (part.translate(_LATEX_FIGURE) for part in cell)
    if sd:
        value += rf"{{\scriptsize {sd}}}"
    if interval:
        return rf"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{value}\\[-2pt]{{\scriptsize {interval}}}\end{{tabular}}"
    return value
