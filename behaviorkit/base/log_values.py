"""The values in one record of a log, which a table or a logger may have kept as JSON text."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

JsonObject = Mapping[str, Any]


class Unreadable(ValueError):
    """What is wrong with one record. Whoever catches it knows the file and the line."""


def decoded(value: Any) -> Any:
    """A list or an object that a CSV cell or a logger kept as JSON text. Anything else stays as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def text(value: Any) -> str | None:
    if value is None:
        return None
    written = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return written.encode(errors="backslashreplace").decode()  # JSON can hold half a surrogate pair; Parquet cannot


def is_json(written: str) -> bool:
    try:
        json.loads(written, parse_constant=int)  # which refuses NaN and Infinity
    except (ValueError, RecursionError):
        return False
    return True


def value_at(record: JsonObject, key: str) -> Any:
    """The value of a key, or of a path such as usage.input_tokens. None if there is none."""
    if key in record:
        return record[key]
    outer, _, inner = key.partition(".")
    return value_at(as_object(record[outer]), inner) if outer in record else None


def first(record: JsonObject, keys: Iterable[str]) -> Any:
    """The value of the first of these keys that has one, decoded."""
    for key in keys:
        value = value_at(record, key)
        if value is not None and value != "":
            return decoded(value)
    return None


def first_in(records: Iterable[JsonObject], keys: Sequence[str]) -> Any:
    """The value from the first of these records that has one of the keys."""
    values = (first(record, keys) for record in records)
    return next((value for value in values if value is not None), None)


def as_object(value: Any) -> JsonObject:
    value = decoded(value)
    return value if isinstance(value, dict) else {}


def objects(value: Any) -> list[JsonObject]:
    """The objects in a list."""
    value = decoded(value)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
