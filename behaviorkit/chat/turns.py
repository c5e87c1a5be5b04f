"""One message, in the shape of any provider, as a `Turn`."""

import json
from collections import Counter
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from behaviorkit.base.log_values import JsonObject, Unreadable, as_object, decoded, first, objects, text
from behaviorkit.chat import parts
from behaviorkit.chat.messages import status_of

FACTS = {
    "model": ("model", "modelVersion", "model_version", "response_metadata.model_name"),
    "finish_reason": (
        *("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason", "incomplete_details.reason"),
        *("promptFeedback.blockReason", "prompt_feedback.block_reason"),
        *("response_metadata.finish_reason", "response_metadata.stop_reason"),
    ),
    "prompt_tokens": (
        *("prompt_tokens", "input_tokens", "usage.prompt_tokens", "usage.input_tokens", "usage.inputTokens"),
        *("usageMetadata.promptTokenCount", "usage_metadata.prompt_token_count", "usage_metadata.input_tokens"),
    ),
    "completion_tokens": (
        *("completion_tokens", "output_tokens", "usage.completion_tokens", "usage.output_tokens", "usage.outputTokens"),
        *("usageMetadata.candidatesTokenCount", "usage_metadata.candidates_token_count"),
        "usage_metadata.output_tokens",
    ),
}
"""Where a message, or an envelope around it, says how it was made."""
FACT_KEYS = {path.partition(".")[0] for path in chain(*FACTS.values())}

ROLES = {role: role for role in ("system", "user", "assistant", "tool")}
ROLES |= {"human": "user", "ai": "assistant", "gpt": "assistant", "model": "assistant"}
_TOOL_ROLES = ("tool", "function")
NOT_THE_MODEL = ("system", "developer", "user", *_TOOL_ROLES)

_CONTENT_KEYS = ("content", "refusal", "text", "value", "parts", "system_prompt")
CALLS_KEYS = ("tool_calls", "toolCalls", "function_call")
REASONING_KEYS = ("reasoning", "reasoning_content", "reasoning_details", "thinking")
_KNOWN_KEYS = {
    *("role", "tool_call_id", "name", *CALLS_KEYS, *FACT_KEYS),
    # These say how a message was logged, and hold no part of it.
    *("id", "type", "source", "agent", "message_type", "timestamp", "created_at", "cache_control", "status"),
    *("conversation_id", "session_id", "thread_id", "run_id", "phase", "safetyRatings", "safety_ratings"),
}


class Text(NamedTuple):
    written: str
    is_answer: bool = True
    """False for commentary, and for what stands in for reasoning or an image, such as `[image]`."""


@dataclass
class Turn:
    """One message, whatever its shape was."""

    role: str
    texts: list[Text] = field(default_factory=list)
    tool_calls: list[JsonObject] = field(default_factory=list)
    tool_call_id: str | None = None
    name: str | None = None
    refusal: str | None = None
    logged: JsonObject = field(default_factory=dict)
    """The object that it was read from."""

    def as_message(self) -> dict[str, Any]:
        """In the form that a trace keeps."""
        return {
            "role": self.role,
            "content": "\n".join(written for written, _ in self.texts) if self.texts else None,
            "tool_calls": self.tool_calls,
            "tool_call_id": self.tool_call_id,
            "name": self.name,
        }


def is_message(value: Any) -> bool:
    """Whether an object is a message that says who speaks."""
    return bool(_flattened(value).get("role"))


def read_message(raw: Any, notes: Counter[str], place: str, default_role: str | None = None) -> list[Turn]:
    """Read one message. Each result of a tool that it holds becomes a turn of its own, before what is left of it."""
    message = _flattened(raw)
    role = message.get("role") or default_role
    if not isinstance(role, str) or not role.strip():
        raise Unreadable(f'{place} has no "role", so it is not a chat message')
    role = str(text(role)).strip().lower()
    role = ROLES.get(role, role)
    turn = Turn(
        role,
        tool_call_id=text(message.get("tool_call_id")) or None,
        name=text(message.get("name")) or None,
        refusal=text(message.get("refusal") or None),
        logged=message,
    )

    content_key = next((key for key in _CONTENT_KEYS if message.get(key) is not None), "content")
    content = message.get(content_key)
    if content_key != "parts" and role in _TOOL_ROLES and not parts.are_typed(content):
        content = text(content)  # a result may be any JSON, and then it stays whole
    results: list[Turn] = []
    for part in parts.listed(content):
        if parts.kind_of(part) in parts.RESULT and role != "assistant":
            results.append(read_message(parts.tool_result(part, notes), notes, "a result")[-1])
        else:
            _add_part(turn, part, notes, is_answer=content_key != "refusal")
    _add_listed_calls(turn, notes, place)

    # A model's message that has nothing but other fields is refused, since its reply must be in one of them.
    is_blank = role not in NOT_THE_MODEL and message.keys().isdisjoint(_CONTENT_KEYS) and not turn.tool_calls
    for key, value in message.items():
        if key == content_key or key in _KNOWN_KEYS or not (value and isinstance(value, str | list | dict)):
            continue
        if is_blank and key not in REASONING_KEYS and status_of(first(message, FACTS["finish_reason"])) == "ok":
            raise unknown_shape(place, message)
        notes[f"fields of messages that a trace has no place for, left out ({_shown(key)})"] += 1
    return [*results, turn] if turn.texts or not results else results


def _flattened(raw: Any) -> JsonObject:
    """A message with its fields at the top, where LangChain and Gemini keep some of them one level down."""
    if not isinstance(raw, dict):
        return {}
    match raw:
        case {"lc": _, "id": [*_, class_name]}:  # LangChain
            message = {"type": str(class_name).lower().partition("message")[0], **as_object(raw.get("kwargs"))}
        case {"type": str(kind), "data": dict(fields)} if kind in ROLES:  # LangChain
            message = {"type": kind, **fields}
        case {"content": {"parts": _} | {"role": "model"} as content} if raw.get("role") not in _TOOL_ROLES:  # Gemini
            message = {**raw, "content": None, **content, "role": raw.get("role") or content.get("role")}
        case _:
            message = dict(raw)
    for key, value in as_object(message.pop("additional_kwargs", None)).items():
        if not message.get(key):
            message[key] = value
    if not message.get("role") and "content" in message:
        message["role"] = ROLES.get(str(message.get("type")))  # LangChain
    return message


def _add_part(turn: Turn, part: Any, notes: Counter[str], is_answer: bool) -> None:
    kind = parts.kind_of(part)
    if not isinstance(part, dict):
        turn.texts.append(Text(text(part) or "", is_answer))
        return
    # Such as {"type": "input_audio", "input_audio": ...}, which is how OpenAI's chat writes all that is not text.
    is_other_medium = kind not in parts.KINDS and kind == part.get("type") and kind in part
    if kind in parts.CALL:
        call = parts.tool_call(parts.fields_of(part), notes)
        if call["name"] is None:
            raise Unreadable(f"a {kind} part does not name its tool")
        turn.tool_calls.append(call)
    elif kind == parts.MESSAGE and "content" in part:
        for inner in parts.listed(part["content"]):
            _add_part(turn, inner, notes, is_answer=part.get("phase") != "commentary")
    elif kind in parts.TEXT and (written := parts.text_of(part)) is not None:
        turn.texts.append(Text(written, is_answer and kind != "refusal"))
        if kind == "refusal":
            turn.refusal = written
    elif kind in parts.REASONING + parts.MEDIA or is_other_medium:
        notes[f"parts that are not text, each replaced by its type ({_shown(kind)})"] += 1
        turn.texts.append(Text(f"[{text(kind)}]", is_answer=False))
    else:
        notes[f"parts that were not understood, each kept as JSON ({_shown(kind or next(iter(part), 'empty'))})"] += 1
        turn.texts.append(Text(text(part) or "", is_answer=False))


def _add_listed_calls(turn: Turn, notes: Counter[str], place: str) -> None:
    """The calls beside a message's content. LangChain lists there again those that are among the parts."""
    for key in CALLS_KEYS:
        listed = decoded(turn.logged.get(key))
        if not listed:
            continue
        if key == "function_call":
            listed = [turn.logged[key]]
        if objects(listed) != listed:
            raise Unreadable(f"{place} has {key} that are not a list of objects")
        calls = [parts.tool_call(call, notes) for call in listed]
        ids = {call["id"] for call in calls}
        turn.tool_calls = [call for call in turn.tool_calls if call["id"] not in ids] + calls
        return


def unknown_shape(place: str, envelope: JsonObject) -> Unreadable:
    if "delta" in envelope:
        return Unreadable(f"{place} is one chunk of a stream; join the chunks into one completion")
    keys = ", ".join(map(_shown, list(envelope)[:12]))
    return Unreadable(f"{place} is in a shape that is not known (its keys are {keys})")


def _shown(name: Any) -> str:
    return json.dumps(name)[:60].strip('"')
