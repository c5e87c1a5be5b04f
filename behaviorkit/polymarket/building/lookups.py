"""What a row may know of other wallets: the last price, and the latest support rows in its event."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

from behaviorkit.polymarket import running_totals
from behaviorkit.polymarket.building import scratch
from behaviorkit.polymarket.building.runner import Attempt
from behaviorkit.polymarket.building.scratch import Frame, Names
from behaviorkit.polymarket.running_totals import CLOCK_BITS

LookupFiles = dict[str, list[str]]
"""Each column's file, and its type by the name that Arrow and NumPy share."""

_TRADE_ORDER = "log_index NULLS LAST, sell, tx, market, outcome_rank, wallet"
_IN_SUPPORT = "wallet NOT IN (FROM experiment) AND market IN (SELECT market FROM markets WHERE named) AND NOT unbacked"

_QUERIES = {
    "price": f"""SELECT (market::BIGINT * 2 + outcome) << {CLOCK_BITS} | clock AS key, price
                 FROM rows ORDER BY key, {_TRADE_ORDER}""",
    "trade": f"""SELECT event::BIGINT << {CLOCK_BITS} | clock AS key, wallet, market, outcome, direction, usdc, price
                 FROM rows WHERE {_IN_SUPPORT} ORDER BY key, {_TRADE_ORDER}""",
    "belief": f"""SELECT event::BIGINT << {CLOCK_BITS} | last_clock AS key, wallet, market, outcome, confidence
                  FROM rows WHERE {_IN_SUPPORT} ORDER BY key, wallet, market""",
}


def index(attempt: Attempt, name: str, files: Sequence[str], names: Names, experiment: list[int]) -> LookupFiles:
    """Sort one lookup. The `experiment` wallets are left out of a support set."""
    with attempt.connect() as db, ExitStack() as stack:
        db.register("rows", scratch.stream(files))
        db.register("experiment", pa.table({"wallet": pa.array(experiment, pa.int32())}))
        db.register("markets", names.markets.table)
        reader = db.sql(_QUERIES[name]).to_arrow_reader(1 << 17)
        outputs = {column: stack.enter_context((attempt.folder / column).open("wb")) for column in reader.schema.names}
        for batch in reader:
            for column, file in outputs.items():
                file.write(batch[column].to_numpy())
    return {column: [file.name, str(reader.schema.field(column).type)] for column, file in outputs.items()}


class Lookup:
    """A table sorted by (group, clock) that lies on disk, a column to a file.

    Every shard maps it and searches it, so no task holds it in memory, and a crowded event costs no more than a quiet
    one.
    """

    def __init__(self, files: LookupFiles) -> None:
        self._columns = {}
        for name, (path, kind) in files.items():
            if Path(path).stat().st_size:
                self._columns[name] = np.asarray(np.memmap(path, kind, "r"))
            else:  # an empty file cannot be mapped
                self._columns[name] = np.empty(0, kind)

    def latest(self, group: np.ndarray, clock: np.ndarray, limit: int) -> tuple[Frame, running_totals.Integers]:
        """For each query, its group's last `limit` rows before `clock`, oldest first; and how many each got."""
        wanted = running_totals.timeline(group, clock)
        order = np.argsort(wanted)  # sorted queries walk the file in one direction, which is several times faster
        back = np.argsort(order)
        keys = self._columns["key"]
        start = keys.searchsorted(running_totals.timeline(group[order], 0))[back]
        end = keys.searchsorted(wanted[order])[back]
        counts = np.minimum(end - start, limit)
        picks = running_totals.spans(end, counts)
        found = {name: column[picks] for name, column in self._columns.items()}
        return Frame(pa.table({"clock": found.pop("key") % (1 << CLOCK_BITS), **found})), counts

    def last_price(self, trades: Frame) -> pa.Array:
        """Null where the outcome has no earlier trade."""
        found, counts = self.latest(trades["market"].astype(np.int64) * 2 + trades["outcome"], trades["clock"], 1)
        places = pa.array(np.cumsum(counts) - 1, mask=counts == 0)
        return found.arrow("price").take(places)
