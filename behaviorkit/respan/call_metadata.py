"""The facts about one LLM call, such as its model and its cost, from wherever a log keeps them."""

import re
from collections.abc import Sequence
from typing import Any

from behaviorkit.base.log_values import JsonObject, Unreadable, first_in, text
from behaviorkit.chat.shapes import FACTS
from behaviorkit.dataset.declarations import Column
from behaviorkit.files.spellings import MISSING, own_mark
from behaviorkit.respan.schema import METADATA
from behaviorkit.run.form import Number, fold

_METADATA_KEYS = {
    **FACTS,
    "status": ("status", "status_code"),
    "temperature": ("temperature", "generationConfig.temperature", "config.temperature"),
    "top_p": ("top_p", "generationConfig.topP", "config.topP", "config.top_p"),
}
"""Where a log may keep a field of the metadata. Any other is looked for under its own name."""
_SETTINGS = ("model", "temperature", "top_p", "seed", "stream", "tools_defined")
"""What holds for each call of a run. A run's latency, tokens and cost are totals."""


def read_metadata(places: Sequence[JsonObject], only_settings: bool = False) -> dict[str, Any]:
    """Each field from the first of these objects that has it."""
    places = [*places, {"tools_defined": first_in(places, ("tools", "functions", "config.tools"))}]
    metadata = {}
    for column in METADATA:
        name = column.name
        value = first_in(places, _METADATA_KEYS.get(name, (name,)))
        if isinstance(value, list):
            value = len(value)
        if only_settings and name not in _SETTINGS:
            value = None
        metadata[name] = None if value is None else metadata_value(value, column)
    return metadata


def metadata_value(value: Any, column: Column) -> str | bool | int | float | None:
    """A value, which a CSV file or a rule gives as text, in its column's type."""
    if column.type == "string":
        return text(value)
    written = str(value).strip().lower()
    if written in map(str.lower, MISSING):
        return None
    if column.type == "bool":
        if written not in ("true", "false", "1", "0", "yes", "no"):
            raise Unreadable(f'{column.name} is "{written[:40]}", not true or false')
        return written in ("true", "1", "yes")
    is_count = column.type == "int64"
    number = plain_number(written, is_count)
    if number is None or (is_count and number % 1):
        wanted = "whole number" if is_count else "number"
        raise Unreadable(f'{column.name} is "{written[:40]}", not a plain {wanted}')
    return int(number) if is_count else float(number)


def plain_number(written: str, is_count: bool = False) -> float | None:
    """Of a spreadsheet's spellings, those with one meaning: 1234,5 and 1,234.5, and for a count 1,200 and 1.200."""
    written = fold(written)
    if is_count and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", written):
        return int(re.sub("[.,]", "", written))
    try:
        number = int(written) if written.lstrip("-").isdigit() else float(written)
    except ValueError:
        is_ambiguous = re.search("[.,]", written) and not own_mark(written)
        return None if is_ambiguous else Number("").read(written)
    return number if -(2**63) <= number < 2**63 else None
