"""JSON and JSON Lines, value by value, each with its line.

`json` parses each value. Only the outermost list is walked here, since no library says on which line an item is, and
those that give one item at a time refuse NaN and long token ids.
"""

import itertools
import json
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from behaviorkit.base.errors import FileError
from behaviorkit.files.documents import FIX_JSON, MAX_DEPTH, json_fault, read_text, require_shallow
from behaviorkit.files.opening import InputFile
from behaviorkit.files.rows import (
    MAX_COLUMNS,
    Batch,
    Broken,
    NumberedCells,
    NumberedRow,
    RowFile,
    as_text,
    fold,
    to_batches,
)

ENVELOPES = ("data", "result", "results", "rows", "records", "items")
"""The usual keys under which an object holds its rows."""
_SPACE = re.compile(r"[\s\ufeff\x1a]*")
_PLAIN = json.JSONDecoder()


def is_lines(file: InputFile) -> bool:
    """Whether each row has a line of its own. Any other JSON is read into memory whole."""
    first, ended, _ = file.start().partition("\n")
    return not first.startswith("[") and not (ended and first.rstrip().endswith(("{", "[", ",", ":")))


def texts(file: InputFile) -> Iterator[tuple[int, str]]:
    """The parts of the file that hold whole values, with their lines: each line, or else all of it."""
    if is_lines(file):
        for number, line in enumerate(file.open_lines(), 1):
            yield number, line.removesuffix("\n")
    else:
        yield 1, read_text(file, limit=sys.maxsize)


def values_in(
    text: str, file: InputFile, line: int, decoder: json.JSONDecoder = _PLAIN, open_lists: bool = True
) -> Iterator[tuple[int, Any]]:
    """Each value in a text that starts on `line`, with its line. With `open_lists`, a list gives each of its items."""
    at = _after_space(text, 0)
    counted_to = items = 0
    in_list = False
    while at < len(text) or in_list:
        line += text.count("\n", counted_to, at)
        counted_to = at
        if open_lists and text.startswith("]" if in_list else "[", at):
            in_list = not in_list
            at = _after_space(text, at + 1)
            continue
        try:
            value, end = decoder.raw_decode(text, at)
            if text.count("[", at, end) + text.count("{", at, end) > MAX_DEPTH:
                require_shallow(value)
            at = _after_space(text, end)
            if in_list and text.startswith(",", at):
                at = _after_space(text, at + 1)
            elif in_list and not text.startswith("]", at):
                raise json.JSONDecodeError("a comma is missing", text, at)
        except (ValueError, RecursionError) as error:
            reason = json_fault(error) + (f", after {items:,} whole rows" if in_list else "")
            raise FileError(file, reason, FIX_JSON, f"line {line}") from None
        yield line, value
        items += 1


def _after_space(text: str, at: int) -> int:
    return _SPACE.match(text, at).end()  # type: ignore[union-attr]


def keys_of_rows(document: dict[str, Any]) -> list[str]:
    """The keys under which an object has a list of objects."""
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    return [key for key, items in lists.items() if all(isinstance(item, dict) for item in items)]


class JsonFile(RowFile):
    def __init__(self, file: InputFile, expected: Collection[str]) -> None:
        super().__init__(file)
        self._expected = expected
        first = list(itertools.islice(self.records(), 1000))
        rows = [record for record in first if not isinstance(record, Broken)]
        self.columns = list(dict.fromkeys(key for _, row in rows for key in itertools.islice(row, MAX_COLUMNS)))
        for record in first:
            if isinstance(record, Broken) and not self.columns:
                raise FileError(file, record.reason, FIX_JSON, f"line {record.line}")
        if len(dict(rows)) < len(rows):
            self.unit = "row"  # many rows share a line, so a line's number would not find one

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        return to_batches(self._cells(columns), columns, columns)

    def _cells(self, columns: Sequence[str]) -> Iterator[NumberedCells | Broken]:
        by_row = self.unit == "row"
        for number, record in enumerate(self.records(), 1):
            if isinstance(record, Broken):
                yield replace(record, line=number) if by_row else record
            else:
                line, row = record
                yield number if by_row else line, [as_text(row.get(name)) for name in columns]

    def records(self) -> Iterator[NumberedRow]:
        is_by_line = is_lines(self.file)
        for start, text in texts(self.file):
            try:
                for line, value in values_in(text, self.file, start):
                    yield from self._rows(line, value)
            except FileError as error:
                if not is_by_line:
                    raise
                yield Broken(start, error.reason, text.strip())

    def _rows(self, line: int, value: Any) -> Iterator[NumberedRow]:
        if isinstance(value, list):
            for item in value:
                yield from self._rows(line, item)
        elif not isinstance(value, dict):
            yield Broken(line, "not a JSON object", json.dumps(value))
        elif (inside := self._contents(value)) is not None:
            yield from self._rows(line, inside)
        else:
            yield line, value

    def _contents(self, value: dict[str, Any]) -> list[Any] | None:
        """The rows that an envelope holds, or None if `value` is a row itself."""
        keys = keys_of_rows(value)
        is_nested = isinstance(value.get("data"), dict)
        if not (keys or is_nested) or any(fold(key) in self._expected for key in value if key not in ("id", "data")):
            return None
        for key in ENVELOPES:
            if key in keys:
                return value[key]
        if self._expected and len(keys) == 1:
            return value[keys[0]]
        return self._contents(value["data"]) if self._expected and is_nested else None
