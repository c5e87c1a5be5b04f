"""The Arrow type of a column of JSON values, chosen so that no value changes.

The readers in Arrow, DuckDB and pandas all guess: "007" becomes a number, or "2024-11-05" a time.
Here a JSON string stays text, and a column of mixed kinds is text.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from behaviorkit.files.rows import Note
from behaviorkit.files.spellings import MISSING
from behaviorkit.files.tables.scans import KEYS_ADDED, about_column
from behaviorkit.files.values import EXACT

MAX_LEVELS = 30
"""A value that is nested deeper is kept as JSON text, since Arrow's files hold 64 levels and Parquet's fewer."""
MAX_KEYS = 200
"""An object with more different keys than this uses them as data, and is kept as JSON text."""


@dataclass
class JsonColumn:
    """The kinds of value met so far in a column of JSON, or in a field nested in it."""

    stated: Mapping[str, pa.DataType]
    """The types that the owners give to columns."""
    name: str = ""
    """As `values.kinds` gives it."""
    level: int = 0
    kinds: set[type] = field(default_factory=set)
    largest: int = 0
    words: set[str] = field(default_factory=set)
    """Words such as NaN or NA, which are null among numbers and text anywhere else."""
    is_too_nested: bool = False
    fewest_keys: int = MAX_KEYS
    item: "JsonColumn | None" = None
    fields: dict[str, "JsonColumn"] = field(default_factory=dict)

    def add(self, values: Sequence[Any]) -> None:
        kinds = set(map(type, values)) - {type(None)}
        if str in kinds - self.kinds and (texts := set(_only(str, values))) <= MISSING:
            kinds.remove(str)
            self.words |= texts
        self.kinds |= kinds
        if self.is_too_nested or (self.level > MAX_LEVELS and kinds):
            self.is_too_nested = True
            return
        if int in kinds:
            self.largest = max(self.largest, *map(abs, _only(int, values)))
        if list in kinds:
            self.item = self.item or self._inner(f"{self.name}[]")
            self.item.add([item for items in _only(list, values) for item in items])
        if dict in kinds:
            self._add_objects(_only(dict, values))

    def _add_objects(self, objects: list[dict[str, Any]]) -> None:
        keys = dict.fromkeys(key for value in objects for key in value)
        if self.level and len(keys | self.fields) > MAX_KEYS:
            self.is_too_nested = True
            return
        self.fewest_keys = min(self.fewest_keys, *map(len, objects))
        for key in keys:
            inner = self._inner(f"{self.name}.{key}" if self.level else key)
            self.fields.setdefault(key, inner).add([value.get(key) for value in objects])

    @property
    def has_gaps(self) -> bool:
        """Whether one of its objects lacks a key that another has."""
        return self.fewest_keys < len(self.fields)

    @property
    def _would_be_cut(self) -> bool:
        """Arrow drops a decimal's fraction without a word."""
        return float in self.kinds and self.stated.get(self.name) == pa.int64()

    def _inner(self, name: str) -> "JsonColumn":
        return JsonColumn(self.stated, name, self.level + 1)

    def arrow(self) -> pa.DataType:
        """The type that holds every value. It is null where no value has shown one."""
        if self.name in self.stated and not self._would_be_cut:
            return self.stated[self.name]
        if not self.kinds:
            return pa.null()
        if self.is_too_nested:
            return pa.string()
        if self.kinds == {int} and self.largest < 2**63:
            return pa.int64()
        if self.kinds <= {int, float} and self.largest <= EXACT:
            return pa.float64()
        if self.words:
            return pa.string()
        if self.kinds == {list} and self.item:
            return pa.list_(self.item.arrow())
        if self.kinds == {dict} and self.fields:
            return pa.struct([(key, column.arrow()) for key, column in self.fields.items()])
        return pa.bool_() if self.kinds == {bool} else pa.string()

    def inside(self) -> Iterator["JsonColumn"]:
        """Each column that is nested in this one, and is not kept as JSON text with all around it."""
        for column in filter(None, (self.item, *self.fields.values())):
            yield column
            if column.arrow() != pa.string():
                yield from column.inside()

    @property
    def is_large(self) -> bool:
        """Whether a float would change one of its whole numbers."""
        return self.largest > EXACT

    @property
    def change(self) -> Note | None:
        """What its own type does to its values, if anything."""
        if self._would_be_cut:
            return replace(about_column(self.name, "has decimals, and `types` says int64"), is_error=True)
        if self.has_gaps and pa.types.is_struct(self.arrow()):
            return about_column(self.name, KEYS_ADDED)
        if self.arrow() != pa.string() or self.kinds == {str} or self.name in self.stated:
            return None
        if self.is_too_nested:
            limits = f"over {MAX_KEYS} different keys, or over {MAX_LEVELS} levels"
            return about_column(self.name, f"objects with {limits}, became JSON text")
        return about_column(self.name, "values that no one type holds, such as numbers among texts, became JSON text")


def _only(kind: type, values: Sequence[Any]) -> list[Any]:
    return [value for value in values if type(value) is kind]
