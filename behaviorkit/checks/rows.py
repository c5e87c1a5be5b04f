"""A table's values as checks see them: a batch of `Rows` with every column, or a few whole `WholeColumns`."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from behaviorkit.base.secrets import shown
from behaviorkit.checks.findings import PLACES, Finding, Severity, Skipped
from behaviorkit.files.comparing import Leeway, cell_hashes, logical_type, row_hashes
from behaviorkit.files.values import is_list, kind_of, kinds
from behaviorkit.repo.dataset import File
from behaviorkit.repo.spec import Column, flattened

_SQL_TYPES = {"string": "VARCHAR", "int64": "BIGINT", "float64": "DOUBLE", "bool": "BOOLEAN"}
_IS_OBJECT = r"json_valid(text) AND regexp_matches(text, '^\s*\{')"


def text_bytes(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """A text column's bytes, not copied, and the offset in them of each value and of the end."""
    _, offsets, content = values.buffers()
    if not len(values) or not content:
        return np.zeros(0, np.uint8), np.zeros(len(values) + 1, np.int64)
    width = np.int64 if pa.types.is_large_string(values.type) else np.int32
    starts = np.frombuffer(offsets, width, len(values) + 1, values.offset * width().itemsize)
    return np.frombuffer(content, np.uint8)[starts[0] : starts[-1]], starts - starts[0]


@dataclass
class Cells:
    """The values of a column, or of a field nested in it. A list's items are laid end to end."""

    name: str
    stored: pa.Array
    """Text that repeats is kept as a dictionary, which spares most of the work on it."""
    parent: "Cells | None" = None
    parsed: bool = False
    """The file holds this struct as JSON text."""

    @property
    def values(self) -> pa.Array:
        return self.stored.dictionary_decode() if pa.types.is_dictionary(self.stored.type) else self.stored

    def where(self, test: Callable[[pa.Array], pa.Array | None]) -> pa.Array | None:
        """The mask that `test` gives for the values; None if it is true of none."""
        encoded = pa.types.is_dictionary(self.stored.type)
        mask = test(self.stored.dictionary if encoded else self.stored)
        if mask is None or not mask.true_count:
            return None
        return mask.take(self.stored.indices) if encoded else mask

    def validate(self) -> None:
        """Refuse text that is not UTF-8, or that points past its dictionary. Arrow's own test is kept for doubts."""
        text, sound = self.stored, True
        if pa.types.is_dictionary(text.type):
            codes = np.frombuffer(text.indices.buffers()[1] or b"", f"u{text.type.index_type.byte_width}")
            sound = codes[text.offset :][: len(text)].max(initial=0) < len(text.dictionary)
            text = text.dictionary
        if not sound or text_bytes(text)[0].max(initial=0) > 127:
            self.stored.validate(full=True)

    def owners(self) -> np.ndarray:
        """For lists: the index of the list that each item is in."""
        lengths = pc.list_value_length(self.stored).fill_null(0).to_numpy()
        return np.repeat(np.arange(len(lengths)), lengths)

    def rows(self, indices: np.ndarray) -> np.ndarray:
        """The row of the batch that holds each of these values."""
        if self.parent is None:
            return indices
        return self.parent.rows(self.parent.owners()[indices] if is_list(self.parent.stored.type) else indices)


def walk(name: str, values: pa.Array, parent: Cells | None = None) -> Iterator[Cells]:
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    elif pa.types.is_string_view(values.type):
        values = values.cast(pa.large_string())
    elif pa.types.is_map(values.type):
        values = values.cast(pa.list_(pa.struct([values.type.key_field, values.type.item_field])))
    yield (cells := Cells(name, values, parent))
    if is_list(values.type):
        yield from walk(f"{name}[]", values.flatten(), cells)
    elif pa.types.is_struct(values.type):
        for field, child in zip(values.type, values.flatten(), strict=True):
            yield from walk(f"{name}.{field.name}", child, cells)


def open_checked(file: File, group: int) -> pq.ParquetFile:
    """A table's rows as Parquet. Text that is all in a dictionary in this row group is read as one."""
    footer = file.table.scan.footer or pq.read_metadata(file.parquet)
    coded = []
    for index, chunk in enumerate(map(footer.row_group(group).column, range(footer.num_columns))):
        # A writer falls back on plain pages once a column's dictionary has about 1 MiB.
        is_small = chunk.total_uncompressed_size < (1 << 20) + 4 * chunk.num_values
        if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page and is_small:
            coded.append(index)
    options = {"buffer_size": 1 << 20, "pre_buffer": False, "page_checksum_verification": True}
    return pq.ParquetFile(file.parquet, metadata=footer, read_dictionary=coded, **options)


def _parsed(text: pa.Array, column: Column) -> pa.Array:
    """A struct that a file holds as JSON text. What is no JSON object is null."""
    import duckdb

    shape = json.dumps({one.name: _SQL_TYPES[one.type] for one in column.fields if not one.fields and not one.is_list})
    with duckdb.default_connection().cursor() as cursor:
        cursor.register("texts", pa.table({"text": text}))
        sql = f"SELECT CASE WHEN {_IS_OBJECT} THEN json_transform(text, ?) END FROM texts"
        return cursor.sql(sql, params=[shape]).to_arrow_table().column(0).combine_chunks()


class Rows:
    """A batch of one file's rows. `start` is the number of rows before it."""

    def __init__(self, file: File, batch: pa.RecordBatch, start: int) -> None:
        self.file, self.spec, self._start = file, file.config.spec, start
        self.is_published = file.dataset.is_published
        columns = zip(file.config.renamed(batch.schema).names, batch.columns, strict=True)
        self._stored = {cells.name: cells for name, column in columns for cells in walk(name, column)}
        for cells in self.texts():
            cells.validate()
        self.cells = dict(self._stored)
        """Every column and all that is nested in it, under names such as `target.choice` and `retrieved[].wallet`."""
        for column in self.spec.table.columns:
            is_text = column.name in self.cells and kind_of(self.cells[column.name].stored.type) == "string"
            if column.fields and not column.is_list and is_text:
                whole, *fields = walk(column.name, _parsed(self[column.name], column))
                self.cells |= {one.name: one for one in fields if one.stored.null_count < len(one.stored)}
                self.cells[column.name] = replace(whole, parsed=True)

    def __getitem__(self, name: str) -> pa.Array:
        return self.column(name).values

    def column(self, name: str, kind: str = "") -> Cells:
        """A column as this kind, string or number. One whose values are not of that kind fails the check."""
        if skipped := self.lacks(name):
            raise skipped
        cells = self.cells[name]
        if kind and kind_of(cells.stored.type, exact=False) != kind:
            return replace(cells, stored=cells.values.cast(pa.string() if kind == "string" else pa.float64()))
        return cells

    def lacks(self, name: str) -> Skipped | None:
        if name not in self.cells:
            top = re.split(r"[.\[]", name)[0]
            return Skipped(self.file.path, "it has no column", name if top in self.cells else top)
        return None

    def texts(self) -> Iterator[Cells]:
        return (cells for cells in self._stored.values() if kind_of(cells.stored.type) == "string")

    def numbers(self, name: str) -> np.ndarray:
        """A column as floats, with NaN for null."""
        return self.column(name, "number").values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)

    def flag(
        self, mask: Any, message: str, column: str = "", show: bool = True, severity: Severity | None = None
    ) -> Iterator[Finding]:
        """Findings where `mask` is true. It has an entry for each row, or for each value of `column`."""
        if mask is None or (isinstance(mask, pa.Array) and not mask.true_count):
            return
        if isinstance(mask, pa.Array):
            mask = mask.fill_null(False).to_numpy(zero_copy_only=False)
        indices = np.flatnonzero(mask)
        if not len(indices):
            return
        rows, firsts = np.unique(self.cells[column].rows(indices) if column else indices, return_index=True)
        for number, (row, index) in enumerate(zip(rows[:PLACES], indices[firsts], strict=False)):
            value = f" ({shown(self.cells[column].stored[index].as_py())})" if column and show else ""
            count = 1 if number else max(1, len(rows) - PLACES + 1)
            yield Finding(self.file.path, message, f"row {self._start + row + 1}{value}", count, severity)


class WholeColumns:
    """Some files of one config, to be read a few whole columns at a time. Rows are numbered through them, from 0."""

    def __init__(self, files: Sequence[File], is_model: bool = False) -> None:
        """The hashes of a model, which several other tables are compared with, are kept."""
        self.files, self._is_model = files, is_model
        self.declared = dict(flattened(files[0].config.spec.table.columns)) if files else {}
        self._ends = np.cumsum([file.rows for file in files])

    def has(self, name: str) -> bool:
        return all(_stored_name(file, name) is not None for file in self.files if file.rows)

    def _batches(self, names: Sequence[str], required: bool = True) -> Iterator[list[pa.Array]]:
        """These columns, a declared one in its declared type. Unless `required`, one that a file lacks is null."""
        for file in self.files:
            if not file.rows:
                continue
            stored = {name: _stored_name(file, name) for name in names}
            if required and (absent := [name for name in names if stored[name] is None]):
                raise Skipped(file.path, "it has no column", absent[0])
            present = list({name for name in stored.values() if name is not None})
            with open_checked(file, 0) as parquet:
                for group in range(parquet.num_row_groups):
                    batches = parquet.iter_batches(16_384, [group], present, use_threads=False)
                    yield from ([self._values(batch, name, stored[name]) for name in names] for batch in batches)

    def _values(self, batch: pa.RecordBatch, name: str, stored: str | None) -> pa.Array:
        if stored is None:
            return pa.nulls(len(batch))
        values, column = batch.column(batch.schema.get_all_field_indices(stored)[0]), self.declared.get(name)
        top, _, inner = name.partition(".")
        if column and inner:
            is_text = kind_of(values.type) == "string"
            values = pc.struct_field(
                _parsed(values.cast(pa.string()), self.declared[top]) if is_text else values, inner
            )
        if column is None or column.fields or column.is_list or kind_of(values.type) == column.type:
            return values
        return values.cast(column.arrow)

    def read(self, name: str) -> pa.ChunkedArray:
        return pa.chunked_array(
            [values.cast(self.declared[name].arrow) for [values] in self._batches([name])], self.declared[name].arrow
        )

    def numbers(self, name: str) -> np.ndarray:
        return self.read(name).cast(pa.float64(), safe=False).to_numpy()

    def hashes(self, names: Sequence[str], whole_keys: bool = True, any_case: bool = False) -> np.ndarray:
        """A hash of each row's values in these columns. With `whole_keys`, it is 0 where one of them is null."""

        def work() -> np.ndarray:
            parts = [np.zeros(0, np.uint64)]
            for columns in self._batches(names, required=whole_keys):
                if any_case:
                    columns = [pc.utf8_lower(pc.utf8_trim_whitespace(one.cast(pa.large_string()))) for one in columns]
                cells = [cell_hashes(one, logical_type(one.type), Leeway()) for one in columns]
                parts.append(row_hashes(cells, len(columns[0])))
                for hashes in cells if whole_keys else ():
                    parts[-1][hashes == 0] = 0
            return np.concatenate(parts)

        return self.files[0].dataset.remembered((*self.files, *names, any_case), work) if self._is_model else work()

    def file_of(self, rows: Any) -> Any:
        return np.searchsorted(self._ends, rows, side="right")

    def _locate(self, row: int) -> tuple[File, int]:
        file = self.files[self.file_of(row)]
        return file, int(row - self._ends[self.file_of(row)] + file.rows)

    def place(self, row: int) -> str:
        file, number = self._locate(row)
        return f"{file.path}, row {number + 1}"

    def key_at(self, row: int, names: Sequence[str]) -> str:
        file, number = self._locate(row)
        stored = [str(_stored_name(file, name)) for name in names]
        [values] = file.table.row(number, pa.schema(map(file.schema.field, dict.fromkeys(stored)))).to_pylist()
        return ", ".join(str(values[name]) for name in stored)

    def findings(
        self, rows: np.ndarray, message: str, show: Callable[[int], str], severity: Severity | None = None
    ) -> Iterator[Finding]:
        """A finding for each file that has some of these rows. `show` gives what to say of a row, beside its number."""
        files = self.file_of(rows)
        for index in np.unique(files):
            own = rows[files == index]
            place = "; ".join(f"row {self._locate(row)[1] + 1} ({shown(show(row))})" for row in own[:PLACES])
            yield Finding(self.files[index].path, message, place, len(own), severity)


def _stored_name(file: File, name: str) -> str | None:
    """The file's column that holds a column of the benchmark's. `target.choice` may be in a struct or in JSON text."""
    schema = file.config.renamed(file.schema)
    top = name if name in schema.names else name.partition(".")[0]
    if top not in schema.names:
        return None
    have = kinds([schema.field(schema.names.index(top))])
    return file.schema.names[schema.names.index(top)] if name in have or have[top] == "string" else None
