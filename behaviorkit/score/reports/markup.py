"""A table as it is shown, and how it is written in Markdown."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, zip_longest
from typing import NamedTuple

from behaviorkit.base.wording import markdown_text
from behaviorkit.score.notation import printable


class ShownValue(NamedTuple):
    value: str
    mark: str = ""
    sd: str = ""
    interval: str = ""
    is_best: bool = False


Cell = str | ShownValue
Rows = Sequence[Sequence[Cell]]


class Grid(NamedTuple):
    header: list[str]
    sections: Mapping[str, Rows]
    """The rows under each heading, which may be empty."""
    groups: Sequence[str] = ()
    """A heading above each column's own."""

    @property
    def spans(self) -> list[tuple[str, int]]:
        return [(name, len(list(columns))) for name, columns in groupby(self.groups)]

    @property
    def is_figure(self) -> list[bool]:
        rows, *_ = self.sections.values()
        return [isinstance(cell, ShownValue) for cell in rows[0]]


class ShownTable(NamedTuple):
    title: str
    caption: str
    grids: Sequence[Grid]
    notes: Sequence[str] = ()
    """Details that a paper need not print."""
    label: str = ""
    """What a paper refers to it by."""


def markdown(tables: Iterable[ShownTable]) -> str:
    parts = []
    for table in tables:
        parts.append(_cell(table.caption))
        parts += ["\n".join(_grid(grid)) for grid in table.grids]
        parts.append("\n".join(f"- {_cell(note)}" for note in table.notes))
    return "\n\n".join(parts) + "\n"


def _grid(grid: Grid) -> Iterator[str]:
    yield _line([": ".join(filter(None, names)) for names in zip_longest(grid.header, grid.groups)])
    yield "|" + "".join("--:|" if is_figure else "---|" for is_figure in grid.is_figure)
    for heading, rows in grid.sections.items():
        if heading:
            yield f"| *{heading}* |" + " |" * (len(grid.header) - 1)
        yield from map(_line, rows)


def _line(cells: Sequence[Cell]) -> str:
    return f"| {' | '.join(map(_cell, cells))} |"


def _cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return markdown_text(printable(cell))
    value = f"**{cell.value}**" if cell.is_best else cell.value
    return " ".join(filter(None, [value + cell.mark, cell.sd, cell.interval]))
