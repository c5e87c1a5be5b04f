"""Parquet, whose columns keep their types."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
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
def open_parquet(file: InputFile, **options: Any) -> Iterator[pq.ParquetFile]:
    """The file, with whatever damage Arrow meets in the block turned into a FileError."""
    with ExitStack() as stack:
        stored = stack.enter_context(file.open_stored())
        if stored.read(4) != b"PAR1" and file.is_gzipped() and not str(file).lower().endswith(".parquet"):
            stored = stack.enter_context(tempfile.TemporaryFile())
            stored.writelines(file.blocks())
        try:
            yield pq.ParquetFile(stored, pre_buffer=False, buffer_size=1 << 20, **options)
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
            rows, unpacked = parquet.metadata.num_rows, unpacked_size(parquet.metadata)
            self.metadata = dict(parquet.metadata.metadata or {})
            self.columns = parquet.schema_arrow.names
        column_names(file, 1, self.columns, expected)
        file.require_modest(unpacked, size := file.path.stat().st_size)
        if rows > max(1_000_000, MAX_ROWS_PER_BYTE * size):
            reason = f"over the limit of {MAX_ROWS_PER_BYTE} rows for each byte of the file"
            raise FileError(file, reason, "If the file is sound, save it as CSV.")

    def records(self) -> Iterator[NumberedRow]:
        with open_parquet(self.file) as file:
            batches = file.iter_batches(1024, use_threads=False)
            yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        """Text that repeats comes dictionary-encoded, as it is stored."""
        # The footer's figures for each column would do for this, but Arrow aborts the process if they are damaged.
        with open_parquet(self.file) as file:
            sample = next(file.iter_batches(_SAMPLE_ROWS, columns=list(columns), use_threads=False), None)
            if sample is None:
                return
            sample.validate(full=True)
            coded = [name for name in columns if _recurs(sample[name])]
        step = max(1, min(_BATCH_ROWS, _BATCH_BYTES * len(sample) // max(sample.nbytes, 1)))
        first = 1
        with open_parquet(self.file, read_dictionary=coded) as file:
            for batch in file.iter_batches(step, columns=list(columns), use_threads=False):
                batch.validate(full=True)
                yield Batch(pa.table(batch), np.arange(first, first + batch.num_rows))
                first += batch.num_rows


def _recurs(sample: pa.Array) -> bool:
    """Whether texts come back far apart, as wallets do. A hash repeats only nearby, and its dictionary has no end."""
    if sample.type not in (pa.string(), pa.large_string()):
        return False
    early, late = sample[: len(sample) // 3], sample[2 * len(sample) // 3 :]
    return pc.is_in(late, early).true_count > len(late) / 10
