"""Which of a table's columns mean something to the kit, and their values in the type that the kit expects.

A role is a meaning, such as the id, the label or the clock. In a tree that was built here, every role is declared. In
any other, a familiar name proves little, so a column gets a role only in one of the ways below. Every other column is
cargo: it is shipped and loaded, and never interpreted.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum

import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.dataset.declarations import Column, Table
from behaviorkit.files.values import is_number, kind_of

_WORDS = ("question", "event", "outcome", "label", "prompt", "system_prompt", "profile")
"""The roles for which a whole number cannot stand, as it can for an id."""
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


class Way(IntEnum):
    """How a column got its role. The lowest wins."""

    RENAMED = 1
    """The owners say so in dataset.yaml."""
    BUILT = 2
    """This project wrote the table."""
    PUBLISHED = 3
    """The benchmark's publishers are known to use this name for it."""
    LIKELY = 4
    """It has this project's name for the role, and its type."""


@dataclass(frozen=True)
class Role:
    """Where a table keeps one role."""

    column: Column
    """What the benchmark declares of it."""
    way: Way
    stored: str
    """The column in the files."""
    field: str = ""
    """The key inside that column, which is then a struct or JSON text."""

    def __str__(self) -> str:
        return f"{self.stored}.{self.field}" if self.field else self.stored

    def fits(self, kind: pa.DataType) -> bool:
        """Whether a stored column of this type can hold the role."""
        if self.field and pa.types.is_struct(kind):
            if kind.get_field_index(self.field) < 0:
                return False
            kind = kind.field(self.field).type
        elif self.field:
            return kind_of(kind) == "string"
        found = kind_of(kind, exact=False)
        wanted = kind_of(self.column.arrow, exact=False)
        if found == wanted:
            return True
        if wanted == "string":
            may_be_numbered = self.column.role == "id" or (self.way != Way.LIKELY and self.column.role not in _WORDS)
            return may_be_numbered and pa.types.is_integer(kind)
        return wanted == "number" and self.way != Way.LIKELY and (found == "string" or pa.types.is_timestamp(kind))

    def values(self, stored: pa.Array) -> pa.Array:
        """The stored column as the role's type. What cannot be read as that is null. Text may stay a dictionary."""
        if not self.fits(stored.type):
            return pa.nulls(len(stored), self.column.arrow)
        values = _field_of(stored, self.field) if self.field else stored
        wanted = kind_of(self.column.arrow, exact=False)
        if wanted == "number":
            return _as_numbers(values)
        if wanted == "string" and not pa.types.is_dictionary(values.type):
            values = values.cast(pa.large_string())
        return _folded(values) if self.column.is_folded else values


def candidates(table: Table, rename: Mapping[str, str], is_ours: bool) -> list[tuple[str, Role]]:
    """Every place where such a table may keep each role, the surest first."""
    found: list[tuple[str, Role]] = []
    for column in (*table.columns, *table.unwritten):
        places = [(Way.RENAMED, theirs) for theirs, ours in rename.items() if ours == column.name]
        if (way := _way_by_name(table, column, is_ours)) and column.name not in rename:
            places.append((way, column.name))
        for way, name in places:
            found += _roles_in(column, way, name)
    return sorted(found, key=lambda candidate: candidate[1].way)


def _way_by_name(table: Table, column: Column, is_ours: bool) -> Way | None:
    if is_ours:
        return Way.BUILT
    if column.name in table.named:
        return Way.PUBLISHED
    return Way.LIKELY if column.role in table.likely else None


def _roles_in(column: Column, way: Way, name: str) -> Iterator[tuple[str, Role]]:
    """An answer such as `target` holds the label, which is also `target.label` in case another column has that role."""
    if column.is_answer:
        for field in column.fields:
            yield field.role, Role(field, way, name, field.name)
            yield f"{column.name}.{field.role}", Role(field, way, name, field.name)
        return
    yield column.role, Role(column, way, name)
    if "." in name:
        yield column.role, Role(column, way, *name.split(".", 1))


def assign(possible: Iterable[tuple[str, Role]], schema: pa.Schema) -> dict[str, Role]:
    """The roles that files with this schema have."""
    types = dict(zip(schema.names, schema.types, strict=True))
    roles: dict[str, Role] = {}
    for name, role in possible:
        if name not in roles and role.stored in types and role.fits(types[role.stored]):
            roles[name] = role
    return roles


def is_breach_an_error(roles: Collection[Role], is_stated: bool) -> bool:
    """Whether a broken rule about these columns stops a release. `is_stated` if the benchmark's card states it."""
    least_sure = max((role.way for role in roles), default=Way.BUILT)
    return least_sure < Way.PUBLISHED or (least_sure == Way.PUBLISHED and is_stated)


def _field_of(stored: pa.Array, field: str) -> pa.Array:
    if pa.types.is_struct(stored.type):
        return pc.struct_field(stored, [stored.type.get_field_index(field)])
    import duckdb

    with duckdb.default_connection().cursor() as cursor:
        cursor.register("texts", pa.table({"text": stored.cast(pa.large_string())}))
        sql = "SELECT CASE WHEN json_valid(text) THEN json_extract_string(text, ?) END FROM texts"
        return cursor.sql(sql, params=[f"/{field}"]).to_arrow_table()[0].combine_chunks()


def _as_numbers(values: pa.Array) -> pa.Array:
    """Whole numbers or floats. A time becomes Unix seconds."""
    if kind_of(values.type) == "string":
        values = _parsed(pc.utf8_trim_whitespace(values.cast(pa.large_string())))
    if not is_number(values.type):
        microseconds = values.cast(pa.timestamp("us", values.type.tz), safe=False).cast(pa.int64())
        return pc.divide(microseconds.cast(pa.float64(), safe=False), 1e6)
    return values.cast(pa.int64() if pa.types.is_integer(values.type) else pa.float64(), safe=False)


def _parsed(texts: pa.Array) -> pa.Array:
    """Text as numbers, or as times if all of it is in ISO 8601."""
    for kind in (pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            return texts.cast(kind)
    return pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, None).cast(pa.float64())


def _folded(texts: pa.Array) -> pa.Array:
    coded = texts.dictionary_encode()
    distinct = pc.utf8_lower(pc.utf8_trim_whitespace(coded.dictionary))
    return pa.DictionaryArray.from_arrays(coded.indices, distinct, safe=False)
