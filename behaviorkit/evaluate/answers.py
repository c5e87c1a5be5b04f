"""What an answer consists of, and how one is judged to be there, absent or unusable."""

import math
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from behaviorkit.evaluate import scanning
from behaviorkit.files.numbers import parse_number

FAILURES = {
    "missing": "the file has no answer for the row",
    "unreadable": "no answer could be found in the reply",
    "cut_off": "the reply ended before its answer did",
    "not_an_outcome": "the label is not one of those offered",
    "conflicting": "the reply gives two different labels",
    "empty": "the reply has no text",
    "refused": "the model or its provider refused",
    "failed": "the request failed",
}

_UNIT = r"(?:us\$|\$|usdc|usd|dollars)?"
_NUMBER = re.compile(rf"[~≈]?{_UNIT}\+?([\d.,]*\d\.?(?:e[-+]?\d+)?)(%|k)?{_UNIT}", re.ASCII)
_SPACE = re.compile(r"(?<!\d) | (?!\d)| (?=\d{3}(?!\d))")
"""Any space but one that parts two numbers."""
_NO_VALUE = ("", "null", "none", "nan", "n/a", "na", "#n/a")


def fold(label: Any) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(label)).split()).casefold()


@dataclass(frozen=True)
class Label:
    """The answer's field that names a class."""

    name: str
    values: tuple[str, ...]
    open: bool = False
    """The values are only the usual ones: each row has its own, or any label may be right."""
    aliases: tuple[str, ...] = ()
    """Other keys that models give it."""

    def read(self, given: Any, offered: Collection[str] | None) -> str | None:
        """The label as offered, or None if it is not on offer."""
        allowed = offered if offered is not None else None if self.open else self.values
        text = fold(given)
        plain = text.strip(" .!*`\"'")
        if allowed is None:
            return text if plain not in self.values else plain
        return next((form for form in (text, plain, re.sub("[ -]", "_", plain)) if form in allowed), None)


@dataclass(frozen=True)
class Number:
    """A field from 0 to `maximum`. Anything outside that is no answer: 85 may or may not mean 85%."""

    name: str
    maximum: float = 1e15
    aliases: tuple[str, ...] = ()

    def read(self, given: Any, point: str = ".") -> float | None:
        value = given if isinstance(given, int | float) and not isinstance(given, bool) else self._parse(given, point)
        return float(value) if 0 <= value <= self.maximum else None

    def _parse(self, given: Any, point: str) -> float:
        text = _SPACE.sub("", fold(given)).strip("*`\"'")
        match = _NUMBER.fullmatch(text) if len(text) < 100 else None
        if not match or (match[2] == "%" and self.maximum != 1):
            return math.nan
        value = parse_number(match[1], point)
        return value / 100 if match[2] == "%" else value * 1000 if match[2] == "k" else value


@dataclass(frozen=True)
class Probability:
    """A number that may stand in for the label: `above` from the threshold up, else `below`."""

    name: str
    above: str
    below: str
    threshold: float = 0.5


@dataclass(frozen=True, slots=True)
class Answer:
    label: str | None = None
    numbers: Mapping[str, float] = field(default_factory=dict)
    failure: str | None = None
    """Why there is no label: a key of FAILURES."""


@dataclass(frozen=True)
class Form:
    """The fields that a task asks for."""

    label: Label
    numbers: tuple[Number, ...] = ()
    probability: Probability | None = None

    @property
    def all_numbers(self) -> tuple[Number, ...]:
        return (*self.numbers, Number(self.probability.name, 1)) if self.probability else self.numbers

    @property
    def names(self) -> list[str]:
        return [self.label.name, *(number.name for number in self.all_numbers)]

    def parse(self, text: str, offered: Collection[str] | None = None) -> Answer:
        """The answer in a model's reply. `offered` is the row's own labels, where it has them."""
        reply = scanning.scan(text)
        for pairs in (reply.closed, [] if reply.cut_off else reply.lines):
            answer = self.settle(pairs, offered)
            if answer.failure == "missing" and not answer.numbers:
                continue
            # A second answer that was cut off cannot be used, but it does put the first in doubt.
            if self.settle([*pairs, *reply.unclosed], offered).failure == "conflicting":
                return Answer(failure="conflicting")
            return Answer(None, answer.numbers, "unreadable") if answer.failure == "missing" else answer
        if bare := self.label.read(reply.text[:200], self.label.values if offered is None else offered):
            return Answer(bare)
        return Answer(failure="cut_off" if reply.cut_off else "unreadable" if text.strip() else "empty")

    def settle(self, pairs: Sequence[tuple[str, Any]], offered: Collection[str] | None, point: str = ".") -> Answer:
        """One answer from keys and values. A field given twice counts only if both say the same."""

        def given(wanted: Label | Number) -> list[Any]:
            values = [value for key, value in pairs if key == wanted.name] or [
                value for key, value in pairs if key in wanted.aliases
            ]
            return [value for value in values if _is_given(value, offered)]

        numbers = {}
        for number in self.all_numbers:
            values = {number.read(value, point) for value in given(number)}
            if len(values) == 1 and (value := values.pop()) is not None:
                numbers[number.name] = value
        labels = {self.label.read(value, offered) for value in given(self.label)}
        if len(labels) > 1:
            return Answer(failure="conflicting")
        if not labels:
            return Answer(None, numbers, "missing")
        label = labels.pop()
        return Answer(label, numbers, None if label else "not_an_outcome")


def _is_given(value: Any, offered: Collection[str] | None) -> bool:
    """Not a blank, and not a placeholder that the model copied from the format."""
    text = "" if value is None else fold(value)
    if offered is not None and text in offered:
        return True
    return text not in _NO_VALUE and text != "..." and not (text.startswith("<") and text.endswith(">"))
