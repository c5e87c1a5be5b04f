"""The Arrow type of a column of JSON values, chosen so that no value changes.

The readers in Arrow, DuckDB and pandas all guess: "007" becomes a number, or "2024-11-05" a time.
Here a JSON string stays text, and a column of mixed kinds is text.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from behaviorkit.base import log_values
from behaviorkit.files.rows import Note
from behaviorkit.files.spellings import MISSING

MAX_LEVELS = 30
"""A value that is nested deeper is kept as JSON text, since Arrow's files hold 64 levels and Parquet's fewer."""
MAX_KEYS = 200
"""An object with more different keys than this uses them as data, and is kept as JSON text."""
EXACT = 2**53
"""A float holds every whole number up to this one."""
KEYS_ADDED = "objects whose keys differ load with further keys, which are null"


@dataclass
class JsonColumn:
    """The kinds of value met so far in a column of JSON, or in a field nested in it."""

    stated: Mapping[str, pa.DataType]
    """The types that the owners give to columns."""
    name: str = ""
    """As `kinds` gives it."""
    level: int = 0
    kinds: set[type] = field(default_factory=set)
    largest: int = 0
    words: set[str] = field(default_factory=set)
    """Words such as NaN or NA, which are null among numbers and text anywhere else."""
    is_too_nested: bool = False
    has_gaps: bool = False
    """One of its objects lacks a key that another has."""
    item: "JsonColumn | None" = None
    fields: dict[str, "JsonColumn"] = field(default_factory=dict)

    def add(self, values: Sequence[Any]) -> None:
        kinds = set(map(type, values)) - {type(None)}
        if str in kinds - self.kinds and (texts := {value for value in values if type(value) is str}) <= MISSING:
            kinds.remove(str)
            self.words |= texts
        earlier, self.kinds = self.kinds, self.kinds | kinds
        if self.is_too_nested or (self.level > MAX_LEVELS and kinds):
            self.is_too_nested = True
            return
        if int in kinds:
            self.largest = max(self.largest, max(abs(value) for value in values if type(value) is int))
        if list in kinds:
            self.item = self.item or self._inner(f"{self.name}[]")
            self.item.add([item for value in values if type(value) is list for item in value])
        if dict in kinds:
            objects = [value for value in values if type(value) is dict]
            keys = dict.fromkeys(key for one in objects for key in one)
            self.is_too_nested = self.level > 0 and len(keys.keys() | self.fields.keys()) > MAX_KEYS
            if self.is_too_nested:
                return
            self.has_gaps |= dict in earlier and not keys.keys() <= self.fields.keys()
            for key in keys:
                inner = self._inner(f"{self.name}.{key}" if self.level else key)
                self.fields.setdefault(key, inner).add([one.get(key) for one in objects])
            self.has_gaps |= min(map(len, objects)) < len(self.fields)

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


def about_column(name: str, message: str, code: str = "value-changed") -> Note:
    """A note that is settled by keeping the column as text."""
    return Note(message, code, f"column {name}", setting=f"types:\n  {json.dumps(name, ensure_ascii=False)}: string")


def has_null_field(values: pa.Array) -> bool:
    """Whether an object has a null in it, for which Arrow does not say whether the key was there."""
    if is_list(values.type):
        return has_null_field(values.flatten())
    inner = values.flatten() if pa.types.is_struct(values.type) else ()
    return any(one.null_count > values.null_count or has_null_field(one) for one in inner)


def from_values(values: list[Any], kind: pa.DataType) -> pa.Array:
    """A column of Python values under a type that `JsonColumn` allows for it."""
    try:
        if not _has_word_for_list(values, kind):
            return pa.array(values, kind)
    except (pa.ArrowException, OverflowError, UnicodeEncodeError):
        pass
    return pa.array([_fit(value, kind) for value in values], kind)


def _has_word_for_list(values: list[Any], kind: pa.DataType) -> bool:
    """Arrow would take a word such as "NA" for a list of its letters."""
    if pa.types.is_struct(kind):
        objects = [value for value in values if type(value) is dict]
        nested = (one for one in kind if pa.types.is_nested(one.type))
        return any(_has_word_for_list([value.get(one.name) for value in objects], one.type) for one in nested)
    if not is_list(kind):
        return False
    items = [item for value in values if type(value) is list for item in value] if kind.value_type.num_fields else []
    return str in set(map(type, values)) or _has_word_for_list(items, kind.value_type)


def _fit(value: Any, kind: pa.DataType) -> Any:
    if value is None:
        return None
    if is_text(kind):
        return log_values.text(value)
    if isinstance(value, str) and value in MISSING:
        return None
    if isinstance(value, str):  # the owners have given its column another type
        return pa.scalar(value).cast(kind).as_py()
    if pa.types.is_struct(kind):
        return {one.name: _fit(value.get(one.name), one.type) for one in kind}
    return [_fit(item, kind.value_type) for item in value] if is_list(kind) else value


def common_type(kinds: Sequence[pa.DataType]) -> pa.DataType:
    """The type that holds the values of all of these, which is text if they cannot be widened into each other."""
    try:
        return pa.unify_schemas([pa.schema([("", kind)]) for kind in kinds], promote_options="permissive")[0].type
    except pa.ArrowException:
        return pa.string()


def settled(kind: pa.DataType, declared: pa.DataType | None) -> pa.DataType:
    """Choose a text column's final type.

    `declared` decides only what a text file leaves open: the type of nulls, and whether 1 is 1.0.
    """
    if pa.types.is_null(kind):
        return pa.string() if declared is None or pa.types.is_null(declared) else declared
    if kind == pa.int64() and declared == pa.float64():
        return declared
    if pa.types.is_list(kind):
        return pa.list_(settled(kind.value_type, getattr(declared, "value_type", None)))
    if pa.types.is_struct(kind):
        known = {one.name: one.type for one in declared} if isinstance(declared, pa.StructType) else {}
        return pa.struct([(one.name, settled(one.type, known.get(one.name))) for one in kind])
    return kind


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def dtype(kind: pa.DataType) -> str:
    """The type's name as `datasets` spells it."""
    if pa.types.is_floating(kind):
        return f"float{kind.bit_width}"
    return str(kind).partition("[")[0] if pa.types.is_date(kind) else str(kind)


def kind_of(kind: pa.DataType, exact: bool = True) -> str:
    """A type's name, the same for all of Arrow's ways to store it. Unless `exact`, all numbers are one kind."""
    if pa.types.is_dictionary(kind):
        return kind_of(kind.value_type, exact)
    if is_text(kind):
        return "string"
    if not exact and is_number(kind):
        return "number"
    return "list" if is_list(kind) else "struct" if pa.types.is_struct(kind) else dtype(kind)


def kinds(fields: Iterable[pa.Field], exact: bool = True, prefix: str = "") -> dict[str, str]:
    """The kind of each column and of all that is nested in it, by names such as `target.choice` and `retrieved[]`."""
    found = {}
    for one in fields:
        found[prefix + one.name] = kind_of(one.type, exact)
        if is_list(one.type):
            found |= kinds([pa.field("[]", one.type.value_type)], exact, prefix + one.name)
        elif pa.types.is_struct(one.type):
            found |= kinds(one.type, exact, f"{prefix}{one.name}.")
    return found
