"""CSV and its dialects. Arrow reads each piece that is regular, and Python's reader the others."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from behaviorkit.base.errors import InputError
from behaviorkit.files.opening import MAX_LINE, open_text, read_line
from behaviorkit.files.rows import (
    HEADER_SEARCH,
    Batch,
    Broken,
    Header,
    Record,
    RowFile,
    column_names,
    header_score,
    to_batches,
)

PIECE = 8 << 20
"""Characters given to Arrow at a time."""
_DELIMITERS = ",;\t|"

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


class DelimitedFile(RowFile):
    def __init__(self, path: Path, expected: Collection[str]) -> None:
        super().__init__(path)
        self._delimiter, self._header_line, cells = ",", 0, []
        best = (-1, 0)
        with open_text(path) as text:
            head = text.read(1 << 20)
        filled = ((number, line) for number, line in enumerate(head.split("\n"), 1) if line.strip(",;\t| \ufeff"))
        for number, line in itertools.islice(filled, HEADER_SEARCH):
            if re.fullmatch(r'"?sep=."?', line.strip(" ")):
                continue
            for delimiter in _DELIMITERS:
                row = next(csv.reader([line.lstrip("\ufeff")], delimiter=delimiter, skipinitialspace=True))
                score = (header_score(row, expected), len(row))
                # A later line must have more of the names; on one line, the delimiter that splits most wins a tie.
                if score[0] > best[0] or (number == self._header_line and score > best):
                    best, self._delimiter, self._header_line, cells = score, delimiter, number, row
            if not expected and best[1] > 1 and all(cell.strip() for cell in cells):
                break
        self._names = column_names(path, self._header_line, cells, expected)
        self.columns = [name for name in self._names if name]

    def records(self) -> Iterator[Record]:
        with open_text(self.path) as text:
            lines = _Lines(self.path, text, self._header_line)
            yield from self._parse(lines, Header(self._names))

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        header = Header(self._names)
        with open_text(self.path) as text:
            lines = _Lines(self.path, text, self._header_line)
            while piece := lines.piece():
                count = piece.count("\n")
                if piece.isspace():
                    lines.number += count
                    continue
                table = None if header.reordered else self._regular(piece, count)
                batch = None if table is None else self._tidy(table, lines.number + 1, columns)
                if batch is None:
                    lines.put_back(piece)
                    yield from to_batches(self._parse(lines, header, until=lines.number + count), columns)
                else:
                    lines.number += count
                    yield batch

    def _parse(self, lines: "_Lines", header: Header, until: int | None = None) -> Iterator[Record]:
        reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True)
        while until is None or lines.number < until:
            first = lines.start_row()
            try:
                cells = next(reader, None)
            except csv.Error:
                raise lines.unclosed() from None
            if cells is None:
                return
            if lines.ended:  # only an open quote makes the reader look past the end of a row
                raise lines.unclosed()
            record = header.record(first, cells, self._delimiter)
            if isinstance(record, Broken) and lines.number > first:
                raise lines.unclosed()
            if record:
                yield record

    def _regular(self, piece: str, count: int) -> pa.Table | None:
        """The piece as a table, if each of its lines is one row of the header's width."""
        if piece.count(self._delimiter) < count * (len(self._names) - 1) or piece.count('"') % 2:
            return None
        if f'{self._delimiter} "' in piece or piece.startswith(' "'):
            return None
        names = [str(at) for at in range(len(self._names))]
        data = piece.encode()
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(use_threads=False, column_names=names, block_size=len(data) + 1),
                arrow_csv.ParseOptions(delimiter=self._delimiter, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        return table if table.num_rows == count else None

    def _tidy(self, table: pa.Table, first: int, columns: Sequence[str]) -> Batch | None:
        """Leave out empty rows and repeats of the header. None if a repeat changes the order of the columns."""
        places = [self._names.index(name) for name in columns]
        probe = pc.ascii_lower(pc.utf8_trim(table[places[0]], " \t\xa0\ufeff"))
        words = pa.array(["", *(name.lower() for name in self._names)], pa.string())
        doubtful = np.flatnonzero(pc.is_in(probe, words).to_numpy())
        keep = np.ones(table.num_rows, bool)
        if len(doubtful):
            header = Header(self._names)
            for at, row in zip(doubtful, table.take(doubtful).to_pylist(), strict=True):
                keep[at] = header.record(first + int(at), list(row.values())) is not None
                if header.reordered:
                    return None
        table = table.select(places).rename_columns(list(columns))
        return Batch(table if keep.all() else table.filter(keep), first + np.flatnonzero(keep))


class _Lines(Iterable[str]):
    """The lines after the header, counted, to be taken singly or many at a time."""

    def __init__(self, path: Path, text: IO[str], skip: int) -> None:
        self.number = 0
        self.ended = False
        self._path, self._text = path, text
        self._returned = io.StringIO()
        self._row_line = self._row_size = 0
        for _ in range(skip):
            self.start_row()
            next(self, None)

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        line = self._returned.readline() or read_line(self._path, self._text, self.number + 1)
        if not line:
            self.ended = True
            raise StopIteration
        self._row_size += len(line)
        if self._row_size > MAX_LINE:
            raise self.unclosed()
        self.number += 1
        return line.lstrip("\ufeff\x1a")  # joined files bring their byte order marks along

    def start_row(self) -> int:
        self._row_line, self._row_size = self.number + 1, 0
        return self._row_line

    def unclosed(self) -> InputError:
        return InputError(
            f"{self._path}, line {self._row_line}: a quote opens here and is not closed where its cell ends. "
            "Fix the line or, if the file was cut short, get it again."
        )

    def piece(self) -> str:
        """The next whole lines, not yet counted."""
        piece = self._text.read(PIECE)
        if not piece or piece.endswith("\n"):
            return piece
        rest = read_line(self._path, self._text, self.number + piece.count("\n") + 1)
        return piece + rest.removesuffix("\n") + "\n"

    def put_back(self, piece: str) -> None:
        self._returned = io.StringIO(piece)
