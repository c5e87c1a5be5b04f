"""What each table of a report holds."""

from collections.abc import Iterator, Sequence
from itertools import product

from behaviorkit.base.wording import grouped
from behaviorkit.run.method import BASELINE
from behaviorkit.score import notation, summary
from behaviorkit.score.intervals import Draws, Scale
from behaviorkit.score.metrics import Metric
from behaviorkit.score.notation import interface_name, metric_name, number, share
from behaviorkit.score.reports.boards import Board, Entry
from behaviorkit.score.reports.markup import Cell, Grid, Rows, ShownTable, ShownValue
from behaviorkit.score.reports.paper import Column, MainTable, Panel, RowKey, best
from behaviorkit.score.slices import measure_groups

_HABIT = BASELINE + "frequency"
"""The wallet's own commonest answer, which a method must beat to show that it knows more."""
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


def main_table(main: MainTable) -> ShownTable:
    notes = [f"{panel.board.task.name}. {panel.board.source}" for panel in main.panels]
    caption = " ".join(_main_caption(main))
    return ShownTable("Main table", caption, list(map(_panel, main.panels)), notes, "tab:behaviorbench")


def _panel(panel: Panel) -> Grid:
    """A column or a baseline that has none of the chosen metrics is left out."""
    header = [panel.board.task.name]
    groups = [""]
    columns = []
    for metric, column in product(panel.metrics, panel.columns):
        if cells := _main_cells(column, metric):
            header.append(interface_name(column.interface))
            groups.append(_heading(metric))
            columns.append(cells)
    sections: dict[str, list[list[Cell]]] = {}
    for row in panel.rows:
        if not row.is_baseline or any(row in cells for cells in columns):
            figures = [cells.get(row, _figure(None)) for cells in columns]
            sections.setdefault("Baselines" if row.is_baseline else "Methods", []).append([row.label, *figures])
    return Grid(header, sections, groups)


def _main_cells(column: Column, metric: Metric) -> dict[RowKey, ShownValue]:
    """Figures that look the same are all the best. Rows that were not answered can lower an error, so it is not."""
    ranked = [entry for entry in column.cells.values() if not _dagger(metric, entry)]
    top = best(ranked, metric) if metric.scale is not Scale.BIASED else None
    cells = {}
    for row, entry in column.cells.items():
        if draws := entry.draws.get(metric.name):
            cell = _figure(draws, _MARKS[column.lead(entry, metric)] + _dagger(metric, entry))
            is_best = top is not None and entry in ranked and cell.value == number(top.draws[metric.name].value)
            cells[row] = cell._replace(is_best=is_best)
    return cells


def _main_caption(main: MainTable) -> Iterator[str]:
    """For the paper's reader. Advice for its author goes to the terminal."""
    boards = [panel.board for panel in main.panels]
    for origin, same in grouped((board.origin, board) for board in boards).items():
        tasks = " and ".join(f"{board.task.name} ({board.size})" for board in same)
        yield f"Results for {tasks}, on {origin}."
    units = dict.fromkeys(board.task.resampled_by(board.first.data) for board in boards)
    yield f"In brackets are 95% intervals, from resampling by {' or '.join(units)}."
    yield from _repeats(main.entries)
    yield (
        "The best of each column is bold, and an arrow marks a figure that is higher or lower than that of "
        f"{main.reference_name} (paired, at the 5% level)."
    )
    for name, entries in grouped((entry.name, entry) for entry in main.entries).items():
        least = min(entry.answered / entry.first.rows for entry in entries)
        if least < 1:
            yield f"{name} answered at least {share(least, 1)} of a cell's rows, and the rest count as wrong."
    yield from _about_daggers([metric for panel in main.panels for metric in panel.metrics], main.entries)


def of_board(board: Board) -> Iterator[ShownTable]:
    """A board's tables. Each carries the warnings, since it may go into a paper alone."""
    for table in [leaderboard(board, False), leaderboard(board, True), *comparisons(board)]:
        if table:
            caption = [f"{board.task.name}, {board.size} of {board.origin}.", table.caption]
            caption += board.notes + board.entry_notes
            yield table._replace(caption=" ".join(caption), notes=[board.source])


def _plain(title: str, caption: str, header: list[str], rows: Rows) -> ShownTable | None:
    return ShownTable(title, caption, [Grid(header, {"": rows})]) if rows else None


def leaderboard(board: Board, of_probabilities: bool) -> ShownTable | None:
    """The metrics of probabilities have a table of their own, so that each fits a page."""
    entries = [entry for entry in board.ranked if entry.has_probabilities or not of_probabilities]
    if not entries:
        return None
    first = board.first
    caption = [f"In brackets are {notation.resampling(summary.resampled(first))}", *_repeats(entries)]
    columns: dict[str, list[Cell]] = {
        "method": [entry.name for entry in entries],
        "interface": [entry.interface for entry in entries],
    }
    if any(entry.control for entry in board.entries):
        columns["control"] = [entry.control or "" for entry in entries]
    columns["answered"] = [ShownValue(share(entry.answered, first.rows)) for entry in entries]
    if of_probabilities:
        caption.append(notation.CALIBRATION)
    elif any(entry.lacks_numbers for entry in entries):
        columns["with a number"] = [ShownValue(share(entry.with_number, first.rows)) for entry in entries]
    constant: list[Cell] = ["best constant", *[""] * (len(columns) - 1)]
    metrics = [metric for metric in entries[0].first.metrics.values() if metric.needs_probabilities == of_probabilities]
    constants = summary.best_constants(first, metrics)
    for metric in metrics:
        columns[_heading(metric)] = [_figure(entry.draws.get(metric.name), _dagger(metric, entry)) for entry in entries]
        constant.append(ShownValue(number(constants[metric.name])))
    caption += _about_daggers(metrics, entries)
    rows = [*zip(*columns.values(), strict=True), constant]
    return _plain("Probabilities" if of_probabilities else "Leaderboard", " ".join(caption), list(columns), rows)


def comparisons(board: Board) -> list[ShownTable]:
    return [table for table in (_controls(board), _interfaces(board), _against_habit(board)) if table]


def _controls(board: Board) -> ShownTable | None:
    """Each control against the same method's `own`, or else against its run with no control."""
    rows: list[list[Cell]] = []
    for entry in board.entries:
        if not entry.control:
            continue
        same = {}
        for other in board.entries:
            if other.name == entry.name and other.config == entry.config and other is not entry:
                same[other.control] = other
        reference = same.get("own") or same.get(None)
        meaning = _GAPS.get(entry.control.partition(":")[0], "")
        if entry.control == "swapped" and "other-markets" in same:
            reference, meaning = same["other-markets"], _PERSONAL
        if reference:
            against = reference.control or "no control"
            rows.append([entry.name, entry.interface, entry.control, against, *_changes(entry, reference), meaning])
    caption = (
        "The paired change under each control, with its 95% interval. Against no control, it includes any effect of "
        "this project's wording of the prompt. Only the gap from other-markets to swapped measures personalisation."
    )
    header = [
        "method",
        "interface",
        "control",
        "against",
        *map(_heading, board.first.headline),
        "the change is owed to",
    ]
    return _plain("Controls", caption, header, rows)


def _interfaces(board: Board) -> ShownTable | None:
    """Each method's other interfaces against its first."""
    methods = [entry for entry in _without_control(board) if entry.interface and not entry.is_baseline]
    rows: list[list[Cell]] = []
    for name, (reference, *others) in sorted(grouped((entry.name, entry) for entry in methods).items()):
        for entry in others:
            rows.append([name, entry.interface, reference.interface, *_changes(entry, reference)])
    caption = "The paired change from one interface to another, with its 95% interval."
    header = ["method", "interface", "against", *map(_heading, board.first.headline)]
    return _plain("Interfaces side by side", caption, header, rows)


def _against_habit(board: Board) -> ShownTable | None:
    """Where each method beats habit: its paired gain in each group of the slice `consistency`."""
    habits = [entry for entry in _without_control(board) if entry.model == _HABIT]
    entries = [entry for entry in board.sliced_entries if entry.model != _HABIT and not entry.control]
    if not habits or not entries:
        return None
    slices, _ = board.slicing
    if "consistency" not in slices:
        return None
    groups = measure_groups(slices["consistency"], [entry.runs for entry in (habits[0], *entries)])
    metric = board.task.headline[0]
    rows: list[list[Cell]] = []
    for place, entry in enumerate(entries, 1):
        gains = [_figure(sides[place][metric] - sides[0][metric]) for _, _, sides in groups]
        rows.append([entry.name, entry.interface, *gains])
    caption = (
        f"The paired gain in {metric_name(metric)} over {_HABIT}, with its 95% interval. Rows are grouped by "
        "consistency: the share of the commonest label in the wallet's history."
    )
    header = ["method", "interface", *(f"{name} ({size:,} rows)" for name, size, _ in groups)]
    return _plain("Gain over habit", caption, header, rows) if groups else None


def _without_control(board: Board) -> list[Entry]:
    """In the benchmark's order of interfaces. A file whose interface is not known comes last."""
    declared = [*(spec.interface for spec in board.first.data.benchmark.configs), ""]
    entries = [entry for entry in board.entries if not entry.control]
    return sorted(entries, key=lambda entry: declared.index(entry.interface))


def _repeats(entries: Sequence[Entry]) -> Iterator[str]:
    if counts := sorted({len(entry.runs) for entry in entries} - {1}):
        yield f"A figure with ± is the mean of {' or '.join(map(str, counts))} repeats, with their standard deviation."


def _heading(metric: Metric) -> str:
    return metric_name(metric.name) + (" ↑" if metric.higher_is_better else " ↓")


def _changes(entry: Entry, reference: Entry) -> Iterator[ShownValue]:
    for metric in entry.first.headline:
        yield _figure(entry.minus(reference, metric.name), _dagger(metric, entry) or _dagger(metric, reference))


def _dagger(metric: Metric, entry: Entry) -> str:
    return "†" if metric.needs_numbers and entry.lacks_numbers and metric.name in entry.draws else ""


def _about_daggers(metrics: Sequence[Metric], entries: Sequence[Entry]) -> Iterator[str]:
    if any(_dagger(metric, entry) for metric, entry in product(metrics, entries)):
        yield "† marks an error that includes rows without a number, and cannot be ranked with the others."


def _figure(draws: Draws | None, mark: str = "") -> ShownValue:
    """A score or a difference as every table shows it, or a dash."""
    if not draws:
        return ShownValue("–")
    sign = "+" if draws.is_difference else ""
    interval = ", ".join(number(end, sign) for end in draws.interval() or ())
    sd = "" if draws.sd is None else f"±{number(draws.sd)}"
    return ShownValue(number(draws.value, sign), mark, sd, interval and f"[{interval}]")
