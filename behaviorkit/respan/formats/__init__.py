"""What a format of logs is, and what it makes of a record: one LLM call, or a run of them.

A format says only where a log keeps its messages and metadata. `chat.shapes` reads the messages themselves.
A new format is a module here, and an entry in `logs.FORMATS`.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from behaviorkit.base.log_values import JsonObject, Unreadable, as_object
from behaviorkit.chat.shapes import FACTS, Response, Turn, read_response
from behaviorkit.respan.call_metadata import read_metadata


class Calls(NamedTuple):
    """The message at each index in `replies` is the output of a call, whose input is all the messages before it."""

    turns: list[Turn]
    replies: list[int]
    metadata: dict[str, Any]
    id: str | None


@dataclass(frozen=True)
class Format:
    keys: tuple[str, ...]
    """The keys that it reads. An object with one of them is a record, and not an envelope around records."""
    recognises: Callable[[JsonObject, str | None], bool]
    read: Callable[[JsonObject, str | None, Counter[str]], Calls]
    """Both are given the key that the user named for the messages. `read` counts what it changes."""
    split: Callable[[JsonObject, Counter[str]], Sequence[JsonObject]] = lambda record, notes: [record]
    """The records inside a record that holds many, such as a whole log."""


UNANSWERED = Calls([], [], {}, None)
"""A request without a response. The assistant's turns in it are history, and not calls."""


def run_of_calls(
    turns: list[Turn],
    places: Sequence[JsonObject],
    id: str | None,
    is_example: Callable[[JsonObject], Any] = lambda message: False,
) -> Calls:
    """A call for each of the assistant's messages, except those that were examples in its prompt."""
    replies = [index for index, turn in enumerate(turns) if turn.role == "assistant" and not is_example(turn.logged)]
    return Calls(turns, replies, read_metadata(places, only_settings=len(replies) > 1), id)


def one_call(
    turns: list[Turn], logged: Any, failed: bool, places: Sequence[JsonObject], id: str | None, notes: Counter[str]
) -> Calls:
    """A request's messages with the response that was `logged`. `places` may hold the call's metadata."""
    response = _after_failure(logged, notes) if failed else read_response(logged, notes)
    # Some logs also put the reply at the end of the messages, where it is no part of the input.
    if turns and turns[-1].as_message() == response.turn.as_message():
        turns = turns[:-1]
    facts = {name: response.fact(name) for name in FACTS}
    if failed:
        facts["status"] = "error"
    elif len(response.layers) > 1 or facts["finish_reason"]:
        facts["status"] = "success"
    return Calls([*turns, response.turn], [len(turns)], read_metadata([*places, facts]), id)


def _after_failure(logged: Any, notes: Counter[str]) -> Response:
    """What a failed call still gave: a message or some text, but not the object that describes the error."""
    with suppress(Unreadable):
        response = read_response(logged, notes)
        if response.layers or (logged is not None and not as_object(logged)):
            return response
    return Response(Turn("assistant"))
