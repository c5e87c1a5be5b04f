"""What a row may know of other wallets: the last price, and the latest support rows in its event.

Each lookup is a table sorted by (group, clock) that lies on disk a column to a file. Every shard maps it and
searches it, so no task holds it in memory, and a crowded event costs no more than a quiet one.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

from behaviorkit.polymarket import scans
from behaviorkit.polymarket.building import scratch
from behaviorkit.polymarket.building.experiment import Experiment
from behaviorkit.polymarket.building.runner import Attempt
from behaviorkit.polymarket.building.scratch import Names, Rows
from behaviorkit.polymarket.scans import CLOCK_BITS

_TRADE_ORDER = "log_index NULLS LAST, sell, tx, market, outcome_rank, wallet"
_TRADE_COLUMNS = ["wallet", "market", "event", "outcome", "clock", "log_index", "sell", "tx", "outcome_rank", "price"]
_IN_SUPPORT = "wallet NOT IN (FROM experiment) AND market NOT IN (FROM unnamed)"

_QUERIES = {
    "price": (
        _TRADE_COLUMNS,
        f"""SELECT (market::BIGINT * 2 + outcome) << {CLOCK_BITS} | clock AS key, price
            FROM rows ORDER BY key, {_TRADE_ORDER}""",
    ),
    "trade": (
        [*_TRADE_COLUMNS, "direction", "usdc"],
        f"""SELECT event::BIGINT << {CLOCK_BITS} | clock AS key, wallet, market, outcome, direction, usdc, price
            FROM rows WHERE {_IN_SUPPORT} ORDER BY key, {_TRADE_ORDER}""",
    ),
    "belief": (
        ["wallet", "market", "event", "outcome", "last_clock", "confidence"],
        f"""SELECT event::BIGINT << {CLOCK_BITS} | last_clock AS key, wallet, market, outcome, confidence
            FROM rows WHERE {_IN_SUPPORT} ORDER BY key, wallet, market""",
    ),
}


def index(
    attempt: Attempt, name: str, files: Sequence[str], names: Names, experiment: Experiment
) -> dict[str, list[str]]:
    """Sort one lookup. Gives each column's file and NumPy type."""
    columns, query = _QUERIES[name]
    with attempt.connect() as db, ExitStack() as stack:
        db.register("rows", scratch.stream(files, columns))
        db.register("experiment", pa.table({"wallet": pa.array(experiment.wallets, pa.int32())}))
        db.register("unnamed", pa.table({"market": np.flatnonzero(~names.markets["named"])}))
        reader = db.sql(query).to_arrow_reader(1 << 17)
        outputs = {column: stack.enter_context((attempt.folder / column).open("wb")) for column in reader.schema.names}
        for batch in reader:
            for column, file in outputs.items():
                file.write(batch[column].to_numpy())
    empty = Rows(reader.schema.empty_table())
    return {column: [file.name, empty[column].dtype.str] for column, file in outputs.items()}


class Lookup:
    def __init__(self, columns: dict[str, list[str]]) -> None:
        self._columns = {
            name: np.asarray(np.memmap(path, kind, "r")) if Path(path).stat().st_size else np.empty(0, kind)
            for name, (path, kind) in columns.items()
        }

    def latest(self, group: np.ndarray, clock: np.ndarray, limit: int) -> tuple[Rows, scans.Integers]:
        """For each query, its group's last `limit` rows before `clock`, oldest first; and how many each got."""
        keys = self._columns["key"]
        wanted = scans.timeline(group, clock)
        order = np.argsort(wanted)  # sorted queries walk the file in one direction, which is several times faster
        start, end = np.empty_like(wanted), np.empty_like(wanted)
        end[order] = np.searchsorted(keys, wanted[order])
        start[order] = np.searchsorted(keys, wanted[order] >> CLOCK_BITS << CLOCK_BITS)
        counts = np.minimum(end - start, limit)
        picks = scans.spans(end, counts)
        found = {name: column[picks] for name, column in self._columns.items()}
        return Rows(pa.table({"clock": found.pop("key") % (1 << CLOCK_BITS), **found})), counts

    def last_price(self, trades: Rows) -> np.ndarray:
        """NaN where the outcome has no earlier trade."""
        found, counts = self.latest(trades["market"].astype(np.int64) * 2 + trades["outcome"], trades["clock"], 1)
        prices = np.full(len(trades), np.nan)
        prices[counts > 0] = found["price"]
        return prices
