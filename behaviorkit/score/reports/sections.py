"""What each table of a report holds."""

from collections.abc import Iterator, Sequence

from behaviorkit.base.wording import grouped
from behaviorkit.run.method import BASELINE
from behaviorkit.score import notation, summary
from behaviorkit.score.comparing import verdict
from behaviorkit.score.intervals import Draws
from behaviorkit.score.metrics import Metric
from behaviorkit.score.notation import number, share
from behaviorkit.score.reports.boards import Board, Entry
from behaviorkit.score.reports.markup import Cell, ShownTable, ShownValue
from behaviorkit.score.reports.paper import MainTable
from behaviorkit.score.sides import measure_groups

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
_SWAPPED = (
    "The control swapped shows another wallet's history, and also leaves out the target's market. So only its gap "
    "from the control other-markets measures personalisation."
)


def main_table(main: MainTable) -> ShownTable:
    rows: list[list[Cell]] = []
    for row in main.rows:
        cells = [_main_cell(column.cells.get(row), column.reference) for column in main.columns]
        rows.append([row.label, *cells])
    notes = [f"{board.task.name}. {board.source}" for board in main.boards]
    notes += [f"{gap['method']} has no score on {gap['config']}: {gap['reason']}" for gap in main.gaps]
    header = ["method", *(column.interface for column in main.columns)]
    groups = ["", *(column.task for column in main.columns)]
    return ShownTable("Main table", " ".join(_main_caption(main)), header, rows, list(main.warnings()), notes, groups)


def _main_cell(entry: Entry | None, reference: Entry | None) -> Cell:
    if not entry:
        return _figure(None)
    metric = entry.first.headline[0]
    gain = entry.minus(reference, metric.name)
    lead = verdict(metric, gain, entry.runs, reference.runs) if gain and reference else 0
    return _figure(entry.draws[metric.name], _MARKS[lead])


def _main_caption(main: MainTable) -> Iterator[str]:
    for board in main.boards:
        yield f"{board.task.name}: {_words(board.task.headline[0])} on {board.description}."
    units = dict.fromkeys(board.task.resampled_by(board.first.data) for board in main.boards)
    yield f"In brackets are 95% intervals, from resampling by {' or '.join(units)}."
    yield from _repeats(main.entries)
    reference = main.against or "the column's best baseline"
    yield f"↑ and ↓ mark a paired gain or loss against {reference} whose interval leaves out 0."
    if unmarked := [column.config for column in main.columns if column.cells and not column.reference]:
        yield f"There is nothing to compare with on {', '.join(unmarked)}."
    if any(len(column.cells) < len(main.rows) for column in main.columns):
        yield "A dash is a cell that has no score. A baseline runs only on interfaces that show what it needs."
    if any(row.control == "swapped" for row in main.rows):
        yield _SWAPPED


def of_board(board: Board) -> Iterator[ShownTable]:
    """A board's tables. Each carries the warnings, since it may go into a paper alone."""
    for table in [leaderboard(board, False), leaderboard(board, True), *comparisons(board)]:
        if table:
            caption = f"{board.task.name}, {board.description}. {table.caption}"
            yield table._replace(caption=caption, warnings=board.notes + board.entry_notes, notes=[board.source])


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
        caption.append("† marks an error that includes rows without a number, and cannot be ranked with the others.")
    constant: list[Cell] = ["best constant", *[""] * (len(columns) - 1)]
    metrics = [metric for metric in entries[0].first.metrics.values() if metric.needs_probabilities == of_probabilities]
    best = summary.best_constants(first, metrics)
    for metric in metrics:
        columns[_heading(metric)] = [_figure(entry.draws.get(metric.name), _dagger(metric, entry)) for entry in entries]
        constant.append(ShownValue(number(best[metric.name])))
    rows = [*zip(*columns.values(), strict=True), constant]
    return ShownTable("Probabilities" if of_probabilities else "Leaderboard", " ".join(caption), list(columns), rows)


def comparisons(board: Board) -> list[ShownTable]:
    return [table for table in (_controls(board), _interfaces(board), _against_habit(board)) if table and table.rows]


def _controls(board: Board) -> ShownTable:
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
        "this project's wording of the prompt."
    )
    if any(entry.control == "swapped" for entry in board.entries):
        caption += f" {_SWAPPED}"
    header = [
        "method",
        "interface",
        "control",
        "against",
        *map(_heading, board.first.headline),
        "the change is owed to",
    ]
    return ShownTable("Controls", caption, header, rows)


def _interfaces(board: Board) -> ShownTable:
    """Each method's other interfaces against its first."""
    methods = [entry for entry in _without_control(board) if entry.interface and not entry.is_baseline]
    rows: list[list[Cell]] = []
    for name, (reference, *others) in sorted(grouped((entry.name, entry) for entry in methods).items()):
        for entry in others:
            rows.append([name, entry.interface, reference.interface, *_changes(entry, reference)])
    caption = "The paired change from one interface to another, with its 95% interval."
    header = ["method", "interface", "against", *map(_heading, board.first.headline)]
    return ShownTable("Interfaces side by side", caption, header, rows)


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
        f"The paired gain in {_words(metric)} over {_HABIT}, with its 95% interval. Rows are grouped by "
        "consistency: the share of the commonest label in the wallet's history."
    )
    header = ["method", "interface", *(f"{name} ({size:,} rows)" for name, size, _ in groups)]
    return ShownTable("Gain over habit", caption, header, rows) if groups else None


def _without_control(board: Board) -> list[Entry]:
    """In the benchmark's order of interfaces. A file whose interface is not known comes last."""
    declared = [*(spec.interface for spec in board.first.data.benchmark.configs), ""]
    entries = [entry for entry in board.entries if not entry.control]
    return sorted(entries, key=lambda entry: declared.index(entry.interface))


def _repeats(entries: Sequence[Entry]) -> Iterator[str]:
    if counts := sorted({len(entry.runs) for entry in entries} - {1}):
        yield f"A figure with ± is the mean of {' or '.join(map(str, counts))} repeats, with their standard deviation."


def _words(metric: str) -> str:
    return metric.replace("_", " ")


def _heading(metric: Metric) -> str:
    return _words(metric.name) + (" ↑" if metric.higher_is_better else " ↓")


def _changes(entry: Entry, reference: Entry) -> Iterator[ShownValue]:
    for metric in entry.first.headline:
        yield _figure(entry.minus(reference, metric.name), _dagger(metric, entry) or _dagger(metric, reference))


def _dagger(metric: Metric, entry: Entry) -> str:
    return "†" if metric.needs_numbers and entry.lacks_numbers else ""


def _figure(draws: Draws | None, mark: str = "") -> ShownValue:
    """A score or a difference as every table shows it, or a dash."""
    if not draws:
        return ShownValue("–")
    sign = "+" if draws.is_difference else ""
    interval = ", ".join(number(end, sign) for end in draws.interval() or ())
    sd = "" if draws.sd is None else f"±{number(draws.sd)}"
    return ShownValue(number(draws.value, sign) + mark, sd, interval and f"[{interval}]")
