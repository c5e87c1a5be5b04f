"""Reads one input file to its end, accounts for every row, and saves its fills as Parquet sorted by wallet."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from behaviorkit.base.errors import InputError
from behaviorkit.dataset.declarations import marked_origin
from behaviorkit.files import Batch, InputFile, RowFile, fold, open_rows
from behaviorkit.files.opening import sha256
from behaviorkit.polymarket.schema import SIMULATED_MARK
from behaviorkit.polymarket.sources.cells import AmbiguousError, Coded, InputCells, Notation
from behaviorkit.polymarket.sources.layout import EXCHANGES, SPLIT, Fills, Layout
from behaviorkit.polymarket.sources.layouts import ROW_NAMES, recognise
from behaviorkit.polymarket.sources.options import DROP, KEEP, ReadOptions

BAD_ROW = "bad row"
_FILE_NAME = "the file's name"
_ENDINGS = re.compile(r"(\.(csv|tsv|txt|jsonl?|ndjson|parquet|xlsx?))?(\.gz)?$", re.IGNORECASE)
_PROFILE = {"name", "pseudonym", "bio", "profileimage", "profileimageoptimized"}
_WHO = {"wallet", "proxyWallet", "maker", "taker", "hash", "transactionHash", "transaction_hash"}
PART_ROWS = 1 << 19
_GROUP_ROWS = 1 << 14
_SAME = ["wallet", "tx", "mention", "kind", "shares", "quoted", "run"]
_TOO_MANY = ((1 / 2, 3), (1 / 4, 20))
"""Shares of a file's fills, each with the distinct rows that they must repeat. A few orders that were filled in equal
parts can make up much of a small file, whereas a repeated page repeats all of its rows."""


@dataclass
class FileReport:
    """What a file held, and where its rows were saved."""

    name: str
    bytes: int
    sha256: str
    layout: str = "empty"
    role: str = "fills"
    rows_read: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    clock: str | None = None
    """Either block or seconds; None for a file without fills."""
    simulated: bool = False
    warnings: list[str] = field(default_factory=list)
    parts: list[str] = field(default_factory=list)
    mentions: list[str] = field(default_factory=list)
    markets: str | None = None
    bad_rows: str | None = None


def read_fills(path: Path, out: Path, number: int, options: ReadOptions) -> FileReport:
    """Read a file of fills or markets into the folder `out`. Each file of a build has its own folder and `number`."""
    file = open_rows(InputFile(path, options.encoding), [*ROW_NAMES, *options.columns.values()])
    name = options.scrub(path.name).encode(errors="replace").decode()
    is_simulated = SIMULATED_MARK in file.metadata or marked_origin([file.metadata]) == "simulated"
    report = FileReport(name, path.stat().st_size, sha256(path), simulated=is_simulated)
    if file.columns:
        layout, names = recognise(file, options)
        report.layout = layout.name
        reader = _Reader(file, layout, names, out, report, options)
        try:
            if layout.fills:
                reader.fills(number)
            else:
                reader.markets()
        except AmbiguousError as error:
            raise InputError(f"{file.file}: {error}") from None
    return report


class _Reader:
    def __init__(
        self, file: RowFile, layout: Layout, names: dict[str, str], out: Path, report: FileReport, options: ReadOptions
    ) -> None:
        self._file, self._layout, self._names = file, layout, names
        self._out, self._report, self._options = out, report, options
        self._notation = Notation(options.decimal_mark, options.date_order)
        self._dropped: Counter[str] = Counter()

    def _batches(self) -> Iterator[tuple[Batch, InputCells]]:
        for batch in self._file.batches(list(dict.fromkeys(self._names.values()))):
            self._report.rows_read += batch.table.num_rows + len(batch.broken)
            table, names = batch.table, self._names
            if self._options.market_from_name and "market_id" not in names:
                table, names = self._with_market(table)
            yield batch, InputCells(table, names, self._notation, self._options)
        self._report.dropped = dict(self._dropped)
        self._report.warnings = sorted(self._notation.notes)

    def _with_market(self, table: pa.Table) -> tuple[pa.Table, dict[str, str]]:
        """The rows with the file's name as their market. A layout that names markets in another way ignores it."""
        name = _ENDINGS.sub("", self._file.file.path.name).encode(errors="replace").decode()
        names = {"market_slug": _FILE_NAME, **self._names, "market_id": _FILE_NAME}
        return table.append_column(_FILE_NAME, pa.repeat(name, len(table))), names

    def fills(self, number: int) -> None:
        report, convert = self._report, self._layout.fills
        assert convert
        writer = PartWriter(self._out, number, self._layout, self._options)
        for batch, cells in self._batches():
            if not cells.size:
                self._bad(batch, cells, ())
                continue
            fills = convert(cells)
            cells.drop(fills.shares == 0, "no shares")
            self._bad(batch, cells, cells.faults())
            self._dropped += cells.dropped
            writer.add(fills, cells.live)
            if cells.live.any():
                report.clock = "block" if cells.has("block_number") else "seconds"
                dear = cells.live & (fills.kind < SPLIT) & (fills.usdc > 1.5 * fills.shares + 10_000)
                if np.any(dear):
                    self._notation.note("some fills cost far over 1 USDC a share; check the columns and their units")
        writer.flush()
        writer.equal.require_few()
        report.parts, report.mentions = writer.parts, writer.mentions

    def markets(self) -> None:
        convert = self._layout.markets
        assert convert
        self._report.role = "markets"
        self._report.markets = str(self._out / "markets.jsonl")
        with open(self._report.markets, "w") as saved:
            for batch, cells in self._batches():
                faults, found = [], []
                for at, row in enumerate(zip(*(cells.text(name).to_pylist() for name in self._names), strict=True)):
                    try:
                        found += list(convert(dict(zip(self._names, row, strict=True))))
                    except ValueError as error:
                        faults.append((at, str(error)))
                self._bad(batch, cells, faults)
                saved.write(json.dumps(found) + "\n")

    def _bad(self, batch: Batch, cells: InputCells, faults: Iterable[tuple[int, str]]) -> None:
        """Stop at the first bad row, or save them all."""
        if not self._options.skip_bad_rows:
            first = [(one.line, one.reason) for one in batch.broken[:1]]
            first += [(batch.lines[row], reason) for row, reason in itertools.islice(faults, 1)]
            if first:
                line, reason = min(first)
                if ". " not in reason.rpartition('",')[2]:  # it does not yet say what to do
                    reason += ". Fix the row"
                raise InputError(f"{self._file.file}, {self._file.unit} {line}: {reason}, or pass --skip-bad-rows.")
            return
        faults = list(faults)
        if not faults and not batch.broken:
            return
        # A row that could not be split may have profile text, or half an address, anywhere in it.
        private = self._options.key is not None or _PROFILE & set(map(fold, self._file.columns))
        rows: list[tuple[int, str, Any]] = []
        rows += [(one.line, one.reason, None if private else one.text) for one in batch.broken]
        texts = {name: cells.text(name) for name in self._names}
        for at, reason in faults:
            row = {name: text[at].as_py() for name, text in texts.items()}
            rows.append((int(batch.lines[at]), *self._hidden(reason, row)))
        self._dropped[BAD_ROW] += len(rows)
        mode = "a" if self._report.bad_rows else "w"
        self._report.bad_rows = str(self._out / "bad_rows.jsonl")
        with open(self._report.bad_rows, mode) as saved:
            for line, reason, row in sorted(rows, key=lambda one: one[0]):
                saved.write(json.dumps({"file": self._report.name, "line": line, "reason": reason, "row": row}) + "\n")

    def _hidden(self, reason: str, row: Mapping[str, str]) -> tuple[str, dict[str, str]]:
        """A bad row and its reason, under the file's own column names, and pseudonymised if the build is."""
        options, shown = self._options, {}
        for name, value in row.items():
            if options.key is not None and value:
                digits = 64 if "hash" in name.lower() else 40
                hidden = options.hide(value.lower(), digits) if name in _WHO else options.scrub(value)
                reason, value = reason.replace(f'"{value[:90]}', f'"{hidden[:90]}'), hidden
            shown[self._names[name]] = value
        return reason, shown


def _resting(taker: Coded) -> pa.Array:
    """Whether each fill was of a resting order. It is null where the taker is no address."""
    incoming = taker.isin(*EXCHANGES, *(address.removeprefix("0x") for address in EXCHANGES))
    return pa.array(~incoming, mask=~taker.matches("^(0x)?[0-9a-f]{40}$"))


class PartWriter:
    """Saves fills sorted by wallet, so that a range of wallets can be read alone.

    In fills-N.parquet a row has only the hash of its mention. The texts are in mentions-N.parquet.
    """

    def __init__(self, out: Path, number: int, layout: Layout, options: ReadOptions) -> None:
        self.parts: list[str] = []
        self.mentions: list[str] = []
        self.equal = EqualRows()
        self._out, self._number, self._layout, self._options = out, number, layout, options
        self._runs = Runs(options.equal_rows if layout.paged else KEEP)
        self._wallets: list[Coded] = []
        self._tables: list[pa.Table] = []
        self._texts: list[pa.Table] = []

    def _hide(self, coded: Coded, digits: int) -> Coded:
        if self._options.key is None:
            return coded
        return coded.map(lambda values: pa.array([self._options.hide(one, digits) for one in values.to_pylist()]))

    def add(self, fills: Fills, live: np.ndarray) -> None:
        size, runs = int(live.sum()), self._runs.of(fills.clock)
        if not size:
            return
        if size + sum(map(len, self._tables)) > PART_ROWS:
            self.flush()
        mention = fills.mention.keep(live)
        texts = mention.values.cast(pa.binary()).to_pylist()
        hashes = np.frombuffer(b"".join([blake2b(text, digest_size=8).digest() for text in texts]), "<u8")
        self._texts.append(pa.table({"mention": hashes, "text": mention.values, "fills": np.bincount(mention.codes)}))
        self._wallets.append(self._hide(fills.wallet.keep(live), 40))
        tx = fills.tx if live.all() else fills.tx.filter(live)
        logs = np.full(size, -1) if fills.log_index is None else fills.log_index[live]
        columns = {
            "mention": hashes[mention.codes],
            "kind": fills.kind[live].astype(np.int8),
            "shares": fills.shares[live],
            "usdc": fills.usdc[live],
            "clock": fills.clock[live],
            "log_index": pa.array(logs, mask=logs < 0),
            "tx": tx if self._options.key is None else self._hide(Coded.of(tx), 64).plain(),
            "quoted": pa.nulls(size, pa.int64()) if fills.quoted is None else fills.quoted[live],
            "run": runs[live],
            "resting": pa.nulls(size, pa.bool_()) if fills.taker is None else _resting(fills.taker.keep(live)),
        }
        self._tables.append(pa.table(columns))

    def flush(self) -> None:
        if not self._tables:
            return
        wallets = pa.concat_arrays([one.values for one in self._wallets])
        starts = np.cumsum([0] + [len(one.values) for one in self._wallets])
        codes = np.concatenate([one.codes + start for one, start in zip(self._wallets, starts, strict=False)])
        ranks = pc.rank(wallets, tiebreaker="dense").to_numpy()
        order = np.argsort(ranks.astype(np.min_scalar_type(len(ranks)))[codes], kind="stable")
        table = pa.concat_tables(self._tables).take(order).add_column(0, "wallet", wallets.take(codes[order]))
        table = table.append_column("file", pa.array(np.full(len(order), self._number, np.int32)))
        table = table.append_column("paged", pa.repeat(self._layout.paged, len(order)))
        table = table.append_column("source", pa.array(np.full(len(order), self._layout.source, np.int8)))
        if self._layout.paged and not self._options.equal_rows:
            self.equal.count(table)

        self.parts.append(str(self._out / f"fills-{len(self.parts)}.parquet"))
        self.mentions.append(str(self._out / f"mentions-{len(self.mentions)}.parquet"))
        write = partial(pq.write_table, compression="none", row_group_size=_GROUP_ROWS)
        repeating = ["wallet", "kind", "file", "run", "source"]
        write(table, self.parts[-1], use_dictionary=repeating, write_statistics=["wallet"])
        write(pa.concat_tables(self._texts), self.mentions[-1], use_dictionary=False, write_statistics=False)
        self._wallets, self._tables, self._texts = [], [], []


class Runs:
    """Numbers a file's runs, batch by batch. A run is an unbroken stretch of rows with one timestamp.

    Equal rows within a run of a Data API dump are separate fills, whereas a run that comes again is a page that was
    saved twice. To keep all equal rows, the whole file is one run. To drop them all, each row is a run.
    """

    def __init__(self, rule: str | None) -> None:
        self._rule = rule
        self._count = self._latest_time = 0

    def of(self, times: np.ndarray) -> np.ndarray:
        """Each row's run. A row that is no fill ends a run too, unless its time is unknown (0)."""
        if self._rule == KEEP:
            return np.zeros(len(times), np.int64)
        starts = np.full(len(times), self._rule == DROP)
        if len(known := np.flatnonzero(times)):
            starts[known] |= np.diff(times[known], prepend=self._latest_time) != 0
            self._latest_time = times[known[-1]]
        runs = self._count + np.cumsum(starts)
        self._count = runs[-1]
        return runs


@dataclass
class EqualRows:
    """How many of a file's fills equal another in their run."""

    fills: int = 0
    repeats: int = 0
    repeated: int = 0
    """The distinct rows that are repeated."""

    def count(self, fills: pa.Table) -> None:
        sizes = fills.group_by(_SAME, use_threads=False).aggregate([([], "count_all")])["count_all"].to_numpy()
        self.fills += len(fills)
        self.repeats += len(fills) - len(sizes)
        self.repeated += int((sizes > 1).sum())

    def require_few(self) -> None:
        """Sorting a dump joins its repeated pages into runs, where they would pass for separate fills."""
        if any(self.repeats >= share * self.fills and self.repeated >= rows for share, rows in _TOO_MANY):
            raise AmbiguousError(
                f"{self.repeats:,} of {self.fills:,} fills equal another in the same second. If pages were saved twice "
                "and then sorted, pass --equal-rows drop. If they are all separate fills, pass --equal-rows keep."
            )
