"""OpenAI's chat format: a request with its response, or a whole run."""

from collections import Counter
from typing import Any

from behaviorkit.respan.calls import Calls, Format, conversation, of_response, of_run
from behaviorkit.respan.records import Record, Unreadable, as_object, first, text

MESSAGE_KEYS = ("messages", "traj", "trajectory", "conversation", "input")
REQUEST_KEYS = ("request", "body")
RESPONSE_KEYS = ("response", "output", "completion")


def message_keys(named: str | None) -> tuple[str, ...]:
    return (named,) if named else MESSAGE_KEYS


def _read(record: Record, messages_key: str | None, notes: Counter[str]) -> Calls:
    keys, request = message_keys(messages_key), _unwrapped(first(record, REQUEST_KEYS))
    listed = request if isinstance(request, list) else first(as_object(request), keys)
    listed = first(record, keys) if listed is None else listed
    if listed is None:
        found = ", ".join([key for key, value in record.items() if value not in (None, "")][:12])
        raise Unreadable(f"no messages under {', '.join(keys)} (it has {found}); --messages-key names another key")
    messages = conversation(listed, notes)
    response = record if record.get("choices") else _unwrapped(first(record, RESPONSE_KEYS))
    places = [as_object(response), as_object(request), record, as_object(record.get("metadata"))]
    id = text(first(as_object(response), ("id",)) or first(record, ("span_id", "custom_id")))

    failed = bool(record.get("error") or as_object(response).get("error"))
    is_call = request is not None or any(key in record for key in RESPONSE_KEYS)
    if response is None and not (is_call and failed):
        # The assistant's turns in a request without a response are history, not calls of this record.
        return of_run(messages, places, id, shown=range(len(messages) if request else 0))
    return of_response(messages, response, failed, places, id, notes)


def _unwrapped(value: Any) -> Any:
    """An HTTP log, or the Batch API, keeps a request or a response under `body`."""
    return as_object(as_object(value).get("body")) or value


FORMAT = Format((*REQUEST_KEYS, *RESPONSE_KEYS), lambda record, messages_key: True, _read)
