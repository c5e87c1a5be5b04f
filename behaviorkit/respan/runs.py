"""Which traces are calls of one run. Those share their messages, so a judge is right or wrong on them together."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

Message = Mapping[str, Any]


def of_traces(traces: Iterable[tuple[Sequence[Message], Message]]) -> list[str]:
    """A name for the run of each trace, which is given as its input and its output.

    A trace goes on from another if it starts with all of that one's messages. A run is named after its first trace.
    """
    beginnings = [list(_beginnings([*sent, reply])) for sent, reply in traces]
    whole_traces = {digests[-1] for digests in beginnings}
    names = []
    for digests in beginnings:
        names.append(next(digest for digest in digests if digest in whole_traces))
    return names


def _beginnings(messages: Sequence[Message]) -> Iterator[str]:
    """A hash of the messages up to each one. A greeting before the user has spoken is common to many runs."""
    digest = hashlib.sha256()
    has_user_spoken = False
    for number, message in enumerate(messages, 1):
        digest.update(json.dumps([message.get(key) for key in ("role", "content", "tool_calls")]).encode())
        has_user_spoken |= message.get("role") not in ("system", "assistant")
        if has_user_spoken or number == len(messages):
            yield digest.hexdigest()[:20]
