"""The files that stages hand to each other: uncompressed Arrow, mapped into memory and never parsed.

In them a wallet or a market is a number. The stage `plan` gives out the numbers, and `Names` turns them back.
"""

import glob
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import feather

from behaviorkit.polymarket import running_totals
from behaviorkit.polymarket.building.runner import Attempt
from behaviorkit.polymarket.sources import Inputs

SHARD_FILLS = 250_000
"""Fixed, so that the files written do not depend on the machine. A wallet is never cut in two."""

_MARKETS = r"""
CREATE MACRO shown(text) AS trim(regexp_replace(replace(text, '|', '/'), '[\pZ\p{Cc}]+', ' ', 'g'));
SELECT market, market_id, question, event_slug, named,
       (dense_rank() OVER (ORDER BY event_slug) - 1)::INTEGER AS event,
       [outcome0, outcome1] AS outcomes,
       [lower(outcome0), lower(outcome1)] AS choices,
       shown(question) AS shown_question,
       shown(event_slug) AS shown_event,
       [shown(lower(outcome0)), shown(lower(outcome1))] AS shown_choices,
       shown(lower(outcome0)) || ' | ' || shown(lower(outcome1)) AS shown_outcomes,
       strlen(shown_question || shown_event || shown_outcomes) AS shown_bytes
FROM markets ORDER BY market
"""
_WALLETS = """
SELECT wallet, count(*) AS fills FROM read_parquet($parts, hive_partitioning = false) GROUP BY wallet ORDER BY wallet
"""


def save(path: Path, rows: pa.Table | Mapping[str, pa.Array]) -> str:
    table = pa.table(rows).combine_chunks()
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table)
    return str(path)


def read(path: str | Path, memory_map: bool = True) -> "Frame":
    return Frame(feather.read_table(path, memory_map=memory_map))


def stream(paths: Sequence[str]) -> pa.RecordBatchReader:
    """Many files as one stream for DuckDB, with one mapped at a time."""
    batches = (batch for path in paths for batch in read(path).table.to_batches(1 << 16))
    return pa.RecordBatchReader.from_batches(read(paths[0]).table.schema, batches)


class Frame:
    """A table whose numeric columns are read as NumPy arrays: `rows["clock"]`."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table

    def __len__(self) -> int:
        return self.table.num_rows

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrow(name).to_numpy(zero_copy_only=False)

    def arrow(self, name: str) -> pa.Array:
        column = self.table[name]
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    def where(self, keep: np.ndarray) -> "Frame":
        return self if keep.all() else Frame(self.table.filter(keep).combine_chunks())


@dataclass(frozen=True)
class Names:
    """Turns the numbers that stages use for wallets, markets and outcomes back into text.

    It outlives the stages, so it holds copies of its files: Windows cannot delete a file that is mapped.
    """

    folder: Path

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Names, (self.folder,)  # a worker reads the files itself

    @cached_property
    def wallets(self) -> pa.Array:
        return read(self.folder / "wallets", memory_map=False).arrow("wallet")

    @cached_property
    def markets(self) -> Frame:
        return read(self.folder / "markets", memory_map=False)

    def market(self, name: str, rows: Frame) -> pa.Array:
        """A column of the markets, for each row."""
        return self.markets.arrow(name).take(rows["market"])

    def outcome(self, name: str, rows: Frame) -> pa.Array:
        """Each row's item of one of the markets' lists of two: `outcomes`, `choices` or `shown_choices`."""
        return pc.list_flatten(self.markets.arrow(name)).take(rows["market"].astype(np.int64) * 2 + rows["outcome"])


def plan(attempt: Attempt, inputs: Inputs, shard_fills: int) -> tuple[str, list[int]]:
    """Number the wallets and markets, and cut the shards. Gives the folder for `Names`, and the shards' bounds.

    Shards are ranges of wallets in address order, so their rows joined end to end are sorted by wallet.
    """
    with attempt.connect() as db:
        db.register("markets", pq.read_table(inputs.markets))
        save(attempt.folder / "markets", db.sql(_MARKETS).to_arrow_table())
        parts = list(map(glob.escape, inputs.parts))  # DuckDB takes a path as a pattern
        wallets = db.sql(_WALLETS, params={"parts": parts}).to_arrow_table()
    save(attempt.folder / "wallets", wallets)
    before = running_totals.prefix_sums(wallets["fills"].to_numpy())
    total = before[-1]
    shard_of_wallet = before[:-1] * math.ceil(total / shard_fills) // total
    starts = np.flatnonzero(running_totals.changes(shard_of_wallet)).tolist()
    return str(attempt.folder), [*starts, len(wallets)]
