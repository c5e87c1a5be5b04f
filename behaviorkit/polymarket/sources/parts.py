"""A file's fills, saved in parts that are sorted by wallet, so that a range of wallets can be read alone."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from xxhash import xxh3_64_intdigest

from behaviorkit.base.errors import InputError
from behaviorkit.polymarket.sources.cells import Reading
from behaviorkit.polymarket.sources.coded import Coded
from behaviorkit.polymarket.sources.layout import EXCHANGES, Fills, Layout
from behaviorkit.polymarket.sources.options import DROP, KEEP

PART_ROWS = 1 << 19
MENTIONS = ".mentions"
"""A part has only the hash of each row's mention. The texts are in a file of its name with this ending added."""
_SAME = ["wallet", "tx", "mention", "kind", "shares", "quoted", "run"]
_TOO_MANY = ((1 / 2, 3), (1 / 4, 20))
"""Shares of a file's fills, each with the distinct rows that they must repeat. A few orders that were filled in equal
parts can make up much of a small file, whereas a repeated page repeats all of its rows."""

_write = partial(pq.write_table, compression="none", row_group_size=1 << 14)


@dataclass
class PartWriter:
    out: Path
    file_number: int
    layout: Layout
    reading: Reading
    parts: list[str] = field(default_factory=list)
    _tables: list[pa.Table] = field(default_factory=list)
    _mentions: list[pa.Table] = field(default_factory=list)
    _run: int = 0
    _latest_time: int = 0
    _fills: int = 0
    _repeats: int = 0
    """The fills that equal another in their run."""
    _repeated: int = 0
    """The distinct rows that they repeat."""

    def add(self, fills: Fills, live: np.ndarray) -> None:
        runs = self._runs(fills.clock)[live]
        size = len(runs)
        if not size:
            return
        if size + sum(map(len, self._tables)) > PART_ROWS:
            self._flush()
        mention = fills.mention.keep(live)
        hashes = np.fromiter(map(xxh3_64_intdigest, mention.values.cast(pa.binary()).to_pylist()), np.uint64)
        counts = np.bincount(mention.codes)
        self._mentions.append(pa.table({"mention": hashes, "text": mention.values, "fills": counts}))

        wallet = fills.wallet.keep(live)
        tx = fills.tx if live.all() else fills.tx.filter(live)
        options = self.reading.options
        if options.key is not None:
            wallet = wallet.map_each(partial(options.hide, digits=40))
            tx = Coded.of(tx).map_each(partial(options.hide, digits=64)).plain()
        logs = np.full(size, -1) if fills.log_index is None else fills.log_index[live]
        columns = {
            "wallet": pa.DictionaryArray.from_arrays(wallet.codes, wallet.values),
            "mention": hashes[mention.codes],
            "kind": fills.kind[live].astype(np.int8),
            "shares": fills.shares[live],
            "usdc": fills.usdc[live],
            "clock": fills.clock[live],
            "log_index": pa.array(logs, mask=logs < 0),
            "tx": tx,
            "quoted": pa.nulls(size, pa.int64()) if fills.quoted is None else fills.quoted[live],
            "run": runs,
            "resting": pa.nulls(size, pa.bool_()) if fills.taker is None else _resting(fills.taker.keep(live)),
            "file": np.full(size, self.file_number, np.int32),
            "paged": pa.repeat(self.layout.paged, size),
            "source": np.full(size, self.layout.source, np.int8),
        }
        self._tables.append(pa.table(columns))

    def finish(self) -> list[str]:
        """The parts' paths. Sorting a dump joins its repeated pages into runs, where they would pass for fills."""
        self._flush()
        for share, rows in _TOO_MANY:
            if self._repeats >= share * self._fills and self._repeated >= rows:
                raise InputError(
                    f"{self.reading.file}: {self._repeats:,} of {self._fills:,} fills equal another in the same "
                    "second. If pages were saved twice and then sorted, pass --equal-rows drop. "
                    "If they are all separate fills, pass --equal-rows keep."
                )
        return self.parts

    def _runs(self, times: np.ndarray) -> np.ndarray:
        """Number the runs: unbroken stretches of rows with one time. A row of unknown time (0) ends none.

        Equal rows within a run of a Data API dump are separate fills, whereas a run that comes again is a page that was
        saved twice. To keep all equal rows, the whole file is one run. To drop them all, each row is a run.
        """
        rule = self.reading.options.equal_rows
        if rule == KEEP or not self.layout.paged:
            return np.zeros_like(times)
        starts = np.full(len(times), rule == DROP)
        known = np.flatnonzero(times)
        if known.size:
            starts[known] |= np.diff(times[known], prepend=self._latest_time) != 0
            self._latest_time = times[known[-1]]
        runs = self._run + np.cumsum(starts)
        self._run = runs[-1]
        return runs

    def _flush(self) -> None:
        if not self._tables:
            return
        table = _by_wallet(pa.concat_tables(self._tables))
        if self.layout.paged and not self.reading.options.equal_rows:
            copies = table.group_by(_SAME, use_threads=False).aggregate([([], "count_all")])["count_all"].to_numpy()
            self._fills += len(table)
            self._repeats += len(table) - len(copies)
            self._repeated += (copies > 1).sum()
        part = str(self.out / f"fills-{len(self.parts)}.parquet")
        _write(table, part, use_dictionary=["wallet", "kind", "file", "run", "source"], write_statistics=["wallet"])
        _write(pa.concat_tables(self._mentions), part + MENTIONS, use_dictionary=False, write_statistics=False)
        self.parts.append(part)
        self._tables = []
        self._mentions = []


def _resting(taker: Coded) -> pa.Array:
    """Whether each fill was of a resting order. It is null where the taker is no address."""
    incoming = taker.isin(*EXCHANGES, *(address.removeprefix("0x") for address in EXCHANGES))
    return pa.array(~incoming, mask=~taker.matches("^(0x)?[0-9a-f]{40}$"))


def _by_wallet(table: pa.Table) -> pa.Table:
    """Sort by the wallets' ranks, in the smallest type that holds them. That is far quicker than sorting their text."""
    wallets = table["wallet"].combine_chunks()
    ranks = pc.rank(wallets.dictionary, tiebreaker="dense").to_numpy()
    order = np.argsort(ranks.astype(np.min_scalar_type(len(ranks)))[wallets.indices], kind="stable")
    return table.drop("wallet").take(order).add_column(0, "wallet", wallets.take(order).dictionary_decode())
