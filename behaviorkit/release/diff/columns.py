"""The columns that two revisions of a config share, under types in which equal values are equal in any format."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from behaviorkit.files import tables, values
from behaviorkit.repo.layout import Found


@dataclass(frozen=True)
class SharedColumns:
    schema: pa.Schema
    key: list[str]
    added: list[str]
    removed: list[str]
    retyped: dict[str, list[str]]
    narrowed: dict[str, str]
    """The SQL type to compare a column in, where text can only stand for values of the other side's type."""
    blank_is_null: bool
    """CSV cannot tell an empty text from none."""


def shared_columns(old: Found, old_paths: Sequence[str], new: Found, new_paths: Sequence[str]) -> SharedColumns:
    """Of these files. A side with none is taken to have the other's columns."""
    sides = [(found, paths) for found, paths in ((old, old_paths), (new, new_paths)) if paths]
    typed = [found.schema(paths) for found, paths in sides if all(map(tables.is_parquet, paths))]
    declared = pa.schema((field.name, _plain(field.type)) for field in typed[0]) if typed else new.declared_schema
    schemas = [found.tree.schema(paths, declared) for found, paths in sides]
    before, after = (
        {field.name: _plain(field.type) for field in schema if field.name not in tables.index_columns(schema)}
        for schema in (schemas[0], schemas[-1])
    )
    pairs = {name: (before[name], kind) for name, kind in after.items() if name in before}
    has_text = len(typed) < len(sides)
    narrowed = {name: kind for name, pair in pairs.items() if has_text and (kind := _narrow_type(*pair))}
    keys = (
        found.settings.key or [found.stored_name(name, schemas[-1]) for name in found.config.table.key]
        for found in (new, old)
    )
    return SharedColumns(
        schema=pa.schema((name, values.common_type(pair)) for name, pair in pairs.items()),
        key=next((list(key) for key in keys if key and set(key) <= pairs.keys()), []),
        added=[name for name in after if name not in before],
        removed=[name for name in before if name not in after],
        retyped={
            name: [values.dtype(kind) for kind in pair]
            for name, pair in pairs.items()
            if name not in narrowed and _is_retyped(*pair, has_text)
        },
        narrowed=narrowed,
        blank_is_null=any(tables.format_of(path) in ("csv", "tsv") for path in (*old_paths, *new_paths)),
    )


def _plain(kind: pa.DataType) -> pa.DataType:
    """The type without what only says how its values are stored."""
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    if values.is_list(kind):
        return pa.list_(_plain(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct(sorted((field.name, _plain(field.type)) for field in kind))
    return pa.string() if values.is_text(kind) else kind


def _narrow_type(*pair: pa.DataType) -> str | None:
    if pa.float32() in pair and all(map(values.is_number, pair)):
        return "FLOAT"
    is_time = [pa.types.is_timestamp(kind) or pa.types.is_date(kind) for kind in pair]
    return "TIMESTAMP" if any(is_time) and pa.string() in pair else None


def _is_retyped(before: pa.DataType, after: pa.DataType, has_text: bool) -> bool:
    """Whether a column's type changed.

    A text file does not say how wide its numbers are, so there only another kind of value counts.
    """
    if before == after or pa.null() in (before, after):
        return False
    return not has_text or values.common_type([before, after]) == pa.string()
