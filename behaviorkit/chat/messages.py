"""A prompt, a reply, and the ways in which a request can end."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Message = Mapping[str, str]
Status = Literal["ok", "cut_off", "refused", "empty", "failed"]
"""A `failed` request gave no reply, and is sent again on resuming."""

_ENDINGS: dict[str, Status] = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), "cut_off"),
    **dict.fromkeys(("model_context_window_exceeded", "reasoning_deadline_exceeded", "max_messages"), "cut_off"),
    **dict.fromkeys(("content_filter", "content-filter", "refusal"), "refused"),
    **dict.fromkeys(("safety", "recitation", "blocklist", "prohibited_content", "spii"), "refused"),  # Gemini
    **dict.fromkeys(("error", "abort", "aborted", "insufficient_system_resource"), "failed"),
    **dict.fromkeys(("stop", "end_turn", "stop_sequence", "eos", "eos_token", "completed"), "ok"),
    **dict.fromkeys(("tool_calls", "tool-calls", "tool_use", "function_call"), "ok"),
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

    @property
    def digest(self) -> str:
        text = "\0".join(part for message in self.messages for part in (message["role"], message["content"]))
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
        body = body[0] if isinstance(body, list) and body else body
        error = body.get("error") or body if isinstance(body, dict) else body
        fields = error if isinstance(error, dict) else {}
        message, codes = str(fields.get("message", error)), (fields.get("code"), fields.get("type"))
        metadata = fields["metadata"] if isinstance(fields.get("metadata"), dict) else {}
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

    def reply(self, status_code: int | None = None) -> Reply:
        is_refusal = self.is_filter and (status_code or 200) in (200, 400, 403, 422, 451)
        prefix = "" if status_code in (None, 200) else f"HTTP {status_code}: "
        return Reply(None, "refused" if is_refusal else "failed", prefix + self.message)


def status_of(finish_reason: Any, is_empty: bool = False) -> Status:
    """An empty reply that ended for no known reason is an outage. Gemini adds a detail after a colon."""
    status = _ENDINGS.get(str(finish_reason).lower().partition(":")[0], "failed" if is_empty else "ok")
    return "empty" if is_empty and status == "ok" else status
