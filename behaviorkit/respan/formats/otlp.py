"""OpenTelemetry spans as OTLP JSON. A span with the attribute gen_ai.input.messages is one LLM call."""

from collections import Counter
from typing import Any

from behaviorkit.base.log_values import JsonObject, as_object, decoded, first, objects, text, value_at
from behaviorkit.chat.shapes import read_request
from behaviorkit.respan.call_metadata import plain_number
from behaviorkit.respan.formats import UNANSWERED, Calls, Format, one_call

_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
_CALLS = ("chat", "generate_content", "text_completion", None)
"""The operations that are one call. An agent's span has messages too, which sum up the calls inside it."""
_METADATA = {
    "model": ("gen_ai.response.model", "gen_ai.request.model"),
    "prompt_tokens": ("gen_ai.usage.input_tokens",),
    "completion_tokens": ("gen_ai.usage.output_tokens",),
    "temperature": ("gen_ai.request.temperature",),
    "top_p": ("gen_ai.request.top_p",),
    "seed": ("gen_ai.request.seed",),
    "tools": ("gen_ai.tool.definitions",),
}


def _spans(record: JsonObject, notes: Counter[str]) -> list[JsonObject]:
    """The spans that are calls, each with its attributes as keys of its own."""
    spans: list[JsonObject] = []
    for resource in objects(record["resourceSpans"]):
        for scope in objects(resource.get("scopeSpans")):
            for span in objects(scope.get("spans")):
                spans.append({**span, **_attributes(span.get("attributes"))})
    calls = [span for span in spans if span.get(_INPUT) and span.get("gen_ai.operation.name") in _CALLS]
    notes[f"spans that are not an LLM call with {_INPUT}, left out"] += len(spans) - len(calls)
    return calls


def _attributes(listed: Any) -> JsonObject:
    return {str(attribute.get("key")): _value(as_object(attribute.get("value"))) for attribute in objects(listed)}


def _value(typed: JsonObject) -> Any:
    """OTLP wraps each value in its type, as in {"stringValue": "chat"}."""
    for kind, value in typed.items():
        if kind == "arrayValue":
            return list(map(_value, objects(value_at(typed, "arrayValue.values"))))
        if kind == "kvlistValue":
            return _attributes(value_at(typed, "kvlistValue.values"))
        return plain_number(str(value)) if kind == "intValue" else value
    return None


def _read(span: JsonObject, messages_key: str | None, notes: Counter[str]) -> Calls:
    request = {"messages": span[_INPUT], "system": decoded(span.get("gen_ai.system_instructions"))}
    turns = read_request(request, "messages", notes)
    failed = value_at(span, "status.code") in (2, "STATUS_CODE_ERROR")
    choices = first(span, (_OUTPUT,))
    if not choices and not failed:
        return UNANSWERED
    facts = {name: first(span, keys) for name, keys in _METADATA.items()}
    start, end = (plain_number(str(span.get(key))) for key in ("startTimeUnixNano", "endTimeUnixNano"))
    if start and end:
        facts["latency_ms"] = (end - start) / 1e6
    return one_call(turns, {"choices": choices}, failed, [facts], text(span.get("spanId")), notes)


FORMAT = Format(("resourceSpans",), lambda record, messages_key: "resourceSpans" in record, _read, _spans)
