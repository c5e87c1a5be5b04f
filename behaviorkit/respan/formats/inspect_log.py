"""Inspect's logs, and their samples on their own. A sample's `messages` already end with its output."""

from collections import Counter
from typing import Any

from behaviorkit.base.log_values import JsonObject, as_object, first, objects, value_at
from behaviorkit.chat.shapes import read_conversation
from behaviorkit.respan.formats import Calls, Format, run_of_calls

_ATTACHED = "attachment://"
_FINISH_REASONS = {"max_tokens": "length", "model_length": "length", "unknown": None}


def _is_log(record: JsonObject) -> bool:
    return "task" in as_object(record.get("eval")) or ("eval" in record and "samples" in record)


def _recognises(record: JsonObject, messages_key: str | None) -> bool:
    return _is_log(record) or {"messages", "epoch", "target"} <= record.keys()


def _samples(record: JsonObject, notes: Counter[str]) -> list[JsonObject]:
    if not _is_log(record):
        return [record]
    if not record.get("samples"):
        notes["Inspect logs without samples"] += 1
    settings = {
        **as_object(value_at(record, "eval.model_generate_config")),
        **as_object(value_at(record, "plan.config")),
    }
    return [{**sample, "config": settings} for sample in objects(record.get("samples"))]


def _read(record: JsonObject, messages_key: str | None, notes: Counter[str]) -> Calls:
    listed = objects(record.get("messages"))
    output = as_object(record.get("output"))
    choice = next(iter(objects(output.get("choices"))), {})
    reply = as_object(choice.get("message"))
    # A solver may leave the reply out of the messages, or go on after it.
    if reply and not any(message.get("role") == "assistant" and not _is_input(message) for message in listed):
        listed.append({"role": "assistant", **reply})
    attachments = as_object(record.get("attachments"))
    turns = read_conversation([_message(message, attachments) for message in listed], notes)
    reason = str(choice.get("stop_reason", "unknown"))
    seconds = output.get("time")
    facts = {
        "finish_reason": _FINISH_REASONS.get(reason, reason),
        "latency_ms": 1000 * seconds if isinstance(seconds, int | float) else None,
    }
    if output.get("error"):
        facts["status"] = "error"
    elif choice:
        facts["status"] = "success"
    places = [facts, output, as_object(record.get("config"))]
    return run_of_calls(turns, places, None, _is_input)


def _is_input(message: JsonObject) -> bool:
    return message.get("source") == "input"


def _message(raw: JsonObject, attachments: JsonObject) -> JsonObject:
    message = {key: value for key, value in raw.items() if key not in ("function", "error")}
    content = raw.get("content")
    if isinstance(content, list):
        content = [_part(part, attachments) for part in content]
    else:
        content = _part(content, attachments)
    # The model is shown a tool's error in place of its result.
    error = first(raw, ("error.message",))
    return message | {"content": f"Error: {error}" if error else content, "name": raw.get("function")}


def _part(part: Any, attachments: JsonObject) -> Any:
    """Resolve one part of a message.

    Long texts are stored apart from the messages. `tool_use` is a tool that the provider ran inside the call.
    """
    if isinstance(part, str) and part.startswith(_ATTACHED):
        return attachments.get(part.removeprefix(_ATTACHED), part)
    if not isinstance(part, dict):
        return part
    if part.get("type") == "tool_use":
        return part | {"type": "server_tool_use"}
    return part | {"text": _part(part["text"], attachments)} if "text" in part else part


FORMAT = Format(("eval", "plan", "samples", "epoch", "target", "attachments"), _recognises, _read, _samples)
