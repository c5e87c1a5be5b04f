"""A report's figures at full precision: a line for each metric of each entry."""

from collections.abc import Iterator, Mapping, Sequence

from behaviorkit.files.writing import csv_text
from behaviorkit.run.results import TableRow
from behaviorkit.score.reports.boards import Board, Entry
from behaviorkit.score.reports.paper import Column, MainTable

Line = Mapping[str, object]


def table_rows(entry: Entry, column: Column | None) -> Iterator[TableRow]:
    """Only a column of the main table gives it gains."""
    for metric in entry.metrics:
        draws = entry.draws[metric.name]
        gain = entry.minus(column and column.reference(metric), metric.name)
        low, high = (gain and gain.interval()) or (None, None)
        yield TableRow(
            method=entry.name,
            config=entry.config,
            control=entry.control,
            metric=metric.name,
            **draws.estimate(),
            sd=draws.sd,
            gain=gain.value if gain else None,
            gain_low=low,
            gain_high=high,
        )


def leaderboard_csv(boards: Sequence[Board]) -> str:
    lines: list[Line] = []
    for board in boards:
        for entry in board.ranked:
            lines += _lines(entry, None)
    header = "task split rows origin model interface control answered metric value low high sd repeats with_number"
    return _csv(header.split(), lines)


def main_csv(main: MainTable) -> str:
    """It also has a line for each cell that could not be run."""
    lines: list[Line] = []
    for _, column, entry in main.cells():
        lines += _lines(entry, column)
    header = [*TableRow.__annotations__, "against", "repeats", "rows", "answered", "with_number", "origin", "reason"]
    return _csv(header, [*lines, *main.gaps])


def _lines(entry: Entry, column: Column | None) -> Iterator[Line]:
    """Each line has the columns of both layouts."""
    run = entry.first
    for metric, row in zip(entry.metrics, table_rows(entry, column), strict=True):
        reference = column and column.reference(metric)
        yield dict(
            row,
            task=run.task.name,
            split=run.data.split,
            rows=run.rows,
            origin=run.data.origin,
            model=entry.name,
            interface=entry.interface,
            against=reference and reference.name,
            repeats=len(entry.runs),
            answered=round(entry.answered),
            with_number=round(entry.with_number),
        )


def _csv(header: Sequence[str], lines: Sequence[Line]) -> str:
    return csv_text([header, *(map(line.get, header) for line in lines)])
