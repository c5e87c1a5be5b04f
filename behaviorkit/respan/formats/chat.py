"""Logs of a chat API: a request with its response, or a whole run. SWE-agent's .traj files are such runs too."""

import re
from collections import Counter
from typing import Any

from behaviorkit.base.log_values import JsonObject, Unreadable, as_object, first, first_in, objects, text
from behaviorkit.chat.shapes import read_conversation, read_request
from behaviorkit.respan.call_metadata import plain_number
from behaviorkit.respan.formats import UNANSWERED, Calls, Format, one_call, run_of_calls

MESSAGE_KEYS = ("messages", "traj", "trajectory", "conversation", "input", "contents")
REQUEST_KEYS = ("request", "body")
RESPONSE_KEYS = ("response", "output", "completion")
_COSTS = ("cost", "response_cost", "total_cost", "usage.cost")
_SECONDS = ("latency_sec", "latency_s", "latency_seconds")
_MEASURES = (
    # A field of the metadata, its other names, what to multiply them by, and words that hint at it.
    ("cost_usd", _COSTS, 1, "cost|spend"),
    ("latency_ms", _SECONDS, 1000, "latency|duration|response.?time"),
)


def message_keys(named: str | None) -> tuple[str, ...]:
    return (named,) if named else MESSAGE_KEYS


def _read(record: JsonObject, messages_key: str | None, notes: Counter[str]) -> Calls:
    keys = message_keys(messages_key)
    request = _without_http(first(record, REQUEST_KEYS))
    response = record if record.get("choices") else _without_http(first(record, RESPONSE_KEYS))
    sent = {keys[0]: request} if isinstance(request, list) else as_object(request)
    answer = as_object(response)
    holder, key = _find_messages(record, sent, keys)
    if isinstance(first(holder, (key,)), str) and not answer:
        # A text beside a text may be any table's row, with the rest of its prompt in another column.
        raise Unreadable("the messages are not a JSON list")
    turns = read_request(holder, key, notes)
    places = [answer, as_object(request), record, as_object(record.get("metadata"))]
    id = text(first(answer, ("id",)) or first(record, ("span_id", "custom_id")))

    failed = bool(record.get("error") or answer.get("error"))
    is_call = request is not None or record.keys() & RESPONSE_KEYS
    if response is not None or (is_call and failed):
        calls = one_call(turns, response, failed, places, id, notes)
    elif request:
        return UNANSWERED
    else:
        calls = run_of_calls(turns, places, id)
    if len(calls.replies) == 1:
        _add_measures(calls.metadata, places, notes)
    return calls


def _without_http(value: Any) -> Any:
    """An HTTP log, or the Batch API, keeps a request or a response under `body`."""
    return as_object(as_object(value).get("body")) or value


def _find_messages(record: JsonObject, request: JsonObject, keys: tuple[str, ...]) -> tuple[JsonObject, str]:
    """The object that holds the messages, and their key in it."""
    for holder in (request, record):
        for key in keys:
            if first(holder, (key,)) is not None:
                return holder, key
    found = ", ".join([key for key, value in record.items() if value not in (None, "")][:12])
    raise Unreadable(f"no messages under {', '.join(keys)} (it has {found}); --messages-key names another key")


def _add_measures(metadata: dict[str, Any], places: list[JsonObject], notes: Counter[str]) -> None:
    """Fill in a cost or a latency that was logged under another name, if that name shows its unit."""
    for field, names, factor, hints in _MEASURES:
        if metadata[field] is not None:
            continue
        number = plain_number(str(first_in(places, names)))
        if number is not None:
            metadata[field] = float(number * factor)
            continue
        for place in places:
            for key, value in place.items():
                if value and re.search(hints, key, re.IGNORECASE):
                    notes[f"fields that may be {field} but lack a known unit or a number, left out ({key[:60]!a})"] += 1


FORMAT = Format((*REQUEST_KEYS, *RESPONSE_KEYS, "system", *_COSTS, *_SECONDS), lambda record, messages_key: True, _read)


_BESIDE_HISTORY = ("trajectory", "environment", "info")


def _is_swe_agent(record: JsonObject, messages_key: str | None) -> bool:
    return bool(objects(record.get("history"))) and not record.keys().isdisjoint(_BESIDE_HISTORY)


def _read_swe_agent(record: JsonObject, messages_key: str | None, notes: Counter[str]) -> Calls:
    """`history` is what the model saw. `trajectory` only sums up each step."""
    history = []
    for logged in objects(record["history"]):
        # These fields repeat what the content and the tool calls hold.
        message = {key: value for key, value in logged.items() if key not in ("thought", "action", "tool_call_ids")}
        ids = logged.get("tool_call_ids")
        if ids and isinstance(ids, list):
            message.setdefault("tool_call_id", ids[0])
        history.append(message)
    model = as_object(first(record, ("replay_config.agent.model",)))
    settings = {**model, "model": model.get("name")}
    return run_of_calls(read_conversation(history, notes), [settings], None, lambda message: message.get("is_demo"))


SWE_AGENT = Format(("history", *_BESIDE_HISTORY), _is_swe_agent, _read_swe_agent)
