"""A tree's JSON Lines files as Arrow, with no value retyped.

The readers in Arrow, DuckDB and pandas all guess: "007" becomes a number, or "2024-11-05" a time.
Here a JSON string is always a string, and a column of mixed kinds becomes text.
"""

import gzip
import io
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

import pyarrow as pa

from behaviorkit.base.errors import InputError

MAX_LINE = 64 << 20
_BATCH_ROWS = 4096
_BATCH_CHARACTERS = 32 << 20

Rows = list[dict[str, Any]]


def read_rows(file: IO[bytes], name: str) -> Iterator[Rows]:
    """The file's objects, in lists of bounded size."""
    rows: Rows = []
    size = 0
    for number, line in _lines(file, name):
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "nested too deeply")
            raise InputError(
                f"{name}, line {number}: not JSON ({reason}). Fix the line, or fetch the file again."
            ) from None
        if not isinstance(row, dict):
            raise InputError(f"{name}, line {number}: not a JSON object. Write one object on each line.")
        rows.append(row)
        size += len(line)
        if len(rows) == _BATCH_ROWS or size > _BATCH_CHARACTERS:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


def _lines(file: IO[bytes], name: str) -> Iterator[tuple[int, str]]:
    text = io.TextIOWrapper(gzip.open(file) if name.lower().endswith(".gz") else file, encoding="utf-8-sig")  # noqa: SIM115
    number = 0
    try:
        while line := text.readline(MAX_LINE + 1):
            number += 1
            if len(line) > MAX_LINE:
                raise InputError(f"{name}, line {number}: over {MAX_LINE >> 20} MiB. Write one object on each line.")
            if line.strip():
                yield number, line
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{name}: not a whole gzip file (after line {number}). Fetch or compress it again.") from None
    except UnicodeDecodeError:
        raise InputError(f"{name}: not UTF-8 (after line {number}). Save it as UTF-8.") from None


@dataclass
class _Seen:
    """The kinds of value met so far in one column."""

    kinds: set[type] = field(default_factory=set)
    largest: int = 0
    item: "_Seen | None" = None
    fields: dict[str, "_Seen"] = field(default_factory=dict)

    def add(self, values: Sequence[Any]) -> None:
        kinds = set(map(type, values)) - {type(None)}
        self.kinds |= kinds
        if int in kinds:
            self.largest = max(self.largest, max(abs(value) for value in values if type(value) is int))
        if list in kinds:
            self.item = self.item or _Seen()
            self.item.add([item for value in values if type(value) is list for item in value])
        if dict in kinds:
            objects = [value for value in values if type(value) is dict]
            for key in dict.fromkeys(key for one in objects for key in one):
                self.fields.setdefault(key, _Seen()).add([one.get(key) for one in objects])

    def arrow(self, declared: pa.DataType | None) -> pa.DataType:
        """The type that holds every value. `declared` settles only what JSON leaves open: nulls, and 1 against 1.0."""
        if not self.kinds:
            return pa.string() if declared is None else declared
        if self.kinds == {bool}:
            return pa.bool_()
        if self.kinds == {int} and self.largest < 2**63 and declared != pa.float64():
            return pa.int64()
        if self.kinds <= {int, float} and self.largest <= 2**53:
            return pa.float64()
        if self.kinds == {list} and self.item:
            return pa.list_(self.item.arrow(getattr(declared, "value_type", None)))
        if self.kinds == {dict} and self.fields:
            known = {one.name: one.type for one in declared} if isinstance(declared, pa.StructType) else {}
            return pa.struct([(key, seen.arrow(known.get(key))) for key, seen in self.fields.items()])
        return pa.string()


def infer_schema(batches: Iterable[Rows], declared: pa.Schema) -> pa.Schema:
    seen = _Seen()
    for rows in batches:
        seen.add(rows)
    return pa.schema(seen.arrow(pa.struct(declared))) if seen.fields else pa.schema([])


def to_batch(rows: Rows, schema: pa.Schema) -> pa.RecordBatch:
    """The rows under a schema that `infer_schema` gave for them."""
    return pa.record_batch([to_array([row.get(one.name) for row in rows], one.type) for one in schema], schema=schema)


def to_array(values: list[Any], kind: pa.DataType) -> pa.Array:
    try:
        return pa.array(values, kind)
    except (pa.ArrowException, OverflowError, UnicodeEncodeError):
        return pa.array([_fit(value, kind) for value in values], kind)


def _fit(value: Any, kind: pa.DataType) -> Any:
    if value is None:
        return None
    if pa.types.is_string(kind):
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        return text.encode(errors="backslashreplace").decode()  # JSON can hold half a surrogate pair; Arrow cannot
    if pa.types.is_struct(kind):
        return {one.name: _fit(value.get(one.name), one.type) for one in kind}
    if pa.types.is_list(kind):
        return [_fit(item, kind.value_type) for item in value]
    return value
