"""Many questions at once, each reply on disk as it arrives."""

from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import chain
from pathlib import Path

from anyio.from_thread import start_blocking_portal

from behaviorkit.base.errors import OutputError
from behaviorkit.base.work import Progress, silent
from behaviorkit.chat import log
from behaviorkit.chat.client import Client
from behaviorkit.chat.endpoint import Endpoint
from behaviorkit.chat.messages import Prompt, Reply

_GRACE_SECONDS = 5
"""How long a stopping run waits for replies that are already paid for."""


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

    with log.locked(path):
        replies, end = log.read(path, endpoint.identity, "id")
        with log.appending(path, endpoint.identity, "id", replies, end) as save:
            send_all(endpoint, unanswered(), save, has_worked=bool(replies))
    progress(stage, len(ids), total)
    return {id: replies[id] for id in ids}


def send_all(endpoint: Endpoint, prompts: Iterator[Prompt], save: log.Save, has_worked: bool) -> None:
    """Send every prompt, and save each reply as it arrives. `prompts` is read as fast as replies come.

    `has_worked` says that the server answered some of these questions in an earlier run.
    """
    first = next(prompts, None)
    if first is None:  # then no server is needed
        return
    client = Client(endpoint, has_worked)
    under_way: dict[Future[Reply], str] = {}

    def save_arrivals(must_wait: bool) -> None:
        for request in wait(under_way, None if must_wait else 0, FIRST_COMPLETED).done:
            save(under_way.pop(request), request.result())

    # The requests get an event loop in another thread. A notebook's thread has one already, and `prompts` may be slow.
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client.connection):
        try:
            for prompt in chain([first], prompts):
                under_way[portal.start_task_soon(client.send, prompt)] = prompt.id
                save_arrivals(must_wait=len(under_way) == endpoint.concurrency)
            while under_way:
                save_arrivals(must_wait=True)
        finally:
            wait(under_way, _GRACE_SECONDS)
            for request, id in under_way.items():
                if not request.cancel() and not request.exception():
                    save(id, request.result())
