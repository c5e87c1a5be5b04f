"""ShareGPT: turns with `from` and `value`. A tool call is a turn of its own, or a <tool_call> tag in a reply."""

import re
from collections import Counter
from typing import Any

from behaviorkit.base.log_values import JsonObject, Unreadable, as_object, first, objects, text
from behaviorkit.chat.shapes import ROLES, read_request
from behaviorkit.respan.formats import Calls, Format, run_of_calls
from behaviorkit.respan.formats.chat import message_keys

_SPEAKERS = {
    **ROLES,
    **dict.fromkeys(("chatgpt", "bard", "bing", "function_call", "tool_call"), "assistant"),
    **dict.fromkeys(("observation", "function", "function_response", "tool_response"), "tool"),
}
_TAGGED_CALL = re.compile(r"<tool_call>((?:[^<]++|<(?!/?tool_call>))*+)</tool_call>")


def _turns(record: JsonObject, messages_key: str | None) -> Any:
    return first(record, (messages_key,) if messages_key else ("conversations", *message_keys(None)))


def _recognises(record: JsonObject, messages_key: str | None) -> bool:
    turns = objects(_turns(record, messages_key))
    is_own_key = not messages_key and bool(record.get("conversations"))
    return bool(turns) and (is_own_key or ("from" in turns[0] and "role" not in turns[0]))


def _read(record: JsonObject, messages_key: str | None, notes: Counter[str]) -> Calls:
    messages = [_message(turn, number, notes) for number, turn in enumerate(_turns(record, messages_key), 1)]
    turns = read_request({"messages": messages, "system": record.get("system")}, "messages", notes)
    return run_of_calls(turns, [record], text(first(record, ("id",))))


def _message(turn: Any, number: int, notes: Counter[str]) -> Any:
    if not isinstance(turn, dict) or "from" not in turn:
        return turn
    speaker = str(turn["from"]).strip().lower()
    if speaker not in _SPEAKERS:
        notes[f"turns of an unknown speaker, kept under that role ({speaker[:40]!a})"] += 1
    message = turn | {"role": _SPEAKERS.get(speaker, speaker)}
    del message["from"]
    value = message.get("value")
    if speaker in ("function_call", "tool_call"):
        calls = objects(value) or [as_object(value)]
        if not all(call.keys() & {"name", "function"} for call in calls):
            raise Unreadable(f"message {number} is a {speaker} whose value is not JSON with a name")
        return message | {"value": None, "tool_calls": calls}
    if message["role"] != "assistant" or not isinstance(value, str):
        return message
    tagged = list(map(as_object, _TAGGED_CALL.findall(value)))
    if not all("name" in call for call in tagged):
        notes["replies with a <tool_call> that is not JSON, kept as text"] += 1
    elif tagged:
        return message | {"value": _TAGGED_CALL.sub("", value).strip() or None, "tool_calls": tagged}
    return message


FORMAT = Format(("conversations", "system"), _recognises, _read)
