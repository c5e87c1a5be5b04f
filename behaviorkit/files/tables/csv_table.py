"""A dataset's CSV or TSV file, with a type for each column."""

from collections.abc import Iterator

import pyarrow as pa

from behaviorkit.base.errors import FileError
from behaviorkit.base.work import cached
from behaviorkit.files.tables.csv_columns import CsvColumn, from_cells, shown_mark
from behaviorkit.files.tables.csv_rows import CsvRows
from behaviorkit.files.tables.scans import Scan, schema_of
from behaviorkit.files.tables.table import BATCH_ROWS, TableFile


class CsvTable(TableFile):
    @cached
    def _reader(self) -> CsvRows:
        self.file.require_promised_gzip()
        if self.file.kind() in ("parquet", "workbook"):
            raise FileError(self.file, "is not text, as its name says", "Give it the ending of its format.")
        return CsvRows(self.file, self.reading, tabs=self.format == "tsv")

    @property
    def columns(self) -> list[str]:
        return self._reader.columns

    def _scan(self) -> Scan:
        reader, reading = self._reader, self.reading
        stated = dict(reading.types)
        columns = [CsvColumn(name, stated.get(name)) for name in reader.columns]
        rows = 0
        for cells in reader.tables():
            rows += len(cells)
            for column in columns:
                column.add(cells[column.name].combine_chunks())
        mark = reading.decimal_mark or shown_mark(columns, reader.delimiter)
        for column in columns:
            column.mark = mark
        for note in (*reader.notes.values(), *reader.doubts()):
            self.on_note(self.file, note)
        is_usual = reader.delimiter == ("\t" if self.format == "tsv" else ",")
        is_plain = is_usual and reading.quoted and not reading.header and not reader.notes
        return Scan(rows, schema_of(columns, columns), self.format, None, is_plain, columns, reader.lost)

    def batches(self, schema: pa.Schema, rows: int = BATCH_ROWS) -> Iterator[pa.RecordBatch]:
        marks = {column.name: column.mark for column in self.scan.columns}

        def convert(cells: pa.Table, field: pa.Field) -> pa.Array:
            if field.name not in marks:
                return pa.nulls(len(cells), field.type)
            return from_cells(cells[field.name], field.type, marks[field.name])

        for cells in self._reader.tables():
            yield from self._typed(cells, schema, convert).to_batches()
