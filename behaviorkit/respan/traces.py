"""A trace, and the file that `respan import` writes: JSON Lines, one LLM call on each line."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from behaviorkit import files
from behaviorkit.base.errors import InputError
from behaviorkit.base.log_values import Unreadable, as_object, decoded, text
from behaviorkit.chat import shapes
from behaviorkit.respan.call_metadata import read_metadata
from behaviorkit.respan.schema import TRACE

FORMAT_VERSION = 1
Trace = dict[str, Any]
_TEXT_COLUMNS = tuple(column.name for column in TRACE if column.type == "string")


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
            id = trace["task_id"]
            content = digest(trace)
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
    trace: Trace = {}
    for name in _TEXT_COLUMNS:
        trace[name] = (text(record.get(name)) or "").strip()
        if not trace[name]:
            raise Unreadable(f"the trace has no {name}")
    output = decoded(record.get("output"))
    if not shapes.is_message(output):
        raise Unreadable('the output has no "role", so it is not a chat message')
    return trace | {
        "language": language_code(trace["language"]),
        "input": [turn.as_message() for turn in shapes.read_conversation(decoded(record.get("input")), Counter())],
        "output": shapes.read_response(output, Counter()).turn.as_message(),
        "metadata": read_metadata([as_object(record.get("metadata"))]),
    }
