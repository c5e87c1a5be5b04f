"""Reads one input file to its end, saves its fills or its markets, and accounts for every row."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

import pyarrow as pa

from behaviorkit.base.errors import InputError
from behaviorkit.dataset.declarations import marked_origin
from behaviorkit.files import Batch, InputFile, RowFile, fold, open_rows
from behaviorkit.files.opening import sha256
from behaviorkit.polymarket.schema import SIMULATED_MARK
from behaviorkit.polymarket.sources.cells import InputCells, Reading
from behaviorkit.polymarket.sources.layout import SPLIT, Market
from behaviorkit.polymarket.sources.layouts import ROW_NAMES, recognise
from behaviorkit.polymarket.sources.options import BAD_ROWS, ReadOptions
from behaviorkit.polymarket.sources.parts import PartWriter

BAD_ROW = "bad row"
MARKETS = "markets.jsonl"
"""Each line has the markets of one batch."""
_FILE_NAME = "the file's name"
_ENDINGS = re.compile(r"(\.(csv|tsv|txt|jsonl?|ndjson|parquet|xlsx?))?(\.gz)?$", re.IGNORECASE)
_PROFILE = {"name", "pseudonym", "bio", "profileimage", "profileimageoptimized"}
_WHO = {"wallet", "proxyWallet", "maker", "taker", "hash", "transactionHash", "transaction_hash"}


@dataclass
class FileReport:
    """What a file held, and where its rows were saved."""

    name: str
    bytes: int
    sha256: str
    simulated: bool
    folder: str
    """It holds the `parts`, MARKETS and BAD_ROWS."""
    layout: str = "empty"
    role: str = "fills"
    rows_read: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    clock: str | None = None
    """Either block or seconds; None for a file without fills."""
    warnings: list[str] = field(default_factory=list)
    parts: list[str] = field(default_factory=list)


def read_fills(path: Path, out: Path, number: int, options: ReadOptions) -> FileReport:
    """Read a file of fills or markets into the folder `out`. Each file of a build has its own folder and `number`."""
    file = open_rows(InputFile(path, options.encoding), [*ROW_NAMES, *options.columns.values()])
    name = path.name.encode(errors="replace").decode()
    is_simulated = SIMULATED_MARK in file.metadata or marked_origin([file.metadata]) == "simulated"
    report = FileReport(options.scrub(name), path.stat().st_size, sha256(path), is_simulated, str(out))
    if not file.columns:
        return report

    layout, names = recognise(file, options)
    report.layout = layout.name
    report.role = "markets" if layout.markets else "fills"
    reading = Reading(file.file, options, options.decimal_mark, options.date_order)
    writer = PartWriter(out, number, layout, reading)
    with open(out / MARKETS, "w") as markets, open(out / BAD_ROWS, "w") as bad_rows:
        for batch in file.batches(list(dict.fromkeys(names.values()))):
            cells = _cells(batch.table, names, reading, name)
            report.rows_read += cells.size + len(batch.broken)
            if layout.markets:
                markets.write(json.dumps(_markets(cells, layout.markets)) + "\n")
            elif layout.fills and cells.size:
                fills = layout.fills(cells)
                cells.drop(fills.shares == 0, "no shares")
                writer.add(fills, cells.live)
                if (cells.live & (fills.kind < SPLIT) & (fills.usdc > 1.5 * fills.shares + 10_000)).any():
                    reading.warnings.add("some fills cost far over 1 USDC a share; check the columns and their units")
            if cells.faults or batch.broken:
                if not options.skip_bad_rows:
                    raise _first_bad_row(file, batch, cells)
                _save_bad_rows(bad_rows, report.name, file, batch, cells)
    report.parts = writer.finish()
    if report.parts:
        report.clock = "block" if "block_number" in names else "seconds"
    report.dropped = dict(reading.dropped)
    report.warnings = sorted(reading.warnings)
    return report


def _cells(table: pa.Table, names: dict[str, str], reading: Reading, file_name: str) -> InputCells:
    """The file's name may stand in for the market. A layout that names markets in another way ignores it."""
    if reading.options.market_from_name and "market_id" not in names:
        table = table.append_column(_FILE_NAME, pa.repeat(_ENDINGS.sub("", file_name), len(table)))
        names = {"market_slug": _FILE_NAME, **names, "market_id": _FILE_NAME}
    return InputCells(table, names, reading)


def _texts(cells: InputCells) -> dict[str, pa.Array]:
    """The columns that were read from the file, under our names."""
    return {name: cells.text(name) for name, theirs in cells.names.items() if theirs != _FILE_NAME}


def _markets(cells: InputCells, convert: Callable[[Mapping[str, str]], Iterable[Market]]) -> list[Market]:
    found: list[Market] = []
    for at, row in enumerate(pa.table(_texts(cells)).to_pylist()):
        try:
            found += list(convert(row))
        except ValueError as error:
            cells.faults[at] = str(error)
    return found


def _first_bad_row(file: RowFile, batch: Batch, cells: InputCells) -> InputError:
    faults = [(broken.line, broken.reason) for broken in batch.broken]
    if cells.faults:
        at = min(cells.faults)
        faults.append((batch.lines[at], cells.faults[at]))
    line, reason = min(faults)
    if ". " not in reason.rpartition('",')[2]:  # it does not yet say what to do
        reason += ". Fix the row"
    return InputError(f"{file.file}, {file.unit} {line}: {reason}, or pass --skip-bad-rows.")


def _save_bad_rows(saved: TextIO, file_name: str, file: RowFile, batch: Batch, cells: InputCells) -> None:
    """Each row is saved under the file's own column names, and pseudonymised if the build is."""
    options = cells.reading.options
    is_hidden = options.key is not None
    # A row that could not be split may have profile text, or half an address, anywhere in it.
    is_private = is_hidden or _PROFILE.intersection(map(fold, file.columns))
    bad: list[tuple[int, str, object]] = []
    for broken in batch.broken:
        bad.append((broken.line, broken.reason, None if is_private else broken.text))
    texts = _texts(cells)
    for at, reason in sorted(cells.faults.items()):
        shown = {}
        for name, column in texts.items():
            value = hidden = column[at].as_py()
            if is_hidden and value:
                digits = 64 if "hash" in name.lower() else 40
                hidden = options.hide(value.lower(), digits) if name in _WHO else options.scrub(value)
                reason = reason.replace(f'"{value[:90]}', f'"{hidden[:90]}')
            shown[cells.names[name]] = hidden
        bad.append((int(batch.lines[at]), reason, shown))
    cells.reading.dropped[BAD_ROW] += len(bad)
    for line, reason, row in sorted(bad, key=lambda fault: fault[0]):
        saved.write(json.dumps({"file": file_name, "line": line, "reason": reason, "row": row}) + "\n")
