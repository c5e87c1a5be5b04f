"""A table's columns as they are in the files, with what is known of their meaning."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pyarrow as pa

from behaviorkit.files.values import dtype, is_list, is_text
from behaviorkit.repo.spec import Column


@dataclass(frozen=True)
class Shape:
    """A column or a struct's field: `lists` levels of list around values of the type `item`."""

    name: str
    item: pa.DataType
    lists: int
    description: str
    """Empty if nobody has said what it means."""
    declared: Column | None
    """The rules for its values. They are known only of rows that were built here."""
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


def shapes(
    fields: Iterable[pa.Field], declared: Mapping[str, Column], meanings: Mapping[str, str], built_here: bool
) -> tuple[Shape, ...]:
    """Describe these columns.

    `meanings` are the owners' own descriptions, by dotted name, and they win.

    Of someone else's rows, a declaration is used only as far as the benchmark's publishers state it.
    """
    return tuple(_shape(field, declared.get(field.name), meanings, built_here) for field in fields)


def _shape(field: pa.Field, column: Column | None, meanings: Mapping[str, str], built_here: bool) -> Shape:
    item, lists = field.type, 0
    while is_list(item) or pa.types.is_dictionary(item):
        item, lists = item.value_type, lists + is_list(item)
    description = ""
    if column and (built_here or column.published):
        description = column.description if built_here else column.stated or column.description
    fields: tuple[Shape, ...] = ()
    if pa.types.is_struct(item):
        prefix = f"{field.name}."
        inner = {name.removeprefix(prefix): text for name, text in meanings.items() if name.startswith(prefix)}
        fields = shapes(item, {one.name: one for one in column.fields} if column else {}, inner, built_here)
    return Shape(field.name, item, lists, meanings.get(field.name, description), column if built_here else None, fields)
