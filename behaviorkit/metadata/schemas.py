"""A config's columns with what is known of their meaning: as JSON Schema, and as the tables in the docs."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import pyarrow as pa

from behaviorkit.base.errors import FileError
from behaviorkit.base.wording import grouped, markdown_text
from behaviorkit.dataset import settings
from behaviorkit.dataset.dataset import Config, Dataset
from behaviorkit.dataset.declarations import CROISSANT, Column
from behaviorkit.dataset.roles import Way
from behaviorkit.files.documents import as_list, objects_in
from behaviorkit.files.values import dtype, is_list, is_text
from behaviorkit.metadata import texts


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
    meanings = dataset.remembered(("meanings", config), lambda: _owners_meanings(config)) | config.settings.columns

    def describe(stored: pa.Field, column: Column | None, name: str) -> Field:
        item, lists = stored.type, 0
        while is_list(item) or pa.types.is_dictionary(item):
            item, lists = item.value_type, lists + is_list(item)
        description = ""
        if column and not dataset.is_published:
            description = column.description
        elif column and column.published:
            description = column.stated or column.description
        declared = {one.name: one for one in column.fields} if column else {}
        parts = item if pa.types.is_struct(item) else ()
        inner = [describe(one, declared.get(one.name), f"{name}.{one.name}") for one in parts]
        rules = None if dataset.is_published else column
        return Field(stored.name, item, lists, meanings.get(name, description), rules, tuple(inner))

    known = {role.stored for role in config.roles_in(schema).values() if role.way != Way.LIKELY}
    described = []
    for stored in schema:
        our_name = config.settings.rename.get(stored.name, stored.name)
        column = config.spec.table.column(our_name) if stored.name in known else None
        described.append(describe(stored, column, stored.name))
    return tuple(described)


class OwnersField(NamedTuple):
    """A described field of the owners' own Croissant file."""

    name: str
    """The column, or for a nested field a name such as meta.source."""
    description: str
    files: list[str]
    """The URL or the globs of what it is read from."""


def owners_croissant(dataset: Dataset) -> dict[str, Any]:
    with suppress(FileError):  # `describe` and `check` both report it
        return texts.owners_json(dataset, CROISSANT)
    return {}


def owners_fields(dataset: Dataset) -> list[OwnersField]:
    document = owners_croissant(dataset)
    places = {
        str(node.get("@id", node.get("name"))): as_list(node.get("includes") or node.get("contentUrl"))
        for node in objects_in(document.get("distribution"))
        if "includes" in node or "contentUrl" in node
    }

    def walk(fields: Any, parent: str) -> Iterator[OwnersField]:
        for field in (one for one in as_list(fields) if isinstance(one, dict)):
            source = list(objects_in(field.get("source")))
            own = str(field.get("name") or field.get("@id")).rpartition("/")[2]
            column = next((node["column"] for node in source if isinstance(node.get("column"), str)), own)
            # A field with a transform is made from its column, so it describes a column only by its own name.
            name = f"{parent}.{own}" if parent else own if any("transform" in node for node in source) else column
            if isinstance(field.get("description"), str) and field["description"].strip():
                ids = [str(value) for node in source for value in node.values()]
                files = [str(place) for one in ids for place in places.get(one, ())]
                yield OwnersField(name, field["description"].strip(), files)
            yield from walk(field.get("subField"), name)

    stored = [one for one in as_list(document.get("recordSet")) if isinstance(one, dict)]
    return [field for records in stored for field in walk(records.get("field"), "")]


def _owners_meanings(config: Config) -> dict[str, str]:
    """What the owners' Croissant file says of each column: in this config's files, or else in all of them alike."""
    fields = config.dataset.remembered("owners' fields", lambda: owners_fields(config.dataset))
    descriptions = grouped({(field.name, field.description) for field in fields})
    meanings = {name: found[0] for name, found in descriptions.items() if len(found) == 1}
    for field in (field for field in reversed(fields) if len(descriptions[field.name]) > 1):
        places = [(place, file.stored) for place in field.files for file in config.files]
        if any(place.endswith(f"/{path}") or fnmatchcase(path, place) for place, path in places):
            meanings[field.name] = field.description
    return meanings


def stated_key(config: Config) -> tuple[str, ...]:
    """The key as metadata may give it: one that the rows' makers vouch for, and that the files have."""
    key = config.key(config.schema)
    return key if config.is_key_stated and set(key) <= set(config.schema.names) else ()


def _row_description(config: Config) -> str:
    return "" if config.dataset.is_published else config.spec.table.description


FOLDER = "metadata/schemas"
_JSON_TYPES = (
    (pa.types.is_struct, "object"),
    (pa.types.is_map, "array"),
    (pa.types.is_boolean, "boolean"),
    (pa.types.is_integer, "integer"),
    (pa.types.is_floating, "number"),
    (pa.types.is_decimal, "number"),
)


def json_schema(config: Config) -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$comment": f"{texts.MARK}.",
        "title": config.name,
        **({"description": _row_description(config)} if _row_description(config) else {}),
        **({"x-key": list(stated_key(config))} if stated_key(config) else {}),
        "type": "object",
        **_properties(fields_of(config, config.schema)),
    }


def _properties(fields: Sequence[Field]) -> dict[str, Any]:
    return {
        "properties": {field.name: _property(field) for field in fields},
        "required": [field.name for field in fields if field.declared and not field.declared.nullable],
    }


def _property(field: Field) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": next((name for fits, name in _JSON_TYPES if fits(field.item)), "string")}
    nullable = field.declared is None or field.declared.nullable
    if field.fields:
        schema |= _properties(field.fields)
    else:
        schema["x-arrow-type"] = dtype(field.item)
    if field.values:
        schema["enum"] = [*field.values, None] if nullable else list(field.values)
    if field.declared and schema["type"] in ("integer", "number"):
        bounds = {"minimum": field.declared.minimum, "maximum": field.declared.maximum}
        schema |= {name: bound for name, bound in bounds.items() if bound is not None}
    for _ in range(field.lists):
        schema = {"type": "array", "items": schema if field.declared else _or_null(schema)}
    described = {"description": field.description} if field.description else {}
    return described | (_or_null(schema) if nullable else schema)


def _or_null(schema: dict[str, Any]) -> dict[str, Any]:
    return schema | {"type": [schema["type"], "null"]}


def page(task: str | None, configs: Sequence[Config], provenance: str) -> str:
    title = f"{task or ''} tables".strip().capitalize()
    columns = {config: fields_of(config, config.schema) for config in configs}
    declared = any(field.declared for fields in columns.values() for field in fields)
    parts = [
        f"<!-- {texts.MARK} from the tables. Edits are overwritten. -->\n# {title}",
        provenance,
        "Types are those of this tree's files. "
        + (
            "A column marked *publishers* is one that the benchmark's publishers state. The other declared columns, "
            "and the wording of their meanings, are this project's."
            if declared
            else f"To give a column's meaning, list it under `columns` in `{settings.PATH}`."
        ),
    ]
    heading = ["| column | type | meaning |", "|---|---|---|"]
    if declared:
        heading = ["| column | type | meaning | stated by |", "|---|---|---|---|"]
    groups = grouped(((config.spec.table.name, stated_key(config), columns[config]), config) for config in configs)
    listed: dict[Field, str] = {}
    for group in groups.values():
        first = group[0]
        # A benchmark's tables share many columns, and each is explained only where it first comes.
        repeated = grouped((listed[field], _code(field.name)) for field in columns[first] if field in listed)
        new = [field for field in columns[first] if field not in listed]
        listed |= dict.fromkeys((field for field in new if field.declared), first.name)
        key = ", ".join(map(_code, stated_key(first)))
        parts += [
            f"## {', '.join(config.name for config in group)}",
            f"{markdown_text(_row_description(first))} {f'Key: {key}.' if key else ''}".strip(),
            "\n".join(["| config | folder | rows |", "|---|---|---|", *map(_place, group)]),
            " ".join(f"As in {_code(name)}: {', '.join(columns)}." for name, columns in repeated.items()),
            "\n".join([*heading, *_rows(new, "", declared)]) if new else "",
        ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _place(config: Config) -> str:
    rows = ", ".join(f"{split} {count:,}" for split, count in config.rows.items())
    folder = config.spec.folder or posixpath.commonpath([posixpath.dirname(file.path) for file in config.files])
    return f"| {_code(config.name)} | {_code(posixpath.join(folder or '.', ''))} | {rows} |"


def _rows(fields: Sequence[Field], prefix: str, credited: bool) -> Iterator[str]:
    for field in fields:
        declared = field.declared
        kind = field.type_name + (", or null" if declared and declared.nullable else "")
        source = "" if declared is None else "*publishers*" if declared.published else "this project"
        row = f"| {_code(prefix + field.name)} | {markdown_text(kind)} | {markdown_text(field.explanation)} |"
        yield f"{row} {source} |" if credited else row
        yield from _rows(field.fields, f"{prefix}{field.name}{'[]' * field.lists}.", credited)


def _code(name: str) -> str:
    return "`" + " ".join(name.split()).replace("`", "'").replace("|", "\\|") + "`"
