"""The files that stages hand to each other: uncompressed Arrow, mapped into memory and never parsed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def save(path: Path, rows: pa.Table | Mapping[str, np.ndarray | pa.Array | pa.ChunkedArray]) -> str:
    table = pa.table(rows).combine_chunks()
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table)
    return str(path)


def read(path: str | Path) -> pa.Table:
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()


def stream(paths: Iterable[str], columns: list[str]) -> pa.RecordBatchReader:
    """Many files as one stream for DuckDB, with one mapped at a time."""
    paths = list(paths)
    batches = (batch for path in paths for batch in read(path).select(columns).to_batches(1 << 16))
    return pa.RecordBatchReader.from_batches(read(paths[0]).select(columns).schema, batches)


def array(table: pa.Table, name: str) -> pa.Array:
    column = table[name]
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


class Rows:
    """A table whose numeric columns are read as NumPy arrays: `rows["clock"]`."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table

    def __len__(self) -> int:
        return self.table.num_rows

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrow(name).to_numpy(zero_copy_only=False)

    def arrow(self, name: str) -> pa.Array:
        return array(self.table, name)

    def where(self, keep: np.ndarray) -> "Rows":
        return self if keep.all() else Rows(self.table.filter(keep).combine_chunks())


@dataclass(frozen=True)
class Names:
    """Turns the numbers that stages use for wallets, markets and outcomes back into text."""

    wallets_file: str
    markets_file: str

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return Names, (self.wallets_file, self.markets_file)  # a worker maps the files itself

    @cached_property
    def wallets(self) -> pa.Array:
        return array(read(self.wallets_file), "wallet")

    @cached_property
    def markets(self) -> Rows:
        return Rows(read(self.markets_file))

    def market(self, name: str, market: np.ndarray) -> pa.Array:
        return self.markets.arrow(name).take(market)

    def outcome(self, name: str, market: np.ndarray, outcome: np.ndarray) -> pa.Array:
        """From one of the markets' lists of two: `outcomes`, `choices` or `shown_choices`."""
        return pc.list_flatten(self.markets.arrow(name)).take(market.astype(np.int64) * 2 + outcome)

    def identity(self, rows: Rows) -> dict[str, pa.Array]:
        """The columns that say whose row it is, and in which market."""
        named = {name: self.market(name, rows["market"]) for name in ("market_id", "question", "event_slug")}
        return {"wallet": self.wallets.take(rows["wallet"]), **named}
