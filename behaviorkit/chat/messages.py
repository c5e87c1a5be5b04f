"""A prompt, a reply, and the ways in which a request can end."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from behaviorkit.base.log_values import JsonObject, as_object

Message = Mapping[str, str]
Status = Literal["ok", "cut_off", "refused", "empty", "failed"]
"""A `failed` request gave no reply, and is sent again on resuming."""

_ENDINGS: dict[Status, tuple[str, ...]] = {
    "ok": (
        *("stop", "end_turn", "stop_sequence", "eos", "eos_token", "completed"),
        *("tool_calls", "tool-calls", "tool_use", "function_call"),
    ),
    "cut_off": (
        *("length", "max_tokens", "max_output_tokens", "model_length"),
        *("model_context_window_exceeded", "reasoning_deadline_exceeded", "max_messages"),
    ),
    "refused": (
        *("content_filter", "content-filter", "refusal"),
        *("safety", "recitation", "blocklist", "prohibited_content", "spii"),  # Gemini
    ),
    "failed": ("error", "abort", "aborted", "insufficient_system_resource"),
}
_FILTER_CODES = ("content_filter", "content_policy_violation", "invalid_prompt", "moderation_blocked")
_FILTER_WORDS = ("moderation", "flagged", "content filter", "content policy", "content management policy")


@dataclass(frozen=True)
class Prompt:
    id: str
    messages: Sequence[Message]
    note: str | None = None
    """Recorded with the reply, such as that the prompt was shortened."""
    schema: Mapping[str, Any] | None = None
    """A JSON Schema that the reply must fit."""
    weigh: "Callable[[Reply, Sequence[JsonObject]], Reply] | None" = None
    """If it is given, log-probabilities are asked for, and it adds what they say to the reply."""

    @property
    def digest(self) -> str:
        text = "\0".join(f"{message['role']}\0{message['content']}" for message in self.messages)
        return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]

    @property
    def characters(self) -> int:
        return sum(len(message["content"]) for message in self.messages)


@dataclass(frozen=True, slots=True)
class Reply:
    response: str | None
    status: Status = "ok"
    detail: str | None = None
    """The refusal's or the error's text."""
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    served_by: str | None = None
    """The model's name as the server gave it, or the version of a predictor."""
    prompt: str | None = None
    """The prompt's digest."""
    note: str | None = None
    probabilities: Mapping[str, float] | None = None
    """Of each label, from the log-probabilities."""


@dataclass(frozen=True)
class ProviderError:
    """What the body of an error says."""

    message: str
    is_filter: bool
    """Moderation or a content filter turned this one prompt away."""
    is_quota: bool
    """The account has no credit left, which waiting does not mend."""

    @classmethod
    def of(cls, body: Any) -> "ProviderError":
        error = body[0] if isinstance(body, list) and body else body
        if isinstance(error, dict):
            error = error.get("error") or error
        fields = as_object(error)
        message = str(fields.get("message", error))
        codes = fields.get("code"), fields.get("type")
        metadata = as_object(fields.get("metadata"))
        if metadata.get("raw"):  # OpenRouter keeps the cause there
            message += f": {metadata['raw']}"
        is_outage = any(isinstance(code, int) and (code == 429 or code >= 500) for code in codes)
        is_filter = not is_outage and (
            any(code in _FILTER_CODES for code in codes)
            or "reasons" in metadata
            or any(words in message.lower() for words in _FILTER_WORDS)
        )
        is_quota = "insufficient_quota" in codes or 402 in codes or "credit balance is too low" in message
        return cls(message, is_filter, is_quota)

    def reply(self, status_code: int = 200) -> Reply:
        is_refusal = self.is_filter and status_code in (200, 400, 403, 422, 451)
        prefix = "" if status_code == 200 else f"HTTP {status_code}: "
        return Reply(None, "refused" if is_refusal else "failed", prefix + self.message)


def status_of(finish_reason: Any, is_empty: bool = False) -> Status:
    """An empty reply that ended for no known reason is an outage. Gemini adds a detail after a colon."""
    ending = str(finish_reason).lower().partition(":")[0]
    for status, endings in _ENDINGS.items():
        if ending in endings:
            return "empty" if is_empty and status == "ok" else status
    return "failed" if is_empty else "ok"


def without_none(values: Mapping[str, Any]) -> dict[str, Any]:
    """In a request, a header or a reply's line, what was not given is left out."""
    return {name: value for name, value in values.items() if value is not None}
