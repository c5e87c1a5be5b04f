"""Leaderboards as tables for a paper: Markdown, LaTeX or CSV, each figure with its interval."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from behaviorkit.base.wording import markdown_text
from behaviorkit.evaluate import wording
from behaviorkit.evaluate.metrics import Metric
from behaviorkit.evaluate.reporting.boards import Board, Entry
from behaviorkit.evaluate.results import Estimate
from behaviorkit.files.writing import csv_text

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
}
_LATEX = str.maketrans(
    _LATEX_WORDS | {mark: f"\\{mark}" for mark in "&%$#_{}"} | {mark: f"{{{mark}}}" for mark in "[]*-"}
)


class Figure(NamedTuple):
    value: str
    interval: str = ""


class Table(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[str | Figure]]
    """Each has its text first, and then its figures."""


def markdown(boards: Sequence[Board]) -> str:
    def line(cells: Sequence[str | Figure]) -> str:
        texts = [
            f"{cell.value} {cell.interval}".strip() if isinstance(cell, Figure) else _markdown(cell) for cell in cells
        ]
        return f"| {' | '.join(texts)} |"

    parts = []
    for board in boards:
        for table in _tables(board):
            rule = "|" + "".join("--:|" if isinstance(cell, Figure) else "---|" for cell in table.rows[0])
            parts += [_markdown(table.caption), "\n".join([line(table.header), rule, *map(line, table.rows)])]
        parts.append("\n".join(f"- {_markdown(note)}" for note in _notes(board)))
    return "\n\n".join(parts) + "\n"


def latex(boards: Sequence[Board]) -> str:
    def cell(content: str | Figure) -> str:
        if isinstance(content, str):
            return _latex(content)
        value, interval = (re.sub(r"(?<![\d,])-(?=\d)", "$-$", part) for part in content)
        return rf"{value} {{\scriptsize {interval}}}" if interval else value

    def line(cells: Sequence[str | Figure]) -> str:
        return " & ".join(map(cell, cells)) + r" \\"

    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for board in boards:
        lines += [f"% {' '.join(note.split())}" for note in _notes(board)]
        for table in _tables(board):
            columns = "".join("r" if isinstance(one, Figure) else "l" for one in table.rows[0])
            header, *rows = line(table.header), *map(line, table.rows)
            lines += [r"\begin{table}[t]", r"\centering", rf"\caption{{{_latex(table.caption)}}}"]
            lines += [
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{columns}}}",
            ]
            lines += [r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}}", r"\end{table}", ""]
    return "\n".join(lines)


def csv(boards: Sequence[Board]) -> str:
    """A line for each metric of each entry, at full precision."""
    header = [
        "task",
        "split",
        "rows",
        "origin",
        "model",
        "interface",
        "control",
        "answered",
        "metric",
        "value",
        "low",
        "high",
    ]
    lines = (
        [
            *(board.task.name, entry.result["split"], entry.result["rows"], entry.result["data"]["origin"]),
            *(entry.model, entry.interface, entry.control, entry.result["answered"]),
            *(name, figure["value"], figure["low"], figure["high"]),
        ]
        for board in boards
        for entry in board.entries
        for name, figure in entry.result["metrics"].items()
    )
    return csv_text([header, *lines])


def _tables(board: Board) -> Iterator[Table]:
    first = board.first
    rows = f"{board.task.name}, {first['rows']:,} rows of {first['split']} ({wording.origin(first)})"
    names = ["model", "interface", *["control"] * board.has_controls]

    def named(entry: Entry) -> list[str | Figure]:
        return [entry.model, entry.interface, entry.control or ""][: len(names)]  # type: ignore[return-value]

    for metrics, entries in board.metric_groups:
        lines = [
            [
                *named(entry),
                Figure(wording.answered(entry.result).replace("%", "")),
                *(_figure(entry.result["metrics"][one.name]) for one in metrics),
            ]
            for entry in entries
        ]
        constants = [Figure(wording.number(board.best_constant[metric.name])) for metric in metrics]
        lines.append(["best constant", *[""] * (len(names) - 1), Figure(""), *constants])
        title = f"{rows}: probabilities" if metrics[0].needs_probabilities else rows
        yield Table(
            f"{title}. In brackets, {wording.method(first)}", [*names, "% answered", *map(_heading, metrics)], lines
        )

    if contrasts := [one for one in board.by_control if one.differences]:
        headline = [metric for metric in board.metric_groups[0][0] if metric.name in board.task.headline]
        lines = [
            [
                *named(one.entry),
                one.reference.control or "no control",
                *(_figure(one.differences[m.name], "+") for m in headline),
            ]
            for one in contrasts
        ]
        caption = " ".join(
            [f"{rows}: the paired change under each control, with 95% intervals.", *board.task.control_notes()]
        )
        yield Table(caption, [*names, "against", *map(_heading, headline)], lines)


def _notes(board: Board) -> list[str]:
    own = [f"{entry.label}: {note}" for entry in board.entries for note in board.own_notes(entry)]
    return [wording.data(board.first), *board.notes, *own]


def _heading(metric: Metric) -> str:
    return f"{metric.name.replace('_', ' ')} {'↑' if metric.higher_is_better else '↓'}"


def _figure(estimate: Estimate, sign: str = "") -> Figure:
    low, high = estimate["low"], estimate["high"]
    interval = "" if low is None or high is None else f"[{wording.number(low, sign)}, {wording.number(high, sign)}]"
    return Figure(wording.number(estimate["value"], sign), interval)


def _markdown(text: str) -> str:
    return markdown_text(wording.printable(" ".join(text.split())))


def _latex(text: str) -> str:
    return wording.printable(" ".join(text.split())).translate(_LATEX)
