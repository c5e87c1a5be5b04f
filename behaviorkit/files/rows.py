"""What the readers of all formats have in common."""

import functools
import itertools
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from behaviorkit.base.errors import FileError
from behaviorkit.files.opening import InputFile

HEADER_SEARCH = 100
"""The header must be among this many rows that are not empty."""
MAX_COLUMNS = 20_000
_BATCH_ROWS = 32_768
_BATCH_CHARACTERS = 32 << 20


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

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        """The `columns` of all rows, in pieces of bounded size. Only Parquet gives other types than text."""
        return to_batches(self.records(), columns)


def to_batches(records: Iterator[NumberedRow], columns: Sequence[str]) -> Iterator[Batch]:
    while True:
        lines, cells, broken, size = [], [], [], 0
        for record in itertools.islice(records, _BATCH_ROWS):
            if isinstance(record, Broken):
                broken.append(record)
                size += len(record.text)
            else:
                lines.append(record[0])
                cells.append([as_text(record[1].get(name)) for name in columns])
                size += sum(map(len, cells[-1]))
            if size > _BATCH_CHARACTERS:
                break
        if not lines and not broken:
            return
        table = pa.table({name: text_array([row[at] for row in cells]) for at, name in enumerate(columns)})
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
    names: dict[str, int] = {}
    for at, cell in enumerate(cells):
        name = cell.strip().strip("\ufeff")
        if name in names and fold(name) in expected:
            raise FileError(file, f'two columns are named "{name}"', "Remove or rename one.", f"line {line}")
        names.setdefault(name, at)
    places = {at: name for name, at in names.items()}
    return [places.get(at, "") for at in range(len(cells))]


class Header:
    """Puts rows of cells under a header's names, passing over empty rows and the header's repeats."""

    def __init__(self, names: list[str], may_repeat: bool = True) -> None:
        self.names = names
        self._folded = {fold(name): name for name in names if name and may_repeat}
        self._current = names

    @property
    def reordered(self) -> bool:
        """Whether the latest repeat had the columns in another order."""
        return self._current != self.names

    def record(self, line: int, cells: Sequence[str], delimiter: str = ",") -> NumberedRow | None:
        first = next((cell for cell in cells if cell.strip()), None)
        if first is None:
            return None
        if len(first) < 200 and fold(first) in self._folded and set(map(fold, cells)) >= self._folded.keys():
            self._current = [self._folded.get(fold(cell), "") for cell in cells]
            return None
        names = self._current
        if any(names[len(cells) :]) or any(cell.strip() for cell in cells[len(names) :]):
            return Broken(
                line, f"the header has {len(names)} cells, but this row has {len(cells)}", delimiter.join(cells)
            )
        return line, {name: cell for name, cell in zip(names, cells, strict=False) if name}
