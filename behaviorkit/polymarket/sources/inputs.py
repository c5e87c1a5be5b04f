"""All the files of a build, taken together: one clock, one list of markets, and what was dropped."""

import glob
import json
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

from behaviorkit.base.errors import InputError
from behaviorkit.base.output import whole_file
from behaviorkit.base.results import Origin
from behaviorkit.base.wording import first_few
from behaviorkit.polymarket.build_record import RecordedFile
from behaviorkit.polymarket.sources.layout import Market
from behaviorkit.polymarket.sources.markets import OTHER_OUTCOME, UNKNOWN_TOKEN, find_markets, market_tables
from behaviorkit.polymarket.sources.options import BAD_ROWS, ReadOptions, list_files
from behaviorkit.polymarket.sources.parts import MENTIONS
from behaviorkit.polymarket.sources.read import BAD_ROW, MARKETS, FileReport, read_fills

_DROP_WARNINGS = {
    UNKNOWN_TOKEN: "fills were dropped, since no markets file has their tokens. Pass --markets with one that does.",
    OTHER_OUTCOME: "fills were dropped, since their outcome is not one of two in its market. Check the markets file.",
    "conversion": "conversions were not replayed, so holdings in the events that they touch may be wrong.",
}


@dataclass(frozen=True)
class Inputs:
    clock: str
    origin: Origin
    parts: list[str]
    markets: Path
    places: str
    """The file with the market and outcome of each mention in `parts`."""
    files: list[RecordedFile]
    rows_read: int
    """In files of fills."""
    dropped: dict[str, int]
    warnings: list[str]
    bad_rows: list[Path]

    def save_bad_rows(self, path: Path) -> None:
        """Write the rows that were skipped as JSON Lines."""
        with whole_file(path) as scratch, scratch.open("wb") as saved:
            for name in self.bad_rows:
                with name.open("rb") as rows:
                    shutil.copyfileobj(rows, saved)


def resolve(reports: Sequence[FileReport], market_files: Sequence[Path], out: Path, options: ReadOptions) -> Inputs:
    """Join the reports of all files, and save the markets that their fills are in."""
    if market_files:
        reports = [*reports, *_read_markets(market_files, out, options)]
    reports = sorted(reports, key=lambda report: (report.name, report.sha256))
    fills = [report for report in reports if report.role == "fills"]
    listed = list({report.sha256: report for report in reports if report.role == "markets"}.values())
    parts = []
    dropped: Counter[str] = Counter()
    first_with_clock: dict[str, str] = {}
    for report in fills:
        parts += report.parts
        dropped.update(report.dropped)
        if report.clock:
            first_with_clock.setdefault(report.clock, report.name)
    if not parts:
        raise _no_fills(fills, dropped)
    clock, *other_clocks = first_with_clock
    if other_clocks:
        raise InputError(
            f"{first_with_clock['block']} is timed in blocks and {first_with_clock['seconds']} in seconds, so their "
            "fills cannot be put in one order. Build from each kind of file on its own."
        )

    with duckdb.cursor() as db:  # of the default database, since opening one takes longer than a small query
        mentions = db.execute(
            "SELECT mention, any_value(text), sum(fills) FROM read_parquet(?, hive_partitioning = false) GROUP BY 1",
            [[glob.escape(part + MENTIONS) for part in parts]],
        ).fetchall()
    traded, is_mixed = find_markets(_saved_markets(listed), mentions, dropped)
    if not traded:
        raise _no_fills(fills, dropped)
    markets, places, gaps = market_tables(traded, is_mixed)

    warnings = [f"{dropped[reason]:,} {text}" for reason, text in _DROP_WARNINGS.items() if dropped[reason]]
    warnings += [*gaps, *_file_warnings(fills, listed)]
    used = fills + listed
    inputs = Inputs(
        clock=clock,
        origin="simulated" if any(report.simulated for report in used) else "rebuilt",
        parts=parts,
        markets=out / "markets.parquet",
        places=str(out / "places.parquet"),
        files=[
            RecordedFile(name=file.name, role=file.role, layout=file.layout, bytes=file.bytes, sha256=file.sha256)
            for file in used
        ],
        rows_read=sum(report.rows_read for report in fills),
        dropped=dict(dropped),
        warnings=list(map(options.scrub, warnings)),
        bad_rows=[Path(report.folder, BAD_ROWS) for report in used if BAD_ROW in report.dropped],
    )
    out.mkdir(parents=True, exist_ok=True)
    pq.write_table(markets, inputs.markets)
    pq.write_table(places, inputs.places)
    return inputs


def _read_markets(paths: Sequence[Path], out: Path, options: ReadOptions) -> Iterator[FileReport]:
    for number, path in enumerate(list_files(paths)):
        folder = out / f"markets-{number}"
        folder.mkdir(parents=True, exist_ok=True)
        report = read_fills(path, folder, number, options)
        if report.role == "markets":
            yield report
        elif report.layout != "empty":
            raise InputError(f'{path}: this holds fills ("{report.layout}"), not markets. Pass it without --markets.')


def _saved_markets(reports: Sequence[FileReport]) -> Iterator[Market]:
    for report in reports:
        with Path(report.folder, MARKETS).open() as batches:
            for batch in batches:
                yield from map(Market._make, json.loads(batch))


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
    files_of: dict[str, list[str]] = {}
    for report in fills:
        warnings = report.warnings if report.rows_read else ["there are no rows"]
        for warning in warnings:
            files_of.setdefault(warning, []).append(report.name)
    for warning, names in files_of.items():
        yield f"In {first_few(names, 1)}, {warning}."
    for report in listed:
        if count := report.dropped.get(BAD_ROW):
            yield f"In {report.name}, {count:,} bad rows of markets were skipped."
