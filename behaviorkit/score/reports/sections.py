"""What each table of a report holds, and how it is written in Markdown, LaTeX or CSV."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from behaviorkit.base.wording import markdown_text
from behaviorkit.files.writing import csv_text
from behaviorkit.run.results import Estimate
from behaviorkit.score import notation, summary
from behaviorkit.score.comparing import verdict
from behaviorkit.score.metrics import Metric
from behaviorkit.score.reports.boards import HABIT, Board, Entry
from behaviorkit.score.reports.paper import ConfigColumn, MainTable, RowKey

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
_LATEX_FIGURE = str.maketrans(_LATEX_WORDS | {"%": r"\%"})
_MARKS = {1: "↑", 0: "", -1: "↓"}
_GAPS = {
    "own": "this project's wording of the prompt",
    "none": "the whole history",
    "last": "the older rows",
    "other-events": "the rows of the target's event",
    "other-markets": "the rows of the target's market",
    "swapped": "the wallet and the rows of the target's market together",
}
"""What the change under each control is owed to."""
_PERSONAL = "the wallet alone: this is personalisation"
_SWAPPED = (
    "The control swapped shows another wallet's history, and also leaves out the target's market. So only its gap "
    "from the control other-markets measures personalisation."
)


class ShownValue(NamedTuple):
    value: str
    interval: str = ""
    sd: str = ""


Cell = str | ShownValue


class ShownTable(NamedTuple):
    title: str
    caption: str
    header: list[str]
    rows: list[list[Cell]]
    warnings: Sequence[str] = ()
    """They belong to the caption, wherever the table goes."""
    notes: Sequence[str] = ()
    """Details that a paper need not print."""
    groups: Sequence[str] = ()
    """A heading above each column's own. A table that has them spans the page."""

    @property
    def spans(self) -> list[tuple[str, int]]:
        return [(name, len(list(columns))) for name, columns in groupby(self.groups)]

    @property
    def is_figure(self) -> list[bool]:
        return [isinstance(cell, ShownValue) for cell in self.rows[0]]


def main_table(main: MainTable) -> ShownTable:
    rows: list[list[Cell]] = [[row.label, *(_main_cell(column, row) for column in main.columns)] for row in main.rows]
    return ShownTable(
        "Main table",
        " ".join(_main_caption(main)),
        ["method", *(column.interface for column in main.columns)],
        rows,
        main.warnings,
        [
            *(f"{board.task.name}. {notation.data(summary.provenance(board.first))}" for board in main.boards),
            *(f"{gap['method']} has no score on {gap['config']}: {gap['reason']}" for gap in main.gaps),
        ],
        ["", *(column.task for column in main.columns)],
    )


def _main_cell(column: ConfigColumn, row: RowKey) -> ShownValue:
    if row not in column.cells:
        return ShownValue("–")
    entry = column.cells[row]
    metric = entry.runs[0].task.headline[0]
    lead = 0
    if column.reference and (change := entry.minus(column.reference, metric)):
        lead = verdict(entry.metrics[metric], change, entry.runs, column.reference.runs)
    return _figure(entry.estimate(metric), entry.sd(metric), _MARKS[lead])


def _main_caption(main: MainTable) -> Iterator[str]:
    for board in main.boards:
        metric = board.task.headline[0].replace("_", " ")
        yield f"{board.task.name}: {metric} on {board.description}."
    units = dict.fromkeys(summary.resampled(board.first, board.clusters)["bootstrap"]["by"] for board in main.boards)
    yield f"In brackets are 95% intervals, from resampling by {' or '.join(units)}."
    yield from _repeats(main.entries)
    reference = main.against or "the column's best baseline"
    yield f"↑ and ↓ mark a paired gain or loss against {reference} whose interval leaves out 0."
    if unmarked := [column.config for column in main.columns if column.cells and not column.reference]:
        yield f"There is nothing to compare with on {', '.join(unmarked)}."
    if any(row not in column.cells for row in main.rows for column in main.columns):
        yield "A dash is a cell that has no score. A baseline runs only on interfaces that show what it needs."
    if any(row.control == "swapped" for row in main.rows):
        yield _SWAPPED


def of_board(board: Board) -> Iterator[ShownTable]:
    """A board's tables. Each carries the warnings, since it may go into a paper alone."""
    source = notation.data(summary.provenance(board.first))
    for table in filter(None, [leaderboard(board, False), leaderboard(board, True), *comparisons(board)]):
        yield table._replace(
            caption=f"{board.task.name}, {board.description}. {table.caption}",
            warnings=board.notes + board.entry_notes,
            notes=[source],
        )


def comparisons(board: Board) -> list[ShownTable]:
    return [table for table in (_controls(board), _interfaces(board), _against_habit(board)) if table and table.rows]


def leaderboard(board: Board, of_probabilities: bool) -> ShownTable | None:
    """The metrics of probabilities have a table of their own, so that each fits a page."""
    metrics = [metric for metric in board.metrics.values() if metric.needs_probabilities == of_probabilities]
    entries = [entry for entry in board.ranked if any(metric.name in entry.metrics for metric in metrics)]
    if not entries:
        return None
    total = board.first.rows
    caption = [f"In brackets are {notation.resampling(summary.resampled(board.first, board.clusters))}"]
    caption += [*_repeats(entries), notation.CALIBRATION] if of_probabilities else _repeats(entries)
    columns: dict[str, list[Cell]] = {
        "method": [entry.name for entry in entries],
        "interface": [entry.interface or "" for entry in entries],
    }
    if any(entry.control for entry in board.entries):
        columns["control"] = [entry.control or "" for entry in entries]
    columns["answered"] = [ShownValue(notation.share(entry.answered, total)) for entry in entries]
    if not of_probabilities and any(entry.with_number < total for entry in entries):
        columns["with a number"] = [ShownValue(notation.share(entry.with_number, total)) for entry in entries]
        caption.append("† marks an error that includes rows without a number, and cannot be ranked with the others.")
    constant: list[Cell] = ["best constant", *[""] * (len(columns) - 1)]
    best = summary.best_constants(board.first, metrics)
    for metric in metrics:
        columns[_heading(metric)] = [_score(entry, metric.name) for entry in entries]
        constant.append(ShownValue(notation.number(best[metric.name])))
    rows = [*map(list, zip(*columns.values(), strict=True)), constant]
    return ShownTable("Probabilities" if of_probabilities else "Leaderboard", " ".join(caption), list(columns), rows)


def _controls(board: Board) -> ShownTable:
    """Each control against the same method's `own`, or else against its run with no control."""
    rows: list[list[Cell]] = []
    for entry in board.entries:
        same = {
            other.control: other
            for other in board.entries
            if (other.name, other.interface) == (entry.name, entry.interface)
        }
        kind = (entry.control or "").partition(":")[0]
        if kind == "swapped" and "other-markets" in same:
            reference, meaning = same["other-markets"], _PERSONAL
        elif kind and (found := same.get(None) if kind == "own" else same.get("own") or same.get(None)):
            reference, meaning = found, _GAPS.get(kind, "")
        else:
            continue
        names = [entry.name, entry.interface or "", entry.control or "", reference.control or "no control"]
        rows.append([*names, *_changes(board, entry, reference), meaning])
    caption = (
        "The paired change under each control, with its 95% interval. Against no control, it includes any effect of "
        "this project's wording of the prompt."
    )
    if any(entry.control == "swapped" for entry in board.entries):
        caption += f" {_SWAPPED}"
    header = ["method", "interface", "control", "against", *_headline(board), "the change is owed to"]
    return ShownTable("Controls", caption, header, rows)


def _interfaces(board: Board) -> ShownTable:
    """Each method's other interfaces against its first."""
    rows: list[list[Cell]] = []
    firsts: dict[str, Entry] = {}
    methods = [entry for entry in board.entries if entry.interface and not entry.control and not entry.is_baseline]
    for entry in sorted(board.in_declared_order(methods), key=lambda entry: entry.name):
        reference = firsts.setdefault(entry.name, entry)
        if reference is not entry:
            rows.append(
                [entry.name, entry.interface or "", reference.interface or "", *_changes(board, entry, reference)]
            )
    caption = "The paired change from one interface to another, with its 95% interval."
    return ShownTable("Interfaces side by side", caption, ["method", "interface", "against", *_headline(board)], rows)


def _against_habit(board: Board) -> ShownTable | None:
    """Where each method beats habit: its paired gain in each group of the slice `consistency`."""
    habit, metric = board.habit, board.task.headline[0]
    entries = [entry for entry in board.sliced_entries if entry.model != HABIT and not entry.control]
    if not habit or not entries or "consistency" not in board.slices:
        return None
    groups = list(board.groups("consistency", [habit, *entries]))
    rows: list[list[Cell]] = []
    for entry in entries:
        gains = [(group.draws[entry][metric] - group.draws[habit][metric]).estimate() for group in groups]
        rows.append([entry.name, entry.interface or "", *(_figure(one, plus="+") for one in gains)])
    caption = (
        f"The paired gain in {metric.replace('_', ' ')} over {HABIT}, with its 95% interval. Rows are grouped by "
        "consistency: the share of the commonest label in the wallet's history."
    )
    header = ["method", "interface", *(f"{group.name} ({group.rows:,} rows)" for group in groups)]
    return ShownTable("Gain over habit", caption, header, rows)


def _repeats(entries: Sequence[Entry]) -> list[str]:
    counts = " or ".join(map(str, sorted({len(entry.runs) for entry in entries} - {1})))
    return [f"A figure with ± is the mean of {counts} repeats, with their standard deviation."] if counts else []


def _heading(metric: Metric) -> str:
    return f"{metric.name.replace('_', ' ')} {'↑' if metric.higher_is_better else '↓'}"


def _headline(board: Board) -> list[str]:
    return [_heading(board.metrics[name]) for name in board.task.headline]


def _score(entry: Entry, metric: str) -> ShownValue:
    if metric not in entry.metrics:
        return ShownValue("–")
    return _figure(entry.estimate(metric), entry.sd(metric), _dagger(metric, entry))


def _changes(board: Board, entry: Entry, reference: Entry) -> Iterator[ShownValue]:
    for metric in board.task.headline:
        change = entry.minus(reference, metric)
        yield _figure(change, mark=_dagger(metric, entry, reference), plus="+") if change else ShownValue("–")


def _dagger(metric: str, *entries: Entry) -> str:
    lacks = any(entry.metrics[metric].needs_numbers and entry.with_number < entry.runs[0].rows for entry in entries)
    return "†" if lacks else ""


def _figure(figure: Estimate, sd: float | None = None, mark: str = "", plus: str = "") -> ShownValue:
    low, high = figure["low"], figure["high"]
    interval = "" if low is None or high is None else f"[{notation.number(low, plus)}, {notation.number(high, plus)}]"
    return ShownValue(
        notation.number(figure["value"], plus) + mark, interval, "" if sd is None else f"±{notation.number(sd)}"
    )


def markdown(tables: Sequence[ShownTable]) -> str:
    def text(content: Cell) -> str:
        if isinstance(content, ShownValue):
            return " ".join(filter(None, (content.value, content.sd, content.interval)))
        return markdown_text(notation.printable(content))

    def line(cells: Sequence[Cell]) -> str:
        return f"| {' | '.join(map(text, cells))} |"

    parts = []
    for table in tables:
        header = [" ".join(names) for names in zip(table.groups, table.header, strict=False)] or table.header
        rule = "|" + "".join("--:|" if is_figure else "---|" for is_figure in table.is_figure)
        parts.append(text(" ".join([table.caption, *table.warnings])))
        parts.append("\n".join([line(header), rule, *map(line, table.rows)]))
        parts.append("\n".join(f"- {text(note)}" for note in table.notes))
    return "\n\n".join(parts) + "\n"


def latex(tables: Sequence[ShownTable]) -> str:
    return "\n".join([r"% Needs \usepackage{booktabs,graphicx}.", *map(_latex_table, tables)])


def _latex_table(table: ShownTable) -> str:
    def line(cells: Sequence[Cell]) -> str:
        return " & ".join(map(_latex_cell, cells)) + r" \\"

    environment, size, above = "table", "", []
    if table.groups:
        environment, size = "table*", r"\smallskip\small\setlength{\tabcolsep}{3pt}"
        ends = accumulate(span for _, span in table.spans)
        above = [
            " & ".join(rf"\multicolumn{{{span}}}{{c}}{{{_latex(name)}}}" for name, span in table.spans) + r" \\",
            "".join(rf"\cmidrule(lr){{{before + 1}-{end}}}" for before, end in pairwise(ends)),
        ]
    lines = [
        *(f"% {notation.printable(note)}" for note in table.notes),
        rf"\begin{{{environment}}}[t]",
        rf"\caption{{{_latex(' '.join([table.caption, *table.warnings]))}}}",
        rf"\centering{size}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join('c' if is_figure else 'l' for is_figure in table.is_figure)}}}",
        *(r"\toprule", *above, line(table.header)),
        *(r"\midrule", *map(line, table.rows)),
        *(r"\bottomrule", r"\end{tabular}}", rf"\end{{{environment}}}"),
    ]
    return "\n".join(lines) + "\n"


def _latex_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return _latex(cell)
    value, interval, sd = (part.replace("-", "−").translate(_LATEX_FIGURE) for part in cell)
    if sd:
        value += rf"{{\scriptsize {sd}}}"
    if interval:
        return rf"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{value}\\[-2pt]{{\scriptsize {interval}}}\end{{tabular}}"
    return value


def _latex(text: str) -> str:
    return notation.printable(text).translate(_LATEX)


def leaderboard_csv(boards: Sequence[Board]) -> str:
    """A line for each metric of each entry, at full precision."""
    header = "task split rows origin model interface control answered metric value low high sd repeats with_number"
    lines: list[Sequence[object]] = [header.split()]
    for board in boards:
        for entry in board.ranked:
            data = entry.runs[0].data
            about = [
                board.task.name,
                data.split,
                board.first.rows,
                data.origin,
                entry.name,
                entry.interface,
                entry.control,
            ]
            for metric in entry.metrics:
                figures = [*entry.estimate(metric).values(), entry.sd(metric), len(entry.runs)]
                lines.append([*about, round(entry.answered), metric, *figures, round(entry.with_number)])
    return csv_text(lines)


def main_csv(main: MainTable) -> str:
    """A line for each metric of each cell, at full precision, and one for each cell that could not be run."""
    records: list[Mapping[str, object]] = []
    for column, entry in main.cells():
        run = entry.runs[0]
        about = {
            "against": column.reference and column.reference.name,
            "repeats": len(entry.runs),
            "rows": run.rows,
            "answered": round(entry.answered),
            "with_number": round(entry.with_number),
            "origin": run.data.origin,
        }
        records += [{**record, **about} for record in main.records(column, entry)]
    header = [*records[0], "reason"]
    records += main.gaps
    return csv_text([header, *([record.get(name) for name in header] for record in records)])
