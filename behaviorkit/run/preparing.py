"""Giving an example to the user's `prepare`, and checking what comes back."""

from copy import deepcopy
from dataclasses import replace
from operator import attrgetter
from typing import Any

from behaviorkit.base.errors import InputError
from behaviorkit.run.examples import Example, Known, Lacking, Record
from behaviorkit.run.functions import Function
from behaviorkit.run.task import View

_WORDED_PARTS = attrgetter(
    *("history", "retrieved", "profile", "question", "event", "outcomes", "outcome", "last_price", "holding"),
    *("trace", "behavior"),
)
"""The parts of an example that a prompt shows."""


def prepared(prepare: Function, example: Example, known: Known, view: View) -> Example:
    """What `prepare` makes of an example. It gets a copy, so that a change in place is seen as a change too."""
    id = example.id
    given = _own_copy(example)
    given.messages = list(map(dict, example.messages))
    given.trace = deepcopy(example.trace)
    returned = prepare.or_stop(given, known, where=f" on row {id}")
    view.require_unread()
    if not isinstance(returned, Example) or returned.id != id:
        raise InputError(
            f"{prepare.name} did not return the example of row {id}. "
            "End it with `return example`, or with `return dataclasses.replace(example, ...)`."
        )
    changed = _own_copy(returned)
    history = _records(changed.history)
    retrieved = _records(changed.retrieved)
    if not (all(isinstance(row, Record) for row in history + retrieved) and all(map(_is_message, changed.messages))):
        raise InputError(
            f"{prepare.name}, row {id}: history and retrieved must hold behaviorbench.Record objects, "
            "and messages must be a list of dicts with a role and a content."
        )
    now = example.time
    if now is not None:
        # A wallet's own earlier stance may have begun in the target's block. Another wallet's row must be earlier.
        later = [row.time for row in history if row.time is not None and row.time > now]
        later += [row.time for row in retrieved if row.time is not None and row.time >= now]
        if later:
            raise InputError(
                f"{prepare.name} gave row {id}, whose time is {now}, a record of time {later[0]}. "
                "That could give the answer away: take records only from this row's own `known`."
            )
    if changed.messages == example.messages and _WORDED_PARTS(changed) != _WORDED_PARTS(example):
        view.render(changed, is_own_retrieval=changed.retrieved != example.retrieved)
    return changed


def _own_copy(example: Example) -> Example:
    """An example that shares no list with this one, and whose records are in plain lists."""
    return replace(
        example,
        history=_listed(example.history),
        retrieved=_listed(example.retrieved),
        outcomes=_listed(example.outcomes),
    )


def _listed(part: Any) -> Any:
    return part if isinstance(part, Lacking | None) else list(part)


def _records(part: Any) -> list[Record]:
    return part if isinstance(part, list) else []


def _is_message(message: Any) -> bool:
    return isinstance(message, dict) and all(isinstance(message.get(key), str) for key in ("role", "content"))
