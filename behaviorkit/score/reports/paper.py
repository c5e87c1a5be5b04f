"""A paper's main table: a row for each method, and a column for each task and interface."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from behaviorkit.base.errors import InputError, unknown_name
from behaviorkit.run.method import BASELINE
from behaviorkit.run.results import Gap, TableRow
from behaviorkit.score import notation
from behaviorkit.score.reports.boards import Board, Entry, with_names


class RowKey(NamedTuple):
    method: str
    control: str | None

    @property
    def label(self) -> str:
        return f"{self.method}, {self.control}" if self.control else self.method


class ConfigColumn(NamedTuple):
    task: str
    interface: str
    """Empty for plain files that do not say which interface they answer."""
    config: str
    cells: dict[RowKey, Entry]
    reference: Entry | None
    """What the column's gains are over."""


class MainTable:
    def __init__(self, boards: Sequence[Board], against: str | None, gaps: Sequence[Gap] = ()) -> None:
        self.boards, self.against, self.gaps = _one_for_each_task(boards), against, gaps
        self.entries = [entry for board in self.boards for entry in board.entries]
        names = dict.fromkeys(
            [entry.name for entry in self.entries if not entry.control] + [gap["method"] for gap in gaps]
        )
        if against is not None and against not in names:
            raise unknown_name("method", against, names, "--against")

    @cached_property
    def rows(self) -> list[RowKey]:
        """The baselines and then the other methods, each followed by its controls."""
        keys = [RowKey(entry.name, entry.control) for entry in self.entries]
        keys += [RowKey(gap["method"], gap["control"]) for gap in self.gaps]
        baselines = [BASELINE + name for board in self.boards for name in board.task.baselines]
        order = [*baselines, *(key.method for key in keys)]
        return sorted(dict.fromkeys(keys), key=lambda key: (order.index(key.method), key.control is not None))

    @cached_property
    def columns(self) -> list[ConfigColumn]:
        benchmarks = {board.first.data.benchmark.name: board.first.data.benchmark for board in self.boards}
        specs = [spec for benchmark in benchmarks.values() for spec in benchmark.configs if spec.interface]
        columns = []
        for task in dict.fromkeys(str(spec.task) for spec in specs):
            board = next((board for board in self.boards if board.first.data.found.spec.task == task), None)
            configs = {spec.interface: spec.name for spec in specs if spec.task == task} | {None: task}
            for interface, config in configs.items():
                entries = [entry for entry in board.ranked if entry.interface == interface] if board else []
                if entries or any(gap["config"] == config for gap in self.gaps):
                    cells = {RowKey(entry.name, entry.control): entry for entry in entries}
                    columns.append(ConfigColumn(task.title(), interface or "", config, cells, self._reference(entries)))
        return columns

    def _reference(self, ranked: Sequence[Entry]) -> Entry | None:
        if self.against is None:
            return next((entry for entry in ranked if entry.is_baseline and not entry.control), None)
        return next((entry for entry in ranked if entry.name == self.against and not entry.control), None)

    def cells(self) -> Iterator[tuple[ConfigColumn, Entry]]:
        return ((column, column.cells[row]) for row in self.rows for column in self.columns if row in column.cells)

    def records(self, column: ConfigColumn, entry: Entry) -> Iterator[TableRow]:
        """Every metric of a cell."""
        for metric in entry.metrics:
            gain = column.reference and entry.minus(column.reference, metric)
            yield TableRow(
                method=entry.name,
                config=column.config,
                control=entry.control,
                metric=metric,
                **entry.estimate(metric),
                sd=entry.sd(metric),
                gain=gain["value"] if gain else None,
                gain_low=gain["low"] if gain else None,
                gain_high=gain["high"] if gain else None,
            )

    @cached_property
    def warnings(self) -> list[str]:
        """What a reader must know. A warning is given once, with the names of all that it is about."""
        shared = [note for note in self.boards[0].notes if all(note in board.notes for board in self.boards)]
        notes = [(board.task.name, note) for board in self.boards for note in board.notes if note not in shared]
        for column, entry in self.cells():
            for note in entry.notes:
                is_general = all(note in other.notes for other in self.entries if other.name == entry.name)
                where = f"{RowKey(entry.name, entry.control).label} on {column.config}"
                notes.append((entry.name if is_general else where, note))
        for gap in self.gaps:
            if not gap["method"].startswith(BASELINE):
                where = f"{RowKey(gap['method'], gap['control']).label} on {gap['config']}"
                notes.append((where, f"no score. {gap['reason']}"))
        return [*shared, *with_names(notes), *self._unanswered()]

    def _unanswered(self) -> Iterator[str]:
        for name in dict.fromkeys(entry.name for entry in self.entries):
            least = min(entry.answered / entry.runs[0].rows for entry in self.entries if entry.name == name)
            if least < 1:
                share = notation.share(least, 1)
                yield f"{name} answered as few as {share} of a cell's rows, and the rest count as wrong."


def _one_for_each_task(boards: Sequence[Board]) -> list[Board]:
    """The board of the rows that all of a task's runs cover."""
    chosen = []
    for task in dict.fromkeys(board.task for board in boards):
        of_task = [board for board in boards if board.task is task]
        fullest = max(of_task, key=lambda board: len(_files(board)))
        if outside := [file for board in of_task for file in _files(board) if file not in _files(fullest)]:
            raise InputError(
                f"{outside[0]} and {fullest.first.name} are on different rows of {task.name}, so one table cannot "
                "compare them. Give runs on the same data and split, and with the same --seed."
            )
        chosen.append(fullest)
    return chosen


def _files(board: Board) -> list[str]:
    return [run.name for entry in board.entries if entry.is_given for run in entry.runs]
