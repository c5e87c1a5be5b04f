"""Many questions at once, each reply on disk as it arrives."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from behaviorkit.base.errors import OutputError
from behaviorkit.base.progress import Progress, silent
from behaviorkit.chat import log
from behaviorkit.chat.client import Client, Endpoint, EndpointError, Prompt, Reply

MAX_FAILURES_IN_A_ROW = 8
_GRACE_SECONDS = 5
"""How long a stopping run waits for replies that are already paid for."""
_REJECTED = ("HTTP 400", "HTTP 413", "HTTP 422")


def ask(
    endpoint: Endpoint,
    prompts: Iterable[Prompt],
    path: Path,
    *,
    about: Mapping[str, Any] | None = None,
    id_field: str = "id",
    total: int | None = None,
    stage: str = "asking",
    progress: Progress = silent,
) -> dict[str, Reply]:
    """Each prompt's reply by id. Those already in the log at `path` are not asked for again, unless they failed.

    The log is refused if it was written with another model, other settings, another `about`, or another prompt
    under the same id. `prompts` is read only as fast as the replies come.
    """
    ids: dict[str, None] = {}
    with log.appending(path, {**(about or {}), **endpoint.identity}, id_field) as (replies, add):
        flight = _Flight(endpoint, replies, add)
        try:
            for prompt in prompts:
                if prompt.id in ids:
                    continue
                ids[prompt.id] = None
                known = replies.get(prompt.id)
                if known is None or known.status == "failed":
                    flight.send(prompt)
                elif known.prompt != prompt.digest:
                    raise OutputError(f"{path} holds a reply to another prompt for {prompt.id}. Write to another file.")
                flight.wait(until=endpoint.concurrency - 1)
                progress(stage, len(ids) - flight.size, total)
            while flight.size:
                flight.wait(until=flight.size - 1)
                progress(stage, len(ids) - flight.size, total)
        finally:
            flight.close()
    return {id: replies[id] for id in ids}


class _Flight:
    """The requests under way. Their threads are daemons, so that Ctrl-C never waits out a backoff."""

    def __init__(self, endpoint: Endpoint, replies: Mapping[str, Reply], add: Callable[[str, Reply], None]) -> None:
        self.size = 0
        self._endpoint = endpoint
        self._client: Client | None = None
        self._replies = replies
        self._add = add
        self._arrived: SimpleQueue[tuple[str, Reply | Exception]] = SimpleQueue()
        self._failures = 0
        self._has_worked = any(reply.status != "failed" for reply in replies.values())

    def send(self, prompt: Prompt) -> None:
        client = self._client = self._client or Client(self._endpoint)

        def work() -> None:
            try:
                self._arrived.put((prompt.id, client.send(prompt)))
            except Exception as error:
                self._arrived.put((prompt.id, error))

        threading.Thread(target=work, daemon=True).start()
        self.size += 1

    def wait(self, until: int) -> None:
        while self.size > until or not self._arrived.empty():
            id, reply = self._arrived.get()
            self.size -= 1
            if isinstance(reply, Exception):
                raise reply
            failed_before = id in self._replies
            self._add(id, reply)
            self._stop_if_hopeless(reply, failed_before)

    def _stop_if_hopeless(self, reply: Reply, failed_before: bool) -> None:
        if reply.status != "failed":
            self._failures, self._has_worked = 0, True
            return
        # A stretch of prompts that the server rejects, as too long say, must not block those after it for ever.
        if not (str(reply.detail).startswith(_REJECTED) and (self._has_worked or failed_before)):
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
                id, reply = self._arrived.get(timeout=max(deadline - time.monotonic(), 0))
                if isinstance(reply, Reply):
                    self._add(id, reply)
        if self._client:
            self._client.close()
