"""Columns and the fields nested in them, under flat names: `target.choice`, `retrieved[]`, `retrieved[].wallet`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import pyarrow as pa

from behaviorkit.files.values import dtype, is_list, is_number, is_text
from behaviorkit.repo.spec import Column

SQL_TYPES = {"string": "VARCHAR", "int64": "BIGINT", "float64": "DOUBLE", "bool": "BOOLEAN"}


def nested(name: str) -> bool:
    return "." in name or "[" in name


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
    found = {}
    for field in fields:
        name, kind = prefix + field.name, field.type
        found[name] = kind_of(kind, exact)
        if is_list(kind):
            found |= kinds([pa.field("[]", kind.value_type)], exact, name)
        elif pa.types.is_struct(kind):
            found |= kinds(kind, exact, f"{name}.")
    return found


def declared(columns: Iterable[Column], prefix: str = "") -> Iterator[tuple[str, Column]]:
    for column in columns:
        name = prefix + column.name
        yield name, column
        if column.is_list:
            yield from declared([replace(column, name="[]", is_list=False)], name)
        else:
            yield from declared(column.fields, f"{name}.")
