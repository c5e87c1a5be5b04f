"""JSON and JSON Lines, read a row at a time: a list, rows or pages one after another, or an API's envelope."""

import itertools
import json
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from behaviorkit.base.errors import InputError
from behaviorkit.files.opening import MAX_LINE, open_text, read_text
from behaviorkit.files.rows import MAX_COLUMNS, Batch, Broken, Record, RowFile, fold, to_batches

MAX_DEPTH = 200
BUFFER = 1 << 20
_ENVELOPES = ("data", "result", "results", "rows", "records", "items")
_SPACE = re.compile(r"[\s\ufeff\x1a]*")
_DECODER = json.JSONDecoder()


def _too_deep(place: str) -> InputError:
    return InputError(f"{place}: nested over {MAX_DEPTH} levels deep, which is the limit. Check that this is data.")


def _check_depth(value: Any, place: str) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nested = [one for one in level if isinstance(one, list | dict)]
        if not nested:
            return
        level = [item for one in nested for item in (one.values() if isinstance(one, dict) else one)]
    raise _too_deep(place)


def _reason(error: ValueError) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return "a number has thousands of digits"
    if error.msg.startswith("Unterminated string") or re.fullmatch(r"[\w.+\\-]*\s*", error.doc[error.pos :][:64]):
        return "the JSON is cut short"
    return f"not valid JSON ({error.msg.removesuffix(' at')})"


def read_json(path: Path) -> Any:
    """A file that is one JSON value."""
    try:
        value = json.loads(read_text(path).lstrip("\ufeff"))
    except RecursionError:
        raise _too_deep(str(path)) from None
    except InputError:
        raise
    except ValueError as error:
        line = getattr(error, "lineno", 1)
        raise InputError(f"{path}, line {line}: {_reason(error)}. Fix the file, or get it again.") from None
    _check_depth(value, str(path))
    return value


class _Scanner:
    """Takes JSON values off a stream, holding little more than one in memory."""

    def __init__(self, path: Path, text: IO[str]) -> None:
        self.line = 1
        self._path, self._text = path, text
        self._buffer, self._at = "", 0

    def _more(self) -> bool:
        held = len(self._buffer) - self._at
        if held > MAX_LINE:
            raise InputError(
                f"{self._path}, line {self.line}: one JSON value is over the limit of {MAX_LINE >> 20} MiB. "
                "Save the rows as a plain list, or as JSON Lines."
            )
        more = self._text.read(max(BUFFER, held))
        self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def advance(self, count: int) -> None:
        self.line += self._buffer.count("\n", self._at, self._at + count)
        self._at += count

    def peek(self) -> str:
        """The next character after white space, or "" at the end."""
        while True:
            self.advance(len(_SPACE.match(self._buffer, self._at)[0]))  # type: ignore[index]
            if self._at < len(self._buffer) or not self._more():
                return self._buffer[self._at : self._at + 1]

    def value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
            except RecursionError:
                raise _too_deep(f"{self._path}, line {self.line}") from None
            except json.JSONDecodeError as error:
                at_end = error.msg.startswith("Unterminated string") or error.pos > len(self._buffer) - 16
                if not at_end or not self._more():
                    raise
            else:
                if self._buffer.count("[", self._at, end) + self._buffer.count("{", self._at, end) > MAX_DEPTH:
                    _check_depth(value, f"{self._path}, line {self.line}")
                self.advance(end - self._at)
                return value

    def rest_of_line(self) -> str:
        while (end := self._buffer.find("\n", self._at)) < 0 and self._more():
            pass
        text = self._buffer[self._at : end if end >= 0 else None]
        self.advance(len(text))
        return text


class JsonFile(RowFile):
    def __init__(self, path: Path, expected: Collection[str]) -> None:
        super().__init__(path)
        self._expected = expected
        lines, broken = [], []
        keys: dict[str, None] = {}
        for record in itertools.islice(self.records(), 1000):
            if isinstance(record, Broken):
                broken.append(record)
            else:
                lines.append(record[0])
                keys.update(dict.fromkeys(itertools.islice(record[1], MAX_COLUMNS)))
        if broken and not keys:
            raise self._damaged(broken[0].line, broken[0].reason)
        self.columns = list(keys)
        if len(set(lines)) < len(lines):
            self.unit = "row"  # many rows share a line, so a line's number would not find one

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        records = self.records()
        if self.unit == "row":
            records = (
                Broken(number, one.reason, one.text) if isinstance(one, Broken) else (number, one[1])
                for number, one in enumerate(records, 1)
            )
        return to_batches(records, columns)

    def _damaged(self, line: int, reason: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {reason}. Fix the file, or get it again.")

    def records(self) -> Iterator[Record]:
        with open_text(self.path) as text:
            scanner = _Scanner(self.path, text)
            while start := scanner.peek():
                line = scanner.line
                if start == "[":
                    yield from self._list(scanner)
                    continue
                try:
                    value = scanner.value()
                except InputError:
                    raise
                except ValueError as error:
                    yield self._broken_line(scanner, error)
                else:
                    yield from self._rows(line, value)

    def _broken_line(self, scanner: _Scanner, error: ValueError) -> Broken:
        """In JSON Lines one bad line spoils no other. In a value that spans lines there is nowhere to go on from."""
        line, text = scanner.line, scanner.rest_of_line()
        if text.strip() == "{":
            raise self._damaged(line, f"in the object that starts here, {_reason(error)}")
        try:
            json.loads(text)
        except ValueError as own:
            error = own
        except RecursionError:
            raise _too_deep(f"{self.path}, line {line}") from None
        return Broken(line, _reason(error), text)

    def _list(self, scanner: _Scanner) -> Iterator[Record]:
        scanner.advance(1)
        count = 0
        while scanner.peek() != "]":
            line = scanner.line
            try:
                value = scanner.value()
            except InputError:
                raise
            except ValueError as error:
                raise self._damaged(line, f"{_reason(error)}, after {count:,} whole rows") from None
            count += 1
            yield from self._rows(line, value)
            after = scanner.peek()
            if after == ",":
                scanner.advance(1)
            elif after != "]":
                reason = "not valid JSON (a comma is missing)" if after else "the JSON is cut short"
                raise self._damaged(scanner.line, f"{reason}, after {count:,} whole rows")
        scanner.advance(1)

    def _rows(self, line: int, value: Any) -> Iterator[Record]:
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
        lists = {
            key: item
            for key, item in value.items()
            if isinstance(item, list) and all(isinstance(one, dict) for one in item)
        }
        if not lists and not isinstance(value.get("data"), dict):
            return None
        if any(fold(key) in self._expected for key in value if key not in ("id", "data")):
            return None
        if key := next((key for key in _ENVELOPES if key in lists), None):
            return lists[key]
        if not self._expected:
            return None
        if len(lists) == 1:
            return next(iter(lists.values()))
        return self._contents(value["data"]) if isinstance(value.get("data"), dict) else None
