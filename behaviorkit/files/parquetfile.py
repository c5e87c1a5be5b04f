"""Parquet, whose columns keep their types."""

import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from behaviorkit.base.errors import InputError
from behaviorkit.files.opening import check_unpacked, open_bytes
from behaviorkit.files.rows import Batch, Record, RowFile, column_names

_BATCH_ROWS = 1 << 18
_BATCH_BYTES = 96 << 20
_SAMPLE_ROWS = 4096
MAX_ROWS_PER_BYTE = 50
"""Past the first million rows. Real files take several bytes a row; runs of one value take almost none."""


class ParquetFile(RowFile):
    unit = "row"

    def __init__(self, path: Path, expected: Collection[str]) -> None:
        super().__init__(path)
        with self._open() as file:
            rows = file.metadata.num_rows
            size = sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups))
            self.metadata = dict(file.metadata.metadata or {})
            self.columns = file.schema_arrow.names
        column_names(path, 1, self.columns, expected)
        check_unpacked(path, size, path.stat().st_size)
        if rows > max(1_000_000, MAX_ROWS_PER_BYTE * path.stat().st_size):
            raise InputError(
                f"{path}: over the limit of {MAX_ROWS_PER_BYTE} rows for each byte of the file. "
                "If the file is sound, save it as CSV."
            )

    @contextmanager
    def _open(self, coded: Sequence[str] = ()) -> Iterator[pq.ParquetFile]:
        with ExitStack() as stack:
            stream = stack.enter_context(open_bytes(self.path))
            source = str(self.path)
            if not stream.seekable():
                unpacked = stack.enter_context(tempfile.TemporaryDirectory())
                source = f"{unpacked}/unpacked.parquet"
                with open(source, "wb") as copy:
                    shutil.copyfileobj(stream, copy)
            try:
                options = {"read_dictionary": list(coded), "pre_buffer": False, "buffer_size": 1 << 20}
                yield stack.enter_context(pq.ParquetFile(stack.enter_context(pa.OSFile(source)), **options))
            except (pa.ArrowException, OSError, UnicodeDecodeError, OverflowError) as error:
                reason = str(error).strip().partition("\n")[0][:120]
                raise InputError(
                    f"{self.path}: the Parquet file is damaged or cut short ({reason}). Get it again."
                ) from None

    def records(self) -> Iterator[Record]:
        with self._open() as file:
            batches = file.iter_batches(1024, use_threads=False)
            yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        """Text that repeats comes dictionary-encoded, as it is stored."""
        # The footer's figures for each column would do for this, but Arrow aborts the process if they are damaged.
        with self._open() as file:
            sample = next(file.iter_batches(_SAMPLE_ROWS, columns=list(columns), use_threads=False), None)
            if sample is None:
                return
            sample.validate(full=True)
            coded = [name for name in columns if _recurs(sample[name])]
        step = max(1, min(_BATCH_ROWS, _BATCH_BYTES * len(sample) // max(sample.nbytes, 1)))
        first = 1
        with self._open(coded) as file:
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
