"""Arrow's types: what kind each is, which one holds them all, and Python's values under one."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from behaviorkit.base import log_values
from behaviorkit.files.spellings import MISSING

EXACT = 2**53
"""A float holds every whole number up to this one."""


def from_values(values: list[Any], kind: pa.DataType) -> pa.Array:
    """A column of Python values under a type that can hold them, if need be as text."""
    if not pa.types.is_nested(kind):  # Arrow would take a word such as "NA" for a list of its letters
        with suppress(pa.ArrowException, OverflowError, UnicodeEncodeError):
            return pa.array(values, kind)
    return pa.array([_fit(value, kind) for value in values], kind)


def _fit(value: Any, kind: pa.DataType) -> Any:
    if value is None:
        return None
    if is_text(kind):
        return log_values.text(value)
    if isinstance(value, str):  # a word such as NA, or the owners have given its column another type
        return None if value in MISSING else pa.scalar(value).cast(kind).as_py()
    if pa.types.is_struct(kind):
        return {field.name: _fit(value.get(field.name), field.type) for field in kind}
    return [_fit(item, kind.value_type) for item in value] if is_list(kind) else value


def common_type(kinds: Sequence[pa.DataType]) -> pa.DataType:
    """The type that holds the values of all of these, which is text if they cannot be widened into each other."""
    try:
        return pa.unify_schemas([pa.schema([("", kind)]) for kind in kinds], promote_options="permissive")[0].type
    except pa.ArrowException:
        return pa.string()


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def dtype(kind: pa.DataType) -> str:
    """The type's name as `datasets` spells it."""
    if pa.types.is_floating(kind):
        return f"float{kind.bit_width}"
    return str(kind).partition("[")[0] if pa.types.is_date(kind) else str(kind)


def kind_of(kind: pa.DataType, exact: bool = True) -> str:
    """A type's name, the same for all of Arrow's ways to store it. Unless `exact`, all numbers are one kind."""
    if pa.types.is_dictionary(kind):
        return kind_of(kind.value_type, exact)
    if is_text(kind):
        return "string"
    if is_list(kind):
        return "list"
    if pa.types.is_struct(kind):
        return "struct"
    return "number" if is_number(kind) and not exact else dtype(kind)


def family(kind: pa.DataType) -> str:
    """A type's name without its width or unit, such as int, float or timestamp."""
    return re.split(r"[\d\[<]", kind_of(kind))[0]


def kinds(fields: Iterable[pa.Field], exact: bool = True, prefix: str = "") -> dict[str, str]:
    """The kind of each column and of all that is nested in it, by names such as `target.choice` and `retrieved[]`."""
    found = {}
    for field in fields:
        name = prefix + field.name
        found[name] = kind_of(field.type, exact)
        if is_list(field.type):
            found |= kinds([pa.field("[]", field.type.value_type)], exact, name)
        elif pa.types.is_struct(field.type):
            found |= kinds(field.type, exact, f"{name}.")
    return found
