"""A dataset's Parquet file, which has its own types."""

from collections.abc import Iterator

import pyarrow as pa

from behaviorkit.files.parquetfile import open_parquet
from behaviorkit.files.tables.scans import Scan
from behaviorkit.files.tables.table import BATCH_ROWS, TableFile
from behaviorkit.files.values import from_values


class ParquetTable(TableFile):
    @property
    def options(self) -> tuple[object, ...]:
        return ()

    def _scan(self) -> Scan:
        with open_parquet(self.file) as parquet:
            return Scan(parquet.metadata.num_rows, parquet.schema_arrow, "parquet", parquet.metadata)

    def batches(
        self, schema: pa.Schema, rows: int = BATCH_ROWS, row_groups: list[int] | None = None
    ) -> Iterator[pa.RecordBatch]:
        with open_parquet(self.file) as parquet:
            present = [name for name in schema.names if name in parquet.schema_arrow.names]
            for batch in parquet.iter_batches(rows, row_groups, present):
                yield pa.record_batch([_conformed(batch, field) for field in schema], schema=schema)

    def row(self, number: int, schema: pa.Schema) -> pa.RecordBatch:
        """Only its row group is read."""
        if not (footer := self.scan.footer):
            return super().row(number, schema)
        group = 0
        while number >= (size := footer.row_group(group).num_rows):
            number -= size
            group += 1
        return self._row_among(self.batches(schema, 1024, [group]), number)


def _conformed(batch: pa.RecordBatch, field: pa.Field) -> pa.Array:
    if field.name not in batch.schema.names:
        return pa.nulls(len(batch), field.type)
    column = batch[field.name]
    try:
        return column if column.type == field.type else column.cast(field.type)
    except (pa.ArrowNotImplementedError, pa.ArrowTypeError):
        return from_values(column.to_pylist(), field.type)
