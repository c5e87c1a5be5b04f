"""One prompt and its reply, and the errors that no other prompt could get past."""

import os
import re
from dataclasses import replace

from behaviorkit.base.errors import BehaviorBenchError, require, warn
from behaviorkit.base.log_values import JsonObject, as_object, first_in, objects
from behaviorkit.base.secrets import credentials_in
from behaviorkit.chat import transport
from behaviorkit.chat.endpoint import CONCESSIONS, DEFAULT_KEY_VARIABLE, NO_SEED, OPENAI_URL, Endpoint
from behaviorkit.chat.messages import Prompt, Reply

_MAX_FAILURES_IN_A_ROW = 8
_MAX_DETAIL = 300
_MOST_CHARACTERS_A_TOKEN = 8
"""About twice what English takes. A server that counts fewer tokens than this allows has not read the whole prompt."""
_CUT_PROMPT = (
    "the server counted far fewer tokens than the prompt has, so it may be cutting prompts. "
    "Raise its context length; for Ollama, set OLLAMA_CONTEXT_LENGTH."
)


class EndpointError(BehaviorBenchError):
    """The model's server refuses every request, or cannot be reached."""


class Client:
    def __init__(self, endpoint: Endpoint, has_worked: bool) -> None:
        self._openai = require("openai", "run")
        self._endpoint = endpoint
        self._has_worked = has_worked
        self._failures = 0
        self._concessions: set[str] = set()

        self._key_name = variable = endpoint.api_key_env
        secrets = credentials_in(endpoint.extra_body)
        if variable != DEFAULT_KEY_VARIABLE and variable not in os.environ:
            warn("--api-key-env names no variable that is set. It takes a variable's name, not the key itself.")
            self._key_name = "the variable that --api-key-env names"
            secrets.append(variable)  # it may be a key that was passed by mistake
        key = os.environ.get(variable, "").strip()
        if not (endpoint.url or key):
            raise EndpointError(
                f"No server for {endpoint.model}. Give --base-url, or set {self._key_name} to use OpenAI."
            )
        if not (key.isascii() and key.isprintable()):
            raise EndpointError(f"{self._key_name} holds characters that no key has. Set it again.")
        base, query, self._address = transport.split_url(endpoint.url or OPENAI_URL)

        for value in (endpoint.headers or {}).values():
            secrets += [value, *value.split()]
        secrets += [value for name, value in query.items() if name != "api-version"]
        self._secrets = [secret for secret in secrets if len(secret) > 6]
        if key:
            self._secrets.insert(0, key)
        self.connection = self._openai.AsyncOpenAI(
            base_url=base,
            api_key=key or "none",
            timeout=None,
            max_retries=endpoint.retries,
            default_query=query,
            default_headers=endpoint.headers,
            http_client=transport.http_client(self._openai, endpoint.timeout),
        )

    async def send(self, prompt: Prompt) -> Reply:
        """Ask for one reply. Raises EndpointError if there is no point in sending more."""
        reply, status_code = await self._request(prompt)
        notes = [prompt.note, reply.note]
        if NO_SEED in self._concessions:
            notes.append("the server takes no seed")
        if reply.prompt_tokens and prompt.characters > max(1000, _MOST_CHARACTERS_A_TOKEN * reply.prompt_tokens):
            warn(f"{self._endpoint.model}: {_CUT_PROMPT}")
            notes.append("the server may have cut the prompt to its context length")
        detail = reply.detail and self._without_secrets(reply.detail)
        if reply.status == "failed":
            self._stop_if_hopeless(status_code, detail)
        else:
            self._failures = 0
            self._has_worked = True
        return replace(reply, detail=detail, prompt=prompt.digest, note="; ".join(filter(None, notes)) or None)

    async def _request(self, prompt: Prompt) -> tuple[Reply, int | None]:
        """The reply and its HTTP status. `openai` tries again after an error that may pass, and honours Retry-After."""
        body = self._endpoint.body(prompt, self._concessions)
        create = self.connection.chat.completions.with_raw_response.create
        try:
            response = (
                await create(model=self._endpoint.model, messages=prompt.messages, extra_body=body)
            ).http_response
        except self._openai.APIStatusError as refusal:
            response = refusal.response
        except self._openai.APITimeoutError:
            return Reply(None, "failed", "timed out"), None
        except self._openai.APIConnectionError:
            return Reply(None, "failed", "no connection"), None
        reply = response.extensions["reply"]
        if response.status_code in (400, 422):
            for concession, complaint in CONCESSIONS.items():
                is_asked_for = re.search(complaint, reply.detail)
                if is_asked_for and self._endpoint.body(prompt, {*self._concessions, concession}) != body:
                    self._concessions.add(concession)
                    return await self._request(prompt)
        if prompt.weigh and reply.status in ("ok", "cut_off") and reply.response:
            reply = prompt.weigh(reply, self._tokens(response.content))
        return reply, response.status_code

    def _tokens(self, completion: bytes) -> list[JsonObject]:
        choices = objects(as_object(completion.decode("utf-8-sig", "replace")).get("choices"))
        tokens = objects(first_in(choices[:1], ["logprobs.content"]))
        if not any(token.get("top_logprobs") for token in tokens):
            raise EndpointError(
                f"{self._address} sent no log-probabilities for {self._endpoint.model}. "
                "Use a server and a model that give top_logprobs, or leave --probabilities out."
            )
        return tokens

    def _stop_if_hopeless(self, status_code: int | None, detail: str | None) -> None:
        if status_code == transport.NO_CREDIT:
            raise EndpointError(
                f"{self._address}: the quota or the credit is used up ({detail}). "
                "The replies so far are saved. Add credit, then run the same command again."
            )
        # Once the key has worked, a 403 is about the one prompt.
        if status_code == 401 or (status_code == 403 and not self._has_worked):
            raise EndpointError(f"{self._address} refused access ({detail}). Check {self._key_name}.")
        if status_code in (404, 405):
            raise EndpointError(
                f"{self._address}, model {self._endpoint.model}: {detail}. "
                "Check the model's name, and --base-url, which usually ends in /v1."
            )
        # A stretch of prompts that the server rejects, as too long say, must not block those after it for ever.
        if status_code in (400, 413, 422) and self._has_worked:
            return
        self._failures += 1
        if self._failures >= _MAX_FAILURES_IN_A_ROW:
            raise EndpointError(
                f"{self._address}: {_MAX_FAILURES_IN_A_ROW} requests in a row failed ({detail}). "
                "The replies so far are saved. Check the server and the settings, then run the same command again."
            )

    def _without_secrets(self, text: str) -> str:
        """Providers quote a key's two ends with stars between, so a word that holds either end is hidden too."""
        for secret in self._secrets:
            ends = "|".join(map(re.escape, (secret[:8], f"*{secret[-4:]}", f".{secret[-4:]}", f"{secret[:4]}*")))
            text = text.replace(secret, "[hidden]")[: 4 * _MAX_DETAIL]
            text = re.sub(rf"(?<!\S)\S*(?:{ends})\S*", "[hidden]", text)
        return text[:_MAX_DETAIL]
