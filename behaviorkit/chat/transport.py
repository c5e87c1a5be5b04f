"""What goes under the `openai` client: the address, the time limit, and the reading of each response."""

import asyncio
import sys
from contextlib import suppress
from types import ModuleType
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from behaviorkit.base.errors import InputError
from behaviorkit.base.log_values import Unreadable, as_object, decoded
from behaviorkit.chat.messages import ProviderError, Reply
from behaviorkit.chat.shapes import read_reply

NO_CREDIT = 402
_MAY_PASS = 503


def split_url(url: str) -> tuple[str, dict[str, str], str]:
    """The URL without its query; that query; and the URL as messages show it, without a password either."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            scheme, host, path, query, _ = parts
            shown = f"{scheme}://{host.rpartition('@')[2]}{path}"
            return f"{scheme}://{host}{path}", dict(parse_qsl(query, keep_blank_values=True)), shown
    raise InputError("--base-url is not a URL. Give one such as http://localhost:8000/v1.")


def http_client(openai: ModuleType, seconds: float) -> Any:
    """An HTTP client whose time limit covers a whole request. The usual limit starts anew with every byte.

    Each response gets its `Reply`, as `extensions["reply"]`.
    """

    class HttpClient(openai.DefaultAsyncHttpxClient):  # type: ignore[name-defined]
        async def send(self, request: Any, **options: Any) -> Any:
            try:
                async with asyncio.timeout(seconds):
                    response = await super().send(request, **options)
                    await response.aread()
            except TimeoutError:
                # The openai client retries only the errors of its own HTTP library, which differs between versions.
                library = sys.modules[type(request).__module__.partition(".")[0]]
                raise library.ReadTimeout("the reply took too long") from None
            response.extensions["reply"] = _read(response)
            return response

    return HttpClient()


def _read(response: Any) -> Reply:
    """A response's reply. Its status is put right where it would mislead the `openai` client about trying again."""
    status_code = response.status_code
    body = decoded(response.content.decode("utf-8-sig", "replace"))
    if status_code == 200 and not as_object(body).get("error"):
        reply = _completion(body)
    else:
        error = ProviderError.of(body)
        reply = error.reply(status_code)
        if status_code == NO_CREDIT and "retry-after" in response.headers:
            response.status_code = _MAY_PASS
        elif error.is_quota:
            response.status_code = NO_CREDIT
    if response.status_code == 200 and reply.status == "failed":
        response.status_code = _MAY_PASS
    return reply


def _completion(body: Any) -> Reply:
    with suppress(Unreadable):
        if as_object(body).get("choices"):
            return read_reply(body)
    return Reply(None, "failed", "the server's answer is not a chat completion")
