"""The LLM calls in one record of a log: a request with its response, or a whole run."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from behaviorkit.evaluate.answers import Number
from behaviorkit.files.numbers import own_mark
from behaviorkit.repo.spec import Column
from behaviorkit.respan.messages import Message, Unreadable, decoded, read_message, read_messages, text
from behaviorkit.respan.spec import METADATA

MESSAGE_KEYS = ("messages", "traj", "trajectory", "conversation", "input")
REQUEST_KEYS = ("request", "body")
RESPONSE_KEYS = ("response", "output", "completion")
_OTHER_NAMES = {"prompt_tokens": "input_tokens", "completion_tokens": "output_tokens", "status": "status_code"}
_SETTINGS = ("model", "temperature", "top_p", "seed", "stream", "tools_defined")
"""What holds for each call of a run. A run's latency, tokens and cost are totals."""

Record = Mapping[str, Any]


@dataclass(frozen=True)
class Calls:
    """Each reply at one of `replies` is a call, whose input is all the messages before it."""

    messages: list[Message]
    replies: list[int]
    metadata: dict[str, Any]
    id: str | None


def read_calls(record: Record, keys: tuple[str, ...], notes: Counter[str]) -> Calls:
    request = _unwrapped(first(record, REQUEST_KEYS))
    listed = request if isinstance(request, list) else first(_object(request), keys)
    listed = first(record, keys) if listed is None else listed
    if listed is None:
        found = ", ".join([key for key, value in record.items() if value not in (None, "")][:12])
        raise Unreadable(f"no messages under {', '.join(keys)} (it has {found}); --messages-key names another key")
    messages = read_messages(listed, notes)
    response = record if record.get("choices") else _unwrapped(first(record, RESPONSE_KEYS))
    places = [_object(response), _object(request), record, _object(record.get("metadata"))]
    id = text(first(_object(response), ("id",)) or first(record, ("span_id", "custom_id")))

    failed = bool(record.get("error") or _object(response).get("error"))
    is_call = request is not None or any(key in record for key in RESPONSE_KEYS)
    if response is None and not (is_call and failed):
        # The assistant's turns in a request without a response are history, not calls of this record.
        replies = [] if request else [index for index, one in enumerate(messages) if one["role"] == "assistant"]
        return Calls(messages, replies, read_metadata(places, only_settings=len(replies) > 1), id)

    reply, choice = _reply(response, failed, notes)
    status = {"status": "error" if failed else "success" if choice else None}
    metadata = read_metadata([choice, *places, status])
    return Calls([*messages, read_message(reply, notes, "the response")], [len(messages)], metadata, id)


def first(record: Record, keys: tuple[str, ...]) -> Any:
    return next((decoded(record[key]) for key in keys if record.get(key) not in (None, "")), None)


def _object(value: Any) -> Record:
    value = decoded(value)
    return value if isinstance(value, dict) else {}


def _unwrapped(value: Any) -> Any:
    """An HTTP log, or the Batch API, keeps a request or a response under `body`."""
    return _object(_object(value).get("body")) or value


def _reply(response: Any, failed: bool, notes: Counter[str]) -> tuple[Any, Record]:
    """The assistant's message, and the choice that holds it if there is one."""
    choices = decoded(_object(response).get("choices"))
    if isinstance(choices, list) and choices:
        choice = _object(choices[0])
        if not isinstance(choice.get("message"), dict):
            raise Unreadable("the response's choice has no message; join a stream's chunks into one completion")
        notes["further choices of one call, left out"] += len(choices) - 1
        return {"role": "assistant", **choice["message"]}, choice
    if isinstance(response, str):
        return {"role": "assistant", "content": response}, {}
    if _object(response).keys() & {"content", "tool_calls"}:
        return {"role": "assistant", **response}, {}
    if failed:
        return {"role": "assistant"}, {}
    raise Unreadable("the response is not a chat completion, a message or text")


def read_metadata(places: list[Record], only_settings: bool = False) -> dict[str, Any]:
    """Each field from the first of these objects that has it."""
    places = [*places, *(_object(place.get("usage")) for place in places)]
    tools = next((listed for place in places if (listed := first(place, ("tools", "functions"))) is not None), None)
    places.append({"tools_defined": tools})
    metadata = dict.fromkeys(column.name for column in METADATA)
    for column in METADATA:
        names = (column.name, _OTHER_NAMES.get(column.name, column.name))
        value = next((found for place in places if (found := first(place, names)) is not None), None)
        if value is not None and (column.name in _SETTINGS or not only_settings):
            metadata[column.name] = typed(len(value) if isinstance(value, list) else value, column)
    return metadata


def typed(value: Any, column: Column) -> str | bool | int | float | None:
    """A metadata value, which a CSV file or a rule gives as text, in its column's type."""
    if column.type == "string":
        return text(value)
    written = str(value).strip().lower()
    if written in ("nan", "null", "none", "n/a"):
        return None
    if column.type == "bool":
        if written not in ("true", "false", "1", "0", "yes", "no"):
            raise Unreadable(f'{column.name} is "{written[:40]}", not true or false')
        return written in ("true", "1", "yes")
    whole = column.type == "int64"
    number = value if type(value) in (int, float) else _number(written, whole)
    if number is None or not -(2**63) <= number < 2**63 or (whole and number % 1):
        raise Unreadable(f'{column.name} is "{written[:40]}", not a plain {"whole " * whole}number')
    return int(number) if whole else float(number)


def _number(written: str, whole: bool) -> float | None:
    """Of a spreadsheet's spellings, those with one meaning: 1234,5 and 1,234.5, and for a count 1,200 and 1.200."""
    if whole and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", written):
        return int(re.sub("[.,]", "", written))
    try:
        return int(written) if written.lstrip("-").isdigit() else float(written)
    except ValueError:
        return Number("").read(written) if own_mark(written) else None
