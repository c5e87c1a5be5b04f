"""A model, where it is served, and the settings of each request."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from behaviorkit.base.errors import InputError, warn
from behaviorkit.base.secrets import without_credentials
from behaviorkit.chat.messages import Prompt, without_none

DEFAULT_KEY_VARIABLE = "OPENAI_API_KEY"
OPENAI_URL = "https://api.openai.com/v1"
NEWER_LIMIT_KEY = "max_completion_tokens"
"""OpenAI's reasoning models refuse `max_tokens` and ask for this name, which many other servers would ignore."""
_MOST_LOGPROBS = 20
NO_SEED = "no seed"
NO_BOUNDS = "no bounds"
CONCESSIONS = {NEWER_LIMIT_KEY: NEWER_LIMIT_KEY, NO_SEED: r"\bseed\b", NO_BOUNDS: r"\bminimum\b|schema.*\bmaximum\b"}
"""The changes to a request that some servers need, each with a pattern for the error that asks for it."""


@dataclass(frozen=True)
class Endpoint:
    """A model, where it is served, and how to ask it. None leaves a setting to the server."""

    model: str
    base_url: str | None = field(default=None, repr=False)
    """Without it, OPENAI_BASE_URL, and then OpenAI."""
    max_tokens: int | None = None
    temperature: float | None = None
    concurrency: int = 8
    timeout: float = 300
    retries: int = 5
    api_key_env: str = field(default=DEFAULT_KEY_VARIABLE, repr=False)
    extra_body: Mapping[str, Any] | None = field(default=None, hash=False)
    """More keys for the body of each request."""
    headers: Mapping[str, str] | None = field(default=None, repr=False, hash=False)
    """More headers for each request. Their values are never recorded."""
    seed: int | None = None
    """Sent with each request. A run sets it from `repeat`."""

    def __post_init__(self) -> None:
        if self.concurrency < 1 or self.retries < 0 or not self.timeout > 0:
            raise InputError("concurrency must be 1 or more, retries 0 or more, and timeout above 0.")
        extra = self.extra_body or {}
        try:
            json.dumps({**extra}, allow_nan=False)
        except (TypeError, ValueError):
            raise InputError('--extra-body is not a JSON object. Write it like {"top_p": 0.9}.') from None
        for key in ("model", "messages", "stream"):
            if key in extra:
                raise InputError(f'--extra-body cannot set "{key}", which the run sets itself. Take it out.')
        if self.seed is not None and "seed" in extra:
            raise InputError('--extra-body sets "seed", so every repeat would be the same. Take it out.')
        if extra.get("n") not in (None, 1):
            warn('--extra-body asks for "n" replies to each prompt. All are paid for, and only the first is used.')
        if extra.get("logprobs"):
            warn('--extra-body asks for "logprobs". They are paid for, and are read only with --probabilities.')
        for number, (name, value) in enumerate((self.headers or {}).items(), 1):
            is_name = re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII)
            if not (is_name and re.fullmatch(r"([!-~]( *[!-~])*)?", value)):
                raise InputError(f'Header {number} cannot be sent. Write it as "Name: value", in ASCII on one line.')

    @property
    def url(self) -> str | None:
        return self.base_url or os.environ.get("OPENAI_BASE_URL") or None

    @property
    def address_hash(self) -> str:
        """What a run file records of the server. The address itself may hold a key. A password is no part of it."""
        address = re.sub(r"(?<=//)[^/]*@|/+(?=\?|$)", "", self.url or OPENAI_URL)
        return hashlib.sha256(address.encode(errors="replace")).hexdigest()[:16]

    @property
    def identity(self) -> dict[str, Any]:
        """The settings of a request that change its reply."""
        identity: dict[str, Any] = {"model": self.model, "max_tokens": self.max_tokens, "temperature": self.temperature}
        if self.extra_body:
            identity["extra_body"] = without_credentials(self.extra_body)
        if self.headers:
            identity["headers"] = sorted(name.lower() for name in self.headers)
        return identity

    def body(self, prompt: Prompt, concessions: Collection[str] = ()) -> dict[str, Any]:
        """The body of the request for one prompt."""
        body: dict[str, Any] = {
            "model": self.model or None,
            "messages": prompt.messages,
            NEWER_LIMIT_KEY if NEWER_LIMIT_KEY in concessions else "max_tokens": self.max_tokens,
            "temperature": self.temperature,
            "seed": None if NO_SEED in concessions else self.seed,
        }
        if prompt.schema:
            schema = _without_bounds(prompt.schema) if NO_BOUNDS in concessions else prompt.schema
            answer = {"name": "answer", "schema": schema, "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": answer}
        if prompt.weigh:
            body.update(logprobs=True, top_logprobs=_MOST_LOGPROBS)
        return {**without_none(body), **(self.extra_body or {})}


def _without_bounds(schema: Any) -> Any:
    if not isinstance(schema, Mapping):
        return schema
    return {key: _without_bounds(value) for key, value in schema.items() if key not in ("minimum", "maximum")}
