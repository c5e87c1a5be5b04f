"""Many questions at once, each reply on disk as it arrives."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue

from behaviorkit.base.errors import OutputError, warn
from behaviorkit.base.work import Progress, silent
from behaviorkit.chat import log
from behaviorkit.chat.client import Attempt, Client, EndpointError
from behaviorkit.chat.endpoint import Endpoint
from behaviorkit.chat.messages import Prompt, Reply

MAX_FAILURES_IN_A_ROW = 8
_GRACE_SECONDS = 5
"""How long a stopping run waits for replies that are already paid for."""
_REJECTED = (400, 413, 422)
_MOST_CHARACTERS_A_TOKEN = 8
"""About twice what English takes. A server that counts fewer tokens than this allows has not read the whole prompt."""
_CUT_PROMPT = (
    "the server counted far fewer tokens than the prompt has, so it may be cutting prompts. "
    "Raise its context length; for Ollama, set OLLAMA_CONTEXT_LENGTH."
)


def ask(
    endpoint: Endpoint,
    prompts: Iterable[Prompt],
    path: Path,
    *,
    total: int | None = None,
    stage: str = "asking",
    progress: Progress = silent,
) -> dict[str, Reply]:
    """Each prompt's reply by id. Those already in the log at `path` are not asked for again, unless they failed.

    The log is refused if it was written with another model, other settings, or another prompt under the same id.
    """
    ids: dict[str, None] = {}

    def unanswered() -> Iterator[Prompt]:
        for prompt in prompts:
            if prompt.id in ids:
                continue
            progress(stage, len(ids), total)
            ids[prompt.id] = None
            known = replies.get(prompt.id)
            if known is None or known.status == "failed":
                yield prompt
            elif known.prompt != prompt.digest:
                raise OutputError(f"{path} holds a reply to another prompt for {prompt.id}. Write to another file.")

    with log.locked(path), log.appending(path, endpoint.identity, "id") as (replies, add):
        send_all(endpoint, unanswered(), replies, add)
    progress(stage, len(ids), total)
    return {id: replies[id] for id in ids}


def send_all(
    endpoint: Endpoint, prompts: Iterable[Prompt], saved: Mapping[str, Reply], save: Callable[[str, Reply], None]
) -> None:
    """Send every prompt, and save each reply as it arrives. `prompts` is read as fast as replies come."""
    flight = _Flight(endpoint, saved, save)
    try:
        for prompt in prompts:
            flight.send(prompt)
            flight.wait(until=endpoint.concurrency - 1)
        flight.wait(until=0)
    finally:
        flight.close()


class _Flight:
    """The requests under way. Their threads are daemons, so that Ctrl-C never waits out a backoff."""

    def __init__(self, endpoint: Endpoint, replies: Mapping[str, Reply], add: Callable[[str, Reply], None]) -> None:
        self.size = 0
        self._endpoint = endpoint
        self._client: Client | None = None
        self._replies = replies
        self._add = add
        self._arrived: SimpleQueue[tuple[Prompt, Attempt | Exception]] = SimpleQueue()
        self._failures = 0
        self._has_warned = False
        self._has_worked = any(reply.status != "failed" for reply in replies.values())

    def send(self, prompt: Prompt) -> None:
        client = self._client = self._client or Client(self._endpoint)

        def work() -> None:
            try:
                self._arrived.put((prompt, client.send(prompt)))
            except Exception as error:
                self._arrived.put((prompt, error))

        threading.Thread(target=work, daemon=True).start()
        self.size += 1

    def wait(self, until: int) -> None:
        while self.size > until or not self._arrived.empty():
            prompt, attempt = self._arrived.get()
            self.size -= 1
            if isinstance(attempt, Exception):
                raise attempt
            if self._is_denied(attempt) and self._client:
                raise self._client.denied(attempt.reply)
            failed_before = prompt.id in self._replies
            self._save(prompt, attempt.reply)
            self._stop_if_hopeless(attempt, failed_before)

    def _is_denied(self, attempt: Attempt) -> bool:
        """Whether a 403 is about the key. It is not if it is moderation, or if the key has already worked."""
        return attempt.status_code == 403 and attempt.reply.status == "failed" and not self._has_worked

    def _save(self, prompt: Prompt, reply: Reply) -> None:
        if reply.prompt_tokens and prompt.characters > max(1000, _MOST_CHARACTERS_A_TOKEN * reply.prompt_tokens):
            if not self._has_warned:
                warn(f"{self._endpoint.model}: {_CUT_PROMPT}")
            self._has_warned = True
            reply = replace(reply, note="; ".join(filter(None, [reply.note, _CUT_PROMPT])))
        self._add(prompt.id, reply)

    def _stop_if_hopeless(self, attempt: Attempt, failed_before: bool) -> None:
        reply = attempt.reply
        if reply.status != "failed":
            self._failures, self._has_worked = 0, True
            return
        # A stretch of prompts that the server rejects, as too long say, must not block those after it for ever.
        if not (attempt.status_code in _REJECTED and (self._has_worked or failed_before)):
            self._failures += 1
        if self._failures >= MAX_FAILURES_IN_A_ROW and self._client:
            raise EndpointError(
                f"{self._client.address}: {self._failures} requests in a row failed ({reply.detail}). "
                "The replies so far are saved. Check the server and the settings, then run the same command again."
            )

    def close(self) -> None:
        deadline = time.monotonic() + _GRACE_SECONDS
        with suppress(Empty):
            for _ in range(self.size):
                prompt, attempt = self._arrived.get(timeout=max(deadline - time.monotonic(), 0))
                if isinstance(attempt, Attempt) and not self._is_denied(attempt):
                    self._save(prompt, attempt.reply)
        if self._client:
            self._client.close()
