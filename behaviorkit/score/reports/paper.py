"""A paper's main table: a panel for each task, a row for each method, and a column for each metric and interface."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from behaviorkit.base.errors import InputError, unknown_name, warn
from behaviorkit.base.wording import grouped
from behaviorkit.run.method import BASELINE
from behaviorkit.run.results import Gap
from behaviorkit.run.task import Task
from behaviorkit.score.comparing import verdict
from behaviorkit.score.metrics import TOKENS, Metric
from behaviorkit.score.reports.boards import Board, Entry, with_names

_BASELINES = {
    "majority": "Majority label",
    "last": "Last label",
    "frequency": "Wallet frequency",
    "crowd": "Crowd vote",
    "boosted": "Boosted trees",
}
_CONTROLS = {
    "own": "reworded prompt",
    "none": "no history",
    "other-markets": "other markets only",
    "other-events": "other events only",
    "swapped": "another wallet",
}
_NO_INTERFACE = "Its column has no heading. Put its interface in the file's name, as in mine-direct.csv."


class RowKey(NamedTuple):
    method: str
    control: str | None = None

    @property
    def is_baseline(self) -> bool:
        return self.method.startswith(BASELINE)

    @property
    def label(self) -> str:
        """In words for a paper's reader."""
        name = self.method.removeprefix(BASELINE)
        if self.is_baseline:
            name = _BASELINES.get(name, f"Always {name}")
        if not self.control:
            return name
        return f"{name}, {_CONTROLS.get(self.control, self.control.replace(':', ' '))}"


class Column(NamedTuple):
    config: str
    interface: str
    """Empty for plain files that do not say which interface they answer."""
    cells: dict[RowKey, Entry]
    rivals: list[Entry]
    """The baselines, or the method that gains are to be measured against."""

    def reference(self, metric: Metric) -> Entry | None:
        """What the column's gains in this metric are over."""
        return best(self.rivals, metric)

    def lead(self, entry: Entry, metric: Metric) -> int:
        """1 if the entry's figure is surely higher than that of the reference, -1 if it is lower, and otherwise 0."""
        reference = self.reference(metric)
        gain = entry.minus(reference, metric.name)
        if reference and gain and verdict(metric, gain, entry.runs, reference.runs):
            return gain.sign()
        return 0


def best(entries: Iterable[Entry], metric: Metric) -> Entry | None:
    choose = max if metric.higher_is_better else min
    scored = [entry for entry in entries if metric.name in entry.draws]
    return choose(scored, key=lambda entry: entry.draws[metric.name].value, default=None)


class Panel(NamedTuple):
    board: Board
    metrics: list[Metric]
    columns: list[Column]
    rows: list[RowKey]
    """The baselines and then the other methods, each followed by its controls."""


def require_metrics(names: Sequence[str], splits: Mapping[Task, Sequence[str]]) -> None:
    """Refuse a name that is no metric of any of these tasks."""
    known = [*TOKENS]
    for task in splits:
        known += [metric.name for metric in task.metrics(splits[task])]
    for name in names:
        if name not in known:
            raise unknown_name("metric", name, known, "--metric")


class MainTable:
    def __init__(
        self, boards: Sequence[Board], against: str | None, metrics: Sequence[str], gaps: Sequence[Gap]
    ) -> None:
        self.against = against
        self.reference_name = RowKey(against).label if against else "the best baseline"
        self.gaps = gaps
        boards = _one_for_each_task(boards)
        require_metrics(metrics, {board.task: board.first.data.splits for board in boards})
        self.panels = [self._panel(board, metrics) for board in boards]
        self.entries = [entry for _, _, entry in self.cells()]
        for metric in metrics:
            if not any(metric in entry.draws for entry in self.entries):
                warn(f"No method has {metric}, so the table leaves it out.")
        names = [entry.name for entry in self.entries if not entry.control] + [gap["method"] for gap in gaps]
        if against is not None and against not in names:
            raise unknown_name("method", against, dict.fromkeys(names), "--against")

    def _panel(self, board: Board, names: Sequence[str]) -> Panel:
        """It has those of the named metrics that any entry has, or else the task's headline.

        Each config with an entry gets a column, in the benchmark's order.
        """
        measured: dict[str, Metric] = {}
        for entry in board.entries:
            measured |= {metric.name: metric for metric in entry.metrics}
        metrics = [measured[name] for name in dict.fromkeys(names) if name in measured] or board.first.headline
        data = board.first.data
        task = str(data.found.spec.task)
        interfaces = {spec.name: spec.interface for spec in data.benchmark.configs if spec.task == task}
        interfaces.setdefault(task, "")
        rows = [RowKey(entry.name, entry.control) for entry in board.entries]
        columns = []
        for config, interface in interfaces.items():
            cells = {RowKey(entry.name, entry.control): entry for entry in board.entries if entry.config == config}
            rivals = []
            for entry in cells.values():
                is_wanted = entry.name == self.against if self.against else entry.is_baseline
                if is_wanted and not entry.control:
                    rivals.append(entry)
            rows += [RowKey(gap["method"], gap["control"]) for gap in self.gaps if gap["config"] == config]
            if cells:
                columns.append(Column(config, interface or "", cells, rivals))
        order = [BASELINE + name for name in board.task.baselines] + [row.method for row in rows]
        rows.sort(key=lambda row: (order.index(row.method), bool(row.control)))
        return Panel(board, metrics, columns, list(dict.fromkeys(rows)))

    def cells(self) -> Iterator[tuple[RowKey, Column, Entry]]:
        for panel in self.panels:
            for row, column in product(panel.rows, panel.columns):
                if row in column.cells:
                    yield row, column, column.cells[row]

    def warnings(self) -> list[str]:
        """What the table's author must know. Each is given once, with the names of all that it is about."""
        named = []
        for panel in self.panels:
            named += [(note, panel.board.task.name) for note in panel.board.notes]
        by_method = grouped((entry.name, entry) for entry in self.entries)
        for row, column, entry in self.cells():
            if entry.is_given and not entry.interface:
                named.append((_NO_INTERFACE, row.method))
            for note in entry.notes:
                is_general = all(note in other.notes for other in by_method[row.method])
                named.append((note, row.method if is_general else f"{row.label} on {column.config}"))
        return with_names(named)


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
    return sorted(chosen, key=lambda board: board.task.name)
