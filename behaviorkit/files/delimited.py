"""CSV and its dialects. DuckDB says what the delimiter is, and Python's `csv` splits the rows."""

import csv
import functools
import itertools
import re
import statistics
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.base.errors import FileError
from behaviorkit.base.wording import first_few
from behaviorkit.files.opening import MAX_LINE, InputFile
from behaviorkit.files.rows import (
    HEADER_SEARCH,
    Batch,
    Broken,
    Header,
    Note,
    NumberedRow,
    RowFile,
    column_names,
    fold,
    header_score,
    text_array,
)
from behaviorkit.files.spellings import MISSING

if TYPE_CHECKING:
    import duckdb

BATCH_CHARACTERS = 8 << 20
_BETWEEN_CELLS = r"[,;\t|]"
_END = "\0end"
"""Read as a last line. If it comes back inside a cell, a quote was left open."""
_NUMBER = re.compile(r"[-+$]?[.,]?\d[\d.,]*(%|[eE][-+]?\d+)?")
_SENTENCE = re.compile(r"""(\S+\s+){7}\S.*|(\S+\s+){2}.*[.?!]["')]?|.+[。？！]""", re.DOTALL)
_QUOTED_CELL = re.compile(r'(^|\t)"[^"\t\n]+"(\t|$)')
_YEARS = " ".join(map(str, range(1899, 2101)))
"""Years in a run are the one kind of number that is likelier to be a header than a row."""
_SAMPLE_CHARACTERS = 1 << 18

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


@functools.cache
def _sniffer() -> "duckdb.DuckDBPyConnection":
    """One database for all files, since opening one takes longer than sniffing."""
    import duckdb
    import fsspec

    database = duckdb.connect(config={"threads": 1})
    database.register_filesystem(fsspec.filesystem("memory"))
    return database


def _delimiter_of(sample: str) -> str:
    """A comma, unless the sample shows another."""
    if not re.search(r"[;\t|]", sample):
        return ","
    import duckdb
    import fsspec

    memory, path = fsspec.filesystem("memory"), f"memory://{uuid.uuid4().hex}.csv"
    memory.pipe(path, sample.encode())
    try:
        with _sniffer().cursor() as cursor:
            options = "all_varchar = true, ignore_errors = true, quote = '\"', comment = ''"
            return cursor.execute(f"SELECT Delimiter FROM sniff_csv(?, {options})", [path]).fetchall()[0][0]
    except duckdb.InvalidInputException:  # the sample is damaged, or ends inside a cell
        return ","
    finally:
        memory.rm(path)


class DelimitedFile(RowFile):
    """With `expected` names, the header is the line that has most of them, and cells are as people type them.

    Without, the file is a table in its own right: every column is read, and no cell is changed.
    `header` names the columns of a file that has none. Unless `quoted`, a quote is a character like any other.
    `tabs` says that the file's name promises tabs. A `delimiter` that is given is not looked for.
    """

    def __init__(
        self,
        file: InputFile,
        expected: Collection[str],
        header: Sequence[str] = (),
        quoted: bool = True,
        tabs: bool = False,
        delimiter: str = "",
    ) -> None:
        super().__init__(file)
        self._verbatim = not expected
        self._quoted = quoted
        with file.open_lines() as text:
            numbered = ((number, line.lstrip("\ufeff")[: 1 << 18]) for number, line in enumerate(text, 1))
            filled = (one for one in numbered if not re.fullmatch(r'[,;|\s]*|\s*"?sep=."?\s*', one[1]))
            head = list(itertools.islice(filled, HEADER_SEARCH)) or [(1, "")]
        lines = [line if quoted else line.replace('"', "") for _, line in head]
        if expected:
            at, self.delimiter = _named_header(lines, expected)
        else:
            at, self.delimiter = _first_full_row(lines, tabs, delimiter)
        at = 0 if header else at
        self.notes: dict[str, Note] = {}
        """What was passed over in the rows read so far, with the first place of each kind."""
        self._first_line, line = head[at]
        self._skip_spaces = bool(expected) or line.count(self.delimiter) == line.count(f"{self.delimiter} ") > 0
        self._skip_rows, self._joined_line = 0, 0
        _, first = next(self._batches_of_cells(1), (None, [[]]))
        self._skip_rows, cells = (0, list(header)) if header else (1, first[0])
        self._names = column_names(file, self._first_line, _all_named(cells) if self._verbatim else cells, expected)
        self.columns = [name for name in self._names if name]
        self._header_cells = [cell.strip() for cell in cells]
        named = zip(self._names, self._header_cells, strict=False)
        self.renamed = [name for name, cell in named if cell and name != cell]
        if at > 0:
            self._note(f"has lines above its header ({first_few(self.columns)}), which were not read.", head[0][0])
        if self._skip_spaces:
            self._note("has a space after each delimiter, which was left out of the cells.", self._first_line)

    def _note(self, message: str, line: int) -> None:
        self.notes.setdefault(message, Note(message, place=f"line {line}"))

    def records(self) -> Iterator[NumberedRow]:
        for batch in self.batches(self.columns):
            records: dict[int, NumberedRow] = {one.line: one for one in batch.broken}
            records |= {row[0]: row for row in zip(batch.lines.tolist(), batch.table.to_pylist(), strict=True)}
            yield from (records[line] for line in sorted(records))

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        """Arrow lays out the rows that are plainly data. The others go through `Header` one by one."""
        header = Header(self._names, may_repeat=not self._verbatim)
        for lines, rows in self._batches_of_cells() if self.columns else ():
            cells = pa.array(rows, pa.list_(pa.string()))
            keep, broken, changed = np.ones(len(rows), bool), [], False
            doubtful = self._doubtful(cells)
            for at in range(len(rows)) if doubtful.any() or header.reordered else ():
                if doubtful[at] or header.reordered:
                    is_row = not self._verbatim or self._is_row(int(lines[at]), rows[at])
                    record = header.record(int(lines[at]), rows[at], self.delimiter) if is_row else None
                    if isinstance(record, Broken):
                        if "\n" in record.text:
                            raise self._unclosed(record.line)
                        broken.append(record)
                    keep[at], changed = isinstance(record, tuple), True
                    rows[at] = [record[1].get(name, "") for name in self._names] if isinstance(record, tuple) else []
            if changed:
                cells = pa.array(rows, cells.type).filter(keep)
            table = {name: pc.list_element(cells, self._names.index(name)) for name in columns}
            yield Batch(pa.table(table), lines[keep], broken)

    def _is_row(self, line: int, cells: list[str]) -> bool:
        """Whether a doubtful line of a table is one of its rows. If it is not, or may not be, that is noted."""
        cells, is_narrow = [cell.strip() for cell in cells], len(self.columns) == 1
        if not any(cells):
            if len(cells) > 1 or is_narrow:
                self._note("has empty rows, which were left out.", line)
            return False
        if is_narrow:  # in a list of words, one may well be the column's name
            return True
        if cells == self._header_cells:
            self._note("repeats its header among its rows, and the repeats were left out.", line)
            return False
        if sorted(map(fold, cells)) == sorted(map(fold, self._header_cells)):
            self._note("has the names of its columns in another order or spelling, which was read as a row.", line)
        return True

    def doubts(self) -> Iterator[Note]:
        """The other ways in which the file could be read. Ask once all its rows have been read."""
        if self._skip_rows and self.columns:
            _, sample = next(self._batches_of_cells(_SAMPLE_CHARACTERS), (None, []))
            rows = [cells for row in sample if (cells := [cell.strip() for cell in row]) != self._header_cells]
            if signs := _signs_of_data(self._header_cells, rows):
                message = "its first line looks like a row, and was read as the names of the columns."
                yield Note(message, "header-missing", f"line {self._first_line}", is_error=signs != {"years"})
        if self._joined_line and (len(self.columns) > 1 or self.delimiter == "\t") and self._is_a_row_a_line():
            message = "quotes join several lines into one row, although each line could be a row of its own."
            yield Note(message, "quotes-ambiguous", f"line {self._joined_line}", is_error=True)
        elif self._quoted and self.delimiter == "\t" and (line := self._needless_quotes()):
            message = "quotes around a whole cell were taken off, although they may be part of its text."
            yield Note(message, "quotes-ambiguous", f"line {line}")

    def _needless_quotes(self) -> int | None:
        """The first line with quotes that no cell needs. A program that quotes every text also quotes the header."""
        with self.file.open_lines() as text:
            lines = itertools.islice(enumerate(text, 1), self._first_line - 1, None)
            first = next((number for number, line in lines if '"' in line and _QUOTED_CELL.search(line)), None)
        return None if first == self._first_line and self._skip_rows else first

    def _is_a_row_a_line(self) -> bool:
        """Whether every line would have the same number of cells if quotes were plain text."""
        with self.file.open_lines() as text:
            lines = filter(str.strip, itertools.islice(text, self._first_line - 1, None))
            delimiters = next(lines).count(self.delimiter)
            return all(line.count(self.delimiter) == delimiters for line in lines)

    def _doubtful(self, cells: pa.Array) -> np.ndarray:
        """The rows that are of another width, or may be empty or a repeat of the header."""
        doubtful = pc.list_value_length(cells).to_numpy() != len(self._names)
        probe = pc.list_element(cells.filter(~doubtful), self._names.index(self.columns[0]))
        words = text_array(["", *(name.lower() for name in self._names)])
        doubtful[~doubtful] = pc.is_in(pc.utf8_lower(pc.utf8_trim(probe, " \t\xa0\ufeff")), words)
        return doubtful

    def _batches_of_cells(self, characters: int | None = None) -> Iterator[tuple[np.ndarray, list[list[str]]]]:
        """Rows of cells, and the line on which each starts."""
        with self.file.open_lines(keep_ends=self._verbatim) as text:
            source = _Lines(text, self._first_line, self._verbatim)
            reader = csv.reader(
                source,
                delimiter=self.delimiter,
                skipinitialspace=self._skip_spaces,
                quoting=csv.QUOTE_MINIMAL if self._quoted else csv.QUOTE_NONE,
                strict=self._verbatim,
            )
            starts, rows, line, skip = [], [], self._first_line, self._skip_rows
            try:
                for row in reader:
                    if source.ended and row != [_END]:
                        raise self._unclosed(line)
                    if skip:
                        skip -= 1
                    elif not source.ended:
                        starts.append(line)
                        rows.append(row)
                    start, line = line, self._first_line + reader.line_num
                    if line - start > 1 and not self._joined_line:
                        self._joined_line = start
                    if rows and (source.ended or source.characters >= (characters or BATCH_CHARACTERS)):
                        yield np.array(starts, np.int64), rows
                        starts, rows, source.characters = [], [], 0
            except csv.Error as error:
                if "limit" in str(error):
                    reason = f"a cell is over the limit of {MAX_LINE >> 20} MiB, or its quote is not closed"
                    raise FileError(self.file, reason, "Shorten the cell, or close it.", f"line {line}") from None
                raise self._unclosed(line) from None

    def _unclosed(self, line: int) -> FileError:
        reason = "a quote opens here and is not closed where its cell ends"
        mend = "Fix the line or, if the file was cut short, get it again."
        if self._verbatim:
            mend += " If its quotes are plain text, list the file under `unquoted` in metadata/dataset.yaml."
        return FileError(self.file, reason, mend, f"line {line}")


class _Lines:
    """A file's lines from `first` on, and then `_END`, with a count of the characters given out."""

    def __init__(self, text: Iterable[str], first: int, verbatim: bool) -> None:
        self._verbatim = verbatim
        self.characters = 0
        self.ended = False
        self._lines = itertools.islice(text, first - 1, None)

    def __iter__(self) -> Iterator[str]:
        header = None
        for line in self._lines:
            self.characters += len(line)
            # Joined files bring their byte order marks along. In a table, any other may be a part of a cell.
            bare = line.lstrip("\ufeff\x1a")
            header = header or bare.rstrip()
            yield bare if not self._verbatim or bare.rstrip() in ("", header) else line
        self.ended = True
        yield _END


def _named_header(lines: Sequence[str], expected: Collection[str]) -> tuple[int, str]:
    """The place of the line with most of the expected names, and its delimiter."""
    at = max(range(len(lines)), key=lambda at: header_score(re.split(_BETWEEN_CELLS, lines[at]), expected))
    return at, _delimiter_of(lines[at])


def _first_full_row(lines: Sequence[str], tabs: bool, given: str) -> tuple[int, str]:
    """The place of the first row that reaches as far right as most rows do, and the delimiter. Titles are above it."""
    if not given and tabs and ("\t" in lines[0] or not re.search(_BETWEEN_CELLS, lines[0])):
        given = "\t"
    delimiter = given or _delimiter_of("".join(lines))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    reaches, start = {}, 0
    for row in reader:
        reach = max((at for at, cell in enumerate(row, 1) if cell.strip()), default=0)
        # R writes a header that is one name short. It is to be refused as such, and not passed over as a title.
        is_short_header = start == 0 and reach > 2 and all(row)
        reaches[start] = reach + 1 if is_short_header else reach
        start = reader.line_num
    usual = statistics.median_low(reaches.values())
    at = next(at for at, reach in reaches.items() if reach >= usual)
    return at, delimiter if given or delimiter in lines[at] else _delimiter_of(lines[at])


def _signs_of_data(first: Sequence[str], rows: Sequence[Sequence[str]]) -> set[str]:
    """The signs that the `first` line is a row: cells of it that look like the values below them.

    A word above nothing but numbers shows a header, and outweighs one kind of sign.
    """
    signs, has_name = set(), False
    numbers = list(filter(_NUMBER.fullmatch, first))
    are_years = numbers[1:] and f" {' '.join(numbers)} " in _YEARS
    for at, cell in enumerate(first):
        below = [row[at] for row in rows if at < len(row) and row[at] not in MISSING]
        if cell in MISSING or not below:
            continue
        share_of_numbers = statistics.mean(bool(_NUMBER.fullmatch(one)) for one in below)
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


def _all_named(cells: Sequence[str]) -> list[str]:
    """The names that pandas would give: `Unnamed: 0` for none, and `a.1` for a second `a`."""
    names: list[str] = []
    last = max((at for at, cell in enumerate(cells) if cell.strip()), default=-1)
    for at, cell in enumerate(cells[: last + 1]):
        name = cell.strip() or f"Unnamed: {at}"
        names.append(next(one for n in itertools.count() if (one := f"{name}.{n}" if n else name) not in names))
    return names
