"""What a first reading of a table file finds: its rows, its types, and what those do to its values."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from behaviorkit.files.rows import Note
from behaviorkit.files.values import kinds

CHANGED = "value-changed"
KEYS_ADDED = "objects whose keys differ load with further keys, which are null"
_LARGE = b"large_numbers"


@dataclass(frozen=True)
class Scan:
    """What one file holds."""

    rows: int
    schema: pa.Schema
    """For a text file, the narrowest types that hold its values, and null where it has none."""
    format: str
    footer: Any = None
    """A Parquet file's metadata."""
    is_plain: bool = True
    """Whether a reader that goes by the file's name alone would find the same rows."""
    columns: Collection[Any] = ()
    """What was found in each column of a text file, nested ones too: each is a `CsvColumn` or a `JsonColumn`."""
    lost: Mapping[str, str] = field(default_factory=dict)
    """What else reading it does not keep, with the first place."""

    @property
    def large(self) -> list[str]:
        """The columns with whole numbers that a float would change. A saved copy of the schema still tells them."""
        return json.loads((self.schema.metadata or {}).get(_LARGE, "[]"))

    def changes_under(self, schema: pa.Schema) -> Iterator[Note]:
        """All that happens to a text file's values when they get the types of `schema`, and where."""
        for message, place in self.lost.items():
            yield Note(message, CHANGED, place)
        yield from filter(None, (column.change for column in self.columns))
        words = {column.name: sorted(column.words) for column in self.columns}
        own, final = kinds(self.schema), kinds(schema)
        with_new_keys = {name.rpartition(".")[0] for name in final if name not in own and not name.endswith("[]")}
        for name, kind in own.items():
            if final.get(name) == "string" and kind not in ("string", "null"):
                yield about_column(name, "values became text, since no other type also holds those of the other files")
            elif final.get(name, "string") != "string" and words.get(name):
                yield Note(f"{' and '.join(map(json.dumps, words[name]))} became null", CHANGED, f"column {name}")
            elif kind == "struct" and name in with_new_keys:
                yield about_column(name, KEYS_ADDED)


def about_column(name: str, message: str, code: str = CHANGED) -> Note:
    """A note that is settled by keeping the column as text."""
    return Note(message, code, f"column {name}", setting=f"types:\n  {json.dumps(name, ensure_ascii=False)}: string")


def schema_of(columns: Iterable[Any], with_nested: Iterable[Any]) -> pa.Schema:
    """The schema of a text file's `columns`, which also records what `Scan.large` gives."""
    large = [column.name for column in with_nested if column.is_large]
    fields = [(column.name, column.arrow()) for column in columns]
    return pa.schema(fields, {_LARGE: json.dumps(large)} if large else None)
