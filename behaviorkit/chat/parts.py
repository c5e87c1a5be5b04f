"""The parts of a message, such as a text, a tool's call or its result: their kinds, and where each keeps its fields."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from behaviorkit.base.log_values import JsonObject, as_object, first, is_json, text, value_at

# The kinds. A part's kind is its `type`. A part of Gemini's has no type, and its kind is the key that it fills.

TEXT = ("text", "input_text", "output_text", "refusal")
CALL = (
    *("function_call", "custom_tool_call"),  # OpenAI Responses
    "tool_use",  # Anthropic
    "functionCall",  # Gemini, whose Python library writes function_call
    "tool_call",  # OpenTelemetry, LangChain
    "tool-call",  # Vercel
)
RESULT = (
    *("function_call_output", "custom_tool_call_output"),  # OpenAI Responses
    "tool_result",  # Anthropic
    *("functionResponse", "function_response"),  # Gemini
    "tool_call_response",  # OpenTelemetry
    "tool-result",  # Vercel
)
REASONING = ("reasoning", "thinking", "redacted_thinking", "thought")
MEDIA = (
    *("image", "input_image", "input_file", "document", "file", "blob", "uri"),
    *("inlineData", "inline_data", "fileData", "file_data"),
)
MESSAGE = "message"
"""An item of OpenAI Responses, which holds parts of its own."""
KINDS = (*TEXT, *CALL, *RESULT, *REASONING, *MEDIA, MESSAGE)

# The fields.

TEXT_KEYS = ("text", "refusal", "value", "content")
CALL_ID_KEYS = ("call_id", "tool_use_id", "toolCallId", "id")
TOOL_NAME_KEYS = ("name", "toolName", "function")


def kind_of(part: Any) -> str:
    """Empty if it cannot be told."""
    if not isinstance(part, dict):
        return ""
    if part.get("type") is not None:
        return str(part["type"])
    if part.get("thought") is True:
        return "thought"
    if "toolCallId" in part:
        return "tool-call"  # Vercel's telemetry leaves out the type
    filled = [key for key, value in part.items() if value is not None and not key.startswith("thought")]
    return filled[0] if len(filled) == 1 else ""


def fields_of(part: JsonObject) -> JsonObject:
    """Gemini keeps a part's fields under its kind."""
    return as_object(part.get(kind_of(part))) or part


def listed(content: Any) -> list[Any]:
    """A message's content as a list of parts."""
    if isinstance(content, list):
        return content
    if isinstance(content, dict) and "type" not in content and kind_of(content) not in KINDS:
        return [text(content)]  # a structured answer
    return [] if content is None else [content]


def are_typed(result: Any) -> bool:
    """Whether a tool's result is a list of parts. Its own JSON may have a `type` too, so only sure signs count."""
    if not (isinstance(result, list) and result):
        return False
    for part in result:
        if not isinstance(part, dict) or str(part.get("type")) not in (*part, *TEXT, *RESULT, "image", "input_image"):
            return False
    return True


def text_of(part: JsonObject) -> str | None:
    """None if the part keeps its text under a key that is not known."""
    held = [part[key] for key in TEXT_KEYS if part.get(key) is not None]
    if not held and part.keys() - {"type", *TEXT_KEYS}:
        return None
    written = next(filter(None, held), "")
    if isinstance(written, dict):  # OpenAI's Assistants API wraps a text as {value, annotations}
        written = written.get("value", written)
    return text(written) or ""


def tool_call(call: JsonObject, notes: Counter[str]) -> JsonObject:
    """A call in the form that a trace keeps."""
    tool = next((call[key] for key in ("function", "custom") if isinstance(call.get(key), dict)), call)
    arguments = text(given(tool, ("arguments", "input", "args", "parameters")))
    if arguments is not None and not is_json(arguments):
        notes["tool arguments that are not JSON, each kept as a JSON string"] += 1
        arguments = json.dumps(arguments, ensure_ascii=False)
    return {"id": text(given(call, CALL_ID_KEYS)), "name": text(first(tool, TOOL_NAME_KEYS)), "arguments": arguments}


def tool_result(part: JsonObject, notes: Counter[str]) -> JsonObject:
    """A result as a message of its own."""
    result = fields_of(part)
    content = given(result, ("content", "output", "response", "result"))
    if result.get("is_error") or value_at(result, "output.type") in ("error-text", "error-json"):
        notes["tool results that were marked as errors, kept without the mark"] += 1
    if isinstance(content, dict) and content.keys() == {"type", "value"}:  # Vercel
        content = content["value"]
    call_id = given(result, CALL_ID_KEYS)
    return {"role": "tool", "content": content, "tool_call_id": call_id, "name": first(result, TOOL_NAME_KEYS)}


def given(record: JsonObject, keys: Sequence[str]) -> Any:
    """As `first`, but JSON text stays text, and empty text counts."""
    for key in keys:
        value = value_at(record, key)
        if value is not None:
            return value
    return None
