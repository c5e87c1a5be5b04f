"""One example's prompt in this project's wording. It equals what `build` writes, which works on whole columns."""

import re
from functools import lru_cache
from typing import Any

from behaviorkit.polymarket.prompts import PLACES, UNKNOWN_PRICE, Wording, names_in
from behaviorkit.run.examples import Example, Record

_BREAKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_FIELD_OF = {"choice": "label", "direction": "label", "confidence": "number", "amount": "number"}
"""The words of a line that a `Record` has another name for."""


def render(wording: Wording, example: Example, is_own_retrieval: bool) -> str:
    """A prompt with each of the profile, the history and the retrieved rows that the example has."""
    history = []
    if example.history is not None:
        history.append(wording.history_heading if example.history else wording.no_history)
        for number, record in enumerate(example.history, 1):
            history.append(f"{number}. {_line(wording.history_line, record)}")

    retrieved = []
    if example.retrieved:
        retrieved.append(wording.chosen_heading if is_own_retrieval else wording.retrieved_heading)
        retrieved += [_line(wording.retrieved_line, record) for record in example.retrieved]
    elif example.retrieved is not None and not is_own_retrieval:
        retrieved.append(wording.none_retrieved)

    is_bare = example.profile is None and example.history is None
    target = _fill(wording.bare_target if is_bare else wording.target, "\n", example)
    return "".join(map(str, wording.pieces(target, profile=example.profile, history=history, retrieved=retrieved)))


@lru_cache(maxsize=4096)
def _line(template: str, record: Record) -> str:
    return _fill(template.removesuffix("\n"), " | ", record) + "\n"


def _fill(template: str, separator: str, row: Example | Record) -> str:
    """The template without those of its parts for which the row has no value."""
    words = {}
    for name in names_in(template):
        value = getattr(row, _FIELD_OF.get(name, name))
        if name == "outcomes" and value is not None:
            words[name] = " | ".join(_word(name, outcome) for outcome in value)
        else:
            words[name] = _word(name, value)
    if None in words.values():
        parts = [part for part in template.split(separator) if None not in map(words.get, names_in(part))]
        template = separator.join(parts)
    return template.format_map(words)


@lru_cache(maxsize=1 << 16)
def _word(name: str, value: Any) -> Any:
    """A value as text. A market's is on one line and without `|`, so that it cannot pose as a row or a field."""
    if value is None:
        return UNKNOWN_PRICE if name == "last_price" else None
    if name in PLACES:
        places = PLACES[name]
        return f"{round(value * 10**places) / 10**places:.{places}f}"
    return _BREAKS.sub(" ", value.replace("|", "/")).strip()
