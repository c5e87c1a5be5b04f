"""The one reader of requests and responses, in the shape of any provider or logger that the tables know.

Scoring reads replies with it, and `respan import` reads traces. To teach it another shape, add its keys to the tables:
here for an envelope, in `turns.py` for a message, and in `parts.py` for a part of one.
`notes` counts, by name, whatever could not be kept as it was.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from behaviorkit.base.log_values import JsonObject, Unreadable, as_object, decoded, first, first_in, objects, text
from behaviorkit.chat import parts
from behaviorkit.chat.messages import ProviderError, Reply, status_of
from behaviorkit.chat.turns import (
    CALLS_KEYS,
    FACT_KEYS,
    FACTS,
    NOT_THE_MODEL,
    REASONING_KEYS,
    Text,
    Turn,
    is_message,
    read_message,
    unknown_shape,
)
from behaviorkit.chat.turns import ROLES as ROLES

# Requests.

REQUESTS = {
    # The key of the messages, and the keys of a system prompt beside them.
    "messages": ("system",),  # OpenAI chat, Anthropic, Vercel
    "input": ("instructions",),  # OpenAI Responses
    # Gemini
    "contents": ("systemInstruction", "system_instruction", "config.systemInstruction", "config.system_instruction"),
}


def read_request(request: JsonObject, key: str, notes: Counter[str]) -> list[Turn]:
    """The messages under a request's `key`, after its system prompt if that is given beside them."""
    listed = decoded(request[key])
    # A prompt may be plain text, but text that begins like JSON was meant as a list of messages.
    if key in ("input", "contents") and isinstance(listed, str) and not re.match(r"\s*\[?\s*\{", listed):
        listed = [{"role": "user", "content": listed}]
    turns = read_conversation(listed, notes)
    if request.get("previous_response_id"):
        notes["requests whose earlier messages only the provider has (previous_response_id)"] += 1
    system = parts.given(request, REQUESTS.get(key, ("system",)))
    if system and not (turns and turns[0].role == "system"):
        return read_message({"role": "system", "content": system}, notes, "the system prompt") + turns
    return turns


def read_conversation(listed: Any, notes: Counter[str]) -> list[Turn]:
    if not isinstance(listed, list):
        raise Unreadable("the messages are not a JSON list")
    turns: list[Turn] = []
    follows_item = False
    for number, raw in enumerate(listed, 1):
        # OpenAI Responses lists the reasoning, the text, each call and each result of one turn as items of their own.
        fields = as_object(raw)
        kind = "" if fields.get("role") else parts.kind_of(raw)
        is_item = bool(fields.get("phase"))
        if kind in parts.RESULT:
            raw = {"role": "tool", "content": [raw]}
        elif kind in parts.CALL + parts.REASONING or kind.endswith("_call"):
            raw = {"role": "assistant", "content": [raw]}
            is_item = True
        default_role = "user" if "parts" in fields else None  # as Gemini has it
        for turn in read_message(raw, notes, f"message {number}", default_role):
            if (is_item or follows_item) and turns and turns[-1].role == turn.role == "assistant":
                turns[-1].texts += turn.texts
                turns[-1].tool_calls += turn.tool_calls
            else:
                turns.append(turn)
        follows_item = is_item
    return turns


# Responses.

_ALTERNATIVES = ("choices", "candidates", "generations")
"""The keys of a list of replies to one call: in OpenAI's chat, Gemini and LangChain."""
_WRAPPERS = (
    # The keys that lead towards the reply.
    "body",  # an HTTP log, or a line of a batch
    *_ALTERNATIVES,
    "output",  # OpenAI Responses
    "message",  # one choice or generation, Ollama, a line of an Anthropic batch
)
_ENVELOPE_KEYS = {*_ALTERNATIVES, "role", "parts", "tool_calls", "toolCalls", "lc"}
"""An object with one of these is a provider's envelope, and never a model's own JSON."""
_HAS_ENVELOPE_KEY = re.compile(rf'"(?:{"|".join((*_ENVELOPE_KEYS, *_WRAPPERS, "type", "content", "error"))})"\s*:')


class Response(NamedTuple):
    turn: Turn
    layers: Sequence[JsonObject] = ()
    """The message's own object, then each one around it. There is none if the response was the reply's bare text."""

    def fact(self, name: str) -> Any:
        """One of FACTS, from the innermost object that has it."""
        return first_in(self.layers, FACTS[name])

    def tokens(self, name: str) -> int | None:
        value = self.fact(name)
        return value if type(value) is int else None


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
    body = outermost.get("body")
    status_code = outermost.get("status_code")
    if status_code is not None and status_code != 200:
        return ProviderError.of(body).reply(status_code)
    for layer in (outermost, as_object(body), *objects(outermost.get("choices"))[:1]):
        if layer.get("error"):
            return ProviderError.of(layer).reply()

    response = read_response(raw, Counter())
    turn = response.turn
    ending = response.fact("finish_reason")
    texts = [written for written, is_answer in turn.texts if is_answer and turn.role not in NOT_THE_MODEL]
    answer = "".join(texts)
    status = "refused" if turn.refusal else status_of(ending, is_empty=not answer.strip())
    if status == "failed":
        return Reply(None, status, f"finish_reason is {ending}")
    return Reply(
        answer if texts else None,
        status,
        detail=turn.refusal,
        prompt_tokens=response.tokens("prompt_tokens"),
        completion_tokens=response.tokens("completion_tokens"),
        served_by=text(response.fact("model")),
    )


def read_response(raw: Any, notes: Counter[str]) -> Response:
    """The reply inside a provider's envelope. Text, and JSON that is no envelope, are the reply themselves."""
    value = decoded(raw)
    with suppress(RecursionError):
        if response := _unwrap(value, [], notes):
            return response
    for envelope in _objects_in(value):
        if envelope.keys() & _ENVELOPE_KEYS or re.search('"role": "(assistant|model)"', str(text(envelope))):
            raise unknown_shape("the response", envelope)
    return Response(Turn("assistant", [Text(text(raw) or "")]))


def _objects_in(value: Any) -> list[JsonObject]:
    """The objects of a list, or else the value itself."""
    return objects(value) or [as_object(value)]


def _unwrap(value: Any, around: Sequence[JsonObject], notes: Counter[str]) -> Response | None:
    """Go down through the envelopes to the message. None if there is none."""
    match value:
        case _ if _is_parts_of_reply(value, around):
            value = {"role": "assistant", "content": value}
        case [str(written)]:
            value = {"role": "assistant", "content": written}
        case [*earlier, last] if not earlier or is_message(last):
            notes["messages of a response before its last one, left out"] += len(earlier)
            return _unwrap(last, around, notes)
    if not isinstance(value, dict):
        return None
    if not is_message(value):
        fields = as_object(value.get("kwargs")) if "lc" in value else value  # as LangChain serialises any object
        for key in _WRAPPERS:
            inside = decoded(fields.get(key))
            if key in _ALTERNATIVES and isinstance(inside, list) and inside:
                inside, *others = inside
                notes["further choices of one call, left out"] += len(others)
            if isinstance(inside, dict | list) and (response := _unwrap(inside, [value, *around], notes)):
                return response
        if not _is_reply_without_role(value, around):
            return None
    *_, turn = read_message(value, notes, "the response", default_role="assistant")
    return Response(turn, [turn.logged, *around])


def _is_parts_of_reply(value: Any, around: Sequence[JsonObject]) -> bool:
    """Whether a value is a reply's parts with no message around them, and not a model's own JSON."""
    if isinstance(value, list) and around and around[0].get("object") == "response":
        return True
    if any(part.get("role") == "user" for part in objects(value)) or as_object(value).get("role"):
        return False
    for part in _objects_in(value):
        kind = parts.kind_of(part)
        is_text = kind in (*parts.TEXT, parts.MESSAGE) and "type" in part and part.keys() & parts.TEXT_KEYS
        is_reasoning = kind in parts.REASONING and ("type" in part or "text" in part)
        is_call = kind in parts.CALL and first(parts.fields_of(part), parts.TOOL_NAME_KEYS)
        if is_text or is_reasoning or is_call:
            return True
    return False


def _is_reply_without_role(value: JsonObject, around: Sequence[JsonObject]) -> bool:
    """Whether an object is a message, and not a model's own JSON such as {"title": ..., "content": ...}."""
    if any(layer.keys() & _ENVELOPE_KEYS for layer in around):
        return True
    if first(value, CALLS_KEYS) or first(value, ("promptFeedback", "prompt_feedback")):
        return True
    has_content = "content" in value or isinstance(value.get("text"), str)
    marks = value.keys() & {*FACT_KEYS, *REASONING_KEYS, *CALLS_KEYS, "refusal", "additional_kwargs"}
    return value.keys() == {"content"} or (has_content and bool(marks))
