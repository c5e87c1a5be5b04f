"""The one reader of messages and responses, in the shape of any provider or logger that the tables below know.

Scoring reads replies with it, and `respan import` reads traces. To teach it another shape, add its keys to the tables.
`notes` counts, by name, whatever could not be kept as it was.
"""

import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from behaviorkit.base.log_values import (
    JsonObject,
    Unreadable,
    as_object,
    decoded,
    first,
    first_in,
    is_json,
    objects,
    text,
    value_at,
)
from behaviorkit.chat.messages import ProviderError, Reply, status_of

# Requests.

REQUESTS = {
    # The key of the messages, and the keys of a system prompt beside them.
    "messages": ("system",),  # OpenAI chat, Anthropic, Vercel
    "input": ("instructions",),  # OpenAI Responses
    # Gemini
    "contents": ("systemInstruction", "system_instruction", "config.systemInstruction", "config.system_instruction"),
}
_BROKEN_JSON = re.compile(r"\s*\[?\s*\{")
"""A prompt may be plain text, but text that begins like this was meant as a list of messages."""

# Responses.

_WRAPPERS = {
    # A key that leads towards the reply, and whether it holds a list of alternatives.
    "body": False,  # an HTTP log, or a line of a batch
    "choices": True,  # OpenAI chat
    "candidates": True,  # Gemini
    "generations": True,  # LangChain
    "output": False,  # OpenAI Responses
    "message": False,  # one choice or generation, Ollama, a line of an Anthropic batch
}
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
_ENVELOPE_KEYS = frozenset(("role", "parts", "choices", "candidates", "generations", "tool_calls", "toolCalls", "lc"))
"""An object with one of these is a provider's envelope, and never a model's own JSON."""
_ASSISTANT_INSIDE = re.compile(r'"role": "(?:assistant|model)"')
_HAS_ENVELOPE_KEY = re.compile(rf'"(?:{"|".join((*_ENVELOPE_KEYS, *_WRAPPERS, "type", "content", "error"))})"\s*:')

# Messages.

ROLES = {
    **{role: role for role in ("system", "user", "assistant", "tool")},
    **{"human": "user", "ai": "assistant", "gpt": "assistant", "model": "assistant"},
}
_TOOL_ROLES = ("tool", "function")
_NOT_THE_MODEL = ("system", "developer", "user", *_TOOL_ROLES)
_CONTENT_KEYS = ("content", "refusal", "text", "value", "parts", "system_prompt")
_CALLS_KEYS = ("tool_calls", "toolCalls", "function_call")
_REASONING_KEYS = frozenset(("reasoning", "reasoning_content", "reasoning_details", "thinking"))
_FACT_KEYS = frozenset(("usage", *(path.partition(".")[0] for paths in FACTS.values() for path in paths)))
_KNOWN_KEYS = frozenset(
    (
        *("role", "tool_call_id", "name", *_CALLS_KEYS, *_FACT_KEYS),
        # These say how a message was logged, and hold no part of it.
        *("id", "type", "source", "agent", "message_type", "timestamp", "created_at", "cache_control", "status"),
        *("conversation_id", "session_id", "thread_id", "run_id", "phase", "safetyRatings", "safety_ratings"),
    )
)

# The parts of a message.

Meaning = Literal["text", "call", "result", "reasoning", "media", "message"]
_KINDS: dict[Meaning, tuple[str, ...]] = {
    # A part's kind is its `type`. A part of Gemini's has no type, and its kind is the key that it fills.
    "text": ("text", "input_text", "output_text", "refusal"),
    "call": (
        *("function_call", "custom_tool_call"),  # OpenAI Responses
        "tool_use",  # Anthropic
        "functionCall",  # Gemini, whose Python library writes function_call
        "tool_call",  # OpenTelemetry, LangChain
        "tool-call",  # Vercel
    ),
    "result": (
        *("function_call_output", "custom_tool_call_output"),  # OpenAI Responses
        "tool_result",  # Anthropic
        *("functionResponse", "function_response"),  # Gemini
        "tool_call_response",  # OpenTelemetry
        "tool-result",  # Vercel
    ),
    "reasoning": ("reasoning", "thinking", "redacted_thinking", "thought"),
    "media": (
        *("image", "input_image", "input_file", "document", "file", "blob", "uri"),
        *("inlineData", "inline_data", "fileData", "file_data"),
    ),
    "message": ("message",),  # an item of OpenAI Responses, which holds parts of its own
}
_MEANINGS = {kind: meaning for meaning, kinds in _KINDS.items() for kind in kinds}
_TEXT_KEYS = ("text", "refusal", "value", "content")
_CALL_ID_KEYS = ("call_id", "tool_use_id", "toolCallId", "id")
_TOOL_NAME_KEYS = ("name", "toolName", "function")
_ARGUMENTS_KEYS = ("arguments", "input", "args", "parameters")
_RESULT_KEYS = ("content", "output", "response", "result")


class Part(NamedTuple):
    text: str
    is_answer: bool = True
    """False for commentary, and for what stands in for reasoning or an image, such as `[image]`."""


@dataclass
class Turn:
    """One message, whatever its shape was."""

    role: str
    parts: list[Part] = field(default_factory=list)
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
            "content": "\n".join(part.text for part in self.parts) if self.parts else None,
            "tool_calls": self.tool_calls,
            "tool_call_id": self.tool_call_id,
            "name": self.name,
        }


class Response(NamedTuple):
    turn: Turn
    layers: Sequence[JsonObject] = ()
    """The message's own object, then each one around it. There is none if the response was the reply's bare text."""

    def fact(self, name: str) -> Any:
        """One of FACTS, from the innermost object that has it."""
        return first_in(self.layers, FACTS[name])


def read_completion(body: Any) -> Reply:
    """The reply in what a chat server sent with the status 200."""
    with suppress(Unreadable):
        if as_object(body).get("choices"):
            return read_reply(body)
    return Reply(None, "failed", "the server's answer is not a chat completion")


def may_be_wrapped(reply: str) -> bool:
    """Whether a text may be a response that was kept as JSON. This is much quicker than reading it."""
    return reply.startswith(("{", "[")) and bool(_HAS_ENVELOPE_KEY.search(reply))


def read_reply(raw: Any, answer_keys: Collection[str] = ()) -> Reply:
    """What a model answered, without its reasoning, and how its answer ended.

    An object that has one of `answer_keys` is the answer itself, whatever other keys it has.
    """
    outermost = as_object(raw)
    if any(outermost.get(key) is not None for key in answer_keys):
        return Reply(text(raw))
    if outermost.get("status_code") not in (None, 200):
        return ProviderError.of(outermost.get("body")).reply(outermost["status_code"])
    for layer in (outermost, as_object(outermost.get("body")), *objects(outermost.get("choices"))[:1]):
        if layer.get("error"):
            return ProviderError.of(layer).reply()

    response = read_response(raw, Counter())
    turn, ending = response.turn, response.fact("finish_reason")
    texts = [part.text for part in turn.parts if part.is_answer and turn.role not in _NOT_THE_MODEL]
    answer = "".join(texts) if texts else None
    status = "refused" if turn.refusal else status_of(ending, is_empty=not (answer or "").strip())
    if status == "failed":
        return Reply(None, "failed", f"finish_reason is {ending}")
    sent, written = (response.fact(name) for name in ("prompt_tokens", "completion_tokens"))
    return Reply(
        answer,
        status,
        turn.refusal,
        sent if type(sent) is int else None,
        written if type(written) is int else None,
        text(response.fact("model")),
    )


def read_response(raw: Any, notes: Counter[str]) -> Response:
    """The reply inside a provider's envelope. Text, and JSON that is no envelope, are the reply themselves."""
    value = decoded(raw)
    with suppress(RecursionError):
        if response := _unwrap(value, [], notes):
            return response
    for envelope in objects(value) or [as_object(value)]:
        if envelope.keys() & _ENVELOPE_KEYS or _ASSISTANT_INSIDE.search(text(envelope) or ""):
            raise _unknown_shape("the response", envelope)
    return Response(Turn("assistant", [Part(text(raw) or "")]))


def _unknown_shape(place: str, envelope: JsonObject) -> Unreadable:
    if "delta" in envelope:
        return Unreadable(f"{place} is one chunk of a stream; join the chunks into one completion")
    keys = ", ".join(_shown(key) for key in list(envelope)[:12])
    return Unreadable(f"{place} is in a shape that is not known (its keys are {keys})")


def _unwrap(value: Any, around: Sequence[JsonObject], notes: Counter[str]) -> Response | None:
    """Go down through the envelopes to the message. None if there is none."""
    if _is_parts_of_reply(value, around):
        value = {"role": "assistant", "content": value}
    elif isinstance(value, list) and len(value) == 1 and isinstance(value[0], str):
        value = {"role": "assistant", "content": value[0]}
    elif isinstance(value, list) and value and (len(value) == 1 or is_message(value[-1])):
        notes["messages of a response before its last one, left out"] += len(value) - 1
        return _unwrap(value[-1], around, notes)
    elif not isinstance(value, dict):
        return None
    if not is_message(value):
        fields = as_object(value.get("kwargs")) if "lc" in value else value  # as LangChain serialises any object
        for key, holds_alternatives in _WRAPPERS.items():
            inside = decoded(fields.get(key))
            if holds_alternatives and isinstance(inside, list) and inside:
                notes["further choices of one call, left out"] += len(inside) - 1
                inside = inside[0]
            if isinstance(inside, dict | list) and (response := _unwrap(inside, [value, *around], notes)):
                return response
        if not _is_reply_without_role(value, around):
            return None
    turn = _turns(value, notes, "the response", default_role="assistant")[-1]
    return Response(turn, [turn.logged, *around])


def _is_parts_of_reply(value: Any, around: Sequence[JsonObject]) -> bool:
    """Whether a value is a reply's parts with no message around them, and not a model's own JSON."""
    if isinstance(value, list) and around and around[0].get("object") == "response":
        return True
    if any(part.get("role") == "user" for part in objects(value)) or as_object(value).get("role"):
        return False
    for part in objects(value) or [as_object(value)]:
        meaning = _MEANINGS.get(_kind(part))
        is_text = meaning in ("text", "message") and "type" in part and not part.keys().isdisjoint(_TEXT_KEYS)
        is_reasoning = meaning == "reasoning" and ("type" in part or "text" in part)
        if is_text or is_reasoning or (meaning == "call" and first(_fields(part), _TOOL_NAME_KEYS)):
            return True
    return False


def _is_reply_without_role(value: JsonObject, around: Sequence[JsonObject]) -> bool:
    """Whether an object is a message, and not a model's own JSON such as {"title": ..., "content": ...}."""
    if any(layer.keys() & _ENVELOPE_KEYS for layer in around):
        return True
    if first(value, _CALLS_KEYS) or first(value, ("promptFeedback", "prompt_feedback")):
        return True
    has_content = "content" in value or isinstance(value.get("text"), str)
    marks = value.keys() & {*_FACT_KEYS, *_REASONING_KEYS, *_CALLS_KEYS, "refusal", "additional_kwargs"}
    return value.keys() == {"content"} or (has_content and bool(marks))


def read_request(request: JsonObject, key: str, notes: Counter[str]) -> list[Turn]:
    """The messages under a request's `key`, after its system prompt if that is given beside them."""
    listed = decoded(request[key])
    if key in ("input", "contents") and isinstance(listed, str) and not _BROKEN_JSON.match(listed):
        listed = [{"role": "user", "content": listed}]
    turns = read_conversation(listed, notes)
    if request.get("previous_response_id"):
        notes["requests whose earlier messages only the provider has (previous_response_id)"] += 1
    system = _given(request, REQUESTS.get(key, ("system",)))
    if system and not (turns and turns[0].role == "system"):
        return [*_turns({"role": "system", "content": system}, notes, "the system prompt"), *turns]
    return turns


def read_conversation(listed: Any, notes: Counter[str]) -> list[Turn]:
    if not isinstance(listed, list):
        raise Unreadable("the messages are not a JSON list")
    turns: list[Turn] = []
    follows_item = False
    for number, raw in enumerate(listed, 1):
        # OpenAI Responses lists the reasoning, the text and each call of one turn as items of their own.
        role_of_item = _role_of_item(raw)
        message = {"role": role_of_item, "content": [raw]} if role_of_item else raw
        is_item = role_of_item == "assistant" or bool(as_object(raw).get("phase"))
        default_role = "user" if "parts" in as_object(raw) else None  # as Gemini has it
        for turn in _turns(message, notes, f"message {number}", default_role):
            if (is_item or follows_item) and turns and turns[-1].role == turn.role == "assistant":
                turns[-1].parts += turn.parts
                turns[-1].tool_calls += turn.tool_calls
            else:
                turns.append(turn)
        follows_item = is_item
    return turns


def is_message(value: Any) -> bool:
    """Whether an object is a message that says who speaks."""
    return isinstance(value, dict) and bool(_flattened(value).get("role"))


def _role_of_item(raw: Any) -> str | None:
    """Whose turn a part belongs to, if it stands among the messages by itself."""
    if not isinstance(raw, dict) or raw.get("role"):
        return None
    kind = _kind(raw)
    if _MEANINGS.get(kind) == "result":
        return "tool"
    return "assistant" if _MEANINGS.get(kind) in ("call", "reasoning") or kind.endswith("_call") else None


def _flattened(raw: JsonObject) -> JsonObject:
    """A message with its fields at the top, where LangChain and Gemini keep some of them one level down."""
    message = dict(raw)
    content = raw["content"] if isinstance(raw.get("content"), dict) else {}
    if "lc" in raw and isinstance(raw.get("id"), list) and raw["id"]:
        class_name = str(raw["id"][-1]).lower()
        message = {"type": class_name.partition("message")[0], **as_object(raw.get("kwargs"))}
    elif isinstance(raw.get("data"), dict) and str(raw.get("type")) in ROLES:
        message = {"type": raw["type"], **raw["data"]}
    elif ("parts" in content or content.get("role") == "model") and raw.get("role") not in _TOOL_ROLES:
        message = {**raw, "content": None, **content, "role": raw.get("role") or content.get("role")}
    for key, value in as_object(message.pop("additional_kwargs", None)).items():
        if not message.get(key):
            message[key] = value
    if not message.get("role") and "content" in message:
        message["role"] = ROLES.get(str(message.get("type")))  # LangChain
    return message


def _turns(raw: Any, notes: Counter[str], place: str, default_role: str | None = None) -> list[Turn]:
    """Read one message. Each result of a tool that it holds becomes a turn of its own, before what is left of it."""
    message = _flattened(raw) if isinstance(raw, dict) else {}
    role = message.get("role") or default_role
    if not isinstance(role, str) or not role.strip():
        raise Unreadable(f'{place} has no "role", so it is not a chat message')
    role = (text(role) or "").strip().lower()
    turn = Turn(
        ROLES.get(role, role),
        tool_call_id=text(message.get("tool_call_id")) or None,
        name=text(message.get("name")) or None,
        refusal=text(message.get("refusal") or None),
        logged=message,
    )

    content_key = next((key for key in _CONTENT_KEYS if message.get(key) is not None), "content")
    content = message.get(content_key)
    if content_key != "parts" and turn.role in _TOOL_ROLES and not _are_typed_parts(content):
        content = text(content)  # a result may be any JSON, and then it stays whole
    results: list[Turn] = []
    for part in _as_parts(content):
        if isinstance(part, dict) and _MEANINGS.get(_kind(part)) == "result" and turn.role != "assistant":
            results.append(_tool_result(part, notes))
        else:
            _add_part(turn, part, notes, is_answer=content_key != "refusal")
    _add_listed_calls(turn, notes, place)
    _count_other_fields(turn, content_key, notes, place)
    return [*results, turn] if turn.parts or not results else results


def _count_other_fields(turn: Turn, content_key: str, notes: Counter[str], place: str) -> None:
    """A model's message that has nothing but other fields is refused, since its reply must be in one of them."""
    is_blank = turn.role not in _NOT_THE_MODEL and turn.logged.keys().isdisjoint(_CONTENT_KEYS) and not turn.tool_calls
    for key, value in turn.logged.items():
        if key == content_key or key in _KNOWN_KEYS or not (value and isinstance(value, str | list | dict)):
            continue
        if is_blank and key not in _REASONING_KEYS and status_of(first(turn.logged, FACTS["finish_reason"])) == "ok":
            raise _unknown_shape(place, turn.logged)
        notes[f"fields of messages that a trace has no place for, left out ({_shown(key)})"] += 1


def _add_listed_calls(turn: Turn, notes: Counter[str], place: str) -> None:
    """The calls beside a message's content. LangChain lists there again those that are among the parts."""
    key = next((key for key in _CALLS_KEYS if decoded(turn.logged.get(key))), "tool_calls")
    listed = [turn.logged[key]] if key == "function_call" else decoded(turn.logged.get(key)) or []
    if not isinstance(listed, list) or len(objects(listed)) < len(listed):
        raise Unreadable(f"{place} has {key} that are not a list of objects")
    calls = [_tool_call(call, notes) for call in objects(listed)]
    ids = {call["id"] for call in calls}
    turn.tool_calls = [call for call in turn.tool_calls if call["id"] not in ids] + calls


def _as_parts(content: Any) -> list[Any]:
    if isinstance(content, list):
        return content
    if isinstance(content, dict) and "type" not in content and _kind(content) not in _MEANINGS:
        return [text(content)]  # a structured answer
    return [] if content is None else [content]


def _kind(part: JsonObject) -> str:
    if part.get("type") is not None:
        return str(part["type"])
    if part.get("thought") is True:
        return "thought"
    if "toolCallId" in part:
        return "tool-call"  # Vercel's telemetry leaves out the type
    filled = [key for key, value in part.items() if value is not None and not key.startswith("thought")]
    return filled[0] if len(filled) == 1 else ""


def _fields(part: JsonObject) -> JsonObject:
    """Gemini keeps a part's fields under its kind."""
    return as_object(part.get(_kind(part))) or part


def _are_typed_parts(content: Any) -> bool:
    """Whether a tool's result is a list of parts. Its own JSON may have a `type` too, so only sure signs count."""
    if not isinstance(content, list) or not content or len(objects(content)) < len(content):
        return False
    for part in content:
        kind = str(part.get("type"))
        if kind not in (*part, "image", "input_image") and _MEANINGS.get(kind) not in ("text", "result"):
            return False
    return True


def _add_part(turn: Turn, part: Any, notes: Counter[str], is_answer: bool = True) -> None:
    if not isinstance(part, dict):
        turn.parts.append(Part(text(part) or "", is_answer))
        return
    kind = _kind(part)
    meaning = _MEANINGS.get(kind)
    if meaning == "call":
        turn.tool_calls.append(_tool_call(_fields(part), notes))
        if turn.tool_calls[-1]["name"] is None:
            raise Unreadable(f"a {kind} part does not name its tool")
    elif meaning == "message" and "content" in part:
        for inner in _as_parts(part["content"]):
            _add_part(turn, inner, notes, is_answer=part.get("phase") != "commentary")
    elif meaning == "text" and (written := _text_of(part)) is not None:
        turn.parts.append(Part(written, is_answer and kind != "refusal"))
        if kind == "refusal":
            turn.refusal = written
    elif meaning in ("reasoning", "media") or (meaning is None and kind == part.get("type") and kind in part):
        notes[f"parts that are not text, each replaced by its type ({_shown(kind)})"] += 1
        turn.parts.append(Part(f"[{text(kind)}]", is_answer=False))
    else:
        notes[f"parts that were not understood, each kept as JSON ({_shown(kind or next(iter(part), 'empty'))})"] += 1
        turn.parts.append(Part(text(part) or "", is_answer=False))


def _text_of(part: JsonObject) -> str | None:
    """None if the part keeps its text under a key that is not known."""
    held = [part[key] for key in _TEXT_KEYS if part.get(key) is not None]
    if not held and part.keys() - {"type", *_TEXT_KEYS}:
        return None
    written = next(filter(None, held), "")
    # OpenAI's Assistants API wraps a text as {value, annotations}.
    return text(written.get("value", written) if isinstance(written, dict) else written) or ""


def _tool_call(call: JsonObject, notes: Counter[str]) -> JsonObject:
    inner = next((call[key] for key in ("function", "custom") if isinstance(call.get(key), dict)), call)
    arguments = text(_given(inner, _ARGUMENTS_KEYS))
    if arguments is not None and not is_json(arguments):
        notes["tool arguments that are not JSON, each kept as a JSON string"] += 1
        arguments = json.dumps(arguments, ensure_ascii=False)
    return {
        "id": text(_given(call, _CALL_ID_KEYS)),
        "name": text(first(inner, _TOOL_NAME_KEYS)),
        "arguments": arguments,
    }


def _tool_result(part: JsonObject, notes: Counter[str]) -> Turn:
    result = _fields(part)
    content = _given(result, _RESULT_KEYS)
    if result.get("is_error") or first(result, ("output.type",)) in ("error-text", "error-json"):
        notes["tool results that were marked as errors, kept without the mark"] += 1
    if isinstance(content, dict) and content.keys() == {"type", "value"}:  # Vercel
        content = content["value"]
    call_id, name = _given(result, _CALL_ID_KEYS), first(result, _TOOL_NAME_KEYS)
    return _turns({"role": "tool", "content": content, "tool_call_id": call_id, "name": name}, notes, "a result")[-1]


def _given(record: JsonObject, keys: Sequence[str]) -> Any:
    """As `first`, but JSON text stays text, and empty text counts."""
    return next((value for key in keys if (value := value_at(record, key)) is not None), None)


def _shown(name: Any) -> str:
    return json.dumps(name)[:60].strip('"')
