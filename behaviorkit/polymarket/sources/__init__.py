"""From the files that people hold to one table of fills, in three steps.

1. `read_fills` (read.py) turns each file into Parquet that is sorted by wallet.
2. `resolve` ties what the files call their markets to one list of markets.
3. `load_fills` gives the fills of a range of wallets, each once however many files and pages hold it.
"""

import glob
import json
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from behaviorkit.base.errors import InputError
from behaviorkit.base.output import whole_file
from behaviorkit.base.results import Origin
from behaviorkit.base.wording import first_few
from behaviorkit.files.rows import text_array
from behaviorkit.polymarket.build_record import RecordedFile
from behaviorkit.polymarket.sources.layout import Market, Mention
from behaviorkit.polymarket.sources.markets import OTHER_OUTCOME, UNKNOWN_TOKEN, MarketRow, resolve_markets
from behaviorkit.polymarket.sources.options import ReadOptions, list_files
from behaviorkit.polymarket.sources.read import BAD_ROW, FileReport, read_fills

_DROP_WARNINGS = {
    UNKNOWN_TOKEN: "fills were dropped, since no markets file has their tokens. Pass --markets with one that does.",
    OTHER_OUTCOME: "fills were dropped, since their outcome is not one of two in its market. Check the markets file.",
    "conversion": "conversions were not replayed, so holdings in the events that they touch may be wrong.",
}
_PLACES = pa.schema([("mention", pa.uint64()), ("market", pa.int32()), ("outcome", pa.int8())])


@dataclass(frozen=True)
class Inputs:
    """All the files of a build, taken together."""

    clock: str
    origin: Origin
    parts: list[str]
    markets: Path
    places: Path
    """The market and outcome of each mention in `parts`."""
    files: list[RecordedFile]
    rows_read: int
    """In files of fills."""
    dropped: dict[str, int]
    warnings: list[str]
    bad_rows: list[str]

    def save_bad_rows(self, path: Path) -> None:
        """Write the rows that were skipped as JSON Lines."""
        with whole_file(path) as scratch, scratch.open("wb") as saved:
            for name in self.bad_rows:
                with open(name, "rb") as rows:
                    shutil.copyfileobj(rows, saved)


def resolve(reports: Sequence[FileReport], market_files: Sequence[Path], out: Path, options: ReadOptions) -> Inputs:
    """Join the reports of all files, and save the markets that their fills are in."""
    reports = sorted([*reports, *_read_markets(market_files, out, options)], key=lambda one: (one.name, one.sha256))
    fills = [report for report in reports if report.role == "fills"]
    listed = list({report.sha256: report for report in reports if report.markets}.values())
    dropped: Counter[str] = sum((Counter(report.dropped) for report in fills), Counter())
    clocks = {report.clock: report for report in reversed(fills) if report.clock}
    if len(clocks) > 1:
        raise InputError(
            f"{clocks['block'].name} is timed in blocks and {clocks['seconds'].name} in seconds, so their fills "
            "cannot be put in one order. Build from each kind of file on its own."
        )
    if not clocks:
        raise _no_fills(fills, dropped)

    with duckdb.cursor() as db:  # of the default database, since opening one takes longer than a small query
        rows = db.execute(
            "SELECT mention, any_value(text), sum(fills) FROM read_parquet(?, hive_partitioning = false) GROUP BY 1",
            [_literal_paths([path for report in fills for path in report.mentions])],
        ).fetchall()
    mentions = {hashed: Mention.parse(text) for hashed, text, _ in rows}
    counts: Counter[Mention] = Counter()
    for hashed, _, count in rows:
        counts[mentions[hashed]] += count
    resolved = resolve_markets(_markets(listed), counts)
    dropped += resolved.dropped
    if not resolved.markets:
        raise _no_fills(fills, dropped)

    out.mkdir(parents=True, exist_ok=True)
    *texts, named = zip(*resolved.markets, strict=True)
    columns = [pa.array(range(len(named)), pa.int32()), *map(text_array, texts), pa.array(named)]
    pq.write_table(pa.table(columns, ["market", *MarketRow._fields]), out / "markets.parquet")
    places = {hashed: resolved.places[mention] for hashed, mention in mentions.items() if mention in resolved.places}
    placed = [{"mention": hashed, "market": market, "outcome": outcome} for hashed, (market, outcome) in places.items()]
    pq.write_table(pa.Table.from_pylist(placed, _PLACES), out / "places.parquet")

    warnings = [f"{dropped[reason]:,} {text}" for reason, text in _DROP_WARNINGS.items() if dropped[reason]]
    warnings += [*resolved.warnings, *_file_warnings(fills, listed)]
    return Inputs(
        clock=next(iter(clocks)),
        origin="simulated" if any(report.simulated for report in reports) else "rebuilt",
        parts=[part for report in fills for part in report.parts],
        markets=out / "markets.parquet",
        places=out / "places.parquet",
        files=[
            RecordedFile(name=one.name, role=one.role, layout=one.layout, bytes=one.bytes, sha256=one.sha256)
            for one in (*fills, *listed)
        ],
        rows_read=sum(report.rows_read for report in fills),
        dropped=dict(sorted(dropped.items())),
        warnings=[options.scrub(text) for text in warnings],
        bad_rows=[report.bad_rows for report in (*fills, *listed) if report.bad_rows],
    )


def _literal_paths(paths: Sequence[str]) -> list[str]:
    """Escape paths for DuckDB, which takes a path as a pattern."""
    return list(map(glob.escape, paths))


def _read_markets(paths: Sequence[Path], out: Path, options: ReadOptions) -> Iterator[FileReport]:
    for number, path in enumerate(list_files(paths) if paths else ()):
        folder = out / f"markets-{number}"
        folder.mkdir(parents=True, exist_ok=True)
        report = read_fills(path, folder, number, options)
        if report.layout != "empty" and not report.markets:
            raise InputError(f'{path}: this holds fills ("{report.layout}"), not markets. Pass it without --markets.')
        report.role = "markets"
        yield report


def _markets(reports: Sequence[FileReport]) -> Iterator[Market]:
    for report in reports:
        with open(report.markets or "") as batches:
            for batch in batches:
                for *texts, outcomes, tokens in json.loads(batch):
                    yield Market._make((*texts, tuple(outcomes), tuple(tokens)))


def _no_fills(reports: Sequence[FileReport], dropped: Counter[str]) -> InputError:
    if not reports:
        return InputError("The input holds markets, but no fills. Pass the files of trades too.")
    names = first_few([report.name for report in reports], 1)
    if not dropped:
        return InputError(f"{names}: empty, with no fills to build from. Check the export.")
    reasons = ", ".join(f"{reason}: {count:,}" for reason, count in sorted(dropped.items()))
    mend = "Check that these are the right files."
    if dropped[UNKNOWN_TOKEN]:
        mend = "These fills name only tokens: pass --markets with a Gamma file that has their clobTokenIds."
    elif dropped[BAD_ROW]:
        mend = "Run without --skip-bad-rows to see what is wrong with the first."
    return InputError(f"{names}: no fills are left to build from, as every row was dropped ({reasons}). {mend}")


def _file_warnings(fills: Sequence[FileReport], listed: Sequence[FileReport]) -> Iterator[str]:
    notes: dict[str, list[str]] = {}
    for report in fills:
        for note in report.warnings if report.rows_read else ["there are no rows"]:
            notes.setdefault(note, []).append(report.name)
    for note, names in notes.items():
        yield f"In {first_few(names, 1)}, {note}."
    for report in listed:
        if count := report.dropped.get(BAD_ROW):
            yield f"In {report.name}, {count:,} bad rows of markets were skipped."


_COLUMNS = "wallet, market, outcome, kind, shares, usdc, clock, log_index, tx, resting, source"
_ROWS = """
    SELECT *, coalesce(quoted, usdc) AS worth
    FROM read_parquet($parts, hive_partitioning = false) AS parts
    JOIN read_parquet($places, hive_partitioning = false) AS places USING (mention)
    WHERE wallet BETWEEN $first AND $last
"""
_SAME = "source, wallet, tx, market, outcome, kind, shares, worth, clock"

_ONCE = f"""
    WITH rows AS ({_ROWS}),
    -- A log is one fill. All the logs count as one more file, so a fill with and without its index is one.
    logs AS (
        SELECT * REPLACE (-1 AS file, 0 AS run) FROM rows WHERE log_index IS NOT NULL
        QUALIFY row_number() OVER (PARTITION BY source, wallet, tx, log_index ORDER BY {_SAME}) = 1
    ),
    -- Equal rows are numbered within their run of a file, and each number counts once.
    numbered AS (
        SELECT *, row_number() OVER (PARTITION BY {_SAME}, file, run) AS copy
        FROM (FROM logs UNION ALL FROM rows WHERE log_index IS NULL)
    ),
    once_in_each_source AS (
        FROM numbered QUALIFY row_number() OVER (
            PARTITION BY {_SAME}, copy ORDER BY log_index NULLS LAST, usdc = worth, usdc, resting NULLS LAST, paged
        ) = 1
    ),
    -- A fee changes the shares or the USDC in some sources only, so their rows cannot be matched one to one.
    -- A wallet's side of a transaction is taken from the source with the most fills of it, and then the most exact.
    counted AS (
        SELECT *, count(*) OVER (PARTITION BY source, wallet, tx, kind) AS fills FROM once_in_each_source
    )
    SELECT {_COLUMNS}, paged AND copy > 1 AS is_equal_row FROM counted
    QUALIFY rank() OVER (PARTITION BY wallet, tx, kind ORDER BY fills DESC, source) = 1
"""


def load_fills(db: duckdb.DuckDBPyConnection, inputs: Inputs, first: str, last: str) -> dict[str, int]:
    """Create the table `fills` for the wallets from `first` to `last`. Return the rows dropped, by reason."""
    places = _literal_paths([str(inputs.places)])
    values = {"parts": _literal_paths(inputs.parts), "places": places, "first": first, "last": last}
    db.execute(f"CREATE OR REPLACE TABLE fills AS SELECT {_COLUMNS}, false AS is_equal_row FROM ({_ROWS})", values)
    # Most inputs repeat nothing, which is far cheaper to see than to mend.
    counts = db.sql("SELECT count(*), count(log_index), count(DISTINCT source) FROM fills")
    [(read, logged, sources)] = counts.fetchall()
    if sources <= 1 and logged in (0, read):
        key = "tx, log_index" if logged else "wallet, tx, market, outcome, kind, shares"
        if db.sql(f"SELECT count(DISTINCT hash({key})) FROM fills").fetchall() == [(read,)]:
            return {}
    [(kept,)] = db.execute(f"CREATE OR REPLACE TABLE fills AS {_ONCE}", values).fetchall()
    return {"duplicate": read - kept} if read > kept else {}
