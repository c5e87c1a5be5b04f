"""A prompt, a reply, and how a reply is read out of what a provider sends."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Message = Mapping[str, str]
Status = Literal["ok", "cut_off", "refused", "empty", "failed"]
"""A `failed` request gave no reply, and is sent again on resuming."""

_ENDINGS: dict[str, Status] = {
    "length": "cut_off",
    "max_tokens": "cut_off",
    "model_length": "cut_off",
    "content_filter": "refused",
    "refusal": "refused",
    "error": "failed",
    "abort": "failed",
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
        metadata = fields.get("metadata")
        is_filter = (
            any(code in _FILTER_CODES for code in codes)
            or (isinstance(metadata, dict) and "reasons" in metadata)
            or any(words in message.lower() for words in _FILTER_WORDS)
        )
        return cls(message, is_filter, "insufficient_quota" in codes or 402 in codes)

    def reply(self, status_code: int | None = None) -> Reply:
        is_refusal = self.is_filter and (status_code or 200) in (200, 400, 403, 422, 451)
        prefix = "" if status_code in (None, 200) else f"HTTP {status_code}: "
        return Reply(None, "refused" if is_refusal else "failed", prefix + self.message)


def status_of(finish_reason: Any) -> Status:
    return _ENDINGS.get(str(finish_reason).lower(), "ok")


def read_completion(completion: Any) -> Reply:
    """The reply in the body of a chat completion, which may report an error although its status was 200."""
    try:
        if completion.get("error"):
            return ProviderError.of(completion).reply()
        choice = completion["choices"][0]
        status = status_of(choice.get("finish_reason"))
        if status == "failed" or choice.get("error"):
            return ProviderError.of(choice.get("error") or f"finish_reason is {choice['finish_reason']}").reply()
        text, refusal = text_of(choice["message"]), choice["message"].get("refusal")
        usage = completion.get("usage") or {}
        tokens = [usage.get(name) for name in ("prompt_tokens", "completion_tokens")]
    except (LookupError, TypeError, AttributeError):
        return Reply(None, "failed", "the server's answer is not a chat completion")
    status = "refused" if refusal else "empty" if status == "ok" and not (text or "").strip() else status
    sent, written = (count if type(count) is int else None for count in tokens)
    return Reply(
        text, status, str(refusal) if refusal else None, sent, written, str(completion.get("model") or "") or None
    )


def text_of(message: Mapping[str, Any]) -> str | None:
    """A message's content as text, without its parts that are reasoning."""
    content = message.get("content")
    if isinstance(content, list):
        parts = ({"text": part} if isinstance(part, str) else part for part in content)
        return "".join(part.get("text") or "" for part in parts if part.get("type") in ("text", "output_text", None))
    return content if content is None or isinstance(content, str) else json.dumps(content, default=str)
