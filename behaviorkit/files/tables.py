"""A dataset's table files, in any format, as Arrow batches with every value as it was written.

A text file has no types of its own, so it is read twice: `scan` finds them, and `batches` gives the rows under them.
"""

import itertools
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from behaviorkit.base.errors import FileError, warn
from behaviorkit.base.secrets import redact
from behaviorkit.base.wording import first_few, grouped
from behaviorkit.base.work import cached
from behaviorkit.files import cells, jsonfile, values
from behaviorkit.files.delimited import DelimitedFile
from behaviorkit.files.opening import InputFile
from behaviorkit.files.parquetfile import open_parquet
from behaviorkit.files.rows import MAX_COLUMNS, Broken, Note

FORMATS = ("parquet", "jsonl", "ndjson", "jsonlines", "json", "csv", "tsv")
"""Where a table is there in several of these, the first is the one that is read."""
ENDING = re.compile(r"\.(parquet)$|\.(jsonl|ndjson|jsonlines|json|csv|tsv)(?:\.gz)?$", re.IGNORECASE)
PART = re.compile(r"(?P<file>(?P<stem>.+)\.json(?:\.gz)?)#(?P<key>\w[\w -]*)", re.IGNORECASE)
"""The path of a table that is one key of a JSON file, such as data.json#train."""
_LARGE = b"large_numbers"
_BATCH_ROWS = 4096
_Part: TypeAlias = pa.Table | list[dict[str, Any]]
_TypedPart: TypeAlias = tuple[_Part, pa.Schema]
_Column: TypeAlias = values.JsonColumn | cells.CsvColumn
KEYS_LEFT = "the keys beside its rows are not in the table"


class NotATableError(FileError):
    """A .json file that is valid, and holds something other than rows."""


def format_of(path: str) -> str | None:
    """The table format that a file's name promises."""
    ending = ENDING.search(path)
    return (ending[1] or ending[2]).lower() if ending else "json" if PART.fullmatch(path) else None


def is_parquet(path: str) -> bool:
    return format_of(path) == "parquet"


def is_json(path: str) -> bool:
    return "json" in (format_of(path) or "")


@dataclass(frozen=True)
class Scan:
    """What one file holds."""

    rows: int
    schema: pa.Schema
    """For a text file, the narrowest types that hold its values, and null where it has none."""
    format: str
    footer: Any = None
    """A Parquet file's metadata."""
    is_plain: bool = True
    """Whether a reader that goes by the file's name alone would find the same rows."""
    words: Mapping[str, set[str]] = field(default_factory=dict)
    """The words such as NA in each column, which become null unless the column is text in the end."""
    changes: Sequence[Note] = ()
    """What reading it does to its values, and where."""
    mark: str | None = None
    """The decimal mark of a CSV file."""
    decimals: Mapping[str, pa.Array] = field(default_factory=dict)
    """Some of the cells in each of a CSV file's columns of decimals."""

    @property
    def large(self) -> list[str]:
        """The columns with whole numbers that a float would change. A saved copy of the schema still tells them."""
        return json.loads((self.schema.metadata or {}).get(_LARGE, "[]"))

    def changes_under(self, schema: pa.Schema) -> Iterator[Note]:
        """All that happens to a text file's values when they get the types of `schema`, and where."""
        yield from self.changes
        own, final = values.kinds(self.schema), values.kinds(schema)
        with_new_keys = {name.rpartition(".")[0] for name in final if name not in own and not name.endswith("[]")}
        for name, kind in own.items():
            if final.get(name) == "string" and kind not in ("string", "null"):
                message = "values became text, since no other type also holds those of the other files"
                yield values.about_column(name, message)
            elif final.get(name, "string") != "string" and (words := sorted(self.words.get(name, ()))):
                yield Note(f"{' and '.join(map(json.dumps, words))} became null", "value-changed", f"column {name}")
            elif kind == "struct" and name in with_new_keys:
                yield values.about_column(name, values.KEYS_ADDED)


class Outline(NamedTuple):
    """What a .json file looks like, if not like the usual list of objects."""

    is_unusual: bool = False
    """It has rows by id, or rows that are lists. Such a file is as often a lookup or a matrix as a table."""
    keys: Sequence[str] = ()
    """The keys that hold rows, if it is an object of nothing but lists of rows."""


@dataclass(frozen=True)
class Reading:
    """What a dataset's owners say about how a text file is to be read."""

    header: Sequence[str] = ()
    """The column names of a CSV file that has no header, or of JSON rows that are lists."""
    quoted: bool = True
    delimiter: str = ""
    field: str = ""
    """The key of a .json file that holds its rows."""
    decimal_mark: str | None = None
    types: tuple[tuple[str, pa.DataType], ...] = ()


@dataclass
class TableFile:
    file: InputFile
    reading: Reading = Reading()
    on_note: Callable[[InputFile, Note], None] = lambda file, note: warn(f"{file}: {note}")

    @property
    def format(self) -> str:
        return format_of(str(self.file)) or ""

    @property
    def options(self) -> tuple[object, ...]:
        """All that decides which rows the bytes give."""
        return () if self.format == "parquet" else (self.format, self.reading, self.file.encoding)

    @cached
    def columns(self) -> list[str]:
        """The names of the columns. For JSON, they are those of the first rows."""
        if self.format == "parquet":
            with open_parquet(self.file) as parquet:
                return parquet.schema_arrow.names
        if "json" in self.format:
            return list(dict.fromkeys(key for row in itertools.islice(self._objects({}), 1000) for key in row))
        return self._delimited.columns

    @cached
    def rows(self) -> int:
        """Rows that are each a line are counted without parsing them, unless that has been done."""
        if "scan" in vars(self) or not self._is_json_lines():
            return self.scan.rows
        self.file.require_promised_gzip()
        with self.file.open_lines() as lines:
            return sum(not line.isspace() for line in lines)

    @cached
    def scan(self) -> Scan:
        if self.format == "parquet":
            with open_parquet(self.file) as parquet:
                return Scan(parquet.metadata.num_rows, parquet.schema_arrow, self.format, parquet.metadata)
        if "json" not in self.format:
            return self._scan_delimited()
        return self._scan_json(lambda parts: parts)

    def _scan_json(self, passing: Callable[[Iterator[_TypedPart]], Iterable[_TypedPart]]) -> Scan:
        """Find the types. All the rows go through `passing`, in parts."""
        table, lost = values.JsonColumn(dict(self.reading.types)), dict[str, str]()
        rows, schema = 0, pa.schema([])
        for part, schema in passing(self._typed_parts(table, lost)):  # noqa: B007
            rows += len(part)
        is_plain = self._is_json_lines() or bool(re.match(r"\[\s*[{\]]", self.file.start()) and self.format == "json")
        return self._scanned(rows, schema, list(table.inside()), is_plain, lost)

    def _scanned(
        self, rows: int, schema: pa.Schema, columns: Collection[_Column], is_plain: bool, lost: Mapping[str, str]
    ) -> Scan:
        changes = [Note(message, "value-changed", place) for message, place in lost.items()]
        changes += filter(None, (column.change for column in columns))
        words = {column.name: column.words for column in columns if column.words}
        return Scan(rows, schema, self.format, None, is_plain, words, changes)

    def _typed_parts(self, table: values.JsonColumn, lost: dict[str, str]) -> Iterator[_TypedPart]:
        """Each part of a JSON file, with the narrowest schema that holds it and all before it."""
        schema = pa.schema([])

        def parse(chunk: jsonfile.Chunk) -> pa.Table | None:
            part = jsonfile.parsed(chunk, schema, other_keys_fit=False)
            for name, column in table.fields.items():
                is_told = any(one.has_gaps for one in (column, *column.inside()))
                if part and not is_told and any(map(values.has_null_field, part[name].chunks)):
                    return None
            return part

        for part in self._json_parts(parse, lost):
            if isinstance(part, list):
                table.add(part)
                if len(table.fields) > MAX_COLUMNS:
                    reason = f"over the limit of {MAX_COLUMNS:,} columns"
                    raise FileError(self.file, reason, "Give every row the same keys.")
                schema = _schema(table.fields.values(), table.inside())
            yield part, schema

    def scan_and_save(self, open_writer: Callable[[pa.Schema], Any]) -> None:
        """Scan a JSON file and write its rows: in one pass, if the first rows show all the types."""
        saved = []

        def saving(parts: Iterator[_TypedPart]) -> Iterator[_TypedPart]:
            first = list(itertools.islice(parts, 2))
            schema = first[-1][1] if first else pa.schema([])
            # A part that Arrow read under a narrower schema cannot be converted without changing values.
            is_settled = all(isinstance(part, list) or part.schema == schema for part, _ in first)
            with open_writer(schema) as writer:
                for part, latest in itertools.chain(((part, schema) for part, _ in first), parts):
                    is_settled = is_settled and latest.equals(schema, check_metadata=True)
                    if is_settled:
                        writer.write_table(self._as_table(part, schema))
                    yield part, latest
            saved.append(is_settled)

        self.scan = self._scan_json(saving)
        if not all(saved):
            self.save(open_writer, self.scan.schema)

    def save(self, open_writer: Callable[[pa.Schema], Any], schema: pa.Schema) -> None:
        with open_writer(schema) as writer:
            for batch in self.batches(schema):
                writer.write_batch(batch)

    def _scan_delimited(self) -> Scan:
        reader = self._delimited
        stated = dict(self.reading.types)
        rows, columns = 0, [cells.CsvColumn(name, stated.get(name)) for name in reader.columns]
        for batch in self._batches_of_cells(reader):
            rows += batch.num_rows
            for column in columns:
                column.add(batch[column.name].combine_chunks())
        mark = self.reading.decimal_mark or cells.shown_mark(columns, reader.delimiter)
        for column in columns:
            column.mark = mark
        for note in (*reader.notes.values(), *reader.doubts()):
            self.on_note(self.file, note)
        is_usual = reader.delimiter == {"csv": ",", "tsv": "\t"}[self.format]
        is_plain = is_usual and self.reading.quoted and not self.reading.header and not reader.notes
        lost = {"a second column of one name was renamed": f"column {reader.renamed[0]}"} if reader.renamed else {}
        scan = self._scanned(rows, _schema(columns, columns), columns, is_plain, lost)
        return replace(scan, mark=mark, decimals={column.name: column.decimals for column in columns})

    def batches(
        self, schema: pa.Schema, rows: int = _BATCH_ROWS, row_groups: list[int] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """The rows in bounded batches. Only the columns of `schema` are read; one that the file lacks is null."""
        if self.format == "parquet":
            with open_parquet(self.file, buffer_size=1 << 20) as parquet:
                present = [name for name in schema.names if name in parquet.schema_arrow.names]
                for batch in parquet.iter_batches(rows, row_groups, present):
                    yield pa.record_batch([_conformed(batch, field) for field in schema], schema=schema)
        elif "json" in self.format:
            for part in self._json_parts(lambda chunk: jsonfile.parsed(chunk, schema, other_keys_fit=True), {}):
                yield from self._as_table(part, schema).combine_chunks().to_batches(rows)
        else:
            for batch in self._batches_of_cells(self._delimited):
                yield from self._as_table(batch, schema).to_batches()

    def _as_table(self, part: _Part, schema: pa.Schema) -> pa.Table:
        """Rows of JSON, or cells of CSV, under the types of `schema`."""
        if isinstance(part, pa.Table) and "json" in self.format:
            return part
        columns = []
        for one in schema:
            try:
                if isinstance(part, list):
                    columns.append(values.from_values([row.get(one.name) for row in part], one.type))
                elif one.name in part.column_names:
                    columns.append(cells.from_cells(part[one.name], one.type, self.scan.mark))
                else:
                    columns.append(pa.nulls(len(part), one.type))
            except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
                reason = f"a value is not {values.dtype(one.type)} ({redact(str(error))[:120]})"
                mend = "Correct it, or the column's type under `types` or in the config's other files."
                raise FileError(self.file, reason, mend, f"column {one.name}") from None
        return pa.table(columns, schema=schema)

    def row(self, number: int, schema: pa.Schema) -> pa.RecordBatch:
        """The row with this number, from 0. Of Parquet, only its row group is read."""
        groups = None
        if footer := self.scan.footer if self.format == "parquet" else None:
            groups = [0]
            while number >= (size := footer.row_group(groups[0]).num_rows):
                number, groups = number - size, [groups[0] + 1]
        for batch in self.batches(schema, 1024, groups):
            if number < len(batch):
                return batch.slice(number, 1)
            number -= len(batch)
        raise FileError(self.file, "changed while it was being read", "Run the command again.")

    @cached
    def row_numbers(self) -> list[str]:
        """The columns that are only the row numbers which pandas or R saved.

        A column of other numbers may be ids, so it must count the rows, from 0 or from 1.
        """

        def counts_rows(column: pa.Field) -> bool:
            numbers = pa.chunked_array((batch[0] for batch in self.batches(pa.schema([column]))), column.type)
            return any(np.array_equal(numbers, np.arange(len(numbers)) + start) for start in (0, 1))

        numbered = (one for one in self.scan.schema if is_index_name(one.name) and pa.types.is_integer(one.type))
        return [one.name for one in numbered if counts_rows(one)]

    @cached
    def _delimited(self) -> DelimitedFile:
        self.file.require_promised_gzip()
        if self.file.kind() in ("parquet", "workbook"):
            raise FileError(self.file, "is not text, as its name says", "Give it the ending of its format.")
        reading = self.reading
        return DelimitedFile(self.file, (), reading.header, reading.quoted, self.format == "tsv", reading.delimiter)

    def _batches_of_cells(self, reader: DelimitedFile) -> Iterator[pa.Table]:
        for batch in reader.batches(reader.columns):
            if batch.broken:
                mend = "Fix the row; a cell that holds the delimiter needs quotes."
                raise FileError(self.file, batch.broken[0].reason, mend, f"line {batch.broken[0].line}")
            yield batch.table

    def _is_json_lines(self) -> bool:
        """Whether its name and its first line both say that each line is one object."""
        return "json" in self.format and self.format != "json" and jsonfile.is_lines(self.file)

    @cached
    def outline(self) -> Outline:
        if self.format != "json" or self.reading.field:
            return Outline()
        if not self.file.start().startswith("{"):
            return Outline(is_unusual=bool(re.match(r"\[\s*\[", self.file.start())))
        first = list(itertools.islice(jsonfile.values(self.file), 2))
        if len(first) > 1 or isinstance(first[0], Broken):
            return Outline()
        document = first[0][1]
        keys = [key for key, rows in document.items() if rows] if all(map(_is_rows, document.values())) else []
        return Outline(_is_by_id(document), keys)

    def _objects(self, lost: dict[str, str]) -> Iterator[dict[str, Any]]:
        """Every row of a JSON file of any layout. `lost` gets what is not kept."""
        self.file.require_promised_gzip()
        found = jsonfile.values(self.file, jsonfile.table_decoder(lost), open_lists=self.format == "json")
        first = list(itertools.islice(found, 2))
        if first and not isinstance(first[0], Broken):
            line, value = first[0]
            is_document = len(first) == 1 and self.file.start().startswith("{")
            if self.format == "json" and (is_document or not isinstance(value, dict | list)):
                first = [(line, row) for row in self._rows_inside(value, lost)]
            elif self.format != "json" and len(first) == 1 and _is_rows(value):
                self.on_note(self.file, Note("is one list and not JSON Lines, and each item was read as a row."))
                first = [(line, row) for row in value]
        has_lists = bool(first) and not isinstance(first[0], Broken) and isinstance(first[0][1], list)
        return self._only_objects(itertools.chain(first, found), has_lists)

    def _only_objects(self, found: Iterable[tuple[int, Any] | Broken], has_lists: bool) -> Iterator[dict[str, Any]]:
        mend = "Write one JSON object for each row."
        for number, entry in enumerate(found):
            if isinstance(entry, Broken):
                if number == 0:
                    self.file.kind()  # which names a web page, an archive or a code fence
                raise FileError(self.file, entry.reason, mend, f"line {entry.line}")
            line, row = entry
            if not isinstance(row, list if has_lists else dict):
                raise FileError(self.file, f"not a JSON {'list' if has_lists else 'object'}", mend, f"line {line}")
            if has_lists:
                names = [*self.reading.header, *map(str, range(len(self.reading.header), len(row)))]
                row = dict(zip(names, row, strict=False))
            yield row

    def _rows_inside(self, document: Any, lost: dict[str, str]) -> list[Any]:
        """The rows of a .json file that is one object: those by id, or those under one of its keys."""
        document = document if isinstance(document, dict) else {}
        if not self.reading.field and _is_by_id(document):
            name = "id"
            while any(name in row for row in document.values()):
                name = f"_{name}"
            return [{name: key, **row} for key, row in document.items()]
        lists = [key for key, rows in jsonfile.lists_of_objects(document).items() if rows]
        usual = [key for key in jsonfile.ENVELOPES if key in lists]
        key = self.reading.field or next(iter(usual or (lists if len(lists) == 1 else ())), None)
        if not _is_rows(document.get(key)):
            reason = f'has no list of rows under "{key}"' if key else "is JSON, but no list of rows"
            raise NotATableError(self.file, reason, "Save it as a list of objects.")
        if others := [other for other in document if other != key]:
            lost[KEYS_LEFT] = f"key {first_few(others)}"
        return document[key]

    def _json_parts(self, parse: Callable[[jsonfile.Chunk], pa.Table | None], lost: dict[str, str]) -> Iterator[_Part]:
        """The rows in parts of bounded size: as a table where `parse` gives one, else as objects."""
        self.file.require_promised_gzip()
        if not self._is_json_lines():
            objects = self._objects(lost)
            yield from iter(lambda: list(itertools.islice(objects, _BATCH_ROWS)), [])
            return
        for chunk in jsonfile.chunks(self.file):
            if (table := parse(chunk)) is not None:
                yield table
                continue
            found = jsonfile.values_of(chunk, self.file, jsonfile.table_decoder(lost), open_lists=False)
            if rows := list(self._only_objects(found, has_lists=False)):
                yield rows


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(row, dict | list) for row in value)


def _is_by_id(document: dict[str, Any]) -> bool:
    return bool(document) and all(isinstance(row, dict) for row in document.values())


def _schema(columns: Iterable[_Column], nested: Iterable[_Column]) -> pa.Schema:
    large = [column.name for column in nested if column.is_large]
    fields = [(column.name, column.arrow()) for column in columns]
    return pa.schema(fields, {_LARGE: json.dumps(large)} if large else None)


def common_schema(scans: Iterable[Scan], declared: pa.Schema) -> pa.Schema:
    """One schema that holds every value of these files. A column of CSV that is `declared` as text stays text."""
    kinds: dict[str, list[pa.DataType]] = {}
    stored: set[str] = set()
    in_text: set[str] = set()
    large: set[str] = set()
    decimals: list[tuple[str, pa.Array]] = []
    wanted = {one.name: one.type for one in declared}
    for scan in scans:
        (stored if scan.format == "parquet" else in_text).update(scan.schema.names)
        large.update(scan.large)
        decimals += scan.decimals.items()
        for one in scan.schema:
            stays_text = scan.format in ("csv", "tsv") and wanted.get(one.name) == pa.string()
            kinds.setdefault(one.name, []).append(pa.string() if stays_text else one.type)
    for name, samples in grouped(decimals).items():
        if samples[1:] and cells.merged(pa.concat_arrays(samples)):
            kinds[name] = [pa.string()]
    common = []
    for name, some in kinds.items():
        kind = values.common_type(some)
        if name in in_text:
            kind = values.settled(kind, None if name in stored else wanted.get(name))
        inner = values.kinds([pa.field(name, kind)]) if large else {}
        common.append((name, pa.string() if any(inner.get(one) == "float64" for one in large) else kind))
    return pa.schema(common)


def _conformed(batch: pa.RecordBatch, field: pa.Field) -> pa.Array:
    if field.name not in batch.schema.names:
        return pa.nulls(batch.num_rows, field.type)
    if batch[field.name].type == field.type:
        return batch[field.name]
    try:
        return batch[field.name].cast(field.type)
    except (pa.ArrowNotImplementedError, pa.ArrowTypeError):
        return values.from_values(batch[field.name].to_pylist(), field.type)


def index_columns(files: Sequence[TableFile]) -> list[str]:
    """The columns that are only row numbers, in each of these files that has them."""
    names = dict.fromkeys(name for file in files for name in file.row_numbers)
    return [name for name in names if all(name in one.row_numbers for one in files if name in one.scan.schema.names)]


def is_index_name(name: str) -> bool:
    return bool(re.fullmatch(r"__index_level_\d+__|Unnamed: 0(\.\d+)?", name))


def hidden_by_pandas(schema: pa.Schema) -> list[str]:
    """The columns that pandas, and so mlcroissant, would take for the index of a Parquet file."""
    try:
        return [name for name in schema.pandas_metadata["index_columns"] if name in schema.names]
    except (TypeError, LookupError, ValueError):
        return []
