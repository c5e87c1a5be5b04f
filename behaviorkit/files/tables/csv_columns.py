"""The Arrow type of a column of CSV cells. It is numbers only if each cell can mean just one, which is its own."""

from collections.abc import Collection
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.files import spellings
from behaviorkit.files.rows import Note
from behaviorkit.files.tables.scans import about_column
from behaviorkit.files.values import is_number

SAMPLE_CELLS = 50_000
"""So many of a column's different cells show its decimal mark, and are searched for two that are one number."""
STAYS_TEXT = "column-text"

_WHOLE = r"-?(0|[1-9]\d{0,17})"
_UNITS = r"(0|[1-9]\d{0,14}|[1-8]\d{15})"
_GROUPS = r"-?[1-9]\d{0,2}(,\d{3}){1,4}"
_DECIMAL = rf"-?({_UNITS}|{_UNITS}?[.]\d+|{_UNITS}[.])([eE](\+?\d\d?|-\d\d?\d?))?|-?(inf|Infinity)"
_PATTERNS = {
    pa.bool_(): "^(true|false|True|False|TRUE|FALSE)$",
    pa.int64(): f"^({_WHOLE}|{_GROUPS})$",
    pa.float64(): rf"^({_DECIMAL}|{_GROUPS}([.]\d+)?)$",
}
"""With a decimal point. What has a leading zero, a plus or more digits than its type holds is an id, and no number."""
_BEYOND_A_FLOAT = r"[1-9]([.,]?\d){18,}[1-9]|[eE]-(3[1-9]|[4-9]\d)\d"


def _pattern(kind: pa.DataType, mark: str) -> str:
    return _PATTERNS[kind] if mark == "." else _PATTERNS[kind].replace("(,", r"(\.").replace("[.]", ",")


class CsvColumn:
    """The types that every cell met so far could have, with either decimal mark."""

    def __init__(self, name: str, stated: pa.DataType | None) -> None:
        self.name, self._stated = name, stated
        self.mark: str | None = None
        """The decimal mark, once the whole file has shown it."""
        self.words: set[str] = set()
        """Words such as NaN or NA, which are null among numbers and text anywhere else."""
        self.sample = pa.array([], pa.string())
        self._possible = [(kind, mark) for kind in _PATTERNS for mark in ".,"]
        self._filled = self._others = 0
        self._first_other = ""
        self._is_rounded = self._is_either = False

    @property
    def is_numeric(self) -> bool:
        """Whether two thirds of its cells are numbers."""
        return 3 * self._others <= self._filled

    def add(self, cells: pa.Array) -> None:
        if not (self._possible or self.is_numeric):
            return
        known = _known(cells)
        self.words |= {cell.strip() for cell in cells.filter(known.is_null()).unique().to_pylist()} - {""}
        values = known.drop_null()
        self._filled += len(values)
        self._possible = [way for way in self._possible if spellings.matches(values, _pattern(*way)).all()]
        if not any(is_number(kind) for kind, _ in self._possible):
            any_number = "|".join(_pattern(kind, mark) for kind in (pa.int64(), pa.float64()) for mark in ".,")
            others = values.filter(~spellings.matches(values, any_number))
            self._others += len(others)
            self._first_other = self._first_other or "".join(others[:1].to_pylist())
        if self.is_numeric:
            self._is_rounded |= bool(spellings.matches(values, _BEYOND_A_FLOAT).any())
            self._is_either |= bool(spellings.could_be_either(values).any())
            if len(self.sample) < SAMPLE_CELLS:
                self.sample = pa.concat_arrays([self.sample, values]).unique()[:SAMPLE_CELLS]

    @property
    def _kinds(self) -> list[pa.DataType]:
        """The types that it can have with the file's mark."""
        if self.mark is None and self._is_either:
            return []
        return [kind for kind, mark in self._possible if mark == (self.mark or ".")]

    @property
    def decimals(self) -> pa.Array:
        """Its sample with decimal points, if it is a column of decimals."""
        is_decimal = self._kinds == [pa.float64()] and self._stated is None
        return spellings.with_point(self.sample, self.mark) if is_decimal else self.sample[:0]

    def arrow(self) -> pa.DataType:
        if self._stated is not None:
            return self._stated
        if not self._filled:
            return pa.null()
        return self._kinds[0] if self._kinds and not merged(self.decimals) else pa.string()

    @property
    def is_large(self) -> bool:
        """Whether a float could change one of its whole numbers."""
        return self._kinds == [pa.int64()]

    @property
    def change(self) -> Note | None:
        """What its type does to its values, or why it stays text although it looks like numbers."""
        if self.arrow() == pa.float64() and self._is_rounded:
            return about_column(self.name, "decimals were rounded to a 64-bit float")
        if self.arrow() != pa.string() or self._stated is not None or not self.is_numeric:
            return None
        if self._others:
            reason = f'not all of its cells are numbers, such as "{self._first_other[:40]}"'
        elif pair := merged(self.decimals):
            reason = f"{' and '.join(pair)} would be one number"
        elif self._possible:
            note = about_column(self.name, "stays text, since its file does not settle the decimal mark", STAYS_TEXT)
            return replace(note, setting=f'decimal_mark: "{self._possible[0][1]}"')
        else:
            reason = "no one type and decimal mark fit all of its numbers"
        return about_column(self.name, f"stays text, since {reason}", STAYS_TEXT)


def shown_mark(columns: Collection[CsvColumn], delimiter: str) -> str | None:
    """The decimal mark that a file's numbers show. Except between semicolons, 1,5 is as often a list of two labels."""
    marks = {spellings.decimal_mark([column.sample]) for column in columns if column.is_numeric} - {None}
    return marks.pop() if marks == {"."} or (marks == {","} and delimiter == ";") else None


def merged(decimals: pa.Array) -> list[str]:
    """Two different cells that are one number, such as 3.1 and 3.10, if there are any. 1 and 1.0 do not differ."""
    cells = pc.replace_substring_regex(decimals, r"(\d)[.]0*$", r"\1").unique()
    numbers = cells.cast(pa.float64())
    counts = numbers.value_counts()
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    return cells.filter(pc.is_in(numbers, repeated[:1]))[:2].to_pylist()


def _known(cells: pa.Array) -> pa.Array:
    trimmed = pc.ascii_trim_whitespace(cells)
    return pc.if_else(pc.is_in(trimmed, pa.array(list(spellings.MISSING))), None, trimmed)


def from_cells(cells: pa.Array, kind: pa.DataType, mark: str | None) -> pa.Array:
    """A column of CSV under a type that `CsvColumn` allows for it. An empty cell is null."""
    if is_number(kind) or pa.types.is_boolean(kind):
        return spellings.with_point(_known(cells), mark).cast(kind)
    if pa.types.is_nested(kind) or pa.types.is_null(kind):
        return pa.nulls(len(cells), kind)
    return pc.if_else(pc.equal(cells, ""), None, cells).cast(kind)
