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

from behaviorkit.base.errors import FileError, InputError
from behaviorkit.files.documents import MAX_DOCUMENT
from behaviorkit.files.opening import BLOCK, InputFile
from behaviorkit.files.rows import HEADER_SEARCH, Broken, Grid, NumberedCells, fold, header_score, under_header

MAX_CELLS = 20_000_000
"""In the rectangle around a sheet's cells, all of which the reader holds in memory."""


class Workbook(Grid):
    """The sheet whose header has most of the expected names."""

    unit = "row"

    def __init__(self, file: InputFile, expected: Collection[str]) -> None:
        def score(row: NumberedCells) -> int:
            return header_score(row[1], expected)

        sheets = _sheets(file)
        headers = {}
        for title, sheet in sheets.items():
            if head := list(itertools.islice(_filled_rows(sheet), HEADER_SEARCH)):
                headers[title] = max(head, key=score)
        best = max(headers, key=lambda title: score(headers[title]), default="")
        self._sheet = sheets.get(best)
        self._header_line, names = headers.pop(best, (0, []))
        for title, (_, others) in headers.items():
            if set(map(fold, others)) - {""} == set(map(fold, names)) - {""}:
                reason = f'the sheets "{best}" and "{title}" have the same columns'
                raise FileError(file, reason, "Save each one that you want as a file of its own.")
        super().__init__(file, self._header_line, names, expected)

    def rows(self) -> Iterator[NumberedCells | Broken]:
        return under_header((row for row in _filled_rows(self._sheet) if row[0] > self._header_line), self.names)


def _filled_rows(sheet: Any) -> Iterator[NumberedCells]:
    if sheet and sheet.height:
        for line, values in enumerate(sheet.iter_rows(), 1):
            if any(cells := list(map(_text, values))):
                yield line, cells


def _text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    if isinstance(cell, datetime.datetime):  # stored as a fraction of a day, so a second can come back a little short
        return (cell + datetime.timedelta(microseconds=500)).isoformat(timespec="milliseconds").removesuffix(".000")
    return str(cell)


def _sheets(file: InputFile) -> dict[str, Any]:
    data = b"".join(itertools.islice(file.blocks(), MAX_DOCUMENT // BLOCK + 1))
    if len(data) > MAX_DOCUMENT:
        raise InputError(f"{file}: over the limit of {MAX_DOCUMENT >> 20} MiB for a workbook. Save it as CSV.")
    if not data.startswith(b"PK"):
        raise InputError(f"{file}: an old or encrypted workbook. Save it as .xlsx or CSV.")
    try:
        _check_size(file, zipfile.ZipFile(io.BytesIO(data)))
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        return {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names}
    except InputError:
        raise
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError):
        raise InputError(f"{file}: the workbook is damaged or cut short. Save it again, or as CSV.") from None


def _check_size(file: InputFile, archive: zipfile.ZipFile) -> None:
    if "xl/workbook.xml" not in archive.namelist():
        raise InputError(f"{file}: a zip archive, but no .xlsx workbook. Unpack it, or save it as .xlsx or CSV.")
    size = sum(member.file_size for member in archive.infolist())
    file.require_modest(size, file.path.stat().st_size)
    if size > 2 * MAX_DOCUMENT:
        raise InputError(f"{file}: over the limit of {2 * MAX_DOCUMENT >> 30} GiB unpacked. Save it as CSV.")
    for member in archive.infolist():
        if _cells_spanned(archive.read(member)) > MAX_CELLS:
            raise InputError(f"{file}: over the limit of {MAX_CELLS:,} cells in a sheet. Save it as CSV.")


def _cells_spanned(xml: bytes) -> int:
    """The size of the rectangle from A1 that holds every cell named in a sheet, as in r="AB12"."""
    columns, height = set(), 0
    for place in re.finditer(rb"""\sr=["']([A-Za-z]{0,9})(\d{1,12})""", xml):
        columns.add(place[1])
        height = max(height, int(place[2]))
    return height * max(map(_column_number, columns), default=0)


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters.upper():
        number = 26 * number + letter - ord("@")
    return number
