"""A paper's main table: a row for each method, and a column for each task and interface."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from behaviorkit.base.errors import InputError, unknown_name
from behaviorkit.base.wording import grouped
from behaviorkit.run.method import BASELINE
from behaviorkit.run.results import Gap
from behaviorkit.score import notation
from behaviorkit.score.reports.boards import Board, Entry, with_names


class RowKey(NamedTuple):
    method: str
    control: str | None

    @property
    def label(self) -> str:
        return ", ".join(filter(None, self))


class Column(NamedTuple):
    task: str
    interface: str
    """Empty for plain files that do not say which interface they answer."""
    config: str
    cells: dict[RowKey, Entry]
    reference: Entry | None
    """What the column's gains are over."""


class MainTable:
    def __init__(self, boards: Sequence[Board], against: str | None, gaps: Sequence[Gap]) -> None:
        self.boards = _one_for_each_task(boards)
        self.against = against
        self.gaps = gaps
        self.entries: list[Entry] = []
        order = []
        for board in self.boards:
            self.entries += board.entries
            order += [BASELINE + name for name in board.task.baselines]

        keys = [RowKey(entry.name, entry.control) for entry in self.entries]
        keys += [RowKey(gap["method"], gap["control"]) for gap in gaps]
        names = dict.fromkeys([key.method for key in keys if not key.control] + [gap["method"] for gap in gaps])
        if against is not None and against not in names:
            raise unknown_name("method", against, names, "--against")
        order += [key.method for key in keys]
        self.rows = sorted(dict.fromkeys(keys), key=lambda key: (order.index(key.method), bool(key.control)))
        """The baselines and then the other methods, each followed by its controls."""
        self.columns = list(_columns(self.boards, against, gaps))

    def cells(self) -> Iterator[tuple[RowKey, Column, Entry]]:
        for row in self.rows:
            for column in self.columns:
                if row in column.cells:
                    yield row, column, column.cells[row]

    def warnings(self) -> Iterator[str]:
        """What a reader must know. A warning is given once, with the names of all that it is about."""
        named = []
        for board in self.boards:
            for note in board.notes:
                if not all(note in other.notes for other in self.boards):
                    named.append((note, board.task.name))
                elif board is self.boards[0]:
                    yield note
        by_method = grouped((entry.name, entry) for entry in self.entries)
        for row, column, entry in self.cells():
            for note in entry.notes:
                is_general = all(note in other.notes for other in by_method[row.method])
                named.append((note, row.method if is_general else f"{row.label} on {column.config}"))
        for gap in self.gaps:
            row = RowKey(gap["method"], gap["control"])
            if not row.method.startswith(BASELINE):
                named.append((f"no score. {gap['reason']}", f"{row.label} on {gap['config']}"))
        yield from with_names(named)
        for name, entries in by_method.items():
            least = min(entry.answered / entry.first.rows for entry in entries)
            if least < 1:
                share = notation.share(least, 1)
                yield f"{name} answered as few as {share} of a cell's rows, and the rest count as wrong."


def _columns(boards: Sequence[Board], against: str | None, gaps: Sequence[Gap]) -> Iterator[Column]:
    """Each config that has an entry or a gap, in the benchmark's order."""
    cells: dict[str, dict[RowKey, Entry]] = {gap["config"]: {} for gap in gaps}
    references: dict[str, Entry] = {}
    interfaces: dict[str, dict[str, str]] = {}
    for board in boards:
        for spec in board.first.data.benchmark.configs:
            if spec.task and spec.interface:
                interfaces.setdefault(spec.task, {})[spec.name] = spec.interface
        for entry in board.ranked:
            cells.setdefault(entry.config, {})[RowKey(entry.name, entry.control)] = entry
            is_wanted = entry.name == against if against else entry.is_baseline
            if is_wanted and not entry.control:
                references.setdefault(entry.config, entry)
    for task, by_config in interfaces.items():
        by_config.setdefault(task, "")
        for config, interface in by_config.items():
            if config in cells:
                yield Column(task.title(), interface, config, cells[config], references.get(config))


def _one_for_each_task(boards: Sequence[Board]) -> list[Board]:
    """The board of the rows that all of a task's runs cover."""
    chosen = []
    for task, of_task in grouped((board.task, board) for board in boards).items():
        fullest = max(of_task, key=lambda board: len(board.files))
        for board in of_task:
            for file in board.files:
                if file not in fullest.files:
                    raise InputError(
                        f"{file} and {fullest.first.name} are on different rows of {task.name}, so one table cannot "
                        "compare them. Give runs on the same data and split, and with the same --seed."
                    )
        chosen.append(fullest)
    return chosen
