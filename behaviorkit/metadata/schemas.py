"""Each config's columns as a JSON Schema, and as the tables in the docs."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from behaviorkit.metadata import columns, texts
from behaviorkit.metadata.columns import Shape
from behaviorkit.metadata.contents import Described

FOLDER = "metadata/schemas"
_JSON_TYPES = (
    (pa.types.is_struct, "object"),
    (pa.types.is_boolean, "boolean"),
    (pa.types.is_integer, "integer"),
    (pa.types.is_floating, "number"),
    (pa.types.is_decimal, "number"),
)


def json_schema(one: Described) -> dict[str, Any]:
    key = [name for name in one.config.table.key if name in one.schema.names]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$comment": f"{texts.MARK}.",
        "title": one.name,
        "description": one.config.table.description,
        **({"x-key": key} if key and len(key) == len(one.config.table.key) else {}),
        "type": "object",
        **_properties(one.columns),
    }


def _properties(shapes: Sequence[Shape]) -> dict[str, Any]:
    return {
        "properties": {shape.name: _property(shape) for shape in shapes},
        "required": [shape.name for shape in shapes if shape.declared and not shape.declared.nullable],
    }


def _property(shape: Shape) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": next((name for fits, name in _JSON_TYPES if fits(shape.item)), "string")}
    nullable = shape.declared is None or shape.declared.nullable
    if shape.fields:
        schema |= _properties(shape.fields)
    else:
        schema["x-arrow-type"] = columns.dtype(shape.item)
    if shape.values:
        schema["enum"] = [*shape.values, *[None] * nullable]
    if shape.declared and schema["type"] in ("integer", "number"):
        bounds = {"minimum": shape.declared.minimum, "maximum": shape.declared.maximum}
        schema |= {name: bound for name, bound in bounds.items() if bound is not None}
    for _ in range(shape.lists):
        schema = {"type": "array", "items": schema}
    return {"description": shape.description, **schema, **({"type": [schema["type"], "null"]} if nullable else {})}


def page(task: str | None, configs: Sequence[Described], provenance: str) -> str:
    title = f"{task or ''} tables".strip().capitalize()
    parts = [
        f"<!-- {texts.MARK} from the declaration of the tables. Edits are overwritten. -->\n# {title}",
        provenance,
        "Types are those of this tree's files. A column marked *publishers* is one that the benchmark's publishers "
        "state. The other declared columns, and the wording of their meanings, are this project's.",
    ]
    groups: dict[tuple[str, str], list[Described]] = {}
    for one in configs:
        groups.setdefault((one.config.table.name, str(one.schema)), []).append(one)
    for group in groups.values():
        table = group[0].config.table
        keyed = table.key and set(table.key) <= set(group[0].schema.names)
        parts += [
            f"## {', '.join(one.name for one in group)}",
            _cell(table.description) + (f" Key: {', '.join(map(_code, table.key))}." if keyed else ""),
            "\n".join(["| config | folder | rows |", "|---|---|---|", *map(_place, group)]),
            "\n".join(["| column | type | meaning | stated by |", "|---|---|---|---|", *_rows(group[0].columns, "")]),
        ]
    return "\n\n".join(parts) + "\n"


def _place(one: Described) -> str:
    rows = ", ".join(f"{split} {count:,}" for split, count in one.rows.items())
    return f"| {_code(one.name)} | {_code(posixpath.join(one.config.folder or '.', ''))} | {rows} |"


def _rows(shapes: Sequence[Shape], prefix: str) -> Iterator[str]:
    for shape in shapes:
        declared = shape.declared
        kind = shape.type_name + (", or null" if declared and declared.nullable else "")
        source = "" if declared is None else "*publishers*" if declared.published else "this project"
        yield f"| {_code(prefix + shape.name)} | {_cell(kind)} | {_cell(shape.explanation)} | {source} |"
        yield from _rows(shape.fields, f"{prefix}{shape.name}{'[]' * shape.lists}.")


def _cell(text: str) -> str:
    return re.sub(r"([|<\[*\\])", r"\\\1", " ".join(text.split()))


def _code(name: str) -> str:
    return "`" + " ".join(name.split()).replace("`", "'").replace("|", "\\|") + "`"
