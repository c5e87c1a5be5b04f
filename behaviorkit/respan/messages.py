"""Chat messages, however a logger kept them, in the benchmark's one form. What cannot be kept is counted by name."""

import json
from collections import Counter
from typing import Any

from behaviorkit.respan.records import Record, Unreadable, decoded, first, is_json, text

Message = dict[str, Any]
_CONTENT_KEYS = ("content", "refusal", "text", "value", "parts", "system_prompt")
_TEXT_KEYS = ("text", "refusal", "value", "content")
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_OTHER_FORMATS = ("tool_use", "tool_result", "function_call", "function_call_output")
_KNOWN_KEYS = frozenset(
    (
        *("role", "tool_calls", "function_call", "tool_call_id", "name"),
        # These say how a message was logged, and hold no part of it.
        *("id", "type", "source", "model", "agent", "message_type", "timestamp", "created_at", "cache_control"),
        *("conversation_id", "session_id", "thread_id", "run_id"),
    )
)


def read_messages(raw: Any, notes: Counter[str]) -> list[Message]:
    if not isinstance(raw, list):
        raise Unreadable("the messages are not a JSON list")
    return [read_message(one, notes, f"message {number}") for number, one in enumerate(raw, 1)]


def read_message(raw: Any, notes: Counter[str], place: str) -> Message:
    """Read one message. `notes` counts whatever could not be kept as it was."""
    if not isinstance(raw, dict) or not isinstance(raw.get("role"), str) or not raw["role"].strip():
        raise Unreadable(f'{place} has no "role", so it is not in the OpenAI chat format')
    calls = decoded(raw.get("tool_calls")) or ([raw["function_call"]] if raw.get("function_call") else [])
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise Unreadable(f"{place} has tool_calls that are not a list of objects")
    role = raw["role"].strip().lower()
    content_key = next((key for key in _CONTENT_KEYS if raw.get(key) is not None), "content")
    for key, value in raw.items():
        if key != content_key and key not in _KNOWN_KEYS and value and isinstance(value, str | list | dict):
            notes[f"fields of messages that a trace has no place for, left out ({_named(key)})"] += 1
    return {
        "role": text(role),
        "content": _content(raw.get(content_key), role in ("tool", "function"), notes, place),
        "tool_calls": [_tool_call(call, notes) for call in calls],
        "tool_call_id": text(raw.get("tool_call_id")) or None,
        "name": text(raw.get("name")) or None,
    }


def _content(content: Any, is_result: bool, notes: Counter[str], place: str) -> str | None:
    """A message's content as text.

    A tool's result may be any JSON, even objects with a `type` of their own, and then it stays whole.
    """
    parts = [content] if isinstance(content, dict) and not is_result else content
    if not (parts and isinstance(parts, list)) or (is_result and not all(map(_is_typed_part, parts))):
        return text(content)
    return "\n".join(_part_text(part, notes, place) for part in parts)


def _is_typed_part(part: Any) -> bool:
    kind = part.get("type") if isinstance(part, dict) else None
    return isinstance(kind, str) and (kind in part or kind in (*_TEXT_PARTS, *_OTHER_FORMATS, "image", "input_image"))


def _part_text(part: Any, notes: Counter[str], place: str) -> str:
    if not isinstance(part, dict):
        return text(part) or ""
    kind = part.get("type")
    if kind in _OTHER_FORMATS:
        raise Unreadable(f"{place} has a {kind} block, so it is not in the OpenAI chat format")
    if kind in _TEXT_PARTS or part.keys() == {"text"}:
        held = [part[key] for key in _TEXT_KEYS if part.get(key) is not None]
        if held or part.keys() <= {"type", *_TEXT_KEYS}:
            return text(next(map(_without_annotations, filter(None, held)), "")) or ""
    elif _is_typed_part(part):
        notes[f"parts that are not text, each replaced by its type ({_named(kind)})"] += 1
        return f"[{text(kind)}]"
    notes[f"parts that were not understood, each kept as JSON ({_named(kind or next(iter(part), 'empty'))})"] += 1
    return text(part) or ""


def _without_annotations(held: Any) -> Any:
    """OpenAI's Assistants API wraps a text as {value, annotations}."""
    return held.get("value", held) if isinstance(held, dict) else held


def _named(name: Any) -> str:
    return json.dumps(name)[:60].strip('"')


def _tool_call(call: Record, notes: Counter[str]) -> dict[str, str | None]:
    inner = next((call[key] for key in ("function", "custom") if isinstance(call.get(key), dict)), call)
    keys = ("arguments", "input", "args", "parameters")
    arguments = text(next((inner[key] for key in keys if inner.get(key) is not None), None))
    if arguments is not None and not is_json(arguments):
        notes["tool arguments that are not JSON, each kept as a JSON string"] += 1
        arguments = json.dumps(arguments, ensure_ascii=False)
    return {"id": text(call.get("id")), "name": text(first(inner, ("name", "function"))), "arguments": arguments}
