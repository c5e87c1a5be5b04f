"""Each config's columns as a JSON Schema, and as the tables in the docs."""

import posixpath
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from behaviorkit.base.wording import markdown_text
from behaviorkit.files.values import dtype
from behaviorkit.metadata import texts
from behaviorkit.metadata.columns import Shape
from behaviorkit.metadata.contents import Described
from behaviorkit.repo import settings

FOLDER = "metadata/schemas"
_JSON_TYPES = (
    (pa.types.is_struct, "object"),
    (pa.types.is_map, "array"),
    (pa.types.is_boolean, "boolean"),
    (pa.types.is_integer, "integer"),
    (pa.types.is_floating, "number"),
    (pa.types.is_decimal, "number"),
)


def json_schema(config: Described) -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$comment": f"{texts.MARK}.",
        "title": config.name,
        **({"description": config.row_description} if config.row_description else {}),
        **({"x-key": list(config.key)} if config.key else {}),
        "type": "object",
        **_properties(config.columns),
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
        schema["x-arrow-type"] = dtype(shape.item)
    if shape.values:
        schema["enum"] = [*shape.values, *[None] * nullable]
    if shape.declared and schema["type"] in ("integer", "number"):
        bounds = {"minimum": shape.declared.minimum, "maximum": shape.declared.maximum}
        schema |= {name: bound for name, bound in bounds.items() if bound is not None}
    for _ in range(shape.lists):
        schema = {"type": "array", "items": schema if shape.declared else _or_null(schema)}
    described = {"description": shape.description} if shape.description else {}
    return described | (_or_null(schema) if nullable else schema)


def _or_null(schema: dict[str, Any]) -> dict[str, Any]:
    return schema | {"type": [schema["type"], "null"]}


def page(task: str | None, configs: Sequence[Described], provenance: str) -> str:
    title = f"{task or ''} tables".strip().capitalize()
    declared = any(shape.declared for config in configs for shape in config.columns)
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
    heading = ["| column | type | meaning |" + " stated by |" * declared, "|---|---|---|" + "---|" * declared]
    groups: dict[tuple[object, ...], list[Described]] = {}
    for config in configs:
        groups.setdefault((config.config.table.name, config.key, config.columns), []).append(config)
    listed: dict[Shape, str] = {}
    for group in groups.values():
        first = group[0]
        # A benchmark's tables share many columns, and each is explained only where it first comes.
        repeated: dict[str, list[str]] = {}
        for shape in (shape for shape in first.columns if shape in listed):
            repeated.setdefault(listed[shape], []).append(_code(shape.name))
        new = [shape for shape in first.columns if shape not in listed]
        listed |= dict.fromkeys((shape for shape in new if shape.declared), first.name)
        parts += [
            f"## {', '.join(config.name for config in group)}",
            (
                markdown_text(first.row_description) + f" Key: {', '.join(map(_code, first.key))}." * bool(first.key)
            ).strip(),
            "\n".join(["| config | folder | rows |", "|---|---|---|", *map(_place, group)]),
            " ".join(f"As in {_code(name)}: {', '.join(columns)}." for name, columns in repeated.items()),
            "\n".join([*heading, *_rows(new, "", declared)]) if new else "",
        ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _place(config: Described) -> str:
    rows = ", ".join(f"{split} {count:,}" for split, count in config.rows.items())
    folder = config.config.folder or posixpath.commonpath(list(map(posixpath.dirname, config.found.paths)))
    return f"| {_code(config.name)} | {_code(posixpath.join(folder or '.', ''))} | {rows} |"


def _rows(shapes: Sequence[Shape], prefix: str, credited: bool) -> Iterator[str]:
    for shape in shapes:
        declared = shape.declared
        kind = shape.type_name + (", or null" if declared and declared.nullable else "")
        source = "" if declared is None else "*publishers*" if declared.published else "this project"
        yield (
            f"| {_code(prefix + shape.name)} | {markdown_text(kind)} | {markdown_text(shape.explanation)} |"
            + f" {source} |" * credited
        )
        yield from _rows(shape.fields, f"{prefix}{shape.name}{'[]' * shape.lists}.", credited)


def _code(name: str) -> str:
    return "`" + " ".join(name.split()).replace("`", "'").replace("|", "\\|") + "`"
