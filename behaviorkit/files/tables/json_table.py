"""A dataset's JSON or JSON Lines file: where its rows are, and a type for each column."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeAlias

import pyarrow as pa

from behaviorkit.base.errors import FileError
from behaviorkit.base.wording import first_few
from behaviorkit.base.work import cached
from behaviorkit.files import jsonfile
from behaviorkit.files.rows import MAX_COLUMNS, Note
from behaviorkit.files.tables import json_lines
from behaviorkit.files.tables.json_columns import JsonColumn
from behaviorkit.files.tables.scans import Scan, schema_of
from behaviorkit.files.tables.table import BATCH_ROWS, OpenWriter, Outline, TableFile
from behaviorkit.files.values import from_values

KEYS_LEFT = "the keys beside its rows are not in the table"
_Objects: TypeAlias = list[dict[str, Any]]
_Part: TypeAlias = pa.Table | _Objects
"""Some of the rows: as Arrow read them, or else as Python did."""
_Lost: TypeAlias = dict[str, str]
"""What is not kept, with its first place."""


class NotATableError(FileError):
    """A .json file that is valid, and holds something other than rows."""


class JsonTable(TableFile):
    @cached
    def columns(self) -> list[str]:
        return list(dict.fromkeys(key for row in itertools.islice(self._objects({}), 1000) for key in row))

    @cached
    def rows(self) -> int:
        """Rows that are each a line are counted without parsing them, unless that has been done."""
        if "scan" in vars(self) or not self._is_lines():
            return self.scan.rows
        return sum(not line.isspace() for line in self.file.open_lines())

    @cached
    def outline(self) -> Outline:
        if self.format != "json" or self.reading.field:
            return Outline()
        start = self.file.start()
        if not start.startswith("{"):
            return Outline(is_unusual=bool(re.match(r"\[\s*\[", start)))
        (_, document), *others = itertools.islice(self._values(jsonfile.texts(self.file), {}), 2)
        if others:
            return Outline()
        keys = [key for key, rows in document.items() if rows] if all(map(_is_rows, document.values())) else []
        return Outline(_is_by_id(document), keys)

    def _scan(self) -> Scan:
        survey = _Survey(self)
        for _ in survey.parts():
            pass
        return survey.scan()

    def scan_and_save(self, open_writer: OpenWriter) -> None:
        """In one pass, if the first rows show all the types."""
        survey = _Survey(self)
        parts = survey.parts()
        first = list(itertools.islice(parts, 2))
        schema = survey.schema
        with open_writer(schema) as writer:
            for part in itertools.chain(first, parts):
                if survey.schema is schema:
                    writer.write_table(self._as_table(part, schema))
        self.scan = survey.scan()
        if survey.schema is not schema:
            self.save(open_writer, survey.schema)

    def batches(self, schema: pa.Schema, rows: int = BATCH_ROWS) -> Iterator[pa.RecordBatch]:
        for part in self.parts(partial(json_lines.parsed, schema=schema, other_keys_fit=True), {}):
            yield from self._as_table(part, schema).combine_chunks().to_batches(rows)

    def _as_table(self, part: _Part, schema: pa.Schema) -> pa.Table:
        return self._typed(part, schema, _column) if isinstance(part, list) else part

    def _is_lines(self) -> bool:
        """Whether its name and its first line both say that each line is one object."""
        self.file.require_promised_gzip()
        return self.format != "json" and jsonfile.is_lines(self.file)

    def is_plain(self) -> bool:
        return self._is_lines() or bool(self.format == "json" and re.match(r"\[\s*[{\]]", self.file.start()))

    def parts(self, parse: Callable[[json_lines.Chunk], pa.Table | None], lost: _Lost) -> Iterator[_Part]:
        """The rows in parts of bounded size: as a table where `parse` gives one, else as objects."""
        if not self._is_lines():
            objects = self._objects(lost)
            while rows := list(itertools.islice(objects, BATCH_ROWS)):
                yield rows
            return
        for chunk in json_lines.chunks(self.file):
            if table := parse(chunk):
                yield table
                continue
            lines = enumerate(chunk.content.decode().split("\n"), chunk.first_line)
            if rows := [self._require(dict, line, row) for line, row in self._values(lines, lost)]:
                yield rows

    def _values(self, texts: Iterable[tuple[int, str]], lost: _Lost) -> Iterator[tuple[int, Any]]:
        decoder = _decoder(lost)
        open_lists = self.format == "json"
        for line, text in texts:
            try:
                yield from jsonfile.values_in(text, self.file, line, decoder, open_lists)
            except FileError:
                self.file.kind()  # which names a web page, an archive or a code fence
                raise

    def _objects(self, lost: _Lost) -> Iterator[dict[str, Any]]:
        """Every row, whatever the file's layout."""
        self.file.require_promised_gzip()
        values = self._values(jsonfile.texts(self.file), lost)
        first = list(itertools.islice(values, 2))
        if not first:
            return
        line, value = first[0]
        is_alone = len(first) == 1
        if self.format == "json":
            is_document = is_alone and self.file.start().startswith("{")
            if is_document or not isinstance(value, dict | list):
                first = [(line, row) for row in self._rows_inside(value, lost)]
        elif is_alone and _is_rows(value):
            self.on_note(self.file, Note("is one list and not JSON Lines, and each item was read as a row."))
            first = [(line, row) for row in value]
        are_lists = first and isinstance(first[0][1], list)
        header = self.reading.header
        for line, row in itertools.chain(first, values):
            if are_lists:
                cells = self._require(list, line, row)
                yield {header[at] if at < len(header) else str(at): cell for at, cell in enumerate(cells)}
            else:
                yield self._require(dict, line, row)

    def _require(self, kind: type, line: int, row: Any) -> Any:
        if not isinstance(row, kind):
            reason = f"not a JSON {'list' if kind is list else 'object'}"
            raise FileError(self.file, reason, "Write one JSON object for each row.", f"line {line}")
        return row

    def _rows_inside(self, document: Any, lost: _Lost) -> list[Any]:
        """The rows of a .json file that is one object: those by id, or those under one of its keys."""
        document = document if isinstance(document, dict) else {}
        if not self.reading.field and _is_by_id(document):
            name = "id"
            while any(name in row for row in document.values()):
                name = f"_{name}"
            return [{name: key, **row} for key, row in document.items()]
        key = self.reading.field or _key_of_rows(document)
        if not _is_rows(document.get(key)):
            reason = f'has no list of rows under "{key}"' if key else "is JSON, but no list of rows"
            raise NotATableError(self.file, reason, "Save it as a list of objects.")
        if others := [other for other in document if other != key]:
            lost[KEYS_LEFT] = f"key {first_few(others)}"
        return document[key]


class _Survey:
    """One reading of a file, in which its types are found."""

    def __init__(self, table: JsonTable) -> None:
        self.schema = pa.schema([])
        """The narrowest that holds the parts so far. It stays the same object until a part widens it."""
        self._table = table
        self._root = JsonColumn(dict(table.reading.types))
        self._lost: _Lost = {}
        self._rows = 0

    def parts(self) -> Iterator[_Part]:
        for part in self._table.parts(self._parse, self._lost):
            self._rows += len(part)
            if isinstance(part, list):
                self._widen(part)
            yield part

    def _parse(self, chunk: json_lines.Chunk) -> pa.Table | None:
        """The chunk's rows, unless Python could learn something new from them."""
        part = json_lines.parsed(chunk, self.schema, other_keys_fit=False)
        for name, column in self._root.fields.items():
            has_gaps = any(inner.has_gaps for inner in (column, *column.inside()))
            if part and not has_gaps and json_lines.has_null_field(part[name]):
                return None
        return part

    def _widen(self, rows: _Objects) -> None:
        root = self._root
        root.add(rows)
        if len(root.fields) > MAX_COLUMNS:
            reason = f"over the limit of {MAX_COLUMNS:,} columns"
            raise FileError(self._table.file, reason, "Give every row the same keys.")
        schema = schema_of(root.fields.values(), root.inside())
        if not schema.equals(self.schema, check_metadata=True):
            self.schema = schema

    def scan(self) -> Scan:
        table = self._table
        return Scan(self._rows, self.schema, table.format, None, table.is_plain(), [*self._root.inside()], self._lost)


def _decoder(lost: _Lost) -> json.JSONDecoder:
    """One for which a bare NaN is null."""

    def constant(word: str) -> float | None:
        if word != "NaN":
            return float(word)
        lost["a bare NaN became null"] = ""
        return None

    def pairs(items: list[tuple[str, Any]]) -> dict[str, Any]:
        value = dict(items)
        if len(value) < len(items):
            [(key, _)] = Counter(key for key, _ in items).most_common(1)
            lost.setdefault("an object has a key twice, and only its last value was read", f"key {key}")
        return value

    return json.JSONDecoder(parse_constant=constant, object_pairs_hook=pairs)


def _column(rows: _Objects, field: pa.Field) -> pa.Array:
    name = field.name
    return from_values([row.get(name) for row in rows], field.type)


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(row, dict | list) for row in value)


def _is_by_id(document: dict[str, Any]) -> bool:
    return bool(document) and all(isinstance(row, dict) for row in document.values())


def _key_of_rows(document: dict[str, Any]) -> str | None:
    """One of the usual keys that has rows, or else the only key that has."""
    keys = [key for key in jsonfile.keys_of_rows(document) if document[key]]
    for key in jsonfile.ENVELOPES:
        if key in keys:
            return key
    return keys[0] if len(keys) == 1 else None
