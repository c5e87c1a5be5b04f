"""One pass over a split's files, which leaves a hash of every row and cell, and a count of the labels."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.checks.context import quoted
from behaviorkit.release.diff.columns import SharedColumns
from behaviorkit.repo.tree import Tree

_LABEL_NAME = re.compile(r"(^|[\W_])(labels?|class|target|choice|direction|answer|category|gold)($|[\W_])", re.I)
_MOST_LABELS = 2000
_MOST_CATEGORIES = 12
"""In a column that is not named like a label."""
_BATCH_BYTES = 32 << 20
_ODD = np.uint64(0x9E3779B97F4A7C15)


def is_label_name(column: str) -> bool:
    return bool(_LABEL_NAME.search(column))


def mixed(hashes: np.ndarray, more: np.ndarray) -> np.ndarray:
    return ((hashes ^ (hashes >> np.uint64(29))) * _ODD) + more


class Hashes:
    """Rows are numbered through the files in their order. The cells' hashes wait on disk, since few are needed."""

    def __init__(self, tree: Tree, paths: Sequence[str], columns: SharedColumns, folder: Path) -> None:
        self.tree, self.paths, self._columns, self._folder = tree, paths, columns, folder
        self.rows = self.keys = np.empty(0, np.uint64)
        self.labels: dict[str, Counter[str]] = {name: Counter() for name in _label_columns(columns)}
        self._ends: list[int] = []

    def read(self, on_file: Callable[[], None]) -> None:
        """Hash every row. Without a key, a row is known by its content, apart from a column that names its split."""
        names = self._columns.schema.names
        key = self._columns.key or [name for name in names if name != "split"]
        rows, keys = [self.rows], [self.keys]
        self._folder.mkdir()
        with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as database:
            for path in self.paths:
                for batch in self.tree.batches([path], self._columns.schema, self._batch_rows(path)):
                    cells = self._cells(database, batch)
                    rows.append(_combined(len(batch), [cells[name] for name in names]))
                    keys.append(_combined(len(batch), [cells[name] for name in key]))
                    self._save(cells)
                    self._count_labels(batch)
                self._ends.append(sum(map(len, rows)))
                on_file()
        self.rows, self.keys = np.concatenate(rows), np.concatenate(keys)

    def _batch_rows(self, path: str) -> int:
        footer = self.tree.scan(path).footer
        groups = list(map(footer.row_group, range(footer.num_row_groups))) if footer else []
        row_bytes = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
        return min(max(_BATCH_BYTES // (row_bytes + 1), 1), 1 << 16)

    def _cells(self, database: duckdb.DuckDBPyConnection, batch: pa.RecordBatch) -> dict[str, np.ndarray]:
        # Columns go by number, since SQL ignores the case of names.
        numbers = [f"c{at}" for at in range(batch.num_columns)]
        values = map(self._comparable, batch.schema, map(quoted, numbers))
        selected = ", ".join(f"hash({value}, {value} IS NULL)" for value in values)
        hashed = database.from_arrow(batch.rename_columns(numbers)).select(selected).to_arrow_table()
        return {name: column.to_numpy() for name, column in zip(batch.schema.names, hashed.columns, strict=True)}

    def _comparable(self, field: pa.Field, value: str) -> str:
        narrow = self._columns.narrowed.get(field.name)
        if pa.types.is_floating(field.type):
            return f"nullif({f'TRY_CAST({value} AS FLOAT)' if narrow else value}, 'NaN')"
        if field.type == pa.string() and self._columns.blank_is_null:
            value = f"nullif({value}, '')"
        return f"coalesce(TRY_CAST({value} AS {narrow})::TEXT, {value}::TEXT)" if narrow else value

    def _save(self, cells: dict[str, np.ndarray]) -> None:
        for at, hashes in enumerate(cells.values() if self._columns.key else ()):
            with (self._folder / str(at)).open("ab") as file:
                file.write((hashes ^ (hashes >> np.uint64(32))).astype(np.uint32).data)

    def _count_labels(self, batch: pa.RecordBatch) -> None:
        for name, counts in list(self.labels.items()):
            most = _MOST_LABELS if is_label_name(name) else _MOST_CATEGORIES
            if len(found := pc.value_counts(batch[name].drop_null())) <= most:
                counts.update({str(one["values"]): one["counts"] for one in found.to_pylist()})
            if max(len(found), len(counts)) > most:
                del self.labels[name]

    def cells(self, column: int, rows: np.ndarray) -> np.ndarray:
        return np.fromfile(self._folder / str(column), np.uint32)[rows]

    def place(self, row: int) -> tuple[str, int]:
        """The file that holds a row, and the row's number there, from 0."""
        file = int(np.searchsorted(self._ends, row, side="right"))
        return self.paths[file], row - [0, *self._ends][file]


def _combined(size: int, columns: Sequence[np.ndarray]) -> np.ndarray:
    hashes = np.zeros(size, np.uint64)
    for column in columns:
        hashes = mixed(hashes, column)
    return hashes


def _label_columns(columns: SharedColumns) -> list[str]:
    """The columns that are named like labels or, if none is, all that could hold a few categories."""
    discrete = [
        field.name
        for field in columns.schema
        if (field.type in (pa.string(), pa.bool_()) or pa.types.is_integer(field.type))
        and field.name not in (*columns.key, "split")
    ]
    return list(filter(is_label_name, discrete)) or discrete
