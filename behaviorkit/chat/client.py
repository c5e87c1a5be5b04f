"""One question and its reply. The `openai` client does the backoff, and honours Retry-After."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from behaviorkit.base.errors import BehaviorBenchError, InputError, require

Message = Mapping[str, str]


class EndpointError(BehaviorBenchError):
    """The model's server refuses every request, or cannot be reached."""


@dataclass(frozen=True)
class Endpoint:
    """A model, where it is served, and how to ask it. None leaves a setting to the server."""

    model: str
    base_url: str | None = None
    """Without it, OPENAI_BASE_URL, and then OpenAI."""
    max_tokens: int | None = None
    temperature: float | None = None
    concurrency: int = 8
    timeout: float = 300
    retries: int = 5
    api_key_env: str = "OPENAI_API_KEY"

    def __post_init__(self) -> None:
        if self.concurrency < 1 or self.retries < 0 or not self.timeout > 0:
            raise InputError("concurrency must be 1 or more, retries 0 or more, and timeout above 0.")

    @property
    def identity(self) -> dict[str, Any]:
        """The settings that change replies. The address is not one: a local server may come back on another port."""
        return {"model": self.model, "max_tokens": self.max_tokens, "temperature": self.temperature}


@dataclass(frozen=True)
class Prompt:
    id: str
    messages: Sequence[Message]
    note: str | None = None
    """Recorded with the reply, such as that the prompt was shortened."""

    @property
    def digest(self) -> str:
        text = "\0".join(part for message in self.messages for part in (message["role"], message["content"]))
        return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


@dataclass(frozen=True, slots=True)
class Reply:
    response: str | None
    status: str = "ok"
    """ok, cut_off, refused, empty, or failed: the request itself failed, and is sent again on resuming."""
    detail: str | None = None
    """The refusal's or the error's text."""
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    served_by: str | None = None
    """The model's name as the server gave it."""
    prompt: str | None = None
    """The prompt's digest."""
    note: str | None = None


class Client:
    def __init__(self, endpoint: Endpoint) -> None:
        self._openai = require("openai", "run")
        self._endpoint = endpoint
        url = endpoint.base_url or os.environ.get("OPENAI_BASE_URL") or None
        self._key = os.environ.get(endpoint.api_key_env, "").strip()
        if not (url or self._key):
            raise EndpointError(
                f"No server for {endpoint.model}. Give --base-url, or set {endpoint.api_key_env} to use OpenAI."
            )
        if not (self._key.isascii() and self._key.isprintable()):
            raise EndpointError(f"{endpoint.api_key_env} holds characters that no key has. Set it again.")
        self.address = _address(url or "https://api.openai.com/v1")
        self._client = self._openai.OpenAI(
            base_url=url, api_key=self._key or "none", timeout=endpoint.timeout, max_retries=endpoint.retries
        )
        # OpenAI's reasoning models refuse the older name, and many other servers ignore the newer one.
        limit = "max_completion_tokens" if ".openai." in self.address else "max_tokens"
        settings = {limit: endpoint.max_tokens, "temperature": endpoint.temperature}
        self._settings = {name: value for name, value in settings.items() if value is not None}

    def close(self) -> None:
        self._client.close()

    def send(self, prompt: Prompt) -> Reply:
        """Raises only for what no other prompt could get past."""
        try:
            raw = self._client.chat.completions.with_raw_response.create(
                model=self._endpoint.model, messages=prompt.messages, **self._settings
            )
            fields = _read(raw.content)
        except self._openai.APIStatusError as error:
            fields = {"response": None, "status": "failed", "detail": self._refusal(error)}
        except self._openai.APIConnectionError as error:
            reason = "timed out" if isinstance(error, self._openai.APITimeoutError) else "no connection"
            fields = {"response": None, "status": "failed", "detail": reason}
        return Reply(**fields, prompt=prompt.digest, note=prompt.note)

    def _refusal(self, error: Any) -> str:
        said = str(error.body.get("message", error.body) if isinstance(error.body, dict) else error.body)
        detail = f"HTTP {error.status_code}: {(said.replace(self._key, '[key]') if self._key else said)[:300]}"
        if error.status_code in (401, 403):
            # The server's words are left out, since they often quote a part of the key.
            raise EndpointError(
                f"{self.address} refused access (HTTP {error.status_code}). Check {self._endpoint.api_key_env}."
            ) from None
        if error.status_code in (402, 404, 405):
            raise EndpointError(
                f"{self.address}, model {self._endpoint.model}: {detail}. "
                "Check the model's name, your credit, and --base-url, which usually ends in /v1."
            ) from None
        return detail


def _address(url: str) -> str:
    """The URL without the password or the query that it may carry."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    except ValueError:
        pass
    raise InputError("--base-url is not a URL. Give one such as http://localhost:8000/v1.")


def _read(body: bytes) -> dict[str, Any]:
    try:
        completion = json.loads(body)
        choice = completion["choices"][0]
        text, refusal = choice["message"].get("content"), choice["message"].get("refusal")
        if isinstance(text, list):
            text = "".join(part["text"] for part in text if part.get("type") == "text")
        blank = not (text or "").strip()
        usage = completion.get("usage") or {}
        tokens = {name: usage[name] for name in ("prompt_tokens", "completion_tokens") if type(usage.get(name)) is int}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {"response": None, "status": "failed", "detail": "the server's answer is not a chat completion"}
    if refusal or choice.get("finish_reason") == "content_filter":
        status = "refused"
    elif choice.get("finish_reason") == "length":
        status = "cut_off"
    else:
        status = "empty" if blank else "ok"
    served_by = str(completion.get("model") or "") or None
    return {"response": text, "status": status, "detail": refusal or None, "served_by": served_by, **tokens}
