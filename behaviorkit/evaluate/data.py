"""One split of one config, read a few columns at a time."""

import hashlib
import heapq
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.base.errors import InputError, unknown_name
from behaviorkit.repo.layout import Found
from behaviorkit.repo.spec import Benchmark
from behaviorkit.repo.tree import HubTree, Tree

ALL = "all"
"""Every split together."""

Columns = dict[str, np.ndarray]
"""Arrays of one length. Text is in object arrays, with None for a gap; a missing number is NaN."""


@dataclass(frozen=True)
class Data:
    tree: Tree
    benchmark: Benchmark
    found: Found
    split: str
    id_column: str

    def __post_init__(self) -> None:
        if self.split not in (*self.found.splits, ALL):
            raise unknown_name("split", self.split, [*self.found.splits, ALL], f"{self.tree.name}, {self.config}")

    @property
    def config(self) -> str:
        return self.found.config.name

    @property
    def splits(self) -> list[str]:
        return self.found.splits if self.split == ALL else [self.split]

    @property
    def where(self) -> str:
        return f"{self.tree.name} ({self.config}, {self.split})"

    @property
    def source(self) -> dict[str, Any]:
        """What opens the same data again: a repo id and its commit, or a folder."""
        if isinstance(self.tree, HubTree):
            return {"name": self.tree.repo_id, "revision": self.tree.commit}
        return {"name": str(self.tree.root), "revision": None}

    def with_split(self, split: str) -> "Data":
        return replace(self, split=split)

    def has(self, column: str) -> bool:
        return all(column in self._schema(split).names for split in self.splits)

    def require(self, *columns: str) -> None:
        for column in columns:
            if not self.has(column):
                raise InputError(f"{self.where} has no {column} column. Fetch or build the data again.")

    def _schema(self, split: str) -> pa.Schema:
        return self.found.renamed(self._stored_schema(split))

    def _stored_schema(self, split: str) -> pa.Schema:
        return self.found.schema(self.found.whole_files(split))

    def _batches(self, columns: Sequence[str], rows: int) -> Iterator[pa.RecordBatch]:
        self.require(self.id_column)
        names = [name for name in dict.fromkeys(columns) if name not in ("split", self.id_column) and self.has(name)]
        for split in self.splits:
            schema = pa.schema([(self.id_column, pa.string()), *map(self._schema(split).field, names)])
            in_files = self._stored_schema(split)
            stored = pa.schema(field.with_name(self.found.stored_name(field.name, in_files)) for field in schema)
            for batch in self.tree.batches(self.found.files(split), stored, rows):
                yield batch.rename_columns(schema.names).append_column("split", pa.repeat(split, batch.num_rows))

    def read(self, columns: Sequence[str]) -> pa.Table:
        """The id (as text), `split`, and those of `columns` that exist. Not for prompts: use `rows`."""
        tables = [pa.table(batch) for batch in self._batches(columns, 65_536)]
        if not sum(table.num_rows for table in tables):
            raise InputError(f"{self.where} has no rows. Choose another split.")
        return pa.concat_tables(tables, promote_options="permissive")

    def rows(self, columns: Sequence[str], ids: Collection[str] | None = None) -> Iterator[dict[str, Any]]:
        """The same columns as `read`, a row at a time, in bounded memory. `ids` should be a set."""
        for batch in self._batches(columns, 512):
            if ids is not None:
                batch = batch.filter([id in ids for id in batch[self.id_column].to_pylist()])
            yield from batch.to_pylist()


def texts(column: pa.ChunkedArray) -> np.ndarray:
    """A column as an object array that holds each distinct text once."""
    coded = column.cast(pa.large_string()).combine_chunks().dictionary_encode()
    values = np.array([*coded.dictionary.to_pylist(), None], dtype=object)
    return values[pc.fill_null(coded.indices, -1).to_numpy()]


def objects(values: Sequence[Any]) -> np.ndarray:
    return np.fromiter(values, dtype=object, count=len(values))


def take(columns: Columns, rows: np.ndarray) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def sample(ids: np.ndarray, limit: int | None, seed: int) -> np.ndarray:
    """The positions of a seeded sample. It depends on the ids alone, so every interface draws the same rows."""
    if limit is None or limit >= len(ids):
        return np.arange(len(ids))
    drawn = heapq.nsmallest(limit, range(len(ids)), key=lambda i: hashlib.sha256(f"{seed}:{ids[i]}".encode()).digest())
    return np.sort(drawn)
