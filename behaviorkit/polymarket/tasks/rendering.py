"""One example's prompt in this project's wording. It equals what `build` writes, which works on whole columns."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache

from behaviorkit.polymarket.prompts import PROFILE_HEADING, UNKNOWN_PRICE, Wording
from behaviorkit.run.examples import Example, Record

_BREAKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def render(wording: Wording, example: Example, is_own_retrieval: bool) -> str:
    """A prompt with each of the profile, the history and the retrieved rows that the example has."""
    words = {
        "question": _shown(example.question),
        "event": _shown(example.event),
        "outcomes": example.outcomes and " | ".join(str(_shown(outcome)) for outcome in example.outcomes),
        "outcome": _shown(example.outcome),
        "last_price": _fixed(example.last_price, 3) or UNKNOWN_PRICE,
        "holding": _fixed(example.holding, 2),
    }
    profile = "" if example.profile is None else f"{PROFILE_HEADING}{example.profile}\n\n"
    past = profile + _history(wording, example.history)
    target = _fill(wording.target if past else wording.bare_target, "\n", words)
    return wording.task + past + target + _retrieved(wording, example.retrieved, is_own_retrieval) + wording.answer


def _history(wording: Wording, records: list[Record] | None) -> str:
    if records is None:
        return ""
    lines = [f"{number}. {_line(wording.history_line, record)}" for number, record in enumerate(records, 1)]
    return (wording.history_heading + "".join(lines) if lines else wording.no_history) + "\n"


def _retrieved(wording: Wording, records: list[Record] | None, is_own_retrieval: bool) -> str:
    if records is None or (is_own_retrieval and not records):
        return ""
    heading = wording.chosen_heading if is_own_retrieval else wording.retrieved_heading
    lines = [_line(wording.retrieved_line, record) for record in records]
    return (heading + "".join(lines) if lines else wording.none_retrieved) + "\n"


@lru_cache(maxsize=4096)
def _line(template: str, record: Record) -> str:
    label, number = _shown(record.label), _fixed(record.number, 2)
    words = {
        "question": _shown(record.question),
        "event": _shown(record.event),
        "outcome": _shown(record.outcome),
        "choice": label,
        "direction": label,
        "confidence": number,
        "amount": number,
        "price": _fixed(record.price, 3),
    }
    return _fill(template.removesuffix("\n"), " | ", words) + "\n"


def _fill(template: str, separator: str, words: Mapping[str, object]) -> str:
    """The template without those of its parts for which the data has no value."""
    missing = tuple([name for name, word in words.items() if word is None])
    return _without(template, separator, missing).format_map(words)


@cache
def _without(template: str, separator: str, names: tuple[str, ...]) -> str:
    return separator.join(
        part for part in template.split(separator) if not any(f"{{{name}}}" in part for name in names)
    )


@lru_cache(maxsize=1 << 16)
def _shown(text: str | None) -> str | None:
    """A market's text on one line and without `|`, so that it cannot pose as a row or a field."""
    return text and _BREAKS.sub(" ", text.replace("|", "/")).strip()


@lru_cache(maxsize=4096)
def _fixed(value: float | None, places: int) -> str | None:
    return None if value is None else f"{round(value * 10**places) / 10**places:.{places}f}"
