"""The header and the rows of a dataset's CSV file, with no cell changed, and the other ways it could be read."""

import csv
import itertools
import re
import statistics
from collections.abc import Iterator, Sequence

import pyarrow as pa

from behaviorkit.base.errors import FileError
from behaviorkit.base.wording import first_few
from behaviorkit.files.delimited import BETWEEN_CELLS, Splitter, delimiter_of, first_lines
from behaviorkit.files.opening import InputFile
from behaviorkit.files.rows import Note, NumberedCells, column_names, fold, to_batches, under_header
from behaviorkit.files.spellings import MISSING
from behaviorkit.files.tables.table import Reading

_NUMBER = re.compile(r"[-+$]?[.,]?\d[\d.,]*(%|[eE][-+]?\d+)?")
_SENTENCE = re.compile(r"""(\S+\s+){7}\S.*|(\S+\s+){2}.*[.?!]["')]?|.+[。？！]""", re.DOTALL)
_QUOTED_CELL = re.compile(r'(^|\t)"[^"\t\n]+"(\t|$)')
_YEARS = " ".join(map(str, range(1899, 2101)))
"""Years in a run are the one kind of number that is likelier to be a header than a row."""
_SAMPLE_CHARACTERS = 1 << 18


class CsvRows:
    """`tabs` says that the file's name promises tabs."""

    def __init__(self, file: InputFile, reading: Reading, tabs: bool) -> None:
        self.file = file
        self.notes: dict[str, Note] = {}
        """What was passed over in the rows read so far, with the first place of each kind."""
        self._has_header = not reading.header

        head = first_lines(file)
        numbers = list(head)
        lines = [line if reading.quoted else line.replace('"', "") for line in head.values()]
        at, self.delimiter = _first_full_row(lines, tabs, reading.delimiter)
        if reading.header:
            at = 0
        self._line = numbers[at]
        first = head[self._line]
        is_spaced = first.count(self.delimiter) == first.count(f"{self.delimiter} ") > 0
        self._splitter = Splitter(file, self._line, self.delimiter, is_spaced, reading.quoted, verbatim=True)

        self._header = _stripped(reading.header or self._splitter.first_row())
        self.columns = column_names(file, self._line, _all_named(self._header), ())
        self.lost: dict[str, str] = {}
        for name, cell in zip(self.columns, self._header, strict=False):
            if cell and name != cell:
                self.lost.setdefault("a second column of one name was renamed", f"column {name}")
        if at:
            self._note(f"has lines above its header ({first_few(self.columns)}), which were not read.", numbers[0])
        if is_spaced:
            self._note("has a space after each delimiter, which was left out of the cells.", self._line)

    def _note(self, message: str, line: int) -> None:
        self.notes.setdefault(message, Note(message, place=f"line {line}"))

    def tables(self) -> Iterator[pa.Table]:
        """All cells as text, in pieces of bounded size."""
        rows = under_header(self._rows(), self.columns, self.delimiter, may_repeat=False)
        for batch in to_batches(rows, self.columns, self.columns):
            for row in batch.broken:
                self._splitter.require_one_line(row)
                mend = "Fix the row; a cell that holds the delimiter needs quotes."
                raise FileError(self.file, row.reason, mend, f"line {row.line}")
            yield batch.table

    def _rows(self) -> Iterator[NumberedCells]:
        """The lines below the header, but for those that are empty or repeat it."""
        lowered = {"", *map(str.lower, self.columns), *map(str.lower, self._header)}
        for line, cells in itertools.islice(self._splitter.rows(), self._has_header, None):
            is_plainly_data = cells and cells[0].strip(" \t\xa0\ufeff").lower() not in lowered
            if is_plainly_data or self._is_row(line, _stripped(cells)):
                yield line, cells

    def _is_row(self, line: int, cells: list[str]) -> bool:
        """Whether a doubtful line is one of the rows. If it is not, or may not be, that is noted."""
        is_narrow = len(self.columns) == 1
        if not any(cells):
            if len(cells) > 1 or is_narrow:
                self._note("has empty rows, which were left out.", line)
            return False
        if is_narrow:  # in a list of words, one may well be the column's name
            return True
        if cells == self._header:
            self._note("repeats its header among its rows, and the repeats were left out.", line)
            return False
        if sorted(map(fold, cells)) == sorted(map(fold, self._header)):
            self._note("has the names of its columns in another order or spelling, which was read as a row.", line)
        return True

    def doubts(self) -> Iterator[Note]:
        """The other ways in which the file could be read. Ask once all its rows have been read."""
        if self._has_header and (signs := _signs_of_data(self._header, list(self._sample()))):
            message = "its first line looks like a row, and was read as the names of the columns."
            yield Note(message, "header-missing", f"line {self._line}", is_error=signs != {"years"})
        joined, has_tabs = self._splitter.joined_line, self.delimiter == "\t"
        if joined and (len(self.columns) > 1 or has_tabs) and self._is_a_row_a_line():
            message = "quotes join several lines into one row, although each line could be a row of its own."
            yield Note(message, "quotes-ambiguous", f"line {joined}", is_error=True)
        elif self._splitter.quoted and has_tabs and (line := self._needless_quotes()):
            message = "quotes around a whole cell were taken off, although they may be part of its text."
            yield Note(message, "quotes-ambiguous", f"line {line}")

    def _sample(self) -> Iterator[list[str]]:
        size = 0
        for _, cells in self._rows():
            if (row := _stripped(cells)) != self._header:
                yield row
            size += len(",".join(cells))
            if size > _SAMPLE_CHARACTERS:
                return

    def _lines(self) -> Iterator[tuple[int, str]]:
        return itertools.islice(enumerate(self.file.open_lines(), 1), self._line - 1, None)

    def _needless_quotes(self) -> int | None:
        """The first line with quotes that no cell needs. A program that quotes every text also quotes the header."""
        for number, line in self._lines():
            if '"' in line and _QUOTED_CELL.search(line):
                return None if number == self._line and self._has_header else number
        return None

    def _is_a_row_a_line(self) -> bool:
        """Whether every line would have the same number of cells if quotes were plain text."""
        counts = (line.count(self.delimiter) for _, line in self._lines() if line.strip())
        first = next(counts)
        return all(count == first for count in counts)


def _stripped(cells: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in cells]


def _filled_width(cells: Sequence[str]) -> int:
    """How many cells there are up to the last that is not empty."""
    return max((count for count, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _first_full_row(lines: Sequence[str], tabs: bool, given: str) -> tuple[int, str]:
    """The place of the first row that reaches as far right as most rows do, and the delimiter. Titles are above it."""
    if not given and tabs and ("\t" in lines[0] or not re.search(BETWEEN_CELLS, lines[0])):
        given = "\t"
    delimiter = given or delimiter_of("".join(lines))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    widths, start = {}, 0
    for row in reader:
        widths[start] = _filled_width(row)
        # R writes a header that is one name short. It is to be refused as such, and not passed over as a title.
        if start == 0 and widths[start] > 2 and all(row):
            widths[start] += 1
        start = reader.line_num
    usual = statistics.median_low(widths.values())
    at = next(at for at, width in widths.items() if width >= usual)
    return at, delimiter if given or delimiter in lines[at] else delimiter_of(lines[at])


def _signs_of_data(first: Sequence[str], rows: Sequence[Sequence[str]]) -> set[str]:
    """The signs that the `first` line is a row: cells of it that look like the values below them.

    A word above nothing but numbers shows a header, and outweighs one kind of sign.
    """
    signs, has_name = set(), False
    numbers = list(filter(_NUMBER.fullmatch, first))
    are_years = len(numbers) > 1 and f" {' '.join(numbers)} " in _YEARS
    for at, cell in enumerate(first):
        below = [row[at] for row in rows if at < len(row) and row[at] not in MISSING]
        if cell in MISSING or not below:
            continue
        share_of_numbers = len(list(filter(_NUMBER.fullmatch, below))) / len(below)
        if cell in numbers:
            if share_of_numbers > 0.5 or cell in below:
                signs.add("years" if are_years else "value")
        elif share_of_numbers == 1:
            has_name = True
        elif _SENTENCE.fullmatch(cell) and any(map(_SENTENCE.fullmatch, below)):
            signs.add("sentence")
        elif cell in below:
            signs.add("value")
    return set() if has_name and len(signs) < 2 else signs


def _all_named(header: Sequence[str]) -> list[str]:
    """The names that pandas would give: `Unnamed: 0` for none, and `a.1` for a second `a`."""
    names: list[str] = []
    for at, cell in enumerate(header[: _filled_width(header)]):
        name = wanted = cell or f"Unnamed: {at}"
        repeats = 0
        while name in names:
            repeats += 1
            name = f"{wanted}.{repeats}"
        names.append(name)
    return names
