"""One request and its reply. The `openai` client does the backoff, and honours Retry-After."""

import json
import os
import re
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from types import ModuleType
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from behaviorkit.base.errors import BehaviorBenchError, InputError, require, warn
from behaviorkit.base.secrets import credentials_in
from behaviorkit.chat.endpoint import CONCESSIONS, DEFAULT_KEY_VARIABLE, NO_SEED, OPENAI_URL, Endpoint
from behaviorkit.chat.messages import Prompt, ProviderError, Reply
from behaviorkit.chat.shapes import read_completion

_MAX_DETAIL = 300


class EndpointError(BehaviorBenchError):
    """The model's server refuses every request, or cannot be reached."""


class Attempt(NamedTuple):
    reply: Reply
    status_code: int | None = None
    is_out_of_credit: bool = False


class Client:
    def __init__(self, endpoint: Endpoint) -> None:
        self._openai = require("openai", "run")
        self._endpoint = endpoint
        self._concessions: frozenset[str] = frozenset()
        url = endpoint.url
        key = os.environ.get(endpoint.api_key_env, "").strip()
        # The name of a variable that is not set may be a key that was passed by mistake, so it is never shown.
        is_variable = endpoint.api_key_env in (DEFAULT_KEY_VARIABLE, *os.environ)
        self._key_name = endpoint.api_key_env if is_variable else "the variable that --api-key-env names"
        if not is_variable:
            warn("--api-key-env names no variable that is set. It takes a variable's name, not the key itself.")
        if not (url or key):
            raise EndpointError(
                f"No server for {endpoint.model}. Give --base-url, or set {self._key_name} to use OpenAI."
            )
        if not (key.isascii() and key.isprintable()):
            raise EndpointError(f"{self._key_name} holds characters that no key has. Set it again.")
        base, query, self.address = _split_url(url or OPENAI_URL)
        in_headers = [word for value in (endpoint.headers or {}).values() for word in (value, *value.split())]
        in_query = [value for name, value in query.items() if name != "api-version"]
        given = (
            key,
            "" if is_variable else endpoint.api_key_env,
            *in_headers,
            *in_query,
            *credentials_in(endpoint.extra_body),
        )
        self._secrets = [secret for secret in given if len(secret) > 6 or secret == key != ""]
        self._client = self._openai.OpenAI(
            base_url=base,
            api_key=key or "none",
            timeout=endpoint.timeout,
            max_retries=endpoint.retries,
            default_query=query,
            default_headers=endpoint.headers,
            http_client=_bounded_client(self._openai, endpoint.timeout),
        )

    def close(self) -> None:
        self._client.close()

    def denied(self, reply: Reply) -> EndpointError:
        return EndpointError(f"{self.address} refused access ({reply.detail}). Check {self._key_name}.")

    def send(self, prompt: Prompt) -> Attempt:
        """Ask for one reply. Raises EndpointError only for what no other prompt could get past."""
        reply, status_code, is_out_of_credit = self._request(prompt)
        notes = [prompt.note, "the server takes no seed" if NO_SEED in self._concessions else None]
        detail = reply.detail and self._without_secrets(reply.detail)
        reply = replace(reply, detail=detail, prompt=prompt.digest, note="; ".join(filter(None, notes)) or None)
        if is_out_of_credit:
            raise EndpointError(
                f"{self.address}: the quota or the credit is used up ({detail}). "
                "The replies so far are saved. Add credit, then run the same command again."
            )
        if status_code == 401:
            raise self.denied(reply)
        if status_code in (404, 405):
            raise EndpointError(
                f"{self.address}, model {self._endpoint.model}: {detail}. "
                "Check the model's name, and --base-url, which usually ends in /v1."
            )
        return Attempt(reply, status_code)

    def _request(self, prompt: Prompt) -> Attempt:
        body = self._endpoint.body(prompt, self._concessions)
        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=self._endpoint.model, messages=prompt.messages, extra_body=body
            ).http_response
        except self._openai.APIStatusError as refusal:
            response = refusal.response
        except self._openai.APIConnectionError as failure:
            reason = "timed out" if isinstance(failure, self._openai.APITimeoutError) else "no connection"
            return Attempt(Reply(None, "failed", reason))
        attempt: Attempt = response.extensions["attempt"]
        for concession, complaint in CONCESSIONS.items() if attempt.status_code in (400, 422) else ():
            is_asked_for = re.search(complaint, str(attempt.reply.detail))
            if is_asked_for and self._endpoint.body(prompt, {*self._concessions, concession}) != body:
                self._concessions |= {concession}
                return self._request(prompt)
        return attempt

    def _without_secrets(self, text: str) -> str:
        """Providers quote a key's two ends with stars between, so a word that holds either end is hidden too."""
        for secret in self._secrets:
            ends = "|".join(map(re.escape, (secret[:8], f"*{secret[-4:]}", f".{secret[-4:]}", f"{secret[:4]}*")))
            text = re.sub(rf"(?<!\S)\S*(?:{ends})\S*", "[hidden]", text.replace(secret, "[hidden]")[: 4 * _MAX_DETAIL])
        return text[:_MAX_DETAIL]


def _judge(response: Any) -> None:
    """Read a response, and tell the `openai` client whether to try again where its status alone would mislead."""
    status_code, body = response.status_code, _json_or_text(response.content)
    if status_code == 200 and not (isinstance(body, dict) and body.get("error")):
        attempt = Attempt(read_completion(body), status_code)
    else:
        error = ProviderError.of(body)
        passes_with_time = status_code == 402 and "retry-after" in response.headers
        is_out_of_credit = (error.is_quota or status_code == 402) and not passes_with_time
        attempt = Attempt(error.reply(status_code), status_code, is_out_of_credit)
        if is_out_of_credit or passes_with_time:
            response.headers["x-should-retry"] = "true" if passes_with_time else "false"
    if status_code == 200 and attempt.reply.status == "failed":
        response.status_code = 502
    response.extensions["attempt"] = attempt


def _json_or_text(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return body.decode(errors="replace")


def _split_url(url: str) -> tuple[str, dict[str, str], str]:
    """The URL without its query; that query; and the URL as messages show it, without a password either."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            base, shown = (
                f"{parts.scheme}://{host}{parts.path}" for host in (parts.netloc, parts.netloc.rpartition("@")[2])
            )
            return base, dict(parse_qsl(parts.query, keep_blank_values=True)), shown
    raise InputError("--base-url is not a URL. Give one such as http://localhost:8000/v1.")


def _bounded_client(openai: ModuleType, seconds: float) -> Any:
    """An HTTP client whose time limit covers a whole request. The usual limit starts anew with every byte."""

    class BoundedClient(openai.DefaultHttpxClient):  # type: ignore[name-defined]
        def send(self, request: Any, **options: Any) -> Any:
            begun: list[Any] = []
            whole: Future[Any] = Future()
            send = super().send

            def receive() -> None:
                try:
                    begun.append(send(request, **options | {"stream": True}))
                    begun[0].read()
                    whole.set_result(begun[0])
                except Exception as error:
                    whole.set_exception(error)

            threading.Thread(target=receive, daemon=True).start()
            try:
                response = whole.result(min(seconds, threading.TIMEOUT_MAX))
            except TimeoutError:
                for response in begun:
                    response.close()
                # The openai client retries only the errors of its own HTTP library, which differs between versions.
                library = sys.modules[type(request).__module__.partition(".")[0]]
                raise library.ReadTimeout("the reply took too long", request=request) from None
            _judge(response)
            return response

    return BoundedClient()
