"""metadata/schemas/: a JSON Schema for the rows of each config."""

from collections.abc import Sequence
from typing import Any

from behaviorkit.dataset.dataset import Config
from behaviorkit.files.values import dtype, family
from behaviorkit.metadata import texts
from behaviorkit.metadata.fields import Field, fields_of, row_description, stated_key

FOLDER = "metadata/schemas"
_JSON_TYPES = {
    "struct": "object",
    "map": "array",
    "bool": "boolean",
    "int": "integer",
    "uint": "integer",
    "float": "number",
    "decimal": "number",
}


def json_schemas(configs: Sequence[Config]) -> dict[str, dict[str, Any]]:
    """Each schema by its path."""
    schemas = {}
    for config in configs:
        head = {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "$comment": f"{texts.MARK}.",
            "title": config.name,
            "description": row_description(config),
            "x-key": list(stated_key(config)),
            "type": "object",
        }
        name = config.name.replace("/", "-").lstrip(".")
        schemas[f"{FOLDER}/{name}.json"] = texts.filled(head) | _properties(fields_of(config, config.schema))
    return schemas


def _properties(fields: Sequence[Field]) -> dict[str, Any]:
    return {
        "properties": {field.name: _property(field) for field in fields},
        "required": [field.name for field in fields if field.is_required],
    }


def _property(field: Field) -> dict[str, Any]:
    kind = _JSON_TYPES.get(family(field.item), "string")
    schema: dict[str, Any] = {"type": kind}
    if field.fields:
        schema |= _properties(field.fields)
    else:
        schema["x-arrow-type"] = dtype(field.item)
    if field.values:
        schema["enum"] = field.values if field.is_required else [*field.values, None]
    if field.declared and kind in ("integer", "number"):
        schema |= texts.filled({"minimum": field.declared.minimum, "maximum": field.declared.maximum})
    for _ in range(field.lists):
        schema = {"type": "array", "items": schema if field.declared else _or_null(schema)}
    return texts.filled({"description": field.description}) | (schema if field.is_required else _or_null(schema))


def _or_null(schema: dict[str, Any]) -> dict[str, Any]:
    return schema | {"type": [schema["type"], "null"]}
