"""A trace and its metadata, and the file that `respan import` writes: JSON Lines, one LLM call on each line."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from behaviorkit import files
from behaviorkit.base.errors import InputError
from behaviorkit.base.log_values import JsonObject, Unreadable, as_object, decoded, first_in, text
from behaviorkit.chat import shapes
from behaviorkit.dataset.declarations import Column
from behaviorkit.files.spellings import MISSING, own_mark
from behaviorkit.respan.schema import METADATA, TRACE
from behaviorkit.run.form import Number, fold

FORMAT_VERSION = 1
Trace = dict[str, Any]
_TEXT_COLUMNS = tuple(column.name for column in TRACE if column.type == "string")

_METADATA_KEYS = {
    **shapes.FACTS,
    "status": ("status", "status_code"),
    "temperature": ("temperature", "generationConfig.temperature", "config.temperature"),
    "top_p": ("top_p", "generationConfig.topP", "config.topP", "config.top_p"),
}
"""Where a log may keep a field of the metadata. Any other is looked for under its own name."""
_SETTINGS = ("model", "temperature", "top_p", "seed", "stream", "tools_defined")
"""What holds for each call of a run. A run's latency, tokens and cost are totals."""


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:20]


def language_code(written: str) -> str:
    """The language of a tag such as pt-BR."""
    match = re.fullmatch(r"([a-z]{2,3})([-_]\w+)*", written.strip().lower())
    if not match:
        raise Unreadable(f'the language "{written[:40]}" is not a code such as en or pt-BR')
    return match[1]


def json_line(trace: Trace) -> bytes:
    return json.dumps({"format_version": FORMAT_VERSION, **trace}, ensure_ascii=False).encode() + b"\n"


def is_traces_file(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(re.match(rb'\{"format_version": \d+, "task_id"', file.read(64)))


def read_traces(paths: Sequence[Path]) -> Iterator[Trace]:
    """Each trace once, checked again, since the files may have been edited."""
    columns = ("format_version", *(column.name for column in TRACE))
    seen: dict[str, str] = {}
    for path in paths:
        for number, record in files.read_records(files.InputFile(path), columns):
            try:
                trace = _trace(record)
            except Unreadable as fault:
                raise InputError(f"{path}, line {number}: {fault}. Make the file with `respan import`.") from None
            id, content = trace["task_id"], digest(trace)
            if id not in seen:
                seen[id] = content
                yield trace
            elif seen[id] != content:
                raise InputError(f"{path}, line {number}: a different trace has the task_id {id}. Remove one of them.")
    if not seen:
        raise InputError(f"{', '.join(map(str, paths))}: no traces. Make the file with `respan import`.")


def _trace(record: dict[str, Any]) -> Trace:
    version = str(record.get("format_version")).removesuffix(".0")
    if version != str(FORMAT_VERSION):
        raise Unreadable(f"format {version} is not one that this release reads" if version.isdigit() else "not a trace")
    texts = {name: (text(record.get(name)) or "").strip() for name in _TEXT_COLUMNS}
    if missing := [name for name in _TEXT_COLUMNS if not texts[name]]:
        raise Unreadable(f"the trace has no {missing[0]}")
    output = decoded(record.get("output"))
    if not shapes.is_message(output):
        raise Unreadable('the output has no "role", so it is not a chat message')
    return {
        **texts,
        "language": language_code(texts["language"]),
        "input": [turn.as_message() for turn in shapes.read_conversation(decoded(record.get("input")), Counter())],
        "output": shapes.read_response(output, Counter()).turn.as_message(),
        "metadata": read_metadata([as_object(record.get("metadata"))]),
    }


def read_metadata(places: Sequence[JsonObject], only_settings: bool = False) -> dict[str, Any]:
    """Each field from the first of these objects that has it."""
    places = [*places, {"tools_defined": first_in(places, ("tools", "functions", "config.tools"))}]
    metadata = dict.fromkeys(column.name for column in METADATA)
    for column in METADATA:
        value = first_in(places, _METADATA_KEYS.get(column.name, (column.name,)))
        if value is not None and (column.name in _SETTINGS or not only_settings):
            metadata[column.name] = metadata_value(len(value) if isinstance(value, list) else value, column)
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
