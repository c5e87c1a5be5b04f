"""What a format of logs is, and what it makes of a record: one LLM call, or a run of them."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from behaviorkit.respan.messages import Message, read_message, read_messages
from behaviorkit.respan.metadata import read_metadata
from behaviorkit.respan.records import Record, Unreadable, as_object, decoded

ROLES = {"human": "user", "ai": "assistant", "gpt": "assistant", "model": "assistant"}
"""Other names that logs give to the usual roles."""


@dataclass(frozen=True)
class Calls:
    """Each reply at one of `replies` is a call, whose input is all the messages before it."""

    messages: list[Message]
    replies: list[int]
    metadata: dict[str, Any]
    id: str | None


@dataclass(frozen=True)
class Format:
    keys: tuple[str, ...]
    """The keys that it reads. An object with one of them is a record, and not an envelope around records."""
    recognises: Callable[[Record, str | None], bool]
    read: Callable[[Record, str | None, Counter[str]], Calls]
    """Both are given the key that the user named for the messages. `read` counts what it changes."""
    split: Callable[[Record, Counter[str]], Sequence[Record]] = lambda record, notes: [record]
    """The records inside a record that holds many, such as a whole log."""


def conversation(listed: Any, notes: Counter[str]) -> list[Message]:
    messages = read_messages(listed, notes)
    return [message | {"role": ROLES.get(message["role"], message["role"])} for message in messages]


def of_run(messages: list[Message], places: Sequence[Record], id: str | None, shown: Collection[int] = ()) -> Calls:
    """A call for each of the assistant's messages, except those at `shown`, which were examples in its prompt."""
    replies = [at for at, message in enumerate(messages) if message["role"] == "assistant" and at not in shown]
    return Calls(messages, replies, read_metadata(places, only_settings=len(replies) > 1), id)


def of_response(
    messages: list[Message], response: Any, failed: bool, places: Sequence[Record], id: str | None, notes: Counter[str]
) -> Calls:
    """One call. Some logs also put the reply at the end of the messages, where it is no part of the input."""
    raw, choice = _reply(response, failed, notes)
    reply = read_message(raw, notes, "the response")
    inputs = messages[:-1] if messages[-1:] == [reply] else messages
    status = {"status": "error" if failed else "success" if choice else None}
    return Calls([*inputs, reply], [len(inputs)], read_metadata([choice, *places, status]), id)


def _reply(response: Any, failed: bool, notes: Counter[str]) -> tuple[Any, Record]:
    """The assistant's message, and the choice that holds it if there is one."""
    choices = decoded(as_object(response).get("choices"))
    if isinstance(choices, list) and choices:
        choice = as_object(choices[0])
        if not isinstance(choice.get("message"), dict):
            raise Unreadable("the response's choice has no message; join a stream's chunks into one completion")
        notes["further choices of one call, left out"] += len(choices) - 1
        return {"role": "assistant", **choice["message"]}, choice
    if isinstance(response, str):
        return {"role": "assistant", "content": response}, {}
    if as_object(response).keys() & {"content", "tool_calls"}:
        return {"role": "assistant", **response}, {}
    if failed:
        return {"role": "assistant"}, {}
    raise Unreadable("the response is not a chat completion, a message or text")
