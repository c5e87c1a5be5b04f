"""A table's columns as they are in the files, with what the declaration says of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pyarrow as pa

from behaviorkit.repo.spec import Column


@dataclass(frozen=True)
class Shape:
    """A column or a struct's field: `lists` levels of list around values of the type `item`."""

    name: str
    item: pa.DataType
    lists: int
    description: str
    declared: Column | None
    fields: tuple["Shape", ...]

    @property
    def values(self) -> tuple[str, ...]:
        return self.declared.values if self.declared and is_text(self.item) else ()

    @property
    def type_name(self) -> str:
        return "list of " * self.lists + ("struct" if self.fields else dtype(self.item))

    @property
    def explanation(self) -> str:
        """The description, with the allowed values."""
        return f"{self.description} One of: {', '.join(self.values)}." if self.values else self.description


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def dtype(kind: pa.DataType) -> str:
    """The type's name as `datasets` spells it."""
    if pa.types.is_floating(kind):
        return f"float{kind.bit_width}"
    return str(kind).partition("[")[0] if pa.types.is_date(kind) else str(kind)


def shapes(fields: Iterable[pa.Field], declared: Iterable[Column], theirs: Mapping[str, str]) -> tuple[Shape, ...]:
    """`theirs` holds the publishers' descriptions by column name; they win."""
    columns = {column.name: column for column in declared}
    return tuple(_shape(field, columns.get(field.name), theirs.get(field.name)) for field in fields)


def _shape(field: pa.Field, column: Column | None, theirs: str | None) -> Shape:
    item, lists = field.type, 0
    while is_list(item) or pa.types.is_dictionary(item):
        item, lists = item.value_type, lists + is_list(item)
    description = theirs or (column.description if column else "Not declared by this project; kept as it is.")
    if column and is_text(item) and not lists and (column.fields or column.is_list):
        parts = f" with {', '.join(one.name for one in column.fields)}" if column.fields else ""
        description += f" Stored as JSON text{parts}."
    elif column and (lists != column.is_list or _kind(item) != column.type):
        description += f" Stored as {_kind(item)}; this project declares {'list of ' * column.is_list}{column.type}."
    fields = shapes(item, column.fields if column else (), {}) if pa.types.is_struct(item) else ()
    return Shape(field.name, item, lists, description, column, fields)


def _kind(item: pa.DataType) -> str:
    return "struct" if pa.types.is_struct(item) else "string" if is_text(item) else dtype(item)
