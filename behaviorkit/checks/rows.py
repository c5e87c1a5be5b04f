"""A batch of a table's rows as checks see it: its roles, and every text in it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from behaviorkit.base.secrets import shown
from behaviorkit.base.work import cached
from behaviorkit.checks.findings import PLACES, Finding, Severity, Skipped
from behaviorkit.dataset.declarations import Column, flattened
from behaviorkit.dataset.file import File
from behaviorkit.dataset.roles import Role
from behaviorkit.dataset.samples import Part
from behaviorkit.files.comparing import plain
from behaviorkit.files.values import is_list, kind_of

_BATCH_BYTES = 31 << 20
"""Each batch costs a few milliseconds of Python, which threads cannot share. So a usual row group is one batch."""
_BATCH_ROWS = 131_072


@dataclass
class Cells:
    """The values of a column, or of a field nested in it. A list's items are laid end to end."""

    name: str
    stored: pa.Array
    """Text that repeats is kept as a dictionary, which spares most of the work on it."""
    parent: "Cells | None" = None

    @property
    def values(self) -> pa.Array:
        """Text, with no dictionary."""
        return self.stored.cast(pa.large_string())

    @property
    def numbers(self) -> np.ndarray:
        """As floats, with NaN for null."""
        return self.stored.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)

    def where(self, test: Callable[[pa.Array], pa.Array | None]) -> pa.Array | None:
        """The mask that `test` gives for the values; None if it is true of none."""
        encoded = pa.types.is_dictionary(self.stored.type)
        mask = test(self.stored.dictionary if encoded else self.stored)
        if mask is None or not mask.true_count:
            return None
        return mask.take(self.stored.indices) if encoded else mask

    def owners(self) -> np.ndarray:
        """For lists: the index of the list that each item is in."""
        return pc.list_parent_indices(self.stored).to_numpy()

    def rows(self, indices: np.ndarray) -> np.ndarray:
        """The row of the batch that holds each of these values."""
        if self.parent is None:
            return indices
        return self.parent.rows(self.parent.owners()[indices] if is_list(self.parent.stored.type) else indices)


def walk(name: str, values: pa.Array, parent: Cells | None = None) -> Iterator[Cells]:
    values = plain(values)
    cells = Cells(name, values, parent)
    yield cells
    if is_list(values.type):
        yield from walk(f"{name}[]", values.flatten(), cells)
    elif pa.types.is_struct(values.type):
        for field, child in zip(values.type, values.flatten(), strict=True):
            yield from walk(f"{name}.{field.name}", child, cells)


def read_group(file: File, footer: pq.FileMetaData, number: int) -> Iterator[pa.RecordBatch]:
    """One row group of a table. Text that is all in a dictionary there is read as one."""
    group = footer.row_group(number)
    coded = []
    for index, chunk in enumerate(map(group.column, range(group.num_columns))):
        # A writer falls back on plain pages once a column's dictionary has about 1 MiB.
        is_small = chunk.total_uncompressed_size < (1 << 20) + 4 * chunk.num_values
        if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page and is_small:
            coded.append(index)
    rows = min(_BATCH_ROWS, group.num_rows * _BATCH_BYTES // (group.total_byte_size + 1) + 1)
    with pq.ParquetFile(
        file.parquet,
        metadata=footer,
        read_dictionary=coded,
        buffer_size=1 << 20,
        pre_buffer=False,
        page_checksum_verification=True,
    ) as parquet:
        yield from parquet.iter_batches(rows, [number], use_threads=False)


class Rows:
    """A batch of one file's rows. `start` is the number of rows before it."""

    def __init__(self, file: File, batch: pa.RecordBatch, start: int) -> None:
        self.file = file
        self.spec = file.config.spec
        self._start = start
        self.part = Part.of(file.split, [file])
        self.roles = self.part.roles
        self._columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        self._typed: dict[str, dict[str, Cells]] = {}
        self.everything = list(chain(*map(walk, batch.schema.names, batch.columns)))
        self.texts = [cells for cells in self.everything if kind_of(cells.stored.type) == "string"]
        """All text, in any column and at any depth. Only the searches for what must not ship may read this."""
        for cells in self.texts:
            cells.stored.validate(full=True)  # refuses text that is not UTF-8, or that points past its dictionary

    def __getitem__(self, role: str) -> Cells:
        return self.inside(role)[""]

    def inside(self, name: str) -> dict[str, Cells]:
        """A role's values and all that is nested in them, by suffixes such as `[].wallet`."""
        if name not in self._typed:
            role = self.roles[name]
            nested = walk(str(role), role.values(self._columns[role.stored]))
            self._typed[name] = {cells.name.removeprefix(str(role)): cells for cells in nested}
        return self._typed[name]

    @cached
    def declared(self) -> list[tuple[Cells, Column, Role]]:
        """Every role and all that is nested in one, where it has the declared kind, with its declaration."""
        found = []
        for role, name in {role: name for name, role in self.roles.items()}.items():
            for suffix, column in flattened([replace(role.column, name="")]):
                cells = self.inside(name).get(suffix)
                if cells and kind_of(cells.stored.type, False) in (kind_of(column.arrow, False), "null"):
                    found.append((cells, column, role))
        return found

    def nested(self, role: str, suffix: str, kind: str) -> Cells:
        """A field inside a role that is of this kind, such as string or number. Without one, the check is skipped."""
        cells = self.inside(role).get(suffix)
        if cells is None or kind_of(cells.stored.type, exact=False) != kind:
            raise Skipped(self.file.path, "it has no column", f"{self.roles[role]}{suffix}")
        return cells

    def flag(
        self, mask: Any, message: str, cells: Cells | None = None, show: bool = True, severity: Severity | None = None
    ) -> Iterator[Finding]:
        """Findings where `mask` is true. It has an entry for each row, or for each value of `cells`."""
        if isinstance(mask, pa.Array):
            mask = mask.true_count and mask.fill_null(False).to_numpy(zero_copy_only=False)
        indices = np.flatnonzero(mask)
        if not len(indices):
            return
        rows, firsts = np.unique(cells.rows(indices) if cells else indices, return_index=True)
        for number, (row, index) in enumerate(zip(rows[:PLACES], indices[firsts], strict=False)):
            value = f" ({shown(cells.stored[index].as_py())})" if cells and show else ""
            count = 1 if number else max(1, len(rows) - PLACES + 1)
            yield Finding(self.file.path, message, f"row {self._start + row + 1}{value}", count, severity)
