"""Langfuse's traces and observations, as its pages, exports and API give them. A GENERATION is one LLM call."""

import json
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from behaviorkit.base.log_values import JsonObject, Unreadable, as_object, decoded, first, objects, text
from behaviorkit.chat.shapes import REQUESTS, Turn, is_message, read_conversation, read_request
from behaviorkit.respan.formats import UNANSWERED, Calls, Format, one_call


def _recognises(record: JsonObject, messages_key: str | None) -> bool:
    return bool(objects(record.get("observations"))) or {"traceId", "type", "startTime"} <= record.keys()


def _generations(record: JsonObject, notes: Counter[str]) -> list[JsonObject]:
    observations = objects(record.get("observations")) or [record]
    generations = [step for step in observations if str(step.get("type")).upper() == "GENERATION"]
    notes["Langfuse observations that are not generations, left out"] += len(observations) - len(generations)
    return generations


def _read(record: JsonObject, messages_key: str | None, notes: Counter[str]) -> Calls:
    request = _value(record.get("input"))
    response = _value(record.get("output"))
    if request is None:
        raise Unreadable("the generation has no input; export the observations with their input and output")
    turns = _read_input(request, notes)
    failed = str(record.get("level")).upper() == "ERROR"
    if response is None and not failed:
        return UNANSWERED
    tools = [turn.logged for turn in turns if _is_tool_definition(turn)]
    turns = [turn for turn in turns if not _is_tool_definition(turn)]
    places = [_facts(record), as_object(record.get("modelParameters")), as_object(request), {"tools": tools or None}]
    return one_call(turns, response, failed, places, text(record.get("id")), notes)


def _read_input(request: Any, notes: Counter[str]) -> list[Turn]:
    """The input is a list of messages, one message, a whole request, or any other value as the user's prompt."""
    if isinstance(request, list):
        return read_conversation(request, notes)
    for key in REQUESTS:
        listed = first(as_object(request), (key,))
        if isinstance(listed, list) or (listed and "model" in request):
            return read_request(request, key, notes)
    message = request if is_message(request) else {"role": "user", "content": text(request)}
    return read_conversation([message], notes)


def _is_tool_definition(turn: Turn) -> bool:
    """Langfuse's handler for LangChain lists the tools on offer among the messages."""
    content = turn.logged.get("content")
    if turn.role != "tool" or turn.tool_call_id or not isinstance(content, dict):
        return False
    return not content.keys().isdisjoint(("function", "parameters", "input_schema", "function_declarations"))


def _value(stored: Any) -> Any:
    """Some exports keep even a plain text as JSON."""
    if isinstance(stored, str) and stored.startswith('"'):
        with suppress(ValueError):
            stored = json.loads(stored)
    return None if stored in ("", "null") else decoded(stored)


def _facts(record: JsonObject) -> JsonObject:
    usage = as_object(first(record, ("usageDetails", "usage")))
    return {
        "model": first(record, ("model", "providedModelName")),
        "latency_ms": _milliseconds_until(record, "endTime"),
        "time_to_first_token_ms": _milliseconds_until(record, "completionStartTime"),
        "prompt_tokens": first(record, ("inputUsage", "promptTokens")) or usage.get("input"),
        "completion_tokens": first(record, ("outputUsage", "completionTokens")) or usage.get("output"),
        "cost_usd": first(record, ("totalCost", "calculatedTotalCost")) or first(record, ("costDetails.total",)),
    }


def _milliseconds_until(record: JsonObject, key: str) -> float | None:
    """From the times, since `latency` is in seconds in some exports and in milliseconds in others."""
    with suppress(ValueError, TypeError):
        start, end = (datetime.fromisoformat(str(record.get(name))) for name in ("startTime", key))
        return (end - start) / timedelta(milliseconds=1)
    return None


_KEYS = (
    *("observations", "traceId", "type", "startTime", "endTime", "completionStartTime", "level", "modelParameters"),
    *("providedModelName", "usageDetails", "costDetails", "totalCost"),
)
FORMAT = Format(_KEYS, _recognises, _read, _generations)
