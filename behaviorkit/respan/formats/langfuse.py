"""Langfuse's traces and observations, as its pages, exports and API give them. A GENERATION is one LLM call."""

import datetime
import json
from collections import Counter
from contextlib import suppress
from typing import Any

from behaviorkit.respan.calls import Calls, Format, conversation, of_response, of_run
from behaviorkit.respan.records import Record, Unreadable, as_object, decoded, first, objects, text


def _recognises(record: Record, messages_key: str | None) -> bool:
    return bool(objects(record.get("observations"))) or {"traceId", "type", "startTime"} <= record.keys()


def _generations(record: Record, notes: Counter[str]) -> list[Record]:
    observations = objects(record.get("observations")) or [record]
    generations = [one for one in observations if str(one.get("type")).upper() == "GENERATION"]
    notes["Langfuse observations that are not generations, left out"] += len(observations) - len(generations)
    return generations


def _read(record: Record, messages_key: str | None, notes: Counter[str]) -> Calls:
    request, response = _value(record.get("input")), _value(record.get("output"))
    if request is None:
        raise Unreadable("the generation has no input; export the observations with their input and output")
    listed = as_object(request).get("messages", request)
    if not isinstance(listed, list):
        listed = [listed if "role" in as_object(listed) else {"role": "user", "content": text(listed)}]
    messages, failed = conversation(listed, notes), str(record.get("level")).upper() == "ERROR"
    places = [_facts(record), as_object(record.get("modelParameters")), as_object(request)]
    if response is None and not failed:
        return of_run(messages, places, None, shown=range(len(messages)))
    if isinstance(response, list):
        response = response[0] if len(response) == 1 and "role" in as_object(response[0]) else {"content": response}
    if response is not None and as_object(response).keys().isdisjoint(("choices", "content", "tool_calls")):
        response = text(response)  # a structured answer
    return of_response(messages, response, failed, places, text(record.get("id")), notes)


def _value(stored: Any) -> Any:
    """Some exports keep even a plain text as JSON."""
    if isinstance(stored, str) and stored.startswith('"'):
        with suppress(ValueError):
            stored = json.loads(stored)
    return None if stored in ("", "null") else decoded(stored)


def _facts(record: Record) -> Record:
    usage = as_object(first(record, ("usageDetails", "usage")))
    cost = first(record, ("totalCost", "calculatedTotalCost")) or as_object(record.get("costDetails")).get("total")
    return {
        "model": first(record, ("model", "providedModelName")),
        "latency_ms": _milliseconds_until(record, "endTime"),
        "time_to_first_token_ms": _milliseconds_until(record, "completionStartTime"),
        "prompt_tokens": first(record, ("inputUsage", "promptTokens")) or usage.get("input"),
        "completion_tokens": first(record, ("outputUsage", "completionTokens")) or usage.get("output"),
        "cost_usd": cost,
    }


def _milliseconds_until(record: Record, key: str) -> float | None:
    """From the times, since `latency` is in seconds in some exports and in milliseconds in others."""
    with suppress(ValueError, TypeError):
        start, end = (datetime.datetime.fromisoformat(str(record.get(name))) for name in ("startTime", key))
        return (end - start) / datetime.timedelta(milliseconds=1)
    return None


_KEYS = (
    *("observations", "traceId", "type", "startTime", "endTime", "completionStartTime", "level", "modelParameters"),
    *("providedModelName", "usageDetails", "costDetails", "totalCost"),
)
FORMAT = Format(_KEYS, _recognises, _read, _generations)
