"""A config's columns with what is known of their meaning, for Croissant, JSON Schema and the docs."""

from dataclasses import dataclass

import pyarrow as pa

from behaviorkit.dataset.dataset import Config
from behaviorkit.dataset.declarations import Column
from behaviorkit.dataset.roles import Way
from behaviorkit.files.values import dtype, is_list, is_text
from behaviorkit.metadata.owners import owners_meanings


@dataclass(frozen=True)
class Field:
    """A column or a struct's field: `lists` levels of list around values of the type `item`."""

    name: str
    item: pa.DataType
    lists: int
    description: str
    """Empty if nobody has said what it means."""
    declared: Column | None
    """The rules for its values. They are known only of rows that were built here."""
    fields: tuple["Field", ...]

    @property
    def values(self) -> tuple[str, ...]:
        return self.declared.values if self.declared and is_text(self.item) else ()

    @property
    def is_required(self) -> bool:
        return self.declared is not None and not self.declared.nullable

    @property
    def type_name(self) -> str:
        return "list of " * self.lists + ("struct" if self.fields else dtype(self.item))

    @property
    def explanation(self) -> str:
        """The description, with the allowed values."""
        return f"{self.description} One of: {', '.join(self.values)}." if self.values else self.description


def fields_of(config: Config, schema: pa.Schema) -> tuple[Field, ...]:
    """Describe these columns of a config.

    What the owners say wins: in dataset.yaml, or else in their own Croissant file. Of someone else's rows, a
    declaration is used only as far as the benchmark's publishers state it.
    """
    dataset = config.dataset
    meanings = dataset.remembered(("meanings", config), lambda: owners_meanings(config)) | config.settings.columns

    def describe(stored: pa.Field, column: Column | None, name: str) -> Field:
        item, lists = stored.type, 0
        while is_list(item) or pa.types.is_dictionary(item):
            lists += is_list(item)
            item = item.value_type
        inner = []
        if pa.types.is_struct(item):
            declared = {part.name: part for part in column.fields} if column else {}
            inner = [describe(part, declared.get(part.name), f"{name}.{part.name}") for part in item]
        description = column.description if column else ""
        if column and dataset.is_published:
            description = (column.stated or description) if column.published else ""
            column = None
        return Field(stored.name, item, lists, meanings.get(name, description), column, tuple(inner))

    known = {role.stored for role in config.roles_in(schema).values() if role.way != Way.LIKELY}
    described = []
    for stored in schema:
        our_name = config.settings.rename.get(stored.name, stored.name)
        column = config.spec.table.column(our_name) if stored.name in known else None
        described.append(describe(stored, column, stored.name))
    return tuple(described)


def stated_key(config: Config) -> tuple[str, ...]:
    """The key as metadata may give it: one that the rows' makers vouch for, and that the files have."""
    key = config.key(config.schema)
    return key if config.is_key_stated and set(key) <= set(config.schema.names) else ()


def row_description(config: Config) -> str:
    return "" if config.dataset.is_published else config.spec.table.description
