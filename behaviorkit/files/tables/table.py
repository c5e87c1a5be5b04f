"""What a table file of any format can be asked."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from behaviorkit.base.errors import FileError, warn
from behaviorkit.base.secrets import redact
from behaviorkit.base.work import cached
from behaviorkit.files.opening import InputFile
from behaviorkit.files.rows import Note
from behaviorkit.files.tables.formats import format_of
from behaviorkit.files.tables.scans import Scan
from behaviorkit.files.values import dtype

BATCH_ROWS = 4096
OpenWriter = Callable[[pa.Schema], Any]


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
class TableFile(ABC):
    file: InputFile
    reading: Reading = Reading()
    on_note: Callable[[InputFile, Note], None] = lambda file, note: warn(f"{file}: {note}")

    @property
    def format(self) -> str:
        return format_of(str(self.file)) or ""

    @property
    def options(self) -> tuple[object, ...]:
        """All that decides which rows the bytes give."""
        return self.format, self.reading, self.file.encoding

    @property
    def columns(self) -> list[str]:
        """The names of the columns. For JSON, they are those of the first rows."""
        return self.scan.schema.names

    @property
    def rows(self) -> int:
        return self.scan.rows

    @property
    def outline(self) -> Outline:
        return Outline()

    @cached
    def scan(self) -> Scan:
        return self._scan()

    @abstractmethod
    def _scan(self) -> Scan: ...

    @abstractmethod
    def batches(self, schema: pa.Schema, rows: int = BATCH_ROWS) -> Iterator[pa.RecordBatch]:
        """The rows in bounded batches. Only the columns of `schema` are read; one that the file lacks is null."""

    def save(self, open_writer: OpenWriter, schema: pa.Schema) -> None:
        with open_writer(schema) as writer:
            for batch in self.batches(schema):
                writer.write_batch(batch)

    def scan_and_save(self, open_writer: OpenWriter) -> None:
        """Write the rows under the types that they show."""
        self.save(open_writer, self.scan.schema)

    def row(self, number: int, schema: pa.Schema) -> pa.RecordBatch:
        """The row with this number, from 0."""
        return self._row_among(self.batches(schema), number)

    def _row_among(self, batches: Iterator[pa.RecordBatch], number: int) -> pa.RecordBatch:
        for batch in batches:
            if number < len(batch):
                return batch.slice(number, 1)
            number -= len(batch)
        raise FileError(self.file, "changed while it was being read", "Run the command again.")

    def _typed(self, part: Any, schema: pa.Schema, convert: Callable[[Any, pa.Field], pa.Array]) -> pa.Table:
        """Some of a text file's rows under `schema`. `convert` gives one column of them."""
        columns = []
        for field in schema:
            try:
                columns.append(convert(part, field))
            except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
                reason = f"a value is not {dtype(field.type)} ({redact(str(error))[:120]})"
                mend = "Correct it, or the column's type under `types` or in the config's other files."
                raise FileError(self.file, reason, mend, f"column {field.name}") from None
        return pa.table(columns, schema=schema)
