"""CSV and its dialects. DuckDB says what the delimiter is, and Python's `csv` splits the rows."""

import csv
import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from behaviorkit.base.errors import FileError
from behaviorkit.base.output import scratch_folder
from behaviorkit.files.opening import MAX_LINE, InputFile
from behaviorkit.files.rows import HEADER_SEARCH, Broken, Grid, NumberedCells, header_score, under_header

BETWEEN_CELLS = r"[,;\t|]"
_END = "\0end"
"""Read as a last line. If it comes back inside a cell, a quote was left open."""

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


class DelimitedFile(Grid):
    """CSV as people type it. The header is the line that has most of the `expected` names."""

    def __init__(self, file: InputFile, expected: Collection[str]) -> None:
        head = first_lines(file)
        line = max(head, key=lambda line: header_score(re.split(BETWEEN_CELLS, head[line]), expected))
        self._splitter = Splitter(file, line, delimiter_of(head[line]))
        super().__init__(file, line, self._splitter.first_row(), expected)

    def rows(self) -> Iterator[NumberedCells | Broken]:
        below_header = itertools.islice(self._splitter.rows(), 1, None)
        for row in under_header(below_header, self.names, self._splitter.delimiter):
            if isinstance(row, Broken):
                self._splitter.require_one_line(row)
            yield row


def first_lines(file: InputFile) -> dict[int, str]:
    """The lines among which the header is looked for, by their numbers."""
    lines = {}
    for number, line in enumerate(file.open_lines(), 1):
        line = line.lstrip("\ufeff")[: 1 << 18]
        if not re.fullmatch(r'[,;|\s]*|\s*"?sep=."?\s*', line):
            lines[number] = line
        if len(lines) == HEADER_SEARCH:
            break
    return lines or {1: ""}


def delimiter_of(sample: str) -> str:
    """A comma, unless the sample shows another."""
    if not re.search(r"[;\t|]", sample):
        return ","
    import duckdb

    query = "SELECT Delimiter FROM sniff_csv(?, all_varchar = true, ignore_errors = true, quote = '\"', comment = '')"
    with scratch_folder() as scratch, duckdb.cursor() as cursor:
        path = scratch / "sample.csv"
        path.write_bytes(sample.encode())
        try:
            return cursor.execute(query, [str(path)]).fetchall()[0][0]
        except duckdb.InvalidInputException:  # the sample is damaged, or ends inside a cell
            return ","


@dataclass
class Splitter:
    """Splits a file into rows of cells, from `first_line` on."""

    file: InputFile
    first_line: int
    delimiter: str
    skip_spaces: bool = True
    quoted: bool = True
    """If not, a quote is a character like any other."""
    verbatim: bool = False
    """For a dataset's table: no cell is changed, and a stray quote is refused."""
    joined_line: int = 0
    """Where the first row starts that was found to span several lines."""

    def first_row(self) -> list[str]:
        _, cells = next(self.rows(), (0, []))
        return cells

    def rows(self) -> Iterator[NumberedCells]:
        """Each row with the line on which it starts."""
        reader = csv.reader(
            self._lines(),
            delimiter=self.delimiter,
            skipinitialspace=self.skip_spaces,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            strict=self.verbatim,
        )
        line = self.first_line
        try:
            for cells in reader:
                if cells == [_END]:
                    return
                if cells and cells[-1].endswith(_END):
                    break
                yield line, cells
                next_line = self.first_line + reader.line_num
                if next_line > line + 1:
                    self.joined_line = self.joined_line or line
                line = next_line
        except csv.Error as error:
            if "limit" in str(error):
                reason = f"a cell is over the limit of {MAX_LINE >> 20} MiB, or its quote is not closed"
                raise FileError(self.file, reason, "Shorten the cell, or close it.", f"line {line}") from None
        raise self._unclosed(line)

    def _lines(self) -> Iterator[str]:
        header = None
        for line in itertools.islice(self.file.open_lines(keep_ends=self.verbatim), self.first_line - 1, None):
            # Joined files bring their byte order marks along. In a table, any other may be a part of a cell.
            bare = line.lstrip("\ufeff\x1a")
            header = header or bare.rstrip()
            yield bare if not self.verbatim or bare.rstrip() in ("", header) else line
        yield _END

    def require_one_line(self, row: Broken) -> None:
        """A broken row of several lines has swallowed others, so it cannot just be skipped."""
        if "\n" in row.text:
            raise self._unclosed(row.line)

    def _unclosed(self, line: int) -> FileError:
        reason = "a quote opens here and is not closed where its cell ends"
        mend = "Fix the line or, if the file was cut short, get it again."
        if self.verbatim:
            mend += " If its quotes are plain text, list the file under `unquoted` in metadata/dataset.yaml."
        return FileError(self.file, reason, mend, f"line {line}")
