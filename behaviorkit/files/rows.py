"""What the readers of all formats have in common."""

import functools
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from behaviorkit.base.errors import FileError
from behaviorkit.files.opening import InputFile

HEADER_SEARCH = 100
"""The header must be among this many rows that are not empty."""
MAX_COLUMNS = 20_000
BATCH_CHARACTERS = 8 << 20


@dataclass(frozen=True)
class Broken:
    """A row that cannot be split into its columns."""

    line: int
    reason: str
    text: str


@dataclass(frozen=True)
class Note:
    """What had to be assumed in order to read a dataset's file. `check` reports it under its `code`."""

    message: str
    code: str = "file-assumed"
    place: str = ""
    is_error: bool = False
    """The other way to read the file is as likely, and gives other rows."""
    setting: str = ""
    """The line for metadata/dataset.yaml that settles it."""

    def __str__(self) -> str:
        return f"{self.place}{self.place and ': '}{self.message}"


@dataclass
class Batch:
    table: pa.Table
    lines: np.ndarray
    broken: list[Broken] = field(default_factory=list)


NumberedRow = tuple[int, dict[str, Any]] | Broken
NumberedCells = tuple[int, list[str]]


@functools.lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A column's name without case, spaces or punctuation, so that "Proxy Wallet" is proxyWallet."""
    return re.sub(r"[\W_]+", "", name).casefold()


class RowFile(ABC):
    """A file of rows under named columns. It holds nothing open between calls."""

    unit = "line"
    """What the numbers in `Batch.lines` count."""

    def __init__(self, file: InputFile) -> None:
        self.file = file
        self.columns: list[str] = []
        self.metadata: dict[bytes, bytes] = {}

    @abstractmethod
    def records(self) -> Iterator[NumberedRow]:
        """The rows one by one."""

    @abstractmethod
    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        """The `columns` of all rows, in pieces of bounded size. Only Parquet gives other types than text."""


class Grid(RowFile):
    """A file of cells below a header, such as CSV or a sheet."""

    def __init__(self, file: InputFile, line: int, header: Sequence[str], expected: Collection[str]) -> None:
        super().__init__(file)
        self.names = column_names(file, line, header, expected)
        self.columns = [name for name in self.names if name]

    @abstractmethod
    def rows(self) -> Iterator[NumberedCells | Broken]:
        """The rows, with one cell for each of `names`."""

    def records(self) -> Iterator[NumberedRow]:
        for row in self.rows():
            if isinstance(row, Broken):
                yield row
            else:
                line, cells = row
                yield line, {name: cell for name, cell in zip(self.names, cells, strict=True) if name}

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        return to_batches(self.rows(), self.names, columns)


def to_batches(rows: Iterator[NumberedCells | Broken], names: Sequence[str], columns: Sequence[str]) -> Iterator[Batch]:
    """The `columns` of rows that have one cell for each of `names`."""
    while True:
        lines, cells, broken, size = [], [], [], 0
        for row in rows:
            if isinstance(row, Broken):
                broken.append(row)
                size += len(row.text)
            else:
                lines.append(row[0])
                cells += row[1]
                size += len(",".join(row[1]))
            if size > BATCH_CHARACTERS:
                break
        if not lines and not broken:
            return
        table = pa.table({name: text_array(cells[names.index(name) :: len(names)]) for name in columns})
        yield Batch(table, np.array(lines, np.int64), broken)


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return "0x" + value.hex()
    return "" if value is None else str(value)


def text_array(values: Sequence[str]) -> pa.Array:
    try:
        return pa.array(values, pa.string())
    except UnicodeEncodeError:  # JSON can hold half a surrogate pair; Arrow cannot
        return pa.array([value.encode(errors="replace").decode() for value in values], pa.string())


def header_score(cells: Sequence[str], expected: Collection[str]) -> int:
    """How like a header a row is: by the expected names in it or, if none is expected, by its width."""
    names = {fold(cell) for cell in cells if len(cell) < 200} - {""}
    return sum(name in expected for name in names) if expected else len(names)


def column_names(file: InputFile, line: int, cells: Sequence[str], expected: Collection[str]) -> list[str]:
    """The header's names, trimmed. A nameless or repeated column gets "", and is not read."""
    if len(cells) > MAX_COLUMNS:
        reason = f"over the limit of {MAX_COLUMNS:,} columns"
        raise FileError(file, reason, "Check that this is the right file.", f"line {line}")
    names, seen = [], set()
    for cell in cells:
        name = cell.strip().strip("\ufeff")
        if name in seen and fold(name) in expected:
            raise FileError(file, f'two columns are named "{name}"', "Remove or rename one.", f"line {line}")
        names.append("" if name in seen else name)
        seen.add(name)
    return names


def is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


def under_header(
    rows: Iterable[NumberedCells], names: list[str], delimiter: str = ",", may_repeat: bool = True
) -> Iterator[NumberedCells | Broken]:
    """Give each row one cell for each of `names`. Empty rows are passed over.

    So are the header's repeats, if it `may_repeat`. They may have the columns in another order, as in joined files.
    """
    by_fold = {fold(name): name for name in names if name}
    if not by_fold:
        return
    lowered = {"", *map(str.lower, names)}
    probe = names.index(next(filter(None, names)))
    order = names
    for line, cells in rows:
        if order == names and len(cells) == len(names) and cells[probe].strip().lower() not in lowered:
            yield line, cells  # nearly every row: it is plainly neither empty nor a header
        elif is_blank(cells):
            continue
        elif may_repeat and _is_header(cells, by_fold):
            order = [by_fold.get(fold(cell), "") for cell in cells]
        elif any(order[len(cells) :]) or not is_blank(cells[len(order) :]):
            reason = f"the header has {len(order)} cells, but this row has {len(cells)}"
            yield Broken(line, reason, delimiter.join(cells))
        else:
            by_name = dict(zip(order, cells, strict=False))
            yield line, [by_name.get(name, "") for name in names]


def _is_header(cells: Sequence[str], folded: Collection[str]) -> bool:
    """Whether a row has all of these names, and starts with one."""
    return header_score(cells, folded) == len(folded) and fold(next(filter(str.strip, cells))) in folded
