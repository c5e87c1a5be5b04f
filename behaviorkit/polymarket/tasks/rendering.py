"""One example's prompt in this project's wording. It equals what `build` writes, which works on whole columns."""

import re
from functools import cache, lru_cache
from typing import Any

from behaviorkit.polymarket.prompts import PLACES, UNKNOWN_PRICE, Wording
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
    profile = None if example.profile is None else str(example.profile)
    return "".join(wording.pieces(target, profile=profile, history=history, retrieved=retrieved))


@lru_cache(maxsize=4096)
def _line(template: str, record: Record) -> str:
    return _fill(template.removesuffix("\n"), " | ", record) + "\n"


def _fill(template: str, separator: str, row: Example | Record) -> str:
    """The template without those of its parts for which the row has no value."""
    filled = []
    for part, names in _parts(template, separator):
        words = {name: _word(name, getattr(row, _FIELD_OF.get(name, name))) for name in names}
        if None not in words.values():
            filled.append(part.format_map(words))
    return separator.join(filled)


@cache
def _parts(template: str, separator: str) -> list[tuple[str, list[str]]]:
    """Each part of a template, with the names of its words."""
    return [(part, re.findall(r"{(\w+)}", part)) for part in template.split(separator)]


def _word(name: str, value: Any) -> str | None:
    if value is None:
        return UNKNOWN_PRICE if name == "last_price" else None
    if name in PLACES:
        places = PLACES[name]
        return f"{round(value * 10**places) / 10**places:.{places}f}"
    if name == "outcomes":
        return " | ".join(map(_shown, value))
    return _shown(value)


@lru_cache(maxsize=1 << 16)
def _shown(text: str) -> str:
    """A market's text on one line and without `|`, so that it cannot pose as a row or a field."""
    return _BREAKS.sub(" ", text.replace("|", "/")).strip()
