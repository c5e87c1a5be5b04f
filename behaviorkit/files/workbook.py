"""Excel workbooks. Cells become the text that a faithful CSV export would hold."""

import datetime
import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from behaviorkit.base.errors import InputError
from behaviorkit.files.documents import MAX_DOCUMENT
from behaviorkit.files.opening import BLOCK, InputFile
from behaviorkit.files.rows import HEADER_SEARCH, Header, NumberedRow, RowFile, column_names, fold, header_score

MAX_CELLS = 20_000_000
"""In the rectangle around a sheet's cells, all of which the reader holds in memory."""


class Workbook(RowFile):
    unit = "row"

    def __init__(self, file: InputFile, expected: Collection[str]) -> None:
        super().__init__(file)
        found = []
        for title, sheet in _sheets(file):
            filled = ((line, cells) for line, cells in _rows(sheet) if any(cells))
            if head := list(itertools.islice(filled, HEADER_SEARCH)):
                line, cells = max(head, key=lambda row: header_score(row[1], expected))
                found.append((header_score(cells, expected), title, sheet, line, cells))
        self._sheet, self._header_line, cells = None, 0, []
        if found:
            _, title, self._sheet, self._header_line, cells = max(found, key=lambda one: one[0])
            for _, other, _, _, header in found:
                if other != title and set(map(fold, header)) - {""} == set(map(fold, cells)) - {""}:
                    raise InputError(
                        f'{file}: the sheets "{title}" and "{other}" have the same columns. '
                        "Save each one that you want as a file of its own."
                    )
        self._names = column_names(file, self._header_line, cells, expected)
        self.columns = [name for name in self._names if name]

    def records(self) -> Iterator[NumberedRow]:
        header = Header(self._names)
        for line, cells in _rows(self._sheet) if self._sheet else ():
            if line > self._header_line and (record := header.record(line, cells)):
                yield record


def _rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    if sheet.height:
        for line, cells in enumerate(sheet.iter_rows(), 1):
            yield line, [_text(cell) for cell in cells]


def _text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    if isinstance(cell, datetime.datetime):  # stored as a fraction of a day, so a second can come back a little short
        return (cell + datetime.timedelta(microseconds=500)).isoformat(timespec="milliseconds").removesuffix(".000")
    return str(cell)


def _sheets(file: InputFile) -> list[tuple[str, Any]]:
    data = b"".join(itertools.islice(file.blocks(), MAX_DOCUMENT // BLOCK + 1))
    try:
        if len(data) > MAX_DOCUMENT:
            raise InputError(f"{file}: over the limit of {MAX_DOCUMENT >> 20} MiB for a workbook. Save it as CSV.")
        if not data.startswith(b"PK"):
            raise InputError(f"{file}: an old or encrypted workbook. Save it as .xlsx or CSV.")
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            _check_size(file, archive)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        return [(name, book.get_sheet_by_name(name, load_merged_cells=False)) for name in book.sheet_names]
    except InputError:
        raise
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError):
        raise InputError(f"{file}: the workbook is damaged or cut short. Save it again, or as CSV.") from None


def _check_size(file: InputFile, archive: zipfile.ZipFile) -> None:
    if not any(name.startswith("xl/") and name.endswith("workbook.xml") for name in archive.namelist()):
        raise InputError(f"{file}: a zip archive, but no .xlsx workbook. Unpack it, or save it as .xlsx or CSV.")
    size = sum(member.file_size for member in archive.infolist())
    file.require_modest(size, file.path.stat().st_size)
    if size > 2 * MAX_DOCUMENT:
        raise InputError(f"{file}: over the limit of {2 * MAX_DOCUMENT >> 30} GiB unpacked. Save it as CSV.")
    for member in archive.infolist():
        height = width = 0
        with archive.open(member) as xml:
            tail = b""
            while piece := xml.read(1 << 22):
                places = re.findall(rb"""\sr=["']([A-Za-z]{0,9})(\d{1,12})""", tail + piece)
                height = max([height, *map(int, {row for _, row in places})])
                width = max([width, *map(_column_number, {column for column, _ in places})])
                tail = piece[-32:]
        if height * width > MAX_CELLS:
            raise InputError(f"{file}: over the limit of {MAX_CELLS:,} cells in a sheet. Save it as CSV.")


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters.upper())))
