"""Parquet, whose columns keep their types."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from behaviorkit.base.errors import FileError
from behaviorkit.files.opening import InputFile
from behaviorkit.files.rows import Batch, NumberedRow, RowFile, column_names

_BATCH_ROWS = 1 << 18
_BATCH_BYTES = 96 << 20
_SAMPLE_ROWS = 4096
MAX_ROWS_PER_BYTE = 50
"""Past the first million rows. Real files take several bytes a row; runs of one value take almost none."""


@contextmanager
def open_parquet(file: InputFile) -> Iterator[pq.ParquetFile]:
    """The file, with whatever damage Arrow meets in the block turned into a FileError."""
    with ExitStack() as stack:
        stored = stack.enter_context(file.open_stored())
        if stored.read(4) != b"PAR1" and file.is_gzipped() and not str(file).lower().endswith(".parquet"):
            stored = stack.enter_context(tempfile.TemporaryFile())
            stored.writelines(file.blocks())
        try:
            yield pq.ParquetFile(stored, pre_buffer=False, buffer_size=1 << 20)
        except (pa.ArrowException, OSError, UnicodeDecodeError, OverflowError) as error:
            if getattr(error, "errno", None) or (isinstance(error, OSError) and type(error) is not OSError):
                raise  # the disk's or the network's, and no fault of the file
            raise damaged(file, error) from None


def damaged(file: object, error: Exception, place: str = "") -> FileError:
    reason = (str(error).strip() or type(error).__name__).partition("\n")[0][:120].rstrip(". ")
    return FileError(file, f"not a whole Parquet file ({reason})", "Fetch or write it again.", place)


def unpacked_size(footer: pq.FileMetaData) -> int:
    """A Parquet file's bytes before compression."""
    return sum(footer.row_group(index).total_byte_size for index in range(footer.num_row_groups))


class ParquetFile(RowFile):
    unit = "row"

    def __init__(self, file: InputFile, expected: Collection[str]) -> None:
        super().__init__(file)
        with open_parquet(file) as parquet:
            footer = parquet.metadata
            size = file.path.stat().st_size
            file.require_modest(unpacked_size(footer), size)
            self.metadata = footer.metadata or {}
            self.columns = parquet.schema_arrow.names
        column_names(file, 1, self.columns, expected)
        if footer.num_rows > max(1_000_000, MAX_ROWS_PER_BYTE * size):
            reason = f"over the limit of {MAX_ROWS_PER_BYTE} rows for each byte of the file"
            raise FileError(file, reason, "If the file is sound, save it as CSV.")

    def records(self) -> Iterator[NumberedRow]:
        with open_parquet(self.file) as file:
            batches = file.iter_batches(1024, use_threads=False)
            yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        with open_parquet(self.file) as file:
            read = partial(file.iter_batches, columns=list(columns), use_threads=False)
            # The footer's figures for each column would give a row's size, but Arrow aborts if they are damaged.
            sample = next(read(_SAMPLE_ROWS), None)
            if not sample:
                return
            sample.validate(full=True)
            first = 1
            for batch in read(min(_BATCH_ROWS, 1 + _BATCH_BYTES * len(sample) // (1 + sample.nbytes))):
                batch.validate(full=True)
                yield Batch(pa.table(batch), np.arange(first, first + len(batch)))
                first += len(batch)
